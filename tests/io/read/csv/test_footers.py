"""Footer detection: rows that could be data are kept, and skipped lines are reported."""

import gzip
import json

import pytest

import fastprep as fp

LAB_RESULTS = "test,result,abnormal\nSodium,140,0\nPotassium,4.1,1\nGlucose,90,0\n"
PEOPLE = "name,age,town\nAnn Lee,31,Ely\n"
TIME_SERIES = "time,power\n1,0.5\n2,0.7\n"
LARGE_TABLE = "shop,sales\n" + "".join(f"s{index},{index % 10}.5\n" for index in range(20_000))


@pytest.mark.parametrize(
    ("text", "row_count"),
    [
        (f"{LAB_RESULTS}Total cholesterol,250,1\n", 4),
        (f"{LAB_RESULTS}Total,250,1\n", 4),
        ("test,abnormal\nSodium,0\nPotassium,1\nGlucose,0\nTotal cholesterol,1\n", 4),
        ("firm,rank\nShell,1\nEni,2\nTotal Energies,3\n", 3),
        ("firm,staff,sites\nShell,90,4\nEni,30,2\nTotal,100,\n", 3),
        ("shop,sales\na,5000\nb,7000\nTotal,12009\n", 3),
        (f"{PEOPLE},,\nCy Young,,\nDi Fox,,\n", 3),
        (f"{PEOPLE},,\nMaria de la Cruz,,\n", 2),
        (f"{PEOPLE}Bo Li,4,Ware\n#1 Fan,,\n", 3),
        (f"{TIME_SERIES}\n3,\n", 3),
        (f"{TIME_SERIES}\nX9,0.9\n", 3),
        pytest.param(f"{LARGE_TABLE}Total,900000\n", 20_001, id="large total that is not the sum"),
        pytest.param(f"{LARGE_TABLE},900000\n", 20_001, id="large unlabelled value"),
    ],
)
def test_last_lines_that_could_be_data_are_kept(read, text, row_count):
    assert read(text).height == row_count


@pytest.mark.parametrize(
    ("table", "footer", "reasons"),
    [
        (LAB_RESULTS, "Total,234.1,1\n", ["total"]),
        (LAB_RESULTS, "Total of all tests,234.1,1\n", ["total"]),
        (TIME_SERIES, "Total,99\n", ["total"]),
        ("a;b\nx;1.000,5\ny;2,25\n", "Summe;1.002,75\n", ["total"]),
        (LAB_RESULTS, "Total,234.1,1\nSource: the lab\n", ["total", "footnote"]),
        (
            TIME_SERIES,
            "\npower: reading (W)\n\nMade by the lab, 2020-2031\n",
            ["empty", "footnote", "empty", "footnote"],
        ),
        (TIME_SERIES, ",\ntime,seconds\npower,watts\n", ["empty", "footnote", "footnote"]),
        (PEOPLE, ",,\nSource: the census,,\nAcme,,\n", ["empty", "footnote", "footnote"]),
        (PEOPLE, ",,\nAll ages are as of June,,\n", ["empty", "footnote"]),
        ("a,b,,\nx,1,,\ny,2,,\n", ",,,\n,,,Draft\n", ["empty", "footnote"]),
        (PEOPLE, "(1 row)\n", ["footnote"]),
        pytest.param(LARGE_TABLE, "Total,100000\n", ["total"], id="large"),
    ],
)
@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_footer_is_skipped_and_reported(read, table, footer, reasons, encode):
    path = read.write_file(encode((table + footer).encode()), "table.csv")
    first_line = table.count("\n") + 1
    expected = [
        (str(path), first_line + index, text, reasons[index])
        for index, text in enumerate(footer.splitlines())
    ]
    for size in (len(table) // 3, 1 << 22):
        result = read.clean_with_rejects(path.read_bytes(), "table.csv", size=size)
        assert result.data.equals(read.read_once(read.write_file(table)))
        assert [tuple(vars(line).values()) for line in result.report.skipped_lines] == expected
        assert result.report.lines_skipped == len(expected)


def test_kept_total_gets_notice_with_its_line(read):
    report = read.clean_with_rejects(f"{LAB_RESULTS}Total,250,1\n\n").report
    notices = {getattr(notice, "code", ""): notice for notice in report.notices}
    assert notices["possible_total"].fields["line"] == 5


@pytest.mark.parametrize("size", [8, 30, 1 << 20])
def test_report_accounts_for_every_line(read, size):
    text = (
        'Stock list\n\nitem,qty,price\n,pcs,EUR\n"a\nb",1,1\nitem,qty,price\nc,2,1\n\n,,\n'
        "d,4,1\nTotal,7,\n\nSource: Al\n"
    )
    report = read.clean_with_rejects(text, size=size).report
    expected = [
        (1, "Stock list", "title"),
        (2, "", "empty"),
        (4, ",pcs,EUR", "extra_header"),
        (7, "item,qty,price", "repeated_header"),
        (9, "", "empty"),
        (10, ",,", "empty"),
        (12, "Total,7,", "total"),
        (13, "", "empty"),
        (14, "Source: Al", "footnote"),
    ]
    assert [(line.line, line.text, line.reason) for line in report.skipped_lines] == expected
    document = json.loads(report.to_json())
    assert (document["rows_in"], document["lines_skipped"]) == (3, 9)
    assert document["skipped_lines"][6]["text"] == "Total,7,"
    assert "line 12 (total): Total,7" in report.summary()
    assert "Total,7" not in report.without_samples().to_json()


def test_many_empty_lines_do_not_hide_other_reasons(read):
    files = [read.write_file("a,b\n" + "x,1\n\n" * 50), read.write_file("a,b\nx,1\ny,2\nTotal,3\n")]
    report = fp.Recipe().clean(files).report
    assert report.lines_skipped == 51
    assert [line.line for line in report.skipped_lines] == [*range(3, 23, 2), 4]
    assert report.skipped_lines[-1].file == str(files[1])


def test_footer_option_reports_its_lines(read):
    report = read.clean_with_rejects(f"{TIME_SERIES}3,0.9\n", footer=1).report
    assert [(line.line, line.text) for line in report.skipped_lines] == [(4, "3,0.9")]
