"""Measure the memory available to this process, within its cgroup limits."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

lazy import psutil


class _CgroupFiles(NamedTuple):
    mount: str
    limits: tuple[str, ...]
    usage: str
    cache_counters: tuple[str, ...]


_CGROUP_V1 = _CgroupFiles(
    "memory",
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_inactive_file", "total_active_file"),
)
# Past memory.high the kernel throttles the process almost to a stop.
_CGROUP_V2 = _CgroupFiles(
    "", ("memory.max", "memory.high"), "memory.current", ("inactive_file", "active_file")
)


def get_available_memory(
    cgroups: Path = Path("/sys/fs/cgroup"), membership_file: Path = Path("/proc/self/cgroup")
) -> int:
    """Return the machine's available bytes, or the cgroup's remaining bytes if fewer."""
    free = int(psutil.virtual_memory().available)
    for directory, files in _list_cgroups(cgroups, membership_file):
        for limit in files.limits:
            with suppress(OSError, ValueError):  # No such group, or no limit ("max").
                limit_bytes = int((directory / limit).read_text())
                free = min(free, max(limit_bytes - _read_usage(directory, files), 0))
    return free


def _read_usage(directory: Path, files: _CgroupFiles) -> int:
    """Return the bytes in use, less the page cache, which the kernel reclaims on demand."""
    counters = dict(line.split() for line in (directory / "memory.stat").read_text().splitlines())
    cache_bytes = sum(int(counters.get(name, 0)) for name in files.cache_counters)
    return int((directory / files.usage).read_text()) - cache_bytes


def _list_cgroups(root: Path, membership_file: Path) -> Iterator[tuple[Path, _CgroupFiles]]:
    """Yield this process's cgroup and its ancestors. A hybrid system has one for each version."""
    paths: dict[str, str] = {}
    with suppress(OSError):
        for line in membership_file.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            paths |= dict.fromkeys(controllers.split(","), path.lstrip("/"))
    for files in (_CGROUP_V1, _CGROUP_V2):
        cgroup = Path(paths.get(files.mount, ""))
        for ancestor in (cgroup, *cgroup.parents):
            yield root / files.mount / ancestor, files
