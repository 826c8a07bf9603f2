"""The estimators' base class: exposes step options as parameters, and joins `X` and `y`."""

from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
lazy import pyarrow as pa

from fastprep.api.fitted import Fitted
from fastprep.api.recipe import Recipe
from fastprep.api.result import Result
from fastprep.core.forking import validate_process
from fastprep.core.frames import build_frame
from fastprep.core.schema import TableSchema
from fastprep.errors import DataError, UsageError, suggest_choices
from fastprep.io.interop.arrow import build_object_array, from_arrow
from fastprep.io.interop.results import is_eager, is_pandas
from fastprep.io.read.frames import create_frame_fragment
from fastprep.names import find_column
from fastprep.step import build_step_labels

_PREFIX = "recipe__"


class InvalidParameterError(UsageError, ValueError):
    """An invalid estimator parameter. scikit-learn's callers expect a `ValueError`."""


class InvalidInputError(DataError, ValueError):
    """An invalid `X` or `y`. scikit-learn's callers expect a `ValueError`."""


class RecipeEstimator(BaseEstimator):
    recipe: Recipe | None
    fitted_: Fitted

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        if deep:
            for label, step in self._get_labeled_steps().items():
                params[_PREFIX + label] = step
                params |= {f"{_PREFIX}{label}__{option}": value for option, value in step}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, without modifying the `Recipe` object that was passed in.

        `recipe__impute__strategy` sets a step's option. `recipe__impute` replaces the step, or
        removes it if the value is "passthrough".
        """
        nested = {key: params.pop(key) for key in list(params) if key.startswith(_PREFIX)}
        super().set_params(**params)
        if not nested:
            return self
        steps = self._get_labeled_steps()
        changes: dict[str, dict[str, Any]] = {label: {} for label in steps}
        for key, value in nested.items():
            label, _, option = key.removeprefix(_PREFIX).partition("__")
            if label not in steps:
                hint = suggest_choices(label, steps)
                raise InvalidParameterError(
                    t"Invalid parameter {key!r}: no step is {label!r}. {hint}", code="unknown_step"
                )
            if option:
                changes[label][option] = value.item() if isinstance(value, np.generic) else value
            else:
                steps[label] = value
        try:
            new_steps = [
                type(step)(**step.get_non_default_options() | changes[label])
                if changes[label]
                else step
                for label, step in steps.items()
                if step not in (None, "passthrough")
            ]
            self.recipe = replace_recipe(self._get_recipe(), new_steps, self._get_recipe().target)
        except UsageError as error:
            raise InvalidParameterError(error.message) from None
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    def _get_labeled_steps(self) -> dict[str, Any]:
        steps = self.recipe.steps if isinstance(self.recipe, Recipe) else ()
        return dict(zip(build_step_labels(steps), steps, strict=True))

    def _get_recipe(self) -> Recipe:
        if not isinstance(self.recipe, Recipe | None):
            raise InvalidParameterError(
                t"`recipe` is {self.recipe!r}. Give a Recipe, as in fp.Recipe(fp.Impute()).",
                code="invalid_recipe",
            )
        return self.recipe or Recipe()

    def _build_training_input(self, X: Any, y: Any) -> tuple[Recipe, Any]:
        """Return the recipe and its input table, with `y` added as the target column."""
        self.__dict__.pop("fitted_", None)
        recipe, table = self._get_recipe(), self._build_table(X, reset=True)
        _validate_steps(recipe)
        self._columns = names = list(table.columns)
        target_column = None if recipe.target is None else find_column(recipe.target, names)
        if y is None:
            return replace_recipe(recipe, recipe.steps, target_column), table
        target = target_column or recipe.target or "target"
        while recipe.target is None and find_column(target, names):
            target += "_"
        labels = to_series(column_or_1d(y, warn=True))
        if len(labels) != len(table):
            raise InvalidInputError(
                t"X has {len(table):,} rows and y {len(labels):,}. Align them.",
                code="length_mismatch",
            )
        if is_pandas(table):
            table = table.assign(**{target: labels.to_pandas().array})
        else:
            table = table.with_columns(labels.alias(target))
        return replace_recipe(recipe, recipe.steps, target), table

    def _build_table(self, X: Any, reset: bool = False) -> Any:
        """Return `X` as a frame with the fitted column names. A pandas frame stays pandas."""
        validate_process()
        if isinstance(X, pl.LazyFrame):
            raise InvalidInputError(
                "scikit-learn needs rows in memory. Call .collect() first.", code="lazy_input"
            )
        if is_eager(X):
            frame = X if is_pandas(X) else to_polars_frame(X)
            if reset:
                validate_data(self, frame, skip_check_array=True)
            if all(isinstance(label, str) for label in frame.columns):
                return frame if reset or self._has_names else self._name_columns_by_position(frame)
            return self._name_columns_by_position(frame, reset)
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
            X = np.array(X, dtype=object)  # Otherwise NumPy would convert the numbers to strings.
        array = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        if reset:
            validate_data(self, array, skip_check_array=True)
        columns = {str(index): to_series(column) for index, column in enumerate(array.T)}
        return self._name_columns_by_position(pl.DataFrame(columns), reset)

    @property
    def _has_names(self) -> bool:
        return hasattr(self, "feature_names_in_")

    def _name_columns_by_position(self, frame: Any, reset: bool = False) -> Any:
        width = frame.shape[1]
        names = [f"x{index}" for index in range(width)] if reset else self._columns
        if width != len(names):
            raise InvalidInputError(
                t"X has {width} features, but {type(self).__name__} is expecting {len(names)} "
                t"features as input.",
                code="feature_count_mismatch",
            )
        if is_pandas(frame):
            return frame.set_axis(names, axis=1)
        return frame.rename(dict(zip(frame.columns, names, strict=True)))

    def _set_fitted(self, fitted: Fitted) -> None:
        """Store `fitted`, and the names of the output's target and features (excluding ids)."""
        target, ids = fitted.recipe.target, fitted.recipe.ids
        self._target = _get_output_schema(
            fitted, TableSchema.from_columns(fitted.schema, target, ids)
        ).target
        feature_schema = {name: dtype for name, dtype in fitted.schema.items() if name != target}
        output = _get_output_schema(fitted, TableSchema.from_columns(feature_schema, None, ids))
        self._features = [name for name in output.schema if name not in output.ids]
        self.fitted_ = fitted

    def _transform_table(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.fitted_.transform(self._build_table(X))


def _validate_steps(recipe: Recipe) -> None:
    for step_number, step in enumerate(recipe.steps, 1):
        if step.traits.multiplies_rows:
            raise InvalidParameterError(
                t"Step {step_number} ({step.key}) turns one row into several, but scikit-learn "
                t"needs one output row for each row of X. Run it first, with `recipe.clean`.",
                code="step_multiplies_rows",
            )
        if step.traits.reference_keys:
            raise InvalidParameterError(
                t"Step {step_number} ({step.key}) needs a reference table, which scikit-learn "
                t"cannot pass. Run it first, with `recipe.clean`.",
                code="step_needs_reference",
            )


def replace_recipe(recipe: Recipe, steps: Any, target: str | None) -> Recipe:
    return Recipe(*steps, target=target, ids=recipe.ids, read=recipe.read)


def select_as_input_type(X: Any, table: Any, names: list[str]) -> Any:
    """Return the columns `names` of `table`: a frame if `X` is one, and otherwise an array."""
    if is_pandas(table):
        return table[names]
    table = build_frame(table[name] for name in names) if names else table.drop(table.columns)
    return table if is_eager(X) else table.to_numpy(writable=True)


def get_kept_mask(result: Result) -> np.ndarray:
    """Return the mask of input rows that a `clean` with `rejects=True` kept."""
    kept = np.ones(result.report.rows_in, bool)
    kept[np.asarray(result.rejects["_row"]) - 1] = False
    return kept


def to_polars_frame(X: Any) -> pl.DataFrame:
    fragment = create_frame_fragment(X)
    rows = fragment.read_sample()[0]
    return rows.drop(name for name in rows.columns if name not in fragment.types)


def to_series(values: np.ndarray) -> pl.Series:
    if values.dtype != object:
        return pl.Series(values, nan_to_null=values.dtype.kind == "f")
    try:
        return from_arrow(pa.table({"values": build_object_array(values)})).to_series()
    except pa.ArrowException as error:
        raise InvalidInputError(
            t"A column mixes types of value ({error}). Give each column one type.",
            code="mixed_types",
        ) from None


def _get_output_schema(fitted: Fitted, table_schema: TableSchema) -> TableSchema:
    for _, op in fitted.build_ops(table_schema, drop_rows=False):
        table_schema = table_schema.apply_op(op)
    return table_schema
