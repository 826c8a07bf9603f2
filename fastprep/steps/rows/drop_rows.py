"""The `DropRows` step."""

import re
from collections.abc import Iterator
from typing import override

import polars as pl
from pydantic import Field, StrictInt, field_validator

from fastprep.core.expressions import get_source_row_index
from fastprep.core.options import OneOrMany
from fastprep.ops import Op, Reject
from fastprep.step import Context, State, Step, Traits
from fastprep.steps._common.literals import is_in_values

_MAX_ROW_NUMBER = 2**62


class DropRows(Step):
    """Drop rows by their number in the input, where the first data row is 1 (pandas counts from 0).

    Earlier steps do not change the numbers, which continue from one file to the next. They apply
    only to the training data, so only `recipe.clean` and `recipe.fit` drop these rows.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"n": [1, 2, 3, 4, 5, 6]})
    >>> fp.Recipe(fp.DropRows([1, "4-5"])).clean(raw).data["n"].to_list()
    [2, 3, 6]
    """

    rows: OneOrMany[StrictInt | str] = Field(
        kw_only=False,
        description="Row numbers and inclusive ranges: `10-20`, or `500-` to the end.",
    )

    @field_validator("rows", mode="before")
    @classmethod
    def _convert_range(cls, rows: object) -> object:
        if isinstance(rows, range) and rows.step == 1 and rows:
            return f"{rows[0]}-{rows[-1]}"
        return rows

    @field_validator("rows")
    @classmethod
    def _validate_rows(cls, rows: tuple[int | str, ...]) -> tuple[int | str, ...]:
        for row in rows:
            _parse_row_range(row)
        return rows

    @property
    @override
    def traits(self) -> Traits:
        return Traits(training_only=True)

    @override
    def train(self, state: State, context: Context) -> Iterator[Op]:
        number, ranges = get_source_row_index() + 1, list(map(_parse_row_range, self.rows))
        single_rows = pl.Series([first for first, last in ranges if first == last], dtype=pl.Int64)
        conditions = [number.is_between(first, last) for first, last in ranges if first < last]
        if len(single_rows) or not conditions:
            conditions.append(is_in_values(get_source_row_index(), single_rows - 1))
        yield Reject(pl.any_horizontal(conditions), "row " + number.cast(pl.String) + " is listed")


def _parse_row_range(row: int | str) -> tuple[int, int]:
    if match := re.fullmatch(r"\s*(\d+)\s*(?:([-–])\s*(\d*)\s*)?", str(row)):
        first = int(match[1])
        last = int(match[3] or _MAX_ROW_NUMBER) if match[2] else first
        if 1 <= first <= last <= _MAX_ROW_NUMBER:
            return first, last
    raise ValueError(f"{row!r} is neither a row number, from 1, nor a range like 10-20")
