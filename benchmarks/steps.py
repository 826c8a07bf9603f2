"""Time each step through the Python API, the command line and the single-record API.

In Python, each tool reads and returns its own frame type. A command is a whole process from
Parquet to Parquet. Each cell shows fastprep's time and its speedups over pandas (or scikit-learn)
and Polars. Rows are sorted by the speedup over the fastest peer, lowest first.
"""

import argparse
import fnmatch
import math
import subprocess
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

import fastprep as fp
from benchmarks import datasets
from benchmarks.agreement import assert_same_values
from benchmarks.case_calls import (
    Frame,
    build_call,
    get_pandas_table,
    get_polars_table,
    get_tools,
    limit_row_count,
    sort_cases_by_table,
    to_polars,
)
from benchmarks.cases import Case
from benchmarks.measurement import (
    build_fastprep_command,
    build_module_command,
    compile_bytecode,
    run_timers_interleaved,
    time_call,
)

SMALL_ROW_COUNT = 1_000
DEFAULT_ROW_COUNTS = [SMALL_ROW_COUNT, 100_000, 10_000_000]
INTERFACES = ["python", "command", "record"]


@dataclass(frozen=True)
class Timing:
    name: str
    interface: str
    row_count: int
    seconds_by_tool: dict[str, float]

    @property
    def speedups(self) -> dict[str, float]:
        return {
            tool: seconds / self.seconds_by_tool["fastprep"]
            for tool, seconds in self.seconds_by_tool.items()
            if tool != "fastprep"
        }

    @property
    def min_speedup(self) -> float:
        return min(self.speedups.values(), default=math.inf)

    def format_cell(self) -> str:
        duration = format_duration(self.seconds_by_tool["fastprep"])
        if not self.speedups:
            return duration
        speedups = [format_speedup(self.speedups.get(tool)) for tool in ("pandas", "polars")]
        return f"{duration} ({' / '.join(speedups)})"

    def __str__(self) -> str:
        durations = ", ".join(
            f"{tool} {format_duration(seconds)}" for tool, seconds in self.seconds_by_tool.items()
        )
        return f"{self.name}, {self.interface}, {self.row_count:,} rows: {durations}"


def format_duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def format_speedup(speedup: float | None) -> str:
    if speedup is None:
        return "–"
    return f"{speedup:.2g}" if speedup < 1 else f"{speedup:.1f}"


def print_table(timings: list[Timing], interface: str, row_counts: list[int]) -> None:
    """Print one row per case, sorted by its speedup at the largest row count."""
    timings_by_name: dict[str, list[Timing]] = {}
    record_cells = {}
    for timing in timings:
        if timing.interface == interface:
            timings_by_name.setdefault(timing.name, []).append(timing)
        elif timing.interface == "record" and interface == "python":
            record_cells[timing.name] = timing.format_cell()
    if not timings_by_name:
        return
    headers = [f"{row_count:,} rows" for row_count in row_counts]
    if record_cells:
        headers.append("One record")
    print(f"\n| Case ({interface}) | {' | '.join(headers)} |\n|---|{'--:|' * len(headers)}")
    for name in sorted(timings_by_name, key=lambda name: timings_by_name[name][-1].min_speedup):
        cells = dict.fromkeys(row_counts, "")
        for timing in timings_by_name[name]:
            column = min(row_count for row_count in row_counts if row_count >= timing.row_count)
            cells[column] = timing.format_cell()
            if column != timing.row_count:
                cells[column] += f" at {timing.row_count:,}"
        row = [name, *cells.values()]
        if record_cells:
            row.append(record_cells.get(name, ""))
        print(f"| {' | '.join(row)} |")


def time_python_api(case: Case, row_count: int, repeat_count: int) -> dict[str, float]:
    results: dict[str, Frame] = {}

    def time_and_store_result(tool: str, call: Callable[[], Frame]) -> float:
        results.pop(tool, None)  # Deallocate the previous result outside the timed region.
        start_time = time.perf_counter()
        results[tool] = call()
        return time.perf_counter() - start_time

    for tool in get_tools(case):  # Warm up, to exclude imports.
        build_call(case, tool, SMALL_ROW_COUNT)()
    timers = {
        tool: partial(time_and_store_result, tool, build_call(case, tool, row_count))
        for tool in get_tools(case)
    }
    seconds_by_tool = run_timers_interleaved(timers, repeat_count)
    actual = results.pop("fastprep")
    for expected in results.values():
        case.assert_agreement(actual, to_polars(expected))
    return seconds_by_tool


def time_command(command: list[str]) -> float:
    """Return the wall time, less any overhead in seconds that `command` prints (see `run_case`)."""
    start_time = time.perf_counter()
    printed_words = subprocess.check_output(command).split()
    overhead_seconds = float(printed_words[0]) if printed_words else 0.0
    return time.perf_counter() - start_time - overhead_seconds


