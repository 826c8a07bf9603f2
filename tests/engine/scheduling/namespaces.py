"""A Dask cluster and a SeaweedFS server, as separate hosts in Linux network namespaces.

The hosts share one bridge, which has no route to this machine's network. Each also has a private
temporary directory.
"""

import json
import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import boto3
from distributed import Client

from tests.io.filesystem import servers

WORKER_HOSTS = ("worker1", "worker2")
ADDRESSES = {
    host: f"10.0.0.{number}"
    for number, host in enumerate(("client", "scheduler", "store", *WORKER_HOSTS), 1)
}
SCHEDULER_ADDRESS = f"tcp://{ADDRESSES['scheduler']}:8786"
BUCKET, S3_PORT, METRICS_PORT = "lake", 8333, 9327
STORAGE_OPTIONS = {
    "aws_endpoint_url": f"http://{ADDRESSES['store']}:{S3_PORT}",
    "aws_region": "us-east-1",
    "aws_access_key_id": servers.KEY,
    "aws_secret_access_key": servers.SECRET,
}
_WORKER_MODULE = "tests.engine.scheduling.namespace_worker"
# It runs when its input closes, so also if this process is killed.
_CLEANUP_SCRIPT = """
read _
for name; do
  while pids=$(ip netns pids "$name") && [ -n "$pids" ]; do kill -9 $pids; done
  ip netns delete "$name"
done 2>/dev/null
"""
# Dask accepts no TCP timeout below 11 seconds. This detects an unreachable worker in 2.
_SCHEDULER_PRELOAD = """
import socket
from distributed.comm import tcp

def set_tcp_timeout(stream):
    if not stream.closed():
        stream.socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        stream.socket.setsockopt(socket.SOL_TCP, socket.TCP_KEEPIDLE, 1)
        stream.socket.setsockopt(socket.SOL_TCP, socket.TCP_KEEPINTVL, 1)
        stream.socket.setsockopt(socket.SOL_TCP, socket.TCP_USER_TIMEOUT, 1000)

tcp.set_tcp_timeout = set_tcp_timeout
"""
_ROOT = Path(__file__).parents[3]


def run_ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True).stdout


def find_missing_requirement():
    """Return why this machine cannot run the cluster, or None if it can."""
    for program in ("ip", "weed"):
        if not shutil.which(program):
            return f"{program} is not installed"
    try:
        with _create_network() as prefix:
            mount = ["mount", "-t", "tmpfs", "tmpfs", tempfile.gettempdir()]
            run_ip("netns", "exec", f"{prefix}client", *mount)
    except subprocess.CalledProcessError as error:
        return f"cannot create network namespaces: {error.stderr.decode().strip()}"
    return None


