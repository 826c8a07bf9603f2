"""Parses JSON with Python, for invalid records and for values that Polars would alter."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, override

import polars as pl

from fastprep.io.read.content import build_encoding_message
from fastprep.io.read.fragment import ColumnTypes, RawBatch
from fastprep.io.read.json.limits import JsonLimits
from fastprep.io.read.json.types import get_fields, get_item_type, map_leaf_types
from fastprep.messages import Message
from fastprep.parsing.numbers import EXACT_DIGITS, compute_scale, exceeds_float_precision

_MAX_DIGITS = 38
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789.", b"0" * 10)
_EIGHTEEN_DIGITS = "|".join(
    rf"[1-9][0-9]{{{count}}}\.[0-9]{{{17 - count},}}" for count in range(11)
)
_LONG_FRACTION = (
    rf"[:,\[]\s*-?(?:0\.0*[1-9][0-9]{{17,}}|[0-9]{{12,}}\.[0-9]+|{_EIGHTEEN_DIGITS})[eE]?"
)
"""Matches every number that `too_fine` could select, except for integers."""
_LONE_SURROGATE = re.compile(rb"\\u[dD][89abAB]..(?!\\u[dD][c-fC-F])")


@dataclass(frozen=True, slots=True)
class _ExactNumber:
    """A number that Float64 would not keep, as the file has it."""

    text: str

    @override
    def __str__(self) -> str:
        return self.text


class InvalidRecordError(ValueError):
    """A line is not a JSON object. The argument is the `Message` with the reason."""


def find_inexact_numbers(data: bytes) -> frozenset[str]:
    """Return the fractions in `data` that would lose a digit as Float64, by the rule for CSV."""
    if b"0" * (EXACT_DIGITS + 2) not in data.translate(_DIGITS_TO_ZERO):
        return frozenset()
    try:
        text = pl.Series([data]).cast(pl.String)
    except pl.exceptions.PolarsError:
        text = pl.Series([data.decode(errors="replace")])
    matches = text.str.extract_all(_LONG_FRACTION).explode()
    if matches.is_empty():
        return frozenset()
    numbers = matches.str.strip_chars_start(":,[ \t\r\n").to_frame("number")
    return frozenset(numbers.filter(exceeds_float_precision(pl.col("number"))).to_series())


def has_lone_surrogate(data: bytes) -> bool:
    """Whether `data` may have an unpaired high surrogate, which Polars would read as NUL."""
    return b"\\" in data and _LONE_SURROGATE.search(data) is not None


def build_decoder(inexact_numbers: Collection[str] = ()) -> json.JSONDecoder:
    def parse_float(text: str) -> float | _ExactNumber:
        value = float(text)
        return _ExactNumber(text) if text in inexact_numbers or math.isinf(value) else value

    def parse_int(text: str) -> int | _ExactNumber:
        return _ExactNumber(text) if len(text.lstrip("-")) > _MAX_DIGITS else int(text)

    return json.JSONDecoder(
        object_pairs_hook=_keep_first_value, parse_float=parse_float, parse_int=parse_int
    )


def parse_record(line: bytes, decoder: json.JSONDecoder) -> dict[str, Any]:
    """Parse one line. Raise InvalidRecordError, or UnicodeDecodeError if it is not UTF-8."""
    try:
        record = decoder.decode(line.decode())
        if b"\\ud" in line.lower():
            json.dumps(record, ensure_ascii=False, default=str).encode()
    except json.JSONDecodeError as error:
        raise _build_syntax_error(error.msg) from None
    except UnicodeEncodeError:
        raise _build_syntax_error("unpaired surrogate") from None
    if not isinstance(record, dict):
        raise InvalidRecordError(Message(t"The record is not a JSON object.", "json_not_object"))
    return record


def _build_syntax_error(reason: str) -> InvalidRecordError:
    return InvalidRecordError(Message(t"The record is not valid JSON ({reason}).", "invalid_json"))


def _keep_first_value(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object. As in Polars, a duplicated key keeps its first value."""
    record = dict(pairs)
    return record if len(record) == len(pairs) else record | dict(reversed(pairs))


