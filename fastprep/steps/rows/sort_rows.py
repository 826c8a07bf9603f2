"""The `SortRows` step."""

from collections.abc import Iterator
from typing import Self, override

from pydantic import Field, model_validator

from fastprep.core.options import Names, OneOrMany
from fastprep.ops import Op, SortBy
from fastprep.step import Context, State, Step, Traits
from fastprep.steps._common.ordering import RowOrder


class SortRows(Step):
    """Sort the rows by one or more columns, on disk if they exceed `memory`.

    The sort is stable: rows with equal values keep their order. Null and NaN sort last, in either
    direction. `transform` keeps the input order, so it skips this step.

    >>> import fastprep as fp, polars as pl
    >>> raw = pl.DataFrame({"kg": [2, None, 6, 2], "item": ["a", "b", "c", "d"]})
    >>> fp.Recipe(fp.SortRows("kg", descending=True)).clean(raw).data["item"].to_list()
    ['c', 'a', 'd', 'b']
    """

    by: Names = Field(
        kw_only=False, min_length=1, description="The columns to sort by, most significant first."
    )
    descending: OneOrMany[bool] = Field(
        default=(False,),
        description="Whether larger values come first: one value, or one for each of `by`.",
    )

    @model_validator(mode="after")
    def _validate_direction_count(self) -> Self:
        if len(self.descending) not in (1, len(self.by)):
            raise ValueError(
                f"`descending` has {len(self.descending)} values for {len(self.by)} columns in `by`"
            )
        return self

    @property
    @override
    def traits(self) -> Traits:
        return Traits(sorts_rows=True)

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        keys = RowOrder(context.match_columns(self.by), context.schema).build_sort_keys()
        yield SortBy(keys, self.descending * (len(keys) // len(self.descending)))
