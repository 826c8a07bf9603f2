"""Opens a path, a list of paths, a pipe or an in-memory table as a `TableSource`."""

import io
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, override

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError, UsageError
from fastprep.io.filesystem.discovery import create_no_inputs_error, find_files
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.files import InputFile
from fastprep.io.filesystem.object_store import StorageOptions
from fastprep.io.formats import infer_format
from fastprep.io.interop.results import is_arrow_dataset, is_stream
from fastprep.io.read.content import BOM, TextContent
from fastprep.io.read.fragment import Fragment, Split
from fastprep.io.read.frames import create_frame_fragment
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema
from fastprep.io.read.rejects import prepare_rejects_inputs
from fastprep.io.read.schema_inference import SchemaInference
from fastprep.io.read.source import TableSource
from fastprep.io.read.source_columns import SourceColumns
from fastprep.io.rejected_files import RejectedFile
from fastprep.messages import Message, Option
from fastprep.parsing.hints import ColumnHints, HintLookup
lazy from fastprep.io.read.batches import ArrowDatasetFragment, spool_stream
lazy from fastprep.io.read.excel.workbook import open_sheet
lazy from fastprep.io.read.ipc import IpcFile
lazy from fastprep.io.read.json.envelope import extract_records
lazy from fastprep.io.read.json.lines import JsonFile
lazy from fastprep.io.read.parquet.file import ParquetFile
lazy from fastprep.io.read.text_table import open_text_table

_FORMAT_BY_MAGIC = {
    b"PAR1": "parquet",
    b"ARROW1": "ipc",
    b"\xff\xff\xff\xff": "ipc",
    b"PK\x03\x04": "excel",
    b"\xd0\xcf\x11\xe0": "excel",
}


_HTML_PREFIXES = (b"<!doctype html", b"<html")


@frozen_dataclass
class FileSelection:
    """The subset of the input files to open, and the record of those left out as damaged."""

    names: Collection[str]
    rejected_files: Sequence[RejectedFile] = ()


def open_source(
    data: Any,
    options: ReadOptions,
    *,
    frozen: dict[str, Any] | None = None,
    optional: Collection[str] = (),
    as_text: Collection[str] = (),
    keep_rejects_columns: bool = False,
    hints: HintLookup = ColumnHints,
    selection: FileSelection | None = None,
    skips_repeats: bool = False,
    scratch: Callable[[], Path],
    storage_options: dict[str, Any] | None = None,
) -> TableSource:
    """Open `data`, and infer from a sample the types that `options` and `frozen` do not set.

    `frozen` is the result of `Source.freeze`; the input may lack its columns in `optional`.
    Columns in `as_text` are left unparsed. `scratch` returns the directory for a pipe's copy.
    `skips_repeats` opens a file once if several paths match it. A list may contain open fragments.
    """
    fitted_schema = None if frozen is None else ReadSchema.from_json(frozen)
    paths = data if isinstance(data, list | tuple) else [data]

    def build_source(fragments: list[Fragment]) -> TableSource:
        resolved_options = (
            options
            if keep_rejects_columns
            else prepare_rejects_inputs(fragments, options, fitted_schema)
        )
        _add_source_column(fragments, options.source_column)
        rejected_files = selection.rejected_files if selection else ()
        columns = SourceColumns(
            fragments, resolved_options, fitted_schema, optional, as_text, hints, rejected_files
        )
        return TableSource(SchemaInference(columns))

    if not all(isinstance(path, str | os.PathLike | io.IOBase | Fragment) for path in paths):
        return build_source([_open_table(data, scratch)])
    if not paths and fitted_schema:  # An empty page of records.
        dtypes = {name: spec.column_format.dtype for name, spec in fitted_schema.columns.items()}
        return build_source([create_frame_fragment(pl.DataFrame(schema=dtypes))])
    if not paths:
        raise create_no_inputs_error()
    fragments: list[Fragment] = []
    skipped_names: set[str] = set()
    for path in paths:
        if isinstance(path, Fragment):
            fragments.append(path)
            continue
        stream_name = _get_stream_name(path)
        location = path if stream_name is None else _copy_stream(path, scratch)
        for file in find_files(location, storage_options):
            name = stream_name or file.path
            if name not in skipped_names and (selection is None or name in selection.names):
                if skips_repeats:
                    skipped_names.add(name)
                previous = fragments[-1] if fragments else None
                fragments.append(_open_fragment(file, name, options, fitted_schema, previous))
    if all(isinstance(fragment, EmptyFile) for fragment in fragments):
        raise DataError(
            t"{fragments[0].name} is empty: it has no header and no rows. Check the input.",
            code="empty_input",
            file=fragments[0].name,
        )
    return build_source(fragments)


class EmptyFile(Fragment):
    size = 0

    def __init__(self, file: InputFile, name: str) -> None:
        self.file, self.name, self.types = file, name, {}
        self.notices = [Message(t"{name} is empty.", code="empty_file")]

    @override
    def iter_splits(self, size: int, exact: bool) -> Iterator[Split]:
        return iter(())


