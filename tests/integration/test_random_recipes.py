"""Seeded random recipes give the rows that pandas gives, in memory and under a spilling budget.

Each `draw_*` function returns a random step and applies its pandas equivalent to the frame.
Inexact results go to new columns, so that round-off cannot change a later comparison.
"""

import random

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastprep as fp
from fastprep.engine.memory.budget import Budget
from fastprep.testing import assert_frames_close

pytestmark = pytest.mark.filterwarnings("ignore::fastprep.errors.FastprepNotice")

ROW_COUNT = 400
SPILLING_BUDGET = Budget(
    partition_bytes=6000, bucket_bytes=1500, cache_bytes=0, result_bytes=1 << 26, threads=2
)
NUMERIC_COLUMNS = ["price", "weight"]
ORDER_COLUMNS = ["year", "month", "day"]
GROUP_COLUMNS = ["shop", "tier"]


def generate_frame(seed):
    generator = np.random.default_rng(seed)

    def draw_column(values, null_fraction, weights=None):
        series = pd.Series(generator.choice(values, ROW_COUNT, p=weights))
        return series.mask(generator.random(ROW_COUNT) < null_fraction)

    columns = {
        "year": draw_column([2024], 0),
        "month": draw_column([-1.0, -0.0, 0.0, 2.0], 0.05),
        "day": draw_column(pd.date_range("2024-01-01", periods=3), 0.05),
        "shop": draw_column(["north", "south", "east"], 0.1, [0.7, 0.2, 0.1]),
        "tier": draw_column([1, 2], 0),
        "price": draw_column(np.arange(-8, 20) ** 3 / 4, 0.2),
        "weight": draw_column(np.arange(12) / 2, 0.3),
    }
    return pd.DataFrame(columns).sample(frac=1, replace=True, random_state=seed, ignore_index=True)


def draw_subset(rng, columns, min_count=0):
    return rng.sample(columns, rng.randint(min_count, len(columns)))


def group_rows(frame, by):
    return frame.groupby(by or np.zeros(len(frame)), dropna=False, sort=False)


def sort_rows(frame, order_by):
    """Sort stably, without the rows that have no position in the order."""
    return frame.dropna(subset=order_by).rename_axis("row").sort_values([*order_by, "row"])


def draw_lag(rng, frame, suffix):
    column, period = rng.choice(NUMERIC_COLUMNS), int(suffix[1:]) + 1
    by, order_by = draw_subset(rng, GROUP_COLUMNS), draw_subset(rng, ORDER_COLUMNS)
    method = rng.choice(["lag", "difference"])
    groups = group_rows(sort_rows(frame, order_by), by)[column]
    if method == "lag":
        frame[f"{column}_lag_{period}"] = groups.shift(period)
    else:
        frame[f"{column}_diff_{period}"] = groups.diff(period)
    return fp.Lag(column, period, method=method, by=by, order_by=order_by), frame


def draw_ordered_fill(rng, frame, suffix):
    column, limit = rng.choice(NUMERIC_COLUMNS), rng.choice([None, 1, 2])
    by, order_by = draw_subset(rng, GROUP_COLUMNS), draw_subset(rng, ORDER_COLUMNS)
    strategy = rng.choice(["forward", "backward"])
    groups = group_rows(sort_rows(frame, order_by), by)[column]
    filled = groups.ffill(limit) if strategy == "forward" else groups.bfill(limit)
    frame[column] = frame[column].fillna(filled)
    return fp.Impute(column, strategy=strategy, by=by, order_by=order_by, limit=limit), frame


def draw_interpolation(rng, frame, suffix):
    column = rng.choice(NUMERIC_COLUMNS)
    by, order_by = draw_subset(rng, GROUP_COLUMNS), draw_subset(rng, ORDER_COLUMNS, 2)
    groups = group_rows(sort_rows(frame, order_by), by)[column]
    filled = groups.transform(lambda values: values.interpolate(limit_area="inside"))
    frame[column + suffix] = frame[column].fillna(filled)
    return fp.Impute(column, strategy="linear", by=by, order_by=order_by, suffix=suffix), frame


def draw_statistic_fill(rng, frame, suffix):
    column, by = rng.choice(NUMERIC_COLUMNS), draw_subset(rng, GROUP_COLUMNS)
    strategy = rng.choice(["median", "median", "mean", "mode"])
    suffix = suffix if strategy == "mean" else ""
    statistic = (lambda values: values.mode().min()) if strategy == "mode" else strategy
    fills = group_rows(frame, by)[column].transform(statistic)
    overall = group_rows(frame, [])[column].transform(statistic)
    frame[column + suffix] = frame[column].fillna(fills).fillna(overall)
    return fp.Impute(column, strategy=strategy, by=by, suffix=suffix), frame


def draw_dedupe(rng, frame, suffix):
    keep, nulls_equal = rng.choice(["first", "last", "none"]), rng.random() < 0.3
    columns = draw_subset(rng, ["shop", *NUMERIC_COLUMNS], 1)
    action = "flag" if len(columns) == 1 else rng.choice(["drop", "flag"])
    is_duplicate = frame.duplicated(columns, keep=keep != "none" and keep)
    if not nulls_equal:
        is_duplicate &= frame[columns].notna().any(axis=1)
    name = "is_duplicate" + suffix
    step = fp.Dedupe(columns, keep=keep, nulls_equal=nulls_equal, action=action, name=name)
    return step, frame[~is_duplicate] if action == "drop" else frame.assign(**{name: is_duplicate})


