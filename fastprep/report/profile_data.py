"""The statistics of a table's profile, which the text, HTML and plot renderers read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.names import match_column
from fastprep.report.formatting import withhold_notices
from fastprep.report.summaries import (
    ColumnProfile,
    Finding,
    RepeatedRow,
    ValueCount,
    anonymize_values,
)


@frozen_dataclass(eq=False, repr=False)
class ProfileData:
    source: str
    rows: int
    columns: Sequence[ColumnProfile]
    duplicates: int
    """The number of rows that equal an earlier row."""
    duplicate_examples: Sequence[RepeatedRow]
    correlated: Sequence[str]
    """The column names of `correlations`."""
    correlations: np.ndarray
    """Pearson's r for each pair of columns, over the rows where both are non-null."""
    target: str | None
    classes: Sequence[ValueCount]
    """The class counts of `target`. Empty if the target is continuous."""
    findings: Sequence[Finding]
    notices: Sequence[str]
    sample: pl.DataFrame | None
    """The sampled rows for scatter plots and grouped box plots."""
    timeline: tuple[str, np.ndarray] | None = None
    """The date column that the table is sorted by, and its days since 1970 in each row interval."""
    interval_row_count: int = 1
    """The number of rows in each interval of `timeline` and `ColumnProfile.envelope`."""

    def __getitem__(self, name: str) -> ColumnProfile:
        return self._columns_by_name[match_column(name, self._columns_by_name)]

    @cached_property
    def _columns_by_name(self) -> dict[str, ColumnProfile]:
        return {column.name: column for column in self.columns}

    def without_samples(self) -> Self:
        """Return a copy without sampled rows, frequent values, extremes or class labels."""
        return replace(
            self,
            columns=[column.without_samples() for column in self.columns],
            duplicate_examples=(),
            classes=anonymize_values(self.classes, "class"),
            findings=[finding.without_samples() for finding in self.findings],
            notices=withhold_notices(self.notices),
            sample=None,
            timeline=None,
        )
