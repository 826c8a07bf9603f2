import datetime as dt
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn import combine, over_sampling, under_sampling
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

import fastprep as fp
from fastprep.engine.memory.budget import Budget
from fastprep.testing import StepContract, create_partitioned_budget

METHODS = [
    "smote",
    "over",
    "under",
    "borderline",
    "adasyn",
    "tomek",
    "enn",
    "smote-tomek",
    "smote-enn",
]
FEATURES = ["a", "b", "c"]


def build_point_cloud(sizes=(300, 90, 40), seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    points = rng.normal(size=(len(labels), 3)) + labels[:, None]
    return pl.DataFrame(points, FEATURES).with_columns(y=labels, id=np.arange(len(labels)))


CLOUD = build_point_cloud()
X, Y = CLOUD[FEATURES].to_numpy(), CLOUD["y"].to_numpy()
LARGE_INTEGER = 2**53 + 1
TYPED = pl.DataFrame(
    {
        "id": [LARGE_INTEGER + 2 * n for n in range(60)],
        "rooms": pl.Series([9] * 56 + [2, 3, 2, 3], dtype=pl.UInt8),
        "serial": [LARGE_INTEGER + 2 * n for n in range(60)],
        "area": pl.Series(np.linspace(1, 2, 60), dtype=pl.Float32),
        "price": [Decimal(n) / 4 + Decimal("0.01") for n in range(60)],
        "day": [dt.date(2030, 1, 1) + dt.timedelta(3 * n) for n in range(60)],
        "seen": pl.Series(np.arange(60) * 10**9 + 19 * 10**17).cast(
            pl.Datetime("ns", "Asia/Tokyo")
        ),
        "opens": [dt.time(8, n) for n in range(60)],
        "wait": [dt.timedelta(hours=n) for n in range(60)],
        "town": ["Ely"] * 56 + ["Rye", "Rye", None, "Wem"],
        "grade": pl.Series(["x"] * 56 + ["y", "z"] * 2, dtype=pl.Enum(["z", "y", "x"])),
        "lift": [True, False] * 30,
        "tags": [[n] for n in range(60)],
        "y": ["ok"] * 56 + ["fault"] * 4,
    }
)


def run_resample(data, *steps, memory=None, **options):
    recipe = fp.Recipe(
        *(steps or [fp.Resample(**options)]), target="y", ids=["id"] * ("id" in data.columns)
    )
    return recipe.clean(data, rejects=True, memory=memory)


def count_class_sizes(result):
    actual = Counter(result.data["y"].to_list())
    assert {c["class"]: c["after"] for c in result.report.steps[-1].learned["classes"]} == actual
    return actual


class TestSmote(StepContract):
    step = fp.Resample()
    data, target, ids = build_point_cloud((30, 8)), "y", ("id",)


class TestUnder(StepContract):
    step = fp.Resample("under", counts={0: 11})
    data, target = build_point_cloud((30, 8)), "y"


@pytest.mark.parametrize("standardize", [True, False])
def test_each_new_row_lies_between_a_row_and_one_of_its_neighbors(standardize):
    data = CLOUD.with_columns(pl.col("a") * 1000 + 1e9)
    result = run_resample(data, k=3, provenance=True, standardize=standardize).data
    assert_frame_equal(result[:430, :5], data)
    assert result["is_synthetic"].to_list() == [False] * 430 + [True] * 470
    points = data[FEATURES].to_numpy()
    scaled = (points - points.mean(0)) / (points.std(0) if standardize else 1)
    for label in (1, 2):
        class_rows, new = np.flatnonzero(label == Y), result[430:].filter(y=label)
        nearest = class_rows[
            NearestNeighbors(n_neighbors=3).fit(scaled[class_rows]).kneighbors()[1]
        ]
        parent, other = (new[name].to_numpy() - 1 for name in ("parent_row", "neighbour_row"))
        assert (nearest[class_rows.searchsorted(parent)] == other[:, None]).any(axis=1).all()
        fractions = (new[FEATURES].to_numpy() - points[parent]) / (points[other] - points[parent])
        np.testing.assert_allclose(fractions, fractions[:, [1, 1, 1]], atol=1e-5)
        assert 0 <= fractions.min() < 0.05
        assert 0.95 < fractions.max() <= 1


@pytest.mark.parametrize("backend", ["numpy", "imblearn"])
@pytest.mark.parametrize(
    ("method", "reference"),
    [
        ("smote", over_sampling.SMOTE),
        ("over", over_sampling.RandomOverSampler),
        ("under", under_sampling.RandomUnderSampler),
        ("borderline", over_sampling.BorderlineSMOTE),
        ("adasyn", over_sampling.ADASYN),
    ],
)
def test_class_counts_equal_imbalanced_learns(method, reference, backend):
    options = {"method": method, "backend": backend, "standardize": False}
    assert count_class_sizes(run_resample(CLOUD, **options)) == Counter(
        reference().fit_resample(X, Y)[1]
    )
    expected = reference(sampling_strategy=0.57).fit_resample(X[Y < 2], Y[Y < 2])[1]
    assert count_class_sizes(run_resample(CLOUD.filter(Y < 2), ratio=0.57, **options)) == Counter(
        expected
    )


@pytest.mark.parametrize("backend", ["numpy", "imblearn"])
@pytest.mark.parametrize(
    ("method", "reference"),
    [("tomek", under_sampling.TomekLinks), ("enn", under_sampling.EditedNearestNeighbours)],
)
def test_cleaning_methods_drop_the_same_rows_as_imblearn(method, reference, backend):
    (sampler := reference()).fit_resample(X, Y)
    result = run_resample(CLOUD, method=method, backend=backend, standardize=False)
    assert result.data["id"].to_list() == sorted(sampler.sample_indices_)
    assert result.rejects.height == 430 - len(sampler.sample_indices_) > 0
    assert count_class_sizes(result)[2] == 40


@pytest.mark.parametrize(
    ("rule", "reference"),
    [("tomek", under_sampling.TomekLinks), ("enn", under_sampling.EditedNearestNeighbours)],
)
def test_cleaning_after_smote_covers_original_and_synthetic_rows(rule, reference):
    oversampled = run_resample(CLOUD, standardize=False).data
    (sampler := reference(sampling_strategy="all")).fit_resample(
        oversampled[FEATURES].to_numpy(), oversampled["y"].to_numpy()
    )
    result = run_resample(CLOUD, method=f"smote-{rule}", standardize=False)
    assert_frame_equal(result.data, oversampled[np.sort(sampler.sample_indices_)])
    assert not result.rejects["_row"].has_nulls()


def test_borderline_parents_are_the_rows_in_danger():
    (reference := over_sampling.BorderlineSMOTE()).fit_resample(X, Y)
    result = run_resample(
        CLOUD, method="borderline", counts={2: 2000}, standardize=False, provenance=True
    )
    parents = result.data["parent_row"].drop_nulls().unique().sort() - 1
    assert parents.to_list() == reference.in_danger_indices[2].tolist()


@pytest.mark.parametrize("method", ["borderline", "adasyn"])
def test_classes_with_no_border_fall_back_to_smote(method):
    separated = build_point_cloud((40, 15)).with_columns(pl.col(FEATURES) + 100 * pl.col("y"))
    result = run_resample(separated, method=method)
    assert count_class_sizes(result) == {0: 40, 1: 40}
    assert "plain SMOTE" in result.report.notices[0]


@pytest.mark.parametrize("method", METHODS)
def test_result_depends_on_the_seed_alone(method):
    data = CLOUD.with_columns(pl.col("a", "b").round().cast(pl.Int64), pl.col("c").round(1))
    whole = run_resample(data, method=method).data
    assert_frame_equal(
        run_resample(
            data, method=method, memory=create_partitioned_budget(data, 7, spill=True)
        ).data,
        whole,
        check_exact=True,
    )
    assert run_resample(data, method=method, seed=1).data.equals(whole) == (
        method in ("tomek", "enn")
    )


def test_feature_scale_does_not_affect_neighbors():
    def get_parent_pairs(data):
        return run_resample(data, provenance=True).data["parent_row", "neighbour_row"]

    assert_frame_equal(
        get_parent_pairs(CLOUD.with_columns(pl.col("a") * 1000)), get_parent_pairs(CLOUD)
    )


@pytest.mark.parametrize(
    ("backend", "method"), [("numpy", "smote"), ("imblearn", "smote"), ("imblearn", "SMOTETomek")]
)
def test_new_rows_keep_each_columns_type(backend, method):
    result = run_resample(TYPED, backend=backend, method=method)
    old, new = result.data[:60], result.data[60:]
    assert_frame_equal(old, TYPED, check_exact=True)
    assert new["id"].null_count() == new.height == 52
    assert set(new["rooms"]) == {2, 3}
    real = TYPED[56:]
    for name in ("serial", "area", "price", "day", "seen", "opens", "wait"):
        stored, known = new[name].to_physical(), real[name].to_physical()
        assert known.min() <= stored.min() < stored.max() <= known.max()
        assert set(stored) - set(known)
    for name in ("town", "grade", "lift", "tags", "y"):
        assert all(value in real[name].to_list() for value in new[name].to_list())
    assert "k is lowered to 3" in result.report.notices[0]


def test_mixed_table_has_the_neighbors_of_smote_nc():
    data = build_point_cloud((200, 40)).with_columns(kind=pl.col("id") % 3).drop("id")
    reference = over_sampling.SMOTENC([3])
    reference.fit_resample(data.drop("y").to_numpy(), data["y"].to_numpy())
    class_rows = np.flatnonzero(data["y"])
    nearest = class_rows[reference.nn_k_.kneighbors()[1][:, :5]]
    new = run_resample(data, categorical="kind", standardize=False, provenance=True).data[240:]
    around = nearest[class_rows.searchsorted(new["parent_row"] - 1)]
    assert (around == new["neighbour_row"].to_numpy()[:, None] - 1).any(axis=1).all()
    votes = data["kind"].to_numpy()[around]
    support = (votes[:, :, None] == np.arange(3)).sum(axis=1)
    assert (support[np.arange(160), new["kind"]] == support.max(axis=1)).all()


@pytest.mark.parametrize("backend", ["numpy", "imblearn"])
def test_categorical_features_use_the_value_difference_metric(backend):
    # Red and pink are nearly always rare; blue and navy nearly never.
    rare = ["red"] + ["pink"] * 3 + ["blue"] + ["navy"] * 3
    data = pl.DataFrame(
        {"hue": ["blue"] * 20 + ["navy"] * 61 + ["pink"] + rare, "y": [0] * 82 + [1] * 8}
    )
    new = run_resample(data, k=3, backend=backend, provenance=True).data[90:]
    assert set(new["hue"]) == {"pink", "navy"}
    if backend == "numpy":
        assert ((new["parent_row"] <= 86) == (new["hue"] == "pink")).all()


def test_one_hot_booleans_stay_consistent():
    flags = {f"is_{n}": pl.col("id") % 4 == n for n in range(4)}
    result = run_resample(CLOUD.with_columns(**flags)).data
    assert set(result.select(pl.sum_horizontal(*flags)).to_series()) == {1}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ratio": 0.25}, [300, 90, 75]),
        ({"counts": {"1": 100}}, [300, 100, 40]),
        ({"repeat": 3}, [300, 90, 120]),
        ({"method": "under", "ratio": 0.4}, [100, 90, 40]),
        ({"method": "under", "fraction": 0.35}, [105, 90, 40]),
        ({"method": "under", "counts": {0: 1, 1: 89}}, [1, 89, 40]),
    ],
)
def test_size_options_set_the_class_sizes(options, expected):
    assert count_class_sizes(run_resample(CLOUD, **options)) == dict(enumerate(expected))


