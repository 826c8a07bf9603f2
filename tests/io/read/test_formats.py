"""Each input format is read with its values and types, and corrupt files are reported."""

import gzip
import io
import json
import pickle
import sys
import zipfile
from datetime import date, datetime, time

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastprep as fp
from fastprep.io.read import ReadOptions, open_source
from fastprep.io.read.json import lines

TEXT = b'n,what\n1,"a\nb"\n2,c\n'
TYPED_FRAME = pl.DataFrame(
    {
        "n": range(3000),
        "text": [" 007 ", "", "NA"] * 1000,
        "level": pl.Series(["b", "a", None] * 1000, dtype=pl.Enum(["b", "a"])),
        "tags": [[1], [], None] * 1000,
        "place": [{"x": 1.5}, {"x": None}, None] * 1000,
        "blob": [b"\xff"] * 3000,
    }
)


def create_scan_tasks(path, size):
    return list(open_source(path, ReadOptions(), scratch=None).create_scan_tasks(size))


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_compressed_text(read, codec):
    compressed = pa.compress(TEXT, codec, asbytes=True)
    name = {"gzip": "Ü [1].CSV.GZ", "zstd": "t.csv.zst"}[codec]
    assert read(compressed, name).rows() == [(1, "a\nb"), (2, "c")]
    assert read.assert_raises(compressed[:-5], None, name).code == "decompression_failed"


