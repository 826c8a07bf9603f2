"""Validation of field counts and quoting, independent of compression and split size."""

import gzip
import json
import random

import pytest

import fastprep as fp

REGULAR_ROWS = "".join(f"{index},Al,Ely,{index % 7}\n" for index in range(10_000))
HEADER = "id,name,city,amount\n"


def assert_read_error(read, text, code, line, **options):
    """Assert the same error for plain and compressed text, in one split and in many."""
    for content in (text.encode(), gzip.compress(text.encode())):
        path = read.write_file(content)
        for size in (max(len(text) // 20, 1), 1 << 22):
            with pytest.raises(fp.DataError) as caught:
                read.read_once(path, size, **options)
            assert (caught.value.code, caught.value.fields["line"]) == (code, line)
    return caught.value


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("id,price,discount\n1,900,\n2,1,250,\n3,800,50\n", 3),
        ("id,price,discount\n1,1,900,\n2,1,250,\n3,800,50\n", 2),
        ("id,price,discount\n1,900,,\n2,1,250,,\n3,800,50,\n", 3),
        ('id,price,discount\n1,"900",\n2,1,250,""\n3,800,50\n', 3),
        pytest.param(f"{HEADER}{REGULAR_ROWS}7,Al,Ely,Cambs,\n8,Al,Ely,1\n", 10_002, id="late"),
    ],
)
def test_extra_empty_field_is_bad_line(read, text, line):
    assert_read_error(read, text, "extra_fields", line)


def test_trailing_separator_is_inferred_for_each_file(read):
    plain, terminated = "a,b\n1,2\n3,4\n", "a,b\n5,6,\n7,8,\n"
    for texts in ([plain, terminated], [terminated, plain]):
        frame = read.read_once([read.write_file(text) for text in texts])
        assert sorted(frame.rows()) == [(1, 2), (3, 4), (5, 6), (7, 8)]
    mixed = read.write_file("a,b\n1,2\n1,250,\n")
    with pytest.raises(fp.DataError) as caught:
        read.read_once([*(read.write_file(terminated) for _ in range(30)), mixed])
    assert (caught.value.code, caught.value.fields["file"]) == ("extra_fields", str(mixed))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"{HEADER}1,Al,Ely,5\n2,Bob,7\n", 3),
        (f"{HEADER}1,Al,Ely,\n2,Bob,Ware\n3,Cy,Ely\n", 3),
        (f"{HEADER}1,Al,Ely,5\n2,Bob,Ware\n3,Cy\n4,Di,7\n", 5),
        ("id,day,n\n1,2024-01-02,5\n2,2024-01-03\n3,2024-01-04\n4,6\n", 5),
        ("a,b,c\n1,2,3\n4,6\n7,8,9\n", 3),
        ("a,b,c,\n1,2,3,\n4,6,\n7,8,9,\n", 3),
        pytest.param(f"{HEADER}{REGULAR_ROWS}7,Bob,Ely\n8,Al,Ely,1\n", 10_002, id="late"),
    ],
)
def test_short_line_is_bad_line(read, text, line):
    assert_read_error(read, text, "missing_fields", line)
    result = read.clean_with_rejects(text, size=len(text) // 3, bad_lines="reject")
    assert text.splitlines()[line - 1] in result.rejects.row(0)
    assert result.report.rows_in == text.count("\n") - 1


def test_short_line_is_rejected_with_its_original_text(read):
    result = read.clean_with_rejects(f"{HEADER}1,Al,Ely,5\n2,Bob,7\n", bad_lines="reject")
    assert (result.data.rows(), result.rejects.height) == ([(1, "Al", "Ely", 5)], 1)


def test_short_lines_are_padded_where_file_omits_empty_fields(read):
    frame = read(f"{HEADER}1,Al,Ely,5\n2,Bob,Ware\n3,Cy\n")
    assert frame.rows() == [(1, "Al", "Ely", 5), (2, "Bob", "Ware", None), (3, "Cy", None, None)]


def test_short_lines_option_pads_every_line(read):
    frame = read("a,b,c\n1,2,\n4,6\n7,8,9\n", short_lines="pad")
    assert frame.rows() == [(1, 2, None), (4, 6, None), (7, 8, 9)]


def test_version_1_fitted_file_pads_short_lines_that_fit(read):
    path = read.directory / "fitted.json"
    fp.Recipe().fit(read.write_file(f"{HEADER}1,Al,Ely,5\n")).save(path)
    document = json.loads(path.read_text()) | {"format_version": 1}
    document["recipe"].get("read", {}).pop("short_lines", None)
    path.write_text(json.dumps(document))
    fitted, text = fp.Fitted.load(path), f"{HEADER}1,Al,Ely,\n2,Bob,"
    assert fitted.clean(read.write_file(f"{text}Ware\n")).data.row(1) == (2, "Bob", "Ware", None)
    with pytest.raises(fp.DataError) as caught:
        fitted.clean(read.write_file(f"{text}7\n"))
    assert caught.value.code == "missing_fields"


STRAY_QUOTES = 'id\ttitle\tn\n1\t"Open end\t4\n2\tplain\t5\n3\tdisc 12"\t6\n'


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (STRAY_QUOTES, 2),
        (STRAY_QUOTES.replace("\t", ",").replace("\n", "\r\n"), 2),
        ('a\tb\tc\nx\ty\tz\np\t"Open\tq\nr\tdisc"\ts\n', 3),
        pytest.param(
            f'{HEADER}{REGULAR_ROWS}7,"Al,Ely,1\n8,Bo",Ely,2\n9,Al,Ely,1\n', 10_002, id="late"
        ),
    ],
)
def test_quoted_span_of_whole_rows_is_bad_line(read, text, line):
    assert_read_error(read, text, "quoted_rows", line)


