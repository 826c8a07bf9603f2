"""The result of a drift check, which compares a batch with the training data."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, override

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import escape_control_characters, format_values
from fastprep.report.document import Document
from fastprep.report.formatting import format_count, truncate_text
lazy from fastprep.report.pages import render_page


@frozen_dataclass
class DriftChange:
    column: str
    kind: str
    """`absent`, `extra`, `type`, `missing`, `unseen`, `range` or `shift`."""
    text: str
    breach: bool = False
    """Whether `amount` exceeds `limit` and the change is statistically significant."""
    amount: float | None = None
    limit: float | None = None
    examples: tuple[str, ...] = ()

    @override
    def __str__(self) -> str:
        if not self.examples:
            return self.text
        return f"{self.text}: {format_values(map(truncate_text, self.examples))}"


@frozen_dataclass
class Bar:
    """The fraction of values in one bin or category."""

    label: str
    training: float
    batch: float


@frozen_dataclass
class ColumnCheck:
    name: str
    role: str | None
    changes: Sequence[DriftChange]
    missing: tuple[float, float] | None = None
    """The fraction of missing values in the training data and in the batch."""
    distribution: Sequence[Bar] = ()

    @property
    def ok(self) -> bool:
        return not any(change.breach for change in self.changes)


@frozen_dataclass(repr=False)
class Check(Document):
    """A drift check's result. It is truthy if the batch has rows and no column has a breach."""

    source: str
    rows: int
    training_rows: int
    sampled_rows: int
    limits: dict[str, Any]
    columns: Sequence[ColumnCheck]
    recipe_name: str | None = None
    """Shown only in the page."""

    @property
    def ok(self) -> bool:
        return self.rows > 0 and not self.breaches

    @property
    def breaches(self) -> list[DriftChange]:
        return [change for column in self.columns for change in column.changes if change.breach]

    @property
    def notes(self) -> list[DriftChange]:
        """The changes that are within their limit or not statistically significant."""
        return [change for column in self.columns for change in column.changes if not change.breach]

    @property
    def failed_columns(self) -> list[str]:
        return [column.name for column in self.columns if not column.ok]

    @property
    def headline(self) -> str:
        if not self.rows:
            return "The batch has no rows"
        if self.ok:
            return f"The batch ({format_count(self.rows, 'row')}) matches the training data"
        names = format_values(map(truncate_text, self.failed_columns), 8)
        return f"The batch differs from the training data in {names}"

    def __bool__(self) -> bool:
        return self.ok

    @override
    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "failed_columns": self.failed_columns,
            "breaches": list(map(asdict, self.breaches)),
            **{key: value for key, value in asdict(self).items() if key != "recipe_name"},
        }

    @override
    def to_html(self) -> str:
        failed_first = sorted(self.columns, key=lambda column: (column.ok, not column.changes))
        return render_page("check", self.recipe_name, check=self, columns=failed_first)

    @override
    def __repr__(self) -> str:
        lines = [f"{'Passed' if self.ok else 'Failed'}. {self.headline}."]
        for label, changes in (("breach", self.breaches), ("note", self.notes)):
            for change in changes:
                lines.append(f"  {label:<6}  {truncate_text(change.column)}: {change}")
        return escape_control_characters("\n".join(lines))
