"""The changes table, against a pandas comparison of the steps run one at a time."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.cli import build_application
from fastprep.testing import create_partitioned_budget

ROW_COUNT = 3000
STEPS = [
    fp.CleanText("city", case="title"),
    fp.DropMissing("city"),
    fp.Impute("age", strategy="median"),
    fp.Rename({"age": "years"}),
    fp.Impute("score", strategy="forward"),
    fp.Dedupe(["city", "years", "score"]),
    fp.Replace("city", {"Oslo": "Kristiania"}),
    fp.Derive("years", "years + 1"),
]


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": range(1, ROW_COUNT + 1),
            "city": generator.choice([" oslo", "Oslo", "ROME", "Rome", None], ROW_COUNT).tolist(),
            "age": generator.choice([*range(20, 60), *[None] * 9], ROW_COUNT).tolist(),
            "score": generator.choice([*np.arange(30) / 2, None, None], ROW_COUNT).tolist(),
        }
    )


def compare_with_pandas(steps, data):
    """Return the changes that pandas finds between the input and output of each step."""
    changes, key_counts = [], Counter()
    for step in steps:
        key_counts[step.key] += 1
        label = step.key if key_counts[step.key] == 1 else f"{step.key}_{key_counts[step.key]}"
        output = fp.Recipe(step).clean(data).data
        old, new = (
            pd.DataFrame(frame.to_dict(as_series=False), dtype=object).set_index("id")
            for frame in (data, output)
        )
        for name in old.columns.intersection(new.columns):
            differences = old.loc[new.index, name].compare(new[name])
            for row, *values in differences.itertuples():
                texts = [None if value is None else str(value) for value in values]
                changes.append((row, name, *texts, label))
        data = output
    return sorted(changes, key=lambda change: change[0])


def assert_counts_match_report(result):
    expected = {step.step: step.cells_changed for step in result.report.steps if step.cells_changed}
    assert Counter(result.changes["_step"]) == expected


@pytest.mark.parametrize("spill", [False, True])
def test_changes_equal_a_comparison_of_each_step(data, spill):
    memory = create_partitioned_budget(data, 4, spill) if spill else None
    result = fp.Recipe(*STEPS).clean(data, changes=True, memory=memory)
    assert result.changes.columns == ["_row", "_column", "_old", "_new", "_step"]
    assert result.changes.rows() == compare_with_pandas(STEPS, data)
    assert_counts_match_report(result)
    assert_frame_equal(result.fitted.clean(data, changes=True).changes, result.changes)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_file_input_lists_changes_to_a_column_that_is_dropped_later(data, suffix, tmp_path):
    path, steps = tmp_path / f"input.{suffix}", [STEPS[0], STEPS[2], fp.Drop("city")]
    getattr(data, f"write_{suffix}")(path)
    result = fp.Recipe(*steps).clean(path, changes=True, trim=False)
    assert result.changes.rows() == compare_with_pandas(steps, data)
    assert_counts_match_report(result)


def test_shuffled_rows_keep_their_input_row_number(data):
    steps = [STEPS[0], fp.Shuffle(), STEPS[2]]
    memory = create_partitioned_budget(data, 3, spill=True)
    changes = fp.Recipe(*steps).clean(data, changes=True, memory=memory).changes
    assert changes.sort("_row", maintain_order=True).rows() == compare_with_pandas(steps, data)


def test_counts_match_after_sorting_and_exploding(data):
    steps = [STEPS[0], fp.SortRows("age"), fp.Explode("tags"), fp.Impute("age")]
    tagged = data.with_columns(tags=pl.lit(["a", "b"]))
    result = fp.Recipe(*steps).clean(
        tagged, changes=True, memory=create_partitioned_budget(data, 3)
    )
    assert_counts_match_report(result)
    imputed_rows = result.changes.filter(_step="impute")["_row"].to_list()
    assert sorted(imputed_rows) == sorted(data.filter(pl.col("age").is_null())["id"].to_list() * 2)


def test_generated_rows_have_no_row_number():
    data = pl.DataFrame({"x": [1.0, 2.0, 3.0, 4.0], "y": ["a", "a", "a", "b"]})
    recipe = fp.Recipe(fp.Resample(method="over"), fp.Derive("x", "x * 2"), target="y")
    result = recipe.clean(data, changes=True)
    assert result.changes["_row"].to_list() == [1, 2, 3, 4, None, None]
    assert_counts_match_report(result)


def test_type_changes_are_listed_as_text():
    data = pl.DataFrame({"day": ["2024-01-31", None], "tags": ["a;b", "c"], "n": [1, 2]})
    steps = (
        fp.Cast({"day": "date"}),
        fp.Derive("n", "greatest(n, 2)"),
        fp.Derive("tags", pl.col("tags").str.split(";")),
    )
    assert fp.Recipe(*steps).clean(data, changes=True).changes.drop("_step").rows() == [
        (1, "day", "2024-01-31", "2024-01-31"),
        (1, "n", "1", "2"),
        (1, "tags", "a;b", '["a","b"]'),
        (2, "tags", "c", '["c"]'),
    ]


def test_command_line_names_the_file_of_each_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("id,city\n1,Oslo\n2,ROME\n")
    (tmp_path / "b.csv").write_text("id,city\n3,oslo\n")
    fp.Recipe(STEPS[0]).save("recipe.yaml")
    command = "clean a.csv b.csv -o out.csv --recipe recipe.yaml --changes changes.csv"
    assert CliRunner().invoke(build_application(), command.split()).exit_code == 0
    assert (tmp_path / "changes.csv").read_text().splitlines() == [
        "_row,_column,_old,_new,_step,_file",
        "2,city,ROME,Rome,clean_text,a.csv",
        "1,city,oslo,Oslo,clean_text,b.csv",
    ]


@pytest.mark.parametrize("steps", [[], [fp.Impute("id")]])
@pytest.mark.parametrize("row_count", [0, 5])
def test_run_without_changes_writes_an_empty_table(steps, row_count, data, tmp_path):
    result = fp.Recipe(*steps).clean(data.head(row_count), changes=tmp_path / "changes.parquet")
    assert result.changes.collect().shape == (0, 5)


def test_failed_run_leaves_the_changes_file_unchanged(data, tmp_path):
    path = tmp_path / "changes.csv"
    path.write_text("previous")
    with pytest.raises(fp.TooManyRejects):
        fp.Recipe(*STEPS).clean(data, tmp_path / "out.csv", changes=path, max_rejected=0)
    assert path.read_text() == "previous"
    with pytest.raises(fp.UsageError):
        fp.Recipe(*STEPS).clean(data, path, changes=path)


def test_no_pass_is_added_by_default(data):
    result = fp.Recipe(STEPS[0]).clean(data)
    assert result.changes is None
    assert [run_pass.name for run_pass in result.report.passes] == ["collect"]


def test_masked_values_are_redacted_up_to_the_mask_step():
    steps = [
        fp.CleanText("card", remove="-"),
        fp.Mask("card", method="partial"),
        fp.CleanText("card", remove=r"\*"),
    ]
    result = fp.Recipe(*steps).clean(pl.DataFrame({"card": ["5555-1234"]}), changes=True)
    assert result.changes.select("_old", "_new").rows() == [
        ("(redacted)", "(redacted)"),
        ("(redacted)", "****1234"),
        ("****1234", "1234"),
    ]
