"""Behavior that every public call shares: logging, notice codes and the `threads` option."""

import logging
import threading

import polars as pl
import pytest

import fastprep as fp
from fastprep.core.parallel import get_thread_count
from fastprep.io.read import ReadOptions
from fastprep.runtime.options import RunOptions
from fastprep.runtime.run import InputSpec, RunOutcome, RunPlan, run_plan

TABLE = pl.DataFrame({"x": [1.0, None, 5.0]})


def test_passes_and_notices_are_logged(caplog):
    with caplog.at_level(logging.INFO, "fastprep"):
        report = fp.Recipe(fp.Outliers()).clean(pl.DataFrame({"x": [1.0] * 9})).report
    [notice] = report.notices
    assert notice.code
    assert notice.fields["step"] == "outliers"
    assert [record.levelname for record in caplog.records] == (
        ["INFO"] * len(report.passes) + ["WARNING"]
    )
    assert caplog.records[-1].code == notice.code


def test_warning_has_a_code_and_the_location_of_the_caller(tmp_path):
    (tmp_path / "raw.csv").write_text("x\n1\nabc\n")
    with pytest.warns(fp.FastprepNotice) as records:
        fp.read(tmp_path / "raw.csv", types={"x": "int"}, bad_values="reject")
    notice = records[-1].message
    assert (notice.code, notice.fields["row_count"]) == ("bad_rows_dropped", 1)
    assert records[-1].filename == __file__


def test_threads_limits_the_scheduler():
    def execute(context):
        runner = context.table.runner
        thread_ids = set(runner.map(lambda _: threading.get_ident(), range(50)))
        return RunOutcome((runner.budget.threads, get_thread_count(), len(thread_ids)))

    input_spec = InputSpec(TABLE, ReadOptions())
    plan = RunPlan(input=input_spec, options=RunOptions(threads=1), execute=execute)
    assert run_plan(plan) == (1, 1, 1)


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", True])
def test_invalid_thread_count_raises(threads):
    with pytest.raises(fp.UsageError) as raised:
        fp.read(TABLE, threads=threads)
    assert raised.value.code == "invalid_threads"


def test_loaded_recipe_can_be_fitted_again():
    fitted = fp.Fitted.from_json(fp.Recipe(fp.Impute()).fit(TABLE).to_json())
    refitted = fitted.recipe.fit(TABLE * 10)
    assert fitted.recipe == fp.Recipe(fp.Impute())
    assert refitted.transform({"x": None}) == {"x": 30.0}


def test_recipe_equality_compares_whole_expressions():
    def build_recipe(values):
        return fp.Recipe(fp.Filter(pl.col("x").is_in(values)))

    assert build_recipe([*range(100)]) == build_recipe([*range(100)])
    assert build_recipe([*range(100)]) != build_recipe([*range(50), -1, *range(51, 100)])
