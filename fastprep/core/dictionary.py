"""Dictionary-encode a column, so that work is done once per distinct value.

Values are compared by their Arrow bit patterns in a vectorized NumPy hash table, which is several
times faster than casting to a Polars Categorical.
"""

import math
from functools import cache
from itertools import count

import numpy as np
import polars as pl
lazy import nanoarrow

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.polars_compat import encode_categorical

MAX_INLINE_STRING_BYTES = 12
"""Arrow stores strings up to this length in their view, and longer ones in a shared buffer."""

_BLOCK_ROW_COUNT = 1 << 17
_SAMPLE_SIZE = 8192
_SLOTS_PER_VALUE = 8
_MAX_SLOT_BITS = 18  # The hash table fits the CPU cache.
_MULTIPLIER = 0x9E3779B97F4A7C15


@frozen_dataclass(eq=False)
class DictionaryArray:
    dictionary: pl.Series
    """Distinct values, unordered. Null, if present, is last."""
    codes: np.ndarray
    """Each row's index into `dictionary`."""

    def count_codes(self) -> np.ndarray:
        if len(self.dictionary) > 16:
            return np.bincount(self.codes, minlength=len(self.dictionary))
        return np.array(
            [np.count_nonzero(self.codes == code) for code in range(len(self.dictionary))], int
        )


