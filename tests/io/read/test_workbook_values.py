"""Workbook cells keep their values, and damage is detected."""

import io
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import polars as pl
import pytest
import xlsxwriter
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

import fastprep as fp

parametrize_epoch = pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])


def build_workbook(rows, epoch=CALENDAR_WINDOWS_1900, other_rows=()):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.epoch = epoch
    for sheet, sheet_rows in [(book.active, rows), (book.create_sheet("R&D"), other_rows)]:
        for row in sheet_rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("number", [123456789.12, -98765432109.87, 1234567.1, 1e23, 1.5e-12])
def test_number_is_the_stored_float(read, number):
    actual = read(build_workbook([["n", "amount"], [1, 2.5], [2, number]]), "t.xlsx")
    assert (actual["amount"].dtype, actual["amount"][1]) == (pl.Float64, number)


def test_long_numbers_stored_as_text_keep_their_digits(read):
    rows = [["id", "amount"], [1234567890123456, "123456789.120000005"], [2, "1.5"]]
    assert read(build_workbook(rows), "t.xlsx").row(0) == (
        1234567890123456,
        Decimal("123456789.120000005"),
    )


@parametrize_epoch
def test_durations_times_and_dates(read, epoch):
    header = ["name", "elapsed", "short", "duration", "born", "at"]
    durations = [timedelta(hours=36), timedelta(hours=-6.5), timedelta(days=90, seconds=1.25), None]
    rows = [
        (
            "Ann",
            duration,
            timedelta(hours=2),
            time(9, 30),
            date(1904, 3, 1),
            datetime(1950, 1, 1, 9),
        )
        for duration in durations
    ]
    assert (
        read(build_workbook([["Hours worked"], [], header, *rows], epoch), "t.xlsx").rows() == rows
    )


def test_durations_away_from_the_first_cell_and_after_a_fit(read):
    rows = [[], [None, "name", "elapsed"], [None, "Ann", timedelta(hours=36)], [None, "Bo", "n/a"]]
    path = read.write_file(build_workbook(rows), "t.xlsx")
    fp.Recipe().fit(path).save(saved := read.directory / "fit.json")
    expected = [("Ann", timedelta(hours=36)), ("Bo", None)]
    assert (
        read.read_once(path).rows()
        == fp.Fitted.load(saved).transform(path).collect().rows()
        == expected
    )


def test_durations_beside_text_stay_text(read):
    rows = [["n", "elapsed"], [1, timedelta(hours=36)], [2, "pending"], [3, timedelta(hours=1)]]
    actual = read(build_workbook(rows), "t.xlsx")
    assert actual["elapsed"].to_list() == ["36:00:00", "pending", "1:00:00"]


def test_formula_without_a_cached_value_is_refused(read):
    content = build_workbook([["a", "b"], [1, 2]], other_rows=[["a", "b"], [1, 2], [3, "=A3*2"]])
    assert read(content, "t.xlsx").rows() == [(1, 2)]
    with pytest.raises(fp.DataError) as caught:
        read(content, "t.xlsx", sheet="R&D")
    error = caught.value
    assert (error.code, error.fields["cell"]) == ("formula_not_cached", "B3")


def test_uncached_formulas_in_skipped_rows_are_ignored(read):
    rows = [["Report", "=TODAY()"], ["name", "n"], ["Ann", 1], ["Bo", 2], ["Total", "=SUM(B3:B4)"]]
    assert read(build_workbook(rows), "t.xlsx", skip=1, footer=1).rows() == [("Ann", 1), ("Bo", 2)]


def test_cached_formulas_give_their_values(read):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["n", "text"])
        sheet.write_formula(1, 0, "=1+1", None, 2)
        sheet.write_formula(1, 1, '=""', None, "placeholder")
    content = rewrite_archive(buffer.getvalue(), lambda data: data.replace(b"placeholder", b""))
    assert read(content, "t.xlsx").rows() == [(2, None)]


def rewrite_archive(content, convert=bytes):
    """Return the archive without compression, with each member passed through `convert`."""
    source, buffer = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            target.writestr(name, convert(source.read(name)))
    return buffer.getvalue()


@pytest.mark.parametrize("change", [(b"12345", b"12344"), (b"Alice", b"Alicd")])
def test_flipped_bit_is_detected(read, change):
    content = rewrite_archive(build_workbook([["name", "n"], ["Alice", 12345]]))
    with pytest.raises(fp.DataError) as caught:
        read(content.replace(*change), "t.xlsx")
    assert caught.value.code == "checksum_mismatch"
