"""Bitmaps with one bit for each byte of a text, so that NumPy tests 64 positions at a time.

Bit `i % 64` of word `i // 64` stands for offset `i`. At least one bit follows the text's last.
Unlike the methods of `bytes`, these functions release the GIL.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

type Bitmap = NDArray[np.uint64]
type Positions = NDArray[np.intp]
type ByteArray = NDArray[np.uint8]
type BytePredicate = Callable[[ByteArray], NDArray[np.bool_]]

BLOCK_BYTES = 1 << 20
"""A block stays in the CPU cache. With smaller ones, threads contend for the GIL."""


def iter_blocks(data: bytes) -> Iterator[ByteArray]:
    array = np.frombuffer(data, np.uint8)
    for start in range(0, len(array), BLOCK_BYTES):
        yield array[start : start + BLOCK_BYTES]


def match_byte(byte: int) -> BytePredicate:
    return lambda block: block == byte


def build_bitmaps(data: bytes, predicates: Sequence[BytePredicate]) -> list[Bitmap]:
    """Return the bitmap of each predicate, reading `data` from memory only once."""
    bitmaps = [np.empty(len(data) // 64 + 1, "<u8") for _ in predicates]
    for bitmap in bitmaps:
        bitmap[-1] = 0
    for index, block in enumerate(iter_blocks(data)):
        for bitmap, predicate in zip(bitmaps, predicates, strict=True):
            packed = np.packbits(predicate(block), bitorder="little")
            bitmap.view(np.uint8)[index * BLOCK_BYTES // 8 :][: len(packed)] = packed
    return bitmaps


def has_bits(bitmap: Bitmap) -> bool:
    return bool(bitmap.max())


def count_bits(bitmap: Bitmap) -> int:
    return int(np.bitwise_count(bitmap).sum(dtype=np.uint32 if len(bitmap) < 1 << 26 else None))


def shift_forward(bitmap: Bitmap, first_bit: bool = False) -> Bitmap:
    """Return the offsets that follow those of `bitmap`, and offset 0 if `first_bit`."""
    shifted = bitmap << 1
    shifted[1:] |= bitmap[:-1] >> 63
    shifted[0] |= first_bit
    return shifted


def shift_backward(bitmap: Bitmap, distance: int = 1) -> Bitmap:
    """Return the offsets that precede those of `bitmap` by `distance`, which is below 64."""
    shifted = bitmap >> distance
    shifted[:-1] |= bitmap[1:] << (64 - distance)
    return shifted


def find_neighbors(bitmap: Bitmap, first_bit: bool = False) -> Bitmap:
    """Return the offsets next to those of `bitmap`, and offset 0 if `first_bit`."""
    neighbors = shift_forward(bitmap, first_bit)
    neighbors |= shift_backward(bitmap)
    return neighbors


def compute_prefix_parity(bitmap: Bitmap) -> Bitmap:
    """Return the offsets up to and including which an odd number of bits is set."""
    parity, shifted = bitmap.copy(), np.empty_like(bitmap)
    for distance in (1, 2, 4, 8, 16, 32):
        parity ^= np.left_shift(parity, distance, out=shifted)
    # The arithmetic shift fills each word with its last bit.
    np.right_shift(parity.view(np.int64), 63, out=shifted.view(np.int64))
    parity[1:] ^= np.bitwise_xor.accumulate(shifted[:-1])
    return parity


def find_run_starts(bitmap: Bitmap, length: int) -> Bitmap:
    """Return the offsets at which `length` consecutive bits are set."""
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        bitmap, covered = bitmap & shift_backward(bitmap, step), covered + step
    return bitmap


def to_positions(bitmap: Bitmap) -> Positions:
    """Return the offsets of the set bits, in ascending order."""
    word_indices = np.flatnonzero(bitmap != 0)
    words = bitmap.take(word_indices)
    lower_bits = words - 1
    if not (words & lower_bits).any():  # Each word has one bit.
        return (word_indices << 6) + np.bitwise_count(lower_bits)
    offsets = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little").view(bool))
    if len(words) == len(bitmap):
        return offsets
    return (word_indices.take(offsets >> 6) << 6) + (offsets & 63)


def count_bits_before(bitmap: Bitmap, offsets: Positions) -> Positions:
    """Return the number of set bits below each of `offsets`."""
    word_indices = offsets >> 6
    upper_bits = ~np.uint64(0) << (offsets & 63).view(np.uint64)
    prefix_counts = np.bitwise_count(bitmap).astype(np.intp)
    counts: Positions = prefix_counts.cumsum(out=prefix_counts).take(word_indices)
    counts -= np.bitwise_count(bitmap.take(word_indices) & upper_bits)
    return counts
