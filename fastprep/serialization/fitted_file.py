"""Formats and parses the fitted file: versioned JSON that contains no code."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict

import polars as pl

from fastprep.core.dtypes import dtype_from_json, dtype_to_json
from fastprep.errors import FastprepError, UsageError
from fastprep.serialization.codec import decode, encode
from fastprep.serialization.fitted_validation import (
    StoredStep,
    count_items,
    validate_item_counts,
    validate_state,
)
from fastprep.serialization.migrations import FORMAT_VERSION, JsonObject, migrate_document
from fastprep.version import __version__

_DAMAGE_ERRORS = (
    FastprepError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


class LearnedEntry(TypedDict):
    columns: Sequence[str]
    state: JsonObject
    notices: Sequence[str]


class FittedData(TypedDict):
    """The decoded sections of a fitted file. `Fitted` documents each."""

    recipe: JsonObject
    schema: dict[str, pl.DataType]
    reading: JsonObject
    learned: list[LearnedEntry]
    reference: Mapping[str, Any]


def format_fitted_file(data: FittedData) -> str:
    """Return JSON with one line for each section and for each step."""
    sections: JsonObject = {
        "fastprep": __version__,
        "format_version": FORMAT_VERSION,
        "recipe": encode(data["recipe"]),
        "schema": [[name, dtype_to_json(dtype)] for name, dtype in data["schema"].items()],
        "reading": data["reading"],
        "reference": encode(data["reference"]),
    }
    learned = encode(data["learned"])
    sections["item_counts"] = count_items(sections | {"learned": learned})
    section_lines = [f' "{key}": {_format_json(value)},' for key, value in sections.items()]
    step_lines = ",\n".join(f"  {_format_json(entry)}" for entry in learned)
    return "\n".join(["{", *section_lines, ' "learned": [', step_lines, " ]", "}", ""])


def parse_fitted_file(text: str, name: str) -> FittedData:
    """Validate, migrate and decode `text`. `name` identifies the file in errors."""
    with translate_damage_errors(text, name):
        document = json.loads(text)
        version = document["format_version"]
        if version <= FORMAT_VERSION:
            if version > 1:
                validate_item_counts(document)
            migrate_document(document)
            return _decode_document(document)
    raise UsageError(
        t"{name} has format version {version}, and this fastprep reads up to {FORMAT_VERSION}. "
        t"Upgrade fastprep.",
        code="unsupported_format_version",
    )


@contextmanager
def translate_damage_errors(text: str, name: str) -> Iterator[None]:
    """Raise any error that a malformed `text` causes in the block as a `UsageError`."""
    try:
        yield
    except _DAMAGE_ERRORS as error:
        if re.search(r'(?m)(^|[{,])\s*"?steps"?\s*:', text) and '"format_version"' not in text:
            raise UsageError(
                t"{name} is a recipe, not a fitted file. Use `Recipe.load` or --recipe, or make "
                t"a fitted file from it with `fit`.",
                code="recipe_as_fitted_file",
            ) from None
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        cause = cause.partition("\n")[0]
        cause += "" if cause.endswith((".", "?")) else "."
        raise UsageError(
            t"{name} is damaged, or is not a fitted file: {cause} "
            t"Restore it, or fit the recipe again.",
            code="damaged_fitted_file",
        ) from error


def _decode_document(document: JsonObject) -> FittedData:
    recipe, learned = decode(document["recipe"]), decode(document["learned"])
    for number, (step, entry) in enumerate(zip(recipe["steps"], learned, strict=True), 1):
        [(key, options)] = step.items()
        validate_state(number, StoredStep(key, options, entry["columns"], entry["state"]))
    schema = {name: dtype_from_json(dtype) for name, dtype in document["schema"]}
    for name in schema:
        if name not in document["reading"]["columns"]:
            raise ValueError(f"it does not say how to read {name!r}")
    return FittedData(
        recipe=recipe,
        schema=schema,
        reading=document["reading"],
        learned=learned,
        reference=decode(document["reference"]),
    )


def _format_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
