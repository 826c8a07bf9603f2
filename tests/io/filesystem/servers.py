"""S3 servers on loopback, and a TCP proxy that injects connection failures."""

import json
import socket
import socketserver
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

HOST = "127.0.0.1"
KEY, SECRET = "dummy-key-id", "dummy-secret-value"


def find_free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def build_moto_command(_directory, port):
    return [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port)]


def build_seaweed_command(directory, port):
    user = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (directory / "s3.json").write_text(json.dumps({"identities": [user]}))
    names = [
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    others = [other for other in find_free_ports(8) if other != port]
    return [
        *("weed", "server", "-s3", f"-dir={directory}", f"-ip={HOST}", f"-ip.bind={HOST}"),
        *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"),
        *(
            "-volume.max=1000",
            "-volume.preStopSeconds=0",
            "-volume.minFreeSpace=0",
            "-s3.port.iceberg=0",
        ),
        *(f"-s3.config={directory}/s3.json", f"-s3.port={port}"),
        *(f"-{part}.localSocket={part}.sock" for part in ("filer", "s3")),
        *(
            f"-{name}={other}"
            for name, other in zip([*names, "s3.port.grpc"], others, strict=False)
        ),
    ]


@contextmanager
def run_server(command, directory):
    """Start a server, and yield its port once it listens."""
    [port] = find_free_ports(1)
    with open(directory / "log", "w") as log:
        process = subprocess.Popen(command(directory, port), stdout=log, stderr=log, cwd=directory)
    try:
        while True:
            assert process.poll() is None, (directory / "log").read_text()
            with suppress(OSError), socket.create_connection((HOST, port)):
                break
            time.sleep(0.05)
        yield port
    finally:
        process.kill()
        process.wait()


@contextmanager
def enable_moto_credential_checks(port):
    def allow_unchecked(count):
        url = f"http://{HOST}:{port}/moto-api/reset-auth"
        request = urllib.request.Request(url, count, {"Content-Type": "text/plain"})
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

    allow_unchecked(b"0")
    try:
        yield
    finally:
        allow_unchecked(b"inf")


class FaultInjectingProxy(socketserver.ThreadingTCPServer):
    """Forwards bytes to a server, and disconnects when `fails(client_bytes)` is true."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__((HOST, 0), None)
        self.port, self.fails = port, lambda data: False
        self.endpoint = f"http://{HOST}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop_at(self, trigger):
        """From the first bytes for which `trigger` is true, behave as a stopped server."""

        def fails(data):
            if stopped := trigger(data):
                self.fails = lambda data: True
            return stopped

        self.fails = fails

    def finish_request(self, client, _address):
        with socket.create_connection((HOST, self.port)) as server:
            back = threading.Thread(
                target=_forward_bytes, args=[server, client, lambda data: False]
            )
            back.start()
            _forward_bytes(client, server, lambda data: self.fails(data))
            back.join()


def _forward_bytes(source, target, fails):
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        while (data := source.recv(1 << 16)) and not fails(data):
            target.sendall(data)
    for end in (source, target):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
