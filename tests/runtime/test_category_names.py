"""Columns that are named after categories disclose no masked or dropped value."""

import polars as pl
import pytest

import fastprep as fp

PATIENTS = pl.DataFrame({"diagnosis": ["asthma", "gout", "gout"], "age": [30, 40, 50]})
ENCODERS = [
    fp.OneHot(keep_original=True),
    fp.SplitCells("diagnosis", method="indicators", keep_original=True),
]


@pytest.mark.parametrize("encoder", ENCODERS, ids=["one_hot", "split_cells"])
def test_encoding_before_a_mask_is_an_error(encoder):
    with pytest.raises(fp.UsageError, match="'diagnosis'") as caught:
        fp.Recipe(encoder, fp.Mask("diagnosis", method="redact")).clean(PATIENTS)
    assert caught.value.code == "column_names_have_masked_values"


@pytest.mark.parametrize("encoder", ENCODERS, ids=["one_hot", "split_cells"])
def test_report_omits_the_categories_of_dropped_indicators(encoder, tmp_path):
    recipe = fp.Recipe(encoder, fp.Scale(), fp.Select("age"))
    report = recipe.clean(PATIENTS, report=tmp_path / "run.html").report
    assert "gout" not in report.to_json() + str(report) + (tmp_path / "run.html").read_text()
    assert len(report.steps[0].columns_added) == 2


def test_report_names_a_dropped_indicator_if_another_remains():
    report = fp.Recipe(fp.OneHot(), fp.Drop("diagnosis_gout")).clean(PATIENTS).report
    assert report.steps[1].columns_dropped == ("diagnosis_gout",)
