"""Load one split of a delimited file, with the fast parser if possible or else the fallback."""

from collections.abc import Callable, Mapping, Sequence, Set
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import override

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.read import normalize
from fastprep.io.read.coalesce import CoalescableSplit, FileExtent
from fastprep.io.read.content import build_encoding_message, find_invalid_byte
from fastprep.io.read.csv import byte_scan, fallback_parser, fast_parser
from fastprep.io.read.csv.boundaries import find_rows_end
from fastprep.io.read.csv.fallback_parser import FIELD_COUNT
from fastprep.io.read.csv.grammar import count_lines
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.io.read.csv.projection import Projection
from fastprep.io.read.csv.row_profile import RowProfile, get_sample_size, infer_row_profile
from fastprep.io.read.csv.scanned_text import ScannedText, scan_text
from fastprep.io.read.csv.validation import RowValidator
from fastprep.io.read.fragment import ColumnReadSpec, LineEvent, RawBatch
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.row_splitter import ByteRange
from fastprep.io.source import LINE, PROBLEM, RAW
from fastprep.messages import Message
from fastprep.parsing.parse import get_unnamed_series

MIN_FIELD_BYTES = 2
"""The minimum size of a field: one character and its separator."""


@frozen_dataclass
class CsvSplit(CoalescableSplit):
    """A byte range of a delimited file that holds complete rows."""

    span: ByteRange
    layout: CsvLayout
    options: ReadOptions
    file_name: str
    encoding: str | None
    leading_line_count: int = 0
    """The number of title and header lines that precede this split, if it is the first."""
    has_speculative_end: bool = False
    """Whether the end was chosen without tracking quotes, and so may be within a field."""
    footer: tuple[LineEvent, ...] = ()
    is_whole_file: bool = False
    """Whether it is the only split of its file."""
    profile_sample: ByteRange | None = None
    """The start of the file's body. None if the split itself starts there and is long enough."""
    is_joined: bool = False
    """Whether it concatenates several files, and so may not infer one layout for all."""

    @property
    def size(self) -> int:
        """A short or empty line takes as much memory as a full one, whatever its length."""
        value_count = (self.span.line_count or 0) * len(self.layout.names)
        return max(self.span.length, value_count * MIN_FIELD_BYTES) * 3 // 2

    @property
    @override
    def coalesce_key(self) -> CsvLayout | None:
        return self.layout if self.is_whole_file and not self.footer else None

    @override
    def coalesce(self, others: Sequence[CsvSplit]) -> tuple[CsvSplit, list[FileExtent]]:
        texts, extents = [], []
        for split in (self, *others):
            text = split.span.read()
            texts.append(text if text.endswith(b"\n") else text + b"\n")
            line_count = byte_scan.count_byte(texts[-1], ord("\n"))
            extents.append(FileExtent(line_count, split.leading_line_count + line_count))
        data = b"".join(texts)
        span = ByteRange.from_bytes(data)
        return replace(
            self, span=span, leading_line_count=0, is_whole_file=False, is_joined=True
        ), extents

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        """Parse and validate the rows. A batch without a frame requests exact splitting."""
        if not (data := self.span.read()):
            empty = pl.DataFrame(schema=dict.fromkeys(self.layout.names, pl.String))
            return self._offset_line_numbers(RawBatch(empty, is_trimmed=True))
        is_planned = self.span.line_count is not None
        if (text := scan_text(data, self.layout, is_planned, self.has_speculative_end)) is None:
            return RawBatch(None)
        sample = self.profile_sample or ByteRange.from_bytes(data[: get_sample_size(self.layout)])
        del data  # `text` may hold a modified copy.
        get_profile = cache(lambda: infer_row_profile(sample.read(), self.layout))
        batch = self._parse_used_columns(text, columns, get_profile) or self._parse_all_columns(
            text, columns, get_profile
        )
        return batch if batch.frame is None else self._offset_line_numbers(batch)

    def _parse_used_columns(
        self,
        text: ScannedText,
        columns: Mapping[str, ColumnReadSpec],
        get_profile: Callable[[], RowProfile],
    ) -> RawBatch | None:
        """Parse a projection. Return None unless every row provably is a complete data row."""
        layout = self.layout
        if not text.is_regular or layout.width != len(layout.names):
            return None
        if (projection := Projection.from_specs(layout, columns)) is None:
            return None
        if (text.row_measurements[FIELD_COUNT] != layout.width).any():
            return None
        frame = fast_parser.parse_rows(text.scan, layout, projection.used_specs, projection.indices)
        if frame is None:
            return None
        verbatim = _get_verbatim_columns(layout, columns)
        batch = self._build_batch(frame, text, verbatim)
        assert batch.frame is not None
        if projection.may_have_skipped_rows(batch.frame, layout):
            return None
        validator = self._build_validator(
            batch, text.data, layout, get_profile, lambda: text.row_measurements
        )
        validator.validate(False, text.is_unterminated, len(verbatim) == len(layout.names))
        return batch

    def _parse_all_columns(
        self,
        text: ScannedText,
        columns: Mapping[str, ColumnReadSpec],
        get_profile: Callable[[], RowProfile],
    ) -> RawBatch:
        data, layout, frame = text.data, self.layout, None
        verbatim = _get_verbatim_columns(layout, columns)
        if text.is_regular and (self.is_joined or layout.width == len(layout.names)):
            frame = self._parse_present_columns(text, columns)
        if frame is None and not self.is_joined:
            layout = replace(layout, width=get_profile().field_count)
            if text.is_regular and max(layout.width, self.layout.width) > len(layout.names):
                frame = fast_parser.parse_rows(text.scan, layout, columns)
        fallback_rows = None
        if frame is not None:
            batch = self._build_batch(frame, text, verbatim)
            frame = batch.frame
        elif (position := find_invalid_byte(data)) is not None:
            return self._parse_until_invalid_byte(data, position, layout, get_profile)
        else:
            batch, fallback_rows = self._parse_fallback(data.decode(), layout, verbatim)

        def measure_rows() -> pl.DataFrame:
            if fallback_rows is None:
                return text.row_measurements
            return fallback_rows.select(FIELD_COUNT, LINE)

        is_terminated = self.is_joined and layout.width > layout.min_field_count
        if is_terminated and (measure_rows()[FIELD_COUNT] != layout.width).any():
            return RawBatch(None)  # Whether a separator ends each line is a property of each file.
        may_be_short = frame is None or _may_have_short_rows(frame, text, layout)
        validator = self._build_validator(batch, data, layout, get_profile, measure_rows)
        validator.validate(may_be_short, text.is_unterminated, len(verbatim) == len(layout.names))
        return batch

    def _parse_present_columns(
        self, text: ScannedText, columns: Mapping[str, ColumnReadSpec]
    ) -> pl.DataFrame | None:
        """Parse regular rows. Columns that no line reaches share one array of nulls."""
        scan, layout = text.scan, self.layout
        if (self.span.line_count or 0) * layout.width <= len(scan.data):
            return fast_parser.parse_rows(scan, layout, columns)
        field_count = int(text.row_measurements[FIELD_COUNT].to_numpy().max())
        if not 1 < field_count < len(layout.names):
            return fast_parser.parse_rows(scan, layout, columns)
        present = replace(layout, names=layout.names[:field_count], width=field_count)
        if (frame := fast_parser.parse_rows(scan, present, columns)) is None:
            return None
        nulls = pl.Series(dtype=pl.String).clear(frame.height)
        return frame.hstack([nulls.alias(name) for name in layout.names[field_count:]])

    def _build_batch(self, frame: pl.DataFrame, text: ScannedText, verbatim: Set[str]) -> RawBatch:
        scan, data, dialect = text.scan, text.data, text.scan.dialect
        line_count = frame.height if scan.quoted is None else scan.line_feed_count
        is_simple = scan.is_simple_text()
        is_padded, has_empty_field = scan.find_padded_and_empty_fields()
        if is_padded or has_empty_field or not is_simple:
            frame = _normalize_text(frame, self.layout.trim, verbatim, is_simple, is_padded)
        return RawBatch(
            frame,
            line_count,
            True,
            locate_rows=lambda: fallback_parser.locate_rows(data.decode(), dialect),
        )

    def _parse_fallback(
        self, text: str, layout: CsvLayout, verbatim: Set[str] = frozenset()
    ) -> tuple[RawBatch, pl.DataFrame]:
        """Return the batch, and the row descriptions of `fallback_parser.parse_rows`."""
        frame, rows, messages = fallback_parser.parse_rows(
            text, layout, self.file_name, self.options.max_columns
        )
        batch = RawBatch(
            _normalize_text(frame, layout.trim, verbatim),
            count_lines(text),
            True,
            messages=messages,
        )
        batch.locate_rows = lambda: rows.select(RAW, LINE)
        batch.problems = rows[PROBLEM] if rows[PROBLEM].null_count() < len(rows) else None
        return batch, rows

    def _build_validator(
        self,
        batch: RawBatch,
        data: bytes,
        layout: CsvLayout,
        get_profile: Callable[[], RowProfile],
        measure_rows: Callable[[], pl.DataFrame],
    ) -> RowValidator:
        preceding = self.span.preceding
        return RowValidator(batch, data, preceding, layout, self.options, get_profile, measure_rows)

    def _parse_until_invalid_byte(
        self, data: bytes, position: int, layout: CsvLayout, get_profile: Callable[[], RowProfile]
    ) -> RawBatch:
        """Return the rows before the undecodable byte at `position`, and a fatal problem."""
        valid_text = data[
            : find_rows_end(data[:position] + b" ", False, self.layout.dialect)
        ].decode()
        batch, rows = self._parse_fallback(text := valid_text + "\ufffd\n", layout)
        measure_rows = partial(rows.select, FIELD_COUNT, LINE)
        validator = self._build_validator(batch, text.encode(), layout, get_profile, measure_rows)
        validator.validate(may_be_short=True, is_unterminated=False, keeps_null_rows=False)
        assert batch.frame is not None
        assert batch.locate_rows is not None
        last_index, locations = batch.frame.height - 1, batch.locate_rows()
        line = count_lines(data[:position].decode()) + 1
        locations = locations.with_columns(locations[LINE].scatter(last_index, line))
        message = Message(build_encoding_message(self.encoding))
        fatal = (
            pl.Series(dtype=pl.String).clear(last_index + 1)
            if batch.fatal_problems is None
            else batch.fatal_problems
        )
        return replace(
            batch,
            frame=batch.frame.head(last_index).vstack(batch.frame.head(1).shift(1)),
            line_count=byte_scan.count_byte(data, 10),
            fatal_problems=fatal.scatter(last_index, str(message)),
            locate_rows=lambda: locations,
            line_events=[],
            messages=[*batch.messages, message],
        )

    def _offset_line_numbers(self, batch: RawBatch) -> RawBatch:
        """Add the footer's events, and offset line numbers by the lines above the table."""
        batch.line_events += [_shift_note(note, batch.line_count) for note in self.footer]
        batch.line_events = [
            _shift_note(note, self.leading_line_count) for note in batch.line_events
        ]
        batch.line_count += self.leading_line_count
        if locate := batch.locate_rows:
            without_line_end = pl.col(RAW).str.strip_chars_end("\r\n")
            batch.locate_rows = lambda: locate().select(
                without_line_end, pl.col(LINE) + self.leading_line_count
            )
        return batch


