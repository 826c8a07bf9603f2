"""The table of rejected rows: their input values, their location and the reason."""

import json
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

import polars as pl

from fastprep.core.frames import build_frame
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.memory.store import Block
from fastprep.engine.operators.output import (
    OTHER_ROW,
    REASON,
    STAGE_INDEX,
    PartitionEncoder,
    RunMetrics,
)
from fastprep.engine.plan.stages import ROW
from fastprep.engine.scan import RowLocations
from fastprep.engine.table import Table
from fastprep.io.rejects_format import IS_PARTIAL, READ_OPTIONS, escape_name, get_original_text_name
from fastprep.io.source import LINE, RAW
from fastprep.ops import ExplodeLists
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.formatting import format_values, get_local_date_format, has_decimal_comma

_NON_WORD_PATTERN = r"(?i)^(?:\PL*\d(?:e?\PL)*|true|false)$"


@frozen_dataclass
class RejectsTable:
    """Build the rejects table from the rows that the output pass stored in `RunMetrics`."""

    schema: pl.Schema
    input_names: tuple[str, ...]
    text_formats: Mapping[str, ColumnFormat]
    """The input columns that are written as text, with the format that each was parsed with."""
    step_labels: Mapping[int, str]
    read_options: Mapping[str, object]
    locations: RowLocations
    explode_stage: int | None
    """The stage after which rejects are marked as `IS_PARTIAL`, if any."""

    @classmethod
    def from_run(
        cls, table: Table, metrics: RunMetrics, is_typed: bool = True, is_upsert: bool = False
    ) -> RejectsTable:
        """`is_typed` is False for a file format in which the reader parses text.

        If `is_upsert`, rows that a replay repeats are merged by key, so none is marked as partial.
        """
        source = table.source
        text_formats = _get_text_formats(table, metrics, is_typed)
        schema = {
            escape_name(name): pl.String() if name in text_formats else dtype
            for name, dtype in source.schema.items()
        }
        schema |= {"_row": pl.Int64(), "_step": pl.String(), "_reason": pl.String()}
        if len(source.files) > 1 or source.rejects_rows:
            schema["_file"] = pl.String()
        if source.rejects_rows:
            schema |= {"_line": pl.Int64(), "_raw": pl.String()}
        read_options = _get_read_options(text_formats)
        if not is_typed and (names := _find_number_like_strings(table, metrics)):
            read_options["types"] = dict.fromkeys(names, "text")
        if read_options:
            schema[READ_OPTIONS] = pl.String()
        explode_stage = None if is_upsert else _find_explode_stage(table)
        if explode_stage is not None:
            schema[IS_PARTIAL] = pl.Boolean()
        labels = {
            index: table.get_step_label(stage.step_index)
            for index, stage in enumerate(table.stages)
        }
        return cls(
            pl.Schema(schema),
            tuple(source.schema),
            text_formats,
            labels,
            read_options,
            table.row_locations,
            explode_stage,
        )

    def encode_partitions(
        self, table: Table, metrics: RunMetrics, encode: PartitionEncoder
    ) -> Iterator[Any]:
        with table.runner.track_pass("write rejects"):
            task = partial(self._encode_partition, encode)
            yield from table.runner.map(task, enumerate(metrics.rejects))

    def _encode_partition(
        self, encode: PartitionEncoder, item: tuple[int, tuple[int | None, Block]]
    ) -> Any:
        partition_index, (start, block) = item
        rows = block.load()
        source_indices = rows[ROW].clear(rows.height) if start is None else rows[ROW] + start
        location = self.locations.locate(source_indices)
        columns = self._get_input_columns(rows) | {
            "_row": location["row"],
            "_step": rows[STAGE_INDEX].replace_strict(self.step_labels, return_dtype=pl.String),
            "_reason": self._format_reasons(rows),
            "_file": location["file"],
        }
        if RAW in rows.columns:
            columns |= {"_line": rows[LINE] + location["lines"], "_raw": rows[RAW]}
        if self.read_options:
            columns[READ_OPTIONS] = pl.repeat(
                json.dumps(self.read_options), rows.height, eager=True
            )
        if self.explode_stage is not None:
            columns[IS_PARTIAL] = rows[STAGE_INDEX] > self.explode_stage
        ordered = [
            columns[name].alias(name)
            if name in columns
            else pl.Series(name, dtype=dtype).clear(rows.height)
            for name, dtype in self.schema.items()
        ]
        return encode(partition_index, build_frame(ordered))

    def _get_input_columns(self, rows: pl.DataFrame) -> dict[str, pl.Series]:
        stored_columns = {series.name: series.alias("") for series in rows.get_columns()}
        columns = {}
        for name in filter(stored_columns.__contains__, self.input_names):
            values = stored_columns[name]
            if name in self.text_formats:
                values = format_values(values, self.text_formats[name])
                if (original := stored_columns.get(get_original_text_name(name))) is not None:
                    values = original.fill_null(values)
            columns[escape_name(name)] = values
        return columns

    def _format_reasons(self, rows: pl.DataFrame) -> pl.Series:
        if rows[OTHER_ROW].null_count() == rows.height:
            return rows[REASON]
        other = self.locations.locate(rows[OTHER_ROW]).with_columns(rows[OTHER_ROW], rows[REASON])
        label = "row " + pl.col("row").cast(pl.String)
        if "_file" in self.schema:
            label = pl.concat_str(label, " of " + pl.col("file"), ignore_nulls=True)
        suffix = (
            pl.when(pl.col(OTHER_ROW) >= 0)
            .then(label)
            .when(pl.col(OTHER_ROW) < 0)
            .then(pl.lit("a new row"))
        )
        return other.select(pl.concat_str(REASON, suffix, ignore_nulls=True)).to_series()


