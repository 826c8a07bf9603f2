"""The operations that a fitted step returns for the engine to execute. Each is immutable data.

Every op declares its column lineage (see `Operation`). Columns named by `names.to_hidden_name`
pass intermediate values between the ops of one step.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import field
from typing import ClassVar, Literal, override

import polars as pl

from fastprep.core.expressions import RANK as RANK
from fastprep.core.expressions import Schema, get_referenced_columns
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.lineage import Operation, TypeResolver
from fastprep.core.references import ReferenceKey
from fastprep.names import col, is_hidden, to_hidden_name

IS_DUPLICATE = to_hidden_name("is duplicate")
DUPLICATE_OF = to_hidden_name("duplicate of")
IS_MATCHED = to_hidden_name("is matched")


@frozen_dataclass(eq=False)
class Set(Operation):
    """Write `columns`, all evaluated on the same input. The expressions must be elementwise."""

    columns: Mapping[str, pl.Expr]
    changed: Mapping[str, pl.Expr] | None = None
    """Per column, a mask of the changed values, if that is cheaper than comparing old and new."""
    materialize: bool = False
    """Whether to store the values instead of recomputing them in each later pass."""

    @property
    @override
    def needs_own_pass(self) -> bool:
        return self.materialize

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return [*self.columns.values(), *(self.changed or {}).values()]

    @property
    @override
    def writes(self) -> Collection[str]:
        return self.columns.keys()

    @override
    def get_dependencies(self, columns: Schema) -> dict[str, set[str]]:
        return {
            name: get_referenced_columns([expression], columns)
            for name, expression in self.columns.items()
        }

    @override
    def get_output_types(self, resolve_types: TypeResolver) -> Schema:
        return resolve_types(self.columns)


@frozen_dataclass(eq=False)
class Add(Set):
    """A `Set` that raises UsageError if one of `columns` already exists."""

    can_overwrite: ClassVar[bool] = False

    auxiliary: bool = False
    """Whether the columns are row metadata, such as sample weights, which selectors exclude."""

    @property
    @override
    def auxiliary_columns(self) -> Collection[str]:
        return self.writes if self.auxiliary else ()


@frozen_dataclass(eq=False)
class Compute(Operation):
    """Write the columns that `function` returns for a batch of `inputs`, one row per input row.

    `function` receives no dropped rows and no empty batch, and may run on any thread or worker.
    """

    inputs: Mapping[str, pl.Expr]
    function: Callable[[pl.DataFrame], pl.DataFrame]
    outputs: Mapping[str, pl.DataType]
    """Hidden column names and types. A later `Set` or `Add` copies them to visible columns."""
    materialize: bool = True

    @property
    @override
    def needs_own_pass(self) -> bool:
        return self.materialize or self.needs_all_rows

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return list(self.inputs.values())

    @property
    @override
    def writes(self) -> Collection[str]:
        return self.outputs.keys()

    @override
    def get_output_types(self, resolve_types: TypeResolver) -> Schema:
        return self.outputs


@frozen_dataclass(eq=False)
class ComputeAll(Compute):
    """A `Compute` whose `function` receives all selected rows (possibly none) in one call.

    The rows are in table order, and the call is made in the calling process.
    """

    needs_all_rows: ClassVar[bool] = True

    copies: float = 3
    """The peak memory of `function`, as a multiple of the size of its input."""
    remedy: str = "use fewer columns or rows"
    """The advice in the error that is raised if the input exceeds the memory budget."""


@frozen_dataclass(eq=False)
class Keep(Operation):
    """Select the columns `names`, in that order. Hidden columns are retained."""

    names: Sequence[str]

    @override
    def get_projection(self, columns: Schema) -> list[str]:
        return [*self.names, *filter(is_hidden, columns)]


@frozen_dataclass(eq=False)
class Remove(Operation):
    """Drop the columns `names`."""

    names: Sequence[str]

    @override
    def get_projection(self, columns: Schema) -> list[str]:
        removed = set(self.names)
        return [name for name in columns if name not in removed]


@frozen_dataclass(eq=False)
class Relabel(Operation):
    """Rename columns. `names` maps old names to new names."""

    names: Mapping[str, str]

    @property
    @override
    def renames(self) -> Mapping[str, str]:
        return self.names


@frozen_dataclass(eq=False)
class Reject(Operation):
    """Drop the rows where `when` is true. `reason` is evaluated for those rows only."""

    changes_rows: ClassVar[bool] = True

    when: pl.Expr
    reason: pl.Expr
    other_row: pl.Expr | None = None
    """The source row index of a related row, whose file and row number are added to `reason`."""
    expected: bool = False
    """Whether the drop is intended, as for a duplicate, so that `max_rejected` ignores it."""
    invalid: bool = False
    """Whether the row has an invalid value. `transform` skips other filters, but raises for it."""
    is_rule: bool = False
    """Whether a rejected row also lists the reasons of the adjacent steps' ops with `is_rule`."""

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return _drop_none(self.when, self.reason, self.other_row)


@frozen_dataclass(eq=False)
class Refuse(Operation):
    """Raise DataError at the first row where `when` is true, naming the file, row and step."""

    when: pl.Expr
    reason: pl.Expr

    @property
    @override
    def needs_own_pass(self) -> bool:
        return True

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return self.when, self.reason


