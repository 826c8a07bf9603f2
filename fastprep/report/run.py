"""The report of a run: row counts, learned state, notices and pass times."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, override

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.state_format import StateFormat
from fastprep.errors import escape_control_characters, format_values
from fastprep.io.rejected_files import RejectedFile
from fastprep.io.skipped_lines import SkippedLine
from fastprep.report.formatting import format_count, truncate_text, withhold_notices
from fastprep.report.json_data import format_json, serialize_notices, to_json_object
from fastprep.report.state_formatting import format_state

_MAX_SUMMARY_LINES = 5


@frozen_dataclass
class StepReport:
    step: str
    """The step's label, as in the rejects' `_step` column. `read` labels the reader's rejects."""
    columns: tuple[str, ...] = ()
    learned: dict[str, Any] = field(default_factory=dict, repr=False)
    rows_dropped: int = 0
    rows_added: int = 0
    cells_changed: int = 0
    columns_added: tuple[str, ...] = ()
    columns_dropped: tuple[str, ...] = ()
    columns_renamed: int = 0
    _redacted: dict[str, Any] | None = field(default=None, repr=False)
    """Replaces `learned` in text, JSON and HTML, which also omit the values of encoded columns."""
    state_format: StateFormat = field(default_factory=StateFormat, repr=False, compare=False)

    @property
    def shown_state(self) -> dict[str, Any]:
        return self.learned if self._redacted is None else self._redacted

    def to_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "columns": list(self.columns),
            "learned": to_json_object(self.shown_state),
            "rows_dropped": int(self.rows_dropped),
            "rows_added": int(self.rows_added),
            "cells_changed": int(self.cells_changed),
            "columns_added": list(self.columns_added),
            "columns_dropped": list(self.columns_dropped),
            "columns_renamed": self.columns_renamed,
        }

    def describe_state(self) -> list[str]:
        return format_state(self.shown_state, self.state_format)

    def get_state_tables(self) -> dict[str, pl.DataFrame]:
        """Return the entries of the state that the step's `StateFormat` declares as tables."""
        return {
            key: value
            for key, value in self.shown_state.items()
            if key in self.state_format.table_keys and isinstance(value, pl.DataFrame)
        }

    def describe_column_changes(self) -> list[str]:
        names_by_verb = {"added": self.columns_added, "dropped": self.columns_dropped}
        effects = []
        for verb, names in names_by_verb.items():
            if names:
                examples = format_values(map(truncate_text, names), 3)
                effects.append(f"{format_count(len(names), 'column')} {verb} ({examples})")
        if self.columns_renamed:
            effects.append(f"{format_count(self.columns_renamed, 'column')} renamed")
        return effects


@frozen_dataclass
class PassReport:
    name: str
    seconds: float


@frozen_dataclass(repr=False)
class Report:
    """The metrics of a run, for which `rows_in + rows_added == rows_out + rows_rejected`."""

    rows_in: int
    rows_out: int
    rows_rejected: int
    rows_added: int
    source_reads: int
    bytes_spilled: int
    notices: list[str]
    steps: list[StepReport]
    passes: list[PassReport]
    lines_skipped: int = 0
    """The number of text lines that are neither header nor data. They are not in `rows_in`."""
    skipped_lines: list[SkippedLine] = field(default_factory=list)
    """The first of those lines for each reason."""
    rejected_files: list[RejectedFile] = field(default_factory=list)
    """The damaged files that `bad_files: reject` left out: `file`, `code` and `reason`."""
    files_skipped: int = 0
    """The number of input files that the output table had already loaded."""

    @classmethod
    def from_skipped_files(
        cls, files_skipped: int, rejected_files: Sequence[RejectedFile], notices: list[str]
    ) -> Report:
        """Return the report of a run that had no new file to read."""
        return cls(
            rows_in=0,
            rows_out=0,
            rows_rejected=0,
            rows_added=0,
            source_reads=0,
            bytes_spilled=0,
            notices=notices,
            steps=[],
            passes=[],
            rejected_files=list(rejected_files),
            files_skipped=files_skipped,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the report as JSON data. Long lists of learned values are truncated."""
        return vars(self) | {
            **serialize_notices(self.notices),
            "steps": [step.to_dict() for step in self.steps],
            "passes": [vars(pass_report) for pass_report in self.passes],
            "rejected_files": [vars(file) for file in self.rejected_files],
            "skipped_lines": [vars(skipped) for skipped in self.skipped_lines],
        }

    def without_samples(self) -> Report:
        """Return a copy with only the counts, as learned state and notices can contain values."""
        return replace(
            self,
            steps=[
                replace(
                    step,
                    columns=(),
                    learned={},
                    _redacted=None,
                    columns_added=(),
                    columns_dropped=(),
                )
                for step in self.steps
            ],
            notices=withhold_notices(self.notices),
            rejected_files=[replace(file, reason="") for file in self.rejected_files],
            skipped_lines=[replace(skipped, text=None) for skipped in self.skipped_lines],
        )

    def to_json(self) -> str:
        return format_json(self.to_dict())

    def summary(self, learned: bool = False) -> str:
        """Return the report as text. If `learned` is True, include each step's learned state."""
        rejected = f"{self.rows_rejected:,} rejected"
        added = f", {self.rows_added:,} added" if self.rows_added else ""
        lines = [f"{self.rows_in:,} rows in, {self.rows_out:,} out, {rejected}{added}"]
        width = max((len(step.step) for step in self.steps), default=0)
        for step in self.steps:
            counts = [
                (step.rows_dropped, "row", "dropped"),
                (step.rows_added, "row", "added"),
                (step.cells_changed, "cell", "changed"),
            ]
            effects = [
                f"{format_count(count, noun)} {verb}" for count, noun, verb in counts if count
            ]
            effects += step.describe_column_changes()
            lines.append(
                f"  {step.step:<{width}}  {', '.join(effects) or 'no row dropped, no cell changed'}"
            )
            if learned:
                lines += [f"  {'':<{width}}    {line}" for line in step.describe_state()]
        lines += self._format_skipped_lines()
        if self.files_skipped:
            lines.append(f"{format_count(self.files_skipped, 'file')} skipped: already loaded")
        lines += [f"Notice: {notice}" for notice in self.notices]
        return escape_control_characters("\n".join(lines))

    def _format_skipped_lines(self) -> list[str]:
        if not self.lines_skipped:
            return []
        lines = [f"{format_count(self.lines_skipped, 'line')} skipped"]
        empty_last = sorted(self.skipped_lines, key=lambda skipped: skipped.reason == "empty")
        for skipped in empty_last[:_MAX_SUMMARY_LINES]:
            text = f": {truncate_text(skipped.text)}" if skipped.text else ""
            file = f"{skipped.file}, " if skipped.file else ""
            lines.append(f"  {file}line {skipped.line} ({skipped.reason}){text}")
        return lines

    @override
    def __repr__(self) -> str:
        return self.summary(learned=True)
