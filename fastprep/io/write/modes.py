"""What `mode` allows a run to do to an existing output directory."""

import json
import os
from collections.abc import Callable, Collection, Iterable
from itertools import accumulate
from typing import Literal, get_args
lazy from hashlib import blake2b

import polars as pl
lazy import pyarrow.parquet as pq

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError, format_values, suggest_choices
from fastprep.io.filesystem import dataset_paths
from fastprep.io.filesystem.files import InputFile, LocalFile, RemoteFile
from fastprep.messages import Option

Mode = Literal["replace", "replace_partitions", "append", "upsert"]
NewColumns = Literal["raise", "add"]

_DIGEST_MODULUS = 2**64
_REPLACE, _REPLACE_PARTITIONS = Option("mode", "replace"), Option("mode", "replace_partitions")


def validate_mode(mode: Mode | None, output: str, is_partitioned_parquet: bool) -> None:
    if mode is not None and mode not in get_args(Mode):
        hint = suggest_choices(str(mode), get_args(Mode))
        raise UsageError(t"{Option('mode')} can't be {mode!r}. {hint}", code="invalid_mode")
    if mode in ("append", "upsert"):
        raise UsageError(
            t"{Option('mode', mode)} needs a transactional table, which {output} is not. "
            t"Set {Option('output_format', 'delta')}, or give a database URI.",
            code="unsupported_mode",
        )
    if mode == "replace_partitions" and not is_partitioned_parquet:
        raise UsageError(
            t"{_REPLACE_PARTITIONS} needs a Parquet directory with {Option('partition_by')}, "
            t"which {output} is not. Partition the output, or set {_REPLACE}.",
            code="unsupported_mode",
        )


@frozen_dataclass
class InputFiles:
    """The path, size and modification time of a run's input files, as digests.

    The output directory stores only the digests' count and sum, in the name of a marker file.
    """

    digest_sums: tuple[int, ...]
    """Prefix sums, with the files in order of modification time."""

    @classmethod
    def from_files(cls, files: Iterable[InputFile]) -> InputFiles:
        digests = (
            int.from_bytes(blake2b(json.dumps(identity).encode(), digest_size=8).digest())
            for identity in sorted(set(map(_identify_file, files)))
        )
        return cls(tuple(accumulate(digests, initial=0)))

    def build_marker(self, generation: str) -> str:
        file_count, digest = len(self.digest_sums) - 1, self.digest_sums[-1] % _DIGEST_MODULUS
        return dataset_paths.build_input_marker(generation, file_count, digest)

    def includes(self, file_count: int, digest: int) -> bool:
        """Return whether the digests of any `file_count` consecutive files sum to `digest`."""
        windows = zip(self.digest_sums, self.digest_sums[file_count:], strict=False)
        return any((end - start) % _DIGEST_MODULUS == digest for start, end in windows)


def _identify_file(file: InputFile) -> tuple[int, str, int]:
    """Return the modification time in nanoseconds, the path and the size of `file`."""
    if isinstance(file, LocalFile):
        return file.version[1], os.path.realpath(file.absolute_path), file.size
    assert isinstance(file, RemoteFile)
    # A listing gives milliseconds, but a request for one object gives only seconds.
    modified_ns = file.modified_ns // 10**9 * 10**9
    return modified_ns, f"{file.store.service}://{file.store.to_key(file.path)}", file.size


def validate_replacement(
    output: str, existing: Collection[str], inputs: InputFiles | None, new_parts: Collection[str]
) -> None:
    """With no `mode`, refuse to delete a partition, or the rows of other input files.

    `existing` and `new_parts` are paths relative to `output`. Before the run `new_parts` is empty.
    """
    remedy = (
        t"Set {_REPLACE} to replace the whole directory, or {_REPLACE_PARTITIONS} to replace "
        t"only the partitions that this run writes."
    )
    records = filter(None, map(dataset_paths.parse_input_marker, existing))
    if inputs is not None and not all(inputs.includes(*record) for record in records):
        raise UsageError(
            t"{output} was written from other input files (by path, size and modification "
            t"time), whose rows this run would delete. {remedy}",
            code="mode_required",
        )
    unwritten_parts = _select_unwritten_parts(existing, new_parts) if new_parts else []
    if partitions := sorted({part.rpartition("/")[0] for part in unwritten_parts} - {""}):
        raise UsageError(
            t"{output} has partitions that this run does not write, and would delete: "
            t"{format_values(partitions)}. {remedy}",
            code="mode_required",
            partition_count=len(partitions),
        )


def select_retained_parts(
    output: str,
    existing: Collection[str],
    new_parts: Collection[str],
    read_metadata: Callable[[str], pq.FileMetaData],
) -> list[str]:
    """Return the existing parts that `replace_partitions` keeps beside `new_parts`."""
    remedy = t"Write to another directory, or set {_REPLACE} to replace the whole directory."
    retained = _select_unwritten_parts(existing, new_parts)
    if not all(part.endswith(".parquet") for part in retained):
        raise UsageError(t"{output} is not a Parquet directory. {remedy}", code="format_mismatch")
    # An empty table is written as one unpartitioned file, which need not be retained.
    retained = [part for part in retained if "/" in part or read_metadata(part).num_rows]
    new_part = next(iter(new_parts))
    if not retained or "/" not in new_part:
        return retained
    new_keys = list(dataset_paths.parse_partition(new_part))
    for part in retained:
        if (existing_keys := list(dataset_paths.parse_partition(part))) != new_keys:
            raise UsageError(
                t"{output} is partitioned by {existing_keys}, but {Option('partition_by')} is "
                t"{new_keys}. {remedy}",
                code="partitioning_mismatch",
            )
    existing_schema = _to_schema(read_metadata(retained[0]))
    new_schema = _to_schema(read_metadata(new_part))
    for column in {**existing_schema, **new_schema}:
        existing_type = existing_schema.get(column, "absent")
        if (new_type := new_schema.get(column, "absent")) != existing_type:
            raise UsageError(
                t"Column {column!r} is {existing_type} in {output}, but {new_type} in this run, "
                t"and all partitions need one schema. Match it with {Option('types')} or a "
                t"fitted file, or set {_REPLACE} to replace the whole directory.",
                code="schema_mismatch",
            )
    return retained


def _select_unwritten_parts(existing: Iterable[str], new_parts: Iterable[str]) -> list[str]:
    """Return the existing parts whose partitions have none of `new_parts`."""
    written = set(map(dataset_paths.get_partition_key, new_parts))
    return [
        path
        for path in sorted(existing)
        if dataset_paths.parse_generation(path)
        and dataset_paths.get_partition_key(path) not in written
    ]


def _to_schema(metadata: pq.FileMetaData) -> pl.Schema:
    return pl.DataFrame(metadata.schema.to_arrow_schema().empty_table()).schema
