"""Run fastprep in a child process that is killed if it exceeds a memory or CPU-time limit."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

PROJECT_ROOT = Path(__file__).parent.parent
POLL_SECONDS = 0.01


@dataclass(frozen=True)
class CappedResult:
    status: int
    stdout: str
    stderr: str
    peak_mb: float


def run_command(*arguments, memory_mb=500, cpu_seconds=60, cwd=None):
    """Run `fastprep ARGUMENTS`. Exceeding a limit raises AssertionError."""
    return _run_python(["-m", "fastprep", *arguments], memory_mb, cpu_seconds, cwd)


def run_script(source, *arguments, memory_mb=500, cpu_seconds=60, cwd=None):
    """Run the Python code `source`. Exceeding a limit raises AssertionError."""
    return _run_python(["-c", source, *arguments], memory_mb, cpu_seconds, cwd)


def _run_python(arguments, memory_mb, cpu_seconds, cwd):
    environment = os.environ | {"PYTHONPATH": str(PROJECT_ROOT), "PYTHONUTF8": "1"}
    command = [sys.executable, *map(str, arguments)]
    peak_mb = used_seconds = 0.0
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )
        try:
            process = psutil.Process(child.pid)
            while child.poll() is None:
                with suppress(psutil.Error, OSError):  # The child may have just exited.
                    peak_mb = max(peak_mb, _get_peak_bytes(process) / 1e6)
                    used_seconds = sum(process.cpu_times()[:2])
                assert peak_mb <= memory_mb, f"Peak RSS {peak_mb:.0f} MB exceeds {memory_mb=}"
                assert used_seconds <= cpu_seconds, f"CPU time exceeds {cpu_seconds=}"
                with suppress(subprocess.TimeoutExpired):
                    child.wait(POLL_SECONDS)
        finally:
            child.kill()
            child.wait()
        stdout.seek(0)
        stderr.seek(0)
        return CappedResult(
            child.returncode, stdout.read().decode(), stderr.read().decode(), peak_mb
        )


def _get_peak_bytes(process):
    """Return the high-water mark of resident memory on Linux, and the current size elsewhere."""
    # ru_maxrss is unsuitable: a child inherits the peak of the pytest process.
    if sys.platform != "linux":
        return process.memory_info().rss
    match = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return int(match[1]) * 1024 if match else 0
