"""The schema and column roles of a table at one point of a recipe."""

from collections import ChainMap, Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field, replace
from functools import cached_property
from typing import cast

import polars as pl

from fastprep.core.conventions import ParseConventions
from fastprep.core.expressions import (
    POSITION,
    RANK,
    SOURCE_ROW_INDEX,
    Schema,
    get_referenced_columns,
)
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.lineage import Operation
from fastprep.core.references import ReferenceKey, ReferenceSchema
from fastprep.errors import UsageError, format_values
from fastprep.names import is_hidden, match_column

_VIRTUAL_COLUMNS: dict[str, pl.DataType] = dict.fromkeys(
    (SOURCE_ROW_INDEX, POSITION, RANK), pl.Int64()
)
"""The columns that the engine generates when an expression references them."""


@frozen_dataclass
class TableSchema:
    columns: Schema
    """All columns, including hidden ones."""
    target: str | None = None
    ids: tuple[str, ...] = ()
    auxiliary_columns: tuple[str, ...] = ()
    conventions: ParseConventions = field(default_factory=ParseConventions)
    """The input's number and date conventions, for steps that parse strings."""
    references: Mapping[ReferenceKey, ReferenceSchema] = field(default_factory=dict)
    """The schemas of the reference tables, while the steps are being fitted."""

    @classmethod
    def from_columns(
        cls, schema: Schema, target: str | None = None, ids: tuple[str, ...] = ()
    ) -> TableSchema:
        target = None if target is None else match_column(target, schema)
        return cls(dict(schema), target, tuple(match_column(name, schema) for name in ids))

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        """The visible columns."""
        return {name: dtype for name, dtype in self.columns.items() if not is_hidden(name)}

    def resolve_types(self, expressions: Mapping[str, pl.Expr]) -> pl.Schema:
        """Return the output type of each named expression, without evaluating it."""
        dtypes = ChainMap(cast(dict[str, pl.DataType], self.columns), _VIRTUAL_COLUMNS)
        if all(expression.meta.is_column() for expression in expressions.values()):
            # A dry run resolves one input per column, and a LazyFrame for each is slow.
            with suppress(KeyError):  # Polars reports an unknown column below.
                return pl.Schema(
                    {name: dtypes[value.meta.output_name()] for name, value in expressions.items()}
                )
        referenced = get_referenced_columns(expressions.values(), self.columns)
        frame = pl.LazyFrame(schema={name: dtypes[name] for name in referenced if name in dtypes})
        aliased = (expression.alias(name) for name, expression in expressions.items())
        return frame.select(aliased).collect_schema()

    def apply_op(self, op: Operation) -> TableSchema:
        """Return the schema of the output of `op`, derived from its declared lineage."""
        result = self
        if not op.can_overwrite:
            _validate_unique_names([*self.columns, *op.writes])
        if output_types := op.get_output_types(self.resolve_types):
            result = replace(
                self,
                columns={**self.columns, **output_types},
                auxiliary_columns=(*self.auxiliary_columns, *op.auxiliary_columns),
            )
        if (projection := op.get_projection(result.columns)) is not None:
            result = result._select_columns(projection)
        return result._rename_columns(op.renames) if op.renames else result

    def _select_columns(self, names: list[str]) -> TableSchema:
        columns = {name: self.columns[name] for name in names}
        return replace(
            self,
            columns=columns,
            target=self.target if self.target in columns else None,
            ids=tuple(name for name in self.ids if name in columns),
            auxiliary_columns=tuple(name for name in self.auxiliary_columns if name in columns),
        )

    def _rename_columns(self, renames: Mapping[str, str]) -> TableSchema:
        names = [renames.get(name, name) for name in self.columns]
        _validate_unique_names(names)
        return replace(
            self,
            columns=dict(zip(names, self.columns.values(), strict=True)),
            target=None if self.target is None else renames.get(self.target, self.target),
            ids=tuple(renames.get(name, name) for name in self.ids),
            auxiliary_columns=tuple(renames.get(name, name) for name in self.auxiliary_columns),
        )


def _validate_unique_names(names: list[str]) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        columns = format_values(duplicates)
        raise UsageError(
            t"There would be two columns named {columns}. "
            t"Rename or drop one of them in an earlier step.",
            code="duplicate_column",
        )
