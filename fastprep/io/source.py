"""The interface between the reader and the engine: ordered scan tasks that run in parallel."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Protocol

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.rejected_files import RejectedFile
from fastprep.io.skipped_lines import SkippedLines
from fastprep.messages import Message
from fastprep.names import to_hidden_name
from fastprep.parsing.inference import ParseConventions

# A batch with bad lines or values keeps a row for each, and has these three additional columns.
PROBLEM = to_hidden_name("problem")  # String: the cause and the remedy; null in a valid row
RAW = to_hidden_name("raw")  # String: the row's text in the file
LINE = to_hidden_name("line")  # Int64: the row's first line, from 1 within the scan task

type SplitPlanner = Callable[[Iterable[Any], int, bool], Iterable[Iterable[Any]]]
"""Given fragments and the arguments of `Fragment.iter_splits`, yields the splits of each."""

JOINED_GROUP_BYTES = 16 << 20
"""Small row groups are joined up to this size. Larger partitions only raise the peak memory."""


@frozen_dataclass
class Batch:
    """The result of one scan task."""

    frame: pl.DataFrame | None
    """The rows in the source's schema, or None if the input must be scanned again."""
    line_count: int = 0
    """The count of file lines covered, including titles, the header and blank lines."""
    evidence: object = None
    """Opaque input for `Source.resolve_schema`, such as the values that did not fit."""
    is_fatal: bool = False
    """Whether a `PROBLEM` must fail the run, because the options do not say to reject it."""
    messages: Sequence[Message] = ()
    """Messages that a `PROBLEM` may start with. They give the error its code and fields."""
    coalesced_frame: pl.DataFrame | None = None
    """The rows of all the batches that were parsed with this one, of which `frame` is a slice."""


class ScanTask(Protocol):
    """Reads consecutive rows of one file. It is picklable, and deterministic on any worker."""

    @property
    def file(self) -> str | None: ...

    @property
    def size(self) -> int:
        """The estimated size of the batch in memory, in bytes."""

    def read(self) -> Batch: ...

    def read_coalesced(self, later: Sequence[Any]) -> list[Batch]:
        """Return a batch for this task and for each of `later`, parsing small files together."""


@frozen_dataclass
class BatchResult[Evidence = object]:
    """A batch's evidence, with the counts of the rows and lines before it in its file."""

    evidence: Evidence
    file: str | None
    rows_before: int
    lines_before: int


class Source(Protocol):
    """An input table: one or more files, or a frame."""

    @property
    def schema(self) -> pl.Schema:
        """The columns with their fitted types, or else their types as inferred so far."""

    @property
    def files(self) -> Sequence[str]:
        """The names of the input files. Empty for a frame."""

    @property
    def is_in_memory(self) -> bool:
        """Whether the rows are already in memory, so that keeping a batch costs nothing."""

    @property
    def is_schema_final(self) -> bool:
        """Whether the types are certain without a scan. A guessed split may still be invalid."""

    @property
    def rejects_rows(self) -> bool:
        """Whether the options send bad lines or values to the rejects."""

    @property
    def size(self) -> int | None:
        """The estimated total size of the batches in bytes, or None if that needs a scan."""

    @property
    def notices(self) -> Sequence[str]:
        """The reader's notices. Complete after `resolve_schema`."""

    @property
    def skipped_lines(self) -> SkippedLines:
        """The lines that are not rows. Complete after `resolve_schema`."""

    @property
    def rejected_files(self) -> Sequence[RejectedFile]:
        """The damaged files that `bad_files: reject` left out."""

    @property
    def conventions(self) -> ParseConventions:
        """The input's number and date conventions, for steps that parse text."""

    @property
    def allows_projection(self) -> bool:
        """Whether a scan may skip columns."""

    @property
    def validated_columns(self) -> Collection[str]:
        """The columns whose type the caller requested, which are read even if they are unused."""

    @property
    def verbatim_columns(self) -> frozenset[str]:
        """The columns that every file stores in their final type, so that reading only decodes."""

    @property
    def has_row_groups(self) -> bool:
        """Whether a file is stored in row groups or record batches, which are best read whole."""

    @property
    def can_rescan(self) -> bool:
        """Whether every file is typed and local, so that a scan can replace a temporary copy."""

    def without_projection(self) -> Source:
        """Return a copy for which `allows_projection` is False."""

    def is_repeatable(self, task: Any, /) -> bool:
        """Return whether the scan task holds no rows, and decodes only the columns that it uses."""

    def skip_columns(self, tasks: Sequence[Any], names: Collection[str], /) -> Sequence[ScanTask]:
        """Return scan tasks for the same rows as `tasks`, whose batches also omit `names`."""

    def with_exact_splits(self) -> Source:
        """Return a source that verifies row ends before each task, at the cost of a second read."""

    def may_change_type(self, column: str | None) -> bool:
        """Return whether unread rows could change the type of `column`, or if None of any."""

    def check_unchanged(self) -> None:
        """Raise DataError if a file has changed since it was listed."""

    def create_scan_tasks(
        self,
        size: int,
        unused_columns: Collection[str] = (),
        plan_splits: SplitPlanner | None = None,
    ) -> Iterator[ScanTask]:
        """Yield tasks lazily and in row order, each for at most about `size` bytes.

        The batches omit `unused_columns`, whose values are neither parsed nor validated.
        Without `plan_splits`, the files are split in this process.
        """

    def resolve_schema(self, batch_results: Sequence[BatchResult], /) -> Source | None:
        """After a full scan, return a revised source to scan again, or None if it was valid.

        Raise DataError if an input changed during the scan.
        """

    def freeze(self) -> dict[str, Any]:
        """Return how each column was read, as JSON data for the fitted file."""
