"""The `Replace` step."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Self, override

import polars as pl
from pydantic import Field, model_validator

from fastprep.core.expressions import is_text, lookup_values, to_hashable
from fastprep.core.options import OneOrMany
from fastprep.errors import UsageError
from fastprep.messages import Message
from fastprep.names import col
from fastprep.ops import Op, Refuse
from fastprep.step import Context, RewritingStep, State, Traits
from fastprep.steps._common.distinct import evaluate_per_distinct_string, map_distinct_strings
from fastprep.steps._common.large_integers import validate_float_cast
from fastprep.steps._common.literals import (
    Value,
    ValueMapping,
    build_literal,
    cast_text,
    get_value_type,
    is_in_values,
    to_column_value,
)
from fastprep.steps._common.patterns import collapse_whitespace, strip_accents
from fastprep.steps._common.reasons import build_bad_value_op, format_name_and_value, format_value

_MAX_CHAINED_COMPARISONS = 6


class Replace(RewritingStep):
    """Replace whole values by a mapping, or map synonyms to one canonical value.

    All replacements apply simultaneously. A value matches in each column's own type, and nulls
    stay null. A column keeps its type if the new values fit it, and otherwise becomes float or
    text. A text column whose new values are all numbers, or all booleans, takes their type, and
    its other values must fit that type too. If `others` is not `keep`, every column takes the type
    of the new values.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"country": ["UK", "gb ", "Peru"]})
    >>> step = fp.Replace("country", synonyms={"United Kingdom": ["UK", "GB"]}, match="loose")
    >>> fp.Recipe(step).clean(raw).data["country"].to_list()
    ['United Kingdom', 'United Kingdom', 'Peru']
    """

    values: ValueMapping[Value | None] = Field(
        default={}, kw_only=False, description="Maps each old value to its new value, or to null."
    )
    synonyms: ValueMapping[OneOrMany[Value]] = Field(
        default={}, description="Maps each canonical value to the old values that it replaces."
    )
    match: Literal["exact", "loose"] = Field(
        default="exact", description="`loose` ignores letter case, accents and extra spaces."
    )
    others: Literal["keep", "raise", "reject", "null"] = Field(
        default="keep", description="What to do with a value that is not listed."
    )

    positional = ("columns", "values")

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if not self.values and not self.synonyms:
            raise ValueError("give `values` or `synonyms`")
        if any(isinstance(old, float) and math.isnan(old) for old in self.values):
            raise ValueError("NaN is a missing value. Fill those with Impute")
        if self.columns is None and self.others != "keep":
            raise ValueError("name the `columns` to which `others` applies")
        return self

    @property
    @override
    def traits(self) -> Traits:
        return Traits(
            replaced_tokens=[] if self.suffix else [str(old) for old, _ in self._list_pairs()]
        )

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        replaced_columns: dict[str, pl.Expr] = {}
        for name in context.columns:
            dtype = context.schema[name]
            old, values = self._build_mapping(name, dtype)
            key = self._build_match_key(name, dtype)
            if old.is_empty() and self.others == "keep":
                if self.suffix:
                    replaced_columns[name] = col(name)
                continue
            if self.others != "keep":
                yield build_bad_value_op(
                    self.others,
                    ~is_in_values(key, old),
                    reason=format_name_and_value(name, dtype) + " is not listed",
                    remedy="Add it, or set `others` to 'keep', 'reject' or 'null'",
                    notice=Message(
                        t"Column {name!r} has values that are not listed, which become missing",
                        code="invalid_values_nulled",
                    ),
                    example=format_value(name, dtype),
                )
            elif is_text(dtype) and values.dtype != pl.String:
                is_unparseable = _parse_text(name, values.dtype).is_null() & col(name).is_not_null()
                yield Refuse(
                    is_unparseable & ~is_in_values(key, old),
                    format_name_and_value(name, dtype)
                    + f" is not listed, and does not fit the new values, which are {values.dtype}. "
                    "Add it, set `others` to `null`, write the new values as text, or leave the "
                    "column out.",
                )
            if self.others == "keep" and values.dtype.is_float():
                yield from validate_float_cast(name, dtype, is_in_values(key, old))
            replaced_columns[name] = self._build_replacement(name, dtype, old, values)
            if is_text(dtype) and len(old) > 1:
                replaced_columns[name] = evaluate_per_distinct_string(
                    name, replaced_columns[name], values.dtype
                )
            if values.dtype == pl.String and isinstance(dtype, pl.Categorical | pl.Enum):
                replaced_columns[name] = replaced_columns[name].cast(pl.Categorical)
        yield self.rewrite(replaced_columns)

    def _build_replacement(
        self, name: str, dtype: pl.DataType, old: pl.Series, new: pl.Series
    ) -> pl.Expr:
        key = self._build_match_key(name, dtype)
        if self.others != "keep":
            return lookup_values(key, old, new)
        result = _parse_text(name, new.dtype) if is_text(dtype) else col(name).cast(new.dtype)
        if len(old) > _MAX_CHAINED_COMPARISONS or self.match == "loose":
            return key.replace_strict(old, new, default=result, return_dtype=new.dtype)
        for old_value, new_value in zip(old, new, strict=True):
            is_match = key == build_literal(old_value, old.dtype)
            result = pl.when(is_match).then(build_literal(new_value, new.dtype)).otherwise(result)
        return result

    def _build_match_key(self, name: str, dtype: pl.DataType) -> pl.Expr:
        if self.match == "loose" and is_text(dtype):
            return col(name).map_batches(_normalize_loosely, pl.String, is_elementwise=True)
        return to_hashable(name, dtype)

    def _list_pairs(self) -> list[tuple[Any, Any]]:
        synonyms = [(old, new) for new, olds in self.synonyms.items() for old in olds]
        return [*self.values.items(), *synonyms]

    def _build_mapping(self, name: str, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
        """Return the distinct old values that `dtype` can hold, and their new values."""
        pairs = self._list_pairs()
        # A canonical value maps to itself, unless it is replaced too.
        old_values = {old for old, _ in pairs}
        if self.match == "loose" or self.others != "keep":
            pairs += [(new, new) for new in self.synonyms if new not in old_values]
        pairs = [(to_column_value(old, dtype), new) for old, new in pairs]
        pairs = [(old, new) for old, new in pairs if old is not None]
        keys = pl.Series([old for old, _ in pairs], dtype=get_value_type(dtype))
        keys = _normalize_loosely(keys) if self.match == "loose" and is_text(dtype) else keys
        mapping: dict[Any, Any] = {}
        for key, (old, new) in zip(keys, pairs, strict=True):
            if mapping.setdefault(key, new) != new:
                raise UsageError(
                    t"In column {name!r}, {old!r} would become both {mapping[key]!r} and {new!r}. "
                    t"List it once.",
                    code="conflicting_replacements",
                )
        result = self._infer_result_type(
            [new for new in mapping.values() if new is not None], dtype
        )
        new_values = [
            None if new is None else to_column_value(new, result) for new in mapping.values()
        ]
        return pl.Series(list(mapping), dtype=keys.dtype), pl.Series(new_values, dtype=result)

    def _infer_result_type(self, values: list[Any], dtype: pl.DataType) -> pl.DataType:
        choices = [get_value_type(dtype)]
        if self.others != "keep" and values:
            value_by_type = {type(value): value for value in values}
            choices = [pl.Series([value]).dtype for value in value_by_type.values()]
            choices.sort(key=lambda choice: (choice != pl.String, not choice.is_float()))
        elif is_text(dtype) and values and self._recodes_text():
            value_types = set(map(type, values))
            if value_types == {bool}:
                choices = [pl.Boolean()]
            elif value_types <= {int, float}:
                choices = [pl.Float64() if float in value_types else pl.Int64()]
        elif dtype.is_numeric():
            choices += [pl.Int64()] if dtype.is_integer() and dtype != pl.UInt64 else []
            choices += [pl.Float64()]
        if any(
            type(value) is int and to_column_value(value, pl.Float64()) != value for value in values
        ):
            choices = [choice for choice in choices if choice == dtype or not choice.is_float()]
        for choice in choices:
            if all(to_column_value(value, choice) is not None for value in values):
                return choice
        return pl.String()

    def _recodes_text(self) -> bool:
        """Return False for a number-to-number mapping over all columns, which skips text ones."""
        return self.columns is not None or any(
            isinstance(old, str) for old, _ in self._list_pairs()
        )


def _parse_text(name: str, dtype: pl.DataType) -> pl.Expr:
    return cast_text(col(name).cast(pl.String), dtype)


def _normalize_loosely(series: pl.Series) -> pl.Series:
    loose = collapse_whitespace(strip_accents(pl.first())).str.to_lowercase()
    return map_distinct_strings(
        lambda distinct: distinct.to_frame().select(loose), series
    ).to_series()
