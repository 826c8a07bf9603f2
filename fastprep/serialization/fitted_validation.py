"""Consistency checks on a fitted file, so that a damaged one fails at load and not in a run.

They run no query: a process that has only loaded a file can usually still fork.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.serialization.migrations import JsonObject

_COUNTED_SECTIONS = ("recipe", "schema", "reading", "reference")

# For each step key, the state entry that is keyed by column name.
_PER_COLUMN_ENTRIES = {
    "impute": "fill",
    "outliers": "bounds",
    "scale": "scaling",
    "power": "curves",
    "bin": "bins",
    "frequency_encode": "counts",
    "split_cells": "parts",
    **dict.fromkeys(("group_rare", "ordinal"), "levels"),
    **dict.fromkeys(("one_hot", "target_encode"), "encodings"),
}

# The name of a state entry, its value, and the expected shape; None matches any length.
type ShapeConstraint = tuple[str, Any, tuple[int | None, ...]]


@frozen_dataclass
class StoredStep:
    """The decoded entries of one step in a fitted file."""

    key: str
    options: JsonObject
    columns: Sequence[str]
    state: JsonObject


def count_items(document: JsonObject) -> dict[str, int]:
    """Count the list items and object members, at any depth, of each section and each step."""
    sections = {key: document[key] for key in _COUNTED_SECTIONS}
    sections |= {f"step {number}": step for number, step in enumerate(document["learned"], 1)}
    return {key: _count_nested_items(value) for key, value in sections.items()}


def validate_item_counts(document: JsonObject) -> None:
    """Detect lost or added items, even where the rest is consistent, as in a list of levels."""
    expected, actual = document["item_counts"], count_items(document)
    for key in actual | expected:
        if actual.get(key) != expected[key]:
            raise ValueError(
                f"{key} has {actual.get(key, 0):,} items, but {expected[key]:,} were saved"
            )


def validate_state(number: int, step: StoredStep) -> None:
    """Check that the lists and arrays in the state of step `number` agree in shape."""
    step_name = f"step {number} ({step.key})"
    for name in step.state.get(_PER_COLUMN_ENTRIES.get(step.key, ""), ()):
        if name not in step.columns:
            raise ValueError(f"{step_name} has state for {name!r}, which is not in its `columns`")
    get_constraints = _CONSTRAINTS.get(step.key)
    for name, value, expected in get_constraints(step) if get_constraints else ():
        actual = np.shape(value)
        if len(actual) != len(expected) or any(
            length not in (None, actual_length)
            for length, actual_length in zip(expected, actual, strict=True)
        ):
            raise ValueError(
                f"`{name}` of {step_name} has shape {actual}, "
                f"but {str(expected).replace('None', 'any')} is expected"
            )
        if name != "labels" and not isinstance(value, pl.DataFrame) and not _is_numeric(value):
            raise ValueError(f"`{name}` of {step_name} is not numeric")


def _is_numeric(value: npt.ArrayLike) -> bool:
    return np.asarray(value).dtype.kind in "iuf"


def _count_nested_items(value: object) -> int:
    if not isinstance(value, dict | list | tuple):
        return 0
    items = value.values() if isinstance(value, dict) else value
    return len(items) + sum(map(_count_nested_items, items))


def _get_matrix_constraints(step: StoredStep) -> Iterator[ShapeConstraint]:
    """For steps whose arrays have an entry for each input column."""
    state = step.state
    width = len(state.get("using", step.columns))
    shapes: Mapping[str, tuple[int | None, ...]] = {
        **dict.fromkeys(("mean", "scale", "order"), (width,)),
        **dict.fromkeys(("rows", "centres", "components"), (None, width)),
        **dict.fromkeys(("explained", "deviations"), (len(state.get("components", ())),)),
        "weights": (None, width, width + 1),
    }
    is_iterative = step.options.get("strategy") == "iterative"
    required = ("mean", "order", "weights") if is_iterative and width else ()
    for name, shape in shapes.items():
        if name in state or name in required:
            yield name, state[name], shape


def _get_power_constraints(step: StoredStep) -> Iterator[ShapeConstraint]:
    for curve in step.state["curves"].values():
        yield from ((name, value, ()) for name, value in curve.items())


def _get_bin_constraints(step: StoredStep) -> Iterator[ShapeConstraint]:
    for bins in step.state["bins"].values():
        yield "edges", bins["edges"], (bins["count"] + 1,)
        if "labels" in bins:
            yield "labels", bins["labels"], (bins["count"],)


def _get_target_encode_constraints(step: StoredStep) -> Iterator[ShapeConstraint]:
    for encoding in step.state["encodings"].values():
        width = len(encoding["names"])
        yield "means", encoding["means"], (len(encoding["levels"]), width)
        yield "missing", encoding["missing"], (width,)
        yield "unseen", encoding["unseen"], (width,)


# Other steps' states are checked as they are decoded and turned into ops.
_CONSTRAINTS: dict[str, Callable[[StoredStep], Iterator[ShapeConstraint]]] = {
    **dict.fromkeys(("impute", "outliers", "cluster", "pca"), _get_matrix_constraints),
    "power": _get_power_constraints,
    "bin": _get_bin_constraints,
    "target_encode": _get_target_encode_constraints,
}
