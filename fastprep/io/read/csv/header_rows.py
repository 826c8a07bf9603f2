"""Headers of several rows: units, survey questions, and names that span columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile, zip_longest

from fastprep.io.read.csv.fields import (
    MAX_SAMPLE_COLUMNS,
    classify_field,
    find_typed_columns,
    get_column,
    is_unit,
    is_value,
)
from fastprep.io.read.csv.grammar import Row

_MAX_EXTRA_ROWS = 4
_MAX_METADATA_ROWS = 12
_QUALTRICS_ID = re.compile(r"""\{["']ImportId["']\s*:""")
_SURVEYMONKEY_LABELS = frozenset(["Response", "Open-Ended Response"])
_UNITS_LABELS = frozenset(["unit", "units"])
_RULE = re.compile(r"[-=: ]+")


def count_extra_header_rows(header: Row, body: Sequence[Row]) -> tuple[int, bool]:
    """Count the leading rows of `body` that belong to the header.

    The flag is True if the next row may also be a header row, but could be data.
    """
    candidates = body[:_MAX_EXTRA_ROWS]
    count = 0
    for index, row in enumerate(candidates):
        if (
            row.non_empty_count
            and sum(map(bool, map(_QUALTRICS_ID.match, row.fields))) * 2 > row.non_empty_count
        ):
            return index + 1, False
    if metadata_count := _count_metadata_rows(body):
        return metadata_count, False
    while count < len(candidates):
        is_extra = _is_extra_header_row(header, body[count], body[count + 1 :], count > 0)
        if not is_extra:
            return count, is_extra is not None
        count += 1
    return count, False


def _count_metadata_rows(body: Sequence[Row]) -> int:
    """Count the labelled rows, such as `Unit` and `Release date`, above a table of values only."""
    labels = [row.fields[0] for row in body[:_MAX_METADATA_ROWS]]
    count = next((n for n, label in enumerate(labels) if classify_field(label) != "word"), 0)
    if count < 3 or len(set(labels[:count])) < count:
        return 0
    typed_columns = find_typed_columns(body[count:])
    if len(typed_columns) < max(body[count].non_empty_count, 2) or 0 not in typed_columns:
        return 0
    has_data = any(
        classify_field(field) == typed_columns[index].kind
        for row in body[:count]
        for index, field in enumerate(row.fields)
        if index in typed_columns
    )
    return 0 if has_data or not all(map(is_value, typed_columns[0].fields)) else count


def _is_extra_header_row(
    header: Row, row: Row, body: Sequence[Row], follows_extra_row: bool
) -> bool | None:
    """Return True if `row` cannot be data, False if that is uncertain, and None if it is data."""
    fields = {n: field for n, field in enumerate(row.fields[:MAX_SAMPLE_COLUMNS]) if field}
    if not fields or not body or is_value(row.fields[0]):
        return None
    if is_horizontal_rule(row.fields) or (is_directive(header, body) and is_directive(row, body)):
        return True
    # Dashes for dimensionless columns, unless other rows use them for nulls in the same way.
    if _has_only_dashes(row) and not any(map(_has_only_dashes, body)):
        return True
    labels = {n: field for n, field in fields.items() if classify_field(field) == "word"}
    if not labels:
        return None
    data_start = next(
        (
            n
            for n, other_row in enumerate(body[:_MAX_EXTRA_ROWS])
            if any(map(is_value, other_row.fields))
        ),
        0,
    )
    data_rows = body[data_start:]
    typed_columns = find_typed_columns(data_rows)
    if any(is_value(field) for n, field in fields.items() if n in typed_columns):
        return None
    if _is_survey_subheader(header, row, data_rows):
        return True
    # Words in typed columns are evidence. Words in text columns could be a record's values.
    checked = [field for n, field in labels.items() if n in typed_columns]
    unchecked = [field for n, field in labels.items() if n not in typed_columns]
    if not checked:
        return None
    if any(labels[n] in column.fields for n, column in typed_columns.items() if n in labels):
        return None
    unit_count = sum(map(is_unit, checked))
    are_distinct = len(set(checked)) == len(checked) > 1
    is_annotation = all(
        _is_bracketed(field) or field.lower() in _UNITS_LABELS for field in unchecked
    )
    if is_annotation and len(row.fields) > 1:
        has_unit_format = unit_count * 2 >= len(checked) or all(map(_is_bracketed, checked))
        continues_header = follows_extra_row and (len(checked) > 1 or not row.fields[0])
        if has_unit_format or are_distinct or unchecked or continues_header:
            return True
    has_clear_units = (len(checked) > 1 and max(map(len, checked)) > 1) or _is_bracketed(checked[0])
    if unit_count * 2 >= len(checked) and has_clear_units:
        return True
    has_questions = sum(field.endswith("?") for field in checked) > 1
    if are_distinct and (has_questions or _restates_names(header, labels)):
        return True
    return False if len(checked) > 1 or unit_count else None


def is_horizontal_rule(fields: Sequence[str]) -> bool:
    """Return whether `fields` underline a header. Short dashes alone are null tokens."""
    return all(map(_RULE.fullmatch, filter(None, fields))) and max(map(len, fields)) > 3


def _has_only_dashes(row: Row) -> bool:
    return row.non_empty_count > 1 and not any(field.strip("-–—") for field in row.fields)


def is_directive(row: Row, body: Sequence[Row]) -> bool:
    """Return whether `row` starts with a tag that is not a column, as Zeek's `#fields` is."""
    if not row.fields[0].startswith("#"):
        return False
    widths = {
        len(other_row.fields) for other_row in body if not other_row.fields[0].startswith("#")
    }
    return len(row.fields) - 1 == max(widths, default=-1) > 1


def _is_bracketed(field: str) -> bool:
    return field[0] + field[-1] in ("[]", "()")


def _is_survey_subheader(header: Row, row: Row, body: Sequence[Row]) -> bool:
    """Return whether `row` has no respondent id, and labels the answer columns."""
    identifiers = get_column(body, 0)
    if row.fields[0] or not identifiers or not all(identifiers):
        return False
    if any(
        field in _SURVEYMONKEY_LABELS and field not in get_column(body, index)
        for index, field in enumerate(row.fields)
    ):
        return True
    spanned = [n for n, name in enumerate(header.fields[: len(row.fields)]) if n and not name]
    labels = [row.fields[n] for n in {*spanned, *(n - 1 for n in spanned)}]
    return bool(spanned) and all(classify_field(label) == "word" for label in labels)


def _restates_names(header: Row, labels: dict[int, str]) -> bool:
    """Return whether two labels repeat their column's name, as `Start Date` does `StartDate`."""

    def normalize_name(name: str) -> str:
        return "".join(filter(str.isalnum, name)).casefold()

    names = dict(enumerate(map(normalize_name, header.fields)))
    return sum(normalize_name(label) == names.get(n) for n, label in labels.items()) > 1


def count_header_rows_above(
    rows: Sequence[Row], index: int, header_row_count: int | None, rows_below: int
) -> int:
    """Count the rows directly above the header `rows[index]` that belong to it.

    A row of names that span several columns is sparse, so it looks like a title.
    """
    header = rows[index]

    def is_spanning_row(row: Row) -> bool:
        return row.non_empty_count > 1 or (row.non_empty_count == 1 and not row.fields[0])

    if is_directive(header, body := rows[index + 1 :]):
        return sum(1 for _ in takewhile(lambda row: is_directive(row, body), rows[:index][::-1]))
    if header_row_count is None:
        has_duplicates = len(set(filter(None, header.fields))) < header.non_empty_count
        if not (
            index and has_duplicates and is_spanning_row(leading_line_count := rows[index - 1])
        ):
            return 0
        names = list(filter(None, combine_names([leading_line_count.fields, header.fields])))
        return int(
            len(leading_line_count.fields) <= len(header.fields) and len(set(names)) == len(names)
        )
    next_row = rows[index + 1 + rows_below : index + 2 + rows_below]
    is_data_next = any(is_value(field) for row in next_row for field in row.fields)
    count = 0
    while count < min(index, header_row_count - 1 - rows_below):
        leading_line_count = rows[index - count - 1]
        if not (
            is_spanning_row(leading_line_count)
            or (leading_line_count.non_empty_count and is_data_next)
        ):
            break
        count += 1
    return count


def combine_names(header_rows: Sequence[Sequence[str]]) -> list[str]:
    """Join each column's distinct labels with spaces. A label spans the empty fields to its right.

    >>> combine_names([["id", "Fruit", ""], ["", "apple", "pear"]])
    ['id', 'Fruit apple', 'Fruit pear']
    """
    label_rows = [
        ["" if _QUALTRICS_ID.match(field) else field for field in row]
        for row in header_rows
        if not is_horizontal_rule(row)
    ]
    names: list[str] = []
    previous: list[str] = []
    for column in zip_longest(*label_rows, fillvalue=""):
        first_level = next((level for level, label in enumerate(column) if label.strip()), 0)
        previous = [*previous[:first_level], *column[first_level if previous else 0 :]]
        names.append(" ".join(dict.fromkeys(label for label in previous if label.strip())))
    return names


def qualify_ambiguous_names(header_rows: Sequence[Sequence[str]]) -> list[str]:
    """Use the first row's names, and combined names where those are repeated, spanned or empty."""
    first_row, combined = header_rows[0], combine_names(header_rows)
    name_counts = Counter(first_row)
    names = []
    for index, (name, combined_name) in enumerate(zip(first_row, combined, strict=False)):
        is_spanning = not all(first_row[index + 1 : index + 2]) and any(combined[index + 1 :][:1])
        is_ambiguous = not name or name_counts[name] > 1 or is_spanning
        names.append(combined_name if is_ambiguous else name)
    return names + combined[len(names) :] if any(combined[len(names) :]) else names
