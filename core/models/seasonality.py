"""The season length hyperparameter, classical seasonal decomposition, and a test for seasonality."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from core.common.arrays import Bools, Floats, Ints, compute_observed_mean, count_observed, divide_safely
from core.common.parameters import Param
from core.features.lag_buffer import LagBuffer
from core.timeseries.panel import Panel

# The 90% quantile of the chi-squared distribution with one degree of freedom.
CHI_SQUARED_CRITICAL_VALUE = 2.7055
MIN_OVERLAP_CORRELATION = 0.3
# The history, in seasonal cycles, that the smoothing models need to fit a seasonal pattern.
MIN_SEASONAL_CYCLES = 1.15


@dataclass(frozen=True)
class SeasonLengthMixin:
    season: Annotated[
        int | None,
        Param(
            "Season length",
            "In periods. Auto is 7 for days, 52 for weeks, 12 for months.",
            minimum=1,
            maximum=10_000,
        ),
    ] = None

    def get_season_length(self, panel: Panel) -> int:
        return self.season or panel.period.season_length


def reshape_by_season(values: Floats, season_length: int) -> Floats:
    """Reshape series × periods to series × seasonal position × cycles.

    Position 0 is that of the first period, and the end is padded with NaN.
    """
    padding_length = -values.shape[1] % season_length
    padded = np.pad(values, ((0, 0), (0, padding_length)), constant_values=np.nan)
    return padded.reshape(len(values), -1, season_length).transpose(0, 2, 1)


def compute_centred_mean(values: Floats, season: int) -> Floats:
    """Return the centred moving average over ``season`` periods; NaN within half a season of a series' ends."""
    lag_buffer = LagBuffer(values, season)
    series_indices = np.arange(len(values))[:, None]
    period_indices = np.arange(values.shape[1])
    half_season = season // 2
    # An even window has no central period, so two windows one period apart are averaged.
    later_mean = lag_buffer.compute_mean(series_indices, period_indices + 1 + half_season, season)
    earlier_mean = lag_buffer.compute_mean(series_indices, period_indices + 1 + (season - 1) // 2, season)
    start_indices = find_first_observed(values)[:, None] + half_season
    end_index = len(period_indices) - half_season
    has_full_window = (period_indices >= start_indices) & (period_indices < end_index)
    return np.where(has_full_window, (later_mean + earlier_mean) / 2, np.nan)


def compute_seasonal_indices(values: Floats, trend: Floats, season: int, multiplicative: bool) -> Floats:
    """Return the seasonal indices as series × seasonal position, for a cycle of ``season`` periods.

    An index is the mean of ``values / trend`` if ``multiplicative``, and otherwise of ``values - trend``.
    A position without observations gets 1 or 0, and each row is then normalised to that mean.
    """
    if multiplicative:
        ratios = compute_observed_mean(reshape_by_season(divide_safely(values, trend), season), default=1)
        return ratios / ratios.mean(axis=1, keepdims=True)
    offsets = compute_observed_mean(reshape_by_season(values - trend, season), default=0)
    return offsets - offsets.mean(axis=1, keepdims=True)


def find_first_observed(values: Floats) -> Ints:
    """Return the index of the first observed period in each row, or 0 if the row has none."""
    return (~np.isnan(values)).argmax(axis=1)


def is_positive(values: Floats) -> Bools:
    """Return whether all observations in each row exceed zero, as a multiplicative model requires."""
    return np.fmin.reduce(values, axis=1) > 0


def is_seasonal(values: Floats, season_length: int) -> Bools:
    """Return whether each row's autocorrelation at lag ``season_length`` is significant at the 90% level.

    With fewer than three cycles that test has no power, so such a row is also seasonal if the periods that
    overlap at that lag have a correlation above ``MIN_OVERLAP_CORRELATION``.
    """
    centred_values = np.nan_to_num(values - compute_observed_mean(values)[:, None])
    power_spectrum = np.abs(np.fft.rfft(centred_values, 2 * centred_values.shape[1])) ** 2
    autocovariance = np.fft.irfft(power_spectrum)[:, : season_length + 1]
    autocorrelation = divide_safely(autocovariance[:, 1:], autocovariance[:, :1], default=0)
    # Bartlett's formula: n Var(r_m) = 1 + 2 (r_1² + … + r_(m-1)²).
    variance_factor = 1 + 2 * (autocorrelation[:, :-1] ** 2).sum(axis=1)
    test_statistic = count_observed(values) * autocorrelation[:, -1] ** 2
    is_significant = test_statistic > CHI_SQUARED_CRITICAL_VALUE * variance_factor

    current_values = centred_values[:, season_length:]
    lagged_values = centred_values[:, :-season_length]
    overlap_correlation = divide_safely(
        (current_values * lagged_values).sum(axis=1),
        np.sqrt((current_values**2).sum(axis=1)) * np.sqrt((lagged_values**2).sum(axis=1)),
        default=0,
    )
    is_short = ~has_cycles(values, season_length, min_cycles=3)
    return is_significant | (is_short & (overlap_correlation > MIN_OVERLAP_CORRELATION))


def has_cycles(values: Floats, season_length: int, min_cycles: float) -> Bools:
    """Return whether each row spans ``min_cycles`` seasons from its first observation.

    The result is False for a ``season_length`` of 1.
    """
    history_lengths = values.shape[1] - find_first_observed(values)
    return (season_length > 1) & (history_lengths >= min_cycles * season_length)
