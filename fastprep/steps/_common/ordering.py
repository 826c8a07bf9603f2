"""Implements the `order_by` option of steps that depend on the order of rows."""

from collections.abc import Iterator, Sequence

import polars as pl

from fastprep.core.expressions import Schema, is_missing, replace_nan_with_null
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import ColumnTypeError
from fastprep.names import col
from fastprep.ops import Refuse
from fastprep.steps._common.reasons import format_name_and_value

# Strings whose lexical order is chronological: 2024-03, 2024-03-31 08:00, 2024Q1, 2024-W09.
_SORTABLE_TIME_PATTERN = r"^\d{4}((\D{1,2}\d{2})*(\.\d+)?Z?|\D?[QH]\d)$"


@frozen_dataclass
class RowOrder:
    """The order of rows by the columns `names`."""

    names: Sequence[str]
    schema: Schema

    def build_checks(self) -> Iterator[Refuse]:
        """Yield ops that fail on a string value whose lexical order is not chronological."""
        problem = " is text, which would sort alphabetically. Cast it to a date or a number."
        for name in self.names:
            if self.schema[name] in (pl.String, pl.Categorical):
                is_sortable = col(name).cast(pl.String).str.contains(_SORTABLE_TIME_PATTERN)
                yield Refuse(~is_sortable, format_name_and_value(name, self.schema[name]) + problem)

    def build_sort_keys(self) -> list[pl.Expr]:
        """Return one sort key for each of `names`, with NaN as null."""
        for column in self.names:
            if (dtype := self.schema[column]).is_nested() or dtype == pl.Object:
                raise ColumnTypeError(
                    t"Column {column!r} is {dtype}, which has no sort order. Use another column.",
                    code="unsupported_key_type",
                )
        return [replace_nan_with_null(name, self.schema[name]) for name in self.names]

    @property
    def key(self) -> pl.Expr | None:
        """The sort key, or None if `names` is empty. Rows with a null in any column sort last."""
        fields = [col(name).alias(str(index)) for index, name in enumerate(self.names)]
        if not fields:
            return None
        return self.mask_unordered(pl.struct(fields) if len(fields) > 1 else fields[0])

    def mask_unordered(self, value: pl.Expr) -> pl.Expr:
        """Return `value`, with null in the rows where an ordering column is null."""
        null_masks = [is_missing(name, self.schema[name]) for name in self.names]
        return pl.when(~pl.any_horizontal(null_masks)).then(value) if null_masks else value
