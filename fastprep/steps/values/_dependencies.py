"""Discovers approximate functional dependencies, in which one column determines another."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.names import col

_MAX_DETERMINANT_COUNT = 3
_MAX_SCREENED_PAIR_COUNT = 1000
_MIN_REPEAT_COUNT = 10
_MIN_REPEATED_FRACTION = 0.05
"""This bounds a determinant's distinct values, and so the memory for its exact counts."""
_MIN_AGREEMENT = 0.7
_MIN_COVERAGE = 0.8
_MIN_STRENGTH = 0.9
_MIN_MINORITY_ROW_COUNT = 5
_MIN_EXCEPTION_ROW_COUNT = 3
_MIN_EXCEPTION_FRACTION = 0.6
_NULL_CODE = 0


@frozen_dataclass
class Dependency:
    """Rows with an equal `determinant` nearly always have an equal `dependent`."""

    determinant: str
    dependent: str
    exceptions: Mapping[str, list[str]]
    """By column, the values whose rows disagree systematically, and so are not errors."""

    def build_key(self) -> pl.Expr:
        """Return the determinant as a string, or null in the rows of `exceptions`."""
        key = to_text(self.determinant)
        for name, values in self.exceptions.items():
            key = pl.when(~to_text(name).is_in(values).fill_null(False)).then(key)
        return key


def to_text(name: str) -> pl.Expr:
    return col(name).cast(pl.String)


def discover_dependencies(sample: pl.DataFrame, dependents: Sequence[str]) -> list[Dependency]:
    """Return the best dependencies of each of `dependents` on the string columns of `sample`."""
    if not dependents or sample.width < 2:
        return []
    ranks = sample.select(pl.all().rank("dense").fill_null(_NULL_CODE).cast(pl.Int64))
    codes = {series.name: series.to_numpy() for series in ranks}
    dependent_codes = np.stack([codes[name] for name in dependents], axis=1)
    scored: dict[str, list[tuple[float, str]]] = {name: [] for name in dependents}
    for determinant, keys in codes.items():
        for index in _screen_dependents(keys, dependent_codes):
            name = dependents[index]
            if name != determinant and (score := _score_dependency(keys, codes[name])):
                scored[name].append((-score, determinant))
    return [
        Dependency(determinant, name, _find_exceptions(sample, codes, determinant, name))
        for name, candidates in scored.items()
        for _, determinant in sorted(candidates)[:_MAX_DETERMINANT_COUNT]
    ]


def _screen_dependents(keys: np.ndarray, dependent_codes: np.ndarray) -> list[int]:
    """Return the indices of the columns that mostly agree in pairs of rows with equal `keys`."""
    order = np.argsort(keys, kind="stable")
    sorted_keys = keys[order]
    starts = np.flatnonzero((sorted_keys[1:] == sorted_keys[:-1]) & (sorted_keys[1:] != _NULL_CODE))
    if len(starts) < max(_MIN_REPEAT_COUNT, _MIN_REPEATED_FRACTION * len(keys)):
        return []
    starts = starts[:: len(starts) // _MAX_SCREENED_PAIR_COUNT + 1]
    first, second = dependent_codes[order[starts]], dependent_codes[order[starts + 1]]
    is_complete = (first != _NULL_CODE) & (second != _NULL_CODE)
    agreement_counts = (is_complete & (first == second)).sum(axis=0)
    indices = np.flatnonzero(agreement_counts > _MIN_AGREEMENT * is_complete.sum(axis=0))
    return [int(index) for index in indices]


def _count_pairs(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the key, value and count of each distinct pair of non-null codes."""
    is_complete = (keys != _NULL_CODE) & (values != _NULL_CODE)
    base = values.max() + 1
    pairs, counts = np.unique((keys * base + values)[is_complete], return_counts=True)
    return pairs // base, pairs % base, counts


def _score_dependency(keys: np.ndarray, values: np.ndarray) -> float:
    """Return a positive score, higher for a more useful dependency, or 0 if there is none.

    The strength is 1 - P(values differ | equal keys) / P(values differ). It counts only values
    that are the majority of some group, so that typos do not lower it.
    """
    pair_keys, pair_values, counts = _count_pairs(keys, values)
    sizes = np.bincount(pair_keys, counts)[pair_keys]
    is_majority = (counts >= 2) & (2 * counts > sizes)
    is_valid = np.isin(pair_values, pair_values[is_majority]) & (sizes >= 2)
    if counts[is_valid].sum() < _MIN_COVERAGE * counts[sizes >= 2].sum():
        return 0
    majority_row_count = counts[is_majority].sum()
    pair_keys, pair_values, counts = pair_keys[is_valid], pair_values[is_valid], counts[is_valid]
    totals = np.bincount(pair_values, counts)
    if totals.sum() - totals.max(initial=0) < _MIN_MINORITY_ROW_COUNT:
        return 0
    sizes = np.bincount(pair_keys, counts)[pair_keys]
    disagreement = (counts * (sizes - counts) / np.maximum(sizes - 1, 1)).sum() / counts.sum()
    strength = 1 - disagreement / (1 - ((totals / totals.sum()) ** 2).sum())
    return float(strength**4 * majority_row_count) if strength >= _MIN_STRENGTH else 0


def _find_exceptions(
    sample: pl.DataFrame, codes: Mapping[str, np.ndarray], determinant: str, dependent: str
) -> dict[str, list[str]]:
    """Return the values of other columns whose rows mostly disagree with their group's majority.

    Data errors are random, so if most rows with one value of a third column disagree, that value
    explains the difference.
    """
    keys, values = codes[determinant], codes[dependent]
    pair_keys, pair_values, counts = _count_pairs(keys, values)
    is_majority = 2 * counts > np.bincount(pair_keys, counts)[pair_keys]
    majorities = np.full(keys.max() + 1, _NULL_CODE)
    majorities[pair_keys[is_majority]] = pair_values[is_majority]
    expected = majorities[keys]
    disagrees = (expected != _NULL_CODE) & (values != _NULL_CODE) & (values != expected)
    exceptions = {}
    for name, other in codes.items():
        if name in (determinant, dependent):
            continue
        rows = np.flatnonzero(disagrees & (other != _NULL_CODE))
        _, first_indices, row_counts = np.unique(other[rows], return_index=True, return_counts=True)
        first_rows = rows[first_indices]
        min_counts = _MIN_EXCEPTION_FRACTION * np.bincount(other)[other[first_rows]]
        is_exception = row_counts >= np.maximum(min_counts, _MIN_EXCEPTION_ROW_COUNT)
        if is_exception.any():
            exceptions[name] = sample[name].gather(first_rows[is_exception]).to_list()
            disagrees &= ~np.isin(other, other[first_rows[is_exception]])
    return exceptions
