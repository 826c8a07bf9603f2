"""Generates command-line flags from parameters that are annotated with a `Flag`."""

from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click

from fastprep.errors import UsageError
from fastprep.messages import Option
from fastprep.runtime.keywords import Keywords

# Options whose flag takes NAME=VALUE. A column name can contain "=", and so can a setting's value.
_PAIR_SPLITTERS: dict[str, Callable[[str, str], tuple[str, str, str]]] = {
    "types": str.rpartition,
    "aliases": str.partition,
    "storage_options": str.partition,
    "references": str.partition,
}


def build_keyword_options() -> list[click.Option]:
    """Return an option for each read or run keyword that has a `Flag`."""
    return [
        build_option(name, annotation, is_validated=False)
        for name, annotation in Keywords.__annotations__.items()
        if get_origin(annotation) is Annotated
    ]


def build_option(
    name: str, annotation: object, default: object = None, is_validated: bool = True
) -> click.Option:
    """Return the option for a parameter. It is required if `default` is `Parameter.empty`.

    If `is_validated` is False, the options model checks the choices of a `Literal` instead.
    """
    value_type, flag = get_args(annotation)
    is_union = get_origin(value_type) is Union
    first_type, *other_types = [
        member
        for member in (get_args(value_type) if is_union else [value_type])
        if member is not NoneType
    ]
    single_type = None if other_types else first_type
    names = flag.names or (_format_flag(name),)
    description, metavar = flag.description.replace("`", ""), flag.metavar
    settings: dict[str, Any] = {"type": str}
    if flag.is_repeatable:
        settings["multiple"], description = True, f"{description} May be repeated."
    elif single_type is bool:
        settings = {"is_flag": True}
        names = flag.names or (f"{_format_flag(name)}/{_format_flag(f'no_{name}')}",)
    elif single_type is int:
        settings["type"], metavar = int, metavar or "N"
    elif get_origin(single_type) is Literal:
        metavar = metavar or "|".join(get_args(single_type))
        if is_validated:
            settings["type"] = click.Choice(get_args(single_type))
    settings |= {"required": True} if default is Parameter.empty else {"default": default}
    return click.Option([*names, name], help=description, metavar=metavar, **settings)


def get_flag_names(options: Iterable[click.Option]) -> dict[str, str]:
    """Map the name of each option to its long flag, such as `types` to `--type`."""
    return {
        str(option.name): next(flag for flag in option.opts if flag.startswith("--"))
        for option in options
    }


def parse_keywords(values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the `values` of the flags to keyword arguments, omitting the flags not given."""
    keywords = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in values.items()
        if value not in (None, ())
    }
    for name, split in _PAIR_SPLITTERS.items():
        if name not in keywords:
            continue
        pairs = [split(text, "=") for text in keywords[name]]
        if not all(separator for _, separator, _ in pairs):
            raise UsageError(
                t"{Option(name)} takes a name and a value. Write it as NAME=VALUE.",
                code="invalid_flag_pair",
            )
        keywords[name] = {key: value for key, _, value in pairs}
        if name == "aliases":  # A column can have several.
            keywords[name] = {
                column: [alias for key, _, alias in pairs if key == column]
                for column in keywords[name]
            }
    return keywords


def _format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")
