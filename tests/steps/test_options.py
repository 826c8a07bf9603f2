"""Tests of the option conventions that all steps share."""

import ast
import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastprep as fp
from fastprep.steps import get_built_in_steps


def test_type_checkers_see_every_public_name():
    tree = ast.parse(Path(fp.__file__).read_text(encoding="utf-8"))
    imported = {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    assert set(fp.__all__) <= imported


@pytest.mark.parametrize("value", [[2], (2,), {2}, 2, np.int64(2), np.array([2]), range(2, 3)])
def test_option_accepts_scalar_or_collection(value):
    assert fp.Lag("x", value).periods == (2,)
    assert fp.MarkMissing("x", value).values == (2,)
    assert fp.Rule("x", allowed=value).allowed == (2,)


def test_set_option_is_sorted():
    names = {f"column {letter}" for letter in "abcdefghij"}
    assert fp.Select(names).columns == fp.Impute(by=names).by == tuple(sorted(names))


@pytest.mark.parametrize(
    ("step", "option"), [(fp.Ordinal, "order"), (fp.Bin, "labels"), (fp.Bin, "edges")]
)
def test_set_for_ordered_option_raises(step, option):
    with pytest.raises(fp.UsageError, match="A set has no order"):
        step("x", **{option: {1, 2, 3}})


def test_seed_accepts_any_integer_and_defaults_to_zero():
    seeded = [step for step in get_built_in_steps() if "seed" in step.model_fields]
    assert {step.model_fields["seed"].default for step in seeded} == {0}
    data = pl.DataFrame({"a": range(20), "b": [0, 3] * 10, "y": range(20)})
    recipe = fp.Recipe(
        fp.Cluster(k=2, seed=-1), fp.SelectFeatures(method="lasso", seed=2**40), target="y"
    )
    assert "a" in recipe.clean(data).data.columns


STEPS_FAILING_ON_SECOND_ROW = {
    "cast": lambda policy: fp.Cast({"text": "int"}, errors=policy),
    "math": lambda policy: fp.Math("x", "sqrt", errors=policy),
    "replace": lambda policy: fp.Replace("x", {4: 2}, others=policy),
    "bin": lambda policy: fp.Bin("x", edges=[0, 2, 9], outside=policy),
    "ordinal": lambda policy: fp.Ordinal("x", order=[4], unknown=policy),
}


@pytest.mark.parametrize(
    "build_step", STEPS_FAILING_ON_SECOND_ROW.values(), ids=STEPS_FAILING_ON_SECOND_ROW
)
def test_raise_reject_and_null_policies_are_consistent(build_step):
    data = pl.DataFrame({"x": [4, -1], "text": ["4", "four"]})
    with pytest.raises(fp.DataError, match=r"[Rr]ow 2"):
        fp.Recipe(build_step("raise")).clean(data)
    rejected = fp.Recipe(build_step("reject")).clean(data, rejects=True)
    assert rejected.rejects["_row"].to_list() == [2]
    with pytest.raises(fp.DataError, match=r"[Rr]ow 2"):
        rejected.fitted.transform(data)
    nulled = fp.Recipe(build_step("null")).clean(data)
    assert [row.count(None) for row in nulled.data.rows()] == [0, 1]
    assert "(1 row" in nulled.report.notices[-1]


@pytest.mark.parametrize("step", [fp.OneHot("wait", unknown="raise"), fp.Ordinal("wait")])
def test_error_quotes_unknown_duration_category(step):
    fitted = fp.Recipe(step).fit(pl.DataFrame({"wait": [dt.timedelta(1)]}))
    with pytest.raises(fp.DataError, match="wait = 3d is not among"):
        fitted.transform(pl.DataFrame({"wait": [dt.timedelta(3)]}))


def test_numeric_categories_sort_by_value():
    data = pd.DataFrame({"size": pd.Categorical([10, 2, -1, 2])})
    assert list(fp.Recipe(fp.Ordinal()).clean(data).data["size"]) == list(data["size"].cat.codes)
    assert list(fp.Recipe(fp.OneHot()).clean(data).data) == list(pd.get_dummies(data))


@pytest.mark.parametrize("step", [fp.Interact, fp.PCA, fp.Cluster])
def test_selecting_target_as_feature_raises(step):
    with pytest.raises(fp.UsageError, check=lambda error: error.code == "target_leakage"):
        fp.Recipe(step(["x", "y"]), target="y").clean(pl.DataFrame({"x": [1, 2], "y": [0, 1]}))


def test_casting_one_column_twice_raises():
    with pytest.raises(fp.UsageError, match="match the same column"):
        fp.Recipe(fp.Cast({"x": "int", "X": "float"})).clean(pl.DataFrame({"x": ["1"]}))
