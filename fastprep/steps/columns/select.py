"""Defines the `Select` step."""

from collections.abc import Iterator
from typing import override

from pydantic import Field

from fastprep.errors import UsageError
from fastprep.ops import Keep, Op
from fastprep.selectors import Columns
from fastprep.step import ColumnStep, Context, State


class Select(ColumnStep):
    """Keep only these columns, in the order listed.

    The target and ids are always kept: to remove one, name it in `Drop`. Unless they are listed,
    ids come first and the target last. A selector keeps the table's column order. Extra columns
    in new data are dropped too.

    >>> import fastprep as fp, polars as pl
    >>> raw = pl.DataFrame({"note": ["x"], "kg": [2.5], "sold": ["yes"]})
    >>> fp.Recipe(fp.Select(fp.numeric()), target="sold").clean(raw).data.columns
    ['kg', 'sold']
    """

    columns: Columns = Field(
        kw_only=False, description="A column name, a list of names or a selector."
    )

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        selected = set(context.columns)
        ids = [name for name in context.ids if name not in selected]
        target = [] if context.target in (None, *selected, *ids) else [context.require_target()]
        auxiliary = [name for name in context.auxiliary_columns if name not in selected]
        names = [*ids, *context.columns, *target, *auxiliary]
        if not names:
            raise UsageError(
                t"`columns` matches no column. Select at least one.", code="no_columns_left"
            )
        kept = set(names)
        table_order = [name for name in context.schema if name in kept]
        yield Keep(names if isinstance(self.columns, tuple) else table_order)
