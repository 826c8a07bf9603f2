"""Records the lines of a text file that the reader does not turn into rows."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Literal

from fastprep.core.frozen_dataclass import frozen_dataclass

type SkipReason = Literal["title", "extra_header", "repeated_header", "empty", "total", "footnote"]

MAX_EXAMPLES_PER_REASON = 10
MAX_TEXT_LENGTH = 200


@frozen_dataclass
class SkippedLine:
    file: str | None
    line: int
    """The line number, from 1. In a workbook, the row of the sheet."""
    text: str | None
    """The start of the line. None where the report withholds it, as it may hold any column."""
    reason: SkipReason


@frozen_dataclass
class SkippedLines:
    """An exact count, and the first lines for each reason, so that empty lines hide no total."""

    count: int = 0
    examples: tuple[SkippedLine, ...] = ()

    @classmethod
    def from_bytes(cls, data: bytes, first_line: int, reason: SkipReason) -> SkippedLines:
        """Record all lines of `data`, which starts at `first_line`. Blank ones are `empty`.

        >>> skipped = SkippedLines.from_bytes(b"Sales\\n,,\\n", 1, "title")
        >>> [(example.line, example.text, example.reason) for example in skipped.examples]
        [(1, 'Sales', 'title'), (2, ',,', 'empty')]
        """
        lines = data.splitlines()
        examples: list[SkippedLine] = []
        for is_blank in (False, True):
            matches = (
                SkippedLine(None, number, _decode_start(line), "empty" if is_blank else reason)
                for number, line in enumerate(lines, first_line)
                if is_blank != bool(line.strip(b' \t,;|"'))
            )
            examples += islice(matches, MAX_EXAMPLES_PER_REASON)
        return cls(len(lines), tuple(sorted(examples, key=lambda example: example.line)))

    @classmethod
    def concat(cls, records: Iterable[SkippedLines]) -> SkippedLines:
        """Merge `records`, which are in input order."""
        count, examples = 0, list[SkippedLine]()
        example_counts: dict[SkipReason, int] = {}
        for record in records:
            count += record.count
            for example in record.examples:
                example_counts[example.reason] = example_counts.get(example.reason, 0) + 1
                if example_counts[example.reason] <= MAX_EXAMPLES_PER_REASON:
                    examples.append(example)
        return cls(count, tuple(examples))

    def __add__(self, later: SkippedLines) -> SkippedLines:
        return self.concat((self, later))

    def relocate(self, file: str | None, line_offset: int = 0) -> SkippedLines:
        """Return a copy whose examples name `file`, with `line_offset` added to their numbers."""
        moved = (replace(old, file=file, line=old.line + line_offset) for old in self.examples)
        return SkippedLines(self.count, tuple(moved))


def _decode_start(line: bytes) -> str:
    return line[: 4 * MAX_TEXT_LENGTH].decode("utf-8-sig", "replace")[:MAX_TEXT_LENGTH]
