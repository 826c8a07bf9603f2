"""Cases for casts, nulls, duplicates, outliers, training-only steps and multi-step recipes."""

import importlib
from functools import partial

import numpy as np
import polars as pl

import fastprep as fp
from benchmarks.agreement import assert_same_values
from benchmarks.cases import Case, defer_recipe
from benchmarks.datasets import generate_main_table
from benchmarks.main_job import build_main_recipe
from benchmarks.peers import JobParameters, with_polars
lazy from benchmarks.peers import with_pandas

NUMERIC_COLUMNS = ["age", "income", "score"]
CATEGORICAL_COLUMNS = ["region", "plan"]


def generate_narrow_table(row_count):
    return generate_main_table(row_count).select(
        "id", *CATEGORICAL_COLUMNS, *NUMERIC_COLUMNS, "balance"
    )


def generate_string_table(row_count):
    return generate_main_table(row_count).select(
        pl.col("account", "income", "joined").cast(pl.String)
    )


def generate_table_with_null_markers(row_count):
    return generate_narrow_table(row_count).with_columns(
        pl.col("age", "score").fill_null(-99), pl.col(CATEGORICAL_COLUMNS).fill_null("?")
    )


def generate_labeled_table(row_count, feature_count=6):
    """Generate two classes, with 5% of the rows in the minority class."""
    rng = np.random.default_rng(0)
    is_minority = rng.random(row_count) < 0.05
    columns = {
        f"x{index}": rng.normal(size=row_count) + is_minority for index in range(feature_count)
    }
    return pl.DataFrame(columns | {"label": is_minority.astype(np.int64)})


def cast_in_pandas(frame):
    import pandas as pd

    frame = frame.astype({"account": "int64[pyarrow]", "income": "float64[pyarrow]"})
    return frame.assign(joined=pd.to_datetime(frame["joined"], format="%Y-%m-%d"))


def build_record_imputer(strategy, names):
    def fit_imputer(frame):
        from sklearn.impute import SimpleImputer

        imputer = SimpleImputer(strategy=strategy).fit(frame[names].to_numpy(float))
        return lambda record: imputer.transform(np.array([[record[name] for name in names]], float))

    return fit_imputer


def build_impute_case(strategy):
    return Case(
        f"impute-{strategy}",
        generate_narrow_table,
        defer_recipe("Impute", NUMERIC_COLUMNS, strategy=strategy),
        lambda frame: frame.fillna(frame[NUMERIC_COLUMNS].agg(strategy)),
        lambda table: apply_fill_values(
            table, table.select(getattr(pl.col(NUMERIC_COLUMNS), strategy)())
        ),
        fit_record_transform=build_record_imputer(strategy, NUMERIC_COLUMNS),
    )


def apply_fill_values(table, fill_query):
    return table.with_columns(
        pl.col(fill.name).fill_null(fill.item()) for fill in fill_query.collect()
    )


def compute_bounds_in_pandas(method, values):
    if method == "zscore":
        mean, margin = values.mean(), 3 * values.std(ddof=0)
        return mean - margin, mean + margin
    if method == "mad":
        median = values.median()
        margin = 3.5 * 1.482602218505602 * (values - median).abs().median()
        return median - margin, median + margin
    if method == "quantile":
        return tuple(values.quantile([0.01, 0.99]))
    q1, q3 = values.quantile([0.25, 0.75])
    return q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)


def compute_bounds_in_polars(method, table, column):
    if method == "zscore":
        mean, std = table.select(mean=column.mean(), std=column.std(ddof=0)).collect().row(0)
        return mean - 3 * std, mean + 3 * std
    if method == "mad":
        median = table.select(column.median()).collect().item()
        margin = (
            3.5
            * 1.482602218505602
            * table.select((column - median).abs().median()).collect().item()
        )
        return median - margin, median + margin
    probabilities = [0.01, 0.99] if method == "quantile" else [0.25, 0.75]
    low, high = table.select(column.quantile(probabilities, "linear")).collect().item()
    margin = 0 if method == "quantile" else 1.5 * (high - low)
    return low - margin, high + margin


def widen_bounds(low, high):
    """Allow for rounding error, so that a value equal to a bound is not an outlier."""
    return low - 1e-13 * abs(low), high + 1e-13 * abs(high)


def handle_outliers_in_pandas(method, action, name, frame):
    low, high = widen_bounds(*compute_bounds_in_pandas(method, frame[name]))
    if action == "clip":
        return frame.assign(**{name: frame[name].clip(low, high)})
    return frame[~((frame[name] < low) | (frame[name] > high))]


def handle_outliers_in_polars(method, action, name, table):
    low, high = widen_bounds(*compute_bounds_in_polars(method, table, pl.col(name)))
    if action == "clip":
        return table.with_columns(pl.col(name).cast(pl.Float64).clip(low, high))
    return table.remove(~pl.col(name).is_between(low, high))


