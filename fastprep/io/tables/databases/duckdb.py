"""The DuckDB dialect, through its own Arrow interface."""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast, override

import polars as pl
lazy import pyarrow as pa

from fastprep.errors import FastprepError, MachineError, UsageError
from fastprep.io.tables.arrow import iter_arrow_frames
from fastprep.io.tables.conversion import create_value_error, map_nested_type, to_portable_type
from fastprep.io.tables.databases.base import (
    LOCK_TIMEOUT_SECONDS,
    STAGING_TABLE,
    Access,
    Session,
)
from fastprep.io.tables.databases.file_database import FileDatabaseStore
from fastprep.io.tables.sql import quote_identifier
from fastprep.io.tables.store import TableSchema

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_BATCH_ROW_COUNT = 8192
_MIN_MEMORY_BYTES = 128 << 20
_LOCK_POLL_SECONDS = 0.1
# DuckDB's file lock makes other processes wait, but a second attachment in this one fails.
_CONNECTION_LOCK = threading.Lock()
_TEXT_TYPES = ("INTERVAL", "ENUM", "TIME WITH TIME ZONE", "BIT", "BIGNUM")


class DuckdbSession:
    def __init__(self, connection: DuckDBPyConnection) -> None:
        self.connection = connection

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> None:
        self.connection.execute(sql, parameters)

    def fetch_rows(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple]:
        return self.connection.execute(sql, parameters).fetchall()

    def fetch_frames(self, sql: str, batch_size: int) -> Iterator[pl.DataFrame]:
        reader = self.connection.sql(sql).to_arrow_reader(batch_size)
        yield from iter_arrow_frames(reader)

    def stage_rows(self, reader: pa.RecordBatchReader) -> None:
        self.connection.register("_fastprep_stream", reader)
        self.execute(f"CREATE TEMP TABLE {STAGING_TABLE} AS SELECT * FROM _fastprep_stream")


class DuckdbStore(FileDatabaseStore):
    needs_key_index = False
    constrained_types = (pl.Time,)
    driver_module, extra = "duckdb", "duckdb"

    @override
    @contextmanager
    def connect(self, access: Access) -> Iterator[Session]:
        config = {
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": f"{max(self.resources.working_bytes, _MIN_MEMORY_BYTES)}B",
            "temp_directory": str(self.resources.get_scratch_directory() / "duckdb"),
        }
        if access == "write":
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
        with (
            _CONNECTION_LOCK,
            self._driver.connect(config=config) as connection,
        ):
            self._attach_database(connection, access)
            connection.execute("USE _fastprep; SET TimeZone = 'UTC'; BEGIN")
            yield DuckdbSession(connection)

    def _attach_database(self, connection: DuckDBPyConnection, access: Access) -> None:
        """Attach the file, waiting while another connection holds its lock."""
        path_literal = "'" + self._path.replace("'", "''") + "'"  # ATTACH takes no parameters.
        options = "TYPE duckdb" + (", READ_ONLY" if access == "read" else "")
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while True:
            try:
                connection.execute(f"ATTACH {path_literal} AS _fastprep ({options})")
            except self._driver.IOException as error:
                if "lock" not in str(error).replace(self._path, "") or time.monotonic() > deadline:
                    raise
                time.sleep(_LOCK_POLL_SECONDS)
            else:
                return

    @override
    def translate_error(self, error: Exception, cause: str, action: str) -> FastprepError:
        if "file handle conflict" in cause:
            return UsageError(
                t"This process has {self.uri.redacted} open. Close that connection first.",
                code="database_in_use",
            )
        if isinstance(error, self._driver.OperationalError):
            return MachineError(
                t"The database failed while {action}: {cause}.", code="database_unavailable"
            )
        return super().translate_error(error, cause, action)

    @override
    def describe_table(self, session: Session, path: Sequence[str]) -> Mapping[str, str]:
        rows = session.fetch_rows(
            "SELECT column_name, data_type FROM duckdb_columns() "
            "WHERE database_name = current_database() AND lower(schema_name) = lower($1) "
            "AND lower(table_name) = lower($2) ORDER BY column_index",
            ["main", *path][-2:],
        )
        return dict(rows)

    @override
    def read_table_schema(self, session: Session) -> TableSchema | None:
        if not self.describe_table(session, self.table_path):
            return None
        sql = f"{self._build_select(session)} LIMIT 0"
        return pl.concat(session.fetch_frames(sql, 1)).schema

    @override
    def to_storage_type(self, dtype: pl.DataType) -> pl.DataType | None:
        if dtype == pl.Time:
            return dtype
        return map_nested_type(dtype, _to_scalar_storage_type)

    @override
    def to_sql_type(self, session: Session, dtype: pl.DataType) -> str:
        if dtype == pl.Time:
            return "TIME"
        empty_table = pl.Schema({"value": dtype}).to_frame().to_arrow()
        return str(cast("DuckdbSession", session).connection.from_arrow(empty_table).types[0])

    @override
    def validate_values(self, series: pl.Series) -> None:
        if series.dtype == pl.Time and (series.to_physical() % 1000 != 0).any():
            raise create_value_error(series.name, self.name, "a time with nanoseconds")

    @override
    def build_staged_value(self, session: Session, column: str, alias: str, sql_type: str) -> str:
        return f"CAST({alias} AS {sql_type})"

    @override
    def select_frames(self, session: Session) -> Iterator[pl.DataFrame]:
        return session.fetch_frames(self._build_select(session), _BATCH_ROW_COUNT)

    def _build_select(self, session: Session) -> str:
        """Return `select_sql`, with the types that Polars lacks as text."""
        source_sql = f"({self.select_sql})"
        values = []
        for name, sql_type, *_ in session.fetch_rows(f"DESCRIBE SELECT * FROM {source_sql}"):
            value = quote_identifier(name)
            is_text = sql_type.startswith(_TEXT_TYPES)
            values.append(f"CAST({value} AS VARCHAR) AS {value}" if is_text else value)
        return f"SELECT {', '.join(values)} FROM {source_sql}"


def _to_scalar_storage_type(dtype: pl.DataType) -> pl.DataType | None:
    if isinstance(dtype, pl.UInt8 | pl.UInt16 | pl.UInt32 | pl.UInt64) or dtype == pl.Datetime(
        "ns"
    ):
        return dtype
    return None if dtype == pl.Time else to_portable_type(dtype)
