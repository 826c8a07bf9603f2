"""Run the tasks of each pass on a scheduler, and record the passes."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from fastprep.core.parallel import ThreadPool
from fastprep.engine.memory.budget import Budget
from fastprep.engine.memory.store import Block, PartitionStore
from fastprep.io.source import ScanTask, SplitPlanner


class Scheduler(Protocol):
    def map[Item, Output](
        self, task: Callable[[Item], Output], items: Iterable[Item]
    ) -> Iterator[Output]:
        """Yield results in order, with a bounded number of pending tasks. A task may be retried."""

    def close(self) -> None:
        """Cancel pending tasks and wait for running ones."""


class SerialScheduler:
    """Run one task at a time, on the calling thread."""

    def map[Item, Output](
        self, task: Callable[[Item], Output], items: Iterable[Item]
    ) -> Iterator[Output]:
        return map(task, items)

    def close(self) -> None:
        pass


@dataclass
class Progress:
    """The state of one pass."""

    number: int
    name: str
    rows: int = 0
    share: float | None = None
    """The completed fraction, from 0 to 1, or None if it is unknown."""
    seconds: float = 0.0
    finished: bool = False


class Runner:
    """The budget, partition store, scheduler and pass log of one run."""

    def __init__(
        self,
        budget: Budget,
        store: PartitionStore,
        scheduler: Scheduler,
        on_progress: Callable[[Progress], None] | None = None,
        plan_splits: SplitPlanner | None = None,
    ) -> None:
        self.budget = budget
        self.store = store
        self.scheduler = scheduler
        self.plan_splits = plan_splits
        self.passes: list[Progress] = []
        self.source_reads = 0
        self._on_progress = on_progress or (lambda progress: None)
        self._current: Progress | None = None

    def map[Item, Output](
        self, task: Callable[[Item], Output], items: Iterable[Item]
    ) -> Iterator[Output]:
        return self.scheduler.map(task, items)

    def adapt_to_columns(self, column_count: int) -> None:
        """Lower the count of local threads, if `column_count` columns need more memory in each."""
        if not isinstance(self.scheduler, ThreadPool):
            return
        budget = self.budget.adapt_to_columns(column_count)
        if budget is self.budget:
            return
        self.budget = budget
        if budget.threads > 1:
            self.scheduler.resize(budget.threads)
        else:
            self.scheduler = SerialScheduler()  # A pool would keep one more result in memory.

    @contextmanager
    def track_pass(self, name: str) -> Iterator[None]:
        """Record a pass named `name`. A nested call is counted as part of the outer pass."""
        if self._current is not None:
            yield
            return
        self._current = progress = Progress(len(self.passes) + 1, name)
        self.passes.append(progress)
        self._on_progress(progress)
        start_time = time.perf_counter()
        try:
            yield
        finally:
            self._current = None
            progress.seconds = time.perf_counter() - start_time
        progress.share, progress.finished = 1, True
        self._on_progress(progress)

    def report_progress(self, row_count: int, fraction: float | None) -> None:
        if self._current is not None:
            self._current.rows, self._current.share = row_count, fraction
            self._on_progress(self._current)


def batch_by_size[Sized: ScanTask | Block](
    items: Iterable[Sized], size: int
) -> Iterator[list[Sized]]:
    """Group consecutive items into batches of about `size` bytes. Yield at least one batch."""
    batch: list[Sized] = []
    batch_bytes = 0
    for item in items:
        if batch and batch_bytes + item.size > size:
            yield batch
            batch, batch_bytes = [], 0
        batch.append(item)
        batch_bytes += item.size
    yield batch
