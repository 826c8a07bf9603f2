"""Engine operators, checked against NumPy and plain Polars, in memory and spilled."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep import ops
from fastprep.core import expressions
from fastprep.core.expressions import build_shuffle_key, get_position, lookup_values
from fastprep.engine.memory.budget import MB, Budget
from fastprep.engine.memory.store import DiskSpillTarget, PartitionStore
from fastprep.engine.memory.system import get_available_memory
from fastprep.engine.operators.aggregate import compute_statistics
from fastprep.names import to_hidden_name
from fastprep.runtime.job import Job
from fastprep.runtime.options import split_options
from fastprep.stats import Collect, Count, Counts, Moments, Quantiles, RandomRows
from fastprep.testing import assert_frames_close, create_partitioned_budget

RNG = np.random.default_rng(0)
x = pl.col("x")
DISTRIBUTIONS = {
    "normal": RNG.normal(size=20_000),
    "sorted": np.arange(20_000.0),
    "constant": np.ones(20_000),
    "ties": RNG.integers(0, 3, 20_000).astype(float),
    "heavy tail": RNG.standard_cauchy(20_000) ** 3,
    "periodic": np.tile([0.0, 1e9, 5.0, -3.0], 5000) + RNG.random(20_000),
}


def compute_request(data, request, memory):
    run, read = split_options({"memory": memory})
    with Job(run) as job:
        return job.run(
            job.open_source(data, read), lambda table: compute_statistics(table, request)
        )


class FixedOps(fp.Step, abstract=True):
    fixed_ops: tuple[object, ...]

    def apply(self, state, context):
        return self.fixed_ops


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("bucket_bytes", [300, 20_000, 1 << 30])
def test_quantiles_are_exact_for_any_bucket_size(distribution, bucket_bytes):
    data, quantiles = (
        pl.DataFrame({"x": DISTRIBUTIONS[distribution]}),
        [0, 0.001, 0.25, 0.5, 0.75, 1],
    )
    actual = compute_request(
        data,
        Quantiles(x, quantiles),
        replace(create_partitioned_budget(data, 4), bucket_bytes=bucket_bytes),
    )
    np.testing.assert_allclose(
        actual, np.quantile(DISTRIBUTIONS[distribution], quantiles), rtol=1e-14
    )


def test_moments_are_stable_under_large_offset():
    data = pl.DataFrame({"x": DISTRIBUTIONS["normal"] + 1e9})
    assert compute_request(
        data, Moments(x), create_partitioned_budget(data, 9)
    ).std == pytest.approx(DISTRIBUTIONS["normal"].std())


def test_counts_of_many_values_spill():
    values = RNG.integers(0, 3000, 20_000)
    data = pl.DataFrame({"x": values})
    counts = compute_request(data, Counts(x, top=1), create_partitioned_budget(data, 8, spill=True))
    assert (counts.values[0], counts.distinct) == (np.bincount(values).argmax(), len(set(values)))


def test_random_rows_depend_on_the_seed_alone():
    data = pl.DataFrame({"x": range(1000)})
    whole, partitioned = (
        compute_request(data, RandomRows({"x": x}, 50), create_partitioned_budget(data, n))
        for n in (1, 9)
    )
    assert whole.height == 50
    assert whole.equals(partitioned)
    assert 400 < whole["x"].mean() < 600
    assert compute_request(data, Count(), create_partitioned_budget(data, 3)) == 1000


def test_collect_beyond_memory_raises():
    data = pl.DataFrame({"x": range(1000)})
    with pytest.raises(fp.UsageError, match="memory"):
        compute_request(
            data, Collect({"x": x}), replace(create_partitioned_budget(data, 4), result_bytes=5000)
        )


def test_hashed_lookup_matches_inline_lookup(monkeypatch):
    keys, values = pl.Series(["a", None, "c"]), pl.Series([1.0, 2.0, None])
    queries = pl.DataFrame({"x": ["c", "z", None, "a"]})
    for limit in (0, 10):
        monkeypatch.setattr(expressions, "_MAX_INLINE_LOOKUP_SIZE", limit)
        assert queries.select(lookup_values(x, keys, values, 9.0))["x"].to_list() == [None, 9, 2, 1]


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("order", [None, "t"])
@pytest.mark.parametrize("spill", [False, True])
def test_window_spans_partitions(by, order, spill):
    rng = np.random.default_rng(3)
    values = pl.Series(rng.normal(size=300)).set(pl.Series(rng.random(300) < 0.9), None)
    data = pl.DataFrame({"g": rng.integers(0, 3, 300), "t": rng.integers(0, 40, 300), "x": values})
    window_columns = {"lag": x.shift(40), "ahead": x.backward_fill(), "behind": x.forward_fill()}
    window = ops.Window(
        {to_hidden_name(name): value for name, value in window_columns.items()},
        by and pl.col(by),
        order and pl.col(order),
        overlap_rows=40,
        anchors=[x.is_not_null()],
    )
    step = FixedOps(
        (window, ops.Add({name: pl.col(to_hidden_name(name)) for name in window_columns}))
    )
    actual = fp.Recipe(step).clean(data, memory=create_partitioned_budget(data, 12, spill)).data
    ordered = data.with_row_index().sort(order or "index", maintain_order=True)
    expected = ordered.with_columns(
        **{n: e.over(by) if by else e for n, e in window_columns.items()}
    )
    expected = expected.sort("index").drop("index")
    assert_frames_close(actual, expected)


@pytest.mark.parametrize("spill", [False, True])
def test_rejects_keep_input_values_after_append_and_sort(spill):
    data = pl.DataFrame({"x": range(100)})
    step = FixedOps(
        (
            ops.Reject(x < 10, pl.lit("early")),
            ops.Set({"x": x + 1000}),
            ops.Append(
                20, lambda start, stop: pl.DataFrame({"x": range(-start - 1, -stop - 1, -1)})
            ),
            ops.Sort(build_shuffle_key(0)),
            ops.Reject((x >= 1090) | (x == -20), pl.lit("late")),
            ops.Add({"position": get_position()}),
        )
    )
    result = fp.Recipe(step).clean(
        data, rejects=True, memory=create_partitioned_budget(data, 6, spill)
    )
    assert sorted(result.data["x"]) == sorted([*range(-19, 0), *range(1010, 1090)])
    assert result.data["position"].to_list() == list(range(99))
    assert result.data.equals(fp.Recipe(step).clean(data).data)
    assert result.rejects.select("x", "_row").rows() == [
        *((n, n + 1) for n in [*range(10), *range(90, 100)]),
        (-20, None),
    ]
    assert (result.report.rows_added, result.report.rows_rejected) == (20, 21)


def test_compute_receives_only_selected_rows():
    def invert(rows):
        return pl.DataFrame({to_hidden_name("inverse"): [1 / value for value in rows["x"]]})

    step = FixedOps(
        (
            ops.Reject(x == 0, pl.lit("zero")),
            ops.Compute({"x": x}, invert, {to_hidden_name("inverse"): pl.Float64()}),
            ops.Set({"x": pl.col(to_hidden_name("inverse"))}),
        )
    )
    data = pl.DataFrame({"x": [2, 0, 4, None]})
    result = fp.Recipe(fp.DropMissing(), step, fp.Outliers()).clean(data)
    assert result.data["x"].to_list() == [0.5, 0.25]


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": 900, "memory.current": 500, "memory.stat": "inactive_file 100"},
        {
            "memory/memory.limit_in_bytes": 900,
            "memory/memory.usage_in_bytes": 500,
            "memory/memory.stat": "total_inactive_file 100",
        },
    ],
)
def test_cgroup_limits_available_memory(tmp_path, files):
    (tmp_path / "memory").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(f"{content}\n")
    assert get_available_memory(tmp_path) == 500


def test_memory_must_be_a_usable_size():
    assert Budget.from_memory("2GB").cache_bytes < 2000 * MB
    for memory, code in (("lots", "invalid_size"), ("10MB", "memory_too_small")):
        with pytest.raises(fp.UsageError, match=memory) as caught:
            Budget.from_memory(memory)
        assert caught.value.code == code


@pytest.mark.parametrize(("cores", "threads"), [(1, 1), (4, 5)])
def test_one_core_gets_no_spare_thread(monkeypatch, cores, threads):
    monkeypatch.setattr(pl, "thread_pool_size", lambda: cores)
    assert Budget.from_memory("16GB").threads == threads


def test_standard_deviation_keeps_precision_under_large_offset():
    centered = RNG.normal(size=50_000).round(3) * 1000 // 1 / 1024  # Exact after the offset.
    data = pl.DataFrame({"x": centered + 2.0**36, "half": np.arange(len(centered)) % 2})
    whole, halves = compute_request(data, [Moments(x), Moments(x, by=pl.col("half"))], None)
    expected = [centered.std(), centered[::2].std(), centered[1::2].std()]
    np.testing.assert_allclose([whole.std, *halves["std"]], expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("step", "column", "last"),
    [
        (fp.DateParts("day", parts=["year"]), "day_year", 2020),
        (fp.Filter("code = 'x'"), "code", "x"),
        (fp.Impute("code", strategy="constant", value="none"), "code", "x"),
        (fp.Ordinal("code", order=["1", "x"]), "code", 1),
    ],
    ids=repr,
)
def test_step_type_check_waits_for_schema_widening(tmp_path, step, column, last):
    (tmp_path / "in.csv").write_text("code,day\n" + "1,\n" * 100_000 + "x,2020-01-02\n")
    assert fp.Recipe(step).clean(tmp_path / "in.csv").data[column][-1] == last


def test_wide_table_statistics_use_fold_groups():
    values = RNG.normal(size=(40, 200))
    data = pl.DataFrame({f"c{index}": column for index, column in enumerate(values)})
    actual = compute_request(
        data, [Moments(pl.col(name)) for name in data.columns], create_partitioned_budget(data, 5)
    )
    np.testing.assert_allclose([summary.mean for summary in actual], values.mean(axis=1))


@pytest.mark.parametrize("spill", [False, True])
def test_compacted_partition_round_trips(tmp_path, spill):
    n = pl.int_range(60_000)
    data = pl.select(
        edge=n % 257 - 128,
        nullable=pl.when(n % 3 > 0).then(n * 1000),
        wide=n * 2**40,
        level=pl.when(n % 7 > 0).then((n % 4).cast(str) + " is a text of over twelve bytes"),
        late=(n // 1000).cast(str),
        outgrown=(n * (n > 600)).cast(str),
        nothing=pl.lit(None, pl.String),
    ).rename({"level": "^a$"})
    block = PartitionStore(0 if spill else 1 << 30, DiskSpillTarget(lambda: tmp_path)).put_source(
        data, None
    )
    assert set(block.encodings) == {"edge", "nullable", "^a$", "late"}
    assert block.load().equals(data)
    assert block.load().schema == data.schema
    assert block.load(["late"], pl.Series([59_999]))["late"].to_list() == ["59"]


def test_counts_include_value_first_seen_in_last_row():
    data = pl.DataFrame({"x": ["a", "b", None] * 10_000})
    for extra in ([], ["c"]):
        extended = pl.concat([data, pl.DataFrame({"x": extra}, data.schema)])
        counts = compute_request(extended, Counts(x), None)
        assert counts.table.rows() == [("a", 10_000), ("b", 10_000), *((v, 1) for v in extra)]


def test_date_step_on_string_column_raises_before_any_pass(tmp_path):
    pl.DataFrame({"n": range(50_000), "kind": "plain"}).write_csv(path := tmp_path / "in.csv")
    passes = []
    with pytest.raises(fp.UsageError, match="'kind' is String"):
        fp.Recipe(fp.DateParts("kind")).clean(path, progress=passes.append)
    assert passes == []
