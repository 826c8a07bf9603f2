"""Detects identifier and code columns, which a selection by type skips."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from fastprep.core.expressions import Schema
from fastprep.core.identifiers import find_identifier_rule
from fastprep.errors import format_values
from fastprep.messages import Message
from fastprep.stats import Count, StatCoroutine
from fastprep.step.context import Context

IDENTIFIER_REASON = "identifiers or codes"


def find_identifiers(names: Iterable[str], schema: Schema) -> StatCoroutine[list[str]]:
    """Return those of `names` that are identifiers or codes, based on all rows."""
    rules = {name: rule for name in names if (rule := find_identifier_rule(name, schema[name]))}
    request = {
        name: list(map(Count, rule.build_conditions(name, schema[name])))
        for name, rule in rules.items()
        if rule.needs_values(schema[name])
    }
    counts = (yield request) if request else {}
    return [name for name in rules if name not in counts or rules[name].is_satisfied(*counts[name])]


def describe_skipped(reasons: Mapping[str, str], schema: Schema) -> Message:
    """Return the notice for the columns in `reasons`, listed in the order of `schema`."""
    groups: dict[str, list[str]] = {reason: [] for reason in reasons.values()}
    for name in filter(reasons.__contains__, schema):
        groups[reasons[name]].append(name)
    columns = "; ".join(
        f"{format_values(names, 20)} ({reason})" for reason, names in groups.items()
    )
    return Message(
        t"Skipped {columns}. To include a column, name it in `columns`.", code="columns_skipped"
    )


def exclude_identifiers(context: Context, named_columns: Collection[str]) -> Context:
    """Exclude the identifiers that name and type prove, and list those that need their values."""
    schema = context.schema
    implicit_columns = tuple(name for name in context.columns if name not in named_columns)
    rules = {
        name: rule
        for name in (*implicit_columns, *context.numeric_text_candidates)
        if name not in named_columns and (rule := find_identifier_rule(name, schema[name]))
    }
    matched = [name for name in implicit_columns if name in rules]
    candidates = tuple(name for name in matched if rules[name].needs_values(schema[name]))
    identifiers = tuple(name for name in matched if name not in candidates)
    return replace(
        context.exclude_columns(identifiers),
        numeric_text_candidates=tuple(
            name for name in context.numeric_text_candidates if name not in rules
        ),
        implicit_columns=implicit_columns,
        identifiers=identifiers,
        identifier_candidates=candidates,
    )
