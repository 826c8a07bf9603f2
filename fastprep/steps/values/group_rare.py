"""The `GroupRare` step."""

import math
from collections.abc import Iterator
from typing import override

import polars as pl
from pydantic import Field

from fastprep.messages import Message
from fastprep.names import col, to_hidden_name
from fastprep.ops import Op, Set
from fastprep.selectors import Kind
from fastprep.stats import Counts, ValueCounts
from fastprep.step import Context, Fit, RewritingStep, State, Traits
from fastprep.steps._common.literals import is_in_values


class GroupRare(RewritingStep):
    """Merge infrequent categories, and those not seen at fit, into one. Nulls stay null.

    A column in which every category is rare, such as names, is unchanged. Integer codes become
    text.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"pet": ["cat", "cat", "dog", "dog", "emu", None]})
    >>> fp.Recipe(fp.GroupRare(threshold=2)).clean(raw).data["pet"].to_list()
    ['cat', 'cat', 'dog', 'dog', 'other', None]
    """

    threshold: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        description="A category is rare below this fraction of the non-null values or, if 1 or "
        "more, below this count. The default is 0.01 unless `top` is given.",
    )
    top: int | None = Field(
        default=None,
        ge=1,
        description="Keep at most this many of the most frequent categories, besides `label`.",
    )
    label: str = Field(
        default="other", min_length=1, description="The category that replaces the rare ones."
    )

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("text", "integer")

    @property
    @override
    def traits(self) -> Traits:
        return Traits(default_kinds=("text",))

    @property
    def _threshold(self) -> float:
        return self.threshold or (0.01 if self.top is None else 1)

    @override
    def fit(self, context: Context) -> Fit:
        max_count = self.top or (math.ceil(1 / self._threshold) if self._threshold < 1 else None)
        counts_by_column = yield {
            name: Counts(col(name), top=max_count) for name in context.columns
        }
        return {
            "levels": {
                name: self._select_frequent(name, value_counts, context)
                for name, value_counts in counts_by_column.items()
            }
        }

    def _select_frequent(self, name: str, value_counts: ValueCounts, context: Context) -> pl.Series:
        frequencies = (
            value_counts.counts / value_counts.total if self._threshold < 1 else value_counts.counts
        )
        categories = value_counts.values.filter(frequencies >= self._threshold * (1 - 1e-12))
        if categories.is_empty():
            text = t"Column {name!r} has no frequent category, so it is unchanged."
            context.add_notice(Message(text, code="no_frequent_category"))
        elif self.label in categories.cast(pl.String):
            text = (
                t"Column {name!r} already has the category {self.label!r}, so the rare categories "
                t"are merged into it. Set another `label` to keep them separate."
            )
            context.add_notice(Message(text, code="label_exists"))
        return categories

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        rare_masks = {
            name: self._build_rare_mask(name, state["levels"][name]) for name in context.columns
        }
        yield Set({to_hidden_name(f"rare {name}"): is_rare for name, is_rare in rare_masks.items()})
        rare_masks = {name: pl.col(to_hidden_name(f"rare {name}")) for name in rare_masks}
        grouped_columns = {}
        for name in context.columns:
            grouped = pl.when(rare_masks[name]).then(pl.lit(self.label)).otherwise(_to_text(name))
            is_categorical = isinstance(context.schema[name], pl.Categorical | pl.Enum)
            grouped_columns[name] = grouped.cast(pl.Categorical) if is_categorical else grouped
        yield self.rewrite(grouped_columns, rare_masks)

    def _build_rare_mask(self, name: str, categories: pl.Series) -> pl.Expr:
        if categories.is_empty():
            return pl.lit(False)
        if categories.dtype.is_integer():
            return ~is_in_values(col(name), categories)
        return ~is_in_values(_to_text(name), categories.extend_constant(self.label, 1))


def _to_text(name: str) -> pl.Expr:
    return col(name).cast(pl.String)
