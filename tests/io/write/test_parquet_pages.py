"""The column chunks that fastprep encodes itself, as three other libraries read them."""

import math

import duckdb
import numpy as np
import polars as pl
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from fastprep.io.write import Outputs
from fastprep.io.write.formats import parquet, parquet_plain
from tests.io.write.helpers import stage_table

ROW_COUNT = 5003
TYPES = [
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64, pl.Boolean, pl.String, pl.Date, pl.Time, pl.Decimal(30, 2)),
    *(pl.Datetime("ms"), pl.Datetime("us", "Asia/Tokyo"), pl.Datetime("ns"), pl.Duration("us")),
]


@pytest.fixture(autouse=True)
def small_row_groups(monkeypatch):
    monkeypatch.setattr(parquet, "MIN_ROW_GROUP_BYTES", 1000)


@pytest.fixture
def write(tmp_path):
    def write(table, size=None, buffer_bytes=0):
        with Outputs(buffer_bytes=buffer_bytes) as outputs:
            stage_table(outputs.open_table(tmp_path / "t.parquet"), table, size)
            outputs.commit()
        return tmp_path / "t.parquet"

    return write


def add_nulls(table, null_fraction, seed=0):
    is_valid = pl.Series(np.random.default_rng(seed).random(table.height) >= null_fraction)
    return table.select(pl.when(is_valid).then(pl.nth(index)) for index in range(table.width))


def assert_round_trips(path, table):
    assert_frame_equal(pl.read_parquet(path), table, check_exact=True)
    by_arrow = pq.read_table(path, page_checksum_verification=True)
    by_arrow.validate(full=True)
    for other in (pl.from_arrow(by_arrow), duckdb.read_parquet(str(path)).pl()):
        for actual, expected in zip(other, table, strict=True):
            actual = actual.cast(pl.String) if expected.dtype == pl.Enum else actual
            assert actual.cast(expected.dtype).equals(expected), expected.name


def read_encodings(path, column=0):
    return pq.read_metadata(path).row_group(0).column(column).encodings


@pytest.mark.parametrize("null_fraction", [0, 0.3, 0.999, 1])
@pytest.mark.parametrize("cardinality", [1, 100, 100_000])
def test_every_type_round_trips(write, cardinality, null_fraction):
    numbers = pl.Series(np.random.default_rng(cardinality).integers(0, cardinality, ROW_COUNT))
    columns = {str(dtype): numbers.cast(dtype, strict=False) for dtype in TYPES}
    columns["Time"] = (numbers * 1000).cast(pl.Time)
    columns["Enum"] = (numbers % 300).cast(pl.String).cast(pl.Enum(list(map(str, range(400)))))
    table = add_nulls(pl.DataFrame(columns), null_fraction)
    assert_round_trips(write(table), table)


@pytest.mark.parametrize("null_fraction", [0, 0.1])
@pytest.mark.parametrize(
    "cardinality", [2, 3, 4, 5, 16, 17, 255, 256, 257, 1024, 1025, 4096, 4097, 16385, 65535, 65536]
)
def test_every_code_bit_width_round_trips(write, cardinality, null_fraction):
    rng = np.random.default_rng(cardinality)
    codes = pl.Series(rng.permutation(max(cardinality * 3, ROW_COUNT)) % cardinality)
    names = pl.int_range(cardinality, eager=True).cast(pl.String)
    table = pl.DataFrame({"enum": codes.cast(pl.String).cast(pl.Enum(names)), "x": codes / -7})
    table = add_nulls(table, null_fraction)
    assert_round_trips(path := write(table), table)
    assert ("RLE_DICTIONARY" in read_encodings(path)) == (cardinality <= 65535)


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([-(2**63), 2**63 - 1, 0]),
        pl.Series([0, 2**63, 2**64 - 1], dtype=pl.UInt64),
        pl.Series([1, 2**31, 2**32 - 1], dtype=pl.UInt32),
        pl.Series([-math.inf, 1.5, math.inf]),
        pl.Series(["", "z", "é", "名前", "\U0001f600", "\uffff", "a\0b"]),
        pl.Series(["exactly 12 b", "exactly 13 by", "exactly 13 bz", "ü" * 100]),
        pl.Series([-1, 0, 1]).cast(pl.Date),
    ],
    ids=lambda values: str(values.dtype),
)
def test_statistics_hold_the_minimum_and_maximum(write, values):
    table = add_nulls(values.sample(ROW_COUNT, with_replacement=True, seed=0).to_frame("x"), 0.1)
    assert_round_trips(path := write(table), table)
    actual = pq.read_metadata(path).row_group(0).column(0).statistics
    assert "RLE_DICTIONARY" in read_encodings(path)
    assert (actual.min, actual.max) == (values.min(), values.max())
    assert actual.null_count == table["x"].null_count()


