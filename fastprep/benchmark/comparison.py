"""Compares a job's time, peak memory and output with a baseline, using confidence intervals.

Background load only adds time, so each process is represented by its fastest run. The runs of one
process are correlated, so the statistical sample is the processes and not the runs.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Literal

from fastprep.benchmark.baseline import Baseline, JobOutcome, ProcessTimings
from fastprep.benchmark.digest import are_digests_comparable, is_equal_within_round_off
from fastprep.core.frozen_dataclass import frozen_dataclass

type Verdict = Literal["within tolerance", "regressed", "can't tell"]
type OutputStatus = Literal["same", "same but for round-off", "changed"]

# Standard deviations and margins are on a log scale, so 0.025 is about 2.5%.
_Z_SCORE = 2.0
_MIN_STD = 0.025
"""A lower bound on the standard deviation between processes, which a few can underestimate."""
_SINGLE_PROCESS_STD = 0.036
_SINGLE_RUN_STD = 0.15
"""Assumed for a single process with fewer than `_MIN_RUN_COUNT` runs."""
_CALIBRATION_ERROR = 0.3
"""The uncertainty of the calibration's correction, as a fraction of that correction."""
_MAX_CALIBRATION_CHANGE = 1.15
"""A larger factor indicates background load, which can delay the job and calibration unequally."""
_MIN_CALIBRATED_SECONDS = 0.2
"""A shorter job is mostly single-threaded overhead, and may not scale with the calibration."""
_MIN_RUN_COUNT = 3
"""With fewer runs per process, one delayed calibration can determine the result."""
_OTHER_MACHINE_MARGIN = 0.25
_MEMORY_MARGIN_BYTES = 24 << 20
"""Peak memory varies with which partitions are in flight at the same time."""


@frozen_dataclass
class RatioEstimate:
    """The current measurement divided by the baseline's, with its confidence interval."""

    ratio: float
    low: float
    high: float
    tolerance: float

    @property
    def verdict(self) -> Verdict:
        if self.low > 1 + self.tolerance:
            return "regressed"
        return "within tolerance" if self.high <= 1 + self.tolerance else "can't tell"


@frozen_dataclass
class BaselineComparison:
    time: RatioEstimate
    memory: RatioEstimate
    machine_slowdown: float
    """The current calibration time divided by the baseline's."""
    passes: dict[str, tuple[float | None, float | None]]
    """Each pass's seconds: the baseline's times `machine_slowdown`, and the current ones.

    The pass with the largest increase is first.
    """
    result: OutputStatus
    changed_columns: list[str]
    differences: list[str]
    """Descriptions of other differences, such as in library versions and row counts."""

    @property
    def verdict(self) -> Verdict:
        verdicts = self.time.verdict, self.memory.verdict
        worst_first: tuple[Verdict, ...] = "regressed", "can't tell", "within tolerance"
        return next(verdict for verdict in worst_first if verdict in verdicts)


def compare_with_baseline(
    baseline: Baseline, current: Baseline, tolerance: float, memory_tolerance: float
) -> BaselineComparison:
    slowdown = _get_median_calibration(current) / _get_median_calibration(baseline)
    changed_columns = _find_changed_columns(baseline.outcome, current.outcome)
    return BaselineComparison(
        _compare_time(baseline, current, slowdown, tolerance),
        _compare_memory(baseline, current, memory_tolerance),
        slowdown,
        _compare_passes(baseline, current, slowdown),
        _classify_output(baseline.outcome, current.outcome, changed_columns),
        changed_columns,
        _describe_differences(baseline, current),
    )


def _compare_time(
    baseline: Baseline, current: Baseline, slowdown: float, tolerance: float
) -> RatioEstimate:
    old, old_error = _estimate_log_time(baseline)
    new, new_error = _estimate_log_time(current)
    margin = math.hypot(
        _Z_SCORE * math.hypot(old_error, new_error),
        _CALIBRATION_ERROR * math.log(slowdown),
        _get_machine_margin(baseline, current),
    )
    confounders = (1, _get_row_count_ratio(baseline, current))
    estimate = _build_estimate(new - old, margin, confounders, tolerance)
    if abs(math.log(slowdown)) > math.log(_MAX_CALIBRATION_CHANGE):
        # The load may not have affected the job at all, so cover the uncalibrated ratio too.
        low, high = estimate.low * min(slowdown, 1), estimate.high * max(slowdown, 1)
        estimate = replace(estimate, low=low, high=high)
    if not (_scales_with_calibration(baseline) and _scales_with_calibration(current)):
        uncalibrated_ratio = _get_min_seconds(current) / _get_min_seconds(baseline)
        # Under varying load, the fastest run may be the baseline's only one on an idle machine.
        median_ratio = current.seconds / baseline.seconds
        estimate = replace(estimate, low=min(estimate.low, uncalibrated_ratio, median_ratio))
    return estimate


def _compare_memory(baseline: Baseline, current: Baseline, tolerance: float) -> RatioEstimate:
    old, old_error = _estimate_log_peak(baseline)
    new, new_error = _estimate_log_peak(current)
    margin = math.hypot(
        _Z_SCORE * math.hypot(old_error, new_error),
        _MEMORY_MARGIN_BYTES / math.exp(max(old, new)),
        _get_machine_margin(baseline, current),
    )
    row_ratio = _get_row_count_ratio(baseline, current)
    core_ratio = current.machine.cores / baseline.machine.cores  # Each thread holds a partition.
    confounders = (1, row_ratio, core_ratio, row_ratio * core_ratio)
    return _build_estimate(new - old, margin, confounders, tolerance)


