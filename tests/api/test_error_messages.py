"""Names and calls from other libraries either work or raise an error that names the remedy."""

import jsonschema
import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep.reference import build_recipe_schema
from fastprep.serialization.recipe_file import parse_yaml

TABLE = pl.DataFrame({"kg": [1.0, None, 3.0, 4.0], "sold": [0, 1, 0, 1]})
FRAME = TABLE.to_pandas()
RECIPE = fp.Recipe(fp.Impute())


@pytest.mark.parametrize(
    ("call", "expected_text"),
    [
        (lambda: fp.Recipe.from_yaml("steps: [fillna]"), "mean 'impute'"),
        (lambda: fp.Recipe.from_yaml("steps: [zzz]"), "'weights'"),
        (lambda: fp.read(TABLE, sep=","), "mean 'separator'"),
        (lambda: fp.split(TABLE, test_size=0.2), "mean 'sizes'"),
        (lambda: RECIPE.clean(TABLE, reject=True), "mean 'rejects'"),
        (lambda: RECIPE.fit(TABLE, save_fitted="f.json"), "mean 'output'"),
        (lambda: RECIPE.fit(TABLE).check(TABLE, max_mising=0.1), "mean 'max_missing'"),
        (lambda: RECIPE.fit(TABLE).check(TABLE, max_unseen=1), "Write 1%"),
        (lambda: RECIPE.fit(TABLE).transform({"kg": 1}, "out.csv"), "put it in a list"),
        (lambda: RECIPE.fit(TABLE).inverse_transform({"kg": 1}, "out.csv"), "put it in a list"),
        (lambda: fp.OneHot(keep=True), "mean 'keep_original'"),
        (lambda: RECIPE.transform(TABLE), r"fit\(train\).transform"),
        (lambda: RECIPE.fit_transform(TABLE), r"clean\(data\).data"),
        (lambda: RECIPE.fit(TABLE).fit(TABLE), "fitted.recipe.fit"),
        (lambda: RECIPE.fit(FRAME, FRAME.sold), "target="),
        (lambda: RECIPE.fit(FRAME, y=FRAME.sold), "target="),
        (lambda: RECIPE.clean(FRAME, FRAME.sold), "target="),
        (lambda: fp.split(FRAME, FRAME.sold), "includes the target"),
        (lambda: fp.split(FRAME, stratify=FRAME.sold), "stratify is not valid.*as in 'sold'"),
        (lambda: fp.Recipe(target=TABLE["sold"]), "as in 'sold'"),
        (lambda: fp.Impute(FRAME.kg), "as in 'kg'"),
        (lambda: fp.Scale().fit_transform(TABLE), "Put it in a recipe"),
        (lambda: fp.profile(TABLE, taget="sold"), "mean 'target'"),
        (lambda: fp.Cast({"a": "flaot"}), r"mean 'float'\?$"),
        (lambda: RECIPE.fit(TABLE).transform(TABLE.drop("kg")), "fitted with. Add what"),
        (lambda: RECIPE.fit(TABLE).transform({"kgs": 1, "sold": 0}), "mean 'kgs'"),
        (lambda: fp.Recipe(fp.Cast({"t": "time"})).clean([{"t": "18.00.00"}]), "`format`"),
    ],
)
def test_error_message_names_the_remedy(call, expected_text):
    with pytest.raises(fp.FastprepError, match=expected_text):
        call()


def test_hasattr_is_false_for_a_missing_method():
    assert not hasattr(RECIPE, "transform")


@pytest.mark.parametrize(
    ("alias", "dtype"),
    [
        ("float64", pl.Float64),
        ("uint8", pl.UInt8),
        ("double", pl.Float64),
        ("object", pl.String),
        (np.float32, pl.Float32),
        (np.dtype("int16"), pl.Int16),
        (str, pl.String),
    ],
)
def test_cast_accepts_common_dtype_aliases(alias, dtype):
    assert fp.Recipe(fp.Cast({"sold": alias})).clean(TABLE).data["sold"].dtype == dtype


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("cast: {Age: int}", fp.Cast({"Age": "int"})),
        ("rename: {Age: years}", fp.Rename({"Age": "years"})),
        ("cast: {types: {a: int}, errors: null}", fp.Cast({"a": "int"}, errors="null")),
        ("cast: {types: {a: int}, errors: fail}", fp.Cast({"a": "int"})),
        ("one_hot: {unknown: error}", fp.OneHot(unknown="raise")),
        ("ordinal: {unknown: null}", fp.Ordinal(unknown="null")),
        ("rule: {columns: a, min: 0, action: fail}", fp.Rule("a", min=0, action="raise")),
    ],
)
def test_yaml_accepts_shorthands_and_synonyms(text, step):
    text = f"steps:\n  - {text}"
    assert fp.Recipe.from_yaml(text) == fp.Recipe(step)
    assert jsonschema.Draft202012Validator(build_recipe_schema()).is_valid(parse_yaml(text, ""))
