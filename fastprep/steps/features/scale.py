"""Defines the `Scale` step."""

import math
from collections.abc import Iterator
from typing import Literal, Self, override

import polars as pl
from pydantic import Field, FiniteFloat, model_validator

from fastprep.core.expressions import Schema
from fastprep.messages import Message
from fastprep.names import col
from fastprep.ops import Op
from fastprep.selectors import Kind
from fastprep.stats import Moments, Quantiles, StatCoroutine, Summary, gather_coroutines
from fastprep.stats.extent import Extent
from fastprep.step import Context, Fit, RewritingStep, State, Traits
from fastprep.steps._common.floats import get_float_type, to_float
from fastprep.steps._common.precision import build_precision_error, validate_float_precision
from fastprep.steps.features._inverse import find_output_columns, restore_columns


class Scale(RewritingStep):
    """Standardize or normalize numeric columns, as floats. Null and infinite values are unchanged.

    The methods match scikit-learn's scalers, except that a constant column becomes 0 with every
    method (or the bound of `range` nearest to 0), and infinity is ignored instead of an error.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"kg": [10, None, 30]})
    >>> fp.Recipe(fp.Scale()).clean(raw).data["kg"].to_list()
    [-1.0, None, 1.0]
    """

    method: Literal["standard", "minmax", "robust", "maxabs"] = Field(
        default="standard",
        description="`standard`: z-score, with mean 0 and standard deviation 1. `minmax`: into "
        "`range`. `robust`: median 0 and interquartile range 1. `maxabs`: maximum absolute "
        "value 1.",
    )
    range: tuple[FiniteFloat, FiniteFloat] = Field(
        default=(0.0, 1.0), description="The output range of `minmax` for the training data."
    )

    @model_validator(mode="before")
    @classmethod
    def _infer_method_from_range(cls, options: dict[str, object]) -> dict[str, object]:
        return {"method": "minmax", **options} if "range" in options else options

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.range[0] >= self.range[1]:
            raise ValueError("`range` must have the lower bound first")
        self.validate_options_apply("method", {"range": ["minmax"]})
        return self

    @property
    @override
    def traits(self) -> Traits:
        return Traits(skips_identifiers=True)

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("numeric",)

    @override
    def fit(self, context: Context) -> Fit:
        scalings = yield from gather_coroutines(
            *(self._fit_column(name, context) for name in context.columns)
        )
        return {"scaling": dict(zip(context.columns, scalings, strict=True))}

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        scaled = {}
        for name in context.columns:
            scaling = state["scaling"][name]
            # Multiply by the reciprocal: Polars' division rounds a batch and one row differently.
            value = to_float(name) - scaling["centre"] if scaling["centre"] else to_float(name)
            value = value * (1 / scaling["scale"])
            value = value + scaling["shift"] if "shift" in scaling else value
            scaled[name] = value.cast(get_float_type(context.schema[name]))
        yield self.rewrite(scaled)

    @override
    def invert(self, state: State, context: Context, present: Schema) -> Iterator[Op]:
        originals = {}
        for name, output_name in find_output_columns(context.columns, self.suffix, present).items():
            scaling = state["scaling"][name]
            value = to_float(output_name) - scaling.get("shift", 0.0)
            value = value * scaling["scale"] + scaling["centre"]
            originals[name] = value.cast(get_float_type(context.schema[name]))
        return restore_columns(originals, self.suffix, present)

    def _fit_column(self, name: str, context: Context) -> StatCoroutine[dict[str, float]]:
        value, is_standard = col(name), self.method == "standard"
        quartiles = Quantiles(value, [0.25, 0.5, 0.75]) if self.method == "robust" else None
        summary, quartiles = yield Moments(value) if is_standard else Extent(value), quartiles
        if summary.infinite:
            context.add_notice(
                Message(
                    t"Column {name!r} has {summary.infinite:,} infinite values, which stay "
                    t"infinite.",
                    code="infinite_values",
                )
            )
        if summary.min is None or summary.min > summary.max:
            context.add_no_values_notice(name)
            return {"centre": 0.0, "scale": 1.0}
        yield from validate_float_precision(name, context.schema[name], float(summary.max))
        scaling = yield from self._compute_scaling(name, summary, quartiles, context)
        center, scale = scaling["centre"], scaling["scale"]
        centered_range = (float(summary.max) - center, float(summary.min) - center)
        if not (scale and all(map(math.isfinite, (*centered_range, scale, 1 / scale)))):
            raise build_precision_error(name, summary.min, summary.max)
        return scaling

    def _compute_scaling(
        self, name: str, summary: Summary, quartiles: list[float], context: Context
    ) -> StatCoroutine[dict[str, float]]:
        minimum, maximum, (low, high) = float(summary.min), float(summary.max), self.range
        if minimum == maximum:
            context.add_notice(
                Message(t"Column {name!r} is constant at {minimum:.12g}.", code="constant_column")
            )
            return _build_scaling(minimum, 1.0, min(max(0.0, low), high))
        if self.method == "minmax":
            return _build_scaling(minimum, (maximum / 2 - minimum / 2) / (high - low) * 2, low)
        if self.method == "maxabs":
            return _build_scaling(0.0, max(-minimum, maximum))
        if self.method == "standard":
            return (yield from _compute_standard_scaling(to_float(name), summary))
        if quartiles[0] == quartiles[2]:
            context.add_notice(
                Message(
                    t"Column {name!r} has an interquartile range of 0, so it is only centered.",
                    code="zero_interquartile_range",
                )
            )
        return _build_scaling(quartiles[1], quartiles[2] - quartiles[0] or 1.0)


def _compute_standard_scaling(value: pl.Expr, summary: Summary) -> StatCoroutine[dict[str, float]]:
    if 1e-150 < summary.std < math.inf:
        return _build_scaling(summary.mean, summary.std)
    # The squares overflowed or underflowed, so rescale first.
    magnitude = max(-summary.min, summary.max)
    summary = yield Moments(value / magnitude)
    return _build_scaling(summary.mean * magnitude, summary.std * magnitude)


def _build_scaling(center: float, scale: float, shift: float = 0.0) -> dict[str, float]:
    return {"centre": center, "scale": scale} | ({"shift": shift} if shift else {})
