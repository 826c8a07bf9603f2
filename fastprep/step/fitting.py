"""Runs a step's `fit` together with the checks of its selected columns."""

from collections.abc import Generator
from dataclasses import replace

import polars as pl

from fastprep.errors import DataError, format_values
from fastprep.messages import Message
from fastprep.names import col
from fastprep.stats import NonNumericValues, StatCoroutine, gather_coroutines
from fastprep.step.base import Fit, State, Step
from fastprep.step.column_step import build_column_type_error
from fastprep.step.context import Context
from fastprep.step.identifiers import IDENTIFIER_REASON, describe_skipped, find_identifiers

SKIPPED = "_skipped"
"""The state key for the columns that a fit removes from its selection, each with the reason."""
DIAGNOSTICS = "_diagnostics"
"""The state key for counts and example tables that the fit's report shows. They are not saved."""


def fit_with_checks(step: Step, context: Context) -> Fit:
    """Fit `step` and, in the same passes, check for numeric columns that were read as strings.

    The caller excludes the columns in `state[SKIPPED]` from the context of later calls.
    """
    state: State
    _, state = yield from gather_coroutines(
        _check_numeric_text(step, context), _fit_without_identifiers(step, context)
    )
    return state


def _fit_without_identifiers(step: Step, context: Context) -> Fit:
    confirmed = yield from find_identifiers(context.identifier_candidates, context.schema)
    if confirmed:
        identifiers = (*context.identifiers, *confirmed)
        context = replace(context.exclude_columns(confirmed), identifiers=identifiers)
    step.validate_selection(context)
    fit = step.fit(context)
    state = (yield from fit) if isinstance(fit, Generator) else fit
    skipped = dict.fromkeys(context.identifiers, IDENTIFIER_REASON) | state.get(SKIPPED, {})
    if not skipped:
        return state
    context.add_notice(describe_skipped(skipped, context.schema))
    return state | {SKIPPED: skipped}


def _check_numeric_text(step: Step, context: Context) -> StatCoroutine[None]:
    """Raise or add a notice for each string column that `step` would use if it were numeric."""
    if not context.numeric_text_candidates:
        return
    results = yield {
        column: NonNumericValues(col(column).cast(pl.String))
        for column in context.numeric_text_candidates
    }
    is_selected_by_name = isinstance(getattr(step, "columns", None), tuple)
    for column, non_numeric in results.items():
        if non_numeric.is_mostly_numeric:
            raise DataError(
                t"Column {column!r} is text only because of {non_numeric.count:,} "
                t"{'cell' if non_numeric.count == 1 else 'cells'}: "
                t"{format_values(non_numeric.examples)}. "
                t"Put Cast({{{column!r}: 'float'}}, errors='null') before this step, list the "
                t"values in the `missing` option of `read`, or exclude the column.",
                code="non_numeric_values",
            )
        if column in context.columns:
            continue
        if is_selected_by_name:
            if non_numeric.non_null_count:
                raise build_column_type_error(column, context.schema[column], ("numeric",))
            context.add_no_values_notice(column)
        elif non_numeric.non_null_count and not non_numeric.count:
            context.add_notice(
                Message(
                    t"Column {column!r} holds digits as text, and is skipped. Cast it to use it.",
                    code="numeric_text_skipped",
                )
            )
