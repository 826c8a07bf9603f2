"""Run `ops.ComputeAll`: collect the inputs, call the function once, and attach its outputs."""

from functools import reduce

import polars as pl

from fastprep.engine.operators.exchange import scatter_to_partitions
from fastprep.engine.plan.stages import ROW, Attach
from fastprep.engine.table import Table
from fastprep.ops import ComputeAll
from fastprep.stats import Collect, Fold, StatBudget
from fastprep.stats.base import drive_coroutine


def compute_on_all_rows(table: Table, stage_index: int, op: ComputeAll) -> None:
    store, budget = table.runner.store, table.runner.budget

    def run_fold(fold: Fold) -> list[pl.DataFrame]:
        partials = table.map(fold.inputs, lambda rows: fold.partial(rows.to_dict()), stage_index)
        return reduce(fold.merge, partials)

    collect = Collect({**op.inputs, ROW: pl.col(ROW)}, copies=op.copies, remedy=op.remedy)
    limits = StatBudget(table.total_row_count, 0, budget.bucket_bytes, budget.result_bytes)
    rows = drive_coroutine(collect.solve(limits), run_fold)
    outputs = op.function(rows.drop(ROW)).with_columns(rows[ROW])
    blocks = scatter_to_partitions(store, table.starts, outputs)
    attached = [[] if block is None else [block] for block in blocks]
    table.attach(stage_index, Attach(dict(op.outputs)), attached)
