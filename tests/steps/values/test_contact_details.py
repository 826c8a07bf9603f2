"""`StandardizePhones` and `StandardizeEmails`, against manually written expected values."""

import subprocess
import sys

import pandas as pd
import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import StepContract

PHONES = {
    "(415) 555-2671": "+14155552671",
    " 415.555.2671 ": "+14155552671",
    "1-415-555-2671 ext. 12": "+14155552671;ext=12",
    "+44 (0)20 7946 0958": "+442079460958",
    "011 49 30 901820": "+4930901820",
    "n/a": None,
    "": None,
    None: None,
}
EMAILS = {
    " Ann.Lee+News@Example.COM ": "ann.lee+news@example.com",
    "Bo Ek <bo@example.org>": "bo@example.org",
    "mailto:cy@example.org": "cy@example.org",
    "di@xn--mnchen-3ya.de": "di@münchen.de",
    "N/A": None,
    None: None,
}
CASES = [
    (fp.StandardizePhones, {"region": "us"}, PHONES, ["555-2671", "000 000 0000", "call me"]),
    (fp.StandardizeEmails, {}, EMAILS, ["ann@", "a@b@example.com", "ann@example,com"]),
]


class TestPhones(StepContract):
    step = fp.StandardizePhones("phone", region="US")
    data = pl.DataFrame({"phone": list(PHONES)})


class TestEmails(StepContract):
    step = fp.StandardizeEmails("email")
    data = pl.DataFrame({"email": list(EMAILS)})


@pytest.mark.parametrize(("step_class", "options", "expected", "invalid_values"), CASES)
def test_standard_forms_and_error_policies(step_class, options, expected, invalid_values):
    def clean(values, errors):
        recipe = fp.Recipe(step_class("value", errors=errors, **options))
        return recipe.clean(pl.DataFrame({"value": values}), rejects=True)

    values, standard_values = [*expected, *invalid_values], list(expected.values())
    rejected = clean(values, "reject")
    assert rejected.data["value"].to_list() == standard_values
    assert rejected.rejects["value"].to_list() == invalid_values
    nulled = clean(values, "null")
    assert nulled.data["value"].to_list() == [*standard_values, None, None, None]
    assert nulled.report.notices[0].fields["row_count"] == 3
    assert clean(standard_values, "raise").report.steps[0].cells_changed == 0
    with pytest.raises(fp.DataError, match=invalid_values[0]) as caught:
        clean(values, "raise")
    assert caught.value.code == "invalid_row"


def test_national_number_needs_a_region():
    with pytest.raises(fp.DataError, match="region"):
        fp.Recipe(fp.StandardizePhones("phone")).clean(pl.DataFrame({"phone": ["4155552671"]}))
    with pytest.raises(fp.UsageError, match="GB"):
        fp.StandardizePhones("phone", region="UK")


def test_phone_numbers_stored_as_numbers(tmp_path):
    recipe = fp.Recipe(fp.StandardizePhones("phone", region="US", format="international"))
    frame = pd.DataFrame({"phone": [4155552671, None], "n": [1, 2]})
    frame.astype("Int64").to_csv(tmp_path / "phones.csv", index=False)
    expected = ["+1 415-555-2671", None]
    assert pl.from_pandas(recipe.clean(frame).data)["phone"].to_list() == expected
    assert recipe.clean(tmp_path / "phones.csv").data["phone"].to_list() == expected


def test_case_keep_lowercases_only_the_domain():
    recipe = fp.Recipe(fp.StandardizeEmails("email", case="keep"))
    assert (
        recipe.clean(pl.DataFrame({"email": ["Ann@Example.COM"]})).data.item() == "Ann@example.com"
    )


def test_libraries_load_on_first_use_and_dns_resolver_is_not_imported():
    code = """
import sys, fastprep as fp, polars as pl
steps = fp.StandardizePhones("phone"), fp.StandardizeEmails("email")
assert not {"phonenumbers", "email_validator"} & sys.modules.keys()
fp.Recipe(steps[1]).clean(pl.DataFrame({"email": ["ann@example.com"]}))
assert "email_validator" in sys.modules and "dns.resolver" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
