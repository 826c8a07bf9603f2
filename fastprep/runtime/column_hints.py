"""Derives the reader's hints for each input column from a recipe's roles and steps."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.parsing.column_format import get_spec_dtype
from fastprep.parsing.hints import ColumnHints
from fastprep.step import Step, get_key_columns, may_read
from fastprep.steps.columns.rename import Rename
from fastprep.steps.values.cast import Cast


@frozen_dataclass
class ColumnUsage:
    """A `HintLookup` for input columns, which follows them through renaming steps."""

    steps: Sequence[Step] = ()
    ids: Sequence[str] = ()
    keys: Sequence[str] = ()

    def __call__(self, name: str) -> ColumnHints:
        is_id = _has_name(self.ids, name)
        is_key = is_id or _has_name(self.keys, name)
        needs_local_time = is_cast = is_declared_number = False
        current_name = name
        for step, key_columns in zip(self.steps, self._key_columns, strict=True):
            is_key = is_key or _has_name(key_columns, current_name)
            if not needs_local_time and step.needs_local_time(current_name):
                needs_local_time = True
                is_cast = _has_name(step.traits.raw_text_columns, current_name)
            is_declared_number = is_declared_number or _is_cast_to_number(step, current_name)
            current_name = _predict_name(step, current_name)
        is_key = is_id or (is_key and not is_declared_number)
        return ColumnHints(name, is_id, is_key, needs_local_time, is_cast)

    @cached_property
    def _key_columns(self) -> list[list[str]]:
        return [list(get_key_columns(step)) for step in self.steps]


def find_raw_text_columns(steps: Sequence[Step], target: str | None) -> set[str]:
    """Return the columns that a step parses from text and that no earlier step may read."""
    names: set[str] = set()
    for index, step in enumerate(steps):
        for name in step.traits.raw_text_columns:
            is_target = name.casefold() == (target or "").casefold()
            if not any(
                may_read(earlier, name) or (is_target and earlier.learns)
                for earlier in steps[:index]
            ):
                names.add(name)
    return names


def _is_cast_to_number(step: Step, name: str) -> bool:
    types = step.types if isinstance(step, Cast) else {}
    return _has_name(
        (key for key, spec in types.items() if get_spec_dtype(spec).is_numeric()), name
    )


def _predict_name(step: Step, name: str) -> str:
    renames = step.names if isinstance(step, Rename) else {}
    return renames.get(name) or next(
        (renames[old] for old in renames if _has_name([old], name)), name
    )


def _has_name(names: Iterable[str], name: str) -> bool:
    return any(_normalize_name(other) == _normalize_name(name) for other in names)


def _normalize_name(name: str) -> str:
    """Ignore case and punctuation, which `TidyNames` changes."""
    return re.sub(r"[\W_]", "", name).casefold() or name
