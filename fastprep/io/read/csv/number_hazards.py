"""Detect text that Polars' native number parser would accept but alter, such as `007`."""

from typing import NamedTuple

import numpy as np

from fastprep.io.read.csv import bitmaps
from fastprep.io.read.csv.bitmaps import Bitmap, find_run_starts, has_bits
from fastprep.io.read.csv.byte_scan import ByteScan

_ZERO, _FIRST_LETTER = b"0A"
_DATE_SEPARATORS = frozenset("-/:")


class NumberHazards(NamedTuple):
    leading_zero_count: int
    """The number of positions where a field may start with `0` and another digit.

    It is 0 if all of them start a date or a time, which is no number.
    """
    may_be_extreme: bool
    """Whether a float might be huge, infinite or NaN."""
    may_lose_digits: bool
    """Whether a float might lose digits."""
    plus_sign_count: int
    """The number of positions where a field may start with `+`."""


def find_number_hazards(scan: ByteScan, decimal: str | None) -> NumberHazards:
    """`decimal` is None if no float column is parsed."""
    boundaries = scan.low_bytes | scan.get_bitmap(scan.dialect.separator + scan.dialect.quote)
    starts = _find_number_starts(scan, boundaries)
    [zeros] = bitmaps.build_bitmaps(scan.data, [bitmaps.match_byte(_ZERO)])
    has_long_field = decimal is not None and _may_have_15_byte_field(boundaries, len(scan.data))
    return NumberHazards(
        _count_leading_zeros(scan, starts & zeros),
        decimal is not None and (has_long_field or scan.max_byte >= _FIRST_LETTER),
        decimal is not None and has_long_field and _has_18_digits(scan.data, zeros, ord(decimal)),
        bitmaps.count_bits(starts & scan.get_bitmap("+")) if scan.has_character("+") else 0,
    )


def _find_number_starts(scan: ByteScan, boundaries: Bitmap) -> Bitmap:
    """Return the offsets after a delimiter, or after two `boundaries`, such as `,"` or ` +`."""
    starts = bitmaps.shift_forward(boundaries, True)
    if not scan.has_low_bytes_in_fields:
        return starts
    delimiters = scan.get_bitmap(f"{scan.dialect.separator}\n\r")
    return bitmaps.shift_forward(delimiters | (starts & boundaries), True)


def _count_leading_zeros(scan: ByteScan, initial_zeros: Bitmap) -> int:
    data, dialect = scan.data, scan.dialect
    if bitmaps.count_bits(initial_zeros) > len(data) // 256:
        # Another scan is faster than visiting each `0` and `0.5`.
        [above_punctuation] = bitmaps.build_bitmaps(data, [lambda block: block >= _ZERO])
        initial_zeros &= bitmaps.shift_backward(above_punctuation)
    array, positions = np.frombuffer(data, np.uint8), bitmaps.to_positions(initial_zeros)
    positions = positions[array.take(positions + 1, mode="clip") - _ZERO < 10]
    continues_date = np.zeros(256, bool)
    continues_date[list(map(ord, _DATE_SEPARATORS - {dialect.separator, dialect.quote}))] = True
    are_dates = continues_date.take(array.take(positions + 2, mode="clip")).all()
    return 0 if are_dates else len(positions)


def _may_have_15_byte_field(boundaries: Bitmap, size_bytes: int) -> bool:
    """Such a field covers one whole byte of the bitmap, and the adjacent half of another."""
    octets = boundaries.view(np.uint8)[: size_bytes // 8 + 1]
    earlier, later = octets[:-1], octets[1:]
    return not (
        (earlier | (later & 0x0F)).min(initial=1) and ((earlier & 0xF0) | later).min(initial=1)
    )


def _has_18_digits(data: bytes, zeros: Bitmap, decimal: int) -> bool:
    """Return whether a number has 18 significant digits, with or without the `decimal` byte."""
    digits, points = bitmaps.build_bitmaps(
        data, [lambda block: block - _ZERO < 10, bitmaps.match_byte(decimal)]
    )
    starts = find_run_starts(digits | points, 18) & digits & ~zeros
    return has_bits(starts) and has_bits(
        starts & (find_run_starts(digits, 18) | find_run_starts(digits | points, 19))
    )
