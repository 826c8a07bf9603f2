"""Whitespace-separated and fixed-width text."""

import gzip
import io
import json
import random

import pandas as pd
import pytest

import fastprep as fp
from tests.capped import run_command

PEOPLE = """\
name       home town   age
Ann Lee    Ely          31
Bob                      7
Cy Young   St Ives     104
"""
PEOPLE_ROWS = [("Ann Lee", "Ely", 31), ("Bob", None, 7), ("Cy Young", "St Ives", 104)]
NUMBERS = "year   rain   sun\n2020   10.5     7\n2021  110.0    12\n"
NUMBERS_TABLE = (["year", "rain", "sun"], [(2020, 10.5, 7), (2021, 110.0, 12)])


@pytest.mark.parametrize("name", ["t.csv", "t.txt"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x y\n1 200\n4 500\n", (["x", "y"], [(1, 200), (4, 500)])),
        (NUMBERS, NUMBERS_TABLE),
        (NUMBERS.replace("\n", "\r\n"), NUMBERS_TABLE),
        ("\ufeff" + NUMBERS.rstrip(), NUMBERS_TABLE),
        (NUMBERS.replace(".", ","), NUMBERS_TABLE),
        ("Rain, sun and wind, by year\nStation 12, Ely, England\n" + NUMBERS, NUMBERS_TABLE),
        ("# Rain, sun, wind\n# by Ann, Bob, Cy\n" + NUMBERS, NUMBERS_TABLE),
        ("Station:  Ely\nHeight:    12\n\n" + NUMBERS, NUMBERS_TABLE),
        ("Weather at Ely\n" + NUMBERS + "\nSource: the station\n", NUMBERS_TABLE),
        (NUMBERS.replace("sun\n", "sun\n----  -----  ----\n"), NUMBERS_TABLE),
        (NUMBERS.replace("sun\n", "sun\n         mm  days\n"), NUMBERS_TABLE),
        ("# Data, in mm\n# year rain sun\n2020 10.5 7\n2021 110.0 12\n", NUMBERS_TABLE),
        ("Station,Ely\nOperator,Ann\n" + NUMBERS, NUMBERS_TABLE),
        ("#Version: 1\n#Fields: year rain sun\n2020 10.5 7\n2021 110.0 12\n", NUMBERS_TABLE),
        ("name age city\nAnn 31 Ely\n", (["name", "age", "city"], [("Ann", 31, "Ely")])),
        (
            "id    name\n----- -------\n    1 Ann Lee\n   12 Bob\n\n(2 rows affected)\n",
            (["id", "name"], [(1, "Ann Lee"), (12, "Bob")]),
        ),
        (PEOPLE, (["name", "home town", "age"], PEOPLE_ROWS)),
        (
            "full name  age\nAnna Lee    31\nCara Fox     7\n",
            (["full name", "age"], [("Anna Lee", 31), ("Cara Fox", 7)]),
        ),
        (
            "name   town\nZoë    Köln\nBob    St Ives\n",
            (["name", "town"], [("Zoë", "Köln"), ("Bob", "St Ives")]),
        ),
        (
            '"mass" "kind"\n"m 1" 4.5 "a"\n"m 2" 5.5 "b"\n',
            (["column_1", "mass", "kind"], [("m 1", 4.5, "a"), ("m 2", 5.5, "b")]),
        ),
        ("  1.5   20\n 11.5    3\n", (["column_1", "column_2"], [(1.5, 20), (11.5, 3)])),
    ],
)
def test_aligned_text_is_detected(read, text, expected, name):
    actual = read(text, name)
    assert (actual.columns, actual.rows()) == expected


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("start time\n2020-01-01 10:00\n2020-01-02 11:00\n", ["start time"]),
        ("unit price\n5 EUR\n7 EUR\n", ["unit price"]),
        ("full name\nAnn Lee\nCy Young\n", ["full name"]),
        ("amount\n1 200\n4 500\n", ["amount"]),
        ("total sales\n1 200\n950\n4 500\n", ["total sales"]),
        ("name,   age\nAnn,     31\nBob,      7\n", ["name", "age"]),
        ("Two words\n\nname  x;age\nAnn   1;31\nBob   2;7\n", ["name  x", "age"]),
    ],
)
def test_spaces_without_evidence_do_not_split(read, text, columns):
    assert read(text, "t.txt").columns == columns


@pytest.mark.parametrize("seed", range(12))
def test_pandas_to_string_matches_its_frame(read, seed):
    rng = random.Random(seed)
    row_count = rng.choice([3, 40])
    generators = {
        "count": lambda: rng.randint(-50, 10 ** rng.randint(1, 7)),
        "ratio": lambda: rng.randint(1, 9999) / 4,
        "city": lambda: rng.choice(["Ely", "York", "Birmingham"]),
        "n": lambda: rng.randint(0, 9),
    }
    names = rng.sample(list(generators), rng.randint(3, 4))
    expected = {name: [generators[name]() for _ in range(row_count)] for name in names}
    text = pd.DataFrame(expected).to_string(index=seed % 2 == 0)
    actual = read(text, "t.txt").drop("column_1", strict=False)
    assert actual.to_dict(as_series=False) == expected


