"""The base class of the steps that put contact details in a standard form."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import override

import polars as pl
from pydantic import Field

from fastprep.messages import Message
from fastprep.names import to_hidden_name
from fastprep.ops import Compute, Op
from fastprep.parsing import is_null_token
from fastprep.selectors import Columns
from fastprep.step import Context, RewritingStep, State, Traits
from fastprep.steps._common.distinct import map_distinct_values
from fastprep.steps._common.identifier_text import format_identifier
from fastprep.steps._common.reasons import BadValuePolicy, build_bad_value_op


class StandardizingStep(RewritingStep, abstract=True):
    """A step that parses each distinct string with a library, and applies `errors` to failures."""

    columns: Columns = Field(
        kw_only=False, description="A column name, a list of names or a selector."
    )
    errors: BadValuePolicy = Field(
        default="raise", description="What to do with a value that is not valid."
    )

    @abstractmethod
    def standardize_value(self, text: str) -> str | None:
        """Return the standard form of `text`, or None if it is not valid."""

    @abstractmethod
    def describe_valid_value(self) -> str:
        """Return the noun phrase that completes "which is not"."""

    @property
    @override
    def traits(self) -> Traits:
        names = self.columns if isinstance(self.columns, tuple) else ()
        return Traits(corrects_values=True, raw_text_columns=names, key_columns=names)

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        results, expected = {}, self.describe_valid_value()
        for column in context.columns:
            trimmed = format_identifier(column, context.schema[column]).str.strip_chars()
            text = pl.when((trimmed != "") & ~is_null_token(trimmed)).then(trimmed)
            result_name = to_hidden_name(f"standard {column}")
            standardize = partial(_standardize_batch, self)
            yield Compute({result_name: text}, standardize, {result_name: pl.String()})
            results[column] = pl.col(result_name)
            yield build_bad_value_op(
                self.errors,
                text.is_not_null() & results[column].is_null(),
                reason=f"Column {column!r} holds '" + text + f"', which is not {expected}",
                remedy="Correct it, or set `errors` to 'null' or 'reject'",
                notice=Message(
                    t"Each value of {column!r} that is not {expected} became null",
                    code="invalid_values_nulled",
                ),
                example=text,
            )
        yield self.rewrite(results)


def _standardize_batch(step: StandardizingStep, inputs: pl.DataFrame) -> pl.DataFrame:
    texts = inputs.to_series()
    return map_distinct_values(step.standardize_value, texts).alias(texts.name).to_frame()
