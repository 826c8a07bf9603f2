"""Every suite job agrees with hand-written Polars, and the commands report their results."""

import json
import subprocess

import polars as pl
import pytest

from benchmarks import latency
from benchmarks.measurement import PROJECT_ROOT, build_module_command
from benchmarks.suite import polars_jobs
from benchmarks.suite.jobs import JOBS
from benchmarks.suite.runner import get_output_path, prepare_commands, verify_outputs

TINY_SCALE = 0.0003
MODULE_PREFIX_LENGTH = len(build_module_command("module"))


@pytest.fixture(autouse=True)
def use_temporary_data_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("FASTPREP_BENCHMARK_DATA", str(tmp_path / "data"))


def run_all_commands(job, directory):
    """Run fastprep as a subprocess, and Polars in this process to save its start-up time."""
    commands = prepare_commands(job, job.scale_row_count(TINY_SCALE), directory)
    subprocess.run(commands["fastprep"], check=True, cwd=PROJECT_ROOT)
    for mode in polars_jobs.MODES:
        polars_jobs.run_query(*commands[mode][MODULE_PREFIX_LENGTH:])


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_job_agrees_with_polars(job, tmp_path):
    run_all_commands(job, tmp_path)
    verify_outputs(job, tmp_path)


@pytest.mark.parametrize(
    "corrupt",
    [
        pl.DataFrame.reverse,
        lambda table: table.slice(1),
        lambda table: table.drop("rate"),
        lambda table: table.with_columns(pl.col("rate") + 1e-4),
    ],
    ids=["row-order", "missing-row", "missing-column", "changed-value"],
)
def test_verification_detects_different_output(corrupt, tmp_path):
    job = JOBS["parquet-filter-derive"]
    run_all_commands(job, tmp_path)
    output_path = get_output_path(job, "fastprep", tmp_path)
    corrupt(pl.read_parquet(output_path.read_bytes())).write_parquet(output_path)
    with pytest.raises(AssertionError):
        verify_outputs(job, tmp_path)


def test_suite_command_reports_geometric_mean_and_worst_job(tmp_path):
    report_path = tmp_path / "report.json"
    options = ["--scale", str(TINY_SCALE), "--repeats", "1", "--json", report_path]
    command = build_module_command("benchmarks.suite", "--jobs", "main", "csv-to-csv", *options)
    subprocess.run(command, check=True, cwd=PROJECT_ROOT)
    report = json.loads(report_path.read_text())
    speedups = {job["name"]: job["speedup"] for job in report["jobs"]}
    expected_mean = (speedups["main"] * speedups["csv-to-csv"]) ** 0.5
    assert report["geometric_mean"] == pytest.approx(expected_mean)
    assert report["worst_job"] == min(speedups, key=speedups.get)


def test_record_transform_agrees_with_scikit_learn(tmp_path):
    comparisons = list(latency.measure_record(tmp_path, TINY_SCALE, repeat_count=1))
    assert len(comparisons) == 2  # ColumnTransformer, and the estimators on arrays.
    for comparison in comparisons:
        assert "scikit-learn" in comparison.format_row()
