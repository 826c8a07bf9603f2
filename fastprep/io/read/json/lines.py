"""Reads JSON Lines and JSON arrays of records. Any record may add a key or widen a type."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, override

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError
from fastprep.io.read.content import BOM, TextContent, find_invalid_byte
from fastprep.io.read.deferred_split import DeferredSplit
from fastprep.io.read.fragment import ColumnReadSpec, ColumnTypes, Fragment, RawBatch, Split
from fastprep.io.read.json.arrays import to_json_lines
from fastprep.io.read.json.fallback import (
    InvalidRecordError,
    ParsedRecords,
    build_decoder,
    find_inexact_numbers,
    has_lone_surrogate,
    parse_record,
)
from fastprep.io.read.json.limits import JsonLimits
from fastprep.io.read.json.schema_pattern import (
    build_lines_pattern,
    matches_pattern,
    to_parser_schema,
)
from fastprep.io.read.json.sizes import SizeModel
from fastprep.io.read.json.types import iter_dtypes, merge_column_types, to_column_type
from fastprep.io.read.json.uniform_lines import parse_uniform_lines
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.row_splitter import ByteRange, RowSplitter
from fastprep.io.source import LINE, RAW
from fastprep.messages import Message
from fastprep.parsing.numbers import get_max_magnitude
from fastprep.parsing.parse import FIRST_COLUMN, evaluate_on_series
from fastprep.parsing.patterns import NULL_TOKENS

_SAMPLE_BYTES = 1 << 17
_SAMPLE_SPLIT_BYTES = 1 << 21
_SAMPLE_RECORD_COUNT = 100
_MAX_SPLIT_BYTES = 24 << 20
"""The allocator reuses buffers of this size, but maps new pages for each one above 32 MiB."""
_IS_EMPTY_OR_PADDED = ((FIRST_COLUMN < "!") | FIRST_COLUMN.str.ends_with(" ")).any()


class JsonFile(Fragment):
    has_empty_strings = True

    def __init__(self, content: TextContent, options: ReadOptions) -> None:
        prefix = content.read_prefix(4096).removeprefix(BOM).lstrip()
        if not _is_json_lines(prefix):
            content = content.add_filter(to_json_lines)
        self.content, self.options = content, options
        self.file, self.name = content.file, content.name
        self.size = content.file.size if content.is_plain else None
        self.is_sequential = not content.is_plain
        self.limits = JsonLimits(content.name, options)
        byte_range, is_complete = next(self._iter_ranges(_SAMPLE_BYTES))
        head = byte_range.read().removeprefix(BOM)
        self.limits.check_records(head)
        records = list(_parse_first_records(head))
        self.limits = JsonLimits.from_sample(content.name, options, records)
        self.string_columns = _find_string_keys(records)
        self.types = {}
        while wider := self._find_wider_types(byte_range):
            self.types = wider
        if not records and not self.types and head.strip() and options.bad_lines == "raise":
            self._raise_first_problem(byte_range)
        if is_complete and not head.strip():
            self.notices = [Message(t"{self.name} has no records.", code="no_records")]
        self.may_widen = not is_complete
        self._is_dense = SizeModel.from_types(self.types).is_dense(head)
        content.release_prefix()

    @override
    def read_sample(self) -> tuple[pl.DataFrame, bool]:
        byte_range, is_complete = next(self._iter_ranges(_SAMPLE_BYTES))
        first = next(self._split_range(byte_range, _SAMPLE_SPLIT_BYTES))
        frame = first.load({}).frame
        assert frame is not None
        return frame, is_complete and first.byte_range.length == byte_range.length

    @override
    def iter_splits(self, size: int, exact: bool) -> Iterator[Split]:
        may_defer = self.may_widen and self._is_dense and not exact
        decoded_bytes = self.content.estimate_decompressed_bytes() if may_defer else None
        if decoded_bytes is not None and decoded_bytes <= size:
            yield DeferredSplit(partial(self.iter_splits, size, True), decoded_bytes)
            return
        # The scan concatenates consecutive splits to a partition of `size` bytes.
        split_count = math.ceil(size / _MAX_SPLIT_BYTES) if self.content.is_plain else 1
        for byte_range, _ in self._iter_ranges(size // split_count):
            if byte_range.length and byte_range.file and self._is_dense:
                yield self._create_split(byte_range, byte_range.length)
            elif byte_range.length:
                yield from self._split_range(byte_range, size)

    @override
    def with_wider_types(self, types: ColumnTypes) -> JsonFile:
        wider = copy.copy(self)
        wider.types = merge_column_types(self.types, types)
        self.limits.check_types(wider.types)
        wider._is_dense = False
        return wider

    def _iter_ranges(self, size: int) -> Iterator[tuple[ByteRange, bool]]:
        limit = self.options.max_line_bytes
        splitter = RowSplitter(self.content, self._find_lines_end, limit, _find_last_line_end)
        return splitter.iter_ranges(0, size)

    def _find_lines_end(self, data: bytes, _ignore_open_quote: bool) -> int:
        if not (end := _find_last_line_end(data)):
            self.limits.check_value_count(data)  # Before the rest of the line is buffered.
        return end

    def _find_wider_types(self, head: ByteRange) -> ColumnTypes | None:
        results = (split.load({}) for split in self._split_range(head, _SAMPLE_SPLIT_BYTES))
        return next((raw.types for raw in results if raw.frame is None), None)

    def _raise_first_problem(self, head: ByteRange) -> None:
        """Report the first invalid record, before the run fails for having no columns."""
        problems = next(self._split_range(head, _SAMPLE_SPLIT_BYTES)).load({}).problems
        if problems is not None and (problem := problems[0]):
            raise DataError(
                t"{self.name}, row 1: {problem} Each row must be an object of keys and values.",
                code="json_no_objects",
            )

    def _split_range(self, byte_range: ByteRange, size: int) -> Iterator[JsonSplit]:
        """Divide `byte_range` into splits that decode to about `size` bytes."""
        data = byte_range.read()
        for start, end, decoded_bytes in SizeModel.from_types(self.types).split_lines(data, size):
            range_data = None if byte_range.file else data[start:end]
            subrange = ByteRange(byte_range.file, byte_range.start + start, end - start, range_data)
            yield self._create_split(subrange, decoded_bytes)

    def _create_split(self, byte_range: ByteRange, size: int) -> JsonSplit:
        return JsonSplit(byte_range, size, self.types, self.limits, self.content.filter is None)


def _find_last_line_end(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def _is_json_lines(prefix: bytes) -> bool:
    first_line, newline, rest = prefix.partition(b"\n")
    if first_line.startswith(b"[") or b"}\r{" in first_line:
        return False
    is_multiline = (
        newline and first_line.startswith(b"{") and not first_line.rstrip().endswith(b"}")
    )
    return not is_multiline or rest.startswith(b"{")


def _parse_first_records(head: bytes) -> Iterator[dict[str, Any]]:
    decoder = build_decoder()
    for line in head.split(b"\n", _SAMPLE_RECORD_COUNT)[:_SAMPLE_RECORD_COUNT]:
        with suppress(InvalidRecordError, UnicodeDecodeError):
            yield parse_record(line, decoder)


def _find_string_keys(records: list[dict[str, Any]]) -> frozenset[str]:
    """Return the keys whose values are all strings, which then never turn into numbers."""
    is_string_key: dict[str, bool] = {}
    for record in records:
        for key, value in record.items():
            is_string = isinstance(value, str)
            is_null = value is None or (is_string and value.strip().lower() in ("", *NULL_TOKENS))
            if not is_null:
                is_string_key[key] = is_string and is_string_key.get(key, True)
    return frozenset(key for key, is_string in is_string_key.items() if is_string)


@frozen_dataclass
class JsonSplit:
    byte_range: ByteRange
    size: int
    types: ColumnTypes
    limits: JsonLimits
    has_line_numbers: bool
    """Whether line numbers match the file's, which is False for a converted array."""

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        """Parse the rows. Types come first, as new keys can make them far larger than `size`."""
        data = self.byte_range.read()
        data = data if self.byte_range.start else data.removeprefix(BOM)
        raw = self._parse_known_types(data, columns) or self._parse_any_types(data)
        raw.locate_rows = lambda: _locate_lines(data, self.has_line_numbers)
        raw.has_empty_strings = True
        return raw

    def _parse_known_types(
        self, data: bytes, columns: Mapping[str, ColumnReadSpec]
    ) -> RawBatch | None:
        """Parse the used columns. Return None unless every line provably fits `types`."""
        # A sample has no `columns`, and is too small to repay compiling the pattern.
        if not (data and columns) or find_invalid_byte(data) is not None:
            return None
        schema = to_parser_schema(self.types)
        unused_names = {name for name, spec in columns.items() if spec.is_unused}
        used_names = [name for name in schema if name not in unused_names] or list(schema)[:1]
        try:
            if (frame := parse_uniform_lines(data, schema, used_names)) is not None:
                self.limits.check_value_count(data[: data.find(b"\n") + 1] or data)
            elif (pattern := build_lines_pattern(self.types)) and matches_pattern(data, pattern):
                self.limits.check_value_counts(data)
                frame = pl.read_ndjson(data, schema={name: schema[name] for name in used_names})
            else:
                return None
        except pl.exceptions.PolarsError, pl.exceptions.PanicException:
            return None
        return RawBatch(frame, frame.height - (not data.endswith(b"\n")), _is_trimmed(frame, data))

    def _parse_any_types(self, data: bytes) -> RawBatch:
        """Infer the types of `data`, and parse it unless they are wider than `types`."""
        self.limits.check_records(data)
        inexact_numbers = find_inexact_numbers(data)
        raw = None if inexact_numbers or has_lone_surrogate(data) else self._parse_with_polars(data)
        if raw is None:
            records = ParsedRecords(data, inexact_numbers, self.limits)
            raw = self._widen(records.infer_types(self.types)) or records.to_raw(self.types)
        raw.line_count = data.count(b"\n")
        return raw

    def _widen(self, types: ColumnTypes) -> RawBatch | None:
        """Return a request for a reread, if `types` are wider than the file's."""
        if (wider := merge_column_types(self.types, types)) == self.types:
            return None
        self.limits.check_types(wider)
        return RawBatch(None, types=wider)

    def _parse_with_polars(self, data: bytes) -> RawBatch | None:
        """Return None if a record is invalid, or a value would not be exact."""
        if not (schema := self.limits.infer_schema(data)):
            return None
        if reread := self._widen({name: to_column_type(dtype) for name, dtype in schema.items()}):
            return reread
        for name, dtype in schema.items():
            if (file_type := self.types[name]) is not None:
                if any(inner.is_decimal() for inner in iter_dtypes(file_type)):
                    return None
                schema[name] = file_type
            elif dtype.is_nested():
                return None
        try:
            frame = pl.read_ndjson(data, schema=schema)
        except pl.exceptions.PolarsError, pl.exceptions.PanicException:
            return None
        may_be_rounded = any(_has_large_float(series.alias("")) for series in frame.get_columns())
        return None if may_be_rounded else RawBatch(frame)


