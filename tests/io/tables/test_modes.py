import json
import random

import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep.io.tables.staging import StagedRows

UPSERT = {"mode": "upsert", "key": "id", "order_by": "version"}


def get_error_code(function, *arguments, **options):
    with pytest.raises(fp.FastprepError) as caught:
        function(*arguments, **options)
    return caught.value.code


def test_existing_table_needs_a_mode(destination):
    destination.load(pl.DataFrame({"id": [1]}))
    assert get_error_code(destination.load, pl.DataFrame({"id": [2]})) == "mode_required"
    destination.load(pl.DataFrame({"id": [3]}), "replace")
    assert destination.fetch_rows() == [(3,)]
    destination.load(pl.DataFrame({"name": ["a"]}), "replace")
    assert destination.fetch_rows() == [("a",)]


def test_append_loads_each_content_once(destination, landing, tmp_path):
    (landing / "a.csv").write_text("id\n1\n")
    (landing / "a_copy.csv").write_text("id\n1\n")
    assert destination.load(landing, "append").report.files_skipped == 1
    (landing / "a.csv").write_text("id\n2\n")
    assert destination.load(landing, "append").report.rows_in == 1

    result = destination.load(landing, "append", report=tmp_path / "report.json")
    assert [notice.code for notice in result.report.notices] == ["no_new_files"]
    assert json.loads((tmp_path / "report.json").read_text())["files_skipped"] == 2
    assert result.data.collect().height == 2
    assert destination.fetch_rows() == [(1,), (2,)]


def test_replace_resets_the_loaded_files(destination, landing):
    for number in (1, 2):
        (landing / f"{number}.csv").write_text(f"id\n{number}\n")
    destination.load(landing, "append")
    destination.load(landing / "2.csv", "replace")
    assert destination.load(landing, "append").report.files_skipped == 1
    assert destination.fetch_rows() == [(1,), (2,)]


@pytest.mark.parametrize("destination", ["sqlite"], indirect=True)
def test_equal_files_in_different_partitions_are_both_loaded(destination, landing):
    for day in (1, 2):
        (landing / f"day={day}").mkdir()
        (landing / f"day={day}/a.csv").write_text("id\n7\n")
    destination.load(landing, "append")
    assert destination.fetch_rows("id, day") == [(7, 1), (7, 2)]


def test_upsert_equals_pandas(destination):
    generator, batches = random.Random(0), []
    for batch_index in range(3):
        rows = [
            (
                generator.randrange(12),
                generator.choice("ab"),
                generator.choice([None, 1, 2]),
                generator.choice([None, "B", "a"]),
                batch_index * 100 + row_index,
            )
            for row_index in range(30)
        ]
        batches.append(pl.DataFrame(rows, ["id", "shop", "version", "tag", "value"], orient="row"))
        destination.load(batches[-1], "upsert", key=["id", "shop"], order_by=["version", "tag"])
    versions = pl.concat(batches).to_pandas()
    versions = versions.sort_values(["version", "tag", "value"], na_position="first")
    expected = versions.drop_duplicates(["id", "shop"], keep="last")["value"]
    assert sorted(value for (value,) in destination.fetch_rows("value")) == sorted(expected)


def test_file_that_changes_no_row_is_recorded(destination, landing):
    (landing / "new.csv").write_text("id,version\n1,5\n")
    destination.load(landing, **UPSERT)
    (landing / "old.csv").write_text("id,version\n1,4\n")
    destination.load(landing, **UPSERT)
    (landing / "empty.csv").write_text("id,version\n")
    destination.load(landing, **UPSERT)
    assert destination.load(landing, **UPSERT).report.files_skipped == 3
    assert destination.fetch_rows() == [(1, 5)]


@pytest.mark.parametrize("options", [{"mode": "append"}, {"mode": "upsert", "key": "id"}])
def test_new_and_absent_columns(destination, options):
    destination.load(pl.DataFrame({"id": [1], "old": ["a"]}), **options)
    wider = pl.DataFrame({"New col": [2.5], "id": [2]})
    assert get_error_code(destination.load, wider, **options) == "new_column"
    destination.load(wider, new_columns="add", **options)
    assert destination.fetch_rows('id, "old", "New col"') == [(1, "a", None), (2, None, 2.5)]


