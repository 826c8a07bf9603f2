"""Structural equality of option values, for which `==` is elementwise or too lenient."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from pydantic import BaseModel
lazy import numpy as np


def is_same_value(left: Any, right: Any) -> bool:
    """Whether two values have the same type and contents. Order matters, and NaN equals NaN.

    >>> is_same_value({"a": pl.col("x") + 1}, {"a": pl.col("x") + 1}), is_same_value(1, True)
    (True, False)
    """
    if isinstance(left, pl.Expr) and isinstance(right, pl.Expr):
        return left.meta.eq(right)
    if pl.datatypes.is_polars_dtype(left) and pl.datatypes.is_polars_dtype(right):
        return bool(left == right)
    if type(left) is not type(right):
        return False
    match left:
        case BaseModel():
            names = type(left).model_fields
            return all(is_same_value(getattr(left, name), getattr(right, name)) for name in names)
        case Mapping():
            return is_same_value(list(left.items()), list(right.items()))
        case list() | tuple():
            return len(left) == len(right) and all(map(is_same_value, left, right, strict=True))
        case pl.Series() | pl.DataFrame():
            return left.equals(right)
        case np.ndarray():
            return is_same_value(left.tolist(), right.tolist())
    return bool(left == right or (left != left and right != right))
