"""The base class and checks of steps that combine several numeric columns."""

from collections.abc import Iterable, Sequence
from typing import override

from fastprep.core.expressions import Schema
from fastprep.core.schema import TableSchema
from fastprep.errors import DataError, UsageError, format_values
from fastprep.selectors import Kind
from fastprep.stats import Count, StatCoroutine, gather_coroutines
from fastprep.step import ColumnStep, Context, Traits
from fastprep.step.identifiers import IDENTIFIER_REASON, describe_skipped
from fastprep.steps._common.floats import to_float
from fastprep.steps._common.precision import validate_float_precision


class MultivariateStep(ColumnStep, abstract=True):
    """A step that derives features from several numeric columns at once."""

    @property
    @override
    def traits(self) -> Traits:
        return Traits(skips_identifiers=True, default_kinds=("numeric",))

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("numeric", "boolean")

    @override
    def select_columns(self, table_schema: TableSchema) -> Context:
        context = super().select_columns(table_schema)
        if context.target in context.columns:
            raise UsageError(
                t"Column {context.target!r} is the target, which would leak into the features. "
                t"Remove it from `columns`.",
                code="target_leakage",
            )
        return context

    @override
    def validate_selection(self, context: Context) -> None:
        if not (context.columns or context.numeric_text_candidates):
            hint = format_identifier_hint(context) or " Encode or cast some first."
            raise UsageError(t"There are no numeric columns to work on.{hint}", code="no_columns")


def format_identifier_hint(context: Context) -> str:
    """Return a sentence on the skipped identifiers, for an error about too few columns."""
    reasons = dict.fromkeys(context.identifiers, IDENTIFIER_REASON)
    return f" {describe_skipped(reasons, context.schema)}" if reasons else ""


def validate_columns_float_precision(
    names: Sequence[str], schema: Schema, means: Iterable[float]
) -> StatCoroutine[None]:
    """Fail for a column of large integers that are too close together for floats."""
    pairs = zip(names, means, strict=True)
    yield from gather_coroutines(
        *(validate_float_precision(name, schema[name], mean) for name, mean in pairs)
    )


def raise_too_few_rows(
    names: Sequence[str], row_count: int, min_row_count: int
) -> StatCoroutine[None]:
    """Raise for too few complete rows, naming the column with the fewest finite values."""
    if not names:
        raise DataError(
            t"There are no numeric columns to work on. Encode or cast some first.",
            code="no_columns",
        )
    finite_counts = yield {name: Count(to_float(name).is_finite()) for name in names}
    column = min(finite_counts, key=finite_counts.__getitem__)
    raise DataError(
        t"{row_count} rows have a value in all of {format_values(names)}, but the step needs at "
        t"least {min_row_count}. Column {column!r} has the fewest values. Put Impute before this "
        t"step, or exclude the column.",
        code="too_few_rows",
    )
