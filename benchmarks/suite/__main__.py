"""Time everyday file jobs against hand-written Polars, as whole processes with equal outputs."""

import argparse
import fnmatch
import json
import statistics
import traceback
from dataclasses import asdict
from pathlib import Path

from benchmarks.measurement import BYTES_PER_MIB, compile_bytecode
from benchmarks.suite.jobs import JOBS
from benchmarks.suite.runner import JobResult, run_job

TABLE_HEADER = """\
| Job | Rows | fastprep, s | Polars, s | Speedup | Peak MiB, fastprep / Polars | File size ratio |
|---|--:|--:|--:|--:|--:|--:|"""
LEGEND = """
Speedup is Polars' time divided by fastprep's. File size ratio is fastprep's divided by Polars'.
* The job needs no whole-table state. Polars' peak memory is that of its streaming query."""


def format_row(result: JobResult) -> str:
    fastprep_peak_mib = result.fastprep_peak_bytes / BYTES_PER_MIB
    polars_peak_mib = result.polars_peak_bytes / BYTES_PER_MIB
    cells = [
        f"{result.name} *" if result.is_stateless else result.name,
        f"{result.row_count:,}",
        f"{result.fastprep_seconds:.2f}",
        f"{result.polars_seconds:.2f} ({result.polars_mode})",
        f"{result.speedup:.2f}",
        f"{fastprep_peak_mib:,.0f} / {polars_peak_mib:,.0f}",
        f"{result.fastprep_output_bytes / result.polars_output_bytes:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Jobs: {', '.join(JOBS)}")
    parser.add_argument("--jobs", nargs="+", default=["*"], help="Job names or glob patterns.")
    parser.add_argument("--scale", type=float, default=1.0, help="Multiplies every row count.")
    parser.add_argument("--repeats", type=int, default=3, help="Timed runs of each tool.")
    parser.add_argument("--json", type=Path, metavar="FILE", help="Also write the results here.")
    options = parser.parse_args()
    if options.scale <= 0 or options.repeats < 1:
        parser.error("--scale and --repeats must be positive")
    for pattern in options.jobs:
        if not fnmatch.filter(JOBS, pattern):
            parser.error(f"--jobs {pattern!r} matches none of: {', '.join(JOBS)}")
    return options


def main() -> None:
    options = parse_arguments()
    compile_bytecode()
    print(TABLE_HEADER, flush=True)
    results, failed_names = [], []
    for name, job in JOBS.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in options.jobs):
            continue
        try:
            results.append(run_job(job, options.scale, options.repeats))
            print(format_row(results[-1]), flush=True)
        except Exception:  # Report the failure and continue with the remaining jobs.
            traceback.print_exc(limit=-2)
            failed_names.append(name)
    report = {"scale": options.scale, "jobs": list(map(asdict, results)), "failed": failed_names}
    if results and not failed_names:  # A mean that omits failed jobs would be misleading.
        geometric_mean = statistics.geometric_mean(result.speedup for result in results)
        worst = min(results, key=lambda result: result.speedup)
        report |= {"geometric_mean": geometric_mean, "worst_job": worst.name}
        print(LEGEND)
        print(f"\nGeometric mean of {len(results)} jobs: {geometric_mean:.2f}x")
        print(f"Worst job: {worst.name}, {worst.speedup:.2f}x")
    if options.json:
        options.json.write_text(json.dumps(report, indent=2) + "\n")
    if failed_names:
        raise SystemExit(f"Jobs that failed or disagreed with Polars: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
