"""Read and write every format in every tool. Polars writes the inputs and reads the outputs."""

import pytest

from benchmarks.agreement import assert_same_values
from benchmarks.case_calls import TOOLS, to_polars
from benchmarks.formats import FORMATS

pytestmark = [
    pytest.mark.benchmark(max_time=0.3, min_rounds=3),
    pytest.mark.parametrize("tool", TOOLS),
    pytest.mark.parametrize("file_format", FORMATS.values(), ids=FORMATS),
]


def test_read(benchmark, row_count, tmp_path, file_format, tool):
    benchmark.group = f"read-{file_format.suffix}"
    path = tmp_path / f"table.{file_format.suffix}"
    file_format.build_writer("polars", row_count, path)()
    actual = benchmark(file_format.build_reader(tool, path))
    assert_same_values(to_polars(actual), file_format.get_table(row_count))


def test_write(benchmark, row_count, tmp_path, file_format, tool):
    benchmark.group = f"write-{file_format.suffix}"
    path = tmp_path / f"table.{file_format.suffix}"
    benchmark(file_format.build_writer(tool, row_count, path))
    benchmark.extra_info["bytes"] = path.stat().st_size
    actual = file_format.build_reader("polars", path)()
    assert_same_values(actual, file_format.get_table(row_count))
