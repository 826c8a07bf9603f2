"""Distinguish words from typed values in Python, for small samples of fields."""

import re
from functools import lru_cache

from fastprep.parsing import dates, numbers
from fastprep.parsing.parse import BOOLEANS
from fastprep.parsing.patterns import ANY_NUMBER, FULL_WIDTH_TO_ASCII, NULL_TOKENS

_TO_ASCII = str.maketrans(FULL_WIDTH_TO_ASCII)
_INFINITIES = (sign + word for sign in ("", "+", "-") for word in ("inf", "infinity"))
_NON_WORDS = frozenset(["", *NULL_TOKENS, *BOOLEANS, *_INFINITIES])
_PLAIN_VALUE = re.compile(
    r"-?[0-9]+(?:[.,][0-9]+)?|[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{2}[-/.][0-9]{2}[-/.][0-9]{4}"
)
_PLAIN_WORD = re.compile(r"[^0-9]*|[a-jl-z][0-9]+|.*[_;|@].*")


@lru_cache(maxsize=1)
def _compile_value_pattern() -> re.Pattern[str]:
    return re.compile(f"{ANY_NUMBER}|{dates.ANY_DATE}|{numbers.INFINITY}")


def is_word(text: str) -> bool:
    """Return whether trimmed `text` is not a number, date, boolean or null token."""
    text = text if text.isascii() else text.translate(_TO_ASCII)
    if _PLAIN_VALUE.fullmatch(text) or text.lower() in _NON_WORDS:
        return False
    # The full pattern is slow to compile, and most files never need it.
    cannot_be_value = len(text) > 400 or _PLAIN_WORD.fullmatch(text)
    return bool(cannot_be_value) or not _compile_value_pattern().match(text)
