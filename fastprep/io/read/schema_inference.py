"""Infers column types from a sample, and revises them with the evidence of a full scan."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from fastprep.errors import DataError
from fastprep.io.read import normalize
from fastprep.io.read.columns import get_partition_values
from fastprep.io.read.conversion import BatchEvidence
from fastprep.io.read.decimal_separators import (
    DecimalSeparators,
    get_affected_columns,
    has_both_separators,
)
from fastprep.io.read.fragment import ColumnReadSpec, Fragment
from fastprep.io.read.source_columns import SourceColumns
from fastprep.io.source import BatchResult
from fastprep.messages import Message, Option
from fastprep.parsing.inference import (
    TEXT_FORMAT,
    InferredType,
    ParseConventions,
    find_decimal_separator,
    infer_format_for_type,
    infer_type,
)
from fastprep.parsing.matching import TypeEvidence, collect_evidence
from fastprep.parsing.parse import format_as_text
lazy from fastprep.io.read.csv import DelimitedFile

_SAMPLE_ROW_COUNT = 1000
_SAMPLE_FILE_COUNT = 8

# Each notice continues the sentence "Column 'name' ...".
_JSON_STRING = InferredType(
    TEXT_FORMAT,
    notice=Message(
        t"stays text, as its JSON values are strings. Set its {Option('types')} to parse them.",
        code="quoted_in_json",
    ),
)
_NO_COMMON_TYPE = InferredType(
    TEXT_FORMAT,
    notice=Message(
        t"stays text: no other type represents all its values. Set its {Option('types')}.",
        code="no_common_type",
    ),
)


@dataclass
class SchemaInference:
    """The inferred type of each of `columns.inferred_names`, with the evidence for it.

    Construction reads a sample, unless `evidence` is passed from an earlier scan.
    """

    columns: SourceColumns
    evidence: dict[str, TypeEvidence] = field(default_factory=dict)
    mismatched_names: frozenset[str] = frozenset()
    """Columns in which an earlier scan met a value that did not fit the inferred type."""
    text_fallback_names: frozenset[str] = frozenset()
    """Mismatched columns for which the evidence gave no wider type. They are read as text."""
    decimal_separators: DecimalSeparators | None = None
    """None until an option, the fit or the evidence suggests that the files differ."""
    is_sample_complete: bool = field(default=False, init=False)
    """Whether the sample has every row of the input."""

    def __post_init__(self) -> None:
        columns = self.columns
        self._hints = {name: columns.get_hints(name) for name in columns.inferred_names}
        self.decimal_separators = self.decimal_separators or DecimalSeparators.from_options(
            columns.fragments, columns.options, columns.fitted_schema
        )
        if columns.inferred_names and not self.evidence:
            self._collect_sample_evidence()
            if self._detect_mixed_separators(self.evidence):
                self._collect_sample_evidence()
        self.inferred_types = self._infer_types(self.evidence)

    def revise(
        self, results: Sequence[BatchResult[BatchEvidence]], specs: Mapping[str, ColumnReadSpec]
    ) -> SchemaInference | None:
        """Return the inference for a new scan, or None if the scan with `specs` was valid."""
        scan_evidence = self._merge_scan_evidence(results, specs)
        evidence = self.evidence | scan_evidence
        if self._detect_mixed_separators(evidence):
            return SchemaInference(self.columns, decimal_separators=self.decimal_separators)
        inferred_types = self._infer_types(evidence) if scan_evidence else self.inferred_types
        mismatched = {name for result in results for name in result.evidence.mismatched_names}
        changed = {
            name
            for name, inferred in inferred_types.items()
            if inferred.column_format != self.inferred_types[name].column_format
        }
        changed |= {name for name in mismatched if specs[name].is_blank}
        if mismatched or changed:
            return replace(
                self,
                evidence=evidence,
                mismatched_names=self.mismatched_names | mismatched,
                text_fallback_names=self.text_fallback_names | (mismatched - changed),
            )
        self.inferred_types = inferred_types
        self.validate_requested_types()
        return None

    def validate_requested_types(self) -> None:
        """Raise DataError if a column in `types` has an ambiguous format, such as 03/04/2024."""
        for name, inferred in self.inferred_types.items():
            if inferred.is_ambiguous and name in self.columns.requested_types:
                raise DataError(
                    t"Column {name!r} cannot be read as the requested type: {inferred.notice}",
                    inferred.notice.code,
                    column=name,
                )

    def build_conventions(self, evidence: dict[str, TypeEvidence]) -> ParseConventions:
        """Return the number and date conventions that the options and `evidence` imply."""
        columns, options = self.columns, self.columns.options
        separator, types = columns.fragments[0].separator, columns.unified.types
        return ParseConventions(
            options.decimal,
            options.thousands,
            options.date_format if isinstance(options.date_format, str) else None,
            find_decimal_separator(evidence, separator),
            separator,
            frozenset(name for name in columns.raw_names if name and types[name] is None),
            columns.separators,
            has_mixed_decimals=bool(self.decimal_separators and self.decimal_separators.is_mixed),
            pivot_year=options.pivot_year,
        )

    def iter_fragments(self) -> Iterator[tuple[Fragment, dict[str, str], frozenset[str]]]:
        """Yield each fragment, its renames, and its columns with swapped decimal separators."""
        separators, columns = self.decimal_separators, self.columns
        for index, fragment in enumerate(columns.fragments):
            renames, swapped_names = columns.unified.renames[index], frozenset[str]()
            if separators and separators.is_swapped(index):
                affected = get_affected_columns(fragment)
                swapped_names = frozenset(renames.get(name, name) for name in affected)
            yield fragment, renames, swapped_names

    def _detect_mixed_separators(self, evidence: dict[str, TypeEvidence]) -> bool:
        """Return True if this call finds that each file needs its own decimal separator."""
        columns = self.columns
        if self.decimal_separators or columns.fitted_schema or len(columns.fragments) == 1:
            return False
        if len(columns.separators) > 1 or has_both_separators(evidence.values()):
            self.decimal_separators = DecimalSeparators.from_samples(columns.fragments)
        return bool(self.decimal_separators and self.decimal_separators.is_per_file)

    def _collect_sample_evidence(self, as_text: bool = False) -> None:
        """Set `evidence` from the first rows. If `as_text`, the CSV parser converts no column."""
        self.evidence = dict.fromkeys(self.columns.inferred_names, TypeEvidence())
        self.is_sample_complete = not self.columns.may_widen
        row_count = file_count = 0
        partition_values: dict[str, dict[str | None, None]] = {}
        for fragment, renames, swapped_names in self.iter_fragments():
            for key, value in get_partition_values(fragment).items():
                partition_values.setdefault(renames.get(key, key), {})[value] = None
            if not any(renames.get(name, name) in self.evidence for name in fragment.types):
                continue
            if row_count >= _SAMPLE_ROW_COUNT or file_count >= _SAMPLE_FILE_COUNT:
                self.is_sample_complete = False
                continue
            evidence, height, is_complete = self._sample_fragment(fragment, renames, as_text)
            self.is_sample_complete = self.is_sample_complete and is_complete
            row_count += height
            file_count += 1
            for name, column_evidence in evidence.items():
                if name in swapped_names:
                    column_evidence = column_evidence.swap_separators()
                self._add_evidence(name, column_evidence, fragment.name)
        for name in partition_values.keys() & self.evidence:
            values = pl.Series(list(partition_values[name]), dtype=pl.String)
            self._add_evidence(name, self._collect_column_evidence(name, values), None)
        if file_count > 1 and not as_text and any(map(_needs_decimal, self.evidence.values())):
            # A Decimal's scale must hold for every file, and parsed floats do not show theirs.
            self._collect_sample_evidence(as_text=True)

    def _sample_fragment(
        self, fragment: Fragment, renames: dict[str, str], as_text: bool
    ) -> tuple[dict[str, TypeEvidence], int, bool]:
        """Return the evidence of the first rows, their count, and whether they are all rows."""
        columns = self.columns
        parser_evidence: dict[str, TypeEvidence] = {}
        if isinstance(fragment, DelimitedFile):
            parsable = () if as_text else self._get_parsable_columns(fragment, renames)
            frame, is_complete, parser_evidence = fragment.read_typed_sample(
                parsable, cache_result=True
            )
        else:
            frame, is_complete = fragment.read_sample()
        is_trimmed = columns.options.trim and None in fragment.types.values()
        evidence = {}
        for series in frame.get_columns():
            name = renames.get(series.name, series.name)
            if name in self.evidence:
                evidence[name] = parser_evidence.get(series.name) or self._collect_column_evidence(
                    name, series.alias(""), is_trimmed
                )
        return evidence, frame.height, is_complete

    def _get_parsable_columns(self, fragment: Fragment, renames: dict[str, str]) -> set[str]:
        """Return the fragment's columns that the CSV parser may convert in the sample."""
        columns = self.columns
        if columns.date_formats:
            return set()
        names = self.evidence.keys() - columns.requested_types.keys() - columns.null_tokens.keys()
        names = {name for name in names if not self._hints[name].must_stay_distinct}
        return {name for name in fragment.types if renames.get(name, name) in names}

    def _collect_column_evidence(
        self, name: str, values: pl.Series, is_trimmed: bool = False
    ) -> TypeEvidence:
        columns, text = self.columns, format_as_text(values)
        if not is_trimmed:
            text = normalize.trim_strings(text)
        if name in columns.null_tokens:
            text = normalize.replace_with_null(text, columns.null_tokens[name])
        return collect_evidence(
            text,
            is_type_requested=name in columns.requested_types,
            date_format=columns.date_formats.get(name),
        )

    def _add_evidence(self, name: str, evidence: TypeEvidence, file: str | None) -> None:
        if len(self.columns.fragments) > 1:
            evidence = evidence.with_location(file, 0)
        previous = self.evidence[name]
        has_values = previous.non_null_count or previous.null_token_count
        self.evidence[name] = previous + evidence if has_values else evidence

    def _merge_scan_evidence(
        self, results: Sequence[BatchResult[BatchEvidence]], specs: Mapping[str, ColumnReadSpec]
    ) -> dict[str, TypeEvidence]:
        """Merge the batches' evidence. It replaces the sample's if it covers the whole column."""
        merged: dict[str, TypeEvidence] = {}
        discarded_counts = Counter[str | None]()
        for result in results:
            file = result.file if len(self.columns.fragments) > 1 else None
            row_offset = result.rows_before + discarded_counts[file]
            for name, evidence in result.evidence.type_evidence.items():
                initial = TypeEvidence() if specs[name].collects_evidence else self.evidence[name]
                merged[name] = merged.get(name, initial) + evidence.with_location(file, row_offset)
            discarded_counts[file] += result.evidence.discarded_row_count
        return merged

    def _infer_types(self, evidence: dict[str, TypeEvidence]) -> dict[str, InferredType]:
        columns, separators = self.columns, self.decimal_separators
        if not columns.inferred_names:
            return {}
        conventions = self.build_conventions(evidence)
        if (
            separators
            and separators.is_known
            and (separators.is_per_file or conventions.files_differ)
        ):
            # The evidence is normalized to one separator, unlike the text that a step receives.
            conventions = replace(
                conventions,
                observed_decimal=separators.common,
                separators=frozenset(),
                has_mixed_decimals=False,
            )
        string_names = frozenset.intersection(
            *(fragment.string_columns for fragment in columns.fragments)
        )
        return {
            name: self._infer_column_type(name, evidence[name], conventions, name in string_names)
            for name in columns.inferred_names
        }

    def _infer_column_type(
        self, name: str, evidence: TypeEvidence, conventions: ParseConventions, is_string: bool
    ) -> InferredType:
        """Infer one column's type. If `is_string`, it may become temporal but not numeric."""
        columns, hints = self.columns, self._hints[name]
        if date_format := columns.date_formats.get(name):
            conventions = replace(conventions, date_format=date_format)
        if name in columns.requested_types:
            return infer_format_for_type(
                evidence, columns.requested_types[name], conventions, hints
            )
        if name in self.text_fallback_names:
            return _NO_COMMON_TYPE
        inferred = infer_type(evidence, conventions, hints)
        if is_string and not (inferred.column_format.is_text or inferred.column_format.formats):
            return _JSON_STRING
        return inferred


def _needs_decimal(evidence: TypeEvidence) -> bool:
    """Return whether a number has more digits than Float64 or Int64 represents."""
    return any(match.traits & {"fine", "huge"} for match in evidence.matches.values())
