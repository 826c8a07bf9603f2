"""Inference of the separator, titles, header rows and tables of delimited text."""

import gzip
import json

import polars as pl
import pytest
import xlsxwriter

import fastprep as fp

TWO_TABLES = "item,qty\na,1\nb,2\nc,3\nd,4\n\nshop,city,staff\nx,Ely,5\ny,York,6\n"
SURVEY = "id,Which fruit?,,Age\n,Apple,Pear,years\n1,y,n,30\n2,n,y,40\n"
QUALTRICS_IDS = '"{""ImportId"":""_recordId""}","{""ImportId"":""QID1""}"\n'


def get_skipped_lines(path, **options):
    skipped = fp.Recipe(read=options).clean(path).report.skipped_lines
    return [(example.line, example.reason) for example in skipped]


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        (
            '"mass"\t"length"\n"m1"\t4.5\t10\n"m2"\t5.5\t12\n',
            ["column_1", "mass", "length"],
            [("m1", 4.5, 10), ("m2", 5.5, 12)],
        ),
        ('"a","b"\n"1",4,10\n"2",5,12\n', ["column_1", "a", "b"], [(1, 4, 10), (2, 5, 12)]),
        (
            "s1\ts2\nTP53\t4\t1\nEGFR\t5\t2\n",
            ["column_1", "s1", "s2"],
            [("TP53", 4, 1), ("EGFR", 5, 2)],
        ),
        (
            "sample,400,450,500\ns1,0.11,0.22,0.31\ns2,0.15,0.26,0.37\n",
            ["sample", "400", "450", "500"],
            [("s1", 0.11, 0.22, 0.31), ("s2", 0.15, 0.26, 0.37)],
        ),
        ("900.5;901.5;902.5\n0.11;0.22;0.31\n", ["900.5", "901.5", "902.5"], [(0.11, 0.22, 0.31)]),
        (
            "RespondentID,Cycle?,Swim?\n,Response,Response\n3001,Yes,No\n",
            ["RespondentID", "Cycle?", "Swim?"],
            [(3001, "Yes", "No")],
        ),
        (
            SURVEY,
            ["id", "Which fruit? Apple", "Which fruit? Pear", "Age"],
            [(1, "y", "n", 30), (2, "n", "y", 40)],
        ),
        (
            f"ResponseId,Q1\nResponse ID,Do you swim?\n{QUALTRICS_IDS}R_1,Yes\nR_2,No\n",
            ["ResponseId", "Q1"],
            [("R_1", "Yes"), ("R_2", "No")],
        ),
        (
            "name,area,volts\nUnits,,V\n[0],key_area,key_volts\nA,1.5,40.5\nB,1.25,41.5\n",
            ["name", "area", "volts"],
            [("A", 1.5, 40.5), ("B", 1.25, 41.5)],
        ),
        (
            ",North,,South,\nyear,men,women,men,women\n2020,1,2,3,4\n",
            ["year", "North men", "North women", "South men", "South women"],
            [(2020, 1, 2, 3, 4)],
        ),
        (
            "LOG,site,CR1,77,v2\nstep,volts,temp\nRN,Volts,Deg C\n,Avg,Avg\n1,2.5,20\n2,3.5,21\n",
            ["step", "volts", "temp"],
            [(1, 2.5, 20), (2, 3.5, 21)],
        ),
        (
            "Staff list\nname;city;team\nAnn;Ely;HR\n",
            ["name", "city", "team"],
            [("Ann", "Ely", "HR")],
        ),
        ("My report\nname\tcity\nAnn\tEly\n", ["name", "city"], [("Ann", "Ely")]),
        (
            "My report\nName;City\nAnn;Ely\nBob;York\n",
            ["Name", "City"],
            [("Ann", "Ely"), ("Bob", "York")],
        ),
        ("Report\nname;city\nAnn;Ely\n", ["name", "city"], [("Ann", "Ely")]),
        (
            "#path\tlog\n#fields\tport\tbytes\n#types\tport\tcount\n53\t45\n80\t31\n",
            ["port", "bytes"],
            [(53, 45), (80, 31)],
        ),
        (
            "Title,Prices\nCode,P1\nPrefix,\nRelease,16-10-2024\nNotes,\n1988,49.5\n1989,52.5\n",
            ["Title", "Prices"],
            [(1988, 49.5), (1989, 52.5)],
        ),
        (
            "Source,Id,Lat,Lon\nLab,401,40.5,8.5\nYear,Sun,,\n2017,0,,\n2018,5,,\n",
            ["Year", "Sun"],
            [(2017, 0), (2018, 5)],
        ),
        (
            "age,score,note\nHow old?,How good?,Anything else\n30,4,no\n",
            ["age", "score", "note"],
            [(30, 4, "no")],
        ),
        ("Stock\nitem|qty\nnail|3\n", ["item", "qty"], [("nail", 3)]),
    ],
)
def test_header_is_inferred(read, text, columns, rows):
    actual = read(text)
    assert (actual.columns, actual.rows()) == (columns, rows)


