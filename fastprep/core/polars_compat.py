"""The only uses of Polars APIs that are marked unstable or that expose implementation details."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import cast

import polars as pl
lazy from polars.io.plugins import register_io_source

type BatchGenerator = Callable[
    [list[str] | None, pl.Expr | None, int | None, int | None], Iterator[pl.DataFrame]
]
"""Takes the projection, predicate, row limit and batch size that Polars pushes down."""


def get_inputs(expression: pl.Expr) -> list[pl.Expr]:
    """Return the direct operands of `expression`, in an order that Polars does not specify."""
    return expression.meta.pop()


def is_row_separable(expression: pl.Expr, schema: Mapping[str, pl.DataType]) -> bool:
    """Return whether each output row of `expression` depends only on the same input row."""
    return expression.meta.is_row_separable(schema=pl.Schema(schema))


def scan_batches(generate_batches: BatchGenerator, schema: pl.Schema) -> pl.LazyFrame:
    """Return a LazyFrame that calls `generate_batches` each time it is collected."""
    return register_io_source(generate_batches, schema=schema)


def collect_batches(frame: pl.LazyFrame, row_count: int | None = None) -> Iterator[pl.DataFrame]:
    """Stream the result of `frame` in order, in batches of `row_count` rows."""
    return frame.collect_batches(chunk_size=row_count)


def collect_in_memory(plan: pl.LazyFrame, *, eliminate_subexpressions: bool = True) -> pl.DataFrame:
    """Collect a plan over one partition, with only the optimizations that pay at that size.

    On a short, wide partition, `eliminate_subexpressions` costs more than it saves.
    """
    # Partitions already run in parallel. The in-memory engine and the `_seq` methods stay on the
    # calling thread, at a fraction of the streaming engine's fixed cost.
    flags = _get_optimization_flags(eliminate_subexpressions)
    return plan.collect(engine="in-memory", optimizations=flags)


@cache
def _get_optimization_flags(eliminate_subexpressions: bool) -> pl.QueryOptFlags:
    return pl.QueryOptFlags.none(
        projection_pushdown=True,
        comm_subexpr_elim=eliminate_subexpressions,
        simplify_expression=True,
    )


def get_self_dtype() -> pl.DataTypeExpr:
    """Return the `return_dtype` with which `map_batches` keeps its input's type."""
    return pl.self_dtype()


def encode_categorical(series: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the codes and the dictionary of a string series, without using global categories."""
    categories = pl.Categories.random()
    encoded = series.cast(pl.Categorical(categories))  # Keeps `categories` populated.
    return encoded.to_physical(), categories.to_series().alias(series.name)


def get_extension_fields(dtype: pl.DataType) -> tuple[str, pl.DataType, str | None] | None:
    """Return the name, storage type and metadata of an extension type, or None for other types."""
    if not isinstance(dtype, pl.BaseExtension):
        return None
    return dtype.ext_name(), cast(pl.DataType, dtype.ext_storage()), dtype.ext_metadata()


def create_extension_type(name: str, storage: pl.DataType, metadata: str | None) -> pl.DataType:
    return pl.Extension(name, storage, metadata)
