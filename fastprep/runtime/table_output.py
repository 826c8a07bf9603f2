"""The destination of a run's rows: a file, a directory, a Delta table or a database table."""

from collections.abc import Mapping, Sequence

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError
from fastprep.io.filesystem.discovery import PathLike, normalize_path
from fastprep.io.filesystem.object_store import StorageOptions
from fastprep.io.filesystem.table_locations import is_database_uri, is_delta_table
from fastprep.io.rejected_files import RejectedFile
from fastprep.messages import Message, Option
lazy from fastprep.io.write import Outputs
lazy from fastprep.io.write.modes import Mode, NewColumns
lazy from fastprep.io.write.writers import TableWriter, TextWriter


@frozen_dataclass
class TableOutput:
    """`Recipe.clean` documents the fields, where `format` and `table` start with `output_`."""

    path: PathLike
    partition_by: str | Sequence[str] = ()
    format: str | None = None
    mode: Mode | None = "replace"
    table: str | None = None
    key: str | Sequence[str] = ()
    order_by: str | Sequence[str] = ()
    new_columns: NewColumns = "raise"

    def is_transactional(self, storage_options: StorageOptions) -> bool:
        """Return whether this is a Delta or database table, which a `Load` writes."""
        path = normalize_path(self.path)
        if is_database_uri(path):
            return True
        if self.table is not None:
            raise UsageError(
                t"{Option('output_table')} needs an {Option('output')} that is a database URI, "
                t"such as sqlite:///shop.db or postgresql://host/shop.",
                code="database_required",
            )
        if self.format is not None:
            return self.format == "delta" and path != "-"
        return is_delta_table(path, storage_options)

    def open(self, outputs: Outputs) -> TableWriter:
        has_load_options = self.key or self.order_by or self.new_columns != "raise"
        if has_load_options and self.mode not in ("append", "upsert"):
            raise UsageError(
                t"{Option('key')}, {Option('order_by')} and {Option('new_columns')} need a "
                t"database URI or {Option('output_format', 'delta')}.",
                code="conflicting_options",
            )
        return outputs.open_table(
            self.path, partition_by=self.partition_by, format=self.format, mode=self.mode
        )


@frozen_dataclass
class SkippedLoad:
    """Replaces `RunContext` when the table of `writer` has no new file to load."""

    writer: TableWriter
    text_writers: Mapping[str, TextWriter]
    files_skipped: int
    rejected_files: Sequence[RejectedFile]

    @property
    def notices(self) -> list[str]:
        notice = Message(
            t"Nothing is new: {self.writer.path} has already loaded every readable input file.",
            code="no_new_files",
            files_skipped=self.files_skipped,
        )
        return [*(file.build_notice() for file in self.rejected_files), notice]
