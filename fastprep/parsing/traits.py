"""Properties that at least one value of a column has, which are evidence for or against a format.

Each is an `any` over the values, so the traits of partitions combine by union and the result
does not depend on how the input is split.
"""

import re
from functools import lru_cache

import polars as pl

from fastprep.parsing.patterns import MINUS_SIGNS

TEXT = pl.col("text")
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_MAX_LIST_STEP = 100
"""`101,102` may list two rooms, whereas `123,456` is a number."""


@lru_cache(maxsize=2)
def build_number_traits(decimal: str) -> dict[str, pl.Expr]:
    """Return an aggregate for each trait of the numbers in `TEXT`, which have no currency."""
    point = re.escape(decimal)
    patterns = {
        "fraction": f"{point}|[eE][-+−]|(?i:inf)",
        "bare_exponent": "[eE][0-9]",
        "bare_integer": "^-?[1-9][0-9]*$",
        "leading_minus": f"^[{MINUS_SIGNS}]",
        "trailing_minus": f"[{MINUS_SIGNS}]$",
        "parentheses": r"^\(",
        "point_zero": f"{point}0$",
        "trailing_zero": f"{point}[0-9]+0$",
    }
    traits = {name: TEXT.str.contains(pattern).any() for name, pattern in patterns.items()}
    complements = {
        "decorated": f"^-?(?:0|[1-9][0-9]*)(?:{point}[0-9]+)?$",
        "unlike_address": rf"^{_OCTET}(?:\.{_OCTET}){{3}}$",
    }
    traits |= {name: (~TEXT.str.contains(pattern)).any() for name, pattern in complements.items()}
    traits["unlike_list"] = (~_is_like_list(decimal)).any()
    return traits


def _is_like_list(decimal: str) -> pl.Expr:
    """Return whether the value could be one or more ascending items, as in `1,10` or `101,102`."""
    item = "[1-9][0-9]?" if decimal == "," else "[1-9][0-9]{2}"
    pair = f"^({item}),({item})(?:,{item})*$"
    first, second = (TEXT.str.extract(pair, group).cast(pl.Int32) for group in (1, 2))
    is_ascending = (second - first).is_between(1, _MAX_LIST_STEP).fill_null(False)
    return is_ascending | TEXT.str.contains("^[0-9]+$")


def build_scales(decimal: str) -> pl.Expr:
    """Return the distinct digit counts after the decimal separator in `TEXT`, as one list."""
    digits = TEXT.str.extract(f"{re.escape(decimal)}([0-9]+)")
    return digits.str.len_bytes().drop_nulls().unique().implode()


_DATE_PATTERNS = {
    "padded_date": "^(?:[^:]*[^0-9:])?0[0-9](?:[^0-9:]|$)",
    "unpadded_date": "^(?:[^:]*[^0-9:])?[0-9](?:[^0-9:]|$)",
    "unpadded_start": "^[0-9][^0-9]",
    "padded_hour": "(?:^|[ T])0[0-9]:",
    "unpadded_hour": "(?:^|[ T])[0-9]:",
}
_DATE_TRAITS = {name: TEXT.str.contains(pattern).any() for name, pattern in _DATE_PATTERNS.items()}
_OFFSET = r":[0-9]{2}(?:\.[0-9]+)?(?: ?[AaPp][Mm])? ?(Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?)$"


def find_date_traits(texts: pl.Series) -> frozenset[str]:
    """Return the traits of dates and times that are written as `texts`."""
    # The text before the minutes has far fewer distinct values.
    fields = texts.str.splitn(":", 2).struct.rename_fields(["prefix", "rest"]).struct.unnest()
    prefixes = fields.select(
        text=pl.when(pl.col("rest").is_null())
        .then("prefix")
        .otherwise(pl.col("prefix") + ":")
        .unique()
    )
    row = prefixes.select_seq(**_DATE_TRAITS).row(0, named=True)
    return frozenset(name for name, is_present in row.items() if is_present)


def find_offsets(texts: pl.Series) -> frozenset[str]:
    """Return the distinct UTC offsets at the ends of `texts`, as they are written."""
    return frozenset(texts.str.extract(_OFFSET).drop_nulls().unique())


def has_plausible_year(values: pl.Series) -> bool:
    """Return whether any date is in the years 1000 to 2261, or is a sentinel such as 9999-12-31."""
    value = pl.first().dt
    is_sentinel = (value.ordinal_day() == 1) | ((value.month() == 12) & (value.day() == 31))
    is_plausible = value.year().is_between(1000, 2261) | is_sentinel
    return bool(values.to_frame().select(is_plausible.any()).item())
