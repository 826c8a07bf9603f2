"""The packed sort, against DuckDB's ORDER BY."""

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.engine.operators import append_and_sort
from fastprep.engine.operators.key_sort import argsort_frame

ROW_COUNT = 20_000


def generate_keys(null_fraction):
    rng = np.random.default_rng(0)
    choices = {
        "flag": pl.Series([True, False]),
        "int8": pl.Series([-128, 0, 127], dtype=pl.Int8),
        "int64": pl.Series([-(2**63), -1, 2**63 - 1]),
        "uint64": pl.Series([5, 2**63, 2**64 - 1], dtype=pl.UInt64),
        "wide": pl.Series(rng.integers(-(2**55), 2**55, 500)),
        "day": pl.Series(range(-300, 300)).cast(pl.Date),
        "text": pl.Series(["", "b", "é", "B", "a string too long to be inlined"]),
        "real": pl.Series([-1.5, 0.0, 2.0]),
        "constant": pl.Series([7]),
    }
    return pl.DataFrame(
        {
            name: values.gather(rng.integers(0, len(values), ROW_COUNT)).set(
                pl.Series(rng.random(ROW_COUNT) < null_fraction), None
            )
            for name, values in choices.items()
        }
    )


@pytest.mark.parametrize("null_fraction", [0, 0.1])
def test_order_matches_duckdb(null_fraction):
    table, rng = generate_keys(null_fraction), np.random.default_rng(1)
    relation = duckdb.from_arrow(table.with_row_index("position").to_arrow())
    subsets = [[name] for name in table.columns]
    subsets += [rng.choice(table.columns, 3, replace=False).tolist() for _ in range(20)]
    for names in subsets:
        descending = (rng.random(len(names)) < 0.5).tolist()
        terms = [
            f'"{name}" {"DESC" if is_descending else "ASC"} NULLS LAST'
            for name, is_descending in zip(names, descending, strict=True)
        ]
        expected = relation.order(", ".join([*terms, "position"])).pl()["position"]
        assert argsort_frame(table[names], descending).equals(expected), terms


def test_later_steps_read_rows_that_are_gathered_on_load(monkeypatch):
    monkeypatch.setattr(append_and_sort, "JOINED_GROUP_BYTES", 300_000)
    table = generate_keys(0.1).with_row_index("position")
    recipe = fp.Recipe(fp.SortRows(["day", "text"]), fp.Dedupe("wide"), fp.DropMissing("flag"))
    result = recipe.clean(table, rejects=True)
    reference = table.select("day", "text", pl.col("wide").cast(pl.String), "flag").to_pandas()
    reference = reference.sort_values(["day", "text"], kind="stable")
    reference = reference[reference["wide"].isna() | ~reference.duplicated("wide")]
    expected = table[reference.dropna(subset="flag").index.to_numpy()]
    assert_frame_equal(result.data, expected)
    assert sorted([*result.rejects["position"], *expected["position"]]) == list(range(ROW_COUNT))
