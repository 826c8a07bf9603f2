"""Compute the target row count of each class from the current class `sizes`."""

from fractions import Fraction

import numpy as np


def round_fraction(count: int, fraction: float) -> int:
    """Return `count * fraction`, rounded half up. `fraction` is read as a decimal, not a float."""
    return int(count * Fraction(str(fraction)) + Fraction(1, 2))


def grow_to_ratio(sizes: np.ndarray, ratio: float) -> np.ndarray:
    """Raise each size to `ratio` times the largest, rounded down as imbalanced-learn does."""
    return sizes + np.maximum((sizes.max() * ratio - sizes).astype(np.int64), 0)


def shrink_to_ratio(sizes: np.ndarray, ratio: float) -> np.ndarray:
    """Cap each size at the smallest size divided by `ratio`."""
    return np.minimum(sizes, int(min(sizes.min() / ratio, sizes.max())))


def multiply_minority(sizes: np.ndarray, factor: int) -> np.ndarray:
    return np.where(sizes == sizes.min(), sizes * factor, sizes)


def reduce_majority(sizes: np.ndarray, fraction: float) -> np.ndarray:
    return np.where(sizes == sizes.max(), max(round_fraction(int(sizes.max()), fraction), 1), sizes)


def apportion_within(total: int, sizes: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Like `apportion`, but cap each count at its limit and redistribute the excess."""
    is_capped = limits <= 0
    while True:
        remaining = max(total - int(limits[is_capped].sum()), 0) if not is_capped.all() else 0
        counts = np.where(is_capped, limits, apportion(remaining, np.where(is_capped, 0, sizes)))
        if (counts <= limits).all():
            return counts
        is_capped |= counts > limits


def apportion(total: int, sizes: np.ndarray) -> np.ndarray:
    """Split `total` into integers proportional to `sizes`, by the largest remainder method."""
    size_sum = max(int(sizes.sum()), 1)
    numerators = sizes.astype(object if total * size_sum >= 2**63 else np.int64) * total
    counts, remainders = (numerators // size_sum).astype(np.int64), numerators % size_sum
    counts[np.argsort(-remainders, kind="stable")[: total - counts.sum()]] += 1
    return counts
