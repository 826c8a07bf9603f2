"""Scan the source, verify its inferred types, and map rows to files and lines."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.memory.allocator import retain_freed_memory
from fastprep.engine.scheduling.read_ahead import plan_splits_ahead
from fastprep.engine.scheduling.runner import Runner, batch_by_size
from fastprep.errors import DataError
from fastprep.io.source import (
    JOINED_GROUP_BYTES,
    LINE,
    PROBLEM,
    Batch,
    BatchResult,
    ScanTask,
    Source,
)
from fastprep.messages import Message

_MIN_STREAMED_BYTES = 8 << 20
_STREAMED_BYTES_PER_COLUMN = 600_000
_MAX_CHUNK_COUNT = 4  # Fewer chunks slow no query, and later copies join them anyway.


class SchemaWidenedError(Exception):
    """A value did not match the inferred schema. The run restarts with the widened `source`."""

    def __init__(self, source: Source) -> None:
        self.source = source


class SkippedColumnError(SchemaWidenedError):
    """A pass needs a column that the scan skipped. The run restarts and reads every column."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.without_projection())


type ScanTaskRewriter = Callable[[int, list[ScanTask]], Sequence[ScanTask]]
"""Returns the tasks to run for a partition, given its index and its scan tasks."""


@frozen_dataclass
class _ScanSummary:
    """The result of one scan task, without its rows. `rows` is None if the schema did not fit."""

    file: str | None
    size: int
    rows: int | None
    lines: int
    evidence: Any
    failure: tuple[int, int | None, Message] | None


class RowLocations:
    """Map source row indices to files, and to row and line numbers within them."""

    def __init__(self) -> None:
        self.row_count = 0
        self._entries: list[tuple[int, str | None, int, int]] = []
        self._next_offsets: tuple[str | None, int, int] = (None, 0, 0)

    def add_batch(self, file: str | None, rows: int, lines: int) -> tuple[int, int]:
        """Record the next batch, and return the row and line counts before it in `file`."""
        _, rows_before, lines_before = (
            self._next_offsets if self._next_offsets[0] == file else (file, 0, 0)
        )
        if rows:
            self._entries.append((self.row_count, file, rows_before, lines_before))
        self._next_offsets = (file, rows_before + rows, lines_before + lines)
        self.row_count += rows
        return rows_before, lines_before

    def format_location(self, source_row_index: int | None) -> str:
        if source_row_index is None:
            return "A new row"
        start, file, rows_before, _ = next(
            entry for entry in reversed(self._entries) if entry[0] <= source_row_index
        )
        row = source_row_index - start + rows_before + 1
        return f"Row {row}" if file is None else f"{file}, row {row}"

    def locate(self, source_row_indices: pl.Series) -> pl.DataFrame:
        """Return `file`, `row` and the `lines` before each row's batch. Call after the scan."""
        entry_indices = (
            self._entry_frame["start"]
            .search_sorted(source_row_indices.fill_null(-1), "right")
            .cast(pl.Int64)
            - 1
        )
        entries = self._entry_frame.select(
            pl.all().gather(entry_indices.set(entry_indices < 0, None))
        )
        return entries.select(
            "file", "lines", row=source_row_indices - pl.col("start") + pl.col("rows") + 1
        )

    @cached_property
    def _entry_frame(self) -> pl.DataFrame:
        schema = {"start": pl.Int64, "file": pl.String, "rows": pl.Int64, "lines": pl.Int64}
        return pl.DataFrame(self._entries, schema, orient="row")


