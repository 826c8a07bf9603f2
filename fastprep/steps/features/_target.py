"""Validates the target of a supervised step, and finds its classes."""

from typing import Annotated, Literal

import polars as pl
from pydantic import Field

from fastprep.core.expressions import is_text
from fastprep.errors import ColumnTypeError, DataError, UsageError
from fastprep.names import col
from fastprep.stats import Counts, NonNumericValues, StatCoroutine, ValueCounts
from fastprep.step import Context
from fastprep.steps.features._categories import sort_categories

Task = Literal["auto", "classification", "regression"]

MaxTargetClasses = Annotated[
    int, Field(ge=2, description="The maximum number of classes in the target.")
]
DEFAULT_MAX_CLASSES = 100


def validate_target(context: Context, task: Task) -> str:
    """Return the target's name. Raise if it is selected or its type does not suit `task`."""
    target = context.require_target()
    dtype = context.schema[target]
    if target in context.columns:
        raise UsageError(
            t"Column {target!r} is the target. Remove it from `columns`.", code="target_leakage"
        )
    is_numeric = dtype.is_numeric() or dtype == pl.Boolean
    if not is_numeric and (task == "regression" or not is_text(dtype)):
        raise ColumnTypeError(
            t"The target {target!r} is {dtype}. Cast it to numbers or, for classes, to text.",
            code="unsupported_target_type",
        )
    return target


def find_classes(context: Context, task: Task, max_classes: int) -> StatCoroutine[pl.Series]:
    """Return the target's sorted distinct values. Raise if there are over `max_classes`."""
    target = context.require_target()
    may_be_numeric = task == "auto" and context.schema[target] == pl.String
    counts: ValueCounts
    counts, non_numeric = yield (
        Counts(col(target), top=max_classes),
        NonNumericValues(col(target)) if may_be_numeric else None,
    )
    if non_numeric is not None and non_numeric.is_mostly_numeric and counts.distinct > 10:
        raise DataError(
            t"The target {target!r} is text only because of values such as "
            t"{non_numeric.examples[0]!r}. Cast it to numbers, or set task='classification'.",
            code="non_numeric_values",
        )
    if counts.distinct > max_classes:
        raise DataError(
            t"The target {target!r} has {counts.distinct:,} distinct values, over the "
            t"{max_classes:,} of `max_classes`. Increase `max_classes`, cast the target to "
            t"numbers, or group its rare classes.",
            code="too_many_classes",
        )
    return sort_categories(counts.values, context.schema[target])


def build_all_null_target_error(context: Context) -> DataError:
    return DataError(
        t"The target {context.target!r} has no values to learn from. Fit on labeled rows.",
        code="all_null_target",
    )
