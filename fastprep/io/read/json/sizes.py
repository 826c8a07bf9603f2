"""Estimates the decoded size of JSON lines. A key takes space even in records that lack it."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.read.fragment import ColumnTypes
from fastprep.io.read.json.types import count_nested_keys, iter_dtypes

_VALUE_BYTES = 8
_NESTED_VALUE_BYTES = 32
"""Polars builds nested columns from boxed values, which take several times their final size."""
_MIN_ROW_BYTES = 48
_MAX_DENSE_ROW_BYTES = 256


@frozen_dataclass
class SizeModel:
    """The decoded bytes that each line end, comma and opening brace stands for."""

    weights: dict[bytes, int]

    @classmethod
    def from_types(cls, types: ColumnTypes) -> Self:
        nested_key_count = sum(map(count_nested_keys, types.values()))
        row_bytes = _VALUE_BYTES * len(types) + _NESTED_VALUE_BYTES * nested_key_count
        weights = {b"\n": max(row_bytes, _MIN_ROW_BYTES)}
        dtypes = (inner for dtype in types.values() if dtype for inner in iter_dtypes(dtype))
        if lists := [dtype for dtype in dtypes if isinstance(dtype, pl.List)]:
            weights[b","] = _VALUE_BYTES
            weights[b"{"] = _NESTED_VALUE_BYTES * max(map(count_nested_keys, lists))
        return cls(weights)

    def estimate_bytes(self, lines: bytes) -> int:
        return sum(weight * lines.count(symbol) for symbol, weight in self.weights.items())

    def is_dense(self, head: bytes) -> bool:
        """Whether a file that starts with `head` can be sized by its bytes, without a scan."""
        is_narrow = max(self.weights.values()) <= _MAX_DENSE_ROW_BYTES
        return is_narrow and self.estimate_bytes(head) <= 2 * len(head)

    def split_lines(self, lines: bytes, size: int) -> Iterator[tuple[int, int, int]]:
        """Yield the start, end and decoded size of runs of lines of about `size` bytes."""
        if (total := self.estimate_bytes(lines)) <= 2 * size:
            yield 0, len(lines), max(len(lines), total // 2)
            return
        data = np.frombuffer(lines, np.uint8)
        ends = np.append(np.flatnonzero(data[:-1] == ord("\n")) + 1, len(lines))
        offsets = np.zeros(len(ends), np.int64)
        for symbol, weight in self.weights.items():
            offsets += weight * np.flatnonzero(data == ord(symbol)).searchsorted(ends)
        last_indices = np.flatnonzero(np.diff((offsets - 1) // size))
        start = start_offset = 0
        for index in (*last_indices, len(ends) - 1):
            end, end_offset = int(ends[index]), int(offsets[index])
            yield start, end, max(end - start, end_offset - start_offset)
            start, start_offset = end, end_offset
