"""Normalize and dictionary-encode the columns that are compared."""

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass

NULL_CODE = 0
MAX_COMPARED_LENGTH = 200
"""Similarity uses this many leading characters. Equality uses the whole value."""
MIN_CATEGORY_PROBABILITY = 0.1
"""A column is a category if two random rows are equal in it with this probability."""
_SIGNATURE_BATCH_SIZE = 20_000
_NUMBER_PATTERN = r"^[-+]?\d*[.,]?\d+$"


@frozen_dataclass
class EncodedColumn:
    """A column as codes into a sorted dictionary of its normalized values."""

    values: pl.Series
    """The values before normalization."""
    codes: np.ndarray
    """The dictionary index of each row. `NULL_CODE` stands for null and blank values."""
    dictionary: pl.Series
    counts: np.ndarray
    """For each code, the number of distinct rows that have it; 0 for `NULL_CODE`."""
    signatures: np.ndarray
    """For each code, a 64-bit set of its character bigrams; empty if `is_exact_only`."""
    is_text: bool
    """Whether the values consist mostly of letters."""
    has_tokens: bool
    """Whether values often have several words."""
    is_exact_only: bool
    """Whether edit distance is meaningless, as for floats and booleans."""

    @property
    def value_count(self) -> int:
        return int(self.counts.sum())

    @property
    def collision_probability(self) -> float:
        """The probability that two random rows with values have equal ones."""
        counts, total = self.counts.astype(np.float64), self.value_count
        return float((counts * (counts - 1)).sum() / max(total * (total - 1), 1))


@frozen_dataclass
class EncodedTable:
    """The compared columns, and which rows are identical after normalization."""

    columns: list[EncodedColumn]
    blocking_keys: list[np.ndarray]
    """The codes of the blocking keys that the caller chose, if any."""
    groups: np.ndarray
    """For each row, a code of its must-match values. Only rows of one group can match."""
    representatives: np.ndarray
    """For each row, the index of the first identical row."""
    distinct_rows: np.ndarray
    """The indices of the rows that represent themselves."""

    @property
    def row_count(self) -> int:
        return len(self.groups)


def encode_table(
    compared: list[pl.Series], blocking_keys: list[pl.Series], must_match: list[pl.Series]
) -> EncodedTable:
    row_count = len(compared[0])
    encoded = [_encode_values(series) for series in compared]
    keys = [_encode_values(series)[0] for series in blocking_keys]
    groups = _combine_codes([_encode_values(series)[0] for series in must_match], row_count)
    row_codes = _combine_codes([groups, *keys, *(codes for codes, _ in encoded)], row_count)
    _, first_indices = np.unique(row_codes, return_index=True)
    distinct_rows = np.sort(first_indices).astype(np.int32)
    columns = [
        _build_column(series, codes, dictionary, distinct_rows)
        for series, (codes, dictionary) in zip(compared, encoded, strict=True)
    ]
    representatives = first_indices[row_codes].astype(np.int32)
    return EncodedTable(columns, keys, groups, representatives, distinct_rows)


