"""Tests copying encoded column chunks from a Parquet input to a Parquet output."""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import fastparquet
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.io import parquet_footer
from fastprep.runtime import column_copy

ROW_COUNT = 900
RECIPE = fp.Recipe(fp.Impute("price", strategy="median"))


@pytest.fixture(autouse=True)
def copy_small_row_groups(monkeypatch):
    monkeypatch.setattr(column_copy, "MIN_ROWS_PER_GROUP", 1)


def generate_table() -> pl.DataFrame:
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "price": [1.0, None, 5.0] * (ROW_COUNT // 3),
            "count": rng.integers(0, 1 << 40, ROW_COUNT),
            "small": pl.Series(rng.integers(0, 200, ROW_COUNT), dtype=pl.UInt8),
            "ratio": [0.5, float("nan"), None] * (ROW_COUNT // 3),
            "town": rng.choice(["Ely", "Rye", ""], ROW_COUNT),
            "a.b": [f"note {index}" for index in range(ROW_COUNT)],
            "paid": rng.random(ROW_COUNT) < 0.5,
            "time": [datetime(2024, 1, 1 + index % 28, tzinfo=UTC) for index in range(ROW_COUNT)],
            "fee": [Decimal(index) / 4 for index in range(ROW_COUNT)],
        }
    )


def read_chunks(path: Path, name: str) -> list[bytes]:
    metadata, data, chunks = pq.read_metadata(path), path.read_bytes(), []
    for index in range(metadata.num_row_groups):
        column = metadata.row_group(index).column(metadata.schema.names.index(name))
        offset = column.dictionary_page_offset or column.data_page_offset
        chunks.append(data[offset : offset + column.total_compressed_size])
    return chunks


def clean_and_find_copies(input_path: Path, recipe: fp.Recipe = RECIPE) -> set[str]:
    """Verify the output with three readers, and return the columns whose bytes are unchanged."""
    output_path = input_path.with_name("output.parquet")
    recipe.clean(input_path, output_path)
    expected = pl.read_parquet(input_path).with_columns(pl.col("price").fill_null(3))
    assert_frame_equal(pl.read_parquet(output_path), expected)
    assert_frame_equal(pl.DataFrame(pq.read_table(output_path)), expected)
    query = 'SELECT sum(count), count(ratio), max("a.b"), sum(fee) FROM read_parquet(?)'
    output_row, input_row = (
        duckdb.connect().execute(query, [str(path)]).fetchall()
        for path in (output_path, input_path)
    )
    assert output_row == input_row
    return {
        name
        for name in expected.columns
        if read_chunks(input_path, name) == read_chunks(output_path, name)
    }


def write_with_pyarrow(path: Path, table: pa.Table | None = None, **options: object) -> Path:
    table = generate_table().to_arrow() if table is None else table
    defaults = {"compression": "zstd", "compression_level": 9, "row_group_size": 400}
    pq.write_table(table, path, **defaults | {"data_page_version": "1.0"} | options)
    return path


def test_passthrough_columns_of_a_polars_file_are_copied(tmp_path):
    generate_table().write_parquet(path := tmp_path / "input.parquet", row_group_size=400)
    assert clean_and_find_copies(path) == set(generate_table().columns) - {"price"}


def test_columns_with_another_physical_type_are_encoded_again(tmp_path):
    # pyarrow stores a small decimal as bytes, and Polars as an integer.
    table = generate_table().cast({"fee": pl.Decimal(9, 2)})
    path = write_with_pyarrow(tmp_path / "input.parquet", table.to_arrow())
    assert clean_and_find_copies(path) == set(table.columns) - {"price", "fee"}
    with (tmp_path / "output.parquet").open("rb") as file:
        towns = fastparquet.ParquetFile(file).to_pandas(["town"])["town"]
    assert towns.tolist() == table["town"].to_list()


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "snappy", "compression_level": None},
        {"data_page_version": "2.0"},
        {"use_dictionary": False, "column_encoding": {"count": "DELTA_BINARY_PACKED"}},
    ],
)
def test_other_codecs_and_encodings_are_not_copied(options, tmp_path):
    path = write_with_pyarrow(tmp_path / "input.parquet", **options)
    assert "count" not in clean_and_find_copies(path)


def test_required_column_is_not_copied(tmp_path):
    table = generate_table().to_arrow()
    table = table.cast(table.schema.set(1, table.schema.field("count").with_nullable(False)))
    assert "count" not in clean_and_find_copies(write_with_pyarrow(tmp_path / "in.parquet", table))


def test_copied_floats_have_no_bounds_that_hide_nan(tmp_path):
    assert "ratio" in clean_and_find_copies(write_with_pyarrow(tmp_path / "input.parquet"))
    group = pq.read_metadata(tmp_path / "output.parquet").row_group(0)
    assert not group.column(3).statistics.has_min_max
    assert group.column(1).statistics.has_min_max


def test_renamed_columns_of_several_files_are_copied(tmp_path):
    table = generate_table()
    paths = [
        write_with_pyarrow(tmp_path / f"{index}.parquet", part.to_arrow())
        for index, part in enumerate([table[:500], table[:0], table[500:]])
    ]
    recipe = fp.Recipe(fp.Select(["town", "count"]), fp.Rename({"count": "total"}))
    result = recipe.clean(paths, output_path := tmp_path / "output.parquet")
    assert_frame_equal(result.data.collect(), table.select("town", total="count"))
    assert result.report.rows_out == ROW_COUNT
    expected_chunks = read_chunks(paths[0], "count") + read_chunks(paths[2], "count")
    assert read_chunks(output_path, "total") == expected_chunks


def test_null_tokens_apply_to_passthrough_columns(tmp_path):
    path = write_with_pyarrow(tmp_path / "input.parquet")
    result = RECIPE.clean(path, tmp_path / "output.parquet", missing={"town": ["Ely"]})
    assert set(result.data.collect()["town"]) == {None, "Rye", ""}


def test_fit_is_usable_after_the_input_is_deleted(tmp_path):
    path = write_with_pyarrow(tmp_path / "input.parquet")
    result = RECIPE.clean(path, tmp_path / "output.parquet")
    path.unlink()
    with pytest.warns(UserWarning, match="'count'"):
        fitted = fp.Fitted.from_json(result.fitted.to_json())
    assert fitted.transform(generate_table())["price"][1] == 3
    assert list(fitted.reference["columns"]) == ["price"]
    assert fitted.check(generate_table())


@pytest.mark.parametrize("stored_unit", ["ms", "us"])
@pytest.mark.parametrize("store_schema", [True, False])
def test_timestamps_stored_in_another_unit_keep_their_values(stored_unit, store_schema, tmp_path):
    table = generate_table().cast({"time": pl.Datetime("ns", "UTC")})
    options = {"coerce_timestamps": stored_unit, "store_schema": store_schema}
    path = write_with_pyarrow(tmp_path / "input.parquet", table.to_arrow(), **options)
    RECIPE.clean(path, output_path := tmp_path / "output.parquet")
    assert pq.read_table(output_path)["time"].to_pylist() == table["time"].to_list()


def test_struct_field_does_not_hide_the_layout_of_a_column_of_its_name(tmp_path):
    table = generate_table().with_columns(nested=pl.struct(count=pl.struct(small="town")))
    table.select("nested", pl.exclude("nested")).write_parquet(path := tmp_path / "input.parquet")
    layouts = parquet_footer.read_column_layouts(path.read_bytes())
    assert list(layouts) == generate_table().columns
    assert (layouts["small"].physical_type, layouts["time"].time_unit) == (1, "us")
