"""Small files that decode to very many fields, read in a real process under a memory cap."""

import gzip

import polars as pl
import pytest

import fastprep as fp
from tests.capped import run_command

WIDE_HEADER = ",".join(f"c{index}" for index in range(300)) + "\n"


def run_clean(path, *arguments):
    output = path.with_name("output.parquet")
    return run_command(
        "clean", path, "-o", output, "--memory", "300MB", *arguments, memory_mb=300, cpu_seconds=60
    )


@pytest.mark.parametrize(
    "prefix", ["", "a,b\n1,2\n", "a,b\n" + "1,2\n" * 100_000], ids=["header", "body", "late"]
)
def test_line_of_25_million_fields_raises(tmp_path, prefix):
    path = tmp_path / "input.csv.gz"
    path.write_bytes(gzip.compress(prefix.encode() + b"1," * 25_000_000 + b"1\n", 1))
    result = run_clean(path)
    assert result.status == 1
    assert "50,000" in result.stderr


@pytest.mark.parametrize("size", [100, 1 << 22])
def test_field_limit_does_not_depend_on_split_size(read, size):
    path = read.write_file("a,b\n1,2\n" + "1," * 500 + "1\n3,4\n")
    with pytest.raises(fp.DataError) as caught:
        read.read_once(path, size, max_columns=100, bad_lines="reject")
    assert (caught.value.code, caught.value.fields["max_columns"]) == ("too_many_columns", 100)


@pytest.mark.parametrize(("full_row_count", "short_row_count"), [(0, 500_000), (1000, 40_000)])
def test_short_lines_of_wide_table_fit_budget(tmp_path, full_row_count, short_row_count):
    path = tmp_path / "input.csv"
    path.write_text(WIDE_HEADER + ("1," * 299 + "1\n") * full_row_count + "1,2\n" * short_row_count)
    arguments = ["--short-lines", "pad"] if full_row_count else []
    result = run_clean(path, *arguments)
    assert result.status == 0, result.stderr
    sums = pl.scan_parquet(tmp_path / "output.parquet").select(pl.sum("c1")).collect()
    assert sums.item() == 2 * short_row_count + full_row_count
