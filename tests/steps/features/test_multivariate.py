"""Tests of `Interact`, `PCA`, `Cluster` and `SelectFeatures`."""

import dataclasses

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import cluster, decomposition, ensemble, feature_selection, linear_model
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import KFold
from sklearn.preprocessing import PolynomialFeatures, scale

import fastprep as fp
from fastprep.testing import StepContract, create_partitioned_budget

rng = np.random.default_rng(0)
POINTS = rng.normal(size=(150, 5)) @ (np.diag([1, 5, 2, 1, 0.1]) + 0.1) + 30
TABLE = pl.DataFrame(POINTS, list("abcde"))
TABLE_WITH_NULLS = TABLE.with_columns(pl.when(pl.int_range(150) % 11 > 0).then("a"))
PRICE = 2 * POINTS[:, 0] - POINTS[:, 2] + rng.normal(0, 0.3, 150)
PRICED = TABLE.with_columns(y=PRICE)


class TestInteract(StepContract):
    step, data = fp.Interact(["a", "b"], method="polynomial"), TABLE_WITH_NULLS


class TestPCA(StepContract):
    step, data = fp.PCA(k=2), TABLE_WITH_NULLS


class TestCluster(StepContract):
    step, data = fp.Cluster(k=3, standardize=True), TABLE_WITH_NULLS


class TestSelectFeatures(StepContract):
    step, data, target = fp.SelectFeatures(k=2), TABLE_WITH_NULLS.with_columns(y=PRICE), "y"


class TestSelectByModel(StepContract):
    step, target = fp.SelectFeatures(method="lasso", alpha=0.1), "y"
    data = TABLE_WITH_NULLS.with_columns(y=PRICE)


@pytest.mark.parametrize("method", ["products", "polynomial"])
def test_products_agree_with_scikit_learn(method):
    reference = PolynomialFeatures(3, interaction_only=method == "products", include_bias=False)
    actual = fp.Recipe(fp.Interact(method=method, degree=3)).clean(TABLE).data
    assert_allclose(actual.to_numpy(), reference.fit_transform(POINTS))


def test_product_of_int32_columns_does_not_overflow():
    data = pl.DataFrame({"a": [60000], "b": [50000]}).cast(pl.Int32)
    assert fp.Recipe(fp.Interact()).clean(data).data["a_x_b"].item() == 3_000_000_000


def test_exceeding_max_columns_raises():
    with pytest.raises(fp.UsageError, check=lambda error: error.code == "too_many_columns"):
        fp.Recipe(fp.Interact(method="polynomial", degree=50)).fit(TABLE)


@pytest.mark.parametrize(
    "options", [{}, {"k": 2, "whiten": True}, {"variance": 0.9}, {"k": 3, "standardize": True}]
)
def test_components_agree_with_scikit_learn(options):
    component_count = options.get("k") or options.get("variance")
    reference = decomposition.PCA(
        component_count, whiten=options.get("whiten", False), svd_solver="full"
    )
    complete = TABLE_WITH_NULLS.drop_nulls().to_numpy()
    expected = reference.fit_transform(scale(complete) if "standardize" in options else complete)
    result = fp.Recipe(fp.PCA(**options)).clean(TABLE_WITH_NULLS)
    assert_allclose(result.data.drop_nulls().to_numpy(), expected, atol=1e-8)
    reconstructed = reference.inverse_transform(expected)
    if "standardize" in options:
        reconstructed = reconstructed * complete.std(axis=0) + complete.mean(axis=0)
    assert_allclose(
        result.fitted.inverse_transform(result.data).drop_nulls().to_numpy(), reconstructed
    )


@pytest.mark.parametrize("step", [fp.PCA(), fp.Cluster()], ids=repr)
def test_error_for_no_complete_rows_names_null_column(step):
    with pytest.raises(fp.DataError, match="Column 'c' has the fewest values"):
        fp.Recipe(step).fit(TABLE.with_columns(c=pl.lit(None, pl.Float64)))


@pytest.mark.parametrize("step", [fp.PCA(k=2), fp.Cluster(), fp.Interact()], ids=repr)
def test_error_quotes_non_numeric_value(step):
    data = TABLE.select("a", b=TABLE["b"].cast(pl.String).scatter(4, "tbc"))
    with pytest.raises(fp.DataError, match="'tbc'"):
        fp.Recipe(step).fit(data)


def test_clusters_agree_with_scikit_learn():
    actual = fp.Recipe(fp.Cluster(k=4, seed=3)).clean(TABLE).data["cluster"]
    assert_allclose(actual, cluster.KMeans(4, n_init=10, random_state=3).fit_predict(POINTS))


