"""Open the table in a text file or sheet: select it among several, and choose its parser."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from fastprep.errors import DataError
from fastprep.io.read.content import TextContent
from fastprep.io.read.csv.file import DelimitedFile, open_delimited_file
from fastprep.io.read.csv.grammar import Dialect, count_lines
from fastprep.io.read.csv.sniff import encode_text, infer_dialect
from fastprep.io.read.csv.tables import TableBlock, find_tables, make_multiple_tables_error
from fastprep.io.read.fragment import Fragment
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema
from fastprep.io.skipped_lines import SkippedLines
from fastprep.messages import Option
lazy from fastprep.io.read.aligned.file import open_aligned_file

_PROBE_BYTES, _PROBE_LINES = 4096, 20
_HEAD_BYTES = 1 << 17
_TABLE_SEARCH_BYTES = 1 << 24
_UNSPACED_SEPARATOR = re.compile(rb"[,;|]\S|\t")
_TWO_TOKENS = re.compile(rb"(?m)(?:^|\r) *[^#\s]\S* +\S")


def open_text_table(
    content: TextContent,
    options: ReadOptions,
    file_format: str | None,
    read_schema: ReadSchema | None,
    previous: Fragment | None,
) -> DelimitedFile | None:
    """Return None for a file without content. `file_format` is None unless it was named."""
    is_tsv, skipped_below = file_format == "tsv", SkippedLines()
    if options.table_number:
        content, options, skipped_below = _select_table(content, options, is_tsv)
    fragment: DelimitedFile | None = None
    is_sheet = content.data is not None
    if not is_sheet and (
        options.is_aligned or _may_be_aligned(content, options, read_schema, previous)
    ):
        head = _read_whole_lines(content, _HEAD_BYTES, options)
        if options.is_aligned or _TWO_TOKENS.search(head):
            is_csv = file_format is not None
            fragment = open_aligned_file(content, head, options, is_csv, read_schema, previous)
        is_delimited = _UNSPACED_SEPARATOR.search(head) is not None
        if (fragment or not is_delimited) and not (options.table_number or options.footer):
            text, tables = _find_aligned_tables(head.decode(errors="replace"), options)
            if len(tables) > 1:
                raise make_multiple_tables_error(content.name, text, tables)
    if fragment is None:
        if options.is_aligned and not is_sheet:
            options = options.model_copy(update={"separator": "\x1f"})
        fragment = open_delimited_file(content, options, is_tsv, read_schema, previous)
    if fragment and skipped_below.count:
        fragment.skipped_lines += skipped_below
    return fragment


def _may_be_aligned(
    content: TextContent,
    options: ReadOptions,
    read_schema: ReadSchema | None,
    previous: Fragment | None,
) -> bool:
    if options.separator or (options.names and len(options.names) == 1):
        return False
    if read_schema and len(read_schema.columns) == 1:
        return False
    if isinstance(previous, DelimitedFile) and len(previous.layout.names) == 1:
        return False
    return not _starts_as_delimited(content.read_prefix(_PROBE_BYTES))


def _starts_as_delimited(probe: bytes) -> bool:
    """A fast test that most files pass: the first line's separator is in most other lines."""
    lines = probe.splitlines()[:_PROBE_LINES]
    if not lines or not (match := _UNSPACED_SEPARATOR.search(lines[0])) or probe.startswith(b"#"):
        return False
    return sum(match[0][:1] in line for line in lines) * 3 > len(lines) * 2


def _read_whole_lines(content: TextContent, length: int, options: ReadOptions) -> bytes:
    """Return about `length` bytes, or more if those lack a few lines after `skip`."""
    while len(head := content.read_prefix(length + 1)) > length:
        line_count = head.count(b"\n") or head.count(b"\r")
        if line_count > (options.skip or 0) + 3 or length > min(options.max_line_bytes, 1 << 24):
            return head[: max(head.rfind(b"\n"), head.rfind(b"\r", 0, -1)) + 1]
        length *= 4
    return head


def _find_aligned_tables(text: str, options: ReadOptions) -> tuple[str, list[TableBlock]]:
    """Return `text` with a tab in each gap, which keeps its offsets, and the tables in it."""
    text = re.sub(r"(?<=\S) (?= +\S)", "\t", text) + "\n"
    dialect = Dialect("\t", "")
    _, start = infer_dialect(text, options.model_copy(update={"separator": "\t"}), True, None)
    return text, find_tables(text, dialect, start)


def _select_table(
    content: TextContent, options: ReadOptions, is_tsv: bool
) -> tuple[TextContent, ReadOptions, SkippedLines]:
    """Return content that ends with table `table_number`, and options that skip to its start."""
    head = _read_whole_lines(content, _TABLE_SEARCH_BYTES, options)
    text, tables = head.decode(errors="surrogateescape"), []
    if not options.is_aligned:
        dialect, start = infer_dialect(text + "\n", options, is_tsv, None)
        tables = find_tables(text + "\n", dialect, start)
    if not tables and (options.is_aligned or not options.separator):
        tables = _find_aligned_tables(text, options)[1]
    table_number, table_count = options.table_number or 1, max(len(tables), 1)
    if table_number > table_count:
        raise DataError(
            t"{Option('table_number', table_number)} is out of range: the number of tables in "
            t"{content.name} is {table_count}. Set {Option('skip')} to start at a given line.",
            code="table_not_found",
        )
    if table_count == 1:
        return content, options, SkippedLines()
    header_start = tables[table_number - 1].header.start
    options = options.model_copy(update={"skip": count_lines(text[:header_start])})
    if table_number == table_count:
        return content, options, SkippedLines()
    kept_text = text[: tables[table_number].block_start]
    length = len(encode_text(kept_text))
    skipped = SkippedLines.from_bytes(head[length:], count_lines(kept_text) + 1, "footnote")
    skipped = replace(skipped, count=skipped.count + _count_lines_after(content, len(head)))
    return content.add_filter(partial(_truncate_blocks, length=length)), options, skipped


def _count_lines_after(content: TextContent, offset: int) -> int:
    line_count, last_byte = 0, b"\n"
    for block in content.iter_blocks():
        if remainder := block[offset:]:
            line_count, last_byte = line_count + remainder.count(b"\n"), remainder[-1:]
        offset = max(offset - len(block), 0)
    return line_count + (last_byte != b"\n")


def _truncate_blocks(blocks: Iterator[bytes], name: str, length: int) -> Iterator[bytes]:
    for block in blocks:
        yield block[:length]
        if (length := length - len(block)) <= 0:
            return