def time_command_line(
    case: Case, row_count: int, repeat_count: int, directory: Path
) -> dict[str, float]:
    input_path = directory / f"{id(case.generate_table)}-{row_count}.parquet"
    if not input_path.exists():
        for stale_path in directory.glob("*.parquet"):
            stale_path.unlink()
        get_polars_table(case.generate_table, row_count).write_parquet(input_path)
    recipe_path = directory / "recipe.yaml"
    case.build_recipe().save(recipe_path)
    output_paths = {tool: directory / f"{tool}.parquet" for tool in get_tools(case)}
    timers = {}
    for tool, output_path in output_paths.items():
        if tool == "fastprep":
            arguments = [input_path, "--recipe", recipe_path, "--output", output_path]
            command = build_fastprep_command("clean", *arguments)
        else:
            arguments = [case.name, tool, input_path, output_path]
            command = build_module_command("benchmarks.peers.run_case", *arguments)
        timers[tool] = partial(time_command, command)
    seconds_by_tool = run_timers_interleaved(timers, repeat_count)
    actual = pl.read_parquet(output_paths.pop("fastprep"))
    for output_path in output_paths.values():
        case.assert_agreement(actual, pl.read_parquet(output_path))
    return seconds_by_tool


def time_record_api(case: Case) -> dict[str, float] | None:
    """Return None if the steps are training-only, or if they depend on other rows."""
    recipe = case.build_recipe()
    if all(step.traits.training_only for step in recipe.steps):
        return None
    row_count = limit_row_count(SMALL_ROW_COUNT, case.max_row_count)
    table = get_polars_table(case.generate_table, row_count)
    fitted = recipe.fit(table)
    # Use the row with the most nulls, among the rows that are not rejected.
    rejected_indices = fitted.clean(table, rejects=True).rejects["_row"] - 1
    valid_rows = table.filter(~pl.int_range(pl.len()).is_in(rejected_indices.implode()))
    row_index = valid_rows.select(pl.sum_horizontal(pl.all().is_null()).arg_max()).item()
    record = valid_rows.row(row_index, named=True)
    try:
        actual = fitted.transform(record)
    except fp.UsageError:
        return None
    expected = fitted.transform(valid_rows)[row_index]
    assert_same_values(pl.DataFrame([actual], expected.schema), expected)
    transforms = {"fastprep": fitted.transform}
    if case.fit_record_transform:
        frame = get_pandas_table(case.generate_table, row_count)
        transforms["pandas"] = case.fit_record_transform(frame)
    timers = {
        tool: partial(time_call, partial(transform, record))
        for tool, transform in transforms.items()
    }
    return run_timers_interleaved(timers, min_run_count=20)


def time_case(
    case: Case, requested_row_count: int, options: argparse.Namespace, directory: Path
) -> Iterator[Timing]:
    name = f"{case.name} (calls its peer)" if case.wraps_peer else case.name
    row_count = limit_row_count(requested_row_count, case.max_row_count)
    if any(row_count <= smaller < requested_row_count for smaller in options.rows):
        return  # A smaller request already reached `max_row_count`.
    if "python" in options.interfaces:
        yield Timing(name, "python", row_count, time_python_api(case, row_count, options.repeats))
    if "command" in options.interfaces:
        seconds_by_tool = time_command_line(case, row_count, options.repeats, directory)
        yield Timing(name, "command", row_count, seconds_by_tool)
    if "record" in options.interfaces and requested_row_count == min(options.rows):
        seconds_by_tool = time_record_api(case)
        if seconds_by_tool:
            yield Timing(name, "record", 1, seconds_by_tool)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="Case names or glob patterns.")
    parser.add_argument("--rows", nargs="+", type=int, default=DEFAULT_ROW_COUNTS)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--repeats", type=int, default=1, help="Minimum runs of each tool.")
    options = parser.parse_args()
    all_cases = sort_cases_by_table()
    cases = [
        case
        for case in all_cases
        if any(fnmatch.fnmatch(case.name, pattern) for pattern in options.cases)
    ]
    if not cases:
        parser.error(f"choose from {', '.join(case.name for case in all_cases)}")
    compile_bytecode()
    warnings.simplefilter("ignore")
    timings, failures = [], []
    with datasets.create_output_directory() as directory:
        for row_count in sorted(options.rows):
            for case in cases:
                try:
                    for timing in time_case(case, row_count, options, directory):
                        timings.append(timing)
                        print(timing, file=sys.stderr)
                except Exception:  # Report the failure and continue with the remaining cases.
                    traceback.print_exc(limit=-2)
                    failures.append(f"{case.name} at {row_count:,} rows")
    for interface in ("python", "command"):
        print_table(timings, interface, sorted(options.rows))
    if failures:
        raise SystemExit(f"Cases that failed or disagreed with a peer: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
