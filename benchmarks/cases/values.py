"""Cases for column, row, value, date and lag steps."""

import datetime as dt

import numpy as np
import polars as pl

import fastprep as fp
from benchmarks.cases import Case
from benchmarks.datasets import generate_main_table, generate_text_table

NUMERIC_COLUMNS = ["age", "visits", "income", "score", "balance"]
ZONE_BY_REGION = {"north": "N", "south": "S", "east": "E", "west": "W", "coast": "W"}
DATE_PARTS = ["year", "quarter", "month", "day", "day_of_year"]
DROPPED_ROW_NUMBERS = [3, 50, 700]
REFERENCE_DATES = [dt.date(year, 12, 25) for year in range(2010, 2030)]


def generate_prunable_table(row_count):
    """Generate correlated (x8 to x11), constant (x12), sparse (x13) and mostly null (x14) data."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(16, row_count))
    values[8:12] = values[:4] + values[8:12] / 10
    values[12] = 1.0
    values[13] = rng.random(row_count) < 0.01
    values[14, rng.random(row_count) < 0.7] = np.nan
    return pl.DataFrame(
        {f"x{index}": column for index, column in enumerate(values)}, nan_to_null=True
    )


def generate_correlated_table(row_count):
    return generate_prunable_table(row_count).drop("x12", "x14")


def generate_time_series_table(row_count):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "shop": rng.integers(0, 1000, row_count),
            "t": rng.permutation(row_count),
            "x": rng.random(row_count),
        }
    )


def drop_flagged_columns(table, flags):
    return table.drop(name for name, flag in flags.collect().row(0, named=True).items() if flag)


def compute_mode_fraction(values):
    counts = values.drop_nulls().value_counts().struct.field("count")
    return (counts.max() / values.count()).name.keep()


def select_uncorrelated(names, correlations):
    kept_indices = []
    for index in range(len(names)):
        if not (np.abs(correlations[index, kept_indices]) > 0.9).any():
            kept_indices.append(index)
    return [names[index] for index in kept_indices]


def prune_correlated_in_polars(table):
    frame = table.collect()
    return frame.select(select_uncorrelated(frame.columns, frame.corr().to_numpy()))


def group_rare_in_pandas(frame):
    frequencies = frame["town"].value_counts(normalize=True)
    is_frequent = frame["town"].isin(frequencies.index[frequencies >= 0.01])
    return frame.assign(town=frame["town"].where(is_frequent, "other"))


def group_rare_in_polars(table):
    frequencies = table.select(pl.col("town").value_counts(normalize=True)).unnest("town").collect()
    is_frequent = pl.col("town").is_in(
        frequencies.filter(pl.col("proportion") >= 0.01)["town"].implode()
    )
    return table.with_columns(town=pl.when(is_frequent).then("town").otherwise(pl.lit("other")))


def split_columns_in_pandas(frame):
    parts = frame["tags"].str.split(",", expand=True)
    return frame.drop(columns="tags").join(parts.rename(columns=lambda index: f"tags_{index + 1}"))


def split_columns_in_polars(table):
    separator_counts = pl.col("tags").str.count_matches(",", literal=True)
    part_count = table.select(separator_counts.max()).collect().item() + 1
    names = [f"tags_{index + 1}" for index in range(part_count)]
    parts = pl.col("tags").str.splitn(",", part_count).struct.rename_fields(names)
    return table.with_columns(parts).unnest("tags")


def split_indicators_in_polars(table):
    tags = table.select(pl.col("tags").unique().str.split(",").explode().unique()).collect()["tags"]
    flags = (pl.col("tags").list.contains(tag).cast(pl.Int8).alias(f"tags_{tag}") for tag in tags)
    return table.with_columns(pl.col("tags").str.split(",")).with_columns(flags).drop("tags")


def get_holiday_dates():
    import holidays

    return sorted(holidays.country_holidays("US", years=range(2012, 2026)))


def add_days_to_in_pandas(frame, dates, name):
    reference_days, days = np.array(dates, "M8[D]"), frame["joined"].to_numpy().astype("M8[D]")
    index = reference_days.searchsorted(days)
    nearest = np.minimum(reference_days[index] - days, days - reference_days[index - 1])
    return frame.assign(**{name: nearest.astype(int)})


def add_days_to_in_polars(table, dates, name):
    reference_days, day = pl.lit(pl.Series(dates).to_physical()), pl.col("joined").to_physical()
    index = reference_days.search_sorted(day)
    nearest = pl.min_horizontal(
        reference_days.gather(index) - day, day - reference_days.gather(index - 1)
    )
    return table.with_columns(nearest.alias(name))


def build_case(name, generate_table, build_step, run_pandas, run_polars, **options):
    return Case(
        name, generate_table, lambda: fp.Recipe(build_step()), run_pandas, run_polars, **options
    )


def build_clean_text_case(name, column):
    return build_case(
        name,
        generate_text_table,
        lambda: fp.CleanText(column, case="lower"),
        lambda frame: frame.assign(
            **{column: frame[column].str.lower().str.replace(r"\s+", " ", regex=True).str.strip()}
        ),
        lambda table: table.with_columns(
            pl.col(column).str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
        ),
    )


def build_math_case(method, columns, options, run_pandas, run_polars):
    return build_case(
        f"math-{method}",
        generate_main_table,
        lambda: fp.Math(columns, method, **options),
        lambda frame: frame.assign(**{name: run_pandas(frame[name]) for name in columns}),
        lambda table: table.with_columns(run_polars(pl.col(columns))),
    )


CASES = [
    build_case(
        "select",
        generate_main_table,
        lambda: fp.Select(NUMERIC_COLUMNS),
        lambda frame: frame[NUMERIC_COLUMNS],
        lambda table: table.select(NUMERIC_COLUMNS),
    ),
    build_case(
        "drop",
        generate_main_table,
        lambda: fp.Drop(NUMERIC_COLUMNS),
        lambda frame: frame.drop(columns=NUMERIC_COLUMNS),
        lambda table: table.drop(NUMERIC_COLUMNS),
    ),
    build_case(
        "rename",
        generate_main_table,
        lambda: fp.Rename({"age": "years"}),
        lambda frame: frame.rename(columns={"age": "years"}),
        lambda table: table.rename({"age": "years"}),
    ),
    build_case(
        "tidy-names",
        generate_main_table,
        lambda: fp.TidyNames(method="upper"),
        lambda frame: frame.rename(columns=str.upper),
        lambda table: table.rename(str.upper),
    ),
    build_case(
        "prune-missing",
        generate_prunable_table,
        lambda: fp.Prune(),
        lambda frame: frame.loc[:, frame.isna().mean() <= 0.5],
        lambda table: drop_flagged_columns(
            table, table.select(pl.all().fill_nan(None).is_null().mean() > 0.5)
        ),
    ),
    build_case(
        "prune-constant",
        generate_prunable_table,
        lambda: fp.Prune(method="constant"),
        lambda frame: frame.loc[:, frame.min() < frame.max()],
        lambda table: drop_flagged_columns(table, table.select(pl.all().min() == pl.all().max())),
    ),
    build_case(
        "prune-nearly-constant",
        generate_prunable_table,
        lambda: fp.Prune(method="nearly_constant"),
        lambda frame: frame.loc[
            :, frame.apply(lambda column: column.value_counts(normalize=True).iloc[0]) <= 0.95
        ],
        lambda table: drop_flagged_columns(
            table,
            table.select(
                compute_mode_fraction(pl.col(name)) > 0.95 for name in table.collect_schema()
            ),
        ),
        max_row_count=2_000_000,
    ),
    build_case(
        "prune-correlated",
        generate_correlated_table,
        lambda: fp.Prune(method="correlated"),
        lambda frame: frame[select_uncorrelated(frame.columns, frame.corr().to_numpy())],
        prune_correlated_in_polars,
    ),
    build_case(
        "drop-rows",
        generate_main_table,
        lambda: fp.DropRows(DROPPED_ROW_NUMBERS),
        lambda frame: frame.drop(index=[row - 1 for row in DROPPED_ROW_NUMBERS]),
        lambda table: (
            table.with_row_index(offset=1)
            .filter(~pl.col("index").is_in(DROPPED_ROW_NUMBERS))
            .drop("index")
        ),
    ),
    build_case(
        "filter",
        generate_main_table,
        lambda: fp.Filter("age >= 30 AND income < 60000"),
        lambda frame: frame[(frame["age"] >= 30) & (frame["income"] < 60000)],
        lambda table: table.filter(pl.col("age") >= 30, pl.col("income") < 60000),
    ),
    build_case(
        "rule",
        generate_main_table,
        lambda: fp.Rule("score", min=400, max=800),
        lambda frame: frame[~((frame["score"] < 400) | (frame["score"] > 800))],
        lambda table: table.filter(pl.col("score").is_between(400, 800).fill_null(True)),
    ),
    build_case(
        "rule-unique",
        generate_main_table,
        lambda: fp.Rule("id", unique=True),
        lambda frame: frame.drop_duplicates("id"),
        lambda table: table.unique("id", keep="first", maintain_order=True),
    ),
    build_case(
        "derive",
        generate_main_table,
        lambda: fp.Derive("rate", "(income + balance) / (visits + 1)"),
        lambda frame: frame.assign(
            rate=(frame["income"] + frame["balance"]) / (frame["visits"] + 1)
        ),
        lambda table: table.with_columns(
            rate=(pl.col("income") + pl.col("balance")) / (pl.col("visits") + 1)
        ),
    ),
    build_case(
        "replace",
        generate_main_table,
        lambda: fp.Replace("region", ZONE_BY_REGION),
        lambda frame: frame.replace({"region": ZONE_BY_REGION}),
        lambda table: table.with_columns(pl.col("region").replace(ZONE_BY_REGION)),
    ),
    build_clean_text_case("clean-text", "town"),
    build_clean_text_case("clean-text-distinct", "note"),
    build_math_case(
        "abs", ["balance", "visits"], {}, lambda column: column.abs(), lambda column: column.abs()
    ),
    build_math_case(
        "clip",
        NUMERIC_COLUMNS,
        {"min": 0, "max": 70},
        lambda column: column.clip(0, 70),
        lambda column: column.clip(0, 70),
    ),
    build_math_case(
        "round",
        NUMERIC_COLUMNS[2:],
        {},
        lambda column: column.round(),
        lambda column: column.round(),
    ),
    build_math_case(
        "log", NUMERIC_COLUMNS[:4], {"offset": 1}, np.log1p, lambda column: column.log1p()
    ),
    build_case(
        "group-rare",
        generate_text_table,
        lambda: fp.GroupRare("town"),
        group_rare_in_pandas,
        group_rare_in_polars,
    ),
    build_case(
        "split-columns",
        generate_text_table,
        lambda: fp.SplitCells("tags"),
        split_columns_in_pandas,
        split_columns_in_polars,
        max_row_count=2_000_000,
    ),
    build_case(
        "split-indicators",
        generate_text_table,
        lambda: fp.SplitCells("tags", method="indicators"),
        lambda frame: frame.drop(columns="tags").join(
            frame["tags"].str.get_dummies(",").add_prefix("tags_")
        ),
        split_indicators_in_polars,
        max_row_count=2_000_000,
    ),
    build_case(
        "date-parts",
        generate_main_table,
        lambda: fp.DateParts("joined", DATE_PARTS),
        lambda frame: frame.assign(
            **{f"joined_{part}": getattr(frame["joined"].dt, part) for part in DATE_PARTS}
        ),
        lambda table: table.with_columns(
            getattr(pl.col("joined").dt, part.replace("day_of_year", "ordinal_day"))().alias(
                f"joined_{part}"
            )
            for part in DATE_PARTS
        ),
    ),
    build_case(
        "days-to-holiday",
        generate_main_table,
        lambda: fp.DaysTo(country="US"),
        lambda frame: add_days_to_in_pandas(frame, get_holiday_dates(), "joined_days_to_holiday"),
        lambda table: add_days_to_in_polars(table, get_holiday_dates(), "joined_days_to_holiday"),
    ),
    build_case(
        "days-to-dates",
        generate_main_table,
        lambda: fp.DaysTo(dates=REFERENCE_DATES),
        lambda frame: add_days_to_in_pandas(frame, REFERENCE_DATES, "joined_days_to_date"),
        lambda table: add_days_to_in_polars(table, REFERENCE_DATES, "joined_days_to_date"),
    ),
    build_case(
        "lag",
        generate_time_series_table,
        lambda: fp.Lag("x"),
        lambda frame: frame.assign(x_lag_1=frame["x"].shift()),
        lambda table: table.with_columns(x_lag_1=pl.col("x").shift()),
    ),
    build_case(
        "lag-by",
        generate_time_series_table,
        lambda: fp.Lag("x", by="shop"),
        lambda frame: frame.assign(x_lag_1=frame.groupby("shop")["x"].shift()),
        lambda table: table.with_columns(x_lag_1=pl.col("x").shift().over("shop")),
    ),
    build_case(
        "difference-by-order",
        generate_time_series_table,
        lambda: fp.Lag("x", 12, method="difference", by="shop", order_by="t"),
        lambda frame: frame.assign(x_diff_12=frame.sort_values("t").groupby("shop")["x"].diff(12)),
        lambda table: table.with_columns(x_diff_12=pl.col("x").diff(12).over("shop", order_by="t")),
    ),
]
