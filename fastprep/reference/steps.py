"""Generate the step reference from the docstrings and fields of the built-in steps."""

from pydantic.fields import FieldInfo

from fastprep.reference.markdown import (
    GENERATED_COMMENT,
    format_default,
    format_table,
    join_blocks,
    split_docstring,
)
from fastprep.step import RewritingStep, Step
from fastprep.steps import get_built_in_steps

# The subpackages of `fastprep.steps`, in page order.
_FAMILY_TITLES = {
    "values": "Convert and clean values",
    "missing": "Impute missing values",
    "rows": "Filter and validate rows",
    "columns": "Select and rename columns",
    "features": "Encode, scale and derive features",
    "training": "Resample training data",
}
_INTRODUCTION = """\
In a recipe file, a step's key is its name in snake case. In the examples, `fp` is fastprep and `pl`
is Polars. [Recipes](recipes.md#guarantees) describes the rules that all steps follow."""


def build_step_reference() -> str:
    steps_by_title: dict[str, list[type[Step]]] = {title: [] for title in _FAMILY_TITLES.values()}
    for step in get_built_in_steps():
        family = step.__module__.split(".")[2]
        steps_by_title[_FAMILY_TITLES[family]].append(step)

    index_rows = [
        (title, ", ".join(map(_format_link, steps))) for title, steps in steps_by_title.items()
    ]
    common_options = [
        f"- `{name}`: {field.description}" for name, field in RewritingStep.model_fields.items()
    ]
    blocks = [
        "# Step reference",
        GENERATED_COMMENT,
        _INTRODUCTION,
        format_table(("Task", "Steps"), index_rows),
        "## Common options",
        "\n".join(common_options),
    ]
    for title, steps in steps_by_title.items():
        blocks += [f"## {title}", *map(_format_step, steps)]
    return join_blocks(blocks) + "\n"


def _format_link(step: type[Step]) -> str:
    return f"[{step.__name__}](#{step.__name__.lower()})"


def _format_step(step: type[Step]) -> str:
    prose, example = split_docstring(step.__doc__)
    rows = [
        (f"`{name}`", format_default(field), _describe_option(name, field))
        for name, field in step.model_fields.items()
    ]
    table = format_table(("Option", "Default", "Meaning"), rows)
    return join_blocks([f"### {step.__name__}", prose, table, example])


def _describe_option(name: str, field: FieldInfo) -> str:
    common_field = RewritingStep.model_fields.get(name)
    if common_field is not None and common_field.description == field.description:
        return "See [common options](#common-options)."
    return field.description or ""
