"""Validate the parsed rows of a split against the file's layout and row profile."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fastprep.io.read.csv import fallback_parser, problems
from fastprep.io.read.csv.column_names import COLUMN_NAME_PATTERN, has_name_like_values
from fastprep.io.read.csv.fallback_parser import FIELD_COUNT
from fastprep.io.read.csv.grammar import Dialect
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.io.read.csv.row_profile import TYPED_KINDS, WORD, RowProfile, classify_fields
from fastprep.io.read.fragment import LineEvent, RawBatch
from fastprep.io.read.options import ReadOptions
from fastprep.io.skipped_lines import (
    MAX_EXAMPLES_PER_REASON,
    MAX_TEXT_LENGTH,
    SkippedLine,
    SkippedLines,
    SkipReason,
)
from fastprep.io.source import LINE
from fastprep.messages import Message

_MAX_TITLE_LINES = 2
_ALIGNED_SEPARATOR = "\x1f"
"""Aligned text is converted to this. Its short lines are those that do not fit the columns."""
_KIND, _COLUMN_KIND = pl.col("kind"), pl.col("column_kind")


@dataclass
class RowValidator:
    """Drops the rows of the batch that hold no data, and marks those that are bad lines."""

    batch: RawBatch
    data: bytes
    """The text of the split, which ends with a line end."""
    preceding: bytes
    """The lines just before the split, from `trim_context`."""
    layout: CsvLayout
    options: ReadOptions
    get_profile: Callable[[], RowProfile]
    measure_rows: Callable[[], pl.DataFrame]
    """Returns `FIELD_COUNT` and `LINE` for each row."""

    def validate(self, may_be_short: bool, is_unterminated: bool, keeps_null_rows: bool) -> None:
        """With `keeps_null_rows`, a full line of bare separators is a row, not an empty line."""
        batch, frame = self.batch, self._frame
        dropped = self._note_skipped_rows(keeps_null_rows)
        if batch.line_count > frame.height:
            self._mark_quoted_rows()
        if may_be_short and self.layout.min_field_count > 1:
            self._mark_short_rows(dropped, is_unterminated)
        if not keeps_null_rows and (dropped is not None or self.preceding):
            self._mark_second_table(dropped)
        if dropped is not None:
            keep, locate = ~dropped, batch.locate_rows
            batch.frame = frame.filter(keep)
            batch.problems = None if batch.problems is None else batch.problems.filter(keep)
            batch.fatal_problems = (
                None if batch.fatal_problems is None else batch.fatal_problems.filter(keep)
            )
            batch.locate_rows = locate and (lambda: locate().filter(keep))

    @cached_property
    def _frame(self) -> pl.DataFrame:
        assert self.batch.frame is not None
        return self.batch.frame

    @cached_property
    def _rows(self) -> pl.DataFrame:
        return self.measure_rows()

    @cached_property
    def _lines(self) -> pl.Series:
        """The physical lines, of which a row may span several."""
        return _split_lines(self.data)

    def _select_well_formed(self, mask: pl.Series) -> pl.Series:
        return mask if self.batch.problems is None else mask & self.batch.problems.is_null()

    def _note_skipped_rows(self, keeps_null_rows: bool) -> pl.Series | None:
        """Return the mask of repeated headers and empty rows, or None if there are none."""
        empty = find_empty_rows(self._frame)
        if keeps_null_rows and empty is not None:
            empty &= self._rows[FIELD_COUNT] < self.layout.min_field_count
        masks: dict[SkipReason, pl.Series | None] = {
            "repeated_header": _find_repeated_headers(self._frame, self.layout),
            "empty": empty,
        }
        dropped = None
        for reason, mask in masks.items():
            if mask is None or not (mask := self._select_well_formed(mask)).any():
                continue
            dropped = mask if dropped is None else dropped | mask
            numbers = self._rows[LINE].filter(mask)
            first = numbers.head(MAX_EXAMPLES_PER_REASON)
            texts = self._lines.gather(first - 1).str.head(MAX_TEXT_LENGTH)
            examples = (SkippedLine(None, *pair, reason) for pair in zip(first, texts, strict=True))
            skipped = SkippedLines(len(numbers), tuple(examples))
            self.batch.line_events.append(
                LineEvent(reason, len(numbers), first[0], skipped=skipped)
            )
        return dropped

    def _mark_short_rows(self, dropped: pl.Series | None, is_unterminated: bool) -> None:
        min_field_count, counts = self.layout.min_field_count, self._rows[FIELD_COUNT]
        short = counts < min_field_count
        # If lines end with a separator, an empty last field may be that terminator.
        last_fields = self._frame.to_series(min_field_count - 1).alias("")
        ambiguous = (counts == min_field_count) & last_fields.is_null()
        may_be_terminated = self.layout.width > min_field_count and ambiguous.any()
        if is_terminated := may_be_terminated and self.get_profile().has_trailing_separator:
            short |= ambiguous
        short = self._select_well_formed(short if dropped is None else short & ~dropped)
        if not short.any():
            return
        padded = short
        if self.layout.dialect.separator == _ALIGNED_SEPARATOR:
            padded = short & False
        elif self.options.short_lines != "pad":
            padded = short & ~self._find_misfits(short)
        is_truncated = is_unterminated and padded[-1]
        if self.options.short_lines == "auto" and not self.get_profile().omits_empty_fields:
            padded = (short & False).scatter(len(short) - 1, is_truncated)
        if padded.any():
            numbers = self._rows[LINE].filter(padded)
            self.batch.line_events.append(LineEvent("short", len(numbers), numbers[0]))
        if is_truncated:
            self.batch.line_events.append(LineEvent("truncated", line=self._rows[LINE][-1]))
        expected_count = self.get_profile().field_count if is_terminated else min_field_count
        indices = (short & ~padded).arg_true()
        self._add_problems(
            indices,
            counts.gather(indices),
            lambda count: problems.describe_missing_fields(count, expected_count),
        )

    def _find_misfits(self, mask: pl.Series) -> pl.Series:
        """Return the rows of `mask` that have a field of another kind than its column."""
        frame, indices = self._frame, mask.arg_true()
        misfits = pl.repeat(False, len(indices), eager=True)
        for column_index, kind in enumerate(self.get_profile().column_kinds):
            fields = frame.to_series(column_index).alias("")
            if kind and fields.dtype == pl.String and fields.null_count() < len(fields):
                differs = classify_fields(pl.col("field")) != kind
                selected = fields.gather(indices).to_frame("field")
                misfits |= selected.select(differs.fill_null(False)).to_series()
        return mask.clone().scatter(indices, misfits)

    def _mark_quoted_rows(self) -> None:
        """Mark the rows in which two stray quotes enclose lines that are whole rows."""
        dialect = self.layout.dialect
        if (
            not dialect.quote
            or self.options.escape == dialect.quote
            or self.layout.min_field_count < 2
        ):
            return
        if (profile := self.get_profile()).has_multiline_text:
            return
        quote, starts = f"\\x{ord(dialect.quote):02x}", pl.col(LINE)
        lines = (
            self._rows.with_row_index("row")
            .with_columns(end=starts.shift(-1, fill_value=self.batch.line_count + 1))
            .filter(
                self._select_well_formed(self._rows[FIELD_COUNT] > 0), pl.col("end") - starts > 1
            )
            .select("row", line=pl.int_ranges(starts - 1, pl.col("end") - 1))
            .explode("line")
        )
        text = pl.lit(self._lines.gather(lines["line"]))
        unquoted = text.str.replace_all(f"{quote}[^{quote}]*{quote}", "").str.replace(quote, "")
        lines = (
            lines.with_columns(fields=unquoted.str.split(dialect.separator))
            .filter(text.str.strip_chars() != "")
            .filter((pl.col("fields").list.len() == profile.field_count).all().over("row"))
        )
        if lines.is_empty():
            return
        is_typed = _COLUMN_KIND.is_in(TYPED_KINDS) & _KIND.is_not_null()
        line_count = pl.col("line").n_unique()
        # Without typed columns, only the number of separators is evidence. Prose has commas.
        min_separators = 4 if dialect.separator == "," else 2
        spans = (
            self._classify(lines)
            .group_by("row", maintain_order=True)
            .agg(
                line_count=line_count,
                fits=(_KIND == _COLUMN_KIND).all(),
                is_confirmed=(pl.col("line").filter(is_typed).n_unique() == line_count)
                | ((line_count - 1) * (profile.field_count - 1) >= min_separators),
            )
            .filter("fits", "is_confirmed", pl.col("line_count") > 1)
        )
        self._add_problems(
            spans["row"],
            spans["line_count"],
            lambda count: problems.describe_quoted_rows(count, dialect.quote),
        )

    def _mark_second_table(self, dropped: pl.Series | None) -> None:
        """Fail at a line of labels below an empty line, if it does not fit the columns."""
        if self.options.footer == 0 or self.layout.min_field_count < 2:
            return
        lines = self._lines.gather(self._rows[LINE] - 1)
        candidates = self._find_section_starts(lines)
        candidates = candidates if dropped is None else candidates & ~dropped
        if not candidates.any():
            return
        profile, indices = self.get_profile(), candidates.arg_true()
        fields, _ = fallback_parser.split_fields(lines.gather(indices) + "\n", self.layout.dialect)
        labels = pl.col("fields").filter(_KIND.is_not_null())
        is_misfit = _KIND.is_not_null() & _COLUMN_KIND.is_in(TYPED_KINDS)
        min_field_count = 0 if profile.omits_empty_fields else self.layout.min_field_count
        # One stray word may be a bad value. A header differs from the rows in a second way.
        difference_count = (
            is_misfit.sum()
            + is_misfit.first().fill_null(False)
            + ~pl.len().is_between(min_field_count, profile.field_count)
            + (labels.len() < min((row.non_empty_count for row in profile.rows), default=0))
        )
        is_different = is_misfit.any() & (difference_count > 1)
        if not has_name_like_values(profile.rows):
            name_count = labels.str.strip_chars().str.contains(COLUMN_NAME_PATTERN).sum()
            is_different |= name_count * 2 > labels.len()
        is_header = (
            (_KIND == WORD).all()
            & (labels.n_unique() == labels.len())
            & (labels.len() > 1)
            & is_different
        )
        headers = (
            self._classify(pl.DataFrame({"row": indices, "fields": fields}))
            .group_by("row")
            .agg(is_header=is_header)
            .filter("is_header")["row"]
        )
        if len(headers):
            message = problems.SECOND_TABLE
            self.batch.fatal_problems = lines.clear(len(lines)).scatter(
                headers.sort(), str(message)
            )
            self.batch.messages.append(message)

    def _find_section_starts(self, lines: pl.Series) -> pl.Series:
        """Return the mask of `lines` that follow an empty line, perhaps below a title."""
        dialect = self.layout.dialect
        separator, quote = (
            f"\\x{ord(character or chr(0)):02x}" for character in (dialect.separator, dialect.quote)
        )
        context = [line.decode(errors="replace") for line in self.preceding.splitlines()]
        lines = pl.Series(context, dtype=pl.String).append(lines)
        padding = f"(?:[\\s{separator}]|{quote}{quote})*$"
        is_empty = lines.str.contains(f"^{padding}")
        is_title = lines.str.contains(
            f"^(?:{quote}[^{quote}]*{quote}|[^{quote}{separator}]*){padding}"
        )
        follows_empty_line = is_empty.shift(1, fill_value=False)
        for _ in range(_MAX_TITLE_LINES):
            follows_empty_line |= (follows_empty_line & is_title).shift(1, fill_value=False)
        return (follows_empty_line & ~is_title).slice(len(context))

    def _classify(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Explode the lists in `fields`, and add each field's `kind` and its `column_kind`."""
        column_kinds = pl.Series([*self.get_profile().column_kinds, None], dtype=pl.String)
        exploded = lines.with_columns(index=pl.int_ranges(pl.col("fields").list.len())).explode(
            "fields", "index"
        )
        return exploded.with_columns(
            kind=classify_fields(pl.col("fields")),
            column_kind=column_kinds.gather(exploded["index"].clip(0, len(column_kinds) - 1)),
        )

    def _add_problems(
        self, indices: pl.Series, counts: pl.Series, describe: Callable[[int], Message]
    ) -> None:
        """Make bad lines of the rows at `indices`, each described by its value of `counts`."""
        if indices.is_empty():
            return
        batch = self.batch
        if batch.problems is None:
            batch.problems = pl.Series(dtype=pl.String).clear(self._frame.height)
        texts = fallback_parser.describe_counts(counts, describe, batch.messages)
        batch.problems = batch.problems.clone().scatter(indices, texts)


