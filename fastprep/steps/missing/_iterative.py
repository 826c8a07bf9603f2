"""Iterative imputation: each column in turn is predicted from the others by Bayesian ridge.

A regression needs only the Gram matrix, and filling a column changes one row and column of it, so
each round reads only the incomplete rows. `columns` arrays have one row per table column.
"""

import numpy as np

from fastprep.step import State

_TOLERANCE, _PRIOR, _MAX_ITERATIONS = 1e-3, 1e-6, 300  # As in scikit-learn.


def fit_regressions(columns: np.ndarray, mean: np.ndarray, round_count: int) -> State:
    """Return each round's regression weights, and the `order` of the columns within a round.

    The last element of `weights[round, column]` is the intercept.
    """
    column_count, nan_mask = len(columns), np.isnan(columns)
    tolerance = _TOLERANCE * max(np.nanmax(columns), -np.nanmin(columns))
    order = np.argsort(nan_mask.sum(axis=1), kind="stable")
    nan_indices = list(map(np.flatnonzero, nan_mask))
    rows = _build_design_matrix(columns, mean, nan_mask)
    gram, weights = rows.T @ rows, []
    for _ in range(round_count if column_count > 1 else 0):
        weights.append(np.zeros((column_count, column_count + 1)))
        row_changes = np.zeros(len(rows))
        for column in order:
            incomplete_rows = rows.take(nan_indices[column], axis=0)
            observed_gram = gram - incomplete_rows.T @ incomplete_rows
            weights[-1][column] = _fit_bayesian_ridge(observed_gram, column)
            predictions = incomplete_rows @ weights[-1][column]
            row_changes[nan_indices[column]] += np.abs(predictions - incomplete_rows[:, column])
            rows[nan_indices[column], column] = incomplete_rows[:, column] = predictions
            gram[column] = gram[:, column] = observed_gram[column] + predictions @ incomplete_rows
        if row_changes.max() < tolerance:
            break
    return {"order": order, "weights": np.reshape(weights, (-1, column_count, column_count + 1))}


def fill_in_place(state: State, columns: np.ndarray) -> None:
    """Replace the NaNs in `columns` by replaying the fitted regressions."""
    nan_mask = np.isnan(columns)
    rows, nan_indices = (
        _build_design_matrix(columns, state["mean"], nan_mask),
        list(map(np.flatnonzero, nan_mask)),
    )
    order = [column for column in state["order"] if len(nan_indices[column])]
    for weights in state["weights"]:
        for column in order:
            rows[nan_indices[column], column] = (
                rows.take(nan_indices[column], axis=0) @ weights[column]
            )
    for column in order:
        columns[column, nan_indices[column]] = (
            rows[nan_indices[column], column] + state["mean"][column]
        )


def _build_design_matrix(columns: np.ndarray, mean: np.ndarray, nan_mask: np.ndarray) -> np.ndarray:
    """Return the centered rows, with 0 for NaN and a last column of ones for the intercept."""
    rows = np.ones((columns.shape[1], len(columns) + 1))
    np.subtract(columns.T, mean, out=rows[:, :-1])
    np.copyto(rows[:, :-1], 0, where=nan_mask.T)
    return rows


def _fit_bayesian_ridge(gram: np.ndarray, column: int) -> np.ndarray:
    row_count = round(gram[-1, -1])
    means = gram[-1, :-1] / row_count
    scatter = gram[:-1, :-1] - row_count * np.outer(means, means)
    others = np.delete(np.arange(len(means)), column)
    eigenvalues, eigenvectors = np.linalg.eigh(scatter[np.ix_(others, others)])
    eigenvalues, total_squares = np.maximum(eigenvalues, 0), max(scatter[column, column], 0)
    projections = np.where(eigenvalues > 0, eigenvectors.T @ scatter[others, column], 0)

    # MacKay's updates of the precision of the noise and of the weights.
    noise_precision = 1 / (total_squares / row_count + np.finfo(float).eps)
    weight_precision, previous_weights = 1.0, np.inf
    for _ in range(_MAX_ITERATIONS):
        rotated_weights = projections / (eigenvalues + weight_precision / noise_precision)
        residual_squares = max(
            total_squares - rotated_weights @ (2 * projections - eigenvalues * rotated_weights), 0
        )
        degrees_of_freedom = (
            noise_precision * eigenvalues / (weight_precision + noise_precision * eigenvalues)
        ).sum()
        weight_precision = (degrees_of_freedom + 2 * _PRIOR) / (
            rotated_weights @ rotated_weights + 2 * _PRIOR
        )
        noise_precision = (max(row_count - degrees_of_freedom, 0) + 2 * _PRIOR) / (
            residual_squares + 2 * _PRIOR
        )
        current_weights = eigenvectors @ rotated_weights
        if np.abs(previous_weights - current_weights).sum() < _TOLERANCE:
            break
        previous_weights = current_weights
    weights = np.zeros(len(gram))
    weights[others] = eigenvectors @ (
        projections / (eigenvalues + weight_precision / noise_precision)
    )
    weights[-1] = means[column] - weights[:-1] @ means
    return weights
