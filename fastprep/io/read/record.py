"""Reads one record at a time, with the column types of a fitted recipe."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import date, datetime, time
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from fastprep.errors import DataError
from fastprep.io.read.columns import match_aliases, match_column_names
from fastprep.io.read.conversion import ReadPlan, convert_batch
from fastprep.io.read.fragment import ColumnReadSpec, RawBatch
from fastprep.io.read.normalize import trim_name
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema, build_missing_columns_error
from fastprep.messages import Option
from fastprep.names import find_column
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.dates import is_zoned

_NEEDS_CONVERSION = object()
"""Returned by a fast converter for a value that must go through `convert_batch`."""


class TypedRecord(NamedTuple):
    values: dict[str, Any]
    schema: Mapping[str, pl.DataType]
    frame: pl.DataFrame | None = None
    """The values as a frame, if reading them needed Polars."""

    def to_frame(self) -> pl.DataFrame:
        return pl.from_dicts([self.values], self.schema) if self.frame is None else self.frame


class RecordReader:
    """Reads a dict as one typed row: the fitted columns, then any others."""

    def __init__(
        self, reading: dict[str, Any], options: ReadOptions, optional: Collection[str] = ()
    ) -> None:
        fitted_schema = ReadSchema.from_json(reading)
        null_tokens = options.resolve_by_column("missing", fitted_schema.columns, strict=False)
        self._specs = {
            name: replace(spec, null_tokens=(*spec.null_tokens, *null_tokens.get(name, ())))
            for name, spec in fitted_schema.columns.items()
        }
        self._optional, self._aliases = frozenset(optional), options.aliases
        nullable_names = [*options.optional, *filter(None, [options.source_column])]
        self._null_defaults = dict.fromkeys(
            [
                *(fitted_schema.sparse_columns - self._optional),
                *filter(None, (find_column(name, self._specs) for name in nullable_names)),
            ]
        )
        self._converters = {name: _build_fast_converter(spec) for name, spec in self._specs.items()}
        self._schemas: dict[tuple[str, ...], dict[str, pl.DataType]] = {}

    def read(self, record: Mapping[str, Any]) -> TypedRecord:
        extra: Mapping[str, Any] = {}
        if record.keys() != self._converters.keys():
            record, extra = self._match_keys(record)
        row = {}
        for name, convert in self._converters.items():
            if name in record:
                value = record[name]
                if value is not None and (value := convert(value)) is _NEEDS_CONVERSION:
                    value = self._convert_with_polars(name, record[name])
                row[name] = value
        names = tuple(row)
        if (schema := self._schemas.get(names)) is None:
            schema = self._schemas[names] = {
                name: self._specs[name].column_format.dtype for name in names
            }
        if columns := [value for value in row.values() if isinstance(value, pl.Series)]:
            row |= {series.name: None for series in columns}
        columns += [_build_series(name, value) for name, value in extra.items()]
        if not columns:
            return TypedRecord(row, schema)
        frame = TypedRecord(row, schema).to_frame().with_columns(columns)
        return TypedRecord(frame.row(0, named=True), frame.schema, frame)

    def _match_keys(self, record: Mapping[Any, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the values by fitted column name, and those of keys that were not fitted."""
        record = {str(name): value for name, value in record.items()}
        names = match_column_names(record, self._specs)
        names |= match_aliases(record, self._aliases, "The record")
        values = self._null_defaults | {names.get(key, key): value for key, value in record.items()}
        absent_names = [
            name for name in self._specs if name not in values and name not in self._optional
        ]
        if absent_names:
            raise build_missing_columns_error(
                absent_names, "The record", values.keys() - self._specs
            )
        return values, {name: value for name, value in values.items() if name not in self._specs}

    def _convert_with_polars(self, name: str, value: object) -> pl.Series:
        spec = self._specs[name]
        series = _build_series(name, _keep_local_time(value, spec))
        if spec.is_passthrough_type(series.dtype):
            spec = replace(spec, column_format=ColumnFormat(series.dtype))
        batch = convert_batch(RawBatch(series.to_frame()), ReadPlan({name: spec}))
        assert batch.frame is not None
        if batch.is_fatal:
            expected = spec.column_format.describe()
            if series.dtype == pl.Boolean and spec.column_format.is_text:
                cause = t"is a boolean, but was fitted as text. Pass the fitted spelling"
            elif series.dtype.is_float() and spec.column_format.dtype.is_integer():
                cause = (
                    t"does not fit {expected}, the type that it was fitted with. To allow "
                    t"fractions, fit again with its {Option('types')} set to float. Otherwise "
                    t"correct it"
                )
            else:
                cause = t"does not fit {expected}, the type that it was fitted with. Correct it"
            raise DataError(
                t"The record is invalid. Column {name!r} holds '{str(value)[:80]}', which {cause}, "
                t"or pass None.",
                code="invalid_record_value",
                column=name,
            )
        return batch.frame.to_series()


