"""Checks a string column for numbers with units, multipliers or percent signs."""

import re

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats import VALUE
from fastprep.stats.counts import COUNT
from fastprep.steps.values._units import (
    NO_UNIT,
    PERCENT,
    choose_unit,
    find_conversion,
    split_quantity,
)

_MIN_QUANTITY_FRACTION = 0.8
_MAX_SUFFIX_COUNT = 30
_MIN_NUMBER_COUNT_FOR_NOUN = 5
_EXAMPLE_COUNT = 3
_COUNTED_NOUN = re.compile(r" [^\W\d_]{2,}s")
_CODE_SUFFIX = re.compile(r"[A-Za-z]|nd|rd|th| ?(?i:st|[ap]m|rd|ct|dr|pl)\.?")


@frozen_dataclass
class QuantityChecks:
    unit: str
    examples: list[str]
    invalid_count: int
    """The number of rows that are not a quantity in `unit`."""
    has_trailing_text: bool
    mixes_percentages: bool
    """Whether only some numbers have a percent sign."""
    may_be_codes: bool
    """Whether most values look like `12A`, `1990s`, `5 pm` or `42 St`."""


def check_quantities(value_counts: pl.DataFrame) -> QuantityChecks | None:
    """Return None unless most rows are quantities. `value_counts` has no null tokens."""
    min_count = _MIN_QUANTITY_FRACTION * int(value_counts[COUNT].sum())
    value_counts_with_digit = value_counts.filter(pl.col(VALUE).str.contains(r"^\s*[+-]?\.?[0-9]"))
    if value_counts_with_digit[COUNT].sum() < max(min_count, 1):
        return None
    number, suffix = split_quantity(pl.col(VALUE))
    parts = value_counts_with_digit.with_columns(number=number, suffix=suffix).drop_nulls("suffix")
    totals = parts.group_by("suffix", maintain_order=True).agg(pl.col(COUNT).sum())
    totals = totals.sort(COUNT, descending=True, maintain_order=True).head(_MAX_SUFFIX_COUNT)
    counts: dict[str, int] = dict(totals.iter_rows())
    # Street addresses and dates end here, before the slow import of the units library.
    if sum(count for text, count in counts.items() if not re.search(r"\d", text[:-1])) < min_count:
        return None
    unit = choose_unit(counts, ignores_trailing_text=True)
    top_suffix = next(iter(counts))
    if (
        _COUNTED_NOUN.fullmatch(top_suffix)
        and not find_conversion(top_suffix, unit, False)
        and parts["number"].n_unique() >= _MIN_NUMBER_COUNT_FOR_NOUN
    ):
        unit = top_suffix.strip()
    valid = {text: count for text, count in counts.items() if find_conversion(text, unit, True)}
    unit_count = sum(count for text, count in valid.items() if text)
    if not unit_count or sum(valid.values()) < min_count:
        return None
    examples = parts.filter(pl.col("suffix").is_in([text for text in valid if text]))
    code_count = sum(count for text, count in valid.items() if _CODE_SUFFIX.fullmatch(text))
    has_few_units = unit != NO_UNIT and 2 * unit_count < sum(valid.values())
    return QuantityChecks(
        unit,
        examples.unique("suffix", keep="first", maintain_order=True)[VALUE]
        .head(_EXAMPLE_COUNT)
        .to_list(),
        invalid_count=int(value_counts[COUNT].sum()) - sum(valid.values()),
        has_trailing_text=not all(find_conversion(text, unit, False) for text in valid),
        mixes_percentages={NO_UNIT, PERCENT} <= {text.strip() for text in valid},
        may_be_codes=2 * code_count > unit_count or has_few_units,
    )