@frozen_dataclass
class ParsedCsvSplit:
    """A whole file that was already parsed as the sample."""

    split: CsvSplit
    batch: RawBatch

    @property
    def size(self) -> int:
        return self.split.size

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        assert self.batch.frame is not None
        layout = self.split.layout
        if fast_parser.has_same_types(
            self.batch.frame, layout, columns
        ) and not _get_verbatim_columns(layout, columns):
            return replace(self.batch, frame=self.batch.frame.clone())
        return self.split.load(columns)

    @override
    def __reduce__(self) -> tuple[Callable[[CsvSplit], CsvSplit], tuple[CsvSplit]]:
        """Pickle only the unparsed split, which the worker parses."""
        return copy, (self.split,)


def _get_verbatim_columns(layout: CsvLayout, columns: Mapping[str, ColumnReadSpec]) -> Set[str]:
    """Return the columns in which `""` is an empty string. In a lone column it is a null."""
    if layout.trim or len(layout.names) < 2:
        return frozenset()
    return {name for name in layout.names if name in columns and columns[name].keep_empty}


def _normalize_text(
    frame: pl.DataFrame,
    trim: bool,
    verbatim: Set[str],
    is_composed: bool = False,
    is_padded: bool = True,
) -> pl.DataFrame:
    columns = get_unnamed_series(frame)
    for name, values in columns.items():
        if values.dtype == pl.String and name not in verbatim:
            columns[name] = (
                normalize.trim_strings(values, is_composed, may_have_ascii_padding=is_padded)
                if trim
                else normalize.replace_with_null(values, [""])
            )
    return pl.DataFrame(columns)


def _shift_note(note: LineEvent, line_offset: int) -> LineEvent:
    skipped = note.skipped.relocate(None, line_offset)
    return note._replace(line=note.line + line_offset, skipped=skipped)


def _may_have_short_rows(frame: pl.DataFrame, text: ScannedText, layout: CsvLayout) -> bool:
    """Return False if the last column or the separator count proves every row complete."""
    if layout.min_field_count < 2 or not frame.to_series(layout.min_field_count - 1).has_nulls():
        return False
    return text.scan.count_separators() != frame.height * (layout.width - 1)
