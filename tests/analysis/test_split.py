import datetime as dt
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.errors import FastprepNotice
from fastprep.testing import create_partitioned_budget

RNG = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "n": np.arange(1000),
        "y": RNG.permutation(np.repeat(["a", "b", "c"], [800, 150, 50])),
        "user": RNG.geometric(0.02, 1000),
        "day": pl.Series(RNG.integers(20_000, 20_030, 1000), dtype=pl.Int32).cast(pl.Date),
    }
)
WITH_DUPLICATES = DATA[RNG.permutation(np.r_[np.arange(600), np.arange(100), np.full(300, 7)])]
METHOD_OPTIONS = [
    {},
    {"stratify": "y"},
    {"stratify": ["y", "day"]},
    {"group": "user"},
    {"time": "day"},
]
pytestmark = pytest.mark.filterwarnings("ignore::fastprep.errors.FastprepNotice")


def are_disjoint(parts, name):
    return sum(part[name].n_unique() for part in parts) == pl.concat(list(parts))[name].n_unique()


@pytest.mark.parametrize("options", METHOD_OPTIONS, ids=str)
def test_split_is_an_ordered_partition_independent_of_memory(options):
    parts = fp.split(DATA, (60, 20, 20), **options)
    tolerance = DATA["day"].unique_counts().max() if "time" in options else 0
    assert list(parts.rows.values()) == pytest.approx([600, 200, 200], abs=tolerance)
    assert_frame_equal(pl.concat(list(parts)).sort("n"), DATA)
    assert all(part["n"].is_sorted() for part in parts)
    partitioned = fp.split(
        DATA, "60/20/20", memory=create_partitioned_budget(DATA, 4, spill=True), **options
    )
    assert all(a.equals(b) for a, b in zip(parts, partitioned, strict=True))
    assert fp.split(DATA, (3, 1, 1), seed=1, **options)[2].equals(parts[2]) == ("time" in options)


def test_strata_keep_their_proportions():
    _, test = fp.split(DATA, "70/30", stratify="y")
    assert dict(test["y"].value_counts().rows()) == {"a": 240, "b": 45, "c": 15}


def test_single_row_class_goes_to_train():
    data = pl.DataFrame({"n": range(21), "y": list("a" * 10 + "b" * 10 + "c")})
    with pytest.warns(FastprepNotice, match="one row of class 'c'"):
        _, test = fp.split(data, (0.8, 0.2), stratify="y")
    assert test["y"].to_list() == list("aabb")


def test_missing_labels_are_a_stratum():
    with pytest.warns(FastprepNotice, match="column 'y' is missing in 50 rows"):
        _, test = fp.split(DATA.with_columns(pl.col("y").replace("c", None)), stratify="y")
    assert test["y"].null_count() == 10


@pytest.mark.parametrize("max_group_count", [20_000, 10], ids=["assigned", "shuffled"])
def test_groups_are_not_split(max_group_count, monkeypatch):
    monkeypatch.setattr("fastprep.analysis.split.assignment._MAX_ASSIGNED_GROUPS", max_group_count)
    parts = fp.split(DATA, (60, 20, 20), group="user")
    assert are_disjoint(parts, "user")
    assert list(parts.rows.values()) == pytest.approx([600, 200, 200], abs=20)


@pytest.mark.parametrize("sizes", [(10, 10, 10), (28, 1, 1), (1, 14, 15)])
def test_each_subset_gets_a_group(sizes):
    data = pl.DataFrame({"site": np.repeat([0, 1, 2], sizes)})
    assert sorted(fp.split(data, "60/20/20", group="site").rows.values()) == sorted(sizes)


def test_group_keys_with_distinct_text_stay_distinct(tmp_path):
    (path := tmp_path / "builds.csv").write_text("build,n\n3.1,1\n3.10,2\n3.1,3\n3.10,4\n")
    parts = fp.split(path, "50/50", group="build")
    assert sorted(part["build"].to_list() for part in parts) == [["3.1"] * 2, ["3.10"] * 2]


