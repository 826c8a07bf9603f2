"""The `Weights` step."""

from collections.abc import Iterator
from typing import override

import polars as pl
from pydantic import Field

from fastprep.core.expressions import gather_values
from fastprep.core.options import Name
from fastprep.messages import Message
from fastprep.ops import Add, Op
from fastprep.step import Context, Fit, State, Step, Traits
from fastprep.steps.training._classes import MaxClasses, count_classes


class Weights(Step):
    """Add a column of balanced class weights for the target.

    A row's weight is `rows / (classes * rows of its class)`, so the weights average 1. They would
    leak the label, so only `recipe.clean` adds them.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"fraud": [False, False, False, False, True]})
    >>> fp.Recipe(fp.Weights(), target="fraud").clean(raw).data["weight"].to_list()
    [0.625, 0.625, 0.625, 0.625, 2.5]
    """

    name: Name = Field(
        default="weight", kw_only=False, min_length=1, description="The new column's name."
    )
    max_classes: MaxClasses = None

    @property
    @override
    def traits(self) -> Traits:
        return Traits(training_only=True)

    @override
    def fit(self, context: Context) -> Fit:
        classes = yield from count_classes(
            [context.require_target()], context.schema, self.max_classes
        )
        if not len(classes):
            return {}
        if len(classes) == 1:
            text = t"All rows have the {classes.format_labels(0)}, so every weight is 1."
            context.add_notice(Message(text, code="single_class"))
        weights = classes.sizes.sum() / (len(classes) * classes.sizes)
        return {
            "classes": classes.to_records(rows=classes.sizes, weight=weights),
            "_weight": gather_values(pl.Series(weights), classes.class_index),
        }

    @override
    def train(self, state: State, context: Context) -> Iterator[Op]:
        yield Add({self.name: state.get("_weight", pl.lit(1.0))}, auxiliary=True)
