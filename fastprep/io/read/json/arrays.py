"""Scans the structure of JSON text: measures its nesting, and converts arrays to JSON Lines."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastprep.errors import DataError
from fastprep.io.read.content import BOM

_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1
_WHITESPACE = b" \t\r\n"
_SCAN_BYTES = 1 << 18
_NEWLINE, _RETURN, _SPACE, _QUOTE, _COMMA, _OPEN_BRACKET, _OPEN_BRACE, _CLOSE_BRACE = b'\n\r ",[{}'
_BRACKET_TO_BRACE = 0x20
"""Setting this bit maps the ASCII codes of `[` and `]` to those of `{` and `}`."""


def _mask_escapes(data: bytes) -> bytes:
    return data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data


def _scan_structure(data: bytes, in_string: bool) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the offsets and codes of unquoted brackets and commas, and the final `in_string`."""
    codes = np.frombuffer(_mask_escapes(data), np.uint8)
    folded = codes | _BRACKET_TO_BRACE
    offsets = np.flatnonzero(
        (folded == _OPEN_BRACE) | (folded == _CLOSE_BRACE) | (codes == _QUOTE) | (codes == _COMMA)
    )
    symbols = codes[offsets]
    is_quote = symbols == _QUOTE
    is_inside = np.logical_xor.accumulate(is_quote) ^ in_string
    is_outside = ~(is_inside | is_quote)
    return (
        offsets[is_outside],
        symbols[is_outside],
        bool(is_inside[-1]) if len(is_inside) else in_string,
    )


def has_more_values(line: bytes, limit: int) -> bool:
    """Return whether `line` has more than `limit` values, counted by its unquoted commas."""
    if line.count(b",") < limit:
        return False
    line, value_count, in_string = _mask_escapes(line), 1, False
    for start in range(0, len(line), _SCAN_BYTES):
        _, symbols, in_string = _scan_structure(line[start : start + _SCAN_BYTES], in_string)
        value_count += int(np.count_nonzero(symbols == ord(",")))
        if value_count > limit:
            return True
    return False


def is_nested_deeper(lines: bytes, limit: int) -> bool:
    """Return whether any line nests deeper than `limit`, which could overflow a parser's stack."""
    codes = np.frombuffer(lines, np.uint8)
    bracket_offsets = np.flatnonzero(codes | _BRACKET_TO_BRACE == _OPEN_BRACE)
    if len(bracket_offsets) <= limit:
        return False
    ends = np.append(np.flatnonzero(codes == _NEWLINE), len(codes))
    has_many_brackets = np.diff(bracket_offsets.searchsorted(ends), prepend=0) > limit
    for line in np.flatnonzero(has_many_brackets):
        start = ends[line - 1] + 1 if line else 0
        _, symbols, _ = _scan_structure(lines[start : ends[line]], False)
        if _DEPTH_CHANGE[symbols].cumsum().max(initial=0) > limit:
            return True
    return False


class ScannedBlock(NamedTuple):
    """A block of JSON text, with its unquoted brackets and commas."""

    data: bytes
    offsets: np.ndarray
    symbols: np.ndarray
    depths: np.ndarray
    """The nesting depth after each symbol."""

    def to_single_line(self) -> np.ndarray:
        """Return a writable copy of `data` with spaces in place of line breaks."""
        text = np.frombuffer(self.data, np.uint8).copy()
        text[(text == _NEWLINE) | (text == _RETURN)] = _SPACE
        return text


def scan_blocks(blocks: Iterator[bytes], name: str) -> Iterator[ScannedBlock]:
    """Yield the structure of each block. Raise DataError if the JSON text is incomplete."""
    depth, in_string, pending, is_started = 0, False, b"", False
    for block in blocks:
        block = pending + block
        if not is_started and not (block := block.removeprefix(BOM).lstrip(_WHITESPACE)):
            continue
        is_started = True
        kept_length = len(block.rstrip(b"\\"))  # An escape must stay with what it escapes.
        block, pending = block[:kept_length], block[kept_length:]
        offsets, symbols, in_string = _scan_structure(block, in_string)
        depths = _DEPTH_CHANGE[symbols].cumsum() + depth
        yield ScannedBlock(block, offsets, symbols, depths)
        depth = int(depths[-1]) if len(depths) else depth
    if depth or in_string or pending:
        raise DataError(
            t"{name} ends in the middle of its JSON. It may be truncated: get the whole file.",
            code="json_truncated",
        )


def to_json_lines(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Put each element of an array, or each of several concatenated objects, on its own line."""
    is_array, is_closed = None, False
    for block in scan_blocks(blocks, name):
        data, offsets, symbols, depths = block
        if is_array is None:
            is_array = data.startswith(b"[")
        text = block.to_single_line()
        if not is_array:
            object_ends = offsets[(depths == 0) & (symbols == _CLOSE_BRACE)] + 1
            yield np.insert(text, object_ends, _NEWLINE).tobytes()
            continue
        ends = offsets[depths == 0]
        if (is_closed and data.strip(_WHITESPACE)) or (
            len(ends) and data[ends[0] + 1 :].strip(_WHITESPACE)
        ):
            raise DataError(
                t"{name} has data after the end of its JSON array. It must contain one array.",
                code="json_trailing_data",
            )
        is_closed = is_closed or len(ends) > 0
        text[offsets[(depths == 1) & (symbols == _OPEN_BRACKET)]] = _SPACE
        text[offsets[((depths == 1) & (symbols == _COMMA)) | (depths == 0)]] = _NEWLINE
        yield text.tobytes()
