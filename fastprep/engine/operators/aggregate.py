"""Compute statistics. The folds of all statistics in one request share each pass."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import batched, chain
from typing import Any

import polars as pl

from fastprep.core.frames import COLUMN_BLOCK_WIDTH, WIDE_COLUMN_COUNT
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.memory.store import PartitionStore, load_blocks
from fastprep.engine.operators.checkpoint import add_checkpoint
from fastprep.engine.operators.exchange import (
    get_hash_bucket_count,
    get_min_bucket_count,
    reduce_by_hash,
)
from fastprep.engine.operators.prepare import prepare_stages
from fastprep.engine.plan.program import Program
from fastprep.engine.plan.stages import Partition
from fastprep.engine.scheduling.runner import Runner
from fastprep.engine.table import Table
from fastprep.names import is_hidden, to_hidden_name
from fastprep.stats import Exchange, Fold, Stat, StatBudget, StatCoroutine, solve_all
from fastprep.stats.base import drive_coroutine, iter_leaves, replace_leaves

_TARGET_ROWS_PER_CALL = 200_000
_MIN_PARALLEL_BYTES = 1 << 18
_GATHERED_VALUE_BYTES = 16  # A value, and its copy in the array that is sorted.


def compute_statistics(table: Table, request: Any, name: str = "statistics") -> Any:
    """Compute `request`, a statistic or nested dicts and lists of them, on the selected rows."""
    prepare_stages(table)
    budget = table.runner.budget
    row_count = sum(partition.data.row_count for partition in table.active_partitions)
    stat_budget = StatBudget(
        row_count,
        min(budget.result_bytes // 2, budget.bucket_bytes * 3),
        budget.bucket_bytes,
        budget.result_bytes,
        is_distributed=not table.runner.store.shares_memory,
    )

    statistics = list(iter_leaves(request))
    batches = _batch_statistics(statistics, stat_budget)

    def run_folds(folds: Any) -> Any:
        return replace_leaves(folds, iter(_scan(table, list(iter_leaves(folds)), len(batches))))

    with table.runner.track_pass(name):
        results = [drive_coroutine(solve_all(batch, stat_budget), run_folds) for batch in batches]
    return replace_leaves(request, chain.from_iterable(results))


def _batch_statistics(statistics: list[Stat], budget: StatBudget) -> list[Sequence[Stat]]:
    """Split the statistics of a wide table into batches that can gather their whole columns.

    Solved together, each would have so little of `budget` that it needs several passes.
    """
    batch_size = budget.gather_bytes // max(_GATHERED_VALUE_BYTES * budget.row_count, 1)
    if len(statistics) <= WIDE_COLUMN_COUNT or batch_size < COLUMN_BLOCK_WIDTH:
        return [statistics]
    return list(batched(statistics, batch_size - batch_size % COLUMN_BLOCK_WIDTH, strict=False))


def run_coroutine[Answer](
    table: Table, coroutine: StatCoroutine[Answer], name: str = "statistics"
) -> Answer:
    """Drive a coroutine that requests statistics, such as a step's `fit`, to its result."""
    return drive_coroutine(coroutine, lambda request: compute_statistics(table, request, name))


