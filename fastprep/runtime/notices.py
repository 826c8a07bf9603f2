"""Collects the notices of a run: the reader's, those of fitting, and those of `Note` ops."""

from collections.abc import Sequence

from fastprep import ops
from fastprep.engine.operators.output import RunMetrics
from fastprep.engine.table import Table
from fastprep.errors import format_values
from fastprep.io.read.notices import filter_resolved_notices
from fastprep.messages import Message
from fastprep.runtime.fit import FittedStep
from fastprep.runtime.private_columns import Lineage
from fastprep.runtime.redaction import find_stored_columns, redact_reader_notice, redact_step_notice
from fastprep.step import build_step_labels

_MAX_EXAMPLE_LENGTH = 80


def collect_notices(
    table: Table,
    metrics: RunMetrics,
    fitted_steps: Sequence[FittedStep] = (),
    lineage: Lineage | None = None,
) -> list[str]:
    """Return the notices in step order. With `lineage`, redact the values of private columns."""
    replaced_tokens = [
        (fitted.columns, fitted.step.traits.replaced_tokens) for fitted in fitted_steps
    ]
    reader_notices = list(filter_resolved_notices(table.source.notices, replaced_tokens))
    step_notices = [
        (step_index, notice)
        for step_index, fitted in enumerate(fitted_steps)
        for notice in fitted.notices
    ]
    if lineage is not None:
        reader_notices = [redact_reader_notice(notice, lineage) for notice in reader_notices]
        step_notices = [
            (step_index, redact_step_notice(notice, lineage, step_index))
            for step_index, notice in step_notices
        ]
    for stage_index, stage in enumerate(table.stages):
        row_count = metrics.match_counts[stage_index]
        if isinstance(stage.op, ops.Note) and stage.op.text and row_count:
            is_private = lineage is not None and lineage.steps[stage.step_index].has_private_quotes
            example = None if is_private else metrics.examples.get(stage_index)
            step_notices.append(
                (stage.step_index, _add_row_count(stage.op.text, row_count, example))
            )
    step_notices.sort(key=lambda pair: pair[0])
    return [
        *reader_notices,
        *(add_step_label(table.get_step_label(index), notice) for index, notice in step_notices),
    ]


def add_step_label(step: str, notice: str) -> Message:
    """Prefix `notice` with the label `step`, keeping its code and fields."""
    message = Message(notice)
    return Message(t"{step}: {message}", code=message.code)


def _add_row_count(notice: str, row_count: int, example: str | None) -> Message:
    message = Message(notice)
    suffix = "" if example is None else f", such as {example[:_MAX_EXAMPLE_LENGTH]!r}"
    details = f"{row_count:,} {'row' if row_count == 1 else 'rows'}{suffix}"
    return Message(t"{message} ({Message(details)})", code=message.code, row_count=row_count)


def build_save_notices(fitted_steps: Sequence[FittedStep], lineage: Lineage) -> list[str]:
    """Return a notice for each step whose state has training rows, or values that are removed."""
    labels = build_step_labels([fitted.step for fitted in fitted_steps])
    notices: list[str] = []
    for index, (step, fitted) in enumerate(zip(labels, fitted_steps, strict=True)):
        if fitted.step.traits.stores_training_rows:
            text = (
                t"{step}: the fitted file holds training rows. Share it only as you would the data."
            )
            notices.append(Message(text, code="fitted_file_has_rows"))
        elif names := find_stored_columns(lineage, index, fitted.state, fitted.columns):
            columns = format_values(names)
            text = (
                t"{step}: the fitted file holds values of {columns}, which a later step drops "
                t"or rewrites, because this step needs them to run again. Share it only as you "
                t"would the data."
            )
            notices.append(Message(text, code="fitted_file_has_private_values"))
    return notices
