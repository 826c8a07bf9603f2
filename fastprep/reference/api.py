"""Generate the API reference from the signatures and docstrings of the public names."""

import ast
import inspect
import textwrap
from annotationlib import Format, get_annotations
from collections.abc import Callable
from functools import cache, cached_property
from itertools import pairwise
from typing import get_args

import fastprep as fp
from fastprep.api.split import SplitResult
from fastprep.benchmark.run import Benchmark
from fastprep.core.read_keywords import Flag, ReadKeywords
from fastprep.io.read import ReadOptions
from fastprep.reference.markdown import (
    GENERATED_COMMENT,
    format_default,
    format_table,
    join_blocks,
    split_docstring,
)
from fastprep.report.check import Check
from fastprep.report.profile import Profile
from fastprep.runtime.keywords import RunKeywords
from fastprep.sklearn import Model, Transformer

_MAX_LINE_LENGTH = 88
_INTRODUCTION = """\
Import the package with `import fastprep as fp`. Steps are in the [step reference](steps.md), their
base classes in [custom steps](custom-steps.md), and exceptions in [errors](errors.md). A parameter
named `**options` accepts the [run options](#run-options) and the [read options](#read-options)."""

# Run options without a command-line `Flag` that describes them.
_PYTHON_ONLY_OPTIONS = {
    "progress": "A callback that receives the `name`, `rows` and `share` of the current pass.",
    "mask_key": "The secret key of `Mask`. The default is `FASTPREP_MASK_KEY` in the environment.",
}
_FUNCTIONS_BY_SECTION = {
    "Functions": "read scan profile suggest split bench",
    "Column selectors": "numeric integer floating text boolean temporal everything matching",
}
# Each class with its supported members. Its other members are internal.
_CLASSES_BY_SECTION: dict[str, dict[type, str]] = {
    "Recipes": {
        fp.Recipe: "__init__ clean fit explain load save from_yaml to_yaml from_dict to_dict",
        fp.Fitted: "recipe schema output_schema learned clean transform inverse_transform check "
        "load save from_json to_json",
    },
    "Results": {
        fp.Result: "data rejects report fitted",
        fp.Report: "rows_in rows_out rows_rejected rows_added source_reads bytes_spilled notices "
        "steps passes lines_skipped skipped_lines summary to_dict to_json",
        Profile: "rows duplicates findings notices plots save to_dict",
        Check: "ok failed_columns breaches notes save to_dict",
        SplitResult: "",
        Benchmark: "seconds rows_per_second passes peak_bytes source_reads digest verdict "
        "regressed result_changed to_dict",
    },
    "scikit-learn estimators": {
        Model: "__init__ fit predict predict_proba decision_function score",
        Transformer: "__init__ fit fit_transform transform inverse_transform get_feature_names_out",
    },
}


def build_api_reference() -> str:
    blocks = ["# Python API reference", GENERATED_COMMENT, _INTRODUCTION]
    for title, function_names in _FUNCTIONS_BY_SECTION.items():
        blocks.append(f"## {title}")
        for name in function_names.split():
            blocks += [f"### {name}", _format_function(getattr(fp, name), name)]
    for title, classes in _CLASSES_BY_SECTION.items():
        blocks.append(f"## {title}")
        blocks += [_format_class(cls, members.split()) for cls, members in classes.items()]
    blocks += [_format_run_options(), _format_read_options()]
    return join_blocks(blocks) + "\n"


def _format_class(cls: type, member_names: list[str]) -> str:
    constructor, methods, attribute_rows = "", [], []
    for name in member_names:
        member = getattr(cls, name, None)
        if name == "__init__":
            constructor = _format_function(getattr(cls, name), cls.__name__)
        elif inspect.isroutine(member) and not isinstance(member, cached_property):
            methods += [f"#### {cls.__name__}.{name}", _format_function(member, name)]
        else:
            attribute_rows.append(_build_attribute_row(cls, name))
    table = format_table(("Attribute", "Type", "Meaning"), attribute_rows) if attribute_rows else ""
    prose, example = split_docstring(cls.__doc__)
    return join_blocks([f"### {cls.__name__}", prose, constructor, example, table, *methods])


