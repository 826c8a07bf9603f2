"""The `MarkMissing` step."""

from collections.abc import Iterator
from typing import override

import polars as pl
from pydantic import Field

from fastprep.core.options import OneOrMany
from fastprep.names import col
from fastprep.ops import Op
from fastprep.step import Context, RewritingStep, State, Traits
from fastprep.steps._common.literals import Value, is_in_values, to_column_values


class MarkMissing(RewritingStep):
    """Replace sentinel values, such as `-99` or `?`, with null.

    A sentinel matches by value in each column's own type, so `-99` also matches `-99.0` and the
    text `"-99"`. Column types are unchanged.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"age": [31, -99], "job": ["?", "cook"]})
    >>> fp.Recipe(fp.MarkMissing(values=["?", -99])).clean(raw).data.rows()
    [(31, None), (None, 'cook')]
    """

    values: OneOrMany[Value] = Field(  # type: ignore[misc]
        kw_only=False, min_length=1, description="One sentinel value or a list."
    )

    positional = ("columns", "values")

    @property
    @override
    def traits(self) -> Traits:
        return Traits(
            replaced_tokens=[] if self.suffix else list(map(str, self.values)), preserves_scale=True
        )

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        masks = {
            name: self._build_sentinel_mask(name, context.schema[name]) for name in context.columns
        }
        yield self.rewrite(
            {name: pl.when(~mask).then(col(name)) for name, mask in masks.items()}, masks
        )

    def _build_sentinel_mask(self, name: str, dtype: pl.DataType) -> pl.Expr:
        if (sentinels := to_column_values(self.values, dtype)).is_empty():
            return pl.lit(False)
        return is_in_values(col(name).cast(sentinels.dtype), sentinels).fill_null(False)
