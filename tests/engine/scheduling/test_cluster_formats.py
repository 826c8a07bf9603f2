"""Workers split every kind of input file, with the rows and notices of a local read."""

import gzip
import sqlite3
from contextlib import closing

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from tests.engine.scheduling.test_cluster import SMALL, client  # noqa: F401

ROWS = pl.select(id=pl.int_range(8000), name=pl.format("café {}", pl.int_range(8000)))
CSV = ROWS.write_csv()
ALIGNED = "id    name\n" + "".join(f"{index:<6}{name}\n" for index, name in ROWS.rows())


def write_database(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE rows (id INTEGER, name TEXT)")
        connection.executemany("INSERT INTO rows VALUES (?, ?)", ROWS.rows())


def write_small_files(directory):
    directory.mkdir()
    (directory / "00.csv").touch()
    for index, rows in enumerate(ROWS.iter_slices(1000), 1):
        (directory / f"{index:02}.csv.gz").write_bytes(gzip.compress(rows.write_csv().encode()))


WRITERS = {
    "latin.csv": lambda path: path.write_text(CSV, "cp1252"),
    "totals.csv": lambda path: path.write_text(f"{CSV}\nSource: a test\n"),
    "aligned.txt": lambda path: path.write_text(ALIGNED),
    "rows.json": ROWS.write_json,
    "rows.jsonl.gz": lambda path: path.write_bytes(gzip.compress(ROWS.write_ndjson().encode())),
    "rows.arrow": lambda path: ROWS.write_ipc(path, compression="zstd"),
    "rows.xlsx": ROWS.write_excel,
    "rows.db": write_database,
    "small": write_small_files,
}


@pytest.mark.parametrize("name", WRITERS)
def test_input_matches_local_run(client, tmp_path, name):  # noqa: F811
    WRITERS[name](path := tmp_path / name)
    recipe = fp.Recipe(read={"encoding": "cp1252"} if name == "latin.csv" else {})
    data, options = (f"sqlite:///{path}", {"table": "rows"}) if name == "rows.db" else (path, {})
    result = recipe.clean(data, cluster=client, memory=SMALL, **options)
    assert_frame_equal(result.data, ROWS)
    assert result.report.notices == recipe.clean(data, **options).report.notices


def test_stream_to_standard_output(client, capfd):  # noqa: F811
    fp.Recipe().clean(ROWS.iter_slices(3000), "-", cluster=client, memory=SMALL)
    assert capfd.readouterr().out == CSV
