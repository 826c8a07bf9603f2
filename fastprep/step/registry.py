"""Maps the step keys used in recipe files to step classes."""

import re
from functools import cache
from pathlib import Path
from typing import get_origin

from fastprep.core.options import Options
from fastprep.errors import UsageError

STEP_REGISTRY: dict[str, type[Options]] = {}
"""The step classes defined so far, by key. Built-in steps are added when first imported."""


def to_step_key(class_name: str) -> str:
    """Convert a class name to snake case: `OneHot` has the key `one_hot`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", class_name).lower()


@cache
def get_built_in_modules() -> dict[str, str]:
    """Return the module name of each built-in step by key, without importing any."""
    paths = sorted((Path(__file__).parents[1] / "steps").glob("[!_]*/[!_]*.py"))
    return {path.stem: f"fastprep.steps.{path.parent.name}.{path.stem}" for path in paths}


def register_step(key: str, step_class: type[Options]) -> None:
    """Register `step_class` under `key`. It may replace a custom step, but not a built-in one."""
    built_in_module = get_built_in_modules().get(key)
    if built_in_module not in (None, step_class.__module__):
        class_name = step_class.__name__
        raise UsageError(
            t"The step class {class_name} has the key {key!r}, which belongs to a built-in step, "
            t"so recipe files could not distinguish them. Rename the class.",
            code="reserved_step_key",
        )
    STEP_REGISTRY[key] = step_class


def get_positional_options(step_class: type[Options]) -> tuple[str, ...]:
    """Return the names of the options that the constructor accepts by position."""
    return getattr(step_class, "positional", ()) or tuple(step_class.model_fields)[:1]


def get_mapping_option(step_class: type[Options]) -> str | None:
    """Return the name of the first option if it is a mapping. A recipe file may omit that name."""
    name = next(iter(get_positional_options(step_class)), None)
    if name is not None and get_origin(step_class.model_fields[name].annotation) is dict:
        return name
    return None