def wait_until(is_ready, description, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not is_ready():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Timed out waiting for {description}")
        time.sleep(0.02)


def create_s3_client():
    """Return a boto3 client. It works only in a function passed to `NamespaceCluster.call`."""
    return boto3.client(
        "s3",
        endpoint_url=STORAGE_OPTIONS["aws_endpoint_url"],
        region_name=STORAGE_OPTIONS["aws_region"],
        aws_access_key_id=servers.KEY,
        aws_secret_access_key=servers.SECRET,
    )


def upload_file(path):
    create_s3_client().upload_file(path, BUCKET, path.name)


@contextmanager
def connect_client():
    """Connect to the scheduler, in a function passed to `NamespaceCluster.call`."""
    with Client(SCHEDULER_ADDRESS, set_as_default=False, timeout=60) as client:
        wait_for_workers(client)
        yield client


def wait_for_workers(client):
    wait_until(lambda: len(client.nthreads()) == len(WORKER_HOSTS), "the workers")


@dataclass(frozen=True)
class NamespaceCluster:
    namespace_prefix: str
    directory: Path
    client_process: ProcessPoolExecutor

    def call(self, function, *arguments, timeout_seconds=180):
        """Return `function(*arguments)`, as run on the client host."""
        return self.client_process.submit(function, *arguments).result(timeout_seconds)

    def get_transferred_bytes(self, host):
        """Return the bytes that the network interface of `host` has sent, and has received."""
        output = run_ip(
            "-n", self.namespace_prefix + host, "-json", "-stats", "link", "show", "eth0"
        )
        counters = json.loads(output)[0]["stats64"]
        return counters["tx"]["bytes"], counters["rx"]["bytes"]


@contextmanager
def start_cluster(directory, memory_limit="2GB"):
    """Start every host, with its log in `directory`. Each worker has one thread."""
    (temp_directory := directory / "tmp").mkdir()
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AWS_") and not name.lower().endswith("_proxy")
    }
    environment |= {"TMPDIR": str(temp_directory), "POLARS_MAX_THREADS": "1"}
    with ExitStack() as stack:
        prefix = stack.enter_context(_create_network())

        def start_process(host, command, working_directory=_ROOT):
            # `ip netns exec` also creates a mount namespace, so no other host sees this mount.
            script = 'mount -t tmpfs tmpfs "$TMPDIR" && exec "$@"'
            with open(directory / f"{host}.log", "w") as log:
                process = subprocess.Popen(
                    ["ip", "netns", "exec", prefix + host, "sh", "-c", script, "sh", *command],
                    stdout=log,
                    stderr=log,
                    cwd=working_directory,
                    env=environment,
                )
            stack.callback(process.wait)
            stack.callback(process.kill)

        (store_directory := directory / "store").mkdir()
        # A new server adds no volume for 15 seconds, so give it an empty one of format version 3.
        (store_directory / f"{BUCKET}_1.dat").write_bytes(b"\3".ljust(8, b"\0"))
        (store_directory / f"{BUCKET}_1.idx").touch()
        store_command = servers.build_seaweed_command(store_directory, S3_PORT)
        store_command += [f"-s3.ip.bind={ADDRESSES['store']}", f"-metricsPort={METRICS_PORT}"]
        start_process(
            "store", [*store_command, f"-metricsIp={ADDRESSES['store']}"], store_directory
        )
        scheduler_command = [sys.executable, "-m", "distributed.cli.dask_scheduler"]
        scheduler_command += ["--host", ADDRESSES["scheduler"], "--no-dashboard"]
        start_process("scheduler", [*scheduler_command, "--preload", _SCHEDULER_PRELOAD])
        for host in WORKER_HOSTS:
            start_process(
                host, [sys.executable, "-m", _WORKER_MODULE, host, memory_limit, directory]
            )
        client_process = ProcessPoolExecutor(
            1,
            multiprocessing.get_context("spawn"),
            _enter_client_host,
            (f"{prefix}client", environment),
        )
        stack.callback(client_process.kill_workers)
        cluster = NamespaceCluster(prefix, directory, client_process)
        cluster.call(_create_bucket)
        yield cluster


@contextmanager
def _create_network():
    """Create a namespace for each host and for the bridge. Yield the prefix of their names."""
    prefix = f"fastprep-{os.urandom(4).hex()}-"
    switch = f"{prefix}switch"
    names = [switch, *(prefix + host for host in ADDRESSES)]
    cleanup_command = ["sh", "-c", _CLEANUP_SCRIPT, "sh", *names]
    with subprocess.Popen(cleanup_command, stdin=subprocess.PIPE, start_new_session=True):
        for name in names:
            run_ip("netns", "add", name)
        run_ip("-n", switch, "link", "add", "bridge0", "up", "type", "bridge")
        for host, address in ADDRESSES.items():
            peer = ["peer", "name", "eth0", "netns", prefix + host]
            run_ip("-n", switch, "link", "add", host, "type", "veth", *peer)
            run_ip("-n", switch, "link", "set", host, "master", "bridge0", "up")
            run_ip("-n", prefix + host, "address", "add", f"{address}/24", "dev", "eth0")
            for interface in ("lo", "eth0"):
                run_ip("-n", prefix + host, "link", "set", interface, "up")
        yield prefix


def _enter_client_host(namespace, environment):
    with open(f"/run/netns/{namespace}") as file:
        os.setns(file, os.CLONE_NEWNET)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None


def _create_bucket():
    def is_listening():
        with suppress(OSError), socket.create_connection((ADDRESSES["store"], S3_PORT)):
            return True
        return False

    wait_until(is_listening, "the S3 server")
    create_s3_client().create_bucket(Bucket=BUCKET)
