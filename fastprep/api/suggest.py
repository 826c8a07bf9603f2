"""`suggest`: build a recipe from the findings of a table's profile."""

import re
import textwrap
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack, override

from fastprep.analysis.profile.findings.repairs import REPAIR_KINDS
from fastprep.api.profile import compute_profile
from fastprep.api.recipe import Recipe
from fastprep.api.roles import Roles
from fastprep.core.options import validate_options
from fastprep.errors import UsageError, escape_control_characters
from fastprep.io.filesystem.discovery import PathLike, is_file, read_text
from fastprep.io.read import ReadOptions
from fastprep.io.read.notices import filter_resolved_notices
from fastprep.report.formatting import format_count
from fastprep.report.profile import Profile
from fastprep.report.summaries import Finding
from fastprep.runtime.column_hints import ColumnUsage
from fastprep.runtime.keywords import Keywords
from fastprep.runtime.options import split_options
from fastprep.runtime.run import InputSpec, RunContext, RunOutcome, RunPlan, run_plan
from fastprep.serialization.recipe_file import dump_yaml

# Deduplication is first, because later steps can make distinct rows equal. Columns are dropped
# late, so that any commented-out step can be enabled and still find its column.
_FINDING_ORDER = (
    *("duplicates", "repeated_id"),
    *("marker", "infinite", "dependency", "misspelling", "quantity", "irregular_quantity"),
    *("text_as_number", "text_as_date", "spelling", "code", "negative", "near_duplicates"),
    *("missing_target", "missing", "outliers"),
    "personal_data",
    *("mostly_missing", "constant", "correlated"),
    "minority",
)
_LINE_WIDTH = 100


class Suggestion(Recipe):
    """A recipe whose YAML has the evidence for each step, and optional steps as comments.

    A step is optional if its finding has `judgement` set, which means that it needs review.
    """

    def __init__(self, profile: Profile, read: ReadOptions, repair: bool = False) -> None:
        self.profile = profile
        self.findings = sorted(
            (
                replace(finding, judgement=False)
                if repair and finding.kind in REPAIR_KINDS
                else finding
                for finding in profile.findings
                if finding.step is not None
            ),
            key=lambda finding: _FINDING_ORDER.index(finding.kind),
        )
        ids = [
            column.name
            for column in profile.columns
            if column.role == "id" and column.name != profile.target
        ]
        steps = [
            finding.step for finding in self.findings if finding.step and not finding.judgement
        ]
        super().__init__(*steps, target=profile.target, ids=ids, read=read)

    @override
    def to_yaml(self) -> str:
        blocks = [self._format_header()]
        for key, value in self.to_dict().items():
            if key == "ids":
                comment = _format_comment("These columns identify rows, so steps skip them.")
                blocks.append(comment + _format_block(key, value))
            elif key != "steps":
                blocks.append(_format_block(key, value))
        steps = "\n".join(map(_format_step, self.findings))
        steps = steps or _format_comment("Nothing needs cleaning.", "  ")
        text = "\n".join([*blocks, f"steps:\n{steps}"])
        text = re.sub(r" +$", "", text, flags=re.MULTILINE)  # Wrapped lists end in a space.
        return f"{_format_checksum(text)}\n{text}"

    @override
    def save(self, path: PathLike, storage_options: dict[str, Any] | None = None) -> None:
        _validate_replaceable(path, storage_options)
        super().save(path, storage_options)

    __str__ = to_yaml

    def summarize(self) -> str:
        """Return how many steps are enabled, and which are commented out."""
        optional = [finding for finding in self.findings if finding.judgement]
        lines = [f"{format_count(len(self.steps), 'step')} enabled."]
        if optional:
            lines[0] += f" {len(optional)} commented out, as they could change or drop real data:"
            lines += [
                f"  {finding.step.key}: {escape_control_characters(finding.text)}."
                for finding in optional
                if finding.step
            ]
            lines.append("To enable one, remove its # in the recipe.")
        return "\n".join(lines)

    @property
    def has_disabled_repairs(self) -> bool:
        return any(finding.judgement and finding.kind in REPAIR_KINDS for finding in self.findings)

    def _format_header(self) -> str:
        rows = format_count(self.profile.rows, "row")
        columns = format_count(len(self.profile.columns), "column")
        lines = [f"Suggested for {self.profile.source} ({rows}, {columns})."]
        if any(finding.judgement for finding in self.findings):
            lines.append("Optional steps are commented out. To enable one, remove its #.")
        if self.has_disabled_repairs:
            lines.append("To enable all repairs of values, run suggest with its repair option.")
        replaced_tokens = [
            (finding.columns, finding.step.traits.replaced_tokens)
            for finding in self.findings
            if finding.step and not finding.judgement
        ]
        notices = filter_resolved_notices(self.profile.notices, replaced_tokens)
        lines += [f"Notice: {notice}" for notice in notices]
        return "".join(map(_format_comment, lines))


