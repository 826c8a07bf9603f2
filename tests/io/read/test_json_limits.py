"""JSON that is small on disk fits the memory budget, or is refused by a stated limit."""

import gzip
import json

import polars as pl
import pytest

import fastprep as fp
from fastprep.core.frames import get_frame_size
from fastprep.io.read import ReadOptions, open_source
from tests.capped import run_script

CLEAN = """
import sys
import fastprep as fp
try:
    fp.Recipe().clean(sys.argv[1], output=sys.argv[2], memory="300MB")
except fp.DataError as error:
    print(error.code, error)
    sys.exit(1)
"""


def to_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def clean_capped(directory, name, content):
    (directory / name).write_bytes(content)
    return run_script(CLEAN, name, "out.parquet", memory_mb=300, cpu_seconds=30, cwd=directory)


def compress_numbers(prefix, suffix):
    """Return gzip members that hold 25 million numbers between `prefix` and `suffix`."""
    return gzip.compress(prefix) + gzip.compress(b"1," * 1_000_000) * 25 + gzip.compress(suffix)


def test_array_of_numbers_is_refused_at_its_first_row(tmp_path):
    result = clean_capped(tmp_path, "t.json.gz", compress_numbers(b"[", b"1]"))
    assert result.stdout.startswith("json_no_objects"), result.stderr


@pytest.mark.parametrize("brackets", [(b'{"a":[', b"1]}"), (b'[{"a":[', b"1]}]")])
def test_record_with_too_many_values_is_refused(tmp_path, brackets):
    result = clean_capped(tmp_path, "t.json.gz", compress_numbers(*brackets))
    assert result.stdout.startswith("json_too_many_values"), result.stderr


SPARSE_RECORDS = {
    "top level": lambda: ({f"key{n % 2000}": 1} for n in range(100_000)),
    "nested": lambda: ({"counts": {f"user{n}": 1}} for n in range(3000)),
    "late": lambda: ({"counts": {f"user{max(n, 20_000)}": 1}} for n in range(100_000)),
    "one list": lambda: [{"counts": [{f"user{n}": 1} for n in range(40_000)]}],
}


@pytest.mark.parametrize("shape", SPARSE_RECORDS)
def test_keys_that_are_data_are_refused(tmp_path, shape):
    result = clean_capped(tmp_path, "t.jsonl", to_lines(SPARSE_RECORDS[shape]()))
    assert result.stdout.startswith("json_too_many_keys"), result.stderr


def test_sparse_nested_keys_within_the_limit_fit_the_budget(tmp_path):
    content = to_lines({"counts": {f"user{n % 500}": n}} for n in range(4000))
    result = clean_capped(tmp_path, "t.jsonl", content)
    assert result.status == 0, result.stdout + result.stderr
    counts = pl.read_parquet(tmp_path / "out.parquet").unnest("counts")
    assert counts.sum_horizontal().to_list() == list(range(4000))


@pytest.mark.parametrize("name", ["t.jsonl", "t.jsonl.gz"])
def test_sparse_splits_are_sized_by_their_columns(read, name):
    content = to_lines({f"key{n % 100}": n} for n in range(3000))
    path = read.write_file(gzip.compress(content) if name.endswith("gz") else content, name)
    frames = [
        task.read().frame
        for task in open_source(path, ReadOptions(), scratch=None).create_scan_tasks(200_000)
    ]
    assert max(map(get_frame_size, frames)) <= 400_000
    assert pl.concat(frames).sum_horizontal().to_list() == list(range(3000))


@pytest.mark.parametrize("last_line", [b"", b"invalid\n"])
def test_key_limit_is_exact_and_adjustable(read, last_line):
    path = read.write_file(to_lines({"a": {f"key{n}": n}} for n in range(9)) + last_line, "t.jsonl")
    with pytest.raises(fp.DataError) as caught:
        read.read_once(path, max_json_keys=9)
    assert (caught.value.code, caught.value.fields["limit"]) == ("json_too_many_keys", 9)
    assert read.read_once(path, max_json_keys=10, bad_lines="reject").height == 9


def test_wide_dense_records_are_not_limited(read):
    record = {f"key{n}": n for n in range(1500)}
    assert (
        read.read_once(read.write_file(to_lines([record] * 2), "t.jsonl")).to_dicts()
        == [record] * 2
    )


def test_value_limit_ignores_commas_in_strings(read):
    records = [{"text": '",' * 50, "list": [1, 2, 3, 4]}] * 3
    assert read(to_lines(records), "t.jsonl", max_json_values=5).to_dicts() == records
    with pytest.raises(fp.DataError) as caught:
        read(to_lines(records), "t.jsonl", max_json_values=4)
    assert (caught.value.code, caught.value.fields["limit"]) == ("json_too_many_values", 4)
