"""Random tables that fastprep writes as text read back equal, given their types."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp

SUFFIXES = ["csv", "tsv", "jsonl", "json", "csv.gz", "tsv.zst", "jsonl.zst", "json.gz"]
TOKENS = [
    *("", " ", ",", ";", "|", "\t", '"', "'", "\\", "\n", "\r", "\r\n", "#", "{", "[", "=", "-"),
    *("a", "Total", "NA", "null", "true", "007", "1.10", "1,5", "2024-01-05", "sep=", "x y"),
    *("é", "e\u0301", "日本", "😀", "\u00a0", "\ufeff", "\u2028"),
]
EXTREME_FLOATS = [0.0, -0.0, 1.234, 1500.0, 5e-324, 1.7976931348623157e308, 1e16, 0.1 + 0.2]


def generate_text(rng):
    return "".join(rng.choices(TOKENS, k=rng.choice([1, 1, 2, 4])))


def generate_datetime(rng):
    step = rng.choice([1, 10**3, 10**6, 86_400 * 10**6])
    return datetime(1900, 1, 1) + timedelta(microseconds=rng.randrange(6 * 10**15 // step) * step)


def generate_instant(rng):
    return generate_datetime(rng).replace(tzinfo=UTC)


GENERATORS = {
    pl.String(): generate_text,
    pl.Categorical(): generate_text,
    pl.Enum(["a", "NA", "1", "x,y"]): lambda rng: rng.choice(["a", "NA", "1", "x,y"]),
    pl.Boolean(): lambda rng: rng.random() < 0.5,
    pl.Int8(): lambda rng: rng.randint(-128, 127),
    pl.Int64(): lambda rng: rng.choice([0, 1, -(2**63), 2**63 - 1, rng.randrange(10**6)]),
    pl.UInt64(): lambda rng: rng.choice([0, 2**64 - 1, rng.randrange(2**64)]),
    pl.Float32(): lambda rng: rng.uniform(-1, 1) * 10 ** rng.randint(-20, 20),
    pl.Float64(): lambda rng: rng.choice([*EXTREME_FLOATS, rng.uniform(-1e12, 1e12)]),
    pl.Decimal(30, 3): lambda rng: Decimal(rng.randrange(-1, 10 ** rng.randint(1, 27))).scaleb(-3),
    pl.Date(): lambda rng: date.fromordinal(rng.randint(1, date.max.toordinal())),
    pl.Time(): lambda rng: rng.choice([time(0), generate_datetime(rng).time()]),
    pl.Datetime("us"): generate_datetime,
    pl.Datetime("ms"): generate_datetime,
    pl.Datetime("ns"): generate_datetime,
    pl.Datetime("us", "UTC"): generate_instant,
    pl.Datetime("us", "Europe/Amsterdam"): generate_instant,
    pl.Duration("us"): lambda rng: generate_datetime(rng) - generate_datetime(rng),
}


def generate_table(rng):
    row_count, null_fraction = rng.choice([1, 2, 5, 40]), rng.choice([0, 0.2, 0.7])
    dtypes = rng.choices([*GENERATORS, *[pl.String()] * 5], k=rng.choice([1, 2, 3, 6]))
    columns = {}
    for index, dtype in enumerate(dtypes):
        name = f"{rng.choice(['c', 'id', 'a b', 'a,b', 'é', 'q"'])}{index}"
        values = [GENERATORS[dtype](rng) for _ in range(row_count)]
        values = [None if rng.random() < null_fraction else value for value in values]
        columns[name] = pl.Series(values, dtype=dtype)
    return pl.DataFrame(columns)


def apply_format_limits(table, suffix):
    """In delimited text of one column, the manual has `""` for both empty and missing text."""
    if (
        table.width > 1
        or suffix.startswith("json")
        or table.dtypes[0] not in (pl.String, pl.Categorical)
    ):
        return table
    return table.select(pl.when(pl.first() != "").then(pl.first()))


@pytest.mark.parametrize("seed", [*range(96), 153, 205, 289, 393])
def test_written_table_reads_back_equal(read, seed):
    rng = random.Random(seed)
    table, suffix = generate_table(rng), SUFFIXES[seed % len(SUFFIXES)]
    path = read.directory / f"table.{suffix}"
    fp.Recipe().clean(table, path)
    actual = read.read_once(path, rng.choice([200, 1 << 20]), types=dict(table.schema), trim=False)
    assert_frame_equal(actual, apply_format_limits(table, suffix), check_exact=True)
