"""Layout inference for delimited text: separators, line ends, titles, quotes and encodings."""

import pytest

import fastprep as fp

ROWS = [("nail", 30, 1.5), ("bolt", 12, 2.25), ("nut", 7, 0.5)]
BODY = "nail,30,1.5\nbolt,12,2.25\nnut,7,0.5\n"
PLAIN_CSV = "item,qty,price\n" + BODY

EQUIVALENT_FILES = {
    "clean": (PLAIN_CSV, ""),
    "tabs": (PLAIN_CSV.replace(",", "\t"), ""),
    "pipes": (PLAIN_CSV.replace(",", "|"), ""),
    "semicolons": (PLAIN_CSV.replace(",", ";").replace(".", ","), ""),
    "crlf": (PLAIN_CSV.replace("\n", "\r\n"), ""),
    "cr": (PLAIN_CSV.replace("\n", "\r"), ""),
    "mixed ends": (PLAIN_CSV.replace("\n", "\r", 2).replace("5\n", "5\r\n", 1), ""),
    "no last end": (PLAIN_CSV.rstrip(), ""),
    "bom": ('\ufeff"item","qty","price"\n' + BODY, ""),
    "spaces": (PLAIN_CSV.replace(",", " , "), ""),
    "spaced quotes": (
        "".join(f'"{line}"\n' for line in PLAIN_CSV.split()).replace(",", '", "'),
        "",
    ),
    "trailing separator": ("item,qty,price\n" + BODY.replace("\n", ",\n"), ""),
    "empty columns": (PLAIN_CSV.replace("\n", ",,\n"), ""),
    "empty first column": ("".join(f",{line}\n" for line in PLAIN_CSV.split()), ""),
    "sep line": ("sep=;\n" + PLAIN_CSV.replace(",", ";"), "separator"),
    "title": ("Stock, by item\n\n" + PLAIN_CSV, "above the table"),
    "padded title": ("Stock,,\n,,\n" + PLAIN_CSV, "above the table"),
    "details": ("Exported:,2024-01-02\nUser,ann\nRows,3\n\n" + PLAIN_CSV, "4 lines above"),
    "comments": ("# one, two, three, four\n# five\n" + PLAIN_CSV, "above the table"),
    "blank lines": (PLAIN_CSV.replace("\n", "\n\n"), "4 empty lines, first at line 2"),
    "bare separators": (PLAIN_CSV + ",,\n , ,\n", "2 empty lines"),
    "units": ("item,qty,price\n,pcs,EUR\n" + BODY, "units"),
    "second header": ("item,qty,price\n,in stock,each\n" + BODY, "second header"),
    "repeated header": (PLAIN_CSV.replace("nut", "item,qty,price\nnut"), "repeats the header"),
    "totals": (PLAIN_CSV + "Total,49,4.25\n", "totals row"),
    "bare totals": (PLAIN_CSV + ",49,4.25\n", "totals row"),
    "totals and notes": (PLAIN_CSV + "\nTOTAL,49,\n\nSource: the shed\n", "totals row"),
    "notes": (PLAIN_CSV + "\nPrices are net\n", "from line 5 on: notes"),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_equivalent_files_give_same_table(read, variant):
    text, notice = EQUIVALENT_FILES[variant]
    frame = read(text)
    assert (frame.columns, frame.rows()) == (["item", "qty", "price"], ROWS)
    assert notice in read.notices if notice else not read.notices


@pytest.mark.parametrize(
    ("text", "columns", "row_count"),
    [
        (BODY, ["column_1", "column_2", "column_3"], 3),
        ("1,5;2,5\n3,5;4,5\n", ["column_1", "column_2"], 2),
        ("1,,\n2,3,4\n", ["column_1", "column_2", "column_3"], 2),
        ("land,2019,2020\nPeru,4,5.5\n", ["land", "2019", "2020"], 1),
        ("ann,2019,4\nbob,2020,5\n", ["column_1", "column_2", "column_3"], 2),
        ("0,1\n0.5,1.5\n", ["0", "1"], 1),
        (",a\n0,x\n1,y\n", ["column_1", "a"], 2),
        ("a,a,,a_2\n1,2,3,4\n", ["a", "a_3", "column_3", "a_2"], 1),
        ("*,^a$\n1,2\n", ["*", "^a$"], 1),
        ('a,b"x,c\n1,2,3\n', ["a", 'b"x', "c"], 1),
        ("a,b\n", ["a", "b"], 0),
        ("Weight, kg;Height, cm\n1,5;2,5\n", ["Weight, kg", "Height, cm"], 1),
        ("a,b\nx,2\ny,unknown\nz,3\n", ["a", "b"], 3),
        ("a,b\nx,unknown\ny,2\nz,3\n", ["a", "b"], 3),
        ("name\nSmith, Ann\nDoe, Jo\n", ["name"], 2),
        ("firm,sales\nShell,5\nEni,4\nTotal,6\n", ["firm", "sales"], 3),
        ("a,b\nw,3\n\nx,lots\ny,4\nz,5\n", ["a", "b"], 4),
        ("a,b,c,d\nAnn,tbd,later,lost\nBo,1,2,3\n", ["a", "b", "c", "d"], 2),
        ("User,ann\nSite,Ely\n\na,b\nx,1\n", ["a", "b"], 1),
        ("a,b\nx^2,1\n", ["a", "b"], 1),
    ],
)
def test_column_names_and_row_count_are_inferred(read, text, columns, row_count):
    frame = read(text)
    assert (frame.columns, frame.height) == (columns, row_count)
    assert ("no header" in read.notices) == (columns[1:2] == ["column_2"])


def test_single_column_with_decimal_comma_and_null(read):
    assert read("x\n1,5\n\n2\n\n")["x"].to_list() == [1.5, None, 2.0]


def test_options_override_inference(read):
    assert read(BODY, header=True).columns == ["nail", "30", "1.5"]
    assert read(PLAIN_CSV, header=False).height == 4
    assert read("1,2,3\n" + PLAIN_CSV, skip=1).rows() == ROWS
    assert read(PLAIN_CSV, header_rows=2, footer=1).rows() == ROWS[1:2]
    assert read(PLAIN_CSV + "Total,49,4.25\n", footer=0).height == 4
    assert read("a b\n1 'x y'\n", separator=" ", quote="'").rows() == [(1, "x y")]
    assert read('a,b\n"x,1\n', quote="").rows() == [('"x', 1)]
    assert read(" a ,b\n e\u0301 ,1\n", trim=False).to_dicts() == [{" a ": " e\u0301 ", "b": 1}]
    assert read(" a ,b\n e\u0301\u00a0,1\n").to_dicts() == [{"a": "é", "b": 1}]


def test_literal_and_escaped_quotes_are_parsed(read):
    text = 'n,what\n1,5" pipe\n2,"two\r\nlines, ""quoted"""\n3,"Big" Joe\n4,6" pipe\n5,""\n'
    expected = ['5" pipe', 'two\r\nlines, "quoted"', '"Big" Joe', '6" pipe', None]
    assert read(text)["what"].to_list() == expected


def test_short_lines_are_padded_unless_file_is_truncated(read):
    assert read("a,b,c\n1,2\n3,4,5\n6").rows() == [(1, 2, None), (3, 4, 5), (6, None, None)]
    assert "Padded 2 short lines with missing values, first at line 2" in read.notices
    read.assert_raises("a,b,c\n1,2,3\n4,5", "truncated.*line 3")


@pytest.mark.parametrize(
    ("line", "cause"), [("3,4,5", "3 fields"), ('3,"four', "quote"), ('3,"a,b" c', "quote")]
)
def test_bad_line_raises_or_is_rejected(read, line, cause):
    text = f'Title\na,b\n1,"x\ny"\n\n{line}\n6,"z"\n'
    read.assert_raises(text, rf"row 2 \(line 6\).*{cause}.*bad_lines")
    result = read.clean_with_rejects(text, bad_lines="reject")
    assert result.data.rows() == [(1, "x\ny"), (6, "z")]
    assert {2, 6, line} <= set(result.rejects.row(0))


def test_unclosed_quote_rejects_only_its_line(read):
    text = 'a,b\n1,"open\n' + "2,word\n" * 200_000
    for limit in (1 << 26, 200_000):
        result = read.clean_with_rejects(
            text, size=500_000, bad_lines="reject", max_line_bytes=limit
        )
        assert (result.data.height, result.rejects.height) == (200_000, 1)


def test_header_with_too_few_fields_is_not_skipped(read):
    read.assert_raises("a,b\n1,2,3\n4,5,6\n", "line 2")
    read.assert_raises("a,b\nx,y,z\np,q,r\n", "line 2")


def test_encoding_option_decodes_and_invalid_bytes_raise(read):
    text = "town,n\nEly,1\nZürich,2\n"
    read.assert_raises(text.encode("cp1252"), "line 3.*encoding")
    read.assert_raises(text.encode("utf-16"), "line 1.*encoding")
    read.assert_raises(b"t\xf6wn,n\nEly,1\n", "line 1.*encoding")
    read.assert_raises(text.encode("cp1252"), "line 3.*ascii", encoding="ascii", bad_lines="reject")
    for codec in ("cp1252", "utf-16", "utf-32-le", "gb18030"):
        assert read(text.encode(codec), encoding=codec).rows() == [("Ely", 1), ("Zürich", 2)]
    with pytest.raises(fp.UsageError, match="not an encoding"):
        read(text, encoding="rot13")


def test_empty_file_and_exceeded_limits_raise(read):
    read.assert_raises(b"", "empty")
    read.assert_raises("a,b,c\n1,2,3\n", "max_columns", max_columns=2)
    read.assert_raises("a" * 200_000, "max_line_bytes", max_line_bytes=1000)


def test_long_fields_and_wide_tables_are_read(read):
    long_text = "word, " * 100_000
    assert read(f'n,text\n1,"{long_text}\n."\n2,x\n')["text"].to_list() == [long_text + "\n.", "x"]
    multiline_text = "a, b\n" * 40_000
    path = read.write_file("n;text\n" + f'1;"{multiline_text}."\n' * 30)
    result = fp.Recipe().clean(path, memory="400MB")
    assert (result.data["n"].to_list(), result.report.source_reads) == ([1] * 30, 1)
    lines = [[f"c{index}" for index in range(2000)], range(2000), range(7, 2007)]
    wide = read.read_once(read.write_file("\n".join(",".join(map(str, line)) for line in lines)))
    assert wide.rows() == [tuple(line) for line in lines[1:]]
