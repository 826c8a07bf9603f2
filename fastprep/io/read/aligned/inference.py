"""Detect aligned text, and find its layout and first line.

Spaces also occur within the values of a single column or of a delimited file, so splitting at
them needs evidence: padding, typed columns under matching names, or quoted tokens.
"""

import re
from collections import Counter
from functools import cached_property
from statistics import median
from typing import Literal, NamedTuple

from fastprep.io.read.aligned.layout import AlignedLayout, get_token_pattern
from fastprep.io.read.aligned.lines import SampledLine, find_body, uncomment_line
from fastprep.io.read.aligned.offsets import WIDE_GAP, ColumnOccupancy
from fastprep.io.read.csv.fields import classify_field, find_typed_columns, is_unit, is_value
from fastprep.io.read.csv.grammar import Row
from fastprep.io.read.csv.header import is_header
from fastprep.io.read.csv.header_rows import is_horizontal_rule
from fastprep.io.read.csv.separator import SEPARATORS

type RequestedKind = Literal["whitespace", "aligned"] | None

_MAX_HEADER_DISTANCE = 6
_MAX_FOOTER_LINES = 5
_MAX_COINCIDENTAL_ROWS = 4
"""The maximum number of consecutive lines of free text that may share a layout by chance."""
_PROSE_PUNCTUATION = re.compile(r"[,:;](?: |$)|[a-z]{4}\.$")
_UNSPACED_SEPARATOR = re.compile(r"[,;|]\S|\t")
_PLAIN_NUMBERS = re.compile(r"[-0-9., ]+")
_GROUPED_NUMBER = re.compile(r"-?[0-9]{1,3}(?: [0-9]{3})*(?:[.,][0-9]+)?")


class AlignedTable(NamedTuple):
    layout: AlignedLayout
    start_index: int
    """The index of the table's first line."""


def infer_table(
    texts: list[str], quote: str, requested_kind: RequestedKind, is_csv: bool, starts_at_top: bool
) -> AlignedTable | None:
    """Return the table in the lines `texts`, or None if there is none.

    With `requested_kind`, no evidence is needed. With `starts_at_top`, no line is a title.
    """
    lines = [SampledLine(index, text, quote) for index, text in enumerate(texts) if text.strip()]
    body = find_body([line for line in lines if not line.is_comment], bool(requested_kind))
    if not body:
        return None
    inference = _LayoutInference(lines, body, requested_kind)
    if starts_at_top:
        first_line = lines[0]
        layout = inference.fit_layout(first_line) or inference.fit_layout(None)
    else:
        first_line, layout = inference.find_first_line()
    if not layout or not (requested_kind or inference.has_evidence(first_line, layout, is_csv)):
        return None
    return AlignedTable(layout, first_line.index)


