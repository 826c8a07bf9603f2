"""Formats counts, percentages, values and file names for reports."""

import datetime as dt
import math
import os
from collections.abc import Callable, Sequence
from decimal import Decimal
from string.templatelib import Interpolation, Template

from fastprep.errors import escape_control_characters, format_values
from fastprep.messages import Message

_MAX_NAME_LENGTH = 60


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage that is never rounded to 0% or 100%.

    >>> [format_percent(fraction) for fraction in (0.25, 0.0314, 0.00001, 0.9999)]
    ['25%', '3.1%', '<0.1%', '>99.9%']
    """
    if 0 < fraction < 0.001 or 0.999 < fraction < 1:
        return "<0.1%" if fraction < 0.5 else ">99.9%"
    return f"{fraction * 100:.1f}".removesuffix(".0") + "%"


def format_statistic(value: object) -> str:
    """Format a number to about five significant digits, or any other value as truncated text.

    >>> [format_statistic(v) for v in (1234567.891, 0.000123456, 2019, dt.date(2031, 7, 6))]
    ['1,234,568', '0.00012346', '2019', '2031-07-06']
    """
    if value is None:
        return "–"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | Decimal):
        number = float(value)
        if not math.isfinite(number) or not 9999.5 <= abs(number) < 1e15:
            return f"{number + 0.0:.5g}"
        value = round(number)
    if isinstance(value, int):
        return f"{value:,}" if abs(value) > 9999 else str(value)
    if isinstance(value, dt.datetime | dt.time):
        value = value.replace(microsecond=0)
    return truncate_text(str(value))


def format_cell(value: object) -> str:
    """Format a table value without rounding it."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return truncate_text(str(value)) if type(value) in (int, Decimal) else format_statistic(value)


def truncate_text(text: str, max_length: int = 80) -> str:
    """Return one line of at most `max_length` characters, with control characters escaped."""
    text = escape_control_characters(text[: max_length + 1]).replace("\n", "\\n")
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def quote_text(text: str, max_length: int = 80) -> str:
    """Return the `repr` of at most `max_length` characters of `text`."""
    return repr(text if len(text) <= max_length else text[: max_length - 1] + "…")


def format_replacement(old: str | None, new: str, max_length: int = 40) -> str:
    """Quote a value and its replacement, truncated so that their first difference is visible.

    >>> format_replacement("12 High Street, Leeds", "12 High Street, Leads", 12)
    "'…t, Leeds' for '…t, Leads'"
    """
    if old is not None and max(len(old), len(new)) > max_length:
        differences = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
        index = next(differences, min(len(old), len(new)))
        if index > max_length * 3 // 4:
            old, new = (f"…{text[index - max_length // 2 + 1 :]}" for text in (old, new))
    quoted_old = "null" if old is None else quote_text(old, max_length)
    return f"{quoted_old} for {quote_text(new, max_length)}"


def format_names(names: Sequence[str], max_count: int = 5) -> str:
    """Quote and join the first `max_count` column names, truncating long ones."""
    truncated = [
        name if len(name) <= _MAX_NAME_LENGTH else name[: _MAX_NAME_LENGTH - 1] + "…"
        for name in names
    ]
    return format_values(truncated, max_count)


def format_source_name(files: Sequence[str]) -> str:
    """Return the display name of an input. Directories are omitted because reports are shared."""
    if not files:
        return "Data frame"
    name = os.path.basename(files[0])
    return name if len(files) == 1 else f"{name} and {format_count(len(files) - 1, 'more file')}"


def format_recipe_name(path: object, step_keys: Sequence[str]) -> str:
    """Return the file name of a recipe or, if its `path` is None, a list of its steps."""
    if path is not None:
        return format_source_name([str(path)])
    return truncate_text(", ".join(step_keys), 160) or "no steps"


def strip_directories(notices: Sequence[str], files: Sequence[str]) -> list[str]:
    """Remove the shortest parent directory of `files` from the text of `notices`."""
    directory = min((os.path.dirname(file) for file in files), key=len, default="")
    if len(directory) <= 1:
        return list(notices)
    prefix = directory + os.sep
    return [
        map_text(notice, lambda text: text.replace(prefix, "")) if prefix in notice else notice
        for notice in notices
    ]


def withhold_notices(notices: Sequence[str]) -> list[str]:
    """Replace `notices` with their count, for a report with `samples=False`."""
    if not notices:
        return []
    text = f"{format_count(len(notices), 'notice')} omitted, because notices can contain values."
    return [Message(text, code="notices_withheld", notice_count=len(notices))]


def map_text(text: str, function: Callable[[str], str]) -> Message:
    """Apply `function` to the literal parts of a message, keeping its code and options."""
    message = Message(text)
    parts = [
        function(part) if isinstance(part, str) else Interpolation(part) for part in message.parts
    ]
    return Message(Template(*parts), message.code)
