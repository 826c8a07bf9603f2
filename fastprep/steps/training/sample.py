"""The `Sample` step."""

from collections.abc import Iterator
from typing import Self, override

import polars as pl
from pydantic import Field, model_validator

from fastprep.core.expressions import build_shuffle_key
from fastprep.core.options import Names, Seed
from fastprep.messages import Message
from fastprep.ops import Op, Reject
from fastprep.resampling.target_sizes import apportion, round_fraction
from fastprep.stats.cutoffs import StratifiedCutoffs
from fastprep.step import Context, Fit, State, Step, Traits
from fastprep.steps.training._classes import MaxClasses, count_classes


class Sample(Step):
    """Keep a random sample of the training rows, of an exact size and in the input order.

    Only `recipe.clean` samples. The other rows go to the rejects.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"plan": ["free"] * 8 + ["paid"] * 4})
    >>> fp.Recipe(fp.Sample(3, by="plan")).clean(raw).data["plan"].to_list()
    ['free', 'free', 'paid']
    """

    rows: int | None = Field(
        default=None, kw_only=False, ge=0, description="The number of rows to keep."
    )
    fraction: float | None = Field(
        default=None, gt=0, le=1, description="Instead of `rows`: the fraction of rows to keep."
    )
    by: Names = Field(
        default=(), description="Stratify: keep the proportions of the groups of these columns."
    )
    seed: Seed = 0
    max_classes: MaxClasses = None

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if (self.rows is None) == (self.fraction is None):
            raise ValueError("give either `rows` or `fraction`")
        return self

    @property
    @override
    def traits(self) -> Traits:
        return Traits(training_only=True)

    @override
    def fit(self, context: Context) -> Fit:
        by = context.match_columns(self.by)
        groups = yield from count_classes(
            by, context.schema, self.max_classes, allow_unlabeled=True
        )
        row_count = int(groups.sizes.sum())
        count = round_fraction(row_count, self.fraction or 1) if self.rows is None else self.rows
        if count > row_count:
            text = t"There are only {row_count:,} rows, so all are kept."
            context.add_notice(Message(text, code="sample_exceeds_rows"))
        if count >= row_count:
            return {"rows": row_count}
        group_quotas = apportion(count, groups.sizes)
        kept = yield StratifiedCutoffs(
            build_shuffle_key(self.seed), groups.class_index, groups.sizes, group_quotas
        )
        return {"rows": count, "_kept": kept}

    @override
    def train(self, state: State, context: Context) -> Iterator[Op]:
        yield Reject(~state.get("_kept", pl.lit(True)), pl.lit("not in the sample"), expected=True)
