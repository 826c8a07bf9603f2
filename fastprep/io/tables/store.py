"""The interface of a transactional table, and the checks that every load makes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import ClassVar

import polars as pl

from fastprep.core.frames import build_frame
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError, MachineError, UsageError
from fastprep.io.tables.conversion import cast_exactly
from fastprep.io.tables.options import LoadOptions
from fastprep.io.tables.staging import StagedRows
from fastprep.messages import Option

type TableSchema = Mapping[str, pl.DataType]
type LoadedFiles = Mapping[str, str]
"""The name of each input file of a load, by the digest of its content."""


class LoadConflictError(MachineError):
    """A concurrent run committed one of this load's files first. The table is unchanged."""

    def __init__(self, table: str) -> None:
        super().__init__(
            t"Another run loaded some of the same files into {table}. Run again.",
            code="load_conflict",
        )


@frozen_dataclass
class StoreResources:
    """What a run lets a table's library use."""

    batch_bytes: int
    """The size of a batch of rows."""
    working_bytes: int
    """The memory for a sort or a join."""
    get_scratch_directory: Callable[[], Path]


class TableStore(ABC):
    """One Delta table, database table or query. No connection stays open between calls."""

    name: str
    """The location for messages, without credentials."""
    resources: StoreResources
    constrained_types: ClassVar[tuple[type[pl.DataType], ...]] = ()
    """The types of the columns that `validate_values` needs to see."""

    @abstractmethod
    def to_storage_type(self, dtype: pl.DataType) -> pl.DataType | None:
        """Return the type of a new column for values of `dtype`, or None if there is none."""

    @abstractmethod
    def read_schema(self) -> TableSchema | None:
        """Return the types that the table's columns accept, or None if it does not exist."""

    @abstractmethod
    def read_frames(self) -> Iterator[pl.DataFrame]:
        """Yield the rows of one snapshot in batches: at least one, which may be empty."""

    @abstractmethod
    def find_loaded(self, digests: Collection[str]) -> set[str]:
        """Return those of the file `digests` that the table has recorded."""

    @abstractmethod
    def load(self, rows: StagedRows, options: LoadOptions, files: LoadedFiles) -> None:
        """Commit `rows` and the record of `files` in one transaction."""

    def scan(self) -> pl.LazyFrame:
        return pl.defer(
            lambda: pl.concat(self.read_frames()), schema=lambda: next(self.read_frames()).schema
        )

    def validate_options(self, options: LoadOptions, existing: TableSchema | None) -> None:
        """Raise if `options` do not allow a load into a table with the `existing` schema."""
        if existing is not None and options.mode is None:
            raise UsageError(
                t"{self.name} exists. Set {Option('mode', 'append')} to add rows, "
                t"{Option('mode', 'upsert')} to update them by key, or "
                t"{Option('mode', 'replace')} to replace the table.",
                code="mode_required",
            )

    def validate_values(self, series: pl.Series) -> None:  # noqa: B027
        """Raise DataError for a value that is valid for its type, but that the table alters."""

    def resolve_types(
        self, schema: TableSchema, options: LoadOptions, existing: TableSchema | None
    ) -> TableSchema:
        """Return the table's type for each column of `schema`, or raise if a column has none."""
        self.validate_options(options, existing)
        options.validate_columns(schema)
        if options.mode == "replace":
            existing = None
        types = {}
        for column, dtype in schema.items():
            if not column:
                raise UsageError(
                    t"{self.name} needs a name for each column, but one is empty. Rename it.",
                    code="invalid_identifier",
                )
            if existing is not None and column in existing:
                types[column] = existing[column]
                continue
            if existing is not None and (options.new_columns != "add" or column in options.key):
                raise DataError(
                    t"{self.name} has no column {column!r}. Drop or rename it in the recipe or, "
                    t"unless it is a key, set {Option('new_columns', 'add')}.",
                    code="new_column",
                )
            if (storage_type := self.to_storage_type(dtype)) is None:
                raise UsageError(
                    t"Column {column!r} is {dtype}, which {self.name} can't store. "
                    t"Cast or drop it in the recipe.",
                    code="unsupported_type",
                )
            types[column] = storage_type
        return types

    def validate_rows(self, rows: StagedRows, types: TableSchema) -> None:
        """Raise unless the table stores every value unchanged, before a driver sees any."""
        columns = [
            name
            for name, dtype in rows.schema.items()
            if dtype != types[name] or isinstance(dtype, self.constrained_types)
        ]
        for frame in rows.iter_frames(columns) if columns else ():
            for series in self.cast_frame(frame, types):
                self.validate_values(series)

    def cast_frame(self, frame: pl.DataFrame, types: TableSchema) -> pl.DataFrame:
        return build_frame(cast_exactly(series, types[series.name], self.name) for series in frame)
