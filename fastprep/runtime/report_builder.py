"""Builds the `Report` of a run from the metrics of its output pass."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from fastprep import ops
from fastprep.engine.operators.output import RunMetrics
from fastprep.engine.table import READ_STEP_INDEX, Table
from fastprep.messages import REDACTED
from fastprep.report import PassReport, Report, StepReport
from fastprep.runtime.fit import FittedStep
from fastprep.runtime.notices import collect_notices
from fastprep.runtime.private_columns import Lineage
from fastprep.runtime.redaction import (
    find_withheld_names,
    get_inputs_removed_later,
    redact_names,
    redact_state,
)
from fastprep.step import State


def build_report(
    table: Table,
    metrics: RunMetrics,
    fitted_steps: Sequence[FittedStep],
    lineage: Lineage,
    is_training: bool,
) -> Report:
    """Return the report. It has the notices of fitting only if `is_training` is True."""
    dropped_rows, added_rows, changed_cells = Counter[int](), Counter[int](), Counter[int]()
    for stage_index, stage in enumerate(table.stages):
        if isinstance(stage.op, ops.Reject):
            dropped_rows[stage.step_index] += metrics.match_counts[stage_index]
        added_rows[stage.step_index] += metrics.added_row_counts[stage_index]
        changed_cells[stage.step_index] += metrics.changed_cell_counts[stage_index]
    step_reports = []
    if table.source.rejects_rows:
        step_reports.append(StepReport("read", rows_dropped=dropped_rows[READ_STEP_INDEX]))
    redact = partial(redact_names, names=find_withheld_names(fitted_steps, lineage))
    for index, fitted in enumerate(fitted_steps):
        step_reports.append(
            StepReport(
                table.get_step_label(index),
                redact(fitted.columns),
                _get_reported_state(fitted, get_inputs_removed_later(lineage, index)),
                dropped_rows[index],
                added_rows[index],
                changed_cells[index],
                *redact(_get_column_changes(table, index)),
                redact(_get_reported_state(fitted, lineage.steps[index].private_reads)),
                state_format=fitted.step.state_format,
            )
        )
    runner, skipped_lines = table.runner, table.source.skipped_lines
    return Report(
        rows_in=table.row_locations.row_count,
        rows_out=metrics.rows_out,
        rows_rejected=dropped_rows.total(),
        rows_added=added_rows.total(),
        source_reads=runner.source_reads,
        bytes_spilled=runner.store.spilled_bytes,
        notices=collect_notices(table, metrics, fitted_steps if is_training else (), lineage),
        steps=step_reports,
        passes=[PassReport(progress.name, progress.seconds) for progress in runner.passes],
        rejected_files=[
            # A reason can quote a value of any column.
            replace(file, reason="") if lineage.private_names else file
            for file in table.source.rejected_files
        ],
        lines_skipped=skipped_lines.count,
        skipped_lines=[
            # A skipped line is not split into fields, so any part can be a private value.
            replace(line, text=None) if lineage.private_names else line
            for line in skipped_lines.examples
        ],
    )


def _get_reported_state(fitted: FittedStep, private_names: Collection[str]) -> State:
    reported = fitted.step.get_report_state(fitted.state)
    reported = redact_state(fitted.state, reported, fitted.columns, private_names)
    diagnostics = dict(fitted.diagnostics)
    for key, value in diagnostics.items():
        if isinstance(value, pl.DataFrame):
            diagnostics[key] = value.with_columns(
                pl.lit(REDACTED).alias(name) for name in value.columns if name in private_names
            )
    return {**reported, **diagnostics}


def _get_column_changes(
    table: Table, step_index: int
) -> tuple[tuple[str, ...], tuple[str, ...], int]:
    """Return the columns that a step added, those that it dropped, and the renamed count."""
    stages = [stage for stage in table.stages if stage.step_index == step_index]
    if not stages:
        return (), (), 0
    output_schema = stages[-1].after.schema
    input_names = {name: name for name in stages[0].before.schema}  # Keyed by the current name.
    for stage in stages:
        if renames := stage.op.renames:
            input_names = {renames.get(name, name): old for name, old in input_names.items()}
    return (
        tuple(name for name in output_schema if name not in input_names),
        tuple(old for name, old in input_names.items() if name not in output_schema),
        sum(name != old and name in output_schema for name, old in input_names.items()),
    )
