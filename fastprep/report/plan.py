"""Formats the execution plan that `Recipe.explain` returns."""

from collections.abc import Sequence

from fastprep.engine.plan.columns import ColumnPlan, plan_columns
from fastprep.engine.plan.planner import StepPlan
from fastprep.engine.plan.rounds import plan_passes
from fastprep.engine.table import Table
from fastprep.errors import escape_control_characters, format_values
from fastprep.messages import Message, join_messages
from fastprep.report.formatting import map_text
from fastprep.step import Step, build_step_labels


def describe_plan(
    table: Table, steps: Sequence[Step], plans: Sequence[StepPlan], notices: Sequence[str]
) -> str:
    """`plans` ends early if a step's output schema is known only after fitting."""
    source = table.source
    column_plan = plan_columns(steps, plans, table.table_schema, source.may_change_type)
    table.apply_column_plan(column_plan)
    input_name = format_values(source.files, 3) if source.files else "a frame"
    caveat = "" if source.is_schema_final else " (types inferred from a sample)"
    lines = [f"Input: {input_name}{caveat}"]
    lines += [f"  {name}: {dtype}" for name, dtype in source.schema.items()]
    lines += ["Columns:", *_describe_columns(table, column_plan), "Steps:"]
    for index, step in enumerate(steps):
        columns = plans[index].context.columns if index < len(plans) else ()
        selection = f" on {format_values(columns, 8)}" if columns else ""
        lines.append(f"  {index + 1}. {step}{selection}")
    lines.append("Passes:")
    passes = _describe_passes(build_step_labels(steps), plans, source.can_rescan)
    lines += [f"  {number}. {text}" for number, text in enumerate(passes, 1)]
    lines += [Message(t"Notice: {notice}") for notice in notices]
    return map_text(join_messages("\n", lines), escape_control_characters)


def _describe_columns(table: Table, column_plan: ColumnPlan) -> list[str]:
    """Return a line for each fate that an input column has, with all the columns that have it."""
    names_by_fate: dict[str, list[str]] = {"computed on": [], "passed through": [], "not read": []}
    for name in table.source.schema:
        if name in table.skipped_columns:
            fate = "not read"
        else:
            fate = "passed through" if name in column_plan.passthrough else "computed on"
        names_by_fate[fate].append(repr(name))
    return [f"  {fate}: {', '.join(names)}" for fate, names in names_by_fate.items() if names]


def _describe_passes(
    labels: Sequence[str], plans: Sequence[StepPlan], can_rescan: bool
) -> list[str]:
    passes = [
        "; ".join(f"{labels[task.step_index]} {task.description}" for task in tasks)
        for tasks in plan_passes(plans)
    ]
    if len(plans) < len(labels):
        unplanned = ", ".join(labels[len(plans) :])
        passes.append(f"{unplanned}: planned once {labels[len(plans) - 1]} has learned its columns")
    if not passes:
        return ["read, apply all steps and write"]
    if can_rescan:
        first_pass = "read the columns that are computed on, and cache them if they fit"
        return [first_pass, *passes, "read the other columns, apply all steps and write"]
    return ["read and verify the input, and keep it", *passes, "apply all steps and write"]