def list_files(data: object, storage_options: StorageOptions) -> list[InputFile]:
    """Return the files in `data`, or nothing if any input is a stream or a frame."""
    inputs = data if isinstance(data, list | tuple) else [data]
    paths = [path for path in inputs if isinstance(path, str | os.PathLike)]
    if len(paths) < len(inputs) or any(map(_get_stream_name, paths)):
        return []
    return [file for path in paths for file in find_files(path, storage_options)]


def _open_table(data: object, scratch: Callable[[], Path]) -> Fragment:
    if is_arrow_dataset(data):
        return ArrowDatasetFragment(data)
    return spool_stream(data, scratch) if is_stream(data) else create_frame_fragment(data)


def _add_source_column(fragments: Sequence[Fragment], column: str | None) -> None:
    for fragment in fragments if column else ():
        is_rejects_table = bool(fragment.renames)  # It keeps the file that its rows came from.
        if column in fragment.types and not is_rejects_table:
            raise UsageError(
                t"{fragment.name or 'The input'} already has a column {column!r}. "
                t"Set {Option('source_column')} to another name.",
                code="source_column_exists",
            )
        fragment.source_column = column


def _get_stream_name(path: str | os.PathLike[str] | io.IOBase) -> str | None:
    """Return the name of an input that can be read only once, or None for any other path."""
    if isinstance(path, io.IOBase):
        name = getattr(path, "name", None)
        # A wrapper such as `gzip.open` has the name of a file whose bytes it does not yield.
        is_plain_file = isinstance(path, io.BufferedReader | io.FileIO) and isinstance(name, str)
        return name if is_plain_file else "the file object"
    if path == "-":
        return "standard input"
    try:
        return str(path) if stat.S_ISFIFO(os.stat(path).st_mode) else None
    except OSError, ValueError:  # `find_files` reports the invalid path.
        return None


def _copy_stream(path: Any, scratch: Callable[[], Path]) -> str:
    """Copy a pipe or a binary file object to a temporary file, and return that file's path."""
    if isinstance(path, io.TextIOBase):
        raise UsageError(
            t"The file object is in text mode. Open it with mode 'rb', or pass its path.",
            code="text_file_object",
        )
    with (
        translate_os_errors("copying the input to scratch"),
        tempfile.NamedTemporaryFile(dir=scratch(), prefix="input", delete=False) as copy,
        ExitStack() as stack,
    ):
        if isinstance(path, io.IOBase):
            stream: Any = path
        else:
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        shutil.copyfileobj(stream, copy, 1 << 20)
    return copy.name


def _open_fragment(
    file: InputFile,
    name: str,
    options: ReadOptions,
    fitted_schema: ReadSchema | None,
    previous: Fragment | None,
) -> Fragment:
    """Open `file` in its format. `previous` is the preceding file, whose schema may be reused."""
    extension_format, compression = infer_format(name)
    file_format = options.format or extension_format
    if file_format in (None, "csv", "tsv", "json", "jsonl"):
        content = TextContent.from_file(file, name, compression, options)
        file_format = options.format or _detect_format(content, extension_format)
        _validate_not_html(content)
    if not file.size and file_format == "excel":
        return EmptyFile(file, name)
    if options.names and file_format not in ("csv", "tsv", "excel"):
        raise UsageError(
            t"{Option('names')} is for delimited text and workbooks, and {name} has column "
            t"names of its own. Omit the option, and use the Rename step.",
            code="names_not_supported",
        )
    if file_format == "parquet":
        return ParquetFile(file, name, previous)
    if file_format == "ipc":
        return IpcFile(file, name)
    if file_format in ("json", "jsonl"):
        if options.record_path and file.size:
            content = content.add_filter(partial(extract_records, options.record_path))
        return (
            JsonFile(content, options)
            if file.size or file_format == "jsonl"
            else EmptyFile(file, name)
        )
    if file_format == "excel":
        return open_sheet(file, name, options, fitted_schema, previous) or EmptyFile(file, name)
    named_format = options.format or extension_format
    return open_text_table(content, options, named_format, fitted_schema, previous) or EmptyFile(
        file, name
    )


def _validate_not_html(content: TextContent) -> None:
    if content.read_prefix(4096).removeprefix(BOM).lstrip().lower().startswith(_HTML_PREFIXES):
        raise DataError(
            t"{content.name} is an HTML page, not a table. It may be a server's error page: "
            t"download it again, or remove it from the input.",
            code="html_page",
            file=content.name,
        )


def _detect_format(content: TextContent, extension_format: str | None) -> str:
    prefix = content.read_prefix(4096)
    if extension_format:
        return extension_format
    for magic, file_format in _FORMAT_BY_MAGIC.items():
        if prefix.startswith(magic) and not content.compression:
            return file_format
    compact = prefix.translate(None, b" \t\r\n").removeprefix(BOM)
    return "json" if compact.startswith((b'{"', b"[{", b"[]")) else "csv"
