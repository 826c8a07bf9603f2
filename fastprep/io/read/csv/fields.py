"""Classify the fields of sampled rows, as evidence for header and title inference."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from fastprep.io.read.csv.grammar import Row
from fastprep.parsing.parse import BOOLEANS
from fastprep.parsing.patterns import NULL_TOKENS
from fastprep.parsing.words import is_word

type FieldKind = Literal["bool", "word", "date", "number"]

MAX_SAMPLE_ROWS, MAX_SAMPLE_COLUMNS = 16, 200
_NULL_TOKENS = frozenset(["", *NULL_TOKENS])
_DATE_LIKE = re.compile(
    r"[0-9](?:[-/:]| [A-Za-z]{3,} )[0-9]|[A-Za-z]{3}.? ?-?[0-9]+[-, ]|-[A-Za-z]"
)
_UNIT = (
    r"[%‰$€£¥#]|°.?|deg(?:rees?)? ?[CF]?"
    r"|[kMGmµμnch]?(?:m|g|s|l|L|V|A|W|Wh|Hz|Pa|J|N|B|mol|bar)(?:\^?[23²³]|/[\w^]{1,3}[²³]?)?"
    r"|h|hrs?|hours?|min|sec|seconds?|days?|years?|yrs?|lbs?|oz|ft|in|mi|mph|ppm|ppb|rpm|psi"
    r"|[Vv]olts?|kcal|pcs|units?|count|percent|USD|EUR|GBP|K|C|F|t"
)


class TypedColumn(NamedTuple):
    kind: FieldKind
    fields: list[str]


def classify_field(field: str) -> FieldKind | None:
    """Return the kind of a trimmed field, or None if it is empty or a null token."""
    if (lowercase := field.lower()) in _NULL_TOKENS:
        return None
    if lowercase in BOOLEANS:
        return "bool"
    if is_word(field):
        return "word"
    return "date" if _DATE_LIKE.search(field) else "number"


def is_value(field: str) -> bool:
    """Return whether `field` is a number, a date or a boolean."""
    return classify_field(field) not in (None, "word")


def is_unit(field: str) -> bool:
    return re.fullmatch(_UNIT, field.strip("[]()")) is not None


def get_column(rows: Sequence[Row], index: int) -> list[str]:
    return [row.fields[index] for row in rows if row.non_empty_count and index < len(row.fields)]


def find_typed_columns(body: Sequence[Row]) -> dict[int, TypedColumn]:
    """Return, by index, the columns in which at least half of the non-null fields are values."""
    rows = [row for row in body if row.non_empty_count][:MAX_SAMPLE_ROWS]
    column_count = max((len(row.fields) for row in rows), default=0)
    typed_columns = {}
    for index in range(min(column_count, MAX_SAMPLE_COLUMNS)):
        fields = get_column(rows, index)
        kinds = list(filter(None, map(classify_field, fields[:4])))
        if 0 < kinds.count("word") < len(kinds) or not kinds:
            kinds = list(filter(None, map(classify_field, fields)))
        value_kinds = [kind for kind in kinds if kind != "word"]
        if value_kinds and len(value_kinds) * 2 >= len(kinds):
            typed_columns[index] = TypedColumn(max(value_kinds, key=value_kinds.count), fields)
    return typed_columns
