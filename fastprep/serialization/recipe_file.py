"""Converts a recipe to and from plain data, and that data to and from YAML 1.2."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any

lazy from ruamel.yaml import YAMLError

from fastprep.core.options import Options
from fastprep.errors import UsageError, suggest_choices
from fastprep.io.read import ReadOptions
from fastprep.serialization.codec import decode, encode
from fastprep.step import Step, get_mapping_option
from fastprep.steps import require_step
lazy from fastprep.serialization.yaml_dumper import format_yaml
lazy from fastprep.serialization.yaml_loader import load_yaml

_RECIPE_KEYWORDS = ("read", "target", "ids")
_TOP_LEVEL_KEYS = (*_RECIPE_KEYWORDS, "steps")


def parse_recipe_data(data: object) -> tuple[list[Step], dict[str, Any]]:
    """Return the steps in `data`, and the keyword arguments of `Recipe`."""
    if not isinstance(data, Mapping) or not isinstance(data.get("steps") or [], list):
        raise UsageError(
            "A recipe is a mapping whose `steps` is a list, like: steps: [{dedupe: {}}]",
            code="invalid_recipe",
        )
    if "fastprep" in data:
        raise UsageError(
            t"This is a fitted file, not a recipe. Use `Fitted.load` or --fitted.",
            code="fitted_file_as_recipe",
        )
    for key in map(str, data):
        if key not in _TOP_LEVEL_KEYS:
            raise UsageError(
                t"A recipe has no key {key!r}. {suggest_choices(key, _TOP_LEVEL_KEYS)}",
                code="unknown_recipe_key",
            )
    steps = [_parse_step(number, entry) for number, entry in enumerate(data.get("steps") or [], 1)]
    return steps, {key: data[key] for key in _RECIPE_KEYWORDS if data.get(key) is not None}


def build_recipe_data(
    steps: Sequence[Step],
    target: str | None,
    ids: Sequence[str],
    read: ReadOptions,
    include_defaults: bool,
) -> dict[str, Any]:
    keywords = {"read": read.model_dump(exclude_defaults=True), "target": target, "ids": list(ids)}
    entries = [{step.key: _to_plain_data(step, include_defaults)} for step in steps]
    return {key: value for key, value in keywords.items() if value} | {"steps": entries}


def parse_yaml(text: str, name: str) -> Any:
    """Parse `text` and decode its tagged values. `name` identifies it in errors."""
    try:
        return decode(load_yaml(text, name))
    except (YAMLError, ValueError, KeyError, TypeError, RecursionError) as error:
        position = getattr(error, "problem_mark", None)
        location = t" at line {position.line + 1}" if position else ""
        problem = getattr(error, "problem", None) or error
        raise UsageError(
            t"{name} is not valid YAML{location}: {problem}. Correct it there.", code="invalid_yaml"
        ) from None


def dump_yaml(data: object) -> str:
    return format_yaml(encode(data, native=(float, dt.date)))


def _parse_step(step_number: int, entry: object) -> Step:
    entry = {entry: None} if isinstance(entry, str) else entry
    if not isinstance(entry, Mapping) or len(entry) != 1:
        raise UsageError(
            t"Step {step_number} must be one name with its options indented below it, "
            t"like: - impute: {{strategy: median}}",
            code="invalid_step_entry",
        )
    [(key, options)] = entry.items()
    try:
        step_class = require_step(str(key))
        # `cast: {age: int}` is short for `cast: {types: {age: int}}`.
        has_shorthand = isinstance(options, Mapping) and options and get_mapping_option(step_class)
        if has_shorthand and options.keys().isdisjoint(step_class.model_fields):
            return step_class(options)
        if options is None or isinstance(options, Mapping):
            return step_class(**{str(name): value for name, value in (options or {}).items()})
        return step_class(options)
    except UsageError as error:
        error.add_prefix(t"Step {step_number}: ")
        raise


def _to_plain_data(value: object, include_defaults: bool = False) -> object:
    if isinstance(value, Options):
        options = dict(value) if include_defaults else value.get_non_default_options()
        return {name: _to_plain_data(option) for name, option in options.items()}
    if isinstance(value, Mapping):
        return {key: _to_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_plain_data(item) for item in value]
    return value
