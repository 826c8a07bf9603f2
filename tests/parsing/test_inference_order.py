"""Inferred types do not depend on the sample, the partition size or the order of rows."""

import random

import pytest

import fastprep as fp
from fastprep.engine.memory.budget import Budget
from fastprep.io.read.csv import file

VALUE_POOLS = [
    ["3", "990", "1,2", "1,10", "12,5", "1,234", "101,102"],
    ["3", "990", "0", "30.5", "1.500", "2.125", "3.10", "3.0"],
    ["7", "-5", "5-", "(5)", "1E5", "1e-3", "2.5", "+7"],
    ["950", "1 200", "14 500", "1.200.300", "192.168.100.200", "€1.500", "1.200,5"],
    ["24/11/05", "25/11/05", "24/11/06", "1/11/66", "13/11/45", "98/11/05"],
    ["14:30", "3:45", "09:30", "14:30:15", "2:30 PM"],
    ["2024-01-05", "2024-1-5", "4512-10-11", "2024-01-05 10:00", "NA", ""],
]


def generate_column(rng, row_count):
    """Return one value in all rows but the last few, which hold the evidence."""
    pool = rng.choice(VALUE_POOLS)
    return [rng.choice(pool)] * (row_count - 3) + rng.choices(rng.sample(pool, 2), k=3)


def clean_rows(read, recipe, name, rows, separator, partition_size):
    lines = [["n", "a", name], *rows]
    fields = ([f'"{field}"' if separator in field else field for field in line] for line in lines)
    path = read.write_file("".join(f"{separator.join(line)}\n" for line in fields))
    budget = Budget(partition_size, 1 << 30, 1 << 30, 1 << 30, threads=2)
    return recipe.clean(path, memory=budget).data.sort("n")


@pytest.mark.parametrize("seed", range(30))
def test_late_evidence_gives_the_types_of_early_evidence(read, monkeypatch, seed):
    rng, row_count = random.Random(seed), 60
    separator, name = rng.choice(",;\t"), rng.choice(["b", "amount", "version", "score"])
    columns = map(str, range(row_count)), *(generate_column(rng, row_count) for _ in "ab")
    rows = list(zip(*columns, strict=True))
    recipe = fp.Recipe(ids=rng.choice([(), "a"]), read={"separator": separator, "header": True})
    expected = clean_rows(read, recipe, name, rows[::-1], separator, 1 << 20)
    monkeypatch.setattr(file, "_HEAD_BYTES", 128)
    actual = clean_rows(read, recipe, name, rows, separator, 400)
    assert (actual.schema, actual.rows()) == (expected.schema, expected.rows())
