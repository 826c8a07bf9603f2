"""Benchmarks a job, and detects regressions in time and peak memory against a baseline."""

from fastprep.benchmark.run import Benchmark, bench

__all__ = ["Benchmark", "bench"]
