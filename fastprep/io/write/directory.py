"""Write a table as a directory of part files, flat or Hive-partitioned by key columns.

A task writes one part file for each key value that has enough rows in its partition. It spills
the remaining rows to hash buckets, which are merged across partitions at the end.
"""

import io
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import override

import polars as pl

from fastprep.core.frames import gather_frame, get_frame_size
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.parallel import ThreadPool, get_thread_count
from fastprep.core.polars_compat import collect_in_memory
from fastprep.core.shuffle import ByteRange, partition_by_hash, write_buckets
from fastprep.errors import DataError, UsageError
from fastprep.io.filesystem import dataset_paths
from fastprep.io.write.commit.destination import DirectoryDestination, StagingArea
from fastprep.io.write.formats.base import FileFormat, cast_to_schema
from fastprep.io.write.formats.text_values import from_text, to_text
from fastprep.io.write.writers import EncodedPartition, Schema, TableWriter
from fastprep.messages import Option
from fastprep.names import col, match_column, to_hidden_name

MIN_PART_BYTES = 2 << 20
"""The in-memory size below which a key's rows are merged with those of other partitions."""
MERGE_BATCH_BYTES = 32 << 20
_BUCKET_COUNT = 64
_MAX_MERGE_THREADS = 8
_MAX_NAME_BYTES = 255
_STRING_TYPES = (pl.String, pl.Categorical, pl.Enum)
_PARTITION_INDEX, _ROW_INDEX, _RUN_INDEX, _PATH = (
    to_hidden_name("partition"),
    to_hidden_name("part row"),
    to_hidden_name("run"),
    to_hidden_name("path"),
)

type KeyValues = tuple[str | None, ...]


@frozen_dataclass
class StoredPart:
    values: KeyValues
    index: int
    """The index of the partition that its first row came from."""
    staged_name: str


@dataclass
class StagedPartition:
    """The part files and spilled buckets of one partition."""

    parts: list[StoredPart] = field(default_factory=list)
    spill_file: str = ""
    buckets: dict[int, tuple[ByteRange, int]] = field(default_factory=dict)
    """By bucket index, its byte range in `spill_file` and its size in memory."""


