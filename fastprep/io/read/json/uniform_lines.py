"""Parses flat records that all have the same keys in the same order with Polars' CSV parser.

Once each colon is a comma, such a line is a CSV row that alternates keys and values, and that
ends at its closing brace. Verifying and parsing it takes less time than Polars' JSON parser alone.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fastprep.io.read.json.schema_pattern import LEAF_PATTERNS, build_key_patterns, matches_pattern

_MAX_COLUMN_COUNT = 32
_MAX_FLOAT_COLUMN_COUNT = 12
_MAX_KEY_BYTES = 800
"""Each column has its own states in RE2's automaton, which must fit its cache."""
_BLOCK_BYTES = 1 << 20
_QUOTE, _COLON, _COMMA, _SPACE = b'":, '
_CSV_SPECIAL_CHARACTER = re.compile(r'[",:}\\\x00-\x1f]')
_ESCAPED = r'"\\\x00-\x1f'
_VALUE_PATTERNS = {
    **LEAF_PATTERNS,
    # No escape, no leading colon, which would become a comma, and no leading `null`.
    pl.String(): (
        f'"(?:|n|nu|nul|(?:[^n:{_ESCAPED}]|n[^u{_ESCAPED}]|nul?[^l{_ESCAPED}])[^{_ESCAPED}]*)"'
    ),
}


def parse_uniform_lines(
    data: bytes, schema: Mapping[str, pl.DataType], used_names: Sequence[str]
) -> pl.DataFrame | None:
    """Return the columns in `used_names`, or None unless every line has exactly `schema`."""
    # Columns of nulls are omitted, like keys that no record has.
    parsed_names = [name for name in used_names if schema[name] != pl.Null]
    if not parsed_names or not _is_supported(schema):
        return None
    # The two common styles are `{"a":1,"b":2}` and `{"a": 1, "b": 2}`.
    paddings = (text for text in ("", " ") if matches_pattern(data, _build_pattern(schema, text)))
    if (padding := next(paddings, None)) is None:
        return None
    field_types: list[pl.DataType] = []
    for dtype in schema.values():
        field_types += [pl.String(), pl.String() if dtype == pl.Null else dtype]
    indices = {name: 2 * index + 1 for index, name in enumerate(schema)}
    frame = pl.read_csv(
        _convert_to_csv(memoryview(data)[: data.rindex(b"}") + 1], len(padding)),
        eol_char="}",
        has_header=False,
        schema={str(index): dtype for index, dtype in enumerate(field_types)},
        columns=[indices[name] for name in parsed_names],
        null_values="null",
    )
    frame.columns = parsed_names
    return frame


def _is_supported(schema: Mapping[str, pl.DataType]) -> bool:
    keys = "".join(schema)
    return (
        len(schema) <= _MAX_COLUMN_COUNT
        and list(schema.values()).count(pl.Float64()) <= _MAX_FLOAT_COLUMN_COUNT
        and len(keys.encode()) <= _MAX_KEY_BYTES
        and not _CSV_SPECIAL_CHARACTER.search(keys)
        and all(dtype in _VALUE_PATTERNS for dtype in schema.values())
    )


def _build_pattern(schema: Mapping[str, pl.DataType], padding: str) -> str:
    members = f",{padding}".join(
        f"(?:{'|'.join(build_key_patterns(name))}):{padding}(?:null|{_VALUE_PATTERNS[dtype]})"
        for name, dtype in schema.items()
    )
    return rf"\A(?:\{{{members}\}}(?:\r?\n|\z))*\z"


def _convert_to_csv(data: memoryview, padding_length: int) -> bytes:
    """Replace the byte before each value, a colon or the space after it, with a comma."""
    source, buffer = np.frombuffer(data, np.uint8), bytearray(len(data))
    target, lag = np.frombuffer(buffer, np.uint8), 1 + padding_length
    target[:lag] = source[:lag]
    increment = (_COMMA - (_SPACE if padding_length else _COLON)) % 256
    for start in range(lag, len(source), _BLOCK_BYTES):
        stop = min(start + _BLOCK_BYTES, len(source))
        is_key_end = source[start - lag : stop - lag] == _QUOTE
        is_key_end &= source[start - lag + 1 : stop - lag + 1] == _COLON
        # Arithmetic modulo 256 is several times faster than masked assignment.
        increments = is_key_end.view(np.uint8)
        increments *= increment
        np.add(source[start:stop], increments, out=target[start:stop])
    del target  # `take_bytes` avoids a copy, but fails while a view exists.
    return buffer.take_bytes()
