"""Helpers for the k-nearest-neighbors methods, which store all training rows."""

from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from fastprep.errors import UsageError
from fastprep.stats import Count, StatCoroutine
from fastprep.steps._common.floats import from_column_major_array

MaxRows = Annotated[
    int,
    Field(
        gt=0,
        description="The maximum number of training rows for `knn`, which holds them all in "
        "memory and takes up to quadratic time.",
    ),
]


def to_training_frame(columns: np.ndarray) -> pl.DataFrame:
    """Return a column-major array as a frame, whose nulls take less JSON than an array's."""
    return from_column_major_array(map(str, range(len(columns))), columns)


def validate_row_count(max_rows: int) -> StatCoroutine[None]:
    row_count = yield Count()
    if row_count > max_rows:
        raise UsageError(
            t"`knn` would compare {row_count:,} rows with one another, over the {max_rows:,} of "
            t"`max_rows`. Increase `max_rows`, or fit on a sample and transform the whole table.",
            code="too_many_training_rows",
        )
