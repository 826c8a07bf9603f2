"""Exact statistics that steps request, computed per partition and then merged."""

from fastprep.stats.base import (
    KEY,
    VALUE,
    Exchange,
    Fold,
    Stat,
    StatBudget,
    StatCoroutine,
    gather_coroutines,
    solve_all,
)
from fastprep.stats.counts import Counts, ValueCounts
from fastprep.stats.moments import Moments, Summary
from fastprep.stats.non_numeric import NonNumericValues
from fastprep.stats.quantiles import Quantiles, Ranked
from fastprep.stats.rows import Collect, Count, RandomRows

__all__ = [
    "KEY",
    "VALUE",
    "Collect",
    "Count",
    "Counts",
    "Exchange",
    "Fold",
    "Moments",
    "NonNumericValues",
    "Quantiles",
    "RandomRows",
    "Ranked",
    "Stat",
    "StatBudget",
    "StatCoroutine",
    "Summary",
    "ValueCounts",
    "gather_coroutines",
    "solve_all",
]