@pytest.mark.parametrize(
    ("dtype", "minimum", "size"),
    [
        (pl.Int8, -128, 256),
        (pl.Int16, -32768, 300),
        (pl.UInt16, 65236, 300),
        (pl.Int64, -(2**63), 500),
        (pl.Int64, 2**63 - 3, 3),
        (pl.UInt64, 2**64 - 500, 500),
    ],
    ids=str,
)
def test_dense_integer_range_round_trips_at_the_limits_of_its_type(write, dtype, minimum, size):
    values = pl.Series("x", [minimum + index * 7 % size for index in range(ROW_COUNT)], dtype)
    assert_round_trips(path := write(values.to_frame()), values.to_frame())
    actual = pq.read_metadata(path).row_group(0).column(0).statistics
    assert (actual.min, actual.max) == (minimum, minimum + size - 1)


@pytest.mark.parametrize("null_fraction", [0, 0.5])
def test_strings_round_trip_across_pages(write, monkeypatch, null_fraction):
    monkeypatch.setattr(parquet_plain, "_PAGE_BYTES", 1000)
    texts = [f"{index}\0é" * (index % 7) * (1 if index % 500 else 99) for index in range(ROW_COUNT)]
    table = add_nulls(pl.DataFrame({"x": texts, "flag": [*map(bool, texts)]}), null_fraction)
    assert_round_trips(path := write(table), table)
    assert "RLE_DICTIONARY" not in read_encodings(path)


@pytest.mark.parametrize("outlier", [0.25, -0.0, 0.1 + 0.2, 1e-300, 1e308, math.inf, math.nan])
@pytest.mark.parametrize("minimum", [-1.5, 2.0**53])
def test_rounded_floats_keep_every_bit(write, outlier, minimum):
    values = (minimum + np.arange(ROW_COUNT) % 300 / 100).round(2)
    values[1] = outlier  # The sample that gives the decimal places skips it.
    path = write(pl.DataFrame({"x": values}))
    assert "RLE_DICTIONARY" in read_encodings(path)
    assert pq.read_table(path)["x"].to_numpy().tobytes() == values.tobytes()


def test_plain_floats_have_bounds(write):
    table = pl.DataFrame({"x": np.random.default_rng(0).normal(size=ROW_COUNT)})
    actual = pq.read_metadata(write(table)).row_group(0).column(0).statistics
    assert (actual.min, actual.max) == (table["x"].min(), table["x"].max())


