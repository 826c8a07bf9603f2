"""Renders the Jinja templates. All text is escaped; only Matplotlib's SVG is passed as markup."""

import importlib
from datetime import datetime
from functools import cache

lazy import jinja2

from fastprep.errors import escape_control_characters, import_extra
from fastprep.messages import REDACTED
from fastprep.report import formatting
from fastprep.version import __version__

# These limits bound a page's size and rendering time. The JSON report is not limited.
_MAX_CARD_COUNT = 600
_MAX_TABLE_ROW_COUNT = 2000
_PLOTTING_MODULES = (
    *("fastprep.report.figures", "fastprep.report.plots", "numpy.random"),
    *("matplotlib.backends.backend_agg", "matplotlib.backends.backend_svg"),
)


def preload_page_dependencies() -> None:
    """Import Matplotlib and compile the profile's templates, so a thread can do it in advance."""
    for name in _PLOTTING_MODULES:
        importlib.import_module(name)
    for name in ("base", "macros", "profile"):
        _get_environment().get_template(f"{name}.html")


def render_page(template_name: str, recipe_name: str | None = None, **variables: object) -> str:
    """Return the page, whose header has `recipe_name` and the current local time."""
    template = _get_environment().get_template(f"{template_name}.html")
    return template.render(variables, recipe_name=recipe_name, now=datetime.now().astimezone())


@cache
def _get_environment() -> jinja2.Environment:
    import_extra("jinja2", "plot")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fastprep.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=_escape_text,
    )
    environment.filters |= {
        "format_cell": formatting.format_cell,
        "format_count": formatting.format_count,
        "format_integer": "{:,}".format,
        "format_percent": formatting.format_percent,
        "format_statistic": formatting.format_statistic,
        "truncate_text": formatting.truncate_text,
    }
    environment.globals |= {
        "redacted": REDACTED,
        "version": __version__,
        "max_card_count": _MAX_CARD_COUNT,
        "max_table_row_count": _MAX_TABLE_ROW_COUNT,
    }
    return environment


def _escape_text(value: object) -> object:
    """Escape control characters in any string, including a notice, that is not markup."""
    is_text = isinstance(value, str) and not hasattr(value, "__html__")
    return escape_control_characters(str(value)) if is_text else value
