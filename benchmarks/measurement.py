"""Measure the wall time and peak resident memory of commands and calls.

This module is also the launcher script of `measure_command`, so it imports only the standard
library.
"""

import compileall
import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

PROJECT_ROOT = Path(__file__).parent.parent
BYTES_PER_MIB = 2**20

type Command = Sequence[str | Path]


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int

    @property
    def peak_mib(self) -> float:
        return self.peak_bytes / BYTES_PER_MIB


def compile_bytecode() -> None:
    """Compile the checkout, because the installed peer libraries have cached bytecode."""
    for package in ("fastprep", "benchmarks"):
        compileall.compile_dir(PROJECT_ROOT / package, quiet=1)


def build_module_command(module: str, *arguments: str | Path) -> list[str]:
    return [sys.executable, "-m", module, *map(str, arguments)]


def build_fastprep_command(*arguments: str | Path) -> list[str]:
    return build_module_command("fastprep", *arguments, "--quiet")


def measure_command(command: Command) -> Measurement:
    # A child process inherits its parent's peak RSS, so a small launcher process starts it.
    launcher = [sys.executable, "-S", "-P", __file__, *map(str, command)]
    completed = subprocess.run(launcher, stdout=subprocess.PIPE, check=True, cwd=PROJECT_ROOT)
    return Measurement(**json.loads(completed.stdout))


def measure_interleaved(
    commands: Mapping[str, Command], repeat_count: int
) -> dict[str, list[Measurement]]:
    """Run every command once per round, and reverse their order in alternate rounds."""
    measurements: dict[str, list[Measurement]] = {label: [] for label in commands}
    labels = list(commands)
    for _ in range(repeat_count):
        for label in labels:
            measurements[label].append(measure_command(commands[label]))
        labels.reverse()
    return measurements


def summarize_measurements(measurements: Sequence[Measurement]) -> Measurement:
    """Return the median time and the maximum peak memory."""
    return Measurement(
        statistics.median(measurement.seconds for measurement in measurements),
        max(measurement.peak_bytes for measurement in measurements),
    )


def compute_time_ratio(
    numerators: Sequence[Measurement], denominators: Sequence[Measurement]
) -> float:
    """Return the median of the per-round ratios, which cancels drift in the machine's load."""
    pairs = zip(numerators, denominators, strict=True)
    return statistics.median(left.seconds / right.seconds for left, right in pairs)


def time_call(function: Callable[[], object]) -> float:
    """Return the seconds that `function` takes, excluding the deallocation of its result."""
    start_time = time.perf_counter()
    result = function()
    seconds = time.perf_counter() - start_time
    del result
    return seconds


def run_timers_interleaved(
    timers: Mapping[str, Callable[[], float]], min_run_count: int, min_seconds: float = 0.15
) -> dict[str, float]:
    """Return each timer's median, after at least `min_run_count` runs and `min_seconds`."""
    timings: dict[str, list[float]] = {label: [] for label in timers}

    def is_pending(label: str) -> bool:
        return len(timings[label]) < min_run_count or sum(timings[label]) < min_seconds

    while pending_labels := list(filter(is_pending, timers)):
        for label in pending_labels:
            timings[label].append(timers[label]())
    return {label: statistics.median(seconds) for label, seconds in timings.items()}


def main() -> None:
    """Run the command in `sys.argv` and print its `Measurement` as JSON."""
    seconds = time_call(lambda: subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True))
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * bytes_per_unit
    print(json.dumps({"seconds": seconds, "peak_bytes": peak_bytes}))


if __name__ == "__main__":
    main()