def draw_whole_row_dedupe(rng, frame, suffix):
    keep = rng.choice(["first", "last"])
    # Inexact columns are dropped first, as they may differ by round-off.
    columns = [*ORDER_COLUMNS, *GROUP_COLUMNS, *NUMERIC_COLUMNS]
    return [fp.Select(columns), fp.Dedupe(keep=keep)], frame[columns].drop_duplicates(keep=keep)


def draw_outliers(rng, frame, suffix):
    column, by = rng.choice(NUMERIC_COLUMNS), draw_subset(rng, GROUP_COLUMNS)
    action, groups = rng.choice(["drop", "null", "clip"]), group_rows(frame, by)[column]
    first, third = groups.transform("quantile", 0.25), groups.transform("quantile", 0.75)
    margin = (0.5 * (third - first)).where(third > first)
    low, high = first - margin, third + margin
    is_outlier = (frame[column] < low) | (frame[column] > high)
    step = fp.Outliers(column, threshold=0.5, action=action, by=by)
    if action == "drop":
        return step, frame[~is_outlier]
    values = frame[column].clip(low, high) if action == "clip" else frame[column].mask(is_outlier)
    return step, frame.assign(**{column: values})


def draw_row_filter(rng, frame, suffix):
    column, bound = rng.choice(NUMERIC_COLUMNS), rng.choice([0, 1])
    values = frame[column]
    return rng.choice(
        [
            (fp.DropMissing(column), frame[values.notna()]),
            (
                fp.DropMissing(NUMERIC_COLUMNS, how="all"),
                frame.dropna(subset=NUMERIC_COLUMNS, how="all"),
            ),
            (fp.Filter(f"{column} >= {bound}"), frame[values >= bound]),
            (fp.Rule(column, min=bound), frame[~(values < bound)]),
        ]
    )


def draw_rewrite(rng, frame, suffix):
    column = rng.choice(NUMERIC_COLUMNS)
    step, values = rng.choice(
        [
            (fp.MarkMissing(column, values=[2]), frame[column].mask(frame[column] == 2)),
            (fp.Math(column, method="abs"), frame[column].abs()),
            (fp.Math(column, method="round"), frame[column].round()),
            (fp.Math(column, method="clip", min=-2, max=500), frame[column].clip(-2, 500)),
            (fp.Impute(column, value=3), frame[column].fillna(3)),
        ]
    )
    return step, frame.assign(**{column: values})


def draw_feature(rng, frame, suffix):
    price, shop = frame["price"], frame["shop"]
    codes = {level: code for code, level in enumerate(sorted(shop.dropna().unique()))}
    edges = [-np.inf, 0, 16, np.inf]
    step, column, values = rng.choice(
        [
            (fp.Scale("price", suffix=suffix), "price", (price - price.mean()) / price.std(ddof=0)),
            (
                fp.Bin("price", edges=edges, suffix=suffix),
                "price",
                pd.cut(price, edges, right=False, labels=False),
            ),
            (
                fp.FrequencyEncode("shop", suffix=suffix),
                "shop",
                shop.map(shop.value_counts(normalize=True)),
            ),
            (fp.Ordinal("shop", suffix=suffix), "shop", shop.map(codes)),
            (
                fp.Derive(name="total" + suffix, formula="price * weight + tier"),
                "total",
                price * frame["weight"] + frame["tier"],
            ),
        ]
    )
    return step, frame.assign(**{column + suffix: values})


DRAW_FUNCTIONS = [
    *[draw_lag, draw_ordered_fill, draw_statistic_fill, draw_dedupe, draw_feature] * 3,
    *[draw_interpolation, draw_outliers, draw_row_filter, draw_rewrite] * 2,
    draw_whole_row_dedupe,
]


def assert_matches_pandas(actual, expected):
    assert actual.columns == list(expected.columns)
    expected = pl.from_pandas(expected).cast(actual.schema)
    assert_frames_close(actual.fill_nan(None), expected)


@pytest.mark.parametrize("seed", range(30))
def test_random_recipe_matches_pandas(seed):
    rng, expected, steps = random.Random(seed), generate_frame(seed), []
    data = pl.from_pandas(expected, nan_to_null=seed % 2 == 0)
    for index in range(rng.randint(4, 8)):
        drawn, expected = rng.choice(DRAW_FUNCTIONS)(rng, expected.copy(), f"_{index}")
        steps += drawn if isinstance(drawn, list) else [drawn]
        if len(expected) < 30:
            break
    recipe = fp.Recipe(*steps)
    in_memory, spilled = recipe.clean(data), recipe.clean(data, memory=SPILLING_BUDGET)
    assert in_memory.report.bytes_spilled == 0
    assert spilled.report.bytes_spilled > 0
    assert data.estimated_size() > 2 * SPILLING_BUDGET.partition_bytes
    for result in (in_memory, spilled):
        assert_matches_pandas(result.data, expected)
        assert result.report.rows_rejected == ROW_COUNT - len(expected)
    reloaded = fp.Fitted.from_json(spilled.fitted.to_json())
    assert_matches_pandas(reloaded.clean(data).data, expected)
