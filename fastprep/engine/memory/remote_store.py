"""Spill blocks to an object store: one object per block, or per set of slices of an exchange."""

import io
import uuid
from collections import defaultdict
from collections.abc import Buffer, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from pathlib import Path
from typing import override

import polars as pl

from fastprep.core.frames import COLUMN_BLOCK_WIDTH
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.shuffle import ByteRange, write_buckets
from fastprep.engine.memory.compaction import Encodings
from fastprep.engine.memory.store import (
    SPILL_SUFFIX,
    Block,
    DiskSpillTarget,
    SpillTarget,
    intern_column_names,
)
from fastprep.io.filesystem.shared_scratch import RemoteScratch, SharedScratch

_MIN_PROJECTED_BYTES = 1 << 20
"""A smaller block is read whole, since a request costs more than its unused columns."""


class _CoalescedRead:
    """Ranges of one object, which are all fetched by the first read of one of them."""

    def __init__(self, byte_ranges: Iterable[ByteRange]) -> None:
        self._pending_ranges = set(byte_ranges)
        self._buffers: dict[ByteRange, Buffer] = {}

    def read_range(self, scratch: RemoteScratch, name: str, byte_range: ByteRange) -> Buffer:
        if byte_range not in self._buffers:
            byte_ranges = sorted({byte_range, *self._pending_ranges})
            self._pending_ranges.clear()
            self._buffers |= zip(byte_ranges, scratch.read_ranges(name, byte_ranges), strict=True)
        return self._buffers.pop(byte_range)

    @override
    def __reduce__(self) -> tuple[object, ...]:
        return _CoalescedRead, ((),)


@dataclass(eq=False)
class RemoteBlock(Block):
    """Arrow IPC streams in the object `name`, each for `stream_width` consecutive columns."""

    scratch: RemoteScratch
    name: str
    row_count: int
    size: int
    columns: tuple[str, ...]
    stream_ranges: Sequence[ByteRange]
    stream_width: int
    encodings: Encodings = field(default_factory=dict)
    is_remote = True

    @override
    def load_encoded(self, columns: Collection[str] | None) -> pl.DataFrame:
        names = set(self.columns if columns is None else columns)
        byte_ranges = [
            byte_range
            for stream_names, byte_range in zip(
                batched(self.columns, self.stream_width, strict=False),
                self.stream_ranges,
                strict=True,
            )
            if not names.isdisjoint(stream_names)
        ]
        if not byte_ranges:
            return pl.DataFrame(height=self.row_count)
        frames = [pl.read_ipc_stream(bytes(data)) for data in self._read_ranges(byte_ranges)]
        return pl.concat(frames, how="horizontal", parallel=False)

    def _read_ranges(self, byte_ranges: Sequence[ByteRange]) -> Sequence[Buffer]:
        return self.scratch.read_ranges(self.name, byte_ranges)


class RemoteSlice(RemoteBlock):
    """One bucket of an exchange: a single stream, in an object that holds the other buckets."""

    coalesced_read: _CoalescedRead | None = None

    @override
    def _read_ranges(self, byte_ranges: Sequence[ByteRange]) -> Sequence[Buffer]:
        if self.coalesced_read is None:
            return super()._read_ranges(byte_ranges)
        return [self.coalesced_read.read_range(self.scratch, self.name, byte_ranges[0])]


def coalesce_reads(slices_by_item: Sequence[Sequence[RemoteSlice]], max_bytes: int) -> None:
    """Make consecutive items share a request to each object, buffering up to `max_bytes`."""
    groups: dict[tuple[int, str], list[RemoteSlice]] = defaultdict(list)
    group_index = group_bytes = 0
    for slices in slices_by_item:
        item_bytes = sum(block.stream_ranges[0][1] for block in slices)
        if (group_bytes := group_bytes + item_bytes) > max_bytes:
            group_index, group_bytes = group_index + 1, item_bytes
        for block in slices:
            groups[group_index, block.name].append(block)
    for blocks in groups.values():
        coalesced_read = _CoalescedRead(block.stream_ranges[0] for block in blocks)
        for block in blocks:
            block.coalesced_read = coalesced_read


@frozen_dataclass
class RemoteSpillTarget:
    """Implements `SpillTarget`."""

    scratch: RemoteScratch

    def write_frame(self, frame: pl.DataFrame, size: int, encodings: Encodings) -> RemoteBlock:
        names, file = intern_column_names(frame), io.BytesIO()
        if size < _MIN_PROJECTED_BYTES or not frame.height or not names:
            frame.write_ipc_stream(file, compression="lz4")
            stream_width, ranges = max(frame.width, 1), [(0, file.tell())] if names else []
        else:
            stream_width = -(-frame.width // COLUMN_BLOCK_WIDTH)
            streams = (
                frame[:, start : start + stream_width]
                for start in range(0, frame.width, stream_width)
            )
            ranges = list(write_buckets(file, streams, "lz4").values())
        name = self._write_object(file)
        return RemoteBlock(
            self.scratch, name, frame.height, size, names, ranges, stream_width, encodings
        )

    def write_slices(
        self, frames: Sequence[pl.DataFrame], sizes: Sequence[int]
    ) -> dict[int, RemoteSlice]:
        names, file = intern_column_names(frames[0]), io.BytesIO()
        byte_ranges = write_buckets(file, frames, "lz4")
        name = self._write_object(file)
        return {
            index: RemoteSlice(
                self.scratch, name, frames[index].height, sizes[index], names, [span], len(names)
            )
            for index, span in byte_ranges.items()
        }

    def delete_blocks(self, blocks: Sequence[Block | None]) -> None:
        self.scratch.delete({block.name for block in blocks if isinstance(block, RemoteBlock)})

    def delete_all(self) -> None:
        self.scratch.delete(
            [name for name in self.scratch.list_names() if name.endswith(SPILL_SUFFIX)]
        )

    def _write_object(self, file: io.BytesIO) -> str:
        name = f"{uuid.uuid4().hex}{SPILL_SUFFIX}"
        self.scratch.write(name, file.getvalue())
        return name


def create_spill_target(scratch: SharedScratch) -> SpillTarget:
    if isinstance(scratch, RemoteScratch):
        return RemoteSpillTarget(scratch)
    return DiskSpillTarget(partial(Path, scratch.location))
