"""The run that `transform` and `inverse_transform` share, which keeps every row."""

from collections.abc import Callable
from typing import Any

from fastprep.engine.operators.output import RunMetrics
from fastprep.engine.table import Table
from fastprep.io.filesystem.discovery import PathLike
from fastprep.io.interop.results import is_eager, is_stream
from fastprep.runtime.lazy_frame import create_lazy_frame
from fastprep.runtime.notices import collect_notices
from fastprep.runtime.options import RunOptions, get_input_paths
from fastprep.runtime.run import InputSpec, RunContext, RunOutcome, RunPlan, run_plan
from fastprep.runtime.sinks import write_or_collect_table
from fastprep.runtime.table_output import SkippedLoad, TableOutput


def run_transform(
    input_spec: InputSpec,
    options: RunOptions,
    add_ops: Callable[[Table], object],
    output: TableOutput | None,
    recipe_path: PathLike | None,
) -> Any:
    """Apply `add_ops` to the input, and return the rows as `Fitted.transform` documents."""
    data = input_spec.data
    # Standard input and streams cannot be read again at collect().
    is_single_use = "-" in get_input_paths(data) or is_stream(data)
    if output is None and not is_eager(data) and not is_single_use:
        return create_lazy_frame(input_spec, options, add_ops)

    def execute(context: RunContext) -> RunOutcome[Any]:
        table, metrics = context.table, RunMetrics()
        writer = context.table_writers.get("output")
        add_ops(table)
        rows = write_or_collect_table(table, data, writer, metrics, count_cells=False)
        notices = collect_notices(table, metrics, lineage=input_spec.trace_masked_lineage(table))
        return RunOutcome((rows, writer), [*notices, *(writer.notices if writer else ())])

    def skip_load(skipped: SkippedLoad) -> RunOutcome[Any]:
        return RunOutcome((None, skipped.writer), skipped.notices)

    rows, writer = run_plan(
        RunPlan(
            input=input_spec,
            options=options,
            execute=execute,
            skip_load=skip_load,
            table_outputs={"output": output},
            recipe_path=recipe_path,
        )
    )
    if output is not None:
        return None if output.path == "-" else writer.scan()
    return rows.lazy() if is_single_use else rows
