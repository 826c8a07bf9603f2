"""A delimited text file as a `Fragment`: its sample, its footer and its splits."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import override

import polars as pl

from fastprep.errors import DataError
from fastprep.io.read.content import TextContent, build_encoding_message, find_invalid_byte
from fastprep.io.read.csv import limits, sample_types
from fastprep.io.read.csv.boundaries import find_rows_end, guess_rows_end
from fastprep.io.read.csv.footer import Footer, FooterFinder, get_tail_size
from fastprep.io.read.csv.grammar import count_lines
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.io.read.csv.row_profile import RowProfile, get_sample_size, infer_row_profile
from fastprep.io.read.csv.sniff import sniff_layout
from fastprep.io.read.csv.split import MIN_FIELD_BYTES, CsvSplit, ParsedCsvSplit
from fastprep.io.read.csv.validation import trim_context
from fastprep.io.read.deferred_split import DeferredSplit
from fastprep.io.read.fragment import Fragment, Split
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema
from fastprep.io.read.row_splitter import ByteRange, RowSplitter, build_line_too_long_error
from fastprep.messages import Option
from fastprep.parsing.evidence import TypeEvidence

_HEAD_BYTES = 1 << 17
_MAX_HEAD_BYTES = 1 << 21
_MIN_HEAD_LINES = 30
_SCAN_BYTES = 1 << 20
"""The span size for summing the columns above a totals row, and a sample's value limit."""


