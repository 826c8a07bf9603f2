"""The `Rule` step."""

import math
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from typing import Any, Literal, Self, override

import polars as pl
from pydantic import Field, model_validator

from fastprep.core.expressions import is_missing, is_text, replace_nan_with_null, to_hashable
from fastprep.core.options import OneOrMany
from fastprep.core.references import ReferenceKey
from fastprep.core.row_limit import RowLimit
from fastprep.core.schema import TableSchema
from fastprep.errors import ColumnTypeError, UsageError
from fastprep.messages import Message
from fastprep.names import col
from fastprep.ops import (
    DUPLICATE_OF,
    IS_DUPLICATE,
    IS_MATCHED,
    Add,
    Join,
    Note,
    Op,
    Refuse,
    Reject,
    Repeats,
    Set,
)
from fastprep.selectors import Columns, Kind
from fastprep.step import ColumnStep, Context, State, Traits
from fastprep.steps._common.formulas import (
    Formula,
    compile_condition,
    format_formula,
    uses_local_time,
)
from fastprep.steps._common.literals import (
    Value,
    build_literal,
    is_in_values,
    to_column_value,
    to_column_values,
)
from fastprep.steps._common.patterns import Pattern
from fastprep.steps._common.reasons import format_name_and_value, format_reason, join_reasons
from fastprep.steps._common.references import (
    ReferenceKeyNames,
    ReferenceName,
    format_unmatched_reason,
    validate_key_count,
)

type Violation = tuple[pl.Expr, pl.Expr]
"""The mask of rows that fail a check, and the reason."""

_REMEDY = ". Correct it, or give the rule another `action`."


