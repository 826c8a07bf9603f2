"""Formats a benchmark's measurements, and its comparison with a baseline, as text."""

from collections.abc import Iterator

from fastprep.benchmark.baseline import Baseline
from fastprep.benchmark.comparison import BaselineComparison, RatioEstimate
from fastprep.errors import escape_control_characters, format_values

_MIN_PASS_FRACTION = 0.15
"""A pass is listed if its change exceeds this fraction of the total increase in time."""


def format_benchmark(record: Baseline, comparison: BaselineComparison | None) -> str:
    outcome, pass_seconds = record.outcome, record.pass_seconds
    width = max(map(len, pass_seconds))
    lines = [
        f"{outcome.rows_in:,} rows in {record.seconds:.3f} s "
        f"({outcome.rows_in / record.seconds:,.0f} rows a second), "
        f"the median of {len(record.runs)} runs",
        *(f"  {name:<{width}}  {seconds:7.3f} s" for name, seconds in pass_seconds.items()),
        f"Peak memory: {record.peak_bytes / 1e6:,.0f} MB. Source reads: {outcome.source_reads}. "
        f"Spilled: {outcome.bytes_spilled / 1e6:,.0f} MB.",
        f"Result: {outcome.rows_out:,} rows, digest {outcome.digest}",
    ]
    if comparison is not None:
        lines += ["", "Against the baseline:"]
        lines += [f"  {line}" for line in _format_comparison(comparison)]
        lines.append(_format_conclusion(comparison))
    return escape_control_characters("\n".join(lines))


def _format_conclusion(comparison: BaselineComparison) -> str:
    estimates = {"slower": comparison.time, "larger in memory": comparison.memory}
    regressions = [
        f"{estimate.ratio - 1:.0%} {adjective}"
        for adjective, estimate in estimates.items()
        if estimate.verdict == "regressed"
    ]
    if regressions:
        text = f"Regression: the job is {' and '.join(regressions)} than the baseline"
        if comparison.time.verdict == "regressed":
            text += f", most of all in {next(iter(comparison.passes))!r}"
        return f"{text}."
    inconclusive = [
        adjective for adjective, estimate in estimates.items() if estimate.verdict == "can't tell"
    ]
    if inconclusive:
        return (
            f"Can't tell whether the job is {' or '.join(inconclusive)}: the confidence interval "
            "contains the tolerance. Use the baseline's machine and input with no other load, or "
            "use more repeats."
        )
    return "No regression."


def _format_comparison(comparison: BaselineComparison) -> Iterator[str]:
    yield f"Time: {_format_estimate(comparison.time)}"
    if comparison.time.verdict != "within tolerance":
        yield from (f"  {line}" for line in _format_pass_changes(comparison))
    yield f"Peak memory: {_format_estimate(comparison.memory)}"
    names = comparison.changed_columns
    yield f"Result: {comparison.result}" + (f", in {format_values(names)}" if names else "")
    if abs(comparison.machine_slowdown - 1) >= 0.05:
        yield (
            f"The calibration takes {comparison.machine_slowdown:.2f} times as long as in the "
            "baseline. The times are adjusted, and the interval is widened."
        )
    yield from comparison.differences


def _format_estimate(estimate: RatioEstimate) -> str:
    return (
        f"{estimate.ratio - 1:+.0%} ({estimate.low - 1:+.0%} to {estimate.high - 1:+.0%}, "
        f"tolerance {estimate.tolerance:.0%}): {estimate.verdict}"
    )


def _format_pass_changes(comparison: BaselineComparison) -> Iterator[str]:
    increases = {name: (new or 0) - (old or 0) for name, (old, new) in comparison.passes.items()}
    total_increase = sum(increase for increase in increases.values() if increase > 0)
    for name, (old, new) in comparison.passes.items():
        if abs(increases[name]) > _MIN_PASS_FRACTION * total_increase > 0:
            current = "removed" if new is None else f"{new:.3f} s"
            yield f"{name}: {current}, " + ("a new pass" if old is None else f"was {old:.3f} s")
