"""The rule actions `flag` and `warn`, `max_failed`, and rejects that list adjacent rules."""

import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import StepContract, create_partitioned_budget

ORDERS = pl.DataFrame(
    {"key": [1, 2, 2, 4, 5], "kg": [1, -2, -3, None, 5], "code": ["a", "zz", "a", "zz", "b"]}
)


class TestFlagRule(StepContract):
    step, data = fp.Rule("kg", min=0, action="flag", max_failed=9), ORDERS


class TestWarnRule(StepContract):
    step, data = fp.Rule("kg", min=0, action="warn"), ORDERS


@pytest.mark.parametrize(
    ("options", "name", "expected"),
    [
        ({"columns": "kg", "min": 0}, "kg_invalid", [0, 1, 1, 0, 0]),
        ({"columns": "key", "max": 4, "unique": True, "name": "bad"}, "bad", [0, 0, 1, 0, 1]),
        ({"condition": "kg >= key"}, "is_invalid", [0, 1, 1, 0, 0]),
    ],
)
def test_flag_adds_a_column(options, name, expected):
    result = fp.Recipe(fp.Rule(**options, action="flag")).clean(ORDERS)
    assert result.data.equals(ORDERS.with_columns(pl.Series(name, expected).cast(pl.Boolean)))
    assert result.report.notices == []


def test_warn_keeps_rows_and_counts_violations():
    result = fp.Recipe(fp.Rule("kg", min=0, action="warn")).clean(ORDERS)
    [notice] = result.report.notices
    assert result.data.equals(ORDERS)
    assert (notice.code, notice.fields["row_count"]) == ("rule_violated", 2)
    assert "kg = -2" in notice
    with pytest.warns(fp.FastprepNotice):
        assert result.fitted.transform(ORDERS.row(1, named=True))["kg"] == -2


@pytest.mark.parametrize("action", ["reject", "null", "flag", "warn"])
@pytest.mark.parametrize(("passing", "failing"), [(2, 1), ("50%", "49%"), (0.5, 0.49)])
def test_max_failed_applies_to_the_rows_that_reach_the_rule(action, passing, failing, tmp_path):
    def clean(limit, output):
        rule = fp.Rule("kg", min=0, action=action, max_failed=limit)
        recipe = fp.Recipe.from_yaml(fp.Recipe(fp.DropMissing(), rule).to_yaml())
        recipe.clean(ORDERS, tmp_path / output, tmp_path / f"rejects of {output}")

    clean(passing, "passed.csv")
    with pytest.raises(fp.TooManyRejects) as caught:
        clean(failing, "failed.csv")
    assert caught.value.code == "too_many_failed"
    assert "2 of 4 rows" in str(caught.value)
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"passed.csv", "rejects of passed.csv", "rejects of failed.csv"}


@pytest.mark.parametrize(
    "options",
    [
        {"min": 0, "max_failed": "150%"},
        {"min": 0, "max_failed": 1, "action": "raise"},
        {"min": 0, "reference_key": "id"},
        {"reference": "weights", "reference_key": ["a", "b"]},
    ],
)
def test_invalid_options_raise(options):
    with pytest.raises(fp.UsageError) as caught:
        fp.Rule("kg", **options)
    assert caught.value.code == "invalid_option"


@pytest.mark.parametrize("spill", [False, True])
def test_reject_lists_every_adjacent_rule(spill):
    recipe = fp.Recipe(
        fp.Rule("code", pattern="[a-z]", action="warn", name="short"),
        fp.Rule("kg", min=0, required=True),
        fp.Rule("code", reference="codes"),
        fp.Derive("double", "key * 2"),
        fp.Rule("double", max=2),
    )
    references = {"codes": pl.DataFrame({"code": list("abcdefghij")})}
    memory = create_partitioned_budget(ORDERS, 2, spill)
    result = recipe.clean(ORDERS, rejects=True, references=references, memory=memory)
    too_long, unknown = "short: code = zz does not match [a-z]", "code = zz is not in codes"
    assert result.rejects.select("_step", "_reason").rows() == [
        ("rule_2", f"{too_long}; kg = -2 is below 0; {unknown}"),
        ("rule_2", "kg = -3 is below 0"),
        ("rule_2", f"{too_long}; kg is missing; {unknown}"),
        ("rule_4", "double = 10 is above 2"),
    ]


def test_repeated_key_is_listed_last():
    recipe = fp.Recipe(fp.Rule("key", unique=True), fp.Rule("kg", min=-2))
    assert recipe.clean(ORDERS, rejects=True).rejects["_reason"].to_list() == [
        "kg = -3 is below -2; key = 2 is also in row 2"
    ]


def test_adjacent_rule_does_not_disclose_a_dropped_column(tmp_path):
    data = pl.DataFrame({"kg": [-1, 1], "email": ["secret", "a"]})
    recipe = fp.Recipe(fp.Rule("kg", min=0), fp.Rule("email", allowed="a"), fp.Drop("email"))
    result = recipe.clean(data, rejects=True, report=tmp_path / "report.html")
    assert "secret" in result.rejects["_reason"].item()
    assert "secret" not in (tmp_path / "report.html").read_text()
