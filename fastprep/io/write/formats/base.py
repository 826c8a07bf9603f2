"""The interface of an output file format, and type conversions that formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO, ClassVar

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError, UsageError, format_values
from fastprep.io.filesystem.object_store import ObjectStore

type DataType = Any  # Polars passes both its type classes and their instances.
_SEQUENCES = (pl.List, pl.Array)


@frozen_dataclass
class FileFormat(ABC):
    """Encodes partitions independently, on any worker, then concatenates them into one file."""

    suffix: str
    buffer_bytes: int = 0
    """How many bytes of rows may be buffered to form larger row groups."""

    display_name: ClassVar[str]
    unsupported_types: ClassVar[tuple[DataType, ...]] = ()

    def validate_schema(self, schema: pl.Schema, row_count: int | None) -> None:
        """Raise `UsageError` if the format cannot hold `schema`, or `row_count` rows."""
        if not schema:
            raise UsageError(
                "The table has no columns left to write. Keep at least one.", code="no_columns"
            )
        unsupported_columns = []
        for column, dtype in schema.items():
            base_types = {inner.base_type() for inner in iter_nested_types(dtype)}
            if pl.Object in base_types:
                raise UsageError(
                    t"Column {column!r} holds Python objects. Convert or drop it.",
                    code="unsupported_type",
                )
            if base_types.intersection(self.unsupported_types):
                unsupported_columns.append(column)
        if unsupported_columns:
            dtype = schema[unsupported_columns[0]]
            raise UsageError(
                t"{self.display_name} can't hold the {dtype} values of "
                t"{format_values(unsupported_columns)}. "
                t"Write .parquet or .arrow, or drop those columns.",
                code="unsupported_type",
            )

    @abstractmethod
    def encode(self, schema: pl.Schema, rows: pl.DataFrame) -> Any:
        """Encode one partition. The result can be pickled."""

    @abstractmethod
    def write_file(self, file: BinaryIO, schema: pl.Schema, partitions: Iterable[Any]) -> None:
        """Write a whole file from the encoded `partitions`, consuming them as a stream."""

    @abstractmethod
    def scan(
        self,
        paths: list[str],
        schema: pl.Schema,
        store: ObjectStore | None,
        path_column: str | None,
    ) -> pl.LazyFrame:
        """Scan files that this format wrote, restoring the types in `schema`."""


def build_scan_options(store: ObjectStore | None, path_column: str | None) -> dict[str, Any]:
    return {
        "storage_options": store and store.get_polars_options(),
        "include_file_paths": path_column,
    }


def scan_eagerly_read_files(
    read_bytes: Callable[[bytes], pl.DataFrame],
    paths: list[str],
    schema: pl.Schema,
    store: ObjectStore | None,
    path_column: str | None,
) -> pl.LazyFrame:
    """Return a lazy frame over files that Polars can only read whole, through `read_bytes`."""

    def load_file(path: str) -> pl.DataFrame:
        if store:
            return read_bytes(store.read(path))
        with open(path, "rb") as file:
            return read_bytes(file.read())

    return pl.concat(
        pl.defer(lambda path=path: load_file(path), schema=schema).with_columns(  # type: ignore[misc]
            [pl.lit(path).alias(path_column)] if path_column else []
        )
        for path in paths
    )


def iter_nested_types(dtype: DataType) -> Iterator[DataType]:
    """Yield `dtype` and every type nested in it."""
    yield dtype
    if isinstance(dtype, _SEQUENCES):
        yield from iter_nested_types(dtype.inner)
    elif isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from iter_nested_types(field.dtype)


def has_float(series: pl.Series, predicate: Callable[[pl.Series], pl.Series]) -> bool:
    """Return whether `predicate` holds for any float in `series`, at any nesting depth."""
    if not any(inner.is_float() for inner in iter_nested_types(series.dtype)):
        return False
    series = series.alias("")
    if isinstance(series.dtype, pl.Struct):
        return any(has_float(field, predicate) for field in series.struct.unnest())
    if series.dtype.is_nested():
        return has_float(series.explode(), predicate)
    return bool(predicate(series).any())


def map_leaf_types(dtype: DataType, convert_type: Callable[[DataType], DataType]) -> DataType:
    """Return `dtype` with `convert_type` applied to each of its leaf types."""
    if isinstance(dtype, pl.List):
        return pl.List(map_leaf_types(dtype.inner, convert_type))
    if isinstance(dtype, pl.Array):
        return pl.Array(map_leaf_types(dtype.inner, convert_type), dtype.size)
    if isinstance(dtype, pl.Struct):
        return pl.Struct(
            {field.name: map_leaf_types(field.dtype, convert_type) for field in dtype.fields}
        )
    return convert_type(dtype)


def to_portable_type(dtype: DataType) -> DataType:
    """Map 128-bit integers, which only Polars reads, to decimals."""
    return pl.Decimal(38, 0) if isinstance(dtype, pl.Int128 | pl.UInt128) else dtype


def to_polars_schema(schema: Mapping[str, DataType]) -> pl.Schema:
    return schema if isinstance(schema, pl.Schema) else pl.Schema(schema)


def get_stored_schema(schema: pl.Schema, convert_type: Callable[[DataType], DataType]) -> pl.Schema:
    stored = {name: map_leaf_types(dtype, convert_type) for name, dtype in schema.items()}
    is_unchanged = all(stored[name] is dtype for name, dtype in schema.items())
    return schema if is_unchanged else pl.Schema(stored, check_dtypes=False)


def cast_to_schema(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Return `rows` with exactly the columns and types of `schema`."""
    if rows.columns == schema.names() and rows.dtypes == schema.dtypes():
        return rows
    columns = []
    for name, dtype in schema.items():
        try:
            columns.append(rows.get_column(name).cast(dtype))
        except (pl.exceptions.InvalidOperationError, pl.exceptions.ComputeError) as error:
            raise DataError(
                t"Column {name!r} has a value that the file's type, {dtype}, can't hold. "
                t"Cast the column to text.",
                code="value_out_of_range",
            ) from error
    return pl.DataFrame({column.name: column for column in columns})


def scan_and_restore_types(
    scanner: Callable[..., pl.LazyFrame],
    paths: list[str],
    schema: pl.Schema,
    convert_type: Callable[[DataType], DataType],
    options: dict[str, Any],
) -> pl.LazyFrame:
    """Scan typed files, and cast the columns that `convert_type` changed back to `schema`."""
    scan = scanner(paths, glob=False, hive_partitioning=False, **options)
    casts = [
        pl.nth(index).cast(dtype)
        for index, dtype in enumerate(schema.values())
        if dtype != map_leaf_types(dtype, convert_type)
    ]
    return scan.with_columns(casts) if casts else scan
