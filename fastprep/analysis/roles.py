"""Infers the role of each column, such as identifier or category, from a sample."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import polars as pl

from fastprep.core.expressions import Schema, is_text
from fastprep.core.identifiers import find_identifier_rule, is_measure_name
from fastprep.engine.operators.sample import is_opaque
from fastprep.parsing import has_leading_zero, looks_like_number
from fastprep.stats import VALUE
from fastprep.stats.arrays import to_finite_array

type Role = Literal["number", "date", "category", "id", "text", "other"]


_MIN_VALUE_COUNT = 20
_MAX_CATEGORY_COUNT = 1000
_MIN_EXPECTED_COLLISIONS = 6.9
"""At this expected count, zero collisions has a probability of 0.001."""


def infer_roles(
    rows: pl.DataFrame, schema: Schema, source_row_count: int, ids: Collection[str] = ()
) -> dict[str, Role]:
    """Return the role of each column. `rows` is an order-preserving sample of the source."""
    if rows.width > 1 and rows.height > 1:
        # Ignore duplicate rows, which would hide an identifier, unless most rows are duplicates.
        unique_rows = rows.filter(rows.hash_rows().alias(VALUE).is_first_distinct())
        rows = unique_rows if unique_rows.height >= rows.height / 2 else rows
    return {
        name: "id"
        if name in ids
        else _infer_role(name, get_series(rows, name).drop_nulls(), dtype, source_row_count)
        for name, dtype in schema.items()
    }


def get_series(rows: pl.DataFrame, name: str) -> pl.Series:
    """Return column `name` renamed, since Series methods treat a name like `^a$` as a regex."""
    return rows.get_column(name).alias(VALUE)


def _infer_role(name: str, series: pl.Series, dtype: pl.DataType, source_row_count: int) -> Role:
    if is_opaque(dtype):
        return "other"
    if dtype == pl.Boolean:
        return "category"
    if dtype.is_temporal():
        return "date"
    if _is_named_identifier(name, series, dtype):
        return "id"
    if is_text(dtype):
        return _infer_text_role(series, source_row_count)
    is_integer = dtype.is_integer() or (series.cast(pl.Float64).fill_nan(None) % 1 == 0).all()
    return (
        "id"
        if is_integer and not is_measure_name(name) and _is_serial_number(series, source_row_count)
        else "number"
    )


def _is_named_identifier(name: str, values: pl.Series, dtype: pl.DataType) -> bool:
    """Apply the steps' identifier rule to `values`. Category codes are not identifiers here."""
    rule = find_identifier_rule(name, dtype)
    if rule is None or rule.is_category or (values.is_empty() and not is_text(dtype)):
        return False
    conditions = enumerate(rule.build_conditions(VALUE, dtype))
    counts = values.to_frame().select(
        condition.sum().alias(str(index)) for index, condition in conditions
    )
    return rule.is_satisfied(*counts.row(0))


def _is_quantity(text: pl.Expr) -> pl.Expr:
    is_date = text.str.contains(r"^\d{4}-\d\d-\d\d|^\d\d?[./]\d\d?[./]\d\d")
    return is_date | (looks_like_number(text) & ~has_leading_zero(text))


def _is_serial_number(series: pl.Series, source_row_count: int) -> bool:
    """Whether the integers identify rows: unlike measurements, they are unique and uniform."""
    values = to_finite_array(series)
    distinct, count = np.unique(values), len(values)
    if count < _MIN_VALUE_COUNT or len(distinct) < 0.9 * count or distinct[0] < 0:
        return False
    low, high, collision_count = int(distinct[0]), int(distinct[-1]), count - len(distinct)
    digit_count = len(str(high)) if len(str(low)) == len(str(high)) else 0
    if digit_count >= 9:
        return True
    offsets = (distinct - distinct[0]).astype(np.float64)
    # The number of collisions expected of random measurements with this density.
    expected_collision_count = 0.35 * count / np.median(np.diff(offsets))
    if high - low < source_row_count / 4:
        return False
    if expected_collision_count >= _MIN_EXPECTED_COLLISIONS:
        return bool(collision_count <= expected_collision_count / 4)
    if (values[1:] > values[:-1]).all():
        return True
    uniform_distance = np.abs(offsets / offsets[-1] - np.linspace(0, 1, len(offsets))).max()
    is_uniform = count >= 100 and uniform_distance < 0.03 + 1.5 / count**0.5
    return bool(is_uniform) and (
        digit_count >= 6 or high >= 10**7 or 0.9 < (high - low) / source_row_count < 1.5
    )


def _infer_text_role(series: pl.Series, source_row_count: int) -> Role:
    if series.is_empty():
        return "category"
    value_counts = series.value_counts()
    distinct, singleton_count = value_counts[VALUE], int((value_counts["count"] == 1).sum())
    mean_space_count = float(distinct.str.count_matches(" ", literal=True).mean())  # type: ignore[arg-type]
    is_email = distinct.str.contains(r"^\S+@\S+\.\S+$").sum() > len(distinct) / 2
    if is_email:
        return "id"
    if (
        len(distinct) > 0.9 * len(series)
        and len(series) >= _MIN_VALUE_COUNT
        and mean_space_count < 0.5
    ):
        # Numbers and dates stored as strings can also be nearly unique.
        is_quantity = series.to_frame().select(_is_quantity(pl.col(VALUE))).to_series()
        if is_quantity.sum() < 0.8 * len(series):
            # Words with some repeats, such as town names, are attributes and not identifiers.
            is_words = distinct.str.contains(r"^\D*[\p{Ll}\p{Lo}]\D*$").sum() > 0.8 * len(distinct)
            return "text" if is_words and len(distinct) < len(series) else "id"
        integers = series.cast(pl.Int64, strict=False).drop_nulls()
        return (
            "id"
            if len(integers) > 0.8 * len(series) and _is_serial_number(integers, source_row_count)
            else "text"
        )
    has_high_cardinality = (
        len(distinct) > max(len(series) / 2, 2 if len(series) > 2 else 0)
        or singleton_count > max(len(distinct) / 2, 10)
        or len(distinct) > min(max(len(series) / 20, 100), _MAX_CATEGORY_COUNT)
        or (mean_space_count >= 6 and len(distinct) > 10)
    )
    return "text" if has_high_cardinality else "category"
