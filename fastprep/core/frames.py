"""Estimate the memory of frames, and filter and concatenate them without extra copies."""

from collections.abc import Iterable, Iterator
from itertools import islice

import polars as pl

from fastprep.core.dictionary import MAX_INLINE_STRING_BYTES
from fastprep.names import col

_SAMPLE_ROW_COUNT = 2048
WIDE_COLUMN_COUNT = 500
"""The column count above which per-column overhead is significant."""
COLUMN_BLOCK_WIDTH = 128
"""The columns of a wide table are stored and aggregated in blocks of this many."""
_COLUMN_OVERHEAD_BYTES = 1500
_SHORT_ROW_COUNT = 16_384
_MAX_NARROW_WIDTH = 32


def get_frame_size(frame: pl.DataFrame) -> int:
    """Return the bytes in memory, including the 16-byte string views that Polars omits."""
    string_column_count = sum(dtype == pl.String or dtype == pl.Binary for dtype in frame.dtypes)
    return int(frame.estimated_size()) + 16 * string_column_count * frame.height


def estimate_frame_size(frame: pl.DataFrame) -> int:
    """Extrapolate `get_frame_size` from a sample, to avoid summing all string lengths."""
    if frame.height <= 4 * _SAMPLE_ROW_COUNT:
        return get_frame_size(frame)
    starts = (0, frame.height // 2, frame.height - _SAMPLE_ROW_COUNT)
    sample_bytes = sum(get_frame_size(frame.slice(start, _SAMPLE_ROW_COUNT)) for start in starts)
    return sample_bytes * frame.height // (len(starts) * _SAMPLE_ROW_COUNT)


def estimate_column_overhead(frame: pl.DataFrame) -> int:
    """Return the fixed bytes of a wide frame's columns, which dominate if it has few rows."""
    return (
        _COLUMN_OVERHEAD_BYTES * frame.width
        if frame.width > WIDE_COLUMN_COUNT and frame.height
        else 0
    )


def is_short_and_wide(frame: pl.DataFrame) -> bool:
    """Return whether the fixed cost of each column outweighs the cost of its values."""
    return frame.width > WIDE_COLUMN_COUNT and frame.height < _SHORT_ROW_COUNT


def build_frame(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Build a frame from `columns`. Given a list, Polars would rename an empty column name."""
    return pl.DataFrame({column.name: column for column in columns})


def filter_frame(frame: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    """Filter by `mask`: per column on the calling thread if narrow, which is faster."""
    return (
        frame.filter(mask)
        if frame.width > _MAX_NARROW_WIDTH
        else build_frame(column.filter(mask) for column in frame)
    )


def gather_frame(frame: pl.DataFrame, indices: pl.Series) -> pl.DataFrame:
    """Return the rows at the UInt32 `indices`, gathered on the calling thread if narrow."""
    if not 0 < frame.width <= _MAX_NARROW_WIDTH:
        return frame[indices]
    return build_frame(column[indices] for column in frame)


def select_and_filter(
    frame: pl.DataFrame, names: Iterable[str], mask: pl.Series | None = None
) -> pl.DataFrame:
    """Select the columns `names` literally, and the rows where `mask` is true."""
    if not (names := list(names)):
        return pl.DataFrame(height=frame.height if mask is None else int(mask.sum()))
    if frame.columns != names:
        frame = frame[:, names]  # With one key, Polars would first try it as row indices.
    return frame if mask is None or mask.all() else filter_frame(frame, mask)


def concat_frames(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate vertically. Wide frames are rechunked in batches to limit chunk overhead."""
    frames, merged = iter(frames), []
    while batch := list(islice(frames, 6)):
        merged.append(pl.concat(batch, rechunk=batch[0].width > WIDE_COLUMN_COUNT))
    return pl.concat(merged, rechunk=False)


def compact_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """Copy long strings, so that `frame` no longer references its partition's string buffers."""
    string_names = [name for name, dtype in frame.schema.items() if dtype == pl.String]
    if not string_names or frame.is_empty():
        return frame
    max_lengths = frame.select_seq(col(name).str.len_bytes().max() for name in string_names).row(0)
    long_names = [
        name
        for name, size in zip(string_names, max_lengths, strict=True)
        if (size or 0) > MAX_INLINE_STRING_BYTES
    ]
    return frame.with_columns_seq(col(name) + "" for name in long_names) if long_names else frame


def consume_list[Item](items: list[Item]) -> Iterator[Item]:
    """Pop and yield each of `items`, so that the list does not keep them alive."""
    while items:
        yield items.pop(0)
