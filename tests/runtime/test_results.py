"""The pandas index, the report and the inverse transform of a result."""

import pandas as pd
import polars as pl
import pytest

import fastprep as fp

FRAME = pd.DataFrame({"who": [7, 8, 9, 4], "kg": [2.0, 2.0, None, 6.0], "sold": [0, 0, 0, 1]})
TABLE = pl.DataFrame({"kg": [1.0, 2.0, 6.0], "town": ["Ely", "Rye", "Ely"]})


def test_named_index_is_written_but_not_seen_by_steps(tmp_path):
    out, rejects = tmp_path / "out.csv", tmp_path / "rejects.csv"
    result = fp.Recipe(fp.Dedupe(), fp.Impute()).clean(FRAME.set_index("who"), out, rejects)
    assert out.read_text() == "who,kg,sold\n7,2.0,0\n9,4.0,0\n4,6.0,1\n"
    assert pl.read_csv(rejects).select("who", "_row").rows() == [(8, 2)]
    assert list(result.fitted.schema) == ["kg", "sold"]
    transformed = result.fitted.transform(
        FRAME.set_index("who"), tmp_path / "all.parquet"
    ).collect()
    assert transformed["who"].to_list() == [7, 8, 9, 4]


@pytest.mark.parametrize(
    ("frame", "columns"),
    [
        (FRAME[1:], ["who", "kg", "sold"]),
        (FRAME.set_index(["sold", "who"]), ["sold", "who", "kg"]),
        (FRAME.set_index("who", drop=False), ["who", "kg", "sold"]),
        (FRAME.rename_axis("kg"), ["kg_index", "who", "kg", "sold"]),
        (FRAME.set_axis(list("abcd")), ["index", "who", "kg", "sold"]),
    ],
)
def test_index_levels_become_output_columns(tmp_path, frame, columns):
    assert fp.Recipe().clean(frame, tmp_path / "out.parquet").data.collect().columns == columns


def test_an_index_follows_moved_rows_and_new_rows_have_none(tmp_path):
    frame = pd.DataFrame({"who": range(10, 40), "kg": range(30), "sold": [0] * 22 + [1] * 8})
    recipe = fp.Recipe(fp.Resample(), fp.Shuffle(), target="sold")
    rows = recipe.clean(frame.set_index("who"), tmp_path / "out.parquet").data.collect()
    assert rows["who"].null_count() == 14
    assert (rows["who"] - rows["kg"]).drop_nulls().to_list() == [10] * 30


def test_transform_accepts_a_list_of_dicts():
    fitted = fp.Recipe(fp.Impute()).fit(TABLE)
    records = [{"kg": None, "town": "Rye"}, {"kg": 5, "town": None}]
    assert fitted.transform(records) == [{"kg": 2.0, "town": "Rye"}, {"kg": 5.0, "town": "Ely"}]


def test_report_lists_added_and_dropped_columns():
    report = fp.Recipe(fp.OneHot(), fp.Rename({"kg": "mass"})).clean(TABLE).report
    one_hot, rename = report.to_dict()["steps"]
    assert one_hot["columns_added"] == ["town_Ely", "town_Rye"]
    assert one_hot["columns_dropped"] == ["town"]
    assert (rename["columns_added"], rename["columns_renamed"]) == ([], 1)
    assert "1 column dropped ('town')" in str(report)
    assert "Ely" not in report.without_samples().to_json()


def test_text_report_formats_learned_state():
    steps = fp.Cast({"kg": "int"}), fp.Impute("kg", by="town"), fp.Outliers("same")
    text = str(fp.Recipe(*steps).clean(TABLE.with_columns(same=1)).report)
    for expected_text in (
        "kg: int (Int64)",
        "kg: by group, 'Ely' = 1; 'Rye' = 2",
        "same: no bounds",
    ):
        assert expected_text in text


@pytest.mark.parametrize("step", [fp.Impute(strategy="knn"), fp.Outliers(method="knn", k=2)])
def test_no_report_shows_training_rows(step):
    table = pl.DataFrame({"a": [1.0, 2.0, 3.0, 4.25, 5.0], "b": [1.0, 3.0, 2.0, 4.0, 5.0]})
    report = fp.Recipe(step).clean(table).report
    assert report.steps[0].learned["rows"] == 5
    assert "4.25" not in f"{report}{report.to_dict()['steps']}"


def test_a_cast_to_the_type_as_read_changes_no_cell(tmp_path):
    (path := tmp_path / "raw.csv").write_text(
        "kg,day,ok,code\n1.5,2024-01-31,true,007\n2,,false,8\n"
    )

    def count_changed_cells(**types):
        return fp.Recipe(fp.Cast(types)).clean(path).report.steps[0].cells_changed

    assert count_changed_cells(kg="float", day="date", ok="bool") == 0
    assert count_changed_cells(code="int") == 1


def test_inverse_stops_at_a_non_invertible_step():
    steps = fp.Scale(), fp.Impute("kg"), fp.Math("kg", method="abs"), fp.Rename({"kg": "mass"})
    result = fp.Recipe(*steps).clean(TABLE.with_columns(cm=pl.col("kg") * 2))
    with pytest.warns(fp.FastprepNotice, match="'kg' is not restored, as math"):
        restored = result.fitted.inverse_transform(result.data)
    assert restored["kg"].to_list() == result.data["mass"].to_list()
    assert restored["cm"].to_list() == pytest.approx([2, 4, 12])
    filled = fp.Recipe(*steps[:2]).clean(TABLE)
    assert filled.fitted.inverse_transform(filled.data)["kg"].to_list() == pytest.approx([1, 2, 6])
