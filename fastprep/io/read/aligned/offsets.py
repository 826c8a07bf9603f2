"""Infer the character offsets at which aligned lines split into fields."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fastprep.io.read.csv.fields import is_value

_TOKEN, _SPACES = re.compile(r"\S+"), re.compile(" +")
WIDE_GAP = re.compile(r"\S(?<![a-z][.!?])(?:  |\t)\s*\S|\S   +\S")
"""Padding between tokens, as opposed to the spacing of words and sentences."""
_MAX_MISFIT_FRACTION = 1 / 3


class ColumnOccupancy:
    """The character positions that the sampled `lines` of a table's body occupy."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines
        width = max(map(len, lines))
        characters = np.array(lines, dtype=f"<U{width}").view(np.uint32).reshape(len(lines), width)
        self.counts: list[int] = (characters > ord(" ")).sum(axis=0).tolist()
        self.occupancy = "".join("x" if count else " " for count in self.counts)

    def find_offsets(self, header: str | None) -> tuple[int, ...] | None:
        """Return offsets that split the body and `header`, or None if they are not aligned."""
        if header is None:
            gaps = re.finditer(r"(?<=x) {2,}(?=x)", self.occupancy)
            offsets = [self._choose_offset(*gap.span()) for gap in gaps]
        else:
            offsets = self._find_header_offsets(header)
        return tuple(offsets) if offsets and self._are_valid(offsets, header) else None

    def _find_header_offsets(self, header: str) -> list[int]:
        spans = [token.span() for token in _TOKEN.finditer(header)]
        if not spans:
            return []
        occupancy = self.occupancy.ljust(len(header))
        offsets = []
        # A column of row labels has no name.
        if gap := re.search(r"x( {2,})", occupancy[: spans[0][0]]):
            offsets.append(self._choose_offset(*gap.span(1)))
        for (_, left_end), (right_start, right_end) in pairwise(spans):
            field_start = offsets[-1] if offsets else 0
            gaps = [gap.span() for gap in _SPACES.finditer(occupancy, left_end, right_start)]
            # The padding before a right-aligned value does not end its field.
            gaps = [gap for gap in gaps if "x" in occupancy[field_start : gap[0]]] or gaps
            widest = max(gaps, key=lambda gap: (gap[1] - gap[0], gap), default=None)
            if right_start - left_end > 1:
                offsets.append(
                    self._choose_offset(*widest)
                    if widest
                    else min(range(left_end, right_start), key=self.counts.__getitem__)
                )
            elif widest and self._is_boundary(field_start, left_end, right_end):
                offsets.append(left_end)
        return offsets

    def _is_boundary(self, start: int, offset: int, end: int) -> bool:
        """Return whether the single space at `offset` divides two names, and not two words."""
        left = [line[start:offset] for line in self.lines if line[start:offset].strip()]
        right = [line[offset:] for line in self.lines if line[offset : end + 1].strip()]
        if not left or not right:
            return False
        is_padded = any(field.endswith(" ") for field in left) or any(
            field[1] == " " for field in right
        )
        return (
            is_padded or left[0].strip()[-2:].strip("%").isdigit() or is_value(right[0].split()[0])
        )

    def _choose_offset(self, start: int, end: int) -> int:
        """Divide a gap so that longer values fit: text grows rightward, and numbers leftward."""
        right_tokens = (line[end:].split()[0] for line in self.lines if line[end : end + 1].strip())
        if (right_token := next(right_tokens, None)) and not is_value(right_token):
            return end - 1
        return (start + end) // 2

    def _are_valid(self, offsets: list[int], header: str | None) -> bool:
        """Return False if many lines have a divided token, or a field that holds several."""
        spans = list(pairwise([0, *offsets, None]))

        def is_misfit(line: str) -> bool:
            if any(len(line[offset - 1 : offset + 1].strip()) == 2 for offset in offsets):
                return True
            fields = [line[start:end].strip() for start, end in spans]
            return any(WIDE_GAP.search(field) or _has_several_numbers(field) for field in fields)

        if header and any(WIDE_GAP.search(header[start:end]) for start, end in spans):
            return False
        return sum(map(is_misfit, self.lines)) <= len(self.lines) * _MAX_MISFIT_FRACTION


def _has_several_numbers(field: str) -> bool:
    return " " in field and not is_value(field) and all(map(is_value, field.split()))
