"""Sort 64-bit keys packed with their row indices in one integer, which beats sorting pairs."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from fastprep.core.dictionary import dictionary_encode

_MIN_PACKED_ROW_COUNT = 1 << 14
_MAX_STRING_CARDINALITY = 2**16 - 2
_INTEGER_TYPES = (
    pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64,
    pl.Date, pl.Datetime, pl.Duration, pl.Time, pl.Enum,
)  # fmt: skip
"""The types whose physical integers have the order of their values."""


def pack_row_indices(keys: np.ndarray, start: int, index_bits: int) -> np.ndarray:
    """Replace the low `index_bits` of each key by its row index, counted from `start`."""
    packed = keys & (1 << 64) - (1 << index_bits)
    packed |= np.arange(start, start + len(keys), dtype=np.uint64)
    return packed


def sort_into_runs(packed: np.ndarray, index_bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort in place. Return the positions whose key prefix is tied, and a mask of run starts."""
    packed.sort()
    equals_previous = np.zeros(len(packed) + 1, bool)
    np.less(packed[1:] ^ packed[:-1], 1 << index_bits, out=equals_previous[1:-1])
    tied = np.flatnonzero(equals_previous[:-1] | equals_previous[1:])
    return tied, ~equals_previous[tied]


def unpack_row_indices(packed: np.ndarray, index_bits: int) -> np.ndarray:
    return (packed & (1 << index_bits) - 1).view(np.int64)


def argsort_keys(keys: np.ndarray) -> np.ndarray:
    """Return the stable UInt32 argsort of `keys`. It is fast if their high bits differ.

    >>> argsort_keys(np.array([5, 2**63, 4, 5], np.uint64)).tolist()
    [2, 0, 3, 1]
    """
    index_bits = len(keys).bit_length()
    packed = pack_row_indices(keys, 0, index_bits)
    tied, _ = sort_into_runs(packed, index_bits)
    order = packed.astype(np.uint32)
    order &= (1 << index_bits) - 1
    tied_rows = order[tied]
    order[tied] = tied_rows[keys[tied_rows].argsort(kind="stable")]
    return order


def argsort_frame(keys: pl.DataFrame, descending: Sequence[bool]) -> pl.Series:
    """Return the stable UInt32 argsort by the columns of `keys`, with nulls last.

    >>> argsort_frame(pl.DataFrame({"key": [1, None, 2, 1]}), [True]).to_list()
    [2, 0, 3, 1]
    """
    if keys.height >= _MIN_PACKED_ROW_COUNT:
        order = _argsort_packed(keys.get_columns(), descending)
        if order is not None:
            return pl.Series(order)
    columns = {str(index): key for index, key in enumerate(keys)}
    order_by = pl.arg_sort_by(
        list(columns), descending=descending, nulls_last=True, maintain_order=True
    )
    return pl.DataFrame(columns).select(order_by).to_series()


def _argsort_packed(keys: Sequence[pl.Series], descending: Sequence[bool]) -> np.ndarray | None:
    """Sort the ranks of `keys`, packed into one integer. Return None if they exceed 64 bits."""
    row_count, key_bits = len(keys[0]), 0
    packed = np.zeros(row_count, np.uint64)
    for key, is_descending in zip(keys, descending, strict=True):
        if (ranked := _rank_values(key.alias(""), is_descending)) is None:
            return None
        ranks, rank_bits = ranked
        if (key_bits := key_bits + rank_bits) > 64:
            return None
        packed <<= rank_bits
        packed |= ranks
    index_bits = row_count.bit_length()
    if key_bits + index_bits > 64:
        return argsort_keys(packed << 64 - key_bits)
    packed <<= index_bits
    packed |= np.arange(row_count, dtype=np.uint32)
    packed.sort()
    order = packed.astype(np.uint32)
    order &= (1 << index_bits) - 1
    return order


def _rank_values(key: pl.Series, is_descending: bool) -> tuple[np.ndarray, int] | None:
    """Return unsigned integers in the order of `key`, and their bit count, if its type allows."""
    if key.dtype == pl.String:
        if (array := dictionary_encode(key, _MAX_STRING_CARDINALITY)) is None:
            return None
        order = array.dictionary.arg_sort(descending=is_descending, nulls_last=True).to_numpy()
        return order.argsort().astype(np.uint16).take(array.codes), (len(order) - 1).bit_length()
    if not isinstance(key.dtype, _INTEGER_TYPES) or key.null_count() == len(key):
        return None
    integers = key.cast(pl.UInt8) if key.dtype == pl.Boolean else key.to_physical()
    minimum, maximum = cast(int, integers.min()), cast(int, integers.max())
    if (max_rank := maximum - minimum + key.has_nulls()) >> 64:
        return None
    values = (integers.fill_null(minimum) if key.has_nulls() else integers).to_numpy()
    operands = (maximum, values) if is_descending else (values, minimum)
    # The difference may wrap around in the signed type, but not in the unsigned one.
    ranks = np.subtract(*operands).view(f"u{values.itemsize}")
    if key.has_nulls():
        ranks = np.where(key.is_null().to_numpy(), np.uint64(max_rank), ranks)
    return ranks, max_rank.bit_length()
