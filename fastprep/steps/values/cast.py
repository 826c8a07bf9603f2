"""The `Cast` step."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self, override

import polars as pl
from pydantic import Field, field_validator, model_validator

from fastprep.core.schema import TableSchema
from fastprep.core.state_format import StateFormat
from fastprep.errors import ColumnTypeError, DataError, UsageError
from fastprep.messages import Message, Option
from fastprep.names import col, find_column, match_column, to_hidden_name
from fastprep.ops import Compute, Op, Set
from fastprep.parsing import has_leading_zero, is_null_token
from fastprep.parsing.column_format import ColumnFormat, get_spec_dtype, to_type_spec
from fastprep.parsing.dates import NUMERIC_DATE_FORMATS, has_two_digit_year, validate_date_format
from fastprep.parsing.hints import ColumnHints
from fastprep.parsing.inference import (
    ParseConventions,
    find_decimal_separator,
    infer_format_for_type,
    infer_type,
)
from fastprep.parsing.matching import TypeEvidence
from fastprep.parsing.parse import can_convert, is_textual, parse_column
from fastprep.stats import gather_coroutines
from fastprep.stats.type_evidence import FormatMatches
from fastprep.step import Context, Fit, State, Step, Traits
from fastprep.steps._common.large_integers import find_rounded_integers
from fastprep.steps._common.reasons import BadValuePolicy, build_bad_value_op, format_value
from fastprep.steps.values import _spellings


class Cast(Step):
    """Convert columns to other types. No value is truncated or wrapped, and no integer rounded.

    Text is parsed in the formats that the reader recognizes, and also as `007`, `12%` and `yes`.
    Each column's decimal separator and date format are inferred once, at fit, and then frozen.
    Null tokens such as `NA` become missing, unless the new type is text or a category of words.
    A cast to text keeps the spelling, and later typed input gets the same one: `2.0` becomes `2`
    if the training data had `2`.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"price": ["1.200,50 €", "n/a"], "paid": ["Yes", "no"]})
    >>> fp.Recipe(fp.Cast({"price": "float", "paid": "bool"})).clean(raw).data.rows()
    [(1200.5, True), (None, False)]
    """

    types: dict[str, Any] = Field(
        kw_only=False,
        min_length=1,
        description="For each column: int, float, bool, text, category, date, datetime, time, "
        "decimal, or a Polars type.",
    )
    format: str | dict[str, str] | None = Field(
        default=None,
        description="The date or time format, for all columns or by column: a format such as "
        "`%d/%m/%Y`, `excel` for serial dates, or `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns`.",
    )
    errors: BadValuePolicy = Field(
        default="raise", description="What to do with a value that cannot be converted."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal separator, if the numbers are ambiguous."
    )
    pivot_year: int | None = Field(
        default=None,
        ge=1000,
        le=9900,
        description="The first year of the 100-year window for two-digit years, such as 1930.",
    )

    state_format = StateFormat(templates={"type": "{}"})

    @field_validator("types", mode="before")
    @classmethod
    def _normalize_types(cls, types: Any) -> Any:
        if not isinstance(types, Mapping):
            raise ValueError("Give a type for each column, as in {'age': 'int'}.")
        return {str(name): to_type_spec(requested_type) for name, requested_type in types.items()}

    @model_validator(mode="after")
    def _validate_formats(self) -> Self:
        temporal_columns = [
            name for name, spec in self.types.items() if get_spec_dtype(spec).is_temporal()
        ]
        formats = self.format if isinstance(self.format, dict) else {}
        if unknown_columns := [name for name in formats if name not in temporal_columns]:
            raise ValueError(
                f"`format` names {unknown_columns[0]!r}, which is not cast to a date or time."
            )
        if self.format and not temporal_columns:
            raise ValueError("`format` is for dates and times. For numbers, set `decimal`.")
        for date_format in filter(None, map(self._get_date_format, temporal_columns)):
            validate_date_format(date_format)
        return self

    @property
    @override
    def learns(self) -> bool:
        return False  # Resampling does not change how text is formatted, so Cast may follow it.

    @property
    @override
    def learns_schema(self) -> bool:
        return any(spec in ("decimal", "datetime") for spec in self.types.values())

    @property
    @override
    def traits(self) -> Traits:
        return Traits(raw_text_columns=self.types, preserves_scale=True)

    @override
    def needs_local_time(self, name: str) -> bool:
        key = find_column(name, self.types)
        if key is None or self.types[key] == "datetime":
            return False
        dtype = get_spec_dtype(self.types[key])
        return dtype in (pl.Date, pl.Time, pl.Datetime) and not getattr(dtype, "time_zone", None)

    @override
    def select_columns(self, table_schema: TableSchema) -> Context:
        columns = tuple(match_column(name, table_schema.schema) for name in self.types)
        if len(set(columns)) < len(columns):
            raise UsageError(
                "Two names in `types` match the same column. Give each column once.",
                code="duplicate_column",
            )
        return Context.from_table_schema(table_schema, columns=columns)

    @override
    def fit(self, context: Context) -> Fit:
        option_keys = dict(zip(context.columns, self.types, strict=True))
        request = {
            name: FormatMatches(col(name), self._allows_partial_evidence(key, context.conventions))
            for name, key in option_keys.items()
            if self._needs_evidence(key, context.schema[name])
        }
        evidence = (yield request) if request else {}
        conventions = context.conventions
        text_evidence = {
            name: column_evidence
            for name, column_evidence in evidence.items()
            if is_textual(context.schema[name])
        }
        conventions = replace(
            conventions,
            decimal=self.decimal or conventions.decimal,
            observed_decimal=conventions.observed_decimal
            or find_decimal_separator(text_evidence, conventions.separator),
            pivot_year=self.pivot_year or conventions.pivot_year,
        )
        formats = {
            name: self._infer_format(
                name, key, context.schema[name], evidence.get(name, TypeEvidence()), conventions
            )
            for name, key in option_keys.items()
        }
        # The reader left these columns as text for this step, and would infer the same type.
        as_read = [
            name
            for name in evidence
            if name in conventions.raw_columns
            and _is_inferred_as(formats[name].dtype, name, evidence[name], conventions)
        ]
        text_columns = [name for name in evidence if is_textual(formats[name].dtype)]
        learned_spellings = yield from gather_coroutines(
            *(
                _spellings.learn_spellings(name, formats[name], evidence[name], conventions)
                for name in text_columns
            )
        )
        spellings = dict(zip(text_columns, learned_spellings, strict=True))
        return {
            "forms": {name: column_format.to_json() for name, column_format in formats.items()},
            "as_read": as_read,
            "spellings": spellings,
            "marked": [
                name
                for name in text_columns
                if spellings[name]
                and name in conventions.raw_columns
                and formats[name].dtype != pl.String
            ],
        }

    @override
    def get_report_state(self, state: State) -> State:
        formats = {
            name: ColumnFormat.from_json(column_format)
            for name, column_format in state["forms"].items()
        }
        return {"type": {name: column_format.describe() for name, column_format in formats.items()}}

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        formats = {
            name: ColumnFormat.from_json(column_format)
            for name, column_format in state["forms"].items()
        }
        formats = {
            name: column_format
            for name, column_format in formats.items()
            if context.schema[name] != column_format.dtype
        }
        for name, column_format in formats.items():
            value, is_invalid = _get_hidden_names(name)
            outputs = {value: column_format.dtype, is_invalid: pl.Boolean()}
            source, respell = col(name), None
            if not is_textual(context.schema[name]):
                if name in state["spellings"]:
                    respell = partial(_spellings.apply_spellings, learned=state["spellings"][name])
            elif name in state["marked"]:
                source = pl.when(~is_null_token(source.cast(pl.String))).then(source)
            yield Compute({name: source}, partial(_convert_batch, column_format, respell), outputs)
        for name, column_format in formats.items():
            yield self._build_error_op(name, column_format, context.schema[name])
        if formats:
            changed = {
                name: _build_changed_mask(name, formats[name], name in state["as_read"], context)
                for name in formats
            }
            yield Set({name: col(_get_hidden_names(name)[0]) for name in formats}, changed)

    def _get_date_format(self, key: str) -> str | None:
        if isinstance(self.format, dict):
            return self.format.get(key)
        return self.format if get_spec_dtype(self.types[key]).is_temporal() else None

    def _needs_evidence(self, key: str, source: pl.DataType) -> bool:
        spec = self.types[key]
        if not is_textual(source):
            return spec == "decimal" and source.is_float()
        dtype = get_spec_dtype(spec)
        if dtype.is_temporal():
            date_format = self._get_date_format(key)
            return not date_format or has_two_digit_year(date_format)
        return dtype.is_numeric() or is_textual(dtype)

    def _allows_partial_evidence(self, key: str, conventions: ParseConventions) -> bool:
        """Return whether only the matching formats matter, and not the digit counts."""
        spec, decimal = self.types[key], self.decimal or conventions.decimal
        if get_spec_dtype(spec).is_temporal():
            return not conventions.date_format
        has_explicit_convention = (
            decimal or conventions.thousands is not None or conventions.files_differ
        )
        return (
            get_spec_dtype(spec).is_numeric() and spec != "decimal" and not has_explicit_convention
        )

    def _infer_format(
        self,
        name: str,
        key: str,
        source: pl.DataType,
        evidence: TypeEvidence,
        conventions: ParseConventions,
    ) -> ColumnFormat:
        spec, date_format = self.types[key], self._get_date_format(key)
        if (spec, type(source)) in (("datetime", pl.Datetime), ("decimal", pl.Decimal)):
            return ColumnFormat(source, "requested")
        if not is_textual(source):
            conventions = ParseConventions(decimal=".", pivot_year=conventions.pivot_year)
        if not date_format and conventions.date_format in evidence.matches:
            date_format = conventions.date_format
        inferred = infer_format_for_type(
            evidence, spec, replace(conventions, date_format=date_format), ColumnHints(name)
        )
        if inferred.is_ambiguous:
            cause = Message(inferred.notice.render(_format_step_option))
            raise DataError(
                t"Column {name!r} cannot be cast: {cause}",
                inferred.notice.code,
                **inferred.notice.fields | {"column": name},
            )
        column_format = inferred.column_format
        if not date_format and not is_textual(source):
            column_format = ColumnFormat(column_format.dtype, "requested")
        if not can_convert(source, column_format):
            is_numeric_date = source.is_numeric() and column_format.dtype.is_temporal()
            remedy = (
                f"Set `format` to {', '.join(NUMERIC_DATE_FORMATS)} or '%Y%m%d'"
                if is_numeric_date
                else "Choose another type"
            )
            raise ColumnTypeError(
                t"Column {name!r} is {source}, which has no one reading as {column_format.dtype}. "
                t"{remedy}.",
                code="unsupported_cast",
            )
        return column_format

    def _build_error_op(self, name: str, column_format: ColumnFormat, source: pl.DataType) -> Op:
        value_text = format_value(name, source).str.slice(0, 80)
        remedy = "Correct it, or set `errors` to 'null' or 'reject'"
        if column_format.dtype == pl.Float64 and source.is_integer():
            remedy = "To accept the rounding, use Derive with CAST(... AS DOUBLE)"
        if column_format.dtype.is_temporal() and is_textual(source):
            example = "%H.%M.%S" if column_format.dtype == pl.Time else "%d.%m.%Y"
            remedy = (
                f"Give a `format` that says how it is written, such as {example!r}. If the value "
                "itself is wrong: correct it, or set `errors` to 'null' or 'reject'"
            )
        return build_bad_value_op(
            self.errors,
            col(_get_hidden_names(name)[1]),
            reason=f"Column {name!r} holds '"
            + value_text
            + f"', which does not fit {column_format.describe()}",
            remedy=remedy,
            notice=Message(
                t"Values of {name!r} that do not fit {column_format.describe()} became missing",
                code="invalid_values_nulled",
            ),
            example=value_text,
        )


def _is_inferred_as(
    dtype: pl.DataType, name: str, evidence: TypeEvidence, conventions: ParseConventions
) -> bool:
    """Return whether the reader would infer `dtype`, had it not kept codes as text."""
    inferred = infer_type(evidence, conventions, ColumnHints(name))
    if inferred.notice and inferred.notice.code in ("leading_zeros", "key_kept_as_text"):
        return dtype.is_numeric()
    return inferred.column_format.dtype == dtype


def _format_step_option(option: Option) -> str:
    """Return a read option as this step names it."""
    return str(replace(option, name="format") if option.name == "date_format" else option)


def _build_changed_mask(
    name: str, column_format: ColumnFormat, as_read: bool, context: Context
) -> pl.Expr:
    if as_read:
        text = col(name).cast(pl.String)
        is_reinterpreted = has_leading_zero(text) | text.str.ends_with("%")
        return is_reinterpreted.fill_null(False) & column_format.dtype.is_numeric()
    if (
        column_format.dtype == pl.Boolean
        and name in context.conventions.raw_columns
        and context.schema[name] == pl.String
    ):
        return ~col(name).str.to_lowercase().is_in(["true", "false"]).fill_null(True)
    return col(name).is_not_null()


def _get_hidden_names(name: str) -> tuple[str, str]:
    """Return the names of the hidden columns for the converted values and the invalid mask."""
    return to_hidden_name(f"cast {name}"), to_hidden_name(f"invalid {name}")


def _convert_batch(
    column_format: ColumnFormat,
    respell: Callable[[pl.Series], pl.Series] | None,
    batch: pl.DataFrame,
) -> pl.DataFrame:
    series = batch.to_series()
    values, is_invalid = parse_column(
        respell(series.alias("")) if respell else series.alias(""), column_format
    )
    if is_invalid is None:
        is_invalid = pl.Series([False]).new_from_index(0, len(series))
    if (is_rounded := find_rounded_integers(series.alias(""), values, column_format)) is not None:
        values, is_invalid = values.set(is_rounded, None), is_invalid | is_rounded
    return pl.DataFrame(
        dict(zip(_get_hidden_names(series.name), (values, is_invalid), strict=True))
    )
