import datetime as dt
import json
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastprep as fp
from benchmarks.datasets import generate_block
from fastprep.engine.memory.budget import Budget
from fastprep.engine.operators.aggregate import compute_statistics
from fastprep.runtime.job import Job
from fastprep.runtime.options import split_options
from fastprep.stats import Counts
from fastprep.stats.top_values import TopValues

SMALL_BUDGET = Budget(
    partition_bytes=40_000,
    bucket_bytes=30_000,
    cache_bytes=50_000,
    result_bytes=20_000_000,
    threads=2,
)
TABLE = generate_block(0, 3000, 3000)


@pytest.fixture(scope="module")
def profile():
    return fp.profile(TABLE, target="active")


@pytest.mark.parametrize("name", ["age", "visits", "income", "score", "balance"])
def test_statistics_match_pandas(profile, name):
    column, values = profile[name], TABLE[name].to_pandas()
    assert (column.missing, column.distinct) == (values.isna().sum(), values.nunique())
    assert (column.min, column.max) == (values.min(), values.max())
    assert (column.mean, column.std) == pytest.approx((values.mean(), values.std(ddof=0)))
    assert column.quantiles == pytest.approx(values.quantile(list(column.quantiles)).to_dict())
    assert column.common[0].value == values.mode().min()
    bins = column.histogram
    assert bins.counts == np.histogram(values[values < bins.edges[-1]], bins.edges)[0].tolist()
    assert bins.below + sum(bins.counts) + bins.above == values.count()
    intervals = values.groupby(values.index // profile.interval_row_count)
    np.testing.assert_array_equal(column.envelope, [intervals.min(), intervals.max()])


@pytest.mark.parametrize("method", ["iqr", "zscore"])
def test_outlier_counts_match_the_outliers_step(profile, method):
    dropped = fp.Recipe(fp.Outliers("balance", method=method)).clean(TABLE).report.rows_rejected
    assert profile["balance"].outliers[method] == dropped > 0


def test_duplicates_correlations_and_classes(profile):
    frame = TABLE.to_pandas()
    assert profile.duplicates == frame.duplicated().sum() == 60
    example = profile.duplicate_examples[0]
    assert example.cells == TABLE.row(example.row - 1, named=True)
    assert example.times == frame["id"].value_counts().max()
    assert profile.correlated == ["age", "visits", "income", "score", "balance"]
    np.testing.assert_allclose(profile.correlations, frame[profile.correlated].corr(), atol=1e-12)
    assert {entry.value: entry.count for entry in profile.classes} == dict(
        frame.active.value_counts()
    )


def test_spilled_profile_equals_in_memory_profile(profile, tmp_path):
    TABLE.write_csv(tmp_path / "raw.csv")
    spilled = fp.profile(tmp_path / "raw.csv", target="active", memory=SMALL_BUDGET)

    def to_rounded_json(result):
        return json.loads(result.to_json(), parse_float=lambda text: float(f"{float(text):.8g}"))

    assert to_rounded_json(spilled) == to_rounded_json(profile) | {"source": "raw.csv"}


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([0.0, -0.0, 1.5, np.nan, np.inf, None]), max_size=200),
    st.lists(st.integers(-30, 30).map(float), max_size=100),
)
def test_top_values_match_hash_counts(special_values, numbers):
    frame = pl.DataFrame({"x": special_values + numbers}, {"x": pl.Float64})
    run, read = split_options({"memory": Budget(400, 600, 10**6, 10**6, 2)})
    statistics = [TopValues(pl.col("x"), pl.Float64(), 6), Counts(pl.col("x"), top=6)]
    with Job(run) as job:
        actual, expected = job.run(
            job.open_source(frame, read), lambda table: compute_statistics(table, statistics)
        )
    assert (actual.distinct, actual.total) == (expected.distinct, expected.total)
    assert actual.table.rows() == expected.table.rows()


