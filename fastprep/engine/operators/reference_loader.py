"""Load the reference table of a `Join`, and choose between a broadcast and a partitioned join.

A reference that fits one task's memory becomes lookup expressions, so the input still streams.
A larger one, or any on a cluster, is hash-partitioned for `join.py`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import polars as pl

from fastprep import ops
from fastprep.core.expressions import Schema, gather_values, lookup_values
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.references import ReferenceKey, ReferenceSchema, cast_key, find_common_key_type
from fastprep.core.shuffle import partition_by_hash
from fastprep.engine.memory.store import Block, PartitionStore, load_blocks
from fastprep.engine.operators.exchange import get_min_bucket_count, transpose_blocks
from fastprep.engine.references import PartitionedJoin
from fastprep.engine.scan import RowLocations, SchemaWidenedError, scan_source
from fastprep.engine.scheduling.runner import Runner, batch_by_size
from fastprep.errors import DataError, FastprepError, UsageError
from fastprep.io.source import Source
from fastprep.messages import Message, Option
from fastprep.names import col, match_column, to_hidden_name
lazy from fastprep.io.read.options import ReadOptions

type ReferenceOpener = Callable[[ReferenceKey, Mapping[str, object] | None], Source]
"""Opens a reference table, in the column formats of a read schema if one is given."""

_REFERENCE_ROW = to_hidden_name("reference row")
_MAX_INLINE_ROW_COUNT = 2000  # Hashing more keys for each single record would dominate its time.


@frozen_dataclass
class _KeyColumn:
    """One pair of key columns, under a common `name` and type."""

    name: str
    reference_name: str
    input_value: pl.Expr
    reference_value: pl.Expr


class ReferenceLoader:
    """Implements `References` for one run."""

    def __init__(self, runner: Runner, open_reference: ReferenceOpener) -> None:
        # The scans of a reference are not passes over the input, so they have their own log.
        self._runner = Runner(
            runner.budget, runner.store, runner.scheduler, plan_splits=runner.plan_splits
        )
        self._open_reference = open_reference
        self._sources: dict[ReferenceKey, Source] = {}

    def describe(self, reference: ReferenceKey) -> ReferenceSchema:
        with _add_reference_context(reference):
            source = self._resolve_source(reference, None)
            return ReferenceSchema(dict(source.schema), source.freeze())

    def bind_join(self, op: ops.Join, schema: Schema) -> list[ops.Set | PartitionedJoin]:
        runner, store = self._runner, self._runner.store
        with _add_reference_context(op.reference):
            source = self._resolve_source(op.reference, op.read_schema)
            keys = list(_iter_key_columns(op, schema, source.schema))
            values = {
                output: col(match_column(name, source.schema)).cast(op.types[output])
                for output, name in op.columns.items()
            }
            store_rows = partial(_store_reference_rows, store, keys, values)
            blocks = [block for _, block in scan_source(runner, source, RowLocations(), store_rows)]
            source.check_unchanged()
            bucket_count = get_min_bucket_count(runner, blocks)
            if bucket_count == 1 and store.shares_memory:
                rows = load_blocks(blocks).rechunk()
                store.discard(blocks)
                _validate_unique_keys(keys, rows)
                return _build_lookup_ops(op, keys, rows)
            buckets = self._partition_blocks(blocks, keys, bucket_count)
        input_keys = {key.name: key.input_value for key in keys}
        return [PartitionedJoin(input_keys, buckets, op.output_types)]

    def _resolve_source(
        self, reference: ReferenceKey, read_schema: Mapping[str, object] | None
    ) -> Source:
        """Open `reference`, and scan it if its types were inferred from a sample."""
        if read_schema is None and reference in self._sources:
            return self._sources[reference]
        source = self._open_reference(reference, read_schema)
        while not source.is_schema_final:
            try:
                for _ in scan_source(self._runner, source, RowLocations(), _discard_rows):
                    pass
                break
            except SchemaWidenedError as error:
                source = error.source
        if read_schema is None:
            self._sources[reference] = source
        return source

    def _partition_blocks(
        self, blocks: list[Block], keys: Sequence[_KeyColumn], bucket_count: int
    ) -> list[list[Block]]:
        runner, store = self._runner, self._runner.store
        split_rows = partial(partition_by_hash, [key.name for key in keys], bucket_count)
        slices = runner.map(
            lambda batch: store.put_slices(split_rows(load_blocks(batch))),
            batch_by_size(blocks, runner.budget.bucket_bytes),
        )
        buckets = transpose_blocks(slices, bucket_count)
        store.discard(blocks)
        for _ in runner.map(
            lambda bucket: _validate_unique_keys(keys, load_blocks(bucket)), filter(None, buckets)
        ):
            pass
        return buckets


@contextmanager
def _add_reference_context(reference: ReferenceKey) -> Iterator[None]:
    try:
        yield
    except FastprepError as error:
        if isinstance(error, DataError):
            error.message = _replace_read_advice(error.message)
        error.add_prefix(f"Reference {reference.name!r}: ")
        raise


def _replace_read_advice(message: Message) -> Message:
    """Remove the sentences that suggest read options, which apply only to the input."""
    for index, part in enumerate(message.parts):
        if isinstance(part, Option) and part.name in ReadOptions.model_fields:
            text = "".join(map(str, message.parts[:index]))
            cause = text.rpartition(". ")[0] or message.rstrip(".")
            advice = "Correct the reference, or read it with other options and bind that frame."
            return Message(f"{cause}. {advice}", message.code, **message.fields)
    return message


def _discard_rows(partition_index: int, rows: pl.DataFrame) -> None:
    pass


def _iter_key_columns(
    op: ops.Join, schema: Schema, reference_schema: Schema
) -> Iterator[_KeyColumn]:
    for index, (column, name) in enumerate(zip(op.keys, op.reference.columns, strict=True)):
        reference_column = match_column(name, reference_schema)
        input_type, reference_type = schema[column], reference_schema[reference_column]
        key_type = find_common_key_type(input_type, reference_type)
        if key_type is None:
            raise UsageError(
                t"Its key {reference_column!r} is {reference_type}, which cannot be compared with "
                t"the input's {column!r}, of type {input_type}. Cast one to the other's type.",
                code="incompatible_key_types",
            )
        yield _KeyColumn(
            f"key {index}",
            reference_column,
            cast_key(col(column), input_type, key_type),
            cast_key(col(reference_column), reference_type, key_type),
        )


def _store_reference_rows(
    store: PartitionStore,
    keys: Sequence[_KeyColumn],
    values: Mapping[str, pl.Expr],
    partition_index: int,
    rows: pl.DataFrame,
) -> Block:
    """Store the keys and `values`. A row with a null key is omitted, as it matches nothing."""
    rows = rows.select(**{key.name: key.reference_value for key in keys}, **values)
    rows = rows.drop_nulls([key.name for key in keys])
    _validate_unique_keys(keys, rows)  # A frequent key would otherwise overflow its bucket.
    return store.put(rows)


def _validate_unique_keys(keys: Sequence[_KeyColumn], rows: pl.DataFrame) -> None:
    key_rows = rows.select(key.name for key in keys)
    if key_rows.n_unique() == rows.height:
        return
    repeated_row = key_rows.filter(key_rows.is_duplicated()).row(0)
    key = ", ".join(
        f"{column.reference_name} = {value!r}"
        for column, value in zip(keys, repeated_row, strict=True)
    )
    raise DataError(
        t"More than one row has the key {key}. Remove the repeats, for example with Dedupe, or "
        t"use more key columns.",
        code="duplicate_reference_key",
    )


def _build_lookup_ops(
    op: ops.Join, keys: Sequence[_KeyColumn], rows: pl.DataFrame
) -> list[ops.Set | PartitionedJoin]:
    if len(keys) == 1:
        input_key, reference_keys = keys[0].input_value, rows[keys[0].name]
    else:
        input_key = pl.struct(key.input_value.alias(key.name) for key in keys)
        reference_keys = rows.select(key.name for key in keys).to_struct()
    row_indices = pl.int_range(rows.height, dtype=pl.UInt32, eager=True)
    row_index = pl.col(_REFERENCE_ROW)
    values = {name: gather_values(rows[name], row_index) for name in op.columns}
    return [
        ops.Set(
            {
                _REFERENCE_ROW: lookup_values(
                    input_key, reference_keys, row_indices, max_inline_size=_MAX_INLINE_ROW_COUNT
                )
            }
        ),
        ops.Set({ops.IS_MATCHED: pl.when(row_index.is_not_null()).then(True), **values}),
    ]