def scan_source[Output](
    runner: Runner,
    source: Source,
    locations: RowLocations,
    task: Callable[[int, pl.DataFrame], Output],
    skipped_columns: Collection[str] = (),
    rewrite_tasks: ScanTaskRewriter | None = None,
    is_streamed: bool = False,
) -> Iterator[tuple[int, Output]]:
    """Yield each partition's source row offset and `task(index, rows)`, for at least one.

    Raise `SchemaWidenedError` at the end if a value did not match the inferred schema.
    """
    runner.source_reads += 1
    batch_results: list[BatchResult] = []
    matches_schema, done_bytes = True, 0
    size = _get_partition_bytes(runner, source, is_streamed)
    if not source.is_in_memory:
        retain_freed_memory(size)
    plan_splits = runner.plan_splits or partial(plan_splits_ahead, runner.budget)
    # After a mismatch, the rest is read only to determine the widened types.
    scan_tasks = source.create_scan_tasks(size, skipped_columns, plan_splits)
    if source.has_row_groups and is_streamed:
        size = min(size, JOINED_GROUP_BYTES)
    task_batches = batch_by_size(scan_tasks, size)
    batches = (
        (index, rewrite_tasks(index, batch) if rewrite_tasks else batch, matches_schema)
        for index, batch in enumerate(task_batches)
    )
    for summaries, result in runner.map(partial(_read_batch, source.schema, task), batches):
        start = locations.row_count
        for summary in summaries:
            source_row_index = locations.row_count
            rows_before, lines_before = locations.add_batch(
                summary.file, summary.rows or 0, summary.lines
            )
            matches_schema = matches_schema and summary.rows is not None
            done_bytes += summary.size
            if summary.evidence is not None:
                batch_results.append(
                    BatchResult(summary.evidence, summary.file, rows_before, lines_before)
                )
            if matches_schema and summary.failure is not None:
                row, line, problem = summary.failure
                line = None if line is None else lines_before + line
                location = locations.format_location(source_row_index + row) + (
                    "" if line is None else f" (line {line})"
                )
                raise DataError(
                    t"{location}: {problem}", problem.code, file=summary.file, line=line
                )
        runner.report_progress(
            locations.row_count, min(done_bytes / source.size, 1) if source.size else None
        )
        if matches_schema:
            yield start, result
    if (widened_source := source.resolve_schema(batch_results)) is not None:
        raise SchemaWidenedError(widened_source)


def _get_partition_bytes(runner: Runner, source: Source, is_streamed: bool) -> int:
    if source.has_row_groups:  # The driver decodes a row group that is larger than a partition.
        return runner.budget.get_partition_bytes(source.schema)
    resident_bytes = (source.size or 0) if source.is_in_memory else 0
    size = runner.budget.get_partition_bytes(source.schema, resident_bytes, source.size)
    if is_streamed and not source.is_in_memory:
        # No later pass benefits from large partitions, and small ones lower the peak memory.
        return min(size, max(_MIN_STREAMED_BYTES, _STREAMED_BYTES_PER_COLUMN * len(source.schema)))
    return size


def _read_batch[Output](
    schema: pl.Schema,
    task: Callable[[int, pl.DataFrame], Output],
    item: tuple[int, Sequence[ScanTask], bool],
) -> tuple[list[_ScanSummary], Any]:
    index, scan_tasks, should_run_task = item
    batches = scan_tasks[0].read_coalesced(scan_tasks[1:]) if scan_tasks else []
    summaries = [
        _summarize_batch(scan_task, batch)
        for scan_task, batch in zip(scan_tasks, batches, strict=True)
    ]
    if not should_run_task or any(summary.rows is None or summary.failure for summary in summaries):
        return summaries, None
    return summaries, task(index, _concat_batches(batches) if batches else schema.to_frame())


def read_rows(scan_tasks: Sequence[ScanTask]) -> pl.DataFrame:
    """Return the rows of consecutive `scan_tasks`, which an earlier scan has validated."""
    return _concat_batches(scan_tasks[0].read_coalesced(scan_tasks[1:]))


def _concat_batches(batches: Sequence[Batch]) -> pl.DataFrame:
    frames: list[pl.DataFrame] = []
    for batch in batches:
        if batch.coalesced_frame is None:
            frames += [] if batch.frame is None else [batch.frame]
        elif not frames or frames[-1] is not batch.coalesced_frame:
            frames.append(batch.coalesced_frame)
    if len(frames) == 1:
        return frames[0]
    if not any(frame.width for frame in frames):
        return pl.DataFrame(height=sum(frame.height for frame in frames))
    return pl.concat(frames, how="diagonal", rechunk=len(frames) > _MAX_CHUNK_COUNT)


def _summarize_batch(scan_task: ScanTask, batch: Batch) -> _ScanSummary:
    frame = batch.frame
    rows = None if frame is None else frame.height
    summary = _ScanSummary(
        scan_task.file, scan_task.size, rows, batch.line_count, batch.evidence, None
    )
    if frame is None or not batch.is_fatal:
        return summary
    row = frame[PROBLEM].is_not_null().arg_true()[0]
    line = frame[LINE][row] if LINE in frame.columns else None
    text: str = frame[PROBLEM][row]
    cause = next((message for message in batch.messages if text.startswith(message)), Message(""))
    problem = Message(t"{cause}{text.removeprefix(cause)}", cause.code)
    return replace(summary, failure=(row, line, problem))
