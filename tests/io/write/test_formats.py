import datetime as dt
import gzip
import json
import math
from decimal import Decimal

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from fastprep.errors import DataError, UsageError
from fastprep.io.write import Outputs
from fastprep.io.write.formats import excel
from tests.io.write.helpers import publish_table

DATETIMES = [dt.datetime(2031, 7, 6, 1, 2, 3, 456789), dt.datetime(1850, 1, 1), None]
FLAT = pl.DataFrame(
    {
        "id": [9007199254740993, -3, None],
        'say "x",\nthen': ['a,"b"\r\nc\td', "=1+1", None],
        "*": [0.1 + 0.2, -1e-300, None],
        "narrow": pl.Series([0.1, 2, None], dtype=pl.Float32),
        "flag": [True, False, None],
        "day": [dt.date(2031, 7, 6), dt.date(1850, 1, 1), None],
        "moment": DATETIMES,
        "second": [dt.datetime(2031, 7, 6, 23, 59, 59), dt.datetime(2000, 1, 1, 0, 0, 7), None],
        "zoned": pl.Series(DATETIMES[:1] * 2 + [None]).dt.replace_time_zone("Asia/Tokyo"),
        "time": [dt.time(1, 2, 3, 4), dt.time(0), None],
        "span": [dt.timedelta(days=400, microseconds=50), dt.timedelta(minutes=-1.5), None],
        "price": pl.Series([Decimal("12345678901234567890.12"), Decimal("1.50"), None]),
        "huge": pl.Series([10**30, -1, None], dtype=pl.Int128),
        "kind": pl.Series(["b", "a", None], dtype=pl.Categorical),
        "level": pl.Series(["low", "high", None], dtype=pl.Enum(["low", "mid", "high"])),
        "code": ["007", "NA", None],
        "nothing": [None] * 3,
    }
)
NESTED = pl.DataFrame(
    {
        "tags": [["a"], [], None],
        "point": [{"x": 1.5, "took": [dt.timedelta(1)]}, {"x": None, "took": None}, None],
        "pair": pl.Series([[1, 2], [None, 3], None], dtype=pl.Array(pl.Int128, 2)),
    }
)
PLAIN = pl.DataFrame({"n": [1, 2, 3], "town": ["Ely", "Åre", "a,b"]})
NAMES = ["csv", "TSV", "csv.gz", "csv.zst", "jsonl", "jsonl.gz", "json", "json.zst"]
NAMES += ["parquet", "arrow", "xlsx"]


@pytest.mark.parametrize("rows", [3, 0])
@pytest.mark.parametrize("suffix", NAMES)
def test_table_reads_back_with_its_types(tmp_path, suffix, rows):
    scan = publish_table(FLAT.head(rows), tmp_path / f"új [1].{suffix}", size=2)
    assert_frame_equal(scan.collect(), FLAT.head(rows), check_exact=True)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "json", "jsonl"])
def test_nested_columns_read_back(tmp_path, suffix):
    assert_frame_equal(publish_table(NESTED, tmp_path / f"t.{suffix}", size=1).collect(), NESTED)


@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        ("csv", pd.read_csv),
        ("csv.gz", pd.read_csv),
        ("csv.zst", lambda path: duckdb.read_csv(str(path)).df()),
        ("tsv", pd.read_table),
        ("jsonl.gz", lambda path: pd.read_json(path, lines=True)),
        ("json", pd.read_json),
        ("json.gz", lambda path: pd.DataFrame(json.loads(gzip.decompress(path.read_bytes())))),
        ("feather", pd.read_feather),
        ("xlsx", pd.read_excel),
    ],
)
def test_other_tools_read_the_file(tmp_path, suffix, read):
    publish_table(PLAIN, path := tmp_path / f"t.{suffix}", size=1)
    assert read(path).to_dict("list") == PLAIN.to_dict(as_series=False)


