"""The execution engine: plans a recipe, and runs it as passes over ordered partitions.

Exports are lazy, because a Dask worker imports this package before it may load Polars.
"""

lazy from fastprep.engine.memory.budget import Budget
lazy from fastprep.engine.operators.aggregate import compute_statistics, run_coroutine
lazy from fastprep.engine.operators.output import RunMetrics, execute_output_pass
lazy from fastprep.engine.operators.prepare import validate_table
lazy from fastprep.engine.plan.planner import PlanCache, StepPlan, plan_steps
lazy from fastprep.engine.plan.rounds import plan_passes, schedule_steps
lazy from fastprep.engine.scheduling.runner import Progress, Runner
lazy from fastprep.engine.table import Table

__all__ = [
    "Budget",
    "PlanCache",
    "Progress",
    "RunMetrics",
    "Runner",
    "StepPlan",
    "Table",
    "compute_statistics",
    "execute_output_pass",
    "plan_passes",
    "plan_steps",
    "run_coroutine",
    "schedule_steps",
    "validate_table",
]
