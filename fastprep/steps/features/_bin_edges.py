"""Bin edges in exact arithmetic, so that a value on an edge falls in the bin that it labels."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import polars as pl

from fastprep.stats import KEY, Moments, StatCoroutine
from fastprep.steps._common.floats import to_float
from fastprep.steps._common.large_integers import FLOAT_INTEGER_LIMIT, can_exceed_float

_INT128_MAX = 2**127 - 1


def compute_width_edges(bin_count: int, low: float, high: float, dtype: pl.DataType) -> list[float]:
    """Return the inner edges of equal-width bins: 0.6, not 0.6000000000000001."""
    start, stop = _to_fraction(low, dtype), _to_fraction(high, dtype)
    width = (stop - start) / bin_count
    return [_to_float(start + width * index, dtype) for index in range(1, bin_count)]


def get_quantile_ranks(bin_count: int, value_count: int) -> list[int]:
    """Return the ranks of the values below and above each inner edge, in turn."""
    positions = (index * (value_count - 1) for index in range(1, bin_count))
    ranks = []
    for position in positions:
        lower_rank, remainder = divmod(position, bin_count)
        ranks += [lower_rank, lower_rank + 1 if remainder else lower_rank]
    return ranks


def compute_quantile_edges(
    bin_count: int, value_count: int, values: Sequence[float], dtype: pl.DataType
) -> list[float]:
    """Interpolate the inner edges between the `values` at `get_quantile_ranks`."""
    edges = []
    for index, (lower, upper) in enumerate(zip(values[::2], values[1::2], strict=True), 1):
        start, stop = _to_fraction(lower, dtype), _to_fraction(upper, dtype)
        weight = Fraction(index * (value_count - 1) % bin_count, bin_count)
        edges.append(_to_float(start + (stop - start) * weight, dtype))
    return edges


def separate_ties(name: str, edges: list[float], closed: str) -> StatCoroutine[list[float]]:
    """Move the last of equal edges to the next value, so that the tied value has its own bin."""
    if closed == "left":
        return (yield from _separate_left_closed(to_float(name), edges))
    mirrored = yield from _separate_left_closed(-to_float(name), [-edge for edge in edges[::-1]])
    return [-edge for edge in mirrored[::-1]]


def needs_integer_comparison(edges: Sequence[float], dtype: pl.DataType) -> bool:
    """Return whether comparing as floats could put an integer on the wrong side of an edge."""
    has_large_edge = any(FLOAT_INTEGER_LIMIT <= abs(edge) < math.inf for edge in edges)
    return has_large_edge and dtype.is_integer() and can_exceed_float(dtype)


def to_integer_edges(edges: Sequence[float], closed: str) -> tuple[tuple[int, int], list[int]]:
    """Return the outer and inner edges as integers that give the same bins for integer values."""
    low, *inner, high = (max(-_INT128_MAX, min(edge, _INT128_MAX)) for edge in edges)
    round_edge = math.ceil if closed == "left" else math.floor
    return (math.ceil(low), math.floor(high)), [round_edge(edge) for edge in inner]


def _separate_left_closed(value: pl.Expr, edges: list[float]) -> StatCoroutine[list[float]]:
    indices = [i for i in range(1, len(edges) - 1) if edges[i - 1] == edges[i] < edges[i + 1]]
    if not indices:
        return edges
    tied_values = pl.lit(pl.Series([edges[index] for index in indices], dtype=pl.Float64))
    # Group n holds the values above the nth tied value, up to the next one.
    groups = yield Moments(value, tied_values.search_sorted(value, "left"))
    successors = dict(groups.select(KEY, "min").rows())
    separated = list(edges)
    for group, index in enumerate(indices, 1):
        if successors[group] <= edges[index + 1]:
            separated[index] = successors[group]
    return separated


def _to_fraction(value: float, dtype: pl.DataType) -> Fraction:
    """Return the shortest decimal that reads as `value`: 0.2, not its binary expansion."""
    return Fraction(str(np.float32(value) if dtype == pl.Float32 else value))


def _to_float(value: Fraction, dtype: pl.DataType) -> float:
    return float(np.float32(float(value))) if dtype == pl.Float32 else float(value)