def _format_function(function: Callable[..., object], name: str) -> str:
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [value for key, value in signature.parameters.items() if key != "self"]
    signature = signature.replace(parameters=parameters)
    if function.__name__ == "__init__":
        signature = signature.replace(return_annotation=inspect.Signature.empty)
    text = signature.format(max_width=_MAX_LINE_LENGTH - len(name), quote_annotation_strings=False)
    return join_blocks([f"```text\n{name}{text}\n```", *split_docstring(function.__doc__)])


def _build_attribute_row(cls: type, name: str) -> tuple[str, str, str]:
    """Return the name, type and description of a property or an annotated attribute of `cls`."""
    member = getattr(cls, name, None)
    if isinstance(member, property | cached_property):
        getter = member.fget if isinstance(member, property) else member.func
        annotation = get_annotations(getter, format=Format.STRING)["return"]
        description = split_docstring(member.__doc__)[0]
    elif name in _parse_attributes(cls):
        annotation, description = _parse_attributes(cls)[name]
    else:  # Assigned from the constructor parameter of the same name.
        constructor = inspect.signature(cls, annotation_format=Format.STRING)
        annotation, description = constructor.parameters[name].annotation, ""
    return f"`{name}`", f"`{annotation}`", description


@cache
def _parse_attributes(cls: type) -> dict[str, tuple[str, str]]:
    """Return the annotation and docstring of each annotated attribute of `cls` and its bases.

    Python discards attribute docstrings at run time, so they are parsed from the source.
    """
    attributes: dict[str, tuple[str, str]] = {}
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("fastprep."):
            continue
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        assert isinstance(definition, ast.ClassDef)
        for statement, next_statement in pairwise([*definition.body, None]):
            match statement:
                case ast.AnnAssign(target=ast.Name(name), annotation=annotation):
                    attributes[name] = _format_type(annotation), _get_docstring(next_statement)
    return attributes


def _format_type(annotation: ast.expr) -> str:
    """Return the source of `annotation`, without the metadata of an `Annotated`."""
    match annotation:
        case ast.Subscript(ast.Name("Annotated"), ast.Tuple([inner_type, *_])):
            return ast.unparse(inner_type)
    return ast.unparse(annotation)


def _get_docstring(statement: ast.stmt | None) -> str:
    match statement:
        case ast.Expr(ast.Constant(str(docstring))):
            return inspect.cleandoc(docstring)
    return ""


def _get_option_description(keywords: type, name: str) -> str:
    """Return the description in the `Flag` that annotates option `name` of a `TypedDict`."""
    metadata = get_args(keywords.__annotations__[name])
    return next(item.description for item in metadata if isinstance(item, Flag))


def _format_run_options() -> str:
    rows = []
    for name, (annotation, _) in _parse_attributes(RunKeywords).items():
        description = _PYTHON_ONLY_OPTIONS.get(name) or _get_option_description(RunKeywords, name)
        rows.append((f"`{name}`", f"`{annotation}`", description))
    introduction = "These keywords control how a run executes. Only `mask_key` changes its result."
    return join_blocks(
        ["## Run options", introduction, format_table(("Option", "Type", "Meaning"), rows)]
    )


def _format_read_options() -> str:
    rows = []
    for name, (annotation, _) in _parse_attributes(ReadKeywords).items():
        default = format_default(ReadOptions.model_fields[name], show_choices=False)
        description = _get_option_description(ReadKeywords, name)
        rows.append((f"`{name}`", f"`{annotation}`", default, description))
    introduction = (
        "These keywords are also the keys of a recipe's `read` block. They override what the\n"
        "[reader](reading.md) would detect."
    )
    table = format_table(("Option", "Type", "Default", "Meaning"), rows)
    return join_blocks(["## Read options", introduction, table])