def trim_context(preceding: bytes, dialect: Dialect) -> bytes:
    """Return the last lines of `preceding` if one is empty, so that a table may start below."""
    lines = preceding.splitlines(keepends=True)[-_MAX_TITLE_LINES - 1 :]
    blanks = f" \t\r\n{dialect.separator}{dialect.quote}".encode()
    return b"" if all(line.strip(blanks) for line in lines) else b"".join(lines)


def _split_lines(data: bytes) -> pl.Series:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return pl.Series([data]).cast(pl.String).str.split("\n").explode(empty_as_null=False)


def find_empty_rows(frame: pl.DataFrame) -> pl.Series | None:
    if frame.width < 2:
        return None
    empty = None
    for index in range(frame.width):
        if not (fields := frame.to_series(index)).has_nulls():
            return None
        missing = fields.alias("").is_null()
        empty = missing if empty is None else empty & missing
        if not empty.any():
            return None
    return empty


def _find_repeated_headers(frame: pl.DataFrame, layout: CsvLayout) -> pl.Series | None:
    """Return the mask of rows that equal the header, as in concatenated files, or None."""
    if not layout.header or layout.min_field_count < 2:
        return None
    is_header = None
    for name, label in zip(layout.names, layout.header, strict=False):
        if (fields := frame.get_column(name, default=None)) is None:
            continue  # A projection omits it.
        if label and fields.dtype != pl.String:
            return None
        matches = fields.alias("").eq_missing(label) if label else fields.alias("").is_null()
        is_header = matches if is_header is None else is_header & matches
        if not is_header.any():
            return None
    return is_header
