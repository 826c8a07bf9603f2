"""Store blocks of rows between passes: in memory within the budget, and on disk beyond it."""

import os
import sys
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from itertools import batched
from pathlib import Path
from typing import ClassVar, Protocol, override

import polars as pl
lazy import pyarrow as pa

from fastprep.core.frames import (
    COLUMN_BLOCK_WIDTH,
    WIDE_COLUMN_COUNT,
    compact_frame,
    concat_frames,
    estimate_column_overhead,
    gather_frame,
    get_frame_size,
)
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.parallel import map_in_threads
from fastprep.core.shuffle import ByteRange, write_buckets
from fastprep.engine.memory.compaction import Encodings, compact_partition, decode_frame
from fastprep.io.filesystem.errors import translate_os_errors

SPILL_SUFFIX = ".spill"
_MAX_CONCURRENT_REQUESTS = 16
_MIN_MEMORY_MAP_BYTES = 1 << 19
_MIN_DICTIONARY_INPUT_BYTES = 1 << 25
_ZERO_COPY_TYPES = (
    pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.Float32,
    pl.Float64, pl.Boolean, pl.String, pl.Date, pl.Datetime,
)  # fmt: skip
_SPILL_ACTION = "writing scratch files (choose another directory with `temp_dir`)"


class Block(ABC):
    """A stored batch of rows."""

    row_count: int
    size: int
    """The size in bytes after loading."""
    columns: Sequence[str]
    encodings: Encodings
    is_remote: ClassVar[bool] = False

    @abstractmethod
    def load_encoded(self, columns: Collection[str] | None) -> pl.DataFrame:
        """Return the rows without decoding. Columns beyond `columns` may be included."""

    def load(
        self, columns: Collection[str] | None = None, row_indices: pl.Series | None = None
    ) -> pl.DataFrame:
        """Return the decoded rows, or only those at `row_indices`."""
        frame = self.load_encoded(columns)
        if row_indices is not None:
            frame = gather_frame(frame, row_indices.cast(pl.UInt32))
        return decode_frame(frame, self.encodings, columns)


class MemoryBlock(Block):
    """`reserved_bytes` counts against the cache budget. It is 0 for a slice of the input frame."""

    def __init__(
        self,
        frame: pl.DataFrame,
        size: int = 0,
        reserved_bytes: int = 0,
        encodings: Encodings | None = None,
    ) -> None:
        self.frame, self.row_count, self.size, self.reserved_bytes = (
            frame,
            frame.height,
            size,
            reserved_bytes,
        )
        self.columns, self.encodings = frame.columns, encodings or {}

    @override
    def load_encoded(self, columns: Collection[str] | None) -> pl.DataFrame:
        return self.frame


@frozen_dataclass(eq=False)
class DiskBlock(Block):
    """An Arrow IPC file, or the IPC stream at `byte_range` of a shared file."""

    path: str
    row_count: int
    size: int
    columns: tuple[str, ...]
    byte_range: tuple[int, int] | None = None
    encodings: Encodings = field(default_factory=dict)
    can_memory_map: bool = False

    @override
    def load_encoded(self, columns: Collection[str] | None) -> pl.DataFrame:
        indices = [
            index for index, name in enumerate(self.columns) if columns is None or name in columns
        ]
        with translate_os_errors("reading scratch files"):
            return self._read_columns(indices) if indices else pl.DataFrame(height=self.row_count)

    def _read_columns(self, indices: list[int]) -> pl.DataFrame:
        if self.byte_range is not None:
            with open(self.path, "rb") as file:
                file.seek(self.byte_range[0])
                return pl.read_ipc_stream(file.read(self.byte_range[1]))
        if not self.can_memory_map:
            scan = pl.scan_ipc(self.path, glob=False, hive_partitioning=False)
            return scan.select(pl.nth(indices)).collect()
        # `scan_ipc` would copy the columns and validate the UTF-8 of every string again.
        with pa.memory_map(self.path) as mapped:
            table = pa.ipc.open_file(mapped).read_all().select(indices)
        return pl.DataFrame(_ArrowStream(table))


