"""The limits on JSON input, each checked before the work that it bounds."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError
from fastprep.io.read.fragment import ColumnTypes
from fastprep.io.read.json.arrays import has_more_values, is_nested_deeper
from fastprep.io.read.json.types import count_nested_keys, get_fields, merge_dtypes
from fastprep.io.read.options import ReadOptions
from fastprep.messages import Option

_MIN_KEY_LIMIT = 1000
_KEYS_PER_RECORD_KEY = 100
_INFERENCE_BYTES = 1 << 16
"""Polars' inference is quadratic in distinct keys, so the limit is checked after each block."""
_STRING = re.compile(rb'"((?:[^"\\]++|\\.)*+)"(\s*:)?')


@frozen_dataclass
class JsonLimits:
    file_name: str
    options: ReadOptions
    max_keys: int = _MIN_KEY_LIMIT

    @classmethod
    def from_sample(cls, file_name: str, options: ReadOptions, records: Iterable[Any]) -> Self:
        """Scale the default key limit to the widest of `records`, so that dense data passes."""
        width = max(map(_count_record_keys, records), default=0)
        default = min(max(_MIN_KEY_LIMIT, _KEYS_PER_RECORD_KEY * width), options.max_columns)
        return cls(file_name, options, options.max_json_keys or default)

    def check_records(self, lines: bytes) -> None:
        """Check the size and depth of each record."""
        self.check_value_counts(lines)
        if is_nested_deeper(lines, limit := self.options.max_nesting):
            raise DataError(
                t"{self.file_name} nests deeper than the limit of {limit} levels. "
                t"If it is a table, raise {Option('max_nesting')}.",
                code="json_too_deep",
            )

    def check_value_counts(self, lines: bytes) -> None:
        for block in _split_lines(lines, self.options.max_json_values):
            self.check_value_count(block)

    def check_value_count(self, line: bytes) -> None:
        if len(line) > (limit := self.options.max_json_values) and has_more_values(line, limit):
            raise DataError(
                t"{self.file_name} has a record with more than the limit of {limit:,} values. "
                t"Store one object for each row, or raise {Option('max_json_values')}.",
                code="json_too_many_values",
            )

    def check_types(self, types: ColumnTypes) -> None:
        self.check_key_count(len(types) + sum(map(count_nested_keys, types.values())))

    def check_key_count(self, key_count: int) -> None:
        if key_count > (limit := self.max_keys):
            raise DataError(
                t"{self.file_name} has more than the limit of {limit:,} distinct keys, nested "
                t"ones included, and each takes space in every row. If the keys are data, such "
                t"as user ids, store them as values; otherwise raise {Option('max_json_keys')}.",
                code="json_too_many_keys",
            )

    def infer_schema(self, lines: bytes) -> dict[str, pl.DataType] | None:
        """Infer the types of `lines` within the key limit. Return None if Polars cannot."""
        merged = pl.Struct({})
        for block in _split_lines(lines, _INFERENCE_BYTES):
            if len(block) > _INFERENCE_BYTES:
                self._check_key_names(block)
            if block.isspace():
                continue
            if not block.lstrip().startswith(b"{"):  # Polars could take it for compressed data.
                return None
            try:
                schema = pl.scan_ndjson(block, infer_schema_length=None).collect_schema()
                wider = merge_dtypes(merged, pl.Struct(schema))
            except pl.exceptions.PolarsError, pl.exceptions.PanicException, TypeError:
                return None
            if wider is not merged:
                assert isinstance(wider, pl.Struct)
                self.check_key_count(count_nested_keys(merged := wider))
        return get_fields(merged)

    def _check_key_names(self, line: bytes) -> None:
        if line.count(b":") > self.max_keys:
            self.check_key_count(len({text for text, colon in _STRING.findall(line) if colon}))


def _count_record_keys(value: Any) -> int:
    """Count the keys of a parsed value. A list counts as its widest item."""
    if isinstance(value, dict):
        return len(value) + sum(map(_count_record_keys, value.values()))
    return max(map(_count_record_keys, value), default=0) if isinstance(value, list) else 0


def _split_lines(lines: bytes, max_bytes: int) -> Iterator[bytes]:
    """Yield blocks of whole lines. A block longer than `max_bytes` is a single line."""
    start = 0
    while start < len(lines):
        end = lines.rfind(b"\n", start, start + max_bytes) + 1
        end = end or lines.find(b"\n", start) + 1 or len(lines)
        yield lines[start:end]
        start = end
