"""The structure of a delimited file, as inferred from its first lines."""

from dataclasses import field

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.read.csv.grammar import Dialect
from fastprep.io.skipped_lines import SkippedLines


@frozen_dataclass
class CsvLayout:
    """Where the table of a file starts, and how its rows split into columns."""

    dialect: Dialect
    names: tuple[str, ...]
    width: int
    """The usual field count of a row. It exceeds `len(names)` with a trailing separator."""
    min_field_count: int
    """The field count below which a row is short."""
    header: tuple[str, ...] | None
    """The fields of the first header row, or None without a header."""
    unnamed: frozenset[str]
    """The generated names of the columns that have no label."""
    start: int
    """The offset of the first byte after the header."""
    start_line_count: int
    """The number of lines before `start`."""
    trim: bool
    notices: tuple[str, ...] = field(default=(), compare=False)
    skipped_lines: SkippedLines = field(default=SkippedLines(), compare=False)
    """The titles and extra header rows."""
