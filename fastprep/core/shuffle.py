"""Hash partitioning and the bucket file format, shared by the engine and partitioned output."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import BinaryIO, Literal

import numpy as np
import polars as pl

from fastprep.core.expressions import decode_categoricals
from fastprep.core.frames import build_frame, gather_frame, select_and_filter

type ByteRange = tuple[int, int]
"""An offset and a length."""


def hash_keys(keys: pl.DataFrame, seed: int) -> np.ndarray:
    """Hash each row by value, so that equal rows have equal hashes in every process."""
    if any(decode_categoricals(dtype) != dtype for dtype in keys.dtypes):
        keys = build_frame(column.cast(decode_categoricals(column.dtype)) for column in keys)
    return (keys.to_series().hash(seed) if keys.width == 1 else keys.hash_rows(seed)).to_numpy()


def split_frame(frame: pl.DataFrame, boundaries: Iterable[int]) -> list[pl.DataFrame]:
    """Slice `frame` at the ascending row indices `boundaries`."""
    offsets = [0, *map(int, boundaries), frame.height]
    return [frame.slice(start, stop - start) for start, stop in pairwise(offsets)]


def partition_by_hash(
    keys: Sequence[str], bucket_count: int, rows: pl.DataFrame
) -> list[pl.DataFrame]:
    """Split `rows` into `bucket_count` frames by the hash of `keys`, preserving row order."""
    hashes = hash_keys(select_and_filter(rows, keys), seed=1)
    buckets = ((hashes >> 32) * bucket_count >> 32).astype(np.min_scalar_type(bucket_count))
    order = pl.Series(np.argsort(buckets, kind="stable").astype(np.uint32))
    reordered = gather_frame(rows.rechunk(), order)
    return split_frame(reordered, np.bincount(buckets, minlength=bucket_count).cumsum()[:-1])


def write_buckets(
    file: BinaryIO,
    buckets: Iterable[pl.DataFrame],
    compression: Literal["uncompressed", "lz4"] = "uncompressed",
) -> dict[int, ByteRange]:
    """Write each non-empty bucket as an Arrow IPC stream. Return byte ranges by bucket index."""
    byte_ranges = {}
    for index, bucket in enumerate(buckets):
        if bucket.height:
            stream = bucket.write_ipc_stream(None, compression=compression)
            byte_ranges[index] = file.tell(), file.write(stream.getbuffer())
    return byte_ranges
