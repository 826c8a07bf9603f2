"""Vectorized scans of raw CSV bytes, for quotes, line ends, field counts and padding."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from fastprep.io.read.csv import bitmaps
from fastprep.io.read.csv.bitmaps import Bitmap, ByteArray, Positions, has_bits, iter_blocks
from fastprep.io.read.csv.grammar import Dialect

_LF, _CR, _SPACE, _COMMA = b"\n\r ,"
_HEAD_BYTES = 1 << 14


def count_byte(data: bytes, byte: int) -> int:
    return sum(int(np.count_nonzero(block == byte)) for block in iter_blocks(data))


def count_line_ends(data: bytes) -> int:
    """Count LF and CRLF line ends, or CR ones if there is no line feed."""
    return count_byte(data, _LF) or count_byte(data, _CR)


def find_line_end(data: bytes, line_count: int) -> int:
    """Return the offset after `line_count` of the line ends that `count_line_ends` counts."""
    byte, offset = _LF if b"\n" in data else _CR, 0
    for block in iter_blocks(data):
        positions = np.flatnonzero(block == byte)
        if len(positions) >= line_count:
            return offset + int(positions[line_count - 1]) + 1
        line_count, offset = line_count - len(positions), offset + len(block)
    return len(data)


class ByteScan:
    """The positions of the structural characters in `data`, which starts at a row."""

    low_bytes: Bitmap
    """The bytes below the comma: control characters, the space, quotes and the plus sign."""
    has_low_bytes_in_fields: bool
    """False if there is no quote, and each low byte is a separator, LF or CR."""
    quoted: Bitmap | None
    """The bytes from each opening quote to before its closing one. None if no quote opens."""
    has_regular_quotes: bool
    """Whether each quote opens or closes a field or is doubled, or all are literal.

    If so, a byte is quoted when an odd number of quotes precedes it, which is the rule that Polars
    applies. The last quote may be unclosed.
    """

    def __init__(self, data: bytes, dialect: Dialect) -> None:
        self.data, self.dialect = data, dialect
        self.max_byte = 0
        self._bitmaps: dict[str, Bitmap] = {}
        self._find_characters()
        self.line_feed_count = bitmaps.count_bits(self._bitmaps["\n"])
        self.quoted, self.has_regular_quotes = self._find_quoted_bytes()

    def _find_characters(self) -> None:
        """Build a bitmap for the separator, the line feed and each special character present."""
        data, dialect = self.data, self.dialect
        candidates = set(f"\0\t\r +{dialect.special_characters}") - {dialect.separator}
        expected = [character for character in candidates if ord(character) in data[:_HEAD_BYTES]]
        characters = ["\n", dialect.separator, *expected]
        predicates = [bitmaps.match_byte(ord(character)) for character in characters]
        self.low_bytes, *matches = bitmaps.build_bitmaps(data, [self._match_low_bytes, *predicates])
        self._bitmaps.update(zip(characters, matches, strict=True))
        # Typically, the first lines have every low byte that the text has.
        has_other_low_bytes = has_bits(self.low_bytes & ~reduce(np.bitwise_or, matches))
        absent = {
            ord(character)
            for character in candidates.difference(expected)
            if has_other_low_bytes or ord(character) >= _COMMA
        }
        for block in iter_blocks(data) if absent else ():
            for byte in [byte for byte in absent if (block == byte).any()]:
                [self._bitmaps[chr(byte)]] = bitmaps.build_bitmaps(data, [bitmaps.match_byte(byte)])
                absent.remove(byte)
        self.has_low_bytes_in_fields = has_other_low_bytes or any(
            map(self.has_character, candidates - {"\r"})
        )

    def _match_low_bytes(self, block: ByteArray) -> NDArray[np.bool_]:
        """Also update `max_byte`, while `block` is in the cache."""
        self.max_byte = max(self.max_byte, int(block.max()))
        return block < _COMMA

    def has_character(self, character: str) -> bool:
        """`character` is NUL, tab, CR, space, `+`, the quote or the escape, not the separator."""
        return character in self._bitmaps

    def get_bitmap(self, characters: str) -> Bitmap:
        """Return the positions of `characters`, one of which must occur or be the separator."""
        present = [self._bitmaps[key] for key in characters if key in self._bitmaps]
        return reduce(np.bitwise_or, present)

    def _get_unquoted_bitmap(self, characters: str) -> Bitmap:
        bitmap = self.get_bitmap(characters)
        return bitmap if self.quoted is None else bitmap & ~self.quoted

    def _find_quoted_bytes(self) -> tuple[Bitmap | None, bool]:
        dialect = self.dialect
        if self.has_character(dialect.escape):
            return None, False
        if not self.has_character(dialect.quote):
            return None, True
        quotes = self.get_bitmap(dialect.quote)
        quoted = bitmaps.compute_prefix_parity(quotes)
        ordinary = ~self.get_bitmap(f"{dialect.quote}{dialect.separator}\n\r")
        ordinary[-1] &= (1 << len(self.data) % 64) - 1
        misplaced = bitmaps.shift_forward(ordinary) & quoted
        misplaced |= bitmaps.shift_backward(ordinary) & ~quoted
        if not has_bits(misplaced & quotes):
            return quoted, True
        return (None, True) if self._are_literal(bitmaps.to_positions(quotes)) else (quoted, False)

    def _are_literal(self, quotes: Positions) -> bool:
        """Return whether none of `quotes` starts a field, even after spaces."""
        array, offsets = np.frombuffer(self.data, np.uint8), quotes - 1
        is_delimiter = np.zeros(256, bool)
        is_delimiter[[ord(self.dialect.separator), _LF, _CR]] = True
        for _ in range(8):
            if offsets[0] < 0 or is_delimiter.take(before := array.take(offsets)).any():
                break
            if not len(offsets := offsets[before == _SPACE] - 1):
                return True
        return False

    @property
    def ends_in_quotes(self) -> bool:
        return self.quoted is not None and bool(self.quoted[-1] >> 63)

    def has_lone_cr(self) -> bool:
        if not self.has_character("\r"):
            return False
        return has_bits(self.get_bitmap("\r") & ~bitmaps.shift_backward(self.get_bitmap("\n")))

    def is_simple_text(self) -> bool:
        """Return whether the text is certainly in Unicode NFC and has only ASCII spaces."""
        return self.max_byte < 0x80 or (
            self.max_byte < 0xCC
            and not any((block == 0xA0).any() for block in iter_blocks(self.data))
        )

    def find_padded_and_empty_fields(self) -> tuple[bool, bool]:
        """Return whether a field starts or ends with ASCII whitespace, and whether one is `""`.

        The quotes must be regular.
        """
        separator, has_empty_field = self.dialect.separator, False
        if self.quoted is None and not any(map(self.has_character, {" ", "\t"} - {separator})):
            return False, False
        edges = self._get_unquoted_bitmap(f"{separator}\n\r")
        whitespace = self.get_bitmap(" \t\n\r") & ~edges
        if self.quoted is not None:
            enclosing = bitmaps.find_neighbors(edges, True) & self.get_bitmap(self.dialect.quote)
            has_empty_field = has_bits(enclosing & bitmaps.shift_backward(enclosing))
            edges = edges | enclosing
        if has_bits(whitespace):
            whitespace &= bitmaps.find_neighbors(edges, True)
        return has_bits(whitespace), has_empty_field

    def find_last_row_end(self) -> int:
        """Return the offset after the last complete row. The quotes must be regular."""
        if self.quoted is None:
            return find_last_line_end(self.data)
        line_ends = self._get_unquoted_bitmap("\n\r")
        if self.data.endswith(b"\r"):  # A line feed may follow.
            word_index, bit_index = divmod(len(self.data) - 1, 64)
            line_ends[word_index] &= (1 << bit_index) - 1
        if not len(word_indices := np.flatnonzero(line_ends != 0)):
            return 0
        return int(word_indices[-1]) * 64 + int(line_ends[word_indices[-1]]).bit_length()

    def count_separators(self) -> int:
        """Count the unquoted separators. The quotes must be regular."""
        return bitmaps.count_bits(self._get_unquoted_bitmap(self.dialect.separator))

    def measure_rows(self) -> tuple[Positions, Positions]:
        """Return each row's field count and first line number.

        The text must end with a line feed, and its quotes must be regular and paired.
        """
        row_ends = bitmaps.to_positions(self._get_unquoted_bitmap("\n"))
        separators = self._get_unquoted_bitmap(self.dialect.separator)
        field_counts = np.diff(bitmaps.count_bits_before(separators, row_ends), prepend=0) + 1
        if len(row_ends) == self.line_feed_count:
            return field_counts, np.arange(1, len(row_ends) + 1)
        last_lines = bitmaps.count_bits_before(self.get_bitmap("\n"), row_ends[:-1])
        return field_counts, np.concatenate([[1], last_lines + 2])


def find_last_line_end(data: bytes) -> int:
    """Return the offset after the last complete line, or 0."""
    stop = len(data) - data.endswith(b"\r")  # A line feed may follow.
    end = data.rfind(b"\n", 0, stop)
    return max(end, data.rfind(b"\r", end + 1, stop)) + 1
