"""Per-row fit parameters reach the estimator only while they are aligned with the rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.pipeline import Pipeline

import fastprep as fp
from fastprep.sklearn import Model

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"amount": RANDOM.normal(size=20)})
Y, WEIGHTS = RANDOM.normal(size=20), RANDOM.random(20)
PIPELINE = Pipeline([("step", LinearRegression())])


@pytest.mark.parametrize("container", [np.array, list, pd.Series, pl.Series])
@pytest.mark.parametrize(
    "step", [fp.Shuffle(), fp.Filter("amount > 0"), fp.Sample(fraction=0.5)], ids=repr
)
def test_per_row_parameter_is_refused_when_rows_change(step, container):
    with pytest.raises(ValueError, match="step__sample_weight") as caught:
        Model(fp.Recipe(step), PIPELINE).fit(X, Y, step__sample_weight=container(WEIGHTS))
    assert caught.value.code == "per_row_fit_parameter"


def test_per_row_parameter_is_passed_when_rows_are_unchanged():
    model = Model(fp.Recipe(fp.Impute()), PIPELINE).fit(X, Y, step__sample_weight=WEIGHTS)
    expected = LinearRegression().fit(X, Y, sample_weight=WEIGHTS).predict(X)
    assert model.predict(X) == pytest.approx(expected)


def test_other_parameters_are_passed_when_rows_change():
    estimator = SGDRegressor(max_iter=1, tol=None, learning_rate="constant", eta0=1e-12)
    model = Model(fp.Recipe(fp.Shuffle()), estimator).fit(X, Y, coef_init=np.array([7.0]))
    assert model.estimator_.coef_ == pytest.approx([7.0])


@pytest.mark.parametrize("container", [pl.DataFrame, pd.DataFrame])
def test_estimator_error_names_the_non_numeric_features(container):
    days = pd.date_range("2031-01-01", periods=20).to_numpy()
    table = container({"amount": Y, "day": days, "shop": ["a", "b"] * 10})
    with pytest.raises((TypeError, ValueError), match=r"recipe: 'day'.* 'shop'\. Encode"):
        Model(fp.Recipe(fp.DateParts()), LinearRegression()).fit(table, Y)
