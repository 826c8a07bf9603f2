"""Read aligned text as delimited text, through a filter that inserts separators."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import override

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError
from fastprep.io.read.aligned.inference import (
    AlignedTable,
    RequestedKind,
    infer_table,
)
from fastprep.io.read.aligned.layout import SEPARATOR, AlignedLayout, SeparatorInserter
from fastprep.io.read.aligned.lines import SampledLine, uncomment_line
from fastprep.io.read.content import BOM, TextContent
from fastprep.io.read.csv.fields import is_value
from fastprep.io.read.csv.file import DelimitedFile, open_delimited_file
from fastprep.io.read.csv.sniff import make_title_notice, preview_line
from fastprep.io.read.csv.titles import count_matching_names
from fastprep.io.read.fragment import ColumnReadSpec, Fragment, RawBatch, Split
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema
from fastprep.io.skipped_lines import SkippedLines
from fastprep.io.source import RAW
from fastprep.messages import Message, Option

_SAMPLE_LINE_COUNT = 1000


class AlignedFile(DelimitedFile):
    def __init__(self, converted: DelimitedFile, layout: AlignedLayout) -> None:
        super().__init__(
            converted.content, converted.layout, converted.options, converted.header_bytes
        )
        self.aligned_layout, self.frozen_layout = layout, layout.to_json()
        self.separator = "\t"  # Like tabs, spaces imply neither decimal separator.
        self.skipped_lines = _restore_text(self.skipped_lines)

    @override
    def iter_splits(self, size: int, exact: bool) -> Iterator[AlignedSplit]:
        return (
            AlignedSplit(split, self.aligned_layout) for split in super().iter_splits(size, exact)
        )


@frozen_dataclass
class AlignedSplit:
    """A split of converted lines that reports their original text."""

    converted: Split
    layout: AlignedLayout

    @property
    def size(self) -> int:
        return self.converted.size

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        batch = replace(self.converted.load(columns))
        if locate := batch.locate_rows:
            original_text = pl.col(RAW).str.replace_all(SEPARATOR, "", literal=True)
            batch.locate_rows = lambda: locate().with_columns(original_text)
        batch.line_events = [
            note._replace(skipped=_restore_text(note.skipped)) for note in batch.line_events
        ]
        if batch.problems is not None:
            message = describe_bad_line(self.layout)
            problem = pl.when(batch.problems.is_not_null()).then(pl.lit(str(message)))
            batch.problems, batch.messages = (
                pl.select(problem).to_series(),
                [*batch.messages, message],
            )
        return batch


def _restore_text(skipped: SkippedLines) -> SkippedLines:
    examples = (
        replace(example, text=example.text and example.text.replace(SEPARATOR, ""))
        for example in skipped.examples
    )
    return replace(skipped, examples=tuple(examples))


def open_aligned_file(
    content: TextContent,
    head: bytes,
    options: ReadOptions,
    is_csv: bool,
    read_schema: ReadSchema | None,
    previous: Fragment | None,
) -> AlignedFile | None:
    """Return None if the content, whose first whole lines are `head`, is not aligned text."""
    skip_count = options.skip or 0
    raw_lines = head.removeprefix(BOM).splitlines(keepends=True)[: skip_count + _SAMPLE_LINE_COUNT]
    texts = [line.rstrip(b"\r\n").decode(errors="replace") for line in raw_lines[skip_count:]]
    if isinstance(previous, AlignedFile) and not read_schema:
        read_schema = replace(
            ReadSchema.from_names(previous.layout.names),
            has_header=previous.has_header,
            layout=previous.frozen_layout,
        )
    if not any(map(str.strip, texts)):
        return None
    if (table := _find_table(content.name, texts, options, is_csv, read_schema)) is None:
        return None
    layout, start_index = table.layout, skip_count + table.start_index
    quote = options.quote if layout.kind == "whitespace" else ""
    # The first line is converted here, as it may be a comment or omit a name.
    first_line = _convert_first_line(texts[table.start_index], layout, quote)
    titles = (BOM if head.startswith(BOM) else b"") + b"".join(raw_lines[:start_index])
    if "\ufffd" in first_line:
        prefix_length, prefix = len(titles), titles
    else:
        prefix_length = len(titles) + len(raw_lines[start_index])
        prefix = titles + first_line.encode() + b"\n"
    converter = SeparatorInserter(layout, quote, prefix_length, prefix, options.max_line_bytes)
    overrides = {"separator": SEPARATOR, "quote": quote, "escape": None, "trim": True}
    options = options.model_copy(update=overrides | {"skip": start_index})
    converted = open_delimited_file(
        content.add_filter(converter), options, False, read_schema, None
    )
    if converted is None:
        return None
    fragment = AlignedFile(converted, layout)
    if table.start_index:
        previews = [preview_line(text) for text in texts[: table.start_index] if text.strip()]
        fragment.notices = [
            make_title_notice(content.name, table.start_index, previews),
            *fragment.notices,
        ]
    return fragment


def describe_bad_line(layout: AlignedLayout) -> Message:
    field_count = layout.field_count
    cause = {
        "whitespace": t"does not have {field_count} fields separated by whitespace",
        "aligned": t"is not aligned with the {field_count} columns of the table",
        "fixed": t"is longer than the sum of {Option('widths')}",
    }[layout.kind]
    return Message(
        t"The line {cause}. Correct it, or set {Option('widths')} to the width of each column.",
        code="misaligned_line",
    )


def _find_table(
    file: str, texts: list[str], options: ReadOptions, is_csv: bool, read_schema: ReadSchema | None
) -> AlignedTable | None:
    starts_at_top = options.skip is not None
    if isinstance(options.widths, tuple):
        layout = AlignedLayout("fixed", len(options.widths), tuple(accumulate(options.widths)))
        return AlignedTable(layout, 0 if starts_at_top else _count_fixed_titles(texts, layout))
    requested_kind: RequestedKind = (
        "aligned" if options.widths else "whitespace" if options.separator else None
    )
    if (
        read_schema
        and read_schema.layout
        and (table := _match_known_layout(texts, options, read_schema))
    ):
        return table
    is_csv = is_csv and not (read_schema and len(read_schema.columns) > 1) and not options.names
    table = infer_table(texts, options.quote, requested_kind, is_csv, starts_at_top)
    if table is None and requested_kind == "aligned":
        raise DataError(
            t"{file} has no columns that are aligned by spaces. Set {Option('widths')} to the "
            t"width of each column, or set {Option('separator', 'whitespace')}.",
            code="no_aligned_columns",
        )
    return table


def _match_known_layout(
    texts: list[str], options: ReadOptions, read_schema: ReadSchema
) -> AlignedTable | None:
    """Return the table if the sample fits the layout of the fit or of the previous file."""
    layout = AlignedLayout.from_json(read_schema.layout or {})
    rows = layout.split_lines(list(map(uncomment_line, texts)), options.quote)
    for index, (text, fields) in enumerate(zip(texts, rows, strict=True)):
        if read_schema.has_header:
            is_first = count_matching_names(fields, read_schema) == len(read_schema.columns)
        else:
            is_first = len(fields) > 1 and any(map(is_value, fields)) and text.lstrip()[0] != "#"
        if is_first:
            body = [row for row in rows[index:] if any(row)]
            fit_count = sum(len(row) == layout.field_count for row in body)
            fits = fit_count >= 0.9 * len(body) or not read_schema.has_header
            is_later = not read_schema.has_header and any(len(row) > 1 for row in rows[:index])
            is_later = is_later and not all(t.lstrip().startswith("#") for t in texts[:index])
            return AlignedTable(layout, index) if fits and not is_later else None
    return None


def _count_fixed_titles(texts: list[str], layout: AlignedLayout) -> int:
    """Count the leading lines that cannot be records, for given `widths`."""
    rows = layout.split_lines(texts, "")
    data_indices = (
        index
        for index, fields in enumerate(rows)
        if len(fields) > 1 and any(map(is_value, fields)) and not texts[index].startswith("#")
    )
    title_count = 0
    above_data = texts[: next(data_indices, 0)]
    aligned_rows = replace(layout, kind="aligned").split_lines(above_data, "")
    is_names_row = [len(fields) > 1 and all(fields[:-1]) for fields in aligned_rows]
    for index, text in enumerate(above_data):
        if is_names_row[index] and not text.startswith("#"):
            return index
        if text.startswith("#") or len(rows[index]) == 1:
            title_count = index + 1
    return title_count


def _convert_first_line(text: str, layout: AlignedLayout, quote: str) -> str:
    if layout.kind != "fixed":
        text = uncomment_line(text)
    if layout.kind == "whitespace":
        tokens = SampledLine(0, text, quote).tokens
        if len(tokens) == layout.field_count - 1 and not layout.offsets:
            return SEPARATOR.join(["", *tokens])
        if len(tokens) != layout.field_count and layout.offsets:
            layout = replace(layout, kind="aligned")
    converted: str = layout.convert_lines(pl.Series([text]), quote).item()
    return converted