def test_long_text_has_no_bounds_rather_than_wrong_ones(write):
    table = pl.DataFrame({"x": ["a" * 70_000, "é" * 300] + ["b"] * ROW_COUNT})
    assert_round_trips(path := write(table), table)
    assert pl.scan_parquet(path).filter(x="é" * 300).collect().height == 1


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
@pytest.mark.parametrize("zeros", [[0.0], [-0.0], [0.0, -0.0]], ids=str)
def test_zeros_keep_their_sign_and_lie_within_the_bounds(write, zeros, dtype):
    table = pl.Series("x", zeros * ROW_COUNT, dtype).to_frame()
    path = write(table)
    assert (np.signbit(pq.read_table(path)["x"]) == np.signbit(table["x"].to_numpy())).all()
    actual = pq.read_metadata(path).row_group(0).column(0).statistics
    assert np.signbit([actual.min, actual.max]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("cardinality", "rows"), [(1, ROW_COUNT), (5, ROW_COUNT), (10**9, ROW_COUNT), (10**9, 101)]
)
def test_statistics_do_not_filter_out_nan(write, cardinality, rows):
    values = np.random.default_rng(0).integers(0, cardinality, rows).astype(float)
    values[::100] = np.nan
    path, nan_count = write(pl.DataFrame({"x": values})), np.isnan(values).sum()
    for predicate in (pl.col("x") > 1e12, pl.col("x").is_nan(), pl.col("x") == math.nan):
        assert pl.scan_parquet(path).filter(predicate).collect().height == nan_count
    for predicate in ("x > 1e12", "isnan(x)", "x = 'nan'::double"):
        assert len(duckdb.read_parquet(str(path)).filter(predicate)) == nan_count, predicate
    assert len(pq.read_table(path, filters=pc.field("x").is_nan())) == nan_count
    assert len(pq.read_table(path, filters=pc.field("x") != 0)) == (values != 0).sum()


def test_ordered_category_is_filtered_in_its_own_order(write):
    sizes = pl.Series("x", ["small", "large"] * ROW_COUNT, pl.Enum(["small", "medium", "large"]))
    scan = pl.scan_parquet(write(sizes.to_frame()))
    for predicate in (pl.col("x") > "medium", pl.col("x") < "medium", pl.col("x") == "large"):
        assert scan.filter(predicate).collect().height == ROW_COUNT


@pytest.mark.parametrize("rows", [10, ROW_COUNT])
@pytest.mark.parametrize(
    "dtype", [pl.String, pl.Enum(["a", "withdrawn", "z"])], ids=["text", "enum"]
)
def test_unused_dictionary_value_is_not_written(tmp_path, rows, dtype):
    series = pl.Series("x", ["a", None, "z"] * rows, pl.Enum(["a", "withdrawn", "z"]))
    with Outputs() as outputs:
        writer = outputs.open_table(path := tmp_path / "t.parquet")
        writer.write({"x": dtype}, [writer.create_encoder({"x": dtype})(0, series.to_frame())])
        outputs.commit()
    assert_round_trips(path, series.cast(dtype).to_frame())
    if dtype == pl.String:
        read = pq.read_table(path, read_dictionary=["x"])
        assert read["x"].chunk(0).dictionary.to_pylist() == ["a", "z"]
        assert b"withdrawn" not in path.read_bytes()
        assert pq.read_schema(path).field("x").metadata is None


def test_wide_table_is_coalesced_into_large_row_groups(write):
    rng = np.random.default_rng(0)
    numbers = pl.Series(rng.integers(0, 10**6, 60_000))
    kinds = [numbers / 7, numbers % 9, numbers.cast(pl.String), numbers > 9, numbers % 300 / 2]
    names = ["", "*", "^a$", "a.b", *map(str, range(36))]
    table = pl.DataFrame({name: kinds[n % 5].shuffle(n) for n, name in enumerate(names)})
    table = add_nulls(table, 0.05)
    assert_round_trips(path := write(table, size=1500, buffer_bytes=12 << 20), table)
    metadata = pq.read_metadata(path)
    assert 1 < metadata.num_row_groups <= 3
    position = 4
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(table.width)):
            assert (chunk.dictionary_page_offset or chunk.data_page_offset) == position
            assert chunk.num_values == group.num_rows
            position += chunk.total_compressed_size
    assert position + metadata.serialized_size + 8 == path.stat().st_size
