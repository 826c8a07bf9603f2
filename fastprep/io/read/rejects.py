"""Reads a rejects table as input: without its metadata columns, and in its source's formats."""

import json
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fastprep.core.options import validate_options
from fastprep.errors import DataError, UsageError, format_values
from fastprep.io.read.fragment import Fragment, RawBatch
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema
from fastprep.io.rejects_format import (
    IS_PARTIAL,
    READ_OPTIONS,
    escape_name,
    get_input_renames,
    is_rejects_table,
)
from fastprep.io.source import LINE, RAW
from fastprep.messages import REDACTED, Message
from fastprep.names import col, is_hidden, to_hidden_name

_RAW_TEXT = to_hidden_name("_raw")
_UNCORRECTED_LINE = Message(
    t"The row was rejected as a bad line and still has no values. Enter the values of '_raw' in "
    t"their columns.",
    code="uncorrected_bad_line",
)
_PARTIAL_ROW = Message(
    t"Explode or Unpivot made several rows of this one, and only one was rejected, so cleaning it "
    t"again would repeat the others. Remove the others from this row or from the earlier output, "
    t"and then set {IS_PARTIAL!r} to false.",
    code="partial_reject",
)
_REDACTED_ROW = Message(
    t"The row has the placeholder {REDACTED!r} for a masked value. Restore the value from the "
    t"input, at the row number '_row'.",
    code="redacted_reject",
)


def prepare_rejects_inputs(
    fragments: Sequence[Fragment], options: ReadOptions, fitted_schema: ReadSchema | None
) -> ReadOptions:
    """Hide the metadata columns of each rejects table, and return the options to read with."""
    rejects_fragments = [
        fragment for fragment in fragments if _has_metadata(fragment, fitted_schema)
    ]
    for fragment in rejects_fragments:
        fragment.renames = get_input_renames(fragment.types)
        input_name = fragment.name or "The input"
        columns = format_values(
            (old for old, new in fragment.renames.items() if is_hidden(new)), 10
        )
        notice = t"{input_name} is a rejects table, so it is read without its columns {columns}."
        fragment.notices = [*fragment.notices, Message(notice, code="rejects_columns_dropped")]
    # Options apply to every fragment, so stored ones are used only if all fragments agree.
    stored = {_read_stored_options(fragment) for fragment in rejects_fragments}
    if len(rejects_fragments) < len(fragments) or len(stored) != 1 or not (text := stored.pop()):
        return options
    return _merge_options(text, options, fragments[0])


def flag_uncorrected_lines(raw: RawBatch) -> RawBatch:
    """Report each row of a rejects table that cannot be cleaned again as it is."""
    frame = raw.frame
    if frame is None or to_hidden_name("_reason") not in frame.columns:
        return raw
    if (marker := to_hidden_name(IS_PARTIAL)) in frame.columns:
        is_partial = frame[marker].cast(pl.String).str.to_lowercase().is_in(["true", "1"])
        raw = _add_fatal_problem(raw, is_partial, _PARTIAL_ROW)
    for series in frame:
        if series.dtype == pl.String and not is_hidden(series.name):
            raw = _add_fatal_problem(raw, series.alias("") == REDACTED, _REDACTED_ROW)
    return _flag_empty_rows(raw, frame) if _RAW_TEXT in frame.columns else raw


def _add_fatal_problem(raw: RawBatch, mask: pl.Series, message: Message) -> RawBatch:
    if not mask.any():
        return raw
    problems = pl.select(pl.when(mask).then(pl.lit(str(message)))).to_series()
    if raw.fatal_problems is not None:
        problems = raw.fatal_problems.fill_null(problems)
    return replace(raw, fatal_problems=problems, messages=[*raw.messages, message])


def _flag_empty_rows(raw: RawBatch, frame: pl.DataFrame) -> RawBatch:
    """Report as a bad line each row that has `_raw` and no values."""
    null_tests = [col(name).is_null() for name in frame.columns if not is_hidden(name)]
    is_uncorrected = pl.all_horizontal(pl.col(_RAW_TEXT).is_not_null(), *null_tests)
    flagged = frame.select(
        problem=pl.when(is_uncorrected).then(pl.lit(str(_UNCORRECTED_LINE))),
        text=pl.when(is_uncorrected).then(pl.col(_RAW_TEXT).cast(pl.String)),
    )
    problems = flagged["problem"]
    if problems.null_count() == frame.height:
        return raw

    def locate_rows() -> pl.DataFrame:
        original = flagged["text"].alias(RAW)
        if raw.locate_rows is None:
            return original.to_frame().with_columns(pl.lit(None, pl.Int64).alias(LINE))
        locations = raw.locate_rows()
        return locations.with_columns(original.fill_null(locations[RAW]))

    merged = problems if raw.problems is None else raw.problems.fill_null(problems)
    messages = [*raw.messages, _UNCORRECTED_LINE]
    return replace(raw, problems=merged, locate_rows=locate_rows, messages=messages)


def _has_metadata(fragment: Fragment, fitted_schema: ReadSchema | None) -> bool:
    # A format version 1 fitted file treats a rejects table's metadata as ordinary input columns.
    is_fitted_input = fitted_schema is not None and is_rejects_table(fitted_schema.columns)
    return is_rejects_table(fragment.types) and (
        not is_fitted_input or escape_name("_reason") in fragment.types
    )


def _read_stored_options(fragment: Fragment) -> str | None:
    if READ_OPTIONS not in fragment.types:
        return None
    sample = fragment.read_sample()[0]
    if READ_OPTIONS not in sample.columns:
        return None
    values = sample[READ_OPTIONS].drop_nulls()
    return str(values[0]) if len(values) else None


def _merge_options(text: str, options: ReadOptions, fragment: Fragment) -> ReadOptions:
    """Use the stored options in `text` as defaults for those that the caller did not set."""
    try:
        stored = validate_options(ReadOptions, json.loads(text), "read")
    except (ValueError, TypeError, UsageError) as error:
        input_name = fragment.name or "The input"
        raise DataError(
            t"{input_name} has an invalid {READ_OPTIONS!r} column. Restore or delete it.",
            code="invalid_rejects_options",
        ) from error
    updates: dict[str, object] = {"decimal": options.decimal_separator or stored.decimal}
    if isinstance(stored.date_format, dict) and isinstance(options.date_format, dict | None):
        formats = {
            name: date_format
            for name, date_format in stored.date_format.items()
            if escape_name(name) in fragment.types
        }
        updates["date_format"] = formats | (options.date_format or {}) or None
    if isinstance(stored.types, dict) and isinstance(options.types, dict | None):
        types = {
            name: spec for name, spec in stored.types.items() if escape_name(name) in fragment.types
        }
        updates["types"] = types | (options.types or {})
    return options.model_copy(update=updates)
