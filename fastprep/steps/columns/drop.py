"""Defines the `Drop` step."""

from collections.abc import Iterator
from typing import override

from pydantic import Field

from fastprep.errors import UsageError
from fastprep.ops import Op, Remove
from fastprep.selectors import Columns
from fastprep.step import ColumnStep, Context, State


class Drop(ColumnStep):
    """Drop columns. The target and ids are dropped only if they are named.

    >>> import fastprep as fp, polars as pl
    >>> raw = pl.DataFrame({"kg": [2.5], "tmp_a": [1], "tmp_b": [2]})
    >>> fp.Recipe(fp.Drop(fp.matching("^tmp_"))).clean(raw).data.columns
    ['kg']
    """

    columns: Columns = Field(
        kw_only=False, description="A column name, a list of names or a selector."
    )

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        if len(context.columns) == len(context.schema):
            raise UsageError(
                t"`columns` matches every column. Keep at least one.", code="no_columns_left"
            )
        yield Remove(context.columns)
