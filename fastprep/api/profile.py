"""`profile`: summarize a table and find its data quality problems."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Unpack

from fastprep.analysis.profile.table import profile_table
from fastprep.api.roles import Roles
from fastprep.core.options import validate_options
from fastprep.engine.operators.sample import SampledTable
from fastprep.engine.table import Table
from fastprep.io.filesystem.discovery import PathLike
from fastprep.report import pages
from fastprep.report.document import infer_report_format
from fastprep.report.profile import Profile
from fastprep.runtime.column_hints import ColumnUsage
from fastprep.runtime.keywords import Keywords
from fastprep.runtime.options import split_options
from fastprep.runtime.run import InputSpec, RunContext, RunOutcome, RunPlan, run_plan


def profile(
    data: object,
    output: PathLike | None = None,
    *,
    target: str | None = None,
    ids: str | Sequence[str] = (),
    samples: bool = True,
    **options: Unpack[Keywords],
) -> Profile:
    """Compute exact statistics for each column of `data`, and find what needs cleaning.

    `target` and `ids` name the columns that are not features. `output` is a .html, .json or .txt
    file to write. If `samples` is False, the result has no data values.

    >>> import polars as pl
    >>> result = profile(pl.DataFrame({"job": ["cook", "cook", "?", "Cook"], "kg": [6, 7, 8, 9]}))
    >>> result["kg"].mean, [finding.kind for finding in result.findings]
    (7.5, ['marker', 'spelling'])
    """
    run_options, read = split_options(options, caller=profile)
    report_format = None if output is None else infer_report_format(output)
    roles = validate_options(Roles, {"target": target, "ids": ids}, "profile")

    def execute(context: RunContext) -> RunOutcome[Profile]:
        if report_format == "html":  # Import the plotting libraries while the passes run.
            render_thread.submit(pages.preload_page_dependencies)
        result = compute_profile(context.table, roles)
        if not samples:
            result = result.without_samples()
        if report_format is not None:
            text = render_thread.submit(result.render, report_format).result()
            context.text_writers["report"].write(text)
        return RunOutcome(result)

    with ThreadPoolExecutor(1) as render_thread:
        return run_plan(
            RunPlan(
                input=InputSpec(data, read, hints=ColumnUsage(ids=roles.ids)),
                options=run_options,
                execute=execute,
                text_outputs={"report": output},
            )
        )


def compute_profile(table: Table, roles: Roles) -> Profile:
    return profile_table(SampledTable(table.runner, table.source), roles.target, roles.ids)
