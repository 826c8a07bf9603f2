"""The `Outliers` step."""

from collections.abc import Iterator
from typing import Any, Literal, Self, override

import polars as pl
from pydantic import Field, PositiveInt, model_validator

from fastprep.core.options import Names
from fastprep.core.state_format import StateFormat
from fastprep.messages import Message
from fastprep.names import col
from fastprep.ops import Add, Op, Reject, Set
from fastprep.selectors import Kind
from fastprep.stats import StatCoroutine, gather_coroutines
from fastprep.stats.distinct import BoundedDistinctCount
from fastprep.step import SKIPPED, Context, Fit, RewritingStep, State, Traits
from fastprep.steps._common.floats import get_float_type, to_float
from fastprep.steps._common.large_integers import (
    find_large_integer_columns,
    round_to_type,
    validate_float_cast,
)
from fastprep.steps._common.precision import validate_float_precision
from fastprep.steps._common.reasons import join_reasons
from fastprep.steps._common.training_rows import MaxRows, validate_row_count
from fastprep.steps.rows._bound_expressions import ColumnBounds
from fastprep.steps.rows._bounds import BoundsEstimator
lazy from fastprep.steps.rows import _knn_distance

_DEFAULT_THRESHOLDS = {"iqr": 1.5, "zscore": 3.0, "mad": 3.5, "quantile": 0.01, "knn": 3.0}


