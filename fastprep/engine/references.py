"""The interface through which a table reaches the reference tables of its `Join` ops."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, Protocol, override

import polars as pl

from fastprep import ops
from fastprep.core.expressions import Schema
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.lineage import Operation, TypeResolver
from fastprep.core.references import ReferenceKey, ReferenceSchema
from fastprep.engine.memory.store import Block


@frozen_dataclass(eq=False)
class PartitionedJoin(Operation):
    """A `Join` whose reference rows are stored in `buckets`, by the hash of their `keys`."""

    needs_all_rows: ClassVar[bool] = True

    keys: Mapping[str, pl.Expr]
    buckets: Sequence[Sequence[Block]]
    output_types: Schema

    @property
    @override
    def expressions(self) -> Sequence[pl.Expr]:
        return list(self.keys.values())

    @property
    @override
    def writes(self) -> Collection[str]:
        return self.output_types.keys()

    @override
    def get_output_types(self, resolve_types: TypeResolver) -> Schema:
        return self.output_types


class References(Protocol):
    def describe(self, reference: ReferenceKey) -> ReferenceSchema:
        """Return the column types of `reference`, verified against all of its rows."""

    def bind_join(self, op: ops.Join, schema: Schema) -> list[ops.Set | PartitionedJoin]:
        """Read the reference of `op`, and return the ops that join it to a table of `schema`."""
