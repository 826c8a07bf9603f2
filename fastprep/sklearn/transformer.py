"""`Transformer`: a recipe as a step of a `Pipeline` or `ColumnTransformer`."""

from typing import Any, Self, override

import numpy as np
import polars as pl
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted
lazy import pandas as pd

from fastprep.api.recipe import Recipe
from fastprep.api.result import Result
from fastprep.errors import emit_notices
from fastprep.io.interop.results import is_eager, is_pandas
from fastprep.messages import Message
from fastprep.sklearn.base import (
    InvalidInputError,
    InvalidParameterError,
    RecipeEstimator,
    get_kept_mask,
    replace_recipe,
    select_as_input_type,
    to_polars_frame,
    to_series,
)
from fastprep.step import Step, build_step_labels
from fastprep.steps.rows.dedupe import Dedupe


class Transformer(TransformerMixin, RecipeEstimator):
    """A transformer that learns what `recipe.fit` learns, and returns one row per input row.

    Filters determine which rows later steps learn from, but drop none. `fit_transform` cross-fits
    `TargetEncode`. `y` is the recipe's target; the output has neither it nor the ids. The columns
    of an array are named `x0`, `x1` and so on. After `fit`, `fitted_` is the `Fitted` recipe.

    >>> import fastprep as fp
    >>> Transformer(fp.Recipe(fp.Impute())).fit_transform([[1.0], [np.nan], [3.0]]).tolist()
    [[1.0], [2.0], [3.0]]
    """

    def __init__(self, recipe: Recipe | None = None) -> None:
        self.recipe = recipe

    def fit(self, X: Any, y: Any = None) -> Self:
        recipe, table = self._build_row_preserving_input(X, y)
        self._set_fitted(recipe.fit(table))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        recipe, table = self._build_row_preserving_input(X, y)
        cross_fitting_indices = [
            index
            for index, step in enumerate(recipe.steps)
            if step.learns and type(step).train is not Step.train and not isinstance(step, Dedupe)
        ]
        if not cross_fitting_indices:
            self._set_fitted(recipe.fit(table))
            return self._convert_output(X, self.fitted_.transform(table))
        result = recipe.clean(table, rejects=True)
        self._set_fitted(result.fitted)
        emit_notices(result.report.notices)
        for step in result.report.steps:
            if (
                step.rows_dropped
                and step.step in build_step_labels(recipe.steps)[cross_fitting_indices[0] :]
            ):
                raise InvalidParameterError(
                    t"Step {step.step!r} drops cross-fitted rows, which a transformer can't return "
                    t"without leaking the target. Move it earlier, or use Model.",
                    code="target_leakage",
                )
        return self._convert_output(X, _restore_dropped_rows(result, table))

    def transform(self, X: Any) -> Any:
        return self._convert_output(X, self._transform_table(X))

    def inverse_transform(self, X: Any) -> Any:
        """Invert the steps that are invertible."""
        check_is_fitted(self)
        if is_pandas(X):
            table = X
        else:
            table = to_polars_frame(X) if is_eager(X) else self._name_output_columns(X)
        restored = self.fitted_.inverse_transform(table)
        return select_as_input_type(X, restored, list(restored.columns))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        input_names = self._columns if input_features is None else list(input_features)
        if self._has_names and input_names != self._columns:
            raise InvalidInputError(
                "input_features is not equal to feature_names_in_. Leave it out.",
                code="feature_name_mismatch",
            )
        if len(input_names) != len(self._columns):
            raise InvalidInputError(
                t"input_features should have length equal to number of features "
                t"({len(self._columns)}), got {len(input_names)}.",
                code="feature_count_mismatch",
            )
        if self._has_names:
            return np.array(self._features, dtype=object)
        # In a pipeline, `input_features` names the columns of the previous step's array.
        input_name_by_column = dict(zip(self._columns, input_names, strict=True))
        parts = (name.partition("_") for name in self._features)
        names = [
            input_name_by_column.get(column, column) + separator + suffix
            for column, separator, suffix in parts
        ]
        return np.array(names, dtype=object)

    @override
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _build_row_preserving_input(self, X: Any, y: Any) -> tuple[Recipe, Any]:
        # A pipeline passes its `y` to every step, even a multi-output one that is no column.
        recipe, table = self._build_training_input(
            X, y if np.asarray(y).shape[1:] <= (1,) else None
        )
        if skipped := [step.key for step in recipe.steps if step.traits.training_only]:
            text = t"A transformer keeps every row, so skips {skipped[0]}. Model runs it."
            emit_notices([Message(text, code="training_step_skipped")])
        steps = [
            step
            for step in recipe.steps
            if not (step.traits.training_only or step.traits.sorts_rows)
        ]
        return replace_recipe(recipe, steps, recipe.target), table

    def _convert_output(self, X: Any, table: Any) -> Any:
        """Apply `set_output` here: scikit-learn's Polars to pandas conversion loses dtypes."""
        output_config = getattr(self, "_sklearn_output_config", {})
        container = output_config.get("transform", get_config()["transform_output"])
        if container == "default" or is_pandas(table):
            return select_as_input_type(X, table, self._features)
        features = select_as_input_type(table, table, self._features)
        return features.to_pandas() if container == "pandas" else features

    def _name_output_columns(self, X: Any) -> pl.DataFrame:
        array = check_array(X, dtype=None, ensure_all_finite=False)
        if array.shape[1] != len(self._features):
            raise InvalidInputError(
                t"X has {array.shape[1]} columns. Give the {len(self._features)} of `transform`.",
                code="feature_count_mismatch",
            )
        return pl.DataFrame(dict(zip(self._features, map(to_series, array.T), strict=True)))


def _restore_dropped_rows(result: Result, table: Any) -> Any:
    """Insert the transformed rejected rows. They were not cross-fitted, so this leaks nothing."""
    if not result.report.rows_rejected:
        return result.data
    dropped = ~get_kept_mask(result)
    original_order = np.argsort(np.argsort(dropped, kind="stable"))
    if not is_pandas(table):
        return pl.concat([result.data, result.fitted.transform(table.filter(dropped))])[
            original_order
        ]
    return pd.concat([result.data, result.fitted.transform(table[dropped])]).iloc[original_order]