class Rule(ColumnStep):
    """Validate values or a foreign key, and reject, flag, null, warn about or fail on violations.

    A missing value violates only `required`, and the bounds are inclusive. `transform` raises for
    a row that `reject` would drop, except that it allows repeated keys. A rejected row lists
    every adjacent rule that it violates, among those that reject, flag or warn.

    >>> import fastprep as fp
    >>> rule = fp.Rule("age", min=0, max=120, name="human age")
    >>> result = fp.Recipe(rule).clean(pl.DataFrame({"age": [31, None, 212]}), rejects=True)
    >>> result.rejects["_reason"].to_list()
    ['human age: age = 212 is above 120']
    """

    columns: Columns | None = Field(
        default=None,
        kw_only=False,
        description="A name, a list or a selector. With `condition`, the columns that "
        "`action: null` sets to null.",
    )
    min: Value | None = Field(default=None, description="The minimum valid number, date or time.")
    max: Value | None = Field(default=None, description="The maximum valid number, date or time.")
    allowed: OneOrMany[Value] | None = Field(default=None, description="The valid values.")
    pattern: Pattern | None = Field(
        default=None, description="A regular expression that the whole value must match."
    )
    required: bool = Field(default=False, description="No value may be missing.")
    unique: bool = Field(
        default=False,
        description="The columns form a unique key. Every repeat of a key violates the rule.",
    )
    condition: Formula | None = Field(
        default=None, description="SQL that must not be false, such as `shipped >= ordered`."
    )
    reference: ReferenceName | None = Field(
        default=None,
        description="The name of a reference table, as in `Lookup`. The columns are a foreign key: "
        "unless one is null, they must equal the key of one of its rows.",
    )
    reference_key: ReferenceKeyNames = ()
    action: Literal["reject", "null", "raise", "flag", "warn"] = Field(
        default="reject",
        description="Drop the row, set the value to null, or stop the run. `flag` keeps the row "
        "and adds a boolean column that is true for a violation. `warn` keeps it with a notice.",
    )
    name: str | None = Field(
        default=None,
        description="The rule's name in rejects and errors. For `flag`, it names the column, by "
        "default `<columns>_invalid`, or `is_invalid` if `columns` has no names.",
    )
    max_failed: int | float | str | None = Field(
        default=None,
        description="`clean` fails if more rows violate the rule: a count (100), or a fraction "
        "(2% or 0.02) of the rows that reach it.",
    )

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        limits = (self.min, self.max, self.allowed, self.pattern, self.reference)
        has_column_checks = (
            self.required or self.unique or any(limit is not None for limit in limits)
        )
        if not has_column_checks and self.condition is None:
            raise ValueError(
                "give min, max, allowed, pattern, required, unique, reference or condition"
            )
        if self.columns is None and (has_column_checks or self.action == "null"):
            raise ValueError("name the `columns` that the rule is about")
        if self.required and self.action == "null":
            raise ValueError("`null` can't fix a missing value. Use `reject` or `raise`")
        if self.reference is not None:
            if not isinstance(self.columns, tuple) or not self.columns:
                raise ValueError("`reference` needs the names of `columns`, not a selector")
            validate_key_count(self.columns, self.reference_key)
        elif self.reference_key:
            raise ValueError("`reference_key` needs a `reference`")
        if self.max_failed is not None:
            if self.action == "raise":
                raise ValueError("`raise` stops at the first violation, so it has no `max_failed`")
            if RowLimit.parse(self.max_failed) is None:
                raise ValueError("`max_failed` must be a row count (100) or a fraction (2%)")
        return self

    @override
    def takes(self) -> tuple[Kind, ...]:
        is_unbounded = self.min is None and self.max is None
        return ("everything",) if is_unbounded else ("numeric", "temporal")

    @override
    def select_columns(self, table_schema: TableSchema) -> Context:
        if self.columns is None:
            return Context.from_table_schema(table_schema)
        return super().select_columns(table_schema)

    @property
    @override
    def traits(self) -> Traits:
        reference = self._reference
        return Traits(
            preserves_scale=True,
            key_columns=self._named_columns if reference else (),
            reference_keys=(reference,) if reference else (),
            violation_limit=self.max_failed,
        )

    @property
    def _named_columns(self) -> tuple[str, ...]:
        return self.columns if isinstance(self.columns, tuple) else ()

    @property
    def _reference(self) -> ReferenceKey | None:
        if self.reference is None:
            return None
        return ReferenceKey(self.reference, self.reference_key or self._named_columns)

    @override
    def needs_local_time(self, name: str) -> bool:
        return self.condition is not None and uses_local_time(self.condition, name)

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        violations = {
            name: list(self._iter_violations(name, context.schema[name]))
            for name in context.columns
        }
        row_violations: list[Violation] = []
        if self.condition is not None:
            condition = compile_condition(self.condition, context.schema)
            reason = format_reason(
                condition.columns, f"does not meet {format_formula(self.condition)}"
            )
            row_violations.append((~condition.value, reason))
            yield from condition.ops
        if reference := self._reference:
            keys = context.match_columns(self._named_columns)
            yield Join(reference, keys)
            has_key = [~is_missing(name, context.schema[name]) for name in keys]
            is_unmatched = pl.all_horizontal(pl.col(IS_MATCHED).is_null(), *has_key)
            reason = format_unmatched_reason(keys, context.schema, reference.name)
            row_violations.append((is_unmatched, reason))
        all_violations = [*chain.from_iterable(violations.values()), *row_violations]
        if self.action in ("flag", "warn"):
            yield from self._build_keeping_ops(all_violations, context)
            return
        if self.action == "null":
            yield from self._build_null_ops(
                {name: [*violations[name], *row_violations] for name in violations}
            )
        elif all_violations:
            is_violated, reason = self._combine_violations(all_violations)
            if self.action == "raise":
                yield Refuse(is_violated, reason + _REMEDY)
            else:
                yield Reject(is_violated, reason, invalid=True, is_rule=True)
        if self.unique and context.columns:
            yield from self._build_unique_ops(context)

    def _combine_violations(self, violations: list[Violation]) -> Violation:
        reasons: list[pl.Expr] = [pl.when(mask).then(reason) for mask, reason in violations]
        prefix = pl.lit(f"{self.name}: " if self.name else "")
        return _is_any_violated(violations), prefix + join_reasons(reasons)

    def _build_keeping_ops(self, violations: list[Violation], context: Context) -> Iterator[Op]:
        """Yield the ops of `flag` and `warn`."""
        if self.unique and context.columns:
            repeats, (is_repeated, key_text) = _find_repeated_keys(context)
            yield repeats
            violations = [*violations, (is_repeated, key_text + " is not unique")]
        is_violated, reason = self._combine_violations(violations or [(pl.lit(False), pl.lit(""))])
        notice = Message(t"Rows that violate the rule are kept", code="rule_violated")
        yield Note(is_violated, notice if self.action == "warn" else "", reason, is_rule=True)
        if self.action == "flag":
            default_name = "_".join((*(self._named_columns or ["is"]), "invalid"))
            yield Add({self.name or default_name: is_violated})

    def _build_null_ops(self, violations: dict[str, list[Violation]]) -> Iterator[Op]:
        masks = {name: _is_any_violated(checks) for name, checks in violations.items() if checks}
        if not masks:
            return
        if self.max_failed is not None:
            yield Note(pl.any_horizontal(masks.values()), is_rule=True)
        yield Set({name: pl.when(~mask).then(col(name)) for name, mask in masks.items()})

    def _build_unique_ops(self, context: Context) -> Iterator[Op]:
        repeats, violation = _find_repeated_keys(context)
        yield repeats
        is_repeated, reason = self._combine_violations([violation])
        if self.action == "null":
            yield from self._build_null_ops({name: [violation] for name in context.columns})
        elif self.action == "raise":
            yield Refuse(is_repeated, reason + " is not unique" + _REMEDY)
        else:
            yield Reject(is_repeated, reason + " is also in ", pl.col(DUPLICATE_OF), is_rule=True)

    def _iter_violations(self, name: str, dtype: pl.DataType) -> Iterator[Violation]:
        value, value_text = replace_nan_with_null(name, dtype), format_name_and_value(name, dtype)
        if self.required:
            yield is_missing(name, dtype), pl.lit(f"{name} is missing")
        if self.min is not None:
            yield (
                value < _build_bound(self.min, name, dtype, -1),
                value_text + f" is below {self.min}",
            )
        if self.max is not None:
            yield (
                value > _build_bound(self.max, name, dtype, 1),
                value_text + f" is above {self.max}",
            )
        if self.allowed is not None:
            allowed = is_in_values(to_hashable(name, dtype), to_column_values(self.allowed, dtype))
            yield ~allowed, value_text + " is not allowed"
        if self.pattern is not None:
            text = (col(name) if is_text(dtype) else value).cast(pl.String)
            matches = text.str.contains(rf"\A(?:{self.pattern})\z")
            yield ~matches, value_text + f" does not match {self.pattern}"
        if self.min is not None and self.max is not None:
            low, high = (_build_bound(limit, name, dtype, 0) for limit in (self.min, self.max))
            if pl.select(low > high).item():
                raise UsageError(
                    t"min={self.min} is above max={self.max}. Swap them.", code="invalid_range"
                )


