"""Selects the `TableStore` for a location, and copies an input table to a scratch file."""

import os
from collections.abc import Iterator

import polars as pl
lazy import pyarrow as pa

from fastprep.core.frames import get_frame_size
from fastprep.errors import UsageError
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.table_locations import DatabaseUri
from fastprep.io.tables.store import StoreResources, TableStore
from fastprep.messages import Option
lazy from fastprep.io.tables.databases.duckdb import DuckdbStore
lazy from fastprep.io.tables.databases.postgresql import PostgresqlStore
lazy from fastprep.io.tables.databases.sqlite import SqliteStore


def open_database(
    location: str, table: str | None, query: str | None, resources: StoreResources
) -> TableStore:
    uri = DatabaseUri.parse(location)
    if bool(table) == bool(query):
        raise UsageError(
            t"Reading {uri.redacted} needs either {Option('table')} or {Option('query')}.",
            code="table_required",
        )
    if uri.dialect == "postgresql":
        return PostgresqlStore(uri, table, query, resources)
    if uri.dialect == "sqlite":
        return SqliteStore(uri, table, query, resources)
    return DuckdbStore(uri, table, query, resources)


def copy_to_scratch(store: TableStore) -> str:
    """Stream the rows of `store` into an Arrow IPC file, and return its path.

    Every pass of the run then reads the same snapshot, and no transaction stays open.
    """
    path = store.resources.get_scratch_directory() / f"table-{os.urandom(8).hex()}.arrow"
    tables = (frame.to_arrow() for frame in _coalesce_frames(store))
    first_table = next(tables)
    with (
        translate_os_errors("copying the input to scratch"),
        pa.ipc.new_stream(str(path), first_table.schema) as writer,
    ):
        writer.write_table(first_table)
        del first_table
        for table in tables:
            writer.write_table(table)
    return str(path)


def _coalesce_frames(store: TableStore) -> Iterator[pl.DataFrame]:
    frames, total_bytes = [], 0
    for frame in store.read_frames():
        frames.append(frame)
        total_bytes += get_frame_size(frame)
        if total_bytes >= store.resources.batch_bytes // 2:
            yield pl.concat(frames, rechunk=True)
            frames, total_bytes = [], 0
    if frames:
        yield pl.concat(frames, rechunk=True)
