"""The built-in steps. Each is defined in `<family>/<key>.py`, and is imported on first use."""

import importlib
from typing import cast

from fastprep.errors import UsageError, suggest_choices
from fastprep.step import Step
from fastprep.step.registry import STEP_REGISTRY, get_built_in_modules


def find_step(key: str) -> type[Step] | None:
    """Return the built-in or already defined custom step class for `key`, or None."""
    if key not in STEP_REGISTRY and key in get_built_in_modules():
        importlib.import_module(get_built_in_modules()[key])
    return cast("type[Step] | None", STEP_REGISTRY.get(key))


def get_built_in_steps() -> list[type[Step]]:
    return [require_step(key) for key in get_built_in_modules()]


def require_step(key: str) -> type[Step]:
    """Return the step class for `key`. Raise `UsageError` if there is none."""
    step_class = find_step(key)
    if step_class is None:
        suggestion = suggest_choices(key, [*get_built_in_modules(), *STEP_REGISTRY])
        raise UsageError(t"There is no step {key!r}. {suggestion}", code="unknown_step")
    return step_class
