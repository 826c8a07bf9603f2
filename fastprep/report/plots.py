"""The plots of a profile, as Matplotlib figures."""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.cbook import boxplot_stats
lazy from matplotlib.colors import LinearSegmentedColormap

from fastprep.errors import UsageError
from fastprep.messages import Option
from fastprep.report.axes import (
    clip_for_plotting,
    create_titled_figure,
    draw_box,
    draw_histogram,
    draw_scatter_matrix_panel,
    get_box_statistics,
    plot_bar_chart,
)
from fastprep.report.figures import (
    BLUE,
    CLASS_COLORS,
    ORANGE,
    Plot,
    apply_style,
    configure_ticks,
    create_small_figure,
    format_label,
)
from fastprep.report.formatting import format_cell, format_count
from fastprep.report.profile_data import ProfileData
from fastprep.report.summaries import ColumnProfile

_MAX_BAR_COUNT = 40
_MAX_GROUP_COUNT = 12
_MAX_HEATMAP_COLUMN_COUNT = 24
_MAX_PAIR_COLUMN_COUNT = 4
_MAX_POINT_COUNT = 1500


class Plots:
    """The type of `profile.plots`. A plot uses exact aggregates unless labeled as a sample."""

    def __init__(self, profile: ProfileData) -> None:
        self._profile = profile

    @apply_style()
    def missing(self) -> Plot:
        """Plot the null counts of the 40 columns with the most nulls."""
        columns = sorted(self._profile.columns, key=lambda column: -column.missing)[:_MAX_BAR_COUNT]
        counts = [(column.name, column.missing) for column in columns]
        return plot_bar_chart("Missing values", counts, self._profile.rows, ORANGE)

    @apply_style()
    def counts(self, column: str) -> Plot:
        """Plot the most frequent values of `column`."""
        statistics = self._require_column(column, "common", "values to count")
        counts = [(format_cell(entry.value), entry.count) for entry in statistics.common]
        return plot_bar_chart(
            statistics.name, counts, self._profile.rows - statistics.missing, BLUE
        )

    @apply_style()
    def histogram(self, column: str) -> Plot:
        """Plot the histogram of a numeric or temporal `column`."""
        statistics = self._require_column(column, "histogram", "numbers or dates")
        figure, axes = create_titled_figure(statistics.name, 3.2)
        draw_histogram(axes, statistics)
        configure_ticks(axes.yaxis, pl.Int64())
        axes.set_ylabel("rows")
        return figure

    @apply_style()
    def card(self, column: str) -> Plot:
        """Plot a compact histogram of `column`, with a box plot below it."""
        statistics = self._require_column(column, "histogram", "numbers or dates")
        figure, axes = create_small_figure(1.55)
        max_count = draw_histogram(axes, statistics)
        if statistics.outliers:
            draw_box(
                axes,
                get_box_statistics(statistics) | {"fliers": []},
                -0.14 * max_count,
                0.12 * max_count,
            )
            axes.set_ylim(-0.28 * max_count, max_count * 1.02)
        return figure

    @apply_style()
    def box(self, column: str, by: str | None = None) -> Plot:
        """Plot a box plot of `column`, or one for each of the sample's largest `by` groups."""
        statistics = self._require_column(column, "outliers", "numbers")
        if by is None:
            figure, axes = create_titled_figure(statistics.name, 1.5)
            draw_box(axes, get_box_statistics(statistics), 0, 0.5)
            axes.set_ylim(-0.5, 0.5)
            axes.set_yticks([])
        else:
            names, group_indices = self._assign_groups(by, _MAX_GROUP_COUNT)
            values = self._get_numeric_sample(statistics.name)
            group_values = [
                values[(group_indices == index) & np.isfinite(values)]
                for index in range(len(names))
            ]
            title = f"{format_label(statistics.name)} by {format_label(self._profile[by].name)}"
            figure, axes = create_titled_figure("", 0.95 + 0.34 * len(names), 3.9)
            axes.set_title(title)
            for position, box_values in enumerate(group_values):
                draw_box(axes, boxplot_stats(box_values)[0], position, 0.6)
            axes.set_yticks(range(len(names)), names)
            axes.set_ylim(len(names) - 0.5, -0.5)
            axes.set_xlabel(self._describe_sample(len(values)), size=8)
        configure_ticks(axes.xaxis, statistics.dtype)
        return figure

    @apply_style()
    def series(self, column: str) -> Plot:
        """Plot the range of `column` in each row interval, with the IQR outlier thresholds."""
        statistics, profile = self._require_column(column, "envelope", "numbers"), self._profile
        assert statistics.envelope is not None
        low, high = clip_for_plotting(statistics.envelope)
        x_label, x = profile.timeline or (
            "row",
            np.arange(len(low)) * profile.interval_row_count + 1,
        )
        figure = Plot((3.9, 2.3))
        axes = figure.add_axes((0.14, 0.19, 0.82, 0.7))
        axes.set_title(format_label(statistics.name, 40), y=1)
        axes.fill_between(x, low, high, facecolor=BLUE + "70", edgecolor=BLUE, linewidth=0.6)
        if statistics.bounds is not None:
            for bound, extremes, sign in zip(
                clip_for_plotting(statistics.bounds), (low, high), (-1, 1), strict=True
            ):
                axes.axhline(bound, color=ORANGE, linewidth=0.9, linestyle="--")
                is_outlier = (extremes - bound) * sign > 0
                axes.plot(x[is_outlier], extremes[is_outlier], ".", color=ORANGE, markersize=3.5)
        configure_ticks(axes.xaxis, pl.Int64() if profile.timeline is None else pl.Date())
        configure_ticks(axes.yaxis, statistics.dtype, 4)
        caption = (
            f" (the range of each {profile.interval_row_count:,} rows)"
            if profile.interval_row_count > 1
            else ""
        )
        axes.set_xlabel(format_label(x_label) + caption, size=8)
        return figure

    @apply_style()
    def correlations(self) -> Plot:
        """Plot a heatmap of Pearson's r for the 24 most strongly correlated columns."""
        indices = sorted(self._rank_by_correlation(_MAX_HEATMAP_COLUMN_COUNT))
        names = [format_label(self._profile.correlated[index], 18) for index in indices]
        r, size = self._profile.correlations[np.ix_(indices, indices)], len(indices)
        side, margin = 1.6 + min(0.36 * size, 3.6), 0.25 + 0.085 * max(map(len, names))
        width, height = margin + side + 0.7, 0.8 * margin + side + 0.1
        figure = Plot((width, height))
        axes = figure.add_axes((margin / width, 0.8 * margin / height, side / width, side / height))
        color_stops = [(0, ORANGE), (0.5, ORANGE + "08"), (0.5, BLUE + "08"), (1, BLUE)]
        colormap = LinearSegmentedColormap.from_list("r", color_stops)
        off_diagonal = np.where(np.eye(size, dtype=bool), np.nan, r)
        image = axes.imshow(off_diagonal, cmap=colormap, vmin=-1, vmax=1, interpolation="none")
        axes.set_xticks(range(size), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(size), names)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        for row, column in np.argwhere(np.isfinite(off_diagonal)) if size <= 13 else ():
            text = f"{round(r[row, column], 2) + 0.0:.2f}".replace("0.", ".").replace("-", "−")
            axes.text(column, row, text, ha="center", va="center", size=8, gid="r-value")
        bar = figure.colorbar(image, axes.inset_axes((1.04, 0.2, 0.025, 0.6)), ticks=[-1, 0, 1])
        bar.outline.set_visible(False)
        return figure

    @apply_style()
    def pairs(self, columns: Sequence[str] | None = None, by: str | None = None) -> Plot:
        """Plot a scatter matrix of `columns`, colored by the column `by` or else by the target."""
        profile = self._profile
        if columns is None:
            indices = self._rank_by_correlation(_MAX_PAIR_COLUMN_COUNT, prefer_continuous=True)
            columns = [profile.correlated[index] for index in sorted(indices)]
        selected = [self._require_column(name, "outliers", "numbers") for name in columns]
        if (size := len(selected)) < 2:
            raise UsageError(
                t"A scatter matrix needs at least 2 numeric `columns`, but got {size}.",
                code="too_few_numeric_columns",
            )
        values = np.array([self._get_numeric_sample(column.name) for column in selected])
        by = profile.target if by is None and profile.classes else by
        names, group_indices = (
            ([""], np.zeros(values.shape[1], int))
            if by is None
            else self._assign_groups(by, len(CLASS_COLORS))
        )
        sample_indices = np.random.default_rng(0).permutation(len(group_indices))[:_MAX_POINT_COUNT]
        values, group_indices = values[:, sample_indices], group_indices[sample_indices]
        side = 1.4 + 1.35 * size
        figure = Plot((side, side))
        margins = {"left": 0.8 / side, "bottom": 0.7 / side, "right": 0.98, "top": 0.98}
        grid = figure.add_gridspec(size, size, wspace=0.12, hspace=0.12, **margins)
        for row, column in np.transpose(np.tril_indices(size)).tolist():
            axes = figure.add_subplot(grid[row, column])
            draw_scatter_matrix_panel(
                axes, (selected[column], selected[row]), values[[column, row]], group_indices, names
            )
            axes.tick_params(labelsize=8, labelbottom=row == size - 1, labelleft=column == 0)
            axes.set_xlabel(format_label(selected[column].name, 20) if row == size - 1 else "")
            axes.set_ylabel(format_label(selected[row].name, 20) if column == 0 else "")
        figure.text(
            0.98, 0.98, self._describe_sample(len(sample_indices)), ha="right", va="top", size=8
        )
        if by is not None:
            handles = figure.axes[1].lines
            legend_position: Any = {"loc": "upper right", "bbox_to_anchor": (0.99, 0.95)}
            figure.legend(
                handles,
                names,
                title=format_label(profile[by].name),
                markerscale=3,
                **legend_position,
            )
        return figure

    def _require_column(self, name: str, attribute: str, description: str) -> ColumnProfile:
        """Return the profile of column `name`, or raise if its `attribute` is None or empty."""
        column = self._profile[name]
        value = getattr(column, attribute)
        if value is None or (isinstance(value, Sized) and not len(value)):
            raise UsageError(
                t"The profile has no {description} for {column.name!r} ({column.dtype}, "
                t"{column.role}). Choose another column or plot, or profile with "
                t"{Option('samples', True)}.",
                code="plot_unavailable",
            )
        return column

    def _get_sample(self, name: str) -> pl.Series:
        if self._profile.sample is None:
            raise UsageError(
                t"This plot needs sampled rows. Profile with {Option('samples', True)}.",
                code="samples_required",
            )
        return self._profile.sample.get_column(self._profile[name].name).alias("value")

    def _get_numeric_sample(self, name: str) -> np.ndarray:
        return clip_for_plotting(self._get_sample(name).cast(pl.Float64).to_numpy())

    def _assign_groups(self, by: str, max_count: int) -> tuple[list[str], np.ndarray]:
        """Return the labels of the largest groups, and each sampled row's group index or -1."""
        values = self._get_sample(by)
        sizes = values.value_counts().sort("count", "value", descending=[True, False])
        keys = sizes["value"].head(max_count)
        group_indices = np.full(len(values), -1)
        for index in range(len(keys)):
            group_indices[values.eq_missing(keys[index : index + 1]).to_numpy()] = index
        return [
            format_label("(missing)" if key is None else format_cell(key), 22) for key in keys
        ], group_indices

    def _describe_sample(self, row_count: int) -> str:
        if row_count == self._profile.rows:
            return f"All {format_count(row_count, 'row')}"
        return f"A seeded sample of {row_count:,} of {self._profile.rows:,} rows"

    def _rank_by_correlation(self, max_count: int, prefer_continuous: bool = False) -> list[int]:
        """Return indices into `profile.correlated`, by descending maximum absolute correlation."""
        profile = self._profile
        if len(profile.correlated) < 2:
            raise UsageError(
                "This plot needs at least 2 numeric columns. Cast columns to a numeric type first.",
                code="too_few_numeric_columns",
            )
        strength = np.abs(np.nan_to_num(profile.correlations))
        np.fill_diagonal(strength, 0)
        order = np.argsort(-strength.max(axis=1), kind="stable").tolist()
        if prefer_continuous:  # Discrete columns make uninformative scatter plots.
            columns = [profile[name] for name in profile.correlated]
            order = [index for index in order if columns[index].outliers]
            order.sort(key=lambda index: (columns[index].distinct or 0) <= _MAX_GROUP_COUNT)
        return order[:max_count]
