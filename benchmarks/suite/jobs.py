"""The suite's jobs: an input, a recipe and the equivalent query in `polars_jobs`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import fastprep as fp
from benchmarks import datasets
from benchmarks.main_job import build_main_recipe
from benchmarks.suite import polars_jobs
from benchmarks.suite.polars_jobs import CATEGORICAL_COLUMNS, NUMERIC_COLUMNS, SENSOR_COLUMNS

MIN_ROW_COUNT = 50


@dataclass(frozen=True)
class Job:
    name: str
    row_count: int
    """The input's size at `--scale 1`."""
    get_input: Callable[[int], Path]
    recipe: fp.Recipe
    polars_query: polars_jobs.Query
    output_suffix: str = ".parquet"
    """An empty suffix writes a directory partitioned by `polars_jobs.PARTITION_COLUMN`."""
    is_stateless: bool = False
    """Whether each output row depends only on its input row, so that the job can stream."""
    is_prefitted: bool = False
    """Whether both tools fit beforehand, so that only the transform is timed."""

    def scale_row_count(self, scale: float) -> int:
        return max(round(self.row_count * scale), MIN_ROW_COUNT)


def build_encoding_recipe(numeric_columns: list[str], categorical_columns: list[str]) -> fp.Recipe:
    return fp.Recipe(
        fp.Impute(numeric_columns, strategy="median"),
        fp.Impute(categorical_columns, strategy="mode"),
        fp.Scale(numeric_columns),
        fp.OneHot(categorical_columns),
    )


_ALL_JOBS = [
    Job("main", 5_000_000, datasets.get_main_csv, build_main_recipe(), polars_jobs.run_main_job),
    Job(
        "csv-select-6-of-60",
        1_000_000,
        datasets.get_wide_csv,
        fp.Recipe(fp.Select(polars_jobs.PROJECTED_COLUMNS)),
        polars_jobs.select_columns,
        is_stateless=True,
    ),
    Job(
        "parquet-select-6-of-36",
        3_000_000,
        datasets.get_wide_parquet,
        fp.Recipe(fp.Select(polars_jobs.PROJECTED_COLUMNS)),
        polars_jobs.select_columns,
        is_stateless=True,
    ),
    Job(
        "parquet-impute-2-of-36",
        3_000_000,
        datasets.get_wide_parquet,
        fp.Recipe(fp.Impute(polars_jobs.IMPUTED_WIDE_COLUMNS, strategy="median")),
        polars_jobs.impute_two_columns,
    ),
    Job(
        "csv-3000-columns",
        5_000,
        partial(datasets.get_float_csv, column_count=3000),
        fp.Recipe(fp.Impute(strategy="median")),
        polars_jobs.impute_all_columns,
    ),
    Job(
        "json-lines",
        1_500_000,
        datasets.get_main_json_lines,
        build_main_recipe(),
        polars_jobs.run_main_job,
    ),
    Job(
        "cast-16-columns",
        600_000,
        datasets.get_numeric_strings_parquet,
        fp.Recipe(
            fp.Cast({f"x{index}": "float" for index in range(16)}), fp.Impute(strategy="median")
        ),
        polars_jobs.cast_and_impute,
    ),
    Job(
        "csv-multiline-text",
        700_000,
        partial(datasets.get_text_csv, sentence_count=3, sentence_separator=' "sic"\n'),
        fp.Recipe(fp.Impute(["income", "score"], strategy="median")),
        polars_jobs.impute_beside_text,
    ),
    Job(
        "csv-8-gzip-files",
        2_000_000,
        partial(datasets.get_main_csv_files, file_count=8, gzip=True),
        build_main_recipe(),
        polars_jobs.run_main_job,
    ),
    Job(
        "csv-fitted-transform",
        5_000_000,
        datasets.get_main_csv,
        build_encoding_recipe(NUMERIC_COLUMNS, CATEGORICAL_COLUMNS),
        polars_jobs.apply_fitted_encoding,
        is_stateless=True,
        is_prefitted=True,
    ),
    Job(
        "csv-to-csv",
        3_000_000,
        datasets.get_main_csv,
        fp.Recipe(fp.Filter("visits >= 8"), fp.Impute("region", value="unknown")),
        polars_jobs.filter_and_fill,
        output_suffix=".csv",
        is_stateless=True,
    ),
    Job(
        "parquet-filter-derive",
        4_000_000,
        datasets.get_main_parquet,
        fp.Recipe(
            fp.Filter("age >= 30 AND income < 60000"),
            fp.Derive("rate", "(income + balance) / (visits + 1)"),
        ),
        polars_jobs.filter_and_derive,
        is_stateless=True,
    ),
    Job(
        "ipc-clip-outliers",
        4_000_000,
        datasets.get_main_ipc,
        fp.Recipe(fp.Outliers(["income", "balance"], method="iqr", action="clip")),
        polars_jobs.clip_outliers,
        output_suffix=".arrow",
    ),
    Job(
        "csv-1000-files",
        2_000_000,
        partial(datasets.get_main_csv_files, file_count=1000),
        fp.Recipe(fp.DropMissing(["income", "plan"])),
        polars_jobs.drop_null_rows,
        is_stateless=True,
    ),
    Job(
        "partitioned-output",
        4_000_000,
        datasets.get_main_parquet,
        fp.Recipe(fp.DropMissing(["income", "plan"])),
        polars_jobs.drop_null_rows,
        output_suffix="",
        is_stateless=True,
    ),
    Job(
        "clean-text",
        3_000_000,
        datasets.get_text_parquet,
        fp.Recipe(fp.CleanText(["town", "note"], case="lower")),
        polars_jobs.clean_text,
        is_stateless=True,
    ),
    Job(
        "encode-features",
        4_000_000,
        datasets.get_main_parquet,
        build_encoding_recipe(NUMERIC_COLUMNS, CATEGORICAL_COLUMNS),
        polars_jobs.encode_features,
    ),
    Job(
        "ordered-forward-fill",
        4_000_000,
        datasets.get_sensor_parquet,
        fp.Recipe(fp.Impute(SENSOR_COLUMNS, strategy="forward", by="sensor", order_by="time")),
        polars_jobs.fill_forward,
    ),
    Job(
        "dedupe-by-key",
        4_000_000,
        datasets.get_main_parquet,
        fp.Recipe(fp.Dedupe("user", keep="last")),
        polars_jobs.keep_last_per_user,
    ),
    Job(
        "sort-rows",
        4_000_000,
        datasets.get_main_parquet,
        fp.Recipe(fp.SortRows(["joined", "visits"])),
        polars_jobs.sort_rows,
    ),
    Job(
        "grouped-median",
        3_000_000,
        datasets.get_main_csv,
        fp.Recipe(fp.Impute(["income", "score"], strategy="median", by="active")),
        polars_jobs.impute_by_group,
    ),
    Job(
        "date-parts",
        4_000_000,
        datasets.get_main_parquet,
        fp.Recipe(fp.DateParts("joined", parts=["year", "month", "day"])),
        polars_jobs.add_date_parts,
        is_stateless=True,
    ),
    Job(
        "csv-decimal-comma",
        3_000_000,
        datasets.get_european_csv,
        fp.Recipe(fp.Rule("visits", min=5)),
        polars_jobs.filter_european_csv,
        is_stateless=True,
    ),
]
JOBS = {job.name: job for job in _ALL_JOBS}
