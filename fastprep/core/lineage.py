"""The base class of ops, through which each declares its effect on columns and rows."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, Protocol

import polars as pl

from fastprep.core.expressions import Schema, get_referenced_columns


class TypeResolver(Protocol):
    def __call__(self, expressions: Mapping[str, pl.Expr], /) -> Schema:
        """Return the output type of each named expression."""


class Operation:
    """An op's column lineage and execution requirements. The defaults describe a no-op.

    Every `columns` parameter is the schema of the op's input, hidden columns included.
    """

    changes_rows: ClassVar[bool] = False
    """Whether it drops, adds or reorders rows, so that row positions change."""
    needs_all_rows: ClassVar[bool] = False
    """Whether a partition's result depends on other partitions, so that it cannot stream."""
    can_overwrite: ClassVar[bool] = True
    """Whether `writes` may name an existing column."""

    @property
    def needs_own_pass(self) -> bool:
        """Whether it executes in a separate pass before statistics are computed on its output."""
        return self.needs_all_rows

    @property
    def expressions(self) -> Sequence[pl.Expr]:
        """Every expression that it evaluates."""
        return ()

    @property
    def writes(self) -> Collection[str]:
        """The columns that it creates or overwrites, excluding `renames`."""
        return ()

    @property
    def renames(self) -> Mapping[str, str]:
        """The new name of each renamed column, by old name."""
        return {}

    @property
    def auxiliary_columns(self) -> Collection[str]:
        """The columns of `writes` that selectors exclude, such as sample weights."""
        return ()

    def get_read_columns(self, columns: Schema) -> set[str]:
        """Return the columns that `expressions` reference."""
        return get_referenced_columns(self.expressions, columns)

    def get_dependencies(self, columns: Schema) -> dict[str, set[str]]:
        """Return, for each column of `writes`, the input columns that determine its values."""
        read_columns = self.get_read_columns(columns)
        return {name: set(read_columns) for name in self.writes}

    def get_projection(self, columns: Schema) -> list[str] | None:
        """Return the input columns that remain, in output order, or None if all remain."""
        return None

    def get_removed_columns(self, columns: Schema) -> set[str]:
        """Return the input columns that it drops."""
        projection = self.get_projection(columns)
        return set() if projection is None else columns.keys() - projection

    def get_output_types(self, resolve_types: TypeResolver) -> Schema:
        """Return the types of the columns that it adds to the schema or overwrites."""
        return {}
