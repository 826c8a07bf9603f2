"""Assigns each row to a subset of a split: train, validation or test."""

import numpy as np
import polars as pl

from fastprep.analysis.split.options import SUBSET_NAMES, SplitOptions
from fastprep.analysis.split.quotas import assign_groups, compute_quotas
from fastprep.analysis.split.times import split_by_time
from fastprep.core.expressions import (
    Schema,
    build_shuffle_key,
    get_source_row_index,
    lookup_values,
    to_hashable,
)
from fastprep.engine.operators.aggregate import run_coroutine
from fastprep.engine.operators.prepare import prepare_stages
from fastprep.engine.table import Table
from fastprep.errors import DataError, UsageError
from fastprep.messages import Message, Option
from fastprep.names import match_column, to_hidden_name
from fastprep.ops import DUPLICATE_OF, Repeats, Set
from fastprep.stats import Count, Counts, StatCoroutine
from fastprep.stats.cutoffs import StratifiedCutoffs
from fastprep.steps.training._classes import Classes, count_classes

SUBSET_INDEX = to_hidden_name("subset")
_MAX_ASSIGNED_GROUPS = 20_000
"""The largest groups are assigned one by one. Smaller ones are assigned by a shuffle key."""


def assign_subsets(table: Table, options: SplitOptions) -> list[str]:
    """Add a hidden column with each row's subset index to `table`, and return the notices."""
    schema, notices = table.table_schema.schema, list[str]()
    stratify = [match_column(name, schema) for name in options.stratify]
    keys = [match_column(name, schema) for name in options.group]
    time = None if options.time is None else _resolve_time_column(options.time, schema)
    strata = run_coroutine(
        table, count_classes(stratify, schema, options.max_classes, allow_unlabeled=True), "count"
    )
    if not (row_count := int(strata.sizes.sum())):
        raise DataError("There are no rows to split. Check the input.", code="empty_input")

    duplicate_of = pl.lit(None, pl.Int64)
    if keys or (time is None and options.identical != "free"):  # Identical rows have equal times.
        table.step_labels = ["find groups" if keys else "find identical rows"]
        table.add_op(0, Repeats([to_hashable(name, schema[name]) for name in keys or schema]))
        duplicate_count = (
            0
            if keys or options.identical == "together"
            else run_coroutine(table, _count_duplicates())
        )
        if 2 * duplicate_count > row_count:
            notices.append(
                Message(
                    t"{duplicate_count:,} of {row_count:,} rows repeat another, so identical rows "
                    t"are treated as separate observations and may be in different sets. Set "
                    t"{Option('identical', 'together')} to keep them in one set.",
                    code="identical_rows_split",
                )
            )
        else:
            duplicate_of = pl.col(DUPLICATE_OF)
    quotas = compute_quotas(strata.sizes, options.fractions)
    if stratify:
        notices += _build_strata_notices(strata, quotas)
    coroutine = (
        _assign_randomly(strata, quotas, duplicate_of, options.seed)
        if time is None
        else split_by_time(time, quotas[0])
    )
    subset = run_coroutine(table, coroutine, "choose subsets")
    table.step_labels = ["assign subsets"]
    table.add_op(0, Set({SUBSET_INDEX: subset.cast(pl.UInt8)}, materialize=True))
    prepare_stages(table)
    return notices


def _count_duplicates() -> StatCoroutine[int]:
    return (yield Count(pl.col(DUPLICATE_OF).is_not_null()))


def _resolve_time_column(name: str, schema: Schema) -> str:
    name = match_column(name, schema)
    if not (schema[name].is_temporal() or schema[name].is_numeric()):
        raise UsageError(
            t"Column {name!r} is {schema[name]}, but {Option('time')} needs dates, times or "
            t"numbers. Set {Option('types')} or {Option('date_format')} to parse it.",
            code="invalid_time_type",
        )
    return name


def _assign_randomly(
    strata: Classes, quotas: np.ndarray, duplicate_of: pl.Expr, seed: int
) -> StatCoroutine[pl.Expr]:
    """Return each row's subset index. Rows of one group share the key of its first row."""
    first_index, stratum_count = pl.coalesce(duplicate_of, get_source_row_index()), len(strata)
    groups = yield Counts(
        duplicate_of * stratum_count + strata.class_index, top=_MAX_ASSIGNED_GROUPS
    )
    shuffle_key, assigned_subset = build_shuffle_key(seed, first_index), pl.lit(None, pl.UInt8)
    if groups.distinct:
        first_indices, stratum_indices = np.divmod(groups.values.to_numpy(), stratum_count)
        subsets, quotas = assign_groups(groups.counts.to_numpy() + 1, stratum_indices, quotas, seed)
        assigned_subset = lookup_values(first_index, pl.Series(first_indices), pl.Series(subsets))
        shuffle_key = pl.when(assigned_subset.is_null()).then(shuffle_key)
    cumulative_quotas = quotas.cumsum(axis=1).T
    is_before_cutoffs = yield [
        StratifiedCutoffs(shuffle_key, strata.class_index, cumulative_quotas[-1], cutoff)
        for cutoff in cumulative_quotas[:-1]
    ]
    return pl.coalesce(
        assigned_subset, pl.sum_horizontal(~is_before for is_before in is_before_cutoffs)
    )


def _build_strata_notices(strata: Classes, quotas: np.ndarray) -> list[str]:
    notices: list[str] = []
    if strata.labels.has_nulls():
        null_count = int(strata.sizes[-1])
        text = (
            t"The label in {strata.name} is missing in {null_count:,} rows, which are split "
            t"as a separate class."
        )
        notices.append(Message(text, code="missing_stratum_label"))
    if len(singletons := np.flatnonzero(strata.sizes == 1)):
        labels = strata.format_labels(singletons)
        text = t"There is one row of {labels}, which goes to the train set."
        notices.append(Message(text, code="single_row_stratum"))
    for subset_name, quota in zip(SUBSET_NAMES[quotas.shape[1]], quotas.T, strict=True):
        if len(absent := np.flatnonzero((quota == 0) & (strata.sizes > 1))):
            labels = strata.format_labels(absent)
            text = t"There are too few rows of {labels} to put one in the {subset_name} set."
            notices.append(Message(text, code="stratum_absent_from_subset"))
    return notices
