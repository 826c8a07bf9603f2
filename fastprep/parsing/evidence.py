"""Mergeable counts of the values in a column that match each candidate format."""

from dataclasses import field, replace
from typing import NamedTuple

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.parsing.patterns import OTHER_DECIMAL_SEPARATOR

MAX_EXAMPLE_COUNT = 3
BOOL = "bool"


class ValueExample(NamedTuple):
    """A value, with its 1-based row number and its file, for use in messages."""

    row: int
    text: str
    file: str | None = None


@frozen_dataclass
class FormatMatchCount:
    """The values that match one format key: a decimal separator, a date format or `BOOL`."""

    count: int = 0
    mismatches: tuple[ValueExample, ...] = ()
    """The first values that do not match."""
    traits: frozenset[str] = frozenset()
    """Properties of at least one value: those in `traits.py`, and these.

    Numbers: `huge` (exceeds Int64), `fine` (loses digits as Float64), `overflow` (infinite as
    Float64). Dates: `nanoseconds` (finer than microseconds), `distant` (year out of their range).
    """
    variants: frozenset[str] = frozenset()
    """Numbers: the thousands separators. Dates: the time formats. Booleans: the spellings."""
    integer_digit_count: int = 0
    """The maximum number of digits before the decimal separator."""
    scale: int = 0
    """The maximum number of significant digits after the decimal separator."""
    scales: frozenset[int] = frozenset()
    """The distinct digit counts after the decimal separator, as written."""
    lengths: frozenset[int] = frozenset()
    """The distinct digit counts of the numbers that have thousands separators."""
    years: frozenset[int] = frozenset()
    """The distinct two-digit years."""
    offsets: frozenset[str] = frozenset()
    """The distinct UTC offsets, as written."""

    def __add__(self, other: FormatMatchCount) -> FormatMatchCount:
        return FormatMatchCount(
            self.count + other.count,
            (self.mismatches + other.mismatches)[:MAX_EXAMPLE_COUNT],
            self.traits | other.traits,
            self.variants | other.variants,
            max(self.integer_digit_count, other.integer_digit_count),
            max(self.scale, other.scale),
            self.scales | other.scales,
            self.lengths | other.lengths,
            self.years | other.years,
            self.offsets | other.offsets,
        )


@frozen_dataclass
class TypeEvidence:
    """The format matches of one column. Adding the evidence of two partitions merges it."""

    non_null_count: int = 0
    """The number of values that are neither empty nor a null token."""
    first_examples: tuple[ValueExample, ...] = ()
    """The first non-null values."""
    matches: dict[str, FormatMatchCount] = field(default_factory=dict)
    currencies: frozenset[str] = frozenset()
    null_token_count: int = 0

    def get_matches(self, format_key: str) -> FormatMatchCount:
        return self.matches.get(format_key) or FormatMatchCount(mismatches=self.first_examples)

    def count_matches(self, format_key: str) -> int:
        return self.matches[format_key].count if format_key in self.matches else 0

    def __add__(self, other: TypeEvidence) -> TypeEvidence:
        return TypeEvidence(
            self.non_null_count + other.non_null_count,
            (self.first_examples + other.first_examples)[:MAX_EXAMPLE_COUNT],
            {
                key: self.get_matches(key) + other.get_matches(key)
                for key in self.matches | other.matches
            },
            self.currencies | other.currencies,
            self.null_token_count + other.null_token_count,
        )

    def with_location(self, file: str | None, row_offset: int) -> TypeEvidence:
        def relocate_examples(examples: tuple[ValueExample, ...]) -> tuple[ValueExample, ...]:
            return tuple(
                ValueExample(example.row + row_offset, example.text, file) for example in examples
            )

        matches_by_format = {
            key: replace(matches, mismatches=relocate_examples(matches.mismatches))
            for key, matches in self.matches.items()
        }
        return replace(
            self, first_examples=relocate_examples(self.first_examples), matches=matches_by_format
        )

    def swap_separators(self) -> TypeEvidence:
        """Return the evidence that the values would give with points and commas exchanged."""
        matches_by_format = {
            key: matches
            for key, matches in self.matches.items()
            if key not in OTHER_DECIMAL_SEPARATOR
        }
        for separator, other_separator in OTHER_DECIMAL_SEPARATOR.items():
            if matches := self.matches.get(separator):
                marks = frozenset(
                    OTHER_DECIMAL_SEPARATOR.get(thousands, thousands)
                    for thousands in matches.variants
                )
                matches_by_format[other_separator] = replace(matches, variants=marks)
        return replace(self, matches=matches_by_format)
