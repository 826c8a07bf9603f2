"""Builds the reader's notices about files, column types and suspicious text values."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import cast

from fastprep.errors import format_values
from fastprep.io.read.conversion import NULL_LIKE_TOKENS, TOTAL_LABELS, BatchEvidence
from fastprep.io.read.schema_inference import SchemaInference
from fastprep.io.source import BatchResult
from fastprep.messages import Message, Option

_MAX_NOTICE_COUNT = 20
_NULL_TOKENS_KEPT = "null_tokens_kept"


def build_schema_notices(inference: SchemaInference, names: Collection[str]) -> Iterator[str]:
    """Yield the notices about the input's files, and about its columns in `names`."""
    columns = inference.columns
    yield from _truncate_notices(
        notice for fragment in columns.fragments for notice in fragment.notices
    )
    if not columns.fitted_schema:
        if inference.decimal_separators:
            yield from inference.decimal_separators.build_notices(columns.fragments)
    elif extra_names := [name for name in names if name not in columns.fitted_specs]:
        yield Message(
            t"Extra columns pass through, as the recipe was fitted without them: "
            t"{format_values(extra_names)}.",
            code="extra_columns",
        )
    absent_from = columns.unified.absent_from
    yield from _truncate_notices(
        _build_absent_column_notice(name, [fragment.name for fragment in absent_from[name]])
        for name in names
        if name in absent_from
    )
    yield from _truncate_notices(
        Message(t"Column {column!r} {inferred.notice}", inferred.notice.code)
        for column, inferred in inference.inferred_types.items()
        if inferred.notice
    )


def build_token_notices(
    results: Sequence[BatchResult[BatchEvidence]], names: Iterable[str]
) -> Iterator[Message]:
    """Yield notices for the text columns that contain values such as `NA` or `Total`."""
    tokens: dict[str, set[str]] = {}
    for result in results:
        for name, batch_tokens in result.evidence.suspect_tokens.items():
            tokens.setdefault(name, set()).update(batch_tokens)
    tokens = {name: tokens[name] for name in names if name in tokens}
    yield from _build_null_token_notices(
        {name: values.intersection(NULL_LIKE_TOKENS) for name, values in tokens.items()}
    )
    for column, values in tokens.items():
        if labels := sorted(values.intersection(TOTAL_LABELS)):
            yield Message(
                t"Column {column!r} holds {format_values(labels)}. If those are totals rows, "
                t"filter them out: they are read as data.",
                code="total_labels_kept",
            )


def filter_resolved_notices(
    notices: Iterable[str], replacements: Sequence[tuple[Collection[str], Collection[str]]]
) -> Iterator[str]:
    """Yield `notices`, without mention of the null tokens that the recipe's steps replace.

    Each item of `replacements` is a step's column names and the tokens that it replaces.
    """
    for notice in notices:
        if not (isinstance(notice, Message) and notice.code == _NULL_TOKENS_KEPT):
            yield notice
            continue
        remaining = dict(cast("dict[str, set[str]]", notice.fields["tokens_by_column"]))
        for names, replaced_tokens in replacements:
            for name in remaining.keys() & set(names):
                remaining[name] = remaining[name].difference(replaced_tokens)
        yield from _build_null_token_notices(remaining)


def _build_null_token_notices(tokens_by_column: dict[str, set[str]]) -> Iterator[Message]:
    """Yield one notice for all columns, or none if no column has a token."""
    tokens_by_column = {name: tokens for name, tokens in tokens_by_column.items() if tokens}
    if tokens := sorted(set[str]().union(*tokens_by_column.values())):
        yield Message(
            t"{format_values(tokens)} in the text of {format_values(tokens_by_column, 10)} "
            t"{'is' if len(tokens) == 1 else 'are'} kept as text. "
            t"To read a value as null, list it under {Option('missing')}.",
            code=_NULL_TOKENS_KEPT,
            tokens_by_column=tokens_by_column,
        )


def _build_absent_column_notice(column: str, files: list[str | None]) -> Message:
    return Message(
        t"Column {column!r} is absent from {format_values(files, 3)}, and is null in those rows.",
        code="column_absent_from_files",
    )


def _truncate_notices(notices: Iterable[str]) -> list[str]:
    notices = list(notices)
    omitted_count = len(notices) - _MAX_NOTICE_COUNT
    if omitted_count <= 0:
        return notices
    summary = Message(t"Omitted {omitted_count:,} similar notices.", code="notices_omitted")
    return [*notices[:_MAX_NOTICE_COUNT], summary]
