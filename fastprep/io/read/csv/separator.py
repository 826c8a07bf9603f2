"""Infer the field separator: the candidate that splits the sampled rows most evenly."""

import re
from collections import Counter
from dataclasses import replace
from itertools import dropwhile, islice

from fastprep.io.read.csv.column_names import has_column_names, has_name_like_values
from fastprep.io.read.csv.fields import get_column
from fastprep.io.read.csv.grammar import Dialect, Row, iter_rows
from fastprep.io.read.csv.header import is_header, starts_like_log_record
from fastprep.parsing.words import is_word

SEPARATORS = "\t;|,"
SAMPLE_ROW_COUNT = 100
"""The number of rows that inference examines, including any title lines above the header."""


def find_separator(text: str, start: int, dialect: Dialect, is_tsv: bool) -> str:
    """Return the separator. For a single column, return one that splits none of its values."""
    candidates = [
        s for s in SEPARATORS if s not in dialect.special_characters and text.find(s, start) >= 0
    ]
    if is_tsv and (not candidates or "\t" in candidates):
        return "\t"
    if len(candidates) == 1 and not is_tsv:
        rows = iter_rows(text, replace(dialect, separator=candidates[0]), start)
        first_row = next((row for row in rows if row.non_empty_count), None)
        is_split = first_row is not None and len(first_row.fields) > 1
        if first_row and is_split and not starts_like_log_record(first_row, [first_row]):
            return candidates[0]
    scores = {}
    has_commas_in_values = False
    for separator in candidates:
        sample = _sample_rows(text, start, replace(dialect, separator=separator))
        if _is_log_punctuation(sample) or (
            separator == "," and _are_commas_in_values(text, sample)
        ):
            has_commas_in_values |= separator == ","
        elif is_tsv and not _splits_all_rows(sample):
            continue  # A TSV file without tabs probably has a single column.
        elif score := _score_separator(sample, separator):
            scores[separator] = score
    if scores:
        return max(scores, key=scores.__getitem__)
    if is_tsv:
        return "\t"
    unused = (separator for separator in ";\t|\x1e" if separator not in candidates)
    return next(unused, ";") if has_commas_in_values else ","


def _sample_rows(text: str, start: int, dialect: Dialect) -> list[Row]:
    rows: list[Row] = []
    separator_count = 0
    non_empty_rows = (row for row in iter_rows(text, dialect, start) if row.non_empty_count)
    for row in islice(non_empty_rows, SAMPLE_ROW_COUNT):
        if rows and not row.is_well_formed and row.end == len(text):
            break
        rows.append(row)
        separator_count += len(row.fields) - 1
        if separator_count > 400 and len(rows) >= 20:
            break
    return rows


def _splits_all_rows(rows: list[Row]) -> bool:
    """Return whether at least two rows, and nearly all after any titles, have equal widths."""
    widths = [len(row.fields) for row in dropwhile(lambda row: len(row.fields) < 2, rows)]
    split_counts = Counter(width for width in widths if width > 1)
    return max(split_counts.values(), default=0) >= max(2, 0.9 * len(widths))


def _is_log_punctuation(rows: list[Row]) -> bool:
    """Return whether the separator only occurs within the free text of log messages."""
    if len(rows) < 2 or _splits_all_rows(rows) or not starts_like_log_record(rows[0], rows[1:]):
        return False
    unsplit_count = sum(len(row.fields) == 1 for row in rows)
    return len(rows[0].fields[0].split()) > 3 and unsplit_count * 10 > len(rows)


def _are_commas_in_values(text: str, rows: list[Row]) -> bool:
    """Return whether `rows` are a single column with values such as `1,5` or `Smith, Ann`."""
    lines = [text[row.start : row.end].strip() for row in rows[1:]]
    if not lines or len(rows[0].fields) > 1 or all(len(row.fields) == 1 for row in rows):
        return False
    return not any(map(is_word, lines)) or (
        " " not in rows[0].fields[0]
        and all(re.fullmatch(r"[^,\d]+(, [^,\d]+)?", line) for line in lines)
    )


def _score_separator(rows: list[Row], separator: str) -> float:
    """Return 0 unless `separator` splits the first row, or most rows of a table below titles."""
    first_index = next((n for n, row in enumerate(rows) if len(row.fields) > 1), None)
    if first_index is None:
        return 0
    split_rows = [row for row in rows[first_index:] if len(row.fields) > 1 and row.is_well_formed]
    if first_index:
        if len(split_rows) < max(2, 0.6 * (len(rows) - first_index)):
            return 0
        # A writer quotes the commas of a single column, but not the other candidates.
        is_tab_table = separator == "\t" and _splits_all_rows(rows)
        if separator != "," and not (is_tab_table or _has_titles(rows, first_index)):
            return 0
    modal_width_count = max(Counter(len(row.fields) for row in split_rows).values(), default=0)
    other_separator = re.compile(f'[{SEPARATORS.replace(separator, "")}"](?! )')
    fields = [field for row in split_rows[:10] for field in row.fields[:20]]
    mixed_count = sum(1 for field in fields if other_separator.search(field) and is_word(field))
    evenness = (len(split_rows) + modal_width_count) / len(rows)
    return evenness + 1.01 - mixed_count / max(len(fields), 1) + 0.5 * (not first_index)


def _has_titles(rows: list[Row], first_index: int) -> bool:
    """Return whether the rows before `first_index` are titles, not values of a single column."""
    titles, table = [row.fields[0] for row in rows[:first_index]], rows[first_index:]
    if any(rows[n].end < rows[n + 1].start for n in range(min(first_index + 1, len(rows) - 1))):
        return True  # An empty line.
    if titles[0].startswith(("#", "[", "*", "/")) or titles[0].endswith((":", ".")):
        return True
    width = Counter(len(row.fields) for row in table).most_common(1)[0][0]
    full_rows = [row for row in table if len(row.fields) == width]
    if is_header(full_rows[0], full_rows[1:], strict=True):
        return True
    header = full_rows[0].fields
    has_unique_names = not any(name in get_column(table[1:], n) for n, name in enumerate(header))
    is_prose = all(" " in title for title in titles)
    if len(full_rows) == len(table) and has_unique_names:
        if _has_distinct_case(header, table[1:]):
            return True
        if has_column_names(header) and not has_name_like_values(table[1:]):
            return True
        if is_prose and titles[0][0].isupper() and _has_disjoint_columns(table):
            return True
    is_regular = len(full_rows) >= 0.9 * len(table) and (width > 2 or len(titles) > 1)
    is_typed = is_header(full_rows[0], full_rows[1:]) is False and not all(map(is_word, header))
    return is_regular and is_prose and (has_unique_names or is_typed)


def _has_distinct_case(header: list[str], body: list[Row]) -> bool:
    """Return whether `header` is all lowercase or all uppercase, and no field of `body` is."""
    values = [value for row in body for value in row.fields]
    return all(map(is_word, header)) and any(
        all(map(has_case, header)) and not any(map(has_case, values))
        for has_case in (str.islower, str.isupper)
    )


def _has_disjoint_columns(rows: list[Row]) -> bool:
    """Return whether no value occurs in two columns, as the items of delimited lists would."""
    columns = [set(get_column(rows, index)) - {""} for index in range(len(rows[0].fields))]
    return len(rows) > 2 and sum(map(len, columns)) == len(set[str]().union(*columns))
