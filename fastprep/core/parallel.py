"""The thread pool, the bounded parallel map and the thread count that every layer shares."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar
from itertools import chain, islice

import polars as pl

from fastprep.core.frames import consume_list

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def get_core_count() -> int:
    """Return the usable cores, honoring CPU affinity, cgroup quotas and POLARS_MAX_THREADS."""
    return pl.thread_pool_size()


def get_thread_count() -> int:
    """Return the thread count set by `limit_threads`, or else the core count."""
    return _thread_limit.get() or get_core_count()


@contextmanager
def limit_threads(thread_count: int | None) -> Iterator[None]:
    """Set `get_thread_count` for this block and for the tasks of pools created in it."""
    previous = _thread_limit.get()
    _thread_limit.set(thread_count or previous)
    try:
        yield
    finally:
        # Not `reset`, which fails if a generator that holds this block resumes on another thread.
        _thread_limit.set(previous)


class ThreadPool:
    """A pool of `thread_count` threads, by default `get_thread_count()`."""

    def __init__(self, thread_count: int | None = None) -> None:
        self._start_executor(thread_count or get_thread_count())

    def resize(self, thread_count: int) -> None:
        """Wait for the submitted tasks, and run later ones on `thread_count` threads."""
        self._executor.shutdown()
        self._start_executor(thread_count)

    def _start_executor(self, thread_count: int) -> None:
        self._thread_count = thread_count
        self._executor = ThreadPoolExecutor(
            thread_count, "fastprep", _thread_limit.set, (_thread_limit.get(),)
        )

    def map[Item, Output](
        self, task: Callable[[Item], Output], items: Iterable[Item]
    ) -> Iterator[Output]:
        """Lazily yield `task(item)` in order, with at most two pending tasks per thread.

        A single item runs on the calling thread.
        """
        items = iter(items)
        head = list(islice(items, 2))
        if len(head) < 2:
            yield from map(task, head)
            return
        # `Executor.map` submits one task beyond `buffersize` before it waits for a result.
        yield from self._executor.map(
            task, chain(consume_list(head), items), buffersize=2 * self._thread_count - 1
        )

    def close(self) -> None:
        """Cancel pending tasks and wait for running ones."""
        self._executor.shutdown(cancel_futures=True)


def map_in_threads[Item, Output](
    task: Callable[[Item], Output], items: Iterable[Item], thread_count: int | None = None
) -> Iterator[Output]:
    """Run `ThreadPool.map` on a temporary pool, which closes when the iterator does."""
    with closing(ThreadPool(thread_count)) as pool:
        yield from pool.map(task, items)
