"""Defines `Context`, the description of its input that a step's hooks receive."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import field, replace

import polars as pl

from fastprep.core.expressions import Schema, build_group_key
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.references import ReferenceKey, ReferenceSchema
from fastprep.core.schema import TableSchema
from fastprep.errors import UsageError
from fastprep.messages import Message
from fastprep.names import match_column
from fastprep.parsing.inference import ParseConventions


@frozen_dataclass
class Context:
    """The schema, column roles and selected columns of a step's input."""

    schema: Schema
    target: str | None
    ids: tuple[str, ...]
    auxiliary_columns: tuple[str, ...]
    """Row metadata, such as sample weights, which selectors exclude."""
    conventions: ParseConventions
    columns: tuple[str, ...] = ()
    """The step's columns, selected at fit and then frozen."""
    numeric_text_candidates: tuple[str, ...] = ()
    """String columns that the step would select if they were numeric."""
    implicit_columns: tuple[str, ...] = ()
    """Those of `columns` that were selected by type, not by name."""
    identifiers: tuple[str, ...] = ()
    """Columns that were excluded from `columns` as identifiers or codes."""
    identifier_candidates: tuple[str, ...] = ()
    """Those of `columns` whose values decide whether they are identifiers or codes."""
    notices: list[str] = field(default_factory=list)
    rehearsal: bool = False
    """True while the planner runs the step on an empty table to find what it reads and writes."""
    references: Mapping[ReferenceKey, ReferenceSchema] = field(default_factory=dict)
    """In `fit`, the schema of each table in `Traits.reference_keys`."""

    @classmethod
    def from_table_schema(
        cls,
        table_schema: TableSchema,
        columns: tuple[str, ...] = (),
        numeric_text_candidates: tuple[str, ...] = (),
    ) -> Context:
        return cls(
            table_schema.schema,
            table_schema.target,
            table_schema.ids,
            table_schema.auxiliary_columns,
            table_schema.conventions,
            columns,
            numeric_text_candidates,
            references=table_schema.references,
        )

    def exclude_columns(self, names: Collection[str]) -> Context:
        """Return the context without `names` in its selection. `notices` stays shared."""
        if not names:
            return self
        return replace(self, columns=tuple(name for name in self.columns if name not in names))

    def match_columns(self, names: Iterable[str]) -> list[str]:
        """Return `names` as the schema spells them. Raise if a column does not exist."""
        return [match_column(name, self.schema) for name in names]

    def build_group_key(self, by: Sequence[str]) -> pl.Expr | None:
        """Return an expression for each row's group key, or None if `by` is empty."""
        return build_group_key(self.match_columns(by), self.schema)

    def require_target(self) -> str:
        """Return the name of the target column. Raise if the recipe has none."""
        if self.target is None:
            raise UsageError(
                t"This step needs a target. Name it with the recipe's `target`.",
                code="target_required",
            )
        return self.target

    def validate_excludes_target(self, by: Sequence[str]) -> None:
        if self.target in self.match_columns(by):
            raise UsageError(
                t"`by` names the target {self.target!r}, which would leak into the features. "
                t"Group by another column.",
                code="target_leakage",
            )

    def add_notice(self, text: str) -> None:
        self.notices.append(text)

    def add_no_values_notice(self, column: str) -> None:
        self.add_notice(
            Message(
                t"Column {column!r} has no values to learn from, and is left unchanged.",
                code="all_null_column",
            )
        )
