"""Leases, which tell other hosts that a run is alive.

The owner renews its lease by writing to it. Its age is measured between two timestamps of the
storage server, so the clocks of the hosts do not matter.
"""

import functools
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import override
lazy from socket import gethostname

lazy import psutil

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import FastprepError

LEASE_TIMEOUT_SECONDS = 300.0
RENEWAL_INTERVAL_SECONDS = 15.0


@frozen_dataclass
class LeaseOwner:
    """A process. Host names are not unique, so on Linux `host` is the kernel's boot id."""

    pid: int
    host: str
    pid_namespace: str

    @classmethod
    def from_current_process(cls) -> LeaseOwner:
        return cls(os.getpid(), *_get_host_identity())

    @classmethod
    def from_text(cls, text: str) -> LeaseOwner | None:
        match text.split():
            case [pid, host, pid_namespace] if pid.isdecimal():
                return cls(int(pid), host, pid_namespace)
        return None

    @override
    def __str__(self) -> str:
        return f"{self.pid} {self.host} {self.pid_namespace}"

    @property
    def is_on_this_host(self) -> bool:
        return self.host == _get_host_identity()[0]

    def has_exited(self) -> bool:
        """Return False if it is running, or if this process cannot check its process id."""
        is_visible = (self.host, self.pid_namespace) == _get_host_identity()
        return is_visible and not psutil.pid_exists(self.pid)


class Heartbeat:
    """Call `renew` on a background thread until `stop`. A failed call is retried at the next."""

    def __init__(self, renew: Callable[[], object]) -> None:
        self._renew, self._is_stopped = renew, threading.Event()
        self._renewal_lock = threading.Lock()
        threading.Thread(target=self._renew_periodically, name="lease", daemon=True).start()

    def stop(self) -> None:
        with self._renewal_lock:
            self._is_stopped.set()

    def _renew_periodically(self) -> None:
        while not self._is_stopped.wait(RENEWAL_INTERVAL_SECONDS):
            with self._renewal_lock, suppress(OSError, FastprepError):
                if not self._is_stopped.is_set():
                    self._renew()


@functools.cache
def _get_host_identity() -> tuple[str, str]:
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return boot_id, os.readlink("/proc/self/ns/pid")
    except OSError:
        return "_".join(gethostname().split()), "-"
