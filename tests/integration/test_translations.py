"""Evaluate both expressions in each table row of docs/translations.md, and compare the results."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from imblearn import over_sampling, under_sampling
from sklearn import decomposition, feature_selection, impute, preprocessing
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.model_selection import train_test_split
from sklearn.utils.class_weight import compute_sample_weight

import fastprep as fp

PAGE = (Path(__file__).parents[2] / "docs" / "translations.md").read_text("utf-8")
REFERENCE_MODULES = [
    decomposition,
    feature_selection,
    impute,
    preprocessing,
    over_sampling,
    under_sampling,
]


def parametrize_from_table(heading):
    """Parametrize a test with the `call` and `step` of each table row under `heading`."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    header, _, *lines = [line for line in section.splitlines() if line.startswith("|")]
    assert lines, header
    rows = [re.fullmatch(r"\| `(.+)` \| `(.+)` \|", line).groups() for line in lines]
    return pytest.mark.parametrize(("call", "step"), rows, ids=[step for _, step in rows])


@pytest.fixture(scope="module")
def namespace():
    """The variables of the page's code block, and the classes of `REFERENCE_MODULES`."""
    names = {name: getattr(module, name) for module in REFERENCE_MODULES for name in module.__all__}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], names)
    return names


def flatten_values(table):
    """Return the values of `table` as a flat list, with None for every missing value."""
    table = pd.DataFrame(table).astype(object)
    return [None if pd.isna(value) else value for value in table.to_numpy().ravel()]


@parametrize_from_table("pandas: rows and columns")
def test_row_and_column_selection_matches_pandas(namespace, call, step):
    expected = eval(call, namespace)
    assert not expected.equals(namespace["df"])
    pd.testing.assert_frame_equal(
        fp.Recipe(eval(step, namespace)).clean(namespace["df"]).data, expected
    )


@parametrize_from_table("pandas: values")
def test_computed_values_match_pandas(namespace, call, step):
    df = namespace["df"]
    clean = fp.Recipe(eval(step, namespace)).clean(df).data
    changed_columns = [name for name in clean if name not in df or not clean[name].equals(df[name])]
    assert flatten_values(clean[changed_columns]) == pytest.approx(
        flatten_values(eval(call, namespace))
    )


@parametrize_from_table("scikit-learn")
def test_transform_matches_scikit_learn(namespace, call, step):
    df, column_names = namespace["df"], eval(re.search(r'\((\[.*?\]|".*?")', step)[1])
    features = df[np.atleast_1d(column_names)]
    expected = eval(call, namespace).fit(features, df.sold).transform(features)
    fitted = fp.Recipe(eval(step, namespace), target="sold").fit(features.assign(sold=df.sold))
    np.testing.assert_allclose(fitted.transform(features), expected, atol=1e-6)


@parametrize_from_table("imbalanced-learn")
def test_resampling_matches_imbalanced_learn(namespace, call, step):
    df, sampler = namespace["df"][["kg", "pay", "sold"]], eval(call, namespace)
    _, labels = sampler.fit_resample(df[["kg", "pay"]], df.sold)
    clean = fp.Recipe(eval(step, namespace), target="sold").clean(df).data
    assert len(clean) != len(df)
    assert clean.sold.value_counts().to_dict() == labels.value_counts().to_dict()
    if not hasattr(sampler, "random_state"):
        assert list(clean.index) == sorted(sampler.sample_indices_)


def test_stratified_split_class_counts_match_scikit_learn(namespace):
    df = namespace["df"].drop_duplicates()
    expected = train_test_split(df, test_size=0.3, stratify=df.sold, random_state=0)
    actual = fp.split(df, "70/30", stratify="sold")
    assert [(len(part), part.sold.sum()) for part in actual] == [
        (len(part), part.sold.sum()) for part in expected
    ]


def test_weights_match_balanced_sample_weights(namespace):
    weighted = fp.Recipe(fp.Weights(), target="sold").clean(namespace["df"]).data
    np.testing.assert_allclose(
        weighted.weight, compute_sample_weight("balanced", namespace["df"].sold)
    )


def test_read_detects_delimiter_and_decimal_comma(tmp_path):
    path = tmp_path / "towns.csv"
    path.write_text("town;kg\nEly;1,5\n?;20,25\nRye;?\n")
    expected = pd.read_csv(path, sep=";", decimal=",", na_values="?")
    assert flatten_values(fp.read(path, missing="?").to_pandas()) == flatten_values(expected)
