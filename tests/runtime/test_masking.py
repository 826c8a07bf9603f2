"""No artifact of a run holds an input value of a masked column, or the key."""

import logging
import re
import traceback
import warnings

import polars as pl
import pytest

import fastprep as fp

KEY = "qzqz-key-0123456789abcdef"
# Every secret contains one of these, in any letter case.
MARKERS = ("qzqz", "77113")
HEADER = "email,account,age,city\n"
ROWS = "".join(
    f"O'Qzqz{index % 3}@example.com,{7711300 + index},{20 + index},{('Rome', 'Oslo')[index % 2]}\n"
    for index in range(40)
)
MASK = fp.Mask(["email", "account"])


def assert_no_secret(text):
    assert [marker for marker in MARKERS if marker in text.lower()] == [], text


def format_error(error):
    """Return the messages of the exception chain, and the fields, without source lines."""
    lines = traceback.format_exception(error, limit=0)
    return "".join(lines) + repr(error.fields) + repr(error.args)


@pytest.fixture
def input_path(tmp_path):
    path = tmp_path / "input.csv"
    path.write_text(HEADER + ROWS)
    return path


@pytest.fixture(autouse=True)
def set_key(monkeypatch):
    monkeypatch.setenv("FASTPREP_MASK_KEY", KEY)


RECIPES = {
    "filters": [fp.Filter("account % 2 = 0"), MASK],
    "renamed": [
        fp.Rename({"email": "mail"}),
        fp.CleanText("mail", case="lower"),
        fp.Dedupe("mail"),
        fp.Mask(["mail", "account"]),
    ],
    "derived": [
        fp.Derive("login", "lower(email)"),
        fp.Derive("copy", "email"),
        fp.Filter("copy LIKE '%1@%'"),
        fp.CleanText("copy", case="upper"),
        fp.Drop(["email", "copy"]),
        fp.Mask(["login", "account"]),
    ],
    "extracted": [
        fp.Derive("domain", "email"),
        fp.CleanText("domain", extract="@(.*)"),
        fp.StandardizeEmails("email"),
        MASK,
    ],
    "rules": [fp.Rule("age", max=50), fp.Rule("email", pattern=".*1@.*"), MASK],
    "unpivoted": [
        fp.Cast({"account": "string"}),
        fp.Unpivot(["email", "account"]),
        fp.Filter("age < 50"),
        fp.Mask("value"),
    ],
    "cast": [fp.Cast({"email": "int"}, errors="reject"), MASK],
    "nulled": [fp.Cast({"email": "int"}, errors="null"), MASK],
    "fuzzy": [fp.Dedupe(["email", "account", "city"], method="fuzzy"), MASK],
}


@pytest.mark.parametrize("steps", RECIPES.values(), ids=RECIPES)
def test_no_artifact_has_a_secret(steps, input_path, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "fastprep")
    bad_lines = "qzqz@example.com,7711399,1,Oslo,extra\nqzqz@example.com,7711398,old,Oslo\n"
    input_path.write_text(f"Export for qzqz\n{HEADER}{ROWS}{bad_lines}")
    read = {"bad_lines": "reject", "bad_values": "reject", "types": {"age": "int"}}
    recipe, directory = fp.Recipe(*steps, read=read), tmp_path / "outputs"
    directory.mkdir()
    result = recipe.clean(
        input_path,
        directory / "output.csv",
        directory / "rejects.csv",
        changes=directory / "changes.csv",
        report=directory / "report.json",
        save_fitted=directory / "fitted.json",
    )
    recipe.clean(input_path, report=directory / "report.html")
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        fitted = recipe.fit(input_path)
        fitted.check(input_path, directory / "check.json")
        input_path.write_text(HEADER + ROWS)
        if steps not in (RECIPES["cast"], RECIPES["rules"]):  # These raise in `transform`.
            fitted.transform(input_path).collect()
            fitted.transform(input_path, directory / "transformed.csv")

    assert result.rejects.collect().height == result.report.rows_rejected >= 2
    for path in directory.iterdir():
        # The coordinates of a plot can contain any digits.
        assert_no_secret(re.sub(r"(?s)<path.*?>", "", path.read_text(encoding="utf-8")))
    learned = [step.learned for step in result.report.steps]
    texts = [result.report, learned, caplog.text, recipe.explain(input_path)]
    assert_no_secret(repr([*texts, *(vars(notice.message) for notice in notices)]))