def test_failed_run_changes_nothing(destination, landing, tmp_path):
    (landing / "a.csv").write_text("id,version\n1,1\n")
    destination.load(landing, **UPSERT)
    (landing / "b.csv").write_text("id,version\n1,2\n,2\n")
    options = UPSERT | {"rejects": tmp_path / "rejects"}
    assert get_error_code(destination.load, landing, **options) == "null_key"
    options["recipe"] = fp.Recipe(fp.DropMissing("id"))
    with pytest.raises(fp.TooManyRejects):
        destination.load(landing, max_rejected=0, **options)
    assert destination.fetch_rows() == [(1, 1)]

    assert destination.load(landing, **options).rejects.collect().height == 1
    assert destination.fetch_rows() == [(1, 2)]
    assert len(list((tmp_path / "rejects").iterdir())) == 1


@pytest.mark.parametrize(
    ("output", "options", "code"),
    [
        ("out.parquet", {"mode": "append"}, "unsupported_mode"),
        ("out.parquet", {"key": "id"}, "conflicting_options"),
        ("out.parquet", {"output_table": "orders"}, "database_required"),
        ("out.parquet", {"table": "orders"}, "database_required"),
        ("sqlite:///out.db", {}, "table_required"),
        ("sqlite://out.db", {"output_table": "t"}, "invalid_url"),
        ("sqlite:///out.db", {"output_table": "t", "partition_by": "id"}, "unsupported_mode"),
        ("out", {"output_format": "delta", "mode": "upsert"}, "key_required"),
        ("out", {"output_format": "delta", "mode": "upsert", "key": "ID2"}, "unknown_column"),
        ("out", {"output_format": "delta", "mode": "replace_partitions"}, "unsupported_mode"),
        (
            "out",
            {"output_format": "delta", "mode": "append", "rejects": "r.csv"},
            "rejects_directory_required",
        ),
        ("landing/out", {"output_format": "delta"}, "output_inside_input"),
    ],
)
def test_invalid_options(landing, monkeypatch, output, options, code):
    monkeypatch.chdir(landing.parent)
    (landing / "a.csv").write_text("id\n1\n")
    assert get_error_code(fp.Recipe().clean, "landing", output, **options) == code
    assert [path.name for path in landing.parent.rglob("*")] == ["landing", "a.csv"]


@pytest.mark.parametrize("destination", ["delta"], indirect=True)
def test_replace_partitions(destination):
    days = pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 1, 3), eager=True)
    table = pl.DataFrame({"the shop": ["o'\\", None, "c"], "day": days, "value": [1, 2, 3]})
    destination.load(table, partition_by=["the shop", "day"])
    destination.load(table.head(2).with_columns(pl.col("value") * 10), "replace_partitions")
    destination.load(table.clear(), "replace_partitions")
    assert destination.fetch_rows("value") == [(10,), (20,), (3,)]
    assert destination.read().sort("day").drop("value").equals(table.drop("value"))
    code = get_error_code(destination.load, table, "append", partition_by="day")
    assert code == "partitioning_mismatch"


def test_transform_loads_a_table(destination, landing):
    (landing / "a.csv").write_text("id\n1\n")
    fitted = fp.Recipe().fit(landing)
    fitted.transform(landing, destination.location, mode="append", **destination.options)
    with pytest.warns(fp.FastprepNotice) as caught:
        rows = fitted.transform(landing, destination.location, mode="append", **destination.options)
    assert caught[0].message.code == "no_new_files"
    assert rows.collect().rows() == [(1,)]


def test_latest_versions_are_the_same_in_many_buckets(tmp_path):
    generator = np.random.default_rng(0)
    table = pl.DataFrame(
        {"id": generator.integers(50, size=400), "version": generator.integers(4, size=400)}
    )
    table = table.with_row_index("row")
    rows = StagedRows.write(tmp_path, table.schema, table.iter_slices(70))
    selected = pl.concat(rows.select_latest_versions(["id"], ["version"], 3000).iter_frames())
    expected = table.to_pandas().sort_values(["version", "row"]).groupby("id").tail(1)
    assert selected["row"].to_list() == sorted(expected["row"])


@pytest.mark.parametrize("destination", ["sqlite"], indirect=True)
def test_file_that_two_inputs_match_is_loaded_once(destination, landing):
    (landing / "a.csv").write_text("id\n1\n")
    destination.load([landing / "a.csv", landing / "*.csv"], "append")
    assert destination.fetch_rows() == [(1,)]
    (landing / "b.csv").touch()
    assert destination.load(landing, "append").report.files_skipped == 1
    assert get_error_code(destination.load, [landing, "-"], "append") == "mixed_inputs"
