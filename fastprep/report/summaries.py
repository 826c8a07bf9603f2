"""The components of a profile: column statistics, histograms and findings."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, Literal, override

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.report.formatting import truncate_text
from fastprep.report.json_data import to_json_object
from fastprep.serialization.codec import encode
from fastprep.step import Step

type Severity = Literal["high", "medium", "low"]

MAX_PLOTTED_MAGNITUDE = 1e150
"""Plots clip larger values, which would overflow Matplotlib's arithmetic."""
MAX_DISCRETE_VALUE_COUNT = 12
"""A numeric column with at most this many distinct values is shown as value counts."""


@frozen_dataclass
class Bins:
    """A histogram. The unit is epoch days for dates, hours for times, seconds for durations."""

    edges: list[float]
    counts: list[int]
    below: int = 0
    above: int = 0


@frozen_dataclass
class ValueCount:
    value: Any
    count: int


@frozen_dataclass
class ColumnProfile:
    """A column's statistics, over its finite values. Those that do not apply are None."""

    name: str
    dtype: pl.DataType
    role: str
    """`number`, `date`, `category`, `id`, `text` or `other`."""
    missing: int
    distinct: int | None = None
    common: Sequence[ValueCount] = ()
    mean: float | None = None
    std: float | None = None
    min: Any = None
    max: Any = None
    quantiles: dict[float, Any] = field(default_factory=dict)
    infinite: int = 0
    outliers: dict[str, int] = field(default_factory=dict)
    """The number of values that `Outliers` flags, by method: `iqr` and `zscore`."""
    bounds: tuple[float, float] | None = None
    """The outlier thresholds of the `iqr` method."""
    whiskers: tuple[float, float] | None = None
    """The minimum and maximum of the values within `bounds`."""
    histogram: Bins | None = None
    envelope: np.ndarray | None = field(default=None, repr=False, compare=False)
    """The minimum and maximum in each interval of `Profile.interval_row_count` rows."""

    def without_samples(self) -> ColumnProfile:
        common = (
            anonymize_values(self.common, "value") if self.role in ("category", "number") else ()
        )
        # With few distinct values, or with identifiers, every quantile discloses a value.
        if self.role == "id" or (self.distinct or 0) <= MAX_DISCRETE_VALUE_COUNT:
            counts_only = ColumnProfile(
                self.name, self.dtype, self.role, self.missing, self.distinct
            )
            return replace(
                counts_only, common=common, outliers=self.outliers, infinite=self.infinite
            )
        return replace(
            self,
            common=() if self.histogram else common,
            quantiles={q: value for q, value in self.quantiles.items() if 0.1 < q < 0.9},
            min=None,
            max=None,
            whiskers=None,
            envelope=None,
        )

    def to_dict(self) -> dict[str, Any]:
        fields = {"type" if key == "dtype" else key: value for key, value in vars(self).items()}
        del fields["envelope"]
        nested = {
            "common": list(map(vars, self.common)),
            "histogram": self.histogram and vars(self.histogram),
        }
        return to_json_object(fields | nested)


@frozen_dataclass
class Finding:
    """A data quality problem, with its evidence and the step that fixes it."""

    kind: str
    severity: Severity
    columns: tuple[str, ...]
    text: str
    """The description. It contains no table value except null tokens and sentinels."""
    step: Step | None = None
    judgement: bool = False
    """Whether `step` may be wrong for this table, and so needs review."""
    examples: tuple[str, ...] = ()
    remedy: str = ""
    """`step` as Python source, or a description of the fix if there is no step."""

    def __post_init__(self) -> None:
        if self.step is not None and not self.remedy:
            object.__setattr__(self, "remedy", truncate_text(str(self.step), 200))

    @override
    def __str__(self) -> str:
        return f"{self.text}: {', '.join(self.examples)}." if self.examples else f"{self.text}."

    def without_samples(self) -> Finding:
        if not self.examples:
            return self
        remedy = self.remedy if self.step is None else f"{type(self.step).__name__}(…)"
        return replace(self, examples=(), step=None, remedy=remedy)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "step": self.step and {self.step.key: encode(self.step.get_non_default_options())}
        }


@frozen_dataclass
class RepeatedRow:
    row: int
    """The 1-based row number of the first occurrence."""
    times: int
    cells: dict[str, Any]


def anonymize_values(value_counts: Sequence[ValueCount], noun: str) -> list[ValueCount]:
    """Replace the values with `noun` and a number, such as `class 1`."""
    return [
        ValueCount(f"{noun} {number}", entry.count) for number, entry in enumerate(value_counts, 1)
    ]
