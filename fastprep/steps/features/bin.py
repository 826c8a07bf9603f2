"""Defines the `Bin` step."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Literal, Self, override

import numpy as np
import polars as pl
from pydantic import Field, StrictInt, model_validator

from fastprep.core.expressions import Schema, gather_values, is_missing
from fastprep.core.options import Name, OrderedValues
from fastprep.messages import Message
from fastprep.names import col
from fastprep.ops import Op
from fastprep.selectors import Kind
from fastprep.stats import Ranked, gather_coroutines
from fastprep.stats.extent import Extent, Range
from fastprep.step import Context, Fit, RewritingStep, State, Traits
from fastprep.steps._common.floats import to_float
from fastprep.steps._common.large_integers import FLOAT_INTEGER_LIMIT
from fastprep.steps._common.precision import validate_float_precision
from fastprep.steps._common.reasons import build_bad_value_op, format_name_and_value, format_value
from fastprep.steps.features import _bin_edges, _categories
from fastprep.steps.features._inverse import find_output_columns, restore_columns

# Up to this many edges, one comparison per edge is faster than a binary search.
_MAX_COMPARED_EDGES = 16


class Bin(RewritingStep):
    """Discretize numbers into bins: an Int32 index from 0, or a label. Nulls stay null.

    The outer learned bins are unbounded, so every value has a bin. A value that spans several
    quantile edges gets its own bin. Empty bins are dropped with a notice, and the others keep
    their labels. Quantiles are interpolated, as with `quantile_method="linear"` in scikit-learn.
    The inverse transform returns each bin's midpoint.

    >>> import fastprep as fp
    >>> step = fp.Bin("age", edges=[0, 18, 65, 120], labels=["child", "adult", "senior"])
    >>> fp.Recipe(step).clean(pl.DataFrame({"age": [7, 18, 70]})).data["age"].to_list()
    ['child', 'adult', 'senior']
    """

    method: Literal["quantile", "width"] = Field(
        default="quantile", description="Equal-frequency or equal-width bins."
    )
    bins: int | None = Field(
        default=None,
        ge=2,
        le=100_000,
        description="The number of bins to learn. By default, one per label, or 5.",
    )
    edges: OrderedValues[float | StrictInt] | None = Field(
        default=None,
        description="Increasing bin edges, including the outer two, to use instead of learned "
        "ones. With one more label than edges, the outer bins are unbounded.",
    )
    labels: OrderedValues[Name] | bool = Field(
        default=False, description="A name for each bin, or true for intervals such as `[0, 18)`."
    )
    closed: Literal["left", "right"] = Field(
        default="left", description="Which edge of a bin is inclusive. Both outer edges always are."
    )
    outside: Literal["raise", "reject", "null", "nearest"] = Field(
        default="raise", description="How to handle a value outside `edges`."
    )

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.edges is not None:
            if self.bins is not None or self.method != "quantile":
                raise ValueError("`edges` defines the bins, so omit `bins` and `method`")
            if len(self._explicit_edges) < 2 or not all(
                low < high for low, high in pairwise(self._explicit_edges)
            ):
                raise ValueError("`edges` must be two or more increasing numbers")
        if isinstance(self.labels, tuple):
            if len(self.labels) != self._bin_count or not self.labels:
                raise ValueError(f"there are {self._bin_count} bins, so pass as many `labels`")
            if len(set(self.labels)) < len(self.labels):
                raise ValueError("`labels` must be unique")
        return self

    @property
    def _explicit_edges(self) -> list[float]:
        # An integer edge that a float would round stays an integer.
        edges = [
            edge if abs(edge) > FLOAT_INTEGER_LIMIT else float(edge) for edge in self.edges or ()
        ]
        is_unbounded = isinstance(self.labels, tuple) and len(self.labels) == len(edges) + 1
        return [-math.inf, *edges, math.inf] if is_unbounded else edges

    @property
    def _bin_count(self) -> int:
        if self.edges is not None:
            return len(self._explicit_edges) - 1
        return self.bins or (len(self.labels) if isinstance(self.labels, tuple) else 0) or 5

    @property
    @override
    def learns(self) -> bool:
        return self.edges is None

    @property
    @override
    def learns_schema(self) -> bool:
        return self.learns and self.labels is True

    @property
    @override
    def traits(self) -> Traits:
        return Traits(skips_identifiers=True)

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("numeric",)

    @override
    def fit(self, context: Context) -> Fit:
        if self.edges is not None:
            return {
                "bins": {
                    name: self._merge_empty_bins(self._explicit_edges) for name in context.columns
                }
            }
        ranks = partial(_bin_edges.get_quantile_ranks, self._bin_count)
        results = yield {
            name: (
                Extent(col(name)),
                Ranked(col(name), ranks) if self.method == "quantile" else None,
            )
            for name in context.columns
        }
        bins = yield from gather_coroutines(
            *(
                self._learn_bins(name, extent, ranked, context)
                for name, (extent, ranked) in results.items()
            )
        )
        return {"bins": dict(zip(results, bins, strict=True))}

    def _learn_bins(
        self, name: str, extent: Range, ranked: tuple[int, list[float]] | None, context: Context
    ) -> Fit:
        if extent.is_empty:
            context.add_notice(
                Message(
                    t"Column {name!r} has no values to learn from, so it has one bin.",
                    code="all_null_column",
                )
            )
            return self._merge_empty_bins([-math.inf, math.inf])
        low, high, dtype = extent.min, extent.max, context.schema[name]
        yield from validate_float_precision(name, dtype, high)
        if ranked is None:
            inner = _bin_edges.compute_width_edges(self._bin_count, low, high, dtype)
            edges = [low, *inner, high]
        else:
            inner = _bin_edges.compute_quantile_edges(self._bin_count, *ranked, dtype)
            edges = yield from _bin_edges.separate_ties(name, [low, *inner, high], self.closed)
        bins = self._merge_empty_bins(edges)
        if (bin_count := bins["count"]) < self._bin_count:
            context.add_notice(
                Message(
                    t"Column {name!r} has {bin_count} {'bin' if bin_count == 1 else 'bins'}, not "
                    t"{self._bin_count}, because edges that repeat were merged.",
                    code="bins_merged",
                )
            )
        return bins

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        binned = {}
        for name in context.columns:
            bins, dtype = state["bins"][name], context.schema[name]
            # Round explicit edges as the column is: Float32 0.7 is less than Float64 0.7.
            is_float32 = dtype == pl.Float32 and self.edges is not None
            edges = (
                [float(np.float32(edge)) for edge in bins["edges"]] if is_float32 else bins["edges"]
            )
            null_mask, value = is_missing(name, dtype), to_float(name)
            outer, inner = (edges[0], edges[-1]), edges[1:-1]
            if self.edges is not None and _bin_edges.needs_integer_comparison(edges, dtype):
                value = col(name).cast(pl.Int128)
                outer, inner = _bin_edges.to_integer_edges(edges, self.closed)
            if self.edges is not None and self.outside != "nearest":
                is_outside = ~null_mask & ~value.is_between(*outer)
                yield self._build_outside_op(name, dtype, is_outside)
                null_mask = null_mask | is_outside
            bin_index = pl.when(~null_mask).then(self._build_bin_index(value, inner))
            labels = self._get_labels(bins)
            binned[name] = bin_index if labels is None else gather_values(labels, bin_index)
        yield self.rewrite(binned)

    @override
    def invert(self, state: State, context: Context, present: Schema) -> Iterator[Op]:
        midpoints = {}
        for name, output_name in find_output_columns(context.columns, self.suffix, present).items():
            bins = state["bins"][name]
            bin_index = col(output_name)
            if (labels := self._get_labels(bins)) is not None:
                bin_index = _categories.encode_categories(
                    output_name, pl.String(), labels.cast(pl.String)
                )
            finite_edges = (
                [edge for edge in pair if math.isfinite(edge)] for pair in pairwise(bins["edges"])
            )
            values = pl.Series(
                [np.mean(pair) if pair else None for pair in finite_edges], dtype=pl.Float64
            )
            midpoints[name] = _categories.decode_categories(bin_index, values, pl.Float64())
        return restore_columns(midpoints, self.suffix, present)

    def _merge_empty_bins(self, edges: Sequence[float]) -> dict[str, Any]:
        # One outer bin includes both its edges, so it has values even if they are equal.
        inclusive_index = len(edges) - 2 if self.closed == "left" else 0
        kept = [
            index
            for index, (low, high) in enumerate(pairwise(edges))
            if low < high or index == inclusive_index
        ]
        kept = kept if edges[0] < edges[-1] else [0]
        bins = {"count": len(kept), "edges": [edges[0], *(edges[index + 1] for index in kept)]}
        if isinstance(self.labels, tuple):
            bins["labels"] = [self.labels[bin_index] for bin_index in kept]
        return bins

    def _build_bin_index(self, value: pl.Expr, inner: Sequence[float]) -> pl.Expr:
        is_left_closed = self.closed == "left"
        if len(inner) > _MAX_COMPARED_EDGES:
            edges = pl.lit(
                pl.Series(inner, dtype=pl.Int128 if type(inner[0]) is int else pl.Float64)
            )
            return edges.search_sorted(value, "right" if is_left_closed else "left").cast(pl.Int32)
        bin_index = pl.lit(0, pl.Int32)
        for index, edge in enumerate(inner, 1):
            is_past = value >= edge if is_left_closed else value > edge
            bin_index = pl.when(is_past).then(pl.lit(index, pl.Int32)).otherwise(bin_index)
        return bin_index

    def _get_labels(self, bins: dict[str, Any]) -> pl.Series | None:
        if isinstance(self.labels, tuple):
            return pl.Series(bins["labels"], dtype=pl.Enum(self.labels))
        if not self.labels:
            return None
        edges = bins["edges"]
        for digits in (6, 12, 17):
            texts = [
                str(edge) if type(edge) is int else f"{edge + 0.0:.{digits}g}" for edge in edges
            ]
            if len(set(texts)) == len(set(edges)):
                break
        opening, closing = "[)" if self.closed == "left" else "(]"
        labels = [f"{opening}{low}, {high}{closing}" for low, high in pairwise(texts)]
        labels[0] = "[" + labels[0][1:]
        labels[-1] = labels[-1][:-1] + "]"
        return pl.Series(labels, dtype=pl.Enum(labels))

    def _build_outside_op(self, name: str, dtype: pl.DataType, is_outside: pl.Expr) -> Op:
        problem = (
            f"outside the edges, {self._explicit_edges[0]:.12g} to {self._explicit_edges[-1]:.12g}"
        )
        return build_bad_value_op(
            self.outside,
            is_outside,
            reason=format_name_and_value(name, dtype) + f" is {problem}",
            remedy="Add an edge, which may be infinite, or set `outside`",
            notice=Message(
                t"Column {name!r} has values {problem}, which become null", code="outside_bin_edges"
            ),
            example=format_value(name, dtype),
        )
