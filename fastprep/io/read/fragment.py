"""The interface of a format: a `Fragment` (a file or frame) yields splits that load raw rows."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import polars as pl

from fastprep.core.frames import get_frame_size
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.filesystem.files import InputFile
from fastprep.io.skipped_lines import SkippedLines
from fastprep.messages import Message
from fastprep.parsing.column_format import ColumnFormat

type ColumnTypes = dict[str, pl.DataType | None]
"""The type of each column. None stands for text whose type is to be inferred."""


@frozen_dataclass
class ColumnReadSpec:
    """How to read one column."""

    column_format: ColumnFormat
    null_tokens: tuple[str, ...] = ()
    """The strings that are read as null."""
    trim: bool = False
    is_type_fixed: bool = True
    """Whether a value that does not fit is invalid, rather than a reason to widen the type."""
    collects_evidence: bool = False
    """Whether all values are collected as evidence, since valid ones can also change the type."""
    allows_native_parsing: bool = True
    """Whether the sample suggests that the CSV parser's own conversion is sufficient."""
    reports_tokens: bool = False
    """Whether to report values such as `NA` and `Total` in this text column."""
    is_blank: bool = False
    """Whether the column has no name and only nulls so far, and is therefore dropped."""
    date_format: str | None = None
    is_raw: bool = False
    """Whether a step parses this column's text. Typed values are passed to it unconverted."""
    is_fitted_on_text: bool = False
    """Whether the fit read text, where a boolean may have been `true`, `True` or `TRUE`."""
    keep_empty: bool = False
    """Whether empty text is a value rather than missing, as in JSON."""
    is_unused: bool = False
    """Whether the scan does not need the column, so that a format need not decode it."""

    def is_passthrough_type(self, dtype: pl.DataType) -> bool:
        """Return whether values of `dtype` are passed to the step unconverted."""
        is_typed = dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean
        return self.is_raw and is_typed


class LineEvent(NamedTuple):
    """An irregular line that occurs `count` times in a split, first at line number `line`."""

    kind: str
    count: int = 1  # type: ignore[assignment]
    line: int = 0
    skipped: SkippedLines = SkippedLines()
    """The lines that were skipped, numbered like `line`."""


@dataclass
class RawBatch:
    """Rows as a format decodes them, before their text is parsed."""

    frame: pl.DataFrame | None
    """None if the split must be read again: it ends inside a quote, or has wider `types`."""
    line_count: int = 0
    is_trimmed: bool = False
    problems: pl.Series | None = None
    """For each row, the description of its bad line, or null."""
    fatal_problems: pl.Series | None = None
    """For each row, the description of an error that no option can reject, or null."""
    locate_rows: Callable[[], pl.DataFrame] | None = None
    """Returns the `RAW` and `LINE` columns for all rows."""
    line_events: list[LineEvent] = field(default_factory=list)
    types: ColumnTypes | None = None
    has_empty_strings: bool = False
    """Whether the format distinguishes an empty string from a missing value."""
    messages: list[Message] = field(default_factory=list)
    """The structured form of the texts in `problems` and `fatal`."""


class Split(Protocol):
    """Consecutive rows of a fragment, which can be loaded independently."""

    @property
    def size(self) -> int:
        """The estimated size of the rows in memory, in bytes."""

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        """Decode the rows. The format may parse `columns` itself, if the result is identical.

        It may omit the columns whose spec `is_unused`, but must still report malformed lines.
        """


class RepeatableSplit:
    """Marks a split that holds no rows, and whose `load` decodes only the used columns."""


def get_used_indices(names: Iterable[str], columns: Mapping[str, ColumnReadSpec]) -> list[int]:
    """Return the indices of the `names` that `columns` does not mark as unused."""
    return [
        index
        for index, name in enumerate(names)
        if name not in columns or not columns[name].is_unused
    ]


class Fragment:
    """One file or frame."""

    file: InputFile | None = None
    name: str | None = None
    types: ColumnTypes
    size: int | None = None
    """The estimated size in bytes, or None if it is unknown."""
    notices: Sequence[str] = ()
    skipped_lines = SkippedLines()
    """The lines skipped above the first row."""
    unnamed_columns: frozenset[str] = frozenset()
    """Columns that have no name in the file."""
    string_columns: frozenset[str] = frozenset()
    """Text columns that the format declares as strings, and that never become numbers."""
    renames: Mapping[str, str] = frozendict()
    """New names for its columns. A column with a hidden name is read, but left out."""
    source_column: str | None = None
    """The name of an added column that holds `name`."""
    separator = ","
    has_header = True
    frozen_layout: dict[str, object] | None = None
    """How aligned text splits into fields, as a fitted file stores it."""
    has_empty_strings = False
    """As in `RawBatch`."""
    is_in_memory = False
    may_widen = False
    """Whether rows not read so far may have more columns, or wider types."""
    can_rescan = False
    """Whether it is a local, typed file, whose splits can be `RepeatableSplit`."""
    has_row_groups = False
    is_sequential = False
    """Whether `iter_splits` decodes a text stream from its start, as for a compressed file."""

    def skip_columns(self, names: Collection[str]) -> Fragment:
        """Return a fragment whose splits need not have the columns `names`."""
        return self

    def read_sample(self) -> tuple[pl.DataFrame, bool]:
        """Return the first rows of the text columns, and whether those are all the rows."""
        raise NotImplementedError

    def iter_splits(self, size: int, exact: bool) -> Iterator[Split]:
        """Yield splits of about `size` bytes. Unless `exact`, boundaries are checked on load."""
        raise NotImplementedError

    def with_wider_types(self, types: ColumnTypes) -> Fragment:
        """Return a copy whose column types also hold `types`. Required if `may_widen`."""
        raise NotImplementedError


@frozen_dataclass
class FrameSplit:
    """A split whose rows are already in memory."""

    frame: pl.DataFrame
    size: int

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        return RawBatch(self.frame)


def split_frame(
    frame: pl.DataFrame, max_bytes: int, total_bytes: int | None = None
) -> Iterator[FrameSplit]:
    """Yield equal splits of up to `max_bytes`. `total_bytes` is the frame's size, if known."""
    row_bytes = max(total_bytes or get_frame_size(frame), 1) / max(frame.height, 1)
    split_count = math.ceil(frame.height / max(1, int(max_bytes / row_bytes)))
    rows_per_split = math.ceil(frame.height / split_count) if split_count else 1
    for offset in range(0, frame.height, rows_per_split):
        rows = frame.slice(offset, rows_per_split)
        yield FrameSplit(rows, int(rows.height * row_bytes) + 1)


def split_by_decoded_size(frame: pl.DataFrame, target_bytes: int) -> Iterator[FrameSplit]:
    """Yield splits of about `target_bytes`, even if the frame's long rows are adjacent."""
    for split in split_frame(frame, target_bytes):
        rows = split.frame
        if 1 < rows.height < frame.height and get_frame_size(rows) > 2 * target_bytes:
            yield from split_by_decoded_size(rows, target_bytes)
        else:
            yield split
