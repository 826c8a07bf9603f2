"""`Dedupe(order_by=)`, compared with a DuckDB window query."""

import duckdb
import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import StepContract, create_partitioned_budget

VERSIONS = pl.DataFrame({"key": [1, 2, 1, 1, 2], "version": [2, None, 3, 1, 1]})


class TestDedupeWithOrder(StepContract):
    step, data = fp.Dedupe("key", order_by="version"), VERSIONS


@pytest.mark.parametrize("spill", [False, True])
@pytest.mark.parametrize("keep", [None, "first"])
@pytest.mark.parametrize("keys", [["a"], ["a", "b"]])
def test_kept_rows_equal_duckdb(keys, keep, spill):
    generator, row_count = np.random.default_rng(0), 6000
    data = pl.DataFrame(
        {
            "a": generator.zipf(1.4, row_count),
            "b": generator.integers(0, 2, row_count),
            "day": generator.choice([1.0, 2.0, 3.0, np.nan], row_count),
            "hour": generator.integers(0, 4, row_count),
        }
    ).with_row_index("row", offset=1)
    recipe = fp.Recipe(fp.Dedupe(keys, order_by=["day", "hour"], keep=keep))
    memory = create_partitioned_budget(data, 3, spill)
    result = fp.Recipe.from_yaml(recipe.to_yaml()).clean(data, rejects=True, memory=memory)
    direction = "ASC" if keep == "first" else "DESC"
    winners = duckdb.sql(
        f"SELECT row, first_value(row) OVER (PARTITION BY {', '.join(keys)} ORDER BY "
        f"nullif(day, 'nan') {direction} NULLS LAST, hour {direction}, row {direction}) "
        "FROM data ORDER BY row"
    ).fetchall()
    assert result.data["row"].to_list() == [row for row, winner in winners if row == winner]
    assert result.rejects["_reason"].to_list() == [
        f"duplicate of row {winner}" for row, winner in winners if row != winner
    ]


def test_text_that_would_sort_alphabetically_raises():
    data = pl.DataFrame({"key": [1, 1], "version": ["v9", "v10"]})
    with pytest.raises(fp.DataError, match="version = v9"):
        fp.Recipe(fp.Dedupe("key", order_by="version")).clean(data)


@pytest.mark.parametrize(
    "options", [{}, {"columns": "key", "keep": "none"}, {"columns": "key", "method": "fuzzy"}]
)
def test_order_by_needs_an_exact_key_and_a_kept_row(options):
    with pytest.raises(fp.UsageError, match="order_by"):
        fp.Dedupe(order_by="version", **options)
