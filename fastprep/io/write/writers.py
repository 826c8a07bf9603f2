"""The writers that a run stages its outputs with: one for text, and one for a table file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, override

import polars as pl

from fastprep.errors import UsageError
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.write.commit import disk
from fastprep.io.write.commit.destination import Destination, FileDestination, StandardOutput
from fastprep.io.write.formats.base import DataType, FileFormat, to_polars_schema

type EncodedPartition = Any
"""One encoded partition. Its form is private to the writer that encoded it."""
type Schema = Mapping[str, DataType]


class Writer:
    destination: Destination
    written = False

    @property
    def path(self) -> str:
        return self.destination.path


class TextWriter(Writer):
    destination: FileDestination

    def __init__(self, destination: FileDestination) -> None:
        self.destination = destination

    def write(self, text: str) -> None:
        """Stage `text` as the whole file, in UTF-8."""
        self.written = False
        with translate_os_errors(f"writing {self.path}"):
            self.destination.staged.write_bytes(text.encode(errors="backslashreplace"))
        self.written = True


class TableWriter(Writer, ABC):
    writes_parts: ClassVar[bool]
    """Whether the encoder writes the rows itself, so that none return to the driver."""
    notices: Sequence[str] = ()
    """The notices about the rows that `write` staged."""

    @abstractmethod
    def validate_schema(self, schema: Schema, row_count: int | None = None) -> None:
        """Raise if the output cannot hold `schema`, or `row_count` rows if that is known."""

    @abstractmethod
    def create_encoder(self, schema: Schema) -> Callable[[int, pl.DataFrame], EncodedPartition]:
        """Return a picklable, idempotent, thread-safe encoder of a partition's index and rows."""

    @abstractmethod
    def write(self, schema: Schema, encoded: Iterable[EncodedPartition]) -> None:
        """Stage the table from its partitions in order. A second call replaces the first."""

    @abstractmethod
    def scan(self) -> pl.LazyFrame:
        """Return a lazy scan of the published table, with the schema that was written."""


class FileWriter(TableWriter):
    destination: FileDestination
    writes_parts = False

    def __init__(self, destination: FileDestination, format: FileFormat) -> None:
        self.destination, self.format = destination, format

    @override
    def validate_schema(self, schema: Schema, row_count: int | None = None) -> None:
        self.format.validate_schema(to_polars_schema(schema), row_count)

    @override
    def create_encoder(self, schema: Schema) -> Callable[[int, pl.DataFrame], EncodedPartition]:
        self.validate_schema(schema := to_polars_schema(schema))
        return partial(_encode_partition, self.format, schema)

    @override
    def write(self, schema: Schema, encoded: Iterable[EncodedPartition]) -> None:
        self.written, self._schema = False, to_polars_schema(schema)
        with (
            translate_os_errors(f"writing {self.path}"),
            disk.create_file(self.destination.staged) as file,
        ):
            self.format.write_file(file, self._schema, encoded)
        self.written = True

    @override
    def scan(self) -> pl.LazyFrame:
        if isinstance(self.destination, StandardOutput):
            return pl.defer(_raise_not_readable, schema=self._schema)
        location, store = self.destination.location, self.destination.store
        return self.format.scan([location], self._schema, store, None)


def _encode_partition(
    format: FileFormat, schema: pl.Schema, _index: int, rows: pl.DataFrame
) -> EncodedPartition:
    return format.encode(schema, rows)


def _raise_not_readable() -> pl.DataFrame:
    raise UsageError(
        "The rows were written to standard output. To read them again, write to a file.",
        code="output_not_readable",
    )
