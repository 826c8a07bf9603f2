"""`plan_passes` predicts a run's pass count, for recipes where it is independent of the data."""

import polars as pl
import pytest

import fastprep as fp
from fastprep import ops
from fastprep.core.schema import TableSchema
from fastprep.engine.plan.planner import plan_steps
from fastprep.engine.plan.rounds import plan_passes


class StoreDoubled(fp.Step, abstract=True):
    def apply(self, state, context):
        return [ops.Set({"a": pl.col("a") * 2}, materialize=True)]


DATA = pl.DataFrame(
    {"a": [1.0, None, 3.0, 4.0, 3.0, 9.0], "b": [2.0, 1.0, None, 8.0, 5.0, 6.0], "y": [*"uuuuvv"]}
)
RECIPES = {
    "dependent statistics": [fp.Impute("a", strategy="mean"), fp.Scale("a"), fp.Scale("b")],
    "dedupe": [fp.Dedupe("a"), fp.Impute("b", strategy="median")],
    "window": [fp.Impute("a", strategy="forward"), fp.Outliers("a")],
    "shuffle": [fp.Filter("b > 1"), fp.Shuffle()],
    "stored values": [StoreDoubled(), fp.Scale("a")],
    "stored values last": [StoreDoubled()],
}


@pytest.mark.parametrize("name", RECIPES)
def test_planned_pass_count_matches_run(name):
    recipe = fp.Recipe(*RECIPES[name], target="y")
    plans = plan_steps(recipe.steps, 0, TableSchema.from_columns(DATA.schema, "y"))
    executed = [entry.name for entry in recipe.clean(DATA).report.passes]
    assert len(plan_passes(plans)) == len(executed[1:-1]), executed