def _find_explode_stage(table: Table) -> int | None:
    """Return the last stage of the first step that turns one row into several."""
    steps = [
        stage.step_index for stage in table.declared_stages if isinstance(stage.op, ExplodeLists)
    ]
    if not steps:
        return None
    return max(index for index, stage in enumerate(table.stages) if stage.step_index == steps[0])


def _find_number_like_strings(table: Table, metrics: RunMetrics) -> list[str]:
    """Return the string columns that the rejected values alone would give another type."""
    schema = table.source.schema
    raw_columns = table.source.conventions.raw_columns
    names = [name for name in schema if schema[name] == pl.String and name not in raw_columns]
    blocks = [block for _, block in metrics.rejects] if names else []
    matches: dict[str, bool] = {}
    for block_matches in table.runner.map(partial(_match_values, names), blocks):
        for name, is_match in block_matches.items():
            matches[name] = matches.get(name, True) and is_match
    return [name for name in names if matches.get(name)]


def _match_values(names: Collection[str], block: Block) -> dict[str, bool]:
    """Return, for each of `names` that has values, whether none is a word."""
    return {
        series.name: bool(series.alias("").str.contains(_NON_WORD_PATTERN).all())
        for series in block.load([name for name in names if name in block.columns])
        if series.name in names and series.count()
    }


def _get_text_formats(table: Table, metrics: RunMetrics, is_typed: bool) -> dict[str, ColumnFormat]:
    """Select the columns with invalid values and, unless `is_typed`, those in a local format."""
    stored_names = {name for _, block in metrics.rejects for name in block.columns}
    column_formats = {}
    for name, entry in table.source.freeze()["columns"].items():
        column_format = ColumnFormat.from_json(entry)
        is_local = (
            has_decimal_comma(column_format) or get_local_date_format(column_format) is not None
        )
        if get_original_text_name(name) in stored_names or (is_local and not is_typed):
            column_formats[name] = column_format
    return column_formats


def _get_read_options(column_formats: Mapping[str, ColumnFormat]) -> dict[str, object]:
    """Return the options that parse these columns. A few rows are too few to infer them from."""
    options: dict[str, object] = {}
    if any(map(has_decimal_comma, column_formats.values())):
        options["decimal"] = ","
    date_formats = {
        name: date_format
        for name, column_format in column_formats.items()
        if (date_format := get_local_date_format(column_format))
    }
    return options | ({"date_format": date_formats} if date_formats else {})
