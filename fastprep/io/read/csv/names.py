"""Turn header fields, or the `names` option, into unique column names."""

from collections import Counter
from collections.abc import Sequence

from fastprep.errors import DataError
from fastprep.io.read.csv.grammar import Row
from fastprep.io.read.csv.header_rows import combine_names, qualify_ambiguous_names
from fastprep.io.read.csv.titles import count_matching_names
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema
from fastprep.messages import Option


def select_labels(
    header_rows: Sequence[Sequence[str]], options: ReadOptions, read_schema: ReadSchema | None
) -> list[str]:
    """Return each column's label, which may be empty or repeated."""
    if len(header_rows) == 1 or options.combine_header_rows is False:
        return list(header_rows[0])
    if options.header_rows or options.combine_header_rows:
        labels = combine_names(header_rows)
    else:
        labels = qualify_ambiguous_names(header_rows)
    if not read_schema:
        return labels
    # A fit keeps the names that it stored, which in format version 1 are those of a single row.
    candidates = [labels, *map(list, header_rows)]
    return max(candidates, key=lambda row: count_matching_names(make_unique(row)[0], read_schema))


def apply_names_option(
    names: Sequence[str], column_count: int, rows: list[Row], file: str
) -> list[str]:
    """Return `names` as labels. The option may omit trailing empty columns."""
    name_count, max_field_count = len(names), max(len(row.fields) for row in rows)
    if not min(get_filled_width(rows), column_count) <= name_count <= max_field_count:
        raise DataError(
            t"{Option('names')} has {name_count:,} names, but {file} has {column_count:,} "
            t"columns. Give one for each, and check {Option('separator')}.",
            code="name_count_mismatch",
        )
    return [*names, *[""] * (column_count - name_count)]


def get_filled_width(rows: list[Row]) -> int:
    """Return the number of columns up to the last non-empty field of any row."""
    return max((n for row in rows for n, field in enumerate(row.fields, 1) if field), default=0)


def make_unique(labels: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return unique names for `labels`, and those among them that received a suffix."""
    used_names, counts = set(labels), Counter[str]()
    names, suffixed_names = [], []
    for position, label in enumerate(labels, 1):
        base = name = label if label.strip() else f"column_{position}"
        counts[base] += 1
        if counts[base] > 1 or (base != label and base in used_names):
            counts[base] = max(counts[base], 2)
            while (name := f"{base}_{counts[base]}") in used_names:
                counts[base] += 1
            suffixed_names.append(name)
        used_names.add(name)
        names.append(name)
    return names, suffixed_names
