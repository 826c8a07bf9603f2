"""Expression builders shared by steps and statistics."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial

import polars as pl
lazy import numpy as np

from fastprep.names import col, to_hidden_name

Schema = Mapping[str, pl.DataType]

POSITION = to_hidden_name("position")
SOURCE_ROW_INDEX = to_hidden_name("origin")
RANK = to_hidden_name("rank")

# `replace_strict` rebuilds its hash table for each partition, so it suits only small tables.
_MAX_INLINE_LOOKUP_SIZE = 50_000
_BLOCK_ROW_COUNT = 1 << 15


def get_position() -> pl.Expr:
    """Return the 0-based index of each row among the rows that reach the step."""
    return pl.col(POSITION)


def get_source_row_index() -> pl.Expr:
    """Return each row's 0-based index across all input files. Null for a generated row."""
    return pl.col(SOURCE_ROW_INDEX)


def build_shuffle_key(seed: int, number: pl.Expr | None = None) -> pl.Expr:
    """Return a distinct pseudo-random UInt64 for each row position, or each `number`.

    This is the SplitMix64 bijection, since Polars' own hash changes between versions.
    """
    numbers = get_position() if number is None else number.cast(pl.Int64, wrap_numerical=True)
    return numbers.map_batches(partial(_hash_splitmix64, seed), pl.UInt64, is_elementwise=True)


def _hash_splitmix64(seed: int, numbers: pl.Series) -> pl.Series:
    inputs = (numbers.fill_null(0) if numbers.has_nulls() else numbers).to_numpy().view(np.uint64)
    outputs, scratch = np.empty_like(inputs), np.empty(_BLOCK_ROW_COUNT, np.uint64)
    offset = np.uint64((seed + 1) * 0xD1B54A32D192ED03 % 2**64)
    for start in range(0, len(outputs), _BLOCK_ROW_COUNT):
        block = outputs[start : start + _BLOCK_ROW_COUNT]
        np.multiply(
            inputs[start : start + _BLOCK_ROW_COUNT], np.uint64(0x9E3779B97F4A7C15), out=block
        )
        block += offset
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            block ^= np.right_shift(block, shift, out=scratch[: len(block)])
            block *= np.uint64(factor)
        block ^= np.right_shift(block, 31, out=scratch[: len(block)])
    return propagate_nulls(numbers, pl.Series(outputs))


def propagate_nulls(source: pl.Series, results: pl.Series) -> pl.Series:
    """Return `results`, with null wherever `source` is null."""
    return (
        results.zip_with(source.is_not_null(), results.clear(1)) if source.has_nulls() else results
    )


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_missing(name: str, dtype: pl.DataType) -> pl.Expr:
    """Return a mask of the null and NaN values of the column `name`."""
    return col(name).is_not_nan().ne_missing(True) if dtype.is_float() else col(name).is_null()


def replace_nan_with_null(name: str, dtype: pl.DataType) -> pl.Expr:
    """Return the column `name`, with NaN replaced by null."""
    if not dtype.is_float():
        return col(name)
    return pl.when(col(name).is_not_nan()).then(col(name)).otherwise(pl.lit(None, dtype))


def to_hashable(name: str, dtype: pl.DataType) -> pl.Expr:
    """Return the column `name` in a form whose equal values hash equally in every process."""
    if (decoded := decode_categoricals(dtype)) != dtype:
        return col(name).cast(decoded)
    return replace_nan_with_null(name, dtype)


def decode_categoricals(dtype: pl.DataType) -> pl.DataType:
    """Replace each Categorical and Enum in `dtype`, at any depth, with String.

    Categorical codes differ between processes, and Polars hashes nested values by their codes.
    """
    match dtype:
        case pl.Categorical() | pl.Enum():
            return pl.String()
        case pl.List(inner=pl.DataType() as inner):
            return pl.List(decode_categoricals(inner))
        case pl.Array(inner=pl.DataType() as inner):
            return pl.Array(decode_categoricals(inner), dtype.size)
        case pl.Map(key=pl.DataType() as key, value=pl.DataType() as value):
            return pl.Map(decode_categoricals(key), decode_categoricals(value))
        case pl.Struct():
            return pl.Struct(
                {
                    name: decode_categoricals(field_type)
                    for name, field_type in pl.Schema(dtype).items()
                }
            )
    return dtype


