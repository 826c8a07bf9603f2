"""A Parquet object has the same values and types as the file on disk."""

from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq

import fastprep as fp


def test_int96_and_json_columns(bucket, tmp_path):
    timestamps = [datetime(9999, 12, 31), datetime(1, 1, 1)] * 2500
    documents = pa.array(['{"a": 1}'] * 5000, pa.json_())
    tables = {
        "int96": pa.table({"at": timestamps, "list": [[value] for value in timestamps]}),
        "json": pa.table({"document": documents}),
    }
    for name, table in tables.items():
        path = tmp_path / f"{name}.parquet"
        pq.write_table(table, path, store_schema=False, use_deprecated_int96_timestamps=True)
        bucket.put(path.name, path.read_bytes())
        actual = fp.read(f"{bucket.url}/{path.name}", storage_options=bucket.options)
        expected = fp.read(path)
        assert (actual.schema, actual.rows()) == (expected.schema, expected.rows())
        if name == "int96":
            assert actual.to_dicts() == table.to_pylist()
