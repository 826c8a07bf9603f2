"""Detect the footer below a table: empty lines, footnotes and a totals row."""

import re
from collections.abc import Callable, Iterator
from itertools import repeat

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.read.csv.grammar import Row, iter_rows
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.io.read.csv.row_profile import (
    NUMBER,
    TYPED_KINDS,
    WORD,
    RowProfile,
    classify_rows,
    match_total_label,
)
from fastprep.io.read.fragment import LineEvent
from fastprep.io.skipped_lines import SkippedLines, SkipReason
lazy from fastprep.io.read.csv.totals import classify_last_row

_MAX_LINES = 100
_MAX_FIELDS = 50_000
_NOTE_PREFIX = re.compile(
    r"(?i)[#*†]+ |```|\(?\d+ (?:rows?|records?)\b|(?:sources?|notes?):|(?:generated|exported) "
)
_COMMENT_PREFIX = ("#", "*")


def get_tail_size(layout: CsvLayout, line_count: int | None) -> int:
    """Return how many bytes at the end of a file to search. `line_count` is the `footer` option."""
    return 4096 * (3 + (line_count or 0)) + 24 * layout.width


@frozen_dataclass
class Footer:
    length: int = 0
    """Bytes at the end of the file that are not part of the table."""
    notes: tuple[LineEvent, ...] = ()
    """Events for the footer's lines, numbered from 1 at the first line after the table."""


