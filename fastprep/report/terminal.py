"""Renders a profile as plain text."""

import shutil
import textwrap

from rich.cells import cell_len, set_cell_size

from fastprep.errors import escape_control_characters
from fastprep.report.formatting import (
    format_cell,
    format_count,
    format_percent,
    format_statistic,
    truncate_text,
)
from fastprep.report.profile_data import ProfileData
from fastprep.report.summaries import ColumnProfile

_HEADINGS = ["Column", "Type", "Missing", "Distinct", "Outliers", "Values"]
_LEFT_ALIGNED_COLUMN_COUNT = 2
_MAX_FINDING_COUNT = 30


def render_profile_text(profile: ProfileData) -> str:
    width = max(shutil.get_terminal_size((120, 0)).columns, 80)
    counts = [
        format_count(profile.rows, "row"),
        format_count(len(profile.columns), "column"),
        format_count(profile.duplicates, "duplicate"),
    ]
    lines = [f"{profile.source}: {', '.join(counts)}", ""]
    rows = [_format_row(column, profile.rows) for column in profile.columns]
    lines += _align_table([_HEADINGS, *rows], width)
    if profile.classes:
        total = sum(entry.count for entry in profile.classes)
        classes = ", ".join(
            f"{format_cell(entry.value)} {format_percent(entry.count / total)}"
            for entry in profile.classes
        )
        lines += ["", *textwrap.wrap(f"Classes of {profile.target}: {classes}", width)]
    lines += ["", "Findings" if profile.findings else "No findings."]
    indent = " " * 10
    for finding in profile.findings[:_MAX_FINDING_COUNT]:
        prefix = f"  {finding.severity:<8}"
        lines += textwrap.wrap(str(finding), width, initial_indent=prefix, subsequent_indent=indent)
        lines.append(f"{indent}{'Consider' if finding.judgement else 'Fix'}: {finding.remedy}")
    if (omitted_count := len(profile.findings) - _MAX_FINDING_COUNT) > 0:
        lines.append(f"  and {omitted_count:,} more, listed in the HTML and JSON reports")
    lines += [f"Notice: {notice}" for notice in profile.notices]
    return escape_control_characters("\n".join(lines))


def summarize_values(column: ColumnProfile, row_count: int) -> str:
    """Return the column's most frequent values, or its range, median and mean."""
    if column.role == "category" or (column.distinct or 0) <= 3 or column.histogram is None:
        if column.role == "id" and column.min is not None:
            return f"{format_cell(column.min)} to {format_cell(column.max)}"
        top_values = [
            (truncate_text(format_cell(entry.value), 30), entry.count)
            for entry in column.common[:3]
        ]
        if column.role in ("id", "text"):
            return ", ".join(text for text, _ in top_values[:2])
        non_null_count = row_count - column.missing
        return ", ".join(
            f"{text} ({format_percent(count / non_null_count)})" for text, count in top_values
        )
    terms = []
    if column.min is not None:
        terms.append(f"{format_statistic(column.min)} to {format_statistic(column.max)}")
    terms.append(f"median {format_statistic(column.quantiles[0.5])}")
    if column.mean is not None:
        terms.append(f"mean {format_statistic(column.mean)} ± {format_statistic(column.std)}")
    return ", ".join(terms)


def _format_row(column: ColumnProfile, row_count: int) -> list[str]:
    missing = f"{column.missing:,}"
    if column.missing:
        missing += f" ({format_percent(column.missing / row_count)})"
    return [
        truncate_text(column.name, 28),
        str(column.dtype.base_type()) + (" (id)" if column.role == "id" else ""),
        missing,
        "" if column.distinct is None else f"{column.distinct:,}",
        f"{column.outliers['iqr']:,}" if column.outliers else "",
        summarize_values(column, row_count),
    ]


def _align_table(rows: list[list[str]], line_width: int) -> list[str]:
    """Pad the fields of `rows` into columns, and truncate the last one to fit `line_width`."""
    widths = [max(cell_len(row[index]) for row in rows) for index in range(len(_HEADINGS) - 1)]
    last_width = max(line_width - sum(widths) - 2 * len(widths), 24)
    lines = []
    for *texts, last_text in rows:
        fields = []
        for index, (text, width) in enumerate(zip(texts, widths, strict=True)):
            padding = " " * (width - cell_len(text))
            fields.append(text + padding if index < _LEFT_ALIGNED_COLUMN_COUNT else padding + text)
        if cell_len(last_text) > last_width:
            last_text = set_cell_size(last_text, last_width - 1) + "…"
        lines.append("  ".join([*fields, last_text]).rstrip())
    return lines
