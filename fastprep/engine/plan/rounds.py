"""Group steps into rounds that share passes. Both `fit` and `explain` follow this schedule."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from fastprep import ops
from fastprep.core.expressions import POSITION
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.lineage import Operation
from fastprep.engine.plan.planner import StepPlan
from fastprep.engine.plan.stages import AssignPositions


@frozen_dataclass
class PassTask:
    """The work that one step does in one pass."""

    step_index: int
    description: str
    """A verb phrase that follows the step's label, such as "learns quantiles"."""


def schedule_steps(plans: Sequence[StepPlan]) -> Iterator[tuple[StepPlan, list[StepPlan]]]:
    """Yield each plan in order, with the round of plans to fit before its ops are applied.

    The round is empty if an earlier round fitted the plan.
    """
    fitted_indices: set[int] = set()
    for position, plan in enumerate(plans):
        if plan.index in fitted_indices:
            yield plan, []
            continue
        ready = _find_independent_steps(islice(plans, position, None)) if plan.requests else [plan]
        ready = [other for other in ready if other.index not in fitted_indices]
        fitted_indices.update(other.index for other in ready)
        yield plan, ready


def plan_passes(plans: Sequence[StepPlan]) -> list[list[PassTask]]:
    """Return the tasks of each pass between reading the input and writing the output.

    Passes that a step requests only when it sees values are absent from its dry run on zero rows.
    """
    passes: list[list[PassTask]] = []
    pending: list[tuple[int, Operation]] = []  # Ops whose own pass has not run yet
    has_positions = False
    for plan, round_plans in schedule_steps(plans):
        if statistics_passes := _plan_statistics_passes(round_plans):
            passes += [[PassTask(index, _describe_op(op))] for index, op in pending]
            passes += statistics_passes
            pending.clear()
            has_positions |= any(other.reads_position for other in round_plans)
        shared_count = 0  # The number of following ops that share the latest op's pass
        for position, op in enumerate(plan.ops):
            if not has_positions and POSITION in op.get_read_columns({}):
                pending.append((plan.index, AssignPositions()))
                has_positions = True
            if shared_count:
                shared_count -= 1
            elif op.needs_own_pass:
                pending.append((plan.index, op))
                shared_count = max(count_fusible_ops(islice(plan.ops, position, None)) - 1, 0)
            has_positions &= not op.changes_rows
    # Ops after the last one that needs all rows are evaluated in the output pass.
    while pending and not pending[-1][1].needs_all_rows:
        pending.pop()
    return passes + [[PassTask(index, _describe_op(op))] for index, op in pending]


def count_fusible_ops(step_ops: Iterable[Operation]) -> int:
    """Return how many leading ops of one step can share a pass: stored `Compute`s, then `Refuse`s.

    No `Compute` may follow a `Refuse`, as its function would receive the invalid rows.
    """
    count, written, has_refusal = 0, set[str](), False
    for op in step_ops:
        if isinstance(op, ops.Refuse):
            has_refusal = True
        elif has_refusal or not _is_stored_compute(op) or not written.isdisjoint(op.writes):
            break
        written.update(op.writes)
        count += 1
    return count


def _is_stored_compute(op: Operation) -> bool:
    return isinstance(op, ops.Compute) and op.needs_own_pass and not op.needs_all_rows


def _find_independent_steps(plans: Iterator[StepPlan]) -> list[StepPlan]:
    """Return the plans whose statistics do not depend on the output of an earlier one."""
    independent, written = [], set[str]()
    for plan in plans:
        if written.isdisjoint(plan.reads):
            independent.append(plan)
        if plan.is_barrier:
            break
        written |= plan.writes
    return independent


def _plan_statistics_passes(plans: Sequence[StepPlan]) -> list[list[PassTask]]:
    """The steps of a round are fitted in lockstep, so their n-th requests share a pass."""
    pass_count = max((len(plan.requests) for plan in plans), default=0)
    return [
        [
            PassTask(plan.index, f"learns {', '.join(plan.requests[request_index])}")
            for plan in plans
            if request_index < len(plan.requests)
        ]
        for request_index in range(pass_count)
    ]


def _describe_op(op: Operation) -> str:
    match op:
        case AssignPositions():
            return "numbers the rows"
        case ops.Refuse():
            return "validates the rows"
        case ops.Append() | ops.ExplodeLists():
            return "adds rows"
    return "compares rows across partitions" if op.needs_all_rows else "computes and stores values"
