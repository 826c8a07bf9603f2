"""Decide whether a row is a header, by how it differs from the rows below it."""

import re
from collections.abc import Sequence
from itertools import pairwise

from fastprep.io.read.csv.fields import (
    MAX_SAMPLE_COLUMNS,
    classify_field,
    find_typed_columns,
    get_column,
)
from fastprep.io.read.csv.grammar import Dialect, Row

_LOG_PREFIX = re.compile(r"\D{0,12}\d+\D{1,5}\d+[-/:.]\d+")
_DECIMAL_NUMBER = re.compile(r"-?[0-9]+(?:[.,]([0-9]+))?(?:[eE][-+]?[0-9]{1,2})?")


def is_header(row: Row, body: Sequence[Row], strict: bool = False) -> bool | None:
    """Return None without evidence either way, as in a table that has only text.

    If `strict`, a field of its column's own type counts against a header unless it is a label.
    """
    typed_columns = find_typed_columns(body)
    kinds = [classify_field(field) for field in row.fields[:MAX_SAMPLE_COLUMNS]]
    checked = [index for index in typed_columns if index < len(kinds) and kinds[index]]
    matching = [index for index in checked if kinds[index] == typed_columns[index].kind]
    differing = [index for index in checked if index not in matching]
    if not matching:
        if differing:
            return True
        if (
            "word" not in kinds
            and any(kinds)
            and not any(other_row.non_empty_count for other_row in body)
        ):
            return False
        if starts_like_log_record(row, body):
            return False
        return False if not typed_columns and has_recurring_fields(row, body) else None
    fields = [row.fields[index] for index in matching]
    columns = [typed_columns[index].fields for index in matching]
    if _are_years_or_positions(fields, columns, "word" in kinds):
        return True
    if _is_numeric_axis(fields, columns, _has_distinct_label(row, body)):
        return True
    if strict or not differing:
        return False
    # One stray word among many values does not make a header.
    return len(differing) * 3 > len(matching) or differing[0] < matching[0]


def starts_like_log_record(row: Row, body: Sequence[Row]) -> bool:
    """Return whether `row` and most of `body` start with the same kind of timestamp or address."""

    def get_prefix_pattern(field: str) -> str | None:
        match = _LOG_PREFIX.match(field)
        return re.sub(r"\w+", "w", match[0]).replace(" ", "") if match else None

    if (pattern := get_prefix_pattern(row.fields[0])) is None:
        return False
    patterns = list(map(get_prefix_pattern, get_column(body, 0)))
    return patterns.count(pattern) * 2 > len(patterns)


def has_recurring_fields(row: Row, body: Sequence[Row]) -> bool:
    """Return whether at least half of the fields of `row` occur twice more in their columns."""
    other_rows = [other_row for other_row in body if other_row.fields != row.fields]
    recurs = [
        get_column(other_rows, index).count(field) >= 2
        for index, field in enumerate(row.fields[:MAX_SAMPLE_COLUMNS])
        if field
    ]
    return sum(recurs) * 2 >= max(len(recurs), 4)


def has_row_names(text: str, header: Row, body: Sequence[Row], dialect: Dialect) -> bool:
    """Return whether each row starts with a unique name that `header` omits, as R writes them."""
    rows = [row for row in body if row.non_empty_count and row.is_well_formed]
    if not rows or any(len(row.fields) != len(header.fields) + 1 for row in rows):
        return False
    row_names = get_column(rows, 0)
    if not all(row_names) or len(set(row_names)) < len(rows) or not all(header.fields):
        return False
    if not any(get_column(rows, len(header.fields))):
        return False  # A trailing separator.
    quote = dialect.quote or "\n"
    is_quoted = all(text[row.start : row.end].lstrip().startswith(quote) for row in (header, *rows))
    is_counter = len(rows) > 1 and row_names == [str(n + 1) for n in range(len(rows))]
    if dialect.separator == ",":
        # An unquoted decimal comma or thousands separator also adds one field to each row.
        may_be_split_number = all(
            any(left.lstrip("-").isdigit() and right.isdigit() for left, right in pairwise(fields))
            for fields in (row.fields[1:] for row in rows)
        )
        return is_quoted and (is_counter or not may_be_split_number)
    has_word_names = all(classify_field(name) == "word" for name in row_names)
    has_typed_end = len(header.fields) in find_typed_columns(rows)
    return is_quoted or is_counter or (has_word_names and has_typed_end and len(rows) > 1)


def _are_years_or_positions(fields: list[str], columns: list[list[str]], has_words: bool) -> bool:
    if not all(field.isascii() and field.isdigit() and len(field) < 5 for field in fields):
        return False
    numbers = [int(field) for field in fields]
    steps = {other_row - earlier for earlier, other_row in pairwise(numbers)}
    values = [value for column in columns for value in column if value]
    if all(1800 <= number <= 2100 for number in numbers):
        year_count = sum(
            value.isdigit() and len(value) == 4 and "1800" <= value <= "2100" for value in values
        )
        return (
            (_is_monotonic(numbers) or len(numbers) > 2)
            and year_count * 2 < len(values)
            and (has_words or len(numbers) > 1)
        )
    if steps != {1} or numbers[0] > 1:
        return False
    are_small = all(value.isdigit() and len(value) < 3 for value in values)
    return len(numbers) >= 5 or (not are_small and len(numbers) + (numbers[0] == 0) >= 3)


def _is_numeric_axis(fields: list[str], columns: list[list[str]], has_label: bool) -> bool:
    """Return whether `fields` are ordered names, such as wavelengths, and not measurements.

    Two of three signs must hold in every column: the number of decimal places differs, the
    magnitude differs, and the row starts with a label unlike those below it.
    """
    if len(fields) < 2 or len(names := _parse_numbers(fields)) < len(fields):
        return False
    if not _is_monotonic([number for number, _ in names]):
        return False
    has_other_scale = has_other_magnitude = True
    for (number, scale), column in zip(names, columns, strict=True):
        if not (values := _parse_numbers(column)):
            return False
        magnitudes = [abs(value) for value, _ in values]
        has_other_scale &= sum(scale == other for _, other in values) * 4 < len(values)
        has_other_magnitude &= not min(magnitudes) / 3 <= abs(number) <= max(magnitudes) * 3
    if len(fields) < 3 and not has_label:
        return False
    return has_other_scale + has_other_magnitude + has_label >= 2


def _parse_numbers(fields: list[str]) -> list[tuple[float, int]]:
    """Return the value and the count of decimal places of each field that is a number."""
    matches = filter(None, map(_DECIMAL_NUMBER.fullmatch, fields))
    return [(float(match[0].replace(",", ".")), len(match[1] or "")) for match in matches]


def _is_monotonic(numbers: Sequence[float]) -> bool:
    steps = [other_row - earlier for earlier, other_row in pairwise(numbers)]
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def _has_distinct_label(row: Row, body: Sequence[Row]) -> bool:
    """Return whether the first field is empty or lacks the digits or capital of all below it."""
    label, labels = row.fields[0], get_column(body, 0)
    if not labels or not all(labels) or classify_field(label) not in (None, "word"):
        return False
    patterns = (re.compile(r"[0-9]"), re.compile(r"^[A-Z]"))
    return not label or any(
        not pattern.search(label) and all(map(pattern.search, labels)) for pattern in patterns
    )
