import datetime as dt
from decimal import Decimal

import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import StepContract

NAN = float("nan")
ORDERS = pl.DataFrame(
    {
        "key": [1, 2, 2, None, None, 6],
        "kg": [3.0, NAN, 80.0, None, 50.0, -1.0],
        "code": ["AB1", "AB12", None, "xAB1", "AB2", "AB3\n"],
    }
)


def run_clean(*steps, data=ORDERS):
    return fp.Recipe(*steps).clean(data, rejects=True)


def get_rejected_rows(*steps, data=ORDERS):
    return run_clean(*steps, data=data).rejects["_row"].to_list()


class TestDropRows(StepContract):
    step, data = fp.DropRows([1, "3-4"]), ORDERS
    exempt = {  # noqa: RUF012
        "test_fused_equals_one_at_a_time": "Its numbers are those of the input."
    }

    def test_row_numbers_refer_to_the_input(self):
        result = run_clean(fp.DropMissing("code"), fp.DropRows([4, "6-"]))
        assert result.rejects.select("_row", "_step").rows() == [
            (3, "drop_missing"), (4, "drop_rows"), (6, "drop_rows"),
        ]  # fmt: skip
        assert get_rejected_rows(fp.DropRows(range(2, 4))) == [2, 3]

    def test_new_data_keeps_its_rows(self):
        assert self.recipe.fit(ORDERS).clean(ORDERS).data.height == 6

    @pytest.mark.parametrize("rows", [0, -1, "5-2", "x", [True]])
    def test_invalid_row_number_is_refused(self, rows):
        with pytest.raises(fp.UsageError, match="rows="):
            fp.DropRows(rows)


class TestFilter(StepContract):
    step, data = fp.Filter("kg > 10 OR code LIKE 'x%'"), ORDERS

    def test_null_does_not_meet_a_condition(self):
        assert get_rejected_rows(fp.Filter("kg > 10")) == [1, 2, 4, 6]
        assert get_rejected_rows(fp.Filter("kg > 10", action="drop")) == [3, 5]

    def test_reason_shows_the_values(self):
        assert run_clean(fp.Filter("kg >\n 10")).rejects["_reason"][0] == (
            "does not meet kg > 10 (kg = 3.0)"
        )

    def test_transform_skips_the_filter(self):
        fitted = fp.Recipe(fp.Filter("CAST(n AS INT) > 1")).fit(pl.DataFrame({"n": ["2"]}))
        assert fitted.transform({"n": "x"}) == {"n": "x"}


class TestRuleWithNullAction(StepContract):
    step, data = fp.Rule("kg", min=0, condition="key <> 2", action="null"), ORDERS

    def test_sets_only_its_columns_to_null(self):
        result = run_clean(self.step)
        assert result.data["kg"].to_list() == [3.0, None, None, None, 50.0, None]
        assert result.data["key"].equals(ORDERS["key"])

    def test_yaml_null_is_the_action(self):
        recipe = fp.Recipe.from_yaml("steps:\n- rule: {columns: kg, max: 4, action: null}")
        assert recipe.clean(ORDERS).data["kg"][2] is None


class TestUniqueRule(StepContract):
    step, data = fp.Rule("key", unique=True), ORDERS

    def test_missing_keys_are_not_repeats(self):
        assert run_clean(self.step).rejects["_reason"].to_list() == ["key = 2 is also in row 2"]
        assert get_rejected_rows(fp.Rule(["key", "kg"], unique=True)) == []

    def test_record_is_validated_except_for_uniqueness(self):
        fitted = fp.Recipe(fp.Rule("key", unique=True, required=True)).fit(ORDERS.select("key"))
        assert fitted.transform({"key": 2}) == {"key": 2}
        with pytest.raises(fp.DataError, match="key is missing"):
            fitted.transform({"key": None})


@pytest.mark.parametrize(
    ("rule", "rows"),
    [
        (fp.Rule("kg", max=50), [3]),
        (fp.Rule("kg", min=0, max=50), [3, 6]),
        (fp.Rule("key", min=1.5, max=1e30), [1]),
        (fp.Rule("kg", required=True), [2, 4]),
        (fp.Rule("kg", allowed=[3, 50]), [3, 6]),
        (fp.Rule("code", allowed="AB1"), [2, 4, 5, 6]),
        (fp.Rule("code", pattern=r"AB\d|AB12"), [4, 6]),
        (fp.Rule("key", pattern="[12]"), [6]),
        (fp.Rule(condition="kg < 10 * key"), [3]),
    ],
    ids=repr,
)
def test_rules_find_their_rows(rule, rows):
    assert get_rejected_rows(rule) == rows


@pytest.mark.parametrize(
    ("series", "limit"),
    [
        (pl.Series([0.1 + 0.2, 0.3001]), 0.3),
        (pl.Series([0.3, 0.3001], dtype=pl.Float32), 0.3),
        (pl.Series([dt.timedelta(2), dt.timedelta(3)]), dt.timedelta(2)),
        (pl.Series([86_399_999, 86_400_000]).cast(pl.Datetime("ms")), "1970-01-01"),
        (pl.Series([2**53, 2**53 + 1]), 2**53),
        (pl.Series([Decimal("0.30"), Decimal("0.31")]), 0.3),
        (pl.Series([dt.date(2024, 1, 31), dt.date(2024, 2, 1)]), "2024-01-31"),
        (pl.Series([dt.datetime(2024, 1, 31, 23), dt.datetime(2024, 2, 1)]), dt.date(2024, 1, 31)),
    ],
)
def test_value_on_the_bound_stays(series, limit):
    assert get_rejected_rows(fp.Rule("x", max=limit), data=series.to_frame("x")) == [2]


def test_failure_names_row_rule_and_value():
    with pytest.raises(fp.DataError, match=r"[Rr]ow 3.*weight: kg = 80.0 is above 50"):
        run_clean(fp.Rule("kg", max=50, action="fail", name="weight"))


def test_transform_raises_for_what_would_be_rejected():
    with pytest.raises(fp.DataError, match="above 50"):
        fp.Recipe(fp.Rule("kg", max=50)).fit(ORDERS).transform(ORDERS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "kg"}, "give min"),
        ({"min": 1}, "name the `columns`"),
        ({"columns": "kg", "min": 2, "max": 1}, "Swap"),
        ({"columns": "kg", "min": "soon"}, "'soon' is not"),
        ({"columns": "code", "pattern": "("}, "regular expression"),
    ],
)
def test_invalid_options_are_reported(options, message):
    with pytest.raises(fp.UsageError, match=message):
        run_clean(fp.Rule(**options))
