"""The scale of a forecast's errors, as estimated from the history alone."""

from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats, Ints, compute_observed_mean, count_observed, divide_safely

MIN_RECENT_PERIODS = 56
MIN_RELATIVE_SCALE = 0.01
# The weight, as a number of seasonal differences, of the non-seasonal mean difference in the seasonal one.
SEASONAL_PRIOR_SAMPLE_SIZE = 1
# A forecast counts as at least this share of the mean level, so that a forecast of zero keeps some width.
MIN_RELATIVE_LEVEL = 0.25


@dataclass(frozen=True, eq=False)
class ErrorScales:
    # The scale of each series at its mean level.
    base_scales: Floats
    mean_levels: Floats
    # Series × horizon: the forecast as a multiple of the mean level.
    relative_levels: Floats

    def compute_cell_scales(self, level_exponent: float) -> Floats:
        """Return series × horizon. ``level_exponent`` is 0 for additive noise and 1 for multiplicative noise."""
        return self.base_scales[:, None] * self.relative_levels**level_exponent


def count_recent_periods(window_length: int, season_length: int) -> int:
    """Return the number of trailing values from which scales are estimated."""
    return max(2 * _compute_seasonal_lag(window_length, season_length), 4 * window_length, MIN_RECENT_PERIODS)


def estimate_scales(history: Floats, forecast: Floats, window_length: int, season_length: int) -> ErrorScales:
    """The base scale is the mean absolute difference at lag ``window_length`` or at the seasonal lag, whichever
    is smaller. With no ``history``, it is half of the mean absolute ``forecast``.
    """
    recent_values = history[:, -count_recent_periods(window_length, season_length) :].astype(float)

    def compute_differences(lag: int) -> Floats:
        return np.abs(recent_values[:, lag:] - recent_values[:, :-lag])

    differences = compute_observed_mean(compute_differences(window_length))
    seasonal_differences = compute_differences(_compute_seasonal_lag(window_length, season_length))
    # The mean of very few seasonal differences can be small by chance.
    seasonal_means = (np.nansum(seasonal_differences, axis=1) + SEASONAL_PRIOR_SAMPLE_SIZE * differences) / (
        np.count_nonzero(~np.isnan(seasonal_differences), axis=1) + SEASONAL_PRIOR_SAMPLE_SIZE
    )
    differences = np.fmin(differences, seasonal_means)
    mean_forecasts = np.abs(forecast).mean(axis=1)
    mean_levels = np.fmax(compute_observed_mean(np.abs(recent_values)), 0.5 * mean_forecasts)
    base_scales = np.where(
        np.isnan(differences), 0.5 * mean_forecasts, np.maximum(differences, MIN_RELATIVE_SCALE * mean_levels)
    )
    relative_levels = divide_safely(np.abs(forecast), mean_levels[:, None], default=1)
    # The noise of a signed measure, such as profit, does not vanish where the measure crosses zero.
    relative_levels[(forecast < 0).any(axis=1)] = 1
    return ErrorScales(base_scales, mean_levels, np.maximum(relative_levels, MIN_RELATIVE_LEVEL))


def count_periods_since_start(history: Floats) -> Ints:
    """Count each series' periods from its first observation on."""
    return history.shape[1] - np.isnan(history).argmin(axis=1)


def compute_short_history_widths(
    history: Floats, forecast: Floats, window_length: int, season_length: int, probability: float
) -> Floats:
    """Return series × horizon: the minimum distance from ``forecast`` to its bound at ``probability``.

    Until a season has repeated, its pattern cannot be distinguished from noise, and no backtest fold covers it. The
    variance is then that of an independent draw from ``history``, plus that of last season's value recurring with
    probability 0.5. The minimum falls linearly to 0 between one and two seasons of history.
    """
    from scipy.special import stdtrit

    ages = count_periods_since_start(history)
    is_short = ages < 2 * season_length
    weights = np.minimum(2 - ages[is_short, None] / season_length, 1)
    values = history[is_short, -2 * season_length :].astype(float)
    values = np.pad(values, ((0, 0), (2 * season_length - values.shape[1], 0)), constant_values=np.nan)
    sample_sizes = np.maximum(count_observed(values), 2)[:, None]
    squared_deviations = (values - compute_observed_mean(values)[:, None]) ** 2
    variances = np.nansum(squared_deviations, axis=1)[:, None] / (sample_sizes - 1) * (1 + 1 / sample_sizes)
    phases = (np.arange(forecast.shape[1]) + window_length - 1) % season_length
    # Last season's value widens only the bound on its own side of the forecast.
    differences = np.sign(probability - 0.5) * (values[:, season_length + phases] - forecast[is_short])
    variances = variances + 0.5 * np.fmax(differences, 0) ** 2
    t_quantiles = np.abs(stdtrit(np.maximum(sample_sizes - 1, 2), probability))
    widths = np.zeros(forecast.shape)
    widths[is_short] = weights * t_quantiles * np.sqrt(variances)
    return widths


def _compute_seasonal_lag(window_length: int, season_length: int) -> int:
    """Return the smallest multiple of ``season_length`` that is at least ``window_length``."""
    return -(-window_length // season_length) * season_length
