"""The SQLite dialect, through ADBC. Dates and times are ISO 8601 text, and booleans 0 or 1."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import override

import polars as pl

from fastprep.core.frames import build_frame
from fastprep.errors import FastprepError, MachineError
from fastprep.io.tables.conversion import create_value_error, to_portable_type
from fastprep.io.tables.databases.adbc import AdbcSession
from fastprep.io.tables.databases.base import (
    LOCK_TIMEOUT_SECONDS,
    Access,
    Session,
)
from fastprep.io.tables.databases.file_database import FileDatabaseStore
from fastprep.io.tables.sql import join_identifiers, quote_identifier
from fastprep.io.tables.store import TableSchema

_TYPES: dict[str, pl.DataType] = {
    "INTEGER": pl.Int64(),
    "REAL": pl.Float64(),
    "TEXT": pl.String(),
    "BLOB": pl.Binary(),
    "BOOLEAN": pl.Boolean(),
    "DATE": pl.Date(),
    "TIME": pl.Time(),
    "TIMESTAMP": pl.Datetime("us"),
    "TIMESTAMPTZ": pl.Datetime("us", "UTC"),
    "DATETIME": pl.Datetime("us"),
}
# The widths are fixed, so that the order of the text is the order of the values.
_TEXT_FORMATS: dict[pl.DataType, str] = {
    pl.Date(): "%Y-%m-%d",
    pl.Time(): "%H:%M:%S%.9f",
    pl.Datetime("us"): "%Y-%m-%d %H:%M:%S%.6f",
    pl.Datetime("us", "UTC"): "%Y-%m-%d %H:%M:%S%.6f%:z",
}
# SQLite does not enforce a declared type. Each condition holds for a value that conforms to it.
_IS_TIMESTAMP = "datetime(substr({0}, 1, 19), '+0 days') = replace(substr({0}, 1, 19), 'T', ' ')"
_CONFORMANCE_SQL: dict[pl.DataType, str] = {
    pl.Boolean(): "{0} IN (0, 1)",
    pl.Date(): "date({0}, '+0 days') = {0}",
    pl.Time(): "time(substr({0}, 1, 8), '+0 days') = substr({0}, 1, 8) AND time({0}) IS NOT NULL "
    "AND substr({0}, 9) NOT GLOB '*[^.0-9]*'",
    pl.Datetime("us"): f"{_IS_TIMESTAMP} AND length({{0}}) <= 26 AND date({{0}}) IS NOT NULL "
    "AND substr({0}, 20) NOT GLOB '*[^.0-9]*'",
    pl.Datetime("us", "UTC"): f"{_IS_TIMESTAMP} AND length({{0}}) <= 32 "
    "AND date({0}) IS NOT NULL AND {0} GLOB '*[0-9][+-][0-9][0-9]:[0-9][0-9]'",
}
_SAMPLE_LITERALS = {"INTEGER": "0", "REAL": "0.5", "TEXT": "''", "BLOB": "x'00'"}
_SOURCE_VIEW = "_fastprep_source"


class SqliteStore(FileDatabaseStore):
    placeholder = "?{}"
    constrained_types = (pl.Float64, pl.Date, pl.Datetime)
    driver_module, extra = "adbc_driver_sqlite.dbapi", "sqlite"

    @override
    @contextmanager
    def connect(self, access: Access) -> Iterator[Session]:
        if access == "write":
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
        # A reader opens the file for writing too, so that it can roll back a killed writer.
        uri = f"{Path(self._path).as_uri()}?mode={'rw' if access == 'read' else 'rwc'}"
        with self._driver.connect(uri, autocommit=True) as connection:
            session = AdbcSession(connection, "adbc.sqlite.query.batch_rows")
            session.fetch_rows(f"PRAGMA busy_timeout = {LOCK_TIMEOUT_SECONDS * 1000}")
            session.execute("BEGIN" if access == "read" else "BEGIN IMMEDIATE")
            yield session

    @override
    def translate_error(self, error: Exception, cause: str, action: str) -> FastprepError:
        if any(phrase in cause for phrase in ("is locked", "disk is full", "disk I/O error")):
            return MachineError(
                t"The database failed while {action}: {cause}. Run again.",
                code="database_unavailable",
            )
        return super().translate_error(error, cause, action)

    @override
    def describe_table(self, session: Session, path: Sequence[str]) -> Mapping[str, str]:
        *schema, table = map(quote_identifier, path)
        rows = session.fetch_rows(f"PRAGMA {'.'.join([*schema, 'table_xinfo'])}({table})")
        return {name: sql_type for _, name, sql_type, *_, hidden in rows if hidden != 1}

    @override
    def read_table_schema(self, session: Session) -> TableSchema | None:
        sql_types = self.describe_table(session, self.table_path)
        return {name: _parse_sql_type(sql_type) for name, sql_type in sql_types.items()} or None

    @override
    def to_storage_type(self, dtype: pl.DataType) -> pl.DataType | None:
        if dtype.is_numeric():
            is_integral = dtype.is_integer() or getattr(dtype, "scale", None) == 0
            return pl.Int64() if is_integral else pl.Float64()
        return to_portable_type(dtype)

    @override
    def to_sql_type(self, session: Session, dtype: pl.DataType) -> str:
        return next(name for name, known_type in _TYPES.items() if known_type == dtype)

    @override
    def create_key_index(self, session: Session, key: Sequence[str]) -> None:
        table = self.table_path[-1]
        index_name = quote_identifier(f"_fastprep_key_{table}_{os.urandom(4).hex()}")
        session.execute(
            f"CREATE INDEX {index_name} ON {quote_identifier(table)} ({join_identifiers(key)})"
        )

    @override
    def validate_values(self, series: pl.Series) -> None:
        if series.dtype.is_float() and series.is_nan().any():
            raise create_value_error(series.name, self.name, "a NaN")
        has_year = isinstance(series.dtype, pl.Date | pl.Datetime)
        if has_year and not series.dt.year().is_between(0, 9999).all():
            raise create_value_error(series.name, self.name, "a year outside 0 to 9999")

    @override
    def to_driver_series(self, series: pl.Series) -> pl.Series:
        if text_format := _TEXT_FORMATS.get(series.dtype):
            return series.dt.to_string(text_format)
        return series.cast(pl.Int64) if series.dtype == pl.Boolean else series

    @override
    def select_frames(self, session: Session) -> Iterator[pl.DataFrame]:
        # A view reports the declared types of a query's columns.
        session.execute(f"CREATE TEMP VIEW {_SOURCE_VIEW} AS {self.select_sql}")
        declared_types = self.describe_table(session, [_SOURCE_VIEW])
        types, row_bytes = _measure_columns(session, declared_types)
        storage_classes = {name: _get_storage_class(dtype) for name, dtype in types.items()}
        # The driver takes types from the first batch, so a row of each type precedes the data.
        first_row = ", ".join(
            f"{_SAMPLE_LITERALS[storage_class]} AS {quote_identifier(name)}"
            for name, storage_class in storage_classes.items()
        )
        values = ", ".join(
            f"CAST({quote_identifier(name)} AS {storage_class})"
            for name, storage_class in storage_classes.items()
        )
        # LIMIT stops the optimizer from dropping the query's ORDER BY.
        sql = (
            f"SELECT {first_row} UNION ALL "
            f"SELECT {values} FROM (SELECT * FROM {_SOURCE_VIEW} LIMIT -1)"
        )
        batch_row_count = max(self.resources.batch_bytes // row_bytes, 1)
        for index, frame in enumerate(session.fetch_frames(sql, batch_row_count)):
            rows = frame.slice(1) if index == 1 else frame
            yield build_frame(_decode_series(series, types[series.name]) for series in rows)


def _parse_sql_type(sql_type: str) -> pl.DataType:
    """Apply SQLite's rules of type affinity to a declared type."""
    sql_type = sql_type.upper()
    if sql_type in _TYPES:
        return _TYPES[sql_type]
    if "INT" in sql_type:
        return pl.Int64()
    is_text = not sql_type or any(word in sql_type for word in ("CHAR", "CLOB", "TEXT"))
    return pl.String() if is_text else pl.Float64()


