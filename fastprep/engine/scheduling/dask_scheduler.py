"""Run the engine's tasks on Dask. Partitions stay in scratch storage that all workers share."""

import pickle
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from compression import zstd
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

from fastprep import ops
from fastprep.engine.memory.budget import MB, Budget, parse_size
from fastprep.engine.memory.remote_store import RemoteSlice, create_spill_target
from fastprep.engine.memory.store import PartitionStore
from fastprep.engine.scheduling import dask_worker
from fastprep.engine.scheduling.dask_serialization import Serializer, StoredPickle
from fastprep.errors import FastprepError, MachineError, UsageError, import_extra
from fastprep.io.filesystem.files import InputFile, LocalFile
from fastprep.io.filesystem.object_store import ObjectStore
from fastprep.io.filesystem.shared_scratch import RemoteScratch
from fastprep.messages import Option

distributed = import_extra("distributed", "dask")

WORKER_TIMEOUT_SECONDS = 60.0
"""How long a run waits for a cluster that has no worker."""
# A Dask task's overhead equals a cheap pass over a partition, so each task takes several items.
_ITEMS_PER_TASK, _TASKS_PER_THREAD = 6, 2
_MAX_BATCH_BYTES = 8 * MB
_MAX_ATTEMPT_COUNT = 3
"""For a task that could not reach the object store, as when its worker was briefly offline."""


