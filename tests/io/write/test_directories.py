import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fastprep.errors import DataError, UsageError
from fastprep.io.filesystem.discovery import find_files
from fastprep.io.write import Outputs, directory
from fastprep.io.write.commit import disk
from tests.io.write.helpers import publish_table, snapshot_directory, stage_table

UNSAFE_VALUES = [
    "../up",
    "/etc",
    "..",
    "a/b",
    "a\\b",
    "50%",
    "%2F",
    "a=b",
    "",
    " x ",
    "日本",
    "a\nb",
    "\0",
]
UNSAFE_VALUES += ["__HIVE_DEFAULT_PARTITION__", "NULL", "007", "a+b", "*", None]
TOWNS = pl.DataFrame({"town": ["Ely", "Rye", "Ely", None], "n": [1, 2, 3, 4]})


def list_parts(path):
    return sorted(path.rglob("*.parquet"))


def test_parts_sort_in_row_order(tmp_path, monkeypatch):
    monkeypatch.setattr(directory, "MIN_PART_BYTES", 80)
    table = pl.DataFrame({"n": range(500)})
    edges = np.sort(np.random.default_rng(0).integers(0, 500, 60))
    with Outputs() as outputs:
        writer = outputs.open_table(f"{tmp_path}/out/")
        encode = writer.create_encoder(table.schema)
        partitions = [
            table[start:end] for start, end in zip([0, *edges], [*edges, 500], strict=True)
        ]
        encode(3, partitions[3])  # As when a lost worker's task runs again.
        writer.write(table.schema, (encode(*pair) for pair in enumerate(partitions)))
        outputs.commit()
    assert 10 < len(list_parts(tmp_path)) < 60
    assert_frame_equal(pl.concat(map(pl.read_parquet, list_parts(tmp_path))), table)
    assert_frame_equal(pl.read_parquet(tmp_path / "out"), table)
    assert_frame_equal(writer.scan().collect(), table)


def test_partition_values_are_escaped_and_round_trip(tmp_path):
    table = pl.DataFrame({"_k/ey": UNSAFE_VALUES, "n": range(len(UNSAFE_VALUES))})
    scan = publish_table(table, out := tmp_path / "out", size=4, partition_by="_k/ey")
    assert_frame_equal(scan.sort("n").collect(), table)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert {path.parent.parent for path in list_parts(out)} == {out}
    actual = {pl.read_parquet(file.read(0, file.size)).item(): file for file in find_files(out)}
    assert [actual[n].partitions["_k/ey"] for n in range(len(UNSAFE_VALUES))] == UNSAFE_VALUES


def test_other_tools_read_a_partitioned_directory(tmp_path):
    table = pl.DataFrame({"town": ["a/b", "Ely", "Rye Bay", "Åre", "50%"], "n": range(5)})
    publish_table(table, out := tmp_path / "out", partition_by=["TOWN"])
    query = f"from read_parquet('{out}/*/*.parquet', hive_partitioning = true)"
    for other in (
        pl.read_parquet(out),
        duckdb.sql(query).pl(),
        pl.from_pandas(pd.read_parquet(out)),
    ):
        assert sorted(other.select("town", "n").rows()) == sorted(table.rows())


@pytest.mark.parametrize("name", ["out", "out.csv.gz", "out.jsonl", "out.json", "out.arrow"])
def test_partition_columns_of_any_plain_type_read_back(tmp_path, name):
    table = pl.DataFrame(
        {
            "day": [dt.date(2031, 7, 6), None],
            "n": [1, 2],
            "at": [dt.datetime(2031, 7, 6, 1, 2, 3, 4), None],
            "*": [True, False],
            "size": [0.1, -2.0],
            "price": [Decimal("1.50"), None],
        }
    )
    keys = [name for name in table.columns if name != "n"]
    scan = publish_table(table, tmp_path / "a=[1]" / name, partition_by=keys)
    assert_frame_equal(scan.sort("n").collect(), table)


def test_small_groups_are_coalesced_into_one_file(tmp_path):
    table = pl.DataFrame({"n": range(6000)}).with_columns(key=pl.col("n") % 150)
    scan = publish_table(table, tmp_path / "out", size=300, partition_by="key")
    assert len(list_parts(tmp_path)) == 150
    assert_frame_equal(scan.sort("n").collect(), table)


def test_each_value_keeps_its_order_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(directory, "MIN_PART_BYTES", 16 * 25)
    monkeypatch.setattr(directory, "MERGE_BATCH_BYTES", 2000)
    table = pl.DataFrame({"n": range(3000), "key": np.random.default_rng(0).integers(0, 4, 3000)})
    scan = publish_table(table, tmp_path / "out", size=100, partition_by="key")
    assert_frame_equal(scan.collect(), table.sort("key", maintain_order=True))


@pytest.mark.parametrize("can_exchange", [True, False])
def test_rerun_replaces_the_whole_directory(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(disk, "exchange_directories", lambda *_: False)
    publish_table(TOWNS, out := tmp_path / "out", partition_by="town")
    publish_table(TOWNS[1], out, partition_by="town")
    assert [path.name for path in out.iterdir() if path.is_dir()] == ["town=Rye"]
    assert len(list_parts(tmp_path)) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_interrupted_directory_swap_is_restored(tmp_path):
    publish_table(TOWNS, out := tmp_path / "out", partition_by="town")
    before = snapshot_directory(tmp_path)
    (staging := tmp_path / ".out.fastprep-staging").mkdir()
    out.rename(staging / "displaced")
    with Outputs() as outputs:
        outputs.open_text(tmp_path / "other.txt")
        outputs.open_table(f"{out}/")
    assert snapshot_directory(tmp_path) == before


def test_empty_table_writes_a_directory_with_the_schema(tmp_path):
    scan = publish_table(TOWNS.clear(), tmp_path / "out", partition_by="town")
    assert_frame_equal(scan.collect(), TOWNS.clear())
    assert_frame_equal(pl.read_parquet(tmp_path / "out"), TOWNS.clear())


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("name", ["notes.txt", "town=Ely/part-00000.parquet", "photos/.keep"])
def test_directory_with_a_foreign_file_is_never_replaced(tmp_path, name, late):
    publish_table(TOWNS, out := tmp_path / "out", partition_by="town")
    before = list_parts(out)

    def add_foreign_file():
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("mine")

    def write_directory():
        with Outputs() as outputs:
            stage_table(outputs.open_table(f"{out}/"), TOWNS)
            assert late
            add_foreign_file()
            outputs.commit()

    if not late:
        add_foreign_file()
    with pytest.raises(UsageError, match="didn't write"):
        write_directory()
    assert (out / name).read_text() == "mine"
    assert all(path.exists() for path in before)


@pytest.mark.parametrize(
    ("keys", "message"),
    [("twon", "Did you mean 'town'"), (["town", "n"], "every column")],
)
def test_wrong_partition_columns_are_refused_early(tmp_path, keys, message):
    with Outputs() as outputs, pytest.raises(UsageError, match=message):
        outputs.open_table(tmp_path / "out", partition_by=keys).validate_schema(TOWNS.schema, None)


def test_value_too_long_for_a_name_is_refused(tmp_path):
    with pytest.raises(DataError, match="'town' is too long"):
        publish_table(
            TOWNS.with_columns(town=pl.lit("x" * 300)), tmp_path / "out", partition_by="town"
        )
    assert not snapshot_directory(tmp_path)