def _is_trimmed(frame: pl.DataFrame, data: bytes) -> bool:
    """Return whether trimming would change no string of `frame`, which was parsed from `data`."""
    if b"\\" in data or not data.isascii():
        return False
    strings = (series.alias("") for series in frame.get_columns() if series.dtype == pl.String)
    return not any(evaluate_on_series(series, _IS_EMPTY_OR_PADDED).item() for series in strings)


def _has_large_float(series: pl.Series) -> bool:
    """Whether any float, at any depth, is too large to tell from a rounded integer."""
    if not any(dtype.is_float() for dtype in iter_dtypes(series.dtype)):
        return False
    if isinstance(series.dtype, pl.List):
        return _has_large_float(series.explode())
    if isinstance(series.dtype, pl.Struct):
        fields = series.struct.unnest().get_columns()
        return any(_has_large_float(field.alias("")) for field in fields)
    return get_max_magnitude(series) >= 2**53


def _locate_lines(data: bytes, has_line_numbers: bool) -> pl.DataFrame:
    lines = pl.Series(RAW, [data.decode(errors="replace")]).str.split("\n").explode().to_frame()
    number = (
        pl.int_range(1, pl.len() + 1, dtype=pl.Int64)
        if has_line_numbers
        else pl.lit(None, pl.Int64)
    )
    text = pl.col(RAW).str.strip_chars(" \t\r\x0b\x0c")
    return lines.select(text, number.alias(LINE)).filter(pl.col(RAW) != "")
