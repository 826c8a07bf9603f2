"""Defines the `FrequencyEncode` step."""

from collections.abc import Iterator
from typing import Literal, override

import polars as pl
from pydantic import Field

from fastprep.core.expressions import gather_values, is_missing
from fastprep.ops import Op
from fastprep.stats import VALUE
from fastprep.step import Context, Fit, RewritingStep, State
from fastprep.steps.features._categories import CategoryEncoder, count_categories, encode_categories


class FrequencyEncode(CategoryEncoder, RewritingStep):
    """Replace each category with its frequency in the training data.

    An unseen category gets 0. Nulls stay null, and are not counted in the total.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"town": ["Ely", "Rye", "Ely", "Ely"]})
    >>> fp.Recipe(fp.FrequencyEncode()).clean(raw).data["town"].to_list()
    [0.75, 0.25, 0.75, 0.75]
    """

    method: Literal["share", "count"] = Field(
        default="share",
        description="`share`: the fraction of non-null values. `count`: the row count.",
    )

    @override
    def fit(self, context: Context) -> Fit:
        value_counts = yield from count_categories(context.columns)
        return {"counts": {name: counts.table for name, counts in value_counts.items()}}

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        encoded = {}
        for name in context.columns:
            table, dtype = state["counts"][name], context.schema[name]
            values = table["count"]
            if self.method == "share":
                values = pl.Series(values.to_numpy() / max(values.sum(), 1))
            frequency = gather_values(values, encode_categories(name, dtype, table[VALUE]))
            encoded[name] = pl.when(~is_missing(name, dtype)).then(frequency.fill_null(0))
        yield self.rewrite(encoded, materialize=True)
