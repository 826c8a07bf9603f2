"""Computes column statistics before and after a run, for its HTML page."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import polars as pl

from fastprep.analysis.profile.columns import to_value_counts
from fastprep.analysis.profile.histogram import (
    TAIL_QUANTILES,
    compute_bin_edges,
    compute_histogram,
    get_central_range,
    to_axis_units,
)
from fastprep.analysis.profile.run_samples import (
    collect_cluster_samples,
    collect_value_changes,
    count_changes_by_column,
    get_reject_samples,
)
from fastprep.analysis.profile.table import count_target_classes
from fastprep.core.expressions import is_missing, is_text
from fastprep.engine.operators.aggregate import run_coroutine
from fastprep.engine.operators.output import RunMetrics
from fastprep.engine.table import Table
from fastprep.names import col
from fastprep.report import Report
from fastprep.report.changes import ColumnChange, ColumnSnapshot, RunComparison
from fastprep.report.formatting import format_source_name, strip_directories
from fastprep.report.run_page import render_run_page
from fastprep.report.summaries import MAX_DISCRETE_VALUE_COUNT, ValueCount
from fastprep.runtime.fit import FittedStep
from fastprep.runtime.private_columns import Lineage
from fastprep.runtime.redaction import find_withheld_names
from fastprep.stats import Count, Counts, Moments, Quantiles, StatCoroutine, gather_coroutines

_MAX_COLUMN_COUNT = 48
_MAX_CATEGORY_COUNT = 200

type _AxisRange = tuple[float, float] | None
type _Snapshots = dict[str, tuple[ColumnSnapshot, _AxisRange]]


class FittedRecipe(Protocol):
    """The part of `Fitted` that the page reads."""

    @property
    def reference(self) -> Mapping[str, Any]: ...

    @property
    def learned(self) -> Sequence[FittedStep]: ...


def build_run_page(
    report: Report,
    table: Table,
    metrics: RunMetrics,
    fitted: FittedRecipe,
    lineage: Lineage,
    samples: bool,
    failure: Exception | None,
    recipe_name: str,
) -> str:
    """Return the page. Call it after the output pass, which must keep rejects if `samples`."""
    input_table = table.create_branch(int(table.source.rejects_rows))
    input_schema, output_schema = input_table.table_schema.schema, table.table_schema.schema
    step_columns = set[str]().union(*(step.columns for step in report.steps))
    withheld_names = find_withheld_names(fitted.learned, lineage)
    value_changes = [
        change
        for change in collect_value_changes(table, lineage, samples)
        if change.column not in withheld_names
    ]
    change_counts = count_changes_by_column(table, value_changes)

    def get_sort_key(name: str) -> tuple[int, bool, bool]:
        """Sort by changed values, then new, removed and cast columns, then those of any step."""
        has_same_type = input_schema.get(name) == output_schema.get(name)
        return -change_counts[name], has_same_type, name not in step_columns

    names = sorted(input_schema | output_schema, key=get_sort_key)
    references = fitted.reference.get("columns", {})
    roles = {name: references.get(name, {}).get("role") for name in names[:_MAX_COLUMN_COUNT]}
    columns = [
        replace(change, changed_count=change_counts[change.name])
        for change in _compare_columns(input_table, table, roles, lineage.undisclosed_names)
    ]
    columns.sort(key=lambda change: (get_sort_key(change.name)[:2], not _has_distribution(change)))
    classes = _compare_classes(input_table, table)
    if classes is not None and classes.name in lineage.private_names:
        classes = replace(classes, before=None) if classes.after else None
    if not samples:
        # The name of a new column can contain a category, as with OneHot.
        new_names = [name for name in output_schema if name not in input_schema]
        aliases = {name: f"new column {number}" for number, name in enumerate(new_names, 1)}
        columns = [
            replace(_remove_samples(change), name=aliases.get(change.name, change.name))
            for change in columns
        ]
        value_changes = [
            change
            if change.column in input_schema
            else replace(change, column=aliases.get(change.column, "a new column"))
            for change in value_changes
        ]
        classes = None if classes is None else _remove_samples(classes)
    comparison = RunComparison(
        format_source_name(table.source.files),
        recipe_name,
        columns,
        len(names),
        classes,
        value_changes,
        list(collect_cluster_samples(table, lineage)) if samples else [],
        get_reject_samples(table, metrics, lineage) if samples else None,
        samples,
        None if failure is None else str(failure),
    )
    notices = strip_directories(report.notices, table.source.files)
    skipped_lines = [
        replace(line, file=line.file and format_source_name([line.file]))
        for line in report.skipped_lines
    ]
    report = replace(report, notices=notices, skipped_lines=skipped_lines)
    return render_run_page(report, comparison)


def _compare_columns(
    input_table: Table,
    output_table: Table,
    roles: Mapping[str, str | None],
    private_names: Collection[str],
) -> list[ColumnChange]:
    """Input columns in `private_names` are treated as identifiers: only nulls are counted."""
    input_roles = {name: "id" if name in private_names else role for name, role in roles.items()}
    before = _compute_snapshots(input_table, input_roles)
    after = _compute_snapshots(output_table, roles)
    for name in before.keys() & after.keys():
        _unify_axis_range(name, before, after)
    inputs, outputs = _add_histograms(input_table, before), _add_histograms(output_table, after)
    return [ColumnChange(name, inputs.get(name), outputs.get(name)) for name in roles]


def _compute_snapshots(table: Table, roles: Mapping[str, str | None]) -> _Snapshots:
    schema = table.table_schema.schema
    names = [name for name in roles if name in schema]
    coroutines = [_compute_snapshot(name, schema[name], roles[name]) for name in names]
    results = run_coroutine(table, gather_coroutines(*coroutines), "report")
    return dict(zip(names, results, strict=True))


def _compute_snapshot(
    name: str, dtype: pl.DataType, role: str | None
) -> StatCoroutine[tuple[ColumnSnapshot, _AxisRange]]:
    is_ordered = (dtype.is_numeric() or dtype.is_temporal()) and role != "id"
    is_categorical = (is_text(dtype) or dtype == pl.Boolean) and role in ("category", None)
    value = to_axis_units(col(name), dtype)
    missing_count, summary, quantiles, counts = yield [
        Count(is_missing(name, dtype)),
        Moments(value) if is_ordered else None,
        Quantiles(value, TAIL_QUANTILES) if is_ordered else None,
        Counts(col(name), top=_MAX_CATEGORY_COUNT) if is_categorical else None,
    ]
    snapshot = ColumnSnapshot(
        dtype,
        missing_count,
        summary if dtype.is_numeric() else None,
        value_counts=to_value_counts(counts, _MAX_CATEGORY_COUNT) if counts else (),
    )
    if not (summary and summary.count):
        return snapshot, None
    return snapshot, get_central_range(summary.min, summary.max, quantiles)


def _unify_axis_range(name: str, before: _Snapshots, after: _Snapshots) -> None:
    """Give both snapshots of `name` one range, unless a step changed its unit or scale."""
    (old, old_range), (new, new_range) = before[name], after[name]
    are_numeric = old.dtype.is_numeric() and new.dtype.is_numeric()
    has_same_unit = are_numeric or old.dtype.base_type() == new.dtype.base_type()
    if old_range is None or new_range is None or not has_same_unit:
        return
    low, high = min(old_range[0], new_range[0]), max(old_range[1], new_range[1])
    if min(old_range[1] - old_range[0], new_range[1] - new_range[0]) >= (high - low) / 5:
        before[name], after[name] = (old, (low, high)), (new, (low, high))


def _add_histograms(table: Table, snapshots: _Snapshots) -> dict[str, ColumnSnapshot]:
    coroutines = [_add_histogram(name, *entry) for name, entry in snapshots.items()]
    results = run_coroutine(table, gather_coroutines(*coroutines), "report")
    return dict(zip(snapshots, results, strict=True))


def _add_histogram(
    name: str, snapshot: ColumnSnapshot, axis_range: _AxisRange
) -> StatCoroutine[ColumnSnapshot]:
    if axis_range is None:
        return snapshot
    low, high = axis_range
    is_integer = snapshot.dtype == pl.Date or (low % 1 == high % 1 == 0 and high - low > 1)
    edges = compute_bin_edges(low, high, is_integer)
    bins = yield from compute_histogram(to_axis_units(col(name), snapshot.dtype), edges)
    return replace(snapshot, bins=bins)


def _compare_classes(input_table: Table, output_table: Table) -> ColumnChange | None:
    target = input_table.table_schema.target
    before, after = _count_classes(input_table), _count_classes(output_table)
    return ColumnChange(target, before, after) if target is not None and (before or after) else None


def _count_classes(table: Table) -> ColumnSnapshot | None:
    target, schema = table.table_schema.target, table.table_schema.schema
    if target is None or target not in schema:
        return None
    classes = run_coroutine(table, count_target_classes(target, schema[target]))
    return ColumnSnapshot(schema[target], 0, value_counts=classes) if classes else None


def _has_distribution(change: ColumnChange) -> bool:
    snapshots = filter(None, (change.before, change.after))
    return any(snapshot.bins or snapshot.value_counts for snapshot in snapshots)


def _remove_samples(change: ColumnChange) -> ColumnChange:
    """Number the categories, and drop histograms with so few bins that they disclose values."""
    labels: dict[object, str] = {}

    def anonymize(snapshot: ColumnSnapshot | None) -> ColumnSnapshot | None:
        if snapshot is None:
            return None
        value_counts = [
            ValueCount(labels.setdefault(entry.value, f"category {len(labels) + 1}"), entry.count)
            for entry in snapshot.value_counts
        ]
        nonempty_bin_count = sum(map(bool, snapshot.bins.counts)) if snapshot.bins else 0
        if nonempty_bin_count <= MAX_DISCRETE_VALUE_COUNT / 2:
            snapshot = replace(snapshot, bins=None, summary=None)
        return replace(snapshot, value_counts=value_counts)

    return replace(change, before=anonymize(change.before), after=anonymize(change.after))
