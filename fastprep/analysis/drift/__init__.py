"""Drift detection: compares a new batch with the data that a recipe was fitted on."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, override

from fastprep.core.expressions import Schema
from fastprep.engine.operators.sample import SampledTable, SourceSample
from fastprep.errors import DataError, emit_notices, format_values
from fastprep.messages import Message, Option
from fastprep.runtime.fit import FittedStep
from fastprep.runtime.private_columns import Lineage
lazy from fastprep.analysis.drift.reference import build_reference


class DriftReference(Mapping[str, Any]):
    """The summaries of the training data, computed on first access.

    The object holds a sample of the rows, but a copy, pickle or saved file has only the summaries.
    """

    def __init__(
        self,
        table: SampledTable,
        names: Collection[str],
        ids: tuple[str, ...],
        lineage: Lineage,
        fitted_steps: Sequence[FittedStep],
    ) -> None:
        self._arguments: tuple[SourceSample, Schema, tuple[str, ...], Lineage, Sequence[FittedStep]]
        self._unsampled_names: list[str] = []
        try:
            sample = table.get_sample(names)
        except DataError as error:
            if error.code != "input_changed":
                raise
            self._unsampled_names = table.find_unsampled_columns(names)
            sample = table.get_sample([name for name in names if name not in self._unsampled_names])
            emit_notices([_build_unsampled_notice(self._unsampled_names)])
        schema = {name: table.source.schema[name] for name in sample.rows.columns}
        self._arguments = sample, schema, ids, lineage, fitted_steps

    @cached_property
    def _summaries(self) -> dict[str, Any]:
        unsampled = {"unsampled": self._unsampled_names} if self._unsampled_names else {}
        return build_reference(*self._arguments) | unsampled

    @override
    def __getitem__(self, key: str) -> Any:
        return self._summaries[key]

    @override
    def __iter__(self) -> Iterator[str]:
        return iter(self._summaries)

    @override
    def __len__(self) -> int:
        return len(self._summaries)

    @override
    def __reduce__(self) -> tuple[object, ...]:
        return dict, (self._summaries,)


def _build_unsampled_notice(names: list[str]) -> Message:
    return Message(
        t"The input has changed since the run, which copied {format_values(names)} without "
        t"reading them, so `check` will skip those columns. Use result.fitted before changing "
        t"the input, or set {Option('save_fitted')}.",
        code="columns_not_sampled",
    )
