"""Maximum likelihood estimation of the Box-Cox or Yeo-Johnson power (lambda).

Both transforms are `expm1(rate * t) / rate` of a logarithm `t`. Centering `t` on its mean changes
the result only by a scale and a shift, and avoids cancellation at any power. The negative
log-likelihood is convex, so Newton's method converges in a few passes from a sample's estimate.
"""

import math
import operator
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import override

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.arrays import to_finite_array
from fastprep.stats.base import VALUE, Fold, Stat, StatBudget, StatCoroutine

_SAMPLE_SIZE = 1 << 15
_BLOCK_SIZE = 1 << 14
_MAX_EXPONENT = 336.87  # SciPy's bound: the square of exp() of this is still a finite float.
_MAX_ITERATIONS = 100


@frozen_dataclass
class PowerTransform:
    """A power transform of logarithms centered on `origin`, standardized by `mean` and `std`."""

    box_cox: bool
    power: float = 1.0
    origin: float = 0.0
    mean: float = 0.0
    std: float = 1.0

    def compute_logs(self, values: np.ndarray) -> np.ndarray:
        return np.log(values) if self.box_cox else np.copysign(np.log1p(np.abs(values)), values)

    def forward(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            logs = self.compute_logs(values)
            result = _apply_power(logs - self.origin, self._get_rate(self.origin < 0))
            if len(opposite := self._find_opposite_sign(logs)):
                at_zero, factor = self._evaluate_at_zero()
                result[opposite] = at_zero + factor * _apply_power(
                    logs[opposite], self._get_rate(self.origin >= 0)
                )
            result -= self.mean
            result /= self.std
        np.copyto(result, values, where=np.isinf(values))
        return result

    def backward(self, values: np.ndarray) -> np.ndarray:
        """Invert the transform. A value outside its range gives NaN."""
        with np.errstate(all="ignore"):
            transformed = values * self.std + self.mean
            logs = _invert_power(transformed, self._get_rate(self.origin < 0)) + self.origin
            at_zero, factor = self._evaluate_at_zero()
            if len(opposite := self._find_opposite_sign(transformed - at_zero)):
                logs[opposite] = _invert_power(
                    (transformed[opposite] - at_zero) / factor, self._get_rate(self.origin >= 0)
                )
            result = np.exp(logs) if self.box_cox else np.copysign(np.expm1(np.abs(logs)), logs)
        return np.where(np.isinf(values), values, result)

    def compute_sums(self, logs: np.ndarray) -> np.ndarray:
        """Sum the transform, its first two derivatives by `power`, and their products."""
        total = np.zeros(7)
        for start in range(0, len(logs), _BLOCK_SIZE):
            block = logs[start : start + _BLOCK_SIZE]
            if self.origin or self.box_cox:
                total += _sum_derivatives(block - self.origin, self._get_rate(self.origin < 0))
            else:
                total += _sum_derivatives(block[block >= 0], self.power)
                total += _sum_derivatives(block[block < 0], self.power - 2)
        return total

    def _get_rate(self, is_negative: bool) -> float:
        return self.power - 2 if is_negative and not self.box_cox else self.power

    def _find_opposite_sign(self, signed: np.ndarray) -> np.ndarray:
        """Return the indices across zero from `origin`, where Yeo-Johnson has another rate."""
        if self.box_cox:
            return np.empty(0, int)
        return np.flatnonzero(signed > 0 if self.origin < 0 else signed < 0)

    def _evaluate_at_zero(self) -> tuple[float, float]:
        rate = self._get_rate(self.origin < 0)
        return _apply_power(np.array([-self.origin]), rate)[0], np.exp(-rate * self.origin)


@frozen_dataclass(eq=False)
class _LogSummary:
    count: int
    total: float
    low: float
    high: float
    sample: list[np.ndarray]

    def __add__(self, other: _LogSummary) -> _LogSummary:
        return _LogSummary(
            self.count + other.count,
            self.total + other.total,
            min(self.low, other.low),
            max(self.high, other.high),
            self.sample + other.sample,
        )


@frozen_dataclass(eq=False)
class BestPower(Stat):
    """The fitted `PowerTransform` of the finite values, or None if there are none.

    Box-Cox uses only the positive values. `std` is 0 if the values are all equal.
    """

    name = "best_power"

    value: pl.Expr
    box_cox: bool

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[PowerTransform | None]:
        transform, inputs = PowerTransform(self.box_cox), {VALUE: self.value}
        stride = max(1, budget.row_count // _SAMPLE_SIZE)
        logs = yield Fold(inputs, partial(_summarize_logs, transform, stride), operator.add)
        if not logs.count:
            return None
        if logs.low == logs.high:
            return replace(transform, origin=logs.low, std=0.0)
        mean = logs.total / logs.count
        has_single_rate = self.box_cox or logs.low >= 0 or logs.high < 0
        transform = replace(transform, origin=mean if has_single_rate else 0.0)
        bounds, sample = self._compute_bounds(logs), np.concatenate(logs.sample)
        if np.ptp(sample):
            trial = _run_newton(transform, len(sample), sample.mean(), logs, bounds)
            transform = _solve_in_memory(sample, trial)
            if stride == 1:
                return transform
        search = _run_newton(transform, logs.count, mean, logs, bounds)
        transform = next(search)
        while True:
            sums = yield Fold(inputs, partial(_sum_partition, transform), operator.add)
            try:
                transform = search.send(sums)
            except StopIteration as stop:
                return stop.value

    def _compute_bounds(self, logs: _LogSummary) -> tuple[float, float]:
        """Return the range of powers that transform 20 times the maximum without overflow."""
        largest = max(-logs.low, logs.high)
        if self.box_cox or largest > 700:
            max_log = largest + math.log(20)
        else:
            max_log = math.log1p(20 * math.expm1(largest))
        max_power = _MAX_EXPONENT / max_log
        if self.box_cox or logs.low >= 0:
            return -max_power, max_power
        return (
            (2 - max_power, 2 + max_power)
            if logs.high < 0
            else (min(2 - max_power, 1), max(max_power, 1))
        )


type _NewtonSearch = Generator[PowerTransform, np.ndarray, PowerTransform]


def _run_newton(
    transform: PowerTransform,
    count: int,
    mean_log: float,
    logs: _LogSummary,
    bounds: tuple[float, float],
) -> _NewtonSearch:
    """Yield transforms and receive their sums. Bisect where a step would leave the bracket."""
    (low, high), untried = bounds, set(bounds)
    power, tolerance = min(max(transform.power, low), high), 3e-6 / (logs.high - logs.low)
    for _ in range(_MAX_ITERATIONS):
        transform = replace(transform, power=power)
        mean, first, second, square, value_times_first, first_square, value_times_second = (
            yield transform
        ) / count
        with np.errstate(all="ignore"):
            variance = square - mean * mean
            log_std_slope = (value_times_first - mean * first) / variance
            slope = log_std_slope - (mean_log - transform.origin)
            curvature = (
                first_square - first * first + value_times_second - mean * second
            ) / variance
            step = -slope / max(curvature - 2 * log_std_slope * log_std_slope, 1e-300)
        untried.discard(power)
        low, high = (low, power) if slope > 0 else (power, high)
        if abs(step) < tolerance or high - low < tolerance / 1e4:
            step = min(max(step, low - power), high - power)
            break
        power = min(max(power + step, low), high)
        if not (low < power < high or power in untried):
            power = (low + high) / 2
    else:
        step = 0.0
    step = float(np.nan_to_num(step))
    std = math.sqrt(max(variance, 0)) * (1 + float(np.nan_to_num(log_std_slope)) * step)
    return replace(
        transform, power=float(transform.power + step), mean=float(mean + first * step), std=std
    )


def _solve_in_memory(logs: np.ndarray, search: _NewtonSearch) -> PowerTransform:
    transform = next(search)
    while True:
        try:
            transform = search.send(transform.compute_sums(logs))
        except StopIteration as stop:
            return stop.value


def _compute_partition_logs(transform: PowerTransform, columns: dict[str, pl.Series]) -> np.ndarray:
    values = to_finite_array(columns[VALUE])
    return transform.compute_logs(values[values > 0] if transform.box_cox else values)


def _summarize_logs(
    transform: PowerTransform, stride: int, columns: dict[str, pl.Series]
) -> _LogSummary:
    logs = _compute_partition_logs(transform, columns)
    low, high = float(logs.min(initial=np.inf)), float(logs.max(initial=-np.inf))
    return _LogSummary(len(logs), float(logs.sum()), low, high, [logs[::stride].copy()])


def _sum_partition(transform: PowerTransform, columns: dict[str, pl.Series]) -> np.ndarray:
    return transform.compute_sums(_compute_partition_logs(transform, columns))


def _apply_power(logs: np.ndarray, rate: float) -> np.ndarray:
    return np.expm1(rate * logs) / rate if rate else logs.copy()


def _invert_power(transformed: np.ndarray, rate: float) -> np.ndarray:
    return np.log1p(rate * transformed) / rate if rate else transformed.copy()


def _sum_derivatives(logs: np.ndarray, rate: float) -> np.ndarray:
    value = _apply_power(logs, rate)
    # Use a Taylor series where the closed forms would lose precision to cancellation.
    if abs(rate) * np.abs(logs).max(initial=0.0) < 1e-3:
        z, squares = rate * logs, logs * logs
        first = squares * (1 / 2 + z * (1 / 3 + z * (1 / 8 + z / 30)))
        second = squares * logs * (1 / 3 + z / 4)
    else:
        slope = logs * (value * rate + 1)
        first = (slope - value) / rate
        second = (logs * slope - 2 * first) / rate
    pairs = (value, value), (value, first), (first, first), (value, second)
    products = [np.einsum("i,i", *pair) for pair in pairs]
    return np.array([value.sum(), first.sum(), second.sum(), *products])
