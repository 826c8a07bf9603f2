"""Points with numeric and categorical coordinates, and their distance metric."""

from typing import NamedTuple, Self

import numpy as np

from fastprep.core.frozen_dataclass import frozen_dataclass


class Pairs(NamedTuple):
    """Parallel index arrays that pair queries with their candidate neighbors."""

    query_indices: np.ndarray
    point_indices: np.ndarray


@frozen_dataclass(eq=False)
class Points:
    """Rows of finite `numbers` and of category `codes`.

    The squared distance of two rows is the squared Euclidean distance of their `numbers`, plus
    `mismatch` for each code in which they differ.
    """

    numbers: np.ndarray
    codes: np.ndarray
    mismatch: float

    @classmethod
    def from_arrays(
        cls, numbers: np.ndarray, codes: np.ndarray | None = None, mismatch: float = 1.0
    ) -> Self:
        numbers = np.ascontiguousarray(numbers, dtype=np.float64)
        if not np.isfinite(numbers).all():
            raise ValueError("Nearest-neighbor search requires finite values in `numbers`.")
        if codes is None:
            codes = np.empty((len(numbers), 0), np.uint8)
        return cls(numbers, codes, mismatch)

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray) -> Points:
        return Points(self.numbers.take(rows, axis=0), self.codes.take(rows, axis=0), self.mismatch)

    def compute_squared_distances(
        self, rows: np.ndarray, others: Points, other_rows: np.ndarray
    ) -> np.ndarray:
        """Return the squared distance from each `self[rows[i]]` to `others[other_rows[i]]`."""
        squares = np.empty(len(rows))
        column_count = self.numbers.shape[1] + self.codes.shape[1]
        block_size = max(1, 2**16 // max(column_count, 1))
        for start in range(0, len(rows), block_size):
            block = slice(start, start + block_size)
            differences = others.numbers.take(other_rows[block], axis=0)
            differences -= self.numbers.take(rows[block], axis=0)
            np.einsum("ij,ij->i", differences, differences, out=squares[block])
            if self.codes.shape[1]:
                is_different = self.codes.take(rows[block], axis=0) != others.codes.take(
                    other_rows[block], axis=0
                )
                squares[block] += self.mismatch * is_different.sum(axis=1)
        return squares

    def find_first_duplicates(self) -> np.ndarray | None:
        """Return the index of the first row equal to each row, or None if all are distinct."""
        hashes = np.zeros(len(self), np.uint64)
        weights = _hash_uint64(
            np.arange(1, self.numbers.shape[1] + 1, dtype=np.uint64)
        ) | np.uint64(1)
        for start in range(0, len(self), 4096):
            bits = (self.numbers[start : start + 4096] + 0.0).view(np.uint64)
            hashes[start : start + 4096] = (bits ^ (bits >> np.uint64(32))) @ weights
        for column in self.codes.T:
            hashes = _hash_uint64(hashes) + column.astype(np.uint64)
        sorted_hashes = np.sort(hashes)
        if (sorted_hashes[1:] != sorted_hashes[:-1]).all():
            return None
        _, first_indices, groups = np.unique(hashes, return_index=True, return_inverse=True)
        first = first_indices[groups]
        # After a hash collision, a row maps to itself. That is slower, but still exact.
        rows = np.flatnonzero(first != np.arange(len(self)))
        for column in (*self.numbers.T, *self.codes.T):
            unequal = rows[column[rows] != column[first[rows]]]
            first[unequal] = unequal
        return first


def _hash_uint64(values: np.ndarray) -> np.ndarray:
    """Apply the SplitMix64 finalizer, a bijective hash of unsigned 64-bit integers."""
    mixed = values ^ (values >> np.uint64(30))
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed
