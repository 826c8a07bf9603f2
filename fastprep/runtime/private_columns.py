"""Column lineage: which values reach a recipe's output, and which it drops or rewrites.

Drift references and reports use it to leave out the values that the output does not disclose.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from fastprep import ops
from fastprep.core.expressions import get_referenced_columns, is_text
from fastprep.core.lineage import Operation
from fastprep.core.schema import TableSchema
from fastprep.engine.plan.rule_groups import find_rule_groups
from fastprep.engine.plan.stages import Stage
from fastprep.names import find_column, is_hidden
from fastprep.step import ColumnStep, Step

type Fate = Literal["kept", "encoded", "rewritten", "dropped"]


@dataclass(eq=False)
class ColumnVersion:
    """A column's values up to the step that replaces them.

    Renaming, filling, casting and rescaling continue a version, as they mask nothing.
    """

    dtype: pl.DataType
    fate: Fate = "kept"
    """`encoded` if a step turned it into features, and `rewritten` if one may have masked it."""
    last_step_index: int | None = None
    """The step that replaced or dropped it."""
    successor: ColumnVersion | None = None
    """The version that overwrote it."""
    is_used: bool = False
    """Whether another column or a filter is computed from it."""
    is_filtered: bool = False
    """Whether a step rejects rows by its values."""
    is_masked: bool = False
    """Whether the step that replaced it is a mask."""
    is_corrected: bool = False
    """Whether the step that replaced it only corrects values."""
    is_secret: bool = False
    """Whether it is masked, or is a source or derivative of masked values that no output has."""
    sources: set[ColumnVersion] = field(default_factory=set, repr=False)
    """The versions that it is computed from."""

    @property
    def is_disclosed(self) -> bool:
        """Whether the output has these values, or corrections of them."""
        if self.is_corrected and self.successor is not None:
            return self.successor.is_disclosed
        return not self.is_private

    @property
    def is_private(self) -> bool:
        return self.fate != "kept"

    def is_removed_after(self, step_index: int) -> bool:
        """Whether a step after `step_index` drops or rewrites these values or their successors."""
        if self.fate in ("dropped", "rewritten") and self.last_step_index != step_index:
            return True
        return self.successor is not None and self.successor.is_removed_after(step_index)


@dataclass
class StepLineage:
    inputs: dict[str, ColumnVersion]
    """Every column before the step."""
    before: TableSchema
    after: TableSchema
    reads: set[ColumnVersion] = field(default_factory=set)
    quotes: set[ColumnVersion] = field(default_factory=set)
    """The columns whose values its reject reasons and notice examples can contain."""
    reason_quotes: set[ColumnVersion] = field(default_factory=set)
    """The columns whose values its reject reasons can contain."""
    outputs: dict[str, ColumnVersion] = field(default_factory=dict)
    """Every column after the step."""

    @property
    def secret_reads(self) -> list[str]:
        return [name for name, version in self.private_reads.items() if version.is_secret]

    @property
    def has_secret_quotes(self) -> bool:
        return any(version.is_secret for version in self.reason_quotes)

    @property
    def private_reads(self) -> dict[str, ColumnVersion]:
        private = {version for version in self.reads if version.is_private}
        return {name: version for name, version in self.inputs.items() if version in private}

    @property
    def has_private_quotes(self) -> bool:
        return any(version.is_private for version in self.quotes)


class Lineage:
    def __init__(
        self, table_schema: TableSchema, steps: Sequence[Step], stages: Sequence[Stage]
    ) -> None:
        """Trace the columns of `table_schema` through `stages`, the ops that `steps` declared."""
        self.sources = {name: ColumnVersion(dtype) for name, dtype in table_schema.schema.items()}
        self.steps: list[StepLineage] = []
        self._current = dict(self.sources)
        self._versions = list(self.sources.values())
        self._hidden_reads: dict[str, set[ColumnVersion]] = {}
        stages_by_step = defaultdict(list)
        for stage in stages:
            stages_by_step[stage.step_index].append(stage)
        for step_index, step in enumerate(steps):
            step_stages = stages_by_step[step_index]
            before = step_stages[0].before if step_stages else table_schema
            table_schema = step_stages[-1].after if step_stages else table_schema
            self.steps.append(StepLineage(dict(self._current), before, table_schema))
            if step.traits.training_only:
                self._trace_training_step(step, before)
            for stage in step_stages:
                self._trace_op(step, stage.op, stage.before, stage.after)
            self.steps[-1].outputs = dict(self._current)
        if any(step.traits.masks_values for step in steps):
            self._flag_secrets()
        for group in find_rule_groups(stages):  # A reject has the reasons of all adjacent rules.
            rule_steps = [self.steps[stages[index].step_index] for index in group]
            quotes = {version for rule_step in rule_steps for version in rule_step.quotes}
            reason_quotes = set().union(*(rule_step.reason_quotes for rule_step in rule_steps))
            for rule_step in rule_steps:
                rule_step.reason_quotes |= reason_quotes
                rule_step.quotes |= quotes

    def locate_end(self, version: ColumnVersion) -> tuple[int, str]:
        """Return the index of the step that ends a private `version`, and its name there."""
        assert version.last_step_index is not None
        inputs = self.steps[version.last_step_index].inputs
        name = next(name for name, other in inputs.items() if other is version)
        return version.last_step_index, name

    @property
    def private_names(self) -> set[str]:
        """The input columns whose values do not reach the output."""
        return {name for name, version in self.sources.items() if version.is_private}

    @property
    def undisclosed_names(self) -> set[str]:
        """The columns of `private_names` that are not merely corrected."""
        return {name for name, version in self.sources.items() if not version.is_disclosed}

    @property
    def secret_names(self) -> list[str]:
        """The input columns whose values no output of the run may hold."""
        return [name for name, version in self.sources.items() if version.is_secret]

    def get_redactions(
        self, is_withheld: Callable[[ColumnVersion], bool], step_index: int, name: str
    ) -> tuple[bool, bool]:
        """Return whether the column `name` is withheld before the step, and whether after it."""
        trace = self.steps[step_index]

        def is_redacted(versions: Mapping[str, ColumnVersion]) -> bool:
            # A step can rename or drop a column that it overwrites.
            candidates = [versions[name]] if name in versions else trace.reads
            return any(map(is_withheld, candidates))

        return is_redacted(trace.inputs), is_redacted(trace.outputs)

    def _flag_secrets(self) -> None:
        """Flag the masked versions, their sources, and then the derivatives of both.

        A disclosed version is never secret, and neither is the result of a mask.
        """
        pending = [version for version in self._versions if version.is_masked]
        while pending:
            version = pending.pop()
            if not (version.is_secret or version.is_disclosed):
                version.is_secret = True
                pending += version.sources
        for version in self._versions:
            if not version.is_disclosed:
                version.is_secret |= any(source.is_secret for source in version.sources)

    def _trace_training_step(self, step: Step, table_schema: TableSchema) -> None:
        """Its ops do not show that it groups rows by the target or by `by`."""
        by = getattr(step, "by", None) or ()
        names = [table_schema.target or "", *([by] if isinstance(by, str) else by)]
        columns = filter(None, (find_column(name, self._current) for name in names))
        self.steps[-1].reads.update(self._current[name] for name in columns)
        if step.traits.resamples:  # Its reasons are literals that can name a class.
            self.steps[-1].quotes.update(self.steps[-1].reads)
            self.steps[-1].reason_quotes.update(self.steps[-1].reads)

    def _trace_op(self, step: Step, op: Operation, before: TableSchema, after: TableSchema) -> None:
        def get_reads(names: Iterable[str]) -> set[ColumnVersion]:
            versions: set[ColumnVersion] = set()
            for name in names:
                versions.update(self._hidden_reads.get(name, ()))
                if name in self._current:
                    versions.add(self._current[name])
            self.steps[-1].reads |= versions
            return versions

        if isinstance(op, ops.Reject | ops.Refuse | ops.Note):
            for version in get_reads(get_referenced_columns([op.when], before.columns)):
                if isinstance(op, ops.Reject):
                    version.is_used = version.is_filtered = True
            text = op.example if isinstance(op, ops.Note) else op.reason
            quoted_names = get_referenced_columns([] if text is None else [text], before.columns)
            quoted = get_reads(quoted_names)
            if isinstance(op, ops.Reject):
                if op.other_row is not None:  # Its hidden columns are scores of the pair of rows.
                    quoted_names = {name for name in quoted_names if not is_hidden(name)}
                self.steps[-1].reason_quotes |= get_reads(quoted_names)
            # A step such as OneHot publishes the values as column names.
            if not (step.learns and step.learns_schema):
                self.steps[-1].quotes |= quoted
        if not isinstance(op, ops.Repeats):  # Its flags and row indices disclose no key value.
            dependencies = op.get_dependencies(before.columns)
            reads = {name: get_reads(inputs) for name, inputs in dependencies.items()}
            for name, versions in reads.items():
                self._trace_write(step, name, after.columns[name], versions)
        if renames := op.renames:
            self._current = {renames.get(name, name): self._current[name] for name in self._current}
        for name in self._current.keys() & op.get_removed_columns(before.columns):
            version = self._current.pop(name)
            self._end_version(version, "encoded" if version in self.steps[-1].reads else "dropped")

    def _trace_write(
        self, step: Step, name: str, dtype: pl.DataType, reads: set[ColumnVersion]
    ) -> None:
        if is_hidden(name):
            self._hidden_reads[name] = reads
            return
        previous = self._current.get(name)
        for version in reads - {previous}:
            version.is_used = True
        if previous is None:
            self._add_version(name, dtype, reads)
        elif (fate := _classify_overwrite(step, previous.dtype, dtype)) == "kept":
            previous.dtype = dtype
            previous.sources |= reads - {previous}
        else:
            self._end_version(previous, fate)
            previous.is_masked = step.traits.masks_values
            previous.is_corrected = step.traits.corrects_values
            sources = set() if previous.is_masked else reads | {previous}
            previous.successor = self._add_version(name, dtype, sources)
            previous.is_used = True

    def _add_version(
        self, name: str, dtype: pl.DataType, sources: set[ColumnVersion]
    ) -> ColumnVersion:
        version = self._current[name] = ColumnVersion(dtype, sources=set(sources))
        self._versions.append(version)
        return version

    def _end_version(self, version: ColumnVersion, fate: Fate) -> None:
        version.fate, version.last_step_index = fate, len(self.steps) - 1


def _classify_overwrite(step: Step, old_dtype: pl.DataType, new_dtype: pl.DataType) -> Fate:
    if step.traits.masks_values:
        return "rewritten"
    if step.traits.preserves_scale:
        return "kept"
    if not isinstance(step, ColumnStep):
        # A formula can also mask an integer or a date, as `ssn % 10000` does.
        return "kept" if old_dtype.is_float() and not is_text(new_dtype) else "rewritten"
    if is_text(old_dtype) and is_text(new_dtype):
        return "rewritten"
    return "encoded" if is_text(old_dtype) or is_text(new_dtype) else "kept"
