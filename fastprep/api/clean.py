"""The run that `Recipe.clean` and `Fitted.clean` share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
lazy import html

import polars as pl

from fastprep.api.result import Result
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.row_limit import RowLimit
from fastprep.engine.operators.output import RunMetrics
from fastprep.engine.operators.rejects import RejectsTable
from fastprep.engine.operators.sample import SampledTable
from fastprep.engine.table import Table
from fastprep.errors import TooManyRejects, UsageError
from fastprep.io.filesystem.discovery import PathLike
from fastprep.logger import log_notices
from fastprep.messages import Option
from fastprep.report import Report
from fastprep.report.document import infer_report_format
from fastprep.report.formatting import format_recipe_name
from fastprep.runtime.masking import validate_column_names, validate_saved_state
from fastprep.runtime.options import TARGET_HINT, RunOptions, get_input_paths
from fastprep.runtime.private_columns import Lineage
from fastprep.runtime.reject_limit import (
    check_readable_rows,
    check_reject_limit,
    check_rule_limits,
    parse_reject_limit,
)
from fastprep.runtime.report_builder import build_report
from fastprep.runtime.run import InputSpec, RunContext, RunOutcome, RunPlan, run_plan
from fastprep.runtime.sinks import (
    enable_column_copy,
    write_or_collect_changes,
    write_or_collect_rejects,
    write_or_collect_table,
)
from fastprep.runtime.table_output import SkippedLoad, TableOutput
lazy from fastprep.analysis.profile.run_comparison import build_run_page
lazy from fastprep.api.fitted import Fitted
lazy from fastprep.io.write.modes import Mode, NewColumns


def build_table_output(
    output: PathLike | None,
    partition_by: str | Sequence[str] = (),
    output_format: str | None = None,
    mode: Mode | None = None,
    output_table: str | None = None,
    key: str | Sequence[str] = (),
    order_by: str | Sequence[str] = (),
    new_columns: NewColumns = "raise",
) -> TableOutput | None:
    """Validate the output arguments of a public call. Return None if it has no `output`."""
    if hasattr(output, "shape"):
        raise UsageError(
            t"The second argument is the output's path. {TARGET_HINT}", code="target_as_argument"
        )
    if output is not None:
        return TableOutput(
            output, partition_by, output_format, mode, output_table, key, order_by, new_columns
        )
    if partition_by or output_format or mode or output_table or key or order_by:
        raise UsageError(
            t"{Option('partition_by')}, {Option('output_format')}, {Option('output_table')}, "
            t"{Option('key')}, {Option('order_by')} and {Option('mode')} "
            t"need an {Option('output')}. Give one.",
            code="output_required",
        )
    return None


@frozen_dataclass(kw_only=True)
class CleanRun:
    """One call of `clean`. `Recipe.clean` documents the fields that are its arguments."""

    input: InputSpec
    options: RunOptions
    add_steps: Callable[[Table], Fitted]
    """Adds the ops of the steps to a table, after fitting them if `is_training`."""
    is_training: bool
    recipe_path: PathLike | None
    output: TableOutput | None
    rejects: PathLike | bool | None
    changes: PathLike | bool | None
    report: PathLike | None
    samples: bool
    max_rejected: float | str | None
    save_fitted: PathLike | None = None
    keep_fitted: bool = True
    fitted: Fitted | None = None
    """The fitted recipe of a run that is not training."""

    def run(self) -> Result:
        limit = None if self.max_rejected is None else parse_reject_limit(self.max_rejected)
        report_format = None if self.report is None else infer_report_format(self.report)
        table_outputs = {"output": self.output}
        for name, argument in {"rejects": self.rejects, "changes": self.changes}.items():
            paths = get_input_paths(argument)
            table_outputs[name] = TableOutput(paths[0]) if paths else None
        result, error = run_plan(
            RunPlan(
                input=self.input,
                options=self.options,
                execute=partial(self._execute, limit=limit, report_format=report_format),
                skip_load=partial(self._skip_load, report_format=report_format),
                table_outputs=table_outputs,
                text_outputs={"fitted": self.save_fitted, "report": self.report},
                recipe_path=self.recipe_path,
            )
        )
        log_notices(result.report.notices)
        if error is not None:  # Raised after the commit, so that the rejects and report exist.
            error.report = result.report
            raise error
        return result

    def _skip_load(
        self, skipped: SkippedLoad, report_format: str | None
    ) -> RunOutcome[tuple[Result, TooManyRejects | None]]:
        report = Report.from_skipped_files(
            skipped.files_skipped, skipped.rejected_files, skipped.notices
        )
        if report_format is not None:
            text = report.to_json() if report_format == "json" else f"{report}\n"
            if report_format == "html":
                text = f'<!doctype html><meta charset="utf-8"><pre>{html.escape(text)}</pre>'
            skipped.text_writers["report"].write(text)

        def get_fitted() -> Fitted:
            if self.fitted is None:
                raise UsageError(
                    t"No input file was new, so no recipe was fitted.", code="no_new_files"
                )
            return self.fitted

        return RunOutcome((Result(skipped.writer.scan, lambda: None, report, get_fitted), None))

    def _execute(
        self, context: RunContext, limit: RowLimit | None, report_format: str | None
    ) -> RunOutcome[tuple[Result, TooManyRejects | None]]:
        table, data, metrics = context.table, self.input.data, RunMetrics()
        writer = context.table_writers.get("output")
        rejects_writer = context.table_writers.get("rejects")
        changes_writer = context.table_writers.get("changes")
        is_html = report_format == "html"
        if self.is_training and (self.keep_fitted or self.save_fitted is not None or is_html):
            table = SampledTable(table.runner, table.source)
            table.references = context.table.references
        if rejects_writer is not None:
            rejects_writer.validate_schema(RejectsTable.from_run(table, metrics).schema, None)

        if is_html:  # The page profiles every input column.
            table.source = table.source.without_projection()
        table.needs_whole_rows |= bool(self.rejects or self.changes)
        enable_column_copy(table, writer)

        fitted = self.add_steps(table)
        lineage = fitted.trace_lineage(table)
        if self.is_training:
            validate_column_names(fitted.learned, lineage)
        if self.save_fitted is not None:
            validate_saved_state(fitted.learned, lineage)
        rereads_rows = is_html or bool(self.changes)  # After the output pass.
        if rereads_rows:
            table.materialize_source()
        rows = write_or_collect_table(
            table,
            data,
            writer,
            metrics,
            keep_rejects=bool(self.rejects) or (is_html and self.samples),
            release_partitions=not rereads_rows,
        )
        rejected_rows = None
        if self.rejects:
            is_upsert = self.output is not None and self.output.mode == "upsert"
            rejected_rows = write_or_collect_rejects(
                table, data, rejects_writer, metrics, lineage, is_upsert
            )
        changed_values = None
        if self.changes:
            changed_values = write_or_collect_changes(table, data, changes_writer, lineage)

        get_fitted = _create_fitted_getter(fitted, table, lineage, isinstance(data, pl.DataFrame))
        report = build_report(table, metrics, fitted.learned, lineage, self.is_training)
        report = replace(report, files_skipped=context.files_skipped)
        report.notices.extend(writer.notices if writer else ())
        if self.save_fitted is not None:
            report.notices.extend(fitted.get_save_notices(lineage))
            context.text_writers["fitted"].write(get_fitted().to_json())
        error = check_rule_limits(table, metrics, fitted.recipe.steps)
        if error is None and limit is not None:
            error = check_reject_limit(table, metrics, limit)
        if error is None and (writer is not None or self.save_fitted is not None):
            error = check_readable_rows(table, metrics)
        if report_format is not None:
            saved_report = report if self.samples else report.without_samples()
            if is_html:
                step_keys = [step.key for step in fitted.recipe.steps]
                recipe_name = format_recipe_name(self.recipe_path, step_keys)
                text = build_run_page(
                    saved_report,
                    table,
                    metrics,
                    get_fitted(),
                    lineage,
                    self.samples,
                    error,
                    recipe_name,
                )
            else:
                text = saved_report.to_json() if report_format == "json" else f"{saved_report}\n"
            context.text_writers["report"].write(text)

        if isinstance(table, SampledTable):
            table.release_stages()  # `get_fitted` can keep the table alive with the result.
        result = Result(
            writer.scan if writer else lambda: rows,
            rejects_writer.scan if rejects_writer else lambda: rejected_rows,
            report,
            get_fitted if self.keep_fitted else _raise_fitted_not_kept,
            changes_writer.scan if changes_writer else lambda: changed_values,
        )
        return RunOutcome(
            (result, error), discarded_outputs=("output", "changes", "fitted") if error else ()
        )


def _raise_fitted_not_kept() -> Fitted:
    raise UsageError(
        t"The result has no fitted recipe, because of {Option('keep_fitted', False)}.",
        code="fitted_not_kept",
    )


def _create_fitted_getter(
    fitted: Fitted, table: Table, lineage: Lineage, is_frame: bool
) -> Callable[[], Fitted]:
    """Sample a frame, or columns that the run copied without decoding, on the first use.

    Either can take longer than the run.
    """
    if isinstance(table, SampledTable):
        names = fitted.find_reference_columns(table)
        if is_frame or table.find_unsampled_columns(names):
            return cache(partial(fitted.attach_training_data, table, lineage, names))
        fitted = fitted.attach_training_data(table, lineage, names)
    return lambda: fitted
