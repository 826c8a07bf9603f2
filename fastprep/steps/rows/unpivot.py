"""The `Unpivot` step."""

from collections.abc import Iterator
from typing import Self, override

import polars as pl
from pydantic import Field, model_validator

from fastprep.core.expressions import Schema, decode_categoricals
from fastprep.core.options import Name
from fastprep.errors import ColumnTypeError, UsageError
from fastprep.names import col, to_hidden_name
from fastprep.ops import Add, ExplodeLists, Op, Refuse, Remove, Set
from fastprep.step import ColumnStep, Context, State, Traits
from fastprep.steps._common.reasons import format_name_and_value

_NAMES, _VALUES = to_hidden_name("unpivot names"), to_hidden_name("unpivot values")
_MAX_EXACT_INTEGER = 2**53


class Unpivot(ColumnStep):
    """Reshape from wide to long (melt): each of `columns` becomes a row with its name and value.

    The other columns are repeated, and the rows of one input row stay together. `columns` must all
    have one type, or all be numeric. The extra rows count as added rows. `transform` applies this
    step, but single records and the scikit-learn adapters refuse it.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"shop": ["a", "b"], "jan": [1, 2], "feb": [3, None]})
    >>> fp.Recipe(fp.Unpivot(["jan", "feb"], variable_name="month")).clean(raw).data.rows()
    [('a', 'jan', 1), ('a', 'feb', 3), ('b', 'jan', 2), ('b', 'feb', None)]
    """

    variable_name: Name = Field(
        default="variable", min_length=1, description="The new column that holds the column names."
    )
    value_name: Name = Field(
        default="value", min_length=1, description="The new column that holds the values."
    )

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        if self.variable_name == self.value_name:
            raise ValueError("`variable_name` and `value_name` must differ")
        return self

    @property
    @override
    def traits(self) -> Traits:
        return Traits(multiplies_rows=True)

    @override
    def validate_selection(self, context: Context) -> None:
        if not context.columns:
            raise UsageError(
                t"`columns` selects no column to unpivot. Select at least one.", code="no_columns"
            )

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        names, schema = context.columns, context.schema
        value_type = _find_value_type({name: schema[name] for name in names})
        for name in names:
            if value_type.is_float() and schema[name].is_integer():
                yield Refuse(
                    col(name).cast(pl.Int128).abs() > _MAX_EXACT_INTEGER,
                    format_name_and_value(name, schema[name])
                    + " is too large for an exact float. Cast the columns to one type.",
                )
        values = pl.concat_list(col(name).cast(value_type) for name in names)
        yield Set({_NAMES: pl.concat_list(map(pl.lit, names)), _VALUES: values})
        yield Remove(names)
        yield Add({self.variable_name: pl.col(_NAMES), self.value_name: pl.col(_VALUES)})
        yield ExplodeLists((self.variable_name, self.value_name))


def _find_value_type(columns: Schema) -> pl.DataType:
    dtypes = {decode_categoricals(dtype) for dtype in columns.values() if dtype != pl.Null}
    if len(dtypes) <= 1 and not any(isinstance(dtype, pl.List | pl.Array) for dtype in dtypes):
        return next(iter(dtypes), pl.Null())
    if all(dtype.is_numeric() for dtype in dtypes):
        frames = [pl.DataFrame(schema={"value": dtype}) for dtype in dtypes]
        supertype = pl.concat(frames, how="vertical_relaxed").schema["value"]
        return pl.Float64() if supertype.is_float() else supertype
    names_by_type = {dtype: name for name, dtype in reversed(list(columns.items()))}
    types = ", ".join(f"{name!r} is {dtype}" for dtype, name in names_by_type.items())
    raise ColumnTypeError(
        t"The columns must have one type, which is not a list, or all be numeric, but {types}. "
        t"Cast them, or change `columns`.",
        code="incompatible_column_types",
    )
