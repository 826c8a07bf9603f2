"""Reads a text file as UTF-8 bytes, whatever its compression and encoding."""

import codecs
import io
from collections.abc import Buffer, Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, override
lazy from compression import zstd

lazy from isal import igzip, isal_zlib

from fastprep.errors import DataError, FastprepError
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.files import InputFile
from fastprep.io.read.options import ReadOptions
from fastprep.messages import Message, Option

BOM = codecs.BOM_UTF8
_COMPRESSION_BY_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_BLOCK_BYTES = 1 << 20
_MAX_ZSTD_HEADER_BYTES = 18

type BlockFilter = Callable[[Iterator[bytes], str], Iterator[bytes]]
"""Transforms the blocks of a file, whose name is the second argument."""

# Undecodable input becomes an invalid UTF-8 byte, which the parser reports with its line number.
codecs.register_error("fastprep", lambda error: ("\udcff", error.end))


@dataclass
class TextContent:
    """The decompressed, transcoded and optionally filtered text of `file`."""

    file: InputFile
    name: str
    compression: str | None = None
    encoding: str | None = None
    """None for UTF-8."""
    data: bytes | None = None
    """Text derived from the file, such as a sheet as CSV. It is read instead of the file."""
    filter: BlockFilter | None = None
    _prefix: bytes = field(default=b"", repr=False)

    @classmethod
    def from_file(
        cls, file: InputFile, name: str, compression: str | None, options: ReadOptions
    ) -> TextContent:
        prefix = file.read(0, 4096)
        compression = compression if prefix else None
        for magic, codec in _COMPRESSION_BY_MAGIC.items():
            if prefix.startswith(magic):
                compression = codec
        content = cls(file, name, compression, None if options.is_utf8 else options.encoding)
        content._prefix = prefix if content.is_plain else b""
        return content

    @property
    def is_plain(self) -> bool:
        """Whether any range of the text can be read straight from the file."""
        return not (self.compression or self.encoding or self.filter) and self.data is None

    def read_prefix(self, length: int) -> bytes:
        """Return the first `length` bytes of the text."""
        if length <= len(self._prefix) or (self._prefix and len(self._prefix) == self.file.size):
            return self._prefix[:length]
        with closing(ContentWindow(self)) as window:
            return window.read(0, length)

    def estimate_decompressed_bytes(self) -> int | None:
        """Return the text size that a compressed file declares, or None if it is unknown.

        The size may be too small: it covers one gzip member or zstd frame, of possibly several.
        """
        if self.encoding or self.filter or self.data is not None:
            return None
        declared_bytes = None
        if self.compression == "gzip":
            declared_bytes = int.from_bytes(self.file.read(max(self.file.size - 4, 0), 4), "little")
        elif self.compression == "zstd":
            with suppress(zstd.ZstdError):  # Decompression reports it.
                header = self.file.read(0, _MAX_ZSTD_HEADER_BYTES)
                declared_bytes = zstd.get_frame_info(header).decompressed_size
        return declared_bytes if declared_bytes and declared_bytes >= self.file.size else None

    def add_filter(self, transform: BlockFilter) -> TextContent:
        """Return a copy whose blocks pass through `transform`, after any existing filter."""
        chained = partial(_chain_filters, self.filter, transform) if self.filter else transform
        return replace(self, filter=chained, _prefix=b"")

    def release_prefix(self) -> None:
        """Free the cached first bytes, so that many open files use little memory."""
        self._prefix = b""

    def iter_blocks(self) -> Iterator[bytes]:
        blocks = self._iter_decoded_blocks() if self.data is None else iter([self.data])
        return self.filter(blocks, self.name) if self.filter else blocks

    def _iter_decoded_blocks(self) -> Iterator[bytes]:
        with translate_os_errors(f"reading {self.name}"), self.file.open() as raw:
            try:
                stream = self._open_decompressed(raw)
                if self.encoding:
                    stream = io.TextIOWrapper(stream, self.encoding, "fastprep", newline="")
                length = 1 << 14
                while block := stream.read(length):
                    yield block.encode("utf-8", "surrogateescape") if self.encoding else block
                    length = min(4 * length, _BLOCK_BYTES)
            except UnicodeError as error:
                raise DataError(
                    t"{self.name} is not {self.encoding} text: {str(error)}. "
                    t"Set {Option('encoding')} to the file's encoding.",
                    code="invalid_encoding",
                ) from error
            # The stubs of isal declare its exception class as an instance.
            except (EOFError, isal_zlib.error, zstd.ZstdError, OSError) as error:  # type: ignore[misc]
                if isinstance(error, FastprepError) or getattr(error, "errno", None):
                    raise
                self.file.check_unchanged()
                raise DataError(
                    t"{self.name} is damaged or truncated, and cannot be decompressed as "
                    t"{self.compression}: {str(error)}. Get the whole file.",
                    code="decompression_failed",
                ) from error

    def _open_decompressed(self, raw: Any) -> Any:
        if self.compression == "gzip":
            return igzip.GzipFile(fileobj=raw if self.file.is_local else _RampedReader(raw))
        if self.compression == "zstd":
            return zstd.ZstdFile(raw)
        return raw