def test_centers_of_large_table_are_means_over_all_rows():
    true_labels = rng.integers(0, 3, 60_000)
    points = rng.normal(size=(60_000, 2)) + 20 * true_labels[:, None]
    data = pl.DataFrame(points)
    result = fp.Recipe(fp.Cluster(k=3)).clean(data, memory=create_partitioned_budget(data, 3))
    actual = result.data["cluster"].to_numpy()
    assert adjusted_rand_score(true_labels, actual) == 1
    means = [points[actual == label].mean(axis=0) for label in range(3)]
    assert_allclose(result.fitted.learned[0].state["centres"], means, atol=1e-10)


def test_k_is_capped_at_distinct_row_count():
    result = fp.Recipe(fp.Cluster()).clean(pl.DataFrame({"x": [1, 1, 5, 5]}))
    assert result.data["cluster"].n_unique() == 2
    assert "lowered to 2" in result.report.notices[0]


def fit_selection(data, **options):
    return fp.Recipe(fp.SelectFeatures(**options), target="y").fit(data).learned[0].state


def test_scores_agree_with_pandas_and_scikit_learn():
    def compute_scores(data, method):
        return list(fit_selection(data, method=method)["scores"].values())

    data = TABLE_WITH_NULLS.with_columns(y=PRICE)
    assert_allclose(compute_scores(data, "correlation"), data.to_pandas().corr()["y"].abs()[:-1])
    information = feature_selection.mutual_info_regression(POINTS, PRICE, random_state=0)
    assert_allclose(compute_scores(PRICED, "mutual_info"), information)
    forest = ensemble.RandomForestRegressor(random_state=0).fit(POINTS, PRICE)
    assert_allclose(compute_scores(PRICED, "trees"), forest.feature_importances_)
    lasso = linear_model.LassoCV(cv=KFold(5, shuffle=True, random_state=0))
    expected = np.abs(lasso.fit(scale(POINTS), PRICE).coef_) / PRICE.std()
    assert_allclose(compute_scores(PRICED, "lasso"), expected, atol=1e-6)


def test_correlation_ratio_matches_anova_f_statistic():
    grades = np.array(["low", "mid", "high"])[np.digitize(PRICE, [29, 31])]
    eta = np.array(list(fit_selection(TABLE.with_columns(y=grades))["scores"].values()))
    assert_allclose(eta**2 / (1 - eta**2) * 147 / 2, feature_selection.f_classif(POINTS, grades)[0])


@pytest.mark.parametrize("method", ["forward", "backward", "lasso", "mutual_info"])
@pytest.mark.parametrize("target", [PRICE, PRICE > 30], ids=["number", "classes"])
def test_predictive_columns_are_selected(method, target):
    assert fit_selection(TABLE.with_columns(y=target), method=method, k=2)["kept"] == ["a", "c"]


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_sequential_selection_stops_below_minimum_gain(method):
    assert fit_selection(PRICED, method=method)["kept"] == ["a", "c"]


def test_best_column_is_kept_if_none_reaches_threshold():
    result = fp.Recipe(fp.SelectFeatures(threshold=0.999), target="y").clean(PRICED)
    assert result.data.width == 2
    assert "only the best is kept" in result.report.notices[0]


def test_selection_exceeding_memory_limit_suggests_sample():
    memory = dataclasses.replace(create_partitioned_budget(PRICED, 1), result_bytes=1000)
    with pytest.raises(fp.UsageError, match="set `sample`"):
        fp.Recipe(fp.SelectFeatures(method="trees"), target="y").fit(PRICED, memory=memory)
    assert fit_selection(PRICED, method="lasso", k=2, sample=60)["kept"] == ["a", "c"]


def test_default_starts_recover_well_separated_clusters():
    rng = np.random.default_rng(0)
    groups = np.arange(360) % 16
    points = np.column_stack([groups // 4, groups % 4]) * 8 + rng.normal(size=(360, 2))
    table = pl.DataFrame(points, orient="row")
    for seed in range(12):
        actual = fp.Recipe(fp.Cluster(k=16, seed=seed)).clean(table).data["cluster"]
        assert len(set(zip(groups, actual, strict=True))) == 16


@pytest.mark.parametrize("offset", [0, 1e9])
def test_correlation_is_accurate_with_large_offset(offset):
    x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    data = pl.DataFrame({"x": x + offset, "flat": np.full(5000, 0.1), "y": x + noise})
    scores = (
        fp.Recipe(fp.SelectFeatures(), target="y").clean(data).report.steps[0].learned["scores"]
    )
    assert scores == {"x": pytest.approx(np.corrcoef(data["x"], data["y"])[0, 1], 1e-9), "flat": 0}