EDGE_CASES = pl.DataFrame(
    {
        "*": [1.5, None, np.nan, np.inf] * 8,
        "^a$": [f"v{n % 3}" for n in range(32)],
        "": pl.Series([None] * 32),
        "huge": [(-1) ** n * 1e308 / (n + 1) for n in range(32)],
        "tiny": [n * 1e-320 for n in range(32)],
        "wide": pl.Series([2**100 + n * n for n in range(32)], dtype=pl.Int128),
        "close": [2**62 - n * n for n in range(-32, 0)],
        "byte": pl.Series([n * 8 for n in range(16)] * 2, dtype=pl.UInt8),
        "money": [Decimal(n * n) / 4 for n in range(32)],
        "day": [
            dt.date(1, 1, 1),
            dt.date(9999, 12, 31),
            *map(dt.date.fromordinal, range(730000, 730030)),
        ],
        "moment": pl.datetime_range(
            dt.datetime(2031, 1, 1),
            dt.datetime(2031, 1, 2, 7),
            "1h",
            time_zone="Asia/Tokyo",
            eager=True,
        ),
        "clock": [dt.time(n % 24, n) for n in range(32)],
        "wait": [dt.timedelta(minutes=n) for n in range(32)],
        "level": pl.Series(["a", "b"] * 16, dtype=pl.Enum(["a", "b"])),
        "kind": pl.Series(["x", None] * 16, dtype=pl.Categorical),
        "list": [[n] for n in range(32)],
        "record": [{"a": n} for n in range(32)],
        "bytes": [b"\xff", None] * 16,
    }
)


@pytest.mark.parametrize("row_count", [0, 1, 32])
def test_reports_handle_every_dtype_and_unusual_name(row_count, tmp_path):
    table = EDGE_CASES.head(row_count)
    suggested = fp.suggest(table, target="level")
    result = suggested.profile
    assert [
        entry["name"] for entry in json.loads(result.to_json())["columns"]
    ] == EDGE_CASES.columns
    assert f"{row_count} row" in str(result)
    assert "</html>" in result.to_html()
    assert result["*"].missing == row_count // 2
    result = fp.Recipe.from_yaml(str(suggested)).clean(table, report=tmp_path / "run.html")
    assert result.data.height == row_count
    if row_count:
        assert fp.Fitted.from_json(result.fitted.to_json()).check(table, tmp_path / "check.html")


def test_bad_rows_are_excluded(tmp_path):
    (tmp_path / "raw.csv").write_text("a,b\n1,2\n3,4,5\n3,4,5\n5,6\n")
    result = fp.profile(tmp_path / "raw.csv", bad_lines="reject")
    assert (result.rows, result.duplicates, result["a"].mean, result["a"].missing) == (2, 0, 3, 0)
    assert "2 bad rows left out." in result.notices
    assert result.to_dict()["notice_details"][-1]["code"] == "bad_rows_excluded"


def test_plots_show_the_profile_statistics(profile):
    plots = profile.plots
    bars = plots.missing().axes[0]
    assert bars.get_yticklabels()[0].get_text() == "age"
    assert bars.patches[0].get_width() == TABLE["age"].null_count()
    assert [bar.get_width() for bar in plots.counts("plan").axes[0].patches] == sorted(
        TABLE["plan"].drop_nulls().value_counts()["count"], reverse=True
    )
    assert plots.histogram("age").axes[0].patches[0].get_data().values.sum() == TABLE["age"].count()
    assert plots.box("income").axes[0].lines[1].get_xdata()[0] == TABLE["income"].median()
    basic = TABLE.filter(plan="basic")["income"].median()
    assert plots.box("income", by="plan").axes[0].lines[1].get_xdata()[0] == pytest.approx(basic)
    assert plots.series("score").axes[0].lines[0].get_ydata()[0] == profile["score"].bounds[0]
    assert plots.correlations().axes[0].images[0].get_array()[0, 1] == profile.correlations[0, 1]
    pairs = plots.pairs(["age", "income"])
    assert [text.get_text() for text in pairs.legends[0].texts] == ["true", "false"]
    assert "A seeded sample of 1,500 of 3,000 rows" in pairs._repr_svg_()
    with pytest.raises(fp.UsageError) as caught:
        plots.histogram("plan")
    assert (caught.value.code, caught.value.fields["name"]) == ("plot_unavailable", "plan")


def test_output_is_validated_before_profiling(tmp_path):
    source = tmp_path / "raw.json"
    source.write_text('[{"a": 1}]')
    with pytest.raises(fp.UsageError, match="input"):
        fp.profile(source, source)
    with pytest.raises(fp.UsageError) as caught:
        fp.profile(source, tmp_path / "profile.pdf")
    assert caught.value.code == "unknown_report_format"
    with pytest.raises(fp.UsageError, match="no column 'b'"):
        fp.profile(source, target="b")
    assert source.read_text() == '[{"a": 1}]'