@frozen_dataclass(eq=False)
class _WideDiskBlock(DiskBlock):
    """One IPC stream per `COLUMN_BLOCK_WIDTH` columns, so that a load parses only their schemas."""

    stream_ranges: Sequence[ByteRange] = ()

    @override
    def load_encoded(self, columns: Collection[str] | None) -> pl.DataFrame:
        names, frames = set(self.columns if columns is None else columns), []
        streams = zip(
            batched(self.columns, COLUMN_BLOCK_WIDTH, strict=False), self.stream_ranges, strict=True
        )
        with translate_os_errors("reading scratch files"), open(self.path, "rb") as file:
            for stream_names, (offset, length) in streams:
                if not names.isdisjoint(stream_names):
                    file.seek(offset)
                    frames.append(pl.read_ipc_stream(file.read(length)))
        if not frames:
            return pl.DataFrame(height=self.row_count)
        return pl.concat(frames, how="horizontal", parallel=False)


class _ArrowStream:
    """Expose only the C stream of `table`. Polars converts a `pa.Table` by importing pandas."""

    def __init__(self, table: pa.Table) -> None:  # A dataclass field would import pyarrow.
        self.table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)


def intern_column_names(frame: pl.DataFrame) -> tuple[str, ...]:
    return tuple(map(sys.intern, frame.columns))


@frozen_dataclass(eq=False)
class GeneratedBlock(Block):
    """Rows that are cheaper to regenerate than to store."""

    generate_rows: Callable[[], pl.DataFrame]
    row_count: int
    size: int = 0
    columns: tuple[str, ...] = ()
    encodings: Encodings = field(default_factory=dict)

    @override
    def load_encoded(self, columns: Collection[str] | None) -> pl.DataFrame:
        return self.generate_rows()


class SpillTarget(Protocol):
    """Writes the blocks that exceed the cache, each call under a new name."""

    def write_frame(self, frame: pl.DataFrame, size: int, encodings: Encodings) -> Block:
        """`size` is that of the rows after they are decoded with `encodings`."""

    def write_slices(
        self, frames: Sequence[pl.DataFrame], sizes: Sequence[int]
    ) -> Mapping[int, Block]:
        """Write one file, and return a block for each non-empty frame, by its index."""

    def delete_blocks(self, blocks: Sequence[Block | None]) -> None: ...

    def delete_all(self) -> None: ...


@frozen_dataclass
class DiskSpillTarget:
    get_directory: Callable[[], Path]

    def write_frame(self, frame: pl.DataFrame, size: int, encodings: Encodings) -> DiskBlock:
        path, names = self._allocate_path(), intern_column_names(frame)
        with translate_os_errors(_SPILL_ACTION), open(path, "wb") as file:
            if frame.width > WIDE_COLUMN_COUNT and frame.height:
                column_blocks = (
                    frame[list(block)] for block in batched(names, COLUMN_BLOCK_WIDTH, strict=False)
                )
                ranges = tuple(write_buckets(file, column_blocks).values())
                return _WideDiskBlock(
                    path, frame.height, size, names, encodings=encodings, stream_ranges=ranges
                )
            frame.write_ipc(file, record_batch_size=max(frame.height, 1))
            can_memory_map = os.fstat(file.fileno()).st_size > _MIN_MEMORY_MAP_BYTES and all(
                isinstance(dtype, _ZERO_COPY_TYPES) for dtype in frame.dtypes
            )
        return DiskBlock(path, frame.height, size, names, None, encodings, can_memory_map)

    def write_slices(
        self, frames: Sequence[pl.DataFrame], sizes: Sequence[int]
    ) -> dict[int, DiskBlock]:
        path, names = self._allocate_path(), intern_column_names(frames[0])
        with translate_os_errors(_SPILL_ACTION), open(path, "wb") as file:
            byte_ranges = write_buckets(file, frames)
        return {
            index: DiskBlock(path, frames[index].height, sizes[index], names, byte_range)
            for index, byte_range in byte_ranges.items()
        }

    def delete_blocks(self, blocks: Sequence[Block | None]) -> None:
        for path in {block.path for block in blocks if isinstance(block, DiskBlock)}:
            with suppress(OSError):  # Windows cannot delete a memory-mapped file.
                os.remove(path)

    def delete_all(self) -> None:
        for path in self.get_directory().glob(f"*{SPILL_SUFFIX}"):
            with suppress(OSError):
                path.unlink()

    def _allocate_path(self) -> str:
        return str(self.get_directory() / f"{uuid.uuid4().hex}{SPILL_SUFFIX}")


