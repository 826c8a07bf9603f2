"""Validates and opens the tables that the run option `references` binds to names."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.references import ReferenceKey
from fastprep.errors import UsageError, suggest_closest
from fastprep.io.filesystem.table_locations import is_database_uri
from fastprep.io.read import ReadOptions, open_source
from fastprep.io.source import Source
from fastprep.messages import Option
from fastprep.names import find_column
from fastprep.parsing.hints import ColumnHints
from fastprep.runtime.options import RunOptions


@frozen_dataclass
class ReferenceReader:
    """A `ReferenceOpener`. The read options of the input do not apply to a reference."""

    options: RunOptions
    snapshot_tables: Callable[[object, str | None], object]
    get_scratch_directory: Callable[[], Path]
    validate_files: Callable[[Sequence[str]], None]

    def __call__(self, reference: ReferenceKey, read_schema: Mapping[str, object] | None) -> Source:
        tables, name = self.options.references or {}, reference.name
        if name not in tables:
            suggestion = suggest_closest(name, tables)
            raise UsageError(
                t"No table is bound to the name {name!r}. Give its path or frame in "
                t"{Option('references')}.{' ' + suggestion if suggestion else ''}",
                code="missing_reference",
            )

        def get_hints(column: str) -> ColumnHints:
            return ColumnHints(column, is_key=find_column(column, reference.columns) is not None)

        # In a database, the reference is the table of the same name.
        data, table = tables[name], name if is_database_uri(tables[name]) else None
        data = self.snapshot_tables(data, table)
        source = open_source(
            data,
            ReadOptions.model_validate({}),
            frozen=None if read_schema is None else dict(read_schema),
            hints=get_hints,
            scratch=self.get_scratch_directory,
            storage_options=self.options.storage_options,
        )
        self.validate_files(source.files)
        return source
