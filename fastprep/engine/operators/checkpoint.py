"""Cache intermediate columns, so that each pass of a long recipe does not repeat every step."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import polars as pl

from fastprep.core.expressions import get_referenced_columns
from fastprep.engine.memory.store import Block, PartitionStore
from fastprep.engine.plan.program import Program
from fastprep.engine.plan.stages import SELECTION_MASK, Checkpoint, Partition
from fastprep.engine.table import Table
from fastprep.names import col

_MIN_STAGE_COUNT = 4
_MIN_ROW_COUNT = 100_000
_BYTES_PER_VALUE = 16


def add_checkpoint(table: Table, expressions: Iterable[pl.Expr]) -> None:
    """Cache the inputs of `expressions`, if many stages compute them and the cache has space."""
    store, row_count, types = table.runner.store, table.total_row_count, table.table_schema.columns
    if row_count < _MIN_ROW_COUNT or len(table.stages) < _MIN_STAGE_COUNT:
        return
    projection = {
        name: col(name)
        for name in sorted(get_referenced_columns(expressions, types) & types.keys())
    }
    program = table.compile_program(table.active_partitions[0], projection)
    if len(program.computed_stages) < _MIN_STAGE_COUNT:
        return
    projection = {
        name: value for name, value in projection.items() if name in program.computed_columns
    }
    if not store.has_capacity(2 * row_count * len(projection) * _BYTES_PER_VALUE):
        return
    blocks = list(table.run(projection, partial(_store_columns, store)))
    columns = {name: types[name] for name in projection} | {SELECTION_MASK: pl.Boolean()}
    for stage_index in table.find_stages(Checkpoint):
        _release_columns(table, stage_index, set(columns))
    table.add_op(table.stages[-1].step_index, op := Checkpoint(columns))
    table.attach(len(table.stages) - 1, op, blocks)


def _store_columns(
    store: PartitionStore, program: Program, partition: Partition, _: None
) -> list[Block]:
    """Store one block per column, so that each can be freed separately."""
    return [store.put(column.to_frame()) for column in program.run(partition)]


def _release_columns(table: Table, stage_index: int, names: set[str]) -> None:
    """Free the copies of the columns `names` in the checkpoint at `stage_index`."""
    op = table.stages[stage_index].op
    assert isinstance(op, Checkpoint)
    remaining = {name: dtype for name, dtype in op.columns.items() if name not in names}
    table.stages[stage_index] = replace(table.stages[stage_index], op=Checkpoint(remaining))
    for partition in table.partitions:
        blocks = partition.attached.get(stage_index, ())
        table.runner.store.discard(block for block in blocks if block.columns[0] in names)
