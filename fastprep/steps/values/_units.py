"""Splits quantities such as `12 oz` into a number and a unit, and converts units with Pint."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache

import polars as pl
lazy import pint

NO_UNIT = ""
PERCENT = "%"
_MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9}
"""These follow the number without a space, unlike the units in `300 K` and `512 B`."""
_SYNONYMS = {"ML": "ml", "C": "degC", "F": "degF", "kph": "km/h"}
_UNIT = re.compile(r"(?:[^\W\d_]|°)[\w°]{0,30}(?:/[^\W\d_]\w{0,30})?")
_MAX_CANDIDATE_COUNT = 5

type Conversion = tuple[float, float]
"""The scale and the offset."""


def split_quantity(text: pl.Expr, decimal: str = ".") -> tuple[pl.Expr, pl.Expr]:
    """Return the number and the text after it. Both are null if `text` has no leading number."""
    group = "." if decimal == "," else ","
    integer = rf"(?:[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+|[0-9]+)"
    digits = rf"(?:{integer}(?:[{decimal}][0-9]+)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    pattern = rf"^([+-]?{digits})((?:[^0-9.,].*)?)$"
    text = text.str.strip_chars()
    number = text.str.extract(pattern, 1).str.replace_all(group, "", literal=True)
    number = number.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)
    return number, text.str.extract(pattern, 2)


def choose_unit(suffix_counts: Mapping[str, int], ignores_trailing_text: bool) -> str:
    """Return the unit to which most rows convert. Suffixes come by descending count."""
    candidates = [NO_UNIT]
    for suffix in list(suffix_counts)[:_MAX_CANDIDATE_COUNT]:
        if find_conversion(suffix, NO_UNIT, False) is None:
            candidates += _find_unit_names(suffix, ignores_trailing_text)

    def count_converted_rows(unit: str) -> int:
        return sum(
            count
            for suffix, count in suffix_counts.items()
            if find_conversion(suffix, unit, ignores_trailing_text)
        )

    return max(candidates, key=count_converted_rows)


@lru_cache(maxsize=4096)
def find_conversion(suffix: str, unit: str, ignores_trailing_text: bool) -> Conversion | None:
    """Return the conversion from the text after a number to `unit`, or None if there is none.

    >>> find_conversion(" KG.", "g", False), find_conversion(" cm", "g", False)
    ((1000.0, 0.0), None)
    """
    name = suffix.strip()
    if name in (NO_UNIT, unit):
        return 1.0, 0.0
    if unit == NO_UNIT:
        scale = 0.01 if name == PERCENT else _MULTIPLIERS.get(suffix)
        return None if scale is None else (scale, 0.0)
    if not (targets := _find_unit_names(unit, False)):  # A counted noun, such as `patients`.
        is_same = name.lower().rstrip(".").removesuffix("s") == unit.lower().removesuffix("s")
        return (1.0, 0.0) if is_same else None
    for source in _find_unit_names(suffix, ignores_trailing_text):
        if conversion := _convert_unit(source, targets[0]):
            return conversion
    return None


def _convert_unit(source: str, target: str) -> Conversion | None:
    registry = _load_registry()
    try:
        # Pint also converts between bytes, angles and counts, which have no dimension.
        if registry.get_root_units(source)[1] != registry.get_root_units(target)[1]:
            return None
        offset, shifted = (
            float(registry.Quantity(number, source).to(target).magnitude) for number in (0.0, 1e6)
        )
    except pint.PintError, OverflowError:
        return None
    return (shifted - offset) / 1e6, offset


def _find_unit_names(suffix: str, ignores_trailing_text: bool) -> list[str]:
    """Return the units that `suffix` can mean, the most literal first."""
    words = [word.rstrip(".,") for word in suffix.split()]
    names = ["".join(words), "_".join(words)]
    # Trailing text with a number, as in `5 ft 3 in`, is part of the quantity.
    if ignores_trailing_text and not any(map(str.isdigit, suffix)):
        names += ["".join(words[:2]), *words[:1]]
    spellings = (
        spelling for name in names for spelling in (_SYNONYMS.get(name, name), name.lower())
    )
    return [spelling for spelling in dict.fromkeys(spellings) if _is_unit(spelling)]


@lru_cache(maxsize=4096)
def _is_unit(name: str) -> bool:
    if not _UNIT.fullmatch(name):
        return False
    try:
        _load_registry().parse_units(name)
    except pint.PintError, ValueError:
        return False
    return True


@cache
def _load_registry() -> pint.UnitRegistry:
    return pint.UnitRegistry()
