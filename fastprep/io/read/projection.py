"""Restricts scan tasks to some columns, and finds the columns that are read without conversion."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import polars as pl

from fastprep.io.read.conversion import ReadPlan
from fastprep.io.read.fragment import ColumnReadSpec
from fastprep.io.read.scan_task import TableScanTask


def skip_plan_columns(plan: ReadPlan, names: Collection[str]) -> ReadPlan:
    """Return `plan` with the columns `names` marked as unused."""
    if not names:
        return plan
    specs = {
        name: replace(spec, is_unused=True) if name in names and not spec.is_unused else spec
        for name, spec in plan.columns.items()
    }
    return replace(plan, columns=specs)


def skip_task_columns(
    tasks: Iterable[TableScanTask], names: Collection[str]
) -> list[TableScanTask]:
    """Return `tasks` without the columns `names`. Tasks that shared a plan still do."""
    plans: dict[int, ReadPlan] = {}
    projected_tasks = []
    for task in tasks:
        if id(task.plan) not in plans:
            plans[id(task.plan)] = skip_plan_columns(task.plan, names)
        projected_tasks.append(replace(task, plan=plans[id(task.plan)]))
    return projected_tasks


def is_read_verbatim(spec: ColumnReadSpec, stored_type: pl.DataType | None) -> bool:
    """Return whether reading returns the stored values, and can cause no error or notice."""
    is_processed = spec.null_tokens or spec.trim or spec.collects_evidence or spec.reports_tokens
    return stored_type == spec.column_format.dtype and not (is_processed or spec.is_blank)
