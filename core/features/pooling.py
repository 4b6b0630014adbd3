"""Denoises sales by pooling related series and by smoothing over adjacent periods."""

import numpy as np
import pandas as pd

from core.common.arrays import (
    Floats,
    Ints,
    apply_blockwise,
    compute_observed_mean,
    compute_observed_median,
    divide_safely,
)
from core.common.progress import Progress
from core.timeseries.hierarchy import Level
from core.timeseries.panel import Panel

MIN_POOL_SIZE = 8
# The weights of the low-rank residual: unchanged, and after a Gaussian filter with a sigma of two periods.
RAW_RESIDUAL_WEIGHT = 0.25
SMOOTHED_RESIDUAL_WEIGHT = 0.4
# Fluctuations up to this multiple of their median size are halved. Any excess is kept as a real peak.
NOISE_CLIP_FACTOR = 2
# From this standard deviation upwards, FFT convolution is faster than direct convolution.
MIN_FFT_SIGMA = 20


def choose_pooling_groups(panel: Panel) -> tuple[str, Ints]:
    """Return the label column whose groups are most correlated, and the group index of each series.

    An empty column name means that all series form one group.
    """
    centred = np.nan_to_num(panel.values - compute_observed_mean(panel.values)[:, None])
    unit_vectors = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)

    def compute_mean_correlation(group_indices: Ints) -> float:
        """Return the mean correlation of a series with the rest of its group; 0 in groups below MIN_POOL_SIZE."""
        group_sizes = np.bincount(group_indices)
        group_sums = Level((), group_indices).summing_matrix @ unit_vectors
        is_pooled = group_sizes >= MIN_POOL_SIZE
        # For n unit vectors, |sum|² − n is the sum of the correlations of all ordered pairs.
        pair_sums = (group_sums**2).sum(axis=1) - group_sizes
        return float((pair_sums[is_pooled] / (group_sizes[is_pooled] - 1)).sum() / panel.series_count)

    groupings = {"": np.zeros(panel.series_count, int)}
    groupings |= {name: pd.factorize(column)[0] for name, column in panel.labels.items()}
    best_name = max(groupings, key=lambda name: compute_mean_correlation(groupings[name]))
    return best_name, groupings[best_name]


def compute_low_rank_approximation(
    values: Floats, group_indices: Ints, rank: int, progress: Progress
) -> Floats:
    """Reduce each group of ``values`` (series × periods) to at most ``rank`` leading components.

    The other components are mostly noise. Groups with fewer than MIN_POOL_SIZE series are unchanged.
    """
    approximation = values.copy()
    for group_index in np.flatnonzero(np.bincount(group_indices) >= MIN_POOL_SIZE):
        progress.check_cancelled()
        in_group = group_indices == group_index
        block = values[in_group].astype(float)
        level = compute_observed_mean(block, default=0)[:, None]
        scale = np.sqrt(compute_observed_mean(np.abs(block), default=0))[:, None] + 1e-9
        group_rank = min(rank, len(block) // 2)
        reconstruction = level + scale * _truncate_rank(np.nan_to_num((block - level) / scale), group_rank)
        approximation[in_group] = np.where(np.isnan(block), np.nan, reconstruction)
    return approximation


def _truncate_rank(matrix: Floats, rank: int) -> Floats:
    """Return the truncated SVD reconstruction of ``matrix``.

    It uses the eigenvectors of the smaller Gram matrix, which is several times as fast as an SVD.
    """
    from scipy.linalg import eigh

    row_count, column_count = matrix.shape
    if row_count < column_count:
        return _truncate_rank(matrix.T, rank).T
    _, eigenvectors = eigh(matrix.T @ matrix, subset_by_index=(max(0, column_count - rank), column_count - 1))
    return matrix @ eigenvectors @ eigenvectors.T


def compute_denoised_sales(panel: Panel, groups: Ints, rank: int, progress: Progress) -> Floats:
    """Return the low-rank approximation of ``panel.values`` plus a shrunken residual.

    Only periods of up to a week are smoothed over time, because the seasonal effects of adjacent months are only
    weakly related.
    """
    low_rank = compute_low_rank_approximation(panel.values, groups, rank, progress)
    residuals = panel.values - low_rank
    if panel.period.duration_days > 7:
        return low_rank + (RAW_RESIDUAL_WEIGHT + SMOOTHED_RESIDUAL_WEIGHT / 2) * residuals
    denoised = (
        low_rank
        + RAW_RESIDUAL_WEIGHT * residuals
        + SMOOTHED_RESIDUAL_WEIGHT * apply_gaussian_filter(residuals, sigma=2)
    )
    if panel.period.duration_days < 7:
        return denoised
    return _reduce_weekly_fluctuations(panel, denoised)


def _reduce_weekly_fluctuations(panel: Panel, values: Floats) -> Floats:
    """Halve the small fluctuations of ``values``, unless that predicts the following year's actuals worse."""
    fluctuations = values - apply_gaussian_filter(values, sigma=1)
    limit = NOISE_CLIP_FACTOR * compute_observed_median(np.abs(fluctuations))[:, None]
    damped = values - np.clip(fluctuations, -limit, limit) / 2
    year_length = panel.period.periods_per_year

    def compute_yearly_error(candidate: Floats) -> float:
        return float(np.nansum(abs(panel.values[:, year_length:] - candidate[:, :-year_length])))

    # Fluctuations that recur a year later are seasonality, not noise.
    return min(damped, values, key=compute_yearly_error)


@apply_blockwise
def apply_gaussian_filter(values: Floats, sigma: float) -> Floats:
    """Smooth each row with a Gaussian kernel of standard deviation ``sigma`` periods, skipping missing values."""
    from scipy.ndimage import gaussian_filter1d

    def apply_kernel(rows: Floats) -> Floats:
        if sigma < MIN_FFT_SIGMA:
            return gaussian_filter1d(rows, sigma, axis=1, mode="constant")
        from scipy.signal import fftconvolve

        radius = int(4 * sigma + 0.5)
        kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
        return fftconvolve(rows.astype(float), kernel[None], mode="same", axes=1).round(9).astype(np.float32)

    weighted_sums = apply_kernel(np.nan_to_num(values))
    weights = apply_kernel((~np.isnan(values)).astype(np.float32))
    return divide_safely(weighted_sums, weights, 0)