@frozen_dataclass
class FooterFinder:
    layout: CsvLayout
    get_profile: Callable[[], RowProfile]
    scan_rows: Callable[[int], Iterator[pl.DataFrame]]
    """Reads the table as text, without the given number of bytes at the end of the file."""

    def find_footer(self, tail: bytes, is_whole_body: bool, line_count: int | None) -> Footer:
        """Return the footer within the file's `tail`. `line_count` is the `footer` option."""
        lines = tail.splitlines(keepends=True)[not is_whole_body :]
        if line_count is not None:
            end = len(lines)
            while line_count and end and not lines[end - 1].strip():
                end -= 1
            return _build_footer(lines[max(end - line_count, 0) :], "footer_option")
        lines = lines[-min(_MAX_LINES, 24 + _MAX_FIELDS // self.layout.width) :]
        if not lines or self._ends_with_data(lines):
            return Footer()
        lines = lines[self._find_unquoted_start(lines) :]
        rows = list(map(self._parse_line, lines))
        end = len(rows)
        while end and not rows[end - 1].non_empty_count:
            end -= 1
        if len(self.layout.names) == 1:
            # A lone missing value is written as `""`, which no editor leaves behind.
            null_field = self.layout.dialect.quote.encode() * 2
            end = max(
                [
                    end,
                    *(
                        n
                        for n, line in enumerate(lines, 1)
                        if null_field and line.strip() == null_field
                    ),
                ]
            )
            return _build_footer(lines[end:], "empty")
        notes: tuple[LineEvent, ...] = ()
        if self.layout.min_field_count > 1:
            end, notes = self._find_footnotes(rows[:end])
        if end and rows[end - 1].non_empty_count:
            length = sum(map(len, lines[end - 1 :]))
            kind = classify_last_row(
                rows[end - 1], self.get_profile, lambda: self.scan_rows(length)
            )
            if kind == "total":
                return _build_footer(lines[end - 1 :], "total")
            notes += (LineEvent(kind),) if kind == "possible_total" else ()
        if not any(row.non_empty_count for row in rows[end:]):
            # The splits skip empty lines. The notes refer to the last row above those.
            return Footer(
                0, tuple(note._replace(line=note.line + end - len(rows)) for note in notes)
            )
        footer = _build_footer(lines[end:], "footnote")
        return Footer(footer.length, notes + footer.notes)

    def _parse_line(self, line: bytes) -> Row:
        return next(
            iter_rows(line.decode(errors="replace").rstrip("\r\n") + "\n", self.layout.dialect)
        )

    def _ends_with_data(self, lines: list[bytes]) -> bool:
        """Fast path: return whether the last row is full and no line of `lines` is empty."""
        dialect, last = self.layout.dialect, self._parse_line(lines[-1])
        blanks = f" \t\r\n{dialect.separator}{dialect.quote}".encode()
        return (
            last.non_empty_count > 1
            and len(last.fields) >= self.layout.min_field_count
            and bool(last.fields[0])
            and not (match_total_label(last) or _NOTE_PREFIX.match(last.fields[0]))
            and all(map(bytes.strip, lines, repeat(blanks)))
        )

    def _find_unquoted_start(self, lines: list[bytes]) -> int:
        """Return the index after the last line that may open or close a multi-line field."""
        quote, escape = self.layout.dialect.quote.encode(), self.layout.dialect.escape.encode()
        for index in reversed(range(len(lines))):
            line = lines[index]
            if escape and line.rstrip(b"\r\n").endswith(escape):
                return index + 2
            unescaped = re.sub(re.escape(escape) + b".", b"", line) if escape else line
            if (quote and unescaped.count(quote) % 2) or not self._parse_line(line).is_well_formed:
                return index + 1
        return 0

    def _find_footnotes(self, rows: list[Row]) -> tuple[int, tuple[LineEvent, ...]]:
        """Return the number of `rows` above the footnotes, and a note if some may be kept."""
        # Footnotes follow an empty line or a total, or are marked as such.
        starts = [
            index
            for index, row in enumerate(rows)
            if index
            and row.non_empty_count
            and (
                not rows[index - 1].non_empty_count
                or match_total_label(rows[index - 1])
                or self._is_marked_note(row)
            )
        ]
        if not starts:
            return len(rows), ()
        profile, kinds = self.get_profile(), classify_rows(rows)
        first_index = len(rows)
        while first_index and _may_be_note(rows[first_index - 1], kinds[first_index - 1], profile):
            first_index -= 1
        starts = [index for index in starts if index >= first_index]
        for index in starts:
            # Several lines with numbers are a table, though not of this shape.
            has_table = sum(NUMBER in row_kinds for row_kinds in kinds[index:]) > 1
            if not has_table and self._is_note(rows[index], profile):
                while index and not rows[index - 1].non_empty_count:
                    index -= 1
                return index, ()
        is_ambiguous = starts and all(row.non_empty_count <= 1 for row in rows[starts[0] :])
        notes = (
            (LineEvent("possible_footnote", line=starts[0] + 1 - len(rows)),)
            if is_ambiguous
            else ()
        )
        return len(rows), notes

    def _is_marked_note(self, row: Row) -> bool:
        first_field = row.fields[0]
        is_marked = _NOTE_PREFIX.match(first_field) or first_field.startswith(_COMMENT_PREFIX)
        return bool(is_marked) and len(row.fields) < self.layout.min_field_count

    def _is_note(self, row: Row, profile: RowProfile) -> bool:
        """Return whether a line that starts with text cannot be a row of the table."""
        index, text = next((index, field) for index, field in enumerate(row.fields) if field)
        if _NOTE_PREFIX.match(text):
            return True
        if len(row.fields) == 1 and not profile.omits_empty_fields:
            return True
        word_count = len(text.split())
        names = self.layout.names
        if index >= len(names) or profile.column_kinds[index] in TYPED_KINDS:
            return word_count > 1 or text.endswith(":") or text in names
        # In a column of text, only a sentence is unlike the values.
        values = (
            other_row.fields[index]
            for other_row in profile.rows
            if other_row.non_empty_count > 1 and index < len(other_row.fields)
        )
        max_word_count = max((len(value.split()) for value in values), default=0)
        if not max_word_count and self.layout.header and names[index] in self.layout.unnamed:
            return True  # The column is outside the table.
        lowercase_count = sum(word.islower() for word in text.split())
        is_sentence = lowercase_count * 2 > word_count or ": " in text
        return is_sentence and word_count >= max_word_count + 2


def _may_be_note(row: Row, kinds: list[str | None], profile: RowProfile) -> bool:
    """Return whether `row` is empty, or starts with text and does not fit the columns."""
    if not row.non_empty_count:
        return True
    index = next(index for index, field in enumerate(row.fields) if field)
    if kinds[index] != WORD or (row.non_empty_count > 1 and match_total_label(row)):
        return False
    column_kinds = profile.column_kinds
    if row.non_empty_count == 1 or index >= len(column_kinds) or column_kinds[index] in TYPED_KINDS:
        return True
    # Prose splits at its commas.
    is_prose = " " in row.fields[index] and set(kinds) <= {WORD, None}
    return is_prose and not profile.is_fitting(kinds)


def _build_footer(lines: list[bytes], kind: str) -> Footer:
    """Return a footer of `lines`. `kind` describes the first line, or is `footer_option`."""
    if not lines:
        return Footer()
    first_reason: SkipReason = "total" if kind == "total" else "footnote"
    skipped = SkippedLines.from_bytes(lines[0], 1, first_reason)
    skipped += SkippedLines.from_bytes(b"".join(lines[1:]), 2, "footnote")
    count = len(lines) if kind == "empty" else 1
    return Footer(sum(map(len, lines)), (LineEvent(kind, count, 1, skipped=skipped),))
