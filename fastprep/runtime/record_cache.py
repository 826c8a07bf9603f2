"""For single-record transforms, cache the outputs that depend only on one string column.

Polars has a fixed cost per expression, so a one-hot encoding dominates the time of one record.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field

import polars as pl

from fastprep import ops
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.schema import TableSchema
from fastprep.engine.plan.stages import Stage

_MIN_OUTPUT_COUNT = 3
_MAX_CACHED_VALUE_COUNT = 250_000
_MAX_KEY_LENGTH = 256


@frozen_dataclass
class CategoryCache:
    """The values of `output_names`, by the value of the input `column` that determines them."""

    column: str
    output_names: Sequence[str]
    check_stages: frozenset[int]
    """The indices of the `Note` and `Refuse` stages that depend only on `column`."""
    _outputs: dict[str | None, dict[str, object]] = field(default_factory=dict)

    def get_outputs(self, category: str | None) -> Mapping[str, object] | None:
        return self._outputs.get(category)

    def store_outputs(self, category: str | None, outputs: Mapping[str, object]) -> None:
        """Store the outputs of a record that matched none of `check_stages`, up to the limits."""
        value_count = len(self._outputs) * len(self.output_names)
        if value_count < _MAX_CACHED_VALUE_COUNT and len(category or "") <= _MAX_KEY_LENGTH:
            self._outputs[category] = {name: outputs[name] for name in self.output_names}


def build_category_caches(
    stages: Sequence[Stage], input_schema: pl.Schema, output_schema: TableSchema
) -> list[CategoryCache]:
    """Return a cache for each string column that alone determines several numeric outputs."""
    if any(stage.op.changes_rows for stage in stages):
        return []
    column_sources, check_sources = _trace_sources(stages)
    caches = []
    for column, dtype in input_schema.items():
        if dtype != pl.String:
            continue
        output_names = [
            name
            for name, output_type in output_schema.schema.items()
            if column_sources.get(name) == {column} and output_type.is_numeric()
        ]
        if len(output_names) >= _MIN_OUTPUT_COUNT:
            checks = (index for index, sources in check_sources.items() if sources == {column})
            caches.append(CategoryCache(column, output_names, frozenset(checks)))
    return caches


def _trace_sources(stages: Sequence[Stage]) -> tuple[dict[str, set[str]], dict[int, set[str]]]:
    """Return the input columns that each computed column and `Note` or `Refuse` stage reads."""
    column_sources: dict[str, set[str]] = {}
    check_sources: dict[int, set[str]] = {}

    def get_sources(names: set[str]) -> set[str]:
        return set().union(*(column_sources.get(name, {name}) for name in names))

    for index, stage in enumerate(stages):
        op, columns = stage.op, stage.before.columns
        if isinstance(op, ops.Note | ops.Refuse):
            check_sources[index] = get_sources(op.get_read_columns(columns))
        dependencies = op.get_dependencies(columns)
        dependencies |= {new: {old} for old, new in op.renames.items()}
        column_sources |= {name: get_sources(names) for name, names in dependencies.items()}
    return column_sources, check_sources
