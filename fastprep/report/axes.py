"""Draws histograms, box plots, bar charts and scatter plots on Matplotlib axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from fastprep.report.figures import (
    BLUE,
    CLASS_COLORS,
    GRAY,
    ORANGE,
    Plot,
    annotate_tails,
    apply_style,
    configure_ticks,
    create_small_figure,
    format_label,
    get_axis_limits,
)
from fastprep.report.formatting import format_percent
from fastprep.report.summaries import MAX_PLOTTED_MAGNITUDE, Bins, ColumnProfile


@apply_style()
def plot_histogram_comparison(before: Bins | None, after: Bins | None, dtype: pl.DataType) -> Plot:
    """Plot `before` as a gray area and `after` as a blue outline."""
    figure, axes = create_small_figure(1.35)
    if before is not None:
        axes.stairs(before.counts, before.edges, fill=True, color=GRAY + "70")
    if after is not None:
        axes.stairs(
            after.counts,
            after.edges,
            fill=True,
            facecolor=BLUE + "30",
            edgecolor=BLUE,
            linewidth=1.3,
        )
    bins = after or before
    assert bins is not None
    axes.set_xlim(get_axis_limits(bins, dtype))
    annotate_tails(axes, before, after)
    configure_ticks(axes.xaxis, dtype)
    return figure


def clip_for_plotting(values: ArrayLike) -> np.ndarray:
    """Replace infinities with NaN, and clip to `MAX_PLOTTED_MAGNITUDE`."""
    return np.where(
        np.isinf(values), np.nan, np.clip(values, -MAX_PLOTTED_MAGNITUDE, MAX_PLOTTED_MAGNITUDE)
    )


def create_titled_figure(title: str, height: float, width: float = 6.4) -> tuple[Plot, Axes]:
    figure = Plot((width, height), layout="constrained")
    axes = figure.subplots()
    axes.set_title(format_label(title, 50), pad=14 if height > 3 else 6)
    return figure, axes


def plot_bar_chart(title: str, counts: Sequence[tuple[str, int]], total: int, color: str) -> Plot:
    figure, axes = create_titled_figure(title, 0.9 + 0.26 * len(counts))
    bars = axes.barh(range(len(counts)), [count for _, count in counts], color=color)
    axes.set_yticks(range(len(counts)), [format_label(name) for name, _ in counts])
    axes.bar_label(bars, [format_percent(count / max(total, 1)) for _, count in counts], padding=3)
    axes.invert_yaxis()
    axes.set_xlim(0, 1.12 * max([1, *(count for _, count in counts)]))
    axes.set_xlabel("rows")
    configure_ticks(axes.xaxis, pl.Int64())
    return figure


def draw_histogram(axes: Axes, column: ColumnProfile) -> int:
    """Draw the bins, in orange if entirely outside `column.bounds`. Return the largest count."""
    bins = column.histogram
    assert bins is not None
    edges, counts, max_count = np.array(bins.edges), np.array(bins.counts), max([1, *bins.counts])
    low, high = column.bounds or (-np.inf, np.inf)
    is_outlier = (edges[1:] <= low) | (edges[:-1] > high)
    heights = np.where(counts > 0, np.maximum(counts, max_count / 70), 0)  # Minimum visible height
    for mask, color in ((~is_outlier, BLUE), (is_outlier, ORANGE)):
        if (heights * mask).any():
            axes.stairs(heights * mask, edges, fill=True, color=color, linewidth=0)
    axes.set_xlim(get_axis_limits(bins, column.dtype))
    configure_ticks(axes.xaxis, column.dtype)
    annotate_tails(axes, bins)
    return max_count


def get_box_statistics(column: ColumnProfile) -> dict[str, Any]:
    """Return the column's statistics with the keys of `matplotlib.cbook.boxplot_stats`."""
    q1, median, q3 = (column.quantiles.get(quantile, np.nan) for quantile in (0.25, 0.5, 0.75))
    low, high = column.whiskers or (q1, q3)
    extremes = [float(value) for value in (column.min, column.max) if value is not None]
    fliers = [value for value in extremes if not low <= value <= high]
    return {
        "q1": q1,
        "med": median,
        "q3": q3,
        "whislo": low,
        "whishi": high,
        "fliers": fliers,
    }


def draw_box(axes: Axes, box: dict[str, Any], position: float, height: float) -> None:
    """Draw a horizontal box plot. `Axes.boxplot` would import pyplot and start a GUI backend."""
    box = {key: clip_for_plotting(value) for key, value in box.items()}
    y_range = position - height / 2, position + height / 2
    axes.plot(
        [box["whislo"], box["q1"], np.nan, box["q3"], box["whishi"]],
        [position] * 5,
        color=BLUE,
        lw=1,
    )
    axes.fill_between([box["q1"], box["q3"]], *y_range, facecolor=BLUE + "50", edgecolor=BLUE)
    axes.plot([box["med"]] * 2, y_range, color=BLUE, linewidth=2, solid_capstyle="butt")
    fliers = box["fliers"]
    axes.plot(
        fliers,
        [position] * len(fliers),
        ".",
        color=ORANGE,
        markersize=4,
        rasterized=len(fliers) > 50,
    )


def draw_scatter_matrix_panel(
    axes: Axes,
    columns: Sequence[ColumnProfile],
    values: np.ndarray,
    group_indices: np.ndarray,
    group_names: list[str],
) -> None:
    """Draw one panel of a scatter matrix: a histogram on the diagonal, else a scatter plot."""
    x_bins, y_bins = (column.histogram for column in columns)
    assert x_bins is not None
    assert y_bins is not None
    for group_index, color in enumerate(CLASS_COLORS[: len(group_names)]):
        x, y = values[:, group_indices == group_index]
        if columns[0] is columns[1]:
            counts, edges = np.histogram(x[np.isfinite(x)], x_bins.edges)
            axes.stairs(counts, edges, fill=True, facecolor=color + "50", edgecolor=color, lw=1)
        else:
            axes.plot(
                x, y, ".", color=color, markersize=4, markeredgewidth=0, alpha=0.6, rasterized=True
            )
    axes.set_xlim(x_bins.edges[0], x_bins.edges[-1])
    configure_ticks(axes.xaxis, columns[0].dtype, 3)
    if columns[0] is columns[1]:
        axes.set_yticks([])
    else:
        axes.set_ylim(y_bins.edges[0], y_bins.edges[-1])
        configure_ticks(axes.yaxis, columns[1].dtype, 3)