def build_outliers_case(method, action="drop"):
    return Case(
        f"outliers-{method}" if action == "drop" else f"outliers-{method}-{action}",
        generate_narrow_table,
        defer_recipe("Outliers", "income", method=method, action=action),
        partial(handle_outliers_in_pandas, method, action, "income"),
        partial(handle_outliers_in_polars, method, action, "income"),
    )


def run_main_job_in_pandas(frame):
    return with_pandas.apply_main_job(frame, JobParameters())


def run_main_job_in_polars(table):
    return with_polars.apply_main_job(table, JobParameters())


# Six steps for each of five columns.
THIRTY_STEP_COLUMNS = ["age", "visits", "income", "score", "balance"]


def build_thirty_step_recipe():
    return fp.Recipe(
        *(
            step
            for name in THIRTY_STEP_COLUMNS
            for step in (
                fp.MarkMissing(name, values=[-99]),
                fp.Impute(name, strategy="median"),
                fp.Outliers(name, method="zscore"),
                fp.Outliers(name, method="iqr", action="clip"),
                fp.Scale(name, method="minmax", suffix="_unit"),
                fp.Scale(name),
            )
        )
    )


def run_thirty_steps_in_pandas(frame):
    for name in THIRTY_STEP_COLUMNS:
        column = frame[name].mask(frame[name] == -99).astype(float)
        frame = handle_outliers_in_pandas(
            "zscore", "drop", name, frame.assign(**{name: column.fillna(column.median())})
        )
        column = handle_outliers_in_pandas("iqr", "clip", name, frame)[name]
        frame[f"{name}_unit"] = (column - column.min()) / (column.max() - column.min())
        frame[name] = (column - column.mean()) / column.std(ddof=0)
    return frame


def run_thirty_steps_in_polars(table):
    for name in THIRTY_STEP_COLUMNS:
        column = pl.col(name)
        table = table.with_columns(pl.when(column != -99).then(column))
        table = handle_outliers_in_polars(
            "zscore", "drop", name, apply_fill_values(table, table.select(column.median()))
        )
        table = handle_outliers_in_polars("iqr", "clip", name, table.collect().lazy())
        statistics = table.select(
            low=column.min(), high=column.max(), mean=column.mean(), std=column.std(ddof=0)
        )
        low, high, mean, std = statistics.collect().row(0)
        minmax_scaled = ((column - low) / (high - low)).alias(f"{name}_unit")
        table = table.with_columns(minmax_scaled, (column - mean) / std)
    return table


def resample_in_imblearn(module_name, class_name, frame):
    module = importlib.import_module(f"imblearn.{module_name}")
    sampler = getattr(module, class_name)(random_state=0)
    features, label = sampler.fit_resample(frame.drop(columns="label"), frame["label"])
    return features.assign(label=label)


def assert_same_class_statistics(actual, expected):
    """Compare only the size and mean of each class, because the sampled rows are random."""
    summary = pl.len(), pl.all().mean()
    actual, expected = (
        table.group_by("label").agg(*summary).sort("label") for table in (actual, expected)
    )
    assert actual["len"].to_list() == expected["len"].to_list()
    # The standard error depends on the original minority rows, not on their copies.
    assert_same_values(actual, expected, tolerance=7 / (actual["len"].min() / 20) ** 0.5)


def oversample_in_polars(table):
    table = table.collect()
    minority = table.filter(pl.col("label") == 1)
    return pl.concat(
        [table, minority.sample(table.height - 2 * minority.height, with_replacement=True)]
    )


def undersample_in_polars(table):
    table = table.collect()
    minority, majority = (table["label"].eq(label).arg_true() for label in (1, 0))
    return table[pl.concat([minority, majority.sample(len(minority), seed=0)]).sort()]


def assert_same_rows_reordered(actual, expected):
    assert actual.height == expected.height
    assert not actual["x0"].equals(expected["x0"])
    assert actual.hash_rows().sum() == expected.hash_rows().sum()


def assert_same_shape_and_means(actual, expected):
    assert actual.shape == expected.shape
    assert_same_values(actual.mean(), expected.mean(), tolerance=7 / actual.height**0.5)


def add_weights_in_pandas(frame):
    from sklearn.utils.class_weight import compute_sample_weight

    return frame.assign(weight=compute_sample_weight("balanced", frame["label"]))


def add_weights_in_polars(table):
    row_count, minority_count = table.select(pl.len(), pl.col("label").sum()).collect().row(0)
    class_size = (
        pl.when(pl.col("label") == 1).then(minority_count).otherwise(row_count - minority_count)
    )
    return table.with_columns(weight=row_count / 2 / class_size)


