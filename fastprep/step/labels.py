"""Names the steps of a recipe in reports, rejects and errors."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from fastprep.errors import ColumnTypeError, FastprepError, get_first_line
from fastprep.step.base import Step


def build_step_labels(steps: Sequence[Step]) -> list[str]:
    """Return a unique label for each step: `outliers`, then `outliers_2` for a repeated key."""
    key_counts: Counter[str] = Counter()
    labels = []
    for step in steps:
        key_counts[step.key] += 1
        occurrence = key_counts[step.key]
        labels.append(step.key if occurrence == 1 else f"{step.key}_{occurrence}")
    return labels


@contextmanager
def add_step_context(index: int, step: Step) -> Iterator[None]:
    """Prefix errors raised in the block with the step's number and key."""
    prefix = f"Step {index + 1} ({step.key}): "
    try:
        yield
    except FastprepError as error:
        error.add_prefix(prefix)
        raise
    except pl.exceptions.PolarsError as error:
        cause = get_first_line(error)
        wrapped = ColumnTypeError(
            t"{cause}. Check its options against the columns.", code="step_expression_failed"
        )
        wrapped.add_prefix(prefix)
        raise wrapped from error