def _encode_values(series: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Return the code of each row and the dictionary, which is sorted without regard to spaces."""
    value = pl.col("value")
    is_text = series.dtype in (pl.String, pl.Categorical, pl.Enum)
    text = _convert_to_text(series).alias("value").to_frame()
    distinct = text.unique().with_columns(normalized=_normalize_text(value) if is_text else value)
    normalized = pl.col("normalized").fill_null("")
    sort_key = normalized.str.replace_all(" ", "", literal=True) + " " + normalized
    distinct = distinct.select(value, normalized, key=sort_key).sort("key")
    is_new = (normalized != normalized.shift(fill_value="")).alias("is_new")
    distinct = distinct.drop("key").with_columns(is_new, code=is_new.cum_sum().cast(pl.Int32))
    rows = text.join(distinct.select(value, "code"), on="value", how="left", maintain_order="left")
    dictionary = pl.concat([pl.Series([""]), distinct["normalized"].filter(distinct["is_new"])])
    return rows["code"].fill_null(NULL_CODE).to_numpy(), dictionary.rechunk()


def _combine_codes(code_arrays: list[np.ndarray], row_count: int) -> np.ndarray:
    """Return dense codes from 0 that are equal where all of `code_arrays` are."""
    combined = np.zeros(row_count, np.int64)
    for codes in code_arrays:
        _, combined = np.unique(combined << 32 | codes, return_inverse=True)
    return combined.astype(np.int32)


def remove_spaces(values: pl.Series) -> pl.Series:
    return values.str.replace_all(" ", "", literal=True)


def are_signatures_similar(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return where two values share enough bigrams that they may be variants of each other."""
    shared_count, smaller_count = _count_signature_bits(left, right)
    # Long values fill their signatures, so they share more bits by chance.
    return shared_count > smaller_count // 2 + smaller_count // 16 * 2


def are_signatures_related(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return where an edit distance is worth computing. Looser than `are_signatures_similar`."""
    shared_count, smaller_count = _count_signature_bits(left, right)
    return shared_count > smaller_count // 3 + smaller_count // 8


def _count_signature_bits(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of bits in both signatures, and in the one that has fewer."""
    smaller_count = np.minimum(np.bitwise_count(left), np.bitwise_count(right))
    return np.bitwise_count(left & right), smaller_count


def _convert_to_text(series: pl.Series) -> pl.Series:
    if series.dtype.is_float():
        return series.fill_nan(None).replace(-0.0, 0.0).cast(pl.String)
    if series.dtype == pl.Duration:
        return series.to_physical().cast(pl.String)
    return series.cast(pl.String)


def _normalize_text(value: pl.Expr) -> pl.Expr:
    """Remove case, accents and punctuation. A number keeps its sign and decimal separator."""
    stripped = value.str.strip_chars()
    words = (
        stripped.str.normalize("NFKD")
        .str.to_lowercase()
        .str.replace_all(r"[\u0300-\u036f'’]", "")
        .str.replace_all(r"[\p{P}\s\p{Cc}--#]+", " ")
        .str.strip_chars()
    )
    return pl.when(stripped.str.contains(_NUMBER_PATTERN)).then(stripped).otherwise(words)


def _build_column(
    series: pl.Series, codes: np.ndarray, dictionary: pl.Series, distinct_rows: np.ndarray
) -> EncodedColumn:
    counts = np.bincount(codes[distinct_rows], minlength=len(dictionary)).astype(np.int32)
    counts[NULL_CODE] = 0
    is_exact_only = series.dtype.is_float() or series.dtype in (pl.Boolean, pl.Decimal)
    sample = dictionary.gather_every(len(dictionary) // 1000 + 1)
    letter_count = sample.str.count_matches(r"\p{L}").sum()
    is_text = letter_count > sample.str.count_matches(r"\d").sum()
    has_tokens = is_text and sample.str.contains(" ", literal=True).sum() > len(sample) / 5
    signatures = np.zeros(len(dictionary), np.uint64)
    if not is_exact_only:
        for start in range(1, len(dictionary), _SIGNATURE_BATCH_SIZE):
            batch = dictionary.slice(start, _SIGNATURE_BATCH_SIZE)
            signatures[start : start + len(batch)] = _compute_signatures(batch)
    return EncodedColumn(
        series, codes, dictionary, counts, signatures, is_text, has_tokens, is_exact_only
    )


def _compute_signatures(values: pl.Series) -> np.ndarray:
    padded = " " + remove_spaces(values.str.head(48))
    lengths = padded.str.len_bytes().to_numpy().astype(np.int64)
    text = np.frombuffer((padded.str.join("").item() + " ").encode(), np.uint8).astype(np.uint32)
    bigrams = text[:-1] << 8 | text[1:]
    bit_indices = bigrams * np.uint32(2654435761) >> 26
    bits = np.uint64(1) << bit_indices.astype(np.uint64)
    return np.bitwise_or.reduceat(bits, lengths.cumsum() - lengths)