class _RampedReader(io.RawIOBase):
    """Doubles the size of its reads, since isal would download 512 KiB to decode a header."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._max_length = file, 1 << 14

    @override
    def readable(self) -> bool:
        return True

    @override
    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)[: self._max_length]
        self._max_length = min(2 * self._max_length, _BLOCK_BYTES)
        return self._file.readinto(view)


def _chain_filters(
    first: BlockFilter, second: BlockFilter, blocks: Iterator[bytes], name: str
) -> Iterator[bytes]:
    return second(first(blocks, name), name)


class ContentWindow:
    """Reads byte ranges. Unless the content `is_plain`, their offsets must not decrease."""

    def __init__(self, content: TextContent) -> None:
        self._file = content.file if content.is_plain else None
        self.size = content.file.size if self._file else None
        """The length of the text, or None until its end has been reached."""
        self._blocks = None if self._file else content.iter_blocks()
        self._buffer, self._offset = b"", 0

    def advance(self, start: int, end: int) -> None:
        """Discard the bytes before `start`, and buffer those before `end`."""
        if self._blocks is None or self.size is not None:
            return
        buffer_end = self._offset + len(self._buffer)
        if buffer_end >= end:
            return
        blocks: list[bytes | memoryview] = [
            memoryview(self._buffer)[min(start, buffer_end) - self._offset :]
        ]
        self._offset = min(start, buffer_end)
        while buffer_end < end and self.size is None:
            if (block := next(self._blocks, None)) is None:
                self.size = buffer_end
            else:
                blocks.append(block)
                buffer_end += len(block)
        self._buffer = b"".join(blocks)

    def read(self, start: int, length: int) -> bytes:
        if self._file:
            return self._file.read(start, length)
        self.advance(start, start + length)
        return self._buffer[start - self._offset : start - self._offset + length]

    def close(self) -> None:
        if isinstance(self._blocks, Generator):
            self._blocks.close()


def find_invalid_byte(data: bytes) -> int | None:
    """Return the offset of the first NUL or invalid UTF-8 byte, or None if there is none."""
    positions = [data.find(b"\0")]
    if not data.isascii():
        try:
            data.decode()
        except UnicodeDecodeError as error:
            positions.append(error.start)
    return min((position for position in positions if position >= 0), default=None)


def build_encoding_message(encoding: str | None) -> Message:
    """Return the message for a line that is not valid in `encoding`, where None is UTF-8."""
    return Message(
        t"The line has a NUL byte or bytes that are not {encoding or 'UTF-8'} text. Unless the "
        t"file is damaged, set {Option('encoding')} to its encoding, such as cp1252 or utf-16.",
        code="invalid_encoding",
    )


def has_safe_prefix(data: bytes) -> bool:
    """Return False if Polars would take `data` for compressed, or drop a byte order mark."""
    return not data.startswith((b"x\x01", b"x^", b"x\xda", b"\x1f\x8b", BOM))
