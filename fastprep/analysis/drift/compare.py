"""Compares a batch's statistics with the drift reference, one column at a time."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from fastprep.analysis.drift.significance import (
    compute_ks_threshold,
    compute_total_variation_threshold,
    is_proportion_higher,
)
from fastprep.core.fractions import Fraction
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.options import Names, Options
from fastprep.report.check import Bar, ColumnCheck, DriftChange
from fastprep.report.formatting import format_count, format_percent, format_statistic
from fastprep.stats.arrays import from_physical

_FAMILY_WISE_ALPHA = 0.005
"""The probability of any false positive in a check. It is divided among the tests (Bonferroni)."""
_TESTS_PER_COLUMN = 4
_MAX_BAR_COUNT = 12


_Limit = Annotated[Fraction, Field(le=1)]


class DriftLimits(Options):
    max_missing: _Limit
    max_unseen: _Limit
    max_out_of_range: _Limit
    max_shift: _Limit
    max_invalid: _Limit
    ignore: Names


@frozen_dataclass
class ColumnComparison:
    """Compares the statistics of one column in the reference and in the batch."""

    name: str
    dtype: pl.DataType
    reference: Mapping[str, Any]
    reference_row_count: int
    batch: Mapping[str, Any]
    batch_row_count: int
    limits: DriftLimits
    column_count: int
    """The number of columns in the whole check."""
    is_reference_sampled: bool
    """Whether the reference describes only some of the training rows."""
    shows_values: bool
    """Whether the result may contain values of the column."""
    handles_invalid: bool = False
    """Whether `clean` rejects or nulls an invalid value of the column, instead of failing."""

    def compare(self) -> ColumnCheck:
        changes = [*self._check_type(), *self._check_missing()]
        bars: list[Bar] = []
        if self._valid_count and ("levels" in self.reference or "shapes" in self.reference):
            labels, reference_counts, batch_counts = self._align_categories()
            changes += [
                *self._check_unseen(),
                *self._check_category_shift(labels, reference_counts, batch_counts),
            ]
            bars = _build_bars(labels, reference_counts, batch_counts, _MAX_BAR_COUNT)
        elif self._valid_count and "edges" in self.reference:
            changes += [
                *self._check_range(),
                *self._check_zeros(),
                *self._check_distribution_shift(),
            ]
            bars = self._build_histogram_bars()
        missing = (
            self.reference["missing"] / max(self.reference_row_count, 1),
            self.batch["missing"] / self.batch_row_count,
        )
        return ColumnCheck(self.name, self.reference["role"], changes, missing, bars)

    @property
    def _alpha(self) -> float:
        return _FAMILY_WISE_ALPHA / (_TESTS_PER_COLUMN * self.column_count)

    @property
    def _invalid_count(self) -> int:
        return 0 if self.batch["invalid"] is None else self.batch["invalid"].total

    @property
    def _valid_count(self) -> int:
        return self.batch_row_count - self.batch["missing"] - self._invalid_count

    @property
    def _reference_valid_count(self) -> int:
        # The stored key "unfit" counts the training values that could not be parsed.
        return self.reference_row_count - self.reference["missing"] - self.reference.get("unfit", 0)

    def _build_change(
        self,
        kind: str,
        text: str,
        amount: float,
        limit: float,
        is_significant: bool,
        *examples: str,
    ) -> DriftChange:
        is_breach = amount > limit and (is_significant or limit == 0)
        visible_examples = examples if self.shows_values else ()
        return DriftChange(
            self.name, kind, text, bool(is_breach), float(amount), limit, visible_examples
        )

    def _check_type(self) -> Iterator[DriftChange]:
        if not self._invalid_count:
            return
        text = f"{format_count(self._invalid_count, 'value')} cannot be read as {self.dtype}"
        text += "" if self.batch["type"] == pl.String else f" (the column is {self.batch['type']})"
        # Invalid values at the training rate are expected: the recipe already handles them.
        reference_count = self.reference.get("unfit", 0)
        is_significant = is_proportion_higher(
            self._invalid_count,
            self.batch_row_count,
            reference_count,
            self.reference_row_count,
            self._alpha,
        )
        limit = reference_count / max(self.reference_row_count, 1)
        if self.handles_invalid:
            limit += self.limits.max_invalid
            # In a small batch, one value is above any usual limit.
            is_significant = is_significant and self._invalid_count > 1
        examples = self.batch["invalid"].values
        yield self._build_change(
            "type",
            text,
            self._invalid_count / self.batch_row_count,
            limit,
            is_significant,
            *examples,
        )

    def _check_missing(self) -> Iterator[DriftChange]:
        reference_count, batch_count, limit = (
            self.reference["missing"],
            self.batch["missing"],
            self.limits.max_missing,
        )
        expected, actual = (
            reference_count / max(self.reference_row_count, 1),
            batch_count / self.batch_row_count,
        )
        is_significant = is_proportion_higher(
            batch_count,
            self.batch_row_count,
            reference_count,
            self.reference_row_count,
            self._alpha,
        )
        if actual - expected > limit or is_significant:
            text = f"{format_percent(actual)} missing, up from {format_percent(expected)}"
            yield self._build_change("missing", text, actual - expected, limit, is_significant)

    def _check_unseen(self) -> Iterator[DriftChange]:
        if "unseen" not in self.batch or not (unseen := self.batch["unseen"]).total:
            return
        # Good-Turing estimate: the singleton count predicts the rate of unseen categories.
        singleton_count = sum(count == 1 for count in self.reference["levels"].values())
        is_significant = is_proportion_higher(
            unseen.total,
            self._valid_count,
            singleton_count,
            self._reference_valid_count,
            self._alpha,
        )
        fraction = unseen.total / self._valid_count
        reference_name = "the training sample" if self.is_reference_sampled else "training"
        noun = "category" if unseen.distinct == 1 else "categories"
        text = (
            f"{unseen.distinct:,} {noun} not seen in {reference_name}, "
            f"in {format_percent(fraction)} of values"
        )
        yield self._build_change(
            "unseen", text, fraction, self.limits.max_unseen, is_significant, *unseen.values
        )

    def _align_categories(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Return the labels of all categories, with their reference and batch counts."""
        key = "levels" if "levels" in self.reference else "shapes"
        reference, batch = self.reference[key], dict(self.batch[key].table.iter_rows())
        labels = list(reference | batch)
        reference_counts = [reference.get(label, 0) for label in labels]
        batch_counts = [batch.get(label, 0) for label in labels]
        if key == "shapes":
            labels = [label.replace("+", ", ") or "symbols only" for label in labels]
        elif self.shows_values:
            labels = list(map(repr, labels))
        else:
            labels = [f"category {number}" for number in range(1, len(labels) + 1)]
        if key == "levels" and self.batch["unseen"].total:
            labels.append("unseen categories")
            reference_counts.append(0)
            batch_counts.append(self.batch["unseen"].total)
        return labels, np.array(reference_counts), np.array(batch_counts)

    def _check_category_shift(
        self, labels: list[str], reference_counts: np.ndarray, batch_counts: np.ndarray
    ) -> Iterator[DriftChange]:
        expected, actual = (
            reference_counts / reference_counts.sum(),
            batch_counts / batch_counts.sum(),
        )
        differences = np.abs(actual - expected)
        max_index, distance = int(differences.argmax()), differences.sum() / 2
        subject = (
            f"text with {labels[max_index]}" if "shapes" in self.reference else labels[max_index]
        )
        text = (
            f"{subject} went from {format_percent(expected[max_index])} "
            f"to {format_percent(actual[max_index])} of values"
        )
        yield from self._check_shift(
            text,
            distance,
            distance
            > compute_total_variation_threshold(reference_counts, batch_counts, self._alpha),
        )

    def _check_range(self) -> Iterator[DriftChange]:
        if not (outside_count := self.batch["out_of_range"]):
            return
        # Leave-one-out estimate: the minimum and maximum are outside the other values' range.
        expected_count = 2 + self.reference["infinite"]
        is_significant = is_proportion_higher(
            outside_count,
            self._valid_count,
            expected_count,
            self._reference_valid_count,
            self._alpha,
        )
        fraction = outside_count / self._valid_count
        low, high = (
            self._format_number(self.reference["low"]),
            self._format_number(self.reference["high"]),
        )
        relation = "below" if self.reference["advances"] else "outside"
        text = f"{format_count(outside_count, 'value')} ({format_percent(fraction)}) "
        text += f"{relation} the training range"
        text += f", {low} to {high}" if self.shows_values else ""
        yield self._build_change(
            "range", text, fraction, self.limits.max_out_of_range, is_significant
        )

    def _check_zeros(self) -> Iterator[DriftChange]:
        if "zeros" in self.reference:
            expected, actual = (
                self.reference["zeros"] / self._reference_valid_count,
                self.batch["zeros"] / self._valid_count,
            )
            threshold = compute_ks_threshold(
                self._reference_valid_count, self._valid_count, self._alpha
            )
            text = f"zeros went from {format_percent(expected)} to {format_percent(actual)}"
            text += " of values"
            yield from self._check_shift(
                text, abs(actual - expected), abs(actual - expected) > threshold
            )

    def _check_distribution_shift(self) -> Iterator[DriftChange]:
        reference_counts, batch_counts = np.array(self.reference["counts"]), self.batch["counts"]
        if not batch_counts.sum():
            return
        expected, actual = (
            reference_counts.cumsum()[:-1] / reference_counts.sum(),
            batch_counts.cumsum()[:-1] / batch_counts.sum(),
        )
        # For dates and increasing columns, only a shift toward smaller values is drift.
        differences = actual - expected if self.reference["advances"] else np.abs(actual - expected)
        max_index = int(differences.argmax())
        edge = (
            self._format_number(self.reference["edges"][max_index])
            if self.shows_values
            else "one training quantile"
        )
        values = "nonzero values" if "zeros" in self.reference else "values"
        text = (
            f"{format_percent(actual[max_index])} of {values} are at most "
            f"{edge}, against {format_percent(expected[max_index])} in training"
        )
        threshold = compute_ks_threshold(reference_counts.sum(), batch_counts.sum(), self._alpha)
        yield from self._check_shift(
            text, differences[max_index], differences[max_index] > threshold
        )

    def _check_shift(
        self, text: str, distance: float, is_significant: bool
    ) -> Iterator[DriftChange]:
        if distance > self.limits.max_shift or is_significant:
            text = f"shifted by {distance:.2f}: {text}"
            yield self._build_change("shift", text, distance, self.limits.max_shift, is_significant)

    def _build_histogram_bars(self) -> list[Bar]:
        """Merge adjacent bins, so that there are about ten bars."""
        edges, step = self.reference["edges"], 2 if len(self.reference["edges"]) > 10 else 1
        last_indices = list(range(step - 1, len(edges), step))
        edge_labels = [self._format_number(edges[index]) for index in last_indices]
        labels = [
            f"up to {edge_labels[0]}",
            *(f"to {edge}" for edge in edge_labels[1:]),
            f"over {edge_labels[-1]}",
        ]
        if not self.shows_values:
            labels = [f"bin {number}" for number in range(1, len(labels) + 1)]
        starts = [0, *(index + 1 for index in last_indices)]
        reference_counts, batch_counts = (
            np.add.reduceat(statistics["counts"], starts)
            for statistics in (self.reference, self.batch)
        )
        if "zeros" in self.reference:
            labels = ["zero", *labels]
            reference_counts, batch_counts = (
                np.r_[self.reference["zeros"], reference_counts],
                np.r_[self.batch["zeros"], batch_counts],
            )
        return _build_bars(labels, reference_counts, batch_counts, len(labels))

    def _format_number(self, number: float) -> str:
        if self.dtype == pl.Time:  # The reference's rounded range can extend past midnight.
            number = min(max(number, 0), 86_399e9)
        return format_statistic(
            from_physical(int(number), self.dtype) if self.dtype.is_temporal() else number
        )


def _build_bars(
    labels: list[str], reference_counts: np.ndarray, batch_counts: np.ndarray, max_count: int
) -> list[Bar]:
    expected, actual = (
        reference_counts / max(reference_counts.sum(), 1),
        batch_counts / max(batch_counts.sum(), 1),
    )
    indices = np.sort(np.argsort(-np.maximum(expected, actual), kind="stable")[:max_count])
    return [
        Bar(labels[index], float(expected[index]), float(actual[index]))
        for index in indices
        if reference_counts[index] or batch_counts[index]
    ]
