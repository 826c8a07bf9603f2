"""Detects data quality problems in a profile, each with the step that fixes it."""

from fastprep.analysis.profile.findings import entities, missing, repairs, structure, values
from fastprep.analysis.profile.findings.evidence import ProfileEvidence
from fastprep.report.summaries import Finding, Severity

_DETECTORS = (
    values.find_text_to_cast,
    repairs.find_quantities,
    values.find_sentinels,
    repairs.find_repairs,
    values.find_infinities,
    values.find_rare_negatives,
    structure.find_duplicates,
    entities.find_near_duplicates,
    values.find_spelling_variants,
    structure.find_target_problems,
    structure.find_uninformative_columns,
    missing.find_missing_values,
    values.find_outliers,
    structure.find_correlated_columns,
    entities.find_personal_data,
    structure.find_identifiers,
)
_SEVERITY_ORDER: tuple[Severity, ...] = ("high", "medium", "low")


def collect_findings(evidence: ProfileEvidence) -> list[Finding]:
    """Return all findings, by descending severity."""
    if not evidence.profile.rows:
        return []
    findings = [finding for detect in _DETECTORS for finding in detect(evidence)]
    return sorted(findings, key=lambda finding: _SEVERITY_ORDER.index(finding.severity))
