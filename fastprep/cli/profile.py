"""The `fastprep profile` command."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import fastprep as fp
from fastprep.cli.console import Console
from fastprep.cli.documents import Ids, ReportOutput, Samples, Target, print_document
from fastprep.cli.shared import Inputs, command
from fastprep.errors import escape_control_characters
lazy from fastprep.report.summaries import Finding

_MAX_FINDING_COUNT = 10


@command
def profile(
    console: Console,
    inputs: Inputs,
    output: ReportOutput = None,
    target: Target = None,
    ids: Ids = (),
    samples: Samples = True,
    **options: Any,
) -> None:
    """Describe a table, and find what needs cleaning.

    Example: fastprep profile raw.csv --target churned -o profile.html
    """
    result = fp.profile(inputs, output, target=target, ids=ids, samples=samples, **options)
    notices = [console.render_message(notice) for notice in result.notices]
    print_document(console, str(replace(result, notices=notices)), output)
    if output not in (None, "-"):
        console.print_result(_summarize_findings(result.findings))


def _summarize_findings(findings: Sequence[Finding]) -> str:
    lines = [f"{finding.severity}: {finding}" for finding in findings[:_MAX_FINDING_COUNT]]
    if (omitted_count := len(findings) - _MAX_FINDING_COUNT) > 0:
        lines.append(f"The report has {omitted_count:,} more.")
    return "\n".join(map(escape_control_characters, lines)) or "No findings."
