"""Builds the drift reference: the summaries of the training data that a fitted file stores.

For identifiers and free text it has only counts of character classes ("shapes" in the file). It has
no input value of a column that the recipe drops, encodes or rewrites: see `privacy`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fastprep.analysis.drift.privacy import ColumnPrivacy, hash_categories
from fastprep.analysis.roles import Role, get_series, infer_roles
from fastprep.core.expressions import Schema, is_text
from fastprep.engine.operators.sample import MAX_TEXT_LENGTH, SourceSample, is_opaque
from fastprep.parsing import has_leading_zero, is_mostly_numeric
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.inference import ParseConventions, infer_format_for_type, infer_type
from fastprep.parsing.matching import collect_evidence
from fastprep.parsing.parse import evaluate_on_series, parse_column
from fastprep.runtime.fit import FittedStep
from fastprep.runtime.private_columns import Lineage
from fastprep.stats.arrays import to_finite_array
from fastprep.stats.histogram import count_per_bin

_EDGE_QUANTILES = np.arange(1, 20) / 20
_ZERO_INFLATED_FRACTION = 0.2
_CHARACTER_CLASSES = {"letters": r"\p{L}", "digits": r"\d", "spaces": r"\s", "@": "@"}


def build_reference(
    sample: SourceSample,
    schema: Schema,
    ids: tuple[str, ...],
    lineage: Lineage,
    fitted_steps: Sequence[FittedStep],
) -> dict[str, Any]:
    dtypes, rows = dict(schema), sample.rows
    columns: dict[str, dict[str, Any]] = {}
    privacy = {name: ColumnPrivacy.from_lineage(name, lineage, fitted_steps) for name in schema}
    rewritten_names = set()
    for name, dtype in schema.items():
        series = get_series(rows, name)
        if privacy[name].rewrites:
            if (new_text := _rewrite_sample(series, privacy[name])) is None:
                privacy[name] = replace(privacy[name], is_public=False, may_hash=False)
            else:
                series, rows = new_text, rows.with_columns(new_text.alias(name))
                rewritten_names.add(name)
        series = series.fill_nan(None) if dtype.is_float() else series
        columns[name] = {"missing": series.null_count()}
        if dtype == pl.String and name not in ids and (column_format := _infer_text_format(series)):
            series, invalid_mask = parse_column(series, column_format)
            invalid_count = 0 if invalid_mask is None else int(invalid_mask.sum())
            columns[name] = {"missing": series.null_count() - invalid_count, "unfit": invalid_count}
            columns[name]["form"] = column_format.to_json()
            dtypes[name], rows = column_format.dtype, rows.with_columns(series.alias(name))
    for name, role in infer_roles(rows, dtypes, sample.source_row_count, ids).items():
        series = get_series(rows, name)
        summary = (
            {} if name in ids else _summarize_column(series, dtypes[name], role, privacy[name])
        )
        columns[name] |= {"role": role, **summary}
        if name in rewritten_names:
            columns[name]["rewritten"] = True
    return {"rows": sample.source_row_count, "sampled": rows.height, "columns": columns}


def to_number(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Cast `values` to Float64. Temporal values keep their physical unit."""
    return (values.to_physical() if dtype.is_temporal() else values).cast(pl.Float64)


def get_character_classes(text: pl.Expr) -> pl.Expr:
    """Return the classes of character in each string, such as `letters+digits`."""
    classes = [
        pl.when(text.str.contains(pattern)).then(pl.lit(name))
        for name, pattern in _CHARACTER_CLASSES.items()
    ]
    return pl.when(text.is_not_null()).then(
        pl.concat_str(classes, separator="+", ignore_nulls=True)
    )


def _rewrite_sample(text: pl.Series, privacy: ColumnPrivacy) -> pl.Series | None:
    """Return None if the sample's new values could differ from those in the output."""
    # A mask can miss a value that sampling truncated.
    if text.dtype != pl.String or (text.str.len_chars() >= MAX_TEXT_LENGTH).any():
        return None
    try:
        return privacy.rewrite_text(text).alias(text.name)
    except pl.exceptions.PolarsError:  # The sample has rows that the recipe rejects first.
        return None


