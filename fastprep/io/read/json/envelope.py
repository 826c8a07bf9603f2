"""Extracts the array of records at `record_path` from JSON envelopes, as JSON Lines."""

import json
import re
from collections.abc import Iterator

import numpy as np

from fastprep.errors import DataError, format_values
from fastprep.io.read.json.arrays import ScannedBlock, scan_blocks
from fastprep.messages import Option

_MAX_KEY_BYTES = 1024
_KEY_BEFORE_VALUE = re.compile(rb'[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*\Z')
_NEWLINE, _COMMA, _OPEN_BRACKET = b"\n,["
_OPENERS, _CLOSERS = list(b"[{"), list(b"]}")


def extract_records(record_path: str, blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Yield the elements of each array at the dotted `record_path`, one per line.

    The input is one JSON object, or several in sequence, such as the pages of an API response.
    """
    locator = _ArrayLocator(record_path)
    for block in scan_blocks(blocks, name):
        text = block.to_single_line()
        is_separator = (block.depths == locator.depth) & (block.symbols == _COMMA)
        text[block.offsets[is_separator]] = _NEWLINE
        for start, stop, is_closed in locator.find_ranges(block):
            yield text[start:stop].tobytes() + (b"\n" if is_closed else b"")
    if not locator.match_count:
        arrays = format_values(locator.other_paths)
        hint = f"It has arrays at {arrays}." if arrays else "Check the keys."
        raise DataError(
            t"{name} has no array at {Option('record_path')} {record_path!r}. {hint}",
            code="record_path_not_found",
        )


class _ArrayLocator:
    """Tracks the keys of the enclosing objects across blocks."""

    def __init__(self, record_path: str) -> None:
        self._record_path = record_path
        self.depth = record_path.count(".") + 2
        """The nesting depth inside the array. The envelope's own keys are at depth 1."""
        self.match_count = 0
        self.other_paths: dict[str, None] = {}
        self._keys: list[str | None] = []
        self._preceding_text = b""
        self._is_inside = False

    def find_ranges(self, block: ScannedBlock) -> Iterator[tuple[int, int, bool]]:
        """Yield the ranges of `block` inside a matching array, and whether each one ends it."""
        is_opener = np.isin(block.symbols, _OPENERS) & (block.depths <= self.depth)
        is_closer = np.isin(block.symbols, _CLOSERS) & (block.depths == self.depth - 1)
        start = 0
        # Only the envelope's brackets are this shallow, so the loop does not visit records.
        for index in np.flatnonzero(is_opener | is_closer):
            offset = int(block.offsets[index])
            if is_opener[index]:
                del self._keys[block.depths[index] - 1 :]
                self._keys.append(self._find_key(block.data, offset))
                if block.symbols[index] == _OPEN_BRACKET and self._matches_path():
                    self._is_inside, start = True, offset + 1
            elif self._is_inside:
                self._is_inside = False
                yield start, offset, True
        if self._is_inside:
            yield start, len(block.data), False
        self._preceding_text = (self._preceding_text + block.data[-_MAX_KEY_BYTES:])[
            -_MAX_KEY_BYTES:
        ]

    def _find_key(self, data: bytes, offset: int) -> str | None:
        """Return the key of the value that starts at `offset`, or None if it has none."""
        text = self._preceding_text + data[:offset] if offset < _MAX_KEY_BYTES else data[:offset]
        match = _KEY_BEFORE_VALUE.search(text[-_MAX_KEY_BYTES:])
        return json.loads(match[1]) if match else None

    def _matches_path(self) -> bool:
        keys = self._keys[1:]
        if not keys or None in keys:
            return False
        path = ".".join(map(str, keys))
        if path == self._record_path and len(self._keys) == self.depth:
            self.match_count += 1
            return True
        self.other_paths[path] = None
        return False
