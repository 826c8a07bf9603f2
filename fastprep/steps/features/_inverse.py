"""Helpers for `invert` in steps that rewrite columns."""

from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from fastprep.core.expressions import Schema
from fastprep.ops import Op, Remove, Set


def find_output_columns(names: Iterable[str], suffix: str, present: Schema) -> dict[str, str]:
    """Map each of `names` to its output column, if that is in the schema `present`."""
    return {name: name + suffix for name in names if name + suffix in present}


def restore_columns(originals: Mapping[str, pl.Expr], suffix: str, present: Schema) -> Iterator[Op]:
    """Yield the ops that write `originals`, except those that `suffix` kept, which are exact."""
    yield Set(
        {name: values for name, values in originals.items() if not (suffix and name in present)}
    )
    if suffix:
        yield Remove([name + suffix for name in originals])
