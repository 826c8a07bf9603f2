"""A scan of some columns gives the same rows, line counts and parse errors as a scan of all."""

import random

import polars as pl
import pytest

from fastprep.io.read.csv import file
from fastprep.io.read.open import open_source
from fastprep.io.read.options import ReadOptions
from fastprep.io.source import LINE, PROBLEM

NAMES = ["code", "2020", "^a.*$", "note", "last"]
HEADER = ",".join(NAMES).encode() + b"\n"
ROWS = b"".join(b"c%d,%d,1.5,ash,%d\n" % (index, index, index) for index in range(60))
LINES = {
    "regular": b"c,1,2.5,x,3\n",
    "extra field": b"c,1,2.5,x,3,4\n",
    "extra empty field": b"c,1,2.5,x,3,\n",
    "missing field": b"c,1,2.5,x\n",
    "offsetting field counts": b"c,1,2.5,x,3,4\nc,1,2.5,x\n",
    "empty line": b"\n",
    "bare separators": b', ,,"",\n',
    "one value": b",,,,3\n",
    "repeated header": HEADER,
    "second table": b"\nv,w,x,y,z\n",
    "quoted": b'"c",1,2.5,"x,\n""y"" ",3\r\n',
    "quoted rows": b'c,1,2.5,"x,3\nc,1,2.5,x,3\nc,1,2.5,x",3\n',
    "unclosed quote": b'c,1,2.5,"x,3\n',
    "invalid UTF-8": b"c,1,2.5,\xff,3\n",
    "NUL": b"c,1,2.5,\0,3\n",
    "leading zero": b"007,1,2.5,x,3\n",
}


def summarize_scan(source, unused_columns, compared_names):
    summaries = []
    for task in source.create_scan_tasks(1 << 20, unused_columns):
        batch = task.read()
        names = [name for name in (*compared_names, PROBLEM, LINE) if name in batch.frame]
        values = [batch.frame.get_column(name).to_list() for name in names]
        line_events = batch.evidence.line_events if batch.evidence else []
        summaries.append((batch.frame.height, values, batch.line_count, line_events))
    return summaries


@pytest.mark.parametrize("kind", LINES)
def test_projection_changes_no_result(read, monkeypatch, kind):
    monkeypatch.setattr(file, "_HEAD_BYTES", 512)
    path = read.write_file(HEADER + ROWS * 10 + LINES[kind] + ROWS)
    # With inferred types, the second table's header would only widen numeric columns to text.
    types = dict.fromkeys(NAMES, "text") if kind == "second table" else {}
    source = open_source(path, ReadOptions(header=True, types=types), scratch=None)
    assert source.schema.names() == NAMES
    rng = random.Random(kind)
    for used_names in ([], ["2020"], ["last"], ["^a.*$"], rng.sample(NAMES, 2)):
        unused_columns = set(NAMES) - set(used_names)
        expected = summarize_scan(source, (), used_names)
        assert summarize_scan(source, unused_columns, used_names) == expected


def test_unused_columns_are_not_parsed(read, monkeypatch):
    monkeypatch.setattr(file, "_HEAD_BYTES", 512)
    source = open_source(read.write_file(HEADER + ROWS), ReadOptions(header=True), scratch=None)
    [task] = source.create_scan_tasks(1 << 20, ["code", "^a.*$", "note", "last"])
    assert task.split.load(task.plan.columns).frame.columns == ["code", "2020"]
    assert task.read().frame.equals(pl.DataFrame({"2020": range(60)}))
