"""Loads a database table in one transaction: stage, merge, and record the input files."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from typing import ClassVar, Literal, Protocol, override

import polars as pl
lazy import pyarrow as pa

from fastprep.core.frames import build_frame
from fastprep.errors import DataError, FastprepError, UsageError, get_first_line
from fastprep.io.filesystem.table_locations import DatabaseUri
from fastprep.io.tables.options import LoadOptions
from fastprep.io.tables.sql import build_not_older_predicate, join_identifiers, quote_identifier
from fastprep.io.tables.staging import StagedRows
from fastprep.io.tables.store import (
    LoadConflictError,
    LoadedFiles,
    StoreResources,
    TableSchema,
    TableStore,
)
from fastprep.messages import Option

LOADS_TABLE = "_fastprep_loads"
STAGING_TABLE = "_fastprep_staging"
LOCK_TIMEOUT_SECONDS = 600

type Access = Literal["read", "write"]


class Session(Protocol):
    """A connection in autocommit mode, on which transactions are explicit."""

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> None: ...

    def fetch_rows(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple]: ...

    def fetch_frames(self, sql: str, batch_size: int) -> Iterator[pl.DataFrame]:
        """Yield an empty frame, and then batches of `batch_size` in the driver's own unit."""

    def stage_rows(self, reader: pa.RecordBatchReader) -> None:
        """Make the rows of `reader` available as the temporary `STAGING_TABLE`."""


