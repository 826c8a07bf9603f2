"""Parquet values and types are the same whether Polars or pyarrow decodes the file."""

import io
import uuid
from datetime import datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastprep as fp
from fastprep.io.filesystem.files import LocalFile

EXTREME_DATES = [datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1, 1, 1), None]


@pytest.fixture(params=["whole", "streamed", "remote"])
def read_parquet(request, read, monkeypatch):
    """Read with Polars, with pyarrow in batches, or with pyarrow by row groups as from S3."""
    if request.param == "remote":
        monkeypatch.setattr(LocalFile, "is_local", False)
    size = 2000 if request.param == "streamed" else 1 << 22
    return lambda path, **options: read.read_once(path, size, **options)


def write_int96(path, columns, store_schema=False):
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    pq.write_table(pa.table(columns), path, row_group_size=400, **options)
    return path


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_keeps_distant_dates(read_parquet, tmp_path, store_schema):
    values = [datetime(2024, 1, 1)] * 500 + EXTREME_DATES
    columns = {
        "at": values,
        "list": [[value, None] for value in values],
        "struct": [{"at": value, "n": 1} for value in values],
        "map": pa.array([{"k": v} for v in values], pa.map_(pa.string(), pa.timestamp("us"))),
    }
    actual = read_parquet(write_int96(tmp_path / "t.parquet", columns, store_schema))
    assert actual.schema["at"] == pl.Datetime("us")
    assert actual.to_dict(as_series=False) == columns | {"map": [{"k": v} for v in values]}


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_keeps_late_nanoseconds(read_parquet, tmp_path, store_schema):
    expected = [1000] * 500 + [-1, 1_700_000_000_123_456_789]
    array = pa.array(expected, pa.timestamp("ns"))
    columns = {"at": array, "struct": pa.StructArray.from_arrays([array], ["at"])}
    actual = read_parquet(write_int96(tmp_path / "t.parquet", columns, store_schema))
    assert actual.schema["at"] == pl.Datetime("ns")
    assert actual["at"].to_physical().to_list() == expected
    assert actual["struct"].struct["at"].to_physical().to_list() == expected


def test_int96_keeps_the_recorded_time_zone(read_parquet, tmp_path):
    array = pa.array([0] * 500, pa.timestamp("ms", "Asia/Tokyo"))
    actual = read_parquet(write_int96(tmp_path / "t.parquet", {"at": array}, True))
    assert actual.equals(pl.DataFrame(pa.table({"at": array})))


def test_int96_with_nanoseconds_and_distant_dates_is_refused(read_parquet, tmp_path):
    buffer = io.BytesIO()
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    table = pa.table({"at": [datetime(9999, 1, 1), datetime(2024, 1, 1, microsecond=5)]})
    pq.write_table(table, buffer, compression="none", **options)
    before, after = ((count).to_bytes(8, "little") for count in (5000, 5001))
    path = tmp_path / "t.parquet"
    path.write_bytes(buffer.getvalue().replace(before, after))
    with pytest.raises(fp.DataError) as caught:
        read_parquet(path)
    assert (caught.value.code, caught.value.fields["column"]) == ("timestamp_out_of_range", "at")
    assert read_parquet(path, types={"at": "datetime64[us]"}).rows() == [
        (value,) for value in table["at"].to_pylist()
    ]


def test_int96_directory_with_an_empty_file_matches_duckdb(read_parquet, tmp_path):
    write_int96(tmp_path / "0.parquet", {"at": pa.array([], pa.timestamp("us"))})
    write_int96(tmp_path / "1.parquet", {"at": EXTREME_DATES})
    expected = duckdb.sql(f"from '{tmp_path}/*.parquet'").fetchall()
    assert read_parquet(tmp_path / "*.parquet").rows() == expected == [(v,) for v in EXTREME_DATES]


def test_int96_fitted_on_microseconds_refuses_nanoseconds(tmp_path):
    fitted = fp.Recipe().fit(write_int96(tmp_path / "a.parquet", {"at": EXTREME_DATES}))
    assert fitted.transform(tmp_path / "a.parquet").collect()["at"].to_list() == EXTREME_DATES
    later = write_int96(tmp_path / "b.parquet", {"at": pa.array([1], pa.timestamp("ns"))})
    with pytest.raises(fp.DataError):
        fitted.transform(later).collect()


@pytest.mark.parametrize("store_schema", [False, True])
def test_logical_types_match_polars(read_parquet, tmp_path, store_schema):
    documents = pa.array(['{"a": 1}'], pa.json_())
    table = pa.table(
        {
            "json": documents,
            "json_list": pa.ListArray.from_arrays([0, 1], documents),
            "json_struct": pa.StructArray.from_arrays([documents], ["document"]),
            "uuid": pa.array([uuid.UUID(int=5).bytes], pa.uuid()),
            "null": pa.nulls(1),
            "date64": pa.array([86_400_000], pa.date64()),
            "decimal256": pa.array([Decimal("1.5")], pa.decimal256(20, 2)),
            "seconds": pa.array([5], pa.timestamp("s", "Asia/Tokyo")),
            "time": pa.array([5], pa.time32("s")),
            "^a.*$": pa.nulls(1),
        }
    )
    path = tmp_path / "t.parquet"
    pq.write_table(pa.concat_tables([table] * 4100), path, store_schema=store_schema)
    actual, expected = read_parquet(path, bad_values="reject"), pl.read_parquet(path)
    assert actual.schema == expected.schema
    assert actual.rows() == expected.rows()
