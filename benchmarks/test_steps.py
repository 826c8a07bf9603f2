"""Time every case in every tool, and compare fastprep's result with a peer's."""

import pytest

from benchmarks.case_calls import build_call, get_tools, sort_cases_by_table, to_polars


@pytest.mark.benchmark(max_time=0.3, min_rounds=3)
@pytest.mark.parametrize(
    ("case", "tool"),
    [
        pytest.param(case, tool, id=f"{case.name}-{tool}")
        for case in sort_cases_by_table()
        for tool in get_tools(case)
    ],
)
def test_step(benchmark, row_count, case, tool):
    benchmark.group = case.name
    result = benchmark(build_call(case, tool, row_count))
    if tool == "fastprep":
        actual, expected = result, build_call(case, get_tools(case)[-1], row_count)()
    else:
        actual, expected = build_call(case, "fastprep", row_count)(), result
    case.assert_agreement(actual, to_polars(expected))
