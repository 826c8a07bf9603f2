"""Summarizes the lines that a scan skipped or padded, as notices and as `SkippedLines`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fastprep.errors import DataError
from fastprep.io.read.conversion import BatchEvidence
from fastprep.io.read.fragment import Fragment
from fastprep.io.skipped_lines import SkippedLines
from fastprep.io.source import BatchResult
from fastprep.messages import Message, Option

_EVENT_KINDS = (
    "repeated_header",
    "empty",
    "short",
    "total",
    "footnote",
    "possible_total",
    "possible_footnote",
)


def build_line_notices(results: Sequence[BatchResult[BatchEvidence]]) -> Iterator[Message]:
    """Yield one notice for each kind of line event. Raise if a file seems to be truncated."""
    first_lines: dict[str, tuple[str | None, int]] = {}
    counts, short_counts = Counter[str](), Counter[str | None]()
    for result in results:
        file = result.file
        for event in result.evidence.line_events:
            line = result.lines_before + event.line
            first_lines.setdefault(event.kind, (file, line))
            counts[event.kind] += event.count
            if event.kind == "short":
                short_counts[file] += event.count
            if event.kind == "truncated" and short_counts[file] == 1:
                raise DataError(
                    t"{file} seems to be truncated: its last line, line {line}, has too few "
                    t"fields and no line end. Get the whole file, or complete that line.",
                    code="truncated_file",
                )
    # Use a fixed order, since the order of the events depends on the split boundaries.
    for kind in _EVENT_KINDS:
        if kind in first_lines:
            yield _build_event_notice(kind, counts[kind], *first_lines[kind])


def _build_event_notice(kind: str, count: int, file: str | None, line: int) -> Message:
    lines, first = ("line", "at") if count == 1 else ("lines", "first at")
    location = Message(f"{first} line {line} of {file}", line=line, file=file)
    others = f" The same applies to {count - 1:,} more files." if count > 1 else ""
    match kind:
        case "empty":
            return Message(t"Skipped {count:,} empty {lines}, {location}.", "empty_lines_skipped")
        case "repeated_header":
            verb = "repeats" if count == 1 else "repeat"
            text = t"Skipped {count:,} {lines} that {verb} the header, {location}."
            return Message(text, "repeated_headers_skipped")
        case "short":
            text = t"Padded {count:,} short {lines} with missing values, {location}."
            return Message(text, "short_lines_padded")
        case "total" | "footnote":
            content = "a totals row" if kind == "total" else "notes"
            return Message(
                t"Skipped the end of {file} from line {line} on: {content}. "
                t"Set {Option('footer', 0)} to keep it as data.{others}",
                f"{kind}_skipped",
            )
        case _:
            content = "a totals row" if kind == "possible_total" else "a footnote"
            return Message(
                t"Line {line} of {file} may be {content}, but is kept as data. "
                t"Set {Option('footer')} to the number of lines to skip at the end.{others}",
                kind,
            )


def collect_skipped_lines(
    fragments: Sequence[Fragment], results: Sequence[BatchResult[BatchEvidence]]
) -> SkippedLines:
    """Merge the lines skipped above each table with those skipped in and below it."""
    by_file: dict[str | None, list[SkippedLines]] = {fragment.name: [] for fragment in fragments}
    for fragment in fragments:
        if fragment.skipped_lines.count:
            by_file[fragment.name].append(fragment.skipped_lines.relocate(fragment.name))
    for result in results:
        for event in result.evidence.line_events:
            by_file[result.file].append(event.skipped.relocate(result.file, result.lines_before))
    skipped = SkippedLines.concat(record for records in by_file.values() for record in records)
    file_order = {file: index for index, file in enumerate(by_file)}
    examples = sorted(skipped.examples, key=lambda line: (file_order[line.file], line.line))
    return SkippedLines(skipped.count, tuple(examples))
