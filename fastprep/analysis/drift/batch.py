"""Counts a batch's values in the bins and categories of the drift reference."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl

from fastprep import ops
from fastprep.analysis.drift.privacy import ColumnPrivacy, hash_categories
from fastprep.analysis.drift.reference import get_character_classes, to_number
from fastprep.core.expressions import is_missing
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.operators.aggregate import compute_statistics
from fastprep.engine.operators.sample import is_opaque, truncate_for_sample
from fastprep.engine.table import READ_STEP_INDEX, Table
from fastprep.names import col, to_hidden_name
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.parse import parse_column
from fastprep.stats import Count, Counts
from fastprep.stats.histogram import Histogram

_EXAMPLE_COUNT = 5
_RAW_READ_KEYS = ("missing", "trim")


@frozen_dataclass
class BatchStatistics:
    row_count: int
    columns: dict[str, dict[str, Any]]
    """The statistics of each training column that the batch has."""
    extra_names: list[str]
    """The batch's columns that are not in the reference."""


def to_raw_read_schema(read_schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return `read_schema` without parsing, so that invalid values are counted and not raised."""
    columns = {}
    for name, entry in read_schema["columns"].items():
        raw = {"type": "String", "raw": True} | {
            key: entry[key] for key in _RAW_READ_KEYS if key in entry
        }
        dtype = ColumnFormat.from_json(entry).dtype
        columns[name] = entry if is_opaque(dtype) and dtype != pl.Null else raw
    return {**read_schema, "columns": columns}


def compute_batch_statistics(
    table: Table,
    read_schema: Mapping[str, Any],
    columns: Mapping[str, Any],
    privacy: Mapping[str, ColumnPrivacy],
) -> BatchStatistics:
    """Compute the statistics to compare with `columns`, the reference's column summaries."""
    schema, requests = dict(table.source.schema), {}
    for name in filter(schema.__contains__, columns):
        column_format = ColumnFormat.from_json(
            columns[name].get("form") or read_schema["columns"][name]
        )
        source_name, source_dtype = name, schema[name]
        if columns[name].get("rewritten"):
            source_name, source_dtype = to_hidden_name(f"rewritten {name}"), pl.String()
            inputs = {"text": truncate_for_sample(col(name), schema[name]).cast(pl.String)}
            rewrite = partial(_rewrite_batch, privacy[name], source_name)
            table.add_op(
                READ_STEP_INDEX,
                ops.Compute(inputs, rewrite, {source_name: source_dtype}, materialize=False),
            )
            column_format = column_format if "form" in columns[name] else ColumnFormat(source_dtype)
        value_name, invalid_name = source_name, None
        if column_format.dtype not in (source_dtype, pl.Null):
            value_name = to_hidden_name(f"value {name}")
            invalid_name = to_hidden_name(f"invalid {name}")
            outputs = {value_name: column_format.dtype, invalid_name: pl.Boolean()}
            parse = partial(_parse_batch, column_format, value_name, invalid_name)
            table.add_op(
                READ_STEP_INDEX,
                ops.Compute({"raw": col(source_name)}, parse, outputs, materialize=False),
            )
        dtype = table.table_schema.columns[value_name]
        missing_mask = is_missing(value_name, dtype)
        requests[name] = _build_requests(col(value_name), dtype, columns[name]) | {
            "missing": Count(
                missing_mask if invalid_name is None else missing_mask & ~col(invalid_name)
            ),
            "invalid": None
            if invalid_name is None
            else _count_invalid_values(source_name, source_dtype, col(invalid_name)),
        }
    row_count, results = compute_statistics(table, [Count(), requests], "compare")
    for name, result in results.items():
        result["type"] = schema[name]
    return BatchStatistics(row_count, results, [name for name in schema if name not in columns])


def _rewrite_batch(privacy: ColumnPrivacy, name: str, inputs: pl.DataFrame) -> pl.DataFrame:
    return privacy.rewrite_text(inputs["text"]).alias(name).to_frame()


def _parse_batch(
    column_format: ColumnFormat, value_name: str, invalid_name: str, inputs: pl.DataFrame
) -> pl.DataFrame:
    values, invalid_mask = parse_column(inputs["raw"], column_format)
    invalid_mask = (
        pl.repeat(False, len(values), eager=True) if invalid_mask is None else invalid_mask
    )
    return pl.DataFrame({value_name: values, invalid_name: invalid_mask})


def _count_invalid_values(name: str, dtype: pl.DataType, is_invalid: pl.Expr) -> Counts:
    return Counts(
        pl.when(is_invalid).then(truncate_for_sample(col(name), dtype).cast(pl.String)),
        top=_EXAMPLE_COUNT,
    )


def _build_requests(
    value: pl.Expr, dtype: pl.DataType, reference: Mapping[str, Any]
) -> dict[str, Any]:
    if "levels" in reference:
        text = truncate_for_sample(value, dtype).cast(pl.String)
        if reference.get("hashed"):
            text = text.map_batches(hash_categories, pl.String, is_elementwise=True)
        is_known = text.is_in(pl.Series(list(reference["levels"]), dtype=pl.String).implode())
        return {
            "levels": Counts(pl.when(is_known).then(text)),
            "unseen": Counts(pl.when(~is_known).then(text), top=_EXAMPLE_COUNT),
        }
    if "shapes" in reference:  # Counts by character classes, such as `letters+digits`.
        return {"shapes": Counts(get_character_classes(truncate_for_sample(value, dtype)))}
    if "edges" not in reference:
        return {}
    number = to_number(value, dtype).fill_nan(None)
    is_out_of_range = (number < reference["low"]) | number.is_infinite()
    if not reference["advances"]:  # True if later batches are expected to have higher values.
        is_out_of_range |= number > reference["high"]
    has_zero_count = "zeros" in reference
    binned = pl.when(number != 0).then(number) if has_zero_count else number
    return {
        "counts": Histogram(binned, reference["edges"], "right"),
        "zeros": Count(number == 0) if has_zero_count else None,
        "out_of_range": Count(is_out_of_range),
    }
