"""Findings that `Repair` and `ParseUnits` fix: typos, broken dependencies and quantities."""

from collections.abc import Iterator, Mapping
from typing import Literal

import polars as pl

from fastprep.analysis.profile.findings.evidence import EXAMPLE_COUNT, ProfileEvidence
from fastprep.analysis.profile.text_checks import TextChecks
from fastprep.report.formatting import format_count, format_names, format_replacement, quote_text
from fastprep.report.summaries import Finding
from fastprep.steps.values._repair_learning import is_determinant_type, learn_repairs_in_memory
lazy from fastprep.steps.values.parse_units import ParseUnits
lazy from fastprep.steps.values.repair import Repair

REPAIR_KINDS = frozenset(["dependency", "misspelling", "irregular_quantity"])
"""The findings whose steps `suggest` enables with `repair=True`."""

_MAX_COLUMN_COUNT = 200


def find_repairs(evidence: ProfileEvidence) -> Iterator[Finding]:
    """Fit `Repair` on the profile's sample, and report what it would change."""
    profile = evidence.profile
    names = [
        name
        for name, checks in evidence.iterate_checks(TextChecks)
        if name not in (profile.target, *evidence.ids) and not checks.is_cast_safe
    ][:_MAX_COLUMN_COUNT]
    if not names or profile.sample is None:
        return
    determinants = [
        column.name
        for column in profile.columns
        if is_determinant_type(column.dtype) and column.name != profile.target
    ][:_MAX_COLUMN_COUNT]
    rows = pl.DataFrame(
        [profile.sample[name].cast(pl.String) for name in dict.fromkeys([*determinants, *names])]
    )
    learned = learn_repairs_in_memory(rows, names)
    violations = {
        name: pl.concat(mappings.values()) for name, mappings in learned["dependencies"].items()
    }
    if examples := _format_examples(evidence, violations):
        first_name = next(iter(examples))
        determinant = format_names([next(iter(learned["dependencies"][first_name]))])
        text = (
            f"Values of {format_names(list(examples))} contradict a column that determines them "
            f"({determinant} determines {format_names([first_name])})"
        )
        yield _build_repair_finding("dependency", text, examples, "dependency")
    if examples := _format_examples(evidence, learned["spellings"]):
        text = f"Rare values of {format_names(list(examples))} look like typos of frequent ones"
        yield _build_repair_finding("misspelling", text, examples, "spelling")


def find_quantities(evidence: ProfileEvidence) -> Iterator[Finding]:
    for name, checks in evidence.iterate_checks(TextChecks):
        if (quantities := checks.quantities) is None or name in evidence.ids:
            continue
        kind, text = "quantity", f"{format_names([name])} holds numbers with a unit"
        if quantities.mixes_percentages:
            text = f"{format_names([name])} has a percent sign on only some numbers"
        if quantities.has_trailing_text:
            text += ", some followed by words that the step discards"
        is_lossy = bool(quantities.invalid_count) or not checks.has_all_values
        if quantities.invalid_count:
            text += f", and {format_count(quantities.invalid_count, 'other value')} to become null"
        needs_review = is_lossy or quantities.may_be_codes
        if not needs_review and (quantities.has_trailing_text or quantities.mixes_percentages):
            kind, needs_review = "irregular_quantity", True
        step = ParseUnits(
            name,
            to=quantities.unit or None,
            errors="null" if is_lossy else "raise",
            trailing_text="ignore" if quantities.has_trailing_text else "error",
        )
        examples = tuple(quote_text(value) for value in quantities.examples)
        yield Finding(kind, "high", (name,), text, step, needs_review, examples)


def _format_examples(
    evidence: ProfileEvidence, mappings: Mapping[str, pl.DataFrame]
) -> dict[str, list[str]]:
    """Return examples by column, without the values that other findings report."""
    examples = {}
    for name, mapping in mappings.items():
        checks = evidence.checks[name]
        assert isinstance(checks, TextChecks)
        reported = {sentinel.value for sentinel in checks.sentinels}
        reported |= {variant.value for variant in checks.spelling_variants}
        pairs = mapping.select("old", "new").unique(maintain_order=True)
        pairs = pairs.filter(~pl.col("old").is_in(list(reported)).fill_null(False))
        if pairs.height:
            examples[name] = [
                format_replacement(old, new) for old, new in pairs.head(EXAMPLE_COUNT).rows()
            ]
    return examples


def _build_repair_finding(
    kind: str,
    text: str,
    examples: Mapping[str, list[str]],
    method: Literal["dependency", "spelling"],
) -> Finding:
    count_per_column = max(EXAMPLE_COUNT // len(examples), 1)
    shown = [example for texts in examples.values() for example in texts[:count_per_column]]
    step = Repair(list(examples), method=method)
    return Finding(kind, "high", tuple(examples), text, step, True, tuple(shown[:EXAMPLE_COUNT]))
