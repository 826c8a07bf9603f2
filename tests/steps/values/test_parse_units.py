"""Tests `ParseUnits` against conversions that are exact by definition."""

import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import StepContract


def parse(values: list[str | None], **options: object) -> list[object]:
    table = pl.DataFrame({"value": values})
    return fp.Recipe(fp.ParseUnits("value", **options)).clean(table).data["value"].to_list()


class TestParseUnits(StepContract):
    step = fp.ParseUnits("weight", errors="null")
    data = pl.DataFrame({"weight": ["1 kg", "250 g", None, "2 KG.", "heavy", "3"]})


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["12 oz", "12.0 OZ.", "16 ounce", "1 lb", "N/A", None], {}, [12, 12, 16, 16, None, None]),
        (["1,200.5 g", "-2kg", "7"], {"to": "g"}, [1200.5, -2000, 7]),
        (["1.200,5 g", "1,5 kg"], {"to": "g", "decimal": ","}, [1200.5, 1500]),
        (["1.2k", "3M", "2bn", "15"], {}, [1200, 3e6, 2e9, 15]),
        (["32 °F", "212F", "20 C", "300 K"], {"to": "degC"}, [0, 100, 20, 26.85]),
        (["500 ML", "1 L", "33 cl"], {"to": "ml"}, [500, 1000, 330]),
        (["5 m", "20 cm", "7 m"], {}, [5, 0.2, 7]),
        (["33 patients", "1 Patient"], {"to": "patients"}, [33, 1]),
        (["12 oz. Silo Can", "1 lb"], {"to": "oz", "trailing_text": "ignore"}, [12, 16]),
        (["5%", "7 %"], {}, [0.05, 0.07]),
        (["5%", "7"], {"to": "%"}, [5, 7]),
        (["0.05%", "0.06", "0.07"], {}, [0.05, 0.06, 0.07]),
        (["5%", "0.06", "0.07"], {}, [0.05, 0.06, 0.07]),
    ],
)
def test_quantities_are_converted(values, options, expected):
    assert parse(values, **options) == expected


def test_percentages_that_match_neither_reading_are_unchanged():
    table = pl.DataFrame({"value": ["5%", "600", "700"]})
    result = fp.Recipe(fp.ParseUnits("value")).clean(table)
    assert result.data.equals(table)
    assert [notice.code for notice in result.report.notices] == ["ambiguous_percentages"]


@pytest.mark.parametrize("text", ["3 blorp", "3 cm", "kg", "3 kg box", "1,5 kg", "3 kg/", "3 5%"])
def test_invalid_value_follows_errors(text):
    table = pl.DataFrame({"value": ["1 kg", text]})
    with pytest.raises(fp.DataError, match=text):
        parse(["1 kg", text], to="kg")
    assert parse(["1 kg", text], to="kg", errors="null") == [1, None]
    result = fp.Recipe(fp.ParseUnits("value", to="kg", errors="reject")).clean(table, rejects=True)
    assert result.rejects["value"].to_list() == [text]


def test_trailing_text_with_a_number_is_not_ignored():
    assert parse(["5 ft 3 in"], to="ft", trailing_text="ignore", errors="null") == [None]


def test_fitted_unit_applies_to_a_unit_not_seen_at_fit():
    fitted = fp.Recipe(fp.ParseUnits("value")).fit(pl.DataFrame({"value": ["1 kg", "2 kg"]}))
    assert fitted.transform({"value": "500 g"}) == {"value": 0.5}
