"""Penalised least squares for many series at once, through their normal equations."""

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, Ints, compute_observed_mean, find_first_indices
from core.common.group_codes import combine_codes
from core.common.progress import Progress
from core.features.design_matrix import DesignBlock

MAX_ITERATIONS = 200
TOLERANCE = 1e-4
# Keeps the equations solvable when a column is constant or duplicates another.
DIAGONAL_JITTER = 1e-7


def solve_elastic_net(
    block: DesignBlock, values: Floats, ridge_penalty: float, lasso_penalty: float, progress: Progress
) -> tuple[Floats, Floats]:
    """Return the intercepts and the coefficients b (series × columns) for ``values`` (series × periods).

    They minimise ½ RSS + ½ ``ridge_penalty`` ‖b‖² + ``lasso_penalty`` ‖b‖₁ over the observed periods.
    """
    observed_mask = ~np.isnan(values)
    filled_values = np.nan_to_num(values)
    # Series with the same missing periods and covariates, usually the majority, share one Gram matrix.
    mask_keys = np.array([row.tobytes() for row in np.packbits(observed_mask, axis=1)], object)
    mask_codes = pd.factorize(mask_keys)[0]
    group_indices = combine_codes([mask_codes, block.covariate_set_indices], len(values))
    representative_indices = find_first_indices(group_indices, int(group_indices.max()) + 1)
    shared_columns = block.shared_columns[: values.shape[1]]
    covariate_columns = block.covariate_columns[..., : values.shape[1]]
    gram_matrices, column_means = _compute_centred_gram_matrices(
        shared_columns=shared_columns,
        covariate_columns=covariate_columns[block.covariate_set_indices[representative_indices]],
        observed_mask=observed_mask[representative_indices],
        mask_codes=mask_codes[representative_indices],
        progress=progress,
    )
    diagonal_indices = np.arange(gram_matrices.shape[1])
    gram_matrices[:, diagonal_indices, diagonal_indices] += ridge_penalty + DIAGONAL_JITTER

    series_means = compute_observed_mean(values, default=0)
    centred_values = (filled_values - series_means[:, None]) * observed_mask
    shared_moments = centred_values @ shared_columns
    covariate_moments = (covariate_columns[block.covariate_set_indices] @ centred_values[..., None])[..., 0]
    moments = np.hstack([shared_moments, covariate_moments])
    if lasso_penalty:
        coefficients = _run_coordinate_descent(gram_matrices[group_indices], moments, lasso_penalty, progress)
    else:
        coefficients = np.empty_like(moments)
        for group_index, gram_matrix in enumerate(gram_matrices):
            group_mask = group_indices == group_index
            coefficients[group_mask] = np.linalg.solve(gram_matrix, moments[group_mask].T).T
    intercepts = series_means - (column_means[group_indices] * coefficients).sum(axis=1)
    return intercepts, coefficients


def _compute_centred_gram_matrices(
    shared_columns: Floats,
    covariate_columns: Floats,
    observed_mask: Bools,
    mask_codes: Ints,
    progress: Progress,
) -> tuple[Floats, Floats]:
    """Return XᵀX of the centred columns, and the column means, over each group's observed periods.

    ``shared_columns`` is periods × columns, ``covariate_columns`` is groups × columns × periods, and
    ``observed_mask`` is groups × periods. Groups with the same mask have the same value in ``mask_codes``.
    """
    covariate_columns = covariate_columns * observed_mask[:, None]
    period_count, shared_count = shared_columns.shape
    group_count, covariate_count, _ = covariate_columns.shape
    column_count = shared_count + covariate_count
    gram_matrices = np.empty((group_count, column_count, column_count))
    for mask_code in np.unique(mask_codes):
        progress.check_cancelled()
        has_mask_code = mask_codes == mask_code
        observed_rows = shared_columns[observed_mask[np.argmax(has_mask_code)]]
        gram_matrices[has_mask_code, :shared_count, :shared_count] = observed_rows.T @ observed_rows
    cross_products = covariate_columns.reshape(-1, period_count) @ shared_columns
    cross_products = cross_products.reshape(group_count, covariate_count, shared_count)
    gram_matrices[:, shared_count:, :shared_count] = cross_products
    gram_matrices[:, :shared_count, shared_count:] = cross_products.transpose(0, 2, 1)
    gram_matrices[:, shared_count:, shared_count:] = covariate_columns @ covariate_columns.transpose(0, 2, 1)
    column_sums = np.hstack([observed_mask @ shared_columns, covariate_columns.sum(axis=2)])
    column_means = column_sums / np.maximum(observed_mask.sum(axis=1, keepdims=True), 1)
    return gram_matrices - column_sums[:, :, None] * column_means[:, None, :], column_means


def _run_coordinate_descent(
    gram_matrices: Floats, moments: Floats, lasso_penalty: float, progress: Progress
) -> Floats:
    """Return the coefficients from each series' XᵀX (``gram_matrices``) and Xᵀy (``moments``).

    Each update soft-thresholds one column for all series at once.
    """
    coefficients = np.zeros_like(moments)
    for _ in range(MAX_ITERATIONS):
        progress.check_cancelled()
        previous_coefficients = coefficients.copy()
        for column_index in range(moments.shape[1]):
            diagonal = gram_matrices[:, column_index, column_index]
            # The column's inner product with the residuals of all the other columns.
            partial_moment = (
                moments[:, column_index]
                - np.einsum("sp,sp->s", gram_matrices[:, column_index], coefficients)
                + diagonal * coefficients[:, column_index]
            )
            shrunk_magnitude = np.maximum(np.abs(partial_moment) - lasso_penalty, 0)
            coefficients[:, column_index] = np.sign(partial_moment) * shrunk_magnitude / diagonal
        if np.abs(coefficients - previous_coefficients).max(initial=0) < TOLERANCE:
            break
    return coefficients