def build_group_key(names: Sequence[str], schema: Schema) -> pl.Expr | None:
    """Return one key expression for the columns `names`. Missing values form one group."""
    keys = [to_hashable(name, schema[name]) for name in names]
    if len(keys) > 1:
        return pl.struct(key.alias(f"key_{index}") for index, key in enumerate(keys))
    return keys[0] if keys else None


def lookup_values(
    key: pl.Expr,
    keys: pl.Series,
    values: pl.Series,
    default: object = None,
    max_inline_size: int = _MAX_INLINE_LOOKUP_SIZE,
) -> pl.Expr:
    """Map `key` through the distinct `keys` to `values`, or to `default` if it is absent.

    More than `max_inline_size` keys are indexed once, instead of hashed in each evaluation.
    """
    fallback = pl.Series([default], dtype=values.dtype)
    if keys.is_empty():
        return (
            pl.when(key.is_null())
            .then(pl.lit(fallback).first())
            .otherwise(pl.lit(fallback).first())
        )
    if len(keys) <= max_inline_size and not keys.dtype.is_nested():
        fill = pl.lit(fallback).first()
        return key.replace_strict(keys, values, default=fill, return_dtype=values.dtype)
    table = _LookupTable(keys, pl.concat([values, fallback], rechunk=True))
    return key.map_batches(table.get_values, values.dtype, is_elementwise=True)


def gather_values(values: pl.Series, indices: pl.Expr) -> pl.Expr:
    """Return `values[indices]`, with null for a null or out-of-bounds index."""
    if not 0 < len(values) <= 2 or not values.dtype.is_numeric() or values.dtype.is_decimal():
        # Polars would treat a literal Series of length 1 as a scalar.
        table = values.extend_constant(None, max(2 - len(values), 0))
        return pl.lit(table).gather(indices, null_on_oob=True)
    result = pl.lit(None, values.dtype)
    for index, value in enumerate(values):
        result = pl.when(indices == index).then(pl.lit(value, values.dtype)).otherwise(result)
    return result


class _LookupTable:
    """A mapping that is searched by sorted key hashes. The last of `values` is the default."""

    def __init__(self, keys: pl.Series, values_then_default: pl.Series) -> None:
        self.keys = keys.cast(decode_categoricals(keys.dtype)).rechunk()
        self.values = values_then_default

    @cached_property
    def _index(self) -> tuple[int, pl.Series, pl.Series]:
        for seed in range(8):
            hashes = self.keys.hash(seed)
            order = hashes.arg_sort()
            hashes = hashes.gather(order)
            if not (hashes[1:] == hashes[:-1]).any():
                return seed, hashes, order
        raise ValueError("The keys of a lookup table must be distinct.")

    def get_values(self, queries: pl.Series) -> pl.Series:
        seed, hashes, order = self._index
        queries = queries.cast(decode_categoricals(queries.dtype))
        positions = hashes.search_sorted(queries.hash(seed)).clip(upper_bound=len(hashes) - 1)
        rows = order.gather(positions)
        is_match = self.keys.gather(rows).eq_missing(queries)
        return self.values.gather(rows.set(~is_match, len(self.keys)))


def get_referenced_columns(expressions: Iterable[pl.Expr], schema: Schema) -> set[str]:
    """Return the columns that `expressions` may read. A selector counts as all of `schema`."""
    names: set[str] = set()
    for expression in expressions:
        names.update(expression.meta.root_names())
        if expression.meta.has_multiple_outputs():
            names.update(schema)
    return names
