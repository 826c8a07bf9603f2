"""Describes invalid lines and values in the `PROBLEM`, `RAW` and `LINE` columns of a batch."""

from dataclasses import dataclass, field, replace
from string.templatelib import Template

import polars as pl

from fastprep.io.read.fragment import ColumnReadSpec, RawBatch
from fastprep.io.rejects_format import get_original_text_name
from fastprep.io.source import LINE, PROBLEM, RAW, Batch
from fastprep.messages import Message, Option
from fastprep.parsing.formatting import to_text

_MAX_VALUE_LENGTH = 80


@dataclass
class InvalidValues:
    """Collects the values of a batch that do not fit their column's fixed type."""

    problems: pl.Series | None = None
    """For each row, the description of its first invalid value, or null."""
    messages: list[Message] = field(default_factory=list)
    """The structured description of each column's first invalid value."""
    original_texts: list[pl.Series] = field(default_factory=list)
    """For each column, its invalid values as they were read, for the rejects table."""

    def add_column(
        self,
        column: str,
        spec: ColumnReadSpec,
        original: pl.Series,
        normalized: pl.Series,
        invalid_mask: pl.Series,
    ) -> None:
        """Record the values of `column` at `invalid_mask`, as read and as trimmed."""
        invalid = normalized.filter(invalid_mask)
        try:
            texts = invalid.cast(pl.String).str.slice(0, _MAX_VALUE_LENGTH)
        except pl.exceptions.PolarsError:
            texts = pl.repeat(f"a {invalid.dtype}", len(invalid), eager=True)
        prefix = Message(t"Column {column!r} holds '")
        cause = _describe_mismatch(spec, invalid.dtype)
        suffix = Message(t"', {Message(cause)}, or list the value under {Option('missing')}.")
        problems = pl.Series(dtype=pl.String).clear(len(normalized))
        problems = problems.scatter(invalid_mask.arg_true(), str(prefix) + texts + str(suffix))
        self.problems = problems if self.problems is None else self.problems.fill_null(problems)
        self.messages += [
            Message(t"{prefix}{str(text)}{suffix}", code="invalid_value")  # The value is no field.
            for text in texts.head(1)
        ]
        original_text = to_text(original.zip_with(invalid_mask, original.clear(1)))
        self.original_texts.append(original_text.alias(get_original_text_name(column)))


def build_problem_batch(
    batch: Batch,
    raw: RawBatch,
    invalid_values: InvalidValues,
    rejects_bad_lines: bool,
    rejects_bad_values: bool,
) -> Batch:
    """Return `batch` with the problem columns. It is fatal unless every problem is rejected."""
    assert batch.frame is not None
    # Each item is a series of problems and the advice that follows them, in order of precedence.
    fatal: list[tuple[pl.Series, Message]] = []
    rejected: list[pl.Series] = []
    if raw.fatal_problems is not None:
        fatal.append((raw.fatal_problems, Message("")))
    for problems, option, is_rejected in [
        (raw.problems, "bad_lines", rejects_bad_lines),
        (invalid_values.problems, "bad_values", rejects_bad_values),
    ]:
        if problems is not None and is_rejected:
            rejected.append(problems)
        elif problems is not None:
            advice = t" To reject such rows and continue, set {Option(option, 'reject')}."
            fatal.append((problems, Message(advice)))
    reported = [problems + str(advice) for problems, advice in fatal] or rejected
    problem = pl.select(pl.coalesce(reported)).to_series()

    frame = batch.frame
    if raw.problems is not None:
        # A bad line's fields can be shifted. Cleaning the rejects must not accept them.
        frame = frame.with_columns(pl.when(raw.problems.is_null()).then(pl.all()).name.keep())
    locations = _locate_problems(raw, problem).get_columns()
    frame = frame.hstack([problem.alias(PROBLEM), *locations, *invalid_values.original_texts])
    if not fatal:
        return replace(batch, frame=frame)
    messages = _build_first_error(fatal, problem, [*raw.messages, *invalid_values.messages])
    return replace(batch, frame=frame, is_fatal=True, messages=messages)


def _build_first_error(
    fatal: list[tuple[pl.Series, Message]], problem: pl.Series, causes: list[Message]
) -> list[Message]:
    """Return the structured form of the first non-null `problem`, as a list of at most one."""
    for row_index in problem.is_not_null().arg_true().head(1):
        for problems, advice in fatal:
            if (text := problems[row_index]) is not None:
                cause = next((cause for cause in causes if text.startswith(cause)), Message(""))
                return [Message(t"{cause}{text.removeprefix(cause)}{advice}", cause.code)]
    return []


def _locate_problems(raw: RawBatch, problem: pl.Series) -> pl.DataFrame:
    """Return the `RAW` and `LINE` columns, null where `problem` is null."""
    assert raw.frame is not None
    if raw.locate_rows:
        locations = raw.locate_rows()
    else:
        row_indices = problem.is_not_null().arg_true()
        rows = raw.frame[row_indices].select(pl.exclude(pl.Binary, pl.Object))
        json_rows = rows.to_struct().struct.json_encode()
        locations = pl.DataFrame({RAW: problem.clear(len(problem)).scatter(row_indices, json_rows)})
        locations = locations.with_columns(pl.lit(None, pl.Int64).alias(LINE))
    return locations.select(pl.when(problem.is_not_null()).then(pl.col(RAW, LINE)))


def _describe_mismatch(spec: ColumnReadSpec, dtype: pl.DataType) -> str | Template:
    """Return the clause that says why a value of `dtype` is invalid, and the first remedy."""
    if spec.is_blank:
        return "but has no name and was empty at the start of the file. Name it in the header"
    if dtype == pl.Boolean and spec.column_format.is_text:
        return "which is a boolean, but was fitted as text. Correct it to the fitted spelling"
    origins = {"requested": "that was requested", "inferred": "of the rest of the column"}
    origin = origins.get(spec.column_format.parse_mode, "that it was fitted with")
    mismatch = f"which does not fit {spec.column_format.describe()}, the type {origin}"
    if spec.column_format.dtype.is_integer() and spec.column_format.parse_mode == "fitted":
        remedy = t"To allow fractions, fit again with its {Option('types')} set to float"
        return t"{mismatch}. {remedy}. Otherwise correct it"
    return f"{mismatch}. Correct it"