def _is_any_violated(violations: list[Violation]) -> pl.Expr:
    return pl.any_horizontal(when for when, _ in violations).fill_null(False)


def _find_repeated_keys(context: Context) -> tuple[Repeats, Violation]:
    """Return the op that finds repeats of the key, and their mask with the key as text."""
    keys = [to_hashable(name, context.schema[name]) for name in context.columns]
    is_repeated = pl.all_horizontal(pl.col(IS_DUPLICATE), *(key.is_not_null() for key in keys))
    values = [format_name_and_value(name, context.schema[name]) for name in context.columns]
    return Repeats(keys), (is_repeated, join_reasons(values))


def _build_bound(limit: Any, name: str, dtype: pl.DataType, direction: int) -> pl.Expr:
    """Return `limit` as a literal. `direction` is -1 for a minimum, 1 for a maximum, or 0."""
    value = to_column_value(limit, dtype)
    if value is None and dtype.is_numeric():
        value, dtype = to_column_value(limit, pl.Float64()), pl.Float64()
    if value is None or (isinstance(value, float | Decimal) and math.isnan(value)):
        raise ColumnTypeError(
            t"Column {name!r} is {dtype}, and the bound {limit!r} is not. Give a {dtype} bound.",
            code="incompatible_value",
        )
    if dtype == pl.Float64 and math.isfinite(value):
        value += direction * 4 * math.ulp(value)  # Rounding error must not violate the rule.
    if (
        direction > 0
        and dtype == pl.Datetime
        and to_column_value(limit, pl.Date())
        and len(str(limit)) <= 10
    ):
        # A date as the upper bound of timestamps includes that whole day.
        return (build_literal(value, dtype).dt.offset_by("1d").to_physical() - 1).cast(dtype)
    return build_literal(value, dtype)
