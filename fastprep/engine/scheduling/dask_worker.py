"""The code that runs on a Dask worker. Polars is imported lazily, after its thread limit is set."""

import functools
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Sequence
from compression import zstd
from dataclasses import field
from typing import Any, NamedTuple

lazy import cloudpickle
lazy import polars as pl
lazy from distributed import get_worker

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.scheduling.dask_serialization import Serializer, StoredPickle
from fastprep.errors import FastprepError, MachineError, UsageError
from fastprep.messages import Option
from fastprep.version import __version__
lazy from fastprep.core.frames import consume_list
lazy from fastprep.engine.memory.remote_store import (
    RemoteSlice,
    coalesce_reads,
    create_spill_target,
)
lazy from fastprep.engine.memory.store import PartitionStore
lazy from fastprep.engine.memory.system import get_available_memory

STORE_REFERENCE = "store"
"""The persistent id of the run's `PartitionStore`."""
_MAX_MESSAGE_BYTES = 1 << 18
_thread_state = threading.local()


@frozen_dataclass
class WorkerContext:
    """The state of a run, which each Dask task carries. Equal contexts share loaded tasks."""

    software: tuple[str, int]
    """The client's `get_software_versions`."""
    secret_count: int
    serializer: Serializer = field(compare=False)
    buffer_bytes: int = 0
    """How much of the next items' input a task may read ahead."""


class ItemResult(NamedTuple):
    value: Any
    spilled_bytes: int = 0
    error: BaseException | None = None


@frozen_dataclass
class WorkerResources:
    threads: int
    memory: int
    """The bytes that the engine may use."""


@functools.cache
def get_software_versions() -> tuple[str, int]:
    """Return the versions, and a probe hash that must be equal in every process."""
    probe = pl.DataFrame({"number": [1], "real": [0.5], "text": ["fastprep"]})
    return f"fastprep {__version__} and Polars {pl.__version__}", probe.hash_rows().item()


def register_worker(context: WorkerContext, dask_worker: Any) -> WorkerResources | FastprepError:
    """Validate and configure a worker. Return its resources, or the validation error."""
    try:
        _validate_software(context, dask_worker)
        _validate_scratch(context, dask_worker)
    except FastprepError as error:
        return error
    limit = dask_worker.memory_manager.memory_limit
    # Dask pauses a worker at 80% of its limit.
    memory = int(0.7 * limit) if limit else get_available_memory() // 2
    return WorkerResources(dask_worker.state.nthreads, memory)


def find_missing_path(paths: Sequence[str]) -> str | None:
    return next((path for path in paths if not os.path.exists(path)), None)


def run_items(
    compressed_items: bytes, context: WorkerContext, task: StoredPickle
) -> list[bytes | StoredPickle]:
    """Run `task` on each item until one fails. Return a payload per item for `load_result`.

    Errors are returned, since Dask would log a task that raises along with its arguments.
    """
    payloads: list[bytes | StoredPickle] = []
    serializer = context.serializer
    try:
        _validate_software(context, get_worker())  # It may have joined during the run.
        if not serializer.scratch.has_file(task.name):
            _validate_scratch(context, get_worker())
            raise MachineError("The task was canceled.", code="task_canceled")
        function, target = _load_task(context, task), create_spill_target(serializer.scratch)
        items = _load_items(context, pickle.loads(zstd.decompress(compressed_items)))
        for item in consume_list(items):
            _thread_state.store = store = PartitionStore(0, target, shares_memory=False)
            payload = serializer.dump_value(ItemResult(function(item), store.spilled_bytes))
            # A large payload stays out of the memory of the workers and the scheduler.
            is_large = len(payload) > _MAX_MESSAGE_BYTES
            payloads.append(serializer.write_pickle(payload, ".result") if is_large else payload)
    except BaseException as error:  # A Polars panic is not an Exception.
        payloads.append(cloudpickle.dumps(ItemResult(None, error=_to_picklable_error(error))))
    return payloads


def _load_items(context: WorkerContext, items: Sequence[bytes]) -> list[object]:
    """Unpickle `items`, and coalesce their reads of the same exchange objects."""
    slices_by_item: list[list[RemoteSlice]] = []

    def resolve_reference(reference: object) -> object:
        if isinstance(reference, RemoteSlice):
            slices_by_item[-1].append(reference)
        return _resolve_reference(context, reference)

    loaded_items = []
    for item in items:
        slices_by_item.append([])
        loaded_items.append(context.serializer.load_value(item, resolve_reference))
    coalesce_reads(slices_by_item, context.buffer_bytes)
    return loaded_items


def load_result(serializer: Serializer, payload: bytes | StoredPickle) -> Any:
    """Return the `ItemResult` in a payload of `run_items`."""
    if isinstance(payload, bytes):
        return serializer.load_value(payload)
    data = serializer.read_pickle(payload)
    serializer.scratch.delete([payload.name])
    return serializer.load_value(data)


def clear_task_cache() -> None:
    _load_task.cache_clear()


def _validate_software(context: WorkerContext, worker: Any) -> None:
    if "POLARS_MAX_THREADS" not in os.environ:
        os.environ["POLARS_MAX_THREADS"] = str(worker.state.nthreads)
        if polars := sys.modules.get("polars"):  # Effective unless it has already run a query.
            polars.Config.reload_env_vars()
    if get_software_versions() != context.software:
        worker_software, client_software = get_software_versions()[0], context.software[0]
        raise UsageError(
            t"The worker {worker.address} has {worker_software}, and this process has "
            t"{client_software}. The two builds may hash rows differently. "
            t"Install the same versions everywhere.",
            code="worker_version_mismatch",
        )


def _validate_scratch(context: WorkerContext, worker: Any) -> None:
    scratch = context.serializer.scratch
    if not scratch.is_accessible():
        raise UsageError(
            t"The worker {worker.address} can't access the scratch directory "
            t"{scratch.location}. Set {Option('temp_dir')} to a prefix in an object store, or to a "
            t"directory that all workers mount at the same path and access as this user.",
            code="scratch_not_shared",
        )


class _ThreadLocalStore:
    """A proxy for the store of the current thread's item, which counts its own spilled bytes."""

    def __getattr__(self, name: str) -> Any:
        if not callable(value := getattr(_thread_state.store, name)):
            return value
        # Resolve on each call, because a cached task may hold a bound method across items.
        return lambda *args, **kwargs: getattr(_thread_state.store, name)(*args, **kwargs)


def _resolve_reference(context: WorkerContext, reference: object) -> object:
    if isinstance(reference, StoredPickle):
        return _load_task(context, reference)
    return _ThreadLocalStore() if reference == STORE_REFERENCE else reference


@functools.lru_cache(maxsize=4)
def _load_task(context: WorkerContext, task: StoredPickle) -> Any:
    data = context.serializer.read_pickle(task)
    return context.serializer.load_value(data, functools.partial(_resolve_reference, context))


def _to_picklable_error(error: BaseException) -> BaseException:
    if isinstance(error, OSError):
        error = MachineError(
            t"A worker failed: {error}. Check the shared storage, and run again.",
            code="worker_failed",
        )
    if not isinstance(error, FastprepError):
        error.add_note("On a worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
    try:
        return pickle.loads(cloudpickle.dumps(error))
    except Exception:
        is_panic = isinstance(error, pl.exceptions.PanicException)
        return pl.exceptions.ComputeError(str(error)) if is_panic else RuntimeError(repr(error))
