"""A slower regex parser for rows with stray quotes, mixed line ends or extra fields."""

from collections.abc import Callable
from functools import partial

import polars as pl

from fastprep.io.read.csv import problems
from fastprep.io.read.csv.grammar import LINE_END, Dialect, exceeds_field_limit
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.io.read.normalize import WHITESPACE
from fastprep.io.source import LINE, PROBLEM, RAW
from fastprep.messages import Message

FIELD_COUNT = "field_count"


def _extract_rows(text: str, pattern: str) -> pl.Series:
    matches = pl.Series(RAW, [text]).str.extract_all(pattern)
    return matches.explode() if text else matches.explode().clear()


def find_last_row_end(data: bytes, dialect: Dialect) -> int:
    """Return the offset after the last complete row. `data` must end with a line end."""
    patterns = dialect.patterns
    unclosed_row = f"{patterns.open_row}\\z"
    rows = _extract_rows(data.decode("latin-1"), f"{unclosed_row}|{patterns.row}")
    last = rows.tail(1)
    return len(data) - (len(last[0]) if last.str.contains(f"^{unclosed_row}").any() else 0)


def locate_rows(text: str, dialect: Dialect) -> pl.DataFrame:
    """Return each row's original text, including its line end, and its first line number."""
    lines = pl.col(RAW).str.count_matches(LINE_END).cast(pl.Int64)
    rows = _extract_rows(text, dialect.patterns.row).to_frame()
    return rows.with_columns((lines.cum_sum() - lines + 1).alias(LINE))


def parse_rows(
    text: str, layout: CsvLayout, file_name: str, max_columns: int
) -> tuple[pl.DataFrame, pl.DataFrame, list[Message]]:
    """Return the fields as text, a description of the rows, and the messages of their problems.

    The description has the columns `RAW`, `LINE`, `PROBLEM` and `FIELD_COUNT`.
    """
    dialect, column_count = layout.dialect, len(layout.names)
    rows = locate_rows(text, dialect)
    for long_row in rows[RAW].filter(rows[RAW].str.len_bytes() > max_columns):
        if exceeds_field_limit(long_row.encode(), dialect, max_columns):
            raise problems.build_field_limit_error(file_name, max_columns)
    field_lists, is_well_formed = split_fields(rows[RAW], dialect, bare_is_null=not layout.trim)
    counts = field_lists.list.len()
    has_extra_fields = counts > column_count
    if has_extra_fields.any():
        # Extra fields must be empty, and no more than the file's trailing separators. A line of
        # bare separators is an empty line, whatever its length.
        has_extra_fields = _has_text(field_lists.list.slice(column_count)) | (
            (counts > layout.width) & _has_text(field_lists)
        )
    messages = [problems.BACKSLASHED_QUOTE, problems.UNCLOSED_QUOTE]
    indices = has_extra_fields.arg_true()
    extra_fields = pl.Series(dtype=pl.String).clear(len(rows))
    if len(indices):
        describe = partial(problems.describe_extra_fields, column_count=column_count)
        extra_fields.scatter(indices, describe_counts(counts.gather(indices), describe, messages))
    rows = rows.with_columns(
        counts.alias(FIELD_COUNT),
        pl.when(_has_backslashed_quotes(dialect))
        .then(pl.lit(str(problems.BACKSLASHED_QUOTE)))
        .when(~is_well_formed)
        .then(pl.lit(str(problems.UNCLOSED_QUOTE)))
        .otherwise(extra_fields)
        .alias(PROBLEM),
    )
    field_lists = field_lists.zip_with(rows[PROBLEM].is_null(), field_lists.clear(1))
    columns = [
        field_lists.list.get(index, null_on_oob=True).alias(name)
        for index, name in enumerate(layout.names)
    ]
    return pl.DataFrame(columns), rows, messages


def split_fields(
    rows: pl.Series, dialect: Dialect, bare_is_null: bool = False
) -> tuple[pl.Series, pl.Series]:
    """Return the list of fields of each row, and whether its quotes are well formed.

    With `bare_is_null`, an unquoted empty field is null, and so differs from `""`.
    """
    quoted = rows.str.contains_any(list(dialect.special_characters or "\0"))
    field_lists = rows.str.strip_chars_end("\r\n").str.split(dialect.separator)
    field_lists = (
        field_lists.list.eval(_nullify_empty(pl.element())) if bare_is_null else field_lists
    )
    is_well_formed = ~quoted
    if quoted.any():
        quoted_rows, indices = rows.filter(quoted), quoted.arg_true()
        matches = quoted_rows.str.contains(f"^{dialect.patterns.well_formed_row}$")
        is_well_formed = is_well_formed.scatter(indices, matches)
        order = pl.int_range(len(field_lists), dtype=pl.UInt32, eager=True)
        order = order.scatter(
            indices, pl.int_range(len(quoted_rows), dtype=pl.UInt32, eager=True) + len(field_lists)
        )
        field_lists = field_lists.append(
            _split_quoted_fields(quoted_rows, dialect, bare_is_null)
        ).gather(order)
    return field_lists, is_well_formed


def describe_counts(
    counts: pl.Series, describe: Callable[[int], Message], messages: list[Message]
) -> pl.Series:
    """Return the text of `describe` for each of `counts`, and add each message to `messages`."""
    distinct_counts = counts.unique().sort()
    new_messages = [describe(count) for count in distinct_counts]
    messages += new_messages
    return pl.Series(list(map(str, new_messages))).gather(distinct_counts.search_sorted(counts))


def _has_text(field_lists: pl.Series) -> pl.Series:
    return field_lists.list.join("").str.strip_chars(WHITESPACE) != ""


def _has_backslashed_quotes(dialect: Dialect) -> pl.Expr:
    """Detect backslash-escaped quotes, which may split wrongly yet give the right field count."""
    if dialect.escape or not dialect.quote:
        return pl.lit(False)
    row = pl.col(RAW)
    separator, quote = f"\\x{ord(dialect.separator):02x}", f"\\x{ord(dialect.quote):02x}"
    in_quotes = row.str.contains(
        f"(?:^|{separator}) *{quote}(?:[^{quote}]|{quote}{quote})*\\\\{quote}"
    )
    return in_quotes & ~row.str.contains(f"^{dialect.patterns.strict_row}$")


def _nullify_empty(field: pl.Expr) -> pl.Expr:
    return pl.when(field != "").then(field)


def _split_quoted_fields(rows: pl.Series, dialect: Dialect, bare_is_null: bool) -> pl.Series:
    quote, patterns = dialect.quote, dialect.patterns
    if dialect.escape:  # A field may end with an escaped separator.
        field = pl.element().str.replace("(?:\\r\\n|[\\s\\S])\\z", "")
    else:
        field = pl.element().str.strip_chars_end(f"{dialect.separator}\r\n")
    quoted_value = field.str.strip_chars(" ").str.strip_prefix(quote).str.strip_suffix(quote)
    if dialect.escape:
        quoted_value = quoted_value.str.replace_all(patterns.escaped_in_quotes, "${1}${2}")
        unquoted_value = field.str.replace_all(patterns.escaped, "${1}")
    else:
        quoted_value, unquoted_value = (
            quoted_value.str.replace_all(quote * 2, quote, literal=True),
            field,
        )
    unquoted_value = _nullify_empty(unquoted_value) if bare_is_null else unquoted_value
    value = (
        pl.when(field.str.contains(patterns.quoted)).then(quoted_value).otherwise(unquoted_value)
    )
    return rows.str.extract_all(patterns.field).list.eval(value)
