"""CSV, TSV and JSON output. Each partition is its own gzip member or zstd frame."""

import glob
import io
import zlib
from collections.abc import Iterable
from typing import BinaryIO, override
lazy from compression import zstd

import polars as pl

from fastprep.core.dictionary import dictionary_encode, gather_rows
from fastprep.core.frames import build_frame
from fastprep.errors import DataError
from fastprep.io.filesystem.object_store import ObjectStore
from fastprep.io.formats import infer_format
from fastprep.io.write.formats.base import (
    DataType,
    FileFormat,
    build_scan_options,
    cast_to_schema,
    has_float,
    iter_nested_types,
    scan_eagerly_read_files,
)
from fastprep.io.write.formats.text_values import format_datetime, from_text, to_text
from fastprep.names import col

_GZIP_LEVEL = 4
_MIN_DICTIONARY_ROW_COUNT = 20_000
_CSV_DATETIME_FORMATS = {
    unit: f"%Y-%m-%dT%H:%M:%S%.{digit_count}f%z"
    for unit, digit_count in (("ms", 3), ("us", 6), ("ns", 9))
}
_END_OF_SUBMINUTE_OFFSETS_MS = 94_694_400_000  # 1973-01-01: the last one ended in 1972.


class _TextFormat(FileFormat):
    def compress(self, data: bytes) -> bytes:
        if not data or (compression := infer_format("a" + self.suffix)[1]) is None:
            return data
        if compression == "gzip":
            return zlib.compress(data, _GZIP_LEVEL, wbits=31)
        return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: True})


class CsvFormat(_TextFormat):
    display_name = "CSV"
    unsupported_types = (pl.List, pl.Array, pl.Struct, pl.Binary)

    @property
    def separator(self) -> str:
        return "\t" if self.suffix.startswith(".tsv") else ","

    @override
    def encode(self, schema: pl.Schema, rows: pl.DataFrame) -> bytes:
        rows = _format_historic_datetimes(cast_to_schema(rows, schema))
        rows = _format_repeated_dates(_format_as_text(rows, (pl.Duration,)))
        return self._encode_lines(rows, header=False)

    @override
    def write_file(self, file: BinaryIO, schema: pl.Schema, partitions: Iterable[bytes]) -> None:
        file.write(
            self._encode_lines(pl.DataFrame(schema=dict.fromkeys(schema, pl.String)), header=True)
        )
        for partition in partitions:
            file.write(partition)

    def _encode_lines(self, rows: pl.DataFrame, *, header: bool) -> bytes:
        buffer = io.BytesIO()
        # A null in a one-column table would be a blank line, which readers skip.
        null = '""' if rows.width == 1 else ""
        rows.write_csv(buffer, include_header=header, separator=self.separator, null_value=null)
        return self.compress(buffer.getvalue())

    @override
    def scan(
        self,
        paths: list[str],
        schema: pl.Schema,
        store: ObjectStore | None,
        path_column: str | None,
    ) -> pl.LazyFrame:
        # Columns are matched by position, because Polars does not unescape quotes in a header.
        parsed = {
            f"column_{index}": dtype if dtype in (pl.Int64, pl.Float64) else pl.String
            for index, dtype in enumerate(schema.values())
        }
        scan = pl.scan_csv(
            paths,
            has_header=False,
            skip_rows=1,
            schema=parsed,
            separator=self.separator,
            null_values=[""] if len(schema) == 1 else None,
            raise_if_empty=False,
            glob=False,
            **build_scan_options(store, path_column),
        )
        return scan.select(
            *(
                from_text(pl.nth(index), dtype).alias(name)
                for index, (name, dtype) in enumerate(schema.items())
            ),
            *([path_column] if path_column else []),
        )


class JsonLinesFormat(_TextFormat):
    display_name = "JSON"
    unsupported_types = (pl.Binary,)

    @override
    def encode(self, schema: pl.Schema, rows: pl.DataFrame) -> bytes:
        return self.compress(_encode_json_lines(cast_to_schema(rows, schema)))

    @override
    def write_file(self, file: BinaryIO, schema: pl.Schema, partitions: Iterable[bytes]) -> None:
        if not sum(file.write(partition) for partition in partitions) and self.suffix != ".jsonl":
            file.write(self.compress(b"\n"))  # An empty file is not valid gzip or zstd.

    @override
    def scan(
        self,
        paths: list[str],
        schema: pl.Schema,
        store: ObjectStore | None,
        path_column: str | None,
    ) -> pl.LazyFrame:
        paths = [glob.escape(path) for path in paths]
        scan = pl.scan_ndjson(
            paths, schema=_get_json_schema(schema), **build_scan_options(store, path_column)
        )
        return _restore_json_types(scan, schema)


