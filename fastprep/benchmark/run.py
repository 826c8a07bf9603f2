"""`fastprep.bench`: runs a job in new processes until its measurements are sufficient."""

import os
from dataclasses import asdict
from typing import Any, Unpack, override

from pydantic import PositiveInt

from fastprep.api.fitted import Fitted
from fastprep.api.recipe import Recipe
from fastprep.benchmark import formatting
from fastprep.benchmark.baseline import Baseline, MachineInfo, get_library_versions
from fastprep.benchmark.comparison import BaselineComparison, Verdict, compare_with_baseline
from fastprep.benchmark.digest import compute_options_digest
from fastprep.benchmark.timing import Trial
from fastprep.core.fractions import Fraction
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.options import Options, validate_options
from fastprep.engine.scheduling.runner import Progress
from fastprep.errors import DataError, UsageError
from fastprep.io.filesystem.discovery import PathLike, read_text
from fastprep.io.filesystem.object_store import is_url
from fastprep.io.filesystem.scratch import ScratchDirectory
from fastprep.io.read import ReadOptions
from fastprep.io.write import Outputs
from fastprep.messages import Option
from fastprep.runtime.keywords import Keywords
from fastprep.runtime.options import get_input_paths, split_options

_MIN_PROCESS_COUNT = 3
"""Background load can distort two consecutive processes alike, so a verdict needs three."""
_BASELINE_PROCESS_COUNT = 8
_MAX_PROCESS_COUNT = 12
# Both limits are on the total of the timed runs.
_MAX_INCONCLUSIVE_SECONDS = 11
"""An inconclusive comparison stops here: after four processes, or 20 s, for a one-second job."""
_MAX_SECONDS = 60
"""Any benchmark stops here, if it has two processes."""


class _BenchOptions(Options):
    repeats: PositiveInt | None
    tolerance: Fraction
    memory_tolerance: Fraction
    fail_on_change: bool
    strict: bool


@frozen_dataclass(repr=False)
class Benchmark:
    """The measurements of `bench`, and their comparison with a baseline if one was given."""

    record: Baseline
    comparison: BaselineComparison | None = None
    fail_on_change: bool = False
    strict: bool = False

    @property
    def seconds(self) -> float:
        """The median time of the runs."""
        return self.record.seconds

    @property
    def rows_per_second(self) -> float:
        return self.record.outcome.rows_in / self.seconds

    @property
    def passes(self) -> dict[str, float]:
        """The median seconds of each pass."""
        return self.record.pass_seconds

    @property
    def peak_bytes(self) -> int:
        return self.record.peak_bytes

    @property
    def source_reads(self) -> int:
        return self.record.outcome.source_reads

    @property
    def digest(self) -> str:
        return self.record.outcome.digest

    @property
    def verdict(self) -> Verdict | None:
        return self.comparison.verdict if self.comparison else None

    @property
    def regressed(self) -> bool:
        return self.verdict == "regressed"

    @property
    def result_changed(self) -> bool:
        return self.comparison is not None and self.comparison.result == "changed"

    @property
    def ok(self) -> bool:
        """False if `raise_on_failure` would raise."""
        return self._build_failure() is None

    def raise_on_failure(self) -> None:
        """Raise `DataError` on a regression, or a failure under `fail_on_change` or `strict`."""
        if failure := self._build_failure():
            raise failure

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.record.outcome.model_dump(exclude={"columns"}),
            "seconds": self.seconds,
            "rows_per_second": self.rows_per_second,
            "passes": self.passes,
            "peak_bytes": self.peak_bytes,
            "verdict": self.verdict,
            "result_changed": self.result_changed,
            "ok": self.ok,
            "comparison": self.comparison and asdict(self.comparison),
        }

    @override
    def __repr__(self) -> str:
        return formatting.format_benchmark(self.record, self.comparison)

    def _build_failure(self) -> DataError | None:
        if self.regressed:
            return DataError(
                "The job has regressed. If that is expected, save a new baseline.",
                code="benchmark_regressed",
            )
        if self.fail_on_change and self.result_changed:
            return DataError(
                t"The output differs from the baseline's, and {Option('fail_on_change')} is set. "
                t"If that is expected, save a new baseline.",
                code="benchmark_result_changed",
            )
        if self.strict and self.verdict == "can't tell":
            return DataError(
                t"The comparison is inconclusive, and {Option('strict')} is set. Run it with no "
                t"other load on the machine, or raise {Option('repeats')}.",
                code="benchmark_inconclusive",
            )
        return None


