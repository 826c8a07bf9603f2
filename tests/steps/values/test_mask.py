"""The values that `Mask` writes, and how it gets its key."""

import hashlib
import hmac
import pickle

import pandas as pd
import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import StepContract

KEY = "0123456789abcdef-test-key"
OTHER_KEY = "fedcba9876543210-test-key"
DATA = pl.DataFrame({"name": ["Ann", "Zoë", None, "Ann", ""], "account": [7, 8, 9, None, 7]})


def compute_digest(text, key=KEY):
    if text is None:
        return None
    return hmac.new(key.encode(), str(text).encode(), hashlib.sha256).hexdigest()[:32]


@pytest.fixture(autouse=True)
def set_key(monkeypatch):
    monkeypatch.setenv("FASTPREP_MASK_KEY", KEY)


class TestHash(StepContract):
    step = fp.Mask(["name", "account"])
    data = DATA


class TestPartial(StepContract):
    step = fp.Mask("name", method="partial")
    data = DATA


def test_hash_is_truncated_hmac_sha256():
    result = fp.Recipe(fp.Mask(["name", "account"])).clean(DATA)
    assert result.data.rows() == [tuple(map(compute_digest, row)) for row in DATA.rows()]


def test_digest_does_not_depend_on_the_input_format(tmp_path):
    recipe, path = fp.Recipe(fp.Mask("account")), tmp_path / "accounts.csv"
    DATA.write_csv(path)
    expected = list(map(compute_digest, DATA["account"]))
    assert recipe.clean(path).data["account"].to_list() == expected
    floats = pd.DataFrame({"account": [7, 8, 9, None, 7]})
    assert pl.from_pandas(recipe.clean(floats).data)["account"].to_list() == expected


def test_text_is_hashed_as_written(tmp_path):
    path = tmp_path / "phones.csv"
    path.write_text("phone,n\n+14155550100,1\n1.10,2\n,3\n")
    digests = fp.Recipe(fp.Mask("phone")).clean(path).data["phone"].to_list()
    assert digests == [compute_digest("+14155550100"), compute_digest("1.10"), None]


def test_redact_and_partial_need_no_key(monkeypatch):
    monkeypatch.delenv("FASTPREP_MASK_KEY")
    data = pl.DataFrame({"text": ["078-05-1120", "1234", "x", "jo@mail.example.org", None]})
    partial = fp.Recipe(fp.Mask("text", method="partial")).clean(data).data["text"].to_list()
    assert partial == ["****1120", "****34", "****", "****@mail.example.org", None]
    redacted = fp.Recipe(fp.Mask("text", method="redact")).clean(data).data["text"].to_list()
    assert redacted == ["****"] * 4 + [None]


def test_argument_overrides_the_environment_in_each_call():
    fitted = fp.Recipe(fp.Mask("name")).fit(DATA, mask_key=OTHER_KEY)
    record = DATA.row(0, named=True)
    for options in ({"mask_key": OTHER_KEY}, {}, {"mask_key": OTHER_KEY, "threads": 1}):
        expected = compute_digest("Ann", options.get("mask_key", KEY))
        assert fitted.transform(record, **options)["name"] == expected
        assert fitted.transform(DATA, **options)["name"][0] == expected
        assert fitted.transform(DATA.lazy(), **options).collect()["name"][0] == expected
    assert b"test-key" not in pickle.dumps(fitted)


def test_fitted_file_loads_without_a_key_but_does_not_run(monkeypatch):
    recipe = fp.Recipe(fp.Mask("name"))
    text = recipe.fit(DATA).to_json()
    monkeypatch.delenv("FASTPREP_MASK_KEY")
    fitted, record = fp.Fitted.from_json(text), DATA.row(0, named=True)
    assert fitted.check(DATA)
    for call, data in [(recipe.fit, DATA), (fitted.clean, DATA), (fitted.transform, record)]:
        with pytest.raises(fp.UsageError) as caught:
            call(data)
        assert caught.value.code == "mask_key_required"
    monkeypatch.setenv("FASTPREP_MASK_KEY", KEY)
    assert fitted.transform(record)["name"] == compute_digest("Ann")


@pytest.mark.parametrize("key", ["", "hunter2", 12345678901234567890])
def test_short_key_is_an_error_that_does_not_quote_it(key):
    with pytest.raises(fp.UsageError) as caught:
        fp.Recipe(fp.Mask("name")).clean(DATA, mask_key=key)
    assert caught.value.code == "invalid_mask_key"
    assert not key or str(key) not in str(caught.value)


def test_redacted_rejects_are_not_hashed():
    recipe = fp.Recipe(fp.DropMissing("account"), fp.Mask("name"))
    corrected = recipe.clean(DATA, rejects=True).rejects.with_columns(account=1)
    with pytest.raises(fp.DataError) as caught:
        recipe.clean(corrected)
    assert caught.value.code == "redacted_reject"
    with pytest.raises(fp.DataError) as caught:  # Only the step can tell, without `_reason`.
        recipe.clean(corrected.select(DATA.columns))
    assert caught.value.code == "redacted_input"
