"""A picklable task that reads one split as a batch in the source's schema, on any worker."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched, groupby
from typing import Self

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError
from fastprep.io.read.coalesce import CoalescableSplit
from fastprep.io.read.conversion import BatchEvidence, ReadPlan, convert_batch
from fastprep.io.read.decode_errors import build_decode_error
from fastprep.io.read.deferred_split import DeferredSplit
from fastprep.io.read.fragment import ColumnReadSpec, Split
from fastprep.io.read.rejects import flag_uncorrected_lines
from fastprep.io.source import PROBLEM, Batch
from fastprep.names import is_hidden

_MAX_COALESCED_FILE_COUNT = 256
"""If one file of a coalesced group is irregular, the whole group is read again file by file."""


@frozen_dataclass
class TableScanTask:
    """Implements `fastprep.io.source.ScanTask`."""

    split: Split
    plan: ReadPlan
    file: str | None
    renames: Mapping[str, str]
    """The source's name for each column that has another name in this file."""
    partition_values: Mapping[str, str | None]
    """The Hive partition values in the file's path."""
    is_text: bool
    """Whether the file has columns of untyped text."""

    @property
    def size(self) -> int:
        return self.split.size

    def read(self) -> Batch:
        try:
            raw = self.split.load(self._get_file_specs())
            if raw.frame is None:
                evidence = BatchEvidence(is_split_invalid=raw.types is None, wider_types=raw.types)
                return Batch(None, raw.line_count, evidence)
            if self.renames:
                raw.frame = raw.frame.rename(dict(self.renames), strict=False)
                raw = flag_uncorrected_lines(raw)
            for name, value in self.partition_values.items():
                assert raw.frame is not None
                values = pl.repeat(value, raw.frame.height, dtype=pl.String, eager=True)
                raw.frame = raw.frame.hstack([values.alias(name)])
            return convert_batch(raw, self.plan, self.is_text)
        except (pl.exceptions.ComputeError, pl.exceptions.PanicException) as error:
            raise build_decode_error(self.file, error) from error

    def read_coalesced(self, later: Sequence[Self]) -> list[Batch]:
        batches: list[Batch] = []
        for tasks in _group_tasks([task._resolve_split() for task in (self, *later)]):
            coalesced = _read_group(tasks) if len(tasks) > 1 else None
            batches += coalesced or [task.read() for task in tasks]
        return batches

    def _resolve_split(self) -> Self:
        """Decompress a deferred file, so that it can be coalesced."""
        if isinstance(self.split, DeferredSplit):
            return replace(self, split=self.split.resolve())
        return self

    def _get_file_specs(self) -> Mapping[str, ColumnReadSpec]:
        """Return the plan's column specs, keyed by the names that the file uses."""
        specs = self.plan.columns
        if not self.renames:
            return specs
        if any(map(is_hidden, self.renames.values())):
            # A rejects table's uncorrected lines are those with no value in any column.
            specs = {name: replace(spec, is_unused=False) for name, spec in specs.items()}
        renamed = {old: specs[new] for old, new in self.renames.items() if new in specs}
        return {name: spec for name, spec in specs.items() if name not in self.renames} | renamed


def _group_tasks(tasks: Sequence[TableScanTask]) -> Iterator[Sequence[TableScanTask]]:
    """Group consecutive tasks that can be coalesced. Any other task is a group of one."""

    def get_group_key(task: TableScanTask) -> object:
        if not isinstance(task.split, CoalescableSplit) or (key := task.split.coalesce_key) is None:
            return id(task)
        return key, id(task.plan), task.renames, task.partition_values

    for _, group in groupby(tasks, get_group_key):
        yield from batched(group, _MAX_COALESCED_FILE_COUNT, strict=False)


def _read_group(tasks: Sequence[TableScanTask]) -> list[Batch] | None:
    """Read `tasks` in one parser call. Return None if a result must be traced to its file."""
    first, *later = (task.split for task in tasks)
    assert isinstance(first, CoalescableSplit)
    try:
        split, extents = first.coalesce(later)
        batch = replace(tasks[0], split=split).read()
    except DataError:
        return None
    frame, evidence = batch.frame, batch.evidence
    row_count = sum(extent.row_count for extent in extents)
    if (
        frame is None
        or PROBLEM in frame
        or frame.height != row_count
        or batch.line_count > row_count
    ):
        return None
    if isinstance(evidence, BatchEvidence):
        has_values = any(column.non_null_count for column in evidence.type_evidence.values())
        if has_values or evidence.line_events:
            return None
    batches, offset = [], 0
    for extent in extents:
        rows = frame.slice(offset, extent.row_count)
        batches.append(Batch(rows, extent.line_count, evidence, coalesced_frame=frame))
        offset += extent.row_count
        evidence = None  # Only the first batch reports it.
    return batches
