"""Selects the rejects, changed values and clusters that the HTML page of a run shows."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial

import polars as pl

from fastprep.core.expressions import SOURCE_ROW_INDEX
from fastprep.engine.operators.changes import ChangesTable
from fastprep.engine.operators.output import RunMetrics
from fastprep.engine.operators.rejects import RejectsTable
from fastprep.engine.table import READ_STEP_INDEX, Table
from fastprep.io.rejects_format import READ_OPTIONS, escape_name
from fastprep.messages import REDACTED
from fastprep.names import col
from fastprep.ops import IS_DUPLICATE
from fastprep.report.changes import ClusterMember, ClusterSamples, ValueChanges
from fastprep.report.formatting import format_source_name
from fastprep.runtime.private_columns import Lineage
from fastprep.steps.rows._near_duplicates import CLUSTER_ID, SCORE

_REJECTS_PER_STEP = 5
_CHANGES_PER_COLUMN = 3
_CLUSTERS_PER_STEP = 6
_ROWS_PER_CLUSTER = 5
_MAX_CLUSTER_COLUMN_COUNT = 20


def get_reject_samples(table: Table, metrics: RunMetrics, lineage: Lineage) -> pl.DataFrame | None:
    """Return the first rejects of each step, with dropped and masked columns redacted."""
    rejects_table = RejectsTable.from_run(table, metrics)
    partitions = list(rejects_table.encode_partitions(table, metrics, _take_first_per_step))
    if not partitions:
        return None
    rows = _take_first_per_step(0, pl.concat(partitions)).drop(READ_OPTIONS, strict=False)
    private_columns, private_steps = set(), []
    if private_names := lineage.undisclosed_names:
        private_columns = {"_raw", *map(escape_name, private_names)}
        private_steps.append(table.get_step_label(READ_STEP_INDEX))
    private_steps += [
        table.get_step_label(index)
        for index, step in enumerate(lineage.steps)
        if not all(version.is_disclosed for version in step.reason_quotes)
    ]
    is_private_reason = pl.col("_step").is_in(private_steps)
    return rows.with_columns(
        *(pl.lit(REDACTED).alias(name) for name in rows.columns if name in private_columns),
        _reason=pl.when(is_private_reason).then(pl.lit(REDACTED)).otherwise("_reason"),
    )


def collect_value_changes(table: Table, lineage: Lineage, samples: bool) -> list[ValueChanges]:
    """Return the changes of each step to each column, in step order. Examples need `samples`."""
    get_redactions = partial(lineage.get_redactions, lambda version: not version.is_disclosed)
    changes_table = ChangesTable(table, get_redactions)
    rows, counts = changes_table.collect_samples(_CHANGES_PER_COLUMN)
    changes = []
    for (step, column), group in rows.group_by("_step", "_column", maintain_order=True):
        examples = [
            (_format_row(row["_row"], row.get("_file")), row["_old"], row["_new"])
            for row in group.head(_CHANGES_PER_COLUMN if samples else 0).to_dicts()
        ]
        changes.append(ValueChanges(step, column, counts[step, column], examples))
    return changes


def count_changes_by_column(table: Table, changes: list[ValueChanges]) -> Counter[str]:
    """Sum the counts of `changes` by the name that each column has after all renames."""
    counts = Counter[str]()
    pending = {(change.step, change.column): change.count for change in changes}
    for stage in table.stages:
        step = table.get_step_label(stage.step_index)
        for name in stage.op.writes:
            counts[name] += pending.pop((step, name), 0)
        if renames := stage.op.renames:
            counts = Counter({renames.get(name, name): count for name, count in (+counts).items()})
    return counts


def collect_cluster_samples(table: Table, lineage: Lineage) -> Iterator[ClusterSamples]:
    """Yield the first clusters of each fuzzy `Dedupe` step, with the columns that it compared."""
    for stage_index, stage in enumerate(table.stages):
        if CLUSTER_ID not in stage.op.writes:
            continue
        trace = lineage.steps[stage.step_index]
        names = [name for name, version in trace.inputs.items() if version in trace.reads]
        values = {
            name: col(name) if trace.inputs[name].is_disclosed else pl.lit(REDACTED)
            for name in names[:_MAX_CLUSTER_COLUMN_COUNT]
        }
        if clusters := _collect_clusters(table.create_branch(stage_index + 1), values):
            yield ClusterSamples(table.get_step_label(stage.step_index), list(values), clusters)


def _collect_clusters(table: Table, values: Mapping[str, pl.Expr]) -> list[list[ClusterMember]]:
    metadata = {name: pl.col(name) for name in (CLUSTER_ID, IS_DUPLICATE, SCORE, SOURCE_ROW_INDEX)}
    with table.runner.track_pass("report"):
        first_ids = pl.concat(table.map(metadata, _get_first_cluster_ids))
        cluster_ids = first_ids.unique(maintain_order=True).head(_CLUSTERS_PER_STEP).to_list()
        take_members = partial(_take_members, cluster_ids)
        rows = take_members(pl.concat(table.map(metadata | dict(values), take_members)))
    locations = table.row_locations.locate(rows[SOURCE_ROW_INDEX])
    has_several_files = len(table.source.files) > 1
    clusters: dict[int, list[ClusterMember]] = {}
    for row, location in zip(rows.to_dicts(), locations.to_dicts(), strict=True):
        member = ClusterMember(
            _format_row(location["row"], location["file"] if has_several_files else None),
            row[IS_DUPLICATE],
            row[SCORE],
            [row[name] for name in values],
        )
        clusters.setdefault(row[CLUSTER_ID], []).append(member)
    return list(clusters.values())


def _get_first_cluster_ids(rows: pl.DataFrame) -> pl.Series:
    cluster_ids = rows[CLUSTER_ID].filter(rows[IS_DUPLICATE])
    return cluster_ids.unique(maintain_order=True).head(_CLUSTERS_PER_STEP)


def _take_members(cluster_ids: list[int], rows: pl.DataFrame) -> pl.DataFrame:
    """Return the first rows of each cluster, and always its kept row."""
    is_first = pl.int_range(pl.len()).over(CLUSTER_ID) < _ROWS_PER_CLUSTER
    members = rows.filter(pl.col(CLUSTER_ID).is_in(cluster_ids))
    return members.filter(is_first | ~pl.col(IS_DUPLICATE))


def _format_row(row_number: int | None, file: str | None) -> str:
    if row_number is None:
        return "new row"
    return f"{format_source_name([file])}, {row_number}" if file else str(row_number)


def _take_first_per_step(partition_index: int, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.int_range(pl.len()).over("_step") < _REJECTS_PER_STEP)
