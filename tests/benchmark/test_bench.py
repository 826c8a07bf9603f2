"""Tests of `bench`. Verdicts use simulated timings, so that no test depends on the clock."""

import datetime as dt
import json
import random
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fastprep as fp
from fastprep.benchmark import Benchmark
from fastprep.benchmark.baseline import Baseline, JobOutcome, MachineInfo, ProcessTimings, TimedRun
from fastprep.benchmark.comparison import compare_with_baseline
from fastprep.benchmark.digest import compute_table_digest
from fastprep.benchmark.timing import Trial
from fastprep.cli import build_application

TABLE = pl.DataFrame(
    {
        "n": [1, None, -3, 2**62],
        "x": [0.1, float("nan"), None, -2.5],
        "s": ["ab", "c", None, "né"],
        "ok": [True, None, False, True],
        "day": [dt.date(2024, 2, 29), None, dt.date(1960, 1, 1), dt.date(2024, 3, 1)],
    }
)
NESTED = TABLE.with_columns(
    list=pl.Series([[1, None], [], None, [2]]),
    pair=pl.struct("s", "x"),
    array=pl.Series([[1, 2]] * 4, dtype=pl.Array(pl.Int8, 2)),
    raw=pl.Series([b"\xff", b"", None, b"a"]),
    cost=pl.Series([Decimal("1.50")] * 4),
    level=pl.col("s").cast(pl.Categorical),
    nothing=None,
)
CHANGED_TABLE = TABLE.with_columns(pl.col("x").fill_null(0))


def build_outcome(table, rows_in=1000):
    digest, columns = compute_table_digest(table.schema, [table])
    counts = {"source_reads": 1, "bytes_spilled": 0, "output_bytes": 100, "rows_out": table.height}
    return JobOutcome(rows_in=rows_in, digest=digest, columns=columns, **counts)


def simulate_process(
    rng, write=0.5, machine=1.0, noise=0.05, peak=400e6, runs=10, calibration_load=1.0
):
    """Simulate a two-pass job with rare stalls.

    `machine` slows the job and the calibration. `calibration_load` slows only the calibration.
    """

    def simulate_run():
        stall = 2 if rng.random() < 0.05 else 1
        factor = machine * process_factor * stall * rng.lognormvariate(0, noise)
        return TimedRun(
            seconds=(0.5 + write) * factor,
            calibration=0.01 * machine * calibration_load * rng.lognormvariate(0, noise),
            passes={"read": 0.5 * factor, "write": write * factor},
        )

    process_factor = rng.lognormvariate(0, 0.02)
    return ProcessTimings(peak_bytes=int(peak), runs=[simulate_run() for _ in range(runs)])


def simulate_record(seed, table=TABLE, rows_in=1000, cores=2, **options):
    rng = random.Random(seed)
    return Baseline(
        recipe="r",
        versions={"polars": "2.2.0"},
        machine=MachineInfo(processor="p", cores=cores, system="Linux"),
        outcome=build_outcome(table, rows_in),
        processes=[simulate_process(rng, **options) for _ in range(8)],
    )


def compare_simulated(seed=0, **options):
    current = simulate_record(seed + 1000, **options)
    return Benchmark(current, compare_with_baseline(simulate_record(seed), current, 0.1, 0.25))


@pytest.mark.parametrize("machine", [1.0, 0.9, 1.1])
def test_unchanged_job_passes_and_slower_job_regresses(machine):
    unchanged = [compare_simulated(seed, machine=machine) for seed in range(20)]
    assert not any(item.regressed for item in unchanged)
    assert sum(item.verdict == "within tolerance" for item in unchanged) >= 17
    assert all(compare_simulated(seed, machine=machine, write=0.8).regressed for seed in range(20))