def _get_storage_class(dtype: pl.DataType) -> str:
    if dtype == pl.Boolean:
        return "INTEGER"
    return next((name for name in _SAMPLE_LITERALS if _TYPES[name] == dtype), "TEXT")


def _measure_columns(
    session: Session, declared_types: Mapping[str, str]
) -> tuple[dict[str, pl.DataType], int]:
    """Return the type that holds every value of each column, and an upper bound on a row's size."""
    summaries = []
    for name, sql_type in declared_types.items():
        column = quote_identifier(name)
        conforms = _CONFORMANCE_SQL.get(_parse_sql_type(sql_type), "0").format(column)
        kind = (
            f"CASE WHEN {column} IS NULL THEN NULL WHEN {conforms} THEN 'declared' "
            f"WHEN typeof({column}) = 'integer' AND {column} <> CAST({column} AS REAL) "
            f"THEN 'large' ELSE typeof({column}) END"
        )
        summaries.append(
            f"coalesce(max(length({column})), 0) "
            f"|| coalesce(',' || group_concat(DISTINCT {kind}), '')"
        )
    [row] = session.fetch_rows(f"SELECT {', '.join(summaries)} FROM {_SOURCE_VIEW}")
    types, row_bytes = {}, 0
    for (name, sql_type), summary in zip(declared_types.items(), row, strict=True):
        max_length, *kinds = summary.split(",")
        types[name] = _select_type(set(kinds), _parse_sql_type(sql_type))
        row_bytes += 16 + int(max_length)
    return types, row_bytes


def _select_type(kinds: set[str], declared_type: pl.DataType) -> pl.DataType:
    """`large` is an integer that a float can't hold, and `declared` a value of `declared_type`."""
    if kinds <= {"declared"}:
        return declared_type
    if declared_type == pl.Boolean:
        kinds = kinds - {"declared"} | {"integer"}
    if kinds <= {"integer", "large"}:
        return pl.Int64()
    if kinds <= {"integer", "real"}:
        return pl.Float64()
    return pl.Binary() if "blob" in kinds else pl.String()


def _decode_series(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    if text_format := _TEXT_FORMATS.get(dtype):
        text_format = text_format.replace("%.6f", "%.f").replace("%.9f", "%.f")
        text = series.alias("").str.replace("T", " ", literal=True)
        return text.str.strptime(dtype, text_format).alias(series.name)  # type: ignore[arg-type]
    return series.cast(dtype)
