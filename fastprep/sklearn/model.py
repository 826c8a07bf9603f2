"""`Model`: a recipe and an estimator combined, so that only training rows are dropped."""

from collections.abc import Callable, Mapping, Sized
from copy import deepcopy
from typing import Any, Self, override

import numpy as np
import polars as pl
from sklearn.base import MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.metrics import r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from fastprep import ops
from fastprep.api.fitted import Fitted
from fastprep.api.recipe import Recipe
from fastprep.api.result import Result
from fastprep.core.schema import TableSchema
from fastprep.errors import emit_notices, format_values
from fastprep.sklearn.base import (
    InvalidInputError,
    InvalidParameterError,
    RecipeEstimator,
    get_kept_mask,
    select_as_input_type,
    to_polars_frame,
)
from fastprep.steps.training.weights import Weights


def _estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda model: hasattr(getattr(model, "estimator_", model.estimator), method)


class Model(MetaEstimatorMixin, RecipeEstimator):
    """`fit` runs `recipe.clean` and trains the estimator on the result. Prediction only transforms.

    `Weights` become the estimator's `sample_weight`. If the recipe scales a regressor's target,
    predictions come back in the original units. After `fit` there are `fitted_`, `estimator_`
    and the `report_` of the cleaning.

    >>> import fastprep as fp
    >>> from sklearn.linear_model import LinearRegression
    >>> model = Model(fp.Recipe(fp.Outliers()), LinearRegression())
    >>> model.fit([[1], [2], [3], [4], [90]], [2, 4, 6, 8, 0]).predict([[90]]).round().tolist()
    [180.0]
    """

    def __init__(self, recipe: Recipe | None, estimator: Any) -> None:
        self.recipe = recipe
        self.estimator = estimator

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """`params` go to the estimator's `fit` unchanged.

        One with a value per row is refused if the recipe drops, adds or reorders rows.
        """
        recipe, table = self._build_training_input(X, y)
        if recipe.target is None and get_tags(self.estimator).target_tags.required:
            raise InvalidInputError(
                "Model requires y to be passed, but the target y is None.", code="missing_target"
            )
        if params.get("sample_weight") is not None:
            raise InvalidParameterError(
                "`sample_weight` can't follow rows that are dropped or resampled. Use Weights.",
                code="per_row_fit_parameter",
            )
        self.__dict__.pop("estimator_", None)
        result = recipe.clean(table)
        if params and _changes_rows(result):
            _validate_fit_params(params, result.report.rows_in)
        emit_notices(result.report.notices)
        self._set_fitted(result.fitted)
        self._rewrites_target = self._target is not None and _writes_target(result.fitted)
        if y is not None and self._rewrites_target:
            self._validate_target_is_reversible(table)
        rows, estimator = result.data, clone(self.estimator)
        for step in recipe.steps:
            if isinstance(step, Weights):
                _validate_accepts_weights(estimator)
                params["sample_weight"] = rows[step.name].to_numpy()
        labels = (
            None if self._target is None else _restore_label_type(rows[self._target].to_numpy(), y)
        )
        features = select_as_input_type(X, rows, self._features)
        try:
            self.estimator_ = estimator.fit(features, labels, **params)
        except (TypeError, ValueError) as error:
            # Some estimators accept strings and dates, so they can't be refused in advance.
            if note := _describe_non_numeric_features(rows[self._features]):
                error.add_note(note)
            raise
        self.report_ = result.report
        return self

    def predict(self, X: Any) -> np.ndarray:
        predicted = self._call_estimator("predict", X)
        if not (is_regressor(self) and self._target and self._rewrites_target):
            return predicted
        column = pl.DataFrame({self._target: np.ravel(predicted)})
        return self.fitted_.inverse_transform(column).to_series().to_numpy(writable=True)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._call_estimator("predict_proba", X)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._call_estimator("predict_log_proba", X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        return self._call_estimator("decision_function", X)

    @available_if(_estimator_has("score"))
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the estimator's score on all rows of `X`."""
        check_is_fitted(self)
        if is_regressor(self) and self._rewrites_target:
            return r2_score(y, self.predict(X), sample_weight=sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._call_estimator("score", X, y, **weights)

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @override
    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_") and hasattr(self, "estimator_")

    @override
    def __sklearn_tags__(self) -> Any:
        tags, estimator_tags = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        tags.estimator_type = estimator_tags.estimator_type
        tags.target_tags.required = estimator_tags.target_tags.required
        tags.classifier_tags, tags.regressor_tags = (
            estimator_tags.classifier_tags,
            estimator_tags.regressor_tags,
        )
        if is_classifier(self.estimator):
            tags.classifier_tags.multi_label = False
        return tags

    def _validate_target_is_reversible(self, table: Any) -> None:
        """Raise unless predictions can be converted back to the units or labels of `y`."""
        result = self.fitted_.clean(table, rejects=True)
        original = to_polars_frame(table[[self.fitted_.recipe.target]]).to_series()
        original, transformed = (
            original.filter(get_kept_mask(result)),
            to_polars_frame(result.data[[self._target]]),
        )
        if is_regressor(self):
            # A few clipped or corrected values do not change the unit.
            restored = self.fitted_.inverse_transform(transformed).to_series()
            old, new = (series.cast(pl.Float64, strict=False) for series in (original, restored))
            is_close = new.is_close(old, rel_tol=1e-4).drop_nulls()
            is_reversible = 2 * is_close.sum() >= len(is_close)
        else:
            labels = pl.DataFrame({"old": original, "new": transformed.to_series()}).drop_nulls()
            is_reversible = all(old == new for old, new in labels.unique().rows())
        if not is_reversible:
            raise InvalidParameterError(
                "The recipe changes the target in a way that predictions can't undo, so every "
                "score against y would be wrong. Change y beforehand, and leave that step out.",
                code="irreversible_target",
            )

    def _call_estimator(self, method: str, X: Any, *arguments: Any, **options: Any) -> Any:
        features = select_as_input_type(X, self._transform_table(X), self._features)
        return getattr(self.estimator_, method)(features, *arguments, **options)


def _describe_non_numeric_features(features: Any) -> str | None:
    schema = to_polars_frame(features).schema if features.shape[1] else {}
    names = [
        name for name, dtype in schema.items() if not (dtype.is_numeric() or dtype == pl.Boolean)
    ]
    if not names:
        return None
    return (
        f"These features are not numeric after the recipe: {format_values(names)}. Encode strings "
        "with OneHot or TargetEncode, and dates with DateParts(keep_original=False), or list the "
        "columns in `ids`."
    )


def _writes_target(fitted: Fitted) -> bool:
    table_schema = TableSchema.from_columns(fitted.schema, fitted.recipe.target)
    for _, op in fitted.build_ops(table_schema, drop_rows=False):
        if isinstance(op, ops.Set) and table_schema.target in op.columns:
            return True
        table_schema = table_schema.apply_op(op)
    return False


def _changes_rows(result: Result) -> bool:
    """Whether output row i may differ from input row i."""
    fitted, report = result.fitted, result.report
    if report.rows_rejected or report.rows_added:
        return True
    if any(
        step.traits.training_only and not isinstance(step, Weights) for step in fitted.recipe.steps
    ):
        return True
    table_schema = TableSchema.from_columns(fitted.schema, fitted.recipe.target)
    return any(
        isinstance(op, ops.Sort | ops.SortBy)
        for _, op in fitted.build_ops(table_schema, drop_rows=True)
    )


def _validate_fit_params(params: Mapping[str, Any], row_count: int) -> None:
    """Refuse per-row parameters, which scikit-learn too recognises by their length."""
    for parameter, value in params.items():
        if isinstance(value, Mapping):
            _validate_fit_params(value, row_count)
            continue
        shape = getattr(value, "shape", (len(value),) if isinstance(value, Sized) else ())
        if shape[:1] == (row_count,) and not isinstance(value, str):
            raise InvalidParameterError(
                t"Fit parameter {parameter!r} has a value for each of the {row_count:,} rows of X, "
                t"but the recipe drops, adds or reorders rows, so the values would be misaligned. "
                t"Remove those steps, or run recipe.clean() with the values as a column in `ids` "
                t"and fit the estimator on its result.",
                code="per_row_fit_parameter",
            )


def _validate_accepts_weights(estimator: Any) -> None:
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InvalidParameterError(
            t"{type(estimator).__name__} takes no `sample_weight`. Use Resample instead.",
            code="sample_weight_unsupported",
        )


def _restore_label_type(labels: np.ndarray, y: Any) -> np.ndarray:
    """Convert object labels back to a string array, if `y` was one."""
    was_text = y is not None and np.asarray(y).dtype.kind == "U"
    return labels.astype(str) if was_text and labels.dtype == object else labels
