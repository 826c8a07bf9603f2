"""Rows that tie in `order_by` keep their input order, whatever the key's type and the budget."""

import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import assert_frames_close, create_partitioned_budget

MONTH = pl.col("month")
STEPS = {
    "lag": lambda **options: fp.Lag("value", **options),
    "difference": lambda **options: fp.Lag("value", method="difference", **options),
    **{
        strategy: lambda strategy=strategy, **options: fp.Impute(
            "value", strategy=strategy, **options
        )
        for strategy in ("forward", "backward", "linear")
    },
}


def build_frame(row_count):
    index = pl.int_range(row_count)
    return pl.select(
        index=index,
        year=pl.lit(2024),
        month=index % 2 + 1,
        shop=index // 5 % 2,
        value=pl.when(index % 3 > 0).then(index**2 / 1),
    )


def assert_order_is_stable(data, build_step, order_by, by=()):
    """Compare with the step in row order, on rows that were sorted beforehand."""
    presorted = data.sort("month", "index")
    expected = fp.Recipe(build_step(by=by)).clean(presorted).data.sort("index")
    recipe = fp.Recipe(build_step(by=by, order_by=order_by))
    for memory in (None, create_partitioned_budget(data, 7, spill=True)):
        assert_frames_close(recipe.clean(data, memory=memory).data, expected)


@pytest.mark.parametrize("by", [(), "shop"])
@pytest.mark.parametrize("row_count", [24, 3000])
@pytest.mark.parametrize("step", STEPS)
def test_ties_in_several_columns_keep_input_order(step, row_count, by):
    assert_order_is_stable(build_frame(row_count), STEPS[step], ["year", "month"], by)


@pytest.mark.parametrize("by", [(), "shop"])
@pytest.mark.parametrize(
    "key",
    [
        MONTH.cast(pl.Int8),
        MONTH.cast(pl.Int128),
        MONTH.cast(pl.Float32),
        MONTH.cast(pl.Date),
        MONTH.cast(pl.Decimal(9, 2)),
        MONTH == 2,
        pl.format("2024-0{}", MONTH),
        pl.format("2024-0{}", MONTH).cast(pl.Categorical),
        MONTH.replace_strict({1: "May", 2: "June"}, return_dtype=pl.Enum(["May", "June"])),
        pl.struct("year", "month"),
        pl.concat_list("month"),
    ],
)
def test_ties_in_a_key_of_any_type_keep_input_order(key, by):
    data = build_frame(3000).with_columns(key=key)
    assert_order_is_stable(data, STEPS["lag"], ["key"], by)
    assert_order_is_stable(data, STEPS["lag"], ["year", "key"], by)