@pytest.mark.parametrize(("seconds", "runs"), [(0.029, 1), (0.029, 10), (2.0, 1)])
def test_calibration_alone_does_not_fail_short_or_single_runs(seconds, runs):
    def build_timed_record(factor, calibration):
        run = TimedRun(seconds=seconds * factor, calibration=calibration, passes={"read": seconds})
        processes = [ProcessTimings(peak_bytes=10**8, runs=[run] * runs)] * 5
        return simulate_record(0).model_copy(update={"processes": processes})

    def get_verdict(current):
        return compare_with_baseline(build_timed_record(1, 0.01), current, 0.1, 0.25).time.verdict

    assert get_verdict(build_timed_record(0.97, 0.0066)) == "can't tell"
    assert get_verdict(build_timed_record(1.3, 0.01)) == "regressed"
    assert get_verdict(build_timed_record(1.3 * 0.9, 0.009)) == "regressed"


def test_short_job_with_an_unchanged_median_has_not_regressed():
    def build_timed_record(*times):
        runs = [TimedRun(seconds=time, calibration=0.01, passes={"read": time}) for time in times]
        processes = [ProcessTimings(peak_bytes=10**8, runs=runs)] * 5
        return simulate_record(0).model_copy(update={"processes": processes})

    baseline, current = build_timed_record(0.05, 0.12, 0.12), build_timed_record(0.08, 0.12, 0.12)
    assert compare_with_baseline(baseline, current, 0.1, 0.25).time.verdict == "can't tell"


@pytest.mark.parametrize("calibration_load", [0.6, 1.41, 2.0])
def test_interval_covers_equal_work_when_load_affects_only_the_calibration(calibration_load):
    for seed in range(10):
        estimate = compare_simulated(seed, calibration_load=calibration_load).comparison.time
        assert estimate.low < 1 < estimate.high


def test_load_on_the_calibration_does_not_hide_a_regression():
    assert compare_simulated(calibration_load=1.41, write=0.9).verdict == "can't tell"


def test_stalls_in_most_runs_do_not_affect_the_verdict():
    def add_stalls(process):
        slow = [run.model_copy(update={"seconds": run.seconds * 1.5}) for run in process.runs]
        return process.model_copy(update={"runs": process.runs[:4] + slow[4:]})

    current = simulate_record(1, noise=0.01)
    current = current.model_copy(update={"processes": list(map(add_stalls, current.processes))})
    assert (
        compare_with_baseline(simulate_record(0, noise=0.01), current, 0.1, 0.25).verdict
        == "within tolerance"
    )


def test_text_names_the_slower_pass():
    text = repr(compare_simulated(write=1.5))
    assert "slower than the baseline, most of all in 'write'" in text
    assert "read:" not in text


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"noise": 0.6, "runs": 3}, "Can't tell whether the job is slower"),
        ({"machine": 2.0}, "The calibration takes"),
        ({"cores": 8, "write": 0.8, "peak": 900e6}, "Machine: 8 x p"),
        ({"rows_in": 2000, "write": 1.5, "peak": 700e6}, "Rows in: 2,000, was 1,000"),
    ],
    ids=["noisy", "busy", "another machine", "more rows"],
)
def test_inconclusive_comparison_reports_its_cause(options, expected_text):
    result = compare_simulated(**options)
    assert (result.verdict, result.regressed) == ("can't tell", False)
    assert expected_text in repr(result)


@pytest.mark.parametrize("options", [{"machine": 2.0}, {"cores": 8}, {"rows_in": 1500}])
def test_large_slowdown_regresses_despite_confounders(options):
    assert compare_simulated(write=2.5, **options).regressed


def test_higher_peak_memory_is_a_regression():
    assert "50% larger in memory" in repr(compare_simulated(peak=600e6))
    assert not compare_simulated(peak=440e6).regressed


def test_changed_result_is_reported_but_is_not_a_regression():
    result = compare_simulated(table=CHANGED_TABLE)
    assert (result.result_changed, result.regressed) == (True, False)
    assert "Result: changed, in 'x'" in repr(result)
    assert compare_simulated(table=TABLE.select(reversed(TABLE.columns))).result_changed


