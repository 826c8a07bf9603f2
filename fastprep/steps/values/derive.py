"""The `Derive` step."""

from collections.abc import Iterator
from typing import override

from pydantic import Field

from fastprep.core.options import Name
from fastprep.core.schema import TableSchema
from fastprep.messages import Message
from fastprep.names import find_column
from fastprep.ops import Add, Op, Set
from fastprep.step import Context, State, Step
from fastprep.steps._common.formulas import Formula, compile_formula, uses_local_time


class Derive(Step):
    """Compute a column from other columns of the same row.

    `/` gives floats, and integers are widened to 64 bits and never wrap. The step replaces a
    column only if the formula reads it.

    >>> import fastprep as fp, polars as pl
    >>> raw = pl.DataFrame({"protein": [3, 5], "calories": [120, 100]})
    >>> fp.Recipe(fp.Derive("share", "protein / calories")).clean(raw).data["share"].to_list()
    [0.025, 0.05]
    """

    name: Name = Field(kw_only=False, min_length=1, description="The column to write.")
    formula: Formula = Field(kw_only=False, description="SQL, such as `protein / calories`.")

    positional = ("name", "formula")

    @override
    def needs_local_time(self, name: str) -> bool:
        return uses_local_time(self.formula, name)

    @override
    def select_columns(self, table_schema: TableSchema) -> Context:
        context = Context.from_table_schema(table_schema)
        reads = compile_formula(self.formula, table_schema.schema).columns
        if table_schema.target in reads and find_column(self.name, reads) != table_schema.target:
            context.add_notice(
                Message(
                    t"Column {self.name!r} is computed from the target. As a feature it would "
                    t"leak the target, and `transform` omits it if the target is absent.",
                    code="derived_from_target",
                )
            )
        return context

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        formula = compile_formula(self.formula, context.schema)
        yield from formula.ops
        if (existing_name := find_column(self.name, context.schema)) in formula.columns:
            yield Set({str(existing_name): formula.value})
        else:
            yield Add({self.name: formula.value})
