"""Iterators, Arrow streams, datasets, dicts of lists and file objects as inputs."""

import io

import duckdb
import polars as pl
import pyarrow.dataset as ds
import pytest

import fastprep as fp

TABLE = pl.DataFrame({"x": [1.0, None, 3.0, 1.0, 8.0], "c": ["a", "b", "a", "a", "b"]})
RECIPE = fp.Recipe(fp.Dedupe(), fp.Impute("x", strategy="mean"))
EXPECTED_ROWS = [(1.0, "a"), (4.0, "b"), (3.0, "a"), (8.0, "b")]


def write_parquet_buffer():
    buffer = io.BytesIO()
    TABLE.write_parquet(buffer)
    buffer.seek(0)
    return buffer


INPUTS = {
    "polars_frames": lambda: TABLE.iter_slices(2),
    "pandas_frames": lambda: (frame.to_pandas() for frame in TABLE.iter_slices(2)),
    "record_batches": lambda: iter(TABLE.to_arrow().to_batches(2)),
    "record_pages": lambda: iter([TABLE[:3].to_dicts(), [], TABLE[3:].to_dicts()]),
    "arrow_reader": lambda: TABLE.to_arrow().to_reader(2),
    "duckdb_relation": lambda: duckdb.from_arrow(TABLE.to_arrow()),
    "dataset": lambda: ds.dataset(TABLE.to_arrow()),
    "dict_of_lists": lambda: TABLE.to_dict(as_series=False),
    "csv_file_object": lambda: io.BytesIO(TABLE.write_csv().encode()),
    "parquet_file_object": write_parquet_buffer,
}


@pytest.mark.parametrize("name", INPUTS)
def test_clean_takes_each_input_type(name, tmp_path):
    RECIPE.clean(INPUTS[name](), tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == EXPECTED_ROWS


@pytest.mark.parametrize("name", INPUTS)
def test_scan_can_be_collected_twice(name):
    lazy_frame = fp.scan(INPUTS[name]())
    assert lazy_frame.collect().rows() == lazy_frame.collect().rows() == TABLE.rows()


def test_stream_larger_than_the_buffer_keeps_its_order():
    table = pl.DataFrame({"id": pl.int_range(3_000_000, eager=True)})
    assert fp.read(table.iter_slices(400_000)).equals(table)


def test_batches_with_incompatible_types_are_an_error():
    with pytest.raises(fp.DataError) as error:
        fp.read(iter([pl.DataFrame({"x": [2**60 + 1]}), pl.DataFrame({"x": [0.5]})]))
    assert error.value.code == "incompatible_column_types"


def test_transform_returns_a_dict_of_lists_for_one():
    result = RECIPE.fit(TABLE).transform({"x": [None, 2.0], "c": ["a", "b"]})
    assert result == {"x": [4.0, 2.0], "c": ["a", "b"]}


def test_dict_of_fitted_list_columns_is_one_record():
    fitted = fp.Recipe().fit(pl.DataFrame({"tags": [[1], [2, 3]]}))
    assert fitted.transform({"tags": [4, 5]}) == {"tags": [4, 5]}


def test_empty_page_gives_an_empty_page():
    assert RECIPE.fit(TABLE).transform([]) == []
