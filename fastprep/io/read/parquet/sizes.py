"""Estimates the decoded size of a Parquet row group, which its encoded size can understate."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from fastprep.io.parquet_footer import read_size_metadata

_BYTE_ARRAY = 6
_VIEW_BYTES = 16
_VALUE_BYTES = (1, 4, 8, 8, 4, 8, _VIEW_BYTES, 16)
"""By physical type, in the order of parquet.thrift."""
_DICTIONARY_ENCODINGS = frozenset([2, 8])
_DELTA_BYTE_ARRAY = 7
_MAX_SKEWED_BATCH_ROWS = 1024
_MIN_BATCH_ROWS = 16


class RowGroupSize(NamedTuple):
    row_count: int
    decoded_bytes: int
    max_batch_rows: int
    """The maximum rows to decode at once, allowing for runs of rows far longer than the mean."""
    skipped_bytes: int = 0
    """The approximate size of the skipped columns, which `decoded_bytes` excludes."""
    slice_overhead_bytes: int = 0
    """What decoding any slice may take beyond its share: the stored chunks, and uneven values."""


def estimate_row_group_sizes(
    footer: bytes,
    target_bytes: int,
    get_max_length: Callable[[int, int], int],
    skipped_names: Collection[str] = (),
) -> Iterator[RowGroupSize]:
    """Estimate each row group's size. `target_bytes` is the size of a split.

    `get_max_length(group_index, column_index)` gives a dictionary's longest value. It reads
    pages, so it is called only where the footer cannot rule out exceeding `target_bytes`.
    """
    for group_index, group in enumerate(read_size_metadata(footer)):
        decoded_bytes = variable_bytes = max_row_bytes = skipped_bytes = overhead_bytes = 0
        for column_index, chunk in enumerate(group.chunks):
            column = chunk.column
            chunk_bytes = column.values * _VALUE_BYTES[column.type]
            if skipped_names and column.path[0].decode(errors="replace") in skipped_names:
                skipped_bytes += chunk_bytes
                continue
            is_variable = column.values > group.rows
            if column.type == _BYTE_ARRAY:
                # Shared prefixes are stored once, and pyarrow's size statistics omit them.
                has_prefixes = _DELTA_BYTE_ARRAY in column.encodings
                text_bytes = not has_prefixes and column.sizes and column.sizes.unencoded_bytes
                has_dictionary = not _DICTIONARY_ENCODINGS.isdisjoint(column.encodings)
                upper_bound = text_bytes or column.values * column.uncompressed_size // 4
                if has_dictionary and upper_bound > target_bytes:
                    max_length = get_max_length(group_index, column_index)
                    max_row_bytes += max_length * column.values // max(group.rows, 1)
                    text_bytes = text_bytes or max_length * column.values
                if has_prefixes:
                    text_bytes = max(text_bytes or 0, min(upper_bound, 4 * target_bytes))
                chunk_bytes += max(text_bytes or 0, column.uncompressed_size)
                is_variable = True
            decoded_bytes += chunk_bytes
            even_bytes = min(column.values, group.rows) * _VALUE_BYTES[column.type]
            overhead_bytes += column.size + chunk_bytes - even_bytes
            if is_variable:
                variable_bytes += chunk_bytes
        max_batch_rows = group.rows
        if variable_bytes > 4 * target_bytes:
            max_batch_rows = min(target_bytes // max(max_row_bytes, 1), _MAX_SKEWED_BATCH_ROWS)
        max_batch_rows = max(max_batch_rows, _MIN_BATCH_ROWS)
        yield RowGroupSize(group.rows, decoded_bytes, max_batch_rows, skipped_bytes, overhead_bytes)
