"""Removes the values of private columns (see `private_columns`) from learned state and notices."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from string.templatelib import Interpolation, Template
from typing import Any

import numpy as np
import polars as pl

from fastprep.messages import REDACTED, Message
from fastprep.parsing import is_null_token
from fastprep.runtime.fit import FittedStep
from fastprep.runtime.private_columns import ColumnVersion, Lineage
from fastprep.step import State

_QUOTED_TEXT = re.compile(r"""(?<!\w)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)""")
# Counts are formatted with thousands separators, so these digits are a value.
_QUOTED_TEXT_OR_NUMBER = re.compile(rf"{_QUOTED_TEXT.pattern}|(?<![\w.])\d[\d.]{{3,}}(?<!\.)")
_SYNTAX = re.compile(r"\W?|(%[-.#:]*\w|[\W_T])+|(?i:(grand |sub)?total)")
_SEQUENCES = (pl.Series, pl.DataFrame, np.ndarray)


def redact_state(
    state: State, reported: State, columns: Collection[str], private_names: Collection[str]
) -> State:
    """Return `reported`, the report's view of `state`, without the values of `private_names`.

    A state holds its values by column name. A private column that is not among the step's
    `columns` is a key, whose values can be in any table of the state.
    """
    if not private_names:
        return reported
    has_private_key = any(name not in columns for name in private_names)
    entries = [entry for entry in state.values() if isinstance(entry, Mapping)]
    stored_names = {
        name
        for name in private_names
        if any(_has_data(entry[name]) for entry in entries if name in entry)
    }

    def redact_tables(value: object) -> object:
        if isinstance(value, Mapping):
            return {
                key: REDACTED if key in private_names and _has_table(item) else redact_tables(item)
                for key, item in value.items()
            }
        return REDACTED if has_private_key and isinstance(value, (list, *_SEQUENCES)) else value

    def redact_entry(entry: object) -> object:
        if not isinstance(entry, Mapping):
            return redact_tables(entry)
        return {
            name: REDACTED if name in stored_names else redact_tables(item)
            for name, item in entry.items()
        }

    return {key: redact_entry(entry) for key, entry in reported.items()}


def get_inputs_removed_later(lineage: Lineage, step_index: int) -> dict[str, ColumnVersion]:
    """Return the columns that the step reads and that a later step drops or rewrites."""
    return {
        name: version
        for name, version in lineage.steps[step_index].private_reads.items()
        if version.is_removed_after(step_index)
    }


def find_stored_columns(
    lineage: Lineage, step_index: int, state: State, columns: Collection[str]
) -> list[str]:
    """Return the columns of `get_inputs_removed_later` whose values the step's `state` contains."""
    entries = [entry for entry in state.values() if isinstance(entry, Mapping)]

    def has_stored_values(name: str, dtype: pl.DataType) -> bool:
        if name not in columns:
            return _has_table(state)
        # A scalar is a fill value. That of a float column is a statistic.
        return any(
            _has_table(entry[name]) or (_is_scalar(entry[name]) and not dtype.is_float())
            for entry in entries
            if name in entry
        )

    removed = get_inputs_removed_later(lineage, step_index)
    return [name for name, version in removed.items() if has_stored_values(name, version.dtype)]


def has_stored_table(state: State, name: str) -> bool:
    """Whether `state` has a table, such as one of categories, for column `name`."""
    return any(
        _has_table(entry.get(name)) for entry in state.values() if isinstance(entry, Mapping)
    )


def find_category_columns(
    fitted: FittedStep, lineage: Lineage, step_index: int
) -> dict[str, dict[str, ColumnVersion]]:
    """Return, by input column, the new columns that are named after its values, as by `OneHot`."""
    if not fitted.step.traits.names_columns_by_value:
        return {}
    trace = lineage.steps[step_index]
    input_names = {version: name for name, version in trace.inputs.items()}
    columns: dict[str, dict[str, ColumnVersion]] = {}
    for name, version in trace.outputs.items():
        for source in version.sources & input_names.keys() if name not in trace.inputs else ():
            columns.setdefault(input_names[source], {})[name] = version
    return columns


