"""Partition values in directory names, as fastprep and Spark read them."""

import datetime as dt
import re

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.io.filesystem.dataset_paths import HIVE_NULL
from tests.io.write.helpers import publish_table


def decode_as_spark(directory_name):
    """Spark rejects an empty value, and decodes each escaped byte as one character."""
    value = directory_name.partition("=")[2]
    assert value
    if value == HIVE_NULL:
        return None
    return re.sub("%([0-9A-F]{2})", lambda match: chr(int(match[1], 16)), value)


@pytest.mark.parametrize(
    "values",
    [["", " x ", "1.10", None, "NA"], ["1.10", "1.1"], ["2031-07-06"], ["true"], ["7"], [""]],
)
@pytest.mark.parametrize("output_format", ["parquet", "csv", "jsonl.gz"])
def test_string_partition_values_read_back_as_written(tmp_path, values, output_format):
    table = pl.DataFrame({"n": range(len(values)), "key": values})
    publish_table(table, output := tmp_path / "out", partition_by="key", format=output_format)
    assert_frame_equal(fp.read(output).sort("n"), table)
    assert_frame_equal(fp.Recipe().fit(output).transform(output).collect().sort("n"), table)


def test_only_string_partition_columns_skip_type_inference(tmp_path):
    table = pl.DataFrame({"n": [1], "day": [dt.date(2031, 7, 6)], "version": ["1.10"], "k": [7]})
    publish_table(table, tmp_path / "batch=3", partition_by=["day", "version", "k"])
    assert_frame_equal(fp.read(tmp_path / "batch=3"), table)
    assert_frame_equal(fp.read(tmp_path / "batch=3/day=2031-07-06"), table.drop("day"))
    assert fp.read(tmp_path).row(0) == (1, 3, dt.date(2031, 7, 6), "1.10", 7)


@pytest.mark.parametrize(
    "value", ["L\u2019Aquila", "5 €", "😀", "e\u0301", "a/b", "end.", "", None]
)
def test_spark_decodes_the_directory_name(tmp_path, value):
    publish_table(pl.DataFrame({"town": [value], "n": [1]}), tmp_path / "out", partition_by="town")
    [directory] = (tmp_path / "out").glob("town=*")
    assert decode_as_spark(directory.name) == (value or None)
    assert pl.read_parquet(tmp_path / "out")["town"].item() == (value or None)


def test_directory_with_the_earlier_naming_is_read_and_updated(tmp_path):
    output = tmp_path / "out"
    for index, name in enumerate(["town=L%E2%80%99Aquila", "town=", "town=Ely"]):
        (output / name).mkdir(parents=True)
        part = output / name / "part-00000000-fp3f9c01b27d4e.parquet"
        pl.DataFrame({"n": [index]}).write_parquet(part)
    (output / "_SUCCESS").touch()
    assert fp.read(output).sort("n").rows()[::2] == [(0, "L\u2019Aquila"), (2, "Ely")]
    update = pl.DataFrame({"n": [10, 11], "town": ["L\u2019Aquila", ""]})
    fp.Recipe().clean(update, output, partition_by="town", mode="replace_partitions")
    assert fp.read(output).sort("n").rows() == [(2, "Ely"), (10, "L\u2019Aquila"), (11, "")]
