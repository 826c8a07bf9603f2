"""Execute the stages that need their own pass, so that the rest is a map over partitions."""

from collections.abc import Iterable
from functools import partial
from itertools import accumulate, takewhile

from fastprep import ops
from fastprep.core.expressions import SOURCE_ROW_INDEX
from fastprep.core.frames import select_and_filter
from fastprep.engine.memory.store import Block, PartitionStore
from fastprep.engine.operators.append_and_sort import append_rows, sort_rows
from fastprep.engine.operators.compute_all import compute_on_all_rows
from fastprep.engine.operators.duplicates import flag_duplicates
from fastprep.engine.operators.window import compute_window
from fastprep.engine.plan.lowering import get_match_mask_name
from fastprep.engine.plan.program import Program
from fastprep.engine.plan.rounds import count_fusible_ops
from fastprep.engine.plan.stages import SELECTION_MASK, AssignPositions, Attach, Partition
from fastprep.engine.table import Table
from fastprep.names import col
lazy from fastprep.engine.operators.explode import explode_rows
lazy from fastprep.engine.operators.join import join_partitions
lazy from fastprep.engine.references import PartitionedJoin

type _Failure = tuple[int, int | None, str]
"""The index of a `Refuse` stage, and the source row index and reason of its first match."""


def prepare_stages(table: Table, stop_stage: int | None = None) -> None:
    """Run the own passes of the stages before `stop_stage`, or of all stages."""
    stop_stage = len(table.stages) if stop_stage is None else stop_stage
    while (stage_index := table.prepared_stage_count) < stop_stage:
        stage_count = _count_fused_stages(table, stage_index, stop_stage)
        _prepare_stage(table, stage_index, stage_count)
        table.prepared_stage_count = stage_index + stage_count


def prepare_for_output_pass(table: Table) -> None:
    """Run only the passes that the output pass requires. With none, the source is streamed."""
    barriers = (index for index, stage in enumerate(table.stages) if stage.op.needs_all_rows)
    prepare_stages(table, _get_stop_index(barriers))
    if any(SOURCE_ROW_INDEX in stage.op.get_read_columns({}) for stage in table.stages):
        table.materialize_source()


def validate_table(table: Table) -> None:
    """Raise the errors that the output pass would raise, without producing output."""
    prepare_stages(table, _get_stop_index(table.find_stages(ops.Refuse)))
    if not table.is_materialized and not (
        table.source.is_schema_final and table.source.is_in_memory
    ):
        with table.runner.track_pass("read"):
            for _ in table.read(lambda index, rows: None):
                pass


def _get_stop_index(stage_indices: Iterable[int]) -> int:
    return max(stage_indices, default=-1) + 1


def _prepare_stage(table: Table, stage_index: int, stage_count: int) -> None:
    """Run the pass of the stage at `stage_index`, which `stage_count` stages share."""
    stage = table.stages[stage_index]
    op = stage.op
    if not op.needs_own_pass:
        return
    table.materialize_source()  # Reading is logged as a pass of its own.
    with table.runner.track_pass(
        "number rows" if isinstance(op, AssignPositions) else table.get_step_label(stage.step_index)
    ):
        match op:
            case ops.ComputeAll():
                compute_on_all_rows(table, stage_index, op)
            case ops.Repeats():
                flag_duplicates(table, stage_index, op)
            case ops.Window():
                compute_window(table, stage_index, op)
            case ops.Append():
                append_rows(table, stage_index, op)
            case ops.Sort() | ops.SortBy():
                sort_rows(table, stage_index, op)
            case ops.ExplodeLists():
                explode_rows(table, stage_index, op)
            case PartitionedJoin():
                join_partitions(table, stage_index, op)
            case AssignPositions():
                counts = table.run({}, _count_selected_rows, stage_index)
                table.attach(stage_index, op, list(accumulate(counts, initial=0)))
            case _:
                _run_fused_stages(table, range(stage_index, stage_index + stage_count))


def _count_selected_rows(program: Program, partition: Partition, _: None) -> int:
    return (
        int(program.run(partition)[SELECTION_MASK].sum())
        if program.is_filtered
        else partition.data.row_count
    )


def _count_fused_stages(table: Table, stage_index: int, stop_stage: int) -> int:
    """Return how many stages from `stage_index` share its pass, itself included."""
    step_index = table.stages[stage_index].step_index
    following = (table.stages[index] for index in range(stage_index, stop_stage))
    same_step = takewhile(lambda stage: stage.step_index == step_index, following)
    return max(count_fusible_ops(stage.op for stage in same_step), 1)


def _run_fused_stages(table: Table, stage_indices: range) -> None:
    """In one pass, store the columns that the stages write and raise for their `Refuse` ops."""
    stages = {index: table.stages[index] for index in stage_indices}
    refusals = [index for index, stage in stages.items() if isinstance(stage.op, ops.Refuse)]
    names = [name for stage in stages.values() for name in stage.op.writes]
    projection = {name: col(name) for name in [*names, *([SOURCE_ROW_INDEX] if refusals else [])]}
    task = partial(_validate_and_store, table.runner.store, names, refusals)
    blocks: list[list[Block]] = []
    first_failure: _Failure | None = None
    for partition_blocks, failure in table.run(
        projection, task, stage_indices.stop, explain=refusals
    ):
        blocks.append(partition_blocks)
        # As if the stages ran one at a time, the earliest stage's first failure is reported.
        if failure is not None and (first_failure is None or failure[0] < first_failure[0]):
            first_failure = failure
            if failure[0] == refusals[0]:
                break
    if first_failure is not None:
        raise table.build_row_error(*first_failure)
    attach_ops = {
        index: Attach({name: stage.after.columns[name] for name in stage.op.writes})
        for index, stage in stages.items()
    }
    table.attach_shared(attach_ops, blocks)


def _validate_and_store(
    store: PartitionStore,
    names: list[str],
    refusals: list[int],
    program: Program,
    partition: Partition,
    _: None,
) -> tuple[list[Block], _Failure | None]:
    result = program.run(partition)
    for stage_index in refusals:
        if result[get_match_mask_name(stage_index)].any():
            row_index, reason, _other_row = program.compute_reasons(stage_index, result, 1).row(0)
            return [], (stage_index, result[SOURCE_ROW_INDEX][row_index], reason)
    return [store.put(select_and_filter(result, names))] if names else [], None