class PartitionStore:
    """Cache blocks up to `cache_bytes`, and spill the rest to `target`."""

    def __init__(self, cache_bytes: int, target: SpillTarget, shares_memory: bool = True) -> None:
        self.shares_memory = shares_memory
        self._cache_bytes = cache_bytes
        self._target = target
        self._cached_bytes = 0
        self._lock = threading.Lock()
        self.spilled_bytes = 0

    def put(self, frame: pl.DataFrame) -> Block:
        """Store computed rows, or rows selected from a partition."""
        size = get_frame_size(frame)
        if self._reserve_bytes(reserved_bytes := size + estimate_column_overhead(frame), 1):
            return MemoryBlock(compact_frame(frame), size, reserved_bytes)
        self.add_spilled_bytes(size)
        return self._target.write_frame(frame, size, {})

    def put_source(self, frame: pl.DataFrame, total_bytes: int | None) -> Block:
        """Compact and store a partition of a source of about `total_bytes`."""
        block = _compact_source(frame, total_bytes)
        if self._reserve_bytes(block.reserved_bytes, self._get_source_fraction(total_bytes)):
            return block
        self.add_spilled_bytes(block.reserved_bytes)
        return self._target.write_frame(block.frame, block.size, block.encodings)

    def cache_source(self, frame: pl.DataFrame, total_bytes: int | None) -> Block | None:
        """As `put_source`, but return None instead of spilling."""
        if not (max_fraction := self._get_source_fraction(total_bytes)):
            return None
        block = _compact_source(frame, total_bytes)
        return block if self._reserve_bytes(block.reserved_bytes, max_fraction) else None

    def _get_source_fraction(self, total_bytes: int | None) -> float:
        """Leave part of the cache for later passes, or all of it if the source is far larger."""
        return 0.8 if (total_bytes or 0) < 4 * self._cache_bytes else 0

    def put_slices(self, frames: Sequence[pl.DataFrame]) -> list[Block | None]:
        """Store slices of one frame, in one file if they spill. An empty slice gives None."""
        row_count = sum(frame.height for frame in frames)
        total_bytes = sum(get_frame_size(frame) for frame in frames if frame.height)
        sizes = [total_bytes * frame.height // max(row_count, 1) for frame in frames]
        if self._reserve_bytes(sum(sizes), 1):
            pairs = zip(frames, sizes, strict=True)
            return [
                MemoryBlock(frame, size, size) if frame.height else None for frame, size in pairs
            ]
        self.add_spilled_bytes(total_bytes)
        blocks = self._target.write_slices(frames, sizes) if row_count else {}
        return [blocks.get(index) for index in range(len(frames))]

    def discard(self, blocks: Iterable[Block | None]) -> None:
        """Free `blocks`. Those from one `put_slices` share a file, so discard them together."""
        blocks = list(blocks)
        with self._lock:
            for block in blocks:
                if isinstance(block, MemoryBlock) and block.reserved_bytes:
                    self._cached_bytes -= block.reserved_bytes
                    block.reserved_bytes = 0
                    del block.frame
        self._target.delete_blocks(blocks)

    def clear(self) -> None:
        """Reset the cache and delete the spill files. No block may still be in use."""
        with self._lock:
            self._cached_bytes = 0
        if self.spilled_bytes:
            self._target.delete_all()

    def has_capacity(self, size: int) -> bool:
        return self._cached_bytes + size <= self._cache_bytes

    def _reserve_bytes(self, size: int, max_fraction: float) -> bool:
        with self._lock:
            has_capacity = (
                size == 0 or self._cached_bytes + size <= self._cache_bytes * max_fraction
            )
            self._cached_bytes += size if has_capacity else 0
            return has_capacity

    def add_spilled_bytes(self, size: int) -> None:
        with self._lock:
            self.spilled_bytes += size


def _compact_source(frame: pl.DataFrame, total_bytes: int | None) -> MemoryBlock:
    """Return the compacted `frame` as a block whose `reserved_bytes` are not yet reserved."""
    encode_strings = total_bytes is None or total_bytes > _MIN_DICTIONARY_INPUT_BYTES
    compacted, encodings = compact_partition(frame, encode_strings)
    compacted_bytes = get_frame_size(compacted) + estimate_column_overhead(compacted)
    return MemoryBlock(compacted, get_frame_size(frame), compacted_bytes, encodings)


def iter_loaded_blocks(
    blocks: Iterable[Block | None], columns: Collection[str] | None = None
) -> Iterator[pl.DataFrame]:
    """Load `blocks` in order. Requests to an object store overlap, to hide their latency."""
    stored = [block for block in blocks if block is not None]
    if any(block.is_remote for block in stored):
        return map_in_threads(lambda block: block.load(columns), stored, _MAX_CONCURRENT_REQUESTS)
    return (block.load(columns) for block in stored)


def load_blocks(blocks: Iterable[Block | None]) -> pl.DataFrame:
    return concat_frames(iter_loaded_blocks(blocks))
