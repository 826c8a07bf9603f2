"""Defines the `Power` step."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Literal, override

import numpy as np
import polars as pl
from pydantic import Field

from fastprep.core.expressions import Schema
from fastprep.messages import Message
from fastprep.names import col, to_hidden_name
from fastprep.ops import Compute, Op, Refuse
from fastprep.selectors import Kind
from fastprep.stats.arrays import to_float_array
from fastprep.stats.power import BestPower, PowerTransform
from fastprep.step import Context, Fit, RewritingStep, State, Traits
from fastprep.steps._common.floats import from_column_major_array, get_float_type, to_float
from fastprep.steps._common.precision import validate_constant
from fastprep.steps._common.reasons import format_name_and_value
from fastprep.steps.features._inverse import find_output_columns, restore_columns


class Power(RewritingStep):
    """Reduce skew with a Yeo-Johnson or Box-Cox transform, fitted by maximum likelihood.

    Null and infinite values are unchanged, and a constant column becomes 0. The result matches
    scikit-learn's `PowerTransformer`, but stays finite and distinct where that overflows or
    underflows: for both methods, the exponent has the bounds of SciPy's Yeo-Johnson.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"visits": [1, 10, 100]})
    >>> fp.Recipe(fp.Power(method="box-cox")).clean(raw).data["visits"].round(2).abs().to_list()
    [1.22, 0.0, 1.22]
    """

    method: Literal["yeo-johnson", "box-cox"] = Field(
        default="yeo-johnson", description="The transform. `box-cox` needs positive values."
    )
    standardize: bool = Field(
        default=True, description="Scale the result to mean 0 and standard deviation 1."
    )

    @property
    @override
    def traits(self) -> Traits:
        return Traits(skips_identifiers=True)

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("numeric",)

    @override
    def fit(self, context: Context) -> Fit:
        fitted = yield {
            name: BestPower(to_float(name), self._is_box_cox) for name in context.columns
        }
        parameters_by_column = {}
        for name, transform in fitted.items():
            if transform is None:
                context.add_no_values_notice(name)
                continue
            if not (
                0 < transform.std < np.inf and np.isfinite([transform.power, transform.mean]).all()
            ):
                valid_values = (
                    pl.when(to_float(name) > 0).then(col(name)) if self._is_box_cox else col(name)
                )
                yield from validate_constant(name, valid_values)
                context.add_notice(
                    Message(
                        t"Column {name!r} is constant, so its power is 1.", code="constant_column"
                    )
                )
            parameters = asdict(transform) | {"std": transform.std or 1.0}
            stored_keys = ("power", "origin", "mean", "std") if self.standardize else ("power",)
            parameters_by_column[name] = {key: parameters[key] for key in stored_keys}
        return {"curves": parameters_by_column}

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        for name in context.columns if self._is_box_cox else ():
            remedy = " is not above 0, as Box-Cox needs. Use the method 'yeo-johnson'."
            yield Refuse(
                to_float(name) <= 0, format_name_and_value(name, context.schema[name]) + remedy
            )
        compute_ops, outputs = self._build_transforms(
            state, context, {name: name for name in context.columns}, PowerTransform.forward
        )
        yield from compute_ops
        yield self.rewrite(outputs)

    @override
    def invert(self, state: State, context: Context, present: Schema) -> Iterator[Op]:
        sources = find_output_columns(context.columns, self.suffix, present)
        compute_ops, originals = self._build_transforms(
            state, context, sources, PowerTransform.backward
        )
        yield from compute_ops
        yield from restore_columns(originals, self.suffix, present)

    @property
    def _is_box_cox(self) -> bool:
        return self.method == "box-cox"

    def _build_transforms(
        self,
        state: State,
        context: Context,
        sources: Mapping[str, str],
        direction: Callable[[PowerTransform, np.ndarray], np.ndarray],
    ) -> tuple[list[Op], dict[str, pl.Expr]]:
        """Return the ops that run `direction` on `sources`, and each column's result."""
        compute_ops: list[Op] = []
        results = {}
        for name, source in sources.items():
            value = to_float(source)
            if parameters := state["curves"].get(name):
                hidden_name = to_hidden_name(f"power {name}")
                function = partial(direction, PowerTransform(self._is_box_cox, **parameters))
                outputs = {hidden_name: pl.Float64()}
                compute_ops.append(
                    Compute({hidden_name: value}, partial(_apply_to_batch, function), outputs)
                )
                value = pl.col(hidden_name)
            results[name] = value.cast(get_float_type(context.schema[name]))
        return compute_ops, results


def _apply_to_batch(
    function: Callable[[np.ndarray], np.ndarray], batch: pl.DataFrame
) -> pl.DataFrame:
    return from_column_major_array(batch.columns, [function(to_float_array(batch.to_series()))])
