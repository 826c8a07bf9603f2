"""Write outputs from the workers, so that rows never pass through the client."""

import copy
import operator
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, override

import polars as pl

from fastprep.core.parallel import map_in_threads
from fastprep.engine.memory.store import SPILL_SUFFIX
from fastprep.engine.scheduling.dask_scheduler import DaskScheduler
from fastprep.engine.scheduling.dask_serialization import Serializer, StoredPickle
from fastprep.io.filesystem.scratch import ScratchDirectory
from fastprep.io.write import Outputs, TableWriter
from fastprep.io.write.commit.destination import DirectoryDestination, StandardOutput
from fastprep.io.write.commit.local import LocalDirectoryDestination, LocalFileDestination
from fastprep.io.write.commit.remote import RemoteFileDestination
from fastprep.io.write.writers import EncodedPartition, Schema

_READ_AHEAD_THREAD_COUNT = 2


class ClusterOutputs(Outputs):
    def __init__(self, cluster: DaskScheduler, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._cluster = cluster

    @override
    def open_table(self, *arguments: Any, **options: Any) -> TableWriter:
        writer = super().open_table(*arguments, **options)
        if isinstance(writer.destination, LocalFileDestination | LocalDirectoryDestination):
            staging_directory = str(writer.destination.staged.parent)
            self._cluster.validate_shared_paths([staging_directory], f"the output {writer.path}")
        is_standard_output = isinstance(writer.destination, StandardOutput)
        return writer if is_standard_output else _WorkerTableWriter(writer, self._cluster)

    @override
    def commit(self, skip: Any = ()) -> None:
        for writer in self._writers:
            if isinstance(writer.destination, RemoteFileDestination):
                writer.destination.run_task = self._run_on_worker
        super().commit([getattr(writer, "inner", writer) for writer in skip])

    def _run_on_worker(self, task: Callable[[], None]) -> None:
        list(self._cluster.map(operator.call, [task]))


class _WorkerTableWriter(TableWriter):
    """Encode partitions on the workers, one of which then passes them to the `inner` writer."""

    writes_parts = True

    def __init__(self, inner: TableWriter, cluster: DaskScheduler) -> None:
        self.inner, self.destination, self._cluster = inner, inner.destination, cluster

    @override
    def validate_schema(self, schema: Schema, rows: int | None = None) -> None:
        self.inner.validate_schema(schema, rows)

    @override
    def create_encoder(self, schema: Schema) -> Callable[[int, pl.DataFrame], EncodedPartition]:
        encode = self.inner.create_encoder(schema)
        if self.inner.writes_parts:
            return encode
        return partial(_encode_to_scratch, self._cluster.serializer, encode)

    @override
    def write(self, schema: Schema, encoded: Iterable[EncodedPartition]) -> None:
        partitions, serializer = list(encoded), self._cluster.serializer
        task = partial(_write_attempt, serializer, self.inner, schema)
        [attempt] = self._cluster.map(task, [partitions])
        # Adopt the state of the worker's copy, but keep this destination, which holds the lock.
        vars(self.inner).update(vars(attempt), destination=self.destination)
        match self.destination, attempt.destination:
            case DirectoryDestination() as destination, DirectoryDestination(parts=parts):
                destination.parts = parts
            case RemoteFileDestination() as destination, RemoteFileDestination(attempt=uploaded):
                destination.attempt = uploaded
            case LocalFileDestination() as destination, LocalFileDestination(staged=path):
                destination.staged = path
        if not self.inner.writes_parts:
            serializer.scratch.delete([stored.name for stored in partitions])

    @override
    def scan(self) -> pl.LazyFrame:
        return self.inner.scan()


def _encode_to_scratch(
    serializer: Serializer,
    encode: Callable[[int, pl.DataFrame], EncodedPartition],
    index: int,
    rows: pl.DataFrame,
) -> StoredPickle:
    data = pickle.dumps(encode(index, rows), pickle.HIGHEST_PROTOCOL)
    return serializer.write_pickle(data, SPILL_SUFFIX)


def _write_attempt(
    serializer: Serializer, writer: TableWriter, schema: Schema, partitions: Sequence[Any]
) -> TableWriter:
    """Stage the output under a new name, since a lost worker may still run an earlier attempt."""
    attempt = copy.copy(writer)
    attempt.destination = destination = copy.copy(writer.destination)
    if isinstance(destination, LocalFileDestination):
        destination.staged = destination.staged.with_name(uuid.uuid4().hex)
        attempt.write(schema, _iter_encoded_partitions(serializer, partitions))
    elif isinstance(destination, RemoteFileDestination):
        with ScratchDirectory() as get_directory:
            destination.staged = get_directory() / "output"
            attempt.write(schema, _iter_encoded_partitions(serializer, partitions))
            destination.upload_attempt()
    else:
        attempt.write(schema, partitions)
    return attempt


def _iter_encoded_partitions(
    serializer: Serializer, partitions: Sequence[StoredPickle]
) -> Iterator[EncodedPartition]:
    pickles = map_in_threads(serializer.read_pickle, partitions, _READ_AHEAD_THREAD_COUNT)
    return map(pickle.loads, pickles)
