"""Defines the `Interact` step."""

import math
import operator
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from itertools import combinations, combinations_with_replacement
from typing import Literal, override

from pydantic import Field, PositiveInt

from fastprep.errors import UsageError, format_values
from fastprep.ops import Add, Op
from fastprep.step import Context, State
from fastprep.steps._common.floats import to_float
from fastprep.steps._common.large_integers import validate_float_cast
from fastprep.steps.features._multivariate import MultivariateStep, format_identifier_hint


class Interact(MultivariateStep):
    """Add interaction and polynomial features, named as in `a_x_b` and `a_pow2_x_b`.

    They are Float64, so integers cannot overflow, and null where a factor is null. Unlike
    scikit-learn's `PolynomialFeatures`, the step adds no bias column. An integer factor that
    Float64 would round is an error.

    >>> import fastprep as fp, polars as pl
    >>> raw = pl.DataFrame({"a": [2], "b": [3]})
    >>> fp.Recipe(fp.Interact(method="polynomial")).clean(raw).data.row(0, named=True)
    {'a': 2, 'b': 3, 'a_pow2': 4.0, 'a_x_b': 6.0, 'b_pow2': 9.0}
    """

    method: Literal["products", "powers", "polynomial"] = Field(
        default="products",
        description="Products of distinct columns, powers of each column, or all polynomial terms.",
    )
    degree: int = Field(default=2, ge=2, le=100, description="The maximum degree of a term.")
    max_columns: PositiveInt = Field(
        default=1000, description="The maximum number of columns to add. More is an error."
    )

    @override
    def validate_selection(self, context: Context) -> None:
        super().validate_selection(context)
        if (
            self.method == "products"
            and len({*context.columns, *context.numeric_text_candidates}) < 2
        ):
            raise UsageError(
                t"Products need two or more numeric columns. Name more, or use the method "
                t"'powers'.{format_identifier_hint(context)}",
                code="too_few_columns",
            )

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        self._validate_output_count(len(context.columns))
        terms = list(self._iter_terms(context.columns))
        names = ["_x_".join(map(_format_factor, Counter(term).items())) for term in terms]
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            raise UsageError(
                t"Two products would be named {format_values(duplicates)}. Rename a column first.",
                code="duplicate_column",
            )
        for name in context.columns:
            yield from validate_float_cast(name, context.schema[name])
        products = (reduce(operator.mul, map(to_float, term)) for term in terms)
        yield Add(dict(zip(names, products, strict=True)))

    def _iter_terms(self, columns: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        for degree in range(2, self.degree + 1):
            if self.method == "powers":
                yield from ((name,) * degree for name in columns)
            elif self.method == "products":
                yield from combinations(columns, degree)
            else:
                yield from combinations_with_replacement(columns, degree)

    def _validate_output_count(self, column_count: int) -> None:
        degrees = range(2, self.degree + 1)
        count = {
            "powers": column_count * len(degrees),
            "products": sum(math.comb(column_count, degree) for degree in degrees),
            "polynomial": sum(math.comb(column_count + degree - 1, degree) for degree in degrees),
        }[self.method]
        if count > self.max_columns:
            raise UsageError(
                t"This would add {count:,} columns, over the {self.max_columns:,} of "
                t"`max_columns`. Increase `max_columns`, or select fewer columns.",
                code="too_many_columns",
            )


def _format_factor(factor: tuple[str, int]) -> str:
    name, power = factor
    return name if power == 1 else f"{name}_pow{power}"
