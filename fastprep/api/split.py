"""`split`: divide a table into training, validation and test sets."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, Unpack, overload, override

import polars as pl

from fastprep.analysis.split.assignment import SUBSET_INDEX, assign_subsets
from fastprep.analysis.split.options import DEFAULT_SIZES, SUBSET_NAMES, SplitOptions
from fastprep.api.keywords import ModeKeywords, Paths
from fastprep.core.options import validate_options
from fastprep.engine.operators.output import RunMetrics
from fastprep.engine.table import READ_STEP_INDEX
from fastprep.errors import DataError, UsageError, format_values
from fastprep.io.filesystem.discovery import PathLike
from fastprep.ops import Reject
from fastprep.runtime.column_hints import ColumnUsage
from fastprep.runtime.keywords import Keywords
from fastprep.runtime.options import get_input_paths, split_options
from fastprep.runtime.replay import raise_on_bad_rows
from fastprep.runtime.run import InputSpec, RunContext, RunOutcome, RunPlan, run_plan
from fastprep.runtime.sinks import write_or_collect_table
from fastprep.runtime.table_output import TableOutput
lazy from fastprep.io.write.modes import Mode

type Sizes = Sequence[float] | str | None


class SplitKeywords(ModeKeywords, total=False):
    stratify: str | Sequence[str]
    group: str | Sequence[str]
    time: str | None
    identical: Literal["auto", "together", "free"]
    seed: int
    max_classes: int | None
    output_format: str | None


class SplitResult[Frame = Any](Sequence[Frame]):
    """The sets of a split, in order: `train, test = fp.split(data)`.

    Each is a frame of the input's type (Polars for a path), or a lazy scan of its output. `rows`
    maps the name of each set to its row count.
    """

    def __init__(self, getters: Sequence[Callable[[], Frame]], row_counts: Sequence[int]) -> None:
        self._getters = getters  # Called on demand, because scanning an output can read it.
        self.rows = dict(zip(SUBSET_NAMES[len(row_counts)], row_counts, strict=True))

    @override
    def __len__(self) -> int:
        return len(self._getters)

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> list[Frame]: ...
    @override
    def __getitem__(self, index: int | slice) -> Frame | list[Frame]:
        if isinstance(index, slice):
            return [get_frame() for get_frame in self._getters[index]]
        return self._getters[index]()

    @override
    def __repr__(self) -> str:
        return ", ".join(f"{name}: {row_count:,} rows" for name, row_count in self.rows.items())


@overload
def split(  # type: ignore[overload-overlap]
    data: Paths, sizes: Sizes = None, output: None = None, **options: Unpack[SplitKeywords]
) -> SplitResult[pl.DataFrame]: ...
@overload
def split[Frame](
    data: Frame, sizes: Sizes = None, output: None = None, **options: Unpack[SplitKeywords]
) -> SplitResult[Frame]: ...
@overload
def split(
    data: object,
    sizes: Sizes = None,
    output: Sequence[PathLike] = ...,
    **options: Unpack[SplitKeywords],
) -> SplitResult[pl.LazyFrame]: ...
def split(
    data: object,
    sizes: Sequence[float] | str | None = None,
    output: Sequence[PathLike] | None = None,
    *,
    stratify: str | Sequence[str] = (),
    group: str | Sequence[str] = (),
    time: str | None = None,
    identical: Literal["auto", "together", "free"] = "auto",
    seed: int = 0,
    max_classes: int | None = None,
    output_format: str | None = None,
    mode: Mode | None = None,
    **options: Unpack[Keywords],
) -> SplitResult[Any]:
    """Split `data` into train and test, or train, validation and test sets, each in input order.

    `sizes` are proportions in that order: by default "80/20", or "60/20/20" for three outputs.
    Rows are drawn at random with `seed`. `stratify` preserves the proportions of up to
    `max_classes` classes, `group` keeps each group in one set, and `time` puts the latest rows
    last, with equal times together. Identical rows stay in one set, unless most rows are
    duplicates; `identical` overrides that. `output` has a path for each set, written in
    `output_format`, and `mode` applies to those that exist.

    >>> train, test = split(pl.DataFrame({"day": [3, 1, 5, 2, 4]}), "60/40", time="day")
    >>> train["day"].to_list(), test["day"].to_list()
    ([3, 1, 2], [5, 4])
    """
    run_options, read = split_options(options, caller=split)
    paths = get_input_paths(output)
    arguments = {
        "sizes": DEFAULT_SIZES.get(len(paths), DEFAULT_SIZES[2]) if sizes is None else sizes,
        "seed": seed,
        "max_classes": max_classes,
        "stratify": stratify,
        "group": group,
        "time": time,
        "identical": identical,
    }
    settings = validate_options(SplitOptions, arguments, "split")
    set_names = SUBSET_NAMES[len(settings.sizes)]
    if (output is not None or output_format or mode) and len(paths) != len(set_names):
        raise UsageError(
            t"Give an output for each of {format_values(set_names)}, in that order.",
            code="split_output_count",
        )
    hints = ColumnUsage(keys=[*settings.group, *settings.stratify])
    return run_plan(
        RunPlan(
            input=InputSpec(data, read, hints=hints),
            options=run_options,
            execute=partial(_execute_split, data=data, settings=settings),
            table_outputs={
                name: TableOutput(path, format=output_format, mode=mode)
                for name, path in zip(set_names, paths, strict=False)
            },
        )
    )


def _execute_split(
    context: RunContext, data: object, settings: SplitOptions
) -> RunOutcome[SplitResult]:
    table, writers = context.table, context.table_writers
    set_names = SUBSET_NAMES[len(settings.sizes)]
    raise_on_bad_rows(table)  # A split has no rejects output, so it must not drop rows.
    for writer in writers.values():
        writer.validate_schema(pl.Schema(table.table_schema.schema), None)
    notices = assign_subsets(table, settings)
    frames, row_counts = [], []
    for set_index, name in enumerate(set_names):
        subset, metrics = table.create_branch(), RunMetrics()
        subset.add_op(READ_STEP_INDEX, Reject(pl.col(SUBSET_INDEX) != set_index, pl.lit("")))
        frames.append(write_or_collect_table(subset, data, writers.get(name), metrics))
        row_counts.append(metrics.rows_out)
    if 0 in row_counts:
        name, row_count = set_names[row_counts.index(0)], sum(row_counts)
        units = "groups" if settings.group else "distinct rows"
        raise DataError(
            t"The {name} set would be empty, as the {row_count:,} rows have too few {units}. "
            t"Provide more rows, or split into fewer sets.",
            code="empty_split",
        )
    getters: list[Callable[[], Any]] = [
        writers[name].scan if writers else partial(frames.__getitem__, index)
        for index, name in enumerate(set_names)
    ]
    return RunOutcome(SplitResult(getters, row_counts), [*table.source.notices, *notices])