def _scan(table: Table, folds: Sequence[Fold], batch_count: int) -> list[Any]:
    """Run one pass. Each task evaluates a group of `folds` on a group of partitions.

    `folds` belong to one of `batch_count` batches of statistics.
    """
    if not folds:
        return []
    inputs = [value for fold in folds for value in fold.inputs.values()]
    table.ensure_positions(inputs)
    prepare_stages(table)
    add_checkpoint(table, inputs)
    partitions, store = table.active_partitions, table.runner.store
    total_fold_count = len(folds) * batch_count
    partitions_per_task = _get_partitions_per_task(partitions, total_fold_count)
    folds_per_task = -(-total_fold_count // partitions_per_task)
    fold_groups = [
        _FoldGroup.from_folds(table, folds[start : start + folds_per_task], partitions_per_task > 1)
        for start in range(0, len(folds), folds_per_task)
    ]
    partition_groups = [
        partitions[start : start + partitions_per_task]
        for start in range(0, len(partitions), partitions_per_task)
    ]
    tasks = [
        (group_index, partition_group)
        for partition_group in partition_groups
        for group_index in range(len(fold_groups))
    ]
    task_results = table.runner.map(
        lambda task: fold_groups[task[0]].compute_partials(store, task[1]), tasks
    )
    merged: dict[int, Any] = {}
    done_row_count, row_count = (
        0,
        sum(partition.data.row_count for partition in partitions) * len(fold_groups),
    )
    for (group_index, partition_group), partials in zip(tasks, task_results, strict=True):
        for index, partial_result in enumerate(partials, group_index * folds_per_task):
            merge = operator.add if isinstance(folds[index], Exchange) else folds[index].merge
            merged[index] = (
                merge(merged[index], partial_result) if index in merged else partial_result
            )
        done_row_count += sum(partition.data.row_count for partition in partition_group)
        table.runner.report_progress(
            done_row_count // len(fold_groups), done_row_count / max(row_count, 1)
        )
    _reduce_exchanges(table.runner, folds, merged)
    return [merged[index] for index in range(len(folds))]


def _reduce_exchanges(runner: Runner, folds: Sequence[Fold], results: dict[int, Any]) -> None:
    """Replace each exchange's blocks in `results` by its result. Small ones run in parallel."""
    exchanges = {index: fold for index, fold in enumerate(folds) if isinstance(fold, Exchange)}
    single_bucket_indices = [
        index
        for index, fold in exchanges.items()
        if (get_min_bucket_count if fold.parallel else get_hash_bucket_count)(
            runner, results[index]
        )
        == 1
    ]
    sizes = {index: sum(block.size for block in results[index]) for index in single_bucket_indices}
    single_bucket_indices.sort(key=lambda index: -sizes[index])
    tasks = [(exchanges.pop(index).reduce, results[index]) for index in single_bucket_indices]
    is_inline = runner.store.shares_memory and sum(sizes.values()) < _MIN_PARALLEL_BYTES
    reduced = (map if is_inline else runner.map)(lambda task: task[0](load_blocks(task[1])), tasks)
    results.update(zip(single_bucket_indices, reduced, strict=True))
    runner.store.discard(block for _, blocks in tasks for block in blocks)
    for index, fold in exchanges.items():
        results[index] = reduce(
            fold.merge, reduce_by_hash(runner, results[index], fold.keys, fold.reduce)
        )


def _get_partitions_per_task(partitions: Sequence[Partition], fold_count: int) -> int:
    """Return the number `n` of partitions that a task concatenates. It runs `1/n` of the folds.

    A wide table's partitions have too few rows to amortize one call per column.
    """
    max_row_count = max(max(partition.data.row_count for partition in partitions), 1)
    # Each task loads its partitions again, so it must have enough folds to amortize that.
    max_count = max(min(fold_count // 16, 12), fold_count // COLUMN_BLOCK_WIDTH)
    return max(min(_TARGET_ROWS_PER_CALL // max_row_count, max_count, len(partitions)), 1)


@frozen_dataclass
class _FoldGroup:
    """A subset of the folds of a pass, with the programs that compute their inputs."""

    programs: Mapping[int, Program]
    tasks: Sequence[tuple[Callable[[dict[str, pl.Series]], Any], dict[str, str], bool]]

    @classmethod
    def from_folds(cls, table: Table, folds: Sequence[Fold], is_concatenated: bool) -> _FoldGroup:
        projection, names = _deduplicate_inputs(folds)
        pairs = zip(folds, names, strict=True)
        tasks = [(fold.partial, inputs, isinstance(fold, Exchange)) for fold, inputs in pairs]
        decoded_names = {
            name
            for fold, inputs in zip(folds, names, strict=True)
            if not fold.accepts_dictionary
            for name in inputs.values()
        }
        # Each partition has its own dictionaries, so encoded columns cannot be concatenated.
        return cls(
            table.compile_programs(
                projection,
                dictionary_columns=() if is_concatenated else projection.keys() - decoded_names,
            ),
            tasks,
        )

    def compute_partials(self, store: PartitionStore, partitions: Sequence[Partition]) -> list[Any]:
        frames = [
            self.programs[partition.first_stage].compute_selected_rows(partition)
            for partition in partitions
        ]
        rows = frames[0] if len(frames) == 1 else pl.concat(frames, rechunk=True)
        columns, results = rows.to_dict(), []
        for function, inputs, is_exchange in self.tasks:
            result = function({key: columns[name].alias(key) for key, name in inputs.items()})
            results.append([store.put(result)] if is_exchange else result)
        return results


def _deduplicate_inputs(folds: Sequence[Fold]) -> tuple[dict[str, pl.Expr], list[dict[str, str]]]:
    """Return the distinct input expressions by column name, and each fold's column names."""
    projection: dict[str, pl.Expr] = {}
    by_text: dict[str, list[str]] = {}

    def get_input_name(expression: pl.Expr) -> str:
        if expression.meta.is_column() and not is_hidden(name := expression.meta.output_name()):
            projection[name] = expression  # Under its own name, it needs no evaluation.
            return name
        candidates = by_text.setdefault(str(expression), [])
        for name in candidates:
            if projection[name] is expression or projection[name].meta.eq(expression):
                return name
        candidates.append(to_hidden_name(f"input {len(projection)}"))
        projection[candidates[-1]] = expression
        return candidates[-1]

    return projection, [
        {key: get_input_name(expression) for key, expression in fold.inputs.items()}
        for fold in folds
    ]
