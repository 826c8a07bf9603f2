"""Prepares the ops for single records, with each reference table loaded into memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from fastprep import ops
from fastprep.core.mask_key import get_mask_key
from fastprep.core.schema import TableSchema
from fastprep.errors import UsageError
from fastprep.io.read import ReadOptions
from fastprep.messages import Option
from fastprep.runtime.job import Job
from fastprep.runtime.options import RunOptions
from fastprep.runtime.records import RecordTransformer
from fastprep.step import Step, add_step_context

type StepOps = Sequence[tuple[int, ops.Op]]
"""Ops, each after the index of its step."""


def bind_record_ops(
    steps: Sequence[Step],
    build_ops: Callable[[TableSchema], StepOps],
    options: RunOptions,
    table_schema: TableSchema,
) -> StepOps:
    """Return `build_ops(table_schema)`, with each `Join` replaced by lookup expressions."""
    for step_index, step in enumerate(steps):
        if step.traits.multiplies_rows:
            with add_step_context(step_index, step):
                raise UsageError(
                    t"It turns one row into several, so it cannot transform one record. Pass a "
                    t"list of records or a frame.",
                    code="record_multiplies_rows",
                )
    step_ops = build_ops(table_schema)
    if not any(isinstance(op, ops.Join) for _, op in step_ops):
        return step_ops
    bound_ops: list[tuple[int, ops.Op]] = []
    with Job(replace(options, cluster=None)) as job:
        for step_index, op in step_ops:
            if isinstance(op, ops.Join):
                with add_step_context(step_index, steps[step_index]):
                    bound_ops += [(step_index, part) for part in _bind_join(job, op, table_schema)]
            else:
                bound_ops.append((step_index, op))
            table_schema = table_schema.apply_op(op)
    return bound_ops


def _bind_join(job: Job, op: ops.Join, table_schema: TableSchema) -> list[ops.Set]:
    parts = job.references.bind_join(op, table_schema.columns)
    if lookups := [part for part in parts if isinstance(part, ops.Set)]:
        return lookups
    raise UsageError(
        t"The reference {op.reference.name!r} is too large to keep in memory for single records. "
        t"Raise {Option('memory')}, or pass a list of records, which is joined on disk.",
        code="reference_too_large",
    )


class RecordTransformerCache:
    """Reuse the latest transformer while its references are the same Polars DataFrame objects.

    Any other reference, such as a path, can change between calls, so it is read each time.
    """

    def __init__(self) -> None:
        self._entry: tuple[object, dict[str, object], RecordTransformer] | None = None

    def get_or_create(
        self, read: ReadOptions, options: RunOptions, create: Callable[[], RecordTransformer]
    ) -> RecordTransformer:
        references = dict(options.references or {})
        if not all(isinstance(table, pl.DataFrame) for table in references.values()):
            return create()
        # The transformer's ops hold the mask key.
        cache_key = read, _get_identities(references), get_mask_key()
        if (entry := self._entry) is not None and entry[0] == cache_key:
            return entry[2]
        transformer = create()
        self._entry = cache_key, references, transformer  # Keeps the identities in use.
        return transformer


def _get_identities(references: dict[str, object]) -> dict[str, int]:
    return {name: id(table) for name, table in references.items()}
