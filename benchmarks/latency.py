"""Measure start-up, single-record latency, the profile page, and scaling with the column count."""

import argparse
import json
import math
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
lazy import pandas as pd
lazy from sklearn.compose import make_column_transformer
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastprep as fp
from benchmarks import datasets
from benchmarks.agreement import assert_same_values
from benchmarks.main_job import build_csv_job, prepare_command
from benchmarks.measurement import (
    Command,
    Measurement,
    build_fastprep_command,
    build_module_command,
    compile_bytecode,
    compute_time_ratio,
    measure_command,
    measure_interleaved,
    run_timers_interleaved,
    summarize_measurements,
    time_call,
)
from benchmarks.suite import polars_jobs
from benchmarks.suite.jobs import build_encoding_recipe

PROFILE_ROW_COUNT = 2_000_000
WIDE_ROW_COUNT = 10_000
MEMORY_BUDGET = "600MB"
# skrub reads with Polars, its fastest reader, and writes the page as its user guide shows.
SKRUB_SCRIPT = """
import sys, polars, skrub
report = skrub.TableReport(polars.read_csv(sys.argv[1], try_parse_dates=True), verbose=0)
"""


@dataclass(frozen=True)
class Comparison:
    description: str
    ratio: float
    details: str
    min_ratio: float = 0.0
    max_ratio: float = math.inf

    def format_row(self) -> str:
        target = f"at least {self.min_ratio:g}" if self.min_ratio else f"at most {self.max_ratio:g}"
        status = "met" if self.min_ratio <= self.ratio <= self.max_ratio else "missed"
        return f"| {self.description} | {self.ratio:.2f} | {target} | {status} | {self.details} |"


def format_measurements(measurements: dict[str, list[Measurement]]) -> str:
    details = []
    for label, runs in measurements.items():
        summary = summarize_measurements(runs)
        details.append(f"{label}: {summary.seconds:.3f} s, {summary.peak_mib:,.0f} MiB")
    return "; ".join(details)


def compare_commands(commands: dict[str, Command], repeat_count: int) -> tuple[float, str]:
    """Return the first command's time divided by the second's, and a summary of both."""
    measurements = measure_interleaved(commands, repeat_count)
    return compute_time_ratio(*measurements.values()), format_measurements(measurements)


def measure_startup(directory: Path, scale: float, repeat_count: int) -> Iterator[Comparison]:
    """Run the main job on 1,000 rows, at any `scale`."""
    job = build_csv_job(1_000)
    paths = {tool: directory / f"{tool}.parquet" for tool in ("fastprep", "polars")}
    commands = {tool: prepare_command(job, tool, path) for tool, path in paths.items()}
    ratio, details = compare_commands(commands, 5 * repeat_count)
    assert_same_values(pl.read_parquet(paths["fastprep"]), pl.read_parquet(paths["polars"]))
    help_seconds = measure_command(build_module_command("fastprep", "--help")).seconds
    details += f"; fastprep --help: {help_seconds:.3f} s"
    yield Comparison("1,000-row command: fastprep / Polars", ratio, details, max_ratio=1.4)


def fit_sklearn_encoder(
    table: pl.DataFrame, numeric_columns: list[str], categorical_columns: list[str]
) -> Callable[[dict], np.ndarray]:
    """Return a record transform that calls the estimators on NumPy arrays.

    This is faster than a `ColumnTransformer` on a one-row pandas frame.
    """
    numeric_imputer, scaler = SimpleImputer(strategy="median"), StandardScaler()
    scaler.fit(numeric_imputer.fit_transform(table.select(numeric_columns).to_numpy()))
    categorical_imputer = SimpleImputer(strategy="most_frequent", missing_values=None)
    encoder = OneHotEncoder(sparse_output=False)
    encoder.fit(categorical_imputer.fit_transform(table.select(categorical_columns).to_numpy()))

    def transform_record(record: dict) -> np.ndarray:
        numbers = np.array([[record[name] for name in numeric_columns]], dtype=float)
        categories = np.array([[record[name] for name in categorical_columns]], dtype=object)
        scaled = scaler.transform(numeric_imputer.transform(numbers))
        indicators = encoder.transform(categorical_imputer.transform(categories))
        return np.concatenate([scaled[0], indicators[0]])

    return transform_record


def fit_sklearn_pipeline(
    table: pl.DataFrame, numeric_columns: list[str], categorical_columns: list[str]
) -> Callable[[dict], np.ndarray]:
    """Return a record transform that calls a `ColumnTransformer` on a one-row pandas frame."""
    numeric_steps = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    categorical_steps = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False)
    )
    transformer = make_column_transformer(
        (numeric_steps, numeric_columns), (categorical_steps, categorical_columns)
    ).fit(table.to_pandas())
    return lambda record: transformer.transform(pd.DataFrame([record]))[0]


