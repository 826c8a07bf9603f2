"""The Python evaluator returns exactly what Polars does, or declines the program."""

import math
from itertools import product

import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep import ops
from fastprep.core.schema import TableSchema
from fastprep.engine.plan.program import Program
from fastprep.engine.plan.stages import Stage
from fastprep.runtime import records
from fastprep.runtime.record_evaluator import compile_evaluator

FLOATS = [None, math.nan, math.inf, -math.inf, 0.0, -0.0, 0.1, -2.7, 1e308, 2.0**63, -(2.0**63)]
INTEGERS = [None, 0, -3, 2**53 + 1, 2**63 - 1, -(2**63)]
TABLE = pl.DataFrame(
    [(x, y, i, "a" if i else None) for x, y, i in product(FLOATS, FLOATS, INTEGERS)],
    schema={"x": pl.Float64, "y": pl.Float64, "i": pl.Int64, "s": pl.String},
    orient="row",
)
X, Y, INTEGER, TEXT = map(pl.col, TABLE.columns)


def compile_expression(expression):
    before, op = TableSchema.from_columns(TABLE.schema), ops.Add({"result": expression})
    after = before.apply_op(op)
    program = Program([Stage(0, op, before, after)], after, {"result": pl.col("result")})
    return compile_evaluator(program, TABLE.schema)


@pytest.mark.parametrize(
    "expression",
    [
        *(X + Y, X - Y, Y - X, X * Y, (X - 0.3) * 0.7 + 0.1, X * Y + X, X < Y, X > Y, X > 0.1),
        *(X.is_not_nan(), X.is_null(), ~(X < Y), (X < Y) | (Y > 0.0), (X < Y) & (Y > 0.0)),
        *(INTEGER.cast(pl.Float64), X.cast(pl.Int64, strict=False), X.cast(pl.Float64)),
        INTEGER.cast(pl.Float64).cast(pl.Int64, strict=False).ne_missing(INTEGER),
        *(X.fill_null(Y), TEXT.fill_null("b"), (X < Y).fill_null(False)),
        pl.when(X < Y).then(X).otherwise(Y),
        pl.when(X.is_not_nan()).then(TEXT).otherwise(pl.lit("b")),
    ],
    ids=str,
)
def test_supported_expression_matches_polars(expression):
    evaluate = compile_expression(expression)
    actual = [evaluate(record)["result"] for record in TABLE.to_dicts()]
    expected = TABLE.select(expression).to_series().to_list()
    assert list(map(repr, actual)) == list(map(repr, expected))


@pytest.mark.parametrize(
    "expression",
    [X / 3.0, X + INTEGER, INTEGER + INTEGER, X.cast(pl.Int64), X.cast(pl.Float32), TEXT < "b"],
    ids=str,
)
def test_other_expressions_are_declined(expression):
    assert compile_expression(expression) is None


@pytest.mark.parametrize(
    "steps",
    [
        [fp.Impute(["x", "i"], strategy="mean"), fp.Scale(["x", "i"])],
        [fp.Outliers(["x", "i"], action="clip"), fp.Scale("x", method="minmax")],
        [fp.Impute(["s", "i"], strategy="mode"), fp.Rename({"x": "s", "s": "x"})],
    ],
)
def test_records_match_the_frame_without_running_a_query(steps, monkeypatch):
    random = np.random.default_rng(0)
    columns = {"x": random.standard_cauchy(200), "i": random.integers(0, 50, 200), "s": "a"}
    table = pl.DataFrame(columns).vstack(pl.DataFrame([dict.fromkeys(columns)]))
    fitted = fp.Recipe(*steps).fit(table)
    expected = fitted.transform(table).to_dicts()
    monkeypatch.delattr(records, "_run_program")
    assert repr([fitted.transform(record) for record in table.to_dicts()]) == repr(expected)


def test_numpy_float_is_returned_as_a_python_float():
    fitted = fp.Recipe(fp.Impute()).fit(pl.DataFrame({"x": [1.5, None]}))
    assert type(fitted.transform({"x": np.float64(2.5)})["x"]) is float
