"""Select candidate pairs by multi-pass sorted neighborhood.

Each pass sorts the distinct rows by a blocking key and then by other columns, and pairs each row
with the next few. The number of pairs is therefore linear in the rows, however large a block is.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.linkage.encoding import (
    NULL_CODE,
    EncodedColumn,
    EncodedTable,
    are_signatures_similar,
)
from fastprep.linkage.parallel import map_batches

_MAX_PASS_COUNT = 18
_MAX_KEY_COUNT = 9
_MIN_WINDOW, _MAX_WINDOW = 3, 100
_PAIR_BUDGET = 1_500_000
"""The window is widened until the passes together visit this many pairs."""
_EXPLICIT_KEY_WINDOW = 20
_MIN_BATCH_SIZE, _BATCH_SIZE = 1 << 11, 1 << 16
_MAX_PAIRS_PER_ROW = 18
"""Limits the memory and time of scoring. Each pass keeps its most promising pairs."""
_SIMILAR_VALUE_BITS = 12
_DIFFERENT_VALUE_BITS = np.float32(3)


@frozen_dataclass
class Candidates:
    """Pairs of row indices, with `left < right`, in ascending order."""

    left: np.ndarray
    right: np.ndarray
    large_block_count: int
    """The number of blocks with too many rows for all of their pairs to be visited."""
    largest_block_size: int
    is_in_large_block: np.ndarray


def find_candidates(table: EncodedTable) -> Candidates:
    """Return the pairs to compare. With `table.blocking_keys`, each is equal in one of them."""
    blocking_keys = table.blocking_keys
    columns = sorted(table.columns, key=_estimate_information, reverse=True)[:_MAX_KEY_COUNT]
    keys = blocking_keys or list(_derive_keys(columns))
    passes = list(islice(_plan_passes(keys, columns), max(_MAX_PASS_COUNT, len(keys))))
    rows = table.distinct_rows
    min_window = _EXPLICIT_KEY_WINDOW if blocking_keys else _MIN_WINDOW
    window = min(max(_PAIR_BUDGET // max(len(passes) * len(rows), 1), min_window), _MAX_WINDOW)

    copies = np.flatnonzero(table.representatives != np.arange(table.row_count))
    pairs = np.sort(_pack_pairs(table.representatives[copies], copies))
    for sort_keys in passes:
        required_keys = [table.groups, sort_keys[0]] if blocking_keys else [table.groups]
        pairs = _run_pass(table, sort_keys, required_keys, window, len(passes), pairs)

    large_block_count = largest_block_size = 0
    is_in_large_block = np.zeros(table.row_count, bool)
    for key in keys:
        block_sizes, row_block_sizes = _count_block_rows(table, key)
        large_block_count += int((block_sizes > window + 1).sum())
        largest_block_size = max(largest_block_size, int(block_sizes.max(initial=0)))
        is_in_large_block[rows] |= row_block_sizes > window + 1
    return Candidates(
        left=(pairs >> 32).astype(np.int32),
        right=(pairs & 0xFFFFFFFF).astype(np.int32),
        large_block_count=large_block_count,
        largest_block_size=largest_block_size,
        is_in_large_block=is_in_large_block[table.representatives],
    )


def _estimate_information(column: EncodedColumn) -> float:
    """Return the bits of evidence that equal values give, times the number of values."""
    probability = column.collision_probability + 1 / (column.value_count + 1)
    return float(-np.log2(probability) * column.value_count)


def _derive_keys(columns: list[EncodedColumn]) -> Iterator[np.ndarray]:
    """Yield the columns' codes and, for few columns, keys that tolerate a different prefix."""
    for column in columns:
        yield column.codes
    if len(columns) > 4:
        return
    for column in columns:
        if column.is_text:
            yield _rank_values(column.dictionary.str.reverse())[column.codes]
        if column.has_tokens:
            yield _rank_values(_select_rarest_words(column.dictionary))[column.codes]


def _rank_values(values: pl.Series) -> np.ndarray:
    """Return dense ranks. The empty string, which every dictionary has, gets `NULL_CODE`."""
    return values.rank("dense").to_numpy().astype(np.int32) - 1


def _select_rarest_words(dictionary: pl.Series) -> pl.Series:
    """Return, for each value, its least frequent word that another value has too."""
    word = pl.col("word")
    words = dictionary.str.split(" ").list.head(8).to_frame("word").with_row_index("code")
    rarest = (
        words.explode("word")
        .with_columns(count=pl.len().over(word))
        .filter(pl.col("count") > 1)
        .sort("count", word)
        .unique("code", keep="first")
    )
    return pl.repeat("", len(dictionary), eager=True).scatter(rarest["code"], rarest["word"])


