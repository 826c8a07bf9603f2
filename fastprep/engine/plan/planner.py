"""Plan the steps of a recipe without reading data.

Each step gets a dry run on zero rows, which reveals its statistics, ops and column lineage, and
raises recipe errors before any work is done.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import override
lazy import difflib

from fastprep.core.expressions import POSITION, get_referenced_columns
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.schema import TableSchema
from fastprep.errors import FastprepError, UsageError
from fastprep.names import is_hidden
from fastprep.ops import Op
from fastprep.stats import Exchange, Fold, StatBudget, solve_all
from fastprep.stats.base import drive_coroutine, iter_leaves, replace_leaves
from fastprep.step import SKIPPED, ColumnStep, Context, Step, add_step_context, fit_with_checks

_DRY_RUN_BUDGET = StatBudget(
    row_count=0, gather_bytes=1 << 20, bucket_bytes=1 << 20, result_bytes=1 << 30
)


@frozen_dataclass
class StepPlan:
    """What is known about a step before it is fitted."""

    index: int
    step: Step
    context: Context
    reads: frozenset[str] = frozenset()
    """The visible columns that fitting depends on."""
    writes: frozenset[str] = frozenset()
    """The columns that its ops may modify, add, rename or remove."""
    requests: tuple[tuple[str, ...], ...] = ()
    """The names of the statistics in each request that `fit` yields."""
    ops: tuple[Op, ...] = ()
    op_schemas: tuple[TableSchema, ...] = ()
    """The output schema of each of `ops`."""
    is_barrier: bool = True
    """Whether it changes rows or learns its schema, so that no later step can join its round."""
    collects_rows: bool = False
    """Whether one of its statistics collects all rows in one process."""
    reads_position: bool = False
    """Whether one of its statistics reads `POSITION`."""

    @property
    def statistics(self) -> tuple[str, ...]:
        """The distinct names in `requests`."""
        return tuple(dict.fromkeys(name for request in self.requests for name in request))


class PlanCache:
    """Cache a recipe's latest plans. On small inputs, planning takes a quarter of a run."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Sequence[Step], TableSchema, list[StepPlan]]] = {}

    @override
    def __reduce__(self) -> tuple[type[PlanCache], tuple[()]]:
        return PlanCache, ()

    def get_plans(self, steps: Sequence[Step], start: int, schema: TableSchema) -> list[StepPlan]:
        """Return `plan_steps(steps, start, schema)`, with a fresh copy of each list of notices."""
        cached_steps, cached_schema, plans = self._entries.get(start, (None, schema, []))
        has_same_order = list(cached_schema.columns) == list(schema.columns)
        if not (cached_steps is steps and cached_schema == schema and has_same_order):
            plans = plan_steps(steps, start, schema)
            self._entries[start] = steps, schema, plans
        return [
            replace(plan, context=replace(plan.context, notices=list(plan.context.notices)))
            for plan in plans
        ]


def plan_steps(steps: Sequence[Step], start: int, schema: TableSchema) -> list[StepPlan]:
    """Plan the steps from index `start` through the first one that learns its output schema.

    Identifier candidates are assumed to be skipped or, if the recipe is invalid that way, selected.
    If the data disagrees, the schema differs, and the caller plans the remaining steps again.
    """
    try:
        return _build_plans(steps, start, schema, skip_candidates=True)
    except FastprepError:
        with suppress(FastprepError):
            return _build_plans(steps, start, schema, skip_candidates=False)
        raise


def _build_plans(
    steps: Sequence[Step], start: int, schema: TableSchema, *, skip_candidates: bool
) -> list[StepPlan]:
    plans = []
    for index, step in enumerate(steps[start:], start):
        with add_step_context(index, step):
            context = step.select_columns(schema)
            if step.learns_schema:
                # It may read any column, so it depends on every earlier step.
                reads = frozenset(context.schema)
                plans.append(StepPlan(index, step, context, reads, requests=(("its columns",),)))
                _validate_next_step_columns(steps, index, schema)
                break
            plan, schema = _dry_run_step(index, step, context, schema, skip_candidates)
            plans.append(plan)
    return plans


