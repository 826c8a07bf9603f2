"""Run one job in fastprep and in Polars as whole processes, and verify that the outputs agree."""

import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from benchmarks import datasets
from benchmarks.agreement import assert_same_values
from benchmarks.measurement import (
    build_fastprep_command,
    build_module_command,
    compute_time_ratio,
    measure_command,
    measure_interleaved,
    summarize_measurements,
)
from benchmarks.suite import polars_jobs
from benchmarks.suite.jobs import Job

TRAINING_ROW_COUNT = 100_000
TOLERANCE = 1e-9
# Polars modes within this ratio of the fastest warm-up time are all timed, as it may be noise.
MAX_CANDIDATE_TIME_RATIO = 1.2


@dataclass(frozen=True)
class JobResult:
    name: str
    row_count: int
    is_stateless: bool
    polars_mode: str
    speedup: float
    """Polars' time divided by fastprep's."""
    fastprep_seconds: float
    polars_seconds: float
    fastprep_peak_bytes: int
    polars_peak_bytes: int
    fastprep_output_bytes: int
    polars_output_bytes: int


def get_output_path(job: Job, label: str, directory: Path) -> Path:
    return directory / f"{label}{job.output_suffix}"


def prepare_commands(job: Job, row_count: int, directory: Path) -> dict[str, list[str]]:
    """Write the job's recipe or fitted files. Return commands for "fastprep" and each mode."""
    input_path = job.get_input(row_count)
    if job.is_prefitted:
        training_path = job.get_input(min(row_count, TRAINING_ROW_COUNT))
        job.recipe.fit(training_path).save(directory / "fitted.json")
        parameters = polars_jobs.fit_encoding(pl.scan_csv(training_path))
        (directory / polars_jobs.PARAMETERS_FILE_NAME).write_text(json.dumps(parameters))
        arguments = ["transform", input_path, "--fitted", directory / "fitted.json"]
    else:
        job.recipe.save(directory / "recipe.yaml")
        arguments = ["clean", input_path, "--recipe", directory / "recipe.yaml"]
    output_path = get_output_path(job, "fastprep", directory)
    if job.output_suffix:
        arguments += ["--output", output_path]
    else:
        arguments += ["--output", f"{output_path}/", "--partition-by", polars_jobs.PARTITION_COLUMN]
    commands = {"fastprep": build_fastprep_command(*arguments)}
    for mode in polars_jobs.MODES:
        output_path = get_output_path(job, mode, directory)
        commands[mode] = build_module_command(
            polars_jobs.__name__, job.polars_query.__name__, mode, input_path, output_path
        )
    return commands


def read_output(path: Path) -> pl.DataFrame:
    if path.is_dir():
        table = pl.read_parquet(path / "**/*.parquet", hive_partitioning=True)
        return table.sort(polars_jobs.PARTITION_COLUMN, maintain_order=True)
    readers = {".parquet": pl.read_parquet, ".arrow": pl.read_ipc, ".csv": pl.read_csv}
    return readers[path.suffix](path)


def get_output_bytes(path: Path) -> int:
    files = path.rglob("*.parquet") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files)


def verify_outputs(job: Job, directory: Path) -> None:
    actual = read_output(get_output_path(job, "fastprep", directory))
    assert actual.height > 0, f"Job {job.name} wrote no rows."
    for mode in polars_jobs.MODES:
        assert_same_values(actual, read_output(get_output_path(job, mode, directory)), TOLERANCE)


def run_job(job: Job, scale: float, repeat_count: int) -> JobResult:
    """Time `job` against the fastest Polars mode.

    A warm-up round fills the page cache, produces the outputs to verify, and excludes slow modes.
    """
    row_count = job.scale_row_count(scale)
    with datasets.create_output_directory() as directory:
        commands = prepare_commands(job, row_count, directory)
        warm_up = {label: measure_command(command) for label, command in commands.items()}
        verify_outputs(job, directory)
        min_seconds = min(warm_up[mode].seconds for mode in polars_jobs.MODES)
        candidate_modes = [
            mode
            for mode in polars_jobs.MODES
            if warm_up[mode].seconds <= min_seconds * MAX_CANDIDATE_TIME_RATIO
        ]
        timed_commands = {label: commands[label] for label in ["fastprep", *candidate_modes]}
        measurements = measure_interleaved(timed_commands, repeat_count)
        summaries = {label: summarize_measurements(runs) for label, runs in measurements.items()}
        mode = min(candidate_modes, key=lambda mode: summaries[mode].seconds)
        fastprep_summary, polars_summary = summaries["fastprep"], summaries[mode]
        polars_peak_bytes = polars_summary.peak_bytes
        if job.is_stateless:  # The memory target refers to streaming, even where eager is faster.
            polars_peak_bytes = min(polars_peak_bytes, warm_up["lazy"].peak_bytes)
        return JobResult(
            name=job.name,
            row_count=row_count,
            is_stateless=job.is_stateless,
            polars_mode=mode,
            speedup=compute_time_ratio(measurements[mode], measurements["fastprep"]),
            fastprep_seconds=fastprep_summary.seconds,
            polars_seconds=polars_summary.seconds,
            fastprep_peak_bytes=fastprep_summary.peak_bytes,
            polars_peak_bytes=polars_peak_bytes,
            fastprep_output_bytes=get_output_bytes(get_output_path(job, "fastprep", directory)),
            polars_output_bytes=get_output_bytes(get_output_path(job, mode, directory)),
        )
