"""A table of each kind, which the tests load with fastprep and read with its own library."""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import adbc_driver_postgresql.dbapi
import deltalake
import duckdb
import pyarrow as pa

import fastprep as fp

PASSWORD = "dummy-hunter2"


@dataclass(frozen=True)
class Destination:
    kind: str
    location: str
    table: str | None

    @property
    def options(self):
        return {"output_table": self.table} if self.table else {"output_format": "delta"}

    @property
    def flags(self):
        [(name, value)] = self.options.items()
        return ["-o", self.location, f"--{name.replace('_', '-')}", value]

    def load(self, data, mode=None, recipe=None, **options):
        recipe = recipe or fp.Recipe()
        return recipe.clean(data, self.location, mode=mode, **self.options, **options)

    def read(self):
        return fp.read(self.location, table=self.table)

    def execute(self, sql):
        """Run `sql`, in which `{table}` is the table, without fastprep. Return its rows."""
        sql, path = (
            sql.replace("{table}", self.table or "orders"),
            self.location.partition(":///")[2],
        )
        if self.kind == "delta":
            builder = deltalake.QueryBuilder().register(
                "orders", deltalake.DeltaTable(self.location)
            )
            columns = pa.table(builder.execute(sql).read_all()).to_pydict().values()
            return list(zip(*columns, strict=True))
        if self.kind == "postgresql":
            connection = adbc_driver_postgresql.dbapi.connect(self.location, autocommit=True)
        else:
            is_sqlite = self.kind == "sqlite"
            connection = (
                sqlite3.connect(path, autocommit=True) if is_sqlite else duckdb.connect(path)
            )
        with closing(connection), closing(connection.cursor()) as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if sql.startswith("SELECT") else []

    def fetch_rows(self, columns="*"):
        return sorted(self.execute(f"SELECT {columns} FROM {{table}}"), key=repr)

    def exists(self):
        if self.kind == "delta":
            return deltalake.DeltaTable.is_deltatable(self.location)
        if self.kind != "postgresql" and not os.path.exists(self.location.partition(":///")[2]):
            return False
        catalog = "sqlite_master WHERE name"
        if self.kind != "sqlite":
            catalog = "information_schema.tables WHERE table_name"
        return bool(self.execute(f"SELECT 1 FROM {catalog} = '{{table}}'"))