def _build_estimate(
    log_ratio: float, log_margin: float, confounders: Sequence[float], tolerance: float
) -> RatioEstimate:
    """Widen the interval by `confounders`, factors that may be due to the input or the machine."""
    low = math.exp(log_ratio - log_margin) / max(confounders)
    high = math.exp(log_ratio + log_margin) / min(confounders)
    return RatioEstimate(math.exp(log_ratio), low, high, tolerance)


def _get_row_count_ratio(baseline: Baseline, current: Baseline) -> float:
    return max(current.outcome.rows_in, 1) / max(baseline.outcome.rows_in, 1)


def _get_machine_margin(baseline: Baseline, current: Baseline) -> float:
    return 0 if baseline.machine == current.machine else _OTHER_MACHINE_MARGIN


def _get_min_seconds(timings: Baseline | ProcessTimings) -> float:
    return min(run.seconds for run in timings.runs)


def _has_few_runs(record: Baseline) -> bool:
    return any(len(process.runs) < _MIN_RUN_COUNT for process in record.processes)


def _scales_with_calibration(record: Baseline) -> bool:
    return _get_min_seconds(record) >= _MIN_CALIBRATED_SECONDS and not _has_few_runs(record)


def _get_median_calibration(record: Baseline) -> float:
    return median(map(_get_min_calibration, record.processes))


def _get_min_calibration(process: ProcessTimings) -> float:
    return min(run.calibration for run in process.runs)


def _estimate_log_time(record: Baseline) -> tuple[float, float]:
    """Return the logarithm of the time in units of the calibration, and its standard error."""
    log_times = [
        math.log(_get_min_seconds(process) / _get_min_calibration(process))
        for process in record.processes
    ]
    default_std = _SINGLE_RUN_STD if _has_few_runs(record) else _SINGLE_PROCESS_STD
    return _estimate_median(log_times, default_std)


def _estimate_log_peak(record: Baseline) -> tuple[float, float]:
    log_peaks = [math.log(process.peak_bytes) for process in record.processes]
    return _estimate_median(log_peaks, _SINGLE_PROCESS_STD)


def _estimate_median(values: Sequence[float], default_std: float) -> tuple[float, float]:
    """Return the median and its standard error. `default_std` applies to a single value."""
    center = median(values)
    # 1.4826 converts a median absolute deviation to a normal standard deviation.
    deviations = [abs(value - center) for value in values]
    std = 1.4826 * median(deviations) if len(values) > 1 else default_std
    return center, max(std, _MIN_STD) * math.sqrt(math.pi / 2 / len(values))


def _compare_passes(
    baseline: Baseline, current: Baseline, slowdown: float
) -> dict[str, tuple[float | None, float | None]]:
    old = {name: seconds * slowdown for name, seconds in baseline.pass_seconds.items()}
    new = current.pass_seconds
    names = sorted(old | new, key=lambda name: old.get(name, 0) - new.get(name, 0))
    return {name: (old.get(name), new.get(name)) for name in names}


def _find_changed_columns(baseline: JobOutcome, current: JobOutcome) -> list[str]:
    def is_unchanged(name: str) -> bool:
        old, new = baseline.columns.get(name), current.columns.get(name)
        if old is None or new is None or baseline.rows_out != current.rows_out:
            return False
        return old.digest == new.digest or is_equal_within_round_off(old, new)

    return [name for name in baseline.columns | current.columns if not is_unchanged(name)]


def _classify_output(
    baseline: JobOutcome, current: JobOutcome, changed_columns: Sequence[str]
) -> OutputStatus:
    if baseline.digest == current.digest:
        return "same"
    is_reordered = list(baseline.columns) != list(current.columns)
    return "changed" if changed_columns or is_reordered else "same but for round-off"


def _describe_differences(baseline: Baseline, current: Baseline) -> list[str]:
    old, new = baseline.outcome, current.outcome
    pairs = {
        "Machine": (baseline.machine, current.machine),
        **{
            name: (baseline.versions.get(name), current.versions[name]) for name in current.versions
        },
        "Rows in": (f"{old.rows_in:,}", f"{new.rows_in:,}"),
        "Rows out": (f"{old.rows_out:,}", f"{new.rows_out:,}"),
        "Source reads": (old.source_reads, new.source_reads),
        "MB spilled": (f"{old.bytes_spilled / 1e6:,.0f}", f"{new.bytes_spilled / 1e6:,.0f}"),
        "MB written": (f"{old.output_bytes / 1e6:,.1f}", f"{new.output_bytes / 1e6:,.1f}"),
    }
    differences = []
    if (
        are_digests_comparable(baseline.recipe, current.recipe)
        and baseline.recipe != current.recipe
    ):
        differences.append("The recipe or its options have changed.")
    for label, (old_value, new_value) in pairs.items():
        if old_value != new_value:
            differences.append(f"{label}: {new_value}, was {old_value}.")
    return differences
