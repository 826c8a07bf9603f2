"""Regular expressions and Polars predicates for numbers and null tokens in text."""

import polars as pl

NULL_TOKENS = (
    *("na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "\\n"),
    *("null", "(null)", "<null>", "none", "nil", "missing", "(blank)", "(empty)"),
    *("?", "??", "-", "--", "---", "–", "—", ".", "..", "...", "…"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"),
    *("#nv", "#n/d", "#n/b", "#wert!", "#valeur!"),
)
"""Lowercase tokens that mean null in number, date and boolean columns, but not in text columns."""

SPACES = " \u00a0\u202f\u2009"
FULL_WIDTH_TO_ASCII = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,-+%"}
"""Maps the full-width characters of East Asian text to ASCII."""
MINUS_SIGNS = "-−–"
CURRENCY = (
    "(?:(?:US|AU|CA|NZ|HK|MX|NT|[ACRS])?\\$|[€£¥₹₩₽₺₪₫₴₦₱฿¢￥]|zł|Kč|kr\\.?|Fr\\."
    "|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|CZK|BRL|MXN)"
)
EXPONENT = "(?:[eE][-+−]?[0-9]+)?"


def build_digits_pattern(decimal: str, thousands: str) -> str:
    """Return the pattern of an unsigned number, optionally grouped by one of `thousands`."""
    integer_patterns = ["[0-9]+"]
    for separator in thousands:
        integer_patterns.append(f"[1-9][0-9]{{0,2}}(?:[{separator}][0-9]{{3}})+")
    if "," in thousands:  # Indian grouping, such as 12,34,567.
        integer_patterns.append("[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}")
    return f"(?:(?:{'|'.join(integer_patterns)})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+){EXPONENT}"


def build_signed_pattern(digits: str, unit: str | None) -> str:
    """Return the pattern of `digits` with an optional sign, and `unit` on either side."""
    spaces, sign, minus = f"[{SPACES}]*", f"[{MINUS_SIGNS}+]", f"[{MINUS_SIGNS}]"
    alternatives = [f"{sign}?{digits}", f"{digits}{minus}", f"\\({digits}\\)"]
    if unit:
        unitless = f"(?:{'|'.join(alternatives)})"
        amount = f"(?:{unit}{spaces}{digits}|{digits}{spaces}{unit})"
        alternatives = [f"(?:{unit}{spaces})?{unitless}", f"{unitless}{spaces}{unit}"]
        alternatives += [f"{sign}{spaces}{amount}", f"\\({amount}\\)"]
    return f"^(?:{'|'.join(alternatives)})$"


THOUSANDS_SEPARATORS = {".": f",'’{SPACES}", ",": f".'’{SPACES}"}
"""The thousands separators that are valid with each decimal separator."""
OTHER_DECIMAL_SEPARATOR = {".": ",", ",": "."}
_ANY_DIGITS = "|".join(build_digits_pattern(*pair) for pair in THOUSANDS_SEPARATORS.items())
ANY_NUMBER = build_signed_pattern(f"(?:{_ANY_DIGITS})", CURRENCY)
LEADING_ZERO_OR_PHONE = r"^(?:\+?0[0-9]|\+[0-9][0-9 ]{8,}$)"
"""Digit strings that numeric conversion would alter: `007`, or a telephone number."""


def looks_like_number(text: pl.Expr) -> pl.Expr:
    """Return whether `text` is a number in any supported format."""
    return text.str.strip_chars().str.contains(ANY_NUMBER)


def is_null_token(text: pl.Expr) -> pl.Expr:
    """Return whether `text` is blank or one of `NULL_TOKENS`."""
    return text.str.strip_chars().str.to_lowercase().is_in(["", *NULL_TOKENS])


def has_leading_zero(text: pl.Expr) -> pl.Expr:
    """Return whether `text` has a leading zero or a telephone prefix, as `007` does."""
    return text.str.strip_chars().str.contains(LEADING_ZERO_OR_PHONE)


def is_mostly_numeric(number_count: int, non_number_count: int) -> bool:
    """Return whether a column has only a few non-numeric values among its numbers.

    >>> [is_mostly_numeric(*counts) for counts in [(3, 1), (950, 50), (661, 230), (1, 1)]]
    [True, True, False, False]
    """
    return 0 < non_number_count < number_count and (
        non_number_count <= 3 or non_number_count * 10 <= number_count + non_number_count
    )
