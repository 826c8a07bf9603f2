"""The `escape` and `names` read options."""

import csv
import io
import random

import pytest

import fastprep as fp

TOKENS = ["ash", '"', "\\", ",", "\n", "é", '\\"', "a b"]


def generate_escaped_table(seed, **dialect):
    rng = random.Random(seed)
    rows = [
        (index, *(f"x{''.join(rng.choices(TOKENS, k=rng.randint(0, 3)))}" for _ in range(2)))
        for index in range(rng.choice([1, 3, 40]))
    ]
    text = io.StringIO()
    writer = csv.writer(text, escapechar="\\", doublequote=False, lineterminator="\n", **dialect)
    writer.writerows([("n", "one", "two"), *rows])
    return rows, text.getvalue()


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_NONE])
@pytest.mark.parametrize("seed", range(6))
def test_escaped_fields_round_trip(read, seed, quoting):
    rows, text = generate_escaped_table(seed, quoting=quoting)
    assert read(text, escape="\\", trim=False).rows() == rows


@pytest.mark.parametrize(
    "line", [r'2,"x\",y",', r'2,"say \"hi\"",b', r'2,"a \"b\", c",', r'2,"5\"","b"']
)
def test_backslash_escaped_quote_error_names_escape_option(read, line):
    read.assert_raises(f"n,one,two\n1,a,b\n{line}\n3,c,d\n", r"line 3.*Set `escape`")


def test_backslash_is_literal_in_well_formed_row(read):
    text = 'n,one,two\n1,"C:\\dir\\","a\\""b"\n2,5\\" pipe,\\\\host\n'
    assert read(text).rows() == [(1, "C:\\dir\\", 'a\\"b'), (2, '5\\" pipe', "\\\\host")]


@pytest.mark.parametrize(
    ("text", "options", "rows", "notice"),
    [
        ("1,x\n2,y\n", {}, [(1, "x"), (2, "y")], ""),
        ("1,x,\n2,y,\n", {}, [(1, "x"), (2, "y")], ""),
        ("ash,x\noak,y\n", {}, [("ash", "x"), ("oak", "y")], ""),
        ("A,B\nash,x\n", {}, [("ash", "x")], "replace the header"),
        ("a,b\nash,x\n", {}, [("ash", "x")], ""),
        ("n,w\n1,x\n", {}, [(1, "x")], "replace the header"),
        ("tree,w\nash,x\n", {"header": True}, [("ash", "x")], ""),
        ("n,w\n1,x\n", {"header": False}, [("n", "w"), ("1", "x")], ""),
        ("Trees\n\n1,x\n2,y\n", {}, [(1, "x"), (2, "y")], "above the table"),
    ],
)
def test_names_option_sets_column_names(read, text, options, rows, notice):
    frame = read(text, names=["a", "b"], **options)
    assert (frame.columns, frame.rows()) == (["a", "b"], rows)
    assert notice in read.notices if notice else not read.notices


def test_names_option_applies_to_all_files_and_saved_fit(read):
    files = [read.write_file("ash,x\noak,y\n"), read.write_file("elm,z\n")]
    fitted = fp.Recipe(read={"names": "a, b"}).fit(files)
    fitted.save(saved := read.directory / "fitted.json")
    frame = fp.Fitted.load(saved).transform(files).collect()
    assert frame.to_dict(as_series=False) == {"a": ["ash", "oak", "elm"], "b": list("xyz")}


def test_invalid_names_option_raises(read):
    for names in (["a"], ["a", "b", "c"]):
        read.assert_raises("1,x\n2,y\n", "has 2 columns", names=names)
    with pytest.raises(fp.UsageError, match="empty or repeated"):
        read("1,x\n", names=["a", "a"])
    with pytest.raises(fp.UsageError, match="names of its own"):
        read('{"a": 1}\n', "t.jsonl", names=["b"])


def test_incomplete_last_row_starting_with_total_is_data(read):
    frame = read("firm,staff,sites\nShell,90,4\nEni,30,2\nTotal Energies,100,\n")
    assert frame["firm"][-1] == "Total Energies"