class DaskScheduler:
    """A `Scheduler` on a Dask `Client`, or on an address or cluster to connect to."""

    def __init__(
        self, cluster: Any, memory: int | str | Budget | None, serializer: Serializer
    ) -> None:
        self.serializer = serializer
        if isinstance(serializer.scratch, RemoteScratch):
            serializer.secrets.append(serializer.scratch.store)
        self._running: set[Any] = set()
        self._task_names: set[str] = set()
        self._has_run_tasks = False
        self._uploaded_files: dict[LocalFile, InputFile] = {}
        self._client = cluster if isinstance(cluster, distributed.Client) else _connect(cluster)
        self._owns_client = self._client is not cluster
        self._closed = False
        self.store = PartitionStore(0, create_spill_target(serializer.scratch), shares_memory=False)
        try:
            self.budget = compute_cluster_budget(memory, self._register_workers())
        except BaseException:
            self.close()
            raise

    def map[Item, Output](
        self, task: Callable[[Item], Output], items: Iterable[Item]
    ) -> Iterator[Output]:
        stored_task = self._store_task(task)
        stored_ops: dict[int, tuple[ops.Append, StoredPickle]] = {}
        pending: deque[tuple[Any, list[bytes]]] = deque()

        def get_reference(value: object) -> object:
            if isinstance(value, RemoteSlice):  # The worker coalesces the reads of those it sees.
                return value
            if not isinstance(value, ops.Append):
                return self._get_reference(value)
            # An `Append` op is large and shared by its partitions, so serialize it once.
            if id(value) not in stored_ops:
                stored_ops[id(value)] = value, self._store_task(value)
            return stored_ops[id(value)][1]

        try:
            task_count = _TASKS_PER_THREAD * self.budget.threads
            pickled_items = (self.serializer.dump_value(item, get_reference) for item in items)
            for batch in _batch_tasks(pickled_items, task_count):
                pending += zip(self._submit_batch(stored_task, batch), batch, strict=True)
                while len(pending) > task_count:
                    yield from self._iter_results(stored_task, *pending.popleft())
            while pending:
                yield from self._iter_results(stored_task, *pending.popleft())
        finally:
            self._cancel_tasks({stored_task.name})

    def share_file(self, file: LocalFile) -> None:
        """Let the workers read `file`, a temporary copy of an input on the client's disk."""
        if file not in self._uploaded_files:
            self._uploaded_files[file] = self.serializer.scratch.share_file(file)

    def validate_shared_paths(self, paths: Sequence[str], description: str) -> None:
        """Raise UsageError if one of `paths` does not exist on every worker."""
        with _translate_cluster_errors():
            missing_paths = self._client.run(dask_worker.find_missing_path, paths) if paths else {}
        for address, path in missing_paths.items():
            if path is not None:
                raise UsageError(
                    t"The worker {address} does not see {path}. Put {description} in an object "
                    t"store, or on storage that all workers mount at the same path.",
                    code="path_not_shared",
                )

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._cancel_tasks(set(self._task_names))
        # Dask cannot stop a running task, which may write to directories about to be removed.
        with suppress(FastprepError), _translate_cluster_errors():
            for future in self._running:
                future.exception(timeout=WORKER_TIMEOUT_SECONDS)
            if self._has_run_tasks:
                self._client.run(dask_worker.clear_task_cache, on_error="ignore")
        self._running.clear()
        if self._owns_client:
            self._client.close()

    def _register_workers(self) -> list[dask_worker.WorkerResources]:
        def get_version() -> str | None:  # Sent as code, since a worker may lack our modules.
            try:
                return __import__("fastprep").__version__
            except ImportError:
                return None

        with _translate_cluster_errors():
            self._wait_for_worker()
            client_version = get_version()
            for address, worker_version in self._client.run(get_version).items():
                if worker_version != client_version:
                    installed = f"fastprep {worker_version}" if worker_version else "no fastprep"
                    raise UsageError(
                        t"The worker {address} has {installed}, and this process has "
                        t"{client_version}. Install the same version everywhere.",
                        code="worker_version_mismatch",
                    )
            resources = list(
                self._client.run(dask_worker.register_worker, self._build_context(0)).values()
            )
        for resource in resources:
            if isinstance(resource, FastprepError):
                raise resource
        return resources

    def _wait_for_worker(self) -> None:
        deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
        while not self._client.nthreads():
            if time.monotonic() > deadline:
                raise MachineError(
                    t"The Dask cluster has had no worker for {WORKER_TIMEOUT_SECONDS:g} seconds. "
                    t"Start one with `dask worker ADDRESS`, and run again.",
                    code="no_workers",
                )
            time.sleep(0.1)

    def _get_reference(self, value: object) -> object:
        """Return the persistent id of `value`, or None to leave it to the serializer."""
        if isinstance(value, ObjectStore) and value not in self.serializer.secrets:
            self.serializer.secrets.append(value)
        if isinstance(value, LocalFile):
            return self._uploaded_files.get(value)
        return dask_worker.STORE_REFERENCE if value is self.store else None

    def _store_task(self, value: object) -> StoredPickle:
        """Pickle `value` to scratch, where it survives the loss of any worker."""
        data = self.serializer.dump_value(value, self._get_reference)
        stored_task = self.serializer.write_pickle(data, ".task")
        self._task_names.add(stored_task.name)
        self._has_run_tasks = True
        return stored_task

    def _cancel_tasks(self, names: set[str]) -> None:
        self.serializer.scratch.delete(names & self._task_names)
        self._task_names -= names

    def _build_context(self, buffer_bytes: int) -> dask_worker.WorkerContext:
        software, secret_count = dask_worker.get_software_versions(), len(self.serializer.secrets)
        return dask_worker.WorkerContext(software, secret_count, self.serializer, buffer_bytes)

    def _submit_batch(self, task: StoredPickle, batch: list[list[bytes]]) -> list[Any]:
        keys = [f"fastprep-{uuid.uuid4().hex}" for _ in batch]
        context = self._build_context(self.budget.bucket_bytes)
        # The items of a task repeat their column names and dictionaries.
        compressed_batch = [zstd.compress(pickle.dumps(items), 1) for items in batch]
        run = partial(dask_worker.run_items, context=context, task=task)
        with _translate_cluster_errors(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # The rows of a frame
            futures = self._client.map(run, compressed_batch, key=keys)
        self._running.update(futures)
        return futures

    def _iter_results(
        self, task: StoredPickle, future: Any, items: list[bytes], attempt_number: int = 1
    ) -> Iterator[Any]:
        with _translate_cluster_errors():
            while True:
                try:
                    payloads = future.result(timeout=WORKER_TIMEOUT_SECONDS / 6)
                    break
                except TimeoutError:
                    self._wait_for_worker()
        self._running.discard(future)
        future.release()  # Otherwise Dask would run the task again if its worker is lost.
        for index, payload in enumerate(payloads):
            result = dask_worker.load_result(self.serializer, payload)
            if result.error is None:
                self.store.add_spilled_bytes(result.spilled_bytes)
                yield result.value
                continue
            is_transient = getattr(result.error, "code", None) == "object_store_error"
            if not is_transient or attempt_number == _MAX_ATTEMPT_COUNT:
                raise result.error
            [retry] = self._submit_batch(task, [items[index:]])
            yield from self._iter_results(task, retry, items[index:], attempt_number + 1)


def _batch_tasks(items: Iterable[bytes], task_count: int) -> Iterator[list[list[bytes]]]:
    """Yield bounded batches of `items` in order, each split evenly into `task_count` or fewer."""

    def split_batch(batch: list[bytes]) -> list[list[bytes]]:
        offsets = sorted({len(batch) * index // task_count for index in range(task_count + 1)})
        return [batch[start:stop] for start, stop in pairwise(offsets)]

    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += len(item)
        if len(batch) == task_count * _ITEMS_PER_TASK or size > _MAX_BATCH_BYTES:
            yield split_batch(batch)
            batch, size = [], 0
    if batch:
        yield split_batch(batch)


def compute_cluster_budget(
    memory: int | str | Budget | None, workers: Sequence[dask_worker.WorkerResources]
) -> Budget:
    """Return a budget that fits the smallest worker. `memory` caps each worker and the client."""
    threads = sum(worker.threads for worker in workers)
    client_budget = replace(Budget.from_memory(memory), cache_bytes=0, threads=threads)
    if isinstance(memory, Budget):
        return client_budget
    partition_sizes, bucket_sizes = [], []
    for worker in set(workers):
        memory_bytes = worker.memory if memory is None else min(worker.memory, parse_size(memory))
        try:
            budget = Budget.from_memory(memory_bytes, worker.threads)
        except UsageError:
            raise UsageError(
                t"A worker has only {memory_bytes / MB:,.0f} MiB of usable memory. "
                t"Start the workers with a --memory-limit of 500MB or more.",
                code="worker_memory_too_small",
            ) from None
        # A worker runs all its threads, even where a local run would leave some idle.
        partition_sizes.append(budget.partition_bytes * budget.threads // worker.threads)
        bucket_sizes.append(budget.bucket_bytes * budget.threads // worker.threads)
    return replace(
        client_budget, partition_bytes=min(partition_sizes), bucket_bytes=min(bucket_sizes)
    )


def _connect(cluster: Any) -> Any:
    # Without an address, Dask would start a local cluster.
    is_address = isinstance(cluster, str) and cluster.strip()
    if not is_address and not hasattr(cluster, "scheduler_address"):
        raise UsageError(
            t"{Option('cluster')} cannot be {cluster!r}. Give a Dask Client or its address.",
            code="invalid_cluster",
        )
    try:
        return distributed.Client(cluster, set_as_default=False)
    except ValueError as error:
        raise UsageError(
            t"{cluster!r} is not the address of a Dask scheduler. Write it like tcp://HOST:8786.",
            code="invalid_cluster",
        ) from error
    except OSError as error:
        raise MachineError(
            t"No Dask scheduler answered at {cluster}. Check the address, and that it is running.",
            code="cluster_unreachable",
        ) from error


@contextmanager
def _translate_cluster_errors() -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker as error:
        raise MachineError(
            t"Several workers died on the same task, most likely out of memory. "
            t"Lower {Option('memory')} or give the workers more memory, and run again.",
            code="workers_killed",
        ) from error
    except (OSError, CancelledError, distributed.client.ClosedClientError) as error:
        raise MachineError(
            t"The connection to the Dask cluster was lost. Check its scheduler, and run again.",
            code="cluster_connection_lost",
        ) from error
