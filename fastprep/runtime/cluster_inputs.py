"""Snapshots the Delta tables of an input on a worker, so that no row passes through the client."""

import os
from functools import partial

from fastprep.engine.memory.budget import Budget
from fastprep.engine.scheduling.dask_scheduler import DaskScheduler
from fastprep.io.filesystem.discovery import normalize_path
from fastprep.io.filesystem.files import LocalFile
from fastprep.io.filesystem.object_store import StorageOptions, is_url
from fastprep.io.filesystem.shared_scratch import SharedScratch
from fastprep.io.filesystem.table_locations import is_database_uri, is_delta_table
from fastprep.io.read.ipc import IpcFile
from fastprep.io.tables.open import copy_to_scratch
from fastprep.runtime.options import get_input_paths
from fastprep.runtime.table_inputs import build_store_resources
lazy from fastprep.io.tables.delta import DeltaStore


def snapshot_delta_tables(
    cluster: DaskScheduler, data: object, storage_options: StorageOptions
) -> object:
    """Return `data`, with a fragment in place of each Delta table, unless it names a database."""
    items = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) and not is_database_uri(item) for item in items):
        return data
    paths = list(map(normalize_path, get_input_paths(data)))
    locations = {
        path: path if is_url(path) else os.path.abspath(path)
        for path in paths
        if is_delta_table(path, storage_options)
    }
    if not locations:
        return data
    cluster.validate_shared_paths(
        [path for path in locations.values() if not is_url(path)], "the input"
    )
    task = partial(_snapshot_table, cluster.serializer.scratch, cluster.budget)
    # Unlike a task, its items are not written to scratch, so they may hold credentials.
    fragments = cluster.map(task, [(*entry, storage_options) for entry in locations.items()])
    fragments_by_path = dict(zip(locations, fragments, strict=True))
    return [fragments_by_path.get(path, path) for path in paths]


def _snapshot_table(
    scratch: SharedScratch, budget: Budget, item: tuple[str, str, StorageOptions]
) -> IpcFile:
    name, location, storage_options = item
    with scratch.open_directory() as get_directory:
        store = DeltaStore(location, storage_options, build_store_resources(budget, get_directory))
        return IpcFile(scratch.share_file(LocalFile.from_path(copy_to_scratch(store))), name)
