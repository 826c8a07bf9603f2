"""Converts typed columns to points for a neighbor search, and points back to typed columns."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import field, replace
from decimal import Decimal

import numpy as np
import polars as pl

from fastprep.core.expressions import Schema, is_text, to_hashable
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError
from fastprep.names import col
from fastprep.neighbors.index import NeighborIndex
from fastprep.resampling.smote import compute_category_mismatch
from fastprep.stats import KEY, VALUE, Counts, Moments, StatCoroutine
from fastprep.stats.counts import COUNT
from fastprep.steps.training._classes import Classes

_MAX_EXACT_FLOAT_INTEGER = 2**52
_MAX_MAGNITUDE = 1e150  # Its square is still finite.


@frozen_dataclass(eq=False)
class FeatureSpace:
    """The features that distances are measured on, with their learned scaling."""

    numeric: Sequence[str]
    """Numbers, dates, times and durations."""
    categorical: Sequence[str]
    scales: Mapping[str, float] = field(default_factory=dict)
    profiles: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Each category's distribution over the classes. Used only if no feature is numeric."""

    @classmethod
    def from_columns(
        cls, names: Sequence[str], schema: Schema, as_categories: Collection[str]
    ) -> FeatureSpace:
        numeric = [
            name
            for name in names
            if name not in as_categories
            and (schema[name].is_numeric() or schema[name].is_temporal())
        ]
        categorical = [
            name
            for name in names
            if name in as_categories or is_text(schema[name]) or schema[name] == pl.Boolean
        ]
        return cls(numeric, categorical)

    @property
    def names(self) -> list[str]:
        return [*self.numeric, *self.categorical]

    def learn_scales(self) -> StatCoroutine[FeatureSpace]:
        summaries = yield {name: Moments(col(name)) for name in self.numeric}
        return replace(
            self,
            scales={
                name: _compute_inverse_scale(summary.std) for name, summary in summaries.items()
            },
        )

    def learn_class_profiles(self, classes: Classes, schema: Schema) -> StatCoroutine[FeatureSpace]:
        """Learn the value difference metric: categories are close if their classes are similar."""
        counts_by_column = yield {
            name: Counts(_build_category_key(name, schema[name]), by=classes.class_index)
            for name in self.categorical
        }
        profiles = {}
        for name, value_counts in counts_by_column.items():
            fractions = pl.col(COUNT) / pl.col(COUNT).sum().over(VALUE)
            profiles[name] = value_counts.table.with_columns(fractions)
        return replace(self, profiles=profiles)

    def to_numeric_array(self, rows: pl.DataFrame, rows_description: str) -> np.ndarray:
        """Return the scaled numeric columns. `rows_description` names `rows` in an error."""
        if not self.numeric:
            return np.empty((rows.height, 0))
        columns = pl.DataFrame(
            {
                str(index): _to_floats(rows[name].alias(""))
                for index, name in enumerate(self.numeric)
            }
        )
        numbers = columns.to_numpy(order="c", writable=True)
        numbers *= [self.scales.get(name, 1.0) for name in self.numeric]
        if not -_MAX_MAGNITUDE < numbers.min() <= numbers.max() < _MAX_MAGNITUDE:
            column_index = (np.abs(numbers) < _MAX_MAGNITUDE).all(axis=0).argmin()
            raise _create_non_finite_error(
                self.numeric[column_index], numbers[:, column_index], rows_description
            )
        return numbers

    def to_category_codes(self, rows: pl.DataFrame) -> np.ndarray:
        """Return each category as an integer from 0. Null is a category of its own."""
        if not self.categorical:
            return np.empty((rows.height, 0), np.uint8)
        ranks = (to_hashable(name, rows.schema[name]).rank("dense") for name in self.categorical)
        codes = rows.select(rank.fill_null(0) for rank in ranks).to_numpy(order="c", writable=True)
        codes -= codes.min(axis=0)
        return codes.astype(np.min_scalar_type(codes.max()))

    def build_index(self, rows: pl.DataFrame, rows_description: str) -> NeighborIndex:
        numbers = self.to_numeric_array(rows, rows_description)
        if not self.categorical:
            return NeighborIndex(numbers)
        codes = self.to_category_codes(rows)
        return NeighborIndex(numbers, codes, compute_category_mismatch(numbers))

    def build_class_index(self, rows: pl.DataFrame, rows_description: str) -> NeighborIndex:
        """Return the index that SMOTE searches, over the `rows` of one class."""
        if not self.profiles:
            return self.build_index(rows, rows_description)
        return NeighborIndex(
            np.hstack([self._get_class_profiles(rows[name]) for name in self.categorical])
        )

    def from_numeric_array(self, template: pl.Series, numbers: np.ndarray) -> pl.Series:
        """Invert `to_numeric_array` for new values of the column `template`."""
        values = numbers / self.scales.get(template.name, 1.0)
        if template.dtype.is_float():
            return pl.Series(values).cast(template.dtype).alias(template.name)
        if isinstance(template.dtype, pl.Decimal):
            values = values * 10.0**template.dtype.scale
        physical = template.alias("").to_physical()
        integers = pl.Series(np.rint(values)).cast(pl.Int128) + _get_offset(physical)
        return _from_physical(integers.clip(physical.bottom_k(1), physical.top_k(1)), template)

    def _get_class_profiles(self, column: pl.Series) -> np.ndarray:
        table = self.profiles[column.name]
        categories = table[VALUE].unique().sort()
        fractions = np.zeros((len(categories), table[KEY].n_unique()))
        fractions[categories.search_sorted(table[VALUE]), table[KEY]] = table[COUNT]
        keys = column.to_frame().select(_build_category_key(column.name, column.dtype)).to_series()
        # With two classes, the first fraction is redundant.
        return fractions[categories.search_sorted(keys), int(fractions.shape[1] == 2) :]


