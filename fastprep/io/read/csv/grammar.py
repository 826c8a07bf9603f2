"""The CSV grammar, as regular expressions that both Python and Polars can match.

A quote opens a field only at its start, optionally after spaces. Any other quote is literal, as is
a quoted word followed by more text. The grammar is unambiguous, so matching takes linear time.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from fastprep.core.frozen_dataclass import frozen_dataclass

LINE_END = r"(?:\r\n|\n|\r)"


class Patterns(NamedTuple):
    field: str
    """A field and the separator or line end that follows it."""
    quoted: str
    well_formed_row: str
    row: str
    """A well-formed row, or a row with an invalid quote up to the end of that quote's line."""
    open_row: str
    """A row whose last quote is still open where the text ends."""
    strict_row: str
    """A row that has quotes only around whole fields, and doubled within them."""
    escaped: str
    """An escape sequence. Group 1 is the escaped character."""
    escaped_in_quotes: str
    """As `escaped`, or a doubled quote, where group 2 is one quote."""


@frozen_dataclass
class Dialect:
    separator: str
    quote: str
    escape: str = ""

    @property
    def patterns(self) -> Patterns:
        return _build_patterns(self.separator, self.quote, self.escape)

    @property
    def special_characters(self) -> str:
        """The quote and escape. A line without them splits at every separator."""
        return self.quote + self.escape


@lru_cache(maxsize=16)
def _build_patterns(separator: str, quote: str, escape: str) -> Patterns:
    # `s`, `q` and `e` are the separator, quote and escape, as hexadecimal regex escapes.
    s, q, e = (f"\\x{ord(character or chr(0)):02x}" for character in (separator, quote, escape))
    padding, space = ("", "") if separator == " " else (" *", " ")
    quoted_content = f"[^{q}]*(?:{q}{q}[^{q}]*)*"
    plain_field = f"[^{q}{space}{s}\\r\\n][^{s}\\r\\n]*"
    quoted_word = f"{q}[^{q}{s}\\r\\n]*(?:{q}{q}[^{q}{s}\\r\\n]*)*{q}{padding}{plain_field}"
    unquoted = f"{plain_field}|{quoted_word}"
    if escape:
        escape_pair = f"{e}[\\s\\S]"
        quoted_content = f"[^{q}{e}]*(?:(?:{q}{q}|{escape_pair})[^{q}{e}]*)*"
        unquoted = f"(?:[^{q}{e}{space}{s}\\r\\n]|{escape_pair})(?:[^{e}{s}\\r\\n]|{escape_pair})*"
    quoted = f"{q}{quoted_content}{q}{padding}"
    field = f"{padding}(?:{quoted}|{unquoted})?"
    strict_field = f"(?:{padding}{quoted}|[^{q}{s}\\r\\n]*)"
    escaped = f"{e}([{e}{q}{s}\\r\\n])"
    leading_fields = f"(?:{field}{s})*"
    return Patterns(
        field=f"{field}(?:{s}|{LINE_END})",
        quoted=f"^{padding}{quoted}$",
        well_formed_row=f"{leading_fields}{field}{LINE_END}",
        row=f"{leading_fields}(?:{field}{LINE_END}|[^\\r\\n]*{LINE_END})",
        open_row=f"{leading_fields}{padding}{q}{quoted_content}"
        if not escape
        else f"{leading_fields}{padding}(?:{q}{quoted_content}|(?:{unquoted})?{e}\\n)",
        strict_row=f"(?:{strict_field}{s})*{strict_field}{LINE_END}",
        escaped=escaped,
        escaped_in_quotes=f"{escaped}|{q}({q})",
    )


class Row(NamedTuple):
    """One parsed row. `start` and `end` are its character offsets in the text."""

    fields: list[str]
    non_empty_count: int
    start: int
    end: int
    is_well_formed: bool


_LINE = re.compile(f"([^\\r\\n]*){LINE_END}")


def iter_rows(text: str, dialect: Dialect, start: int = 0, trim: bool = True) -> Iterator[Row]:
    """Yield the rows of `text`, which must end with a line end. Slow: use only on samples."""
    quote, escape = dialect.quote or "\n", dialect.escape or "\n"
    while line := _LINE.match(text, start):
        end, is_well_formed = line.end(), True
        if quote not in line[1] and escape not in line[1]:
            fields = line[1].split(dialect.separator)
        elif parsed := _parse_quoted_row(text, start, dialect):
            fields, end = parsed
        else:
            fields, is_well_formed = line[1].split(dialect.separator), False
            if re.compile(dialect.patterns.open_row).fullmatch(text, start):
                end = len(text)  # The lines that follow may be inside the quote.
        fields = list(map(str.strip, fields)) if trim else fields
        yield Row(fields, len(fields) - fields.count(""), start, end, is_well_formed)
        start = end


def _parse_quoted_row(text: str, position: int, dialect: Dialect) -> tuple[list[str], int] | None:
    patterns = dialect.patterns
    match_field, is_quoted = re.compile(patterns.field).match, re.compile(patterns.quoted).match
    fields = []
    while match := match_field(text, position):
        position, is_last = match.end(), match[0][-1] != dialect.separator
        field = match[0].rstrip("\r\n") if is_last else match[0][:-1]
        if is_quoted(field):
            field = field.strip(" ")[1:-1]
            if dialect.quote in field or dialect.escape:
                field = re.sub(patterns.escaped_in_quotes, r"\1\2", field)
        elif dialect.escape:
            field = re.sub(patterns.escaped, r"\1", field)
        fields.append(field)
        if is_last:
            return fields, position
    return None


def exceeds_field_limit(data: bytes, dialect: Dialect, max_fields: int) -> bool:
    """Return whether the first row of `data`, even if incomplete, exceeds `max_fields` fields."""
    if data.count(dialect.separator.encode()) < max_fields:
        return False
    field = f"(?>{dialect.patterns.field})(?<=\\x{ord(dialect.separator):02x})"
    return re.match(f"(?:{field}){{{max_fields}}}+".encode(), data) is not None


def count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
