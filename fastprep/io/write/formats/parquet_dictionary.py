"""Encodes Parquet column chunks directly from a dictionary and codes.

The pages are little more than those arrays and the validity bitmap. Polars and pyarrow would
rebuild the dictionary and encode codes and nulls one by one, which takes three times as long.
"""

import math

import numpy as np
import polars as pl

from fastprep.core.dictionary import DictionaryArray, dictionary_encode, from_enum
from fastprep.io import parquet_footer as footer
from fastprep.io.write.formats.offset_codes import encode_by_offset
from fastprep.io.write.formats.parquet_pages import (
    DICTIONARY_PAGE,
    PLAIN,
    RLE_DICTIONARY,
    EncodedChunk,
    ZstdOptions,
    build_chunk,
    build_data_header,
    compress_page,
    encode_bit_packed_run,
    encode_validity,
    to_stored_type,
)
from fastprep.io.write.formats.parquet_plain import encode_plain_values

MAX_DICTIONARY_SIZE = 2**16 - 1


def build_dictionary(values: pl.Series) -> DictionaryArray | None:
    """Return the dictionary encoding of the non-null `values`, or None if PLAIN is smaller."""
    dtype = values.dtype
    if values.is_empty() or dtype == pl.Boolean:
        return None
    if isinstance(dtype, pl.Enum):
        return from_enum(values) if len(dtype.categories) <= MAX_DICTIONARY_SIZE else None
    # zstd does little for PLAIN floats.
    min_rows_per_value = 2 if dtype.is_float() else 8
    max_size = min(len(values) // min_rows_per_value, MAX_DICTIONARY_SIZE)
    stored = values if dtype.is_integer() else to_stored_type(values)
    if dtype != pl.String and (array := encode_by_offset(stored.to_numpy(), max_size)):
        return array
    return dictionary_encode(to_stored_type(stored), max_size)


def encode_dictionary_chunk(
    name: str, array: DictionaryArray, is_valid: np.ndarray | None
) -> EncodedChunk:
    """Encode the non-null values in `array`. `is_valid` masks the column's rows, if any is null."""
    dictionary, codes = to_stored_type(array.dictionary), array.codes
    row_count = len(codes if is_valid is None else is_valid)
    bit_width, packed = _bit_pack_codes(codes, len(dictionary))
    body = encode_validity(row_count, is_valid) + bytes([bit_width])

    dictionary_header = footer.PageHeader(
        type=DICTIONARY_PAGE,
        dictionary=footer.DictionaryPage(count=len(dictionary), encoding=PLAIN),
    )
    dictionary_page = compress_page(
        dictionary_header,
        encode_plain_values(dictionary),
        ZstdOptions(-1 if dictionary.dtype == pl.Float64 else 1),
    )
    data_page = compress_page(
        build_data_header(row_count, RLE_DICTIONARY),
        body + encode_bit_packed_run(len(codes), packed),
        ZstdOptions(1 if bit_width < 16 else -1),
    )
    column, data = build_chunk(
        name, dictionary, row_count, row_count - len(codes), [dictionary_page, data_page]
    )
    column.encodings.append(RLE_DICTIONARY)
    column.dictionary_offset = column.data_offset
    column.data_offset += len(dictionary_page.header) + len(dictionary_page.compressed)
    if dictionary.dtype.is_float():
        is_nan = np.isnan(dictionary.to_numpy())
        footer.set_nan_count(
            column.statistics, int(is_nan.take(codes).sum()) if is_nan.any() else 0
        )
    return column, data


def _bit_pack_codes(codes: np.ndarray, dictionary_size: int) -> tuple[int, np.ndarray]:
    """Return the bit width and the packed codes. zstd compresses byte-aligned codes best."""
    bit_count = max(dictionary_size - 1, 1).bit_length()
    bit_width = 1 << (bit_count - 1).bit_length() if bit_count <= 8 else (bit_count + 1) // 2 * 2
    padded = np.zeros(math.ceil(len(codes) / 8) * 8, np.uint8 if bit_width <= 8 else "<u2")
    padded[: len(codes)] = codes
    if bit_width == 1:
        return bit_width, np.packbits(padded, bitorder="little")
    for used_bits in (2, 4):
        if bit_width <= used_bits:
            byte_pairs = padded.view("<u2")
            padded = (byte_pairs | byte_pairs >> 8 - used_bits).astype(np.uint8)
    if bit_width <= 8 or bit_width == 16:
        return bit_width, padded
    pairs = padded.view("<u4")
    quadruples = ((pairs & 0xFFFF) | (pairs >> 16 << bit_width)).view("<u8")
    quadruples = (quadruples & 0xFFFFFFFF) | (quadruples >> 32 << 2 * bit_width)
    return bit_width, np.ndarray(len(quadruples), f"V{bit_width // 2}", quadruples, strides=8)