def _infer_text_format(series: pl.Series) -> ColumnFormat | None:
    """Return the format of numbers or dates stored as strings, which a step may cast later."""
    series = series.str.strip_chars()
    evidence = collect_evidence(series)
    if not (column_format := infer_type(evidence, ParseConventions()).column_format).is_text:
        # A later batch may have non-integer values.
        return (
            replace(column_format, dtype=pl.Float64())
            if column_format.dtype == pl.Int64
            else column_format
        )
    numeric_count = max(evidence.get_matches(separator).count for separator in ".,")
    if is_mostly_numeric(numeric_count, evidence.non_null_count - numeric_count):
        has_leading_zeros = evaluate_on_series(series, has_leading_zero(pl.first())).any()
        if not has_leading_zeros:
            return infer_format_for_type(evidence, "float", ParseConventions()).column_format
    return None


def _summarize_column(
    series: pl.Series, dtype: pl.DataType, role: Role, privacy: ColumnPrivacy
) -> dict[str, Any]:
    if is_opaque(dtype) or series.null_count() == len(series):
        return {}
    if role == "category" and (privacy.is_public or dtype == pl.Boolean):
        return {"levels": _count_values(series.cast(pl.String))}
    if role == "category" and privacy.may_hash:
        return {"levels": _count_values(hash_categories(series.cast(pl.String))), "hashed": True}
    if is_text(dtype):
        return {
            "shapes": _count_values(evaluate_on_series(series, get_character_classes(pl.first())))
        }
    if role == "id" or not (privacy.is_public or privacy.is_used):
        return {}
    numbers = evaluate_on_series(series, to_number(pl.first(), dtype))
    values = to_finite_array(numbers)
    if not len(values):
        return {}
    is_increasing = len(values) >= 20 and bool((values[1:] > values[:-1]).all())
    grows_over_time = is_increasing or isinstance(dtype, pl.Date | pl.Datetime)
    histogram = _build_histogram(values, is_coarse=not privacy.is_public)
    return histogram | {"infinite": int(numbers.is_infinite().sum()), "advances": grows_over_time}


def _count_values(series: pl.Series) -> dict[str, int]:
    counts = series.drop_nulls().alias("value").value_counts()
    return dict(counts.sort("count", "value", descending=[True, False]).iter_rows())


def _build_histogram(values: np.ndarray, is_coarse: bool) -> dict[str, Any]:
    low, high, zero_count = float(values.min()), float(values.max()), int((values == 0).sum())
    # Zeros are counted separately if there are enough to hide a shift in the other values.
    is_zero_inflated = _ZERO_INFLATED_FRACTION * len(values) < zero_count < len(values)
    values = values[values != 0] if is_zero_inflated else values
    edges = np.unique(np.quantile(values, _EDGE_QUANTILES, method="lower"))
    width = float(edges[-1]) - float(edges[0])
    if is_coarse:
        # Replace the values with the midpoints of a grid with at most three significant digits.
        grid = 10.0 ** math.floor(
            math.log10(max(edges[-1] / 10 - edges[0] / 10, np.abs(edges).max() / 100, 1e-200))
        )
        edges = np.unique((np.floor(edges / grid) + 0.5) * grid)
        low, high = low - low % grid - grid / 2, high - high % grid + 1.5 * grid
    elif len(np.unique(values)) > len(values) / 2 and 1e-200 < width < 1e200:
        # Most values occur in only one row, so round the edges to avoid storing them.
        digits = 2 - math.floor(math.log10(float(np.median(np.diff(edges))) * 10))
        edges = np.unique([round(edge, digits) for edge in edges.tolist()])
        low, high = _round_outward(low, digits, -1), _round_outward(high, digits, 1)
    counts = count_per_bin(values, edges, "right")
    histogram = {"low": low, "high": high, "edges": edges.tolist(), "counts": counts.tolist()}
    return histogram | ({"zeros": zero_count} if is_zero_inflated else {})


def _round_outward(value: float, digits: int, direction: int) -> float:
    rounded = round(value, digits)
    return (
        rounded
        if (rounded - value) * direction >= 0
        else round(rounded + direction * 10**-digits, digits)
    )
