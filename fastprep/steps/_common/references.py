"""Options and reject reasons shared by the steps that match rows against a reference table."""

from collections.abc import Sequence
from typing import Annotated

import polars as pl
from pydantic import Field

from fastprep.core.expressions import Schema
from fastprep.core.options import Names
from fastprep.steps._common.reasons import format_name_and_value

ReferenceName = Annotated[str, Field(pattern=r"^[\w-]+$")]
"""A name has no `/`, `.` or `:`, so that a path is not mistaken for one."""

ReferenceKeyNames = Annotated[
    Names,
    Field(description="The key columns of the reference, if their names differ from the input's."),
]


def validate_key_count(keys: Sequence[str], reference_key: Sequence[str]) -> None:
    if reference_key and len(reference_key) != len(keys):
        raise ValueError(
            f"`reference_key` has {len(reference_key)} columns, but the key has {len(keys)}"
        )


def format_unmatched_reason(keys: Sequence[str], schema: Schema, reference: str) -> pl.Expr:
    """Return a reason such as `customer_id = 7 is not in customers`."""
    values = [format_name_and_value(name, schema[name]) for name in keys]
    return pl.concat_str(values, separator=", ") + f" is not in {reference}"