def test_time_increases_from_train_to_test():
    train, validation, test = fp.split(DATA, "60/20/20", time="day")
    assert train["day"].max() < validation["day"].min()
    assert validation["day"].max() < test["day"].min()
    assert test["day"].max() == dt.date(2024, 11, 2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", METHOD_OPTIONS[:2], ids=str)
def test_identical_rows_stay_together_and_sizes_stay_exact(options, seed):
    parts = fp.split(WITH_DUPLICATES, seed=seed, **options)
    assert are_disjoint(parts, "n")
    assert parts.rows == {"train": 800, "test": 200}


def test_identical_rows_stay_together_in_time():
    assert are_disjoint(
        fp.split(WITH_DUPLICATES.with_columns(day=pl.col("n") % 5), time="day"), "n"
    )


def test_mostly_duplicate_rows_are_split_independently():
    with pytest.warns(FastprepNotice, match="997 of 1,000 rows repeat another"):
        _, test = fp.split(DATA.select("y"), stratify="y")
    assert dict(test["y"].value_counts().rows()) == {"a": 160, "b": 30, "c": 10}
    assert are_disjoint(fp.split(DATA.select("y"), identical="together"), "y")
    assert not are_disjoint(fp.split(WITH_DUPLICATES, identical="free"), "n")


def test_pandas_keeps_its_index():
    frame = DATA.to_pandas().set_axis(np.arange(1000) * 2)
    _, test = fp.split(frame)
    assert test.equals(frame.loc[test.index])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"sizes": 0.8}, "train first, as in '80/20'"),
        (DATA, {"sizes": "30%"}, "train first, as in '70/30'"),
        (DATA, {"sizes": (1, 1, 1, 1)}, "two or three"),
        (DATA, {"sizes": ["train.csv", "test.csv"]}, "as `output`"),
        (DATA, {"sizes": "most"}, "sizes"),
        (DATA, {"group": "user", "time": "day"}, "Choose one"),
        (DATA, {"stratify": "why"}, "no column 'why'"),
        (DATA, {"stratify": "n"}, "do not look like classes"),
        (DATA, {"time": "y"}, "needs dates"),
        (DATA.with_columns(pl.col("day").shift()), {"time": "day"}, "'day' is missing in 1 of"),
        (DATA.with_columns(user=1), {"group": "user"}, "test set would be empty"),
        (DATA.head(1), {}, "would be empty"),
        (DATA.head(1), {"time": "day"}, "would be empty"),
        (DATA.clear(), {}, "no rows"),
        (DATA, {"output": "one.csv"}, "an output for each"),
    ],
)
def test_invalid_split_error_names_the_cause(data, options, message):
    with pytest.raises(fp.FastprepError, match=message):
        fp.split(data, **options)


def test_failed_split_writes_nothing_and_keeps_the_input(tmp_path):
    DATA.write_csv(source := tmp_path / "all.csv")
    with pytest.raises(fp.UsageError):
        fp.split(source, output=[source, tmp_path / "test.csv"])
    with pytest.raises(fp.DataError):
        fp.split(DATA.head(1), output=[tmp_path / "train.csv", tmp_path / "test.csv"])
    assert list(tmp_path.iterdir()) == [source]


def test_command_matches_the_function(tmp_path):
    DATA.write_csv(tmp_path / "all.csv")
    command = "-m fastprep split all.csv -o a.parquet -o b.parquet -o c.parquet --stratify y"
    process = subprocess.run(
        [sys.executable, *command.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.stderr.strip() == "train: 600 rows, validation: 200 rows, test: 200 rows"
    assert_frame_equal(
        pl.read_parquet(tmp_path / "c.parquet"), fp.split(DATA, "60/20/20", stratify="y")[2]
    )
