"""Findings about whole rows and columns: duplicates, the target and redundant columns."""

from collections.abc import Iterator

import numpy as np

from fastprep.analysis.profile.findings.evidence import ProfileEvidence, get_names
from fastprep.report.formatting import (
    format_cell,
    format_count,
    format_names,
    format_percent,
    truncate_text,
)
from fastprep.report.summaries import Finding, Severity
lazy from fastprep.steps.columns.drop import Drop
lazy from fastprep.steps.rows.dedupe import Dedupe
lazy from fastprep.steps.rows.drop_missing import DropMissing
lazy from fastprep.steps.training.resample import Resample

_MINORITY_FRACTION = 0.2
_MIN_CORRELATION = 0.9


def find_duplicates(evidence: ProfileEvidence) -> Iterator[Finding]:
    profile = evidence.profile
    unique_row_count = profile.rows - profile.duplicates
    keys = [
        column
        for column in profile.columns
        if column.role == "id" and (column.distinct or 0) >= 0.95 * unique_row_count
    ]
    if count := profile.duplicates:
        text = f"{format_count(count, 'row')} ({format_percent(count / profile.rows)}) "
        text += "repeats an earlier row" if count == 1 else "repeat an earlier row"
        if keys:
            text += f", including the id {format_names([keys[0].name])}"
        else:
            text += ". With no id, equal rows may be separate events"
        severity: Severity = "high" if keys else "medium"
        yield Finding("duplicates", severity, (), text, Dedupe(), judgement=not keys)
    if keys and not any(key.distinct == unique_row_count for key in keys):
        key = max(keys, key=lambda column: column.distinct or 0)
        if not key.missing:
            rows = format_count(unique_row_count - (key.distinct or 0), "row")
            text = f"An id in {format_names([key.name])} repeats in {rows} with other values"
            step = Dedupe(key.name)
            yield Finding("repeated_id", "medium", (key.name,), text, step, judgement=True)


def find_target_problems(evidence: ProfileEvidence) -> Iterator[Finding]:
    name, classes = evidence.profile.target, evidence.profile.classes
    if name is None:
        return
    if missing_count := evidence.profile[name].missing:
        rows = format_count(missing_count, "row")
        text = f"The target {format_names([name])} is missing in {rows}"
        yield Finding("missing_target", "high", (name,), text, DropMissing(name), judgement=True)
    if len(classes) < 2:
        return
    total, smallest = sum(entry.count for entry in classes), classes[-1]
    # The second condition excludes many small classes of equal size.
    if smallest.count < _MINORITY_FRACTION * total and smallest.count < classes[0].count / 2:
        percentage = format_percent(smallest.count / total)
        yield Finding(
            "minority",
            "medium",
            (name,),
            f"The smallest class of {format_names([name])} has {percentage} of the rows",
            Resample(method="over"),
            judgement=True,
            examples=(format_cell(smallest.value),),
        )


def find_uninformative_columns(evidence: ProfileEvidence) -> Iterator[Finding]:
    if names := evidence.mostly_missing_names:
        text = evidence.describe_missing("Mostly missing", names)
        yield Finding("mostly_missing", "medium", names, text, Drop(names), judgement=True)
    if names := evidence.constant_names:
        text = f"{format_names(names)} {'has' if len(names) == 1 else 'each have'} only one value"
        yield Finding("constant", "low", names, text, Drop(names), judgement=True)


def find_correlated_columns(evidence: ProfileEvidence) -> Iterator[Finding]:
    """Group each column greedily with the later columns that are strongly correlated with it."""
    if evidence.profile.rows < 10:
        return
    names, magnitudes = evidence.profile.correlated, np.abs(np.nan_to_num(evidence.correlations))
    dropped_names = {*evidence.mostly_missing_names, *evidence.constant_names}
    candidates = set(get_names(evidence.features)) - dropped_names
    is_ungrouped = np.array([name in candidates for name in names], bool)
    for index, name in enumerate(names):
        if not is_ungrouped[index]:
            continue
        is_ungrouped[index] = False
        matches = np.flatnonzero(is_ungrouped & (magnitudes[index] >= _MIN_CORRELATION))
        if not len(matches):
            continue
        is_ungrouped[matches] = False
        others = tuple(names[other] for other in matches.tolist())
        weakest = evidence.correlations[index, matches[magnitudes[index, matches].argmin()]]
        detail = f"r = {weakest:.2f}" if len(others) == 1 else f"|r| ≥ {abs(weakest):.2f}"
        if not evidence.sentinels.keys().isdisjoint((name, *others)):
            detail += " without sentinel values"
        text = (
            f"{format_names([name])} is strongly correlated with {format_names(others)} ({detail})"
        )
        yield Finding("correlated", "low", (name, *others), text, Drop(others), judgement=True)


def find_identifiers(evidence: ProfileEvidence) -> Iterator[Finding]:
    id_names = get_names(column for column in evidence.profile.columns if column.role == "id")
    declared = {*evidence.ids, evidence.profile.target}
    if names := tuple(name for name in id_names if name not in declared):
        text = f"{format_names(names)} {'looks like an id' if len(names) == 1 else 'look like ids'}"
        remedy = truncate_text(f"Recipe(..., ids={list(names)!r})", 200)
        yield Finding("id", "low", names, f"{text}, which steps should skip", remedy=remedy)
