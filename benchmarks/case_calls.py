"""Build a timed call for each case and tool, on input tables that are generated beforehand."""

import functools
from collections.abc import Callable

import polars as pl
lazy import pandas as pd

from benchmarks.cases import Case, TableGenerator, load_cases

TOOLS = ["fastprep", "pandas", "polars"]

type Frame = pl.DataFrame | pd.DataFrame


def sort_cases_by_table() -> list[Case]:
    """Make cases that share an input table adjacent, so that they hit the table cache."""
    cases = list(load_cases().values())
    generators = [case.generate_table for case in cases]
    return sorted(cases, key=lambda case: generators.index(case.generate_table))


def limit_row_count(row_count: int, max_row_count: int | None) -> int:
    return min(row_count, max_row_count or row_count)


@functools.lru_cache(maxsize=2)
def get_polars_table(generate_table: TableGenerator, row_count: int) -> pl.DataFrame:
    return generate_table(row_count).rechunk()


@functools.lru_cache(maxsize=2)
def get_pandas_table(generate_table: TableGenerator, row_count: int) -> pd.DataFrame:
    return get_polars_table(generate_table, row_count).to_pandas()


def get_tools(case: Case) -> list[str]:
    return TOOLS if case.run_polars else ["fastprep", "pandas"]


def build_call(case: Case, tool: str, row_count: int) -> Callable[[], Frame]:
    """Return a call whose input and output both have the frame type native to `tool`."""
    row_count = limit_row_count(row_count, case.max_row_count)
    if tool == "pandas":
        frame = get_pandas_table(case.generate_table, row_count)
        return lambda: case.run_pandas(frame.copy(deep=False))
    table = get_polars_table(case.generate_table, row_count)
    if tool == "polars":
        return lambda: case.run_polars(table.lazy()).lazy().collect()
    recipe = case.build_recipe()
    return lambda: recipe.clean(table).data


def to_polars(frame: Frame) -> pl.DataFrame:
    return frame if isinstance(frame, pl.DataFrame) else pl.from_pandas(frame)