def _plan_passes(
    keys: list[np.ndarray], columns: list[EncodedColumn]
) -> Iterator[list[np.ndarray]]:
    """Yield the sort keys of each pass: a blocking key, then other columns in rotation."""
    for rotation in range(min(len(columns), 4)):
        for index, key in enumerate(keys):
            others = [column.codes for column in columns if column.codes is not key]
            if rotation < max(len(others), 1):
                # Columns of similar rank are often redundant, so start half of the list away.
                start = (index + len(others) // 2 + rotation) % max(len(others), 1)
                yield [key, *(others[start:] + others[:start])[:2]]


def _run_pass(
    table: EncodedTable,
    sort_keys: list[np.ndarray],
    required_keys: list[np.ndarray],
    window: int,
    pass_count: int,
    known_pairs: np.ndarray,
) -> np.ndarray:
    """Return `known_pairs` and the best new pairs of neighbors, packed and sorted."""
    rows = table.distinct_rows[sort_keys[0][table.distinct_rows] != NULL_CODE]
    rows = _sort_rows(rows, [table.groups, *sort_keys])

    def find_pairs(start: int) -> np.ndarray:
        batch = rows[start : start + _BATCH_SIZE + window]
        pairs, evidence = _pair_neighbors(table, batch, window, required_keys)
        is_new = ~_is_in_sorted(pairs, known_pairs)
        max_count = max(len(batch), _MIN_BATCH_SIZE) * _MAX_PAIRS_PER_ROW // pass_count
        return _select_best(pairs[is_new], evidence[is_new], max_count)

    new_pairs = map_batches(find_pairs, range(0, len(rows), _BATCH_SIZE), table.row_count)
    return _sort_distinct(np.concatenate([known_pairs, *new_pairs]))


def _sort_rows(rows: np.ndarray, sort_keys: list[np.ndarray]) -> np.ndarray:
    """Sort `rows` stably. Sorting packed integers key by key is far faster than `np.lexsort`."""
    positions = np.arange(len(rows))
    for key in reversed(sort_keys):
        if key.any():
            packed = np.sort(key[rows].astype(np.int64) << 32 | positions)
            rows = rows[packed & 0xFFFFFFFF]
    return rows


def _pair_neighbors(
    table: EncodedTable, rows: np.ndarray, window: int, required_keys: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the packed pairs within `window` of each other that may match, and their evidence.

    The evidence is an optimistic estimate from frequencies and signatures. It rejects most pairs
    at a small fraction of the cost of an edit distance.
    """
    offsets = range(1, min(window + 1, len(rows)))
    evidence = [np.zeros(len(rows) - offset, np.float32) for offset in offsets]
    for column in table.columns:
        codes = column.codes[rows]
        signatures, is_present = column.signatures[codes], codes != NULL_CODE
        counts = np.maximum(column.counts[codes] - 1, 1).astype(np.float32)
        equal_bits = np.log2(np.float32(column.value_count + 1) / counts) * is_present
        similar_bits = np.minimum(equal_bits, _SIMILAR_VALUE_BITS)
        for offset, bits in zip(offsets, evidence, strict=True):
            is_similar = are_signatures_similar(signatures[:-offset], signatures[offset:])
            is_equal = codes[:-offset] == codes[offset:]
            is_different = is_present[:-offset] & is_present[offset:] & ~(is_similar | is_equal)
            near_bits = np.minimum(similar_bits[:-offset], similar_bits[offset:]) * is_similar
            bits += np.maximum(equal_bits[offset:] * is_equal, near_bits)
            bits -= is_different * _DIFFERENT_VALUE_BITS
    min_bits = min(np.log2(len(table.distinct_rows)) - 2, _SIMILAR_VALUE_BITS * len(table.columns))
    sorted_keys = [key[rows] for key in required_keys]
    pairs, pair_bits = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
    for offset, bits in zip(offsets, evidence, strict=True):
        is_candidate = bits >= min_bits
        for key in sorted_keys:
            is_candidate &= key[:-offset] == key[offset:]
        indices = np.flatnonzero(is_candidate)
        pairs.append(_pack_pairs(rows[indices], rows[indices + offset]))
        pair_bits.append(bits[indices])
    return np.concatenate(pairs), np.concatenate(pair_bits)


def _select_best(pairs: np.ndarray, evidence: np.ndarray, max_count: int) -> np.ndarray:
    """Return the `max_count` pairs with the most evidence. Ties prefer closer neighbors."""
    if len(pairs) <= max_count:
        return pairs
    cutoff = np.partition(evidence, -max_count)[-max_count]
    return np.concatenate([pairs[evidence > cutoff], pairs[evidence == cutoff]])[:max_count]


def _pack_pairs(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.minimum(left, right).astype(np.int64) << 32 | np.maximum(left, right)


def _is_in_sorted(values: np.ndarray, sorted_values: np.ndarray) -> np.ndarray:
    if not len(sorted_values):
        return np.zeros(len(values), bool)
    return sorted_values.take(np.searchsorted(sorted_values, values), mode="clip") == values


def _sort_distinct(values: np.ndarray) -> np.ndarray:
    values.sort()
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]


def _count_block_rows(table: EncodedTable, key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the size of each block of `key`, and the size of the block of each distinct row."""
    codes = key[table.distinct_rows]
    blocks = table.groups[table.distinct_rows].astype(np.int64) << 32 | codes
    distinct, inverse, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    sizes[distinct & 0xFFFFFFFF == NULL_CODE] = 0
    return sizes, sizes[inverse]
