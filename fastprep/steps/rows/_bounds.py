"""Learns the lower and upper outlier bounds of a column, overall or per group."""

import sys
from typing import Any

import polars as pl

from fastprep.core.expressions import lookup_values
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats import KEY, Moments, Quantiles, StatCoroutine, gather_coroutines

# The MAD of a normal distribution, in standard deviations.
_NORMAL_MAD = 0.6744897501960817


@frozen_dataclass
class BoundsEstimator:
    """Learns bounds by `method`. `with_median` also learns the median, as a replacement value."""

    method: str
    threshold: Any
    with_median: bool

    def learn(self, value: pl.Expr, by: pl.Expr | None) -> StatCoroutine[dict[str, Any]]:
        """Return `low` and `high`, which are None for zero spread, and `centre`.

        `centre` is the median if one was computed, and otherwise the mean. With `by`, `groups` is
        a frame of the same three values per group.
        """
        if by is None:
            return (yield from self._learn_overall(value))
        overall, groups = yield from gather_coroutines(
            self._learn_overall(value), self._learn_per_group(value, by)
        )
        return overall | {"groups": groups}

    def _learn_overall(self, value: pl.Expr) -> StatCoroutine[dict[str, Any]]:
        moments, quantiles = yield self._request_statistics(value, None)
        center = quantiles[0] if quantiles else moments.mean
        if center is None:
            return {"low": None, "high": None, "centre": None}
        if self.method == "zscore":
            start, end, spread = moments.mean, moments.mean, moments.std
        elif self.method == "mad":
            [mad] = yield Quantiles((value - center).abs(), [0.5])
            start, end, spread = center, center, mad / _NORMAL_MAD
        else:
            start, end = quantiles[-2:]
            spread = end - start
        low, high = self._compute_bounds(start, end, spread) if spread > 0 else (None, None)
        return {"low": low, "high": high, "centre": center}

    def _learn_per_group(self, value: pl.Expr, by: pl.Expr) -> StatCoroutine[pl.DataFrame]:
        moments, quantiles = yield self._request_statistics(value, by)
        center = moments["mean"] if quantiles is None else quantiles["q0"]
        keys = (moments if quantiles is None else quantiles)[KEY]
        if self.method == "zscore":
            start, end, spread = moments["mean"], moments["mean"], moments["std"]
        elif self.method == "mad":
            mads = yield Quantiles((value - lookup_values(by, keys, center)).abs(), [0.5], by)
            start, end, spread = center, center, mads["q0"] / _NORMAL_MAD
        else:
            start, end = quantiles.get_columns()[-2:]
            spread = end - start
        low, high = (
            bound.set(spread <= 0, None) for bound in self._compute_bounds(start, end, spread)
        )
        return pl.DataFrame({KEY: keys, "low": low, "high": high, "centre": center})

    def _request_statistics(self, value: pl.Expr, by: pl.Expr | None) -> list[Any]:
        probabilities = [0.5] if self.with_median or self.method == "mad" else []
        probabilities += {"iqr": [0.25, 0.75], "quantile": self.threshold}.get(self.method, [])
        moments = Moments(value, by) if self.method == "zscore" else None
        return [moments, Quantiles(value, probabilities, by) if probabilities else None]

    def _compute_bounds(self, start: Any, end: Any, spread: Any) -> tuple[Any, Any]:
        margin = 0 if self.method == "quantile" else self.threshold * spread
        return start - margin, end + margin


def get_rounding_tolerance(low: Any, high: Any) -> Any:
    """Return the rounding error of the bounds. A value within it of a bound is not an outlier."""
    return 16 * sys.float_info.epsilon * (abs(low) + abs(high)) + 1e-13 * (high - low)