def test_rejects_keep_the_other_columns_and_reasons(input_path):
    recipe = fp.Recipe(fp.Filter("age < 59"), fp.Dedupe("email"), MASK)
    rejects = recipe.clean(input_path, rejects=True).rejects
    assert rejects.row(0) == ("(redacted)",) * 2 + (23, "Oslo", 4, "dedupe", "duplicate of row 1")
    assert "age = 59" in rejects["_reason"][-1]


@pytest.mark.parametrize(
    ("steps", "read", "code"),
    [
        ([fp.Cast({"email": "int"})], {}, "invalid_row"),
        ([], {"types": {"email": "int"}}, "invalid_value"),
    ],
)
def test_errors_name_the_row_but_no_secret(steps, read, code, input_path):
    with pytest.raises(fp.DataError) as caught:
        fp.Recipe(*steps, MASK, read=read).clean(input_path)
    assert caught.value.code == code
    assert "row 1" in str(caught.value)
    assert_no_secret(format_error(caught.value))


def test_rejected_file_notice_has_no_secret(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"email": "a", "account": 1}\n')
    (tmp_path / "b.jsonl").write_text('{"email": "qzqz\', "account": 7711300\n')
    report = fp.Recipe(MASK).clean(tmp_path / "*.jsonl", bad_files="reject").report
    assert len(report.rejected_files) == 1
    assert_no_secret(report.to_json())


def test_record_error_has_no_secret():
    fitted = fp.Recipe(fp.Cast({"pin": "int"}), fp.Mask("pin")).fit(pl.DataFrame({"pin": ["1"]}))
    with pytest.raises(fp.DataError) as caught:
        fitted.transform({"pin": "qzqz"})
    assert_no_secret(format_error(caught.value))


def test_error_about_an_unmasked_column_quotes_its_value(input_path):
    with pytest.raises(fp.DataError, match="Rome"):
        fp.Recipe(fp.Cast({"city": "int"}), MASK).clean(input_path)


@pytest.mark.parametrize(
    "step",
    [fp.Impute("email"), fp.GroupRare("email"), fp.Impute("age", by="email")],
    ids=repr,
)
def test_state_with_secrets_is_not_reported_or_saved(step, input_path, tmp_path):
    recipe = fp.Recipe(step, MASK)
    result = recipe.clean(input_path)
    assert_no_secret(result.report.to_json() + repr(result.report.steps[0].learned))
    for save in (result.fitted.save, lambda path: recipe.clean(input_path, save_fitted=path)):
        with pytest.raises(fp.UsageError) as caught:
            save(tmp_path / "fitted.json")
        assert caught.value.code == "fitted_file_has_masked_values"
    assert not (tmp_path / "fitted.json").exists()


@pytest.mark.parametrize("columns", [None, "city", "owner"])
def test_repairs_that_involve_secrets_are_not_reported_or_saved(columns, tmp_path):
    owners = [f"qzqz {name}" for name in ("Anderson", "Baptiste", "Castillo", "Dubois")] * 50
    cities = ["Chicago", "Houston", "Portland", "Seattle"] * 50
    owners[0], cities[1] = "qzqz Andersan", "Houstan"
    data = pl.DataFrame({"owner": owners, "city": cities})
    recipe = fp.Recipe(fp.Repair(columns), fp.Mask("owner"))
    result = recipe.clean(data, changes=True, report=tmp_path / "run.html")
    assert result.report.steps[0].cells_changed
    assert_no_secret((tmp_path / "run.html").read_text(encoding="utf-8"))
    assert_no_secret(result.report.to_json() + repr(result.changes.rows()))
    with pytest.raises(fp.UsageError) as caught:
        result.fitted.to_json()
    assert caught.value.code == "fitted_file_has_masked_values"


def test_categories_of_a_masked_enum_are_not_saved():
    data = pl.DataFrame({"name": pl.Series(["qzqz"], dtype=pl.Enum(["qzqz"]))})
    with pytest.raises(fp.UsageError) as caught:
        fp.Recipe(fp.Mask("name")).fit(data).to_json()
    assert caught.value.code == "fitted_file_has_masked_values"
