import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler
from sklearn.utils import estimator_checks

import fastprep as fp
from fastprep.sklearn import Model, Transformer

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "age": np.where(rng.random(90) < 0.1, np.nan, rng.normal(40, 9, 90)),
        "town": rng.choice(["Ely", "Rye", "Diss"], 90),
        "spend": rng.normal(size=90),
    },
    index=rng.permutation(90) + 100,
)
SOLD = (FRAME["spend"] + rng.normal(0, 0.5, 90) > 0.7).to_numpy()
MIXED_TYPE_RECIPE = fp.Recipe(fp.Impute(strategy="mean"), fp.Scale(), fp.OneHot())
NUMERIC_RECIPE = fp.Recipe(fp.Impute(strategy="mean"), fp.Scale())


@estimator_checks.parametrize_with_checks(
    [
        Transformer(NUMERIC_RECIPE),
        Model(NUMERIC_RECIPE, LogisticRegression()),
        Model(NUMERIC_RECIPE, Ridge()),
    ],
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
def test_scikit_learns_checks_of_names_and_output(check):
    getattr(estimator_checks, check)("Transformer", Transformer(NUMERIC_RECIPE))


@pytest.mark.parametrize("convert", [lambda f: f, pl.from_pandas, lambda f: f.to_numpy()])
def test_agrees_with_a_column_transformer(convert):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    reference = ColumnTransformer(
        [("a", numbers, ["age"]), ("b", OneHotEncoder(), ["town"]), ("c", numbers, ["spend"])]
    )
    transformer, X = Transformer(MIXED_TYPE_RECIPE), convert(FRAME)
    actual = transformer.fit_transform(X)
    assert type(actual) is type(X)
    assert_allclose(np.asarray(actual), reference.fit_transform(FRAME), atol=1e-12)
    assert list(np.asarray(transformer.inverse_transform(actual))[:, 1]) == list(FRAME["town"])


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("convert", [lambda f: f, pl.from_pandas])
def test_set_output_keeps_names_and_types(convert, output):
    transformer = Transformer(fp.Recipe(fp.Impute())).set_output(transform=output)
    actual = transformer.fit_transform(convert(FRAME))
    assert type(actual).__module__.startswith(output)
    assert list(actual.columns) == ["age", "town", "spend"]
    assert actual["age"].to_numpy().dtype == float


def test_inside_a_column_transformer():
    parts = [("prep", Transformer(MIXED_TYPE_RECIPE), ["age", "town"])]
    actual = ColumnTransformer(parts).set_output(transform="pandas").fit_transform(FRAME)
    assert list(actual.columns) == [
        f"prep__{name}" for name in ("age", "town_Diss", "town_Ely", "town_Rye")
    ]
    assert actual.index.equals(FRAME.index)


def test_features_exclude_target_derived_columns_and_ids():
    recipe = fp.Recipe(fp.Scale("spend", suffix="_z"), target="spend", ids="town")
    assert list(Transformer(recipe).fit_transform(FRAME).columns) == ["age"]
    model = Model(fp.Recipe(fp.Impute(), *recipe.steps, target="spend", ids="town"), Ridge())
    assert list(model.fit(FRAME).estimator_.feature_names_in_) == ["age"]


@pytest.mark.parametrize("convert", [lambda f: f, pl.from_pandas])
def test_fit_transform_cross_fits_and_keeps_the_rows_that_filters_drop(convert):
    recipe = fp.Recipe(fp.DropMissing(), fp.TargetEncode(), target="sold")
    actual = np.asarray(Transformer(recipe).fit_transform(convert(FRAME), SOLD)["town"])
    result, null_mask = recipe.clean(FRAME.assign(sold=SOLD)), FRAME["age"].isna()
    assert_allclose(actual[~null_mask], result.data["town"])
    assert_allclose(actual[null_mask], result.fitted.transform(FRAME[null_mask])["town"])
    with pytest.raises(fp.UsageError, match="Move it earlier"):
        Transformer(fp.Recipe(*reversed(recipe.steps))).fit_transform(FRAME, SOLD)


def test_grid_search_reaches_step_options():
    recipe = fp.Recipe(*MIXED_TYPE_RECIPE.steps, fp.Resample())
    grid = {
        "recipe__resample__k": np.array([2, 3]),
        "recipe__scale": [fp.Scale(method="robust"), "passthrough"],
        "estimator__C": [1e-6, 1],
    }
    model = Model(recipe, LogisticRegression(max_iter=500))
    search = GridSearchCV(model, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    best = search.fit(FRAME, SOLD).best_estimator_
    assert best.estimator_.C == 1
    assert best.fitted_.recipe.steps[-1].k == search.best_params_["recipe__resample__k"]
    assert best.report_.rows_added > 0
    assert clone(model).recipe == recipe == fp.Recipe(*MIXED_TYPE_RECIPE.steps, fp.Resample())
    with pytest.raises(ValueError, match="Did you mean 'strategy'"):
        model.set_params(recipe__impute__stratgy="median")


def test_transformer_in_a_searched_pipeline():
    pipeline = make_pipeline(Transformer(MIXED_TYPE_RECIPE), LogisticRegression())
    grid = {"transformer__recipe__impute__strategy": ["median", "knn"]}
    assert (
        GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(FRAME, SOLD).best_score_ > 0.7
    )


def test_weights_become_sample_weights():
    model = Model(fp.Recipe(*MIXED_TYPE_RECIPE.steps, fp.Weights()), LogisticRegression()).fit(
        FRAME, SOLD
    )
    reference = make_pipeline(
        Transformer(MIXED_TYPE_RECIPE), LogisticRegression(class_weight="balanced")
    )
    assert_allclose(
        model.predict_proba(FRAME), reference.fit(FRAME, SOLD).predict_proba(FRAME), 1e-6
    )


def test_predictions_are_inverse_transformed():
    X, y = FRAME[["spend"]], np.exp(FRAME["spend"] / 2 + rng.normal(3, 0.1, 90))
    model = Model(fp.Recipe(fp.Power("price"), target="price"), LinearRegression()).fit(X, y)
    reference = TransformedTargetRegressor(LinearRegression(), transformer=PowerTransformer()).fit(
        X, y
    )
    assert_allclose(model.predict(X), reference.predict(X), rtol=1e-5)
    assert model.score(X, y) == pytest.approx(reference.score(X, y))


@pytest.mark.parametrize(
    ("step", "is_classification"),
    [
        (fp.Derive("y", "y / 100"), False),
        (fp.Replace("y", {"yes": "Y"}), True),
        (fp.Ordinal("y"), True),
    ],
    ids=repr,
)
def test_target_that_predictions_would_not_match_is_refused(step, is_classification):
    X = pl.DataFrame({"a": np.arange(40.0)})
    y = np.where(X["a"] > 20, "yes", "no") if is_classification else X["a"].to_numpy() * 100
    estimator = LogisticRegression() if is_classification else LinearRegression()
    with pytest.raises(ValueError, match="Change y beforehand"):
        Model(fp.Recipe(step, target="y"), estimator).fit(X, y)


@pytest.mark.parametrize("action", ["clip", "drop"])
def test_outlier_filter_on_the_target_is_allowed(action):
    X = pd.DataFrame({"a": np.arange(40.0)})
    recipe = fp.Recipe(fp.Outliers("y", action=action), fp.Scale("y"), target="y")
    model = Model(recipe, LinearRegression()).fit(X, np.r_[X["a"][:20], 1e6, X["a"][21:]])
    assert model.score(X, X["a"]) > 0.98


def test_pure_noise_scores_no_better_than_chance():
    noise = np.random.default_rng(1)
    X = pl.DataFrame(noise.normal(size=(400, 150)))
    X = X.with_columns(code=pl.Series(noise.integers(0, 200, 400)).cast(pl.String))
    y = noise.random(400) < 0.2
    recipe = fp.Recipe(fp.TargetEncode(), fp.SelectFeatures(k=10), fp.Resample(), target="y")
    scores = cross_val_score(Model(recipe, KNeighborsClassifier()), X, y, scoring="roc_auc")
    assert scores.mean() < 0.56

    # Cleaning before the split leaks the target, which inflates the score on the same data.
    cleaned = recipe.clean(X.with_columns(y=y)).data
    leaked_scores = cross_val_score(
        KNeighborsClassifier(), cleaned.drop("y"), cleaned["y"], scoring="roc_auc"
    )
    assert leaked_scores.mean() > 0.8
