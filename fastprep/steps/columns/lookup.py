"""The `Lookup` step."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self, override

import polars as pl
from pydantic import Field, model_validator

from fastprep.core.options import Names
from fastprep.core.references import ReferenceKey
from fastprep.core.schema import TableSchema
from fastprep.errors import FastprepError
from fastprep.messages import Message
from fastprep.names import match_column, to_hidden_name
from fastprep.ops import IS_MATCHED, Add, Join, Op
from fastprep.step import Context, State, Step, Traits
from fastprep.steps._common.reasons import build_bad_value_op
from fastprep.steps._common.references import (
    ReferenceKeyNames,
    ReferenceName,
    format_unmatched_reason,
    validate_key_count,
)

_IS_FITTING = "_is_fitting"


class Lookup(Step):
    """Add columns from the row of a reference table that has the same key, like a left join.

    The caller binds the name `reference` to a table on each run, with `references` or
    `--reference NAME=PATH`. A fit stores the types of the added columns, and no row. A repeated key
    in the reference is an error, so rows never multiply. A null key matches nothing.

    >>> import fastprep as fp
    >>> customers = pl.DataFrame({"customer": [1, 2], "country": ["NZ", "PE"]})
    >>> recipe = fp.Recipe(fp.Lookup("customers", on="customer"))
    >>> orders = pl.DataFrame({"customer": [2, 9]})
    >>> recipe.clean(orders, references={"customers": customers}).data.rows()
    [(2, 'PE'), (9, None)]
    """

    positional: ClassVar[tuple[str, ...]] = ("reference", "on", "columns")

    reference: ReferenceName = Field(
        kw_only=False, description="The name of the reference table, not its path."
    )
    on: Names = Field(kw_only=False, min_length=1, description="The key columns of the input.")
    columns: Names = Field(
        default=(),
        kw_only=False,
        description="The columns of the reference to add. By default, all but its key.",
    )
    reference_key: ReferenceKeyNames = ()
    unmatched: Literal["null", "reject", "raise"] = Field(
        default="null",
        description="For a row whose key is not in the reference: add nulls with a notice, drop "
        "the row, or stop the run. `transform` raises for a row that `reject` would drop.",
    )
    prefix: str = Field(default="", description="A prefix for the names of the added columns.")

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        validate_key_count(self.on, self.reference_key)
        return self

    @property
    @override
    def traits(self) -> Traits:
        return Traits(key_columns=self.on, reference_keys=(self._reference,))

    @property
    @override
    def learns(self) -> bool:
        return False

    @property
    def _reference(self) -> ReferenceKey:
        return ReferenceKey(self.reference, self.reference_key or self.on)

    @override
    def select_columns(self, table_schema: TableSchema) -> Context:
        keys = tuple(match_column(name, table_schema.schema) for name in self.on)
        return Context.from_table_schema(table_schema, columns=keys)

    @override
    def fit(self, context: Context) -> State:
        reference = context.references[self._reference]
        try:
            keys = [match_column(name, reference.columns) for name in self._reference.columns]
            names = [match_column(name, reference.columns) for name in self.columns]
        except FastprepError as error:
            error.add_prefix(f"Reference {self.reference!r}: ")
            raise
        names = names or [name for name in reference.columns if name not in keys]
        return {
            "types": {name: reference.columns[name] for name in names},
            "reading": reference.select_read_schema(names),
            _IS_FITTING: True,
        }

    @override
    def get_report_state(self, state: State) -> State:
        return {}

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        keys = context.match_columns(self.on)
        hidden_names = {name: to_hidden_name(f"lookup {name}") for name in state["types"]}
        yield Join(
            self._reference,
            keys,
            columns={hidden: name for name, hidden in hidden_names.items()},
            types={hidden: state["types"][name] for name, hidden in hidden_names.items()},
            # The fit has the reference open already, and a stream cannot be opened twice.
            read_schema=None if _IS_FITTING in state else state["reading"],
        )
        reason = format_unmatched_reason(keys, context.schema, self.reference)
        yield build_bad_value_op(
            self.unmatched,
            pl.col(IS_MATCHED).is_null(),
            reason=reason,
            remedy="Add the key to the reference, or set `unmatched` to 'null' or 'reject'",
            notice=Message(
                t"Rows without a match in {self.reference!r} get nulls", code="unmatched_keys"
            ),
            example=reason,
        )
        yield Add({self.prefix + name: pl.col(hidden) for name, hidden in hidden_names.items()})
