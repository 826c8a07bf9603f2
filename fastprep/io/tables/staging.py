"""Holds the rows of a load in scratch files until its transaction starts."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
lazy import pyarrow as pa

from fastprep.core.frames import build_frame, filter_frame, get_frame_size
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.messages import Option

_SORT_ROW_BYTES = 32


@frozen_dataclass
class StagedRows:
    """Partitions in Arrow IPC files, which can be read any number of times."""

    schema: pl.Schema
    paths: Sequence[Path]
    row_count: int
    is_selected: np.ndarray | None = None
    """A mask over all `row_count` rows. None selects every row."""

    @classmethod
    def write(
        cls, directory: Path, schema: pl.Schema, frames: Iterable[pl.DataFrame]
    ) -> StagedRows:
        paths: list[Path] = []
        row_count = 0
        for frame in frames:
            if frame.height:
                paths.append(directory / f"load-{len(paths)}.arrow")
                with translate_os_errors("writing scratch files"), paths[-1].open("wb") as file:
                    frame.write_ipc(file)
                row_count += frame.height
        return cls(schema, paths, row_count)

    def iter_frames(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """Yield the selected rows of each partition, with `columns` or else all columns."""
        names, offset = self.schema.names(), 0
        indices = None if columns is None else sorted({names.index(name) for name in columns})
        for path in self.paths:
            with path.open("rb") as file:
                frame = pl.read_ipc(file, columns=indices)
            start, offset = offset, offset + frame.height
            if self.is_selected is not None:
                frame = filter_frame(frame, pl.Series(self.is_selected[start:offset]))
            yield frame

    def to_arrow_reader(
        self, convert: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> pa.RecordBatchReader:
        """Return a stream of the selected rows, each partition passed through `convert`."""

        def to_arrow(frame: pl.DataFrame) -> pa.Table:
            return convert(frame).rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())

        batches = (batch for frame in self.iter_frames() for batch in to_arrow(frame).to_batches())
        return pa.RecordBatchReader.from_batches(to_arrow(self.schema.to_frame()).schema, batches)

    def select_latest_versions(
        self, key: Sequence[str], order_by: Sequence[str], bucket_bytes: int
    ) -> StagedRows:
        """Select one row for each `key`: the greatest by `order_by`, and the last of any tie.

        The keys are sorted in hash buckets of about `bucket_bytes`.
        """
        if not self.row_count:
            return self
        total_bytes = self.row_count * _SORT_ROW_BYTES
        for frame in self.iter_frames([*key, *order_by]):
            _require_keys(frame, key)
            total_bytes += get_frame_size(frame)
        bucket_count = math.ceil(total_bytes / bucket_bytes)
        key_names = [f"key{index}" for index in range(len(key))]
        order_names = [f"order{index}" for index in range(len(order_by))]
        aliases = dict(zip([*key_names, *order_names], [*key, *order_by], strict=True))
        is_selected = np.zeros(self.row_count, bool)
        for bucket in range(bucket_count):
            is_in_bucket = pl.struct(key_names).hash() % bucket_count == bucket
            parts, offset = [], 0
            for frame in self.iter_frames([*key, *order_by]):
                part = build_frame(frame[name].alias(alias) for alias, name in aliases.items())
                parts.append(part.with_row_index("row", offset).filter(is_in_bucket))
                offset += frame.height
            versions = pl.concat(parts)
            if order_names:
                versions = versions.sort(order_names, maintain_order=True)
            is_selected[versions.unique(key_names, keep="last")["row"].to_numpy()] = True
        return self if is_selected.all() else replace(self, is_selected=is_selected)


def _require_keys(frame: pl.DataFrame, key: Sequence[str]) -> None:
    for column in key:
        if frame[column].has_nulls():
            raise DataError(
                t"Column {column!r} is in {Option('key')}, but has a null, which matches no row. "
                t"Reject such rows with a DropMissing step.",
                code="null_key",
            )
