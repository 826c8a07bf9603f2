"""Recognizes identifier and code columns by their name together with their values."""

import re
from functools import lru_cache

import polars as pl

from fastprep.core.expressions import is_text
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.names import col

_WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")
_ENTITY = (
    "account|acct|application|article|batch|booking|card|case|claim|client|contract|cust|customer"
    "|device|doc|document|emp|employee|flight|invoice|item|licen[cs]e|loan|member|movie|order|part"
    "|passenger|passport|patient|person|policy|product|receipt|record|ref|reference|registration"
    "|respondent|roll|routing|row|security|serial|session|shop|store|student|subject|tax|ticket"
    "|tracking|transaction|user|vendor"
)
_NUMBER = "(no|nr|nbr|num|number)"
_PHONE = "((tele|cell|home|work|mobile)?phone|tele?fono?|tel|fax|mobile|msisdn)"
_POSTCODE = "(zip|(zip|post|postal|pin) ?code|postal|plz|cep)"
_QUALIFIER = "( (home|work|office|cell|mobile|primary|secondary|billing|shipping|from|to))?"
_MEASURE = (
    "age|amount|amt|balance|budget|cost|count|duration|gdp|income|length|population|price|profit"
    "|quantity|rate|revenue|salary|sales|score|size|total|turnover|volume|weight"
)
_MEASURE_NAME = re.compile(
    rf"\b({_MEASURE})$|\b(per|by|lines of|(number|num|no|count) of)\b|^(n|num|has|is|avg|mean) "
)
_PHONE_DIGIT_COUNT = 7


@frozen_dataclass
class IdentifierRule:
    """The condition on a column's values that confirms what its name suggests.

    Every number must be whole, and most values must have `min_digit_count` digits. Missing
    values are ignored, so integers and the floats that pandas makes of them are judged alike.
    """

    min_digit_count: int = 0
    is_category: bool = False
    """Whether the values label classes, as `status_code` does, rather than entities."""

    def needs_values(self, dtype: pl.DataType) -> bool:
        """Return False if every column of `dtype` satisfies the rule."""
        return bool(self.min_digit_count) or not (dtype.is_integer() or is_text(dtype))

    def build_conditions(self, name: str, dtype: pl.DataType) -> list[pl.Expr]:
        """Return the row conditions whose counts `is_satisfied` takes."""
        if is_text(dtype):
            digit_count = col(name).cast(pl.String).str.count_matches(r"\d")
            is_fractional, is_long = pl.lit(False), digit_count >= self.min_digit_count
        else:
            value = col(name).cast(pl.Float64)
            value = pl.when(value.is_finite()).then(value.abs())
            minimum = 10 ** (self.min_digit_count - 1) if self.min_digit_count else 0
            is_fractional, is_long = value != value.floor(), value >= minimum
        return [is_fractional, is_long, ~is_long]

    def is_satisfied(self, fractional_count: int, long_count: int, short_count: int) -> bool:
        return not fractional_count and long_count >= short_count


_NAME_RULES = [
    (re.compile(pattern), rule)
    for pattern, rule in {
        rf"\b(id|key|uuid|guid|identifier|({_ENTITY})(id|key))$|^id ": IdentifierRule(),
        rf"\b({_ENTITY}|id|{_PHONE}) ?{_NUMBER}$": IdentifierRule(),
        rf"\b({_POSTCODE}{_QUALIFIER}|ssn|isbn|issn|ean|upc|gtin|sku|iban|imei)$": IdentifierRule(),
        r"\bbar ?code$": IdentifierRule(),
        rf"\b({_PHONE}{_QUALIFIER}|{_NUMBER})$": IdentifierRule(_PHONE_DIGIT_COUNT),
        rf"\b((area|country|status|{_ENTITY})?code|fips|naics)$": IdentifierRule(is_category=True),
    }.items()
]


def find_identifier_rule(name: str, dtype: pl.DataType) -> IdentifierRule | None:
    """Return the rule for a numeric or text column whose name suggests an identifier or code.

    >>> [bool(find_identifier_rule(name, pl.Int64())) for name in ("UserID", "zip", "paid")]
    [True, True, False]
    """
    return _match_name(name) if dtype.is_numeric() or is_text(dtype) else None


def is_measure_name(name: str) -> bool:
    """Whether the name states a quantity, as `amount` and `orders_per_zip` do."""
    return bool(_MEASURE_NAME.search(_normalize_name(name)))


@lru_cache(maxsize=4096)
def _match_name(name: str) -> IdentifierRule | None:
    words = _normalize_name(name)
    stem = words.rstrip("0123456789 ")
    rule = next((rule for pattern, rule in _NAME_RULES if pattern.search(stem)), None)
    if rule is None or _MEASURE_NAME.search(stem):
        return None
    # `zip5` is a postcode, but `area_code_5` may be a one-hot indicator of 0 and 1.
    is_numbered = stem != words
    return IdentifierRule(max(rule.min_digit_count, 2), rule.is_category) if is_numbered else rule


def _normalize_name(name: str) -> str:
    """Return the lowercase words of a name in snake case, camel case or plain text."""
    return " ".join(_WORD.findall(name.replace("#", " no"))).lower()
