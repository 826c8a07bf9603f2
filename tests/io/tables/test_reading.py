import gc
import sqlite3
import traceback
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import deltalake
import distributed
import polars as pl
import pytest
from click.testing import CliRunner

import fastprep as fp
from fastprep.cli import build_application
from fastprep.io.filesystem.table_locations import DatabaseUri
from fastprep.io.tables.open import open_database
from fastprep.io.tables.store import StoreResources
from tests.io.tables.destinations import PASSWORD

databases = pytest.mark.parametrize(
    "destination", ["sqlite", "duckdb", "postgresql"], indirect=True
)
postgresql = pytest.mark.parametrize("destination", ["postgresql"], indirect=True)


@databases
def test_query_keeps_its_order_and_types(destination):
    days = [date(2024, 1, day) for day in (2, 3, 1)]
    destination.load(pl.DataFrame({"id": [2, 3, 1], "day": days}))
    query = f"SELECT day, id * 2 AS twice FROM {destination.table} WHERE id > 1 ORDER BY id DESC;"
    assert fp.read(destination.location, query=query).rows() == [(days[1], 6), (days[0], 4)]
    empty = fp.read(destination.location, query=f"SELECT * FROM {destination.table} LIMIT 0 -- x")
    assert empty.schema == {"id": pl.Int64, "day": pl.Date}


@databases
def test_read_errors(destination):
    destination.load(pl.DataFrame({"id": [1]}))
    cases = [
        ({}, "table_required"),
        ({"table": "absent"}, "no_such_table"),
        ({"query": f"DELETE FROM {destination.table}"}, "database_error"),
    ]
    for options, code in cases:
        with pytest.raises(fp.FastprepError) as caught:
            fp.read(destination.location, **options)
        assert caught.value.code == code
    assert destination.fetch_rows() == [(1,)]


def test_lazy_frame_keeps_its_snapshot(destination, tmp_path):
    destination.load(pl.DataFrame({"id": [1]}))
    scratch = tmp_path / "scratch"
    rows = fp.scan(destination.location, table=destination.table, temp_dir=scratch)
    destination.load(pl.DataFrame({"id": [2]}), "replace")
    assert rows.collect().rows() == [(1,)]
    del rows
    gc.collect()
    assert not list(scratch.iterdir())


def test_delta_input_has_only_the_current_version(tmp_path):
    deltalake.write_deltalake(tmp_path, pl.DataFrame({"id": [1, 2, 3]}))
    deltalake.DeltaTable(tmp_path).delete("id = 2")
    assert fp.read(tmp_path)["id"].to_list() == [1, 3]


def test_sqlite_types_come_from_all_rows(tmp_path):
    rows = [(None, 1, 1, "2024-01-01", "2024-01-01T10:00:00")] * 5
    rows.append(("late", 2.5, "two", "2024-02-30", "2024-01-01 10:00:00.5"))
    with closing(sqlite3.connect(tmp_path / "a.db", autocommit=True)) as connection:
        connection.execute("CREATE TABLE t (a, b NUMERIC, c INTEGER, d DATE, e DATETIME)")
        connection.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", rows)
    store = open_database(
        f"sqlite:///{tmp_path}/a.db", "t", None, StoreResources(200, 0, lambda: tmp_path)
    )
    frames = list(store.read_frames())
    assert max(frame.height for frame in frames) < 3
    assert pl.concat(frames).tail(2).rows() == [
        (None, 1.0, "1", "2024-01-01", datetime(2024, 1, 1, 10)),
        ("late", 2.5, "two", "2024-02-30", datetime(2024, 1, 1, 10, 0, 0, 500000)),
    ]


