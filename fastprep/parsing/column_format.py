"""The format of a column's text: its data type, number separators and date formats."""

import re
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from fastprep.core.dtypes import dtype_from_json, dtype_to_json
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError, suggest_choices
from fastprep.parsing.patterns import OTHER_DECIMAL_SEPARATOR

type ParseMode = Literal["inferred", "fitted", "requested"]
NANOSECOND_YEARS = (1678, 2261)
POLARS_PIVOT_YEAR = 1970
"""Polars reads `%y` as 1970 to 2069, as do fitted files that store no `pivot_year`."""
TRUE_FALSE = "true/false"
"""The format of numbers that are written as booleans."""

SIGN_NOTATIONS = frozenset(["trailing_minus", "parentheses"])
"""Ways to write a negative number that need evidence."""

DTYPES_BY_NAME: dict[str, pl.DataType] = {
    "int": pl.Int64(),
    "float": pl.Float64(),
    "bool": pl.Boolean(),
    "text": pl.String(),
    "category": pl.Categorical(),
    "date": pl.Date(),
    "datetime": pl.Datetime("us"),
    "time": pl.Time(),
    "decimal": pl.Decimal(38, 0),
}
_SYNONYMS = {
    **dict.fromkeys(("str", "string", "object", "utf8", "varchar"), "text"),
    **dict.fromkeys(("integer", "bigint", "long"), "int"),
    **dict.fromkeys(("double", "number", "numeric", "real"), "float"),
    **dict.fromkeys(("timestamp", "datetime64"), "datetime"),
    "boolean": "bool",
    "categorical": "category",
}
_TEXT_TYPES = (pl.String, pl.Categorical)
_POLARS_TYPE_NAMES = ("String", "Boolean", "Categorical", "Date", "Time", "Object")


@frozen_dataclass
class ColumnFormat:
    dtype: pl.DataType
    """The rules for parsing one column's text as `dtype`."""

    parse_mode: ParseMode = "inferred"
    """The origin of the format, which sets how strictly values are parsed.

    `inferred` accepts only lossless conversions. `fitted` also accepts `3.0` as an integer, and ISO
    dates. `requested` (set by the user, and stored as `asked`) also accepts `007`, `12%` and `yes`.
    """
    decimal: str = "."
    thousands: str = ""
    currency: str = ""
    formats: tuple[str, ...] = ()
    """The strptime formats: one order of day and month, with each time format that occurs."""
    pivot_year: int = POLARS_PIVOT_YEAR
    """The first year of the 100-year window for two-digit years."""
    is_key: bool = False
    """Whether numbers fit only in their canonical text, so that distinct text stays distinct."""
    key_scale: int = 0
    """For a key whose fractions are padded with zeros: their fixed number of digits."""
    notations: frozenset[str] = frozenset()
    """The `SIGN_NOTATIONS` that an inferred format accepts. Other modes accept all of them."""

    @property
    def is_text(self) -> bool:
        return isinstance(self.dtype, _TEXT_TYPES)

    def swap_separators(self) -> ColumnFormat:
        """Return the format with points and commas exchanged."""
        thousands = "".join(
            OTHER_DECIMAL_SEPARATOR.get(separator, separator) for separator in self.thousands
        )
        return replace(self, decimal=OTHER_DECIMAL_SEPARATOR[self.decimal], thousands=thousands)

    def describe(self) -> str:
        """Return the data type and format details, for error messages."""
        kind_names = [
            kind_name for kind_name, dtype in DTYPES_BY_NAME.items() if dtype == self.dtype
        ]
        details = [f"format {self.formats[0]}"] if self.formats else []
        if self.dtype.is_numeric() and self.decimal != ".":
            details.append("decimal comma")
        if self.currency:
            details.append(f"in {self.currency}")
        if self.is_key:
            details.append("a key, so only in its canonical text")
        if isinstance(self.dtype, pl.Datetime) and self.dtype.time_unit == "ns":
            return "{}, whose years are {} to {}".format(self.dtype, *NANOSECOND_YEARS)
        return (
            f"{kind_names[0]} ({', '.join([str(self.dtype), *details])})"
            if kind_names
            else str(self.dtype)
        )

    def to_json(self) -> dict[str, Any]:
        optional_fields = {
            "asked": self.parse_mode == "requested",
            "decimal": self.decimal != "." and self.decimal,
            "thousands": self.thousands,
            "currency": self.currency,
            "formats": list(self.formats),
            "pivot_year": self.pivot_year != POLARS_PIVOT_YEAR and self.pivot_year,
            "key": self.is_key,
            "key_scale": self.key_scale,
        }
        return {"type": dtype_to_json(self.dtype)} | {
            key: value for key, value in optional_fields.items() if value
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> ColumnFormat:
        column_format = cls(
            dtype_from_json(data["type"]),
            "requested" if data.get("asked") else "fitted",
            data.get("decimal", "."),
            data.get("thousands", ""),
            data.get("currency", ""),
            tuple(data.get("formats", ())),
            int(data.get("pivot_year", POLARS_PIVOT_YEAR)),
            bool(data.get("key")),
            int(data.get("key_scale", 0)),
        )
        texts = (column_format.thousands, column_format.currency, *column_format.formats)
        if column_format.decimal not in (".", ",") or not all(
            isinstance(text, str) for text in texts
        ):
            raise UsageError(
                t"The fitted file has an invalid column format, {data!r}. Fit the recipe again.",
                code="invalid_fitted_file",
            )
        return column_format


def to_type_spec(requested: Any) -> Any:
    """Normalize a user's data type to a key of `DTYPES_BY_NAME`, or to a Polars type as JSON."""
    try:
        if isinstance(requested, pl.DataType | pl.datatypes.DataTypeClass):
            return dtype_to_json(requested)
        if isinstance(requested, type) or hasattr(
            requested, "kind"
        ):  # Python's, NumPy's or pandas'.
            requested = getattr(requested, "__name__", str(requested))
        if isinstance(requested, str):
            kind_name = requested.lower()
            if size_match := re.fullmatch(r"(u?)(int|float)(\d+)", kind_name):
                return dtype_to_json(
                    dtype_from_json(
                        f"{size_match[1].upper()}{size_match[2].title()}{size_match[3]}"
                    )
                )
            if unit_match := re.fullmatch(r"datetime64\[(ns|us|ms)]", kind_name):
                return {"type": "Datetime", "unit": unit_match[1], "zone": None}
            if (
                kind_name := _SYNONYMS.get(kind_name, kind_name)
            ) in DTYPES_BY_NAME and requested not in _POLARS_TYPE_NAMES:
                return kind_name
        return dtype_to_json(dtype_from_json(requested))
    except UsageError, TypeError:
        raise ValueError(
            f"{requested!r} is not a type. {suggest_choices(str(requested), DTYPES_BY_NAME)}"
        ) from None


def get_spec_dtype(spec: Any) -> pl.DataType:
    return (
        DTYPES_BY_NAME[spec]
        if isinstance(spec, str) and spec in DTYPES_BY_NAME
        else dtype_from_json(spec)
    )
