"""Seeded random tables in random dialects, both intact and corrupted."""

import csv
import gzip
import io
import random
from datetime import date, timedelta

import pytest

import fastprep as fp
from fastprep.io.read.csv import file

WORDS = ["ash", "é", "a,b", "x;y", "p|q", 'say "hi"', "two\nlines", "c\r\nd", "5 ft", "名", "a\tb"]


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(file, "_HEAD_BYTES", 512)


def generate_table(rng):
    """Return the rows, their CSV text and its separator."""
    separator = rng.choice(",;\t|")
    decimal = rng.choice(".,")
    date_format = rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"])
    generators = {
        "int": (lambda: rng.randint(-(10 ** rng.randint(1, 18)), 10**6), str),
        "float": (
            lambda: rng.randint(-99999, 99999) / 100,
            lambda value: f"{value:.2f}".replace(".", decimal),
        ),
        "bool": (lambda: rng.random() < 0.5, str),
        "date": (
            lambda: date(2020, rng.randint(1, 12), 13) + timedelta(rng.randint(0, 15)),
            lambda value: value.strftime(date_format),
        ),
        "text": (lambda: rng.choice(WORDS), str),
    }
    kinds = ["int", *rng.choices(list(generators), k=rng.randint(1, 4))]
    rows = [
        tuple(
            None if index and rng.random() < 0.1 else generators[kind][0]()
            for index, kind in enumerate(kinds)
        )
        for _ in range(rng.choice([2, 10, 120]))
    ]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(
        text, delimiter=separator, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"])
    )
    writer.writerow(f"{kind} {index}" for index, kind in enumerate(kinds))
    for row in rows:
        writer.writerow(
            "" if value is None else generators[kind][1](value)
            for kind, value in zip(kinds, row, strict=True)
        )
    return rows, text.getvalue(), separator


@pytest.mark.parametrize("seed", range(40))
def test_random_table_round_trips(read, seed):
    rng = random.Random(seed)
    rows, text, _ = generate_table(rng)
    content = (rng.choice(["", "\ufeff", "A title\n\n"]) + text).encode()
    path = read.write_file(gzip.compress(content) if seed % 5 == 0 else content)
    assert read.read_once(path, rng.choice([300, 2000, 1 << 20])).rows() == rows


def corrupt_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        offset = rng.randrange(len(content) + 1)
        replacement = rng.choice(
            [b"", b'"', b'"', b",", b";", b"\n", b"\r", b"0", b" ", b"-", b"x", b"\xff"]
        )
        content[offset : offset + rng.choice([0, 0, 1, 5])] = replacement
    return bytes(content[: rng.randrange(len(content) + 1)] if rng.random() < 0.1 else content)


@pytest.mark.parametrize("seed", range(60))
def test_corrupt_file_result_does_not_depend_on_split_size(read, seed):
    rng = random.Random(seed)
    _, text, separator = generate_table(rng)
    content = corrupt_bytes(text.encode(), rng)
    path, outcomes = read.write_file(content), []
    for size in (rng.choice([100, 700]), 1 << 20):
        try:
            outcomes.append(read.read_once(path, size))
        except fp.FastprepError as error:
            outcomes.append(str(error))
    split_result, whole_result = outcomes
    if isinstance(whole_result, str):
        assert split_result == whole_result
        return
    assert (split_result.schema, split_result.rows()) == (whole_result.schema, whole_result.rows())
    lines = io.StringIO(content.decode(), newline="")
    expected_line_count = sum(
        any(map(str.strip, row))
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)
    )
    assert whole_result.height >= expected_line_count - 1 or "Skipped" in read.notices