def test_round_off_is_distinguished_from_one_changed_value():
    values = np.random.default_rng(0).normal(size=300_000)
    baseline, shifted, edited = (
        simulate_record(0, pl.DataFrame({"x": x}))
        for x in (values, values + 1e-14, np.r_[values[:-1], values[-1] + 1e-4])
    )
    assert compare_with_baseline(baseline, shifted, 0.1, 0.25).result == "same but for round-off"
    assert compare_with_baseline(baseline, edited, 0.1, 0.25).result == "changed"


def test_digest_matches_stored_baselines():
    assert build_outcome(TABLE).digest == "b7e08dc36b93c32d10d582834d58a70a"


def test_digest_is_independent_of_batch_boundaries():
    digests = {
        compute_table_digest(NESTED.schema, NESTED.iter_slices(size))[0] for size in (1, 3, 4)
    }
    assert digests == {compute_table_digest(NESTED.schema, [NESTED.clear(), NESTED])[0]}


def test_digest_detects_every_kind_of_change():
    expressions = [
        pl.Series("s", ["a", "bc", None, "né"]),
        pl.col("s").fill_null(""),
        pl.col("x").fill_nan(None),
        pl.col("x") * (1 + 1e-8),
        pl.col("n") + (pl.col("n") > 1),
        pl.col("ok").cast(pl.Int64),
        pl.Series("list", [[1], [None], None, [2]]),
        pl.struct(s="s", x=-pl.col("x")).alias("pair"),
        pl.Series("raw", [b"\xfe", b"", None, b"a"]),
    ]
    tables = [NESTED, NESTED.reverse(), NESTED.head(3), NESTED.rename({"n": "m"})]
    tables += map(NESTED.with_columns, expressions)
    assert len({build_outcome(table).digest for table in tables}) == len(tables)


@pytest.fixture
def run_bench(tmp_path, monkeypatch):
    """Return a function that runs the command with simulated timings."""
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("in.csv")
    rng = random.Random(0)

    def run(*arguments, table=TABLE, **options):
        def simulate_timings(self, compute_outcome):
            return simulate_process(rng, **options), build_outcome(table)

        monkeypatch.setattr(Trial, "run_in_subprocess", simulate_timings)
        return CliRunner().invoke(build_application(("bench",)), ["bench", "in.csv", *arguments])

    assert run("--save", "base.json").exit_code == 0
    return run


@pytest.mark.parametrize(
    ("arguments", "options", "status", "expected_text"),
    [
        ([], {}, 0, "No regression"),
        ([], {"write": 0.9}, 1, "Regression"),
        (["--tolerance", "80%"], {"write": 0.9}, 0, "No regression"),
        ([], {"machine": 3.0}, 0, "Can't tell"),
        (["--strict"], {"machine": 3.0}, 1, "--strict is set"),
        (["--strict", "--fail-on-change"], {}, 0, "No regression"),
        (["--strict"], {"table": CHANGED_TABLE}, 0, "Result: changed"),
        (["--fail-on-change"], {"table": CHANGED_TABLE}, 1, "--fail-on-change is set"),
        (["--fail-on-change"], {"machine": 3.0}, 0, "Can't tell"),
        (["--tolerance", "10"], {}, 2, "Write 10%"),
        (["--repeats", "0"], {}, 2, "repeats"),
        (["--save", "in.csv"], {}, 2, "in.csv"),
        (["--save", "base.json"], {}, 2, "base.json"),
        (["-"], {}, 2, "standard input"),
    ],
)
def test_exit_status(run_bench, arguments, options, status, expected_text):
    result = run_bench("--against", "base.json", *arguments, **options)
    assert (result.exit_code, expected_text in result.output) == (status, True), result.output


def test_failure_options_set_ok_and_the_error_code(run_bench):
    run_bench("--against", "base.json", machine=3.0, table=CHANGED_TABLE)  # Patches `Trial`.
    assert fp.bench("in.csv", against="base.json").ok
    codes = {"strict": "benchmark_inconclusive", "fail_on_change": "benchmark_result_changed"}
    for option, code in codes.items():
        result = fp.bench("in.csv", against="base.json", **{option: True})
        assert not result.ok
        with pytest.raises(fp.DataError) as caught:
            result.raise_on_failure()
        assert caught.value.code == code
        with pytest.raises(fp.UsageError) as caught:
            fp.bench("in.csv", **{option: True})
        assert caught.value.code == "baseline_required"