def dictionary_encode(series: pl.Series, max_cardinality: int) -> DictionaryArray | None:
    """Encode strings or 4- or 8-byte values.

    Return None if all are null, or if the estimated or actual cardinality is over the limit.
    """
    if series.null_count() == len(series):
        return None
    series = series.rechunk()
    words, null_mask = _get_words(series)
    sample = np.arange(0, len(series), max(math.isqrt(len(series)) // 2, 1))
    sample = sample if null_mask is None else sample[~null_mask[sample]]
    is_text = series.dtype == pl.String
    estimated_cardinality = _estimate_cardinality(_hash_words(words[sample], 0, 64))
    encoded = None
    if estimated_cardinality <= max_cardinality:
        encoded = _assign_codes(words, null_mask, max_cardinality, estimated_cardinality)
    if encoded is None:
        # Equal long strings have equal views only if they were gathered from a dictionary.
        has_long_string = is_text and _has_long_string(words[sample])
        return _encode_with_polars(series, sample, max_cardinality) if has_long_string else None
    indices, codes = encoded
    if is_text and _has_long_string(words[indices]):
        indices, codes = _merge_equal_strings(series, indices, codes)
    if null_mask is not None:
        np.putmask(codes, null_mask, len(indices))
        indices = np.append(indices, null_mask.argmax())
    return DictionaryArray(gather_rows(series, indices), codes)


def _merge_equal_strings(
    series: pl.Series, indices: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give one code to the rows at `indices` whose views differ but whose strings are equal."""
    merged_codes, distinct = encode_categorical(gather_rows(series, indices))
    if len(distinct) == len(indices):
        return indices, codes
    new_codes, merged_indices = merged_codes.to_numpy(), np.empty(len(distinct), indices.dtype)
    merged_indices[new_codes] = indices
    return merged_indices, new_codes.astype(codes.dtype).take(codes, mode="clip")


def from_enum(series: pl.Series) -> DictionaryArray:
    """Convert an Enum series, keeping only the categories that occur."""
    dictionary = series.dtype.categories  # type: ignore[attr-defined]
    dtype = np.min_scalar_type(len(dictionary))
    words, null_mask = _get_words(series.to_physical().rechunk())
    codes = words.ravel().astype(dtype, copy=null_mask is not None)
    if null_mask is not None:
        np.putmask(codes, null_mask, len(dictionary))
        dictionary = dictionary.extend_constant(None, 1).rechunk()
    for checked_codes in (codes[:_SAMPLE_SIZE], codes):
        if (is_used := DictionaryArray(dictionary, checked_codes).count_codes() > 0).all():
            return DictionaryArray(dictionary, codes)
    return DictionaryArray(
        dictionary.filter(is_used), (is_used.cumsum() - 1).astype(dtype).take(codes)
    )


def gather_rows(series: pl.Series, indices: np.ndarray) -> pl.Series:
    """Return `series[indices]`. UInt32 indices avoid Polars' validation and conversion."""
    return series[pl.Series(indices.astype(np.uint32))]


def find_present_values(series: pl.Series, texts: tuple[str, ...]) -> list[str]:
    """Return those of the few `texts` that occur in `series`."""
    if len(series) > _SAMPLE_SIZE:
        series = gather_rows(
            series, np.flatnonzero(_build_prefix_mask(texts).take(_hash_prefixes(series)))
        )
    present = set((series.unique() if len(series) > 100 else series).to_list())
    return [text for text in texts if text in present]


def _hash_prefixes(series: pl.Series) -> np.ndarray:
    """Hash each string's length and first four bytes."""
    return _hash_words(_get_words(series.rechunk())[0][:, :1], 0, 14)


@cache
def _build_prefix_mask(texts: tuple[str, ...]) -> np.ndarray:
    return np.bincount(_hash_prefixes(pl.Series(texts)), minlength=1 << 14) > 0


def _get_words(series: pl.Series) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a zero-copy matrix of each value's Arrow words, and the null mask or None.

    A string view has two words, which hold its length and its bytes or buffer offset.
    """
    [array] = nanoarrow.c_array_stream(series)
    view, rows = array.view(), slice(array.offset, array.offset + array.length)
    values = memoryview(view.buffer(1))
    width = 2 if series.dtype == pl.String else 1
    words = np.frombuffer(values, f"u{values.itemsize // width}").reshape(-1, width)[rows]
    if not series.has_nulls():
        return words, None
    null_mask = np.unpackbits(~np.frombuffer(view.buffer(0), np.uint8), bitorder="little")
    return words, null_mask[rows].view(bool)


def _has_long_string(words: np.ndarray) -> bool:
    return bool((words[:, 0].astype(np.uint32) > MAX_INLINE_STRING_BYTES).any())


def _estimate_cardinality(sample: np.ndarray) -> int:
    """Apply the Chao1 estimator, which is robust to one dominant value. Sorts `sample`."""
    sample.sort()
    run_starts = np.flatnonzero(np.concatenate([[True], sample[1:] != sample[:-1], [True]]))
    frequencies = run_starts[1:] - run_starts[:-1]
    singleton_count, doubleton_count = (
        np.count_nonzero(frequencies == 1),
        np.count_nonzero(frequencies == 2),
    )
    return int(
        len(frequencies) + singleton_count * (singleton_count - 1) // (2 * (doubleton_count + 1))
    )


def _assign_codes(
    words: np.ndarray,
    null_mask: np.ndarray | None,
    max_cardinality: int,
    estimated_cardinality: int,
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return one row index per distinct value and each row's code, or None over the limit.

    Candidate rows are inserted into a hash table, one per slot. Rows that differ from their
    slot's entry are retried with another hash function until every row has a code.
    """
    slot_bits = min(
        max(estimated_cardinality * _SLOTS_PER_VALUE, 1024).bit_length(), _MAX_SLOT_BITS
    )
    dtype = np.min_scalar_type(max_cardinality)
    candidate_rows = np.arange(
        0, len(words), max(len(words) // (4 * estimated_cardinality + 1024), 1)
    )
    if null_mask is not None:
        candidate_rows = candidate_rows[~null_mask[candidate_rows]]
        candidate_rows = candidate_rows if len(candidate_rows) else np.flatnonzero(~null_mask)
    entry_rows, codes, is_mismatch = _probe_table(words, candidate_rows, 0, slot_bits, dtype)
    unresolved = np.flatnonzero(is_mismatch if null_mask is None else is_mismatch & ~null_mask)
    for attempt in count(1):
        if not len(unresolved) or len(entry_rows) > max_cardinality:
            break
        unresolved_words, slot_bits = (
            words.take(unresolved, axis=0),
            min(slot_bits, (8 * len(unresolved)).bit_length()),
        )
        new_entry_rows, probed_codes, is_mismatch = _probe_table(
            unresolved_words, np.arange(len(unresolved)), attempt, slot_bits, dtype
        )
        codes[unresolved] = probed_codes + dtype.type(len(entry_rows))
        entry_rows, unresolved = (
            np.concatenate([entry_rows, unresolved.take(new_entry_rows)]),
            unresolved[is_mismatch],
        )
    return (entry_rows, codes) if len(entry_rows) <= max_cardinality else None


def _probe_table(
    words: np.ndarray, candidate_rows: np.ndarray, attempt: int, slot_bits: int, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Insert one candidate per slot. Return the inserted rows, all codes and a mismatch mask."""
    slots = _hash_words(words.take(candidate_rows, axis=0), attempt, slot_bits)
    table = np.empty(1 << slot_bits, np.int32)
    table[slots] = candidate_rows
    inserted = np.flatnonzero(table.take(slots) == candidate_rows)
    entry_rows, slot_codes = candidate_rows.take(inserted), np.zeros(1 << slot_bits, dtype)
    slot_codes[slots.take(inserted)] = np.arange(len(inserted))
    entry_words = words.take(entry_rows, axis=0)
    probed_codes, is_mismatch = np.empty(len(words), dtype), np.empty(len(words), bool)
    for start in range(0, len(words), _BLOCK_ROW_COUNT):
        rows = slice(start, start + _BLOCK_ROW_COUNT)
        probed_codes[rows] = slot_codes.take(_hash_words(words[rows], attempt, slot_bits))
        mismatches = entry_words.take(probed_codes[rows], axis=0) != words[rows]
        np.not_equal(mismatches.view(f"u{words.shape[1]}").ravel(), 0, out=is_mismatch[rows])
    return entry_rows, probed_codes, is_mismatch


def _hash_words(words: np.ndarray, attempt: int, slot_bits: int) -> np.ndarray:
    factor = np.uint64(pow(_MULTIPLIER, attempt + 1, 1 << 64))
    hashes = words[:, 0] * factor
    if words.shape[1] > 1:
        hashes ^= words[:, 1]
        hashes *= factor
    hashes >>= np.uint64(64 - slot_bits)
    return hashes.view(np.int64)


def _encode_with_polars(
    series: pl.Series, sample: np.ndarray, max_cardinality: int
) -> DictionaryArray | None:
    if (
        _estimate_cardinality(gather_rows(series, sample).hash().to_numpy(writable=True))
        > max_cardinality
    ):
        return None
    codes, dictionary = encode_categorical(series)
    if len(dictionary) > max_cardinality:
        return None
    if codes.has_nulls():
        codes, dictionary = (
            codes.fill_null(len(dictionary)),
            dictionary.extend_constant(None, 1).rechunk(),
        )
    return DictionaryArray(dictionary, codes.to_numpy().astype(np.min_scalar_type(max_cardinality)))
