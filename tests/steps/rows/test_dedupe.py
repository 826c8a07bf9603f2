import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep.engine.operators import duplicates
from fastprep.testing import StepContract, assert_frames_close, create_partitioned_budget

VISITS = pl.DataFrame(
    {"user": ["a", "b", "a", None, "c", None, "a"], "page": [1, 2, 1, 4, 5, 4, 7]}
)


class TestDedupe(StepContract):
    step = fp.Dedupe()
    data = VISITS


class TestDedupeLast(StepContract):
    step = fp.Dedupe("user", keep="last")
    data = VISITS


class TestDedupeFlag(StepContract):
    step = fp.Dedupe("user", keep="none", action="flag")
    data = VISITS


@pytest.mark.parametrize("keep", ["first", "last", "none"])
@pytest.mark.parametrize("values", [1, 40, 100_000])
@pytest.mark.parametrize("spill", [False, True])
@pytest.mark.parametrize("keys", [["key"], ["key", "zero"]])
def test_agrees_with_pandas(keep, values, spill, keys):
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"key": rng.integers(0, values, 9000), "n": np.arange(9000), "zero": 0})
    expected = data.to_pandas().drop_duplicates("key", keep=False if keep == "none" else keep)
    recipe = fp.Recipe(fp.Dedupe(keys, keep=keep))
    result = recipe.clean(data, rejects=True, memory=create_partitioned_budget(data, 4, spill))
    assert result.data["n"].to_list() == expected["n"].tolist()
    twins = result.rejects["_reason"].str.extract(r"(\d+)").cast(int) - 1
    assert data["key"].gather(twins).equals(result.rejects["key"])
    assert twins.is_in(result.data["n"].implode()).all() == (keep != "none")


@pytest.mark.parametrize(
    ("keep", "expected"),
    [
        ("first", {3: 1, 6: 4, 7: 1}),
        ("last", {1: 7, 3: 7, 4: 6}),
        ("none", {1: 7, 3: 1, 4: 6, 6: 4, 7: 1}),
    ],
)
def test_a_reject_names_its_twin(keep, expected):
    recipe = fp.Recipe(fp.Dedupe("user", keep=keep, nulls_equal=True))
    rejects = recipe.clean(
        VISITS, rejects=True, memory=create_partitioned_budget(VISITS, 4)
    ).rejects
    assert rejects.select("_row", "_reason").rows() == [
        (row, f"duplicate of row {twin}") for row, twin in expected.items()
    ]


def test_cells_do_not_run_together():
    data = pl.DataFrame({"x": ["ab", "a"], "y": ["c", "bc"]})
    assert_frames_close(fp.Recipe(fp.Dedupe()).clean(data).data, data)


@pytest.mark.parametrize("pieces", [1, 5])
def test_colliding_hashes_keep_every_distinct_row(monkeypatch, pieces):
    monkeypatch.setattr(
        duplicates, "compute_fingerprints", lambda keys, seed: np.zeros(keys.height, np.uint64)
    )
    data = pl.DataFrame({"n": [*range(200), 7], "m": 0})
    result = fp.Recipe(fp.Dedupe()).clean(data, memory=create_partitioned_budget(data, pieces))
    assert result.data["n"].to_list() == list(range(200))


def test_zeros_are_equal_and_so_are_missing_values():
    data = pl.DataFrame({"x": [1.5, -0.0, 0.0, float("nan"), None]})
    assert fp.Recipe(fp.Dedupe()).clean(data).data.height == 3


def test_whole_rows_include_the_target_ids_and_new_columns():
    data = pl.DataFrame({"id": [1, 2, 2], "x": [5, 5, 5], "y": [0, 0, 1]})
    result = fp.Recipe(fp.Dedupe(), target="y", ids="id").clean(data)
    assert result.data.height == 3
    assert result.fitted.clean(data[[0, 0]].with_columns(extra=pl.Series([1, 2]))).data.height == 2


def test_nested_and_categorical_columns_are_compared():
    data = pl.DataFrame(
        {"tags": [["a"], ["a", "b"], ["a"]], "kind": pl.Series(["x"] * 3, dtype=pl.Categorical)}
    )
    assert (
        fp.Recipe(fp.Dedupe())
        .clean(data, memory=create_partitioned_budget(data, 3, True))
        .data.height
        == 2
    )


def test_rows_that_differ_only_in_a_column_that_seemed_idle_stay():
    rng = np.random.default_rng(0)
    first = pl.DataFrame({f"x{n}": rng.random(600) for n in range(9)}).with_columns(late=0)
    data = pl.concat([first, first.with_columns(late=1), first])
    result = fp.Recipe(fp.Dedupe()).clean(data, memory=create_partitioned_budget(data, 4))
    assert_frames_close(result.data, data.head(1200))


def test_flags_that_depend_on_an_absent_target_are_refused():
    data = pl.DataFrame({"x": [1, 1], "y": [0, 1]})
    whole, named = (
        fp.Recipe(fp.Dedupe(c, action="flag"), target="y").fit(data) for c in (None, "x")
    )
    assert whole.transform(data)["is_duplicate"].to_list() == [False, False]
    assert named.transform(data.drop("y"))["is_duplicate"].to_list() == [False, True]
    with pytest.raises(fp.DataError, match="compares the target"):
        whole.transform(data.drop("y"))
