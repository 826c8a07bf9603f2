"""Fits steps in the planner's rounds, and adds their training ops to a table."""

from collections.abc import Sequence
from dataclasses import field, replace

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.schema import TableSchema
from fastprep.engine.operators.aggregate import run_coroutine
from fastprep.engine.plan.columns import plan_columns
from fastprep.engine.plan.planner import PlanCache, StepPlan
from fastprep.engine.plan.rounds import schedule_steps
from fastprep.engine.table import Table
from fastprep.errors import UsageError
from fastprep.messages import Option
from fastprep.stats import gather_coroutines
from fastprep.step import (
    DIAGNOSTICS,
    SKIPPED,
    Context,
    Fit,
    State,
    Step,
    add_step_context,
    build_step_labels,
    fit_with_checks,
)


@frozen_dataclass
class FittedStep:
    """A step with its frozen columns and its state."""

    step: Step
    columns: tuple[str, ...]
    state: State
    notices: tuple[str, ...] = ()
    diagnostics: State = field(default_factory=dict)
    """Entries for the report of the training run. They can hold rows, so no `Fitted` keeps them."""

    def build_context(self, table_schema: TableSchema) -> Context:
        # A column that only training steps make is not there when the step is replayed.
        return Context.from_table_schema(
            table_schema,
            columns=tuple(name for name in self.columns if name in table_schema.schema),
        )


def describe_references(table: Table, steps: Sequence[Step]) -> None:
    """Open the reference tables that `steps` name, and add their schemas to that of `table`."""
    schemas = {}
    for index, step in enumerate(steps):
        for reference in step.traits.reference_keys:
            assert table.references is not None
            with add_step_context(index, step):
                schemas[reference] = table.references.describe(reference)
    table.table_schema = replace(table.table_schema, references=schemas)


def fit_steps(table: Table, steps: Sequence[Step], plan_cache: PlanCache) -> list[FittedStep]:
    """Fit `steps`, and add their training ops to `table`."""
    table.step_labels = build_step_labels(steps)
    for index, step in enumerate(steps):
        if step.traits.collects_training_rows:
            _validate_local_run(table, index, step)
    describe_references(table, steps)
    fitted_steps: list[FittedStep] = []
    while len(fitted_steps) < len(steps):
        plans = plan_cache.get_plans(steps, len(fitted_steps), table.table_schema)
        for plan in plans:
            if plan.collects_rows:
                _validate_local_run(table, plan.index, plan.step)
        if not fitted_steps:
            may_change_type = table.source.may_change_type
            table.apply_column_plan(plan_columns(steps, plans, table.table_schema, may_change_type))
        states: dict[int, State] = {}
        for plan, round_plans in schedule_steps(plans):
            if plan is not plans[0] and plan.context.schema != table.table_schema.schema:
                break  # An earlier step's schema depends on the data, so plan the rest again.
            if round_plans:
                states |= _fit_round(table, round_plans)
            fitted_steps.append(_add_training_ops(table, plan, states.pop(plan.index)))
    return fitted_steps


def _fit_round(table: Table, plans: Sequence[StepPlan]) -> dict[int, State]:
    """Fit `plans` on shared passes, and return their states by step index."""
    labels = [table.step_labels[plan.index] for plan in plans if plan.requests]
    coroutine = gather_coroutines(*map(_fit_step, plans))
    states = run_coroutine(table, coroutine, f"learn {', '.join(labels)}")
    return {plan.index: state for plan, state in zip(plans, states, strict=True)}


def _fit_step(plan: StepPlan) -> Fit:
    with add_step_context(plan.index, plan.step):
        return (yield from fit_with_checks(plan.step, plan.context))


def _add_training_ops(table: Table, plan: StepPlan, state: State) -> FittedStep:
    context = plan.context.exclude_columns(state.get(SKIPPED, ()))
    with add_step_context(plan.index, plan.step):
        for op in plan.step.train(state, context):
            table.add_op(plan.index, op)
    saved_state = {key: value for key, value in state.items() if not key.startswith("_")}
    notices, diagnostics = tuple(context.notices), state.get(DIAGNOSTICS, {})
    return FittedStep(plan.step, context.columns, saved_state, notices, diagnostics)


def _validate_local_run(table: Table, step_index: int, step: Step) -> None:
    if table.runner.store.shares_memory:
        return
    with add_step_context(step_index, step):
        raise UsageError(
            t"It collects its training rows in one process, so it can't run on a cluster. Choose "
            t"another method, or run this step without {Option('cluster')}.",
            code="step_needs_local_run",
        )
