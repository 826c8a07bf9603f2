"""The private directory for one run's temporary files."""

import os
import re
import tempfile
import threading
from pathlib import Path
from typing import Self

from fastprep.errors import UsageError
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.object_store import is_url
from fastprep.io.filesystem.private_directory import PrivateDirectory, remove_stale_directories
from fastprep.messages import Option

_DIRECTORY_NAME = re.compile(r"fastprep-scratch-[0-9a-f]{16}")


class ScratchDirectory:
    """A context manager. Calling it returns the path, creating the directory on first use.

    If `temp_dir` is a URL, the directory is in the system's temporary directory.
    """

    def __init__(self, temp_dir: str | os.PathLike[str] | None = None) -> None:
        if temp_dir and is_url(os.fspath(temp_dir)):
            temp_dir = None
        with translate_os_errors("looking for a temporary directory"):
            parent = os.path.expanduser(temp_dir or tempfile.gettempdir())
        if os.path.exists(parent) and not os.path.isdir(parent):
            raise UsageError(
                t"{Option('temp_dir')} must be a directory or the URL of a prefix, "
                t"which {parent} is not.",
                code="invalid_temp_dir",
            )
        self._parent = Path(parent).absolute()
        self._directory: PrivateDirectory | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        remove_stale_directories(self._parent, _DIRECTORY_NAME.fullmatch)
        return self

    def __call__(self) -> Path:
        with self._lock, translate_os_errors(f"creating a scratch directory in {self._parent}"):
            # Another run may remove a new directory as stale before it is locked.
            while self._directory is None:
                self._parent.mkdir(parents=True, exist_ok=True)
                name = f"fastprep-scratch-{os.urandom(8).hex()}"
                self._directory = PrivateDirectory.acquire(self._parent / name)
            return self._directory.path

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if self._directory:
                self._directory.remove()
            self._directory = None