class ParsedRecords:
    """The values of each key, stored sparsely until the columns' types are known."""

    def __init__(self, data: bytes, inexact_numbers: Collection[str], limits: JsonLimits) -> None:
        self._limits = limits
        self._columns: dict[str, dict[int, Any]] = defaultdict(dict)
        self._problems: dict[int, Message] = {}
        self._undecodable: dict[int, Message] = {}
        lines = [line for line in data.split(b"\n") if line.strip()]
        self._row_count, decoder = len(lines), build_decoder(inexact_numbers)
        for index, line in enumerate(lines):
            try:
                for name, value in parse_record(line, decoder).items():
                    self._columns[name][index] = value
            except UnicodeDecodeError:
                self._problems[index] = self._undecodable[index] = build_encoding_message(None)
            except InvalidRecordError as error:
                self._problems[index] = error.args[0]
        limits.check_key_count(len(self._columns))

    def infer_types(self, file_types: ColumnTypes) -> ColumnTypes:
        return {
            name: self._infer_type(list(values.values()), file_types.get(name, pl.Null()))
            for name, values in self._columns.items()
        }

    def to_raw(self, file_types: ColumnTypes) -> RawBatch:
        """Build the rows. `file_types` must already include the result of `infer_types`."""
        columns = {
            name: _build_series(self._to_dense(values), file_types[name])
            for name, values in self._columns.items()
        }
        raw = RawBatch(pl.DataFrame(columns) if columns else pl.DataFrame(height=self._row_count))
        if self._problems:
            raw.problems = pl.Series(self._to_dense(self._problems), dtype=pl.String)
            raw.messages = list(dict.fromkeys(self._problems.values()))
        if self._undecodable:
            raw.fatal_problems = pl.Series(self._to_dense(self._undecodable), dtype=pl.String)
        return raw

    def _to_dense(self, values: dict[int, Any]) -> list[Any]:
        return list(map(values.get, range(self._row_count)))

    def _infer_type(self, values: list[Any], file_type: pl.DataType | None) -> pl.DataType | None:
        if file_type is None or not (value_types := set(map(type, values)) - {type(None)}):
            return file_type
        if value_types == {bool}:
            return pl.Boolean()
        if value_types <= {int, float}:
            is_float = float in value_types or file_type == pl.Float64
            if _get_max_integer(values) >= (2**53 if is_float else 2**63):
                return None
            return pl.Float64() if is_float else pl.Int64()
        if value_types in ({list}, {dict}) and (
            schema := self._limits.infer_schema(_to_lines(values))
        ):
            try:
                return _refine_nested_type(schema[""], values, file_type)
            except TypeError:
                return None
        return None


def _get_max_integer(values: list[Any]) -> int:
    return max((abs(value) for value in values if type(value) is int), default=0)


def _to_lines(values: list[Any]) -> bytes:
    """Serialize `values` for Polars, with each exact number as a string."""
    return "\n".join(json.dumps({"": value}, default=str) for value in values).encode()


def _refine_nested_type(
    inferred: pl.DataType, values: list[Any], file_type: pl.DataType | None
) -> pl.DataType:
    """Correct Polars' `inferred` type where a field needs Decimal, or else text, to be exact.

    Raise TypeError if the values do not fit it.
    """
    values = [value for value in values if value is not None]
    value_types = set(map(type, values))
    if isinstance(inferred, pl.List) and value_types <= {list}:
        items = [item for value in values for item in value]
        item_type = get_item_type(file_type) if isinstance(file_type, pl.List) else None
        return pl.List(_refine_nested_type(get_item_type(inferred), items, item_type))
    if isinstance(inferred, pl.Struct) and value_types <= {dict}:
        field_types = get_fields(file_type) if isinstance(file_type, pl.Struct) else {}
        by_field = defaultdict(list)
        for value in values:
            for name, field_value in value.items():
                by_field[name].append(field_value)
        return pl.Struct(
            {
                name: _refine_nested_type(dtype, by_field[name], field_types.get(name))
                for name, dtype in get_fields(inferred).items()
            }
        )
    if inferred.is_nested() or (inferred.is_numeric() and bool in value_types):
        raise TypeError
    if not values or not value_types <= {int, float, _ExactNumber}:
        return inferred
    is_float = float in value_types or file_type == pl.Float64
    is_inexact = _ExactNumber in value_types or (is_float and _get_max_integer(values) >= 2**53)
    if is_inexact or isinstance(file_type, pl.Decimal):
        return _choose_decimal_type(values, getattr(file_type, "scale", 0))
    return inferred


def _choose_decimal_type(values: list[Any], min_scale: int) -> pl.DataType:
    texts = pl.DataFrame({"number": list(map(str, values))})
    scale = max(texts.select(compute_scale(pl.col("number")).max()).item(), min_scale)
    if scale > _MAX_DIGITS:
        return pl.String()
    dtype = pl.Decimal(_MAX_DIGITS, scale)
    return pl.String() if texts.to_series().cast(dtype, strict=False).has_nulls() else dtype


def _build_series(values: list[Any], dtype: pl.DataType | None) -> pl.Series:
    if dtype is None:
        return pl.Series(list(map(_to_text, values)), dtype=pl.String)
    if not dtype.is_nested():
        return pl.Series(values, dtype=dtype, strict=False)
    parsed_type = map_leaf_types(dtype, lambda leaf: pl.String() if leaf.is_decimal() else leaf)
    return pl.read_ndjson(_to_lines(values), schema={"": parsed_type}).to_series().cast(dtype)


def _to_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return _to_json(value).removesuffix(".0")


def _to_json(value: Any) -> str:
    """Serialize `value` like `json.dumps`, but with exact numbers unquoted."""
    try:
        return json.dumps(value, ensure_ascii=False)
    except TypeError:
        if isinstance(value, dict):
            members = (f"{_to_json(key)}: {_to_json(item)}" for key, item in value.items())
            return "{" + ", ".join(members) + "}"
        return f"[{', '.join(map(_to_json, value))}]" if isinstance(value, list) else str(value)