def measure_record(directory: Path, scale: float, repeat_count: int) -> Iterator[Comparison]:
    """Impute, scale and one-hot encode 5 numbers and 2 columns with 45 categories in total."""
    numeric_columns, categorical_columns = polars_jobs.NUMERIC_COLUMNS, ["city", "channel"]
    table = datasets.generate_main_table(10_000).select(
        *numeric_columns,
        city=pl.format("city{}", pl.col("account") % 40),
        channel=pl.format("channel{}", pl.col("id") % 5),
    )
    fitted = build_encoding_recipe(numeric_columns, categorical_columns).fit(table)
    peers = {
        "ColumnTransformer": fit_sklearn_pipeline(table, numeric_columns, categorical_columns),
        "bare estimators": fit_sklearn_encoder(table, numeric_columns, categorical_columns),
    }
    records = table.head(200).to_dicts()  # Varied, because fastprep caches by category.
    for record in records:
        actual = list(fitted.transform(record).values())
        for transform in peers.values():
            np.testing.assert_allclose(actual, transform(record), atol=1e-9)
    timers = {
        tool: partial(time_call, partial(next, map(transform, cycle(records))))
        for tool, transform in {"fastprep": fitted.transform, **peers}.items()
    }
    seconds = run_timers_interleaved(timers, 100 * repeat_count, min_seconds=0)
    for peer in peers:
        details = "; ".join(f"{tool}: {seconds[tool] * 1e6:,.0f} µs" for tool in ("fastprep", peer))
        ratio = seconds[peer] / seconds["fastprep"]
        yield Comparison(f"One record: scikit-learn's {peer} / fastprep", ratio, details, 5)


def build_skrub_command(statement: str, *paths: Path) -> Command:
    return [sys.executable, "-c", SKRUB_SCRIPT + statement, *paths]


def assert_same_profile(input_path: Path, directory: Path) -> None:
    profile_path = directory / "profile.json"
    subprocess.run(build_fastprep_command("profile", input_path, "-o", profile_path), check=True)
    actual_columns = json.loads(profile_path.read_text())["columns"]
    skrub_json = subprocess.check_output(build_skrub_command("print(report.json())", input_path))
    for actual, expected in zip(actual_columns, json.loads(skrub_json)["columns"], strict=True):
        assert actual["missing"] == expected["null_count"], actual["name"]
        if actual["mean"] is not None:
            is_close = math.isclose(actual["mean"], expected["mean"], rel_tol=1e-9, abs_tol=1e-9)
            assert is_close, actual["name"]


def measure_profile(directory: Path, scale: float, repeat_count: int) -> Iterator[Comparison]:
    input_path = datasets.get_main_csv(max(round(PROFILE_ROW_COUNT * scale), 100))
    assert_same_profile(input_path, directory)
    write_page = "report.write_html(sys.argv[2])"
    commands = {
        "skrub": build_skrub_command(write_page, input_path, directory / "skrub.html"),
        "fastprep": build_fastprep_command("profile", input_path, "-o", directory / "page.html"),
    }
    ratio, details = compare_commands(commands, repeat_count)
    yield Comparison("Profile page: skrub / fastprep", ratio, details, min_ratio=2.5)


def measure_columns(directory: Path, scale: float, repeat_count: int) -> Iterator[Comparison]:
    """Impute medians in 500 and 5,000 CSV columns, with and without `MEMORY_BUDGET`."""
    row_count = max(round(WIDE_ROW_COUNT * scale), 50)
    recipe_path = directory / "recipe.yaml"
    fp.Recipe(fp.Impute(strategy="median")).save(recipe_path)
    input_paths, output_paths, commands = {}, {}, {}
    for column_count in (500, 5000):
        for budget in (None, MEMORY_BUDGET):
            label = f"{column_count:,} columns" + (f" in {budget}" if budget else "")
            input_paths[label] = datasets.get_float_csv(row_count, column_count)
            output_paths[label] = directory / f"{column_count}-{budget}.parquet"
            arguments = [input_paths[label], "-o", output_paths[label], "--recipe", recipe_path]
            if budget:
                arguments += ["--memory", budget]
            commands[label] = build_fastprep_command("clean", *arguments)
    measurements = measure_interleaved(commands, repeat_count)
    for label, input_path in input_paths.items():
        expected = polars_jobs.fill_medians(pl.read_csv(input_path).lazy(), pl.all()).collect()
        assert_same_values(pl.read_parquet(output_paths[label]), expected)

    narrow, narrow_limited, wide, wide_limited = commands
    targets = [(wide, narrow, 12), (wide_limited, narrow_limited, 12), (wide_limited, wide, 3)]
    for numerator, denominator, max_ratio in targets:
        ratio = compute_time_ratio(measurements[numerator], measurements[denominator])
        details = format_measurements({key: measurements[key] for key in (numerator, denominator)})
        yield Comparison(f"{numerator} / {denominator}", ratio, details, max_ratio=max_ratio)


BENCHMARKS = {
    "startup": measure_startup,
    "record": measure_record,
    "profile": measure_profile,
    "columns": measure_columns,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=BENCHMARKS, help="Default: all benchmarks.")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="Multiplies the rows of profile and columns."
    )
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    compile_bytecode()
    print("| Times compared | Ratio | Target | Status | Measurements |\n|---|--:|---|---|---|")
    for name in options.names or BENCHMARKS:
        with datasets.create_output_directory() as directory:
            for comparison in BENCHMARKS[name](directory, options.scale, options.repeats):
                print(comparison.format_row(), flush=True)


if __name__ == "__main__":
    main()
