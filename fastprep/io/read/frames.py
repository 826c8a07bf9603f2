"""Fragments for in-memory inputs: frames, Arrow tables and records. They keep their types."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, override

import polars as pl

from fastprep.core.frames import estimate_frame_size
from fastprep.core.polars_compat import collect_batches
from fastprep.errors import DataError, UsageError, get_first_line
from fastprep.io.interop.arrow import drop_pandas_index, from_arrow, is_arrow
from fastprep.io.interop.pandas_import import from_pandas, validate_unique_names
from fastprep.io.interop.results import is_column_mapping, is_pandas, is_records
from fastprep.io.read.fragment import Fragment, FrameSplit, split_frame

_SAMPLE_ROW_COUNT = 1000


class DataFrameFragment(Fragment):
    is_in_memory = True

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        self.types = dict(frame.schema)
        self.size = estimate_frame_size(frame)

    @override
    def read_sample(self) -> tuple[pl.DataFrame, bool]:
        return self.frame, True

    @override
    def iter_splits(self, size: int, exact: bool) -> Iterator[FrameSplit]:
        return split_frame(self.frame, size, self.size)


class LazyFrameFragment(Fragment):
    def __init__(self, query: pl.LazyFrame) -> None:
        self.query = query
        try:
            self.types = dict(query.collect_schema())
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _build_query_error(error) from error

    @override
    def skip_columns(self, names: Collection[str]) -> LazyFrameFragment:
        indices = [index for index, name in enumerate(self.types) if name not in names]
        return LazyFrameFragment(self.query.select(pl.nth(indices or [0])))

    @override
    def read_sample(self) -> tuple[pl.DataFrame, bool]:
        try:
            return self.query.head(_SAMPLE_ROW_COUNT).collect(), False
        except pl.exceptions.PolarsError as error:
            raise _build_query_error(error) from error

    @override
    def iter_splits(self, size: int, exact: bool) -> Iterator[FrameSplit]:
        row_count = max(size // (16 * max(len(self.types), 1)), _SAMPLE_ROW_COUNT)
        try:
            for frame in collect_batches(self.query, row_count):
                yield from split_frame(frame, size)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _build_query_error(error) from error


def _build_query_error(error: Exception) -> DataError:
    return DataError(
        t"The LazyFrame failed: {get_first_line(error)}. Check that its own collect() works.",
        code="lazy_frame_failed",
    )


def create_frame_fragment(data: Any) -> Fragment:
    """Return the fragment for `data`. Raise UsageError if it is not a supported table type."""
    if isinstance(data, pl.DataFrame):
        return DataFrameFragment(data)
    if isinstance(data, pl.LazyFrame):
        return LazyFrameFragment(data)
    if is_pandas(data):
        return DataFrameFragment(from_pandas(data))
    if is_column_mapping(data):
        return DataFrameFragment(_from_column_mapping(data))
    if is_records(data) and data:
        try:
            return DataFrameFragment(pl.from_dicts(data, infer_schema_length=None))
        except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError) as error:
            raise DataError(
                t"The records cannot be converted to a table: {get_first_line(error)}. "
                t"The values of each key must have one type.",
                code="invalid_records",
            ) from error
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        validate_unique_names(getattr(data, "column_names", []))
        try:
            return _create_arrow_fragment(data)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise UsageError(
                t"Polars cannot import this table: {str(error)}. Cast its columns first.",
                code="unsupported_arrow_type",
            ) from error
    raise UsageError(
        t"A {type(data).__name__} is not a table. Pass a path, a list of paths, "
        t"a Polars or pandas frame, an Arrow table or dataset, a list of dicts, a dict of "
        t"lists, an iterator of frames, or a binary file object.",
        code="unsupported_input_type",
    )


def _from_column_mapping(data: Mapping[str, Any]) -> pl.DataFrame:
    try:
        return pl.DataFrame({str(name): _to_series(values) for name, values in data.items()})
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError) as error:
        raise DataError(
            t"The dict cannot be converted to a table: {get_first_line(error)}. "
            t"Its lists must have one length, and each list one type.",
            code="invalid_columns",
        ) from error


def _to_series(values: Any) -> pl.Series:
    """Convert `values` strictly, except that integers may be mixed with floats."""
    is_mixed = isinstance(values, list | tuple) and {int, float} <= set(map(type, values))
    return pl.Series(values, dtype=pl.Float64 if is_mixed else None)


def _create_arrow_fragment(data: Any) -> DataFrameFragment:
    fragment = DataFrameFragment(from_arrow(data) if is_arrow(data) else pl.DataFrame(data))
    fragment.types, fragment.notices = drop_pandas_index(fragment.frame.schema, "The table")
    return fragment
