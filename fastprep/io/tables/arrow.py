"""Converts the Arrow streams of the table libraries to Polars."""

from collections.abc import Iterator

import polars as pl
lazy import pyarrow as pa

from fastprep.io.interop.arrow import from_arrow


def to_empty_frame(schema: pa.Schema) -> pl.DataFrame:
    return from_arrow(pa.Table.from_batches([], schema))  # `empty_table` would import pandas.


def iter_arrow_frames(reader: pa.RecordBatchReader) -> Iterator[pl.DataFrame]:
    """Yield an empty frame with the schema of `reader`, and then a frame for each batch."""
    yield to_empty_frame(reader.schema)
    yield from map(from_arrow, reader)
