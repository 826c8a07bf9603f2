"""The read specification of each column, as a fitted file stores it."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError, UsageError, format_values, suggest_closest
from fastprep.io.read.fragment import ColumnReadSpec
from fastprep.parsing.column_format import ColumnFormat


@frozen_dataclass
class ReadSchema:
    columns: dict[str, ColumnReadSpec]
    sparse_columns: frozenset[str]
    """Columns that some of the training files lacked."""
    has_header: bool | None
    common_decimal_separator: str | None = None
    """The separator in the column formats, if each training file had its own; otherwise None."""
    layout: dict[str, object] | None = None
    """How whitespace-separated or fixed-width text was split into fields."""

    @classmethod
    def from_names(cls, names: Iterable[str]) -> ReadSchema:
        """Return a schema with only `names`, such as those of an earlier file of the input."""
        return cls(
            dict.fromkeys(names, ColumnReadSpec(ColumnFormat(pl.String()))), frozenset(), None
        )

    @classmethod
    def from_json(cls, data: Any) -> ReadSchema:
        try:
            entries = data["columns"]
            columns = {name: _parse_column_spec(entry) for name, entry in entries.items()}
            sparse = frozenset(name for name, entry in entries.items() if entry.get("sparse"))
            header = bool(data.get("header", True))
            return cls(columns, sparse, header, data.get("common_mark"), data.get("layout"))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(
                t"The fitted file has no valid description of its input columns. "
                t"Fit the recipe again.",
                code="invalid_read_schema",
            ) from error

    def to_json(self) -> dict[str, Any]:
        columns = {}
        for name, spec in self.columns.items():
            optional_fields = {
                "missing": list(spec.null_tokens),
                "trim": spec.trim,
                "raw": spec.is_raw,
                "sparse": name in self.sparse_columns,
                "keep_empty": spec.keep_empty,
            }
            non_defaults = {key: value for key, value in optional_fields.items() if value}
            columns[name] = spec.column_format.to_json() | non_defaults
        data: dict[str, Any] = {"header": self.has_header}
        if self.common_decimal_separator:
            data["common_mark"] = self.common_decimal_separator
        if self.layout is not None:
            data["layout"] = self.layout
        return data | {"columns": columns}


def _parse_column_spec(entry: dict[str, Any]) -> ColumnReadSpec:
    column_format = ColumnFormat.from_json(entry)
    return ColumnReadSpec(
        column_format,
        tuple(map(str, entry.get("missing", ()))),
        bool(entry.get("trim")),
        allows_native_parsing=not (column_format.is_key and column_format.dtype.is_float()),
        keep_empty=bool(entry.get("keep_empty")),
        is_raw=bool(entry.get("raw")),
        is_fitted_on_text=bool(entry.get("trim")),
    )


def build_missing_columns_error(
    names: Sequence[str], input_name: str | None, extra_names: Iterable[str]
) -> DataError:
    """Return the error for absent fitted columns, and suggest a close match in `extra_names`."""
    suggestion = suggest_closest(names[0], extra_names)
    return DataError(
        t"{input_name or 'The input'} lacks the {'column' if len(names) == 1 else 'columns'} "
        t"{format_values(names)}, which the recipe was fitted with. "
        t"{suggestion + ' ' if suggestion else ''}Add what is missing, or fit the recipe again.",
        code="missing_columns",
        columns=list(names),
    )
