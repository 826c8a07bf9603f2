"""The suite's jobs in hand-written Polars. It imports nothing that a standalone script would not.

Usage: python -m benchmarks.suite.polars_jobs QUERY MODE INPUT OUTPUT

Each query runs in three modes, and the suite reports the fastest. In `lazy` mode, statistics scan
the input separately and the result streams to a sink. In `eager` mode, the projected input is
collected once, and the result is collected before it is written. `in-memory` mode is `eager`
mode with the result computed by Polars' in-memory engine instead of its streaming engine.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from benchmarks.peers import JobParameters
from benchmarks.peers.with_polars import apply_main_job

MODES = ("lazy", "eager", "in-memory")
PROJECTED_COLUMNS = ["id_0", "joined_0", "region_1", "age_1", "income_2", "balance_2"]
IMPUTED_WIDE_COLUMNS = ["income_0", "score_2"]
NUMERIC_COLUMNS = ["age", "visits", "income", "score", "balance"]
CATEGORICAL_COLUMNS = ["region", "plan"]
SENSOR_COLUMNS = ["temperature", "pressure"]
PARTITION_COLUMN = "plan"
PARAMETERS_FILE_NAME = "polars-parameters.json"
MAIN_SCHEMA = {
    "id": pl.Int64,
    "account": pl.Int64,
    "joined": pl.Date,
    "region": pl.String,
    "plan": pl.String,
    "user": pl.String,
    "age": pl.Int64,
    "visits": pl.Int64,
    "income": pl.Float64,
    "score": pl.Float64,
    "balance": pl.Float64,
    "active": pl.Boolean,
}


@dataclass(frozen=True)
class Context:
    mode: str
    input_path: str
    output_path: Path

    def scan(
        self, schema: dict[str, type[pl.DataType]] = MAIN_SCHEMA, columns: list[str] | None = None
    ) -> pl.LazyFrame:
        """Scan `columns` of the input. `schema` applies to the text formats."""
        match Path(self.input_path).suffix:
            case ".parquet":
                table = pl.scan_parquet(self.input_path)
            case ".arrow":
                table = pl.scan_ipc(self.input_path)
            case ".jsonl":
                table = pl.scan_ndjson(self.input_path, schema=schema)
            case _:
                table = pl.scan_csv(self.input_path, schema=schema)
        if columns:
            table = table.select(columns)
        return table if self.mode == "lazy" else table.collect().lazy()

    def write(self, table: pl.LazyFrame) -> None:
        if self.mode != "lazy":
            table = table.collect(engine="auto" if self.mode == "eager" else "in-memory").lazy()
        match self.output_path.suffix:
            case ".parquet":
                table.sink_parquet(self.output_path)
            case ".arrow":
                table.sink_ipc(self.output_path)
            case ".csv":
                table.sink_csv(self.output_path)
            case _:
                target = pl.PartitionBy(self.output_path, key=PARTITION_COLUMN, include_key=False)
                table.sink_parquet(target, mkdir=True)


type Query = Callable[[Context], pl.LazyFrame]


def fill_medians(table: pl.LazyFrame, columns: pl.Expr) -> pl.LazyFrame:
    # Literals let the output stream; an inline aggregate would buffer every column.
    medians = table.select(columns.median()).collect().row(0, named=True)
    return table.with_columns(pl.col(name).fill_null(median) for name, median in medians.items())


def run_main_job(context: Context) -> pl.LazyFrame:
    return apply_main_job(context.scan(), JobParameters())


def select_columns(context: Context) -> pl.LazyFrame:
    schema = {f"{name}_{index}": dtype for index in range(5) for name, dtype in MAIN_SCHEMA.items()}
    return context.scan(schema, PROJECTED_COLUMNS)


def impute_two_columns(context: Context) -> pl.LazyFrame:
    return fill_medians(context.scan(), pl.col(IMPUTED_WIDE_COLUMNS))


def impute_all_columns(context: Context) -> pl.LazyFrame:
    with open(context.input_path) as file:
        names = file.readline().strip().split(",")
    return fill_medians(context.scan(dict.fromkeys(names, pl.Float64)), pl.all())


def cast_and_impute(context: Context) -> pl.LazyFrame:
    table = pl.scan_parquet(context.input_path).cast(pl.Float64).collect()
    return fill_medians(table.lazy(), pl.all())


def impute_beside_text(context: Context) -> pl.LazyFrame:
    return fill_medians(context.scan(MAIN_SCHEMA | {"note": pl.String}), pl.col("income", "score"))


def fit_encoding(table: pl.LazyFrame) -> dict[str, dict]:
    """Compute the fill values, scaling moments and categories for `apply_encoding`."""
    numeric, categorical = pl.col(NUMERIC_COLUMNS), pl.col(CATEGORICAL_COLUMNS).drop_nulls()
    fill_query = table.select(numeric.median(), categorical.mode().min())
    fill_values = fill_query.collect().row(0, named=True)
    imputed = table.select(pl.col(name).fill_null(value) for name, value in fill_values.items())
    queries = {
        "means": imputed.select(numeric.mean()),
        "deviations": imputed.select(numeric.std(ddof=0)),
        "categories": table.select(categorical.unique().sort().implode()),
    }
    rows = [frame.row(0, named=True) for frame in pl.collect_all(queries.values())]
    return {"fill_values": fill_values} | dict(zip(queries, rows, strict=True))


def apply_encoding(table: pl.LazyFrame, parameters: dict[str, dict]) -> pl.LazyFrame:
    fill_values = parameters["fill_values"]
    imputed = table.with_columns(pl.col(name).fill_null(fill_values[name]) for name in fill_values)
    scaled = [
        (pl.col(name) - parameters["means"][name]) / parameters["deviations"][name]
        for name in NUMERIC_COLUMNS
    ]
    indicators = [
        (pl.col(name) == category).cast(pl.Int8).alias(f"{name}_{category}")
        for name, categories in parameters["categories"].items()
        for category in categories
    ]
    return imputed.with_columns(*scaled, *indicators).drop(CATEGORICAL_COLUMNS)


def apply_fitted_encoding(context: Context) -> pl.LazyFrame:
    parameters = json.loads(context.output_path.with_name(PARAMETERS_FILE_NAME).read_text())
    return apply_encoding(context.scan(), parameters)


def encode_features(context: Context) -> pl.LazyFrame:
    table = context.scan()
    return apply_encoding(table, fit_encoding(table))


def filter_and_fill(context: Context) -> pl.LazyFrame:
    table = context.scan().filter(pl.col("visits") >= 8)
    return table.with_columns(pl.col("region").fill_null("unknown"))


def filter_and_derive(context: Context) -> pl.LazyFrame:
    table = pl.scan_parquet(context.input_path)
    table = table.filter(pl.col("age") >= 30, pl.col("income") < 60_000)
    return table.with_columns(rate=(pl.col("income") + pl.col("balance")) / (pl.col("visits") + 1))


def clip_outliers(context: Context) -> pl.LazyFrame:
    table = context.scan()
    quartile_query = table.select(pl.col("income", "balance").quantile([0.25, 0.75], "linear"))
    return table.with_columns(
        pl.col(name).clip(q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1))
        for name, (q1, q3) in quartile_query.collect().row(0, named=True).items()
    )


def drop_null_rows(context: Context) -> pl.LazyFrame:
    return context.scan().drop_nulls(["income", "plan"])


def normalize_text(column: pl.Expr) -> pl.Expr:
    # The pattern skips single spaces, which need no replacement.
    return column.str.to_lowercase().str.replace_all(r"\s{2,}|[^\S ]", " ").str.strip_chars()


def clean_text(context: Context) -> pl.LazyFrame:
    table, town = context.scan(), pl.col("town")
    # `town` has few distinct values, so normalize each of them once.
    towns = table.select(town.unique()).with_columns(normalized=normalize_text(town)).collect()
    return table.with_columns(
        town.replace_strict(towns["town"], towns["normalized"]), normalize_text(pl.col("note"))
    )


def fill_forward(context: Context) -> pl.LazyFrame:
    filled = pl.col(SENSOR_COLUMNS).forward_fill().over("sensor", order_by="time")
    return context.scan().with_columns(filled)


def keep_last_per_user(context: Context) -> pl.LazyFrame:
    table = context.scan()
    if context.mode == "eager":
        return table.filter(pl.col("user").is_last_distinct())
    return table.unique("user", keep="last", maintain_order=True)


def sort_rows(context: Context) -> pl.LazyFrame:
    return context.scan().sort("joined", "visits", maintain_order=True)


def impute_by_group(context: Context) -> pl.LazyFrame:
    columns = pl.col("income", "score")
    return context.scan().with_columns(columns.fill_null(columns.median().over("active")))


def add_date_parts(context: Context) -> pl.LazyFrame:
    joined = pl.col("joined").dt
    return context.scan().with_columns(
        joined_year=joined.year(), joined_month=joined.month(), joined_day=joined.day()
    )


def filter_european_csv(context: Context) -> pl.LazyFrame:
    schema = MAIN_SCHEMA | {"joined": pl.String}
    table = pl.scan_csv(context.input_path, schema=schema, separator=";", decimal_comma=True)
    table = table.filter(pl.col("visits") >= 5)
    return table.with_columns(pl.col("joined").str.to_date("%d/%m/%Y"))


def run_query(query_name: str, mode: str, input_path: str, output_path: str) -> None:
    context = Context(mode, input_path, Path(output_path))
    context.write(globals()[query_name](context))


if __name__ == "__main__":
    run_query(*sys.argv[1:])
