"""Detects the decimal separator of each file, for inputs that mix points and commas."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError, format_values
from fastprep.io.read.fragment import Fragment
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema
from fastprep.messages import Message, Option
from fastprep.parsing.evidence import TypeEvidence
from fastprep.parsing.inference import ParseConventions, find_decimal_separator, infer_type
from fastprep.parsing.matching import collect_evidence
from fastprep.parsing.parse import get_unnamed_series
lazy from fastprep.io.read.csv import DelimitedFile


@frozen_dataclass
class DecimalSeparators:
    common: str
    """The separator to which the source's column formats and evidence are normalized."""
    by_fragment: Sequence[str | None]
    """The separator of each fragment, or None if its sample does not determine it."""
    is_explicit: bool = False
    """Whether an option sets it. Typed numbers ignore the option: their text has a point."""

    @classmethod
    def from_options(
        cls, fragments: Sequence[Fragment], options: ReadOptions, fitted_schema: ReadSchema | None
    ) -> Self | None:
        """Return the separators that `options` set, or that a fit on mixed files requires."""
        common = fitted_schema.common_decimal_separator if fitted_schema else None
        if explicit := options.decimal_separator:
            by_fragment = [
                explicit if isinstance(fragment, DelimitedFile) else "." for fragment in fragments
            ]
            return cls(common or explicit, by_fragment, is_explicit=True)
        if not common:
            return None
        separators = cls.from_samples(fragments, common)
        if not separators.is_known:
            file = fragments[separators.by_fragment.index(None)].name
            raise DataError(
                t"The decimal separator of {file} cannot be inferred, and the recipe was fitted "
                t"on files with both. Set {Option('decimal')} to '.' or ','.",
                code="unknown_decimal_separator",
            )
        return separators

    @classmethod
    def from_samples(cls, fragments: Sequence[Fragment], common: str | None = None) -> Self:
        """Detect each separator. A file without one follows files with the same delimiter."""
        samples = [(fragment.separator, *_detect_separator(fragment)) for fragment in fragments]
        by_delimiter: dict[str, set[str]] = {delimiter: set() for delimiter, _, _ in samples}
        for delimiter, observed, _ in samples:
            if observed:
                by_delimiter[delimiter].add(observed)
                common = common or observed
        common = common or "."

        def choose_default(delimiter: str, is_relevant: bool) -> str | None:
            if len(candidates := by_delimiter[delimiter]) == 1:
                return None if is_relevant and candidates == {delimiter} else min(candidates)
            if not is_relevant:
                return common
            return "." if delimiter == "," else None

        by_fragment = [
            observed or choose_default(delimiter, is_relevant)
            for delimiter, observed, is_relevant in samples
        ]
        return cls(common, by_fragment)

    @cached_property
    def is_known(self) -> bool:
        return None not in self.by_fragment

    @property
    def is_mixed(self) -> bool:
        return len({self.common, *self.by_fragment} - {None}) > 1

    @property
    def is_per_file(self) -> bool:
        """Whether the detected separators differ, so that each file is read with its own."""
        return self.is_known and self.is_mixed and not self.is_explicit

    def is_swapped(self, fragment_index: int) -> bool:
        """Return whether a fragment is read with the opposite of the `common` separator."""
        return self.is_known and self.by_fragment[fragment_index] != self.common

    def build_notices(self, fragments: Sequence[Fragment]) -> list[Message]:
        if not self.is_per_file:
            return []
        pairs = zip(fragments, self.by_fragment, strict=True)
        files = [fragment.name for fragment, separator in pairs if separator == ","]
        text = t"Numbers have a decimal comma in {format_values(files, 3)}, and a point elsewhere."
        return [Message(text, code="decimal_separator_per_file")]


def get_affected_columns(fragment: Fragment) -> list[str]:
    """Return the columns that use the fragment's separator. Typed files' strings do not."""
    if isinstance(fragment, DelimitedFile):
        return list(fragment.types)
    return [name for name, dtype in fragment.types.items() if dtype and dtype.is_numeric()]


def has_both_separators(column_evidence: Iterable[TypeEvidence]) -> bool:
    """Return whether some values parse only with a decimal point and some only with a comma."""
    observed = set()
    for evidence in column_evidence:
        point_count, comma_count = evidence.count_matches("."), evidence.count_matches(",")
        if point_count != comma_count:
            observed.add("." if point_count > comma_count else ",")
        needs_both = (
            min(point_count, comma_count) > 0
            and max(point_count, comma_count) < evidence.non_null_count <= point_count + comma_count
        )
        if (
            needs_both
            and evidence.get_matches(".").mismatches != evidence.get_matches(",").mismatches
        ):
            return True
    return len(observed) > 1


def _detect_separator(fragment: Fragment) -> tuple[str | None, bool]:
    """Return the separator in the fragment's sample, and whether one could affect its values."""
    if not isinstance(fragment, DelimitedFile):
        return ("." if get_affected_columns(fragment) else None), False
    frame, is_complete, parser_evidence = fragment.read_typed_sample(
        fragment.types, cache_result=False
    )
    evidence_by_column = {
        name: parser_evidence.get(name) or collect_evidence(values)
        for name, values in get_unnamed_series(frame).items()
    }
    observed = find_decimal_separator(evidence_by_column, fragment.separator)
    conventions = ParseConventions(observed_decimal=observed, separator=fragment.separator)
    is_relevant = not is_complete
    for evidence in evidence_by_column.values():
        fits_both = (
            evidence.count_matches(".") == evidence.count_matches(",") == evidence.non_null_count
        )
        if fits_both and infer_type(evidence, conventions).notice.code == "ambiguous_decimal":
            return None, True
        for separator, match in evidence.matches.items():
            if separator in (".", ",") and (match.variants or "fraction" in match.traits):
                is_relevant = True
    return observed, is_relevant
