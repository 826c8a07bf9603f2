"""Dictionary-encodes integers and rounded floats of a narrow range by their offset in it.

This takes a fraction of the time of hashing, and the sorted dictionary compresses better.
"""

import numpy as np
import polars as pl

from fastprep.core.dictionary import DictionaryArray

_SAMPLE_SIZE = 128
_MAX_DECIMAL_PLACES = 6
_MAX_RANGE_PER_VALUE = 2
_MAX_SPARSE_DICTIONARY_SIZE = 256
_NEGATIVE_ZERO_BITS = 1 << 63


def encode_by_offset(values: np.ndarray, max_size: int) -> DictionaryArray | None:
    """Return None if the range of `values` is wide, or they need over `max_size` entries."""
    if values.dtype == np.float64:
        with np.errstate(over="ignore", invalid="ignore"):
            return _encode_floats(values, max_size)
    if values.dtype.kind == "f" or (bounds := _find_narrow_range(values)) is None:
        return None
    minimum, size = bounds
    offsets = (values - minimum).view(f"u{values.itemsize}")  # A signed difference may wrap.
    if size <= min(_MAX_SPARSE_DICTIONARY_SIZE, max_size):
        # Up to one byte per code, entries that no row uses cost less than removing them.
        entries, codes = np.arange(size), offsets.astype(np.uint8, copy=False)
    else:
        entries, codes = _remove_unused(offsets.astype(np.intp), size)
    if len(entries) > max_size:
        return None
    return DictionaryArray(pl.Series(entries.astype(values.dtype) + minimum), codes)


def _encode_floats(values: np.ndarray, max_size: int) -> DictionaryArray | None:
    sample = values[:: len(values) // _SAMPLE_SIZE + 1]
    scales = (10.0**places for places in range(_MAX_DECIMAL_PLACES + 1))
    scale = next(
        (scale for scale in scales if (np.rint(sample * scale) / scale == sample).all()), 0
    )
    if not scale or not np.ptp(sample) * scale < _MAX_RANGE_PER_VALUE * len(values):
        return None
    scaled = values * scale
    np.rint(scaled, out=scaled)
    minimum = scaled.min()
    if not (span := scaled.max() - minimum) < _MAX_RANGE_PER_VALUE * len(values):  # Also for NaN
        return None
    scaled -= minimum
    offsets, negative_zero_offset = scaled.astype(np.intp), int(span) + 1
    offsets[values.view(np.uint64) == _NEGATIVE_ZERO_BITS] = negative_zero_offset
    entries, codes = _remove_unused(offsets, negative_zero_offset + 1)
    if len(entries) > max_size:
        return None
    dictionary = np.where(entries == negative_zero_offset, -0.0, (entries + minimum) / scale)
    is_exact = np.array_equal(dictionary.view(np.uint64).take(codes), values.view(np.uint64))
    return DictionaryArray(pl.Series(dictionary), codes) if is_exact else None


def _find_narrow_range(values: np.ndarray) -> tuple[np.integer, int] | None:
    """Return the minimum of the integers `values` and the size of their range, if it is narrow."""
    for checked in (values[:: len(values) // _SAMPLE_SIZE + 1], values):
        minimum = checked.min()
        # A range as long as the column is likely a key, whose values are distinct.
        if (size := int(checked.max()) - int(minimum) + 1) > len(values) // 2:
            return None
    return minimum, size


def _remove_unused(offsets: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `offsets`, which are below `size`, and each one's index among them."""
    is_used = np.zeros(size, bool)
    is_used[offsets] = True
    entries = np.flatnonzero(is_used)
    codes = np.empty(size, np.min_scalar_type(len(entries)))
    codes[entries] = np.arange(len(entries))
    return entries, codes.take(offsets)