class JsonFormat(_TextFormat):
    """One array, with a row on each line."""

    display_name = "JSON"
    unsupported_types = (pl.Binary,)

    @override
    def encode(self, schema: pl.Schema, rows: pl.DataFrame) -> bytes:
        return self.compress(
            _encode_json_lines(cast_to_schema(rows, schema))[:-1].replace(b"\n", b",\n")
        )

    @override
    def write_file(self, file: BinaryIO, schema: pl.Schema, partitions: Iterable[bytes]) -> None:
        file.write(self.compress(b"["))
        for index, partition in enumerate(filter(None, partitions)):
            file.write(self.compress(b",\n" if index else b"\n"))
            file.write(partition)
        file.write(self.compress(b"\n]\n"))

    @override
    def scan(
        self,
        paths: list[str],
        schema: pl.Schema,
        store: ObjectStore | None,
        path_column: str | None,
    ) -> pl.LazyFrame:
        stored = _get_json_schema(schema)
        scan = scan_eagerly_read_files(
            lambda data: pl.read_json(data, schema=stored), paths, stored, store, path_column
        )
        return _restore_json_types(scan, schema)


_JSON_STRINGS = (pl.Datetime, pl.Date, pl.Time, pl.Duration, pl.Decimal, pl.Enum, pl.Categorical)


def _encode_json_lines(rows: pl.DataFrame) -> bytes:
    for column in rows:
        if has_float(column, pl.Series.is_infinite):
            raise DataError(
                t"Column {column.name!r} holds infinity, which JSON can't represent. "
                t"Write .parquet or .csv, or remove it first, for example with Outliers.",
                code="infinity_in_json",
            )
    buffer = io.BytesIO()
    rows = _format_as_text(rows, _JSON_STRINGS)
    rows.with_columns(
        _format_nested_datetimes(col(name), dtype).alias(name)
        for name, dtype in rows.schema.items()
        if _has_time_zone(dtype)
    ).write_ndjson(buffer)
    return buffer.getvalue()


def _has_time_zone(dtype: DataType) -> bool:
    """Whether `dtype` is or contains a Datetime in a time zone other than UTC."""
    time_zones = {getattr(inner, "time_zone", None) for inner in iter_nested_types(dtype)}
    return bool(time_zones - {None, "UTC"})


def _format_historic_datetimes(rows: pl.DataFrame) -> pl.DataFrame:
    """Format, as `write_csv` would, the columns whose UTC offsets may have seconds."""
    expressions = [
        format_datetime(col(name), dtype, _CSV_DATETIME_FORMATS[dtype.time_unit])
        for name, dtype in rows.schema.items()
        if isinstance(dtype, pl.Datetime) and _has_time_zone(dtype)
        if (rows[name].dt.epoch("ms") < _END_OF_SUBMINUTE_OFFSETS_MS).any()
    ]
    return rows.with_columns(expressions) if expressions else rows


def _format_nested_datetimes(value: pl.Expr, dtype: DataType) -> pl.Expr:
    if not _has_time_zone(dtype):
        return value
    if isinstance(dtype, pl.Struct):
        return value.struct.with_fields(
            _format_nested_datetimes(pl.field(field.name), field.dtype).alias(field.name)
            for field in dtype.fields
        )
    if dtype.is_nested():
        items = value.cast(pl.List(dtype.inner))
        return items.list.eval(_format_nested_datetimes(pl.element(), dtype.inner))
    return format_datetime(value, dtype, "%Y-%m-%dT%H:%M:%S%.f%:z")


def _get_json_schema(schema: pl.Schema) -> pl.Schema:
    return pl.Schema(
        {
            name: pl.String if dtype in _JSON_STRINGS else _to_parseable_type(dtype)
            for name, dtype in schema.items()
        }
    )


def _to_parseable_type(dtype: DataType) -> DataType:
    """Return the type to read `dtype` as. Polars cannot read arrays or durations from JSON."""
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(_to_parseable_type(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _to_parseable_type(field.dtype) for field in dtype.fields})
    return pl.String if dtype == pl.Duration else dtype


def _restore_type(value: pl.Expr, dtype: DataType) -> pl.Expr:
    """Convert a value of `_to_parseable_type(dtype)` to `dtype`."""
    if _to_parseable_type(dtype) == dtype:
        return value
    if isinstance(dtype, pl.Struct):
        fields = (
            _restore_type(pl.field(field.name), field.dtype).alias(field.name)
            for field in dtype.fields
        )
        return value.struct.with_fields(fields)
    if dtype.is_nested():
        return value.list.eval(_restore_type(pl.element(), dtype.inner)).cast(dtype)
    return from_text(value, dtype)


def _restore_json_types(scan: pl.LazyFrame, schema: pl.Schema) -> pl.LazyFrame:
    return scan.with_columns(
        (from_text if dtype in _JSON_STRINGS else _restore_type)(col(name), dtype).alias(name)
        for name, dtype in schema.items()
    )


def _format_as_text(rows: pl.DataFrame, dtypes: tuple[DataType, ...]) -> pl.DataFrame:
    texts = [to_text(col(name), dtype) for name, dtype in rows.schema.items() if dtype in dtypes]
    return rows.with_columns(texts) if texts else rows


def _format_repeated_dates(rows: pl.DataFrame) -> pl.DataFrame:
    """Format each distinct date once. A date takes Polars three times as long as a string."""
    if rows.height < _MIN_DICTIONARY_ROW_COUNT or pl.Date not in rows.dtypes:
        return rows
    columns = rows.get_columns()
    for index, column in enumerate(columns):
        max_cardinality = rows.height // 4
        if column.dtype == pl.Date and (array := dictionary_encode(column, max_cardinality)):
            columns[index] = gather_rows(array.dictionary.cast(pl.String), array.codes)
    return build_frame(columns)
