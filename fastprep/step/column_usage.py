"""Infers from a step's options how it uses input columns, before the schema is known."""

import re
from collections.abc import Mapping

import polars as pl

from fastprep.selectors import Selector
from fastprep.step.base import Step


def get_key_columns(step: Step) -> tuple[str, ...]:
    """Return the columns whose values `step` compares for equality."""
    return (*getattr(step, "by", ()), *step.traits.key_columns)


def may_read(step: Step, name: str) -> bool:
    """Return False only if the options of `step` prove that it does not read the column `name`."""
    traits = step.traits
    columns = getattr(step, "columns", None) or tuple(traits.raw_text_columns)
    has_named_columns = isinstance(columns, tuple) and bool(columns)
    if not has_named_columns or traits.training_only or traits.reads_all_columns:
        return True
    return _may_reference(list(step.get_non_default_options().values()), name)


def _may_reference(option: object, name: str) -> bool:
    """Return whether an option value may refer to the column by name, in SQL or by selector."""
    match option:
        case str():
            # SQL doubles the quotes within a quoted identifier.
            pattern = re.escape(name.casefold()).replace('"', '"{1,2}')
            return bool(re.search(rf"(?<!\w){pattern}(?!\w)", option.casefold()))
        case pl.Expr():
            meta = option.meta
            return meta.has_multiple_outputs() or _may_reference(meta.root_names(), name)
        case Mapping():
            return _may_reference(list(option.items()), name)
        case list() | tuple():
            return any(_may_reference(item, name) for item in option)
    return isinstance(option, Selector)