@pytest.mark.parametrize(
    ("text", "row_count"),
    [
        ("s0,1,5,9\ns1,0.5,6.5,8.5\ns2,1.5,4.5,9.5\n", 3),
        ("China,1400,1410,1420\nPeru,30,31,33\nChad,15,16,17\n", 3),
        ("id,cycle,swim\n,Yes,No\n3001,Yes,No\n", 2),
        ("id,name,city\n,Ann,Ely\n2,Bob,York\n", 2),
        ("name,pay\nAnn,[redacted]\nBob,4\nCy,5\n", 3),
        ("Stock list\n\nitem,qty\n,pcs\nab,1\nitem,qty\nc,2\n\n,\nd,4\n", 3),
        ("grade\nC\n1\n2\n", 3),
        ("name,a,b\nAnn,absent,absent\nBob,1,2\nCy,3,4\n", 3),
        ("a,b\nv,1\nw,3\n\nx,lots\ny,4\nz,5\n", 5),
        ("a,b\nx,true\n,\n,y\n,\n15,\n", 3),
        ("a,b\nv,w\n,\nx,\ny,z\ntrue,q\n", 4),
    ],
)
def test_line_that_could_be_data_is_data(read, text, row_count):
    assert read(text).height == row_count


@pytest.mark.parametrize(
    "text", ["item,price\nnail,1,50\nbolt,2,25\n", "name,age\nLee, Ann,31\nDoe, Jo,40\n"]
)
def test_unquoted_comma_is_not_a_row_name(read, text):
    read.assert_raises(text, "line 2")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("genres", ["Drama|War", "Comedy|Family"]),
        ("movie genres", ["Drama", "Comedy|Family", "War|Drama", "Crime|War"]),
        ("tags", ["a;b;c", "d;e;f"]),
        ("picks", ["1|2", "3|4"]),
        ("product name", ["Widget 1", "Widget 2", "Gadget 3"]),
        ("street address", ["12 High Street", "4 Mill Lane"]),
        ("phone", ["020 7946 0958", "020 7946 0959"]),
        ("review text", ["Great item.  Would buy again", "Bad.  Broke after 2 days", "Ok"]),
        ("note", ["call  back", "left  message"]),
        ("Movie genres", ["Drama;War", "Comedy;Drama", "War;Crime"]),
        ("product name here", ["bad;very late  Ann broke late", "late the  ok", "item  A1"]),
        ("product name here", ["the  of 15", "good Lee  3.5"]),
        ("product name here", ["the High 2  bad A1 ok 15", "Lee 2"]),
        ("review text", ["A1  Lee 15", "item", "15 late"]),
        ("review text", ["very good Ann", "15 Ann 15"]),
        ("note", ["Lee  Ann", "item ok", "broke", "late item", "late", "good  2", "item 2020"]),
    ],
)
def test_single_column_round_trips(read, name, values):
    path = read.directory / "out.csv"
    fp.Recipe().clean(pl.DataFrame({name: values}), output=path)
    assert read(path.read_text()).to_dict(as_series=False) == {name: values}


def test_tsv_name_keeps_a_single_column(read):
    assert read('a,b\n7\n""\n', "t.tsv").to_dict(as_series=False) == {"a,b": [7, None]}
    assert read("a,b\n7\n8\n9\n" + "1\n" * 20, "t.tsv").columns == ["a,b"]
    assert read("a,b\n7,8\n", "t.tsv").rows() == [(7, 8)]


def test_free_text_log_is_one_column_without_a_header(read):
    messages = ["login failed; user=ann, tty=1", "check pass; unknown", "opened", "closed for Cy"]
    lines = [f"Jun {day} 15:16:01 host sshd: {text}" for day, text in enumerate(messages, 8)]
    assert read("\n".join(lines), "t.log").to_dict(as_series=False) == {"column_1": lines}


def test_fitted_single_column_stays_single(read):
    fitted = fp.Recipe().fit(read.write_file("movie genres\nDrama\nWar\n"))
    actual = fitted.transform(read.write_file("movie genres\na|b|c\nd|e|f\n")).collect()
    assert actual["movie genres"].to_list() == ["a|b|c", "d|e|f"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (SURVEY, ["id", "Which fruit? Apple", "Which fruit? Pear", "Age years"]),
        ("Poll\n\n" + SURVEY, ["id", "Which fruit? Apple", "Which fruit? Pear", "Age years"]),
        (
            ",Rate us,,\nid,food,staff,price\n1,2,3,4\n5,6,7,8\n",
            ["id", "Rate us food", "Rate us staff", "Rate us price"],
        ),
        (
            "Rate us,,\nfood,staff,price\n1,2,3\n5,6,7\n",
            ["Rate us food", "Rate us staff", "Rate us price"],
        ),
        ("Colour?,Pet?\nfirst,any\nred,cat\nblue,dog\n", ["Colour? first", "Pet? any"]),
    ],
)
def test_header_rows_combine_into_names(read, text, columns):
    actual = read(text, header_rows=2)
    assert (actual.columns, actual.height) == (columns, 2)


