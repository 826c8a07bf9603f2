import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import StepContract, create_partitioned_budget

HOMES = pl.DataFrame(
    {
        "town": ["Ely", "Rye", "Ely", None, "Rye", "Ely", "Rye", None],
        "rooms": [1, 4, None, 3, 6, 2, None, None],
        "area": [40.0, float("nan"), 55.5, None, 120.0, float("inf"), 80.0, 10.0],
        "garden": [True, None, False, True, None, True, False, None],
        "sold": [dt.date(2020, 1, day) if day % 3 else None for day in range(1, 9)],
        "fee": [
            Decimal("1.10"),
            None,
            Decimal("2.25"),
            Decimal("9.00"),
            None,
            None,
            None,
            Decimal("3"),
        ],
        "kind": pl.Series(["b", "a", None, "a", "b", None, "c", "c"], dtype=pl.Categorical),
    }
)


def impute_frame(data, *columns, **options):
    return fp.Recipe(fp.Impute(*columns, **options)).clean(pl.DataFrame(data)).data


class TestAuto(StepContract):
    step = fp.Impute(indicator=True)
    data = HOMES

    def test_keeps_every_type(self):
        result = fp.Recipe(fp.Impute()).clean(HOMES)
        assert result.data.schema == HOMES.schema
        assert result.report.steps[0].learned["fill"] == {
            "town": "Ely",
            "rooms": 3,
            "area": 55.5,
            "garden": True,
            "sold": dt.date(2020, 1, 4),
            "fee": Decimal("2.25"),
            "kind": "a",
        }
        assert result.report.steps[0].cells_changed == 18


class TestAutoByGroup(StepContract):
    step = fp.Impute(by="town")
    data = HOMES


class TestMeanByTwoColumns(StepContract):
    step = fp.Impute(strategy="mean", by=["town", "garden"], suffix="_filled")
    data = HOMES


class TestConstant(StepContract):
    step = fp.Impute("sold", value=dt.date(2000, 1, 1))
    data = HOMES


@pytest.mark.parametrize("strategy", ["mean", "median", "mode"])
@pytest.mark.parametrize("groups", [1, 3, 400])
@pytest.mark.parametrize("spill", [False, True])
def test_groups_agree_with_pandas(strategy, groups, spill):
    rng = np.random.default_rng(1)
    x = np.where(rng.random(2000) < 0.3, np.nan, rng.integers(0, 30, 2000))
    data = pl.DataFrame({"g": rng.zipf(1.5, 2000) % groups, "x": x})
    frame = data.to_pandas()
    statistic = (lambda s: s.mode().min()) if strategy == "mode" else strategy
    expected = frame["x"].fillna(frame.groupby("g")["x"].transform(statistic))
    expected = expected.fillna(
        frame["x"].mode().min() if strategy == "mode" else frame["x"].agg(strategy)
    )
    recipe = fp.Recipe(fp.Impute("x", strategy=strategy, by="g"))
    np.testing.assert_allclose(
        recipe.clean(data, memory=create_partitioned_budget(data, 6, spill)).data["x"], expected
    )


def test_unseen_group_gets_the_overall_fill():
    fitted = fp.Recipe(fp.Impute("rooms", strategy="mean", by="town")).fit(
        HOMES.select("town", "rooms")
    )
    towns = ["Ely", "Hove", None]
    assert [fitted.transform({"town": town, "rooms": None})["rooms"] for town in towns] == [
        1.5,
        3.2,
        3,
    ]


@pytest.mark.parametrize("seed", range(4))
def test_tied_mode_is_the_smallest(seed):
    fruit = pl.Series("f", ["pear", "fig", "pear", "fig", None]).shuffle(seed)
    assert impute_frame(fruit, strategy="mode")["f"].to_list().count("fig") == 3


def test_mean_is_not_truncated():
    assert impute_frame({"n": [1, 2, 2, 2, None]}, strategy="mean")["n"][4] == 1.75


def test_fill_leaves_large_integers_exact():
    big = 9007199254740993
    result = impute_frame({"key": [big, 5, 6], "n": [big, big + 2, None], "w": [None, 2.5, 2.5]})
    assert result.rows() == [(big, big, 2.5), (5, big + 2, 2.5), (6, big, 2.5)]


def test_ids_and_free_text_stay_missing():
    serial = [*range(30), None]
    data = pl.DataFrame(
        {
            "order_no": serial,
            "customer_id": [1] * 30 + [None],
            "note": [(n and f"n{n}") or None for n in serial],
        }
    )
    result = fp.Recipe(fp.Impute()).clean(data)
    assert result.data.equals(data)
    assert len(result.report.notices) == 2


def test_empty_column_stays_with_a_notice():
    data = pl.DataFrame({"x": [None, None], "y": [None, None]}, {"x": pl.Float64, "y": pl.String})
    result = fp.Recipe(fp.Impute(["x", "y"], strategy="median")).clean(data)
    assert result.data.equals(data)
    assert sum("no values" in notice for notice in result.report.notices) == 2


@pytest.mark.parametrize(
    "step", [fp.Impute(), fp.Impute("bay", strategy="mean"), fp.Impute(fp.numeric())]
)
def test_non_numeric_values_are_reported(step):
    data = pl.DataFrame({"bay": [*map(str, range(1, 2000)), "12b", None]})
    with pytest.raises(fp.DataError, match=r"'bay'.*'12b'"):
        fp.Recipe(step).clean(data)


def test_constant_must_fit_the_column():
    assert impute_frame({"n": [1, None], "t": ["a", None]}, value=0).rows() == [(1, "a"), (0, None)]
    with pytest.raises(fp.UsageError, match=r"can't hold 1\.5"):
        impute_frame({"n": [1, None]}, value=1.5)


def test_constant_extends_enum_categories():
    data = pl.Series("size", ["s", None], pl.Enum(["s", "m"]))
    assert impute_frame(data, value="unknown")["size"].to_list() == ["s", "unknown"]


def test_by_never_names_the_target():
    with pytest.raises(fp.UsageError, match="leak"):
        fp.Recipe(fp.Impute("rooms", by="Town"), target="town").fit(HOMES)


def test_blank_strings_in_a_numeric_column_are_reported():
    with pytest.raises(fp.DataError, match=r"' ', 'n/a'"):
        impute_frame({"charge": ["1.5", " ", "n/a", "2"]})


@pytest.mark.parametrize(
    "values",
    [
        pl.Series(["a", "b"]),
        pl.Series(["a", "b"], dtype=pl.Categorical),
        pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"])),
        pl.Series([True, False]),
        pl.Series([1, 2], dtype=pl.Float32),
        pl.Series([1, 2], dtype=pl.Int128),
        pl.Series([1, 2]).cast(pl.Decimal(9, 2)),
        *(
            pl.Series([1, 2]).cast(t)
            for t in (pl.Date, pl.Time, pl.Duration, pl.Datetime("ns", "UTC"))
        ),
    ],
    ids=lambda values: str(values.dtype),
)
def test_group_fill_supports_every_type_without_mutating_input(values):
    data = pl.DataFrame({"x": values.gather([0, 1, None, None]), "group": [1, 2, 2, 1]})
    filled = fp.Recipe(fp.Impute("x", strategy="mode", by="group")).clean(data).data
    assert filled["x"].equals(values.gather([0, 1, 1, 0]), check_dtypes=True)
    assert data["x"].null_count() == 2
