"""Converts a `RawBatch` to the source's columns and types, and validates every value."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import polars as pl

from fastprep.core.dictionary import find_present_values
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.read import normalize
from fastprep.io.read.fragment import ColumnReadSpec, ColumnTypes, LineEvent, RawBatch
from fastprep.io.read.row_problems import InvalidValues, build_problem_batch
from fastprep.io.source import Batch
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.matching import TypeEvidence, collect_evidence
from fastprep.parsing.parse import ParsedColumn, format_as_text, parse_column

# A text column keeps these values, with a notice.
NULL_LIKE_TOKENS = ("NA", "N/A", "#N/A", "NULL", "NaN", "None", "n/a", "?", "-", "null", "nan")
TOTAL_LABELS = ("Total", "TOTAL", "Grand Total", "Subtotal")
_SUSPECT_TOKENS = NULL_LIKE_TOKENS + TOTAL_LABELS


@dataclass
class BatchEvidence:
    """What one scan task reports to `TableSource.resolve_schema`."""

    type_evidence: dict[str, TypeEvidence] = field(default_factory=dict)
    mismatched_names: list[str] = field(default_factory=list)
    """Columns with a value that does not fit the inferred type."""
    suspect_tokens: dict[str, list[str]] = field(default_factory=dict)
    """The null-like tokens and total labels in each text column."""
    line_events: list[LineEvent] = field(default_factory=list)
    is_split_invalid: bool = False
    """Whether the split starts or ends inside a quoted field."""
    wider_types: ColumnTypes | None = None
    discarded_row_count: int = 0
    """Rows dropped because of a mismatch. They count in later batches' row numbers."""


@frozen_dataclass
class ReadPlan:
    """The columns to read, and the handling of invalid lines and values."""

    columns: Mapping[str, ColumnReadSpec]
    rejects_bad_lines: bool = False
    rejects_bad_values: bool = False
    swapped_names: frozenset[str] = frozenset()
    """Columns whose decimal and thousands separators are the reverse of the source's."""

    def swap_separators(self, names: frozenset[str]) -> ReadPlan:
        """Return a plan that reads the columns in `names` with the other decimal separator."""
        columns = {
            name: replace(spec, column_format=spec.column_format.swap_separators())
            if name in names
            else spec
            for name, spec in self.columns.items()
        }
        return replace(self, columns=columns, swapped_names=names)

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema(
            {
                name: spec.column_format.dtype
                for name, spec in self.columns.items()
                if not spec.is_blank
            }
        )


def convert_batch(raw: RawBatch, plan: ReadPlan, is_text: bool = False) -> Batch:
    """Parse and validate the columns of `plan`. `is_text` is whether the file has untyped text.

    The result has no frame if a value does not fit a type that is not yet fixed.
    """
    assert raw.frame is not None
    frame, evidence = raw.frame, BatchEvidence(line_events=raw.line_events)
    inputs = dict(zip(frame.columns, frame.get_columns(), strict=True))
    outputs: dict[str, pl.Series] = {}
    invalid_values = InvalidValues()
    is_unchanged = True
    for name, spec in plan.columns.items():
        if spec.is_unused:
            continue
        if (original := inputs.get(name)) is None:
            original = pl.Series(dtype=spec.column_format.dtype).clear(frame.height)
        if _is_already_parsed(original, spec):
            outputs[name] = original
            continue
        original = original.alias("")  # Series methods treat a name like `^a$` as a pattern.
        keep_empty = spec.keep_empty and (raw.has_empty_strings or not is_text)
        normalized = _normalize_values(original, spec, raw.is_trimmed, keep_empty)
        values, invalid_mask = _parse_values(normalized, spec, is_text)
        if not spec.is_type_fixed and (invalid_mask is not None or spec.collects_evidence):
            type_evidence = _collect_type_evidence(normalized, spec, spec.trim and not keep_empty)
            if name in plan.swapped_names:
                type_evidence = type_evidence.swap_separators()
            evidence.type_evidence[name] = type_evidence
            if invalid_mask is not None:
                evidence.mismatched_names.append(name)
        elif invalid_mask is not None:
            invalid_values.add_column(name, spec, original, normalized, invalid_mask)
        if spec.reports_tokens and values.null_count() < len(values):
            values = values.rechunk()
            if tokens := find_present_values(values, _SUSPECT_TOKENS):
                evidence.suspect_tokens[name] = tokens
        if not spec.is_blank:
            outputs[name] = values
            is_unchanged = is_unchanged and values is original
    if evidence.mismatched_names:
        evidence.discarded_row_count = frame.height
        return Batch(None, raw.line_count, evidence)
    if not is_unchanged or frame.columns != list(outputs):
        frame = pl.DataFrame(outputs) if outputs else pl.DataFrame(height=frame.height)
    has_evidence = evidence.type_evidence or evidence.suspect_tokens or evidence.line_events
    batch = Batch(frame, raw.line_count, evidence if has_evidence else None)
    if raw.problems is None and raw.fatal_problems is None and invalid_values.problems is None:
        return batch
    return build_problem_batch(
        batch, raw, invalid_values, plan.rejects_bad_lines, plan.rejects_bad_values
    )


