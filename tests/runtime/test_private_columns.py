"""No drift reference or report has the input values of a dropped, encoded or masked column."""

import json
import warnings
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fastprep as fp

ROW_COUNT = 120
SECRETS = ["Qzx-731-4186", "Qzx-592-7735", "Qzx-846-2957"]
NUMERIC_SECRETS = [731_418_653, 592_773_541, 846_295_767]
PATTERNS = ["Qzx", *map(str, NUMERIC_SECRETS), *(f"{number:,}" for number in NUMERIC_SECRETS)]
MASK = fp.CleanText("secret", replace={r"^[A-Za-z]+-\d+": "masked"})


def build_table(secrets=SECRETS):
    generator = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "secret": [secrets[index % 3] for index in range(ROW_COUNT)],
            "town": generator.choice(["Ely", "Rye"], ROW_COUNT),
            "kg": pl.Series(generator.normal(70, 9, ROW_COUNT).round(2)).scatter(5, None),
        }
    )


def find_secrets(text):
    return [pattern for pattern in PATTERNS if pattern.lower() in text.lower()]


def collect_artifacts(recipe, data, directory, suffixes=("json", "txt")):
    """Return the text of the reference, the reports of both `clean` calls, and the checks."""
    fitted_path = directory / "fitted.json"
    result = recipe.clean(data, save_fitted=fitted_path)
    fitted, stored = fp.Fitted.load(fitted_path), json.loads(fitted_path.read_text())
    artifacts = {
        "reference": json.dumps(stored["reference"]),
        "stored notices": json.dumps([step["notices"] for step in stored["learned"]]),
        "repr": repr(result.report) + repr(result.report.steps),
    }
    for suffix in suffixes:
        path = directory / f"report.{suffix}"
        for name, cleaner in {"recipe": recipe, "fitted": fitted}.items():
            cleaner.clean(data, report=path)
            artifacts[f"{name} {suffix}"] = path.read_text()
        assert fitted.check(data, path).ok
        artifacts[f"check {suffix}"] = path.read_text()
    return artifacts


def assert_no_secrets(artifacts):
    assert {name: find_secrets(text) for name, text in artifacts.items()} == {
        name: [] for name in artifacts
    }


@pytest.mark.parametrize(
    "steps",
    [
        [fp.Drop("secret")],
        [fp.Select(["town", "kg"])],
        [fp.Rename({"secret": "code"}), fp.Drop("code")],
        [fp.Rename({"secret": "town", "town": "secret"}), fp.Drop("town")],
        [fp.Drop("secret"), fp.Derive("secret", "kg * 2")],
        [fp.Derive("suffix", "right(secret, 4)"), fp.Drop("secret")],
        [fp.Cast({"secret": "category"}), MASK],
        [MASK],
        [MASK, fp.OneHot("secret")],
        [fp.Derive("secret", "concat('x', right(secret, 4))")],
        [fp.Derive("secret", "concat(town, right(secret, 4))")],
        [fp.Derive("secret", "length(secret)")],
    ],
    ids=repr,
)
def test_fitted_file_and_reports_have_no_secret(tmp_path, steps):
    artifacts = collect_artifacts(fp.Recipe(*steps), build_table(), tmp_path)
    assert_no_secrets(artifacts | {"fitted file": (tmp_path / "fitted.json").read_text()})


@pytest.mark.parametrize(
    "steps",
    [
        [fp.Ordinal("secret")],
        [fp.FrequencyEncode("secret")],
        [fp.Replace("secret", values=dict(zip(SECRETS, "abc", strict=True)))],
        [fp.Impute("secret", strategy="mode"), MASK],
        [fp.Impute("kg", by="secret"), fp.Drop("secret")],
        [fp.Outliers("kg", by="secret"), fp.Drop("secret")],
        [fp.GroupRare("secret"), fp.Drop("secret")],
        [fp.Cast({"secret": "float"}, errors="null"), fp.Prune()],
        [fp.Sample(30, by="secret"), fp.Drop("secret")],
    ],
    ids=repr,
)
def test_reports_omit_secrets_in_learned_state(tmp_path, steps):
    assert_no_secrets(collect_artifacts(fp.Recipe(*steps), build_table(), tmp_path))


