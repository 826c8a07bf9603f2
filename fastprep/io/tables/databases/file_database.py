"""The base of databases that are one local file, opened by an optional driver."""

import os
from typing import ClassVar, override

from fastprep.errors import import_extra
from fastprep.io.filesystem.table_locations import DatabaseUri
from fastprep.io.tables.databases.base import DatabaseStore
from fastprep.io.tables.store import StoreResources


class FileDatabaseStore(DatabaseStore):
    driver_module: ClassVar[str]
    extra: ClassVar[str]
    """The pip extra that installs `driver_module`."""

    def __init__(
        self, uri: DatabaseUri, table: str | None, query: str | None, resources: StoreResources
    ) -> None:
        super().__init__(uri, table, query, resources)
        self._path = uri.get_file_path()
        self._driver = import_extra(self.driver_module, self.extra)
        self.driver_errors = (self._driver.Error,)

    @override
    def has_database(self) -> bool:
        return os.path.exists(self._path)
