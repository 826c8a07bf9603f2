"""Learns the state of `Repair`, and applies it. The profile runs the same logic on its sample."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypedDict

import polars as pl

from fastprep.core.expressions import is_text
from fastprep.stats import KEY, VALUE, Counts, StatCoroutine, ValueCounts
from fastprep.stats.base import drive_coroutine, iter_leaves, replace_leaves
from fastprep.stats.counts import COUNT
from fastprep.steps.values import _violations
from fastprep.steps.values._dependencies import discover_dependencies, to_text
from fastprep.steps.values._misspellings import find_misspellings

_MAX_COUNTED_VALUE_COUNT = 100_000
_MIN_SAMPLE_COUNT = 5


class LearnedRepairs(TypedDict):
    spellings: dict[str, pl.DataFrame]
    """By column, each `old` value with its `new` one and its row `count` at fit."""
    dependencies: dict[str, dict[str, pl.DataFrame]]
    """By column and determinant, the same for each `key`, the determinant's value."""


def is_determinant_type(dtype: pl.DataType) -> bool:
    return is_text(dtype) or dtype.is_integer()


def learn_repairs(
    sample: pl.DataFrame, dependents: Sequence[str], spelled_columns: Sequence[str]
) -> StatCoroutine[LearnedRepairs]:
    """Count the dependencies that the string columns of `sample` show, and the spellings."""
    dependencies = discover_dependencies(sample, dependents)
    # No value of a nearly unique column is frequent, and counting it is expensive.
    spelled_columns = [name for name in spelled_columns if _has_frequent_value(sample[name])]
    pair_counts, null_counts, value_counts = yield [
        [Counts(to_text(item.dependent), by=item.build_key()) for item in dependencies],
        [
            Counts(pl.when(to_text(item.dependent).is_null()).then(item.build_key()))
            for item in dependencies
        ],
        {name: Counts(to_text(name), top=_MAX_COUNTED_VALUE_COUNT) for name in spelled_columns},
    ]
    pair_tables = [_violations.add_majorities(counts.table) for counts in pair_counts]
    valid_values: dict[str, set[str]] = defaultdict(set)
    for dependency, pairs in zip(dependencies, pair_tables, strict=True):
        valid_values[dependency.dependent] |= _violations.find_valid_values(pairs)

    learned = LearnedRepairs(spellings={}, dependencies={})
    for dependency, pairs, nulls in zip(dependencies, pair_tables, null_counts, strict=True):
        name = dependency.dependent
        violations = _violations.find_violations(pairs, valid_values[name])
        mapping = pl.concat([violations, _violations.find_fills(pairs, nulls.table)])
        if mapping.height:
            learned["dependencies"].setdefault(name, {})[dependency.determinant] = mapping
    for name, counts in value_counts.items():
        if (mapping := find_misspellings(counts.table, valid_values[name])).height:
            learned["spellings"][name] = mapping
    return learned


def learn_repairs_in_memory(rows: pl.DataFrame, columns: Sequence[str]) -> LearnedRepairs:
    """Return the repairs of `columns` in `rows`, a small frame of string columns."""

    def respond(request: object) -> object:
        return replace_leaves(request, (_count_rows(rows, stat) for stat in iter_leaves(request)))

    return drive_coroutine(learn_repairs(rows, columns, columns), respond)


def apply_dependency_repairs(mappings: Mapping[str, pl.DataFrame], rows: pl.Series) -> pl.Series:
    """Return the new value for each row, or null. The first of `mappings` that matches wins.

    `rows` is a struct of the value, followed by the key for each of `mappings`.
    """
    values, *keys = rows.struct.unnest().get_columns()
    old_values = pl.concat(mapping["old"] for mapping in mappings.values())
    indices = values.is_in(old_values.implode(), nulls_equal=True).arg_true()
    new_values = values.clear(len(indices))
    for key, mapping in zip(keys, mappings.values(), strict=True) if len(indices) else ():
        suspects = pl.DataFrame({KEY: key.gather(indices), "old": values.gather(indices)})
        matches = suspects.join(
            mapping, on=[KEY, "old"], how="left", nulls_equal=True, maintain_order="left"
        )
        new_values = new_values.zip_with(new_values.is_not_null(), matches["new"])
    positions = pl.Series(dtype=pl.UInt32).clear(len(values))
    positions = positions.scatter(indices, pl.int_range(len(indices), dtype=pl.UInt32, eager=True))
    return new_values.gather(positions)


def _has_frequent_value(values: pl.Series) -> bool:
    return (values.alias(VALUE).drop_nulls().unique_counts() >= _MIN_SAMPLE_COUNT).any()


def _count_rows(rows: pl.DataFrame, stat: Counts) -> ValueCounts:
    inputs = {VALUE: stat.value} if stat.by is None else {KEY: stat.by, VALUE: stat.value}
    table = rows.select(**inputs).drop_nulls(VALUE).group_by(list(inputs)).len(COUNT)
    table = table.cast({COUNT: pl.Int64}).sort([COUNT, VALUE], descending=[True, False])
    return ValueCounts(table, table.height, int(table[COUNT].sum()))
