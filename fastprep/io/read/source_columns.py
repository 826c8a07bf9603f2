"""Resolves the read options against the input's columns, before any row is read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from fastprep.io.read.columns import UnifiedSchema
from fastprep.io.read.date_formats import build_date_column_format, find_date_columns
from fastprep.io.read.fragment import Fragment
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema, build_missing_columns_error
from fastprep.io.rejected_files import RejectedFile
from fastprep.names import find_column
from fastprep.parsing.column_format import ColumnFormat, get_spec_dtype
from fastprep.parsing.dates import has_day
from fastprep.parsing.hints import ColumnHints, HintLookup
from fastprep.parsing.inference import get_temporal_type


@dataclass
class SourceColumns:
    """The columns of all `fragments`, and the options that apply to each column."""

    fragments: Sequence[Fragment]
    options: ReadOptions
    fitted_schema: ReadSchema | None = None
    optional_names: Collection[str] = ()
    """Fitted columns that the input may lack."""
    text_names: Collection[str] = ()
    """Columns to leave as text, because a step parses them."""
    get_hints: HintLookup = ColumnHints
    rejected_files: Sequence[RejectedFile] = ()

    def __post_init__(self) -> None:
        self.fitted_specs = self.fitted_schema.columns if self.fitted_schema else {}
        self.unified = UnifiedSchema(self.fragments, self.fitted_specs, self.options.aliases)
        self.nullable_names = self._add_optional_columns()
        self.may_widen = any(fragment.may_widen for fragment in self.fragments)
        self.separators = frozenset(fragment.separator for fragment in self.fragments)

        names, options = self.unified.types, self.options
        is_strict = not (self.fitted_schema or self.may_widen)
        self.requested_types = options.resolve_by_column("types", names, is_strict)
        self.null_tokens = options.resolve_by_column("missing", names, is_strict)
        self.date_formats = options.resolve_by_column("date_format", names, is_strict)
        self.listed_formats = self._take_format_lists()
        if isinstance(options.date_format, dict):
            implied_types = {
                name: _get_temporal_type_name(date_format)
                for name, date_format in self.date_formats.items()
            }
            self.requested_types = implied_types | self.requested_types
        text_columns = {find_column(name, names) for name in self.text_names}
        self.raw_names = text_columns - self.requested_types.keys() - self.listed_formats.keys()

        self.unfitted_names = [name for name in names if name not in self.fitted_specs]
        self.inferred_names = [name for name in self.unfitted_names if self._needs_inference(name)]

    def validate_fitted_columns(self) -> None:
        """Raise DataError if any fragment lacks a required column of `fitted_schema`."""
        fitted_specs, types = self.fitted_specs, self.unified.types
        if not self.fitted_schema or not types:
            return
        optional = {*self.optional_names, *self.fitted_schema.sparse_columns, *self.nullable_names}
        if absent := [name for name in fitted_specs if name not in types and name not in optional]:
            extra_names = types.keys() - fitted_specs
            raise build_missing_columns_error(absent, self.fragments[0].name, extra_names)
        for name, fragments in self.unified.absent_from.items():
            if name in fitted_specs and name not in optional:
                extra_names = fragments[0].types.keys() - fitted_specs
                raise build_missing_columns_error([name], fragments[0].name, extra_names)

    def _add_optional_columns(self) -> set[str]:
        """Return the columns that are null where absent, and add those that no fragment has."""
        types, names = self.unified.types, set(filter(None, [self.options.source_column]))
        for name in self.options.optional:
            if (column := find_column(name, {**self.fitted_specs, **types})) is None:
                column, types[name] = name, pl.Null()
            names.add(column)
        return names

    def _take_format_lists(self) -> dict[str, ColumnFormat]:
        """Remove the lists from `date_formats`, and return the format of each column with one."""
        lists = {
            name: self.date_formats.pop(name)
            for name, formats in list(self.date_formats.items())
            if isinstance(formats, tuple)
        }
        names: Collection[str] = lists
        if isinstance(self.options.date_format, tuple):
            names = self._select_date_columns(self.options.date_format, lists)
        return {name: build_date_column_format(lists[name]) for name in names}

    def _select_date_columns(
        self, date_formats: Sequence[str], names: Collection[str]
    ) -> list[str]:
        """Return the columns to which a list that names no column applies."""
        dtypes = {name: get_spec_dtype(spec) for name, spec in self.requested_types.items()}
        dtypes |= {name: spec.column_format.dtype for name, spec in self.fitted_specs.items()}
        untyped = [
            name for name in names if name not in dtypes and self.unified.types[name] is None
        ]
        is_date_list = has_day(date_formats[0])
        temporal_types = (pl.Date, pl.Datetime) if is_date_list else (pl.Time,)
        return [
            *(name for name in names if dtypes.get(name) in temporal_types),
            *find_date_columns(date_formats, untyped, self.fragments, self.unified.renames),
        ]

    def _needs_inference(self, name: str) -> bool:
        """Return whether the column's type, or its text format, depends on its values."""
        if name in self.listed_formats:
            return False
        dtype = self.unified.types[name]
        if name not in self.requested_types:
            return dtype is None and name not in self.raw_names
        needs_scale = dtype != pl.Null and self.requested_types[name] == "decimal"
        return dtype in (None, pl.String) or needs_scale


def _get_temporal_type_name(date_format: str) -> str:
    dtype = get_temporal_type([date_format])
    if dtype == pl.Time:
        return "time"
    return "date" if dtype == pl.Date else "datetime"
