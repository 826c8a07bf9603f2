"""Find the tables of a file in which empty lines separate several."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from fastprep.errors import DataError
from fastprep.io.read.csv.column_names import has_column_names, has_name_like_values
from fastprep.io.read.csv.fields import classify_field, find_typed_columns, get_column
from fastprep.io.read.csv.grammar import Dialect, Row, count_lines, iter_rows
from fastprep.io.read.csv.header import has_recurring_fields, is_header
from fastprep.messages import Option

_MAX_BLOCKS = 200
_BLOCK_SAMPLE_ROWS = 20
_MIN_TEXT_ROWS = 3


class TableBlock(NamedTuple):
    block_start: int
    """The offset of the table's own titles, or of its header. The previous table ends here."""
    header: Row
    body: list[Row]


def find_tables(text: str, dialect: Dialect, start: int) -> list[TableBlock]:
    """Return the tables in `text`, or an empty list if no empty line divides it."""
    block_starts = list(islice(_iter_block_starts(text, dialect, start), _MAX_BLOCKS))
    blocks: list[TableBlock] = []
    for block_start in [start, *block_starts] if block_starts else ():
        rows = iter_rows(text, dialect, block_start)
        block = list(islice(takewhile(lambda row: row.non_empty_count, rows), _BLOCK_SAMPLE_ROWS))
        title_count = next((n for n, row in enumerate(block) if not _is_title(row)), len(block))
        if len(block) - title_count >= 2:
            blocks.append(TableBlock(block_start, block[title_count], block[title_count + 1 :]))
    # Short blocks of another width are metadata or a legend, even if they have a header.
    has_one_width = len({len(table.header.fields) for table in blocks}) == 1
    tables: list[TableBlock] = []
    for table in blocks:
        is_table = (has_one_width and _has_named_columns(table)) or _is_table(table, bool(tables))
        if is_table and not (tables and _continues_table(tables[-1], table)):
            tables.append(table)
    return tables


def make_multiple_tables_error(file: str, text: str, tables: list[TableBlock]) -> DataError:
    descriptions = [
        f"table {number} at line {count_lines(text[: table.header.start]) + 1} "
        f"({', '.join(filter(None, table.header.fields))[:60]})"
        for number, table in enumerate(tables[:5], 1)
    ]
    table_count, table_list = len(tables), "; ".join(descriptions)
    return DataError(
        t"{file} has {table_count} tables: {table_list}. "
        t"Select one, such as with {Option('table_number', 1)}.",
        code="multiple_tables",
    )


def _iter_block_starts(text: str, dialect: Dialect, start: int) -> Iterator[int]:
    """Yield the offset after each run of empty lines that is outside a quoted field."""
    line_end = "\n" if "\n" in text else "\r"
    empty_lines = f"{line_end}(?:[ \\r{re.escape(dialect.separator)}]*+{line_end})+"
    if line_end == "\r":
        empty_lines = empty_lines.replace(" \\r", " ")
    quote_count, offset = 0, start
    for match in re.compile(empty_lines).finditer(text, start):
        quote_count += text.count(dialect.quote, offset, match.end()) if dialect.quote else 0
        offset = match.end()
        if quote_count % 2 == 0:
            yield offset


def _is_title(row: Row) -> bool:
    return row.non_empty_count < 2 or row.fields[0].startswith("# ")


def _has_named_columns(table: TableBlock) -> bool:
    """Return whether common column names are above full rows of other values."""
    is_full = all(row.non_empty_count == len(table.header.fields) for row in table.body)
    return (
        is_full and has_column_names(table.header.fields) and not has_name_like_values(table.body)
    )


def _is_table(table: TableBlock, follows_table: bool) -> bool:
    """Distinguish a header and its rows from notes and key-value metadata."""
    header, body = table.header, table.body
    if any(row.fields[0].endswith(":") for row in (header, *body)):
        return False
    regular_rows = [
        row for row in body if len(row.fields) == len(header.fields) and row.non_empty_count > 1
    ]
    if len(regular_rows) * 4 < len(body) * 3:
        return False
    if any(row.non_empty_count > header.non_empty_count + 1 for row in body):
        return False
    if header.non_empty_count == 2:
        # The values of metadata have mixed kinds; those of a column do not.
        last_index = max(n for n, field in enumerate(header.fields) if field)
        kinds = set(map(classify_field, get_column(regular_rows, last_index))) - {None}
        if len(kinds) > 1:
            return False
    if find_typed_columns(body):
        min_row_count = 1 if follows_table else 2
        return len(body) >= min_row_count and bool(is_header(header, body, strict=True))
    min_row_count = _MIN_TEXT_ROWS + (header.non_empty_count == 2 and follows_table)
    return len(body) >= min_row_count and not has_recurring_fields(header, body)


def _continues_table(previous: TableBlock, block: TableBlock) -> bool:
    """Return whether the first row of `block` could be a row or repeated header of `previous`."""
    if block.header.fields == previous.header.fields:
        return True
    if len(block.header.fields) != len(previous.header.fields):
        return False
    typed_columns = find_typed_columns(previous.body)
    if block.header.non_empty_count > previous.header.non_empty_count + 1:
        return False
    if find_typed_columns(block.body).keys() - typed_columns.keys():
        return False
    has_names = has_column_names(block.header.fields)
    if has_names and not has_name_like_values([*previous.body, *block.body]):
        return False
    word_count = sum(
        classify_field(field) == "word"
        for index, field in enumerate(block.header.fields)
        if index in typed_columns
    )
    return word_count < 2