def test_repeat_copies_every_row_equally():
    rare = run_resample(CLOUD, method="over", repeat=3).data.filter(y=2)
    assert set(rare["a"].value_counts()["count"]) == {3}
    assert rare["id"].null_count() == 80


def test_over_and_under_chain():
    grow = fp.Resample(ratio=0.5, provenance=True)
    result = run_resample(CLOUD, grow, fp.Resample("under", ratio=0.75), fp.Resample())
    assert count_class_sizes(result) == {0: 200, 1: 200, 2: 200}
    assert result.data["is_synthetic"].sum() == result.report.rows_added == 270
    assert set(result.rejects["_reason"]) == {"undersampled"}


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series([False, True]),
        pl.Series(["no", "yes"], dtype=pl.Categorical),
        pl.Series([0.1, 0.7], dtype=pl.Float32),
        pl.Series([LARGE_INTEGER, LARGE_INTEGER + 1]),
        pl.Series([dt.date(2030, 1, 1), dt.date(2030, 1, 2)]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_type(labels):
    data = build_point_cloud((30, 10))
    result = run_resample(data.with_columns(y=labels.gather(data["y"])), counts={labels[1]: 25})
    assert count_class_sizes(result) == {labels[0]: 30, labels[1]: 25}
    assert fp.Fitted.from_json(result.fitted.to_json()).transform(data.drop("y")).height == 40


@pytest.mark.parametrize(
    ("name", "reference", "options"),
    [
        ("NearMiss", under_sampling.NearMiss, {"version": 2}),
        ("SVMSMOTE", over_sampling.SVMSMOTE, {"random_state": 0}),
        ("smote-enn", combine.SMOTEENN, {"random_state": 0}),
        ("ClusterCentroids", under_sampling.ClusterCentroids, {"random_state": 0}),
    ],
)
def test_any_imbalanced_learn_sampler_by_name(name, reference, options):
    result = run_resample(
        CLOUD, method=name, backend="imblearn", standardize=False, options=options
    )
    points, labels = reference(**options).fit_resample(X, Y)
    expected = pl.DataFrame(points, FEATURES).with_columns(y=labels)
    assert_frame_equal(result.data.drop("id"), expected, check_row_order=False)
    assert count_class_sizes(result) == Counter(labels)
    assert result.data["id"].null_count() == result.report.rows_added


def test_columns_left_out_come_from_the_parent():
    data = CLOUD.with_columns(c=pl.when(pl.col("id") % 2 == 0).then("c"))
    new = run_resample(data, columns=["a", "b"], provenance=True).data[430:]
    assert new["c"].equals(data["c"].gather(new["parent_row"] - 1))


@pytest.mark.parametrize("bucket_bytes", [1 << 30, 100], ids=["gathered", "in two passes"])
def test_report_has_the_minoritys_distance_to_its_centroid(bucket_bytes):
    memory = Budget(4000, bucket_bytes, 1 << 30, 1 << 30, threads=2)
    learned = run_resample(CLOUD, method="under", memory=memory).report.steps[0].learned
    expected = np.linalg.norm(X[Y == 2] - X[Y == 2].mean(axis=0), axis=1).mean()
    assert learned["minority_distance_to_centroid"] == pytest.approx(expected)
    assert learned["classes"][0] == {"class": 0, "before": 300, "after": 40}


def test_model_recall_matches_imblearn():
    train, test = (
        build_point_cloud((2000, 60), seed=1),
        build_point_cloud((500, 500), seed=2).filter(y=1),
    )

    def compute_recall(points, labels):
        return LogisticRegression().fit(points, labels).predict(test[FEATURES].to_numpy()).mean()

    actual, inputs = run_resample(train).data, (train[FEATURES].to_numpy(), train["y"].to_numpy())
    theirs = compute_recall(*over_sampling.SMOTE(random_state=0).fit_resample(*inputs))
    assert compute_recall(actual[FEATURES].to_numpy(), actual["y"].to_numpy()) == pytest.approx(
        theirs, abs=0.03
    )
    assert theirs > compute_recall(*inputs) + 0.3


def test_class_of_one_is_copied():
    result = run_resample(build_point_cloud((5, 1)))
    assert result.data.filter(y=1)["a"].n_unique() == 1
    assert "one row of class 1" in result.report.notices[0]


def test_only_clean_resamples():
    fitted = run_resample(CLOUD, provenance=True).fitted
    assert_frame_equal(fitted.clean(CLOUD).data, CLOUD)


def test_pandas_and_files(tmp_path):
    expected = run_resample(CLOUD).data
    frame = run_resample(CLOUD.to_pandas()).data
    assert isinstance(frame, pd.DataFrame)
    assert_frame_equal(pl.from_pandas(frame), expected)
    CLOUD.write_csv(tmp_path / "in.csv")
    recipe = fp.Recipe(fp.Resample(), target="y", ids="id")
    assert_frame_equal(
        recipe.clean(tmp_path / "in.csv", tmp_path / "out.parquet").data.collect(), expected
    )


def test_only_the_minority_must_fit_in_memory():
    data, memory = build_point_cloud((5000, 20)), Budget(20_000, 20_000, 0, 20_000, threads=2)
    assert count_class_sizes(run_resample(data, memory=memory)) == {0: 5000, 1: 5000}
    assert count_class_sizes(run_resample(data, method="under", memory=memory)) == {0: 20, 1: 20}
    with pytest.raises(fp.UsageError, match=r"all rows for tomek.*`memory`"):
        run_resample(data, method="tomek", memory=memory)


def with_invalid_value(name, value):
    return CLOUD.with_columns(
        pl.when(pl.col("id") == np.argmax(Y)).then(value).otherwise(name).alias(name)
    )


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (with_invalid_value("b", None), {}, "'b' is missing in 1 row of class 2"),
        (
            with_invalid_value("b", float("nan")),
            {"method": "enn"},
            "'b' is missing in 1 row of the table",
        ),
        (with_invalid_value("b", float("inf")), {}, "'b' is infinite"),
        (with_invalid_value("b", pl.lit("n.k.")), {}, "'b' is text only because of 1 cell"),
        (with_invalid_value("y", None), {}, "column 'y' is missing in 1 of 430 rows"),
        (CLOUD.filter(y=1), {}, "All rows have the class 1"),
        (CLOUD.with_columns(y="a"), {}, "column 'y' do not look like classes"),
        (build_point_cloud((5, 1)), {"backend": "imblearn"}, "one row of class 1"),
        (CLOUD, {"counts": {7: 10}}, "class 7, but column 'y' has only the classes 0, 1, 2"),
        (CLOUD, {"counts": {0: 10}}, "class 0, which has 300"),
        (CLOUD, {"columns": ["a", "id"]}, "'id' is the target or an id"),
        (CLOUD["y", "id"], {}, "no columns to measure"),
        (CLOUD, {"method": "smot"}, "Did you mean 'smote'"),
        (CLOUD, {"method": "NearMis", "backend": "imblearn"}, "Did you mean 'NearMiss'"),
        (CLOUD, {"ratio": 0.5, "repeat": 2}, "only one"),
        (CLOUD, {"fraction": 0.5}, "method='under'"),
        (CLOUD, {"method": "tomek", "ratio": 0.5}, "does not go with"),
        (CLOUD, {"backend": "imblearn", "options": {"k_neighbours": 2}}, "'k_neighbors'"),
    ],
)
def test_refusals_name_the_cause(data, options, message):
    with pytest.raises(fp.FastprepError, match=message):
        run_resample(data, **options)


def test_random_sampling_takes_missing_features():
    assert count_class_sizes(run_resample(with_invalid_value("b", None), method="over"))[2] == 300
