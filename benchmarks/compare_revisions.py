"""Time two git revisions in interleaved rounds, and exit with status 1 on any regression.

Each revision runs this checkout's cases and formats in its own process. A workload that appears
slower is timed again in two new processes, and fails only if the slowdown reproduces.
"""

import argparse
import fnmatch
import io
import json
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import fastprep
from benchmarks.case_calls import build_call, sort_cases_by_table
from benchmarks.formats import FORMATS, FileFormat
from benchmarks.measurement import PROJECT_ROOT

_MIN_SAMPLE_SECONDS = 0.02


def build_workloads(row_count: int) -> dict[str, Callable[[], Callable[[], object]]]:
    """Map each name to a setup function that returns the call to time. Files use the cwd."""

    def prepare_read(file_format: FileFormat, path: Path) -> Callable[[], object]:
        file_format.build_writer("polars", row_count, path)()
        return file_format.build_reader("fastprep", path)

    workloads = {
        case.name: partial(build_call, case, "fastprep", row_count)
        for case in sort_cases_by_table()
    }
    for suffix, file_format in FORMATS.items():
        workloads[f"read-{suffix}"] = partial(prepare_read, file_format, Path(f"in.{suffix}"))
        workloads[f"write-{suffix}"] = partial(
            file_format.build_writer, "fastprep", row_count, Path(f"out.{suffix}")
        )
    return workloads


def time_mean_call(call: Callable[[], object]) -> float:
    """Return the mean seconds per call, repeating `call` for at least `_MIN_SAMPLE_SECONDS`."""
    start_time = time.perf_counter()
    run_count, elapsed_seconds = 0, 0.0
    while elapsed_seconds < _MIN_SAMPLE_SECONDS:
        call()
        run_count += 1
        elapsed_seconds = time.perf_counter() - start_time
    return elapsed_seconds / run_count


def format_samples(samples: list[float | str]) -> str:
    """Return the median in milliseconds, or the error message that ended the samples."""
    if isinstance(samples[-1], str):
        return samples[-1]
    return f"{statistics.median(samples) * 1e3:,.1f}"


def serve_timings(row_count: int) -> None:
    """For each workload name on stdin, print its seconds or its error message as JSON."""
    assert Path(fastprep.__file__).resolve().is_relative_to(Path.cwd().resolve())
    warnings.simplefilter("ignore")
    workloads = build_workloads(row_count)

    @lru_cache(maxsize=1)
    def get_warm_call(name: str) -> Callable[[], object]:
        call = workloads[name]()
        call()
        return call

    for line in sys.stdin:
        try:
            print(json.dumps(time_mean_call(get_warm_call(line.strip()))), flush=True)
        except Exception as error:
            print(json.dumps(repr(error)[:100]), flush=True)


def export_revision(revision: str | None, directory: Path) -> None:
    """Copy fastprep at `revision` (None: the working tree) and the current benchmarks."""
    ignore = shutil.ignore_patterns("data", "__pycache__")
    shutil.copytree(PROJECT_ROOT / "benchmarks", directory / "benchmarks", ignore=ignore)
    if revision is None:
        shutil.copytree(PROJECT_ROOT / "fastprep", directory / "fastprep", ignore=ignore)
        return
    command = ["git", "archive", "--end-of-options", revision, "fastprep"]
    archive = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True)
    if archive.returncode:
        raise SystemExit(f"Can't read {revision}: {archive.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(directory, filter="data")


@dataclass(frozen=True)
class Comparison:
    name: str
    old_samples: list[float | str]
    new_samples: list[float | str]

    def get_verdict(self, tolerance: float) -> str:
        if isinstance(self.old_samples[-1], str):
            return "unsupported in the older revision"
        if isinstance(self.new_samples[-1], str):
            return "broken"
        lower_quartile, median, upper_quartile = statistics.quantiles(self.ratios)
        if lower_quartile > 1 and median > 1 + tolerance:
            return "slower"
        return "faster" if upper_quartile < 1 and median < 1 / (1 + tolerance) else ""

    @property
    def ratios(self) -> list[float]:
        return [
            new_seconds / old_seconds
            for old_seconds, new_seconds in zip(self.old_samples, self.new_samples, strict=True)
        ]

    def format_row(self, tolerance: float) -> str:
        cells = [format_samples(self.old_samples), format_samples(self.new_samples)]
        has_error = isinstance(self.old_samples[-1], str) or isinstance(self.new_samples[-1], str)
        ratio = "" if has_error else f"{statistics.median(self.ratios):.2f}"
        return f"| {' | '.join([self.name, *cells, ratio, self.get_verdict(tolerance)])} |"


def compare_workloads(
    directories: list[Path], names: list[str], row_count: int, round_count: int
) -> Iterator[Comparison]:
    code = f"from benchmarks.compare_revisions import serve_timings; serve_timings({row_count})"
    pipe_options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with ExitStack() as stack:
        servers = [
            stack.enter_context(
                subprocess.Popen([sys.executable, "-c", code], cwd=directory, **pipe_options)
            )
            for directory in directories
        ]
        for name in names:
            samples: list[list[float | str]] = [[], []]
            for round_index in range(round_count):
                for index in (round_index % 2, 1 - round_index % 2):  # Alternate the order.
                    print(name, file=servers[index].stdin)
                    if not (response := servers[index].stdout.readline()):
                        raise SystemExit(
                            f"The {directories[index].name} process exited during {name}."
                        )
                    samples[index].append(json.loads(response))
                if any(isinstance(revision_samples[-1], str) for revision_samples in samples):
                    break
            yield Comparison(name, *samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", help="A revision, such as HEAD~1")
    parser.add_argument("new", nargs="?", help="Default: the working tree")
    parser.add_argument("--only", nargs="+", default=["*"], help="Names or patterns: 'read-*'")
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--tolerance", type=float, default=0.1)
    options = parser.parse_args()
    workloads = list(build_workloads(options.rows))
    names = [
        name
        for name in workloads
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.only)
    ]
    if not names or options.rounds < 3:
        parser.error(
            f"--rounds must be at least 3, and --only must match one of: {', '.join(workloads)}"
        )
    with tempfile.TemporaryDirectory() as temporary_directory:
        directories = [Path(temporary_directory, label) for label in ("older", "newer")]
        export_revision(options.old, directories[0])
        export_revision(options.new, directories[1])
        for round_count in (options.rounds, 2 * options.rounds):
            print("| Case | Older, ms | Newer, ms | Ratio | |\n|---|--:|--:|--:|---|")
            regressed_names = []
            for comparison in compare_workloads(directories, names, options.rows, round_count):
                print(comparison.format_row(options.tolerance), flush=True)
                if comparison.get_verdict(options.tolerance) in ("slower", "broken"):
                    regressed_names.append(comparison.name)
            names = regressed_names
            if not names:
                print("\nNo regression.")
                return
            print()
    raise SystemExit(f"Regressed: {', '.join(names)}")


if __name__ == "__main__":
    main()
