"""Defines the `Prune` step."""

from collections.abc import Iterator
from typing import Literal, Self, override

from pydantic import Field, model_validator
lazy import numpy as np

from fastprep.core.expressions import is_missing
from fastprep.errors import DataError, format_values
from fastprep.messages import Message
from fastprep.names import col
from fastprep.ops import Op, Remove
from fastprep.selectors import Kind
from fastprep.stats import Count
from fastprep.stats.dominant import CappedDistinctCount, DominantValue
from fastprep.step import ColumnStep, Context, Fit, State, Traits
lazy from fastprep.stats.covariance import Covariance

_DEFAULT_THRESHOLDS = {"missing": 0.5, "nearly_constant": 0.95, "correlated": 0.9}


class Prune(ColumnStep):
    """Drop uninformative columns: mostly null, constant, nearly constant or highly correlated.

    All methods but `missing` ignore nulls, and an all-null column is constant. Of correlated
    columns, the first is kept. Unlike in the usual pandas recipe, a column is dropped only if it
    correlates with a kept column that is non-null in at least three, and at least half, of the
    rows where it is non-null itself.

    >>> import fastprep as fp, polars as pl
    >>> raw = pl.DataFrame({"kg": [1, 2, 4], "lb": [2.2, 4.4, 8.8], "age": [9, 1, 7]})
    >>> fp.Recipe(fp.Prune(method="correlated")).clean(raw).data.columns
    ['kg', 'age']
    """

    method: Literal["missing", "constant", "nearly_constant", "correlated"] = Field(
        default="missing", description="The criterion for dropping a column."
    )
    threshold: float | None = Field(
        default=None,
        ge=0,
        lt=1,
        description="Drop a column above this value. `missing`: the fraction of nulls (0.5). "
        "`nearly_constant`: the fraction of the most frequent value (0.95). "
        "`correlated`: the absolute Pearson correlation (0.9).",
    )

    @model_validator(mode="after")
    def _validate_threshold(self) -> Self:
        if self.method == "constant" and self.threshold is not None:
            raise ValueError("`constant` takes no threshold. Use `nearly_constant`")
        if self.method == "nearly_constant" and self._threshold <= 0.5:
            raise ValueError("the threshold of `nearly_constant` must be over 0.5")
        return self

    @property
    def _threshold(self) -> float:
        return _DEFAULT_THRESHOLDS[self.method] if self.threshold is None else self.threshold

    @property
    @override
    def learns_schema(self) -> bool:
        return True

    @property
    @override
    def traits(self) -> Traits:
        return Traits(skips_identifiers=self.method == "correlated")

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("numeric", "boolean") if self.method == "correlated" else ("everything",)

    @override
    def fit(self, context: Context) -> Fit:
        if not context.columns:
            return {"dropped": {}}
        find_by_method = {
            "missing": self._find_mostly_null,
            "constant": self._find_constant,
            "nearly_constant": self._find_nearly_constant,
            "correlated": self._find_correlated,
        }
        dropped = yield from find_by_method[self.method](context)
        if len(dropped) == len(context.schema):
            raise DataError(
                t"Every column is {self.method.replace('_', ' ')}, so none would be left. "
                t"Check the input, or change `threshold`.",
                code="no_columns_left",
            )
        if dropped:
            context.add_notice(
                Message(t"Dropped {format_values(dropped, 12)}.", code="columns_dropped")
            )
        return {"dropped": dropped}

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        yield Remove(list(state["dropped"]))

    def _find_mostly_null(self, context: Context) -> Fit:
        row_count, null_counts = yield (
            Count(),
            {name: Count(is_missing(name, context.schema[name])) for name in context.columns},
        )
        fractions = {name: count / max(row_count, 1) for name, count in null_counts.items()}
        return {
            name: f"{fraction:.1%} missing"
            for name, fraction in fractions.items()
            if fraction > self._threshold
        }

    def _find_constant(self, context: Context) -> Fit:
        row_count, distinct_counts = yield (
            Count(),
            {name: CappedDistinctCount(col(name)) for name in context.columns},
        )
        reasons = {0: "no values", 1: "100.0% one value"} if row_count else {}
        return {name: reasons[count] for name, count in distinct_counts.items() if count in reasons}

    def _find_nearly_constant(self, context: Context) -> Fit:
        request = {name: DominantValue(col(name), self._threshold) for name in context.columns}
        row_count, counts = yield Count(), request
        return {
            name: f"{top_count / value_count:.1%} one value" if value_count else "no values"
            for name, (value_count, top_count) in counts.items()
            if row_count and (top_count == value_count or top_count / value_count > self._threshold)
        }

    def _find_correlated(self, context: Context) -> Fit:
        names = context.columns
        covariance = yield Covariance({name: col(name) for name in names})
        correlation, pair_counts = covariance.correlation, covariance.count
        has_enough_pairs = pair_counts >= np.maximum(pair_counts.diagonal() / 2, 3)[:, None]
        is_correlated = has_enough_pairs & (np.abs(correlation) > self._threshold + 1e-12)
        is_kept, dropped = np.zeros(len(names), bool), {}
        for index, name in enumerate(names):
            kept_indices = np.flatnonzero(is_correlated[index] & is_kept)
            if len(kept_indices):
                kept_index = kept_indices[0]
                dropped[name] = f"r = {correlation[index, kept_index]:.3f} with {names[kept_index]}"
            else:
                is_kept[index] = True
        return dropped