class Outliers(RewritingStep):
    """Drop, flag, clip or replace outliers.

    A missing value is never an outlier, and infinity always is. A value equal to a bound is kept.
    A column or group with zero spread keeps its finite values. `clip` and `median` convert the
    column to float, except that integers beyond 2**53 keep their type. Columns with exactly two
    values, such as flags, are skipped unless you name them.

    `knn` scores whole rows by the distance to their `k`-th nearest training row, which detects
    unusual combinations of ordinary values. It drops those rows, or flags them in `knn_outlier`. A
    row with a missing value is kept. The training rows are loaded into memory.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"kg": [1, 2, 3, 4, 90]})
    >>> fp.Recipe(fp.Outliers(action="clip")).clean(raw).data["kg"].to_list()
    [1.0, 2.0, 3.0, 4.0, 7.0]
    """

    method: Literal["iqr", "zscore", "mad", "quantile", "knn"] = Field(
        default="iqr", description="How to compute the bounds."
    )
    threshold: float | tuple[float, float] | None = Field(
        default=None,
        description="`iqr`: interquartile ranges beyond the quartiles (1.5). `zscore`: population "
        "standard deviations from the mean (3). `mad`: robust z-score, in scaled median absolute "
        "deviations from the median (3.5). `quantile`: the fraction in each tail (0.01), or the "
        "two quantiles. `knn`: interquartile ranges above the distances' upper quartile (3).",
    )
    action: Literal["drop", "flag", "clip", "null", "median"] = Field(
        default="drop",
        description="`flag` adds `<column>_outlier`. The last three replace the value.",
    )
    by: Names = Field(
        default=(),
        description="Learn bounds per group of these columns. An unseen group gets overall bounds.",
    )
    k: PositiveInt = Field(default=5, description="`knn`: use the distance to the k-th neighbor.")
    standardize: bool = Field(
        default=True,
        description="`knn`: scale each column to unit variance before measuring distance.",
    )
    max_rows: MaxRows = 1_000_000

    state_format = StateFormat(
        hidden_keys=("mean", "scale"),
        templates={"groups": "or by group: {}"},
        range_keys=("low", "high"),
    )

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        threshold = self._threshold
        if self.method == "quantile":
            if not 0 <= threshold[0] < threshold[1] <= 1:
                raise ValueError(
                    "the threshold must be a fraction under 0.5, or two increasing quantiles"
                )
        elif isinstance(threshold, tuple) or not 0 <= threshold < float("inf"):
            raise ValueError("the threshold must be one number, 0 or more")
        if self.suffix and self.action == "drop":
            raise ValueError("`suffix` needs an action other than `drop`")
        if self.method == "knn" and (self.by or self.action not in ("drop", "flag")):
            raise ValueError("`knn` can drop or flag whole rows, and takes no `by`")
        self.validate_options_apply(
            "method", dict.fromkeys(("k", "standardize", "max_rows"), ("knn",))
        )
        return self

    @property
    @override
    def traits(self) -> Traits:
        return Traits(
            stores_training_rows=self.method == "knn",
            collects_training_rows=self.method == "knn",
            skips_identifiers=True,
            preserves_scale=True,
        )

    @property
    def _threshold(self) -> Any:
        threshold = _DEFAULT_THRESHOLDS[self.method] if self.threshold is None else self.threshold
        if self.method == "quantile" and not isinstance(threshold, tuple):
            return threshold, 1 - threshold
        return threshold

    @property
    def _knn_options(self) -> _knn_distance.KnnOutlierOptions:
        return _knn_distance.KnnOutlierOptions(
            self.k, self._threshold, self.standardize, self.action, self.suffix
        )

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("numeric",)

    @override
    def fit(self, context: Context) -> Fit:
        if self.method == "knn":
            skipped, _ = yield from gather_coroutines(
                _find_two_valued_columns(context), validate_row_count(self.max_rows)
            )
            context = context.exclude_columns(skipped)
            state = yield from _knn_distance.fit_distance_bound(self._knn_options, context)
            return state | {SKIPPED: skipped}
        if self.action != "drop":
            context.validate_excludes_target(self.by)
        estimator = BoundsEstimator(
            self.method, self._threshold, with_median=self.action in ("median", "clip")
        )
        by = context.build_group_key(self.by)
        # Two-valued columns get bounds too, so that detecting them needs no pass of its own.
        skipped, large_integers, *results = yield from gather_coroutines(
            _find_two_valued_columns(context),
            find_large_integer_columns(
                context.columns if estimator.with_median else (), context.schema
            ),
            *(estimator.learn(to_float(name), by) for name in context.columns),
        )
        pairs = zip(context.columns, results, strict=True)
        bounds = {name: learned for name, learned in pairs if name not in skipped}
        for name, learned in bounds.items():
            yield from validate_float_precision(name, context.schema[name], learned["centre"] or 0)
            if learned["centre"] is None:
                context.add_no_values_notice(name)
            elif by is None and learned["low"] is None:
                text = t"Column {name!r} has no spread by {self.method}, so its finite values stay."
                context.add_notice(Message(text, code="no_spread"))
            elif by is not None and (group_count := learned["groups"]["low"].null_count()):
                text = (
                    t"Column {name!r} has no spread in {group_count:,} groups, "
                    t"whose finite values stay."
                )
                context.add_notice(Message(text, code="no_spread"))
            if not estimator.with_median:
                del learned["centre"]
                if by is not None:
                    learned["groups"] = learned["groups"].drop("centre")
        state = {"bounds": bounds, SKIPPED: skipped}
        return state | {"large_integers": large_integers} if large_integers else state

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        if self.method == "knn":
            yield from _knn_distance.build_outlier_ops(self._knn_options, state, context)
            return
        by = context.build_group_key(self.by)
        column_bounds = {
            name: ColumnBounds(name, context.schema[name], state["bounds"][name], by)
            for name in context.columns
        }
        if not column_bounds:
            return
        if by is not None:
            lookups: dict[str, pl.Expr] = {}
            for bounds in column_bounds.values():
                lookups |= bounds.build_group_lookups()
            yield Set(lookups, materialize=True)
        outlier_masks = {
            name: bounds.build_outlier_mask() for name, bounds in column_bounds.items()
        }
        if self.action == "drop":
            reasons: list[pl.Expr] = [
                pl.when(outlier_masks[name]).then(bounds.build_reason())
                for name, bounds in column_bounds.items()
            ]
            yield Reject(pl.any_horizontal(outlier_masks.values()), join_reasons(reasons))
        elif self.action == "flag":
            yield Add(
                {name + (self.suffix or "_outlier"): mask for name, mask in outlier_masks.items()}
            )
        elif self.action == "null":
            yield self.rewrite(
                {name: pl.when(~outlier_masks[name]).then(col(name)) for name in column_bounds},
                outlier_masks,
            )
        else:
            replaced_columns = {}
            for name, bounds in column_bounds.items():
                replacement = bounds.build_replacement(clip=self.action == "clip")
                dtype = bounds.dtype
                if name in state.get("large_integers", ()):
                    replacement = round_to_type(replacement, dtype)
                else:
                    yield from validate_float_cast(name, dtype, outlier_masks[name])
                    dtype = get_float_type(dtype)
                replaced = pl.when(outlier_masks[name]).then(replacement.cast(dtype))
                replaced_columns[name] = replaced.otherwise(col(name).cast(dtype))
            yield self.rewrite(replaced_columns, outlier_masks)


def _find_two_valued_columns(context: Context) -> StatCoroutine[dict[str, str]]:
    """Return the implicitly selected columns with exactly two values, each with that reason."""
    names = filter(set(context.implicit_columns).__contains__, context.columns)
    request = {name: BoundedDistinctCount(col(name), 3) for name in names}
    counts = (yield request) if request else {}
    return {name: "only two values" for name, count in counts.items() if count == 2}
