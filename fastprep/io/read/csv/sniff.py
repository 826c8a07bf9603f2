"""Infer a file's `CsvLayout` from its first lines."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from string.templatelib import Template

from fastprep.errors import DataError, format_values
from fastprep.io.read.csv.fields import is_value
from fastprep.io.read.csv.grammar import Dialect, Row, count_lines, iter_rows
from fastprep.io.read.csv.header import has_row_names
from fastprep.io.read.csv.header_rows import (
    count_extra_header_rows,
    count_header_rows_above,
    is_directive,
)
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.io.read.csv.names import (
    apply_names_option,
    get_filled_width,
    make_unique,
    select_labels,
)
from fastprep.io.read.csv.separator import SAMPLE_ROW_COUNT, SEPARATORS, find_separator
from fastprep.io.read.csv.tables import find_tables, make_multiple_tables_error
from fastprep.io.read.csv.titles import count_matching_names, find_table_start
from fastprep.io.read.normalize import trim_name
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema
from fastprep.io.skipped_lines import SkippedLines
from fastprep.messages import Message, Option

_SEPARATOR_DECLARATION = re.compile(r'"?(?i:sep)=([^\w\r\n])"?[,;\t]*(?:\r\n|\n|\r)')


def sniff_layout(
    text: str, name: str, options: ReadOptions, is_tsv: bool, read_schema: ReadSchema | None
) -> CsvLayout | None:
    """Return the layout of a file that starts with `text`, or None if it has no table.

    `text` ends with a line terminator.
    """
    dialect, start = infer_dialect(text, options, is_tsv, read_schema)
    return _LayoutBuilder(text, name, options, read_schema, dialect, start).build_layout()


def infer_dialect(
    text: str, options: ReadOptions, is_tsv: bool, read_schema: ReadSchema | None
) -> tuple[Dialect, int]:
    """Return the dialect, and the offset after any `sep=` line and the lines to `skip`."""
    start, separator = int(text.startswith("\ufeff")), options.separator
    if declaration := _SEPARATOR_DECLARATION.match(text[start:80]):
        separator = separator or (declaration[1] if declaration[1].isascii() else None)
        start += 0 if options.skip else declaration.end()
    for row in islice(iter_rows(text, Dialect("\n", ""), start), options.skip or 0):
        start = row.end
    dialect = Dialect(",", options.quote, (options.escape or "").replace(options.quote, ""))
    separator = separator or find_separator(text, start, dialect, is_tsv)
    if read_schema and len(read_schema.columns) == 1 and not options.separator and separator != ",":
        # The fit established that this first line is the header of a single column.
        first_row = next(iter_rows(text, dialect, start), None)
        if (
            first_row
            and first_row.non_empty_count
            == count_matching_names(first_row.fields, read_schema)
            == 1
        ):
            separator = "," if text.find(",", start) < 0 else separator
    return replace(dialect, separator=separator), start


def encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


@dataclass
class _LayoutBuilder:
    text: str
    file: str
    options: ReadOptions
    read_schema: ReadSchema | None
    dialect: Dialect
    start: int
    notices: list[str] = field(default_factory=list)

    def build_layout(self) -> CsvLayout | None:
        text, options = self.text, self.options
        if not (rows := self._sample_rows()):
            return None
        self._validate_single_table()
        index, has_header = find_table_start(rows, options, self.read_schema)
        header_rows: list[Row] = []
        if has_header:
            index, header_rows = self._find_header_rows(rows, index)
        first_row, body = rows[index], rows[index + len(header_rows) :]
        body_start = header_rows[-1].end if header_rows else first_row.start
        self._add_title_notices(rows[:index], first_row)
        widths = Counter(
            len(row.fields) for row in body if row.non_empty_count and row.is_well_formed
        )
        usual_width = max(widths, key=lambda width: (widths[width], width), default=0)
        header = None
        if has_header:
            header_fields = [self._get_header_fields(row) for row in header_rows]
            if has_row_names(text, first_row, body, self.dialect):
                header_fields = [("", *fields) for fields in header_fields]
            elif is_directive(first_row, body):
                header_fields = [fields[1:] for fields in header_fields]
            header, labels = (
                header_fields[0],
                select_labels(header_fields, options, self.read_schema),
            )
        else:
            read_schema = self.read_schema
            fitted_width = (
                len(read_schema.columns) if read_schema and read_schema.has_header is False else 0
            )
            first_width = len(first_row.fields) if first_row.is_well_formed else 0
            labels = [""] * max(
                usual_width, first_width, fitted_width if fitted_width in widths else 0
            )
        self._validate_column_count(len(labels))
        if len(labels) == 1:
            self.notices += self._iter_single_column_notices(first_row, body)
        labels = self._apply_names(labels, has_header, first_row, body)
        names = self._make_names(labels)
        named_positions = [position for position, label in enumerate(labels, 1) if label.strip()]
        if has_header or options.names:
            unnamed = [name for name, label in zip(names, labels, strict=True) if not label.strip()]
        else:
            unnamed = names[get_filled_width(body) :]
        return CsvLayout(
            self.dialect,
            tuple(names),
            width=max(len(names), usual_width),
            min_field_count=named_positions[-1] if named_positions else len(names),
            header=header,
            unnamed=frozenset(unnamed),
            start=len(encode_text(text[:body_start])),
            start_line_count=count_lines(text[:body_start]),
            trim=options.trim,
            notices=tuple(self.notices),
            skipped_lines=self._record_skipped_lines(first_row, header_rows),
        )

    def _sample_rows(self) -> list[Row]:
        rows = iter_rows(self.text, self.dialect, self.start)
        if (first_row := next((row for row in rows if row.non_empty_count), None)) is None:
            return []
        self._validate_column_count(len(first_row.fields))
        row_count = min(SAMPLE_ROW_COUNT, 10 + 20_000 // len(first_row.fields))
        return [first_row, *islice(rows, row_count + (self.options.header_rows or 0))]

    def _validate_column_count(self, column_count: int) -> None:
        if column_count > (max_columns := self.options.max_columns):
            raise DataError(
                t"{self.file} has more than the limit of {max_columns:,} columns. "
                t"Check its line ends, or raise {Option('max_columns')}.",
                code="too_many_columns",
            )

    def _validate_single_table(self) -> None:
        if self.options.footer or self.options.table_number:
            return
        if len(tables := find_tables(self.text, self.dialect, self.start)) < 2:
            return
        read_schema = self.read_schema
        if read_schema and count_matching_names(tables[-1].header.fields, read_schema) == len(
            read_schema.columns
        ):
            return  # The fit selects the last table, and the lines above it are titles.
        raise make_multiple_tables_error(self.file, self.text, tables)

    def _find_header_rows(self, rows: list[Row], index: int) -> tuple[int, list[Row]]:
        """Return the index of the first header row, and all header rows."""
        file, row_count = self.file, self.options.header_rows
        if not rows[index].is_well_formed:
            line = self._get_line_number(rows[index])
            raise DataError(
                t"{file}, line {line}: The header has a quote that is never closed. Close it, "
                t"or set {Option('quote', "''")} if quotes are just text in this file.",
                code="unclosed_quote",
            )
        below_count, is_uncertain = count_extra_header_rows(rows[index], rows[index + 1 :])
        above_count = count_header_rows_above(rows, index, row_count, below_count)
        index -= above_count
        if row_count:
            return index, rows[index : index + row_count]
        row_count = above_count + 1 + below_count
        for row in rows[index + 1 : index + row_count]:
            line, text = self._get_line_number(row), self._preview_row(row)
            self._add_notice(
                t"Skipped line {line} of {file} ({text!r}), which holds units or a second header "
                t"row. Set {Option('header_rows', 1)} to keep it as data.",
                "extra_header_skipped",
            )
        if is_uncertain:
            row = rows[index + row_count]
            line, text = self._get_line_number(row), self._preview_row(row)
            self._add_notice(
                t"Kept line {line} of {file} ({text!r}) as data, though it may be units or a "
                t"second header row. If it is, set {Option('header_rows', row_count + 1)}.",
                "possible_header_row",
            )
        return index, rows[index : index + row_count]

    def _get_header_fields(self, row: Row) -> tuple[str, ...]:
        fields = next(iter_rows(self.text, self.dialect, row.start, trim=False)).fields
        return tuple(map(trim_name, fields) if self.options.trim else fields)

    def _apply_names(
        self, labels: list[str], has_header: bool, first_row: Row, body: list[Row]
    ) -> list[str]:
        """Return the `names` option in place of `labels`, if it is set."""
        file, options = self.file, self.options
        if not options.names:
            if options.header is None and not has_header:
                self._add_notice(
                    t"{file} seems to have no header, so its columns are named column_1, column_2 "
                    t"and so on. Set {Option('names')} to name them, or {Option('header', True)} "
                    t"if its first line does.",
                    "no_header",
                )
            return labels
        names = apply_names_option(options.names, len(labels), [first_row, *body], file)
        if has_header and options.header is None and labels != names:
            text = self._preview_row(first_row)
            self._add_notice(
                t"{Option('names')} replace the header of {file} ({text!r}). "
                t"Set {Option('header', False)} if that line is data.",
                "header_replaced",
            )
        return names

    def _make_names(self, labels: list[str]) -> list[str]:
        names, suffixed_names = make_unique(labels)
        if suffixed_names:
            self._add_notice(
                t"Repeated names in {self.file} were numbered: {format_values(suffixed_names)}.",
                "duplicate_names",
            )
        return names

    def _add_title_notices(self, titles: list[Row], first_row: Row) -> None:
        if _SEPARATOR_DECLARATION.match(self.text[:80].removeprefix("\ufeff")):
            self._add_notice(
                t"Skipped line 1 of {self.file}, which names the separator.", "separator_declared"
            )
        if line_count := count_lines(self.text[self.start : first_row.start]):
            previews = [self._preview_row(row) for row in titles if row.non_empty_count]
            self.notices.append(make_title_notice(self.file, line_count, previews))

    def _iter_single_column_notices(self, first_row: Row, body: list[Row]) -> Iterator[Message]:
        """Name a separator that would split the only column, if one was set or lacked evidence."""
        file, separator = self.file, self.dialect.separator
        if self.options.separator:
            other_separator = find_separator(self.text, first_row.start, self.dialect, is_tsv=False)
            dialect = replace(self.dialect, separator=other_separator)
            if (
                column_count := len(next(iter_rows(self.text, dialect, first_row.start)).fields)
            ) > 1:
                yield Message(
                    t"{file} is read as one column, since its first row has no {separator!r}. With "
                    t"{other_separator!r} it has {column_count:,}. Correct "
                    t"{Option('separator')}, or leave it out.",
                    code="single_column",
                )
            return
        values = [row.fields[0] for row in body if row.non_empty_count]
        if not self.read_schema and _has_typed_tokens(first_row.fields[0], values):
            yield Message(
                t"{file} is read as one column. If spaces separate its columns, set "
                t"{Option('separator', 'whitespace')}.",
                code="single_column",
            )
        for other_separator in "\t;|" if len(values) > 1 and not self.read_schema else ():
            counts = {value.count(other_separator) for value in values}
            if len(counts) == 1 and counts != {0}:
                yield Message(
                    t"{file} is read as one column, since its first line has no "
                    t"{other_separator!r}. If that line is a title, set {Option('skip', 1)}.",
                    code="single_column",
                )

    def _record_skipped_lines(self, first_row: Row, header_rows: list[Row]) -> SkippedLines:
        skipped = SkippedLines.from_bytes(
            encode_text(self.text[: first_row.start].removeprefix("\ufeff")), 1, "title"
        )
        if extra_rows := header_rows[1:]:
            data = encode_text(self.text[extra_rows[0].start : extra_rows[-1].end])
            first_line = self._get_line_number(extra_rows[0])
            skipped += SkippedLines.from_bytes(data, first_line, "extra_header")
        return skipped

    def _add_notice(self, template: Template, code: str) -> None:
        self.notices.append(Message(template, code))

    def _get_line_number(self, row: Row) -> int:
        return count_lines(self.text[: row.start]) + 1

    def _preview_row(self, row: Row) -> str:
        return preview_line(self.text[row.start : row.end])


def _has_typed_tokens(name: str, values: list[str]) -> bool:
    """Return whether each of `values` is text with a number, and as many words as `name`."""
    token_count = len(name.split())
    return (
        token_count > 1
        and len(values) > 1
        and all(
            len(tokens := value.split()) == token_count
            and any(map(is_value, tokens))
            and not is_value(value)
            for value in values
        )
    )


def preview_line(line: str) -> str:
    return line.replace("\x1f", "").strip().rstrip(SEPARATORS)[:60]


def make_title_notice(file: str, line_count: int, previews: list[str]) -> Message:
    titles = format_values(previews, 3) or "empty"
    return Message(
        t"Skipped {line_count} {'line' if line_count == 1 else 'lines'} above the table in {file} "
        t"({titles}). Set {Option('skip')} if the table starts elsewhere.",
        code="titles_skipped",
    )
