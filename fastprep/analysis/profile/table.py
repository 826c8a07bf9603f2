"""Computes a table's profile, in passes that all its columns share."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fastprep import ops
from fastprep.analysis.profile.columns import (
    ColumnChecks,
    ProfileLimits,
    profile_column,
    to_value_counts,
)
from fastprep.analysis.profile.findings import collect_findings
from fastprep.analysis.profile.findings.evidence import ProfileEvidence
from fastprep.analysis.profile.histogram import to_axis_units
from fastprep.analysis.profile.numeric_checks import NumericChecks, mask_sentinels
from fastprep.analysis.roles import Role, get_series, infer_roles
from fastprep.core.expressions import Schema, get_source_row_index, to_hashable
from fastprep.engine.operators.aggregate import compute_statistics, run_coroutine
from fastprep.engine.operators.sample import SampledTable, SourceSample, truncate_for_sample
from fastprep.messages import Message
from fastprep.names import col, to_hidden_name
from fastprep.report.formatting import format_count, format_source_name, strip_directories
from fastprep.report.profile import Profile
from fastprep.report.summaries import RepeatedRow, ValueCount
from fastprep.stats import Collect, Count, Counts, StatCoroutine, gather_coroutines
from fastprep.stats.covariance import Covariance

_INTERVAL_COUNT = 300
_TOP_VALUES_PER_TABLE = 400_000
_MIN_TOP_VALUES_PER_COLUMN = 500
_MAX_TOP_VALUES_PER_COLUMN = 20_000
_MAX_CORRELATED_COLUMN_COUNT = 1000
_MAX_CLASS_COUNT = 100
_MAX_NUMERIC_CLASS_COUNT = 20
_EXAMPLE_COUNT = 5
_LONG_TEXT_LENGTH = 150
_ROW_INDEX = to_hidden_name("example")


def profile_table(table: SampledTable, target: str | None, ids: tuple[str, ...]) -> Profile:
    table.set_roles(target, ids)
    schema = table.table_schema.schema
    target, ids = table.table_schema.target, table.table_schema.ids
    table.materialize_source()  # Reading the input draws the sample.
    sample = table.get_sample()
    roles = infer_roles(sample.rows, schema, sample.source_row_count, ids)
    limits = _choose_limits(sample, roles)
    numeric_names = [
        name for name in schema if roles[name] == "number" and schema[name].is_numeric()
    ]
    numeric_columns = {name: col(name) for name in numeric_names[:_MAX_CORRELATED_COLUMN_COUNT]}
    table.step_labels = ["duplicates"]
    if schema:
        table.add_op(0, ops.Repeats([to_hashable(*column) for column in schema.items()]))
    coroutine = gather_coroutines(
        _compute_table_statistics(schema, numeric_columns, target),
        *(profile_column(name, dtype, roles[name], limits) for name, dtype in schema.items()),
    )
    table_statistics, *column_results = run_coroutine(table, coroutine, "profile")
    notices = strip_directories(table.source.notices, table.source.files)
    if bad_row_count := sample.source_row_count - table_statistics["rows"]:
        text = f"{format_count(bad_row_count, 'bad row')} left out."
        notices.append(Message(text, code="bad_rows_excluded", bad_row_count=bad_row_count))
    profile = Profile(
        source=format_source_name(table.source.files),
        columns=[column for column, _ in column_results],
        correlated=list(numeric_columns),
        target=target,
        findings=(),
        notices=notices,
        sample=sample.rows,
        timeline=_find_timeline(sample, schema, limits),
        interval_row_count=limits.interval_row_count,
        **table_statistics,
    )
    checks = {column.name: column_checks for column, column_checks in column_results}
    evidence = ProfileEvidence(
        profile, checks, ids, _correlate_without_sentinels(table, profile, checks)
    )
    return replace(profile, findings=collect_findings(evidence))


def count_target_classes(name: str, dtype: pl.DataType) -> StatCoroutine[list[ValueCount]]:
    """Return the class counts of the target `name`, or an empty list if it is continuous."""
    if dtype.is_temporal() or dtype.is_nested():
        return []
    counts = yield Counts(col(name), top=_MAX_CLASS_COUNT)
    classes = to_value_counts(counts, _MAX_CLASS_COUNT)
    if dtype.is_numeric():
        is_integer = all(float(entry.value).is_integer() for entry in classes)
        return classes if is_integer and counts.distinct <= _MAX_NUMERIC_CLASS_COUNT else []
    return classes if counts.distinct <= _MAX_CLASS_COUNT else []


def _choose_limits(sample: SourceSample, roles: Mapping[str, Role]) -> ProfileLimits:
    top_value_count = _TOP_VALUES_PER_TABLE // max(len(roles), 1)
    long_text_columns = {
        name
        for name, role in roles.items()
        if role == "text"
        and (get_series(sample.rows, name).str.len_chars() > _LONG_TEXT_LENGTH).any()
    }
    interval_row_count = max(math.ceil(sample.source_row_count / _INTERVAL_COUNT), 1)
    return ProfileLimits(
        min(max(top_value_count, _MIN_TOP_VALUES_PER_COLUMN), _MAX_TOP_VALUES_PER_COLUMN),
        long_text_columns,
        interval_row_count,
        math.ceil(sample.source_row_count / interval_row_count),
    )


def _compute_table_statistics(
    schema: Schema, numeric_columns: dict[str, pl.Expr], target: str | None
) -> StatCoroutine[Any]:
    classes = [count_target_classes(target, schema[target])] if target is not None else []
    statistics, *class_results = yield from gather_coroutines(
        _compute_row_statistics(schema, numeric_columns), *classes
    )
    return statistics | {"classes": class_results[0] if class_results else []}


def _compute_row_statistics(
    schema: Schema, numeric_columns: dict[str, pl.Expr]
) -> StatCoroutine[dict[str, Any]]:
    row_count, duplicates, covariances = yield [
        Count(),
        Counts(pl.col(ops.DUPLICATE_OF), top=_EXAMPLE_COUNT) if schema else None,
        Covariance(numeric_columns) if numeric_columns else None,
    ]
    examples = []
    if duplicates and duplicates.total:
        values = {name: truncate_for_sample(col(name), dtype) for name, dtype in schema.items()}
        first_rows = yield Collect(
            {**values, _ROW_INDEX: get_source_row_index()},
            get_source_row_index().is_in(duplicates.values.to_list()),
        )
        rows_by_index = {row.pop(_ROW_INDEX): row for row in first_rows.to_dicts()}
        examples = [
            RepeatedRow(index + 1, repeat_count + 1, rows_by_index[index])
            for index, repeat_count in duplicates.table.rows()
        ]
    return {
        "rows": row_count,
        "duplicates": duplicates.total if duplicates else 0,
        "duplicate_examples": examples,
        "correlations": covariances.correlation if covariances else np.empty((0, 0)),
    }


def _correlate_without_sentinels(
    table: SampledTable, profile: Profile, checks: dict[str, ColumnChecks]
) -> np.ndarray:
    """Recompute the correlations without sentinels, which inflate r where columns share them."""
    sentinels = {
        name: column_checks.sentinels
        for name, column_checks in checks.items()
        if isinstance(column_checks, NumericChecks)
    }
    if not any(map(sentinels.get, profile.correlated)):
        return profile.correlations
    numeric_columns = {
        name: mask_sentinels(name, sentinels.get(name, [])) for name in profile.correlated
    }
    return compute_statistics(table, Covariance(numeric_columns), "correlations").correlation


def _find_timeline(
    sample: SourceSample, schema: Schema, limits: ProfileLimits
) -> tuple[str, np.ndarray] | None:
    """Return the first date column that the sample is sorted by, and its day in each interval."""
    date_names = [
        name for name, dtype in schema.items() if isinstance(dtype, pl.Date | pl.Datetime)
    ]
    for name in date_names if sample.rows.height > 1 else ():
        values = pl.lit(get_series(sample.rows, name))
        days = pl.select(to_axis_units(values, schema[name])).to_series().to_numpy()
        if (np.diff(days) >= 0).all() and len(np.unique(days)) >= min(len(days), 30):
            start_indices = np.arange(limits.interval_count) * limits.interval_row_count
            return name, np.interp(start_indices, sample.row_indices, days)
    return None