def test_pyarrow_reads_every_type_in_an_arrow_file(tmp_path):
    publish_table(FLAT, path := tmp_path / "t.arrow", size=1)
    table = pa.ipc.open_file(path).read_all()
    assert table["huge"].to_pylist() == [10**30, -1, None]
    assert table["level"].to_pylist() == ["low", "high", None]


def test_null_in_a_one_column_table_stays_a_row(tmp_path):
    table = pl.DataFrame({"n": [1, None, 3, None]})
    assert_frame_equal(publish_table(table, tmp_path / "t.csv").collect(), table)
    assert len(pd.read_csv(tmp_path / "t.csv")) == 4


@pytest.mark.parametrize("values", [[math.inf], [[-math.inf]], [{"x": math.inf}]])
def test_json_refuses_infinity(tmp_path, values):
    with pytest.raises(DataError, match="'v' holds infinity"):
        publish_table(pl.DataFrame({"v": values}), tmp_path / "t.jsonl")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_flat_formats_refuse_nested_columns(tmp_path, suffix):
    with Outputs() as outputs, pytest.raises(UsageError, match=r"'tags'.*\.parquet"):
        outputs.open_table(tmp_path / f"t.{suffix}").validate_schema(NESTED.schema, None)


@pytest.mark.parametrize("name", ["t", "t.docx", "t.xls", "t.parquet.gz"])
def test_unsupported_extension_is_refused(tmp_path, name):
    with Outputs() as outputs, pytest.raises(UsageError, match=name):
        outputs.open_table(tmp_path / name)


def test_format_overrides_the_name(tmp_path):
    publish_table(PLAIN.head(1), tmp_path / "t.txt", format="tsv")
    assert (tmp_path / "t.txt").read_text() == "n\ttown\n1\tEly\n"


def test_text_in_a_workbook_stays_text(tmp_path):
    texts = ["=1+1", "{=A1}", "007", "https://example.org", "<r><t>a</t></r>", "a<b&c"]
    publish_table(pl.DataFrame({"=name": texts}), tmp_path / "t.xlsx")
    values = [row[0] for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active]
    assert [cell.value for cell in values] == ["=name", *texts]
    assert {cell.data_type for cell in values} == {"s"}


def test_workbook_has_native_cells_where_they_are_exact(tmp_path):
    publish_table(FLAT.select("id", "day", "flag").with_columns(x=math.inf), tmp_path / "t.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.values)
    assert rows[1] == ("9007199254740993", dt.datetime(2031, 7, 6), True, "inf")
    assert rows[2] == (-3, "1850-01-01", False, "inf")


def test_what_a_sheet_cannot_hold_is_refused(tmp_path, monkeypatch):
    with Outputs() as outputs, pytest.raises(UsageError, match="1,048,575 rows"):
        outputs.open_table(tmp_path / "t.xlsx").validate_schema(PLAIN.schema, 1_048_576)
    with pytest.raises(DataError, match="32,767"):
        publish_table(pl.DataFrame({"note": ["x" * 32_768]}), tmp_path / "t.xlsx")
    monkeypatch.setattr(excel, "MAX_ROW_COUNT", 2)
    with pytest.raises(UsageError, match="too large for a sheet"):
        publish_table(PLAIN, tmp_path / "t.xlsx", size=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet", "csv", "arrow"])
def test_float_column_named_like_a_pattern(tmp_path, suffix):
    table = pl.DataFrame({"^a$": [1.5, None], "*": [2.5, 3.0]})
    assert publish_table(table, tmp_path / f"t.{suffix}").collect().rows() == table.rows()


def test_csv_of_repeated_dates_is_that_of_polars(tmp_path):
    days = pl.Series([-800_000, -1, None, 0, 20_000, 3_000_000] * 5000).cast(pl.Date)
    table = pl.DataFrame({"^day$": days, "n": range(len(days))})
    publish_table(table, tmp_path / "out.csv", size=len(days))
    assert (tmp_path / "out.csv").read_text() == table.write_csv()
