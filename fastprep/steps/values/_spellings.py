"""Learns how a column that is cast to text spelled its numbers, dates or booleans."""

from dataclasses import replace

import polars as pl

from fastprep.names import col
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.hints import ColumnHints
from fastprep.parsing.inference import ParseConventions, infer_type
from fastprep.parsing.matching import TypeEvidence
from fastprep.parsing.parse import format_as_text, parse_column
from fastprep.stats import Counts, StatCoroutine
from fastprep.step import State

_MAX_SPELLING_COUNT = 1000


def learn_spellings(
    name: str, target_format: ColumnFormat, evidence: TypeEvidence, conventions: ParseConventions
) -> StatCoroutine[State | None]:
    """Return the type that the text represents, and its spellings that are not the default."""
    column_format = infer_type(evidence, conventions, ColumnHints(name)).column_format
    if column_format.is_text:
        return None
    texts = pl.Series(dtype=pl.String)
    # Plain integers, such as ids, have only one spelling, so they are not counted.
    if column_format != ColumnFormat(pl.Int64()) or target_format.dtype != pl.String:
        texts = (yield Counts(col(name), top=_MAX_SPELLING_COUNT)).values.cast(pl.String)
    values = parse_column(texts, replace(column_format, parse_mode="requested"))[0]
    table = pl.DataFrame({"plain": format_as_text(values), "written": texts}).drop_nulls()
    table = table.unique("plain", keep="first", maintain_order=True)
    irregular = table.filter(pl.col("plain") != pl.col("written"))
    return {"form": column_format.to_json(), "odd": irregular}


def apply_spellings(series: pl.Series, learned: State | None) -> pl.Series:
    """Format typed values as the training data spelled them."""
    if learned is None:
        return format_as_text(series)
    converted = parse_column(series, ColumnFormat.from_json(learned["form"]))[0]
    text = format_as_text(converted).fill_null(format_as_text(series))
    return text.replace(learned["odd"]["plain"], learned["odd"]["written"])
