"""Time the main job against Polars, DuckDB and pandas, as whole processes with equal outputs."""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import fastprep as fp
from benchmarks import datasets
from benchmarks.agreement import assert_same_files
from benchmarks.measurement import (
    build_fastprep_command,
    build_module_command,
    compile_bytecode,
    compute_time_ratio,
    measure_interleaved,
    summarize_measurements,
)
from benchmarks.peers import JobParameters

PEERS = ["polars", "duckdb", "pandas", "io-only"]


def build_main_recipe(job: JobParameters | None = None) -> fp.Recipe:
    job = job or JobParameters()
    imputed = {"median": job.median_columns, "mean": job.mean_columns, "mode": job.mode_columns}
    return fp.Recipe(
        fp.Dedupe(job.key_columns, keep=job.keep),
        *(fp.Impute(names, strategy=strategy) for strategy, names in imputed.items() if names),
        fp.Outliers(job.iqr_columns, method="iqr"),
        fp.Outliers(job.zscore_columns, method="zscore"),
    )


def prepare_command(job: JobParameters, tool: str, output_path: Path) -> list[str]:
    """Return the command that runs `job` in `tool`. For fastprep, also save the recipe file."""
    if tool != "fastprep":
        module = "io_only" if tool == "io-only" else f"with_{tool}"
        parameters = json.dumps(asdict(job))
        return build_module_command(f"benchmarks.peers.{module}", parameters, output_path)
    recipe_path = output_path.with_suffix(".yaml")
    build_main_recipe(job).save(recipe_path)
    arguments = ["clean", job.input_path, "--output", output_path, "--recipe", recipe_path]
    if job.writes_rejects:
        arguments += ["--rejects", output_path.with_name("rejects.parquet")]
    return build_fastprep_command(*arguments)


def build_csv_job(row_count: int, **parameters: object) -> JobParameters:
    return JobParameters(str(datasets.get_main_csv(row_count)), **parameters)


def build_float_job(row_count: int, column_count: int = 200, decimals: int = 4) -> JobParameters:
    """Build the job on a float table that has `8 * row_count` values in total."""
    actual_row_count = max(row_count * 8 // column_count, 50)
    names = [f"x{index}" for index in range(column_count)]
    median_columns, mean_columns = names[: column_count // 2], names[column_count // 2 :]
    return JobParameters(
        str(datasets.get_float_csv(actual_row_count, column_count, decimals)),
        median_columns=median_columns,
        mean_columns=mean_columns,
        mode_columns=[],
        iqr_columns=median_columns[:10],
        zscore_columns=mean_columns[:10],
        date_columns=[],
    )


def build_long_text_job(row_count: int) -> JobParameters:
    """Build the job on `row_count / 10` rows, each with about 800 characters of quoted text."""
    path = datasets.get_text_csv(max(row_count // 10, 50), sentence_count=8, sentence_separator=" ")
    return JobParameters(str(path))


def build_small_files_job(row_count: int, file_count: int = 1000) -> JobParameters:
    return JobParameters(str(datasets.get_main_csv_files(row_count, file_count)))


VARIANTS: dict[str, Callable[[int], JobParameters]] = {
    "main": build_csv_job,
    "parquet": lambda row_count: JobParameters(str(datasets.get_main_parquet(row_count))),
    "floats": build_float_job,
    "precise-floats": partial(build_float_job, decimals=12),
    "long-text": build_long_text_job,
    "keep-last": partial(build_csv_job, key_columns=["user"], keep="last"),
    "small-files": build_small_files_job,
    "csv-output": partial(build_csv_job, output_suffix=".csv"),
    "rejects": partial(build_csv_job, writes_rejects=True),
}


def compare_runs(name: str, runs: dict[str, tuple[str, JobParameters]], repeat_count: int) -> None:
    """Print a table row for each `label: (tool, job)`, relative to the label "fastprep"."""
    with datasets.create_output_directory() as directory:
        output_paths, commands = {}, {}
        for label, (tool, job) in runs.items():
            output_paths[label] = directory / f"{label}{job.output_suffix}"
            commands[label] = prepare_command(job, tool, output_paths[label])
        measurements = measure_interleaved(commands, repeat_count)
        for label, (tool, _) in runs.items():
            if label not in ("fastprep", "io-only"):
                assert_same_files(
                    output_paths["fastprep"], output_paths[label], check_row_order=tool != "duckdb"
                )
            summary = summarize_measurements(measurements[label])
            ratio = compute_time_ratio(measurements[label], measurements["fastprep"])
            output_megabytes = output_paths[label].stat().st_size / 1e6
            print(
                f"| {name} | {label} | {summary.seconds:.2f} | {ratio:.2f} "
                f"| {summary.peak_mib:,.0f} | {output_megabytes:,.0f} |",
                flush=True,
            )


def main() -> None:
    all_names = [*VARIANTS, "european"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=["main"], choices=[*all_names, "all"])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    compile_bytecode()
    print("| Job | Tool | Seconds | Relative to fastprep | Peak MiB | File MB |")
    print("|---|---|--:|--:|--:|--:|")
    for name in all_names if "all" in options.variants else options.variants:
        if name == "european":  # fastprep on two CSV dialects of the same table.
            european_job = JobParameters(str(datasets.get_european_csv(options.rows)))
            runs = {
                "fastprep": ("fastprep", build_csv_job(options.rows)),
                "semicolons": ("fastprep", european_job),
            }
        else:
            job = VARIANTS[name](options.rows)
            runs = {tool: (tool, job) for tool in ["fastprep", *options.peers]}
        compare_runs(name, runs, options.repeats)


if __name__ == "__main__":
    main()
