import numpy as np
import polars as pl
import pytest

from fastprep.core.dictionary import dictionary_encode, find_present_values, from_enum, gather_rows

ROW_COUNT = 30_000
CONVERTERS = {
    "integers": lambda numbers: numbers * 7919 - 5,
    "narrow": lambda numbers: numbers.cast(pl.Int32),
    "floats": lambda numbers: numbers / 100,
    "float32": lambda numbers: (numbers / 4).cast(pl.Float32),
    "dates": lambda numbers: numbers.cast(pl.Date),
    "datetimes": lambda numbers: numbers.cast(pl.Datetime("ns", "UTC")),
    "short text": lambda numbers: "é" + numbers.cast(pl.String),
    "common prefix": lambda numbers: "1234567" + numbers.cast(pl.String),
    "long text": lambda numbers: numbers.cast(pl.String).str.pad_start(30, "x"),
    "gathered long text": lambda numbers: (
        (pl.int_range(6000, eager=True) % 3000).cast(pl.String).str.pad_start(30, "x")
    ).gather(numbers + 3000 * (pl.int_range(len(numbers), eager=True) % 2)),
    "one long text": lambda numbers: numbers.cast(pl.String).scatter([3, 5], "x" * 13),
    "empty text": lambda numbers: numbers.cast(pl.String).replace("0", ""),
}


@pytest.mark.parametrize("kind", CONVERTERS)
@pytest.mark.parametrize("cardinality", [1, 9, 250, 3000])
@pytest.mark.parametrize("null_fraction", [0, 0.1, 0.9995])
def test_dictionary_is_distinct_and_codes_round_trip(kind, cardinality, null_fraction):
    rng = np.random.default_rng(cardinality)
    series = CONVERTERS[kind](pl.Series(rng.integers(0, cardinality, ROW_COUNT)))
    series = series.set(pl.Series(rng.random(ROW_COUNT) < null_fraction), None)[3:]
    encoded = dictionary_encode(series, 2**16 - 1)
    assert gather_rows(encoded.dictionary, encoded.codes).equals(series)
    assert encoded.dictionary.sort().equals(series.unique().sort())
    assert not encoded.dictionary.head(-1).has_nulls()


def test_floats_keep_their_bits():
    values = np.tile([0.0, -0.0, np.nan, np.inf], 100)
    encoded = dictionary_encode(pl.Series(values), 255)
    assert gather_rows(encoded.dictionary, encoded.codes).to_numpy().tobytes() == values.tobytes()


@pytest.mark.parametrize("kind", ["integers", "short text", "long text"])
def test_unsampled_values_count_toward_max_cardinality(kind):
    numbers = np.zeros(ROW_COUNT, np.int64)
    numbers[1:600:2] = np.arange(300)
    series = CONVERTERS[kind](pl.Series(numbers))
    assert dictionary_encode(series, 255) is None
    assert len(dictionary_encode(series, 300).dictionary) == 300


def test_from_enum_drops_unused_categories():
    series = pl.Series(["c", None, "a"], dtype=pl.Enum(["a", "b", "c", *map(str, range(253))]))
    encoded = from_enum(series)
    assert encoded.dictionary.to_list() == ["a", "c", None]
    assert encoded.codes.tolist() == [1, 2, 0]


@pytest.mark.parametrize("row_count", [10, ROW_COUNT])
def test_find_present_values_matches_whole_strings(row_count):
    series = pl.Series([*map(str, range(row_count)), "NULLS", None, "", "Grand Total", "-"])
    assert find_present_values(series, ("NULL", "-", "Grand Total", "Grand Hotel")) == [
        "-",
        "Grand Total",
    ]
