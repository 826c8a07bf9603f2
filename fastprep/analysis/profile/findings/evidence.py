"""The input of the finding detectors: a profile, its column checks and derived values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from fastprep.analysis.profile.columns import ColumnChecks
from fastprep.analysis.profile.text_checks import WORD_SENTINELS, TextChecks
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.report.formatting import format_names, format_percent
from fastprep.report.profile import Profile
from fastprep.report.summaries import ColumnProfile, ValueCount

NUMERIC_CAST_TYPES = ("int", "float")
EXAMPLE_COUNT = 5
_MOSTLY_MISSING_FRACTION = 0.5
_LOOKUP_TABLE_MIN_ID_COUNT = 4
_MIN_SHARED_SENTINEL_COLUMN_COUNT = 3
# These tokens can also be a survey answer, a name or a code.
_AMBIGUOUS_TOKENS = frozenset(["na", "none", "nil", "nan", "nat", "missing", "-", ".", "–", "—"])


@frozen_dataclass
class ProfileEvidence:
    profile: Profile
    checks: Mapping[str, ColumnChecks]
    ids: Sequence[str]
    """The identifier columns that the user declared."""
    correlations: np.ndarray
    """The correlation matrix, computed without sentinel values."""

    def iterate_checks[Checks](self, checks_type: type[Checks]) -> Iterator[tuple[str, Checks]]:
        for name, checks in self.checks.items():
            if isinstance(checks, checks_type):
                yield name, checks

    def describe_missing(self, heading: str, names: Sequence[str]) -> str:
        """Return `heading`, followed by the percentage of missing values in each of `names`."""
        if any(self.missing_counts[name] > self.profile[name].missing for name in names):
            heading += ", including sentinel values"
        fractions = {name: self.missing_counts[name] / self.profile.rows for name in names}
        return f"{heading}: {format_column_fractions(fractions)}"

    @cached_property
    def is_lookup_table(self) -> bool:
        """Whether the table holds codes and names rather than measurements."""
        id_count = sum(column.role == "id" for column in self.profile.columns)
        return id_count >= _LOOKUP_TABLE_MIN_ID_COUNT

    @cached_property
    def sentinels(self) -> dict[str, list[ValueCount]]:
        """The null tokens and numeric sentinels of each column that has any."""
        return {
            name: checks.sentinels
            for name, checks in self.checks.items()
            if checks and checks.sentinels
        }

    def needs_review(self, name: str, sentinel: object) -> bool:
        """Whether `sentinel` could be a real value of the column `name`."""
        checks = self.checks[name]
        if isinstance(sentinel, str):
            token = sentinel.strip().lower()
            if token in WORD_SENTINELS and isinstance(checks, TextChecks):
                return not (checks.quantities or checks.cast_type)
            return token in _AMBIGUOUS_TOKENS
        # One extreme number in several columns is a convention of the file, not a measurement.
        column_count = sum(
            any(entry.value == sentinel for entry in entries) for entries in self.sentinels.values()
        )
        return sentinel in (0, -1) or column_count < _MIN_SHARED_SENTINEL_COLUMN_COUNT

    @cached_property
    def missing_counts(self) -> dict[str, int]:
        """The null count of each column after the suggested `MarkMissing` and `Cast` steps."""
        counts = {column.name: column.missing for column in self.profile.columns}
        for name, sentinels in self.sentinels.items():
            counts[name] += sum(sentinel.count for sentinel in sentinels)
        for name, checks in self.iterate_checks(TextChecks):
            if checks.cast_type in NUMERIC_CAST_TYPES:
                counts[name] += checks.non_numeric.count
        return counts

    @cached_property
    def features(self) -> list[ColumnProfile]:
        """The columns other than identifiers and the target."""
        target = self.profile.target
        return [
            column
            for column in self.profile.columns
            if column.role != "id" and column.name != target
        ]

    @cached_property
    def mostly_missing_names(self) -> tuple[str, ...]:
        threshold = _MOSTLY_MISSING_FRACTION * self.profile.rows
        names = get_names(self.features)
        return tuple(name for name in names if self.missing_counts[name] > threshold)

    @cached_property
    def constant_names(self) -> tuple[str, ...]:
        if self.profile.rows <= 1:
            return ()
        names = get_names(column for column in self.features if column.distinct == 1)
        return tuple(name for name in names if name not in self.mostly_missing_names)


def get_names(columns: Iterable[ColumnProfile]) -> tuple[str, ...]:
    return tuple(column.name for column in columns)


def format_column_fractions(fractions: Mapping[str, float]) -> str:
    """Format the columns with the largest fractions, as in `'age' (12%), 'kg' (3%)`."""
    names = sorted(fractions, key=fractions.__getitem__, reverse=True)[:EXAMPLE_COUNT]
    text = ", ".join(
        f"{format_names([name])} ({format_percent(fractions[name])})" for name in names
    )
    omitted_count = len(fractions) - len(names)
    return f"{text} and {omitted_count:,} more" if omitted_count else text
