"""Splits a text file into byte ranges of whole rows."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import field

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError
from fastprep.io.filesystem.files import InputFile
from fastprep.io.read.content import ContentWindow, TextContent
from fastprep.messages import Option

_MAX_UNCHECKED_TAIL_BYTES = 1 << 20
_CONTEXT_BYTES = 8192
_GUESS_BYTES = 1 << 15


@frozen_dataclass
class ByteRange:
    """A range of an uncompressed UTF-8 `file`, or else the decoded bytes in `data`."""

    file: InputFile | None
    start: int
    length: int
    data: bytes | None = field(default=None, repr=False)
    preceding: bytes = field(default=b"", repr=False)
    """The last bytes of the previous range."""
    line_count: int | None = None
    """None if the splitter has not counted the lines."""

    @classmethod
    def from_bytes(cls, data: bytes) -> ByteRange:
        return cls(None, 0, len(data), data)

    def read(self) -> bytes:
        return self.file.read(self.start, self.length) if self.file else self.data or b""


@frozen_dataclass
class RowSplitter:
    """Finds row boundaries in `content`, using callbacks that know its format."""

    content: TextContent
    find_rows_end: Callable[[bytes, bool], int]
    """Returns the end of the last whole row, or 0. If the flag is set, ignores an open quote."""
    max_line_bytes: int
    """The maximum length of a row, in bytes."""
    guess_rows_end: Callable[[bytes], int] | None = None
    """Returns a probable row end in the last bytes of a plain file's range, or 0."""
    tail_bytes: int = 0
    """How many final bytes may contain a footer."""
    find_table_end: Callable[[bytes, bool], int] | None = None
    """Returns the table's end in the final bytes. The flag is whether they start at a row."""
    limit_lines: Callable[[bytes, int], tuple[int, int]] | None = None
    """Takes text and the length of its whole rows; returns a range's length and line count."""
    validate_long_row: Callable[[bytes], None] | None = None
    """Called with the start of a row that is longer than a range, before more of it is read."""

    def iter_ranges(self, start: int, size: int) -> Iterator[tuple[ByteRange, bool]]:
        """Yield ranges of about `size` bytes from offset `start`, and whether each is the last."""
        with closing(ContentWindow(self.content)) as window:
            table_end, read_size, preceding = None, size, b""
            while True:
                window.advance(start, start + read_size + self.tail_bytes + 1)
                if table_end is None and window.size is not None:
                    table_end = self._get_table_end(window, start, window.size)
                remaining = None
                if table_end is not None and start + read_size >= table_end:
                    remaining = max(table_end - start, 0)
                length, data, offset = self._find_whole_rows(
                    window, start, read_size, remaining, size
                )
                if not length and remaining is None:
                    if self.validate_long_row:
                        self.validate_long_row(data)
                    if read_size > self.max_line_bytes:
                        raise build_line_too_long_error(self.content.name, self.max_line_bytes)
                    read_size = min(max(read_size * 2, 8), self.max_line_bytes + 1)
                    continue
                read_size, line_count = size, None
                if self.limit_lines and not self._is_speculative:
                    rows_length = length
                    length, line_count = self.limit_lines(data, rows_length)
                    if length < rows_length:  # Avoid rescanning these bytes for each small range.
                        read_size = min(size, 2 * length)
                if self._is_read_by_workers:
                    byte_range = ByteRange(
                        self.content.file, start, length, None, preceding, line_count
                    )
                else:
                    byte_range = ByteRange(
                        None, start, length, data[:length], preceding, line_count
                    )
                end = length - offset
                context = data[max(end - _CONTEXT_BYTES, 0) : end]
                del data
                yield byte_range, length == remaining
                if length == remaining:
                    return
                start += length
                preceding = (context if offset else preceding + context)[-_CONTEXT_BYTES:]

    @property
    def _is_speculative(self) -> bool:
        """Whether ranges end at a guessed row end, so that only workers read them whole."""
        return self.guess_rows_end is not None and self.content.is_plain

    @property
    def _is_read_by_workers(self) -> bool:
        """Whether a range omits its bytes. A remote range that was scanned is not fetched again."""
        return self._is_speculative or (self.content.is_plain and self.content.file.is_local)

    def _get_table_end(self, window: ContentWindow, start: int, size: int) -> int:
        if self.find_table_end is None or size <= start:
            return size
        tail_start = max(start, size - self.tail_bytes)
        if not self.content.is_plain:
            window.advance(start, size)
        return tail_start + self.find_table_end(
            window.read(tail_start, size - tail_start), tail_start == start
        )

    def _find_whole_rows(
        self, window: ContentWindow, start: int, read_size: int, remaining: int | None, size: int
    ) -> tuple[int, bytes, int]:
        """Return the length of the whole rows at `start`, the text read, and its offset.

        `remaining` is the length up to the table's end, if within `read_size`. The length
        is 0 if no row ends within `read_size`.
        """
        if remaining is not None:
            may_be_unclosed = remaining > max(size, _MAX_UNCHECKED_TAIL_BYTES)
            if not remaining or (self._is_speculative and not may_be_unclosed):
                return remaining, b"", remaining
            data = window.read(start, remaining)
            # An unclosed quote must not turn the rest of the file into one range.
            length = self.find_rows_end(data + b"\n", True) if may_be_unclosed else 0
            return length if 0 < length < remaining else remaining, data, 0
        if self.guess_rows_end and self._is_speculative and read_size <= self.max_line_bytes:
            offset = max(read_size - _GUESS_BYTES, 0)
            data = window.read(start + offset, read_size - offset)
            if end := self.guess_rows_end(data):
                return offset + end, data, offset
        data = window.read(start, read_size)
        return self.find_rows_end(data, read_size > self.max_line_bytes), data, 0


def build_line_too_long_error(name: str, limit: int) -> DataError:
    return DataError(
        t"{name} has a line longer than the limit of {limit:,} bytes. If it is a table, "
        t"raise {Option('max_line_bytes')}.",
        code="line_too_long",
    )