def bench(
    data: Any,
    recipe: Recipe | Fitted | PathLike | None = None,
    *,
    fitted: Fitted | PathLike | None = None,
    save: PathLike | None = None,
    against: PathLike | Benchmark | None = None,
    repeats: int | None = None,
    tolerance: float | str = "10%",
    memory_tolerance: float | str = "25%",
    fail_on_change: bool = False,
    strict: bool = False,
    output_format: str | None = None,
    **options: Unpack[Keywords],
) -> Benchmark:
    """Time `recipe.clean(data)` or `fitted.clean(data)` in new processes.

    `save` is the path of a baseline to write, and `against` a baseline to compare with. `repeats`
    is the number of timed runs per process. `tolerance` and `memory_tolerance` are the allowed
    increases in time and peak memory. The output is a temporary file in `output_format`.

    A failed comparison does not raise: check `ok`, or call `raise_on_failure()`. A regression
    fails. So does a changed output if `fail_on_change` is True, and the verdict "can't tell" if
    `strict` is True.
    """
    bench_options = validate_options(
        _BenchOptions,
        {
            "repeats": repeats,
            "tolerance": tolerance,
            "memory_tolerance": memory_tolerance,
            "fail_on_change": fail_on_change,
            "strict": strict,
        },
        "bench",
    )
    if against is None and (bench_options.fail_on_change or bench_options.strict):
        flag = Option("strict" if bench_options.strict else "fail_on_change")
        raise UsageError(
            t"{flag} needs a baseline to compare with. Set {Option('against')}.",
            code="baseline_required",
        )
    run, read = split_options(options)
    if "-" in get_input_paths(data):
        raise UsageError(
            "bench reads its input repeatedly. Save standard input to a file first.",
            code="input_not_repeatable",
        )
    if save == "-":
        raise UsageError(
            t"{Option('save')} must be a file path, not '-'.", code="invalid_baseline_path"
        )
    job_recipe = _load_recipe(recipe, fitted, run.storage_options)
    baseline = _load_baseline(against, run.storage_options)
    output_format = output_format or "parquet"
    clean_options = {**options} | {
        "progress": None,
        "output_format": output_format,
        "cluster": _get_cluster_address(run.cluster),
    }
    fields = {
        "recipe": _compute_job_digest(job_recipe, read, output_format),
        "versions": get_library_versions(),
        "machine": MachineInfo.detect(),
    }
    if is_url(temp_dir := str(run.temp_dir)):
        raise UsageError(
            t"A benchmark writes its output to {Option('temp_dir')}, which must be a directory. "
            t"{temp_dir} is a URL.",
            code="invalid_temp_dir",
        )
    inputs = get_input_paths(data) + get_input_paths([recipe, fitted, against])
    with ScratchDirectory(run.temp_dir) as scratch, Outputs(inputs, run.storage_options) as outputs:
        file = None if save is None else outputs.open_text(save)
        trial = Trial(job_recipe, data, clean_options, scratch(), bench_options.repeats)
        processes, is_baseline = [], save is not None or against is None
        for process_count in range(1, _MAX_PROCESS_COUNT + 1):
            if run.progress:
                run.progress(Progress(process_count, "time the job"))
            process, outcome = trial.run_in_subprocess(compute_outcome=process_count == 1)
            processes.append(process)
            fields.setdefault("outcome", outcome)
            record = Baseline.model_validate(fields | {"processes": processes})
            tolerances = bench_options.tolerance, bench_options.memory_tolerance
            comparison = compare_with_baseline(baseline, record, *tolerances) if baseline else None
            result = Benchmark(
                record, comparison, bench_options.fail_on_change, bench_options.strict
            )
            if _has_enough_processes(result, bench_options, is_baseline):
                break
        if file:
            file.write(record.to_json())
            outputs.commit()
    return result


def _has_enough_processes(result: Benchmark, options: _BenchOptions, is_baseline: bool) -> bool:
    """A baseline gets more processes than a comparison, because it is reused."""
    process_count = len(result.record.processes)
    total_seconds = sum(run.seconds for run in result.record.runs)
    if process_count > 1 and total_seconds > _MAX_SECONDS:
        return True
    if process_count < (_BASELINE_PROCESS_COUNT if is_baseline else _MIN_PROCESS_COUNT):
        return False
    if result.verdict != "can't tell":
        return True
    if options.strict or options.repeats:  # The caller prefers a conclusive result to a fast one.
        return False
    return process_count > _MIN_PROCESS_COUNT and total_seconds > _MAX_INCONCLUSIVE_SECONDS


def _load_baseline(
    against: PathLike | Benchmark | None, storage_options: dict[str, Any] | None
) -> Baseline | None:
    if against is None:
        return None
    if isinstance(against, Benchmark):
        return against.record
    return Baseline.from_json(read_text(against, storage_options), str(against))


def _compute_job_digest(job_recipe: Recipe | Fitted, read: ReadOptions, output_format: str) -> str:
    recipe = job_recipe.recipe if isinstance(job_recipe, Fitted) else job_recipe
    return compute_options_digest(
        {
            "is_fitted": isinstance(job_recipe, Fitted),
            "steps": [{step.key: step.get_non_default_options()} for step in recipe.steps],
            "target": recipe.target,
            "ids": recipe.ids,
            "read": [options.model_dump(exclude_defaults=True) for options in (recipe.read, read)],
            "output_format": output_format,
        }
    )


def _load_recipe(
    recipe: object, fitted: object, storage_options: dict[str, Any] | None
) -> Recipe | Fitted:
    if recipe is not None and fitted is not None:
        raise UsageError(
            t"{Option('recipe')} and {Option('fitted')} are mutually exclusive. Give only one.",
            code="conflicting_options",
        )
    recipe_type, source = (Recipe, recipe) if fitted is None else (Fitted, fitted)
    if isinstance(source, str | os.PathLike):
        return recipe_type.load(source, storage_options)
    if not isinstance(source, Recipe | Fitted | None):
        raise UsageError(
            t"{source!r} is not a recipe. Give a Recipe, a Fitted or the path of one.",
            code="invalid_recipe",
        )
    return source or Recipe()


def _get_cluster_address(cluster: object) -> object:
    """Replace a Dask client, which cannot be pickled, with its scheduler's address."""
    return getattr(getattr(cluster, "scheduler", None), "address", cluster)
