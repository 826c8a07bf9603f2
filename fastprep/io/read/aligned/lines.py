"""Sampled lines of text, and the search for those that are the rows of an aligned table."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from fastprep.io.read.aligned.layout import get_token_pattern
from fastprep.io.read.aligned.offsets import WIDE_GAP
from fastprep.io.read.csv.fields import is_value
from fastprep.io.read.csv.grammar import Row
from fastprep.io.read.csv.header_rows import is_horizontal_rule

_MAX_METADATA_LINES = 40
_KEY_VALUE = re.compile(r"[^\d\s]\s*[:=]\s")


@dataclass
class SampledLine:
    index: int
    text: str
    quote: str

    @cached_property
    def is_comment(self) -> bool:
        return self.text.lstrip().startswith("#")

    @cached_property
    def tokens(self) -> list[str]:
        return re.findall(get_token_pattern(self.quote), self.text)

    @cached_property
    def value_count(self) -> int:
        return sum(map(is_value, self.tokens))

    @cached_property
    def is_padded(self) -> bool:
        return self.text.startswith("  ") or WIDE_GAP.search(self.text) is not None

    @property
    def is_quoted(self) -> bool:
        return len(self.tokens) > 1 and self.tokens[0][0] == self.tokens[0][-1] == self.quote

    def to_row(self) -> Row:
        return Row(self.tokens, len(self.tokens), 0, 0, True)


def uncomment_line(text: str) -> str:
    """Replace a leading `#`, or the `#Fields:` of a W3C log, with spaces to keep alignment."""
    return re.sub(r"^\s*#+(?:Fields:)?", lambda match: " " * len(match[0]), text)


def find_body(lines: list[SampledLine], is_requested: bool) -> list[SampledLine]:
    """Return the longest run of lines that look like data rows."""
    counts = Counter(len(line.tokens) for line in lines if line.value_count)
    usual_count = max(counts, key=counts.__getitem__, default=0)

    def is_row(line: SampledLine) -> bool:
        has_values = line.value_count * 2 >= len(line.tokens) or (
            line.value_count > 0 and len(line.tokens) == usual_count
        )
        return len(line.tokens) > 1 and (line.is_padded or line.is_quoted or has_values)

    runs: list[list[SampledLine]] = [[]]
    miss_count = 0
    for line in lines:
        if not is_row(line):
            miss_count += 1
        elif not is_horizontal_rule(line.tokens):
            if miss_count > 1:
                runs.append([])
            runs[-1].append(line)
            miss_count = 0
    longest_run = max(runs, key=len)
    if not longest_run:
        return lines[1:] or lines if is_requested else []
    # Bad lines divide a run, but titles must not include the rows before them.
    run_index = runs.index(longest_run)
    while run_index and runs[run_index - 1] and _has_same_shape(runs[run_index - 1], longest_run):
        run_index -= 1
    return _drop_leading_metadata([line for run in runs[run_index:] for line in run])


def _has_same_shape(run: list[SampledLine], other_run: list[SampledLine]) -> bool:
    shapes = {(len(line.tokens), line.value_count) for line in other_run if line.value_count}
    return (len(run[-1].tokens), run[-1].value_count) in shapes


def _drop_leading_metadata(rows: list[SampledLine]) -> list[SampledLine]:
    """Return `rows` from the first that has as many values as those further down."""
    lower_rows = rows[len(rows) // 2 :]
    usual_value_count = median(line.value_count for line in lower_rows)
    has_key_values = any(_KEY_VALUE.search(line.text) for line in lower_rows)
    start = 0
    for index, line in enumerate(rows[:-1][:_MAX_METADATA_LINES]):
        if _KEY_VALUE.search(line.text) and not has_key_values:
            start = index + 1
        elif index and usual_value_count and not line.value_count:
            previous = rows[index - 1]
            is_separated = line.index > previous.index + 1
            if previous.value_count and (
                is_separated or not _has_same_shape([previous], rows[index:])
            ):
                start = index
    rows = rows[start:]
    if not usual_value_count:
        return rows[1:] or rows
    is_data = (line.value_count * 2 >= usual_value_count for line in rows)
    return rows[next((index for index, has_values in enumerate(is_data) if has_values), 0) :]
