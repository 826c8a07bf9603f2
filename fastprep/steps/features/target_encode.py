"""Defines the `TargetEncode` step."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, override

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeFloat

from fastprep.core.expressions import (
    build_shuffle_key,
    gather_values,
    is_missing,
    is_text,
    to_hashable,
)
from fastprep.core.options import Seed
from fastprep.core.state_format import StateFormat
from fastprep.names import to_hidden_name
from fastprep.ops import Add, Keep, Op, Set
from fastprep.stats import StatCoroutine
from fastprep.stats.extent import Extent
from fastprep.stats.sums import Sums
from fastprep.step import Context, Fit, RewritingStep, State
from fastprep.steps._common.column_order import make_unique_names, order_new_columns
from fastprep.steps._common.floats import to_float
from fastprep.steps.features import _categories, _target
from fastprep.steps.features._categories import CategoryEncoder

_FOLD = to_hidden_name("fold")
_ARRAY_COPY_COUNT = 3  # Per category and fold: in-fold sums, out-of-fold sums and means.


class TargetEncode(CategoryEncoder, RewritingStep):
    """Replace each category with its mean target value, smoothed toward the overall mean.

    `recipe.clean` uses cross-fitting: each row is encoded from the other folds, so its own target
    does not leak. New rows are encoded from all training rows. Null is a category, and an unseen
    category gets the overall mean. A binary target gives the fraction of the class that sorts
    last, and a multiclass target gives one column `<column>_<class>` per class. Unlike in
    scikit-learn, a numeric target means regression by default, and folds are not stratified.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"town": ["Ely", "Ely", "Rye", "Rye"], "sold": [1, 1, 1, 0]})
    >>> fitted = fp.Recipe(fp.TargetEncode(smoothing=2), target="sold").fit(raw)
    >>> fitted.transform(pl.DataFrame({"town": ["Ely", "Rye", "Diss"]}))["town"].to_list()
    [0.875, 0.625, 0.75]
    """

    smoothing: NonNegativeFloat | Literal["auto"] = Field(
        default="auto",
        description="The weight of the overall mean, in rows. `auto` is the target's variance "
        "within the category divided by its overall variance.",
    )
    folds: int = Field(default=5, ge=2, le=100, description="The number of cross-fitting folds.")
    task: _target.Task = Field(
        default="auto",
        description="`auto` means classification for a text target, and regression otherwise.",
    )
    max_classes: _target.MaxTargetClasses = _target.DEFAULT_MAX_CLASSES
    seed: Seed = 0

    state_format = StateFormat(hidden_keys=("names",))

    @property
    @override
    def learns_schema(self) -> bool:
        return True

    @override
    def fit(self, context: Context) -> Fit:
        targets, offset, classes = yield from self._build_targets(context)
        values = {str(index): target_values for index, target_values in enumerate(targets)}
        values |= {} if classes is not None else {"squares": targets[0] * targets[0]}
        fold = self._fold
        group_sums = yield {
            name: Sums({"level": to_hashable(name, context.schema[name]), "fold": fold}, values)
            for name in context.columns
        }
        categories_by_column = {
            name: sums["level"].drop_nulls().unique() for name, sums in group_sums.items()
        }
        bytes_per_category = _ARRAY_COPY_COUNT * 8 * (len(values) + 1) * self.folds
        yield _categories.reserve_category_memory(
            sum(map(len, categories_by_column.values())), bytes_per_category
        )
        encodings, out_of_fold_means, used_names = {}, {}, set(context.schema)
        for name, groups in group_sums.items():
            categories = categories_by_column[name].sort()
            counts, sums, squares = _to_dense_sums(groups, categories, self.folds, len(targets))
            totals = [array.sum(axis=1, keepdims=True) for array in (counts, sums, squares)]
            out_of_fold = [
                total - in_fold
                for total, in_fold in zip(totals, (counts, sums, squares), strict=True)
            ]
            means = self._compute_smoothed_means(*totals)[:, 0] + offset
            out_of_fold_means[name] = self._compute_smoothed_means(*out_of_fold) + offset
            names = [name + self.suffix]
            if len(targets) > 1 and classes is not None:
                labels = _categories.get_category_labels(classes)
                names = make_unique_names(
                    (f"{names[0]}_{hidden_name}" for hidden_name in labels), used_names
                )
            encodings[name] = {
                "names": names,
                "levels": categories,
                "means": means[:-2],
                "missing": means[-2],
                "unseen": means[-1],
            }
        return {"encodings": encodings, "_crossed": out_of_fold_means}

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        tables = {
            name: np.vstack([encoding["means"], encoding["missing"], encoding["unseen"]])[:, None]
            for name, encoding in state["encodings"].items()
        }
        return self._encode(state, context, tables)

    @override
    def train(self, state: State, context: Context) -> Iterator[Op]:
        yield Set({_FOLD: self._fold})
        yield from self._encode(state, context, state["_crossed"])

    @property
    def _fold(self) -> pl.Expr:
        return (build_shuffle_key(self.seed) % self.folds).cast(pl.UInt8)

    def _build_targets(
        self, context: Context
    ) -> StatCoroutine[tuple[list[pl.Expr], float, pl.Series | None]]:
        """Return the expressions to average, the offset subtracted from them, and the classes."""
        target = _target.validate_target(context, self.task)
        dtype = context.schema[target]
        if self.task == "classification" or is_text(dtype):
            classes = yield from _target.find_classes(context, self.task, self.max_classes)
            if classes.is_empty():
                raise _target.build_all_null_target_error(context)
            code = _categories.encode_categories(target, dtype, classes)
            class_indices = range(len(classes)) if len(classes) > 2 else [len(classes) - 1]
            return [(code == index).cast(pl.Float64) for index in class_indices], 0.0, classes
        value = to_float(target)
        if (extent := (yield Extent(value))).is_empty:
            raise _target.build_all_null_target_error(context)
        # Shifting by the minimum avoids cancellation in the variance, and keeps integers exact.
        offset = extent.min
        return [pl.when(value.is_finite()).then(value - offset)], offset, None

    def _compute_smoothed_means(
        self, counts: np.ndarray, sums: np.ndarray, squares: np.ndarray
    ) -> np.ndarray:
        """Return the encoded values. All arrays have the axes (category, fold, target)."""
        row_counts = np.maximum(counts.sum(axis=0), 1)
        overall_mean = sums.sum(axis=0) / row_counts
        category_means = sums / np.maximum(counts, 1)
        weight: Any = self.smoothing
        if weight == "auto":
            variance = squares.sum(axis=0) / row_counts - overall_mean**2
            category_variances = np.maximum(squares / np.maximum(counts, 1) - category_means**2, 0)
            weight = category_variances / np.where(variance > 0, variance, np.inf)
        return overall_mean + (category_means - overall_mean) * (
            counts / np.maximum(counts + weight, 1)
        )

    def _encode(
        self, state: State, context: Context, tables: Mapping[str, np.ndarray]
    ) -> Iterator[Op]:
        encoded, new_names = {}, {}
        for name in context.columns:
            encoding, table = state["encodings"][name], tables[name]
            hidden_name = to_hidden_name(f"index {name}")
            lookup_index = _build_lookup_index(name, context.schema[name], encoding["levels"])
            yield Set(
                {
                    hidden_name: lookup_index * self.folds + pl.col(_FOLD)
                    if table.shape[1] > 1
                    else lookup_index
                }
            )
            new_names[name] = encoding["names"]
            for index, output_name in enumerate(encoding["names"]):
                encoded[output_name] = gather_values(
                    pl.Series(table[:, :, index].ravel()), pl.col(hidden_name)
                )
        is_in_place = all(names == [name] for name, names in new_names.items())
        yield (Set if is_in_place else Add)(encoded, materialize=True)
        if not is_in_place:
            yield Keep(order_new_columns(context.schema, new_names, keep=bool(self.suffix)))


def _build_lookup_index(name: str, dtype: pl.DataType, categories: pl.Series) -> pl.Expr:
    """Return each value's index in `categories`, followed by one for null and one for unseen."""
    code = (
        _categories.encode_categories(name, dtype, categories)
        .cast(pl.UInt32)
        .fill_null(len(categories) + 1)
    )
    return code - is_missing(name, dtype).cast(pl.UInt32)


def _to_dense_sums(
    groups: pl.DataFrame, categories: pl.Series, fold_count: int, target_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the counts, sums and sums of squares, with the axes (category, fold, target)."""
    lookup_indices = (
        groups.select(_build_lookup_index("level", categories.dtype, categories))
        .to_series()
        .to_numpy()
    )
    values = groups.drop("level", "fold").cast(pl.Float64)
    dense = np.zeros((len(categories) + 2, fold_count, values.width))
    dense[lookup_indices, groups["fold"].to_numpy()] = values.to_numpy()
    sums = dense[:, :, 1 : 1 + target_count]
    return dense[:, :, :1], sums, dense[:, :, -1:] if "squares" in values else sums
