"""Divide a run's `memory` limit among partitions, buckets, the cache and results."""

import re
import time
from dataclasses import replace
from functools import lru_cache

import polars as pl

from fastprep.core.frames import WIDE_COLUMN_COUNT
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.parallel import get_core_count
from fastprep.engine.memory.system import get_available_memory
from fastprep.errors import UsageError
from fastprep.messages import Option

MB = 1 << 20
_LIBRARY_BYTES = 230 * MB  # Python, Polars, NumPy and pyarrow, loaded and warm
_SPARE_THREAD_MIN_BYTES = 4096 * MB
_MIN_MEMORY_BYTES = 300_000_000
_MAX_PARTITION_BYTES = 36 * MB
_MIN_PARALLEL_PARTITION_BYTES = 8 * MB  # Smaller partitions make row groups that compress worse.
_MIN_WIDE_ROW_COUNT = 8192  # Enough rows to amortize the fixed cost of each column in a task.
_PARTITION_COPIES = 12  # Text, parsed rows, results and allocator slack, for each thread
_ROW_OVERHEAD_BYTES = 40
_COLUMN_OVERHEAD_BYTES = 24_000
_BUCKET_COPIES = 7  # A sort or a grouping needs several times its input


@frozen_dataclass
class Budget:
    """The memory limits of a run, in bytes, and its thread count."""

    partition_bytes: int
    bucket_bytes: int
    """The largest input that one task may sort or group."""
    cache_bytes: int
    """The total size of the blocks kept in memory between passes. The rest is spilled."""
    result_bytes: int
    """The largest result that a statistic may return."""
    threads: int
    row_cost: int = 0
    """The minimum bytes per row in a hash table or a sort."""

    def adapt_to_columns(self, column_count: int) -> Budget:
        """Return a budget with fewer, larger tasks, or this one if `column_count` columns fit it.

        The per-column plans and footers of a task may take up to half of its memory.
        """
        task_bytes = self.bucket_bytes * _BUCKET_COPIES
        required_bytes = 2 * column_count * _COLUMN_OVERHEAD_BYTES
        if column_count <= WIDE_COLUMN_COUNT or required_bytes <= task_bytes:
            return self
        threads = max(self.threads * task_bytes // required_bytes, 1)
        # Half of the freed memory enlarges the tasks, and half is left for the overhead.
        growth = (1 + self.threads / threads) / 2
        return replace(
            self,
            partition_bytes=min(int(self.partition_bytes * growth), _MAX_PARTITION_BYTES),
            bucket_bytes=int(self.bucket_bytes * growth),
            threads=threads,
        )

    def get_partition_bytes(
        self, schema: pl.Schema, resident_bytes: int = 0, source_bytes: int | None = None
    ) -> int:
        """Return the partition size for `schema`.

        `resident_bytes` is the size of an in-memory input, which needs no parsing and is read by
        column, so that its partitions are larger. `source_bytes` is the size of any input, if
        known. Partitions shrink so that it has one for each thread.
        """
        row_bytes = sum(24 if dtype == pl.String else 8 for dtype in schema.values())
        size = max(self.partition_bytes * row_bytes // max(row_bytes, self.row_cost, 1), 1)
        if self.partition_bytes >= _MAX_PARTITION_BYTES:  # Memory is ample.
            # Four partitions per thread, slightly enlarged to avoid a tiny last partition.
            coarse_bytes = resident_bytes // (4 * self.threads) * 33 // 32
            if len(schema) > WIDE_COLUMN_COUNT:
                coarse_bytes = max(coarse_bytes, row_bytes * _MIN_WIDE_ROW_COUNT)
            size = max(size, min(coarse_bytes, self.bucket_bytes // 2))
        if source_bytes is None:
            return size
        bytes_per_thread = source_bytes // self.threads * 33 // 32
        return min(size, max(bytes_per_thread, _MIN_PARALLEL_PARTITION_BYTES))

    @classmethod
    def from_memory(cls, memory: int | str | Budget | None, threads: int | None = None) -> Budget:
        """Derive a budget from `memory` (default: half of free memory) and `threads`.

        The thread count is lowered if a thread would have less than 64 MiB.
        """
        if isinstance(memory, Budget):
            return memory
        total_bytes = (
            max(_get_cached_available_memory(int(time.monotonic())) // 2, _MIN_MEMORY_BYTES)
            if memory is None
            else parse_size(memory)
        )
        if total_bytes < _MIN_MEMORY_BYTES:
            raise UsageError(
                t"{Option('memory', memory)} is too little to run in. Give at least 300MB.",
                code="memory_too_small",
            )
        usable_bytes = total_bytes - _LIBRARY_BYTES
        if not threads:
            # With spare memory, an extra thread uses a core while others wait for the GIL.
            # POLARS_MAX_THREADS=1 asks for a single core, so it gets no extra thread.
            core_count = get_core_count()
            threads = (
                core_count + 1
                if core_count > 1 and usable_bytes > _SPARE_THREAD_MIN_BYTES
                else core_count
            )
        threads = max(min(threads, usable_bytes // (64 * MB)), 1)
        thread_bytes = usable_bytes // 2 // threads
        partition_bytes = min(thread_bytes // _PARTITION_COPIES, _MAX_PARTITION_BYTES)
        bucket_bytes = thread_bytes // _BUCKET_COPIES
        return cls(
            partition_bytes,
            bucket_bytes,
            usable_bytes // 3,
            usable_bytes // 2,
            threads,
            _ROW_OVERHEAD_BYTES,
        )


def parse_size(size: int | str) -> int:
    """Parse a byte count, or a string such as `2GB` or `1.5 GiB`, into bytes.

    >>> parse_size("600MB"), parse_size("1 GiB")
    (600000000, 1073741824)
    """
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i)?)?b?\s*", str(size).lower())
    if not match:
        raise UsageError(
            t"{Option('memory', size)} is not a size. Write it like 2GB or 512MiB.",
            code="invalid_size",
        )
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** (" kmgt".index(prefix or " ")))


@lru_cache(maxsize=1)
def _get_cached_available_memory(second: int) -> int:
    """Cache the value per `second`, because the query takes as long as a small job."""
    return get_available_memory()
