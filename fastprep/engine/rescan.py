"""Source partitions that read columns from a Parquet or IPC input again instead of storing them."""

from collections.abc import Callable, Collection, Sequence
from typing import override

import polars as pl

from fastprep.core.frames import build_frame
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.memory.compaction import Encodings
from fastprep.engine.memory.store import Block, MemoryBlock
from fastprep.engine.scan import read_rows
from fastprep.io.source import ScanTask, Source


@frozen_dataclass(eq=False)
class RescannedBlock(Block):
    """A partition that loads the columns absent from `cached` by running its scan tasks again."""

    source: Source
    scan_tasks: Sequence[ScanTask]
    cached: Block | None
    row_count: int
    size: int
    columns: Sequence[str]
    encodings: Encodings
    on_rescan: Callable[[Block], None] | None = None
    """Called with the columns that each rescan decodes, on the thread that loads them."""

    @override
    def load_encoded(self, columns: Collection[str] | None) -> pl.DataFrame:
        names = [name for name in self.columns if columns is None or name in columns]
        cached = pl.DataFrame(height=self.row_count)
        if self.cached is not None:
            cached = self.cached.load_encoded(columns)
        if not (absent_names := set(names).difference(cached.columns)):
            return cached
        skipped_names = self.source.schema.keys() - absent_names
        rows = read_rows(self.source.skip_columns(self.scan_tasks, skipped_names))
        if self.on_rescan is not None:
            self.on_rescan(MemoryBlock(rows))
        series_by_name = {series.name: series for series in (*cached, *rows)}
        return build_frame(series_by_name[name] for name in names)

    def load_block(self) -> MemoryBlock:
        """Return a block with every column, for a task that loads the partition repeatedly."""
        return MemoryBlock(self.load_encoded(None), self.size, encodings=self.encodings)
