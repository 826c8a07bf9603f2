"""Column statistics before and after a run, for its HTML page."""

from collections.abc import Sequence

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.report.summaries import Bins, ValueCount
from fastprep.stats import Summary


@frozen_dataclass
class ColumnSnapshot:
    """The statistics of a column in a run's input or output."""

    dtype: pl.DataType
    missing_count: int
    summary: Summary | None = None
    bins: Bins | None = None
    value_counts: Sequence[ValueCount] = ()


@frozen_dataclass
class ColumnChange:
    name: str
    before: ColumnSnapshot | None
    after: ColumnSnapshot | None
    changed_count: int = 0
    """The number of changes to its values, summed over the steps."""


@frozen_dataclass
class ValueChanges:
    """The values that one step changed in one column."""

    step: str
    column: str
    count: int
    examples: Sequence[tuple[str, str | None, str | None]]
    """The row, old value and new value of the first changes."""


@frozen_dataclass
class ClusterMember:
    row: str
    is_duplicate: bool
    score: float | None
    values: Sequence[object]


@frozen_dataclass
class ClusterSamples:
    """The first clusters of near-duplicates that one step found."""

    step: str
    columns: Sequence[str]
    clusters: Sequence[Sequence[ClusterMember]]


@frozen_dataclass
class RunComparison:
    source: str
    recipe_name: str
    columns: Sequence[ColumnChange]
    total_column_count: int
    """The number of columns, including those omitted from `columns`."""
    classes: ColumnChange | None
    value_changes: Sequence[ValueChanges]
    cluster_samples: Sequence[ClusterSamples]
    rejects: pl.DataFrame | None
    """The first rejected rows of each step."""
    has_samples: bool
    failure: str | None
