"""Resolves a `date_format` that lists several formats, which are tried in order for each value."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from fastprep.io.read.fragment import Fragment
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.date_format import get_temporal_type
from fastprep.parsing.parse import parse_column
from fastprep.parsing.patterns import is_null_token

_SAMPLE_ROW_COUNT = 1000


def build_date_column_format(date_formats: Sequence[str]) -> ColumnFormat:
    return ColumnFormat(get_temporal_type(date_formats), "requested", formats=tuple(date_formats))


def find_date_columns(
    date_formats: Sequence[str],
    names: Iterable[str],
    fragments: Sequence[Fragment],
    renames: Sequence[Mapping[str, str]],
) -> list[str]:
    """Return the text columns among `names` in whose sample most values fit `date_formats`."""
    column_format = build_date_column_format(date_formats)
    undecided, date_columns = set(names), []
    for fragment, fragment_renames in zip(fragments, renames, strict=True):
        if undecided.isdisjoint(fragment_renames.get(name, name) for name in fragment.types):
            continue
        for series in fragment.read_sample()[0].head(_SAMPLE_ROW_COUNT):
            name = fragment_renames.get(series.name, series.name)
            if name not in undecided or series.dtype != pl.String:
                continue
            texts = series.alias("").str.strip_chars().drop_nulls()
            texts = texts.to_frame().filter(~is_null_token(pl.first())).to_series()
            if texts.is_empty():
                continue
            undecided.remove(name)
            if 2 * parse_column(texts, column_format)[0].count() > len(texts):
                date_columns.append(name)
    return date_columns
