"""Find the stages of adjacent rules, whose reasons are combined in each rejected row."""

from collections.abc import Mapping, Sequence

import polars as pl

from fastprep import ops
from fastprep.engine.plan.stages import Stage
from fastprep.names import col, to_hidden_name

_REASON = to_hidden_name("rule reason")


def find_rule_groups(stages: Sequence[Stage]) -> list[list[int]]:
    """Return the indices of the stages with `is_rule`, grouped by runs of consecutive steps."""
    groups: list[list[int]] = []
    for index, stage in enumerate(stages):
        if not (isinstance(stage.op, ops.Reject | ops.Note) and stage.op.is_rule):
            continue
        if not groups or stage.step_index > stages[groups[-1][-1]].step_index + 1:
            groups.append([])
        groups[-1].append(index)
    return groups


def combine_rule_reasons(
    stages: Sequence[Stage],
    stage_index: int,
    copies: Mapping[int, Mapping[str, str]],
    result: pl.DataFrame,
    indices: pl.Series,
) -> pl.Expr:
    """Return the reasons of all rules that the rows `indices`, rejected at `stage_index`, violate.

    `copies` maps each stage's copied columns in `result` to their original names.
    """
    group = next(group for group in find_rule_groups(stages) if stage_index in group)
    # `Compute` skips dropped rows, so a later rule that uses it cannot be evaluated for them.
    skipped_steps = {
        stage.step_index
        for stage in stages[stage_index : group[-1]]
        if isinstance(stage.op, ops.Compute) and stage.step_index != stages[stage_index].step_index
    }
    reasons: dict[int, pl.Series] = {}
    for index in group:
        op = stages[index].op
        assert isinstance(op, ops.Reject | ops.Note)
        reason = op.reason if isinstance(op, ops.Reject) else op.example
        if reason is None or stages[index].step_index in skipped_steps:
            continue
        if _has_other_row(stages[index]) and index != stage_index:
            continue
        rows = result.select(col(copy).alias(name) for copy, name in copies[index].items())
        rows = rows[indices] if rows.width else pl.DataFrame(height=len(indices))
        reasons[index] = rows.with_columns(pl.when(op.when).then(reason).alias(_REASON))[_REASON]
    if _has_other_row(stages[stage_index]):  # That row's location is appended to the text.
        reasons[stage_index] = reasons.pop(stage_index)
    return pl.concat_str(map(pl.lit, reasons.values()), separator="; ", ignore_nulls=True)


def _has_other_row(stage: Stage) -> bool:
    return isinstance(stage.op, ops.Reject) and stage.op.other_row is not None
