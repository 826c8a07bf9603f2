"""Computes the digests of a table (its names, types, values and row order) and of a job.

They are SHA-256 hashes of plain bytes, because Polars' own hashes change between versions.
"""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import to_jsonable_python

from fastprep.benchmark.baseline import ColumnDigest
from fastprep.core.dtypes import dtype_to_json

_ROUNDED_BITS = 20
"""The low bits of a float's 52-bit mantissa to round away, which leaves about ten digits."""
_ROUND_OFF_TOLERANCE = 1e-11
_INT64_COMPATIBLE_TYPES = (
    pl.Boolean,
    pl.Int8,
    pl.Int16,
    pl.Int32,
    pl.Int64,
    pl.UInt8,
    pl.UInt16,
    pl.UInt32,
)
_OPTIONS_DIGEST_PREFIX = "json:"


def compute_table_digest(
    schema: pl.Schema, batches: Iterable[pl.DataFrame]
) -> tuple[str, dict[str, ColumnDigest]]:
    """Return the digests of the table and of each column, independent of the batch boundaries."""
    streams: dict[str, dict[str, Any]] = {name: defaultdict(hashlib.sha256) for name in schema}
    sums = {name: (0.0, 0.0, 0) for name, dtype in schema.items() if dtype.is_float()}
    start = 0
    for batch in batches:
        weights = _compute_row_weights(start, batch.height)
        start += batch.height
        for column in batch:
            for stream, data in _encode_streams(column.alias("values")):
                if len(data):
                    streams[column.name][stream].update(data)
            if column.name in sums:
                sums[column.name] = _update_sums(sums[column.name], column, weights)
    columns = {}
    for name, dtype in schema.items():
        stream_digests = {stream: state.hexdigest() for stream, state in streams[name].items()}
        digest = hash_text(json.dumps([dtype_to_json(dtype), stream_digests], sort_keys=True))
        columns[name] = ColumnDigest(digest=digest, sums=sums.get(name))
    return hash_text(
        json.dumps([[name, column.digest] for name, column in columns.items()])
    ), columns


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def compute_options_digest(options: object) -> str:
    """Hash `options` as JSON. Values with no JSON form, such as functions, are ignored."""
    data = to_jsonable_python(options, bytes_mode="hex", fallback=lambda _: None)
    return _OPTIONS_DIGEST_PREFIX + hash_text(json.dumps(data))


def are_digests_comparable(first: str, second: str) -> bool:
    """Return False if only one is a `compute_options_digest`. Older baselines hashed a repr."""
    return first.startswith(_OPTIONS_DIGEST_PREFIX) == second.startswith(_OPTIONS_DIGEST_PREFIX)


def is_equal_within_round_off(first: ColumnDigest, second: ColumnDigest) -> bool:
    """Compare float columns by their sums, since round-off can change a digest's rounding."""
    if first.sums is None or second.sums is None or first.sums[2] != second.sums[2]:
        return False
    return abs(first.sums[0] - second.sums[0]) <= _ROUND_OFF_TOLERANCE * min(
        first.sums[1], second.sums[1]
    )


def _encode_streams(values: pl.Series) -> Iterator[tuple[str, np.ndarray | bytes]]:
    """Yield named byte streams. The next batch's bytes are appended to the same streams."""
    yield "missing", np.ascontiguousarray(values.is_null().to_numpy(), np.uint8)
    values, dtype = values.drop_nulls(), values.dtype
    if isinstance(dtype, pl.Struct):
        for index, field in enumerate(values.struct.unnest()):
            yield from (
                (f"{index}.{key}", data) for key, data in _encode_streams(field.alias("values"))
            )
    elif isinstance(dtype, pl.List | pl.Array):
        lists = values.arr.to_list() if isinstance(dtype, pl.Array) else values
        yield "lengths", _to_int64_array(lists.list.len())
        items = lists.filter(lists.list.len() > 0).explode()
        yield from ((f"item.{key}", data) for key, data in _encode_streams(items))
    elif dtype.is_float():
        floats = values.cast(pl.Float64).to_numpy()
        bits = np.where(np.isnan(floats), np.nan, floats + 0.0).view(np.uint64)
        yield "values", ((bits + (1 << _ROUNDED_BITS - 1)) >> _ROUNDED_BITS).astype("<u8")
    elif dtype.is_temporal() or dtype in _INT64_COMPATIBLE_TYPES:
        yield "values", _to_int64_array(values.to_physical())
    else:
        texts = values.bin.encode("hex") if dtype == pl.Binary else values.cast(pl.String)
        yield "lengths", _to_int64_array(texts.str.len_bytes())
        yield "values", texts.str.join("").item().encode()


def _to_int64_array(values: pl.Series) -> np.ndarray:
    return np.ascontiguousarray(values.cast(pl.Int64).to_numpy(), "<i8")


def _compute_row_weights(start: int, row_count: int) -> np.ndarray:
    """Return a pseudorandom odd weight between -2**15 and 2**15 for each row index."""
    mixed = np.arange(start + 1, start + row_count + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    mixed = (mixed ^ (mixed >> 32)) * 0xBF58476D1CE4E5B9
    return mixed.view(np.int64) >> 48 | 1


def _update_sums(
    sums: tuple[float, float, int], column: pl.Series, weights: np.ndarray
) -> tuple[float, float, int]:
    values = column.cast(pl.Float64).to_numpy()
    special_codes = np.isnan(values) + 2 * column.is_null().to_numpy() + 5 * (values == np.inf)
    special_codes += 7 * (values == -np.inf)
    # arcsinh keeps the sums finite, and keeps one large value from dominating them.
    terms = np.arcsinh(np.where(special_codes, 0, values)) * (weights / 2**15)
    norm = math.hypot(sums[1], float(np.linalg.norm(terms)))
    return sums[0] + float(terms.sum()), norm, sums[2] + int(special_codes @ weights)