class DelimitedFile(Fragment):
    """One delimited text file whose `layout` has been inferred."""

    def __init__(
        self, content: TextContent, layout: CsvLayout, options: ReadOptions, header_bytes: bytes
    ) -> None:
        if content.data is not None:  # Generated from a workbook, so its quotes are as in RFC 4180.
            options = options.model_copy(update={"escape": layout.dialect.quote})
        self.content, self.layout, self.options = content, layout, options
        self.header_bytes = header_bytes
        """The bytes of the title and header lines."""
        self.file, self.name = content.file, content.name
        self.types = dict.fromkeys(layout.names)
        self.unnamed_columns, self.separator = layout.unnamed, layout.dialect.separator
        self.has_header = layout.header is not None
        self.notices = list(layout.notices)
        self.skipped_lines = layout.skipped_lines
        size_bytes = content.file.size if content.is_plain else content.data and len(content.data)
        self.size = size_bytes + size_bytes // 2 if isinstance(size_bytes, int) else None
        self.is_sequential = self.size is None
        self._needs_exact_splits = False
        """Whether the sample has no whole row, or lines too short to size a span by bytes."""
        self._has_multiline_rows = False
        self._parsed: ParsedCsvSplit | None = None
        self._footer: Footer | None = None
        content.release_prefix()

    @override
    def read_sample(self) -> tuple[pl.DataFrame, bool]:
        return self.read_typed_sample((), cache_result=False)[:2]

    def read_typed_sample(
        self, parsable: Collection[str], cache_result: bool
    ) -> tuple[pl.DataFrame, bool, dict[str, TypeEvidence]]:
        """Return the sample, whether it is the whole file, and evidence for its typed columns.

        Only `parsable` columns may be typed. With `keep`, a sample that is the whole file is
        cached, so that it is parsed only once.
        """
        body, is_complete = self._read_first_rows()
        footer = self._find_footer_in_body(body) if is_complete else Footer()
        body = body[: len(body) - footer.length]
        size_bytes, line_count = limits.limit_lines(
            body, len(body), self.layout, max(len(body), _SCAN_BYTES // 4)
        )
        is_sparse = size_bytes < len(body)
        body, is_complete = body[:size_bytes], is_complete and not is_sparse
        sampled_columns = sample_types.infer_sample_types(body, self.layout, parsable)
        split = self._build_split(ByteRange(None, 0, size_bytes, body, line_count=line_count))
        split = replace(split, leading_line_count=self.layout.start_line_count, footer=footer.notes)
        batch = split.load({name: sampled.column for name, sampled in sampled_columns.items()})
        assert batch.frame is not None
        skipped_count = sum(
            note.count for note in batch.line_events if note.kind in ("empty", "repeated_header")
        )
        body_line_count = batch.line_count - split.leading_line_count
        self._has_multiline_rows = body_line_count > batch.frame.height + skipped_count
        has_short_lines = body_line_count * len(self.layout.names) > len(body)
        self._needs_exact_splits = (
            is_sparse or not body or (self._has_multiline_rows and has_short_lines)
        )
        is_complete = is_complete and batch.fatal_problems is None
        if (
            cache_result
            and is_complete
            and 0 < len(body) <= min(_HEAD_BYTES, self.options.max_line_bytes)
        ):
            self._parsed = ParsedCsvSplit(split, batch)
        evidence = {
            series.name: sampled_columns[series.name].collect_evidence(series)
            for series in batch.frame.get_columns()
            if not isinstance(series.dtype, pl.String)
        }
        return batch.frame, is_complete, evidence

    def _read_first_rows(self) -> tuple[bytes, bool]:
        head, is_complete = _read_head(self.content, self.options, self.layout)
        body = head[self.layout.start :]
        if not is_complete:
            body = body[: find_rows_end(body, False, self.layout.dialect)]
        return body, is_complete

    def _build_split(self, span: ByteRange) -> CsvSplit:
        if span.preceding:
            span = replace(span, preceding=trim_context(span.preceding, self.layout.dialect))
        return CsvSplit(span, self.layout, self.options, self.content.name, self.content.encoding)

    @property
    def _tail_bytes(self) -> int:
        return get_tail_size(self.layout, self.options.footer)

    def _find_footer(self, tail: bytes, is_whole_body: bool) -> Footer:
        """Find and cache the footer. Confirming a totals row takes a pass over the file."""
        if self._footer is None:
            finder = FooterFinder(self.layout, self._infer_profile, self._scan_rows)
            self._footer = finder.find_footer(tail, is_whole_body, self.options.footer)
        return self._footer

    def _find_footer_in_body(self, body: bytes) -> Footer:
        return self._find_footer(body[-self._tail_bytes :], len(body) <= self._tail_bytes)

    def _read_body_start(self, size_bytes: int) -> bytes:
        return self.content.read_prefix(self.layout.start + size_bytes)[self.layout.start :]

    def _infer_profile(self) -> RowProfile:
        """Return the row profile of the body, including any footer."""
        return infer_row_profile(self._read_body_start(get_sample_size(self.layout)), self.layout)

    def _get_profile_sample(self) -> ByteRange:
        """Return the bytes that a split of the whole body would infer its row profile from."""
        size, start = get_sample_size(self.layout), self.layout.start
        if self.content.is_plain and self._footer:
            return ByteRange(
                self.content.file,
                start,
                min(size, self.content.file.size - self._footer.length - start),
            )
        body = self._read_body_start(size + self._tail_bytes + 1)
        if len(body) <= size + self._tail_bytes:
            body = body[: len(body) - self._find_footer_in_body(body).length]
        return ByteRange.from_bytes(body[:size])

    def _scan_rows(self, footer_length: int) -> Iterator[pl.DataFrame]:
        """Yield all rows as text, excluding the last `footer_length` bytes."""
        splitter = self._build_splitter(
            _SCAN_BYTES, False, lambda tail, _: len(tail) - footer_length
        )
        options = self.options.model_copy(update={"short_lines": "pad"})
        sample = ByteRange.from_bytes(self._read_body_start(get_sample_size(self.layout)))
        for span, _ in splitter.iter_ranges(self.layout.start, _SCAN_BYTES):
            split = replace(self._build_split(span), options=options, profile_sample=sample)
            batch = split.load({})
            assert batch.frame is not None
            yield (
                batch.frame
                if batch.problems is None
                else batch.frame.filter(batch.problems.is_null())
            )

    def _build_splitter(
        self, size: int, is_speculative: bool, find_table_end: Callable[[bytes, bool], int]
    ) -> RowSplitter:
        layout, options = self.layout, self.options
        guess = partial(
            guess_rows_end, dialect=layout.dialect, has_multiline_rows=self._has_multiline_rows
        )
        return RowSplitter(
            self.content,
            partial(find_rows_end, dialect=layout.dialect),
            options.max_line_bytes,
            guess if is_speculative else None,
            self._tail_bytes,
            find_table_end,
            partial(limits.limit_lines, layout=layout, max_values=size // MIN_FIELD_BYTES),
            partial(limits.validate_field_count, self.content.name, layout.dialect, options),
        )

    @override
    def iter_splits(self, size: int, exact: bool) -> Iterator[Split]:
        if self._parsed and self._parsed.size <= size:
            yield self._parsed
            return
        is_speculative, span_size = not (exact or self._needs_exact_splits), max(size * 2 // 3, 1)
        decoded_bytes = self.content.estimate_decompressed_bytes() if is_speculative else None
        if decoded_bytes is not None and self.layout.start < decoded_bytes <= span_size:
            yield DeferredSplit(partial(self.iter_splits, size, True), decoded_bytes * 3 // 2)
            return

        def find_table_end(tail: bytes, is_whole_body: bool) -> int:
            return len(tail) - self._find_footer(tail, is_whole_body).length

        splitter = self._build_splitter(span_size, is_speculative, find_table_end)
        leading_line_count, sample = self.layout.start_line_count, None
        for span, is_last in splitter.iter_ranges(self.layout.start, span_size):
            notes = self._footer.notes if is_last and self._footer else ()
            is_whole = is_last and span.start == self.layout.start
            if not is_whole and sample is None:
                sample = self._get_profile_sample()
            if span.length or notes:
                yield replace(
                    self._build_split(span),
                    leading_line_count=leading_line_count,
                    has_speculative_end=is_speculative and not is_last and span.file is not None,
                    footer=notes,
                    is_whole_file=is_whole,
                    profile_sample=sample,
                )
            leading_line_count = 0


def _read_head(
    content: TextContent, options: ReadOptions, layout: CsvLayout | None = None
) -> tuple[bytes, bool]:
    """Return a prefix that holds the first rows, and whether it is the whole file."""
    start, skip = (layout.start, 0) if layout else (0, options.skip or 0)
    size_bytes = start + _HEAD_BYTES
    while True:
        head = content.read_prefix(size_bytes + 1)
        if not layout and (end := limits.find_sniffable_end(head, content.name, options)):
            return head[:end], False
        if len(head) <= size_bytes:
            return head, True
        line_count = (head.count(b"\n", start) or head.count(b"\r", start)) - skip
        has_enough_lines = line_count >= (_MIN_HEAD_LINES if size_bytes < _MAX_HEAD_BYTES else 3)
        if has_enough_lines and not (
            layout and size_bytes < _MAX_HEAD_BYTES and _ends_in_long_field(head, layout)
        ):
            return head, False
        if layout:
            last_row = head[start + find_rows_end(head[start:], False, layout.dialect) :]
            limits.validate_field_count(content.name, layout.dialect, options, last_row)
        if size_bytes > options.max_line_bytes:
            if line_count + skip:
                return head, False
            raise build_line_too_long_error(content.name, options.max_line_bytes)
        size_bytes = min(size_bytes * 4, options.max_line_bytes + 1)


def _ends_in_long_field(head: bytes, layout: CsvLayout) -> bool:
    body = head[layout.start :]
    return find_rows_end(body, False, layout.dialect) * 2 < len(body)


def open_delimited_file(
    content: TextContent,
    options: ReadOptions,
    is_tsv: bool,
    read_schema: ReadSchema | None,
    previous: Fragment | None,
) -> DelimitedFile | None:
    """Open delimited text, reusing the layout of `previous` if its header is identical.

    Return None for an empty file.
    """
    if (
        isinstance(previous, DelimitedFile)
        and previous.has_header
        and previous.layout.min_field_count > 1
    ):
        header_bytes = previous.header_bytes
        is_single_line = header_bytes.endswith(b"\n") and previous.layout.start_line_count == 1
        if is_single_line and content.read_prefix(len(header_bytes)) == header_bytes:
            return DelimitedFile(
                content, replace(previous.layout, notices=()), options, header_bytes
            )
        read_schema = read_schema or ReadSchema.from_names(previous.layout.names)
    elif isinstance(previous, DelimitedFile) and not previous.has_header:
        read_schema = read_schema or replace(
            ReadSchema.from_names(previous.layout.names), has_header=False
        )
    head, is_complete = _read_head(content, options)
    layout = _sniff_head(content, head, is_complete, options, is_tsv, read_schema)
    if layout and not is_complete and _ends_in_long_field(head, layout):
        # The lines within that field were mistaken for rows.
        head, is_complete = _read_head(content, options, layout)
        layout = _sniff_head(content, head, is_complete, options, is_tsv, read_schema)
    return DelimitedFile(content, layout, options, head[: layout.start]) if layout else None


def _sniff_head(
    content: TextContent,
    head: bytes,
    is_complete: bool,
    options: ReadOptions,
    is_tsv: bool,
    read_schema: ReadSchema | None,
) -> CsvLayout | None:
    if not is_complete:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r", 0, -1)) + 1]
    text, invalid_offset = head.decode(errors="surrogateescape"), find_invalid_byte(head)
    if invalid_offset is not None and b"\0" in head[:64]:
        raise _build_encoding_error(content, head, invalid_offset)
    if not text.endswith(("\n", "\r")):
        text += "\n"
    layout = sniff_layout(text, content.name, options, is_tsv, read_schema)
    if invalid_offset is not None and (layout is None or invalid_offset < layout.start):
        raise _build_encoding_error(content, head, invalid_offset)
    if layout is None and not is_complete:
        raise DataError(
            t"{content.name} starts with only empty lines. Set {Option('skip')} to their number.",
            code="empty_head",
        )
    return layout


def _build_encoding_error(content: TextContent, head: bytes, position: int) -> DataError:
    line = count_lines(head[:position].decode()) + 1
    return DataError(
        t"{content.name}, line {line}: {build_encoding_message(content.encoding)}",
        code="invalid_encoding",
    )