def test_widths_match_pandas_read_fwf(read):
    text = "001Ann Lee 31.5\n002Bob\n003Cy Young 7.0\n"
    options = {"widths": [3, 8, 4], "names": ["id", "name", "score"]}
    expected = pd.read_fwf(io.StringIO(text), dtype={"id": str}, **options)
    actual = read(text, **options)
    assert actual.rows() == list(
        expected.astype(object).where(expected.notna(), None).itertuples(False, None)
    )


def test_options_select_the_layout(read):
    assert read("a b\nx \t y\n  p q\n", separator="whitespace").rows() == [("x", "y"), ("p", "q")]
    assert read(PEOPLE, widths="auto").rows() == PEOPLE_ROWS
    assert read("Members of the club\n\n" + PEOPLE, widths="11,11,4").rows() == PEOPLE_ROWS
    assert read("1 2 3\n" + NUMBERS, skip=1).rows() == NUMBERS_TABLE[1]
    assert read(NUMBERS, separator=",").width == 1
    with pytest.raises(fp.UsageError, match="mutually exclusive"):
        read(PEOPLE, widths=[4, 4], separator=",")
    with pytest.raises(fp.DataError) as caught:
        read("a,b\n1,2\n", widths="auto")
    assert caught.value.code == "no_aligned_columns"


@pytest.mark.parametrize(
    ("text", "bad_line", "options"),
    [
        ("Title\na b c\n1 2 3\n4 5 6\n{}\n7 8 9\n", "1 2", {}),
        ("Title\na b c\n1 2 3\n4 5 6\n{}\n7 8 9\n", "1 2 3 4", {}),
        (PEOPLE + "{}\nDi         Ely           5\n", "Christopherson Jr  Ely  40", {}),
        ("11a\n22b\n33c\n44d\n{}\n66f\n", "55extra", {"widths": [2, 1]}),
    ],
)
def test_bad_line_has_its_number_and_original_text(read, text, bad_line, options):
    text = text.format(bad_line)
    with pytest.raises(fp.DataError, match="line 5") as caught:
        read(text, **options)
    assert caught.value.code == "misaligned_line"
    rejects = read.clean_with_rejects(text, bad_lines="reject", **options).rejects
    assert rejects.height == 1
    assert {5, bad_line} <= set(rejects.row(0))


def test_command_line_options(read):
    path, output = read.write_file("A1 7\nB212\n", "t.txt"), read.directory / "out.csv"
    arguments = ["clean", str(path), "-o", str(output), "--widths", "2,2", "--names", "code,count"]
    assert run_command(*arguments, "--recipe", read.write_file("steps: []", "r.yaml")).status == 0
    assert output.read_text() == "code,count\nA1,7\nB2,12\n"


def test_late_lines_in_a_large_compressed_file(read):
    lines = [f"{index:>6}  {'Ely':<8}  {index % 7:>4}" for index in range(60_000)]
    lines[50_000] = f"{50_000:>6}  {'':<8}  {1:>4}"
    lines[50_001] = f"{50_001:>6}  {'St Ives':<8}  {1:>4}"
    lines[50_002] = "50002 Kingston-upon-Hull 1"
    text = "\r\n".join(["    id  town      rank", *lines])
    actual = read.read_once(read.write_file(gzip.compress(text.encode()), "t.txt.gz"), 200_000)
    assert actual["id"].to_list() == list(range(60_000))
    assert actual["town"][49_999:50_003].to_list() == ["Ely", None, "St Ives", "Kingston-upon-Hull"]


def test_invalid_bytes_name_their_line(read):
    content = (PEOPLE + "Zoë        Ely           5\n").encode("cp1252")
    read.assert_raises(content, "line 5.*encoding")
    assert read(content, encoding="cp1252")["name"][-1] == "Zoë"


def test_skipped_lines_have_their_original_text(read):
    path = read.write_file("Ely, England\n" + NUMBERS.replace("sun\n", "sun\n         mm  days\n"))
    examples = fp.Recipe().clean(path).report.skipped_lines
    expected = [(1, "Ely, England", "title"), (3, "         mm  days", "extra_header")]
    assert [(example.line, example.text, example.reason) for example in examples] == expected


def test_fit_stores_the_layout(read):
    training = "Ann Lee    Ely     31\nBob        York     7\nCy         Ely    104\n"
    saved = read.directory / "fitted.json"
    fp.Recipe().fit(read.write_file(training)).save(saved)
    assert json.loads(saved.read_text())["reading"]["layout"]["kind"] == "aligned"
    fitted = fp.Fitted.load(saved)
    for text in ("Di Fox              5\n", "Di Fox,,5\n"):
        assert fitted.transform(read.write_file(text)).collect().rows() == [("Di Fox", None, 5)]


def test_fit_reads_the_same_columns_at_other_offsets(read):
    fitted = fp.Recipe().fit(read.write_file(PEOPLE))
    text = "name  home town  age\nDi    Ely          5\n"
    assert fitted.transform(read.write_file(text)).collect().rows() == [("Di", "Ely", 5)]
