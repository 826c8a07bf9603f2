"""Deterministic cost limits: source reads, passes and spilled bytes, unaffected by machine load.

counts.json holds the maximum for each case. After an intended change, run
`pytest benchmarks/test_counts.py --record-counts`.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.case_calls import get_polars_table, limit_row_count, sort_cases_by_table
from benchmarks.datasets import generate_main_table
from benchmarks.main_job import build_main_recipe
from fastprep.engine.memory.budget import Budget

ROW_COUNT = 4_000
COUNTS_PATH = Path(__file__).with_name("counts.json")
IN_MEMORY_BUDGET = replace(Budget.from_memory("2GB", 1), partition_bytes=150_000)
SPILLING_BUDGET = replace(IN_MEMORY_BUDGET, cache_bytes=0)
MAX_SPILL_RATIO = 1.1


@pytest.fixture(scope="module")
def recorded_counts(request):
    counts = json.loads(COUNTS_PATH.read_text())
    yield counts
    if request.config.getoption("record_counts"):
        lines = [f"  {json.dumps(name)}: {json.dumps(counts[name])}" for name in sorted(counts)]
        COUNTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@pytest.mark.parametrize("case", sort_cases_by_table(), ids=lambda case: case.name)
def test_case_does_not_exceed_recorded_counts(request, recorded_counts, tmp_path, case):
    input_path = tmp_path / "input.parquet"
    row_count = limit_row_count(ROW_COUNT, case.max_row_count)
    get_polars_table(case.generate_table, row_count).write_parquet(input_path)
    report = case.build_recipe().clean(input_path, memory=SPILLING_BUDGET).report
    actual = {
        "reads": report.source_reads,
        "passes": len(report.passes),
        "spilled": report.bytes_spilled,
    }
    if request.config.getoption("record_counts"):
        recorded_counts[case.name] = actual
    assert case.name in recorded_counts, f"No counts for {case.name}. Run with --record-counts."
    limits = recorded_counts[case.name]
    assert actual["reads"] <= limits["reads"]
    assert actual["passes"] <= limits["passes"]
    assert actual["spilled"] <= limits["spilled"] * MAX_SPILL_RATIO


def test_main_job_reads_input_once_and_does_not_spill(tmp_path):
    input_path, output_path = tmp_path / "input.csv", tmp_path / "output.parquet"
    generate_main_table(ROW_COUNT).write_csv(input_path)
    report = build_main_recipe().clean(input_path, output_path, memory=IN_MEMORY_BUDGET).report
    assert (report.source_reads, report.bytes_spilled) == (1, 0)
    assert len(report.passes) <= 6
