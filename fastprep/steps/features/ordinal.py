"""Defines the `Ordinal` step."""

from collections.abc import Iterator
from typing import Literal, override

import polars as pl
from pydantic import Field, model_validator

from fastprep.core.expressions import Schema, is_missing
from fastprep.core.options import Name, OrderedValues
from fastprep.core.schema import TableSchema
from fastprep.errors import ColumnTypeError, UsageError, format_values
from fastprep.names import col, to_hidden_name
from fastprep.ops import Op, Set
from fastprep.step import Context, Fit, RewritingStep, State
from fastprep.steps._common.literals import Value, get_value_type, to_column_value
from fastprep.steps.features import _categories
from fastprep.steps.features._categories import CategoryEncoder
from fastprep.steps.features._inverse import find_output_columns, restore_columns

_MAX_LISTED_CATEGORIES = 9


class Ordinal(CategoryEncoder, RewritingStep):
    """Replace each category with its ordinal code, an Int32 from 0. Nulls stay null.

    Without `order`, the training categories are sorted (by value, if all are numbers). An Enum
    keeps its declared order.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"size": ["L", "S", None, "M"]})
    >>> fp.Recipe(fp.Ordinal("size", order=["S", "M", "L"])).clean(raw).data["size"].to_list()
    [2, 0, None, 1]
    """

    order: OrderedValues[Value] | dict[Name, OrderedValues[Value]] | None = Field(
        default=None,
        description="The categories from lowest to highest, or such a list for each column.",
    )
    unknown: Literal["raise", "reject", "null", "code"] = Field(
        default="raise",
        description="How to handle an unknown category: an error, a rejected row, null, or -1.",
    )

    @model_validator(mode="before")
    @classmethod
    def _infer_columns_from_order(cls, options: dict[str, object]) -> dict[str, object]:
        order = options.get("order")
        if isinstance(order, dict) and options.get("columns") is None:
            return options | {"columns": list(order)}
        return options

    @property
    @override
    def learns(self) -> bool:
        if isinstance(self.order, dict):
            return not (isinstance(self.columns, tuple) and self.order.keys() >= set(self.columns))
        return self.order is None

    @override
    def select_columns(self, table_schema: TableSchema) -> Context:
        context = super().select_columns(table_schema)
        ordered = context.match_columns(self.order) if isinstance(self.order, dict) else []
        selected = {*context.columns, *context.numeric_text_candidates}
        if unselected := [name for name in ordered if name not in selected]:
            raise UsageError(
                t"`order` names {format_values(unselected)}. Add that to `columns`.",
                code="column_not_selected",
            )
        return context

    @override
    def fit(self, context: Context) -> Fit:
        if isinstance(self.order, dict):
            orders = dict(zip(context.match_columns(self.order), self.order.values(), strict=True))
        else:
            orders = {} if self.order is None else dict.fromkeys(context.columns, self.order)
        unordered = [name for name in context.columns if name not in orders]
        value_counts = (yield from _categories.count_categories(unordered)) if unordered else {}
        categories = {}
        for name in context.columns:
            dtype = context.schema[name]
            if name in value_counts:
                categories[name] = _categories.sort_categories(value_counts[name].values, dtype)
            else:
                categories[name] = _convert_order(name, orders[name], dtype)
        return {"levels": categories}

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        codes = {}
        for name in context.columns:
            dtype, categories, hidden_name = (
                context.schema[name],
                state["levels"][name],
                to_hidden_name(name),
            )
            yield Set(
                {hidden_name: _categories.encode_categories(name, dtype, categories).cast(pl.Int32)}
            )
            code = pl.col(hidden_name)
            is_unknown = code.is_null() & ~is_missing(name, dtype)
            labels = _categories.get_category_labels(categories.head(_MAX_LISTED_CATEGORIES))
            listed = format_values(labels, _MAX_LISTED_CATEGORIES)
            if len(categories) > _MAX_LISTED_CATEGORIES:
                listed += "..."
            yield _categories.build_unknown_category_op(
                self.unknown, is_unknown, name, dtype, listed, "'null' or 'code'"
            )
            if self.unknown == "code":
                code = pl.when(is_unknown).then(-1).otherwise(code)
            codes[name] = code
        yield self.rewrite(codes)

    @override
    def invert(self, state: State, context: Context, present: Schema) -> Iterator[Op]:
        originals = {
            name: _categories.decode_categories(
                col(output_name), state["levels"][name], _get_decoded_type(context.schema[name])
            )
            for name, output_name in find_output_columns(
                context.columns, self.suffix, present
            ).items()
        }
        return restore_columns(originals, self.suffix, present)


def _get_decoded_type(dtype: pl.DataType) -> pl.DataType:
    """Return String for an Enum, because `order` may list categories that the Enum lacks."""
    return pl.String() if isinstance(dtype, pl.Enum) else dtype


def _convert_order(name: str, order: tuple[object, ...], dtype: pl.DataType) -> pl.Series:
    values = [to_column_value(value, dtype) for value in order]
    if None in values:
        raise ColumnTypeError(
            t"Column {name!r} is {dtype}, which cannot hold {order[values.index(None)]!r}. "
            t"Correct `order`, or cast the column first.",
            code="category_type_mismatch",
        )
    categories = pl.Series("value", values, get_value_type(dtype))
    if len(duplicates := categories.filter(categories.is_duplicated())):
        raise UsageError(
            t"`order` has {duplicates[0]!r} twice. List each category once.",
            code="duplicate_category",
        )
    return categories
