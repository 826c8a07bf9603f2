import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from fastprep.errors import DataError, UsageError
from fastprep.io.write import Outputs
from fastprep.io.write.formats import parquet
from tests.io.write.helpers import publish_table

ROW_COUNT = 40_000


@pytest.fixture(autouse=True)
def small_row_groups(monkeypatch):
    monkeypatch.setattr(parquet, "MIN_ROW_GROUP_BYTES", 20_000)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    few, many = (
        pl.Series(rng.integers(0, 5, ROW_COUNT)),
        pl.Series(rng.integers(0, 10**9, ROW_COUNT)),
    )
    table = pl.DataFrame(
        {
            "id": np.arange(ROW_COUNT),
            "a.b": rng.integers(-(2**63), 2**63 - 1, ROW_COUNT),
            "a": pl.DataFrame({"b": many, "c": few.cast(pl.String)}).to_struct(),
            "*": rng.integers(0, 2**64 - 1, ROW_COUNT, dtype=np.uint64),
            "i32": rng.integers(-(2**31), 2**31 - 1, ROW_COUNT, dtype=np.int32),
            "u32": rng.integers(0, 2**32 - 1, ROW_COUNT, dtype=np.uint32),
            "few": few,
            "byte": few.cast(pl.Int8),
            "float": np.where(rng.random(ROW_COUNT) < 0.01, np.nan, rng.normal(size=ROW_COUNT)),
            "single": rng.normal(size=ROW_COUNT).astype(np.float32),
            "steps": rng.choice([0.5, -0.0, 0.0, np.inf, np.nan], ROW_COUNT),
            "user": "ü" + many.cast(pl.String),
            "note": many.cast(pl.String).str.pad_end(80, "x"),
            "plan": few.cast(pl.String),
            "kind": few.cast(pl.String).cast(pl.Categorical),
            "level": few.cast(pl.String).cast(pl.Enum(list("43210"))),
            "day": (many % 9000).cast(pl.Date),
            "ms": many.cast(pl.Datetime("ms")),
            "ns": many.cast(pl.Datetime("ns")),
            "zoned": many.cast(pl.Datetime("us", "UTC")),
            "flag": few > 2,
            "price": many.cast(pl.Decimal(20, 2)),
            "huge": (many.cast(pl.String) + "0" * 18).cast(pl.Int128),
            "list": pl.select(pl.concat_list(few, many)).to_series(),
        }
    )
    validity_masks = [pl.Series(rng.random(ROW_COUNT) > 0.1) for _ in table.columns]
    return table.select(
        pl.when(mask).then(pl.nth(index)) for index, mask in enumerate(validity_masks)
    )


@pytest.mark.parametrize("size", [ROW_COUNT, 19_990, 3_000])
def test_table_round_trips_through_three_readers(tmp_path, table, size):
    path = tmp_path / "t.parquet"
    assert_frame_equal(publish_table(table, path, size).collect(), table, check_exact=True)
    assert pq.read_metadata(path).num_row_groups == -(-ROW_COUNT // size)
    for other in (pl.from_arrow(pq.read_table(path)), duckdb.read_parquet(str(path)).pl()):
        for column, expected in zip(other, table, strict=True):
            if expected.dtype == pl.Enum:
                column = column.cast(pl.String)
            assert column.cast(expected.dtype).equals(expected), expected.name


def test_column_statistics_are_written_and_correct(tmp_path, table):
    publish_table(table, path := tmp_path / "t.parquet", size=20_000)
    group = pq.read_metadata(path).row_group(1)
    leaves = {group.column(i).path_in_schema: group.column(i) for i in range(group.num_columns)}
    for name in ("id", "*", "u32", "few", "user", "plan", "day"):
        column, actual = table[name][20_000:], leaves[name].statistics
        assert (actual.min, actual.max) == (column.min(), column.max())
        assert actual.null_count == column.null_count()
    assert {leaf.compression for leaf in leaves.values()} == {"ZSTD"}


def test_filters_that_use_statistics_lose_no_row(tmp_path, table):
    scan = publish_table(table, tmp_path / "t.parquet", size=10_000)
    for predicate in (pl.col("float") > 1e9, pl.col("id") == 30_001, pl.col("u32") > 2**31):
        assert scan.filter(predicate).collect().height == table.filter(predicate).height


def test_file_is_deterministic_and_no_larger_than_polars(tmp_path, table):
    table.write_parquet(tmp_path / "polars.parquet")
    for name in ("one", "two"):
        publish_table(table, tmp_path / f"{name}.parquet", size=20_000)
    actual = (tmp_path / "one.parquet").read_bytes()
    assert len(actual) < 1.1 * (tmp_path / "polars.parquet").stat().st_size
    assert actual == (tmp_path / "two.parquet").read_bytes()


def test_tiny_partitions_are_coalesced(tmp_path):
    table = pl.DataFrame({"n": range(25_000)})
    assert_frame_equal(publish_table(table, tmp_path / "t.parquet", size=100).collect(), table)
    assert pq.read_metadata(tmp_path / "t.parquet").num_row_groups == 3


def test_enum_partition_is_written_as_string(tmp_path, table):
    rows = table.select("id", "level", "kind")
    expected = rows.cast({"level": pl.String, "kind": pl.String})
    with Outputs() as outputs:
        writer = outputs.open_table(tmp_path / "t.parquet")
        encode = writer.create_encoder(expected.schema)
        writer.write(expected.schema, [encode(0, rows[:-5]), encode(1, rows[-5:])])
        outputs.commit()
    assert_frame_equal(pl.read_parquet(tmp_path / "t.parquet"), expected)
    for value in "04":
        actual = writer.scan().filter(level=value).collect()
        assert actual.height == expected.filter(level=value).height


def test_integer_beyond_every_parquet_type_is_refused(tmp_path):
    table = pl.DataFrame({"n": pl.Series([2**127 - 1], dtype=pl.Int128)})
    with pytest.raises(DataError, match=r"'n'.*Cast the column to text"):
        publish_table(table, tmp_path / "t.parquet")


def test_struct_with_no_fields_is_refused(tmp_path):
    with pytest.raises(UsageError, match="'extras' has a struct with no fields"):
        publish_table(pl.DataFrame({"extras": [{}], "n": [1]}), tmp_path / "t.parquet")


def test_small_table_imports_neither_pyarrow_nor_thrift(tmp_path):
    program = (
        "import sys, polars as pl; from tests.io.write.helpers import publish_table;"
        "publish_table(pl.DataFrame({'n': range(1000)}), sys.argv[1]);"
        "assert not {'pyarrow', 'thrift'} & set(sys.modules)"
    )
    root = __file__.removesuffix("tests/io/write/test_parquet.py")
    subprocess.run([sys.executable, "-c", program, tmp_path / "t.parquet"], check=True, cwd=root)
