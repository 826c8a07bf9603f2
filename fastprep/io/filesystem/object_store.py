"""Access to S3, Google Cloud Storage and Azure Blob Storage through `obstore`."""

import functools
import os
import re
from collections.abc import Buffer, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING

lazy from obstore.exceptions import BaseError, InvalidPathError

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.parallel import map_in_threads
from fastprep.errors import FastprepError, MachineError, UsageError
from fastprep.io.filesystem import storage_options as configuration
from fastprep.io.filesystem.storage_options import STORAGE_OPTIONS
from fastprep.io.filesystem.storage_options import StorageOptions as StorageOptions

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta

MAX_CONCURRENT_REQUESTS = 16
MIN_PART_BYTES = 8 << 20
MAX_PART_COUNT = 10_000
"""The limit of a multipart upload on S3 and Google Cloud Storage."""
_UPLOAD_BUFFER_BYTES = 32 << 20

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://(.*)", re.DOTALL)
_SERVICES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "az": "az", "azure": "az"}
_ACCESS_DENIED = re.compile(
    r"status code: 40[13]|ExpiredToken|InvalidToken|necessary privileges|valid authentication"
)
_RANGE_IGNORED = re.compile(r"Content-Length Header missing|non-partial response")


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


@frozen_dataclass
class ObjectInfo:
    url: str
    size: int
    modified_ns: int
    etag: str | None

    @classmethod
    def from_metadata(cls, url: str, metadata: ObjectMeta) -> ObjectInfo:
        modified_ns = round(metadata["last_modified"].timestamp() * 1000) * 10**6
        return cls(url, metadata["size"], modified_ns, metadata["e_tag"])

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


