"""Dictionary encoding, checkpoints and the Parquet page writer do not change results."""

import gc
import importlib
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

import fastprep as fp
from fastprep.engine.memory import compaction, store
from fastprep.engine.operators import checkpoint
from fastprep.io.write.formats import parquet, parquet_columns
from fastprep.testing import StepContract, assert_frames_close, create_partitioned_budget


def iter_step_contracts():
    for path in sorted((Path(__file__).parents[1] / "steps").rglob("test_*.py")):
        module_path = path.with_suffix("").relative_to(Path(__file__).parents[2])
        for member in vars(importlib.import_module(".".join(module_path.parts))).values():
            is_contract = isinstance(member, type) and issubclass(member, StepContract)
            if is_contract and hasattr(member, "step"):
                yield pytest.param(member, id=member.__name__)


def disable_size_thresholds(monkeypatch):
    monkeypatch.setattr(compaction, "_MIN_ROW_COUNT", 1)
    monkeypatch.setattr(store, "_MIN_DICTIONARY_INPUT_BYTES", 0)
    monkeypatch.setattr(checkpoint, "_MIN_ROW_COUNT", 1)
    monkeypatch.setattr(checkpoint, "_MIN_STAGE_COUNT", 1)
    monkeypatch.setattr(parquet, "MIN_ROW_GROUP_BYTES", 1)
    monkeypatch.setattr(parquet_columns, "_MIN_ROW_COUNT_TO_PLAN", 1)


def get_step_counts(result):
    return [(step.rows_dropped, step.cells_changed) for step in result.report.steps]


@pytest.mark.filterwarnings("ignore::fastprep.FastprepNotice")
@pytest.mark.parametrize("example", list(iter_step_contracts()))
def test_step_result_is_unchanged_by_dictionary_encoding(example, monkeypatch, tmp_path):
    # The surrounding steps force the engine to store the rows and compute statistics on them.
    last = () if example.step.traits.training_only else (fp.Impute(fp.text(), strategy="mode"),)
    recipe = fp.Recipe(fp.Dedupe(), example.step, *last, target=example.target)
    options = {"rejects": True, "references": example.references, "mask_key": "k" * 16}
    expected = recipe.clean(example.data, **options)
    disable_size_thresholds(monkeypatch)
    actual = recipe.clean(example.data.lazy(), tmp_path / "out.parquet", **options)
    assert_frames_close(actual.data.collect(), expected.data)
    assert_frames_close(actual.rejects.collect(), expected.rejects)
    assert get_step_counts(actual) == get_step_counts(expected)
    assert actual.report.notices == expected.report.notices


@pytest.mark.parametrize("partition_count", [1, 7])
def test_checkpoints_change_nothing(monkeypatch, partition_count):
    data = pl.DataFrame({"x": [None, *range(50), 400, 900], "y": [7.0, None, *range(50), -300]})
    rounds = [fp.Impute(), fp.Outliers("x", threshold=0.4), fp.Scale("y")] * 3
    recipe = fp.Recipe(*rounds, fp.Outliers("y", method="zscore", threshold=1), fp.Shuffle())
    expected = recipe.clean(
        data, rejects=True, memory=create_partitioned_budget(data, partition_count)
    )
    disable_size_thresholds(monkeypatch)
    actual = recipe.clean(
        data, rejects=True, memory=create_partitioned_budget(data, partition_count)
    )
    assert_frames_close(actual.data, expected.data)
    assert_frames_close(actual.rejects, expected.rejects)
    assert get_step_counts(actual) == get_step_counts(expected)


@pytest.mark.filterwarnings("ignore::fastprep.FastprepNotice")
@pytest.mark.parametrize("output", ["out.parquet", "out.csv", "out.arrow", "out/"])
def test_edge_case_strings_are_unchanged_by_dictionary_encoding(monkeypatch, tmp_path, output):
    data = pl.DataFrame(
        {
            "^a$": ["Red", "red", None, "", "a level of over twelve bytes"] * 8,
            "*": ["only"] * 40,
            "blanked": ["gone", None] * 20,
            "n": [*range(38), None, 900],
            "y": ["u", "u", "u", "v"] * 10,
        }
    )
    data.write_parquet(source := tmp_path / "in.parquet", row_group_size=7)
    recipe = fp.Recipe(
        fp.CleanText("^a$", case="lower"),
        fp.MarkMissing("blanked", values=["gone"]),
        fp.Rename({"^a$": "*", "*": "^a$"}),
        fp.Impute("*", strategy="forward"),
        fp.Outliers("n"),
        fp.GroupRare("*", threshold=10),
        fp.Resample("over"),
        fp.Shuffle(),
        target="y",
    )
    expected = recipe.clean(source, f"{tmp_path}/plain-{output}", rejects=True)
    disable_size_thresholds(monkeypatch)
    actual = recipe.clean(
        source, f"{tmp_path}/{output}", rejects=True, memory=create_partitioned_budget(data, 3)
    )
    assert actual.data.collect_schema() == expected.data.collect_schema()
    assert actual.data.collect().rows() == expected.data.collect().rows()
    assert actual.rejects.rows() == expected.rejects.rows()
    assert get_step_counts(actual) == get_step_counts(expected)


def test_result_retains_no_cached_blocks(monkeypatch):
    def get_reserved_bytes():
        gc.collect()
        blocks = (item for item in gc.get_objects() if type(item) is store.MemoryBlock)
        return sum(block.reserved_bytes for block in blocks)

    disable_size_thresholds(monkeypatch)
    data, before = pl.DataFrame({"x": [None, *range(50), 400]}), get_reserved_bytes()
    recipe = fp.Recipe(fp.Dedupe(), fp.Impute(), fp.Outliers(), fp.Scale())
    result = recipe.clean(data)
    assert get_reserved_bytes() == before
    assert result.fitted.to_json() == recipe.fit(data).to_json()


def test_dropped_strings_are_absent_from_parquet_dictionary(monkeypatch, tmp_path):
    disable_size_thresholds(monkeypatch)
    data = pl.DataFrame({"n": range(300), "kind": ["kept", "zebra", "also kept"] * 100})
    recipe = fp.Recipe(fp.Dedupe(), fp.Filter("n % 3 != 1"))
    recipe.clean(data.lazy(), path := tmp_path / "out.parquet")
    [chunk] = pq.read_table(path, read_dictionary=["kind"])["kind"].chunks
    assert sorted(chunk.dictionary.to_pylist()) == ["also kept", "kept"]
    assert pq.read_metadata(path).row_group(0).column(1).statistics.max == "kept"


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    "last", [fp.Shuffle(), fp.Resample("smote"), fp.Resample("over")], ids=repr
)
def test_a_column_may_have_an_empty_name(large, last, monkeypatch, tmp_path):
    numbers = [*range(40), 0, None, 900]
    data = pl.DataFrame({"n": numbers, "y": ["a", "a", "b"] * 13 + ["a"] * 4})
    recipe = fp.Recipe(fp.Dedupe(), fp.Impute(), fp.Outliers(), last, target="y")
    expected = recipe.clean(data, rejects=True)
    if large:
        disable_size_thresholds(monkeypatch)
    unnamed = data.rename({"n": ""}).lazy()
    actual = recipe.clean(
        unnamed, tmp_path / "out.parquet", True, memory=create_partitioned_budget(data, 3, large)
    )
    assert_frames_close(actual.data.collect(), expected.data.rename({"n": ""}))
    assert actual.rejects.collect()[""].equals(expected.rejects["n"])
