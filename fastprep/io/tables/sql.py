"""Builds the SQL fragments that Delta's merge and the databases' upserts share."""

from collections.abc import Iterable, Sequence


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def join_identifiers(names: Iterable[str]) -> str:
    return ", ".join(map(quote_identifier, names))


def build_not_older_predicate(operands: Sequence[tuple[str, str]]) -> str:
    """Return SQL that is true if a new row's `order_by` values are at least the stored row's.

    `operands` has the new and the stored expression of each column. Null is the lowest value.
    """
    if not operands:
        return "TRUE"
    (new, stored), *remaining = operands
    is_greater = f"{new} > {stored} OR ({stored} IS NULL AND {new} IS NOT NULL)"
    is_equal = f"{new} = {stored} OR ({stored} IS NULL AND {new} IS NULL)"
    return f"({is_greater} OR (({is_equal}) AND {build_not_older_predicate(remaining)}))"