@frozen_dataclass(eq=False)
class Note(Operation):
    """Emit the notice `text`, with the matching row count, if `when` is true for any row."""

    when: pl.Expr
    text: str = ""
    """If it is empty, the rows are only counted."""
    example: pl.Expr | None = None
    """A value to quote in the notice, evaluated on the first matching row."""
    is_rule: bool = False
    """See `Reject.is_rule`. `example` is the reason."""

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return _drop_none(self.when, self.example)


@frozen_dataclass(eq=False)
class Repeats(Operation):
    """Find rows with equal `keys`, and write the columns `IS_DUPLICATE` and `DUPLICATE_OF`.

    `IS_DUPLICATE` is false for a kept row. `DUPLICATE_OF` is the source row index of the kept
    row or, with `keep="none"`, of another row with the same keys.
    """

    needs_all_rows: ClassVar[bool] = True

    keys: Sequence[pl.Expr]
    keep: Literal["first", "last", "none"] = "first"
    nulls_equal: bool = True
    """If False, a row whose keys are all null equals no other row."""
    order: Sequence[pl.Expr] = ()
    """Sort keys that define first and last. Ties keep table order, and a null never wins."""

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return [*self.keys, *self.order]

    @property
    @override
    def writes(self) -> Collection[str]:
        return IS_DUPLICATE, DUPLICATE_OF

    @override
    def get_output_types(self, resolve_types: TypeResolver) -> Schema:
        return {IS_DUPLICATE: pl.Boolean(), DUPLICATE_OF: pl.Int64()}


@frozen_dataclass(eq=False)
class Window(Operation):
    """Write hidden columns whose values depend on neighboring rows of the same `by` group.

    The engine adds `.over`. On each side of a row, an expression sees at least `overlap_rows`
    rows and the nearest row where each of `anchors` is true. Rows between those may be absent,
    so measure distances with `RANK`, which increases by one per row of a group.
    """

    needs_all_rows: ClassVar[bool] = True

    columns: Mapping[str, pl.Expr]
    by: pl.Expr | None = None
    order: pl.Expr | None = None
    """The sort key within a group. The sort is stable, with nulls last."""
    overlap_rows: int = 0
    anchors: Sequence[pl.Expr] = ()

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return _drop_none(*self.columns.values(), self.by, self.order, *self.anchors)

    @property
    @override
    def writes(self) -> Collection[str]:
        return self.columns.keys()

    @override
    def get_output_types(self, resolve_types: TypeResolver) -> Schema:
        return resolve_types(self.columns)


@frozen_dataclass(eq=False)
class Append(Operation):
    """Append `row_count` rows. `generate_rows(start, stop)` must be deterministic.

    Columns that `generate_rows` omits are null.
    """

    changes_rows: ClassVar[bool] = True
    needs_all_rows: ClassVar[bool] = True

    row_count: int
    generate_rows: Callable[[int, int], pl.DataFrame]


@frozen_dataclass(eq=False)
class Sort(Operation):
    """Reorder the rows by `key`, with a stable sort."""

    changes_rows: ClassVar[bool] = True
    needs_all_rows: ClassVar[bool] = True

    key: pl.Expr
    """A non-null UInt64."""

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return (self.key,)


@frozen_dataclass(eq=False)
class SortBy(Operation):
    """Reorder the rows by `keys` of any sortable type, with a stable sort and nulls last."""

    changes_rows: ClassVar[bool] = True
    needs_all_rows: ClassVar[bool] = True

    keys: Sequence[pl.Expr]
    descending: Sequence[bool]

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return self.keys


@frozen_dataclass(eq=False)
class ExplodeLists(Operation):
    """Give each item of the equally long list columns `names` a row. An empty list gives a null."""

    changes_rows: ClassVar[bool] = True
    needs_all_rows: ClassVar[bool] = True

    names: Sequence[str]

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return [col(name) for name in self.names]

    @property
    @override
    def writes(self) -> Collection[str]:
        return self.names

    @override
    def get_dependencies(self, columns: Schema) -> dict[str, set[str]]:
        return {name: {name} for name in self.names}

    @override
    def get_output_types(self, resolve_types: TypeResolver) -> Schema:
        return resolve_types({name: col(name).list.first() for name in self.names})


@frozen_dataclass(eq=False)
class Join(Operation):
    """Write hidden columns from the row of `reference` whose key equals the columns `keys`.

    `IS_MATCHED` is true if there is such a row. Otherwise it is null, like the other outputs.
    """

    reference: ReferenceKey
    keys: Sequence[str]
    columns: Mapping[str, str] = field(default_factory=dict)
    """The reference column that each hidden output column copies."""
    types: Schema = field(default_factory=dict)
    """The type of each of `columns`."""
    read_schema: Mapping[str, object] | None = None
    """The column formats in which to read the reference. Without it they are inferred."""

    @property
    def output_types(self) -> Schema:
        return {IS_MATCHED: pl.Boolean(), **self.types}

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return [col(name) for name in self.keys]

    @property
    @override
    def writes(self) -> Collection[str]:
        return self.output_types.keys()

    @override
    def get_output_types(self, resolve_types: TypeResolver) -> Schema:
        return self.output_types


Op = (
    Set | Compute | Keep | Remove | Relabel | Reject | Refuse | Note
    | Repeats | Window | Append | Sort | SortBy | ExplodeLists | Join
)  # fmt: skip


def _drop_none(*expressions: pl.Expr | None) -> list[pl.Expr]:
    return [expression for expression in expressions if expression is not None]
