"""The driver plans splits without reading or decompressing them, and a wrong guess is harmless."""

import csv
import gzip
import io
import json
import pickle
from compression import zstd

import polars as pl
import pytest

import fastprep as fp
from fastprep.io.filesystem.files import LocalFile
from fastprep.io.read.content import TextContent
from fastprep.io.read.open import open_source
from fastprep.io.read.options import ReadOptions
from tests.io.read.conftest import build_budget

PLAIN_ROWS = [(index, f"note {index}") for index in range(60_000)]
MULTILINE_ROWS = [(index, f'a, "b"\n{index},c\n"') for index in range(60_000)]
LATE_MULTILINE_ROWS = [*PLAIN_ROWS[:20_000], (7, "8,x\n" * 100_000 + "y"), (9, "z")]


def encode_csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("n", "note"), *rows])
    return text.getvalue().encode()


def fit_empty_recipe(read):
    return fp.Recipe().fit(read.write_file(encode_csv(PLAIN_ROWS[:10])))


def transform_to_file(fitted, path, memory):
    output_path = path.with_suffix(".parquet")
    fitted.transform(path, output=output_path, memory=memory)
    return pl.read_parquet(output_path)


@pytest.mark.parametrize("rows", [PLAIN_ROWS, MULTILINE_ROWS], ids=["plain", "multiline"])
@pytest.mark.parametrize("is_fitted", [False, True])
def test_file_is_read_once(read, monkeypatch, rows, is_fitted):
    path, fitted = read.write_file(encode_csv(rows * 5)), fit_empty_recipe(read)
    read_lengths, read_file = [], LocalFile.read

    def record_read(file, offset, length):
        read_lengths.append(len(data := read_file(file, offset, length)))
        return data

    monkeypatch.setattr(LocalFile, "read", record_read)
    if is_fitted:
        frame = transform_to_file(fitted, path, build_budget(1 << 20))
    else:
        frame = read.read_once(path, 1 << 20)
    assert frame.rows() == rows * 5
    assert sum(read_lengths) < 1.3 * path.stat().st_size


def test_exact_splits_of_a_remote_file_keep_their_bytes(read, monkeypatch):
    monkeypatch.setattr(LocalFile, "is_local", False)
    source = open_source(read.write_file(encode_csv(MULTILINE_ROWS)), ReadOptions(), scratch=None)
    tasks = list(source.with_exact_splits().create_scan_tasks(1 << 19))
    assert all(task.split.span.file is None for task in tasks)
    assert pl.concat(task.read().frame for task in tasks).rows() == MULTILINE_ROWS


def test_fitted_recipe_recovers_from_a_split_within_quotes(read):
    path, fitted = read.write_file(encode_csv(LATE_MULTILINE_ROWS)), fit_empty_recipe(read)
    memory = build_budget(1 << 17)
    assert transform_to_file(fitted, path, memory).rows() == LATE_MULTILINE_ROWS
    assert fitted.transform(path, memory=memory).collect().rows() == LATE_MULTILINE_ROWS


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress], ids=["gzip", "zstd"])
@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_workers_decompress_files_that_fit_a_split(read, monkeypatch, compress, name):
    rows = PLAIN_ROWS[:20_000]
    lines = "".join(json.dumps({"n": n, "note": note}) + "\n" for n, note in rows)
    content = encode_csv(rows) if name == "t.csv" else lines.encode()
    source = open_source(read.write_file(compress(content), name), ReadOptions(), scratch=None)
    with monkeypatch.context() as patch:
        patch.delattr(TextContent, "iter_blocks")
        [task] = source.create_scan_tasks(1 << 22)
    assert pickle.loads(pickle.dumps(task)).read().frame.rows() == rows


def test_gzip_file_larger_than_its_last_member_declares_is_read_whole(read):
    rows = [(1, "a")] * 100_000
    content = encode_csv(rows)
    path = read.write_file(gzip.compress(content[:-20_000]) + gzip.compress(content[-20_000:]))
    assert read.read_once(path, 1 << 17).rows() == rows
