"""Forecasts each series' level as the blend of short and long averages with the lowest historical error."""

import numpy as np

from core.common.arrays import Floats, Ints, divide_safely
from core.models.pooled.factors import compute_decayed_sums

# The decay time of each exponentially weighted average, before it is multiplied by ``decay_scale``.
DECAY_PERIODS = (2, 7, 25, 100, 400)
MAX_SAMPLED_FORECASTS = 200_000
# Sampled forecasts target at most this many of the latest periods.
MAX_PERIODS = 800
# Blend weights are fitted at this many lead times, and interpolated between them.
KNOT_COUNT = 4
# The relative bias of historical forecasts is corrected by at most this much, in either direction.
MAX_DRIFT = 0.1
# An average with no more decayed exposure than this is treated as having no data.
MIN_EXPOSURE = 1e-6


def forecast_levels(values: Floats, multipliers: Floats, horizon: int, decay_scale: float) -> Floats:
    """Return the future level as series × ``horizon``.

    ``values`` and ``multipliers`` are series × periods, with ``values ≈ level * multipliers``. The blend weights
    are shared by all series, and are fitted on a random sample of historical forecasts.
    """
    series_count, period_count = values.shape
    observed_mask = ~np.isnan(values)
    sales = np.nan_to_num(values)
    exposure = multipliers * observed_mask

    rng = np.random.default_rng(0)
    max_lead_time = max(1, min(horizon, period_count // 2))
    sample_size = min(MAX_SAMPLED_FORECASTS, 4 * values.size * max_lead_time)
    series_indices = rng.integers(0, series_count, sample_size)
    lead_times = rng.integers(1, max_lead_time + 1, sample_size)
    first_targets = np.maximum(lead_times + period_count // 4, period_count - MAX_PERIODS)
    target_periods = rng.integers(first_targets, period_count)
    origins = target_periods - lead_times

    # Both arrays have one column for each decay time.
    current_levels = np.empty((series_count, len(DECAY_PERIODS)))
    sample_forecasts = np.empty((sample_size, len(DECAY_PERIODS)))
    fallback_levels: Floats | int = 0
    for decay_index in reversed(range(len(DECAY_PERIODS))):
        decay_periods = DECAY_PERIODS[decay_index] * decay_scale
        sales_sums = compute_decayed_sums(sales, decay_periods)
        exposure_sums = compute_decayed_sums(exposure, decay_periods)
        # After a long run of missing values a short average has no data, so the next longer one replaces it.
        current_levels[:, decay_index] = np.where(
            exposure_sums[:, -1] > MIN_EXPOSURE,
            divide_safely(sales_sums[:, -1], exposure_sums[:, -1], 0),
            fallback_levels,
        )
        fallback_levels = current_levels[:, decay_index]
        origin_exposure = exposure_sums[series_indices, origins]
        origin_exposure = np.where(origin_exposure > MIN_EXPOSURE, origin_exposure, 0)
        origin_levels = divide_safely(sales_sums[series_indices, origins], origin_exposure, 0)
        sample_forecasts[:, decay_index] = origin_levels * multipliers[series_indices, target_periods]

    actuals = sales[series_indices, target_periods]
    magnitudes = np.abs(sample_forecasts).max(axis=1)
    usable_mask = observed_mask[series_indices, target_periods] & (magnitudes > 0)
    sample_weights = usable_mask / (magnitudes + 0.05 * np.abs(actuals).mean() + 1e-12)
    knots = np.unique(np.geomspace(1, max_lead_time, KNOT_COUNT))
    weights_by_knot = _compute_knot_weights(lead_times, knots) * usable_mask
    blends = []
    for knot, knot_weights in zip(knots, weights_by_knot, strict=True):
        blend = _fit_blend_weights(sample_forecasts, actuals, sample_weights * knot_weights)
        actual_to_forecast = divide_safely(
            knot_weights @ actuals, knot_weights @ (sample_forecasts @ blend), 1
        )
        drift = np.clip(actual_to_forecast - 1, -MAX_DRIFT, MAX_DRIFT)
        blends.append(blend * (1 + drift * period_count / (period_count + 2 * knot)))
    return current_levels @ np.array(blends).T @ _compute_knot_weights(np.arange(1, horizon + 1), knots)


def _fit_blend_weights(forecasts: Floats, actuals: Floats, sample_weights: Floats) -> Floats:
    """Fit a weight for each column of ``forecasts`` by non-negative least squares, and normalise their sum to 1.

    Returns equal weights if no sample has weight, or if the solution is all zeros.
    """
    from scipy.optimize import nnls

    root_weights = np.sqrt(sample_weights)
    if root_weights.any():
        row_mask = root_weights > 0
        blend, _ = nnls((forecasts * root_weights[:, None])[row_mask], (actuals * root_weights)[row_mask])
        if blend.any():
            return blend / blend.sum()
    return np.full(len(DECAY_PERIODS), 1 / len(DECAY_PERIODS))


def _compute_knot_weights(lead_times: Ints, knots: Floats) -> Floats:
    """Return ``knots`` × ``lead_times`` weights that interpolate between adjacent knots on the log scale."""
    return np.array(
        [np.interp(np.log(lead_times), np.log(knots), unit_vector) for unit_vector in np.eye(len(knots))]
    )
