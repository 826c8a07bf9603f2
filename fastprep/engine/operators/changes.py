"""The changes pass: list each value that a stage changed, with its old and new value as text.

It runs after the output pass on the stored partitions, with the change masks that the output pass
counts, so both agree.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from fastprep import ops
from fastprep.core.expressions import SOURCE_ROW_INDEX
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.memory.store import Block, PartitionStore
from fastprep.engine.operators.output import PartitionEncoder
from fastprep.engine.plan.program import Program
from fastprep.engine.plan.stages import Partition, Stage
from fastprep.engine.scan import RowLocations
from fastprep.engine.table import Table
from fastprep.messages import REDACTED
from fastprep.names import col, is_hidden, to_hidden_name
from fastprep.parsing.formatting import to_text

type RedactionRule = Callable[[int, str], tuple[bool, bool]]
"""Given a step index and a column name, whether to redact its old and its new values."""

_BYTES_PER_CHANGE = 128
_MIN_CHUNK_CHANGE_COUNT = 1024


@frozen_dataclass
class _TrackedColumn:
    """A visible column that one stage overwrites."""

    index: int
    """Its index among all tracked columns, which are in stage order."""
    stage_index: int
    step_label: str
    name: str
    redacts_old: bool
    redacts_new: bool

    @property
    def old_copy_name(self) -> str:
        return to_hidden_name(f"before change {self.index}")

    @property
    def new_copy_name(self) -> str:
        return to_hidden_name(f"after change {self.index}")


type _ColumnMasks = Sequence[tuple[_TrackedColumn, pl.Series]]


class ChangesTable:
    """The changed values of `table`, whose partitions must be stored and not yet released."""

    def __init__(self, table: Table, get_redactions: RedactionRule) -> None:
        self._table = table
        self._columns: list[_TrackedColumn] = []
        self._stages = [
            self._track_stage(index, stage, get_redactions)
            for index, stage in enumerate(table.stages)
        ]
        self.schema = pl.Schema(
            {"_row": pl.Int64(), **dict.fromkeys(["_column", "_old", "_new", "_step"], pl.String())}
        )
        if len(table.source.files) > 1:
            self.schema["_file"] = pl.String()

    def encode_partitions(self, encode: PartitionEncoder) -> Iterator[object]:
        """Yield `encode(index, rows)` for chunks of the changes, ordered by row and then step."""
        runner = self._table.runner
        chunk_size = runner.budget.partition_bytes // _BYTES_PER_CHANGE
        store_chunks = partial(
            _store_chunks, runner.store, max(chunk_size, _MIN_CHUNK_CHANGE_COUNT)
        )
        with runner.track_pass("find changes"):
            blocks = [block for chunks in self._map_partitions(store_chunks) for block in chunks]
        with runner.track_pass("write changes"):
            task = partial(_encode_block, self._create_formatter(), encode)
            yield from runner.map(task, enumerate(blocks))
        runner.store.discard(blocks)

    def collect_samples(self, max_count: int) -> tuple[pl.DataFrame, Counter[tuple[str, str]]]:
        """Return the first `max_count` changes of each step and column, and the count of each."""
        counts, samples = Counter[tuple[str, str]](), list[pl.DataFrame]()
        with self._table.runner.track_pass("report"):
            for new_counts, rows in self._map_partitions(partial(_sample_changes, max_count)):
                counts.update(new_counts)
                if rows is not None:
                    is_first = pl.int_range(pl.len()).over("column_index") < max_count
                    samples = [pl.concat([*samples, rows]).filter(is_first)]
        if not samples:
            return self.schema.to_frame(), counts
        rows = samples[0].sort("column_index", maintain_order=True)
        return self._create_formatter()(rows), counts

    def _track_stage(self, stage_index: int, stage: Stage, get_redactions: RedactionRule) -> Stage:
        """Return `stage`, with hidden copies of the old and new values that it writes."""
        if not isinstance(op := stage.op, ops.Set):
            return stage
        copies: dict[str, pl.Expr] = {}
        step_label = self._table.get_step_label(stage.step_index)
        for name, new_values in op.columns.items():
            if is_hidden(name) or name not in stage.before.columns:
                continue
            redactions = get_redactions(stage.step_index, name)
            column = _TrackedColumn(len(self._columns), stage_index, step_label, name, *redactions)
            self._columns.append(column)
            copies |= {column.old_copy_name: col(name), column.new_copy_name: new_values}
        return replace(stage, op=replace(op, columns={**op.columns, **copies}))

    def _map_partitions[Output](
        self, task: Callable[[pl.DataFrame, _ColumnMasks], Output]
    ) -> Iterator[Output]:
        """Yield `task(result, masks)` for each partition, including those that a sort replaced."""
        table = self._table
        if not self._columns:
            return iter(())
        stage_ranges = {(part.first_stage, part.superseded_at_stage) for part in table.partitions}
        programs = {
            stage_range: self._compile_program(*stage_range) for stage_range in stage_ranges
        }
        results = table.runner.map(partial(_run_partition, programs, task), table.partitions)
        return table.track_progress(table.partitions, results)

    def _compile_program(
        self, first_stage: int, stop_stage: int | None
    ) -> tuple[Program, list[_TrackedColumn]]:
        stages = self._stages[:stop_stage]
        columns = [
            column for column in self._columns if first_stage <= column.stage_index < len(stages)
        ]
        names = [SOURCE_ROW_INDEX]
        for column in columns:
            names += [column.old_copy_name, column.new_copy_name]
        projection = {name: col(name) for name in names}
        table_schema = stages[-1].after if stages else self._stages[0].before
        return Program(stages, table_schema, projection, first_stage, count_cells=True), columns

    def _create_formatter(self) -> Callable[[pl.DataFrame], pl.DataFrame]:
        labels = pl.DataFrame(
            [(column.name, column.step_label) for column in self._columns],
            schema={"_column": pl.String(), "_step": pl.String()},
            orient="row",
        )
        return partial(_format_changes, self.schema, labels, self._table.row_locations)


def _run_partition[Output](
    programs: Mapping[tuple[int, int | None], tuple[Program, Sequence[_TrackedColumn]]],
    task: Callable[[pl.DataFrame, _ColumnMasks], Output],
    partition: Partition,
) -> Output:
    program, columns = programs[partition.first_stage, partition.superseded_at_stage]
    result = program.run(partition)
    masks = [
        (column, result[mask_name].fill_null(False))
        for column, (_, mask_name) in zip(columns, program.changes, strict=True)
    ]
    return task(result, [(column, mask) for column, mask in masks if mask.any()])


def _store_chunks(
    store: PartitionStore, chunk_size: int, result: pl.DataFrame, masks: _ColumnMasks
) -> list[Block]:
    """Store the changes in chunks of about `chunk_size`, as their text can exceed the partition."""
    change_counts = np.zeros(result.height, np.int64)
    for _, mask in masks:
        change_counts += mask.to_numpy()
    cumulative_counts = change_counts.cumsum()
    offsets = np.arange(0, change_counts.sum(), chunk_size)
    starts = np.unique(cumulative_counts.searchsorted(offsets, "right")).tolist()
    blocks = []
    for start, stop in pairwise([*starts, result.height]):
        frames = [
            _gather_changes(result, column, mask[start:stop].arg_true() + start)
            for column, mask in masks
        ]
        rows = pl.concat(frames).sort("row_index", maintain_order=True).drop("row_index")
        blocks.append(store.put(rows))
    return blocks


def _sample_changes(
    max_count: int, result: pl.DataFrame, masks: _ColumnMasks
) -> tuple[Counter[tuple[str, str]], pl.DataFrame | None]:
    counts, frames = Counter[tuple[str, str]](), []
    for column, mask in masks:
        counts[column.step_label, column.name] += int(mask.sum())
        frames.append(_gather_changes(result, column, mask.arg_true().head(max_count)))
    return counts, pl.concat(frames) if frames else None


def _gather_changes(
    result: pl.DataFrame, column: _TrackedColumn, row_indices: pl.Series
) -> pl.DataFrame:
    def gather_text(name: str, is_redacted: bool) -> pl.Series:
        values = result[name].gather(row_indices)
        if is_redacted:
            return pl.select(pl.when(values.is_not_null()).then(pl.lit(REDACTED))).to_series()
        return to_text(values)

    return pl.DataFrame(
        {
            "row_index": row_indices,
            "source_index": result[SOURCE_ROW_INDEX].gather(row_indices),
            "column_index": pl.repeat(column.index, len(row_indices), dtype=pl.UInt32, eager=True),
            "_old": gather_text(column.old_copy_name, column.redacts_old),
            "_new": gather_text(column.new_copy_name, column.redacts_new),
        }
    )


def _format_changes(
    schema: pl.Schema, labels: pl.DataFrame, locations: RowLocations, rows: pl.DataFrame
) -> pl.DataFrame:
    location = locations.locate(rows["source_index"])
    rows = rows.with_columns(
        *labels[rows["column_index"]], _row=location["row"], _file=location["file"]
    )
    return rows.select(schema.names())


def _encode_block(
    format_changes: Callable[[pl.DataFrame], pl.DataFrame],
    encode: PartitionEncoder,
    item: tuple[int, Block],
) -> object:
    chunk_index, block = item
    return encode(chunk_index, format_changes(block.load()))
