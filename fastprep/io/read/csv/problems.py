"""Messages for malformed lines of delimited text, which the `bad_lines` option handles."""

from fastprep.errors import DataError
from fastprep.messages import Message, Option

_NO_QUOTE = Option("quote", "''")

UNCLOSED_QUOTE = Message(
    t"A quote opens a field and is never closed, or text follows its closing quote. Correct the "
    t"line, or set {_NO_QUOTE} if quotes are just text in this file.",
    code="unclosed_quote",
)
BACKSLASHED_QUOTE = Message(
    t"The line seems to escape quotes with a backslash. Set {Option('escape')} to '\\' if the "
    t"file does, or else correct the line.",
    code="backslashed_quote",
)
SECOND_TABLE = Message(
    t"The line follows an empty line, and seems to be the header of another table. Set "
    t"{Option('table_number')} to the table to read, from 1. If the line is a row of the first "
    t"table, set {Option('footer', 0)}.",
    code="multiple_tables",
)


def describe_extra_fields(field_count: int, column_count: int) -> Message:
    return Message(
        t"The line has {field_count:,} fields, but the table has {column_count:,} columns. Quote "
        t"any field that holds the separator, or check {Option('separator')} and {Option('skip')}.",
        code="extra_fields",
    )


def describe_missing_fields(field_count: int, expected_count: int) -> Message:
    return Message(
        t"The line has {field_count:,} of {expected_count:,} fields, so its values may be in the "
        t"wrong columns. Set {Option('short_lines', 'pad')} if the missing fields are the last "
        t"ones, or {Option('footer')} if the line is below the table.",
        code="missing_fields",
    )


def describe_quoted_rows(line_count: int, quote: str) -> Message:
    return Message(
        t"A quoted field spans {line_count:,} lines that are each a whole row. Set {_NO_QUOTE} if "
        t"quotes are just text in this file, or {Option('escape', repr(quote))} if they are all "
        t"as in RFC 4180 and the field does hold those lines.",
        code="quoted_rows",
    )


def build_field_limit_error(file: str | None, max_columns: int) -> DataError:
    return DataError(
        t"{file} has a line with more than the limit of {max_columns:,} columns. Check its line "
        t"ends, or raise {Option('max_columns')}.",
        code="too_many_columns",
    )