@pytest.mark.parametrize(
    "steps",
    [
        [fp.Drop("secret")],
        [fp.Derive("secret", "secret % 100")],
        [fp.Derive("secret", "right(cast(secret as varchar), 4)")],
        [fp.Scale("secret", method="minmax"), fp.Drop("secret")],
        [fp.Filter("secret > 0"), fp.Impute("secret", strategy="median"), fp.Drop("secret")],
    ],
    ids=repr,
)
def test_numeric_secrets_are_omitted(tmp_path, steps):
    assert_no_secrets(collect_artifacts(fp.Recipe(*steps), build_table(NUMERIC_SECRETS), tmp_path))


def test_reference_omits_rejected_values_that_the_mask_would_miss(tmp_path):
    recipe = fp.Recipe(fp.Filter("secret LIKE 'Qzx-%'"), MASK)
    table = build_table(["Qzx 111", *SECRETS[1:]])
    assert_no_secrets(collect_artifacts(recipe, table, tmp_path))


def test_classes_of_a_dropped_target_are_omitted(tmp_path):
    recipe = fp.Recipe(fp.Resample("under"), fp.Drop("secret"), target="secret")
    result = recipe.clean(build_table().head(100), report=tmp_path / "report.html")
    assert find_secrets(result.fitted.to_json()) == []
    assert find_secrets((tmp_path / "report.html").read_text()) == []


@pytest.mark.parametrize("step", [fp.Drop("secret"), MASK], ids=repr)
def test_html_reports_omit_secrets_in_rejects_and_skipped_lines(tmp_path, step):
    path = tmp_path / "input.csv"
    rows = build_table().write_csv() + f"{SECRETS[0]},Ely,1\n{SECRETS[0]},Ely,2\n"
    path.write_text(f"Export for {SECRETS[1]}\n\n{rows}")
    recipe = fp.Recipe(fp.Filter("kg > 1"), fp.Filter("kg > 2 OR secret = 'none'"), step)
    artifacts = collect_artifacts(recipe, path, tmp_path, ("json", "txt", "html"))
    assert_no_secrets(artifacts)
    assert "(kg = 1.0)" in artifacts["recipe html"]
    assert "Skipped lines" in artifacts["recipe html"]