class ColumnInterpolator:
    """Interpolates between pairs of rows of a numeric or temporal column, keeping its type."""

    def __init__(self, column: pl.Series) -> None:
        self._column = column
        physical = column.alias("").to_physical()
        self._uses_floats = column.dtype.is_float() or not _exceeds_float_precision(physical)
        self._values = physical.cast(pl.Float64).to_numpy() if self._uses_floats else np.empty(0)

    def interpolate(self, first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> pl.Series:
        column = self._column
        if not self._uses_floats:
            start, end = (
                column.alias("").gather(indices).to_physical().cast(pl.Int128)
                for indices in (first, second)
            )
            # Rounding could overshoot the second row, so the step is limited to the span.
            span = end - start
            step = (span.cast(pl.Float64) * pl.Series(weight)).round().cast(pl.Int128)
            return _from_physical(start + step.zip_with(step.abs() <= span.abs(), span), column)
        origin, values = self._values.take(first), self._values.take(second)
        values -= origin
        values *= weight
        values += origin
        if column.dtype.is_float():
            return pl.Series(values).cast(column.dtype).alias(column.name)
        return _from_physical(pl.Series(np.rint(values).astype(np.int64)), column)


def _compute_inverse_scale(std: float) -> float:
    """Return 1 / `std`, rounded to 24 bits so that partitioning cannot change it."""
    if not 0 < std < math.inf:
        return 1.0
    fraction, exponent = math.frexp(1 / std)
    return math.ldexp(float(np.float32(fraction)), exponent)


def _build_category_key(name: str, dtype: pl.DataType) -> pl.Expr:
    return ("=" + to_hashable(name, dtype).cast(pl.String)).fill_null("")


def _exceeds_float_precision(physical: pl.Series) -> bool:
    extremes = (physical.min(), physical.max())
    return any(
        isinstance(extreme, int) and abs(extreme) > _MAX_EXACT_FLOAT_INTEGER for extreme in extremes
    )


def _get_offset(physical: pl.Series) -> pl.Series:
    """Return the offset to subtract from large integers, so that floats keep their differences."""
    return pl.Series([physical.min() if _exceeds_float_precision(physical) else 0], dtype=pl.Int128)


def _to_floats(column: pl.Series) -> pl.Series:
    physical = column.to_physical()
    if not column.dtype.is_float() and _exceeds_float_precision(physical):
        physical = physical.cast(pl.Int128) - _get_offset(physical)
    values = physical.cast(pl.Float64)
    return values / 10.0**column.dtype.scale if isinstance(column.dtype, pl.Decimal) else values


def _from_physical(integers: pl.Series, template: pl.Series) -> pl.Series:
    if isinstance(template.dtype, pl.Decimal):
        unit = pl.Series([Decimal(1).scaleb(-template.dtype.scale)])
        integers = integers.cast(pl.Decimal(38, 0)) * unit
    elif template.dtype.is_temporal():
        integers = integers.cast(pl.Int64)
    return integers.cast(template.dtype).alias(template.name)


def _create_non_finite_error(name: str, values: np.ndarray, rows_description: str) -> DataError:
    if count := int(np.isnan(values).sum()):
        problem, remedy = "missing", "Put Impute or DropMissing before this step"
    else:
        count = int((np.abs(values) >= _MAX_MAGNITUDE).sum())
        problem, remedy = "infinite or too large", "Put Outliers before this step"
    return DataError(
        t"Column {name!r} is {problem} in {count:,} {'row' if count == 1 else 'rows'} of "
        t"{rows_description}, so distances can't be measured. {remedy}, or leave the column out "
        t"of `columns`.",
        code="non_finite_feature",
    )
