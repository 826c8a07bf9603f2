"""Counts the classes of a column, and maps each row to its class index."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from fastprep.core.expressions import Schema, build_group_key, lookup_values
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError, UsageError, format_values
from fastprep.stats import Count, Counts, StatCoroutine, ValueCounts
from fastprep.steps._common.literals import to_column_value

_DEFAULT_MAX_CLASS_COUNT = 1000
_HIGH_CARDINALITY_THRESHOLD = 20

MaxClasses = Annotated[
    int | None,
    Field(
        ge=1, description="Treat up to this many distinct values as classes, even continuous ones."
    ),
]


@frozen_dataclass(eq=False)
class Classes:
    """Classes in descending size. Unlabeled rows, if allowed, form the last class."""

    name: str
    labels: pl.Series
    sizes: np.ndarray
    class_index: pl.Expr
    """Each row's index into `labels` and `sizes`."""

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def minority_index(self) -> int:
        return int(self.sizes.argmin())

    def format_labels(self, indices: Any) -> str:
        """Return text such as `class 'a'` or `classes 'a', 'b'`."""
        labels = self.labels.gather(np.atleast_1d(indices)).to_list()
        printable = [
            label if label is None or isinstance(label, str | int | float) else _format_label(label)
            for label in labels
        ]
        return f"{'class' if len(printable) == 1 else 'classes'} {format_values(printable)}"

    def to_records(self, **columns: np.ndarray) -> list[dict[str, Any]]:
        """Return one record per class, for the report."""
        return pl.DataFrame({"class": self.labels, **columns}).to_dicts()

    def index_by_class(self, values: Mapping[Any, Any], option: str) -> dict[int, Any]:
        """Return `values`, the value of `option`, keyed by class index instead of by label."""
        indices = {label: index for index, label in enumerate(self.labels)}
        values_by_index = {}
        for label, value in values.items():
            typed_label = to_column_value(label, self.labels.dtype)
            if (
                typed_label not in indices
                and self.labels.dtype == pl.Float32
                and typed_label is not None
            ):
                typed_label = float(np.float32(typed_label))
            if typed_label not in indices:
                raise UsageError(
                    t"`{option}` names the class {label!r}, but {self.name} has only the "
                    t"{self.format_labels(np.arange(len(self)))}. Correct or remove it.",
                    code="unknown_class",
                )
            values_by_index[indices[typed_label]] = value
        return values_by_index


def count_classes(
    names: Sequence[str], schema: Schema, max_classes: int | None, *, allow_unlabeled: bool = False
) -> StatCoroutine[Classes]:
    """Count the classes of the columns `names`. With no names, all rows form one class."""
    if (key := build_group_key(names, schema)) is None:
        row_count = yield Count()
        constant_index = pl.repeat(0, pl.len(), dtype=pl.UInt32)
        return Classes("the table", pl.Series([None]), np.array([row_count]), constant_index)
    name = f"{'columns' if len(names) > 1 else 'column'} {format_values(names)}"
    value_counts, row_count = yield (
        Counts(key, top=max_classes or _DEFAULT_MAX_CLASS_COUNT),
        Count(),
    )
    labels, sizes = value_counts.values, value_counts.counts.to_numpy()
    if value_counts.distinct > len(labels) or (
        max_classes is None and _looks_continuous(value_counts)
    ):
        raise DataError(
            t"The values of {name} do not look like classes: there are {value_counts.distinct:,} "
            t"distinct ones in {row_count:,} rows. Bin them first or, if they are classes, "
            t"set `max_classes` to {value_counts.distinct}.",
            code="too_many_classes",
        )
    class_index = _build_class_index(key, labels, is_fully_labeled=row_count == value_counts.total)
    if unlabeled_count := row_count - value_counts.total:
        if not allow_unlabeled:
            raise DataError(
                t"The label in {name} is missing in {unlabeled_count:,} of {row_count:,} rows. "
                t"Put DropMissing({names[0]!r}) before this step.",
                code="missing_labels",
            )
        labels, sizes = pl.concat([labels, labels.clear(1)]), np.append(sizes, unlabeled_count)
    return Classes(name, labels, sizes, class_index)


def _looks_continuous(value_counts: ValueCounts) -> bool:
    labels = value_counts.values
    has_many_values, is_mostly_distinct = (
        value_counts.distinct > _HIGH_CARDINALITY_THRESHOLD,
        2 * value_counts.distinct > value_counts.total,
    )
    can_be_fractional = labels.dtype.is_float() or labels.dtype.is_decimal()
    if can_be_fractional and (labels.cast(pl.Float64) % 1 != 0).any():
        return has_many_values or (is_mostly_distinct and value_counts.distinct > 2)
    return has_many_values and is_mostly_distinct


def _build_class_index(key: pl.Expr, labels: pl.Series, is_fully_labeled: bool) -> pl.Expr:
    if is_fully_labeled and len(labels) == 2 and not labels.dtype.is_nested():
        is_second = key == pl.lit(labels[1:]).first()
        return pl.when(is_second).then(pl.lit(1, pl.UInt32)).otherwise(0)  # Faster than a cast.
    return lookup_values(
        key, labels, pl.int_range(len(labels), dtype=pl.UInt32, eager=True), len(labels)
    )


def _format_label(label: Any) -> str:
    return ", ".join(map(str, label.values())) if isinstance(label, dict) else str(label)