def test_html_report_omits_secrets_in_bad_lines_and_values(tmp_path):
    path = tmp_path / "input.csv"
    rows = build_table().write_csv().splitlines()
    rows[50:50] = [f"{SECRETS[0]},Ely,1,2", f"{SECRETS[1]},Ely,heavy"]
    path.write_text("\n".join(rows) + "\n")
    read = {"types": {"kg": "float"}, "bad_lines": "reject", "bad_values": "reject"}
    fp.Recipe(fp.Drop("secret"), read=read).clean(path, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert (find_secrets(page), "heavy" in page) == ([], True)


def test_html_report_shows_skipped_lines_and_kept_values(tmp_path):
    (tmp_path / "input.csv").write_text(f"Annual export\n\n{build_table().write_csv()}")
    fp.Recipe().clean(tmp_path / "input.csv", report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<td>input.csv<td>1<td>title<td>Annual export" in page
    assert SECRETS[0] in page


@pytest.mark.parametrize(
    ("steps", "expected_count"),
    [
        ([fp.Impute("kg", by="secret"), fp.Drop("secret")], 1),
        ([fp.Outliers("kg", by="secret"), MASK], 1),
        ([fp.Impute("secret", strategy="mode"), fp.Drop("secret")], 1),
        ([fp.Ordinal("secret"), fp.Drop("secret")], 1),
        ([fp.Impute("kg", by="town"), fp.Drop("secret")], 0),
        ([MASK, fp.Impute("kg", by="secret")], 0),
        ([fp.Scale("kg"), fp.Drop("kg"), fp.OneHot("town")], 0),
    ],
    ids=repr,
)
def test_saving_names_steps_that_store_removed_values(tmp_path, steps, expected_count):
    fitted = fp.Fitted.from_json(fp.Recipe(*steps).fit(build_table()).to_json())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted.save(tmp_path / "fitted.json")
    notices = [warning.message.args[0] for warning in caught]
    expected = [("fitted_file_has_private_values", "'secret'")] * expected_count
    assert [(notice.code, notice.fields["columns"]) for notice in notices] == expected


def test_reference_describes_a_rewritten_column_by_its_new_values():
    fitted = fp.Recipe(MASK).fit(build_table())
    expected = {"masked-4186": 40, "masked-7735": 40, "masked-2957": 40}
    assert fitted.reference["columns"]["secret"]["levels"] == expected
    result = fitted.check(build_table(["Qzx-111-0000", *SECRETS[1:]]))
    assert (result.breaches[0].kind, result.breaches[0].examples) == ("unseen", ("masked-0000",))


@pytest.mark.parametrize("step", [fp.OneHot("secret"), fp.Ordinal("secret")], ids=repr)
def test_check_finds_unseen_levels_of_an_encoded_column(step):
    fitted = fp.Fitted.from_json(fp.Recipe(step).fit(build_table()).to_json())
    assert find_secrets(json.dumps(fitted.reference)) == []
    result = fitted.check(build_table(["Qzx-111-0000", *SECRETS[1:]]))
    assert (result.failed_columns, result.breaches[0].kind) == (["secret"], "unseen")
    assert find_secrets(result.render("json")) == []


def test_check_finds_a_shift_in_a_binned_column():
    fitted = fp.Recipe(fp.Bin("kg")).fit(build_table())
    assert fitted.check(build_table()).ok
    assert fitted.check(build_table().with_columns(pl.col("kg") * 2)).failed_columns == ["kg"]


def test_check_finds_missing_values_in_a_column_that_is_used_and_then_dropped():
    fitted = fp.Recipe(fp.DropMissing("secret"), fp.Drop("secret")).fit(build_table())
    result = fitted.check(build_table([None, *SECRETS[1:]]))
    assert [breach.kind for breach in result.breaches] == ["missing"]


@pytest.mark.parametrize("step", [fp.Drop("secret"), MASK], ids=repr)
def test_reference_with_input_values_is_checked_without_quoting_them(step):
    version_1_reference = fp.Recipe().fit(build_table()).reference
    fitted = replace(fp.Recipe(step).fit(build_table()), reference=version_1_reference)
    assert fitted.check(build_table()).ok
    result = fitted.check(build_table(["Qzx-111-0000", *SECRETS[1:]]))
    assert (result.failed_columns, find_secrets(result.render("json"))) == (["secret"], [])


@pytest.mark.parametrize(
    "text",
    [
        "# Qzx-1 isn't listed\nsecret,kg,cm\nA,1,2\nB,3,4\nC,5,7\n",
        "secret,kg,cm\nA,1,2\nB,3,4\nC,5,7\n\nNote: Qzx-1 isn't listed\n",
        "secret,kg,cm\nA,1,2\nB,3,4\nC,5,7\nTotal Qzx,9,13\n",
        "secret,kg,cm\nQzx,[kg],[cm]\nA,1,2\nB,3,4\nC,5,7\n",
        "secret,kg\n" + "1,1\n" * 200 + "Qzx,1\n",
    ],
)
def test_reader_notices_quote_no_secret(tmp_path, text):
    (tmp_path / "input.csv").write_text(text)
    assert find_secrets(fp.Recipe().clean(tmp_path / "input.csv").report.to_json()) == ["Qzx"]
    report = fp.Recipe(fp.Drop("secret")).clean(tmp_path / "input.csv").report
    assert find_secrets(report.to_json() + repr(report)) == []
