"""Exposes a run as a Polars `LazyFrame`."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

import polars as pl

from fastprep.core.mask_key import use_mask_key
from fastprep.core.polars_compat import scan_batches
from fastprep.engine.operators.output import RunMetrics, execute_output_pass
from fastprep.engine.operators.prepare import validate_table
from fastprep.engine.table import Table
from fastprep.errors import emit_notices
from fastprep.io.filesystem.scratch import ScratchDirectory
from fastprep.names import col
from fastprep.runtime.job import Job
from fastprep.runtime.notices import collect_notices
from fastprep.runtime.options import RunOptions
from fastprep.runtime.run import InputSpec, RunContext, RunOutcome, RunPlan, run_plan
from fastprep.runtime.sinks import encode_identity


def create_lazy_frame(
    input_spec: InputSpec, options: RunOptions, add_ops: Callable[[Table], object] | None = None
) -> pl.LazyFrame:
    """Return a lazy frame that reads the input and applies `add_ops` each time it is collected."""

    def get_notices(table: Table, metrics: RunMetrics) -> list[str]:
        return collect_notices(table, metrics, lineage=input_spec.trace_masked_lineage(table))

    def resolve_schema(context: RunContext) -> RunOutcome[Table]:
        table = context.table
        if not table.source.is_schema_final:  # A lazy frame cannot widen its types later.
            validate_table(Table(table.runner, table.source))
        if add_ops is not None:
            add_ops(table)
        return RunOutcome(table, get_notices(table, RunMetrics()))

    # The snapshot of a Delta or database table lasts as long as the lazy frame.
    snapshots = ScratchDirectory(options.temp_dir)
    input_spec = replace(input_spec, snapshot_directory=snapshots)
    with ExitStack() as stack:
        stack.push(snapshots)
        resolved = run_plan(RunPlan(input=input_spec, options=options, execute=resolve_schema))
        # A collect cannot restart, as it would have to after a split that ends within a row.
        source = resolved.source.with_exact_splits()
        weakref.finalize(source, stack.pop_all().close)
    emitted_notices = set(get_notices(resolved, RunMetrics()))

    def iter_batches() -> Iterator[pl.DataFrame]:
        with Job(options, input_spec.masking) as job:
            table, metrics = job.create_table(source), RunMetrics()
            if add_ops is not None:
                with use_mask_key(options.mask_key):
                    add_ops(table)
            yield from execute_output_pass(
                table, encode_identity, metrics, count_cells=False, name="collect"
            )
            notices = get_notices(table, metrics)
            emit_notices(notice for notice in notices if notice not in emitted_notices)

    def generate_batches(
        columns: list[str] | None,
        predicate: pl.Expr | None,
        limit: int | None,
        batch_size: int | None,
    ) -> Iterator[pl.DataFrame]:
        for batch in iter_batches():
            if limit is not None:
                batch = batch.head(limit)
                limit -= batch.height
            if predicate is not None:
                batch = batch.filter(predicate)
            yield batch if columns is None else batch.select(map(col, columns))
            if limit == 0:
                return

    return scan_batches(generate_batches, pl.Schema(resolved.table_schema.schema))
