"""Readers and writers for each file format in each tool."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

import fastprep as fp
from benchmarks.case_calls import Frame, get_pandas_table, get_polars_table, limit_row_count
from benchmarks.datasets import generate_main_table


def generate_table_without_dates(row_count: int) -> pl.DataFrame:
    """Omit the date column, which the tools serialize differently in JSON and Excel."""
    return generate_main_table(row_count).drop("joined")


@dataclass(frozen=True)
class PeerApi:
    format_name: str
    """The NAME in `read_NAME`, `to_NAME` and `write_NAME`."""
    read_options: dict[str, object] = field(default_factory=dict)
    write_options: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class FileFormat:
    suffix: str
    pandas: PeerApi
    polars: PeerApi
    max_row_count: int | None = None

    def get_table(self, row_count: int) -> pl.DataFrame:
        row_count = limit_row_count(row_count, self.max_row_count)
        return get_polars_table(generate_table_without_dates, row_count)

    def build_reader(self, tool: str, path: Path) -> Callable[[], Frame]:
        if tool == "fastprep":
            return partial(fp.read, path)
        api = self.pandas if tool == "pandas" else self.polars
        read = getattr(importlib.import_module(tool), f"read_{api.format_name}")
        return partial(read, path, **api.read_options)

    def build_writer(self, tool: str, row_count: int, path: Path) -> Callable[[], object]:
        table = self.get_table(row_count)
        if tool == "fastprep":
            return partial(fp.Recipe().clean, table, path)
        if tool == "pandas":
            frame = get_pandas_table(generate_table_without_dates, table.height)
            write = getattr(frame, f"to_{self.pandas.format_name}")
            return partial(write, path, **self.pandas.write_options)
        write = getattr(table, f"write_{self.polars.format_name}")
        return partial(write, path, **self.polars.write_options)


def build_csv_format(suffix: str, separator: str, compression: str = "uncompressed") -> FileFormat:
    return FileFormat(
        suffix,
        PeerApi("csv", {"sep": separator, "engine": "pyarrow"}, {"sep": separator, "index": False}),
        PeerApi(
            "csv", {"separator": separator}, {"separator": separator, "compression": compression}
        ),
    )


_JSON_LINES_OPTIONS = {"orient": "records", "lines": True}
_ALL_FORMATS = [
    build_csv_format("csv", ","),
    build_csv_format("tsv", "\t"),
    build_csv_format("csv.gz", ",", compression="gzip"),
    FileFormat("parquet", PeerApi("parquet", {}, {"compression": "zstd"}), PeerApi("parquet")),
    FileFormat("arrow", PeerApi("feather", {}, {"compression": "uncompressed"}), PeerApi("ipc")),
    FileFormat(
        "jsonl",
        PeerApi("json", _JSON_LINES_OPTIONS, _JSON_LINES_OPTIONS),
        PeerApi("ndjson"),
        max_row_count=1_000_000,
    ),
    FileFormat(
        "json", PeerApi("json", {}, {"orient": "records"}), PeerApi("json"), max_row_count=1_000_000
    ),
    FileFormat(
        "xlsx", PeerApi("excel", {}, {"index": False}), PeerApi("excel"), max_row_count=20_000
    ),
]
FORMATS = {file_format.suffix: file_format for file_format in _ALL_FORMATS}
