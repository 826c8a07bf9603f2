"""Converts report values to JSON data and text."""

import json
import math
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fastprep.messages import to_json_record

type JsonValue = str | int | float | list[JsonValue] | dict[str, JsonValue] | None

_MAX_ITEM_COUNT = 100


def to_json_value(value: object) -> JsonValue:
    """Convert `value` recursively. Lists and tables are truncated to 100 items."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return to_json_object(value)
    if isinstance(value, list | tuple | np.ndarray | pl.Series | pl.DataFrame):
        head = value[:_MAX_ITEM_COUNT]
        items = list(
            map(to_json_value, head.to_dicts() if isinstance(head, pl.DataFrame) else head)
        )
        omitted_count = len(value) - len(items)
        return [*items, f"and {omitted_count:,} more"] if omitted_count else items
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def to_json_object[Key](mapping: Mapping[Key, object]) -> dict[str, JsonValue]:
    return {str(key): to_json_value(value) for key, value in mapping.items()}


def serialize_notices(notices: Sequence[str]) -> dict[str, object]:
    """Return a report's `notices` strings, and the code and fields of each in `notice_details`."""
    return {
        "notices": list(map(str, notices)),
        "notice_details": list(map(to_json_record, notices)),
    }


def format_json(data: object) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
