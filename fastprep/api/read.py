"""`read` and `scan`: read a table without a recipe."""

from typing import Unpack

import polars as pl

from fastprep.engine.operators.output import RunMetrics
from fastprep.io.interop.results import is_stream
from fastprep.messages import Message
from fastprep.runtime.keywords import Keywords
from fastprep.runtime.lazy_frame import create_lazy_frame
from fastprep.runtime.options import get_input_paths, split_options
from fastprep.runtime.run import InputSpec, RunContext, RunOutcome, RunPlan, run_plan
from fastprep.runtime.sinks import write_or_collect_table


def read(data: object, **options: Unpack[Keywords]) -> pl.DataFrame:
    """Read `data`, a frame or one or more paths, and infer its column types.

    Each notice of the reader is issued as a `FastprepNotice` warning.
    """
    run_options, read_options = split_options(options)
    input_spec = InputSpec(data, read_options, keep_rejects_columns=True)
    return run_plan(RunPlan(input=input_spec, options=run_options, execute=_collect_rows))


def scan(data: object, **options: Unpack[Keywords]) -> pl.LazyFrame:
    """Read `data` lazily. The call scans a text file once, to verify the inferred types."""
    # Standard input and streams cannot be read again at collect().
    if "-" in get_input_paths(data) or is_stream(data):
        return read(data, **options).lazy()
    run_options, read_options = split_options(options)
    return create_lazy_frame(InputSpec(data, read_options, keep_rejects_columns=True), run_options)


def _collect_rows(context: RunContext) -> RunOutcome[pl.DataFrame]:
    metrics = RunMetrics()
    rows = write_or_collect_table(context.table, None, None, metrics)
    notices = list(context.table.source.notices)
    if row_count := metrics.match_counts.total():
        notices.append(
            Message(
                t"{row_count:,} bad rows were left out. `Recipe().clean(rejects=...)` lists them.",
                code="bad_rows_dropped",
            )
        )
    return RunOutcome(rows, notices)
