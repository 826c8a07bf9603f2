"""Encodes PLAIN Parquet column chunks of booleans, numbers, dates, datetimes and strings."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import polars as pl

from fastprep.io import parquet_footer as footer
from fastprep.io.write.formats.parquet_pages import (
    PLAIN,
    EncodedChunk,
    ZstdOptions,
    build_chunk,
    build_data_header,
    compress_page,
    encode_validity,
    to_stored_type,
)

_PAGE_BYTES = 2 << 20
_LENGTH_BYTES = 4
_MAX_SHORT_STRING_BYTES = 32
# The matches in numbers and short strings are short and near, so a hash table that fits the L1
# cache finds them. Long text needs a large one.
_WIDE_NUMBERS = ZstdOptions(-1, min_match=4, hash_log=12)
_NARROW_NUMBERS = ZstdOptions(1, min_match=4, hash_log=12)
_SHORT_STRINGS = ZstdOptions(1, min_match=5, hash_log=10)
_LONG_STRINGS = ZstdOptions(1, min_match=7, hash_log=16, window_log=21)


def encode_plain_chunk(name: str, values: pl.Series, is_valid: np.ndarray | None) -> EncodedChunk:
    """Encode the non-null `values` of a column. `is_valid` masks its rows, if any is null."""
    values = to_stored_type(values)
    row_count = len(values if is_valid is None else is_valid)
    boundaries, options = _plan_pages(values, is_valid)
    pages, value_offset = [], 0
    for start, stop in pairwise([*boundaries, row_count]):
        mask = None if is_valid is None else is_valid[start:stop]
        value_count = stop - start if mask is None else int(np.count_nonzero(mask))
        body = encode_plain_values(
            values.slice(value_offset, value_count), encode_validity(stop - start, mask)
        )
        pages.append(compress_page(build_data_header(stop - start, PLAIN), body, options))
        value_offset += value_count
    column, data = build_chunk(name, values, row_count, row_count - len(values), pages)
    if values.dtype.is_float():
        footer.set_nan_count(column.statistics, int(np.count_nonzero(np.isnan(values.to_numpy()))))
    return column, data


def encode_plain_values(values: pl.Series, prefix: bytes = b"") -> np.ndarray:
    """Return the bytes of `prefix` and then `values`, which have a stored type and no null."""
    head = np.frombuffer(prefix, np.uint8)
    if values.dtype == pl.Boolean:
        return np.concatenate([head, np.packbits(values.to_numpy(), bitorder="little")])
    if values.dtype != pl.String:
        return np.concatenate([head, values.to_numpy().view(np.uint8)])
    if values.is_empty():
        return head
    # The separator leaves a gap before each string, which is then overwritten with its length.
    joined = values.str.join("\0" * _LENGTH_BYTES).cast(pl.Binary).item()
    body = np.concatenate(
        [head, np.empty(_LENGTH_BYTES, np.uint8), np.frombuffer(joined, np.uint8)]
    )
    lengths = values.str.len_bytes().to_numpy()
    sizes = np.add(lengths, _LENGTH_BYTES, dtype=np.intp)
    offsets = sizes.cumsum()
    offsets -= sizes
    unaligned_count = len(body) - len(head) - _LENGTH_BYTES + 1
    np.ndarray(unaligned_count, "<u4", body, len(head), strides=1)[offsets] = lengths
    return body


def _plan_pages(
    values: pl.Series, is_valid: np.ndarray | None
) -> tuple[Iterable[int], ZstdOptions]:
    """Return the row offset of each page, and the compression options."""
    if values.dtype != pl.String:
        is_wide = isinstance(values.dtype, pl.Int64 | pl.UInt64 | pl.Float64)
        row_count = len(values if is_valid is None else is_valid)
        return range(0, row_count, _PAGE_BYTES // 8), _WIDE_NUMBERS if is_wide else _NARROW_NUMBERS
    text_bytes = int(values.estimated_size())
    is_short = text_bytes <= _MAX_SHORT_STRING_BYTES * len(values)
    options = _SHORT_STRINGS if is_short else _LONG_STRINGS
    if text_bytes + _LENGTH_BYTES * len(values) <= 2 * _PAGE_BYTES:
        return [0], options
    ends = np.add(values.str.len_bytes().to_numpy(), _LENGTH_BYTES, dtype=np.intp).cumsum()
    starts = np.unique(np.searchsorted(ends, np.arange(0, ends[-1], _PAGE_BYTES), "right"))[1:]
    row_starts = starts if is_valid is None else np.flatnonzero(is_valid)[starts]
    return [0, *row_starts.tolist()], options