CASES = [
    Case(
        "main-job",
        generate_main_table,
        build_main_recipe,
        run_main_job_in_pandas,
        run_main_job_in_polars,
    ),
    Case(
        "thirty-steps",
        generate_main_table,
        build_thirty_step_recipe,
        run_thirty_steps_in_pandas,
        run_thirty_steps_in_polars,
    ),
    Case(
        "dedupe",
        generate_main_table,
        defer_recipe("Dedupe"),
        lambda frame: frame.drop_duplicates(),
        lambda table: table.unique(keep="first", maintain_order=True),
    ),
    Case(
        "dedupe-keep-last",
        generate_main_table,
        defer_recipe("Dedupe", "user", keep="last"),
        lambda frame: frame.drop_duplicates("user", keep="last"),
        lambda table: table.unique("user", keep="last", maintain_order=True),
    ),
    Case(
        "cast",
        generate_string_table,
        defer_recipe("Cast", {"account": "int", "income": "float", "joined": "date"}),
        cast_in_pandas,
        lambda table: table.with_columns(
            pl.col("account").cast(pl.Int64),
            pl.col("income").cast(pl.Float64),
            pl.col("joined").str.to_date("%Y-%m-%d"),
        ),
    ),
    Case(
        "mark-missing",
        generate_table_with_null_markers,
        defer_recipe("MarkMissing", ["age", "score", *CATEGORICAL_COLUMNS], values=["?", -99]),
        lambda frame: frame.assign(
            **{name: frame[name].mask(frame[name] == -99) for name in ("age", "score")},
            **{name: frame[name].mask(frame[name] == "?") for name in CATEGORICAL_COLUMNS},
        ),
        lambda table: table.with_columns(
            *(pl.when(pl.col(name) != -99).then(name) for name in ("age", "score")),
            *(pl.when(pl.col(name) != "?").then(name) for name in CATEGORICAL_COLUMNS),
        ),
    ),
    Case(
        "drop-missing",
        generate_narrow_table,
        defer_recipe("DropMissing"),
        lambda frame: frame.dropna(),
        lambda table: table.drop_nulls().drop_nans(),
    ),
    build_impute_case("mean"),
    build_impute_case("median"),
    Case(
        "impute-mode",
        generate_narrow_table,
        defer_recipe("Impute", CATEGORICAL_COLUMNS, strategy="mode"),
        lambda frame: frame.fillna(
            {name: frame[name].mode().iloc[0] for name in CATEGORICAL_COLUMNS}
        ),
        lambda table: apply_fill_values(
            table, table.select(pl.col(CATEGORICAL_COLUMNS).drop_nulls().mode().min())
        ),
    ),
    Case(
        "impute-median-by",
        generate_narrow_table,
        defer_recipe("Impute", "income", strategy="median", by="plan"),
        lambda frame: frame.fillna(
            {"income": frame.groupby("plan", dropna=False)["income"].transform("median")}
        ),
        lambda table: table.with_columns(
            pl.col("income").fill_null(pl.col("income").median().over("plan"))
        ),
    ),
    *map(build_outliers_case, ["iqr", "zscore", "mad", "quantile"]),
    build_outliers_case("iqr", "clip"),
    Case(
        "resample-smote",
        generate_labeled_table,
        defer_recipe("Resample", method="smote", standardize=False, target="label"),
        partial(resample_in_imblearn, "over_sampling", "SMOTE"),
        assert_agreement=assert_same_class_statistics,
        max_row_count=2_000_000,
    ),
    Case(
        "resample-over",
        generate_labeled_table,
        defer_recipe("Resample", method="over", target="label"),
        partial(resample_in_imblearn, "over_sampling", "RandomOverSampler"),
        oversample_in_polars,
        assert_same_class_statistics,
    ),
    Case(
        "resample-under",
        generate_labeled_table,
        defer_recipe("Resample", method="under", target="label"),
        partial(resample_in_imblearn, "under_sampling", "RandomUnderSampler"),
        undersample_in_polars,
        assert_same_class_statistics,
    ),
    Case(
        "shuffle",
        generate_labeled_table,
        defer_recipe("Shuffle"),
        lambda frame: frame.sample(frac=1, random_state=0),
        lambda table: table.collect().sample(fraction=1, shuffle=True, seed=0),
        assert_same_rows_reordered,
    ),
    Case(
        "sample",
        generate_labeled_table,
        defer_recipe("Sample", fraction=0.1),
        lambda frame: frame.sample(frac=0.1, random_state=0).sort_index(),
        lambda table: table.collect().sample(fraction=0.1, seed=0),
        assert_same_shape_and_means,
    ),
    Case(
        "weights",
        generate_labeled_table,
        defer_recipe("Weights", target="label"),
        add_weights_in_pandas,
        add_weights_in_polars,
    ),
]
