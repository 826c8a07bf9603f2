"""`SortRows`, `Explode`, `Unpivot` and `Unnest`, compared with pandas and DuckDB."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.testing import StepContract, create_partitioned_budget
lazy from fastprep.sklearn import Transformer

ORDERS = pl.DataFrame(
    {
        "order": [3, 1, None, 3, 2],
        "items": [["pen", "ink"], [], None, ["cap"], ["a", None, "b"]],
        "user": [{"name": name, "*": {"kg": 1.5}} for name in "abcd"] + [None],
    }
)
SALES = pl.DataFrame({"shop": ["a", "b", "c"], "jan": [1, None, 3], "feb": [4.5, 5.0, None]})


class TestSortRows(StepContract):
    step, data = fp.SortRows("order", descending=True), ORDERS


class TestExplode(StepContract):
    step, data = fp.Explode("items"), ORDERS


class TestUnpivot(StepContract):
    step, data = fp.Unpivot(["jan", "feb"]), SALES


class TestUnnest(StepContract):
    step, data = fp.Unnest(), ORDERS


@pytest.fixture(params=[False, True], ids=["in memory", "spilled"])
def clean(request):
    def clean_partitioned(data, *steps):
        memory = create_partitioned_budget(data, 4, spill=request.param)
        result = fp.Recipe(*steps).clean(data, rejects=True, memory=memory)
        report = result.report
        assert report.rows_in + report.rows_added == result.data.height + result.rejects.height
        return result

    return clean_partitioned


@pytest.fixture(scope="module")
def table():
    generator, row_count = np.random.default_rng(0), 1000
    return pl.DataFrame(
        {
            "number": generator.choice([1.0, -2.0, 7.5, np.nan], row_count),
            "text": generator.choice(["b", "a", "C", None], row_count).tolist(),
            "items": [list(range(length)) for length in generator.integers(0, 6, row_count)],
        }
    ).with_row_index("row")


@pytest.mark.parametrize("descending", [[False, False], [True, False], [False, True]])
def test_sort_equals_pandas_stable_sort(clean, table, descending):
    actual = clean(table, fp.SortRows(["number", "text"], descending=descending)).data
    expected = table.to_pandas().sort_values(
        ["number", "text"], ascending=[not value for value in descending], kind="stable"
    )
    assert actual["row"].to_list() == expected["row"].tolist()


def test_sort_follows_enum_order_and_transform_skips_it(clean):
    data = pl.DataFrame({"size": ["L", "S", "M"]}, {"size": pl.Enum(["S", "M", "L"])})
    result = clean(data, fp.SortRows("size"))
    assert result.data["size"].to_list() == ["S", "M", "L"]
    assert_frame_equal(result.fitted.clean(data).data, result.data)
    assert_frame_equal(result.fitted.transform(data), data)


def test_transformer_keeps_row_order_and_duplicates():
    recipe = fp.Recipe(fp.SortRows("jan", descending=True), fp.Dedupe("shop"))
    data = pl.concat([SALES, SALES])
    assert_frame_equal(Transformer(recipe).fit_transform(data), data)


def test_explode_equals_pandas(clean, table):
    expected = table.to_pandas().explode("items")
    actual = clean(table, fp.Explode("items")).data
    assert actual["row"].to_list() == expected["row"].tolist()
    assert actual["items"].fill_null(-1).to_list() == expected["items"].fillna(-1).tolist()


def test_rejects_between_reshaping_steps_name_their_input_rows(clean, table):
    steps = [
        fp.Filter("row % 5 > 0"),
        fp.SortRows("row", descending=True),
        fp.Rule("row", max=900),
        fp.Explode("items"),
        fp.Rule("items", max=2),
        fp.SortRows("items"),
    ]
    result = clean(table, *steps)
    exploded = (
        "SELECT row, unnest(if(len(items) = 0, [NULL], items)) AS items FROM source "
        "WHERE row % 5 > 0 AND row <= 900"
    )
    connection = duckdb.connect()
    connection.register("source", table)
    items = connection.sql(f"FROM ({exploded}) ORDER BY items, row DESC").pl()
    is_invalid = (pl.col("items") > 2).fill_null(False)
    assert result.data.select("row", "items").rows() == items.filter(~is_invalid).rows()
    rejects = result.rejects.filter(_step="rule_2")
    assert rejects.select("row", "_row", "_reason").rows() == [
        (row, row + 1, f"items = {item} is above 2")
        for row, item in sorted(items.filter(is_invalid).rows())
    ]


def test_explode_of_several_columns_needs_equal_lengths(clean):
    data = pl.DataFrame({"a": [[1, 2], [3, 4]], "^b$": [["x", "y"], ["z"]]})
    data = data.cast({"a": pl.Array(pl.Int64, 2)})
    assert clean(data.head(1), fp.Explode(["a", "^b$"])).data.rows() == [(1, "x"), (2, "y")]
    with pytest.raises(fp.DataError, match=r"Row 2.*\(2, 1\)"):
        clean(data, fp.Explode(["a", "^b$"]))


def test_explode_repeats_the_pandas_index():
    data = pd.DataFrame({"kg": [1, 2], "items": [[5, 6], [7]]}, index=["x", "y"])
    actual = fp.Recipe(fp.Explode("items")).fit(data).transform(data)
    pd.testing.assert_frame_equal(actual, data.explode("items"), check_dtype=False)


def test_unpivot_equals_pandas_melt(clean):
    expected = SALES.to_pandas().melt("shop").sort_values("shop", kind="stable")
    assert_frame_equal(clean(SALES, fp.Unpivot(fp.numeric())).data, pl.from_pandas(expected))


def test_unpivot_does_not_round_large_integers():
    with pytest.raises(fp.DataError, match=f"jan = {2**53 + 1}"):
        fp.Recipe(fp.Unpivot(["jan", "feb"])).clean(SALES.with_columns(jan=2**53 + 1))


def test_unnest_equals_pandas_json_normalize(clean):
    actual = clean(ORDERS, fp.Unnest("user", separator=".")).data
    expected = pd.json_normalize([{"user": user} for user in ORDERS["user"].head(4)])
    assert actual.columns == ["order", "items", *expected.columns]
    assert [row[2:] for row in actual.rows()] == [*map(tuple, expected.to_numpy()), (None, None)]


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (fp.SortRows("items"), "unsupported_key_type"),
        (fp.Explode("order"), "unsupported_column_type"),
        (fp.Unnest("items"), "unsupported_column_type"),
        (fp.Unpivot(["order", "items"]), "incompatible_column_types"),
        (fp.Unpivot("user", value_name="order"), "duplicate_column"),
    ],
    ids=str,
)
def test_unsupported_columns_raise(step, code):
    with pytest.raises(fp.FastprepError) as caught:
        fp.Recipe(step).clean(ORDERS)
    assert caught.value.code == code


@pytest.mark.parametrize(
    ("step", "data"), [(fp.Explode("items"), ORDERS), (fp.Unpivot(["jan", "feb"]), SALES)]
)
def test_records_and_scikit_learn_refuse_row_multiplication(step, data):
    with pytest.raises(fp.UsageError) as caught:
        fp.Recipe(step).fit(data).transform(data.row(0, named=True))
    assert caught.value.code == "record_multiplies_rows"
    with pytest.raises(ValueError, match=step.key):
        Transformer(fp.Recipe(step)).fit(data)


@pytest.mark.parametrize(
    "steps",
    [
        [fp.Unnest("user"), fp.Rule("user_name", allowed="a", action="warn"), fp.Drop("user_name")],
        [fp.Explode("items"), fp.Rule("items", allowed="a", action="warn"), fp.Drop("items")],
        [fp.Unpivot("email"), fp.Rule("value", allowed="a", action="warn"), fp.Drop("value")],
    ],
    ids=lambda steps: steps[0].key,
)
def test_values_dropped_after_reshaping_are_redacted(steps):
    columns = {"user": {"name": "secret"}, "items": ["secret"], "email": "secret"}
    [name] = steps[0].columns
    result = fp.Recipe(*steps).clean(pl.DataFrame([{"kg": 1, name: columns[name]}] * 30))
    assert result.report.notices
    assert "secret" not in result.report.to_json() + result.fitted.to_json()


@pytest.mark.parametrize("keep_rejects", [False, True])
@pytest.mark.parametrize("spill", [False, True])
def test_file_with_unused_columns_gives_the_rows_of_a_frame(table, spill, keep_rejects, tmp_path):
    data = table.with_columns(unused=pl.lit("x"), passed=pl.col("row") * 2, key=pl.col("row") % 9)
    data.write_parquet(path := tmp_path / "input.parquet")
    recipe = fp.Recipe(
        fp.Dedupe(["key", "text"], order_by="number"),
        fp.Lookup("labels", "key", unmatched="reject"),
        fp.SortRows("text"),
        fp.Explode("items"),
        fp.Scale("label"),
        fp.Select(["row", "passed", "label"]),
    )
    labels = pl.DataFrame({"key": range(8), "label": range(10, 18)})
    options = {"rejects": keep_rejects, "references": {"labels": labels}}
    expected = recipe.clean(data, **options)
    memory = create_partitioned_budget(data, 4, spill)
    for runnable in (recipe, expected.fitted):
        actual = runnable.clean(path, memory=memory, **options)
        assert_frame_equal(actual.data, expected.data)
        assert actual.report.rows_added == expected.report.rows_added > 0
        if keep_rejects:
            assert_frame_equal(actual.rejects, expected.rejects)