class DatabaseStore(TableStore):
    """The table `table`, which may be `schema.table`, or the result of `query`."""

    driver_errors: tuple[type[Exception], ...]
    placeholder: ClassVar[str] = "${}"
    """The format of a numbered parameter."""
    binary_collation: ClassVar[str] = ""
    """The clause that compares strings by code point, as Polars does."""
    needs_key_index: ClassVar[bool] = True

    def __init__(
        self, uri: DatabaseUri, table: str | None, query: str | None, resources: StoreResources
    ) -> None:
        self.uri, self.resources = uri, resources
        self.name = f"{uri.redacted} ({'query' if table is None else f'table {table}'})"
        self.query = query and query.strip().rstrip(";")
        self.table_path = (table or "").split(".", 1)
        self.table_sql = _quote_path(self.table_path)
        self._loads_path = [*self.table_path[:-1], LOADS_TABLE]

    @property
    def select_sql(self) -> str:
        # The line break ends a trailing comment.
        return f"{self.query}\n" if self.query else f"SELECT * FROM {self.table_sql}"

    @abstractmethod
    def connect(self, access: Access) -> AbstractContextManager[Session]:
        """Open a transaction, which is rolled back on exit unless it was committed.

        For writing, wait until no other load of this table is in progress.
        """

    @abstractmethod
    def describe_table(self, session: Session, path: Sequence[str]) -> Mapping[str, str]:
        """Return the SQL type of each column of the table at `path`; none if it is absent."""

    @abstractmethod
    def read_table_schema(self, session: Session) -> TableSchema | None: ...

    @abstractmethod
    def to_sql_type(self, session: Session, dtype: pl.DataType) -> str: ...

    @abstractmethod
    def select_frames(self, session: Session) -> Iterator[pl.DataFrame]:
        """Yield the result of `select_sql`, with Polars types."""

    def has_database(self) -> bool:
        return True

    def to_driver_series(self, series: pl.Series) -> pl.Series:
        """Return `series`, which has its table type, in a form that the driver sends exactly."""
        return series

    def build_staged_value(self, session: Session, column: str, alias: str, sql_type: str) -> str:
        """Return SQL for the staged `column`, which is named `alias`, as a value of `sql_type`."""
        return alias

    def create_loads_table(self, session: Session, loads_sql: str) -> None:
        session.execute(
            f"CREATE TABLE IF NOT EXISTS {loads_sql} (table_name TEXT NOT NULL, "
            "digest TEXT NOT NULL, file TEXT NOT NULL, loaded_at TEXT NOT NULL, "
            "PRIMARY KEY (table_name, digest))"
        )

    def get_record_name(self) -> str:
        """Return the table's name in `LOADS_TABLE`, which is the same for each of its spellings."""
        return self.table_path[-1].lower()

    def translate_error(self, error: Exception, cause: str, action: str) -> FastprepError:
        return DataError(t"The database failed while {action}: {cause}.", code="database_error")

    @override
    def read_schema(self) -> TableSchema | None:
        if not self.has_database():
            return None
        with self._open_session("read", "opening") as session:
            return self.read_table_schema(session)

    @override
    def read_frames(self) -> Iterator[pl.DataFrame]:
        if not self.has_database():
            raise UsageError(
                t"There is no database {self.uri.redacted}. Check the path.", code="no_such_file"
            )
        with self._open_session("read", "reading") as session:
            if not (self.query or self.describe_table(session, self.table_path)):
                raise UsageError(
                    t"There is no {self.name}. Check {Option('table')}.", code="no_such_table"
                )
            yield from self.select_frames(session)

    @override
    def find_loaded(self, digests: Collection[str]) -> set[str]:
        if not self.has_database():
            return set()
        with self._open_session("read", "opening") as session:
            return self._read_loaded(session).intersection(digests)

    @override
    def validate_options(self, options: LoadOptions, existing: TableSchema | None) -> None:
        if options.partition_by or options.mode == "replace_partitions":
            raise UsageError(
                t"{Option('partition_by')} and {Option('mode', 'replace_partitions')} do not "
                t"apply to a database. Omit them.",
                code="unsupported_mode",
            )
        super().validate_options(options, existing)

    @override
    def load(self, rows: StagedRows, options: LoadOptions, files: LoadedFiles) -> None:
        with self._open_session("write", "loading") as session:
            existing = self.read_table_schema(session)
            types = self.resolve_types(rows.schema, options, existing)
            if options.is_incremental and self._read_loaded(session).intersection(files):
                raise LoadConflictError(self.name)
            self.validate_rows(rows, types)
            self._prepare_table(session, options, types, existing)
            source_sql = self._stage_rows(session, rows, types)
            is_new_table = existing is None or options.mode == "replace"
            self._merge_rows(
                session, source_sql, types, () if is_new_table else options.key, options
            )
            if existing is None and options.key and self.needs_key_index:
                self.create_key_index(session, options.key)
            self._record_files(session, files, is_new_table)
            session.execute("COMMIT")

    def create_key_index(self, session: Session, key: Sequence[str]) -> None:
        session.execute(f"CREATE INDEX ON {self.table_sql} ({join_identifiers(key)})")

    def _prepare_table(
        self,
        session: Session,
        options: LoadOptions,
        types: TableSchema,
        existing: TableSchema | None,
    ) -> None:
        """Create, empty or extend the table, so that it has every column of `types`."""
        if existing is not None and options.mode == "replace":
            if list(existing.items()) == list(types.items()):  # Keeps indexes, grants and views.
                session.execute(f"DELETE FROM {self.table_sql}")
                return
            session.execute(f"DROP TABLE {self.table_sql}")
            existing = None
        definitions = [
            f"{quote_identifier(name)} {self.to_sql_type(session, dtype)}"
            for name, dtype in types.items()
            if name not in (existing or ())
        ]
        if existing is None:
            session.execute(f"CREATE TABLE {self.table_sql} ({', '.join(definitions)})")
            return
        for definition in definitions:
            session.execute(f"ALTER TABLE {self.table_sql} ADD COLUMN {definition}")

    def _stage_rows(self, session: Session, rows: StagedRows, types: TableSchema) -> str:
        """Send `rows` to the database, and return a subquery with the table's names and types."""
        aliases = {name: f"c{index}" for index, name in enumerate(types)}

        def to_driver_frame(frame: pl.DataFrame) -> pl.DataFrame:
            return build_frame(
                self.to_driver_series(series).alias(aliases[series.name])
                for series in self.cast_frame(frame, types)
            )

        session.stage_rows(rows.to_arrow_reader(to_driver_frame))
        sql_types = self.describe_table(session, self.table_path)
        values = [
            f"{self.build_staged_value(session, name, alias, sql_types[name])} "
            f"AS {quote_identifier(name)}"
            for name, alias in aliases.items()
        ]
        return f"(SELECT {', '.join(values)} FROM {STAGING_TABLE})"

    def _merge_rows(
        self,
        session: Session,
        source_sql: str,
        types: TableSchema,
        key: Sequence[str],
        options: LoadOptions,
    ) -> None:
        """Update the rows that match on `key`, and insert the others. No unique index is needed."""
        columns = join_identifiers(types)
        insert = f"INSERT INTO {self.table_sql} ({columns}) SELECT * FROM {source_sql} AS staged"
        if not key:
            session.execute(insert)
            return
        new = {name: f"staged.{quote_identifier(name)}" for name in types}
        stored = {name: f"existing.{quote_identifier(name)}" for name in types}
        is_match = " AND ".join(f"{stored[name]} = {new[name]}" for name in key)
        operands = [
            (new[name] + (self.binary_collation if types[name] == pl.String else ""), stored[name])
            for name in options.order_by
        ]
        assignments = [
            f"{quote_identifier(name)} = {new[name]}" for name in types if name not in key
        ]
        if assignments:
            session.execute(
                f"UPDATE {self.table_sql} AS existing SET {', '.join(assignments)} "
                f"FROM {source_sql} AS staged "
                f"WHERE {is_match} AND {build_not_older_predicate(operands)}"
            )
        session.execute(
            f"{insert} WHERE NOT EXISTS "
            f"(SELECT 1 FROM {self.table_sql} AS existing WHERE {is_match})"
        )

    def _read_loaded(self, session: Session) -> set[str]:
        """Return the recorded digests. The record of a table that was dropped does not count."""
        paths = (self.table_path, self._loads_path)
        if not all(self.describe_table(session, path) for path in paths):
            return set()
        rows = session.fetch_rows(
            f"SELECT digest FROM {_quote_path(self._loads_path)} "
            f"WHERE table_name = {self.placeholder.format(1)}",
            [self.get_record_name()],
        )
        return {digest for (digest,) in rows}

    def _record_files(self, session: Session, files: LoadedFiles, is_new_table: bool) -> None:
        loads_sql, record_name = _quote_path(self._loads_path), self.get_record_name()
        if not self.describe_table(session, self._loads_path):
            if not files:
                return
            self.create_loads_table(session, loads_sql)
        placeholders = [self.placeholder.format(number) for number in range(1, 5)]
        if is_new_table:
            session.execute(
                f"DELETE FROM {loads_sql} WHERE table_name = {placeholders[0]}", [record_name]
            )
        loaded_at = datetime.now(UTC).isoformat(timespec="seconds")
        for digest, file in files.items():
            session.execute(
                f"INSERT INTO {loads_sql} VALUES ({', '.join(placeholders)})",
                [record_name, digest, file.encode(errors="backslashreplace").decode(), loaded_at],
            )

    @contextmanager
    def _open_session(self, access: Access, verb: str) -> Iterator[Session]:
        error_types: tuple[type[Exception], ...] = (*self.driver_errors, OSError, pa.ArrowException)
        try:
            with self.connect(access) as session:
                yield session
        except error_types as error:
            redacted_error = Exception(self.uri.redact_passwords(str(error)))
            cause = get_first_line(redacted_error)
            translated_error = self.translate_error(error, cause, f"{verb} {self.name}")
        else:
            return
        # The driver's error may quote the password, so it must not be this one's context.
        raise translated_error from None


def _quote_path(path: Sequence[str]) -> str:
    return ".".join(map(quote_identifier, path))