def test_recipe_change_is_reported_only_for_comparable_digests(run_bench):
    def get_differences(recipe, baseline):
        return fp.bench("in.csv", recipe, against=baseline).comparison.differences

    baseline = fp.bench("in.csv", fp.Recipe(fp.Impute(fp.numeric())))
    assert get_differences(fp.Recipe(fp.Impute(fp.numeric())), baseline) == []
    assert len(get_differences(fp.Recipe(fp.Impute(fp.text())), baseline)) == 1
    released = Benchmark(baseline.record.model_copy(update={"recipe": "0" * 32}))
    assert get_differences(fp.Recipe(), released) == []


@pytest.mark.parametrize(
    ("options", "process_count"),
    [
        ({"write": 0.4}, 3),
        ({"write": 1.5}, 3),
        ({"calibration_load": 1.41, "runs": 3}, 4),
        ({"machine": 0.1, "runs": 1}, 12),
    ],
    ids=["passed", "regressed", "inconclusive one-second job", "inconclusive short job"],
)
def test_process_count_depends_on_verdict_and_elapsed_time(run_bench, options, process_count):
    run_count = process_count * options.get("runs", 10)
    output = run_bench("--against", "base.json", **options).output
    assert f"the median of {run_count} runs" in output


@pytest.mark.parametrize("arguments", [["--strict"], ["--repeats", "3"]])
def test_strict_and_repeats_extend_an_inconclusive_comparison(run_bench, arguments):
    result = run_bench("--against", "base.json", *arguments, calibration_load=1.41, runs=3)
    assert "the median of 36 runs" in result.output


@pytest.mark.parametrize(
    ("edit", "expected_text"),
    [
        ({"format": "other"}, "not a baseline"),
        ({"version": 2}, "version 2"),
        ({"processes": []}, "damaged"),
    ],
)
def test_invalid_baseline_is_rejected(run_bench, tmp_path, edit, expected_text):
    path = tmp_path / "base.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    result = run_bench("--against", "base.json")
    assert (result.exit_code, expected_text in result.output) == (2, True), result.output


def test_real_run_with_a_custom_step(tmp_path, monkeypatch):
    class Halve(fp.RewritingStep):
        def apply(self, state, context):
            yield self.rewrite({name: pl.col(name) / 2 for name in context.columns})

    monkeypatch.setattr("fastprep.benchmark.run._MAX_PROCESS_COUNT", 1)
    (source := tmp_path / "in.csv").write_text("kg\n2\n2\n5\n")
    recipe, path = fp.Recipe(fp.Dedupe(), Halve("kg")), tmp_path / "base.json"
    result = fp.bench(source, recipe, save=path, repeats=2, temp_dir=tmp_path)
    assert result.digest == build_outcome(pl.DataFrame({"kg": [1.0, 2.5]})).digest
    assert {"read", "dedupe", "write"} < result.passes.keys()
    assert (result.source_reads, len(result.record.runs), result.verdict) == (1, 2, None)
    assert 20e6 < result.peak_bytes < 2e9
    assert Baseline.from_json(path.read_text(), "it") == result.record
    assert sorted(item.name for item in tmp_path.iterdir()) == ["base.json", "in.csv"]


def test_error_in_the_subprocess_is_reraised():
    with pytest.raises(fp.UsageError, match="Did you mean 'day'"):
        fp.bench(TABLE, fp.Recipe(fp.Dedupe("dya")))


def test_url_as_temp_dir_is_refused():
    with pytest.raises(fp.UsageError) as caught:
        fp.bench(pl.DataFrame({"n": [1]}), fp.Recipe(), temp_dir="s3://bucket/scratch")
    assert caught.value.code == "invalid_temp_dir"