def suggest(
    data: object,
    output: PathLike | None = None,
    *,
    target: str | None = None,
    ids: str | Sequence[str] = (),
    repair: bool = False,
    **options: Unpack[Keywords],
) -> Suggestion:
    """Return a recipe for `data`. It drops no row but exact duplicates in a table with an id.

    `target` and `ids` name the columns that are not features. Print the recipe, or pass `output`,
    for YAML with the evidence and the optional steps. An existing `output` is replaced only if it
    is an unedited suggestion. `repair` enables the steps that correct typos, broken dependencies
    and irregular quantities.

    >>> import polars as pl
    >>> suggest(pl.DataFrame({"kg": ["6.5", "7.5", "8.0"]})).steps[0].key
    'cast'
    """
    run_options, read = split_options(options, caller=suggest)
    roles = validate_options(Roles, {"target": target, "ids": ids}, "suggest")

    def execute(context: RunContext) -> RunOutcome[Suggestion]:
        _validate_replaceable(output, run_options.storage_options)
        suggestion = Suggestion(compute_profile(context.table, roles), read, repair)
        if writer := context.text_writers.get("recipe"):
            writer.write(suggestion.to_yaml())
            # The file can have been edited during the run.
            _validate_replaceable(output, run_options.storage_options)
        return RunOutcome(suggestion)

    return run_plan(
        RunPlan(
            input=InputSpec(data, read, hints=ColumnUsage(ids=roles.ids)),
            options=run_options,
            execute=execute,
            text_outputs={"recipe": output},
        )
    )


def _format_checksum(text: str) -> str:
    checksum = zlib.crc32("\n".join(text.splitlines()).encode())  # Ignores the line ending style.
    return f"# Checksum {checksum:08x}: once this file is edited, `suggest` will not replace it."


def _validate_replaceable(path: PathLike | None, storage_options: dict[str, Any] | None) -> None:
    """Raise unless `path` is absent, empty, or a suggestion whose checksum is still correct."""
    if path is None or path == "-" or not is_file(path, storage_options):
        return
    try:
        first_line, _, body = read_text(path, storage_options).partition("\n")
        if not (first_line or body) or first_line.rstrip() == _format_checksum(body):
            return
    except UsageError:  # The file is not text.
        pass
    raise UsageError(
        t"{path} has been edited, or is not a suggestion, so it was not replaced. "
        t"Choose another output, or delete that file first.",
        code="edited_recipe_exists",
    )


def _format_comment(text: str, indent: str = "") -> str:
    prefix = f"{indent}# "
    lines = textwrap.wrap(
        escape_control_characters(text),
        _LINE_WIDTH,
        initial_indent=prefix,
        subsequent_indent=prefix,
    )
    return "".join(f"{line}\n" for line in lines)


def _format_block(key: str, value: object) -> str:
    # A top-level mapping of scalars is dumped in flow style, after which no key can follow.
    return dump_yaml({key: value, "steps": []}).removesuffix("steps: []\n")


def _format_step(finding: Finding) -> str:
    assert finding.step is not None
    # `splitlines` knows every YAML line break, so no part of a name escapes the comment.
    lines = Recipe(finding.step).to_yaml().splitlines(keepends=True)[1:]
    if finding.judgement:
        lines = [f"  # {line.removeprefix('  ')}" for line in lines]
    return _format_comment(str(finding), "  ") + "".join(lines)
