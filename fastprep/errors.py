"""Exceptions and notices, and helpers that format their messages."""

import os
import warnings
from collections.abc import Iterable
from string.templatelib import Template
from types import ModuleType
from typing import Any, ClassVar
lazy import difflib
lazy import importlib

from fastprep.messages import Message
lazy from fastprep.logger import log_notices

_PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep
_MAX_CHOICE_COUNT = 60


class FastprepError(Exception):
    """The base class of all fastprep errors.

    `code` identifies the cause and `fields` holds its values. Both are stable; the wording is not.
    """

    exit_status: ClassVar[int] = 1
    default_code: ClassVar[str] = "error"

    def __init__(self, message: str | Template = "", /, code: str = "", **fields: object) -> None:
        self.message = Message(message, code, **fields)
        self.message.code = self.message.code or self.default_code
        super().__init__(self.message)

    @property
    def code(self) -> str:
        return self.message.code

    @property
    def fields(self) -> dict[str, object]:
        return self.message.fields

    def add_prefix(self, prefix: str | Template) -> None:
        """Prepend context, such as the step or file, to the message. The code is unchanged."""
        self.message = Message(t"{Message(prefix)}{self.message}", self.code)
        self.args = (self.message,)


class DataError(FastprepError):
    """The input is damaged, has a value that does not fit its type, or has too many rejects."""

    default_code = "data_error"


class TooManyRejects(DataError):
    """More rows were rejected than `max_rejected` allows. `report` has the count for each step."""

    report: Any = None  # A `Report`, which this layer cannot import.


class UsageError(FastprepError):
    """An argument, the recipe or an output path is invalid."""

    exit_status = 2
    default_code = "usage_error"


class ColumnTypeError(UsageError):
    """A step does not support the data type of `column`."""

    column: str | None = None


class MachineError(FastprepError):
    """The disk or the network failed, so a retry may succeed."""

    exit_status = 3
    default_code = "machine_error"


class NoSuchMethodError(UsageError, AttributeError):
    """A method of another library, such as `fit_transform`, was called on a fastprep object."""


class FastprepNotice(UserWarning):
    """A notice from a call that returns no report. `code` and `fields` are as in an error."""

    def __init__(self, message: str = "", /) -> None:
        self.message = Message(message)
        self.code, self.fields = self.message.code, self.message.fields
        super().__init__(self.message)


# Maps the name of a step or option in pandas, Polars or scikit-learn to its name in fastprep.
_SYNONYMS = {
    synonym: name
    for name, synonyms in {
        "impute": "fillna fill_null fill_missing fill imputer simple_imputer interpolate",
        "drop_missing": "dropna drop_na drop_nulls",
        "dedupe": "drop_duplicates unique distinct deduplicate",
        "cast": "astype convert",
        "one_hot": "get_dummies to_dummies dummies",
        "scale": "standardize normalize standard_scaler",
        "resample": "smote oversample undersample",
        "bin": "cut qcut",
        "replace": "map recode",
        "separator": "sep delimiter",
        "types": "dtype dtypes schema_overrides",
        "missing": "na_values null_values",
        "skip": "skiprows skip_rows",
        "footer": "skipfooter",
        "header": "has_header",
        "sizes": "test_size train_size",
        "seed": "random_state",
        "threads": "n_jobs n_threads",
        "output": "save_fitted",
        "columns": "subset cols",
        "k": "n_neighbors k_neighbors n_clusters n_components",
        "keep_original": "keep",
    }.items()
    for synonym in synonyms.split()
}


def suggest_closest(name: str, known: Iterable[str]) -> str:
    """Return "Did you mean ...?" with the `known` name closest to `name`, or "" if none is."""
    name = name.casefold()
    choices = {choice.casefold(): choice for choice in known}
    matches = [_SYNONYMS[name]] if _SYNONYMS.get(name) in choices else []
    matches += difflib.get_close_matches(name, choices, n=1)
    matches += [choice for choice in choices if len(name) > 2 and choice.startswith(name)]
    return f"Did you mean {choices[matches[0]]!r}?" if matches else ""


def suggest_choices(name: str, known: Iterable[str]) -> str:
    """Return a sentence with the `known` name closest to `name` or, if none is, with them all."""
    choices = list(dict.fromkeys(known))
    if not choices:
        return "There are none."
    closest = suggest_closest(name, choices)
    return closest or f"Choose from {format_values(choices, _MAX_CHOICE_COUNT)}."


def format_values(values: Iterable[object], max_count: int = 5) -> str:
    """Return the first `max_count` values, quoted, and the count of the others."""
    values = list(values)
    suffix = f" and {len(values) - max_count:,} more" if len(values) > max_count else ""
    return ", ".join(map(repr, values[:max_count])) + suffix


def import_extra(module: str, extra: str) -> ModuleType:
    """Import the optional dependency `module`, or raise an error that names its `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise UsageError(
            t"This needs the package {package}. "
            t'Install it from your clone of fastprep with: pip install ".[{extra}]"',
            code="missing_dependency",
        ) from error


def escape_control_characters(text: str) -> str:
    """Escape each control character but newline, so that a terminal does not interpret it."""
    return "".join(
        character if character.isprintable() or character == "\n" else repr(character)[1:-1]
        for character in text
    )


def emit_notices(notices: Iterable[str]) -> None:
    """Log each notice, and issue it as a `FastprepNotice` at the line that called fastprep."""
    for notice in notices:
        log_notices([notice])
        warnings.warn(notice, FastprepNotice, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


def get_first_line(error: BaseException) -> str:
    """Return the first line of a library's error, without a final period, to quote in a message."""
    return str(error).partition("\n")[0].rstrip(".")
