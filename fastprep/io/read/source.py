"""The `Source` over files and frames. It is replaced by a wider one if a scan disproves it."""

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

from fastprep.io.read.column_specs import build_read_plan
from fastprep.io.read.columns import get_partition_values
from fastprep.io.read.conversion import BatchEvidence
from fastprep.io.read.fragment import Fragment, RepeatableSplit, Split
from fastprep.io.read.line_notices import build_line_notices, collect_skipped_lines
from fastprep.io.read.notices import build_schema_notices, build_token_notices
from fastprep.io.read.projection import is_read_verbatim, skip_plan_columns, skip_task_columns
from fastprep.io.read.read_schema import ReadSchema
from fastprep.io.read.scan_task import TableScanTask
from fastprep.io.read.schema_inference import SchemaInference
from fastprep.io.skipped_lines import SkippedLines
from fastprep.io.source import BatchResult, SplitPlanner
from fastprep.parsing.inference import ParseConventions


class TableSource:
    """Implements `fastprep.io.source.Source`, which documents the public members.

    If `exact_splits` is True, text is split only at verified row ends, which costs a scan.
    """

    allows_projection = True

    def __init__(self, inference: SchemaInference, exact_splits: bool = False) -> None:
        self._inference, self._exact_splits = inference, exact_splits
        self._columns = columns = inference.columns
        if not columns.may_widen:
            columns.validate_fitted_columns()
        if inference.is_sample_complete:
            inference.validate_requested_types()
        self._plan = build_read_plan(inference)
        self._scan_notices: list[str] = []

        self.fragments = columns.fragments
        self.schema = self._plan.schema
        self.files = [fragment.name for fragment in self.fragments if fragment.name is not None]
        self.is_in_memory = all(fragment.is_in_memory for fragment in self.fragments)
        self.rejects_rows = self._plan.rejects_bad_lines or self._plan.rejects_bad_values
        self.is_schema_final = not columns.may_widen and (
            inference.is_sample_complete or not columns.inferred_names
        )
        self.skipped_lines = SkippedLines()
        self.rejected_files = columns.rejected_files
        self.validated_columns = columns.requested_types.keys() - columns.fitted_specs.keys()
        self.has_row_groups = any(fragment.has_row_groups for fragment in self.fragments)
        self.can_rescan = not self.rejects_rows and all(map(_can_rescan, self.fragments))

    @cached_property
    def verbatim_columns(self) -> frozenset[str]:
        if self._columns.may_widen or any(fragment.renames for fragment in self.fragments):
            return frozenset()
        distinct_types = {id(fragment.types): fragment.types for fragment in self.fragments}
        return frozenset(
            name
            for name, spec in self._plan.columns.items()
            if all(is_read_verbatim(spec, types.get(name)) for types in distinct_types.values())
        )

    def without_projection(self) -> TableSource:
        source = copy.copy(self)
        source.allows_projection = False
        return source

    def is_repeatable(self, task: TableScanTask) -> bool:
        return isinstance(task.split, RepeatableSplit)

    def skip_columns(
        self, tasks: Sequence[TableScanTask], names: Collection[str]
    ) -> list[TableScanTask]:
        return skip_task_columns(tasks, names)

    @cached_property
    def size(self) -> int | None:
        sizes = [fragment.size for fragment in self.fragments]
        return None if None in sizes else sum(filter(None, sizes))

    @property
    def notices(self) -> list[str]:
        return [
            *(file.build_notice() for file in self.rejected_files),
            *build_schema_notices(self._inference, self.schema),
            *self._scan_notices,
        ]

    @property
    def conventions(self) -> ParseConventions:
        conventions = self._inference.build_conventions(self._inference.evidence)
        return replace(conventions, source_column=self._columns.options.source_column)

    def create_scan_tasks(
        self,
        size: int,
        unused_columns: Collection[str] = (),
        plan_splits: SplitPlanner | None = None,
    ) -> Iterator[TableScanTask]:
        base_plan = skip_plan_columns(self._plan, unused_columns)
        plans = {frozenset[str](): base_plan}
        entries = list(self._inference.iter_fragments())
        fragments = (
            fragment.skip_columns(unused_columns) if unused_columns and not renames else fragment
            for fragment, renames, _ in entries
        )
        split_groups = (plan_splits or _plan_splits)(fragments, size, self._exact_splits)
        for (fragment, renames, swapped_names), splits in zip(entries, split_groups, strict=True):
            if swapped_names not in plans:
                plans[swapped_names] = base_plan.swap_separators(swapped_names)
            plan, is_text = plans[swapped_names], None in fragment.types.values()
            partition_values = {
                renames.get(key, key): value
                for key, value in get_partition_values(fragment).items()
            }
            for split in splits:
                yield TableScanTask(split, plan, fragment.name, renames, partition_values, is_text)

    def with_exact_splits(self) -> TableSource:
        source = copy.copy(self)
        source._exact_splits = True
        return source

    def may_change_type(self, column: str | None) -> bool:
        spec = self._plan.columns.get(column or "")
        is_final_text = (
            spec and spec.column_format.is_text and not (spec.collects_evidence or spec.is_blank)
        )
        return not self.is_schema_final and (self._columns.may_widen or not is_final_text)

    def check_unchanged(self) -> None:
        for fragment in self.fragments:
            if fragment.file:
                fragment.file.check_unchanged()

    def resolve_schema(self, batch_results: Sequence[BatchResult]) -> TableSource | None:
        self.check_unchanged()
        results = cast("Sequence[BatchResult[BatchEvidence]]", batch_results)
        if any(result.evidence.is_split_invalid for result in results):
            return TableSource(replace(self._inference), exact_splits=True)
        if any(result.evidence.wider_types for result in results):
            columns = replace(self._columns, fragments=_widen_fragments(self.fragments, results))
            inference = replace(self._inference, columns=columns, evidence={})
            return TableSource(inference, self._exact_splits)
        if self._columns.may_widen:
            self._columns.validate_fitted_columns()
        if revised := self._inference.revise(results, self._plan.columns):
            return TableSource(revised, self._exact_splits)
        self._scan_notices = [
            *build_line_notices(results),
            *build_token_notices(results, self.schema),
        ]
        self.skipped_lines = collect_skipped_lines(self.fragments, results)
        return None

    def freeze(self) -> dict[str, Any]:
        separators = self._inference.decimal_separators
        layouts = (fragment.frozen_layout for fragment in self.fragments)
        return ReadSchema(
            {name: self._plan.columns[name] for name in self.schema},
            frozenset({*self._columns.unified.absent_from, *self._columns.nullable_names}),
            all(fragment.has_header for fragment in self.fragments),
            separators.common if separators and separators.is_per_file else None,
            next(filter(None, layouts), None),
        ).to_json()

    def get_column_origins(self) -> tuple[dict[str, str], set[str], set[str]]:
        """Return a frame's input name by column, its unchanged columns and its retyped columns."""
        specs, unified = self._plan.columns, self._columns.unified
        [renames] = unified.renames
        input_names = {renames.get(name, name): name for name in self.fragments[0].types}
        retyped = {
            name
            for name, spec in specs.items()
            if spec.is_raw or name in self._columns.requested_types
        }
        unchanged = {
            name
            for name, spec in specs.items()
            if spec.column_format.dtype == unified.types.get(name)
            and not (spec.null_tokens or spec.trim)
        }
        return input_names, unchanged - retyped, retyped


def _plan_splits(
    fragments: Iterable[Fragment], size: int, exact: bool
) -> Iterator[Iterable[Split]]:
    return (fragment.iter_splits(size, exact) for fragment in fragments)


def _can_rescan(fragment: Fragment) -> bool:
    # The copy of a pipe has another path, and is deleted when the run ends.
    return fragment.can_rescan and fragment.file is not None and fragment.file.path == fragment.name


def _widen_fragments(
    fragments: Sequence[Fragment], results: Sequence[BatchResult[BatchEvidence]]
) -> list[Fragment]:
    """Return `fragments`, each with the wider types that its batches reported."""
    evidence_by_file: dict[str | None, list[BatchEvidence]] = {}
    for result in results:
        evidence_by_file.setdefault(result.file, []).append(result.evidence)
    widened = []
    for fragment in fragments:
        for evidence in evidence_by_file.get(fragment.name, ()):
            if evidence.wider_types:
                fragment = fragment.with_wider_types(evidence.wider_types)
        widened.append(fragment)
    return widened
