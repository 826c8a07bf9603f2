"""`mode`, and the refusal to delete rows of an output directory without it."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.cli import build_application
from fastprep.errors import UsageError
from fastprep.io.write.commit import disk
from tests.io.write.helpers import snapshot_directory

NIGHT_1 = [("mon", 1), ("tue", 2)]
NIGHT_2 = [("tue", 20), ("wed", 30)]
MERGED = [("mon", 1), ("tue", 20), ("wed", 30)]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build_frame(NIGHT_1).write_csv("n1.csv")
    build_frame(NIGHT_2).write_csv("n2.csv")


def build_frame(rows):
    return pl.DataFrame(rows, {"day": pl.String, "n": pl.Int64}, orient="row")


def clean_by_day(data, mode=None):
    return fp.Recipe().clean(data, "t/", partition_by="day", mode=mode)


def read_rows():
    """Return the output's rows, on which DuckDB, Polars and fastprep must agree."""
    rows = sorted(duckdb.sql("select day, n from 't/**/*.parquet'").fetchall())
    assert sorted(pl.read_parquet("t").select("day", "n").rows()) == rows
    assert sorted(fp.read("t").select("day", "n").rows()) == rows
    return rows


def assert_refused(code, function, *arguments, **options):
    before = snapshot_directory(Path())
    with pytest.raises(UsageError) as caught:
        function(*arguments, **options)
    assert caught.value.code == code
    assert snapshot_directory(Path()) == before
    return caught.value


@pytest.mark.parametrize(
    ("mode", "expected"), [("replace", NIGHT_2), ("replace_partitions", MERGED)]
)
@pytest.mark.parametrize("command", ["clean", "transform"])
def test_second_night_needs_a_mode_on_the_command_line(command, mode, expected):
    fp.Recipe().fit("n1.csv", "fitted.json")
    arguments = [command, "-o", "t/", "--partition-by", "day", "--fitted", "fitted.json"]
    assert CliRunner().invoke(build_application(), [*arguments, "n1.csv"]).exit_code == 0
    refused = CliRunner().invoke(build_application(), [*arguments, "n2.csv"])
    assert refused.exit_code == 2
    assert f"--mode {mode}" in refused.stderr
    assert read_rows() == NIGHT_1
    assert (
        CliRunner().invoke(build_application(), [*arguments, "n2.csv", "--mode", mode]).exit_code
        == 0
    )
    assert read_rows() == expected


def test_rerun_with_the_same_or_additional_inputs_needs_no_mode():
    clean_by_day("n1.csv")
    clean_by_day(os.path.abspath("n1.csv"))
    assert read_rows() == NIGHT_1
    clean_by_day("n*.csv")
    assert read_rows() == sorted(NIGHT_1 + NIGHT_2)
    assert_refused("mode_required", clean_by_day, "n1.csv")


@pytest.mark.parametrize("change", ["path", "size", "time"])
@pytest.mark.parametrize("partition_by", ["day", ()])
def test_other_input_is_refused_though_no_partition_vanishes(change, partition_by):
    fp.Recipe().clean(path := Path("n1.csv"), "t/", partition_by=partition_by)
    modified_ns = path.stat().st_mtime_ns
    if change == "path":
        path = path.rename("other.csv")
    elif change == "size":
        path.write_text("day,n\nmon,10\ntue,20\n")
    os.utime(path, ns=(0, modified_ns + 10**9 * (change == "time")))
    assert_refused("mode_required", fp.Recipe().clean, path, "t/", partition_by=partition_by)


def test_same_input_is_refused_if_a_partition_vanishes():
    clean_by_day("n1.csv")
    recipe = fp.Recipe(fp.Rule("n", min=2))
    error = assert_refused("mode_required", recipe.clean, "n1.csv", "t/", partition_by="day")
    assert error.fields["partition_count"] == 1
    assert "day=mon" in str(error)
    assert_refused("mode_required", fp.Recipe().clean, "n1.csv", "t/")


def test_frame_is_refused_only_if_a_partition_vanishes():
    clean_by_day("n1.csv")
    assert_refused("mode_required", clean_by_day, build_frame(NIGHT_2))
    clean_by_day(build_frame(NIGHT_2 + NIGHT_1))
    clean_by_day(["n2.csv", "n1.csv"])  # The directory has no record of input files now.
    assert read_rows() == sorted(NIGHT_1 + NIGHT_2)


def test_standard_input_is_not_recorded():
    for rows in ("mon,1", "mon,2"):
        arguments = ["clean", "-", "-o", "t/", "--partition-by", "day"]
        assert (
            CliRunner().invoke(build_application(), arguments, input=f"day,n\n{rows}\n").exit_code
            == 0
        )
    assert read_rows() == [("mon", 2)]


def test_file_is_replaced_without_a_mode():
    for path in ("n1.csv", "n2.csv"):
        fp.Recipe().clean(path, "t.parquet")
    assert pl.read_parquet("t.parquet").rows() == NIGHT_2


