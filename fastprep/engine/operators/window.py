"""Execute `Window`, whose values depend on neighboring rows.

The input columns are sorted by group and order into runs. Only the group at a run's boundary
continues in the adjacent run, which needs just a few overlap rows from it.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import polars as pl

from fastprep.core.expressions import get_referenced_columns
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.memory.store import Block, PartitionStore, load_blocks
from fastprep.engine.operators.exchange import (
    get_min_bucket_count,
    reduce_in_order,
    scatter_to_partitions,
    transpose_blocks,
)
from fastprep.engine.plan.stages import ROW, Attach
from fastprep.engine.table import Table
from fastprep.names import col, to_hidden_name
from fastprep.ops import RANK, Reject, Window

_GROUP, _ORDER = to_hidden_name("group"), to_hidden_name("order")
_ANCHOR_SEARCH_ROW_COUNT = 256

type Run = tuple[Block, int]
"""A block of consecutive sorted rows, and its row offset."""
type Overlap = pl.DataFrame | None


def compute_window(table: Table, stage_index: int, op: Window) -> None:
    runner, store, stage = table.runner, table.runner.store, table.stages[stage_index]
    read_columns = get_referenced_columns([*op.columns.values(), *op.anchors], stage.before.columns)
    keys = {name: key for name, key in ((_GROUP, op.by), (_ORDER, op.order)) if key is not None}
    # With no sort and no dropped rows, results align with their partition and need no scatter.
    is_aligned = not keys and all(
        reject_index > stage_index for reject_index in table.find_stages(Reject)
    )
    projection = {name: col(name) for name in sorted(read_columns - {RANK})} | keys
    blocks = list(
        table.map(
            projection if is_aligned else projection | {ROW: pl.col(ROW)}, store.put, stage_index
        )
    )
    window = _WindowTask(op, RANK in read_columns, store, None if is_aligned else table.starts)
    # `over(order_by=)` reorders ties of a nested key, such as several `order_by` columns.
    is_nested = _ORDER in keys and stage.before.resolve_types(keys)[_ORDER].is_nested()
    if keys and not is_nested and get_min_bucket_count(runner, blocks) <= runner.budget.threads:
        # One task can take all rows, and Polars orders each group faster than a sort would.
        results = list(runner.map(window.evaluate_all, [blocks]))
    else:
        blocks = list(reduce_in_order(runner, blocks, list(keys), store.put)) if keys else blocks
        runs = list(
            zip(blocks, accumulate((run.row_count for run in blocks), initial=0), strict=False)
        )
        overlaps = list(runner.map(window.get_overlaps, runs)) if len(runs) > 1 else []
        results = list(
            runner.map(
                window.evaluate_run, zip(runs, *_accumulate_overlaps(op, overlaps), strict=True)
            )
        )
    store.discard(blocks)
    attach_op = Attach({name: stage.after.columns[name] for name in op.columns})
    table.attach(
        stage_index,
        attach_op,
        results if is_aligned else transpose_blocks(results, len(table.starts)),
    )


@frozen_dataclass
class _WindowTask:
    op: Window
    has_rank: bool
    store: PartitionStore
    starts: np.ndarray | None
    """The row offsets of the partitions to scatter to, or None if each run is a partition."""

    def get_overlaps(self, run: Run) -> tuple[pl.DataFrame, pl.DataFrame]:
        rows = self._load_run(run)
        head = _get_overlap_rows(self.op, rows, at_end=False)
        tail = _get_overlap_rows(self.op, rows, at_end=True)
        return head, tail

    def evaluate_run(self, item: tuple[Run, Overlap, Overlap]) -> Sequence[Block | None]:
        run, before, after = item
        rows = pl.concat(
            [frame for frame in (before, self._load_run(run), after) if frame is not None]
        )
        start = 0 if before is None else before.height
        return self._store_values(self._evaluate(rows).slice(start, run[0].row_count))

    def evaluate_all(self, blocks: list[Block]) -> Sequence[Block | None]:
        rows = load_blocks(blocks).rechunk()
        is_ordered = self.op.order is None or rows[_ORDER].is_sorted(nulls_last=True)
        order = None if is_ordered else _ORDER
        if self.has_rank:
            rows = rows.with_columns(self._apply_over(order, pl.int_range(pl.len())).alias(RANK))
        return self._store_values(self._evaluate(rows, order))

    def _load_run(self, run: Run) -> pl.DataFrame:
        block, offset = run
        rank = pl.int_range(offset, offset + block.row_count).alias(RANK)
        return block.load().with_columns_seq(rank) if self.has_rank else block.load()

    def _evaluate(self, rows: pl.DataFrame, order: str | None = None) -> pl.DataFrame:
        values = {name: self._apply_over(order, value) for name, value in self.op.columns.items()}
        index_columns = [] if self.starts is None else [ROW]
        return rows.lazy().select(*index_columns, **values).collect(engine="in-memory")

    def _apply_over(self, order: str | None, value: pl.Expr) -> pl.Expr:
        if self.op.by is None and order is None:
            return value
        return value.over(None if self.op.by is None else _GROUP, order_by=order, nulls_last=True)

    def _store_values(self, values: pl.DataFrame) -> Sequence[Block | None]:
        if self.starts is None:
            return [self.store.put(values)]
        return scatter_to_partitions(self.store, self.starts, values)


def _get_overlap_rows(op: Window, rows: pl.DataFrame, at_end: bool) -> pl.DataFrame:
    """Return the rows at the start of `rows`, or `at_end`, that the adjacent run may need."""
    overlap_count = min(op.overlap_rows, rows.height)
    indices = set(
        range(rows.height - overlap_count, rows.height) if at_end else range(overlap_count)
    )
    nearby_rows = (
        rows.tail(_ANCHOR_SEARCH_ROW_COUNT) if at_end else rows.head(_ANCHOR_SEARCH_ROW_COUNT)
    )
    for searched_rows in (nearby_rows, rows) if op.anchors else ():  # Anchors are usually nearby.
        ends = (
            anchor.arg_true().max() if at_end else anchor.arg_true().min() for anchor in op.anchors
        )
        anchor_indices = searched_rows.select_seq(
            expression.alias(str(position)) for position, expression in enumerate(ends)
        ).row(0)
        skipped = rows.height - searched_rows.height if at_end else 0
        indices.update(index + skipped for index in anchor_indices if index is not None)
        if None not in anchor_indices:
            break
    return rows[sorted(indices)] if indices else rows.clear()


def _accumulate_overlaps(
    op: Window, overlaps: list[tuple[pl.DataFrame, pl.DataFrame]]
) -> tuple[list[Overlap], list[Overlap]]:
    """Return each run's overlap rows from all preceding runs, and from all following runs."""
    heads, tails = [head for head, _ in overlaps[1:]], [tail for _, tail in overlaps[:-1]]
    before = accumulate(
        tails, lambda earlier, tail: _get_overlap_rows(op, earlier.vstack(tail), at_end=True)
    )
    after = accumulate(
        heads[::-1], lambda later, head: _get_overlap_rows(op, head.vstack(later), at_end=False)
    )
    return [None, *before], [*reversed(list(after)), None]
