"""Recognizes database URIs and Delta tables, and keeps passwords out of messages."""

import os
import re
from dataclasses import field
lazy from urllib.parse import unquote

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError
from fastprep.io.filesystem.discovery import PathLike
from fastprep.io.filesystem.object_store import ObjectStore, StorageOptions, is_url
from fastprep.io.formats import infer_format

DELTA_LOG = "_delta_log"

_DATABASE_URI = re.compile(r"(postgres|postgresql|sqlite|duckdb)(?:\+\w+)?://(.*)", re.I | re.S)
_PASSWORD_PARAMETER = re.compile(r"[?&]\w*password=(.*)", re.I | re.S)


def is_database_uri(location: object) -> bool:
    return isinstance(location, str) and _DATABASE_URI.match(location) is not None


def redact_location(location: str) -> str:
    """Return a path unchanged, or a database URI without its credentials and parameters.

    >>> redact_location("postgresql://ann:s3cr@t@host/shop?sslmode=require")
    'postgresql://host/shop'
    """
    return DatabaseUri.parse(location).redacted if is_database_uri(location) else location


def get_protected_path(location: PathLike) -> PathLike | None:
    """Return the file or directory of an input that no output may overwrite, if it has one."""
    if not is_database_uri(location):
        return location
    uri = DatabaseUri.parse(str(location))
    return uri.get_file_path() if uri.is_file else None


def is_delta_table(path: str, storage_options: StorageOptions) -> bool:
    if not is_url(path):
        return os.path.isdir(os.path.join(path, DELTA_LOG))
    store = ObjectStore.from_url(path, storage_options)
    if "*" in path or infer_format(path)[0]:  # Saves a request for each file.
        return False
    with store.translate_errors(f"looking for {path}"):
        if not path.endswith("/") and store.get_info(path):  # Listing may be forbidden.
            return False
        return bool(store.list_objects(f"{path.rstrip('/')}/{DELTA_LOG}", recursive=False))


@frozen_dataclass
class DatabaseUri:
    """A URI in SQLAlchemy's form, such as `sqlite:///relative.db` or `postgresql://host/shop`."""

    dialect: str
    address: str = field(repr=False)
    """The text after `://`, which may contain a password."""

    @classmethod
    def parse(cls, uri: str) -> DatabaseUri:
        match = _DATABASE_URI.match(uri)
        assert match is not None
        dialect = match[1].lower()
        return cls("postgresql" if dialect == "postgres" else dialect, match[2])

    @property
    def is_file(self) -> bool:
        return self.dialect != "postgresql"

    @property
    def redacted(self) -> str:
        address = _PASSWORD_PARAMETER.sub("", self.address)
        if not (self.is_file and address.startswith("/")):
            address = address.rpartition("@")[2].partition("?")[0]
        return f"{self.dialect}://{address}"

    def get_file_path(self) -> str:
        """Return the absolute path of a SQLite or DuckDB database."""
        path = self.address.removeprefix("/")
        if path in ("", self.address, ":memory:") or "?" in path:
            raise UsageError(
                t"{self.redacted} is not the URI of a database file. Use "
                t"{self.dialect}:///relative/path or {self.dialect}:////absolute/path.",
                code="invalid_url",
            )
        return os.path.abspath(os.path.expanduser(path))

    def redact_passwords(self, text: str) -> str:
        """Return a driver's message without the URI's passwords.

        A driver splits a password that is not percent-encoded, so each fragment is removed too.
        """
        credentials = _PASSWORD_PARAMETER.sub("", self.address).rpartition("@")[0]
        passwords = [credentials.partition(":")[2], *_PASSWORD_PARAMETER.findall(self.address)]
        text = text.replace(self.address, self.redacted.partition("://")[2])
        secrets = {part for password in passwords for part in re.split(r"[@/:?&=,]", password)}
        secrets |= {*passwords, *map(unquote, secrets)}
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
        return text
