"""A fused, partitioned run equals running the steps one at a time."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

import fastprep as fp
from fastprep.testing import assert_frames_close, create_partitioned_budget

NUMBERS = st.sampled_from(["a", "b", ["a", "b"], None, fp.floating()])
BY = st.sampled_from([(), "g"])
STEPS = st.one_of(
    st.builds(
        fp.Dedupe,
        st.sampled_from([None, "a", ["g", "b"]]),
        keep=st.sampled_from(["first", "last", "none"]),
    ),
    st.builds(
        fp.Impute, NUMBERS, strategy=st.sampled_from(["auto", "median", "mode", "mean"]), by=BY
    ),
    st.builds(fp.Impute, st.just("g"), strategy=st.just("mode")),
    st.builds(
        fp.Outliers,
        NUMBERS,
        method=st.sampled_from(["iqr", "zscore", "mad", "quantile"]),
        threshold=st.just(0.3),
        action=st.sampled_from(["drop", "null", "median", "clip"]),
        by=BY,
    ),
    st.builds(fp.MarkMissing, NUMBERS, values=st.integers(0, 3)),
    st.builds(fp.DropMissing, st.sampled_from(["a", "g"])),
)
ROWS = st.tuples(
    st.none() | st.integers(-3, 9),
    st.sampled_from([None, float("nan"), float("inf"), -0.0, 0.0, 0.5, 1.0, 2.0, 64.0]),
    st.sampled_from([None, "p", "q"]),
)


@settings(max_examples=80)
@given(
    st.lists(STEPS, min_size=2, max_size=5),
    st.lists(ROWS, min_size=8, max_size=30),
    st.integers(1, 6),
    st.booleans(),
)
def test_fused_equals_one_at_a_time(steps, rows, partition_count, spill):
    data = expected = pl.DataFrame(
        rows, {"a": pl.Int64, "b": pl.Float64, "g": pl.String}, orient="row"
    )
    dropped_counts = []
    for step in steps:
        step_result = fp.Recipe(step).clean(expected)
        expected = step_result.data
        dropped_counts.append(step_result.report.rows_rejected)
    fused = fp.Recipe(*steps).clean(
        data, memory=create_partitioned_budget(data, partition_count, spill)
    )
    assert_frames_close(fused.data, expected)
    assert [step.rows_dropped for step in fused.report.steps] == dropped_counts
    assert_frames_close(fused.fitted.clean(data).data, fused.data)


def test_independent_steps_share_a_pass():
    data = pl.DataFrame({"a": [1.0, None, 3.0], "b": [1.0, 2.0, None], "c": ["x", None, "x"]})
    recipe = fp.Recipe(
        fp.Impute("a", strategy="mean"),
        fp.Impute("c", strategy="mode"),
        fp.Outliers("b"),
        fp.Outliers("a"),
    )
    assert [entry.name for entry in recipe.clean(data).report.passes] == [
        "read",
        "learn impute, impute_2, outliers",
        "learn outliers_2",
        "collect",
    ]
    assert (
        "2. impute learns moments; impute_2 learns counts; outliers learns quantiles"
        in recipe.explain(data)
    )


def test_plan_cache_follows_schema_changes():
    recipe = fp.Recipe(fp.Impute(strategy="mean"), fp.Scale(method="minmax", suffix="_s"))
    first = pl.DataFrame({"a": [1, None, 3], "b": [None, None, None]}).cast(pl.Int64)
    for data in (first, first, first["b", "a"], first.rename({"a": "c"}), first.cast(pl.Float32)):
        actual, fresh = recipe.clean(data), fp.Recipe(*recipe.steps).clean(data)
        assert_frames_close(actual.data, fresh.data)
        assert actual.report.notices == fresh.report.notices != []
