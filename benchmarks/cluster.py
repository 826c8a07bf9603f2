"""Time the main job locally, on one and two single-threaded Dask workers, and in dask.dataframe.

Each time is for a whole command against a loopback cluster, after one warm-up run. Every run
writes a directory of Parquet files, and the outputs are compared.
"""

import argparse
import json
import logging
from contextlib import ExitStack
from pathlib import Path

from distributed import LocalCluster

from benchmarks import datasets
from benchmarks.agreement import assert_same_files
from benchmarks.main_job import build_csv_job, prepare_command
from benchmarks.measurement import (
    compute_time_ratio,
    measure_command,
    measure_interleaved,
    summarize_measurements,
)

BASELINE = "two-workers"
# Name: (tool, worker count). A worker count of 0 runs without a cluster.
RUNS = {
    BASELINE: ("fastprep", 2),
    "local": ("fastprep", 0),
    "one-worker": ("fastprep", 1),
    "dask.dataframe": ("dask", 2),
}


def start_cluster(worker_count: int) -> LocalCluster:
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        memory_limit="6GB",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
        scheduler_kwargs={"dashboard": False},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--without", nargs="*", default=[], choices=list(RUNS)[1:])
    options = parser.parse_args()
    job = build_csv_job(options.rows)
    runs = {name: run for name, run in RUNS.items() if name not in options.without}
    with ExitStack() as stack:
        directory = stack.enter_context(datasets.create_output_directory())
        scheduler_addresses = {
            worker_count: stack.enter_context(start_cluster(worker_count)).scheduler_address
            for worker_count in {count for _, count in runs.values() if count}
        }
        report_path = directory / "report.json"
        commands = {}
        for name, (tool, worker_count) in runs.items():
            (directory / name).mkdir()
            commands[name] = prepare_command(job, tool, directory / name)
            if worker_count:
                address = scheduler_addresses[worker_count]
                commands[name] += ["--cluster", address] if tool == "fastprep" else [address]
            report_arguments = ["--report", report_path] if name == BASELINE else []
            measure_command([*commands[name], *report_arguments])
        measurements = measure_interleaved(commands, options.repeats)
        print("| Run | Seconds | Relative to two workers | Client peak MiB |\n|---|--:|--:|--:|")
        for name, (tool, _) in runs.items():
            assert_same_files(
                directory / BASELINE / "*.parquet",
                directory / name / "*.parquet",
                check_row_order=tool == "fastprep",
            )
            summary = summarize_measurements(measurements[name])
            ratio = compute_time_ratio(measurements[name], measurements[BASELINE])
            print(f"| {name} | {summary.seconds:.2f} | {ratio:.2f} | {summary.peak_mib:,.0f} |")
        spilled_per_row = json.loads(report_path.read_text())["bytes_spilled"] / options.rows
        read_per_row = Path(job.input_path).stat().st_size / options.rows
        print(f"\nBytes per row: {read_per_row:.0f} read, {spilled_per_row:.0f} spilled")


if __name__ == "__main__":
    main()