def test_combine_header_rows_overrides_the_default(read):
    text = "item,mass\n,kg\nnail,1\nbolt,2\n"
    assert read(text, header_rows=2, combine_header_rows=False).columns == ["item", "mass"]
    assert read(text, combine_header_rows=True).columns == ["item", "mass kg"]


@pytest.mark.parametrize("options", [{}, {"header_rows": 2}])
def test_version_1_fit_keeps_first_row_names(read, options):
    path, saved = read.write_file(SURVEY), read.directory / "fitted.json"
    fp.Recipe(read=options | {"combine_header_rows": False}).fit(path).save(saved)
    document = json.loads(saved.read_text()) | {"format_version": 1}
    document["recipe"]["read"] = options
    saved.write_text(json.dumps(document))
    actual = fp.Fitted.load(saved).transform(path).collect()
    assert (actual.columns, actual.height) == (["id", "Which fruit?", "column_3", "Age"], 2)


def test_combined_names_survive_save_and_load(read):
    paths, saved = (
        [read.write_file(SURVEY), read.write_file(SURVEY)],
        read.directory / "fitted.json",
    )
    fp.Recipe(read={"header_rows": 2}).fit(paths).save(saved)
    actual = fp.Fitted.load(saved).transform(paths).collect()
    assert actual["Which fruit? Pear"].to_list() == ["n", "y", "n", "y"]


def test_titles_and_extra_header_rows_are_reported(read):
    path = read.write_file("sep=,\nStock\n\nitem,mass\n,kg\nnail,1\nbolt,2\n")
    expected = [(1, "title"), (2, "title"), (3, "empty"), (5, "extra_header")]
    assert get_skipped_lines(path) == expected
    assert get_skipped_lines(path, skip=3, header_rows=2) == expected


@pytest.mark.parametrize(
    ("text", "second_line"),
    [
        (TWO_TABLES, 7),
        (TWO_TABLES.replace(",", "\t").replace("\n", "\r\n"), 7),
        (TWO_TABLES.replace("\n\n", "\n\nShops\n"), 8),
        ("a,b,c\n1,2,3\n4,5,6\n\nx,y\n1,2\n3,4\n", 5),
        ("a,b\n1,2\n4,5\n\nx,y\n1,2\n3,4\n", 5),
        ("code,name\na,Ant\nb,Bee\nc,Cat\nd,Dog\n\nshop,city,staff\nx,Ely,5\n", 7),
        (
            "item  qty\na       1\nb       2\n\nshop  city  staff\nx     Ely       5\n",
            5,
        ),
    ],
)
def test_two_tables_raise_an_error_that_names_both(read, text, second_line):
    with pytest.raises(fp.DataError) as caught:
        read(text)
    assert caught.value.code == "multiple_tables"
    assert "table 1 at line 1 " in caught.value.fields["table_list"]
    assert f"table 2 at line {second_line} " in caught.value.fields["table_list"]
    assert "table_number" in str(caught.value)
    first, second = (read(text, table_number=number) for number in (1, 2))
    assert first.height == text.replace("\r", "").split("\n\n")[0].count("\n")
    assert second.height == text.count("\n") - second_line


def test_table_number_selects_a_table(read):
    assert read(TWO_TABLES, table_number=2).rows() == [("x", "Ely", 5), ("y", "York", 6)]
    path = read.write_file(gzip.compress(TWO_TABLES.encode()), "t.csv.gz")
    assert read.read_once(path, table_number=1).rows() == [("a", 1), ("b", 2), ("c", 3), ("d", 4)]
    assert get_skipped_lines(path, table_number=1)[-1] == (9, "footnote")
    with pytest.raises(fp.DataError) as caught:
        read(TWO_TABLES, table_number=3)
    assert (caught.value.code, caught.value.fields["table_count"]) == ("table_not_found", 2)


def test_table_number_selects_a_table_beyond_the_sample(read):
    path = read.write_file(
        "item,qty\n" + "nail,1\n" * 30_000 + "\nshop,city,staff\nx,Ely,5\ny,York,6\n"
    )
    assert read.read_once(path, table_number=1).shape == (30_000, 2)
    assert read.read_once(path, table_number=2)["staff"].to_list() == [5, 6]


@pytest.mark.parametrize(
    "notes",
    [
        {"A1": "Quarterly stock", "E1": "Draft", "C2": "Prepared by Ann"},
        {"B1": "Stock", "F2": "v2", "A3": 2024, "D3": "Confidential", "B4": "All depots"},
        {"A1": "Stock", "C1": "Depot 4", "F1": "Draft", "E4": "See notes"},
    ],
)
@pytest.mark.parametrize("quantities", [[3, 4, 5], ["few", "many", "some"]])
def test_sheet_with_scattered_notes(read, notes, quantities):
    path = read.directory / "book.xlsx"
    expected = {"item": ["nail", "bolt", "nut"], "qty": quantities, "bin": ["p", "q", "r"]}
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for address, note in (notes | {"A11": "Source: the depot", "E12": "Checked by Jo"}).items():
            sheet.write(address, note)
        for index, (name, values) in enumerate(expected.items(), 1):
            sheet.write_column(5, index, [name, *values])
    assert read.read_once(path).to_dict(as_series=False) == expected
