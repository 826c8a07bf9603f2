"""Measure peak resident memory under a budget, and compare each output with a peer's."""

import argparse
from pathlib import Path

import duckdb

from benchmarks import datasets
from benchmarks.agreement import assert_same_files
from benchmarks.edge_cases import EDGE_CASES, EdgeCase
from benchmarks.main_job import build_csv_job, prepare_command
from benchmarks.measurement import (
    BYTES_PER_MIB,
    Measurement,
    build_fastprep_command,
    compile_bytecode,
    measure_command,
)
from benchmarks.peers import JobParameters
from fastprep.engine.memory.budget import parse_size

# Name: (row count, fastprep's budget, peer). The peer runs without a budget.
MAIN_JOB_RUNS = {
    "600MB": (10_000_000, "600MB", "polars"),
    "4M": (4_000_000, "1GiB", "polars"),
    "40M": (40_000_000, "1GiB", "polars"),
    "10M": (10_000_000, "2GiB", "polars"),
    "100M": (100_000_000, "2GiB", "duckdb"),
}


def measure_main_job(
    job: JobParameters, budget: str, peer: str, directory: Path
) -> tuple[Measurement, Measurement]:
    """Return the measurements of fastprep and of `peer`."""
    actual_path, expected_path = directory / "fastprep.parquet", directory / f"{peer}.parquet"
    command = prepare_command(job, "fastprep", actual_path)
    measurement = measure_command([*command, "--memory", budget, "--temp-dir", directory])
    peer_measurement = measure_command(prepare_command(job, peer, expected_path))
    assert_same_files(actual_path, expected_path, check_row_order=peer != "duckdb")
    return measurement, peer_measurement


def measure_edge_case(case: EdgeCase, budget: str, directory: Path) -> Measurement:
    actual_path, expected_path = directory / "fastprep.parquet", directory / "duckdb.parquet"
    recipe_path = directory / "recipe.yaml"
    case.recipe.save(recipe_path)
    arguments = [case.input_path, "--output", actual_path, "--recipe", recipe_path]
    arguments += ["--memory", budget, "--temp-dir", directory]
    if case.writes_rejects:
        arguments += ["--rejects", directory / "rejects.parquet"]
    measurement = measure_command(build_fastprep_command("clean", *arguments))
    with duckdb.connect() as connection:
        connection.execute(f"CREATE VIEW source AS FROM '{case.input_path}'")
        connection.execute(f"COPY ({case.reference_query}) TO '{expected_path}'")
    assert_same_files(actual_path, expected_path, check_row_order=False)
    return measurement


def measure_profile(row_count: int, budget: str, directory: Path) -> Measurement:
    arguments = [datasets.get_main_csv(row_count), "--output", directory / "profile.html"]
    return measure_command(build_fastprep_command("profile", *arguments, "--memory", budget))


def measure_run(name: str, row_count: int, budget: str, peer: str) -> tuple[Measurement, str]:
    """Return fastprep's measurement, and a summary of the peer's if it is timed."""
    with datasets.create_output_directory() as directory:
        if name == "profile":
            return measure_profile(row_count, budget, directory), ""
        job = EDGE_CASES.get(name, build_csv_job)(row_count)
        if isinstance(job, EdgeCase):
            return measure_edge_case(job, budget, directory), ""
        measurement, peer_measurement = measure_main_job(job, budget, peer, directory)
    peer_summary = f"{peer}: {peer_measurement.seconds:.1f} s, {peer_measurement.peak_mib:,.0f} MiB"
    return measurement, peer_summary


def main() -> None:
    all_names = [*MAIN_JOB_RUNS, *EDGE_CASES, "profile"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=all_names, help="Default: all runs.")
    parser.add_argument("--rows", type=int, default=10_000_000, help="For edge cases and profile.")
    parser.add_argument("--memory", default="600MB", help="The budget for edge cases and profile.")
    options = parser.parse_args()
    compile_bytecode()
    print("| Job | Budget MiB | Peak MiB | Seconds | Peer, with no budget |\n|---|--:|--:|--:|---|")
    over_budget_names = []
    for name in options.names or all_names:
        row_count, budget, peer = MAIN_JOB_RUNS.get(name, (options.rows, options.memory, "polars"))
        measurement, peer_summary = measure_run(name, row_count, budget, peer)
        budget_bytes = parse_size(budget)
        if measurement.peak_bytes > budget_bytes:
            over_budget_names.append(name)
        print(
            f"| {name} | {budget_bytes / BYTES_PER_MIB:,.0f} | {measurement.peak_mib:,.0f} "
            f"| {measurement.seconds:.1f} | {peer_summary} |",
            flush=True,
        )
    if over_budget_names:
        raise SystemExit(f"Peak memory exceeded the budget in: {', '.join(over_budget_names)}")


if __name__ == "__main__":
    main()
