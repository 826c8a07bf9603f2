"""The PostgreSQL dialect, through ADBC."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import cast, override

import polars as pl
lazy import pyarrow as pa

from fastprep.core.frames import build_frame
from fastprep.errors import FastprepError, MachineError, UsageError, import_extra
from fastprep.io.filesystem.table_locations import DatabaseUri
from fastprep.io.tables.conversion import ANY_NUMBER, create_value_error, to_portable_type
from fastprep.io.tables.databases.adbc import AdbcSession
from fastprep.io.tables.databases.base import (
    LOADS_TABLE,
    LOCK_TIMEOUT_SECONDS,
    STAGING_TABLE,
    Access,
    DatabaseStore,
    Session,
)
from fastprep.io.tables.options import LoadOptions
from fastprep.io.tables.sql import quote_identifier
from fastprep.io.tables.store import StoreResources, TableSchema

_TYPES: dict[str, pl.DataType] = {
    "boolean": pl.Boolean(),
    "smallint": pl.Int16(),
    "integer": pl.Int32(),
    "bigint": pl.Int64(),
    "real": pl.Float32(),
    "double precision": pl.Float64(),
    "text": pl.String(),
    "bytea": pl.Binary(),
    "date": pl.Date(),
    "time without time zone": pl.Time(),
    "timestamp without time zone": pl.Datetime("us"),
    "timestamp with time zone": pl.Datetime("us", "UTC"),
}
_MODIFIER = re.compile(r"\((\d+)(?:,(\d+))?\)")
_MAX_IDENTIFIER_BYTES = 63
_MAX_DECIMAL_PRECISION = 38
_LOCK_SQL = "SELECT 1 FROM pg_advisory_xact_lock(hashtext('fastprep'), hashtext($1))"


class PostgresqlStore(DatabaseStore):
    binary_collation = ' COLLATE "C"'
    constrained_types = (pl.String, pl.Time)

    def __init__(
        self, uri: DatabaseUri, table: str | None, query: str | None, resources: StoreResources
    ) -> None:
        super().__init__(uri, table, query, resources)
        self._driver = import_extra("adbc_driver_postgresql.dbapi", "postgresql")
        self.driver_errors = (self._driver.Error,)

    @override
    @contextmanager
    def connect(self, access: Access) -> Iterator[Session]:
        with self._driver.connect(
            f"postgresql://{self.uri.address}", autocommit=True
        ) as connection:
            session = AdbcSession(connection, "adbc.postgresql.batch_size_hint_bytes")
            if access == "read":
                session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            else:  # Each statement must see the commits that preceded the lock.
                session.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
                session.execute(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'")
                session.fetch_rows(_LOCK_SQL, [self.get_record_name()])
            yield session

    @override
    def translate_error(self, error: Exception, cause: str, action: str) -> FastprepError:
        if "authentication failed" in cause or "no password supplied" in cause:
            return UsageError(
                t"The database refused access while {action}: {cause}. Check the credentials.",
                code="access_denied",
            )
        sqlstate = getattr(error, "sqlstate", None) or "08"
        if sqlstate.startswith(("08", "40", "53", "55", "57", "58")):  # Transient classes.
            return MachineError(
                t"The database failed while {action}: {cause}. Check the URI and the server, "
                t"and run again.",
                code="database_unavailable",
            )
        return super().translate_error(error, cause, action)

    @override
    def get_record_name(self) -> str:
        return self.table_path[-1]

    @override
    def create_loads_table(self, session: Session, loads_sql: str) -> None:
        session.fetch_rows(_LOCK_SQL, [LOADS_TABLE])  # IF NOT EXISTS is not safe in a race.
        super().create_loads_table(session, loads_sql)

    @override
    def describe_table(self, session: Session, path: Sequence[str]) -> Mapping[str, str]:
        rows = session.fetch_rows(
            "SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute "
            "WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            [".".join(map(quote_identifier, path))],
        )
        return dict(rows)

    @override
    def read_table_schema(self, session: Session) -> TableSchema | None:
        sql_types = self.describe_table(session, self.table_path)
        return {name: _parse_sql_type(sql_type) for name, sql_type in sql_types.items()} or None

    @override
    def to_storage_type(self, dtype: pl.DataType) -> pl.DataType | None:
        return pl.Int16() if dtype == pl.Int8 else to_portable_type(dtype)

    @override
    def to_sql_type(self, session: Session, dtype: pl.DataType) -> str:
        if isinstance(dtype, pl.Decimal):
            return f"numeric({dtype.precision},{dtype.scale})"
        return next(name for name, known_type in _TYPES.items() if known_type == dtype)

    @override
    def resolve_types(
        self, schema: TableSchema, options: LoadOptions, existing: TableSchema | None
    ) -> TableSchema:
        for column in (*self.table_path, *schema):
            if not 0 < len(column.encode()) <= _MAX_IDENTIFIER_BYTES:
                raise UsageError(
                    t"PostgreSQL needs names of 1 to {_MAX_IDENTIFIER_BYTES} bytes, which "
                    t"{column!r} is not. Rename it.",
                    code="invalid_identifier",
                )
        return super().resolve_types(schema, options, existing)

    @override
    def validate_values(self, series: pl.Series) -> None:
        if series.dtype == pl.String and series.str.contains("\0", literal=True).any():
            raise create_value_error(series.name, self.name, "a NUL character")
        if series.dtype == pl.Time and (series.to_physical() % 1000 != 0).any():
            raise create_value_error(series.name, self.name, "a time with nanoseconds")

    @override
    def to_driver_series(self, series: pl.Series) -> pl.Series:
        if series.dtype == pl.Time:
            return series.dt.to_string("%H:%M:%S%.6f")
        return series if series.dtype in _TYPES.values() else series.cast(pl.String)

    @override
    def build_staged_value(self, session: Session, column: str, alias: str, sql_type: str) -> str:
        if sql_type == "numeric":  # A direct cast of a float keeps only 15 digits.
            return f"CAST(CAST({alias} AS text) AS numeric)"
        value = f"CAST({alias} AS {sql_type})"
        if _MODIFIER.search(sql_type):  # A cast to varchar(3) or timestamp(0) truncates silently.
            base_type = re.sub(r"^character$", "bpchar", _MODIFIER.sub("", sql_type))
            is_changed = f"{value} <> CAST({alias} AS {base_type})"
            if session.fetch_rows(f"SELECT 1 FROM {STAGING_TABLE} WHERE {is_changed} LIMIT 1"):
                raise create_value_error(column, self.name, f"a value that {sql_type} can't hold")
        return value

    @override
    def select_frames(self, session: Session) -> Iterator[pl.DataFrame]:
        source_sql = f"({self.select_sql}) AS source"
        with cast("AdbcSession", session).connection.cursor() as cursor:
            fields = cursor.adbc_execute_schema(f"SELECT * FROM {source_sql}")
        values, decimal_types = [], {}
        for field in fields:
            value = quote_identifier(field.name)
            type_name = (field.metadata or {}).get(b"ADBC:postgresql:typname")
            lacks_polars_type = isinstance(
                field.type, pa.BaseExtensionType
            ) or pa.types.is_interval(field.type)
            if type_name == b"numeric":
                decimal_types[field.name] = _measure_numeric(session, value, source_sql)
            if lacks_polars_type or type_name == b"numeric":
                value = f"CAST({value} AS text) AS {value}"
            values.append(value)
        sql = f"SELECT {', '.join(values)} FROM {source_sql}"
        for frame in session.fetch_frames(sql, self.resources.batch_bytes // 4):
            yield build_frame(
                series.cast(decimal_types.get(series.name, series.dtype)) for series in frame
            )


def _parse_sql_type(sql_type: str) -> pl.DataType:
    """Return the type of the values that a column accepts. A type such as uuid accepts text."""
    base_type, modifier = _MODIFIER.sub("", sql_type), _MODIFIER.search(sql_type)
    if base_type != "numeric":
        return _TYPES.get(base_type, pl.String())
    if modifier and int(modifier[2] or 0) <= int(modifier[1]) <= _MAX_DECIMAL_PRECISION:
        return pl.Decimal(int(modifier[1]), int(modifier[2] or 0))
    return ANY_NUMBER


def _measure_numeric(session: Session, column_sql: str, source_sql: str) -> pl.DataType:
    """Return the Decimal type that holds every value of a numeric column, or else String."""
    [(scale, digit_count, has_non_finite)] = session.fetch_rows(
        f"SELECT coalesce(max(scale({column_sql})), 0), "
        f"coalesce(length(trunc(max(abs({column_sql})))::text), 0), "
        f"bool_or({column_sql} IS NOT NULL AND scale({column_sql}) IS NULL) FROM {source_sql}"
    )
    if has_non_finite or scale + digit_count > _MAX_DECIMAL_PRECISION:
        return pl.String()
    return pl.Decimal(_MAX_DECIMAL_PRECISION, scale)
