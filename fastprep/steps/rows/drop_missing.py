"""The `DropMissing` step."""

from collections.abc import Iterator
from typing import Literal, override

import polars as pl
from pydantic import Field

from fastprep.core.expressions import is_missing
from fastprep.ops import Op, Reject
from fastprep.step import ColumnStep, Context, State


class DropMissing(ColumnStep):
    """Drop rows with missing values (null or NaN).

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"kg": [2.0, float("nan"), None]})
    >>> fp.Recipe(fp.DropMissing()).clean(raw).data.rows()
    [(2.0,)]
    """

    how: Literal["any", "all"] = Field(
        default="any", description="Drop a row if `any` of the columns is missing, or if `all` are."
    )

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        null_masks = {name: is_missing(name, context.schema[name]) for name in context.columns}
        if not null_masks:
            return
        names = [pl.when(null_mask).then(pl.lit(name)) for name, null_mask in null_masks.items()]
        combine = pl.any_horizontal if self.how == "any" else pl.all_horizontal
        reason = "missing " + pl.concat_str(names, separator=", ", ignore_nulls=True)
        yield Reject(combine(null_masks.values()), reason)