@postgresql
def test_postgresql_column_types(destination):
    destination.execute(
        "CREATE TABLE {table} (id serial, amount numeric, code varchar(3), token uuid, "
        "body jsonb, at timestamp(0), span interval DEFAULT '1 day', tags int[] DEFAULT '{1,2}')"
    )
    token, instant = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", datetime(2024, 1, 1)
    row = {"amount": 0.1 + 0.2, "code": "abc", "token": token, "body": '{"a": 1}', "at": instant}
    destination.load([row], "append")
    for column, value in [("code", "abcd"), ("at", instant.replace(microsecond=5))]:
        with pytest.raises(fp.DataError) as caught:
            destination.load([row | {column: value}], "append")
        assert (caught.value.code, caught.value.fields["column"]) == ("value_not_storable", column)
    expected = row | {
        "id": 1,
        "amount": Decimal("0.30000000000000004"),
        "span": "1 day",
        "tags": [1, 2],
    }
    assert destination.read().to_dicts() == [expected]


@postgresql
def test_database_constraint_rolls_the_load_back(destination, landing):
    destination.execute("CREATE TABLE {table} (id bigint, amount bigint CHECK (amount > 0))")
    destination.execute("INSERT INTO {table} VALUES (1, 1)")
    (landing / "a.csv").write_text("id,amount\n1,5\n2,-1\n")
    for _ in range(2):  # The file is not recorded, so the rerun fails too.
        with pytest.raises(fp.DataError) as caught:
            destination.load(landing, "upsert", key="id")
        assert caught.value.code == "database_error"
    assert destination.fetch_rows() == [(1, 1)]


@postgresql
def test_password_is_in_no_output(destination, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    destination.load(pl.DataFrame({"id": [1]}))
    source = [destination.location, "--table", destination.table]
    output = ["-o", destination.location, "--output-table", f"public.{destination.table}_copy"]
    commands = [
        ["clean", *source, *output, "--report", "report.html", "--save-fitted", "fit.json"],
        ["transform", *source, *output, "--fitted", "fit.json", "--mode", "append"],
        ["check", *source, "--fitted", "fit.json", "-o", "check.json", "--json-logs"],
        ["profile", *source, "-o", "profile.json"],
        ["suggest", *source],
        ["explain", *source],
    ]
    for command in commands:
        result = CliRunner().invoke(build_application(), command)
        assert result.exit_code == 0, result.output
        assert PASSWORD not in result.output
    assert not [path for path in tmp_path.iterdir() if PASSWORD in path.read_text()]


@pytest.mark.parametrize("wrong_password", ["dummy-wrong", "dummy%zzwrong"])
def test_password_is_in_no_error(postgresql_uri, wrong_password):
    uri = postgresql_uri.replace(PASSWORD, wrong_password)
    with pytest.raises(fp.FastprepError) as caught:
        fp.read(uri, table="orders")
    assert wrong_password not in "".join(traceback.format_exception(caught.value))
    assert wrong_password not in repr(caught.value.fields)
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    "uri",
    [
        "postgres://ann:alpha@beta/gamma?x@host/shop",
        "postgresql+psycopg://host/shop?user=ann&password=alpha@beta&gamma",
    ],
)
def test_unescaped_password_is_redacted(uri):
    parsed = DatabaseUri.parse(uri)
    assert parsed.redacted == "postgresql://host/shop"
    assert parsed.redact_passwords('no host "beta"; alpha, gamma') == 'no host "***"; ***, ***'


def test_table_as_a_reference(destination):
    destination.load(pl.DataFrame({"id": [1], "country": ["PE"]}))
    destination.load(pl.DataFrame({"id": [1], "country": ["NZ"]}), "replace")
    name = destination.table or "customers"
    recipe = fp.Recipe(fp.Lookup(name, on="id"))
    result = recipe.clean(pl.DataFrame({"id": [1]}), references={name: destination.location})
    assert result.data.rows() == [(1, "NZ")]


def test_cluster_reads_a_table_but_does_not_load_one(tmp_path):
    deltalake.write_deltalake(tmp_path / "orders", pl.DataFrame({"id": [1, 2]}))
    options = {
        "n_workers": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "protocol": "tcp",
        "processes": False,
    }
    with distributed.Client(**options) as client:
        assert fp.read(tmp_path / "orders", cluster=client)["id"].to_list() == [1, 2]
        with pytest.raises(fp.UsageError) as caught:
            fp.Recipe().clean(
                pl.DataFrame({"id": [3]}), tmp_path / "orders", mode="append", cluster=client
            )
    assert caught.value.code == "table_output_with_cluster"
