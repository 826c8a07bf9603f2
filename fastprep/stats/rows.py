"""Statistics that count, collect or sample whole rows."""

import operator
from collections.abc import Mapping
from functools import partial
from typing import override

import polars as pl

from fastprep.core.expressions import build_shuffle_key, get_position
from fastprep.core.frames import compact_frame, get_frame_size
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError
from fastprep.messages import Option
from fastprep.names import to_hidden_name
from fastprep.stats.base import VALUE, Fold, Stat, StatBudget, StatCoroutine

_WHERE, _RANDOM_KEY, _POSITION = (
    to_hidden_name("where"),
    to_hidden_name("random_key"),
    to_hidden_name("sample_position"),
)


@frozen_dataclass(eq=False)
class Count(Stat):
    """The number of rows, or of the rows for which `where` is true."""

    name = "count"

    where: pl.Expr | None = None

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[int]:
        where = pl.lit(True) if self.where is None else self.where
        return (yield Fold({VALUE: where}, _count_true, operator.add))


@frozen_dataclass(eq=False)
class Collect(Stat):
    """A frame of `columns`, for all rows or for the rows for which `where` is true.

    Raises `UsageError`, ending in `remedy`, if `copies` times its size exceeds the memory budget.
    """

    name = "collect"
    collects_rows = True

    columns: Mapping[str, pl.Expr]
    where: pl.Expr | None = None
    copies: float = 3
    remedy: str = "use fewer columns or rows"

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[pl.DataFrame]:
        def validate_size(size_bytes: float) -> None:
            if size_bytes * self.copies > budget.result_bytes:
                raise UsageError(
                    t"This needs over {size_bytes * self.copies / 1e6:,.0f} MB of rows in memory "
                    t"at once, but {budget.result_bytes / 1e6:,.0f} MB are available. "
                    t"Increase {Option('memory')}, or {self.remedy}.",
                    code="insufficient_memory",
                )

        size_bytes = 0

        def merge(first: list[pl.DataFrame], second: list[pl.DataFrame]) -> list[pl.DataFrame]:
            nonlocal size_bytes
            size_bytes = (size_bytes or get_frame_size(first[0])) + get_frame_size(second[0])
            validate_size(size_bytes)
            return first + second

        inputs = {**self.columns} if self.where is None else {**self.columns, _WHERE: self.where}
        frame = pl.concat((yield Fold(inputs, _collect_partition, merge)))
        validate_size(get_frame_size(frame))
        return frame


@frozen_dataclass(eq=False)
class RandomRows(Stat):
    """A random sample of at most `rows` rows, in table order. It depends only on `seed`."""

    name = "random_rows"

    columns: Mapping[str, pl.Expr]
    rows: int
    seed: int = 0

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[pl.DataFrame]:
        def merge(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
            combined = first.vstack(second)
            return (
                _select_lowest_keys(self.rows, combined)
                if combined.height > 2 * self.rows
                else combined
            )

        inputs = {
            **self.columns,
            _RANDOM_KEY: build_shuffle_key(self.seed),
            _POSITION: get_position(),
        }
        sample = yield Fold(inputs, partial(_sample_partition, self.rows), merge)
        return _select_lowest_keys(self.rows, sample).sort(_POSITION).drop(_RANDOM_KEY, _POSITION)


def _count_true(columns: dict[str, pl.Series]) -> int:
    return int(columns[VALUE].sum())


def _collect_partition(columns: dict[str, pl.Series]) -> list[pl.DataFrame]:
    frame = pl.DataFrame(columns)
    return [compact_frame(frame.filter(_WHERE).drop(_WHERE)) if _WHERE in columns else frame]


def _sample_partition(row_count: int, columns: dict[str, pl.Series]) -> pl.DataFrame:
    return _select_lowest_keys(row_count, pl.DataFrame(columns))


def _select_lowest_keys(row_count: int, frame: pl.DataFrame) -> pl.DataFrame:
    if frame.height <= row_count:
        return frame
    return compact_frame(
        frame.filter(frame[_RANDOM_KEY] <= frame[_RANDOM_KEY].bottom_k(row_count).max())
    )
