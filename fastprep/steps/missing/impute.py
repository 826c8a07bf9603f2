"""The `Impute` step."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Literal, Self, override

import polars as pl
from pydantic import Field, PositiveInt, model_validator

from fastprep.core.expressions import is_missing
from fastprep.core.options import Names
from fastprep.core.state_format import StateFormat
from fastprep.errors import ColumnTypeError
from fastprep.messages import Message
from fastprep.ops import Add, Note, Op
from fastprep.selectors import Columns, Kind
from fastprep.stats import StatCoroutine, gather_coroutines
from fastprep.step import Context, Fit, RewritingStep, State, Traits
from fastprep.steps._common.large_integers import find_large_integer_columns, validate_float_cast
from fastprep.steps._common.literals import Value, to_column_value
from fastprep.steps._common.training_rows import MaxRows
from fastprep.steps.missing._fills import ColumnImputer, FreeText, add_all_null_notice
lazy from fastprep.steps.missing import _ordered, _predicted

_SCALAR_KINDS: tuple[Kind, ...] = ("numeric", "text", "boolean", "temporal")
_STATISTICAL = ("auto", "mean", "median", "mode")
_ORDERED = ("forward", "backward", "linear")
_PREDICTED = ("knn", "iterative")
_STRATEGIES_BY_OPTION = {
    "by": _STATISTICAL + _ORDERED,
    "order_by": _ORDERED,
    "limit": _ORDERED,
    "using": _PREDICTED,
    "rounds": ("iterative",),
    **dict.fromkeys(("k", "weights", "standardize", "max_rows"), ("knn",)),
}


class Impute(RewritingStep):
    """Fill missing values (null or NaN).

    `auto` keeps every column's type: it uses the median for floats, the lower median for integers,
    decimals and dates, and the mode for other types. It leaves free text missing. `mean` and
    `median` convert an integer column to float, unless it has values beyond 2**53, which a float
    would round: then it keeps its type, and the fill is a whole number. A tied mode resolves to
    the smallest value.

    `forward`, `backward` and `linear` learn nothing: they fill from neighboring rows, and the row
    order is unchanged. Unlike in pandas, `linear` interpolates only between two values, not after
    the last. It uses the distances in a single numeric or temporal `order_by` column, and otherwise
    the row positions. A row whose `order_by` is missing is neither filled nor used as a source.

    `knn` and `iterative` predict from the row's other columns, as scikit-learn's `KNNImputer` and
    `IterativeImputer` do, and load the training rows into memory. Among equally distant neighbors,
    the earlier rows are used. Like `linear`, they convert an integer column to float. An
    identifier or code is used as a predictor only if you name it.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"rooms": [1, 2, None, 6], "town": ["Ely", None, "Ely", "Rye"]})
    >>> fp.Recipe(fp.Impute()).clean(raw).data.rows()
    [(1, 'Ely'), (2, 'Ely'), (2, 'Ely'), (6, 'Rye')]
    """

    strategy: Literal[
        "auto",
        "mean",
        "median",
        "mode",
        "constant",
        "forward",
        "backward",
        "linear",
        "knn",
        "iterative",
    ] = Field(
        default="auto", description="How to compute the fill. `value` alone implies `constant`."
    )
    value: Value | None = Field(default=None, description="The fill value for `constant`.")
    by: Names = Field(
        default=(),
        description="Fill within groups of these columns. An unseen group gets the overall fill.",
    )
    indicator: bool = Field(
        default=False, description="Add `<column>_missing`, true where the value was missing."
    )
    order_by: Names = Field(
        default=(),
        description="`forward`, `backward`, `linear`: the sort columns. By default, the row order.",
    )
    limit: int | None = Field(
        default=None,
        ge=1,
        lt=2**32,
        description="`forward`, `backward`, `linear`: the most consecutive missing values to fill.",
    )
    using: Columns | None = Field(
        default=None,
        description="`knn`, `iterative`: predictor columns in addition to those being filled. "
        "When one column is filled, the default is all numeric columns.",
    )
    k: PositiveInt = Field(default=5, description="`knn`: the number of neighbors to average.")
    weights: Literal["uniform", "distance"] = Field(
        default="uniform", description="`knn`: `distance` weights neighbors by inverse distance."
    )
    standardize: bool = Field(
        default=False,
        description="`knn`: scale each column to unit variance before measuring distance.",
    )
    max_rows: MaxRows = 250_000
    rounds: int = Field(
        default=10, ge=1, le=1000, description="`iterative`: the maximum number of rounds."
    )

    state_format = StateFormat(
        hidden_keys=("mean", "scale", "order", "weights", "ids"),
        templates={"groups": "by group, {}"},
    )

    @model_validator(mode="before")
    @classmethod
    def _infer_constant_strategy(cls, options: dict[str, object]) -> dict[str, object]:
        return options if options.get("value") is None else {"strategy": "constant", **options}

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if (self.strategy == "constant") != (self.value is not None):
            raise ValueError(
                "`value` and the strategy `constant` go together; give both or neither"
            )
        if self.by and self.strategy == "constant":
            raise ValueError("a constant is the same for all groups, so leave out `by`")
        self.validate_options_apply("strategy", _STRATEGIES_BY_OPTION)
        return self

    @property
    @override
    def learns(self) -> bool:
        return self.strategy in _STATISTICAL + _PREDICTED

    @property
    @override
    def traits(self) -> Traits:
        return Traits(
            stores_training_rows=self.strategy == "knn",
            collects_training_rows=self.strategy in _PREDICTED,
            skips_identifiers=True,
            default_kinds=self._get_default_kinds(),
            requires_numeric=True if self.strategy == "auto" else None,
            reads_all_columns=self.strategy in _PREDICTED and self.using is None,
            preserves_scale=True,
        )

    @override
    def takes(self) -> tuple[Kind, ...]:
        kinds: dict[str, tuple[Kind, ...]] = {
            **dict.fromkeys(("mean", "linear", *_PREDICTED), ("numeric",)),
            "median": ("numeric", "temporal"),
        }
        return kinds.get(self.strategy, _SCALAR_KINDS)

    def _get_default_kinds(self) -> tuple[Kind, ...]:
        if self.strategy == "constant":
            kinds: dict[type, Kind] = {bool: "boolean", str: "text"}
            default_kind: Kind = (
                "numeric" if to_column_value(self.value, pl.Float64()) is not None else "temporal"
            )
            return (kinds.get(type(self.value), default_kind),)
        return ("numeric",) if self.strategy == "median" else self.takes()

    @override
    def fit(self, context: Context) -> Fit:
        if self.strategy in _ORDERED:
            return {}
        if self.strategy in _PREDICTED:
            return (yield from _predicted.fit_predictor(self._prediction_options, context))
        if self.strategy == "constant":
            schema = context.schema
            fills = {name: self._convert_constant(name, schema[name]) for name in context.columns}
            return {"fill": fills}
        context.validate_excludes_target(self.by)
        by = context.build_group_key(self.by)
        results = yield from gather_coroutines(
            *(self._learn_fill(name, context, by) for name in context.columns)
        )
        large_integers = [imputer.name for imputer, _ in results if imputer.keeps_type]
        fill_values, group_fills = {}, {}
        for name, (_, (overall_fill, groups)) in zip(context.columns, results, strict=True):
            if overall_fill is not FreeText:
                fill_values[name], group_fills[name] = overall_fill, groups
        add_all_null_notice(context, [name for name, fill in fill_values.items() if fill is None])
        state: State = {"fill": fill_values}
        if by is not None:
            state["groups"] = group_fills
        if large_integers:
            state["large_integers"] = large_integers
        return state

    def _learn_fill(
        self, name: str, context: Context, by: pl.Expr | None
    ) -> StatCoroutine[tuple[ColumnImputer, tuple[object, pl.DataFrame | None]]]:
        imputer = ColumnImputer(self.strategy, name, context.schema[name])
        converted = [name] if imputer.result_type != imputer.dtype else []
        fill, is_large = yield from gather_coroutines(
            imputer.learn(by), find_large_integer_columns(converted, context.schema)
        )
        if is_large:
            imputer = replace(imputer, keeps_type=True)
            fill = yield from imputer.learn(by)
        return imputer, fill

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        if self.strategy in ("mean", "median", "linear", *_PREDICTED):
            unconverted = {*state.get("large_integers", ()), *state.get("ids", ())}
            for name in context.columns:
                if name not in unconverted:
                    yield from validate_float_cast(name, context.schema[name])
        yield from self._fill_columns(state, context)

    @override
    def train(self, state: State, context: Context) -> Iterator[Op]:
        # A fit has already checked the range of the training rows.
        return (self._fill_columns if self.learns else self.apply)(state, context)

    def _fill_columns(self, state: State, context: Context) -> Iterator[Op]:
        null_masks = {name: is_missing(name, context.schema[name]) for name in context.columns}
        if self.indicator:
            yield Add({f"{name}_missing": null_mask for name, null_mask in null_masks.items()})
        if self.strategy in _ORDERED + _PREDICTED:
            if context.columns:
                filled_columns = yield from self._build_row_dependent_fills(state, context)
                changed = {
                    name: null_masks[name] & value.is_not_null()
                    for name, value in filled_columns.items()
                }
                yield self.rewrite(filled_columns, changed)
            return
        by, fills, groups = context.build_group_key(self.by), state["fill"], state.get("groups", {})
        for name in context.columns:
            if name not in fills:
                notice = Message(
                    t"Column {name!r} holds ids or free text, so its missing values are not "
                    t"filled. Name a strategy to fill them",
                    code="free_text_not_imputed",
                )
                yield Note(null_masks[name], notice)
        filled = {
            imputer.name: imputer.build_filled_column(
                fills.get(imputer.name), groups.get(imputer.name), by
            )
            for imputer in self._build_imputers(state, context)
        }
        changed = {
            name: pl.lit(False) if fills.get(name) is None else null_mask
            for name, null_mask in null_masks.items()
        }
        yield self.rewrite(filled, changed)

    def _build_row_dependent_fills(
        self, state: State, context: Context
    ) -> Generator[Op, None, dict[str, pl.Expr]]:
        if self.strategy in _ORDERED:
            return _ordered.build_fill_ops(
                context, self.strategy, self.by, self.order_by, self.limit
            )
        return _predicted.build_fill_ops(self._prediction_options, state, context)

    @property
    def _prediction_options(self) -> _predicted.PredictionOptions:
        return _predicted.PredictionOptions(
            self.strategy,
            self.using,
            self.k,
            self.weights,
            self.standardize,
            self.max_rows,
            self.rounds,
        )

    def _build_imputers(self, state: State, context: Context) -> list[ColumnImputer]:
        large_integers = state.get("large_integers", ())
        return [
            ColumnImputer(self.strategy, name, context.schema[name], name in large_integers)
            for name in context.columns
        ]

    def _convert_constant(self, name: str, dtype: pl.DataType) -> Value:
        if (value := to_column_value(self.value, dtype)) is None:
            raise ColumnTypeError(
                t"Column {name!r} is {dtype}, which can't hold {self.value!r}. "
                t"Cast it first, leave it out, or choose another `value`.",
                code="incompatible_value",
            )
        return value