def _dry_run_step(
    index: int, step: Step, context: Context, schema: TableSchema, skip_candidates: bool
) -> tuple[StepPlan, TableSchema]:
    """Fit `step` on zero rows, and return its plan and its output schema."""
    dry_context = replace(context, notices=[], rehearsal=True)
    recorder = _RequestRecorder(schema)
    if context.identifier_candidates and not skip_candidates:
        dry_context = replace(dry_context, identifier_candidates=())
        recorder.requests.append(("count",))
    state = drive_coroutine(fit_with_checks(step, dry_context), recorder.answer_request)
    step_ops = tuple(step.train(state, dry_context.exclude_columns(state.get(SKIPPED, ()))))

    output_schema, writes, op_schemas = schema, set(context.columns), []
    for op in step_ops:
        writes.update(op.writes, op.renames.values())
        output_schema = output_schema.apply_op(op)
        op_schemas.append(output_schema)
    writes |= schema.schema.keys() ^ output_schema.schema.keys()
    reads = {*context.columns, *context.numeric_text_candidates, *recorder.read_columns}
    plan = StepPlan(
        index,
        step,
        context,
        reads=frozenset(name for name in reads if not is_hidden(name)),
        writes=frozenset(writes),
        requests=tuple(recorder.requests),
        ops=step_ops,
        op_schemas=tuple(op_schemas),
        is_barrier=step.traits.training_only or any(op.changes_rows for op in step_ops),
        collects_rows=recorder.collects_rows,
        reads_position=POSITION in reads,
    )
    return plan, output_schema


class _RequestRecorder:
    """Answer statistics requests on zero rows, and record what they ask for."""

    def __init__(self, schema: TableSchema) -> None:
        self._schema = schema
        self.requests: list[tuple[str, ...]] = []
        self.read_columns: set[str] = set()
        self.collects_rows = False

    def answer_request(self, request: object) -> object:
        if statistics := list(iter_leaves(request)):
            self.requests.append(tuple(dict.fromkeys(statistic.name for statistic in statistics)))
            self.collects_rows |= any(statistic.collects_rows for statistic in statistics)
        return drive_coroutine(solve_all(request, _DRY_RUN_BUDGET), self._run_folds)

    def _run_folds(self, folds: object) -> object:
        return replace_leaves(folds, map(self._run_fold, iter_leaves(folds)))

    def _run_fold(self, fold: Fold) -> object:
        self.read_columns |= get_referenced_columns(fold.inputs.values(), self._schema.columns)
        result = fold.partial(self._schema.resolve_types(fold.inputs).to_frame().to_dict())
        return fold.reduce(result) if isinstance(fold, Exchange) else result


def _validate_next_step_columns(steps: Sequence[Step], index: int, schema: TableSchema) -> None:
    """Raise UsageError if the step after `index`, not yet plannable, misspells a column.

    Later steps are not checked, because they may use columns that the next one creates.
    """
    if index + 1 == len(steps):
        return
    next_step, step_number = steps[index + 1], index + 2
    names = next_step.columns if isinstance(next_step, ColumnStep) else None
    columns_by_folded_name = {name.casefold(): name for name in schema.schema}
    for column in names if isinstance(names, tuple) else ():
        folded = column.casefold()
        if folded.startswith(tuple(columns_by_folded_name)):  # It may be a learned column.
            continue
        if matches := difflib.get_close_matches(folded, columns_by_folded_name, n=1, cutoff=0.8):
            suggestion = columns_by_folded_name[matches[0]]
            raise UsageError(
                t"Its output has no column {column!r} for step {step_number} ({next_step.key}). "
                t"Did you mean {suggestion!r}?",
                code="unknown_column",
            )
