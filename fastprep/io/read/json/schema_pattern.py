"""Verifies with one regular expression that JSON lines fit the types already inferred.

Lines that match are valid JSON with no new key, no wider type and no number that would lose a
digit, so they need no schema inference. Lines that do not match may still be valid.
"""

import json
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from fastprep.io.read.fragment import ColumnTypes
from fastprep.io.read.json.types import get_fields, get_item_type, iter_dtypes

# Beyond these limits, RE2's automaton outgrows its cache and matching is slower than inference.
_MAX_KEY_BYTES = 2500
_MAX_PATTERN_LENGTH = 60_000

_SPACE = r"[ \t\r]*"
_HEX = "[0-9a-fA-F]"
_UNICODE_ESCAPE = (
    rf"\\u(?:[0-9a-ce-fA-CE-F]{_HEX}{{3}}|[dD][0-7]{_HEX}{{2}}"
    rf"|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}})"
)
"""Excludes unpaired surrogates."""
_EXACT_FRACTIONS = "|".join(
    rf"[1-9][0-9]{{{count}}}(?:\.[0-9]{{1,{16 - count}}})?" for count in range(11)
)
"""At most 17 significant digits, of which at most 11 precede the decimal point."""
LEAF_PATTERNS: Mapping[pl.DataType, str] = {
    pl.Null(): "null",
    pl.Boolean(): "true|false",
    pl.Int64(): "0|-?(?:[1-9][0-9]{0,17}|[1-8][0-9]{18})",
    pl.Float64(): (
        rf"0|-?(?:0\.(?:0+|0*[1-9][0-9]{{0,16}})|{_EXACT_FRACTIONS})(?:[eE]-[0-9]{{1,2}})?"
    ),
    pl.String(): rf'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|{_UNICODE_ESCAPE})*"',
}


class _UnsupportedTypeError(Exception):
    """A type has no pattern, or its pattern is longer than `_MAX_PATTERN_LENGTH`."""


def to_parser_schema(types: ColumnTypes) -> dict[str, pl.DataType]:
    """Return `types`, with String for each column whose type is inferred from text."""
    return {name: pl.String() if dtype is None else dtype for name, dtype in types.items()}


def build_lines_pattern(types: ColumnTypes) -> str | None:
    """Return the pattern of lines that fit `types`, or None if `types` are unsupported."""
    record_type = pl.Struct(to_parser_schema(types))
    structs = (dtype for dtype in iter_dtypes(record_type) if isinstance(dtype, pl.Struct))
    if sum(len(field.name) for struct in structs for field in struct.fields) > _MAX_KEY_BYTES:
        return None
    try:
        record = _build_value_pattern(record_type)
    except _UnsupportedTypeError:
        return None
    return rf"\A(?:{_SPACE}{record}{_SPACE}(?:\n|\z))*\z"


def matches_pattern(lines: bytes, pattern: str) -> bool:
    """Match `lines` as bytes, without a copy and without holding the GIL."""
    offsets = pa.py_buffer(np.array([0, len(lines)], np.int64))
    array = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(lines)])
    return bool(pc.match_substring_regex(array, pattern)[0].as_py())


def _build_value_pattern(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.List):
        item = f"(?:null|{_build_value_pattern(get_item_type(dtype))})"
        return _build_sequence_pattern(r"\[", item, r"\]")
    if isinstance(dtype, pl.Struct) and dtype.fields:
        keys_by_value: dict[str, list[str]] = defaultdict(list)
        for name, field_type in get_fields(dtype).items():
            keys_by_value[_build_value_pattern(field_type)] += build_key_patterns(name)
        members = "|".join(
            f"(?:{'|'.join(keys)}){_SPACE}:{_SPACE}(?:null|{value})"
            for value, keys in keys_by_value.items()
        )
        return _build_sequence_pattern(r"\{", f"(?:{members})", r"\}")
    if dtype not in LEAF_PATTERNS:
        raise _UnsupportedTypeError
    return LEAF_PATTERNS[dtype]


def _build_sequence_pattern(opening: str, item: str, closing: str) -> str:
    if 2 * len(item) > _MAX_PATTERN_LENGTH:
        raise _UnsupportedTypeError
    return f"{opening}{_SPACE}(?:(?:{item}{_SPACE},{_SPACE})*{item}{_SPACE})?{closing}"


def build_key_patterns(name: str) -> list[str]:
    """Return the patterns of `name` as UTF-8 and, if that differs, with Unicode escapes."""
    spellings = dict.fromkeys([json.dumps(name, ensure_ascii=False), json.dumps(name)])
    return ["".join(f"\\x{byte:02x}" for byte in spelling.encode()) for spelling in spellings]
