"""Files that other programs must read with the values that were written."""

import datetime as dt
import json
from compression import zstd
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.errors import DataError, FastprepError
from tests.io.write.helpers import publish_table

MONROVIA = ZoneInfo("Africa/Monrovia")
INSTANTS = [
    dt.datetime(1970, 1, 1, 12, tzinfo=MONROVIA),
    dt.datetime(2031, 1, 1, 12, tzinfo=MONROVIA),
]


def build_table(row_count):
    rng = np.random.default_rng(0)
    integers = pl.Series(rng.integers(0, 10**9, row_count))
    table = pl.DataFrame(
        {
            "sequence": np.arange(row_count),
            "integer": integers,
            "int32": integers.cast(pl.Int32),
            "int8": (integers % 100).cast(pl.Int8),
            "float": rng.normal(size=row_count),
            "text": "ü" + integers.cast(pl.String),
            "timestamp": (integers * 10**6).cast(pl.Datetime("us")),
            "flag": integers % 2 == 0,
            "wide_integer": rng.integers(-(2**62), 2**62, row_count),
        }
        | {f"mod_{n}": (integers % n).cast(pl.String) for n in (1, 5, 256, 300, 3000, 10**4, 30000)}
    )
    is_valid = pl.Series(rng.random(row_count) > 0.1)
    nullable_columns = pl.col("integer", "text", "mod_5", "mod_300")
    return table.with_columns(pl.when(is_valid).then(nullable_columns).name.suffix("_nullable"))


@pytest.mark.filterwarnings("ignore:::fastparquet.*")
@pytest.mark.parametrize("row_count", [100, 30_000, 300_000])
def test_fastparquet_reads_default_encodings(tmp_path, row_count):
    import fastparquet  # Importing it warns.

    table = build_table(row_count)
    publish_table(table, path := tmp_path / "table.parquet")
    with path.open("rb") as file:
        actual = pl.from_pandas(fastparquet.ParquetFile(file).to_pandas())
    assert_frame_equal(actual.cast(table.schema), table, check_exact=True)


@pytest.mark.parametrize("row_count", [100, 150_000])
def test_data_pages_use_only_parquet_1_encodings(tmp_path, row_count):
    table = build_table(row_count).with_columns(
        decimal=pl.col("integer") * Decimal("0.01"), items=pl.concat_list("integer", "sequence")
    )
    publish_table(table, path := tmp_path / "table.parquet")
    row_group = pq.read_metadata(path).row_group(0)
    encodings = {e for i in range(row_group.num_columns) for e in row_group.column(i).encodings}
    assert encodings <= {"PLAIN", "RLE", "RLE_DICTIONARY"}


@pytest.mark.parametrize("text", ["😀" * 20_000, "😀" * 16_384, "x" * 32_768], ids=len)
@pytest.mark.parametrize("is_header", [False, True])
def test_xlsx_cell_limit_counts_utf16_code_units(tmp_path, text, is_header):
    table = pl.DataFrame({text: ["a"]} if is_header else {"note": [text]})
    with pytest.raises(FastprepError) as caught:
        publish_table(table, tmp_path / "table.xlsx")
    assert caught.value.code == "cell_too_long"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["😀" * 16_383 + "x", "日" * 32_767], ids=len)
def test_xlsx_cell_at_the_limit_is_written(tmp_path, text):
    publish_table(pl.DataFrame({"note": [text]}), path := tmp_path / "table.xlsx")
    assert openpyxl.load_workbook(path).active["A2"].value == text


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx"])
@pytest.mark.parametrize("time_unit", ["ms", "ns"])
def test_offset_with_seconds_keeps_the_instant(tmp_path, suffix, time_unit):
    table = pl.DataFrame({"moment": INSTANTS}, {"moment": pl.Datetime(time_unit, MONROVIA.key)})
    scan = publish_table(table, path := tmp_path / f"table.{suffix}")
    assert_frame_equal(scan.collect(), table)
    if suffix == "jsonl":
        texts = [json.loads(line)["moment"] for line in path.read_text().splitlines()]
    else:
        texts = (pd.read_csv if suffix == "csv" else pd.read_excel)(path)["moment"]
    assert [dt.datetime.fromisoformat(text) for text in texts] == INSTANTS


def test_csv_datetime_format_is_independent_of_partitioning(tmp_path):
    table = pl.DataFrame({"moment": INSTANTS})
    publish_table(table, tmp_path / "one.csv")
    publish_table(table, tmp_path / "two.csv", size=1)
    assert (tmp_path / "one.csv").read_text() == (tmp_path / "two.csv").read_text()


def test_nested_offset_with_seconds_keeps_the_instant(tmp_path):
    dtype = pl.Struct({"moments": pl.List(pl.Datetime("us", MONROVIA.key))})
    table = pl.DataFrame({"event": [{"moments": INSTANTS}, None]}, {"event": dtype})
    scan = publish_table(table, path := tmp_path / "table.json")
    assert_frame_equal(scan.collect(), table)
    first, second = json.loads(path.read_text())
    assert [dt.datetime.fromisoformat(text) for text in first["event"]["moments"]] == INSTANTS
    assert second == {"event": None}


def test_partition_value_with_offset_seconds_keeps_the_instant(tmp_path):
    table = pl.DataFrame({"moment": INSTANTS, "n": [1, 2]})
    assert_frame_equal(
        publish_table(table, tmp_path / "out", partition_by="moment").collect(), table
    )


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_flipped_bit_in_zstd_output_is_detected(tmp_path, suffix):
    table = pl.DataFrame({"n": np.random.default_rng(0).integers(0, 10**9, 200)})
    publish_table(table, path := tmp_path / f"table.{suffix}.zst")
    data = path.read_bytes()
    assert zstd.decompress(data).count(b"\n") == 200 + (suffix == "csv")
    for offset in range(100, len(data), 97):
        path.write_bytes(data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :])
        with pytest.raises(DataError):
            fp.read(path)
