"""Splits are sized by their decoded bytes, however small the file is."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastprep.core.frames import get_frame_size
from fastprep.io.read import ReadOptions, open_source
from tests.capped import run_command

SPLIT_BYTES = 1 << 18


def build_skewed_table(long_row_count, short_row_count=100):
    """Return a table whose strings are 4 kB after the first `short_row_count` rows."""
    indices = pa.array([0] * short_row_count + [1] * long_row_count, pa.int32())
    return pa.table({"text": pa.DictionaryArray.from_arrays(indices, ["a", "x" * 4000])})


def write_with_pyarrow(frame, path, **options):
    pq.write_table(frame.to_arrow(), path, **options)


WRITERS = {
    "pyarrow": write_with_pyarrow,
    "groups": lambda frame, path: write_with_pyarrow(frame, path, row_group_size=100),
    "polars": pl.DataFrame.write_parquet,
    "ipc": lambda frame, path: frame.write_ipc(path, compression="zstd"),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("short_row_count", [100, 30_000])
@pytest.mark.parametrize("shape", ["text", "list", "struct"])
def test_long_strings_after_short_ones(tmp_path, writer, short_row_count, shape):
    expected = pl.DataFrame(build_skewed_table(2000, short_row_count)).cast(pl.String)
    if shape != "text":
        expected = expected.select((pl.concat_list if shape == "list" else pl.struct)("text"))
    WRITERS[writer](expected, path := tmp_path / "data")
    tasks = open_source(path, ReadOptions(), scratch=None).create_scan_tasks(SPLIT_BYTES)
    frames = [task.read().frame for task in tasks]
    assert max(map(get_frame_size, frames)) <= 3 * SPLIT_BYTES
    assert pl.concat(frames).equals(expected)


def test_run_length_encoded_lists(tmp_path):
    expected = pl.DataFrame({"zeros": [[]] * 100 + [[0] * 1000] * 500})
    write_with_pyarrow(expected, path := tmp_path / "t.parquet")
    tasks = open_source(path, ReadOptions(), scratch=None).create_scan_tasks(SPLIT_BYTES)
    frames = [task.read().frame for task in tasks]
    assert max(map(get_frame_size, frames)) <= 3 * SPLIT_BYTES
    assert pl.concat(frames).equals(expected)


def test_strings_that_share_prefixes(tmp_path):
    expected = pl.DataFrame(build_skewed_table(20_000)).cast(pl.String)
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    write_with_pyarrow(expected, path := tmp_path / "t.parquet", **options)
    tasks = open_source(path, ReadOptions(), scratch=None).create_scan_tasks(4 * SPLIT_BYTES)
    frames = [task.read().frame for task in tasks]
    assert max(map(get_frame_size, frames)) <= 12 * SPLIT_BYTES
    assert pl.concat(frames).equals(expected)


def test_dictionary_strings_fit_the_memory_budget(tmp_path):
    pq.write_table(build_skewed_table(100_000), tmp_path / "in.parquet", store_schema=False)
    (tmp_path / "recipe.yaml").write_text("steps: []\n")
    arguments = ["in.parquet", "--recipe", "recipe.yaml", "-o", "out.parquet", "--memory", "300MB"]
    result = run_command("clean", *arguments, memory_mb=300, cwd=tmp_path)
    assert result.status == 0, result.stderr
    lengths = pl.scan_parquet(tmp_path / "out.parquet").select(pl.col("text").str.len_bytes().sum())
    assert lengths.collect().item() == 100 + 100_000 * 4000
