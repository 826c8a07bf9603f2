"""The read options for inputs that change from one delivery to the next."""

import gzip
import json
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import fastprep as fp

pytestmark = pytest.mark.filterwarnings("ignore::fastprep.FastprepNotice")

TWO_FORMATS = ["%Y-%m-%d", "%d/%m/%Y"]


@pytest.fixture
def write_file(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write


def test_alias_merges_a_renamed_column(write_file):
    paths = [write_file("a.csv", "id,amount\n1,5\n"), write_file("b.csv", "id,Total\n2,7\n")]
    table = fp.read(paths, aliases={"amount": "total"})
    assert table.to_dict(as_series=False) == {"id": [1, 2], "amount": [5, 7]}


def test_file_with_a_column_and_its_alias_is_an_error(write_file):
    with pytest.raises(fp.DataError) as error:
        fp.read(write_file("a.csv", "total,amount\n1,5\n"), aliases={"amount": "total"})
    assert error.value.code == "ambiguous_alias"


def test_saved_fit_applies_aliases_and_optional_columns(write_file, tmp_path):
    read = {"aliases": {"amount": ["total"]}, "optional": ["coupon"]}
    recipe = fp.Recipe(fp.Impute("coupon", value="none"), read=read)
    recipe.fit(write_file("a.csv", "amount,coupon\n5,x\n6,y\n")).save(tmp_path / "fit.json")
    fitted = fp.Fitted.load(tmp_path / "fit.json")
    expected = {"amount": 7, "coupon": "none"}
    assert fitted.transform(write_file("b.csv", "total\n7\n")).collect().to_dicts() == [expected]
    assert fitted.transform(pl.DataFrame({"total": [7]})).to_dicts() == [expected]
    assert fitted.transform({"total": 7}) == expected


@pytest.mark.parametrize("date_format", [TWO_FORMATS, {"day": TWO_FORMATS}])
def test_each_date_takes_the_first_format_that_fits(write_file, date_format):
    path = write_file("a.csv", "name,day\nx,2024-01-29\ny,03/02/2024\n")
    table = fp.read(path, date_format=date_format)
    assert table.rows() == [("x", date(2024, 1, 29)), ("y", date(2024, 2, 3))]


def test_fit_keeps_a_date_format_that_the_training_data_lacks(write_file):
    recipe = fp.Recipe(read={"date_format": TWO_FORMATS})
    fitted = recipe.fit(write_file("a.csv", "id,day\n1,2024-01-29\n"))
    table = fitted.transform(write_file("b.csv", "id,day\n2,03/02/2024\n")).collect()
    assert table["day"].to_list() == [date(2024, 2, 3)]
    assert fitted.transform({"id": 2, "day": "03/02/2024"})["day"] == date(2024, 2, 3)


def test_day_first_and_month_first_formats_conflict(write_file):
    with pytest.raises(fp.UsageError, match="3 April"):
        fp.read(write_file("a.csv", "day\n03/04/2024\n"), date_format=["%d/%m/%Y", "%m/%d/%Y"])


def test_source_column_is_ignored_by_dedupe_and_selectors(write_file):
    paths = [write_file("a.csv", "id,c\n1,x\n2,y\n"), write_file("b.csv", "id,c\n2,y\n3,x\n")]
    table = fp.Recipe(fp.Dedupe(), fp.OneHot()).clean(paths, source_column="file").data
    assert table["id"].to_list() == [1, 2, 3]
    assert table["file"].to_list() == [paths[0], paths[0], paths[1]]


def test_source_column_cannot_replace_an_input_column(write_file):
    with pytest.raises(fp.UsageError) as error:
        fp.read(write_file("a.csv", "id,file\n1,x\n"), source_column="file")
    assert error.value.code == "source_column_exists"


@pytest.mark.parametrize("indent", [None, 2])
def test_record_path_reads_every_page(write_file, indent):
    records = [{"id": index, "note": f'a,"items":[{index}]', "tags": [1]} for index in range(5)]
    pages = [
        {"meta": {"items": [{"id": -1}]}, "data": {"items": page, "next": None}}
        for page in (records[:3], [], records[3:])
    ]
    path = write_file("a.json", "\n".join(json.dumps(page, indent=indent) for page in pages))
    assert fp.read(path, record_path="data.items").to_dicts() == records


def test_unknown_record_path_names_the_arrays(write_file):
    path = write_file("a.json", '{"data": {"rows": [{"id": 1}]}}')
    with pytest.raises(fp.DataError, match=r"data\.rows") as error:
        fp.read(path, record_path="data.items")
    assert error.value.code == "record_path_not_found"


LONG_CSV = "id,amount\n" + "".join(f"{index},{index * 7919}\n" for index in range(100, 50_000))
DAMAGED_FILES = {
    "page.csv": "<!DOCTYPE html>\n<html><body>502, Bad Gateway</body></html>\n",
    "truncated.csv.gz": gzip.compress(LONG_CSV.encode())[:-5000],
    "open_quote.csv": LONG_CSV + '9,"1',
    "truncated.parquet": b"PAR1" + bytes(100),
    "other_columns.csv": "error,status\nnot found,404\n",
}


@pytest.mark.parametrize("name", DAMAGED_FILES)
def test_damaged_file_is_rejected_whole(write_file, name):
    paths = [
        write_file("a.csv", "id,amount\n1,5\n"),
        write_file(name, DAMAGED_FILES[name]),
        write_file("z.csv", "id,amount\n2,7\n"),
    ]
    with pytest.raises(fp.DataError):
        fp.Recipe().clean(paths)
    result = fp.Recipe().clean(paths, bad_files="reject")
    assert result.data.rows() == [(1, 5), (2, 7)]
    assert [Path(file.file).name for file in result.report.rejected_files] == [name]
    assert any(name in notice for notice in result.report.notices)


def test_run_fails_if_every_file_is_damaged(write_file):
    with pytest.raises(fp.DataError) as error:
        fp.read(write_file("a.csv", DAMAGED_FILES["page.csv"]), bad_files="reject")
    assert error.value.code == "html_page"


def test_fraction_in_a_fitted_integer_column_names_the_remedy(write_file):
    fitted = fp.Recipe().fit(write_file("a.csv", "amount\n5\n6\n"))
    with pytest.raises(fp.DataError, match=r"types.* set to float"):
        fitted.clean(write_file("b.csv", "amount\n5.5\n"))
    with pytest.raises(fp.DataError, match=r"types.* set to float"):
        fitted.transform({"amount": 5.5})
