"""Checks that fail a run: `max_rejected`, `max_failed` of a rule, and an unreadable input."""

from collections.abc import Sequence

from fastprep import ops
from fastprep.core.row_limit import RowLimit
from fastprep.engine.operators.aggregate import compute_statistics
from fastprep.engine.operators.output import RunMetrics
from fastprep.engine.operators.sample import SampledTable
from fastprep.engine.plan.stages import MaterializedRows
from fastprep.engine.table import READ_STEP_INDEX, Table
from fastprep.errors import TooManyRejects, UsageError
from fastprep.messages import Option
from fastprep.stats import Count
from fastprep.step import Step


def parse_reject_limit(limit: float | str) -> RowLimit:
    if (row_limit := RowLimit.parse(limit)) is None:
        raise UsageError(
            t"{Option('max_rejected')} must be a row count (100) or a fraction (2%), "
            t"not {limit!r}.",
            code="invalid_max_rejected",
        )
    return row_limit


def check_reject_limit(table: Table, metrics: RunMetrics, limit: RowLimit) -> TooManyRejects | None:
    """Return an error if the rejects, other than expected ones, exceed `limit`."""
    rejected_count = sum(
        metrics.match_counts[index]
        for index, stage in enumerate(table.stages)
        if isinstance(stage.op, ops.Reject) and not stage.op.expected
    )
    # An exploded row is part of the input, whereas a resampled one is not.
    row_count = table.row_locations.row_count + sum(
        metrics.added_row_counts[index]
        for index, stage in enumerate(table.stages)
        if isinstance(stage.op, MaterializedRows) and stage.op.replaced_row_count
    )
    if not limit.is_exceeded(rejected_count, row_count):
        return None
    fraction = rejected_count / max(row_count, 1)
    return TooManyRejects(
        t"{rejected_count:,} of {row_count:,} rows ({fraction:.2%}) were rejected, not "
        t"counting duplicates and undersampled rows, and {Option('max_rejected')} is {limit}. "
        t"The output was not written. Inspect the rejects, then correct the input or raise "
        t"the limit.",
        code="too_many_rejects",
    )


def check_rule_limits(
    table: Table, metrics: RunMetrics, steps: Sequence[Step]
) -> TooManyRejects | None:
    """Return an error for the first step at which more rows fail than its `max_failed` allows."""
    for step_index, step in enumerate(steps):
        max_failed = step.traits.violation_limit
        if max_failed is None or (limit := RowLimit.parse(max_failed)) is None:
            continue
        row_count, failed_count = table.row_locations.row_count, 0
        for index, stage in enumerate(table.stages):
            op = stage.op
            if stage.step_index < step_index:
                row_count += metrics.added_row_counts[index]
                row_count -= metrics.match_counts[index] if isinstance(op, ops.Reject) else 0
            elif stage.step_index == step_index and isinstance(op, ops.Reject | ops.Note):
                failed_count += metrics.match_counts[index] if op.is_rule else 0
        if limit.is_exceeded(failed_count, row_count):
            step_number, step_label = step_index + 1, table.get_step_label(step_index)
            fraction = failed_count / max(row_count, 1)
            return TooManyRejects(
                t"Step {step_number} ({step_label}): {failed_count:,} of {row_count:,} rows "
                t"({fraction:.2%}) violate the rule, and its `max_failed` is {limit}. The output "
                t"was not written. Correct the input or raise the limit.",
                code="too_many_failed",
            )
    return None


def check_readable_rows(table: Table, metrics: RunMetrics) -> TooManyRejects | None:
    """Return an error if the input has rows and the reader rejected all of them."""
    rejected_count = sum(
        metrics.match_counts[index]
        for index in table.find_stages(ops.Reject)
        if table.stages[index].step_index == READ_STEP_INDEX
    )
    row_count = table.row_locations.row_count
    return build_unreadable_error(row_count) if 0 < row_count <= rejected_count else None


def build_unreadable_error(row_count: int) -> TooManyRejects:
    return TooManyRejects(
        t"Every row of the input ({row_count:,}) was rejected as a bad line or for a bad value, so "
        t"no output was written. The rejects of `clean` give the reasons. Correct the input "
        t"or the read options.",
        code="all_rows_rejected",
    )


def validate_readable_sample(table: SampledTable) -> None:
    """Raise if the reader rejected every row. The exact count runs only if the sample is empty."""
    if not table.source.rejects_rows or table.get_sample().rows.height:
        return
    row_count = table.row_locations.row_count
    if row_count and not compute_statistics(table.create_branch(1), Count(), "count rows"):
        raise build_unreadable_error(row_count)
