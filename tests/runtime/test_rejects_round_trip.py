"""A rejects table keeps the original text, and can be corrected and cleaned again."""

import datetime as dt

import pandas as pd
import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import create_partitioned_budget
from tests.capped import run_command

SUFFIXES = ["csv", "tsv", "csv.gz", "jsonl", "json", "parquet", "arrow", "xlsx"]
READ = {"types": {"fare": "float"}, "bad_values": "reject", "bad_lines": "reject"}
FARES = "id,fare,town\n1,2.5,Ely\n2,abc,Rye\n3,4.5,Ely,surplus\n4,-1.5,Ayr\n5,3.5,Rye\n"
LOCAL_FARES = "id;fare;day\n1;2,5;24/11/2031\n2;abc;03/04/2031\n3;-1,125;05/06/2031\n"


@pytest.fixture
def write_input(tmp_path):
    def write_file(text, name="input.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write_file


def correct_fare(rejects, path, new_text):
    """Write the `rejects` frame to `path`, with `new_text` in place of `abc`."""
    corrected = rejects.with_columns(pl.col("fare").replace("abc", new_text))
    staged = corrected.rename(lambda name: f"x{name}")
    fp.Recipe(fp.Rename({f"x{name}": name for name in corrected.columns})).clean(staged, path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_invalid_rows_are_rejected_until_corrected(write_input, tmp_path, suffix):
    path = tmp_path / f"rejects.{suffix}"
    recipe = fp.Recipe(fp.Filter("fare > 0"), read=READ)
    first = recipe.clean(write_input(FARES), rejects=path)
    rejects = first.rejects.collect()
    assert rejects["fare"].to_list() == ["abc", None, "-1.5"]
    assert not rejects["_reason"].str.contains(": reject").any()
    for cleaner in (recipe, first.fitted):
        second = cleaner.clean(path, rejects=True)
        assert (second.data.columns, second.data.height) == (["id", "fare", "town"], 0)
        assert second.rejects["_step"].to_list() == ["read", "read", "filter"]
        assert second.rejects["fare"].to_list() == ["abc", None, "-1.5"]
        assert second.rejects["_raw"][1] == "3,4.5,Ely,surplus"
        assert "rejects_columns_dropped" in [getattr(n, "code", "") for n in second.report.notices]
    correct_fare(rejects, path, "7.25")
    for cleaner in (recipe, first.fitted):
        assert cleaner.clean(path).data.rows() == [(2, 7.25, "Rye")]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_decimal_commas_and_day_first_dates_round_trip(write_input, tmp_path, suffix):
    path = tmp_path / f"rejects.{suffix}"
    first = fp.Recipe(fp.Filter("fare > 0"), read=READ).clean(
        write_input(LOCAL_FARES), rejects=path
    )
    rejects = first.rejects.collect()
    assert rejects["fare"].to_list() == ["abc", "-1,125"]
    correct_fare(rejects, path, "7,125")
    expected = [(2, 7.125, dt.date(2031, 4, 3)), (3, -1.125, dt.date(2031, 6, 5))]
    assert fp.Recipe(read=READ).clean(path).data.rows() == expected
    assert first.fitted.clean(path).data.rows() == expected[:1]


def test_step_rejects_round_trip_in_the_source_format(write_input, tmp_path):
    source = write_input("fare;day\n2,5;24/11/2031\n1,125;03/04/2031\n")
    fp.Recipe(fp.Filter("fare > 2")).clean(source, rejects=tmp_path / "rejects.csv")
    stored = pl.read_csv(tmp_path / "rejects.csv", infer_schema=False)
    assert stored.select("fare", "day").rows() == [("1,125", "03/04/2031")]
    expected = [(1.125, dt.date(2031, 4, 3))]
    assert fp.Recipe().clean(tmp_path / "rejects.csv").data.rows() == expected
    assert fp.Recipe().fit(source).clean(tmp_path / "rejects.csv").data.rows() == expected


def test_late_bad_value_is_kept_under_a_small_budget(tmp_path):
    fares = pl.Series([f"{index}.5" for index in range(60_000)]).scatter(59_000, "abc")
    pl.DataFrame({"fare": fares}).with_row_index("id").write_csv(tmp_path / "input.csv")
    recipe = fp.Recipe(fp.Shuffle(), fp.Filter("id > 0"), read=READ)
    budget = create_partitioned_budget(fares.to_frame(), 6)
    rejects = recipe.clean(tmp_path / "input.csv", rejects=True, memory=budget).rejects
    assert rejects.select("_row", "fare").rows() == [(1, "0.5"), (59_001, "abc")]


@pytest.mark.parametrize(
    ("values", "expected"), [([1.0, 2.5], "2.5"), ([None, [1, 2]], "[1,2]"), (["1", "x"], "x")]
)
def test_typed_bad_value_is_kept_as_text(values, expected):
    fitted = fp.Recipe(read={"bad_values": "reject"}).fit(pl.DataFrame({"count": [1, 2]}))
    rejects = fitted.clean(pl.DataFrame({"count": values}), rejects=True).rejects
    assert rejects["count"].to_list() == [expected]
    assert fitted.clean(rejects).report.rows_rejected == 1


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_input_columns_with_reserved_names_round_trip(tmp_path, suffix):
    frame = pl.DataFrame({"_row": [7, 8], "_row_input": [5, 6], "_file": ["a", "b"]})
    assert fp.Recipe().clean(frame).data.equals(frame)
    fp.Recipe(fp.Filter("_row > 7")).clean(frame, rejects=tmp_path / f"rejects.{suffix}")
    assert fp.Recipe().clean(tmp_path / f"rejects.{suffix}").data.equals(frame.head(1))


def test_pandas_rejects_lose_their_metadata_columns():
    rejects = fp.Recipe(fp.Filter("kg > 1")).clean(pd.DataFrame({"kg": [1, 2]}), rejects=True)
    assert fp.Recipe().clean(rejects.rejects).data.to_dict("list") == {"kg": [1]}


def test_read_keeps_metadata_columns(tmp_path):
    recipe = fp.Recipe(fp.Filter("kg > 1"))
    recipe.clean(pl.DataFrame({"kg": [1, 2]}), rejects=tmp_path / "rejects.csv")
    assert fp.read(tmp_path / "rejects.csv").columns == ["kg", "_row", "_step", "_reason"]


@pytest.mark.parametrize("option", ["bad_values", "bad_lines"])
def test_error_advises_the_unset_option(write_input, option):
    read = {name: value for name, value in READ.items() if name != option}
    with pytest.raises(fp.DataError, match=f"{option}: reject"):
        fp.Recipe(read=read).clean(write_input(FARES))


def test_output_and_fit_are_kept_if_the_reader_rejects_every_row(write_input, tmp_path):
    output, fitted_path = write_input("old", "output.csv"), write_input("old", "fitted.json")
    with pytest.raises(fp.TooManyRejects) as caught:
        fp.Recipe(read=READ).clean(
            write_input("id,fare\n1,abc\n2,def\n"),
            output,
            tmp_path / "rejects.csv",
            report=tmp_path / "report.json",
            save_fitted=fitted_path,
            max_rejected=10,
        )
    assert (caught.value.code, caught.value.fields["row_count"]) == ("all_rows_rejected", 2)
    assert output.read_text() == fitted_path.read_text() == "old"
    assert pl.read_csv(tmp_path / "rejects.csv")["fare"].to_list() == ["abc", "def"]
    assert '"rows_rejected": 2' in (tmp_path / "report.json").read_text()


def test_command_exits_with_1_if_the_reader_rejects_every_row(write_input, tmp_path):
    fp.Recipe(read=READ).fit(write_input(FARES), tmp_path / "fitted.json")
    output, batch = write_input("old", "output.csv"), write_input("id,fare,town\n1,abc,Ely\n")
    result = run_command("clean", batch, "-o", output, "--fitted", tmp_path / "fitted.json")
    assert (result.status, output.read_text()) == (1, "old")


def test_fit_fails_if_the_reader_rejects_every_row(write_input):
    fitted_path = write_input("old", "fitted.json")
    with pytest.raises(fp.TooManyRejects) as caught:
        fp.Recipe(read=READ).fit(write_input("id,fare\n1,abc\n2,def\n"), fitted_path)
    assert (caught.value.code, fitted_path.read_text()) == ("all_rows_rejected", "old")


def test_filter_may_reject_every_row(write_input, tmp_path):
    fp.Recipe(fp.Filter("fare > 99"), read=READ).clean(write_input(FARES), tmp_path / "output.csv")
    assert (tmp_path / "output.csv").read_text() == "id,fare,town\n"
