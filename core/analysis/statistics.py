"""The statistics from which the figures are built."""

import numpy as np

from core.common.arrays import (
    Bools,
    Floats,
    Ints,
    compute_observed_mean,
    count_observed,
    divide_safely,
    has_sales,
)
from core.models.seasonality import compute_centred_mean, compute_seasonal_indices

# Syntetos and Boylan's thresholds for the average demand interval (ADI), in periods, and for the squared
# coefficient of variation of the non-zero demand.
ADI_THRESHOLD = 1.32
CV_SQUARED_THRESHOLD = 0.49
DEMAND_CLASS_NAMES = ("Smooth", "Erratic", "Intermittent", "Lumpy")


def interpolate_missing(values: Floats) -> Floats:
    """Return ``values`` without leading and trailing NaNs, and with the other NaNs linearly interpolated."""
    observed_indices = np.flatnonzero(~np.isnan(values))
    if not len(observed_indices):
        return values[:0]
    indices = np.arange(observed_indices[0], observed_indices[-1] + 1)
    return np.interp(indices, observed_indices, values[observed_indices])


def decompose_series(values: Floats, season_length: int) -> tuple[Floats, Floats]:
    """Return the trend and the seasonal component of the classical additive decomposition of ``values``."""
    trend = compute_centred_mean(values[None], season_length)
    seasonal_indices = compute_seasonal_indices(values[None], trend, season_length, multiplicative=False)
    return trend[0], np.resize(seasonal_indices[0], len(values))


def compute_seasonal_profile(
    values: Floats, category_indices: Ints, category_count: int, cycle_length: int
) -> Floats:
    """Return the sales of each category, such as a weekday, as a ratio to the mean over the categories.

    ``category_indices`` has one element per period. Sales are relative to the trend if ``values`` covers the two
    cycles that are needed to estimate it.
    """
    if len(values) >= 2 * cycle_length:
        trend = compute_centred_mean(values[None], cycle_length)[0]
    else:
        trend = np.ones_like(values)
    is_observed = ~np.isnan(values + trend)
    categories = category_indices[is_observed]
    sales_totals = np.bincount(categories, weights=values[is_observed], minlength=category_count)
    trend_totals = np.bincount(categories, weights=trend[is_observed], minlength=category_count)
    ratios = divide_safely(sales_totals, trend_totals)
    return divide_safely(ratios, compute_observed_mean(ratios))


def compute_periodogram(values: Floats) -> tuple[Floats, Floats]:
    """Return the length in periods of each Fourier cycle, and its share of the linearly detrended variance."""
    from scipy.signal import periodogram

    power = periodogram(values, detrend="linear")[1][1:]
    return len(values) / np.arange(1, len(power) + 1), divide_safely(power, power.sum(), default=0)


def compute_anova(values: Floats, group_indices: Ints) -> tuple[float, float]:
    """Return η² and the p-value of the F-test in a one-way ANOVA of ``values`` by ``group_indices``.

    η² is the between-group sum of squares divided by the total sum of squares. Constant ``values`` give (0, 1),
    whereas ``scipy.stats.f_oneway`` gives NaN.
    """
    from scipy.special import fdtrc

    group_sizes = np.bincount(group_indices)
    deviations = values - values.mean()
    group_sums = np.bincount(group_indices, weights=deviations)
    between_sum_of_squares = (group_sums**2 / np.maximum(group_sizes, 1)).sum()
    eta_squared = float(divide_safely(between_sum_of_squares, deviations @ deviations, default=0))

    group_count = int(np.count_nonzero(group_sizes))
    between_dof = group_count - 1
    within_dof = len(values) - group_count
    f_statistic = eta_squared / max(1 - eta_squared, 1e-15) * within_dof / max(between_dof, 1)
    return eta_squared, float(fdtrc(between_dof, within_dof, f_statistic))


def compute_lift_totals(values: Floats, is_active: Bools, stride: int) -> Floats:
    """Return rows × 2: the actual and the baseline totals of ``values`` (rows × periods) where ``is_active``.

    The baseline of period t is the mean of the inactive periods among t ± ``stride`` and t ± 2 × ``stride``.
    A period without a baseline is excluded from both totals.
    """
    padding = 2 * stride
    inactive_values = np.pad(
        np.where(is_active, np.nan, values), ((0, 0), (padding, padding)), constant_values=np.nan
    )
    rows, periods = np.nonzero(np.broadcast_to(is_active, values.shape) & ~np.isnan(values))
    neighbour_offsets = padding + stride * np.array([-2, -1, 1, 2])
    baselines = compute_observed_mean(inactive_values[rows[:, None], periods[:, None] + neighbour_offsets])
    has_baseline = ~np.isnan(baselines)
    totals = [
        np.bincount(rows[has_baseline], weights=amounts[has_baseline], minlength=len(values))
        for amounts in (values[rows, periods], baselines)
    ]
    return np.column_stack(totals)


def classify_abc(volumes: Floats) -> Ints:
    """Return 0 (A) for the largest ``volumes`` that make 80% of the total, 1 (B) for the next 15%, else 2 (C)."""
    order = np.argsort(-volumes, kind="stable")
    sorted_volumes = volumes[order]
    preceding_shares = divide_safely(np.cumsum(sorted_volumes) - sorted_volumes, volumes.sum(), default=1)
    classes = np.empty(len(volumes), int)
    classes[order] = np.searchsorted([0.8, 0.95], preceding_shares, side="right")
    return classes


def classify_xyz(values: Floats) -> Ints:
    """Return 0 (X) for each row whose coefficient of variation is below 0.5, 1 (Y) if below 1, else 2 (Z)."""
    coefficients = np.nan_to_num(_compute_coefficient_of_variation(values), nan=2)
    return np.searchsorted([0.5, 1], coefficients, side="right")


def classify_demand(values: Floats) -> Ints:
    """Return an index into ``DEMAND_CLASS_NAMES`` for each row of ``values`` (series × periods)."""
    is_sale = has_sales(values)
    demand_intervals = divide_safely(count_observed(values), is_sale.sum(axis=1), default=np.inf)
    cv_squared = _compute_coefficient_of_variation(np.where(is_sale, values, np.nan)) ** 2
    is_intermittent = demand_intervals >= ADI_THRESHOLD
    is_erratic = cv_squared >= CV_SQUARED_THRESHOLD
    return 2 * is_intermittent + is_erratic


def _compute_coefficient_of_variation(values: Floats) -> Floats:
    """Return the population standard deviation of each row divided by its absolute mean, ignoring NaN."""
    means = compute_observed_mean(values)
    variances = compute_observed_mean((values - means[:, None]) ** 2)
    return divide_safely(np.sqrt(variances), np.abs(means))