@pytest.mark.parametrize("has_links_and_exchange", [True, False])
def test_replace_partitions_keeps_the_other_partitions(monkeypatch, has_links_and_exchange):
    def fail_link(*_):
        raise OSError(errno.EPERM, "no hard links")

    if not has_links_and_exchange:
        monkeypatch.setattr(os, "link", fail_link)
        monkeypatch.setattr(disk, "exchange_directories", lambda *_: False)
    for path in ("n1.csv", "n2.csv", "n2.csv"):
        result = clean_by_day(path, "replace_partitions")
    assert result.data.collect().rows() == NIGHT_2
    assert read_rows() == MERGED
    assert len(list(Path("t").glob("_fastprep-inputs-*"))) == 2
    build_frame(MERGED).write_csv("n3.csv")
    assert_refused("mode_required", clean_by_day, ["n2.csv", "n3.csv"])
    clean_by_day(["n1.csv", "n2.csv"])
    assert read_rows() == sorted(NIGHT_1 + NIGHT_2)


def test_replace_partitions_matches_every_partition_column():
    table = pl.DataFrame({"year": [1, 1, 2, 2], "town": ["a", "b", "", None], "n": [1, 2, 3, 4]})
    for frame in (table, table[1:3].with_columns(n=pl.col("n") * 10)):
        fp.Recipe().clean(frame, "t/", partition_by=["year", "town"], mode="replace_partitions")
    expected = table.with_columns(n=pl.Series([1, 20, 30, 4]))
    assert_frame_equal(fp.read("t"), expected, check_row_order=False, check_column_order=False)


def test_replace_partitions_with_no_rows_changes_nothing():
    clean_by_day(build_frame([]), "replace_partitions")
    clean_by_day("n1.csv", "replace_partitions")
    result = clean_by_day(build_frame([]), "replace_partitions")
    assert_frame_equal(result.data.collect(), build_frame([]))
    assert read_rows() == NIGHT_1


@pytest.mark.parametrize(
    ("code", "frame", "options"),
    [
        ("partitioning_mismatch", build_frame(NIGHT_1), {}),
        ("partitioning_mismatch", build_frame(NIGHT_1), {"partition_by": "n"}),
        ("format_mismatch", build_frame(NIGHT_1), {"partition_by": "day", "output_format": "csv"}),
        ("schema_mismatch", build_frame(NIGHT_1).cast({"n": pl.Float64}), {"partition_by": "day"}),
        ("schema_mismatch", build_frame(NIGHT_1).with_columns(x=1), {"partition_by": "day"}),
    ],
)
def test_replace_partitions_refuses_an_incompatible_directory(code, frame, options):
    fp.Recipe().clean(frame, "t/", **options)
    assert_refused(code, clean_by_day, "n2.csv", "replace_partitions")


@pytest.mark.parametrize(
    ("code", "output", "options"),
    [
        ("unsupported_mode", "t.parquet", {"mode": "replace_partitions"}),
        ("unsupported_mode", "t/", {"mode": "replace_partitions"}),
        ("unsupported_mode", "t.csv/", {"mode": "replace_partitions", "partition_by": "day"}),
        ("invalid_mode", "t/", {"mode": "merge"}),
        ("output_required", None, {"mode": "replace"}),
    ],
)
def test_mode_that_does_not_apply_is_refused(code, output, options):
    assert_refused(code, fp.Recipe().clean, "n1.csv", output, **options)


def test_split_replaces_directories_of_another_input_only_with_a_mode():
    fp.split("n1.csv", "50/50", ["a/", "b/"])
    assert_refused("mode_required", fp.split, "n2.csv", "50/50", ["a/", "b/"])
    arguments = ["split", "n2.csv", "--sizes", "50/50", "-o", "a/", "-o", "b/", "--mode", "replace"]
    assert CliRunner().invoke(build_application(), arguments).exit_code == 0
    assert sorted(pl.read_parquet("[ab]/*.parquet").rows()) == NIGHT_2


KILLED_RUN = """
import os, signal, sys
import fastprep as fp
from fastprep.io.write.commit.local import LocalDirectoryDestination

setattr(LocalDirectoryDestination, sys.argv[1], lambda _: os.kill(os.getpid(), signal.SIGKILL))
fp.Recipe().clean("n2.csv", "t/", partition_by="day", mode="replace_partitions")
"""


@pytest.mark.parametrize(("phase", "expected"), [("publish", NIGHT_1), ("finalize", MERGED)])
def test_killed_replace_partitions_leaves_a_whole_table(phase, expected):
    clean_by_day("n1.csv")
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, phase]).returncode == -signal.SIGKILL
    assert read_rows() == expected
    clean_by_day("n2.csv", "replace_partitions")
    assert read_rows() == MERGED
    assert sorted(os.listdir()) == ["n1.csv", "n2.csv", "t"]
