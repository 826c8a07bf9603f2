"""Identifies input files by content, so that a table loads each one exactly once."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence

from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.files import InputFile
from fastprep.io.tables.store import LoadedFiles, TableStore

_READ_BYTES = 4 << 20


class FileSelector:
    """Computes the digests of a run's files and, if `is_incremental`, skips recorded ones.

    `table_selection` has the read options that choose among several tables in one file.
    """

    def __init__(
        self, store: TableStore, is_incremental: bool, table_selection: Mapping[str, object]
    ) -> None:
        self._store, self._is_incremental = store, is_incremental
        self._table_selection = table_selection
        self.selected: dict[str, InputFile] = {}
        """The files to read, by digest."""
        self.skipped_count = 0

    def select_files(self, files: Sequence[InputFile]) -> None:
        digests = [self._compute_digest(file) for file in files]
        loaded = self._store.find_loaded(digests) if self._is_incremental else set()
        for file, digest in zip(files, digests, strict=True):
            if self._is_incremental and (digest in loaded or digest in self.selected):
                self.skipped_count += 1
            else:
                self.selected[digest] = file

    def get_loaded_files(self, paths: Collection[str]) -> LoadedFiles:
        """Return the selected files that are among `paths`, which has no rejected file.

        Raise DataError if one changed after its digest was computed.
        """
        paths = set(paths)
        files = {digest: file for digest, file in self.selected.items() if file.path in paths}
        for file in files.values():
            file.check_unchanged()
        return {digest: file.path for digest, file in files.items()}

    def _compute_digest(self, file: InputFile) -> str:
        """Stored records depend on this function, so its result must never change."""
        digest = hashlib.sha256()
        with translate_os_errors(f"reading {file.path}"), file.open() as stream:
            while block := stream.read(_READ_BYTES):
                digest.update(block)
        # Equal bytes are other rows if they are in another Hive partition, or another sheet.
        if file.partitions or self._table_selection:
            context = json.dumps([file.partitions, self._table_selection], sort_keys=True)
            digest = hashlib.sha256(digest.digest() + context.encode())
        return digest.hexdigest()
