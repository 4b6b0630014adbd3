"""The prediction intervals of sums over longer periods, such as months or quarters."""

from collections.abc import Sequence

import numpy as np

from core.common.arrays import Bools, Floats, count_observed, has_sales
from core.features.lag_buffer import compute_trailing_means
from core.postprocessing.intervals import INTERVAL_QUANTILES, compute_intervals
from core.postprocessing.sample import CalibrationSample
from core.postprocessing.scales import count_recent_periods
from core.timeseries.resampler import PeriodResampler

# A series is intermittent if it has sales in less than this share of its observed periods.
MIN_REGULAR_SALE_RATE = 0.7


def compute_resampled_intervals(
    sample: CalibrationSample,
    folds: Sequence[CalibrationSample],
    resampler: PeriodResampler,
    season_length: int,
    quantiles: dict[str, float] = INTERVAL_QUANTILES,
    input_bounds: dict[str, Floats] | None = None,
) -> dict[str, Floats]:
    """Return groups × output periods for each bound in ``quantiles``, which must include "lower_80".

    An output period is calibrated on the errors of rolling means of the same length in ``folds``. It is limited
    by the sums of ``input_bounds``, which default to the intervals of ``sample``.
    """
    period_lengths = np.diff(resampler.edges)
    horizon = int(resampler.edges[-1])
    window_lengths = np.clip(period_lengths.round().astype(int), 1, horizon)
    start_indices = np.minimum(resampler.edges[:-1].astype(int), horizon - window_lengths)
    forecast_sums = resampler.resample_values(sample.forecast[:, :horizon])
    bounds: dict[str, Floats] = {}
    for window_length in np.unique(window_lengths).tolist():
        period_mask = window_lengths == window_length
        window_starts = start_indices[period_mask]
        rolling_sample = _build_rolling_sample(sample, window_length, season_length)
        rolling_bounds = compute_intervals(
            rolling_sample,
            [_build_rolling_sample(fold, window_length, season_length) for fold in folds],
            season_length,
            quantiles,
        )
        for name in quantiles:
            mean_forecast = rolling_sample.forecast[:, window_starts]
            # Removing each bound from the dictionary frees it before the next window length is calibrated.
            mean_bound = rolling_bounds.pop(name)[:, window_starts]
            bound = forecast_sums[:, period_mask] + (mean_bound - mean_forecast) * period_lengths[period_mask]
            if name not in bounds:
                bounds[name] = np.empty_like(forecast_sums)
            bounds[name][:, period_mask] = np.where(mean_bound >= 0, np.maximum(bound, 0), bound)
    input_bounds = input_bounds or compute_intervals(sample, folds, season_length, quantiles)
    history = sample.history[:, -count_recent_periods(1, season_length) :]
    is_regular = has_sales(history).sum(axis=1) >= MIN_REGULAR_SALE_RATE * count_observed(history)
    return _clip_to_summed_bounds(bounds, input_bounds, is_regular, resampler, quantiles)


def _clip_to_summed_bounds(
    bounds: dict[str, Floats],
    input_bounds: dict[str, Floats],
    is_regular: Bools,
    resampler: PeriodResampler,
    quantiles: dict[str, float],
) -> dict[str, Floats]:
    """Narrow ``bounds`` to the sums of ``input_bounds``, which correspond to perfectly correlated errors.

    A calibration on only a few long windows can exceed that limit. The limit does not hold for a series that
    is not in ``is_regular`` and whose input periods have lower bounds of zero, so its ``bounds`` are unchanged.
    """
    horizon = int(resampler.edges[-1])
    input_bounds = {
        name: resampler.resample_values(bound[:, :horizon]) for name, bound in input_bounds.items()
    }
    has_limit = is_regular[:, None] | (input_bounds["lower_80"] > 0)
    clipped_bounds = {}
    for name, bound in bounds.items():
        select_narrower = np.fmax if quantiles[name] < 0.5 else np.fmin
        clipped_bounds[name] = np.where(has_limit, select_narrower(bound, input_bounds[name]), bound)
    return clipped_bounds


def _build_rolling_sample(
    sample: CalibrationSample, window_length: int, season_length: int
) -> CalibrationSample:
    """Return the rolling means over ``window_length`` periods, or over the whole of a shorter backtest fold."""

    def compute_rolling_means(values: Floats) -> Floats:
        effective_length = min(window_length, values.shape[1])
        return compute_trailing_means(values, effective_length)[:, effective_length:]

    recent_period_count = count_recent_periods(window_length, season_length) + window_length
    actuals = None
    forecast = sample.forecast
    if sample.actuals is not None:
        actuals = compute_rolling_means(sample.actuals)
        forecast = np.where(np.isnan(sample.actuals), np.nan, sample.forecast)
    return CalibrationSample(
        history=compute_rolling_means(sample.history[:, -recent_period_count:]),
        forecast=np.nan_to_num(compute_rolling_means(forecast)),
        actuals=actuals,
        window_length=window_length,
    )
