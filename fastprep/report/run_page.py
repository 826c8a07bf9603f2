"""Renders the HTML page of a `clean` run."""

from fastprep.report.axes import plot_histogram_comparison
from fastprep.report.changes import ColumnChange, ColumnSnapshot, RunComparison
from fastprep.report.figures import render_svg
from fastprep.report.formatting import format_cell
from fastprep.report.pages import render_page
from fastprep.report.run import Report

_MAX_CATEGORY_COUNT = 8


def render_run_page(report: Report, comparison: RunComparison) -> str:
    row_count, step_row_counts = report.rows_in, []
    for step in report.steps:
        row_count += step.rows_added - step.rows_dropped
        step_row_counts.append((step, row_count))
    return render_page(
        "run",
        comparison.recipe_name,
        report=report,
        comparison=comparison,
        step_row_counts=step_row_counts,
        max_row_count=max(report.rows_in, *(count for _, count in step_row_counts), 1),
        histograms={change.name: _render_histograms(change) for change in comparison.columns},
        join_value_counts=_join_value_counts,
    )


def _render_histograms(change: ColumnChange) -> list[str]:
    """Return one overlaid plot if both histograms have the same edges, else one plot for each."""
    before, after = change.before, change.after
    if before and before.bins and after and after.bins and before.bins.edges == after.bins.edges:
        return [render_svg(plot_histogram_comparison(before.bins, after.bins, before.dtype))]
    figures = []
    if before and before.bins:
        figures.append(plot_histogram_comparison(before.bins, None, before.dtype))
    if after and after.bins:
        figures.append(plot_histogram_comparison(None, after.bins, after.dtype))
    return list(map(render_svg, figures))


def _join_value_counts(change: ColumnChange) -> list[tuple[str, int, int]]:
    """Return `(value, count before, count after)` for the most frequent values."""
    before, after = _get_counts_by_value(change.before), _get_counts_by_value(change.after)
    rows = [(value, before.get(value, 0), after.get(value, 0)) for value in before | after]
    return sorted(rows, key=lambda row: -max(row[1:]))[:_MAX_CATEGORY_COUNT]


def _get_counts_by_value(snapshot: ColumnSnapshot | None) -> dict[str, int]:
    entries = snapshot.value_counts if snapshot else ()
    return {format_cell(entry.value): entry.count for entry in entries}
