"""KNN and iterative imputation, which predict a missing value from the row's other columns."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from itertools import compress

import numpy as np
import polars as pl

from fastprep.core.expressions import replace_nan_with_null
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError, format_values
from fastprep.messages import Message
from fastprep.names import col, to_hidden_name
from fastprep.ops import Compute, Op
from fastprep.selectors import (
    Columns,
    Kind,
    Selector,
    is_kind,
    numeric,
    resolve_columns,
    resolve_named,
)
from fastprep.stats import Collect, NonNumericValues, StatCoroutine
from fastprep.step import Context, Fit, State
from fastprep.step.identifiers import find_identifiers
from fastprep.steps._common.floats import (
    compute_scales,
    from_column_major_array,
    get_float_type,
    to_column_major_array,
    to_floats,
    validate_magnitude,
)
from fastprep.steps._common.large_integers import (
    FLOAT_INTEGER_LIMIT,
    can_exceed_float,
    round_to_type,
)
from fastprep.steps._common.training_rows import to_training_frame, validate_row_count
from fastprep.steps.missing import _iterative
from fastprep.steps.missing._fills import add_all_null_notice
lazy from fastprep.steps.missing._knn import KnnImputer

_PREDICTOR_KINDS: tuple[Kind, ...] = ("numeric", "boolean")


@frozen_dataclass
class PredictionOptions:
    """The options of `Impute` that apply to the `knn` and `iterative` strategies."""

    strategy: str
    using: Columns | None
    k: int
    weights: str
    standardize: bool
    max_rows: int
    rounds: int


def fit_predictor(options: PredictionOptions, context: Context) -> Fit:
    if not context.columns:
        return {"using": []}
    names = yield from _select_predictors(options, context)
    if options.strategy == "knn":
        yield from validate_row_count(options.max_rows)
    frame = yield Collect(to_floats(names), copies=8 if options.strategy == "knn" else 4)
    columns = _to_finite_array(frame)
    del frame
    validate_magnitude(names, columns)
    has_values = ~np.isnan(columns).all(axis=1)
    using = list(compress(names, has_values))
    add_all_null_notice(context, [name for name in context.columns if name not in using])
    large_integers = [
        name
        for name, values in zip(names, columns, strict=True)
        if can_exceed_float(context.schema[name]) and (np.abs(values) >= FLOAT_INTEGER_LIMIT).any()
    ]
    columns = columns if has_values.all() else columns[has_values]
    state: State = {"using": using}
    if large_integers:
        state["large_integers"] = large_integers
    if not len(columns):
        return state
    state["mean"] = np.nanmean(columns, axis=1)
    if options.strategy == "knn":
        scale = compute_scales(columns) if options.standardize else np.ones(len(columns))
        return state | {"scale": scale, "rows": to_training_frame(columns)}
    return state | _iterative.fit_regressions(columns, state["mean"], options.rounds)


def build_fill_ops(
    options: PredictionOptions, state: State, context: Context
) -> Generator[Op, None, dict[str, pl.Expr]]:
    """Yield the prediction op, and return an expression for each filled column."""
    using, schema = state["using"], context.schema
    fill_names = {name: to_hidden_name(f"fill {name}") for name in context.columns if name in using}
    if fill_names:
        target_columns = [using.index(name) for name in fill_names]
        if options.strategy == "knn":
            weighted = options.weights == "distance"
            imputer = KnnImputer(state["rows"], state["mean"], state["scale"], options.k, weighted)
            fill_in_place = partial(imputer.fill_in_place, target_columns)
        else:
            fill_in_place = partial(_iterative.fill_in_place, state)
        function = partial(_predict, fill_in_place, target_columns, list(fill_names.values()))
        yield Compute(to_floats(using), function, dict.fromkeys(fill_names.values(), pl.Float64()))
    filled = {}
    for name in context.columns:
        # Version 1 fitted files list the selected identifiers, which are not filled, in "ids".
        keeps_type = name in (*state.get("large_integers", ()), *state.get("ids", ()))
        dtype = schema[name] if keeps_type else get_float_type(schema[name])
        filled[name] = replace_nan_with_null(name, schema[name]).cast(dtype)
        if name in fill_names:
            prediction = pl.col(fill_names[name])
            prediction = round_to_type(prediction, dtype) if keeps_type else prediction.cast(dtype)
            filled[name] = filled[name].fill_null(prediction)
    return filled


def _select_predictors(options: PredictionOptions, context: Context) -> StatCoroutine[list[str]]:
    schema, using = context.schema, options.using
    if using is None:
        using = numeric() if len(context.columns) == 1 else ()
    predictors = resolve_columns(using, schema)
    if isinstance(using, Selector):
        excluded = {context.target, *context.ids, *context.auxiliary_columns}
        yield from _report_non_numeric_columns(using, excluded, context)
        predictors = [
            name
            for name in predictors
            if name not in excluded and is_kind(schema[name], _PREDICTOR_KINDS)
        ]
    elif non_numeric := [
        name for name in predictors if not is_kind(schema[name], _PREDICTOR_KINDS)
    ]:
        raise UsageError(
            t"`using` needs numeric columns. Cast or encode {format_values(non_numeric)} first.",
            code="non_numeric_predictors",
        )
    named = {*context.columns, *resolve_named(using, schema)}
    identifiers = yield from find_identifiers(
        (name for name in predictors if name not in named), schema
    )
    if unreported := [name for name in identifiers if name not in context.identifiers]:
        columns = format_values(unreported, 20)
        context.add_notice(
            Message(
                t"Skipped {columns} as predictors (identifiers or codes). To include a column, "
                t"name it in `using`.",
                code="predictors_skipped",
            )
        )
    names = [
        name for name in dict.fromkeys([*context.columns, *predictors]) if name not in identifiers
    ]
    if context.target in names and context.columns != (context.target,):
        raise UsageError(
            t"Fills predicted from the target {context.target!r} would leak it into the features. "
            t"Leave it out of `columns` and `using`.",
            code="target_leakage",
        )
    return names


def _report_non_numeric_columns(
    using: Selector, excluded: set[str | None], context: Context
) -> StatCoroutine[None]:
    as_numeric = {
        name: pl.Float64() for name, dtype in context.schema.items() if dtype == pl.String
    }
    candidates = [
        name
        for name in resolve_columns(using, {**context.schema, **as_numeric})
        if name in as_numeric
    ]
    summaries = yield {
        name: NonNumericValues(col(name)) for name in candidates if name not in excluded
    }
    for name, summary in summaries.items():
        if summary.is_mostly_numeric:
            context.add_notice(
                Message(
                    t"Column {name!r} is not used as a predictor, as it is text because of "
                    t"{format_values(summary.examples)}. Cast it to use it.",
                    code="predictor_is_text",
                )
            )


def _to_finite_array(frame: pl.DataFrame) -> np.ndarray:
    columns = to_column_major_array(frame)
    columns[np.isinf(columns)] = np.nan
    return columns


def _predict(
    fill_in_place: Callable[[np.ndarray], None],
    target_columns: list[int],
    fill_names: Sequence[str],
    batch: pl.DataFrame,
) -> pl.DataFrame:
    columns = _to_finite_array(batch)
    incomplete_rows = np.flatnonzero(np.isnan(columns).any(axis=0))
    if len(incomplete_rows):
        incomplete_columns = columns.take(incomplete_rows, axis=1)
        fill_in_place(incomplete_columns)
        for index in target_columns:
            columns[index, incomplete_rows] = incomplete_columns[index]
    return from_column_major_array(fill_names, [columns[index] for index in target_columns])
