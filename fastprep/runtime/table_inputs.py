"""Replaces each Delta table or database in an input with a snapshot that the reader can open."""

import os
from collections.abc import Callable
from pathlib import Path

from fastprep.engine.memory.budget import Budget
from fastprep.errors import UsageError
from fastprep.io.filesystem.discovery import normalize_path
from fastprep.io.filesystem.files import InputFile, LocalFile
from fastprep.io.filesystem.object_store import StorageOptions
from fastprep.io.filesystem.table_locations import is_database_uri, is_delta_table
from fastprep.io.read.open import list_files
from fastprep.messages import Option
from fastprep.runtime.options import get_input_paths
lazy from fastprep.io.read.ipc import IpcFile
lazy from fastprep.io.tables.delta import DeltaStore
lazy from fastprep.io.tables.open import copy_to_scratch, open_database
lazy from fastprep.io.tables.store import StoreResources


def build_store_resources(budget: Budget, scratch: Callable[[], Path]) -> StoreResources:
    return StoreResources(budget.partition_bytes, budget.bucket_bytes * budget.threads * 4, scratch)


def list_input_files(data: object, storage_options: StorageOptions) -> list[InputFile]:
    """Return the files of `data`, or nothing if any input is a frame, a stream or a table."""
    for path in map(normalize_path, get_input_paths(data)):
        if is_database_uri(path) or is_delta_table(path, storage_options):
            return []
    return list_files(data, storage_options)


def snapshot_tables(
    data: object,
    table: str | None,
    query: str | None,
    storage_options: StorageOptions,
    budget: Budget,
    scratch: Callable[[], Path],
) -> object:
    """Return `data`, with a fragment in place of each location of a table."""
    items = data if isinstance(data, list | tuple) else [data]
    has_paths = all(isinstance(item, str | os.PathLike) for item in items)
    if (table or query) and not (has_paths and any(map(is_database_uri, items))):
        raise UsageError(
            t"{Option('table')} and {Option('query')} apply only to an input that is a database "
            t"URI, such as sqlite:///shop.db or postgresql://host/shop.",
            code="database_required",
        )
    if not has_paths:
        return data

    def snapshot_table(location: str | os.PathLike[str]) -> object:
        path = normalize_path(location)
        if is_database_uri(path):
            store = open_database(path, table, query, build_store_resources(budget, scratch))
        elif is_delta_table(path, storage_options):
            store = DeltaStore(path, storage_options, build_store_resources(budget, scratch))
        else:
            return location
        return IpcFile(LocalFile.from_path(copy_to_scratch(store)), store.name)

    return [snapshot_table(item) for item in get_input_paths(data)]
