"""Compact source partitions by narrowing integers and dictionary-encoding strings.

Typical tables shrink by half, and encoding is faster than allocating the memory that it saves.
"""

from collections.abc import Collection, Mapping

import polars as pl

from fastprep.core.dictionary import dictionary_encode
from fastprep.core.frames import build_frame
from fastprep.names import col

type Encodings = Mapping[str, pl.DataType | pl.Series]
"""For each encoded column, its original type or its dictionary."""

_MIN_ROW_COUNT = 20_000
_MAX_CARDINALITY = 255
_MAX_DICTIONARY_BYTES = 16_000  # Dictionaries stay in memory, even for a spilled partition.
_NARROW_TYPES = {7: pl.Int8, 15: pl.Int16, 31: pl.Int32}  # By the bits of the largest magnitude


def compact_partition(frame: pl.DataFrame, encode_strings: bool) -> tuple[pl.DataFrame, Encodings]:
    """Return the encoded frame and its encodings. Columns are rechunked for later passes."""
    if frame.height < _MIN_ROW_COUNT:
        return frame.rechunk(), {}
    columns, encodings = [], {}
    for column in frame:
        values = column.alias("")
        if values.dtype == pl.Int64:
            encoded = _narrow_integers(values)
        else:
            encoded = (
                _encode_strings(values) if encode_strings and values.dtype == pl.String else None
            )
        if encoded:
            values, encodings[column.name] = encoded
        columns.append(values.rechunk().alias(column.name))
    return build_frame(columns), encodings


def decode_frame(
    frame: pl.DataFrame, encodings: Encodings, columns: Collection[str] | None
) -> pl.DataFrame:
    if not encodings:
        return frame
    names = [name for name in frame.columns if columns is None or name in columns]
    decoded = [_decode_column(name, encodings[name]) for name in names if name in encodings]
    return frame[names].with_columns_seq(decoded) if names else pl.DataFrame(height=frame.height)


def decode_integers(
    frame: pl.DataFrame, encodings: Encodings, columns: Collection[str]
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Decode only the integer columns. Also return the dictionaries of the string columns."""
    dictionaries = {
        name: encoding
        for name, encoding in encodings.items()
        if isinstance(encoding, pl.Series) and name in columns
    }
    integer_encodings = {
        name: encoding for name, encoding in encodings.items() if name not in dictionaries
    }
    return decode_frame(frame, integer_encodings, columns), dictionaries


def _decode_column(name: str, encoding: pl.DataType | pl.Series) -> pl.Expr:
    values = (
        pl.lit(encoding).gather(col(name))
        if isinstance(encoding, pl.Series)
        else col(name).cast(encoding)
    )
    return values.alias(name)


def _narrow_integers(values: pl.Series) -> tuple[pl.Series, pl.DataType | pl.Series] | None:
    bits = max(abs(int(end or 0)).bit_length() for end in (values.min(), values.max()))  # type: ignore[arg-type]
    narrow_type = next(
        (dtype for max_bits, dtype in _NARROW_TYPES.items() if bits <= max_bits), None
    )
    return narrow_type and (values.cast(narrow_type, wrap_numerical=True), values.dtype)


def _encode_strings(values: pl.Series) -> tuple[pl.Series, pl.DataType | pl.Series] | None:
    array = dictionary_encode(values, _MAX_CARDINALITY)
    if array is None or array.dictionary.str.len_bytes().sum() > _MAX_DICTIONARY_BYTES:
        return None
    # Copy the dictionary, which would otherwise reference the partition's string buffers.
    return pl.Series(array.codes), pl.Series(array.dictionary.to_list(), dtype=pl.String)