def _keep_local_time(value: object, spec: ColumnReadSpec) -> object:
    """Keep the local time of a datetime with a fixed offset, which Polars would convert to UTC."""
    if not isinstance(value, datetime) or not value.tzinfo or isinstance(value.tzinfo, ZoneInfo):
        return value
    column_format = spec.column_format
    if getattr(column_format.dtype, "time_zone", None):
        return value
    if (column_format.parse_mode == "requested" and column_format.dtype.is_temporal()) or any(
        map(is_zoned, column_format.formats)
    ):
        return value.replace(tzinfo=None)
    return value.isoformat() if spec.is_raw and value.utcoffset() else value


def _build_series(name: str, value: Any) -> pl.Series:
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        value = None
    try:
        return pl.Series(name, [value.item() if getattr(value, "ndim", 1) == 0 else value])
    except TypeError, ValueError, OverflowError, pl.exceptions.PolarsError:
        return pl.Series(name, [str(value)])


def _build_fast_converter(spec: ColumnReadSpec) -> Callable[[object], object]:
    """Return a function that converts common values in Python, or gives `_NEEDS_CONVERSION`."""
    dtype, null_tokens = spec.column_format.dtype, frozenset(spec.null_tokens)
    if spec.column_format.is_text:

        def convert_text(value: object) -> object:
            if type(value) is not str:
                return _NEEDS_CONVERSION
            value = trim_name(value) if spec.trim else value
            is_empty = spec.trim and not value and not spec.keep_empty
            return None if is_empty or value in null_tokens else value

        return convert_text
    if any(character.isdigit() for token in null_tokens for character in token):
        return lambda value: _NEEDS_CONVERSION
    if dtype == pl.Float64:
        return _convert_float
    if dtype.is_integer():
        minimum, maximum = _get_integer_range(dtype)
        return lambda value: (
            value if type(value) is int and minimum <= value <= maximum else _NEEDS_CONVERSION
        )
    if dtype == pl.Date and spec.column_format.formats in ((), ("%Y-%m-%d",)):
        return _convert_iso_date
    python_types = {
        pl.Boolean(): bool,
        pl.Date(): date,
        pl.Datetime("us"): datetime,
        pl.Time(): time,
    }
    python_type = python_types.get(dtype)
    return lambda value: (
        value
        if type(value) is python_type and not getattr(value, "tzinfo", None)
        else _NEEDS_CONVERSION
    )


@cache
def _get_integer_range(dtype: Any) -> tuple[int, int]:
    return pl.select(dtype.min()).item(), pl.select(dtype.max()).item()


def _convert_float(value: object) -> object:
    if type(value) is int and abs(value) <= 2**53:
        return float(value)
    return float(value) if isinstance(value, float) else _NEEDS_CONVERSION


def _convert_iso_date(value: object) -> object:
    if type(value) is str and len(value) == 10 and value[4] == value[7] == "-":
        try:
            return date.fromisoformat(value)
        except ValueError:
            return _NEEDS_CONVERSION
    return value if type(value) is date else _NEEDS_CONVERSION
