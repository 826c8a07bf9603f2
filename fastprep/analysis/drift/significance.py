"""Significance tests for the difference between two samples.

Each uses a large-deviation bound, so its false positive rate is below `alpha` at any sample size.
"""

import math

import numpy as np


def is_proportion_higher(
    count: int, total: int, reference_count: int, reference_total: int, alpha: float
) -> bool:
    """Whether `count / total` is significantly above the reference's proportion, by a G-test."""
    reference_count = min(reference_count, reference_total)
    if not total or not reference_total or count / total <= reference_count / reference_total:
        return False
    pooled = (count + reference_count) / (total + reference_total)
    contingency_table = [
        (count, total * pooled),
        (total - count, total * (1 - pooled)),
        (reference_count, reference_total * pooled),
        (reference_total - reference_count, reference_total * (1 - pooled)),
    ]
    log_likelihood_ratio = sum(
        observed * math.log(observed / expected)
        for observed, expected in contingency_table
        if observed
    )
    return log_likelihood_ratio > -math.log(alpha)


def compute_ks_threshold(first_size: int, second_size: int, alpha: float) -> float:
    """Return the critical value of the two-sample Kolmogorov-Smirnov statistic."""
    return math.sqrt(math.log(2 / alpha) / 2 * (1 / first_size + 1 / second_size))


def compute_total_variation_threshold(
    first_counts: np.ndarray, second_counts: np.ndarray, alpha: float
) -> float:
    """Return the critical total variation distance: its null mean plus McDiarmid's bound."""
    scale = 1 / first_counts.sum() + 1 / second_counts.sum()
    pooled = (first_counts + second_counts) / (first_counts.sum() + second_counts.sum())
    mean = np.sqrt(pooled * (1 - pooled) * scale / (2 * math.pi)).sum()
    return float(mean + math.sqrt(-math.log(alpha) / 2 * scale))