class _LayoutInference:
    def __init__(
        self, lines: list[SampledLine], body: list[SampledLine], requested_kind: RequestedKind
    ) -> None:
        self.lines, self.body, self.requested_kind = lines, body, requested_kind
        counts = Counter(len(line.tokens) for line in body)
        self.token_count, regular_count = counts.most_common(1)[0]
        self.is_regular = regular_count == len(body)
        self.is_mostly_regular = regular_count * 3 >= len(body) * 2
        self.is_padded = sum(line.is_padded for line in body) * 2 >= len(body)
        self.value_count = median(line.value_count for line in body)

    @cached_property
    def columns(self) -> ColumnOccupancy:
        return ColumnOccupancy([line.text for line in self.body])

    def find_first_line(self) -> tuple[SampledLine, AlignedLayout | None]:
        """Return the topmost line that matches the body's columns, and the layout."""
        first_line, layout = self.body[0], None
        rows = [line.to_row() for line in self.body[:20]]
        has_own_header = self.is_regular and is_header(rows[0], rows[1:], strict=True)
        leading_lines = [line for line in self.lines if line.index < first_line.index]
        previous_index = first_line.index
        for line in [] if has_own_header else leading_lines[::-1][:_MAX_HEADER_DISTANCE]:
            is_separated = line.index < previous_index - 1
            if layout and (is_separated or not self._may_precede(line, first_line)):
                break
            if is_separated and not (line.is_padded or line.is_comment):
                break
            previous_index = line.index
            if is_horizontal_rule(uncomment_line(line.text).split() or ["----"]):
                continue
            candidate = self.fit_layout(line)
            if candidate and (not layout or candidate.field_count >= layout.field_count):
                first_line, layout = line, candidate
            elif layout or not (line.is_padded or line.value_count or len(line.tokens) == 1):
                break
        return first_line, layout or self.fit_layout(None) or self.fit_layout(first_line)

    def _may_precede(self, line: SampledLine, header: SampledLine) -> bool:
        """Return whether `line` may be the header, with `header` as units or data below it."""
        tokens = uncomment_line(header.text).split()
        if sum(map(is_unit, tokens)) * 2 > len(tokens):
            return True
        if line.is_comment or header.is_comment:
            return False
        if self.is_padded and not self.requested_kind:
            return line.is_padded
        return self.value_count < self.token_count

    def fit_layout(self, header_line: SampledLine | None) -> AlignedLayout | None:
        """Return a layout that splits both the body and `header_line`."""
        header = uncomment_line(header_line.text) if header_line else None
        offsets = None
        if self.requested_kind == "aligned" or (self.is_padded and not self.requested_kind):
            offsets = self.columns.find_offsets(header)
        aligned = AlignedLayout("aligned", len(offsets) + 1, offsets) if offsets else None
        if self.requested_kind == "aligned":
            return aligned
        if aligned and header and _PROSE_PUNCTUATION.search(header) and not WIDE_GAP.search(header):
            return None
        if aligned and not (self.is_regular and aligned.field_count == self.token_count):
            # With no header, equal token counts and no words, each token is a column.
            if header or not self.is_regular or self.value_count < self.token_count:
                return aligned
            aligned = None
        if aligned:
            return AlignedLayout("whitespace", self.token_count, aligned.offsets)
        if not (self.is_mostly_regular or self.requested_kind):
            return None
        if header_line and header and not self._names_each_token(header_line, header):
            return None
        return AlignedLayout("whitespace", self.token_count)

    def _names_each_token(self, line: SampledLine, header: str) -> bool:
        name_count = len(re.findall(get_token_pattern(line.quote), header))
        if name_count == self.token_count:
            return line.is_quoted or not _PROSE_PUNCTUATION.search(header)
        # R omits the name of the first column, which holds unique row names.
        row_names = [row.tokens[0] for row in self.body]
        is_counter = len(row_names) > 1 and row_names == [str(n + 1) for n in range(len(row_names))]
        is_indented = header.startswith(" ") and not line.is_comment
        has_row_names = line.is_quoted or (is_indented and (is_counter or self.is_padded))
        is_unique = len(set(row_names)) == len(row_names)
        return name_count == self.token_count - 1 and has_row_names and is_unique

    def has_evidence(self, first_line: SampledLine, layout: AlignedLayout, is_csv: bool) -> bool:
        """Return whether the lines are aligned text, and not delimited text or one column."""
        body, has_header = self.body, first_line.index < self.body[0].index
        other_lines = [line for line in self.lines if not line.is_comment]
        titles = [line for line in other_lines if line.index < first_line.index]
        body_indices = {line.index for line in body}
        mismatch_count = sum(
            line.index not in body_indices and not (line.index < body[0].index and line.is_padded)
            for line in other_lines
            if line.index > first_line.index and not is_horizontal_rule(line.tokens)
        )
        if layout.field_count < 2 or len(body) + has_header < 2:
            return False
        if mismatch_count > max(min(_MAX_FOOTER_LINES, len(body)), len(body) // 4):
            return False
        if self._is_delimited(first_line, titles):
            return False
        if first_line.is_quoted and all(line.is_quoted for line in body):
            return True
        has_header_over_values = has_header and self.value_count > 0
        has_adjacent_titles = bool(titles) and titles[-1].index - titles[0].index == len(titles) - 1
        has_adjacent_titles = has_adjacent_titles and titles[-1].index == first_line.index - 1
        if has_adjacent_titles and not has_header_over_values:
            # The first title may be the name of a single column.
            has_prose = len(titles) > 1 and all(len(line.tokens) > 2 for line in titles)
            if not (has_prose or (self.is_padded and len(titles[0].tokens) > 1)):
                return False
        is_mostly_typed = self.value_count * 2 > self.token_count
        may_be_name = (
            has_adjacent_titles and len(titles[0].tokens) <= 3 and "," not in titles[0].text
        )
        is_evident = layout.offsets or (is_mostly_typed and len(body) > len(titles))
        if is_csv and may_be_name and not is_evident:
            return False
        if not is_mostly_typed and not self._is_unlike_free_text(
            first_line, layout, titles, mismatch_count
        ):
            return False
        if self.is_padded:
            is_aligned = bool(layout.offsets) and (first_line.is_padded or has_header_over_values)
            # In a CSV file, unaligned runs of spaces below an unpadded name are irregular prose.
            has_typed_tokens = self.is_regular and self.value_count > 0
            may_be_prose = is_csv and has_header and not first_line.is_padded
            return is_aligned or is_mostly_typed or (has_typed_tokens and not may_be_prose)
        if (
            has_adjacent_titles
            and not has_header_over_values
            and any(len(line.tokens) == 1 for line in titles)
        ):
            return False
        return self._has_typed_tokens(has_header, is_csv)

    def _is_unlike_free_text(
        self,
        first_line: SampledLine,
        layout: AlignedLayout,
        titles: list[SampledLine],
        mismatch_count: int,
    ) -> bool:
        """Return False if a few lines of a text column may fit `layout` by chance.

        A line that does not fit is a valid value of that column, so it is evidence against.
        """
        texts = [line.text for line in self.body[:20]]
        rows = [
            Row(fields, len(fields), 0, 0, True)
            for fields in layout.split_lines(texts, first_line.quote)
        ]
        has_typed_column = any(
            sum(classify_field(field) == "word" for field in column.fields) * 4 < len(rows)
            for column in find_typed_columns(rows).values()
        )
        is_aligned = bool(layout.offsets) and first_line.is_padded
        if not titles and not mismatch_count:
            return has_typed_column or is_aligned
        if titles and titles[-1].index == first_line.index - 1:
            row_count = sum(line.index > first_line.index for line in self.body)
            if row_count <= min(len(titles) + mismatch_count, _MAX_COINCIDENTAL_ROWS):
                return False
        return len(rows) > 1 and (
            has_typed_column or (is_aligned and len(rows) > mismatch_count + 1)
        )

    def _is_delimited(self, first_line: SampledLine, titles: list[SampledLine]) -> bool:
        body = self.body
        if first_line.quote and sum(line.text.count(first_line.quote) for line in titles) % 2:
            return True  # The lines are within a quoted field.
        if sum(bool(_UNSPACED_SEPARATOR.search(line.text)) for line in titles) > len(body):
            return True
        separators = {s for s in SEPARATORS if sum(s in line.text for line in body) * 2 > len(body)}
        # Commas that the header lacks may be within values, such as `1,5` or `Lee, Ann`.
        if "," not in first_line.text and (self.is_padded or self.value_count == self.token_count):
            separators.discard(",")
        return bool(separators)

    def _has_typed_tokens(self, has_header: bool, is_csv: bool) -> bool:
        """Return whether single spaces divide columns, and not the words or parts of a value."""
        later_lines = [line for line in self.lines if line.index >= self.body[0].index]
        is_ragged = len({len(line.tokens) for line in later_lines}) > 1
        if is_ragged and all(_GROUPED_NUMBER.fullmatch(line.text.strip()) for line in later_lines):
            return False  # Numbers with digit grouping, such as `1 200` and `950`.
        texts = [line.text.strip() for line in self.body[:20]]
        if any(is_value(text) and not _PLAIN_NUMBERS.fullmatch(text) for text in texts):
            return False  # Such as `5 EUR` or `12 Jan 2020`.
        if self.value_count == self.token_count:
            return True
        if not has_header:
            is_mostly_typed = self.value_count > 1 and self.value_count * 2 >= self.token_count
            has_quotes = all(line.quote and line.quote in line.text for line in self.body)
            return not is_csv and (is_mostly_typed or (has_quotes and self.value_count > 0))
        # In a CSV file, `product name` above `Widget 1` is more likely to be one column.
        needs_two_values = (is_csv and self.token_count == 2) or not self.is_regular
        return self.value_count > needs_two_values
