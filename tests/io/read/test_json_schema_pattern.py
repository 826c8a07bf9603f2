"""Parsing JSON lines with known types gives the same result as inferring their types."""

import json
import random

import polars as pl
import pytest

from fastprep.io.read.json import lines, uniform_lines
from fastprep.io.read.json.schema_pattern import build_lines_pattern, matches_pattern
from fastprep.io.read.open import open_source
from fastprep.io.read.options import ReadOptions

RECORD = {"n": 1, "x": 0.5, "é.": "a", "flag": True, "none": None, "items": [{"k": 1.5}]}
TYPES = {
    "n": pl.Int64(),
    "x": pl.Float64(),
    "é.": None,
    "flag": pl.Boolean(),
    "none": pl.Null(),
    "items": pl.List(pl.Struct({"k": pl.Float64})),
}
FITTING_LINES = [
    b"{}",
    b' { "x" : -0.0 , "n" : null }\r',
    b'{"n":8999999999999999999,"n":2}',
    b'{"x":0.00012345678901234567}',
    b'{"x":12345678901.123456}',
    b'{"x":1.5e-07}',
    '{"é.":"\\"{:,\\n\\u0000ü"}'.encode(),
    b'{"\\u00e9.":"\\ud83d\\ude00"}',
    b'{"items":[null,{},{"k":2}]}',
    b'{"items":[]}',
]
OTHER_LINES = [
    b"",
    b"null",
    b"{}{}",
    b'{"late":null}',
    b'{"items":[{"late":1}]}',
    b'{"n":1.5}',
    b'{"n":"1"}',
    b'{"n":01}',
    b'{"n":9999999999999999999}',
    b'{"n":1,}',
    b'{"x":0.123456789012345678}',
    b'{"x":9007199254740993}',
    b'{"x":1e999}',
    b'{"x":-0}',
    b'{"none":0}',
    b'{"flag":1}',
    '{"é.":1.50}'.encode(),
    '{"éx":"a"}'.encode(),
    '{"é.":"\\ud83d"}'.encode(),
    '{"é.":"\t"}'.encode(),
]
INVALID_UTF8_LINE = b'{"\\u00e9.":"\xff"}'


@pytest.mark.parametrize("line", FITTING_LINES + OTHER_LINES)
def test_pattern_matches_only_fitting_lines(line):
    data = line + b"\n" + json.dumps(RECORD).encode()
    assert matches_pattern(data, build_lines_pattern(TYPES)) == (line in FITTING_LINES)


@pytest.mark.parametrize(
    "types", [{}, {"a": pl.List(pl.Decimal(38, 2))}, {f"key{n}": None for n in range(1000)}]
)
def test_unsupported_types_have_no_pattern(types):
    assert build_lines_pattern(types) is None


def summarize_scan(source, unused_columns=()):
    batches = [task.read() for task in source.create_scan_tasks(1 << 20, unused_columns)]
    return [
        (batch.frame is not None and repr(batch.frame.rows()), batch.line_count, batch.evidence)
        for batch in batches
    ]


@pytest.mark.parametrize("line", [*FITTING_LINES, *OTHER_LINES, INVALID_UTF8_LINE])
def test_known_types_give_the_inferred_result(read, monkeypatch, line):
    monkeypatch.setattr(lines, "_SAMPLE_BYTES", 256)
    rng = random.Random(line)
    content = (json.dumps(RECORD) + "\n").encode() * 5 + line + rng.choice([b"", b"\n"])
    source = open_source(read.write_file(content, "t.jsonl"), ReadOptions(), scratch=None)
    projections = [(), rng.sample(list(RECORD), 3), list(RECORD)]
    actual = [summarize_scan(source, unused_columns) for unused_columns in projections]
    monkeypatch.setattr(lines.JsonSplit, "_parse_known_types", lambda *arguments: None)
    assert actual == [summarize_scan(source, unused_columns) for unused_columns in projections]


UNIFORM_STRINGS = ["a", "", " b ", "x,y", "{}", "}", "12:30", "a: b", "n", "nul", "nut", "NA", "é"]
OTHER_STRINGS = [":a", "null", 'say "hi":', "back\\", "two\nlines"]


@pytest.mark.parametrize("seed", range(20))
def test_uniform_lines_agree_with_the_json_module(monkeypatch, seed):
    monkeypatch.setattr(uniform_lines, "_BLOCK_BYTES", 61)
    rng = random.Random(seed)
    generators = {
        "^n.*$": (pl.Int64(), lambda: rng.randint(-(10**18), 10**18)),
        "x": (pl.Float64(), lambda: rng.uniform(-1, 1) * 10 ** rng.randint(-30, 10)),
        "é t": (pl.String(), lambda: rng.choice(UNIFORM_STRINGS)),
        "flag": (pl.Boolean(), lambda: rng.random() < 0.5),
    }
    names = rng.sample(list(generators), len(generators))
    schema = {name: generators[name][0] for name in names}
    records = [
        {name: generators[name][1]() if rng.random() < 0.9 else None for name in names}
        for _ in range(100)
    ]
    separators, line_end = rng.choice([(",", ":"), (", ", ": ")]), rng.choice(["\n", "\r\n"])

    def parse_records():
        texts = (json.dumps(item, separators=separators, ensure_ascii=False) for item in records)
        data = (line_end.join(texts) + rng.choice(["", line_end])).encode()
        return uniform_lines.parse_uniform_lines(data, schema, names)

    assert parse_records().to_dicts() == records
    records[50]["é t"] = OTHER_STRINGS[seed % len(OTHER_STRINGS)]
    assert parse_records() is None


def test_closing_brace_in_a_key_is_not_a_uniform_line():
    assert uniform_lines.parse_uniform_lines(b'{"a}":1}\n', {"a}": pl.Int64()}, ["a}"]) is None


@pytest.mark.parametrize("line_end", [b"", b"\n", b"\r\n"])
def test_uniform_lines_of_one_null_are_rows(line_end):
    data = b'{"a":null}\n{"a":1}\r\n{"a":null}' + line_end
    frame = uniform_lines.parse_uniform_lines(data, {"a": pl.Int64()}, ["a"])
    assert frame["a"].to_list() == [None, 1, None]


@pytest.mark.parametrize("text", UNIFORM_STRINGS + OTHER_STRINGS + ["e\u0301", "a\t"])
@pytest.mark.parametrize("ensure_ascii", [False, True])
def test_strings_are_trimmed_as_after_inference(read, monkeypatch, text, ensure_ascii):
    records = [{"word": "a", "day": "2024-01-31"}, {"word": text, "day": text.strip() and None}]
    content = "".join(json.dumps(record, ensure_ascii=ensure_ascii) + "\n" for record in records)
    source = open_source(read.write_file(content, "t.jsonl"), ReadOptions(), scratch=None)
    actual = summarize_scan(source)
    monkeypatch.setattr(lines.JsonSplit, "_parse_known_types", lambda *arguments: None)
    assert actual == summarize_scan(source)