@frozen_dataclass
class PartEncoder:
    staging_area: StagingArea
    format: FileFormat
    schema: pl.Schema
    keys: tuple[str, ...]

    @cached_property
    def file_schema(self) -> pl.Schema:
        """The columns of a part file. As in Hive, key columns are in the directory names."""
        return pl.Schema(
            {name: dtype for name, dtype in self.schema.items() if name not in self.keys}
        )

    @property
    def string_key_names(self) -> list[str]:
        """The hidden names of the key columns after conversion to strings."""
        return [to_hidden_name(f"key {index}") for index in range(len(self.keys))]

    def __call__(self, index: int, rows: pl.DataFrame) -> StagedPartition:
        staged = StagedPartition()
        if rows.is_empty():
            return staged
        rows = cast_to_schema(rows, self.schema)
        min_row_count = rows.height * MIN_PART_BYTES / max(get_frame_size(rows), 1)
        if self.keys:
            rows = rows.with_columns_seq(to_text(col(key), self.schema[key]) for key in self.keys)
            rows = rows.rename(dict(zip(self.keys, self.string_key_names, strict=True)))
            large_groups, small = self._split_large_groups(rows, min_row_count)
        elif rows.height >= min_row_count:
            large_groups, small = self.group_by_keys(rows), rows.clear()
        else:
            large_groups, small = iter(()), rows
        staged.parts = [self.write_part(values, index, group) for values, group in large_groups]
        if small.height:
            self._spill_rows(
                small.with_columns(pl.lit(index, pl.Int64).alias(_PARTITION_INDEX)), staged
            )
        return staged

    def _split_large_groups(
        self, rows: pl.DataFrame, min_row_count: float
    ) -> tuple[Iterator[tuple[KeyValues, pl.DataFrame]], pl.DataFrame]:
        """Return the groups of at least `min_row_count` rows, gathered lazily, and other rows."""
        keys = self.string_key_names
        groups = collect_in_memory(
            rows.lazy().select(keys).with_row_index(_ROW_INDEX).group_by(keys).agg(_ROW_INDEX)
        )
        is_large = groups[_ROW_INDEX].list.len() >= min_row_count
        large, columns = groups.filter(is_large), rows.drop(keys)
        large_groups = (
            (values, gather_frame(columns, indices))
            for values, indices in zip(large[keys].rows(), large[_ROW_INDEX], strict=True)
        )
        return large_groups, gather_frame(rows, groups[_ROW_INDEX].filter(~is_large).explode())

    def group_by_keys(self, rows: pl.DataFrame) -> Iterator[tuple[KeyValues, pl.DataFrame]]:
        """Yield each combination of key values with its rows, without the key columns."""
        if self.keys:
            yield from rows.partition_by(
                self.string_key_names, as_dict=True, include_key=False
            ).items()
        elif rows.height:
            yield (), rows

    def write_part(self, values: KeyValues, index: int, rows: pl.DataFrame) -> StoredPart:
        self.build_directory(values)  # Raises for a name that is too long.
        file_schema, buffer = self.file_schema, io.BytesIO()
        self.format.write_file(buffer, file_schema, [self.format.encode(file_schema, rows)])
        return StoredPart(values, index, self.staging_area.put(buffer.getvalue()))

    def build_directory(self, values: KeyValues) -> str:
        names = list(map(dataset_paths.format_hive_directory, self.keys, values, strict=False))
        for key, name in zip(self.keys, names, strict=False):
            if len(name.encode()) > _MAX_NAME_BYTES:
                raise DataError(
                    t"A value of {key!r} is too long for a directory name: {name[:60]!r}... "
                    t"Shorten it, or partition by another column.",
                    code="partition_value_too_long",
                )
        return "".join(name + "/" for name in names)

    def build_path(self, part: StoredPart, generation: str) -> str:
        type_codes = "".join(
            dataset_paths.get_type_code(value, isinstance(self.schema[key], _STRING_TYPES))
            for key, value in zip(self.keys, part.values, strict=True)
        )
        name = dataset_paths.build_part_name(part.index, generation, self.format.suffix, type_codes)
        return self.build_directory(part.values) + name

    def _spill_rows(self, rows: pl.DataFrame, staged: StagedPartition) -> None:
        keys = self.string_key_names
        buckets = partition_by_hash(keys, _BUCKET_COUNT, rows) if keys else [rows]
        file = io.BytesIO()
        for index, byte_range in write_buckets(file, buckets, "lz4").items():
            staged.buckets[index] = byte_range, get_frame_size(buckets[index])
        staged.spill_file = self.staging_area.put(file.getvalue())


class DirectoryWriter(TableWriter):
    destination: DirectoryDestination
    writes_parts = True

    def __init__(
        self, destination: DirectoryDestination, format: FileFormat, keys: Iterable[str]
    ) -> None:
        self.destination, self._format, self._keys = destination, format, tuple(keys)

    @override
    def validate_schema(self, schema: Schema, rows: int | None = None) -> None:
        self.create_encoder(schema)

    @override
    def create_encoder(self, schema: Schema) -> PartEncoder:
        keys = tuple(dict.fromkeys(match_column(key, schema) for key in self._keys))
        encoder = PartEncoder(self.destination.staging_area, self._format, pl.Schema(schema), keys)
        for key in keys:
            dtype = encoder.schema[key]
            if not key or dtype.is_nested() or dtype in (pl.Binary, pl.Object):
                raise UsageError(
                    t"Column {key!r} ({dtype}) can't be used as a directory name. "
                    t"Partition by a named column of strings, numbers or dates.",
                    code="invalid_partition_column",
                )
        if keys and not encoder.file_schema:
            raise UsageError(
                t"{Option('partition_by')} names every column. Leave one for the part files.",
                code="all_columns_partitioned",
            )
        self._format.validate_schema(encoder.file_schema, None)
        return encoder

    @override
    def write(self, schema: Schema, encoded: Iterable[EncodedPartition]) -> None:
        self.written = False
        self._encoder = encoder = self.create_encoder(schema)
        partitions: list[StagedPartition] = list(encoded)
        parts = [part for staged in partitions for part in staged.parts]
        parts += _merge_spilled_rows(encoder, partitions)
        if not parts:
            self._encoder = encoder = PartEncoder(
                encoder.staging_area, self._format, encoder.schema, ()
            )
            parts = [encoder.write_part((), 0, pl.DataFrame(schema=encoder.schema))]
        self._parts = {
            encoder.build_path(part, self.destination.generation): part for part in parts
        }
        self.destination.parts = {path: part.staged_name for path, part in self._parts.items()}
        self.written = True

    @override
    def scan(self) -> pl.LazyFrame:
        encoder, store = self._encoder, self.destination.store
        if not self.destination.parts:
            return pl.LazyFrame(schema=encoder.schema)
        parts = {
            f"{self.destination.location}/{path}": self._parts[path] for path in sorted(self._parts)
        }
        if not encoder.keys:
            return self._format.scan(list(parts), encoder.schema, store, None)

        # Hive readers infer key types and read an empty string as null, so join the keys here.
        key_strings = pl.DataFrame(
            [(path, *part.values) for path, part in parts.items()],
            schema=dict.fromkeys([_PATH, *encoder.string_key_names], pl.String),
            orient="row",
        )
        values = {
            key: from_text(col(string_name), encoder.schema[key]).alias(key)
            for key, string_name in zip(encoder.keys, encoder.string_key_names, strict=True)
        }
        return (
            self._format.scan(list(parts), encoder.file_schema, store, _PATH)
            .join(key_strings.lazy(), on=_PATH, how="left", maintain_order="left")
            .select(values.get(name, col(name)) for name in encoder.schema)
        )


