"""The number and date conventions that apply to all columns of an input."""

from fastprep.core.frozen_dataclass import frozen_dataclass


@frozen_dataclass
class ParseConventions:
    """Read options and file-level evidence that guide type inference for each column."""

    decimal: str | None = None
    """The `decimal` option."""
    thousands: str | None = None
    """The `thousands` option."""
    date_format: str | None = None
    """The `date_format` option."""
    observed_decimal: str | None = None
    """The decimal separator that other columns use unambiguously."""
    separator: str = ","
    """The field separator."""
    raw_columns: frozenset[str] = frozenset()
    """Columns that were left as text only because a step parses them."""
    separators: frozenset[str] = frozenset()
    """The field separators of all files. If they differ, so may the decimal separators."""
    has_mixed_decimals: bool = False
    """Whether some files use a decimal point and others a decimal comma."""
    pivot_year: int | None = None
    """The `pivot_year` option: the first year of the 100-year window for two-digit years."""
    source_column: str | None = None
    """The `source_column` option: a column that is about the rows, and not part of them."""

    @property
    def decimal_separator(self) -> str | None:
        """The decimal separator that `decimal` sets or `thousands` implies."""
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")

    @property
    def files_differ(self) -> bool:
        return self.has_mixed_decimals or len(self.separators) > 1
