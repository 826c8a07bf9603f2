"""The `ParseUnits` step."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, override

import polars as pl
from pydantic import Field

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.messages import Message
from fastprep.names import col, to_hidden_name
from fastprep.ops import Op, Set
from fastprep.parsing import is_null_token
from fastprep.selectors import Columns, Kind, Selector
from fastprep.stats import Counts, Moments, StatCoroutine, gather_coroutines
from fastprep.step import Context, Fit, RewritingStep, State, Traits
from fastprep.steps._common.distinct import evaluate_per_distinct_string, map_distinct_strings
from fastprep.steps._common.reasons import (
    BadValuePolicy,
    build_bad_value_op,
    format_name_and_value,
    format_value,
)
from fastprep.steps.values._units import (
    NO_UNIT,
    PERCENT,
    choose_unit,
    find_conversion,
    split_quantity,
)

_MAX_SUFFIX_COUNT = 200
_MAX_LOG10_DISTANCE = 0.7
"""Percentages match the bare numbers if their geometric means are within a factor of 5."""
_SIGNIFICANT_DIGIT_COUNT = 14


class ParseUnits(RewritingStep):
    """Convert quantities such as `12 oz`, `5 kg`, `1.2k` and `5%` to floats in one unit.

    A bare number is taken to be in that unit already, and a null token such as `N/A` becomes
    null. `5%` is 0.05, but among bare numbers it gets the reading that matches them: 5 among
    values such as 6. If neither reading matches, the column is left unchanged, with a notice.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"weight": ["1.5 kg", "250 g", "2 KG."]})
    >>> fp.Recipe(fp.ParseUnits("weight", to="g")).clean(raw).data["weight"].to_list()
    [1500.0, 250.0, 2000.0]
    """

    columns: Columns = Field(kw_only=False, description="A column name, a list or a selector.")
    to: str | None = Field(
        default=None,
        description="The unit of the result: one that Pint knows, `%`, or a counted noun such as "
        "`patients`. By default, each column's most frequent unit.",
    )
    errors: BadValuePolicy = Field(
        default="raise",
        description="What becomes of a value with no number, or an unknown or incompatible unit.",
    )
    trailing_text: Literal["error", "ignore"] = Field(
        default="error",
        description="`ignore` discards words after the unit, as in `12 oz can`.",
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal separator. By default, that of the input file."
    )

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("text", "numeric")

    @property
    @override
    def traits(self) -> Traits:
        names = () if isinstance(self.columns, Selector) else self.columns
        return Traits(raw_text_columns=[names] if isinstance(names, str) else names)

    @property
    @override
    def learns_schema(self) -> bool:
        return self.to in (None, NO_UNIT)

    @override
    def fit(self, context: Context) -> Fit:
        conventions = context.conventions
        decimal = self.decimal or conventions.decimal or conventions.observed_decimal or "."
        units = yield from gather_coroutines(
            *(self._learn_unit(name, decimal, context) for name in context.columns)
        )
        return {"unit": dict(zip(context.columns, units, strict=True)), "decimal": decimal}

    def _learn_unit(self, name: str, decimal: str, context: Context) -> StatCoroutine[str | None]:
        """Return the unit of the column `name`, or None if its percentages are ambiguous."""
        if self.to or context.schema[name].is_numeric():
            return self.to or NO_UNIT
        number, suffix = split_quantity(col(name).cast(pl.String), decimal)
        suffix_counts = yield Counts(
            evaluate_per_distinct_string(name, suffix, pl.String()), top=_MAX_SUFFIX_COUNT
        )
        counts = dict(suffix_counts.table.iter_rows())
        unit = choose_unit(counts, self.trailing_text == "ignore") if self.to is None else NO_UNIT
        if unit != NO_UNIT or not {NO_UNIT, PERCENT} <= {text.strip() for text in counts}:
            return unit
        magnitudes = (
            pl.when(suffix.str.strip_chars() == text).then(number.abs().log10())
            for text in (NO_UNIT, PERCENT)
        )
        bare, percent = yield [
            Moments(evaluate_per_distinct_string(name, magnitude, pl.Float64()))
            for magnitude in magnitudes
        ]
        if not (bare.count and percent.count):  # Zero is the same on both scales.
            return NO_UNIT
        for unit, log10_scale in ((PERCENT, 0), (NO_UNIT, -2)):
            if abs(percent.mean + log10_scale - bare.mean) <= _MAX_LOG10_DISTANCE:
                return unit
        context.add_notice(
            Message(
                t"Column {name!r} is left unchanged: its percentages match its bare numbers "
                t"neither as written nor divided by 100. Set `to` to '%' to keep them as written.",
                code="ambiguous_percentages",
            )
        )
        return None

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        columns = {}
        for name in context.columns:
            dtype, unit = context.schema[name], state["unit"][name]
            if unit is None or dtype.is_numeric():
                columns[name] = col(name) if unit is None else col(name).cast(pl.Float64)
                continue
            parser = _QuantityParser(unit, state["decimal"], self.trailing_text == "ignore")
            parsed = col(name).map_batches(
                partial(_parse_batch, parser), pl.Float64, is_elementwise=True
            )
            hidden_name = to_hidden_name(f"quantity {name}")
            yield Set({hidden_name: parsed})
            expected = f"a quantity in {unit}" if unit else "a number in a known unit"
            yield build_bad_value_op(
                self.errors,
                pl.col(hidden_name).is_nan().fill_null(False),
                reason=format_name_and_value(name, dtype) + f" is not {expected}",
                remedy="Set `to` or `trailing_text`, or set `errors` to 'reject' or 'null'",
                notice=Message(
                    t"Column {name!r} has values that are not {expected}, which become null",
                    code="invalid_quantities",
                ),
                example=format_value(name, dtype),
            )
            columns[name] = pl.col(hidden_name).fill_nan(None)
        yield self.rewrite(columns)


@frozen_dataclass
class _QuantityParser:
    unit: str
    decimal: str
    ignores_trailing_text: bool

    def parse(self, strings: pl.Series) -> pl.DataFrame:
        """Return the numbers in `unit`, with null for a null token and NaN for an invalid value."""
        text = pl.col("text")
        number, suffix = split_quantity(text, self.decimal)
        parts = strings.to_frame("text").with_columns(number=number, suffix=suffix)
        conversions = {
            suffix: conversion
            for suffix in parts["suffix"].drop_nulls().unique()
            if (conversion := find_conversion(suffix, self.unit, self.ignores_trailing_text))
        }
        scale, offset = (
            pl.col("suffix").replace_strict(
                pl.Series(list(conversions), dtype=pl.String),
                pl.Series([pair[index] for pair in conversions.values()], dtype=pl.Float64),
                default=None,
            )
            for index in range(2)
        )
        # Rounding removes the conversion's round-off, so that 32 degF is 0 degC.
        converted = (pl.col("number") * scale + offset).round_sig_figs(_SIGNIFICANT_DIGIT_COUNT)
        converted = pl.when(offset != 0).then(converted.round(9)).otherwise(converted)
        is_identity = (scale == 1) & (offset == 0)
        value = pl.when(is_identity).then(pl.col("number")).otherwise(converted)
        return parts.select(pl.when(~is_null_token(text)).then(value.fill_null(float("nan"))))


def _parse_batch(parser: _QuantityParser, strings: pl.Series) -> pl.Series:
    return map_distinct_strings(parser.parse, strings).to_series()