@pytest.mark.parametrize("content", [TEXT, gzip.compress(TEXT), b'{"n":1}\n{"n":2}'])
def test_standard_input(read, monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read.read_once("-")["n"].to_list() == [1, 2]


@pytest.mark.parametrize("writer", ["write_parquet", "write_ipc", "write_ipc_stream"])
@pytest.mark.parametrize("wide", [False, True])
def test_typed_files_keep_their_values_and_types(read, writer, wide):
    table = TYPED_FRAME.cast({"n": pl.Int128}) if wide else TYPED_FRAME
    content = io.BytesIO()
    getattr(table, writer)(content)
    actual = read(content.getvalue(), "typed.bin")
    assert actual.schema == table.schema
    assert actual.equals(table)
    assert (
        read.assert_raises(content.getvalue()[:-100], None, "truncated.bin").code == "decode_failed"
    )


def test_large_row_group_is_read_in_small_batches(read):
    path = read.directory / "one.parquet"
    table = pl.select(n=pl.int_range(20_000), text=pl.lit("x" * 1000))
    table.write_parquet(path, row_group_size=20_000)
    frames = [task.read().frame for task in create_scan_tasks(path, 1 << 20)]
    assert max(frame.estimated_size() for frame in frames) <= 2 << 20
    assert pl.concat(frames).equals(table)


def test_frames_keep_their_types(read):
    for data in (TYPED_FRAME, TYPED_FRAME.lazy()):
        assert read.read_once(data, 20_000).equals(TYPED_FRAME)
    mixed = pd.DataFrame({0: [1, "two", None], "n": pd.array([2**53 + 1, None, 1], "Int64")})
    assert read.read_once(mixed).rows() == [("1", 2**53 + 1), ("two", None), (None, 1)]
    with pytest.raises(fp.UsageError, match="several columns named 'a'"):
        read.read_once(pd.DataFrame([[1, 2]], columns=["a", "a"]))


RECORDS = [
    {"id": 1, "zip": "12345", "size": 1, "day": "2024-03-01", "at": {"x": 1}},
    *[{"id": 2, "zip": "12345", "size": 2, "note": 'a "b" \\ ], {'}] * 8,
    {"id": 2**53 + 1, "size": "NA", "at": {"y": "up", "x": 0.5}, "tags": ["a"]},
    {"id": None, "size": 2.5},
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.jsonl", "\n".join(map(json.dumps, RECORDS))),
        ("t.json", "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS))),
        ("t.jsonl", "\r".join(map(json.dumps, RECORDS))),
        ("t.json", json.dumps(RECORDS)),
        ("t.json", json.dumps(RECORDS, indent=2)),
        ("t.json", "".join(json.dumps(record, indent=2) for record in RECORDS)),
    ],
    ids=["lines", "bom and blank lines", "cr", "array", "indented array", "indented objects"],
)
@pytest.mark.parametrize("sample_bytes", [100, 100_000])
def test_json_layouts_give_the_same_rows(read, monkeypatch, name, text, sample_bytes):
    monkeypatch.setattr(lines, "_SAMPLE_BYTES", sample_bytes)
    frame = read(text, name)
    assert frame.columns == ["id", "zip", "size", "day", "at", "note", "tags"]
    assert frame["size"].to_list() == [1.0, *[2.0] * 8, None, 2.5]
    assert frame.row(0)[1:5] == ("12345", 1.0, date(2024, 3, 1), {"x": 1.0, "y": None})
    assert frame["note"][1] == RECORDS[1]["note"]
    assert frame.select("id", "at", "tags").row(-2) == (2**53 + 1, {"x": 0.5, "y": "up"}, ["a"])


def test_json_mixed_types_keep_every_value(read):
    assert read('{"a":0.5}\n{"a":9007199254740993}\n', "t.jsonl")["a"][1] == 2**53 + 1
    assert read('{"a":1}\n{"a":[true]}\n', "t.jsonl")["a"].to_list() == ["1", "[true]"]
    assert read("[]", "t.json").height == 0


def test_bad_json(read):
    text = '{"a":1}\n\n{"a":\n3\n{"a":4}\n'
    assert read.assert_raises(text, r"row 2 \(line 3\).*JSON", "t.jsonl").code == "invalid_json"
    result = read.clean_with_rejects(text, "t.jsonl", bad_lines="reject")
    assert result.data["a"].to_list() == [1, 4]
    assert '{"a":' in result.rejects.row(0)
    assert read.assert_raises('[{"a":1},{"a"', None, "t.json").code == "json_truncated"
    assert read.assert_raises('[{"a":1}][{"a":2}]', None, "t.json").code == "json_trailing_data"
    read.assert_raises('{"a":' + "[" * 50_000 + "]" * 50_000 + "}", "max_nesting", "t.jsonl")


def build_workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def test_workbook(read):
    row = ("007", 1, 1.23456789012e-7, date(2024, 3, 1), datetime(2024, 3, 1, 9), time(9, 30), True)
    late_rows = [["n"], *[[n] for n in range(3000)], ["pending"]]
    content = build_workbook(
        Cover=[["Our export"]], Stock=[["Stock list"], [], list("abcdefg"), row], Late=late_rows
    )
    assert read(content, "t.XLSX").rows() == [row]
    assert "'Late'" in read.notices
    assert read(content, "t.xlsx", sheet="late")["n"].tail(2).to_list() == ["2999", "pending"]
    with pytest.raises(fp.UsageError, match="Did you mean 'Stock'"):
        read(content, "t.xlsx", sheet="Stok")
    read.assert_raises(content[:-50], "workbook", "t.xlsx")


def test_workbook_size_limit(read):
    content = io.BytesIO(build_workbook(A=[["a"], [1]]))
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("filler", b" " * 1_000_000)
    read.assert_raises(
        content.getvalue(), "max_workbook_bytes", "t.xlsx", max_workbook_bytes=100_000
    )
    sparse = openpyxl.Workbook()
    sparse.active["A1"] = sparse.active["XFD1048576"] = 1
    sparse.save(content := io.BytesIO())
    read.assert_raises(content.getvalue(), "max_workbook_bytes", "t.xlsx")


def test_files_are_matched_by_name_and_typed_together(read):
    for number in range(1, 11):
        read.write_file(f"a,b\n{number},x\n", f"many/{number}.csv")
    read.write_file("Title\nB;c;A\ny;true;0.5\n", "many/11.csv")
    read.write_file("", "many/12.csv")
    pl.DataFrame({"a": [7]}).write_parquet(read.directory / "many/13.parquet")
    frame = read.read_once(read.directory / "many")
    assert frame.tail(3).rows() == [(10.0, "x", None), (0.5, "y", True), (7.0, None, None)]
    assert "'c' is absent" in read.notices


def test_hive_partition_values_become_columns(read):
    for year, zone, n in [(2023, "01", pl.Series([1], dtype=pl.Int8)), (2024, "a%2Fb", [300])]:
        path = read.write_file("", f"lake/year={year}/zone={zone}/part.parquet")
        pl.DataFrame({"n": n}).write_parquet(path)
    assert read.read_once(read.directory / "lake").rows() == [(1, 2023, "01"), (300, 2024, "a/b")]


def test_scan_task_pickles_without_data_and_detects_a_changed_file(read):
    path = read.write_file("a,b\n" + "1,word\n" * 5000)
    payloads = [pickle.dumps(task) for task in create_scan_tasks(path, 20_000)]
    assert max(map(len, payloads)) < 3000
    assert sum(pickle.loads(payload).read().frame.height for payload in payloads) == 5000
    path.write_text("a,b\n1,word\n")
    with pytest.raises(fp.DataError, match="changed"):
        pickle.loads(payloads[-1]).read()


def test_files_in_different_time_zones_keep_their_instants(read):
    timestamp = pl.Series("t", [1_700_000_000_123_456]).cast(pl.Datetime("us", "UTC"))
    timestamp.dt.convert_time_zone("Asia/Tokyo").to_frame().write_parquet(
        read.directory / "a.parquet"
    )
    timestamp.dt.cast_time_unit("ns").to_frame().write_parquet(read.directory / "b.parquet")
    actual = read.read_once(read.directory / "*.parquet")["t"]
    assert (actual.dtype, actual.to_list()) == (pl.Datetime("ns", "UTC"), timestamp.to_list() * 2)
