"""The statistic protocol: a coroutine that yields folds (map and merge passes over partitions)."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import Any, ClassVar

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass

KEY = "key"
"""The name of the group key column in the result of a statistic with `by`."""
VALUE = "value"

type StatCoroutine[Answer] = Generator[Any, Any, Answer]
"""A coroutine that yields requests, is sent their results, and returns an `Answer`."""


@frozen_dataclass
class StatBudget:
    """The table size and the memory limits that a statistic plans for."""

    row_count: int
    """An upper bound on the table's row count."""
    gather_bytes: int
    """The bytes of intermediate values that may be collected in one process."""
    bucket_bytes: int
    """The bytes of one hash bucket of an `Exchange`."""
    result_bytes: int
    """The bytes that the result may occupy."""
    is_distributed: bool = False
    """Whether collected values cross a network, so that only a sample of a column should."""


@frozen_dataclass(eq=False)
class Fold:
    """One pass: `partial` maps each partition's `inputs`; `merge` combines results in row order."""

    inputs: Mapping[str, pl.Expr]
    partial: Callable[[dict[str, pl.Series]], Any]
    merge: Callable[[Any, Any], Any]
    accepts_dictionary: bool = field(default=False, kw_only=True)
    """Whether a string input may arrive as an Enum whose categories differ per partition."""


@frozen_dataclass(eq=False)
class Exchange(Fold):
    """A fold whose partial frames are shuffled so that equal `keys` go to one `reduce` call."""

    keys: Sequence[str]
    reduce: Callable[[pl.DataFrame], Any]
    parallel: bool = False
    """Whether `reduce` is multithreaded, so that rows that fit one bucket need no shuffle."""


class Stat:
    """Base class of statistics. A step yields instances from `fit` and receives their results."""

    name: ClassVar[str] = "statistic"
    """The name that `explain` shows."""
    collects_rows: ClassVar[bool] = False
    """Whether the result holds an unbounded number of rows in one process."""

    def solve(self, budget: StatBudget) -> StatCoroutine[Any]:
        """Yield a `Fold`, or a list of them, for each pass, and return the result."""
        raise NotImplementedError


def iter_leaves(tree: Any) -> Iterator[Any]:
    """Yield the non-None leaves of nested dicts, lists and tuples."""
    if isinstance(tree, dict | list | tuple):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from iter_leaves(branch)
    elif tree is not None:
        yield tree


def replace_leaves(tree: Any, values: Iterator[Any]) -> Any:
    """Return a copy of `tree` whose non-None leaves are taken from `values`."""
    if isinstance(tree, dict):
        return {key: replace_leaves(branch, values) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return [replace_leaves(branch, values) for branch in tree]
    return None if tree is None else next(values)


def drive_coroutine[Answer](
    coroutine: StatCoroutine[Answer], respond: Callable[[Any], Any]
) -> Answer:
    """Run `coroutine` to completion, sending it `respond(request)` for each request."""
    response = None
    while True:
        try:
            request = coroutine.send(response)
        except StopIteration as stop:
            return stop.value
        response = respond(request)


def gather_coroutines(*coroutines: StatCoroutine[Any]) -> StatCoroutine[list[Any]]:
    """Run `coroutines` in lockstep, so that they share each pass, and return their results."""
    results: list[Any] = [None] * len(coroutines)
    answers: dict[int, Any] = dict.fromkeys(range(len(coroutines)))
    while True:
        requests = {}
        for index, answer in answers.items():
            try:
                requests[index] = coroutines[index].send(answer)
            except StopIteration as stop:
                results[index] = stop.value
        if not requests:
            return results
        answers = yield requests


def solve_all(request: Any, budget: StatBudget) -> StatCoroutine[Any]:
    """Compute the nested statistics in `request`, dividing the memory budget among them."""
    stats = list(iter_leaves(request))
    budget_per_stat = replace(budget, gather_bytes=budget.gather_bytes // max(len(stats), 1))
    answers = yield from gather_coroutines(*(stat.solve(budget_per_stat) for stat in stats))
    return replace_leaves(request, iter(answers))


def concat_partials(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    return first.vstack(second)
