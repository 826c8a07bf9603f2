"""A `Session` over an ADBC connection, for PostgreSQL and SQLite."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import polars as pl
lazy import pyarrow as pa

from fastprep.io.tables.arrow import iter_arrow_frames
from fastprep.io.tables.databases.base import STAGING_TABLE

if TYPE_CHECKING:
    from adbc_driver_manager.dbapi import Connection


class AdbcSession:
    """`batch_size_option` is the name of the driver's statement option for the batch size."""

    def __init__(self, connection: Connection, batch_size_option: str) -> None:
        self.connection, self._batch_size_option = connection, batch_size_option

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> None:
        with self.connection.cursor() as cursor:
            if parameters:
                cursor.executemany(sql, [parameters])
            else:
                cursor.adbc_statement.set_sql_query(sql)
                cursor.adbc_statement.execute_update()

    def fetch_rows(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple]:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters or None)
            return cursor.fetchall()

    def fetch_frames(self, sql: str, batch_size: int) -> Iterator[pl.DataFrame]:
        with self.connection.cursor() as cursor:
            cursor.adbc_statement.set_options(**{self._batch_size_option: str(batch_size)})
            cursor.execute(sql)
            reader = cursor.fetch_record_batch()
            yield from iter_arrow_frames(reader)

    def stage_rows(self, reader: pa.RecordBatchReader) -> None:
        with self.connection.cursor() as cursor:
            cursor.adbc_ingest(STAGING_TABLE, reader, mode="create", temporary=True)
