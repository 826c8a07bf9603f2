"""The shared Matplotlib style, tick formatting and SVG rendering."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from fastprep.errors import import_extra
from fastprep.report.formatting import truncate_text
from fastprep.report.summaries import Bins

import_extra("matplotlib", "plot")
import_extra("markupsafe", "plot")

import matplotlib as mpl  # noqa: E402
from markupsafe import Markup  # noqa: E402
from matplotlib import dates, ticker  # noqa: E402
from matplotlib.axes import Axes  # noqa: E402
from matplotlib.axis import Axis  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402

# These colors have enough contrast on both light and dark backgrounds.
BLUE, ORANGE, GRAY, TEXT_COLOR = "#3f87dd", "#e8833a", "#8b94a3", "#6b7482"
CLASS_COLORS = (BLUE, ORANGE, "#35a97f", "#c565c9", "#d9b52b", "#e05c6a", "#4cbcd0", GRAY)
_STYLE: Any = {
    "font.size": 9,
    "text.usetex": False,
    "text.color": TEXT_COLOR,
    "axes.labelcolor": TEXT_COLOR,
    "axes.edgecolor": "#8b94a380",
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": "#8b94a380",
    "ytick.color": "#8b94a380",
    "xtick.labelcolor": TEXT_COLOR,
    "ytick.labelcolor": TEXT_COLOR,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fastprep",
}


class Plot(Figure):
    """A Matplotlib figure that a notebook shows without pyplot."""

    def _repr_svg_(self) -> str:
        return str(render_svg(self))


@contextmanager
def apply_style() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings(), np.errstate(all="ignore"):
        # The browser renders the text, so warnings about missing glyphs do not apply.
        warnings.simplefilter("ignore")
        yield


def render_svg(figure: Figure) -> Markup:
    """Return an inline `<svg>` element, which templates insert without escaping."""
    text = io.StringIO()
    empty_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with apply_style():
        figure.savefig(text, format="svg", transparent=True, metadata=empty_metadata, dpi=120)
    svg = text.getvalue()
    # These ids are unreferenced, and would be duplicated between the figures of a page.
    svg = re.sub(r'<g id="[\w.]+"', "<g", svg[svg.index("<svg") :])
    return Markup(re.sub(r"\n *", " ", re.sub(r"font-family: [^;\"]*;?", "", svg)))


def format_label(text: object, max_length: int = 28) -> str:
    """Truncate `text`, and escape `$` so that Matplotlib does not parse it as mathtext."""
    return truncate_text(str(text), max_length).replace("$", r"\$")


def format_tick(value: float) -> str:
    """Format `value` with a magnitude suffix.

    >>> format_tick(25_000), format_tick(2019), format_tick(1.5e9), format_tick(0.1 + 0.2)
    ('25k', '2019', '1.5B', '0.3')
    """
    unit, suffix = 1.0, ""
    for size, letter in ((1e4, "k"), (1e6, "M"), (1e9, "B"), (1e12, "T")):
        if size <= abs(value) < 1e15:
            unit, suffix = (1e3 if letter == "k" else size), letter
    return f"{value / unit + 0.0:.9g}{suffix}".replace("-", "−")


def configure_ticks(axis: Axis, dtype: pl.DataType | None = None, tick_count: int = 5) -> None:
    """Set the locator and formatter for values of `dtype`, in the units of `Bins`."""
    if isinstance(dtype, pl.Date | pl.Datetime):
        locator = dates.AutoDateLocator(minticks=2, maxticks=tick_count + 1)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return
    is_integer = dtype is not None and dtype.is_integer()
    axis.set_major_locator(ticker.MaxNLocator(tick_count, steps=[1, 2, 5, 10], integer=is_integer))
    unit = " h" if dtype == pl.Time else " s" if isinstance(dtype, pl.Duration) else ""
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: format_tick(value) + unit))


def get_axis_limits(bins: Bins, dtype: pl.DataType) -> tuple[float, float]:
    low, high = bins.edges[0], bins.edges[-1]
    if isinstance(dtype, pl.Date | pl.Datetime):  # Matplotlib supports years 1 to 9999.
        return max(low, -719_162), min(high, 2_932_896)
    return low, high


def annotate_tails(axes: Axes, *histograms: Bins | None) -> None:
    """Annotate `axes` with the number of values below and above the histogram's range."""
    for attribute, x, alignment, text in (
        ("below", 0, "left", "← {} below"),
        ("above", 1, "right", "{} above →"),
    ):
        counts = [getattr(bins, attribute) for bins in histograms if bins is not None]
        if any(counts):
            annotation = text.format(
                ", then ".join(f"{count:,}" for count in dict.fromkeys(counts))
            )
            axes.text(x, 1.02, annotation, transform=axes.transAxes, ha=alignment, size=8)


def create_small_figure(height: float, bottom: float = 0.3) -> tuple[Plot, Axes]:
    """Use a fixed layout, which takes a third of the time of a constrained one."""
    figure = Plot((3.7, height))
    axes = figure.add_axes((0.04, bottom / height, 0.92, 1 - (bottom + 0.17) / height))
    axes.spines["left"].set_visible(False)
    axes.set_yticks([])
    return figure, axes
