"""Validates the read options. `fastprep.core.read_keywords` has their descriptions and flags."""

import codecs
import re
from collections.abc import Collection, Iterable, Mapping
from itertools import combinations
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fastprep.core.options import normalize_choices
from fastprep.core.read_keywords import get_description
from fastprep.errors import UsageError, suggest_choices
from fastprep.messages import Message, Option
from fastprep.names import find_column
from fastprep.parsing.column_format import to_type_spec
from fastprep.parsing.dates import has_day, validate_date_format
from fastprep.parsing.patterns import OTHER_DECIMAL_SEPARATOR, THOUSANDS_SEPARATORS

DateFormats = str | tuple[str, ...]

_CHARACTER_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "bar": "|",
    "space": " ",
}
_DISTINCT_OPTIONS = [("separator", "quote"), ("separator", "escape"), ("decimal", "thousands")]


class ReadOptions(BaseModel):
    """How to read the input. Options that are not set are inferred from the file."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    format: Literal["csv", "tsv", "parquet", "jsonl", "json", "ipc", "excel"] | None = None
    separator: str | None = None
    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=2)] | Literal["auto"] | None = None
    quote: str = '"'
    escape: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    names: tuple[str, ...] | None = Field(None, min_length=1)
    header_rows: int | None = Field(None, ge=1)
    combine_header_rows: bool | None = None
    table_number: int | None = Field(None, ge=1)
    skip: int | None = Field(None, ge=0)
    footer: int | None = Field(None, ge=0, le=1000)
    sheet: str | int | None = None
    record_path: str | None = Field(None, min_length=1)
    aliases: dict[str, tuple[str, ...]] = {}
    optional: tuple[str, ...] = ()
    source_column: str | None = Field(None, min_length=1)
    types: Any = None
    missing: tuple[str, ...] | dict[str, tuple[str, ...]] = ()
    trim: bool = True
    decimal: Literal[".", ","] | None = None
    thousands: str | None = None
    date_format: DateFormats | dict[str, DateFormats] | None = None
    pivot_year: int | None = Field(None, ge=1000, le=9900)
    short_lines: Literal["auto", "pad_fitting", "pad"] = "auto"
    bad_lines: Literal["raise", "reject"] = "raise"
    bad_values: Literal["raise", "reject"] = "raise"
    bad_files: Literal["raise", "reject"] = "raise"
    max_line_bytes: int = Field(64 << 20, ge=1)
    max_columns: int = Field(50_000, ge=1)
    max_nesting: int = Field(64, ge=1, le=256)
    max_json_values: int = Field(500_000, ge=1)
    max_json_keys: int | None = Field(None, ge=1)
    max_workbook_bytes: int = Field(2 << 30, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _normalize_choices(cls, options: Any) -> Any:
        return normalize_choices(cls, options)

    @field_validator("separator", "quote", "escape")
    @classmethod
    def _validate_character(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value is None or (info.field_name, value) in [
            ("quote", ""),
            ("separator", "whitespace"),
        ]:
            return value
        value = _CHARACTER_NAMES.get(value, value)
        if len(value) != 1 or not value.isascii() or value in "\r\n\0" or value.isalnum():
            text = t"{value!r} is not a single non-alphanumeric ASCII character, such as ';'."
            raise ValueError(Message(text, code="invalid_character"))
        return value

    @field_validator("widths", mode="before")
    @classmethod
    def _split_widths(cls, widths: object) -> object:
        """Accept one string, as on a command line: `4,10,6`."""
        return widths.split(",") if isinstance(widths, str) and widths != "auto" else widths

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str) -> str:
        try:
            b"a".decode(encoding, "ignore")
        except LookupError, UnicodeError:
            text = t"{encoding!r} is not an encoding. Try 'cp1252' or 'utf-16'."
            raise ValueError(Message(text, code="unknown_encoding")) from None
        return encoding

    @field_validator("names", mode="before")
    @classmethod
    def _parse_names(cls, value: object) -> object:
        """Accept an iterable, or one string as on a command line: `a,b,c`."""
        if not isinstance(value, Iterable):
            return value
        names = [value] if isinstance(value, str) else list(map(str, value))
        if len(names) == 1:
            names = [name.strip() for name in names[0].split(",")]
        if len(set(names)) < len(names) or not all(map(str.strip, names)):
            text = t"A name is empty or repeated. Give each column a unique name."
            raise ValueError(Message(text, code="invalid_column_names"))
        return tuple(names)

    @field_validator("types")
    @classmethod
    def _normalize_types(cls, types: Any) -> object:
        if isinstance(types, Mapping):
            return {str(name): to_type_spec(dtype) for name, dtype in types.items()}
        if types is None:
            return None
        type_spec = to_type_spec(types)
        if not isinstance(type_spec, str):
            text = t"This type must be set by column, as in {{'price': ...}}."
            raise ValueError(Message(text, code="type_requires_column"))
        return type_spec

    @field_validator("missing", mode="before")
    @classmethod
    def _normalize_null_tokens(cls, value: object) -> object:
        if isinstance(value, Mapping):
            return {str(name): cls._normalize_null_tokens(tokens) for name, tokens in value.items()}
        tokens = value if isinstance(value, list | tuple | set | frozenset) else [value]
        return tuple("null" if token is None else str(token) for token in tokens)

    @field_validator("optional", mode="before")
    @classmethod
    def _wrap_single_name(cls, names: object) -> object:
        return (names,) if isinstance(names, str) else names

    @field_validator("aliases", mode="before")
    @classmethod
    def _normalize_aliases(cls, aliases: object) -> object:
        if not isinstance(aliases, Mapping):
            return aliases
        return {str(name): cls._wrap_single_name(others) for name, others in aliases.items()}

    @field_validator("date_format")
    @classmethod
    def _normalize_date_formats(cls, value: DateFormats | dict[str, DateFormats] | None) -> object:
        if isinstance(value, dict):
            return {name: _normalize_format_list(formats) for name, formats in value.items()}
        return _normalize_format_list(value) if value else None

    @model_validator(mode="after")
    def _validate_combinations(self) -> ReadOptions:
        if self.thousands and self.thousands not in set("".join(THOUSANDS_SEPARATORS.values())):
            text = t"{Option('thousands')} must be a comma, point, space, apostrophe or empty."
            raise ValueError(Message(text, code="invalid_thousands_separator"))
        for first, second in _DISTINCT_OPTIONS:
            character = getattr(self, first)
            if character and character == getattr(self, second):
                text = t"{Option(first)} and {Option(second)} cannot both be {character!r}."
                raise ValueError(Message(text, code="conflicting_options"))
        if self.widths and self.separator:
            text = t"{Option('widths')} and {Option('separator')} are mutually exclusive. Set one."
            raise ValueError(Message(text, code="conflicting_options"))
        if self.header is False and self.header_rows:
            text = (
                t"{Option('header_rows')} conflicts with {Option('header', False)}. "
                t"Use {Option('skip')} for lines above the data."
            )
            raise ValueError(Message(text, code="conflicting_options"))
        return self

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @property
    def is_aligned(self) -> bool:
        """Whether whitespace-separated or fixed-width text is requested."""
        return bool(self.widths) or self.separator == "whitespace"

    @property
    def decimal_separator(self) -> str | None:
        """The value of `decimal`, or else the separator that `thousands` implies."""
        return self.decimal or OTHER_DECIMAL_SEPARATOR.get(self.thousands or "")

    def resolve_by_column(
        self, option: str, columns: Collection[str], strict: bool
    ) -> dict[str, Any]:
        """Return the value of `option` for each of `columns` to which it applies.

        If `strict`, raise UsageError when the option names a column that is not in `columns`.
        """
        setting = getattr(self, option)
        if not isinstance(setting, dict):
            return dict.fromkeys(columns, setting) if setting else {}
        values = {}
        for name, value in setting.items():
            if (column := find_column(name, columns)) is not None:
                values[column] = value
            elif strict:
                raise UsageError(
                    t"{Option(option)} names {name!r}, but there is no such column. "
                    t"{suggest_choices(name, columns)}",
                    code="unknown_column",
                    column=name,
                )
        return values


def _normalize_format_list(date_formats: DateFormats) -> DateFormats:
    """Validate `date_formats`, and return a list of one format as that format."""
    if isinstance(date_formats, str):
        return validate_date_format(date_formats)
    for date_format in date_formats:
        validate_date_format(date_format)
    if len({has_day(date_format) for date_format in date_formats}) != 1:
        text = t"A list of formats must hold only dates and datetimes, or only times."
        raise ValueError(Message(text, code="conflicting_date_formats"))
    for first, second in combinations(date_formats, 2):
        if first != second and re.sub("%[dm]", "%", first) == re.sub("%[dm]", "%", second):
            text = t"{first!r} and {second!r} both fit a date such as 3 April. Keep one."
            raise ValueError(Message(text, code="conflicting_date_formats"))
    return date_formats[0] if len(date_formats) == 1 else date_formats


for _name, _field in ReadOptions.model_fields.items():
    _field.description = get_description(_name)