def _is_already_parsed(values: pl.Series, spec: ColumnReadSpec) -> bool:
    needs_processing = spec.column_format.is_text or spec.null_tokens or spec.collects_evidence
    return not needs_processing and values.dtype == spec.column_format.dtype


def _normalize_values(
    values: pl.Series, spec: ColumnReadSpec, is_trimmed: bool, keep_empty: bool
) -> pl.Series:
    """Convert `values` to text where they must be parsed, trim them and null the null tokens."""
    has_other_type = not spec.is_type_fixed and values.dtype not in (
        spec.column_format.dtype,
        pl.String,
    )
    if has_other_type or (spec.column_format.is_text and values.dtype.is_float()):
        values = format_as_text(values)
    if values.dtype == pl.String:
        if spec.trim and not is_trimmed:
            values = normalize.trim_strings(values, keep_empty=keep_empty)
    elif not isinstance(values.dtype, pl.Categorical | pl.Enum):
        return values
    return (
        normalize.replace_with_null(values.cast(pl.String), spec.null_tokens)
        if spec.null_tokens
        else values
    )


def _parse_values(values: pl.Series, spec: ColumnReadSpec, is_text: bool) -> ParsedColumn:
    """Return the parsed values and the mask of invalid ones, which is None if all are valid."""
    if spec.is_blank:
        return values, _get_non_null_mask(values)
    parsed, invalid_mask = parse_column(values, spec.column_format)
    if (
        spec.is_fitted_on_text
        and not is_text
        and values.dtype == pl.Boolean
        and spec.column_format.is_text
    ):
        invalid_mask = _get_non_null_mask(values)
    if spec.null_tokens and (sentinels := _parse_null_tokens(spec.null_tokens, spec.column_format)):
        parsed = normalize.replace_with_null(parsed, sentinels)
    return parsed, invalid_mask


def _get_non_null_mask(values: pl.Series) -> pl.Series | None:
    return values.is_not_null() if values.null_count() < len(values) else None


def _collect_type_evidence(
    values: pl.Series, spec: ColumnReadSpec, is_trimmed: bool
) -> TypeEvidence:
    text = format_as_text(values) if is_trimmed else normalize.trim_strings(format_as_text(values))
    return collect_evidence(
        text,
        is_type_requested=spec.column_format.parse_mode == "requested",
        date_format=spec.date_format,
    )


@lru_cache(maxsize=256)
def _parse_null_tokens(null_tokens: tuple[str, ...], column_format: ColumnFormat) -> list[object]:
    """Return the numeric values of `null_tokens`, so that `-99` also matches `-99.0`."""
    if not column_format.dtype.is_numeric():
        return []
    numbers, _ = parse_column(pl.Series(null_tokens), ColumnFormat(column_format.dtype, "fitted"))
    return numbers.drop_nulls().to_list()
