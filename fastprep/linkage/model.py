"""The Fellegi-Sunter model, and the match weights that it gives to pairs of rows."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.linkage.comparison import Comparisons, Level
from fastprep.linkage.conflicts import ColumnKind, ConflictEffect, ConflictRules
from fastprep.linkage.encoding import MIN_CATEGORY_PROBABILITY, EncodedTable

_STRONG_DEPENDENCE = 0.5
_MAX_PRIOR_ODDS = 0.25
_MAX_CATEGORY_WEIGHT = 4
_DIGIT_LEVELS = (Level.ONE_DIGIT, Level.SIMILAR_DIGITS)
_LEVEL_NAMES = [level.name.lower() for level in Level if level != Level.MISSING]


@frozen_dataclass
class MatchModel:
    """Parameters by column. They hold no value of the training rows."""

    match_probabilities: np.ndarray
    """P(level | match), of shape (column count, level count). Usually called m."""
    non_match_probabilities: np.ndarray
    """P(level | non-match), of the same shape. Usually called u."""
    pseudo_counts: np.ndarray
    """The expected number of other entities with a value that only one pair of rows has."""
    value_counts: np.ndarray
    """The number of distinct training rows that have a value, or more if they are few."""
    dependence: np.ndarray
    """The matrix of `estimate_dependence`."""
    conflict_rules: ConflictRules
    row_count: int
    match_count: float
    """The expected number of matching pairs among `row_count` rows."""

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], names: Sequence[str]) -> Self:
        """Restore the model of `to_dict` for the columns `names`."""
        columns = [data["columns"][name] for name in names]

        def read_levels(key: str) -> np.ndarray:
            rows = [[column[key][name] for name in _LEVEL_NAMES] for column in columns]
            return np.insert(np.array(rows, np.float64), Level.MISSING, 1, axis=1)

        return cls(
            match_probabilities=read_levels("match"),
            non_match_probabilities=read_levels("non_match"),
            pseudo_counts=np.array([column["pseudo_count"] for column in columns], np.float64),
            value_counts=np.array([column["value_count"] for column in columns], np.int64),
            dependence=np.array(
                [[column["dependence"].get(name, 0.0) for name in names] for column in columns]
            ),
            conflict_rules=ConflictRules(
                kinds=np.array([ColumnKind(column["kind"]) for column in columns], object),
                effects=np.array(
                    [ConflictEffect(column["conflict"]) for column in columns], object
                ),
                joint_vetoes=np.array(
                    [[name in column["joint_vetoes"] for name in names] for column in columns]
                ),
            ),
            row_count=int(data["row_count"]),
            match_count=float(data["match_count"]),
        )

    def to_dict(self, names: Sequence[str]) -> dict[str, object]:
        """Return the model as JSON data, with its columns called `names`."""

        def name_levels(probabilities: np.ndarray) -> dict[str, float]:
            return dict(zip(_LEVEL_NAMES, probabilities[Level.EQUAL :].tolist(), strict=True))

        columns = {
            name: {
                "match": name_levels(self.match_probabilities[index]),
                "non_match": name_levels(self.non_match_probabilities[index]),
                "pseudo_count": float(self.pseudo_counts[index]),
                "value_count": int(self.value_counts[index]),
                "kind": str(self.conflict_rules.kinds[index]),
                "conflict": str(self.conflict_rules.effects[index]),
                "joint_vetoes": [
                    names[other]
                    for other in np.flatnonzero(self.conflict_rules.joint_vetoes[index])
                ],
                "dependence": {
                    names[other]: float(self.dependence[index, other])
                    for other in np.flatnonzero(self.dependence[index])
                },
            }
            for index, name in enumerate(names)
        }
        return {"columns": columns, "row_count": self.row_count, "match_count": self.match_count}

    def compute_average_weights(self) -> np.ndarray:
        """Return each column's log2(m / u) for equal and for different values."""
        ratios = self.match_probabilities / self.non_match_probabilities
        return np.log2(ratios[:, [Level.EQUAL, Level.DIFFERENT]])

    def compute_prior_weight(self, row_count: int) -> float:
        """Return the log2 odds that two random rows match, in a table of `row_count` rows."""
        # A larger table is assumed to have as many matches per row as the training table.
        pair_count = self.row_count * (max(row_count, self.row_count) - 1) / 2
        odds = self.match_count / max(pair_count - self.match_count, 1)
        return float(np.log2(min(odds, _MAX_PRIOR_ODDS)))

    def compute_evidence(self, table: EncodedTable, comparisons: Comparisons) -> np.ndarray:
        """Return the log2 likelihood ratio of each pair."""
        weights = np.empty(comparisons.levels.shape, np.float32)
        for index, column in enumerate(table.columns):
            weights[index] = self._compute_weights(index, column.value_count, comparisons)
        self._discount_dependent_columns(weights)
        # Serial numbers are close in all columns. So only one column with different digits
        # counts, and for no more than the other columns do.
        digit_weights = np.maximum(weights, 0) * np.isin(comparisons.levels, _DIGIT_LEVELS)
        weights -= digit_weights
        # Categories correlate in ways that no pair of columns shows, and identify nobody.
        is_category = self.non_match_probabilities[:, Level.EQUAL] >= MIN_CATEGORY_PROBABILITY
        category_weights = np.minimum(weights[is_category].sum(axis=0), _MAX_CATEGORY_WEIGHT)
        evidence = weights[~is_category].sum(axis=0) + category_weights
        return evidence + np.clip(evidence, 0, digit_weights.max(axis=0))

    def _compute_weights(
        self, index: int, value_count: int, comparisons: Comparisons
    ) -> np.ndarray:
        levels = comparisons.levels[index].astype(np.intp)
        match = self.match_probabilities[index].astype(np.float32)
        non_match = self.non_match_probabilities[index].astype(np.float32)
        # A table smaller than the training table says little about term frequencies, so the rows
        # that it lacks are assumed to have the value at the average rate.
        unseen_count = max(int(self.value_counts[index]) - value_count, 0)
        extra_count = float(self.pseudo_counts[index] + unseen_count * non_match[Level.EQUAL])
        other_counts = np.maximum(comparisons.value_counts[index] - 2, 0) + extra_count
        frequencies = other_counts / max(value_count + unseen_count, 1)

        # Similar values are no rarer than equal ones: "jon" resembles every "john".
        uses_frequency = np.ones(len(Level), np.float32)
        uses_frequency[[Level.MISSING, Level.DIFFERENT]] = 0
        non_match[Level.EQUAL] = 0
        chances = np.maximum(non_match[levels], frequencies * uses_frequency[levels])
        # No level is stronger evidence against a match than different values are.
        min_ratio = min(match[Level.DIFFERENT] / non_match[Level.DIFFERENT], 1)
        return np.log2(np.maximum(match[levels] / chances, min_ratio))

    def _discount_dependent_columns(self, weights: np.ndarray) -> None:
        """Limit the weaker of two dependent columns to what it adds to the stronger."""
        original = weights.copy()
        for index, other in np.argwhere(self.dependence):
            probability = self.dependence[index, other]
            precedes = np.less if index < other else np.less_equal
            is_weaker = precedes(original[index], original[other])
            limit = np.float32(-np.log2(probability))
            weights[index] = np.where(is_weaker, np.minimum(weights[index], limit), weights[index])
            if probability >= _STRONG_DEPENDENCE:
                weights[index] *= is_weaker | (original[index] >= 0)


def to_probability(weights: np.ndarray) -> np.ndarray:
    """Convert log2 odds to probabilities."""
    return 1 / (1 + np.exp2(-np.clip(weights.astype(np.float64), -200, 200)))
