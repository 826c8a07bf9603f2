"""Migrations that upgrade the JSON of an older fitted file, in place, to the current format."""

from collections.abc import Callable, Iterator
from typing import Any

type JsonObject = dict[str, Any]

FORMAT_VERSION = 2

# For each step key, the options that version 1 lacks, with the values that preserve its behavior.
_V1_STEP_OPTIONS: dict[str, JsonObject] = {
    "dedupe": {"nulls_equal": True},
}


def migrate_document(document: JsonObject) -> None:
    """Apply each migration from the document's `format_version` to `FORMAT_VERSION`."""
    for version in range(document["format_version"], FORMAT_VERSION):
        for migration in _MIGRATIONS[version]:
            migration(document)
        document["format_version"] = version + 1


def _iter_steps(document: JsonObject) -> Iterator[tuple[str, JsonObject, JsonObject]]:
    """Yield each step's key, options and `learned` entry, all still encoded by `codec`."""
    for entry, learned in zip(document["recipe"]["steps"], document["learned"], strict=True):
        [(key, options)] = entry.items()
        yield key, options, learned


def _add_v1_step_options(document: JsonObject) -> None:
    for key, options, _ in _iter_steps(document):
        options.update(_V1_STEP_OPTIONS.get(key, {}) | options)


def _keep_v1_large_integers(document: JsonObject) -> None:
    """Version 1 cast integers beyond 2**53 to float. Detect such columns by their fill value."""
    for key, options, learned in _iter_steps(document):
        if key != "impute" or options["strategy"] not in ("mean", "median"):
            continue
        state = learned["state"]
        for name, fill in state["fill"].items():
            if isinstance(fill, float) and 2**53 <= abs(fill) < 2**64:
                state["fill"][name] = int(fill)
                state.setdefault("large_integers", []).append(name)


def _pad_v1_short_lines(document: JsonObject) -> None:
    """Version 1 padded every short line, which was wrong only where values were shifted."""
    recipe = document["recipe"]
    recipe["read"] = {"short_lines": "pad_fitting"} | (recipe.get("read") or {})


# Keyed by the version that they upgrade from, and applied in order.
_MIGRATIONS: dict[int, list[Callable[[JsonObject], None]]] = {
    1: [
        _add_v1_step_options,
        _keep_v1_large_integers,
        _pad_v1_short_lines,
    ],
}
