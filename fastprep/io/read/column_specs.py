"""Builds the `ReadPlan`: one `ColumnReadSpec` for each fitted, typed or inferred column."""

from dataclasses import replace

import polars as pl

from fastprep.io.read.conversion import ReadPlan
from fastprep.io.read.fragment import ColumnReadSpec
from fastprep.io.read.schema_inference import SchemaInference
from fastprep.io.read.source_columns import SourceColumns
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.evidence import TypeEvidence
from fastprep.parsing.hints import ColumnHints
from fastprep.parsing.inference import TEXT_FORMAT, ParseConventions, infer_format_for_type


def build_read_plan(inference: SchemaInference) -> ReadPlan:
    """Return the plan for the fitted columns, in fitted order, followed by all others."""
    columns, options = inference.columns, inference.columns.options
    specs = {
        name: _adapt_fitted_spec(columns, name)
        for name in columns.fitted_specs
        if name in columns.unified.types or name not in columns.optional_names
    }
    has_empty_strings = any(fragment.has_empty_strings for fragment in columns.fragments)
    unnamed = {name for fragment in columns.fragments for name in fragment.unnamed_columns}
    for name in columns.unfitted_names:
        if name in inference.inferred_types:
            spec = _build_inferred_spec(inference, name, name in unnamed)
        else:
            spec = _build_typed_spec(columns, name)
        is_json_text = has_empty_strings and spec.trim and spec.column_format.is_text
        if is_json_text or (name in columns.requested_types and not options.trim):
            spec = replace(spec, keep_empty=True)
        specs[name] = spec
    return ReadPlan(specs, options.bad_lines == "reject", options.bad_values == "reject")


def _adapt_fitted_spec(columns: SourceColumns, name: str) -> ColumnReadSpec:
    """Return the fitted spec of column `name`, adjusted to this input's type and options."""
    spec, dtype = columns.fitted_specs[name], columns.unified.types.get(name)
    if dtype is not None and spec.is_passthrough_type(dtype):
        spec = replace(spec, column_format=ColumnFormat(dtype))
    elif dtype is None and spec.column_format.dtype == pl.Null:
        spec = replace(spec, column_format=TEXT_FORMAT)
    if (listed := columns.listed_formats.get(name)) and spec.column_format.dtype.is_temporal():
        formats = tuple(dict.fromkeys([*spec.column_format.formats, *listed.formats]))
        spec = replace(spec, column_format=replace(spec.column_format, formats=formats))
    trim = spec.trim or (dtype is None and columns.options.trim)
    null_tokens = tuple(dict.fromkeys([*spec.null_tokens, *columns.null_tokens.get(name, ())]))
    return replace(spec, trim=trim, null_tokens=null_tokens)


def _build_typed_spec(columns: SourceColumns, name: str) -> ColumnReadSpec:
    """Return the spec of a column whose type does not depend on its values."""
    dtype = columns.unified.types[name]
    column_format = ColumnFormat(pl.String() if dtype is None else dtype)
    if name in columns.requested_types:
        conventions = ParseConventions(
            date_format=columns.date_formats.get(name), pivot_year=columns.options.pivot_year
        )
        column_format = infer_format_for_type(
            TypeEvidence(), columns.requested_types[name], conventions, ColumnHints(name)
        ).column_format
    if listed := columns.listed_formats.get(name):
        has_exact_type = columns.requested_types.get(name, "datetime") != "datetime"
        column_format = replace(listed, dtype=column_format.dtype) if has_exact_type else listed
    return ColumnReadSpec(
        column_format,
        columns.null_tokens.get(name, ()),
        trim=dtype is None and columns.options.trim,
        is_raw=name in columns.raw_names and column_format.dtype == pl.String,
    )


def _build_inferred_spec(inference: SchemaInference, name: str, is_unnamed: bool) -> ColumnReadSpec:
    columns = inference.columns
    inferred, evidence = inference.inferred_types[name], inference.evidence[name]
    column_format = inferred.column_format
    is_requested = name in columns.requested_types
    is_type_fixed = inference.is_sample_complete or name in inference.text_fallback_names
    is_blank = is_unnamed and not (evidence.non_null_count or evidence.null_token_count)
    needs_evidence = inferred.is_provisional or (
        name in inference.mismatched_names and column_format.is_text
    )
    return ColumnReadSpec(
        column_format,
        columns.null_tokens.get(name, ()),
        trim=columns.unified.types[name] is None and columns.options.trim,
        is_type_fixed=is_type_fixed,
        collects_evidence=needs_evidence and not (is_type_fixed or is_blank),
        allows_native_parsing=not evidence.null_token_count,
        reports_tokens=column_format.dtype == pl.String and not (is_requested or is_blank),
        is_blank=is_blank and not is_requested,
        date_format=columns.date_formats.get(name),
    )
