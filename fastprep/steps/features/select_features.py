"""Defines the `SelectFeatures` step."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self, override

import numpy as np
import polars as pl
from pydantic import Field, FiniteFloat, PositiveFloat, PositiveInt, model_validator

from fastprep.core.expressions import is_missing, is_text
from fastprep.core.options import Seed
from fastprep.errors import DataError
from fastprep.messages import Message
from fastprep.names import col
from fastprep.ops import Op, Remove
from fastprep.selectors import Kind
from fastprep.stats import (
    KEY,
    Collect,
    Counts,
    Moments,
    RandomRows,
    StatCoroutine,
    gather_coroutines,
)
from fastprep.stats.correlations import Correlations
from fastprep.stats.extent import Extent
from fastprep.step import ColumnStep, Context, Fit, State, Traits
from fastprep.steps._common.floats import (
    to_column_major_array,
    to_float,
    to_floats,
    validate_magnitude,
)
from fastprep.steps.features import _categories, _target
lazy from fastprep.steps.features._scores import FeatureScorer

_DEFAULT_THRESHOLDS = {"correlation": 0.1, "mutual_info": 0.01, "lasso": 1e-5}
_SEQUENTIAL_METHODS = ("forward", "backward")
_MAX_INFERRED_CLASSES = 10


class SelectFeatures(ColumnStep):
    """Keep the numeric and boolean columns that best predict the target, and drop the others.

    Columns of other types are kept, so encode categories first. `correlation` is the absolute
    Pearson correlation, or the correlation ratio for classes, over pairwise complete rows, and
    is computed in a streaming pass. The other methods run scikit-learn on rows held in memory,
    with nulls imputed by the median for scoring only, and standardized columns for the linear
    models. Ties go to the earlier column. If no column reaches `threshold`, the best one is
    kept, with a notice.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"m2": [50, 70, 90, 99], "door": [3, 9, 9, 2], "rent": [5, 7, 9, 10]})
    >>> fp.Recipe(fp.SelectFeatures(k=1), target="rent").clean(raw).data.columns
    ['m2', 'rent']
    """

    method: Literal["correlation", "mutual_info", "forward", "backward", "lasso", "trees"] = Field(
        default="correlation",
        description="`forward` and `backward` add or remove one column at a time, by the "
        "cross-validated score of `model`. `lasso` ranks by coefficient, `trees` by importance in "
        "a random forest.",
    )
    k: PositiveInt | None = Field(
        default=None, description="The maximum number of columns to keep."
    )
    threshold: FiniteFloat | None = Field(
        default=None,
        description="The minimum score to keep a column. Defaults without `k`: `correlation` 0.1, "
        "`mutual_info` 0.01, `lasso` any nonzero coefficient, `trees` the mean importance. For "
        "`forward` and `backward`, the minimum gain in R² or accuracy (0.001).",
    )
    task: _target.Task = Field(
        default="auto",
        description="`auto` means classification for a text target and, except with "
        "`correlation`, for booleans or up to 10 distinct integers.",
    )
    max_classes: _target.MaxTargetClasses = _target.DEFAULT_MAX_CLASSES
    model: Literal["linear", "trees"] = Field(
        default="linear",
        description="The model for `forward` and `backward`: linear or logistic regression, or a "
        "random forest.",
    )
    alpha: PositiveFloat | None = Field(
        default=None, description="The penalty of `lasso`. By default, cross-validation chooses it."
    )
    folds: int = Field(default=5, ge=2, description="The number of cross-validation folds.")
    sample: PositiveInt | None = Field(
        default=None,
        description="Score on a random sample of at most this many rows. By default, all rows.",
    )
    seed: Seed = 0

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self._is_sequential and self.k is not None and self.threshold is not None:
            raise ValueError("`forward` and `backward` stop at `k` or `threshold`, so set only one")
        self.validate_options_apply("method", {"alpha": ["lasso"], "model": _SEQUENTIAL_METHODS})
        if self.sample is not None and self.method == "correlation":
            raise ValueError("`correlation` streams over all rows, so omit `sample`")
        return self

    @property
    def _is_sequential(self) -> bool:
        return self.method in _SEQUENTIAL_METHODS

    @property
    @override
    def learns_schema(self) -> bool:
        return True

    @property
    @override
    def traits(self) -> Traits:
        return Traits(
            collects_training_rows=self.method != "correlation" and self.sample is None,
            skips_identifiers=True,
        )

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("numeric", "boolean")

    @override
    def fit(self, context: Context) -> Fit:
        target, names = _target.validate_target(context, self.task), context.columns
        if not names:
            context.add_notice(
                Message(t"There are no numeric columns to select from.", code="no_columns")
            )
            return {"kept": [], "dropped": []}
        classes = yield from self._infer_classes(context, target)
        target_values: pl.Expr = pl.when(to_float(target).is_finite()).then(to_float(target))
        if classes is not None:
            target_values = _categories.encode_categories(
                target, context.schema[target], classes
            ).cast(pl.Float64)
        if self.method != "correlation":
            yield from _validate_target_varies(target_values, context)
            scores = yield from self._compute_model_scores(
                context, target_values, classes is not None
            )
        else:
            is_multiclass = classes is not None and len(classes) > 2
            _, scores = yield from gather_coroutines(
                _validate_target_varies(target_values, context),
                _compute_correlations(names, target_values, is_multiclass),
            )
        if len(overflowed_indices := np.flatnonzero(np.isnan(scores))):
            raise DataError(
                t"Column {names[overflowed_indices[0]]!r} or the target is too large to square. "
                t"Put Scale first.",
                code="value_too_large",
            )
        kept = [
            name
            for name, is_kept in zip(names, self._select_by_score(scores, context), strict=True)
            if is_kept
        ]
        state: State = {"kept": kept, "dropped": [name for name in names if name not in kept]}
        if not self._is_sequential:
            state["scores"] = dict(zip(names, scores.tolist(), strict=True))
        return state

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        yield Remove(state["dropped"])

    def _infer_classes(self, context: Context, target: str) -> StatCoroutine[pl.Series | None]:
        """Return the target's classes, or None for regression."""
        dtype = context.schema[target]
        if self.task == "classification" or is_text(dtype):
            return (yield from _target.find_classes(context, self.task, self.max_classes))
        if self.task == "regression" or self.method == "correlation":
            return None
        counts = yield Counts(col(target), top=_MAX_INFERRED_CLASSES)
        is_integral = (counts.values.cast(pl.Float64) % 1 == 0).all()
        has_few_values = counts.distinct <= min(_MAX_INFERRED_CLASSES, max(counts.total // 2, 2))
        return counts.values.sort() if is_integral and has_few_values else None

    def _compute_model_scores(
        self, context: Context, target_values: pl.Expr, is_classification: bool
    ) -> StatCoroutine[np.ndarray]:
        target = context.require_target()
        columns = to_floats(context.columns) | {target: target_values}
        if self.sample is None:
            rows = yield Collect(columns, copies=6, remedy="set `sample`")
        else:
            rows = yield RandomRows(columns, self.sample, self.seed)
        arrays = to_column_major_array(rows.filter(~is_missing(target, pl.Float64())))
        validate_magnitude(columns, arrays)
        return FeatureScorer(self, is_classification).compute_scores(arrays[:-1], arrays[-1])

    def _select_by_score(self, scores: np.ndarray, context: Context) -> np.ndarray:
        if self._is_sequential:
            return scores > 0
        threshold = self.threshold
        if threshold is None:
            threshold = -np.inf if self.k else _DEFAULT_THRESHOLDS.get(self.method, scores.mean())
        # Round so that summation order cannot break a tie between equal columns.
        rounded = scores.round(12)
        ranks = np.argsort(np.argsort(-rounded, kind="stable"))
        is_selected = (rounded >= round(threshold, 12)) & (ranks < (self.k or len(scores)))
        if not is_selected.any():
            column = context.columns[ranks.argmin()]
            context.add_notice(
                Message(
                    t"No column scores {threshold:g}, so only the best is kept: {column!r}.",
                    code="no_feature_above_threshold",
                )
            )
        return is_selected | (ranks == 0)


def _validate_target_varies(target_values: pl.Expr, context: Context) -> StatCoroutine[None]:
    extent = yield Extent(target_values)
    if extent.is_empty:
        raise _target.build_all_null_target_error(context)
    if extent.min == extent.max:
        raise DataError(
            t"The target {context.target!r} is constant. Fit on rows where it varies.",
            code="constant_target",
        )


def _compute_correlations(
    names: Sequence[str], target_values: pl.Expr, is_multiclass: bool
) -> StatCoroutine[np.ndarray]:
    if not is_multiclass:
        return np.abs((yield Correlations(to_floats(names), target_values)))
    moments_by_column = yield [Moments(to_float(name), target_values) for name in names]
    return np.array([_compute_correlation_ratio(groups) for groups in moments_by_column])


def _compute_correlation_ratio(groups: pl.DataFrame) -> float:
    groups = groups.drop_nulls(KEY)
    if groups.is_empty() or groups["min"].min() == groups["max"].max():
        return 0.0
    counts, means, stds = (groups[name].to_numpy() for name in ("count", "mean", "std"))
    between_class_squares = counts @ np.square(means - np.average(means, weights=counts))
    return float(
        np.sqrt(between_class_squares / (between_class_squares + counts @ np.square(stds)))
    )
