"""The `SplitCells` step."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, Self, override

import polars as pl
from pydantic import Field, model_validator
lazy import numpy as np

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.options import Names
from fastprep.errors import UsageError
from fastprep.messages import Message
from fastprep.names import col, to_hidden_name
from fastprep.ops import Add, Compute, Keep, Note, Op, Set
from fastprep.selectors import Columns, Kind
from fastprep.stats import VALUE, Fold, Stat, StatBudget, StatCoroutine
from fastprep.stats.extent import Extent
from fastprep.step import ColumnStep, Context, Fit, State, Traits
from fastprep.steps._common.column_order import order_new_columns
from fastprep.steps._common.distinct import StringFunction, map_distinct_strings


class SplitCells(ColumnStep):
    """Split delimited strings into one column per position, or one indicator per distinct item.

    Items are trimmed. With `columns`, the last column holds the rest of the string, so nothing is
    lost. With `indicators`, a null gives zeros, as in pandas, and an item that was not seen at fit
    gives a notice.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"tag": ["red, big", "red"]})
    >>> fp.Recipe(fp.SplitCells("tag", method="indicators")).clean(raw).data.to_dicts()
    [{'tag_big': 1, 'tag_red': 1}, {'tag_big': 0, 'tag_red': 1}]
    """

    columns: Columns = Field(kw_only=False, description="A name, a list or a selector.")
    separator: str = Field(default=",", min_length=1, description="The delimiter between items.")
    method: Literal["columns", "indicators"] = Field(
        default="columns", description="Add `<column>_1`, `<column>_2`, ..., or `<column>_<value>`."
    )
    names: Names = Field(
        default=(),
        description="`columns`: the new names. By default, one per item of the longest value.",
    )
    max_levels: int = Field(
        default=1000, ge=1, description="The maximum number of new columns per input column."
    )
    keep_original: bool = Field(default=False, description="Keep the column that was split.")

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        is_single_column = isinstance(self.columns, tuple) and len(self.columns) == 1
        if self.names and not (is_single_column and self.method == "columns"):
            raise ValueError("`names` needs the method `columns`, and one column to split")
        if len(set(self.names)) < len(self.names):
            raise ValueError("`names` has a name twice")
        return self

    @property
    @override
    def learns(self) -> bool:
        return not self.names

    @property
    @override
    def learns_schema(self) -> bool:
        return not self.names

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("text",)

    @property
    @override
    def traits(self) -> Traits:
        # Read as text, because `1,234` is two values here, not a number.
        return Traits(
            raw_text_columns=self.columns if isinstance(self.columns, tuple) else (),
            names_columns_by_value=self.method == "indicators",
        )

    @override
    def fit(self, context: Context) -> Fit:
        if self.names:
            return {"parts": dict.fromkeys(context.columns, len(self.names))}
        if self.method == "indicators":
            stats = {
                name: _DistinctItems(col(name), self.separator, self.max_levels)
                for name in context.columns
            }
            learned = yield stats
            sizes = {name: len(values) for name, values in learned.items()}
        else:
            extents = yield {name: Extent(self._count_separators(name)) for name in context.columns}
            learned = sizes = {
                name: int(max(extent.max, 0)) + 1 for name, extent in extents.items()
            }
        for name, size in sizes.items():
            if size > self.max_levels:
                raise UsageError(
                    t"Column {name!r} would give over {self.max_levels:,} columns. "
                    t"Check the `separator`, or raise `max_levels`.",
                    code="too_many_columns",
                )
            if not size:
                context.add_no_values_notice(name)
        return {"parts": learned}

    def _count_separators(self, name: str) -> pl.Expr:
        return _normalize_text(col(name), self.separator).str.count_matches(
            self.separator, literal=True
        )

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        new_names: dict[str, Sequence[str]] = {}
        for name in context.columns:
            learned = state["parts"][name]
            if self.method == "columns":
                names = self.names or [f"{name}_{index + 1}" for index in range(learned)]
                split = partial(_split_by_position, self.separator, learned)
            else:
                names = [f"{name}_{value}" for value in learned]
                split = partial(_build_indicators, self.separator, learned)
            if names:
                new_names[name] = names
                yield from self._build_split_ops(name, names, split)
        yield Keep(order_new_columns(context.schema, new_names, self.keep_original))

    def _build_split_ops(
        self, name: str, names: Sequence[str], split: StringFunction
    ) -> Iterator[Op]:
        is_indicators = self.method == "indicators"
        types = [pl.Int8()] * (len(names) + 1) if is_indicators else [pl.String()] * len(names)
        outputs = {to_hidden_name(f"part {index}"): dtype for index, dtype in enumerate(types)}
        yield Compute(
            {VALUE: col(name)}, partial(_split_batch, split, list(outputs)), outputs, False
        )
        parts = list(map(pl.col, outputs))
        if is_indicators:
            unseen = Message(
                t"Column {name!r} has values that were not seen at fit", code="unseen_categories"
            )
            yield Note(parts.pop() == 1, unseen, col(name))
        new = dict(zip(names, parts, strict=True))
        overwritten = {name: new.pop(name)} if name in new and not self.keep_original else {}
        yield from (Add(new), Set(overwritten))


@frozen_dataclass(eq=False)
class _DistinctItems(Stat):
    """The sorted distinct items of a delimited column, or any `max_count` + 1 of them."""

    name = "values"

    value: pl.Expr
    separator: str
    max_count: int

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[pl.Series]:
        def limit_distinct(values: pl.Series) -> pl.Series:
            return values.unique().head(self.max_count + 1)

        def collect_items(columns: dict[str, pl.Series]) -> pl.Series:
            strings = columns[VALUE].unique().cast(pl.String)
            return limit_distinct(_explode_items(self.separator, strings)[VALUE])

        items = yield Fold(
            {VALUE: self.value},
            collect_items,
            lambda first, second: limit_distinct(pl.concat([first, second])),
        )
        return items.sort()


def _normalize_text(value: pl.Expr, separator: str) -> pl.Expr:
    text = value.cast(pl.String)
    return text.str.replace_all(" {2,}", " ").str.strip_chars() if separator == " " else text


def _split_batch(split: StringFunction, names: list[str], rows: pl.DataFrame) -> pl.DataFrame:
    parts = map_distinct_strings(split, rows[VALUE])
    parts.columns = names
    return parts


def _split_by_position(separator: str, count: int, series: pl.Series) -> pl.DataFrame:
    parts = series.to_frame(VALUE).select(
        _normalize_text(pl.col(VALUE), separator).str.splitn(separator, count)
    )
    trimmed = parts.unnest(VALUE).select(pl.all().str.strip_chars())
    return trimmed.select(pl.when(pl.all().str.len_bytes() > 0).then(pl.all()))


def _explode_items(separator: str, series: pl.Series) -> pl.DataFrame:
    values = series.str.split(separator).to_frame(VALUE).with_row_index().explode(VALUE)
    return values.with_columns(pl.col(VALUE).str.strip_chars()).filter(pl.col(VALUE) != "")


def _build_indicators(separator: str, known_items: pl.Series, series: pl.Series) -> pl.DataFrame:
    """Return an indicator column for each of `known_items`, and a last one for any other item."""
    values = _explode_items(separator, series)
    codes = values[VALUE].cast(pl.Enum(known_items), strict=False).to_physical().cast(pl.UInt32)
    flags = np.zeros((len(known_items) + 1, len(series)), np.int8)
    flags[codes.fill_null(len(known_items)).to_numpy(), values["index"].to_numpy()] = 1
    return pl.DataFrame({str(index): row for index, row in enumerate(flags)})
