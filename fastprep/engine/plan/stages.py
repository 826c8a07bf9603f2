"""Partitions of rows, and the stages that are applied to them.

A stage holds a step's op or one of the internal ops defined here. A dropped row stays in its
partition with `SELECTION_MASK` false, so rows are copied only at the end of a pass.
"""

from collections.abc import Collection, Mapping
from dataclasses import field
from typing import Any, ClassVar, override

from fastprep.core.expressions import POSITION, Schema
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.lineage import Operation, TypeResolver
from fastprep.core.schema import TableSchema
from fastprep.engine.memory.store import Block
from fastprep.names import to_hidden_name

ROW = to_hidden_name("row")
"""The row's index among all rows that the table has held, including dropped rows."""
SELECTION_MASK = to_hidden_name("selection mask")


@frozen_dataclass(eq=False)
class Stage:
    step_index: int
    op: Operation
    before: TableSchema
    after: TableSchema


@frozen_dataclass(eq=False)
class Partition:
    data: Block
    start: int
    """The `ROW` of its first row."""
    first_stage: int = 0
    """The index of the first stage that applies to it. Positive if a step created it."""
    superseded_at_stage: int | None = None
    """The index of the stage that moved its rows to other partitions."""
    attached: Mapping[int, Any] = field(default_factory=dict)
    """By stage index, the blocks of an `Attach` or the row offset of an `AssignPositions`."""


@frozen_dataclass(eq=False)
class Attach(Operation):
    """Load columns that an earlier pass computed and stored with each partition."""

    columns: Schema

    @property
    @override
    def writes(self) -> Collection[str]:
        return self.columns.keys()

    @override
    def get_output_types(self, resolve_types: TypeResolver) -> Schema:
        return {name: self.columns[name] for name in self.writes}


@frozen_dataclass(eq=False)
class Checkpoint(Attach):
    """Load stored copies of current columns, so that the stages that compute them are pruned."""

    @property
    @override
    def writes(self) -> Collection[str]:
        return ()  # No value changes.


@frozen_dataclass(eq=False)
class AssignPositions(Operation):
    """Write `POSITION`, from the count of selected rows in the preceding partitions."""

    needs_all_rows: ClassVar[bool] = True

    @property
    @override
    def writes(self) -> Collection[str]:
        return (POSITION,)


@frozen_dataclass
class MaterializedRows(Operation):
    """Replaces an executed op that created partitions. `added` is False for a sort."""

    changes_rows: ClassVar[bool] = True

    added: bool
    replaced_row_count: int = 0
    """The number of selected rows that the new rows replace, if `added`."""
