"""Sends the rows of the output pass to a writer, or collects them into a frame."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import polars as pl

from fastprep.core.expressions import SOURCE_ROW_INDEX
from fastprep.core.frames import build_frame
from fastprep.engine.operators.output import PartitionEncoder, RunMetrics, execute_output_pass
from fastprep.engine.operators.rejects import RejectsTable
from fastprep.engine.plan.columns import trace_stages
from fastprep.engine.plan.stages import MaterializedRows
from fastprep.engine.table import Table
from fastprep.io.formats import infer_format
from fastprep.io.interop.results import FrameOrigins, get_index_columns, is_pandas, to_input_type
from fastprep.io.read.source import TableSource
from fastprep.names import col
from fastprep.runtime.masking import build_rejects_redactions
from fastprep.runtime.private_columns import Lineage
lazy from fastprep.engine.operators.changes import ChangesTable
lazy from fastprep.io.read.parquet.file import ParquetFile
lazy from fastprep.io.write import TableWriter
lazy from fastprep.io.write.formats.parquet import ParquetFormat
lazy from fastprep.io.write.writers import FileWriter
lazy from fastprep.runtime.column_copy import ColumnCopier

_TYPED_FORMATS = ("parquet", "ipc", "json", "jsonl")
"""The formats whose strings the reader does not parse as numbers."""


def write_or_collect_table(
    table: Table, data: object, writer: TableWriter | None, metrics: RunMetrics, **arguments: Any
) -> Any:
    """Call `execute_output_pass` with `arguments`, and write the rows to `writer`.

    If `writer` is None, return the rows in the frame type of `data`.
    """
    schema = pl.Schema(table.table_schema.schema)
    index = get_index_columns(data, schema) if writer else None
    has_index = index is not None if writer else is_pandas(data)

    def encode_partitions(encode: PartitionEncoder, omitted: Collection[str] = ()) -> Iterable[Any]:
        return execute_output_pass(
            table,
            encode,
            metrics,
            keep_dictionaries=writer is not None,
            with_source_index=has_index,
            omitted_columns=omitted,
            needs_large_partitions=writer is not None and writer.writes_parts,
            name="write" if writer else "collect",
            **arguments,
        )

    if writer and (copier := enable_column_copy(table, writer)):
        plan = trace_stages(table.declared_stages, table.table_schema)
        if copied := copier.find_copied_columns(plan):
            writer.validate_schema(schema, None)
            frames = encode_partitions(encode_identity, set(copied.values()))
            writer.write(schema, copier.merge_columns(schema, copied, frames))
            return None
    rows = _write_or_collect(schema, writer, encode_partitions, index, col(SOURCE_ROW_INDEX))
    if rows is None:
        return None
    return to_input_type(data, rows, _trace_origins(table) if has_index else None)


def enable_column_copy(table: Table, writer: TableWriter | None) -> ColumnCopier | None:
    """If both the input and `writer` are Parquet, let `table` skip the columns to be copied."""
    source, runner = table.source, table.runner
    if not (
        writer and source.can_rescan and source.allows_projection and runner.store.shares_memory
    ):
        return None
    assert isinstance(source, TableSource)
    files = [fragment for fragment in source.fragments if isinstance(fragment, ParquetFile)]
    is_parquet = isinstance(writer, FileWriter) and isinstance(writer.format, ParquetFormat)
    if not is_parquet or len(files) < len(source.fragments):
        return None
    budget = runner.budget
    # Two row groups per thread are pending, and encoding one takes a second copy.
    max_group_bytes = budget.result_bytes // (4 * budget.threads)
    copier = ColumnCopier(files, source.verbatim_columns, max_group_bytes, budget.threads)
    table.find_copied_columns = copier.find_copied_columns
    return copier


def write_or_collect_rejects(
    table: Table,
    data: object,
    writer: TableWriter | None,
    metrics: RunMetrics,
    lineage: Lineage,
    is_upsert: bool,
) -> Any:
    """Write the rejected rows or, if `writer` is None, return them in the frame type of `data`."""
    is_typed = writer is None or infer_format(writer.path)[0] in _TYPED_FORMATS
    rejects = RejectsTable.from_run(table, metrics, is_typed, is_upsert)
    redactions = build_rejects_redactions(table, lineage, rejects.schema)
    schema = pl.Schema({**rejects.schema, **dict.fromkeys(redactions, pl.String())})
    index = get_index_columns(data, schema) if writer else None

    def encode_partitions(encode: PartitionEncoder) -> Iterable[Any]:
        encode = partial(_encode_redacted, encode, redactions) if redactions else encode
        return rejects.encode_partitions(table, metrics, encode)

    rows = _write_or_collect(schema, writer, encode_partitions, index, col("_row") - 1)
    return None if rows is None else to_input_type(data, rows)


def write_or_collect_changes(
    table: Table, data: object, writer: TableWriter | None, lineage: Lineage
) -> Any:
    """Write the changed values or, if `writer` is None, return them in the frame type of `data`."""
    changes = ChangesTable(table, partial(lineage.get_redactions, lambda column: column.is_secret))
    rows = _write_or_collect(changes.schema, writer, changes.encode_partitions, None, col("_row"))
    return None if rows is None else to_input_type(data, rows)


def encode_identity(partition_index: int, rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` unchanged. This is the `PartitionEncoder` of a collected table."""
    return rows


