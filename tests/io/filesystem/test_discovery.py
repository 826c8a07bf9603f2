import os
import pickle
from pathlib import Path

import pytest

from fastprep.errors import DataError, UsageError
from fastprep.io.filesystem.discovery import find_files, read_text

NAMES = ["day10.csv", "day2.CSV", "d[1].csv", "d1.csv", ".hidden.csv", "_log/a.csv", "notes.md"]
NAMES += ["_SUCCESS", "y=2031/town=a%2Fb/p.csv.gz", "y=__HIVE_DEFAULT_PARTITION__/p.parquet"]


@pytest.fixture(autouse=True)
def input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMES:
        (path := Path("in [a]", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)


def find_paths(data, **options):
    return [file.read(0, 100).decode() for file in find_files(data, **options)]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("", ["d1.csv", "d[1].csv", "day2.CSV", "day10.csv", *NAMES[-2:]]),
        ("day*.csv", ["day2.CSV", "day10.csv"]),
        ("d[1].csv", ["d[1].csv"]),
        ("d[12].csv", ["d1.csv"]),
        ("**/p.*", NAMES[-2:]),
        ("y=2*", [NAMES[-2]]),
        ("*S*", ["day2.CSV"]),
        (".hidden.csv", [".hidden.csv"]),
    ],
)
def test_path_expands_to_expected_files(spec, expected):
    assert find_paths(f"in [a]/{spec}") == expected


def test_list_keeps_order_and_suffixes_filter_files():
    assert find_paths([Path("in [a]/day10.csv"), "in [a]/d1.csv"]) == ["day10.csv", "d1.csv"]
    assert find_paths("in [a]", suffixes=[".md"]) == ["notes.md"]


def test_hive_keys_count_only_below_the_root():
    expected = [{"y": "2031", "town": "a/b"}, {"y": None}]
    assert [file.partitions for file in find_files("in [a]/y=*")] == expected
    assert find_files("in [a]/y=2031")[0].partitions == {"town": "a/b"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("in [a]/day11.csv", "Did you mean 'day10.csv'"),
        ("*.tsv", "No file matches"),
        ("empty", "holds no table files"),
        ([], "list of inputs is empty"),
        ("ftp://host/a.csv", "not supported"),
    ],
)
def test_no_input_files_is_an_error(data, message):
    os.mkdir("empty")
    with pytest.raises(UsageError, match=message):
        find_files(data)


def test_symlink_cycle_terminates_and_broken_link_is_reported():
    os.symlink("..", "in [a]/y=2031/back")
    assert len(find_files("in [a]")) == 6
    os.symlink("gone.csv", "in [a]/link.csv")
    with pytest.raises(UsageError, match=r"link\.csv is a broken symbolic link"):
        find_files("in [a]")


def replace_with_identical_copy(path):
    Path("copy").write_text("D1.CSV")
    os.utime("copy", ns=(0, path.stat().st_mtime_ns))
    os.replace("copy", path)


@pytest.mark.parametrize(
    "change", [Path.unlink, lambda p: p.write_text("d1"), replace_with_identical_copy]
)
def test_changed_file_is_detected(change):
    [file] = pickle.loads(pickle.dumps(find_files("in [a]/d1.csv")))
    assert file.read(3, 100) == b"csv"
    change(Path(file.path))
    for use in (file.check_unchanged, lambda: file.read(0, 6)):
        with pytest.raises(DataError, match="changed while"):
            use()


def test_read_text_accepts_utf8_with_or_without_bom():
    Path("a.yaml").write_text("né", "utf-8-sig")
    assert read_text("a.yaml") == "né"
    Path("a.yaml").write_text("a\nné", "latin-1")
    with pytest.raises(UsageError, match="Line 2"):
        read_text("a.yaml")
