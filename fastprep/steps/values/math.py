"""The `Math` step."""

import math
from collections.abc import Generator, Iterator
from typing import Literal, Self, override

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from fastprep.core.expressions import Schema, propagate_nulls
from fastprep.core.polars_compat import get_self_dtype
from fastprep.messages import Message
from fastprep.names import col
from fastprep.ops import Op, Refuse, Set
from fastprep.selectors import Kind
from fastprep.step import Context, RewritingStep, State, Traits
from fastprep.steps._common.integers import get_wide_integer_bits, has_overflowed, widen_integer
from fastprep.steps._common.large_integers import validate_float_cast
from fastprep.steps._common.literals import build_literal, to_column_value
from fastprep.steps._common.reasons import (
    BadValuePolicy,
    build_bad_value_op,
    format_name_and_value,
    format_value,
)

_METHODS_BY_OPTION = {
    **dict.fromkeys(("min", "max"), ("clip",)),
    **dict.fromkeys(("decimals", "ties"), ("round",)),
    **dict.fromkeys(("base", "offset"), ("log",)),
    "errors": ("log", "sqrt"),
}


class Math(RewritingStep):
    """Take the absolute value, logarithm or square root of numbers, or clip or round them.

    Where NumPy would return NaN or minus infinity, `log` and `sqrt` fail and name the row. Both
    are invertible. A fractional `min` or `max` converts an integer column to float. `abs`, and
    rounding with negative `decimals`, widen integers to 64 bits.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"visits": [0, 9, 999]})
    >>> fp.Recipe(fp.Math(method="log", base=10, offset=1)).clean(raw).data["visits"].to_list()
    [0.0, 1.0, 3.0]
    """

    method: Literal["abs", "clip", "round", "log", "sqrt"] = Field(  # type: ignore[misc]
        kw_only=False, description="The function to apply."
    )
    min: int | float | None = Field(default=None, description="`clip`: the lower bound.")
    max: int | float | None = Field(default=None, description="`clip`: the upper bound.")
    decimals: int = Field(
        default=0, ge=-18, le=38, description="`round`: decimal places to keep; -2 is hundreds."
    )
    ties: Literal["even", "away"] = Field(
        default="even", description="`round`: 2.5 gives 2, as in NumPy, or 3, as in a spreadsheet."
    )
    base: float | None = Field(default=None, gt=0, description="`log`: the base. By default, e.")
    offset: float = Field(
        default=0.0, allow_inf_nan=False, description="`log`: added first; 1 gives log1p."
    )
    errors: BadValuePolicy = Field(
        default="raise", description="`log`, `sqrt`: what to do with a value outside the domain."
    )

    positional = ("columns", "method")

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        self.validate_options_apply("method", _METHODS_BY_OPTION)
        if self.method == "clip" and self.min is None and self.max is None:
            raise ValueError("`clip` needs `min`, `max` or both")
        low = -math.inf if self.min is None else self.min
        if not low <= (math.inf if self.max is None else self.max):
            raise ValueError("`min` must be a number no greater than `max`")
        if self.base == 1:
            raise ValueError("`base` can't be 1")
        return self

    @property
    @override
    def traits(self) -> Traits:
        return Traits(skips_identifiers=True)

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("numeric",)

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        results, changed = {}, {}
        for name in context.columns:
            dtype = context.schema[name]
            if self.method == "clip":
                results[name] = yield from self._clip_column(name, dtype)
            elif self.method in ("log", "sqrt"):
                results[name] = yield from self._build_log_or_sqrt(name, dtype)
            elif self.method == "abs":
                results[name] = widen_integer(name, dtype).abs()
                changed[name] = col(name) < 0
                if dtype in (pl.Int64, pl.Int128):
                    yield _build_overflow_check(name, dtype, col(name) == dtype.min())  # type: ignore[attr-defined]
            else:
                results[name] = self._round_column(name, dtype)
                if self.decimals < 0 and dtype.is_decimal():
                    yield from validate_float_cast(name, dtype)
                if self.decimals < 0 and (bits := get_wide_integer_bits(dtype)):
                    yield _build_overflow_check(
                        name, dtype, has_overflowed(results[name], col(name).cast(pl.Float64), bits)
                    )
        yield self.rewrite(results, changed)

    @override
    def invert(self, state: State, context: Context, present: Schema) -> Iterator[Op]:
        if self.method in ("log", "sqrt") and not self.suffix:
            yield Set(
                {
                    name: self._build_inverse(col(name))
                    for name in context.columns
                    if name in present
                }
            )

    def _build_inverse(self, value: pl.Expr) -> pl.Expr:
        if self.method == "sqrt":
            return value * value
        return (value.exp() if self.base is None else pl.lit(self.base).pow(value)) - self.offset

    def _build_log_or_sqrt(self, name: str, dtype: pl.DataType) -> Generator[Op, None, pl.Expr]:
        value = col(name) if dtype.is_float() else col(name).cast(pl.Float64)
        remedy = "Correct it, or set `errors` to 'null' or 'reject'"
        if self.method == "sqrt":
            result, undefined, problem = value.sqrt(), value < 0, "no square root"
        else:
            result = value.map_batches(
                self._compute_log_series, get_self_dtype(), is_elementwise=True
            )
            undefined, problem = value <= -self.offset, "no logarithm"
            remedy += ", or give an `offset`"
        yield build_bad_value_op(
            self.errors,
            undefined,
            reason=format_name_and_value(name, dtype) + f" has {problem}",
            remedy=remedy,
            notice=Message(
                t"Column {name!r} has values with {problem}, which become missing",
                code="invalid_values_nulled",
            ),
            example=format_value(name, dtype),
        )
        return pl.when(~undefined).then(result) if self.errors == "null" else result

    @np.errstate(divide="ignore", invalid="ignore")
    def _compute_log_series(self, values: pl.Series) -> pl.Series:
        values = values.alias("")
        filled = values.fill_null(1) if values.has_nulls() else values  # NaN would slow NumPy down.
        return propagate_nulls(values, pl.Series(self._compute_log(filled.to_numpy())))

    def _compute_log(self, numbers: np.ndarray) -> np.ndarray:
        """Use NumPy: it is faster, and Polars' base-10 logarithm of 1000 is just under 3."""
        if self.base is None and self.offset == 1:
            return np.log1p(numbers)
        log = np.log2 if self.base == 2 else np.log10 if self.base == 10 else np.log
        logs = log(numbers + self.offset if self.offset else numbers)
        return logs / math.log(self.base) if self.base and log is np.log else logs

    def _clip_column(self, name: str, dtype: pl.DataType) -> Generator[Op, None, pl.Expr]:
        low, high = self.min, self.max
        if dtype.is_integer():
            minimum, maximum = pl.select(a=dtype.min(), b=dtype.max()).row(0)  # type: ignore[attr-defined]
            low = None if low is None or low <= minimum else low
            high = None if high is None or high >= maximum else high
        bounds = [bound for bound in (low, high) if bound is not None]
        wider_types = [pl.Int64()] if dtype.is_integer() and dtype != pl.UInt64 else []
        result_type = next(
            (
                candidate
                for candidate in (dtype, *wider_types)
                if all(to_column_value(bound, candidate) is not None for bound in bounds)
            ),
            pl.Float64(),
        )
        value = clipped = col(name).cast(result_type)
        # Two `when`s take half the time of `clip`. NaN sorts above all numbers, and is kept.
        if low is not None:
            minimum = build_literal(to_column_value(low, result_type), result_type)
            clipped = pl.when(value < minimum).then(minimum).otherwise(clipped)
        if high is not None:
            maximum = build_literal(to_column_value(high, result_type), result_type)
            above = (value > maximum) & value.is_not_nan() if dtype.is_float() else value > maximum
            clipped = pl.when(above).then(maximum).otherwise(clipped)
        if result_type.is_float():
            yield from validate_float_cast(name, dtype, clipped != value)
        return clipped

    def _round_column(self, name: str, dtype: pl.DataType) -> pl.Expr:
        value, unit = col(name), 10 ** max(-self.decimals, 0)
        mode = "half_to_even" if self.ties == "even" else "half_away_from_zero"
        if self.ties == "away" and dtype == pl.Float64:
            # A decimal tie such as 1.005 is stored as a slightly smaller float.
            has_spare_digits = value.abs() < 10.0 ** (13 - self.decimals)
            value = pl.when(has_spare_digits).then(value * (1 + 2 * math.ulp(1))).otherwise(value)
        if self.decimals >= 0:
            return value if dtype.is_integer() else value.round(self.decimals, mode)  # type: ignore[arg-type]
        if not dtype.is_integer():
            value = value if dtype.is_float() else value.cast(pl.Float64)
            return (value / unit).round(0, mode) * unit
        value = widen_integer(name, dtype)
        quotient, twice_remainder = value // unit, value % unit * 2
        rounds_tie_up = quotient % 2 == 1 if self.ties == "even" else value > 0
        return (
            quotient + ((twice_remainder > unit) | ((twice_remainder == unit) & rounds_tie_up))
        ) * unit


def _build_overflow_check(name: str, dtype: pl.DataType, when: pl.Expr) -> Refuse:
    problem = (
        f" would pass the limit of {get_wide_integer_bits(dtype)}-bit integers. Cast it to float."
    )
    return Refuse(when, format_name_and_value(name, dtype) + problem)