def _merge_spilled_rows(
    encoder: PartEncoder, partitions: list[StagedPartition]
) -> list[StoredPart]:
    """Write part files from the spilled buckets of all partitions."""
    direct_part_indices = defaultdict(list)
    for staged in partitions:
        for part in staged.parts:
            direct_part_indices[part.values].append(part.index)

    def write_group(group: tuple[KeyValues, pl.DataFrame]) -> list[StoredPart]:
        values, rows = group
        runs = _split_runs(rows, direct_part_indices.get(values, []))
        return [
            encoder.write_part(values, run.drop_in_place(_PARTITION_INDEX)[0], run) for run in runs
        ]

    parts: list[StoredPart] = []
    with closing(ThreadPool(min(get_thread_count(), _MAX_MERGE_THREADS))) as pool:
        for rows in _read_buckets(encoder.staging_area, partitions):
            for group_parts in pool.map(write_group, encoder.group_by_keys(rows)):
                parts += group_parts
    return parts


def _split_runs(rows: pl.DataFrame, boundaries: list[int]) -> list[pl.DataFrame]:
    """Split a key's rows at the partition indices of its direct parts, to preserve row order."""
    if not boundaries:
        return [rows]
    run_by_partition = {
        index: bisect(boundaries, index) for index in rows[_PARTITION_INDEX].unique()
    }
    indexed_rows = rows.with_columns(
        col(_PARTITION_INDEX).replace_strict(run_by_partition).alias(_RUN_INDEX)
    )
    return indexed_rows.partition_by(_RUN_INDEX, include_key=False)


def _read_buckets(
    staging_area: StagingArea, partitions: list[StagedPartition]
) -> Iterator[pl.DataFrame]:
    """Yield each bucket's rows in order, in batches of about `MERGE_BATCH_BYTES`."""
    for buckets in _group_buckets(partitions):
        frames: list[pl.DataFrame] = []
        batch_bytes = 0
        for staged in partitions:
            if entries := [staged.buckets[index] for index in buckets if index in staged.buckets]:
                start, end = entries[0][0][0], sum(entries[-1][0])
                data = io.BytesIO(staging_area.get(staged.spill_file, start, end - start))
                frames += (pl.read_ipc_stream(data.read(length)) for (_, length), _ in entries)
                batch_bytes += sum(memory_bytes for _, memory_bytes in entries)
            if frames and (batch_bytes >= MERGE_BATCH_BYTES or staged is partitions[-1]):
                rows, frames, batch_bytes = pl.concat(frames, rechunk=True), [], 0
                yield rows


def _group_buckets(partitions: list[StagedPartition]) -> list[list[int]]:
    """Group adjacent buckets that fit one batch, so that each spill file is read once for all."""
    sizes = Counter[int]()
    for staged in partitions:
        sizes.update({index: size for index, (_, size) in staged.buckets.items()})
    groups: list[list[int]] = []
    group_bytes = 0
    for index, size in sorted(sizes.items()):
        if not groups or group_bytes + size >= MERGE_BATCH_BYTES:
            groups.append([])
            group_bytes = 0
        groups[-1].append(index)
        group_bytes += size
    return groups
