"""Times repeated runs of a job in a new process, so that the peak memory is the job's own."""

import os
import pickle
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any
lazy import resource

import cloudpickle
import polars as pl
lazy import psutil

from fastprep.api.fitted import Fitted
from fastprep.api.recipe import Recipe
from fastprep.benchmark.baseline import JobOutcome, ProcessTimings, TimedRun
from fastprep.benchmark.calibration import Calibration
from fastprep.benchmark.digest import compute_table_digest
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.polars_compat import collect_batches
from fastprep.errors import MachineError, UsageError
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.messages import Option
from fastprep.report import PassReport

_OVERHEAD_LABEL = "open, plan and publish"
_MIN_RUN_COUNT = 3
_MAX_RUN_COUNT = 30
_SECONDS_PER_PROCESS = 1.0
_WORKER_SCRIPT = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from fastprep.benchmark.timing import run_worker; run_worker()"
)


@frozen_dataclass
class Trial:
    recipe: Recipe | Fitted
    data: Any
    options: dict[str, Any]
    directory: Path
    repeats: int | None

    def run_in_subprocess(self, compute_outcome: bool) -> tuple[ProcessTimings, JobOutcome | None]:
        """Return the timings and, if `compute_outcome` is True, the output's counts and digest."""
        try:
            request = pickle.dumps(sys.path) + cloudpickle.dumps((self, compute_outcome))
        except (TypeError, pickle.PicklingError) as error:
            raise UsageError(
                t"The job cannot be pickled for a new process: {error}. "
                t"Remove open files, locks and other unpicklable objects from its steps.",
                code="unpicklable_job",
            ) from error
        result_path = self.directory / "result"
        with translate_os_errors("running the benchmark"):
            result_path.unlink(missing_ok=True)
            command = [sys.executable, "-P", "-c", _WORKER_SCRIPT]
            status = subprocess.run(command, input=request, check=False).returncode
            if status or not result_path.exists():
                raise MachineError(
                    t"The benchmark process exited with status {status}. "
                    t"If it ran out of memory, lower {Option('memory')}.",
                    code="benchmark_process_failed",
                )
            result = pickle.loads(result_path.read_bytes())
        if isinstance(result, Exception):
            raise result
        return result

    def run_in_process(self, compute_outcome: bool) -> tuple[ProcessTimings, JobOutcome | None]:
        result = self._clean()  # An untimed warm-up, which loads libraries and fills caches.
        peak_bytes = _get_peak_bytes()
        workload, runs = Calibration(), list[TimedRun]()
        previous_calibration = workload.measure_seconds()
        deadline = time.perf_counter() + _SECONDS_PER_PROCESS
        while len(runs) < (self.repeats or _MAX_RUN_COUNT):
            start_time = time.perf_counter()
            if not self.repeats and len(runs) >= _MIN_RUN_COUNT and start_time > deadline:
                break
            result = self._clean()
            seconds = time.perf_counter() - start_time
            next_calibration = workload.measure_seconds()
            calibration = min(previous_calibration, next_calibration)
            passes = _sum_seconds_by_pass(result.report.passes, seconds)
            runs.append(TimedRun(seconds=seconds, calibration=calibration, passes=passes))
            previous_calibration = next_calibration
        outcome = self._compute_outcome(result) if compute_outcome else None
        return ProcessTimings(peak_bytes=peak_bytes, runs=runs), outcome

    def _clean(self) -> Any:
        options = {**self.options, "temp_dir": self.directory}
        return self.recipe.clean(self.data, self.directory / "output", **options)

    def _compute_outcome(self, result: Any) -> JobOutcome:
        rows, report = result.data, result.report
        schema = pl.Schema(rows.collect_schema())
        digest, columns = compute_table_digest(schema, collect_batches(rows))
        return JobOutcome(
            rows_in=report.rows_in,
            rows_out=report.rows_out,
            source_reads=report.source_reads,
            bytes_spilled=report.bytes_spilled,
            output_bytes=os.path.getsize(self.directory / "output"),
            digest=digest,
            columns=columns,
        )


def run_worker() -> None:
    """Run the `Trial` that is pickled on standard input, and write its result or exception."""
    trial, compute_outcome = pickle.load(sys.stdin.buffer)
    try:
        result = trial.run_in_process(compute_outcome)
    except KeyboardInterrupt:  # The parent process also receives the signal, and reports it.
        return
    except Exception as error:
        result = error
    (trial.directory / "result").write_bytes(cloudpickle.dumps(result))


def _sum_seconds_by_pass(passes: list[PassReport], seconds: float) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for pass_report in passes:
        totals[pass_report.name] += pass_report.seconds
    return {**totals, _OVERHEAD_LABEL: max(seconds - sum(totals.values()), 0)}


def _get_peak_bytes() -> int:
    if sys.platform == "linux":  # On Linux, `getrusage` includes the parent's peak.
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