def test_options_resolve_quoted_span(read):
    assert read(STRAY_QUOTES, quote="")["n"].to_list() == [4, 5, 6]
    assert read(STRAY_QUOTES, escape='"')["n"].to_list() == [6]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('id,text\n1,"Hello\nwell, then"\n2,x\n', "Hello\nwell, then"),
        ('id,text,n\n1,"Flat 2, High St\nEly, Cambs",5\n2,x,6\n', "Flat 2, High St\nEly, Cambs"),
    ],
)
def test_multiline_text_with_separators_is_one_field(read, text, expected):
    assert read(text)["text"].to_list() == [expected, "x"]


@pytest.mark.parametrize(
    "second_table",
    [
        "region,count\nNorth,5\nSouth,6\n",
        "region,year,count,share,rank\nNorth,2020,5,0.5,1\nSouth,2020,6,0.5,2\n",
        "region,year,count,share\nNorth,2020,5,0.5\nSouth,2020,6,0.5\n",
        "Table 2,,,\nregion,count,,\nNorth,5,,\nSouth,6,,\n",
    ],
)
@pytest.mark.parametrize("bad_lines", ["raise", "reject"])
def test_late_second_table_is_error(read, second_table, bad_lines):
    line = 10_003 + second_table.startswith("Table")
    text = f"{HEADER}{REGULAR_ROWS}\n{second_table}"
    assert_read_error(read, text, "multiple_tables", line, bad_lines=bad_lines)


def test_second_table_is_detected_at_any_split_boundary(read):
    text = "a,b\n" + "1,2\n" * 150 + "\nx,y,z\n3,4,5\n6,7,8\n"
    path = read.write_file(text)
    for size in range(895, 925, 2):
        with pytest.raises(fp.DataError) as caught:
            read.read_once(path, size, bad_lines="reject")
        assert caught.value.code == "multiple_tables"


@pytest.mark.parametrize("names", [["a.csv"], ["z.csv"], ["a.csv", "b.csv", "z.csv"]])
@pytest.mark.parametrize(
    ("page", "code"),
    [
        ("<html>\n<body>502 Bad Gateway</body>\n</html>\n", "html_page"),
        ("error\n502 Bad Gateway\n", "no_shared_columns"),
    ],
)
def test_file_without_shared_columns_is_error(read, names, page, code):
    for day in (1, 2):
        read.write_file("id,n\n1,2\n", f"landing/day{day}.csv")
    pages = [str(read.write_file(page, f"landing/{name}")) for name in names]
    with pytest.raises(fp.DataError) as caught:
        read.read_once(read.directory / "landing")
    assert (caught.value.code, caught.value.fields["file"]) == (code, pages[0])


def test_files_linked_by_another_file_are_read(read):
    files = [read.write_file(text) for text in ("a,b\n1,2\n", "c,d\n3,4\n", "b,c\n5,6\n")]
    assert read.read_once(files).shape == (3, 4)


IRREGULAR_LINES = [
    *("", "", ",,", ",,,,,", "id,name,n", "7,Bo", "8", "Al,9", "7,Bo,1,", "7,Bo,1,2", "Table 2,,"),
    *('7,"Bo,1', '8,Cy",2', '9,"a\n\nb",3', "x,y,z", "Total,,9", "Source: Al", "Di Fox,,"),
]


@pytest.mark.parametrize("seed", range(12))
def test_result_does_not_depend_on_splits_or_compression(read, seed):
    rng = random.Random(seed)
    lines = ["id,name,n", *(f"{index},Al,{index % 3}" for index in range(40))]
    for line in rng.choices(IRREGULAR_LINES, k=6):
        lines.insert(rng.randint(35, len(lines)), line)
    content = (rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n"])).encode()
    outcomes = []
    for data, size in [(content, 1 << 20), (content, 50), (gzip.compress(content), 90)]:
        try:
            result = read.clean_with_rejects(data, "table.csv", size=size, bad_lines="reject")
        except fp.DataError as error:
            outcomes.append(str(error))
        else:
            report = result.report
            outcomes.append((result.data.rows(), result.rejects.rows(), report.skipped_lines))
    assert outcomes[1:] == outcomes[:1] * 2