def find_withheld_names(fitted_steps: Sequence[FittedStep], lineage: Lineage) -> set[str]:
    """Return the column names that disclose values of which the output has no trace."""
    return {
        name
        for index, fitted in enumerate(fitted_steps)
        for columns in find_category_columns(fitted, lineage, index).values()
        if all(version.fate == "dropped" and not version.is_used for version in columns.values())
        for name in columns
    }


def redact_names[Value](value: Value, names: Collection[str]) -> Value:
    """Replace each string of `names` in nested mappings, lists and tuples."""
    redacted: Any = value
    if not names:
        return value
    if isinstance(value, str) and value in names:
        redacted = REDACTED
    elif isinstance(value, Mapping):
        redacted = dict(redact_names(item, names) for item in value.items())
    elif isinstance(value, list | tuple):
        redacted = [redact_names(item, names) for item in value]
        redacted = tuple(redacted) if isinstance(value, tuple) else redacted
    return redacted


def has_nested_table(state: object, name: str) -> bool:
    """Whether `state` has a table under the key `name`, at any depth."""
    return isinstance(state, Mapping) and any(
        _has_table(item) if key == name else has_nested_table(item, name)
        for key, item in state.items()
    )


def redact_learned(learned: FittedStep, lineage: Lineage, step_index: int) -> FittedStep:
    """Remove the private values that a fitted step does not need in order to run again."""
    notices = tuple(redact_step_notice(text, lineage, step_index) for text in learned.notices)
    state = learned.state
    if learned.step.traits.training_only:
        state = redact_state(
            state, state, learned.columns, get_inputs_removed_later(lineage, step_index)
        )
    return replace(learned, state=state, notices=notices, diagnostics={})


def redact_reader_notice(notice: str, lineage: Lineage) -> str:
    """Redact a notice about a private column or, as it can quote a whole line, about none."""
    if not (private_names := lineage.private_names):
        return notice
    if Message(notice).fields.get("column") in lineage.sources.keys() - private_names:
        return notice
    return redact_quoted_values(notice, lineage.sources)


def redact_quoted_values(notice: str, column_names: Collection[str]) -> str:
    return _redact_literals(notice, _QUOTED_TEXT, column_names)


def redact_step_notice(notice: str, lineage: Lineage, step_index: int) -> str:
    if not lineage.steps[step_index].private_reads:
        return notice
    trace = lineage.steps[step_index]
    names = trace.before.columns.keys() | trace.after.columns.keys()
    return _redact_literals(notice, _QUOTED_TEXT_OR_NUMBER, names)


def _redact_literals(notice: str, pattern: re.Pattern[str], column_names: Collection[str]) -> str:
    """Replace each match of `pattern`, except column names, null tokens and format strings."""
    quoted_names = set(map(repr, column_names))

    def redact_match(match: re.Match[str]) -> str:
        text = match[0][1:-1]
        is_safe = match[1] and (
            match[0] in quoted_names
            or _SYNTAX.fullmatch(text)
            or pl.select(is_null_token(pl.lit(text))).item()
        )
        return match[0] if is_safe else REDACTED

    message = Message(notice)
    parts = [
        pattern.sub(redact_match, part) if isinstance(part, str) else Interpolation(part)
        for part in message.parts
    ]
    redacted = Message(Template(*parts), message.code)
    # Other fields can hold values that the text does not quote.
    column_fields = {
        name: value
        for name, value in message.fields.items()
        if name in ("column", "columns") and str(value) in redacted
    }
    return Message(redacted, message.code, **column_fields)


def _is_scalar(value: object) -> bool:
    return not (value is None or isinstance(value, (bool, Mapping, list, tuple, *_SEQUENCES)))


def _has_data(value: object) -> bool:
    """Whether it is or contains a value or statistic. Nested strings only name types or columns."""
    leaves = _iterate_leaves(value)
    return (
        _is_scalar(value)
        or _has_table(value)
        or any(_is_scalar(leaf) and not isinstance(leaf, str) for leaf in leaves)
    )


def _has_table(value: object) -> bool:
    return any(isinstance(leaf, _SEQUENCES) and len(leaf) for leaf in _iterate_leaves(value))


def _iterate_leaves(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _iterate_leaves(item)
    else:
        yield value
