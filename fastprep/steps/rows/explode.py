"""The `Explode` step."""

from collections.abc import Iterator
from typing import override

import polars as pl
from pydantic import Field

from fastprep.core.schema import TableSchema
from fastprep.errors import format_values
from fastprep.names import col
from fastprep.ops import ExplodeLists, Op, Refuse, Set
from fastprep.selectors import Columns
from fastprep.step import ColumnStep, Context, State, Traits
from fastprep.steps._common.nested import select_nested_columns


class Explode(ColumnStep):
    """Give each item of a list column its own row, repeating the other columns.

    An empty or null list gives one row with a null, so no row is lost. Several columns are exploded
    in parallel, and need lists of equal length. The extra rows count as added rows. `transform`
    applies this step, but single records and the scikit-learn adapters refuse it.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"order": [1, 2], "item": [["pen", "ink"], []]})
    >>> fp.Recipe(fp.Explode("item")).clean(raw).data.rows()
    [(1, 'pen'), (1, 'ink'), (2, None)]
    """

    columns: Columns = Field(kw_only=False, description="The list columns: names or a selector.")

    @property
    @override
    def traits(self) -> Traits:
        return Traits(multiplies_rows=True)

    @override
    def select_columns(self, table_schema: TableSchema) -> Context:
        context = super().select_columns(table_schema)
        return select_nested_columns(context, table_schema, self.columns, (pl.List, pl.Array))

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        names = context.columns
        if arrays := [name for name in names if context.schema[name] == pl.Array]:
            yield Set({name: col(name).arr.to_list() for name in arrays})
        if len(names) > 1:
            lengths = [col(name).list.len().fill_null(0) for name in names]
            yield Refuse(
                pl.min_horizontal(lengths) != pl.max_horizontal(lengths),
                f"The lists in {format_values(names)} have different lengths ("
                + pl.concat_str(lengths, separator=", ")
                + "). For all combinations of items, use one Explode step for each column.",
            )
        if names:
            yield ExplodeLists(names)
