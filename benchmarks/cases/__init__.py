"""One benchmark case per feature. Each module in this package lists its cases in `CASES`.

A peer implementation does all the work of `recipe.clean`: it fits, transforms and returns the
whole table. Import pandas, scikit-learn and SciPy inside the peer implementation, because timed
commands import these modules too.

    Case(
        "drop-missing",
        generate_table=generate_main_table,
        build_recipe=lambda: fp.Recipe(fp.DropMissing()),
        run_pandas=lambda frame: frame.dropna(),
        run_polars=lambda table: table.drop_nulls(),
    )
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl
lazy import pandas as pd

import fastprep as fp
from benchmarks.agreement import assert_same_values

type TableGenerator = Callable[[int], pl.DataFrame]
type PandasFunction = Callable[[pd.DataFrame], pd.DataFrame]
type RecordTransformFitter = Callable[[pd.DataFrame], Callable[[dict], object]]


@dataclass(frozen=True)
class Case:
    name: str
    """A unique name, such as `impute-median`."""
    generate_table: TableGenerator
    """Generates a seeded table for a row count. Cases with the same generator share the table."""
    build_recipe: Callable[[], fp.Recipe]
    run_pandas: PandasFunction
    """The implementation in pandas and scikit-learn. Its argument is a shallow copy."""
    run_polars: Callable[[pl.LazyFrame], pl.LazyFrame | pl.DataFrame] | None = None
    """The fastest hand-written Polars implementation."""
    assert_agreement: Callable[[pl.DataFrame, pl.DataFrame], None] = assert_same_values
    """Compares fastprep's result (`actual`) with a peer's (`expected`)."""
    max_row_count: int | None = None
    """Limits the row count, so that the slowest peer takes about 5 seconds."""
    wraps_peer: bool = False
    """Whether the step calls the peer's library, so that the target is at most 10% overhead."""
    fit_record_transform: RecordTransformFitter | None = None
    """Fits the peer on the pandas table and returns its transform for one record."""


def defer_recipe(
    step_name: str, *arguments: object, target: str | None = None, **options: object
) -> Callable[[], fp.Recipe]:
    """Return a `build_recipe` function for one step, without importing the step's module yet."""
    return lambda: fp.Recipe(getattr(fp, step_name)(*arguments, **options), target=target)


def load_cases() -> dict[str, Case]:
    cases: dict[str, Case] = {}
    for module_info in pkgutil.iter_modules(__path__):
        for case in importlib.import_module(f"{__name__}.{module_info.name}").CASES:
            assert case.name not in cases, f"Duplicate case name {case.name!r}."
            cases[case.name] = case
    return cases