@frozen_dataclass
class ObjectStore:
    """A bucket and its options. Methods take URLs, and raise errors for `translate_errors`."""

    scheme: str
    bucket: str
    options: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def from_url(cls, url: str, storage_options: StorageOptions) -> ObjectStore:
        scheme, _, key = url.partition("://")
        if (service := _SERVICES.get(scheme.lower())) is None:
            raise UsageError(
                t"{scheme}:// URLs are not supported. "
                t"Give a local path, or a URL that starts with s3://, gs:// or az://.",
                code="unsupported_scheme",
            )
        if re.match(r"[^/]*[@:?]", key) or re.search(r"\?\w+=", key):
            raise UsageError(
                t"A {scheme}:// URL holds only a bucket and a key. "
                t"Give credentials and the endpoint in the environment or in {STORAGE_OPTIONS}.",
                code="invalid_url",
            )
        options = configuration.normalize_options(service, storage_options)
        return cls(scheme, key.partition("/")[0], tuple(sorted(options.items())))

    @property
    def service(self) -> str:
        return _SERVICES[self.scheme.lower()]

    def get_client(self, *, is_upload: bool = False) -> configuration.Client:
        """Return the bucket's `obstore` client, whose methods take `to_path(url)`."""
        prefixes = ("AWS_", "AZURE_", "GOOGLE_")
        environment = frozenset(item for item in os.environ.items() if item[0].startswith(prefixes))
        return configuration.create_client(
            self.service, self.bucket, self.options, is_upload, environment
        )

    def get_polars_options(self) -> dict[str, str]:
        """Return the options for the clients of Polars and deltalake."""
        return configuration.build_native_options(self.service, self.bucket, dict(self.options))

    def to_key(self, url: str) -> str:
        """Return the bucket and the path of `url`."""
        return url.partition("://")[2].rstrip("/")

    def to_path(self, url: str) -> str:
        return self.to_key(url).partition("/")[2]

    def get_info(self, url: str) -> ObjectInfo | None:
        """Return the metadata of the object `url`, or None if there is no such object."""
        with suppress(FileNotFoundError):
            if path := self.to_path(url):
                return ObjectInfo.from_metadata(url, self.get_client().head(path))
        return None

    def list_objects(self, url: str, *, recursive: bool = True) -> list[ObjectInfo]:
        """Return the objects below the prefix `url`.

        `obstore` lists a directory marker as an empty object, without its trailing slash. The
        marker of an empty directory remains in the result, and only `get_info` can identify it.
        """
        client, prefix = self.get_client(), self.to_path(url)
        entries = (
            client.list(prefix).collect()
            if recursive
            else client.list_with_delimiter(prefix)["objects"]
        )
        directories = {prefix} | {
            parent[:index]
            for parent in {entry["path"].rpartition("/")[0] + "/" for entry in entries}
            for index, character in enumerate(parent)
            if character == "/"
        }
        return [
            ObjectInfo.from_metadata(f"{self.scheme}://{self.bucket}/{entry['path']}", entry)
            for entry in entries
            if entry["size"] or entry["path"] not in directories
        ]

    def read(self, url: str, offset: int = 0, length: int | None = None) -> bytes:
        return b"" if length == 0 else self.read_with_info(url, offset, length)[0]

    def read_with_info(self, url: str, offset: int, length: int | None) -> tuple[bytes, ObjectInfo]:
        """Return a non-empty range, and the metadata of the version that it is from."""
        options: GetOptions = {}
        if offset or length:
            options["range"] = (offset, offset + length) if length else {"offset": offset}
        result = self.get_client().get(self.to_path(url), options=options)
        info = ObjectInfo.from_metadata(url, result.meta)
        return result.bytes().to_bytes(), info

    def read_ranges(self, url: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """Return the bytes of each (offset, length). Ranges within 1 MiB share a request."""
        buffers = iter(
            self.get_client().get_ranges(
                self.to_path(url),
                starts=[offset for offset, length in ranges if length],
                lengths=[length for _, length in ranges if length],
            )
        )
        return [next(buffers).to_bytes() if length else b"" for _, length in ranges]

    def put(self, url: str, data: Buffer) -> None:
        self.get_client(is_upload=True).put(self.to_path(url), data, use_multipart=False)

    def upload(self, url: str, path: Path) -> None:
        """Create or replace the object `url` with a local file, atomically."""
        with path.open("rb") as file:
            if (size := path.stat().st_size) <= MIN_PART_BYTES:
                self.put(url, file.read())
            else:
                blocks = iter(functools.partial(file.read, MIN_PART_BYTES), b"")
                self.upload_stream(url, blocks, size)

    def upload_stream(self, url: str, chunks: Iterable[Buffer], max_size: int) -> None:
        """Upload at most `max_size` bytes in parts. An error in `chunks` aborts the upload."""
        part_bytes = max(MIN_PART_BYTES, -(-max_size // MAX_PART_COUNT))
        self.get_client(is_upload=True).put(
            self.to_path(url),
            iter(chunks),
            chunk_size=part_bytes,
            max_concurrency=max(1, _UPLOAD_BUFFER_BYTES // part_bytes),
        )

    def copy(self, source_url: str, target_url: str) -> None:
        self.get_client(is_upload=True).copy(self.to_path(source_url), self.to_path(target_url))

    def delete(self, urls: Iterable[str]) -> None:
        """Delete those of `urls` that exist."""

        def delete_batch(paths: list[str]) -> None:
            with suppress(FileNotFoundError):
                self.get_client().delete(paths)

        paths = list(map(self.to_path, urls))
        # On the other services, a missing object would stop the rest of its batch.
        batches = [paths] if self.service == "s3" else [[path] for path in paths]
        list(map_in_threads(delete_batch, batches, MAX_CONCURRENT_REQUESTS))

    def delete_prefix(self, url: str) -> None:
        self.delete(info.url for info in self.list_objects(url))

    @contextmanager
    def translate_errors(self, action: str) -> Iterator[None]:
        """Raise the service's errors as fastprep errors, with credentials redacted."""
        try:
            yield
        except FastprepError:
            raise
        except (OSError, BaseError, ValueError) as error:
            # `obstore` raises ValueError for a path that it can't parse.
            if isinstance(error, ValueError) and "parse path" not in str(error):
                raise
            translated_error = self._translate_error(action, error)
        else:
            return
        # The original error may quote a credential, so it must not appear in a traceback.
        raise translated_error from None

    def _translate_error(self, action: str, error: Exception) -> FastprepError:
        # Keeps the code and message of an XML response, whose other elements may hold a key.
        message = re.sub(
            r"(?s)<\?xml.*?<Code>(.*?)</Code>(?:\s*<Message>(.*?)</Message>)?.*",
            r"\1: \2",
            str(error).partition("\n\nDebug source")[0],
        )
        cause = configuration.redact_secrets(message, dict(self.options)).strip(" .:\n")
        if _ACCESS_DENIED.search(message):
            return UsageError(
                t"The object store refused access while {action} ({cause}). Check the "
                t"credentials, in the environment or {STORAGE_OPTIONS}, and their permissions.",
                code="access_denied",
            )
        if isinstance(error, FileNotFoundError) or "status code: 404" in message:
            return UsageError(
                t"The object store has no such bucket or object while {action} ({cause}). "
                t"Check the path.",
                code="no_such_object",
            )
        if isinstance(error, InvalidPathError | ValueError):
            return UsageError(
                t"A key is not supported while {action} ({cause}). "
                t"Use keys without control characters, //, and the segments . and ..",
                code="invalid_url",
            )
        if self.service == "gs" and _RANGE_IGNORED.search(message):
            return UsageError(
                t"Google Cloud Storage ignored a byte range while {action}, as it does for an "
                t"object with Content-Encoding: gzip. Set the object's Cache-Control to "
                t"no-transform, or remove its Content-Encoding.",
                code="transcoded_object",
            )
        return MachineError(
            t"The object store failed while {action} ({cause}). "
            t"Check the network, the endpoint and the region, and run again.",
            code="object_store_error",
        )