def _write_or_collect(
    schema: pl.Schema,
    writer: TableWriter | None,
    encode_partitions: Callable[[PartitionEncoder], Iterable[Any]],
    index: pl.DataFrame | None,
    index_position: pl.Expr,
) -> pl.DataFrame | None:
    """Write the partitions or, if `writer` is None, return them as one frame.

    The columns of the pandas `index`, gathered at `index_position`, are prepended when writing.
    """
    if writer is None:
        frames = list(encode_partitions(encode_identity))
        return pl.concat(frames, rechunk=False) if frames else schema.to_frame()
    if index is not None:
        schema = pl.Schema({**index.schema, **schema})
    writer.validate_schema(schema, None)
    encode = writer.create_encoder(schema)
    if index is not None:
        encode = partial(_encode_with_index, encode, index, index_position)
    writer.write(schema, encode_partitions(encode))
    return None


def _encode_redacted(
    encode: PartitionEncoder,
    redactions: Mapping[str, pl.Expr],
    partition_index: int,
    rows: pl.DataFrame,
) -> object:
    redacted = rows.with_columns(values.alias(name) for name, values in redactions.items())
    return encode(partition_index, redacted)


def _encode_with_index(
    encode: PartitionEncoder,
    index: pl.DataFrame,
    index_position: pl.Expr,
    partition_index: int,
    rows: pl.DataFrame,
) -> object:
    positions = rows.select(index_position).to_series()
    # `gather` would take a name such as `^a$` for a pattern.
    levels = [level.alias("").gather(positions).alias(level.name) for level in index]
    columns = [*levels, *rows.drop(SOURCE_ROW_INDEX, strict=False)]
    return encode(partition_index, build_frame(columns))


def _trace_origins(table: Table) -> FrameOrigins:
    """Trace the columns of an input frame through the stages of `table`."""
    assert isinstance(table.source, TableSource)
    sources, unchanged, parsed = table.source.get_column_origins()
    for stage in table.stages:
        op, removed = stage.op, stage.op.get_removed_columns(stage.before.columns)
        unchanged -= {*op.writes, *removed}
        parsed -= removed
        sources = {name: source for name, source in sources.items() if name not in removed}
        if renames := op.renames:
            sources = {renames.get(name, name): source for name, source in sources.items()}
            unchanged = {renames.get(name, name) for name in unchanged}
            parsed = {renames.get(name, name) for name in parsed}
        if isinstance(op, MaterializedRows) and op.added:
            unchanged = set()
    return FrameOrigins(sources, unchanged, parsed)
