"""Lags and rolling statistics at any origin. An origin is the number of periods that precede a forecast."""

from collections.abc import Callable

import numpy as np

from core.common.arrays import Floats, Ints, apply_blockwise, divide_safely

LEVEL_SMOOTHING_RATE = 0.2
SEASONAL_SMOOTHING_RATE = 0.3
# The term that a period adds to each type of cumulative sum. A missing value adds zero.
_SUMMAND_FUNCTIONS: dict[str, Callable[[Floats], np.ndarray]] = {
    "count": lambda values: ~np.isnan(values),
    "value": lambda values: np.where(np.isnan(values), 0, values),
    "absolute_value": lambda values: np.fmax(abs(values), 0.0),
}


def _apply_smoothing_step(state: Floats, observation: Floats, rate: float | Floats) -> Floats:
    """Return state + rate · (observation − state). Where one of the two is missing, return the other."""
    updated_state = np.where(np.isnan(observation), state, state + rate * (observation - state))
    return np.where(np.isnan(state), observation, updated_state)


def _take_cells(array: np.ndarray, series_indices: Ints, columns: Ints) -> np.ndarray:
    """Return ``array[series_indices, columns]``, with negative ``columns`` clipped to zero."""
    return array.take(series_indices * array.shape[1] + np.maximum(columns, 0))


@apply_blockwise
def compute_trailing_means(values: Floats, window: int) -> Floats:
    """Return the mean of the observed values in the ``window`` periods before each origin.

    ``values`` is rows × periods. The result is rows × (periods + 1), for origins from 0 to the number of periods.
    """
    is_observed = ~np.isnan(values)
    shape = (len(values), values.shape[1] + 1)
    sums = np.zeros(shape, float)
    counts = np.zeros(shape, np.int32)
    for totals, summands in ((sums, np.where(is_observed, values, 0)), (counts, is_observed)):
        np.cumsum(summands, axis=1, dtype=totals.dtype, out=totals[:, 1:])
        totals[:, window:] -= totals[:, :-window].copy()
    return divide_safely(sums, counts).astype(np.float32)


class _WindowSumCache:
    """Memoises the sums over the windows that end at one array of origins."""

    def __init__(self, series_indices: Ints, origins: Ints, column_count: int) -> None:
        self.series_indices = series_indices
        self.origins = origins
        self._row_offsets = series_indices * column_count
        self._flat_indices: dict[int, Ints] = {}
        self._sums: dict[tuple[str, int | None], Floats] = {}

    def get_sums(self, sum_type: str, cumulative_sums: Floats, window: int | None) -> Floats:
        """Return the sums over the ``window`` periods before each origin, or over all of them if it is None."""
        if (sum_type, window) not in self._sums:
            lag = window or 0
            if lag not in self._flat_indices:
                self._flat_indices[lag] = self._row_offsets + np.maximum(self.origins - lag, 0)
            sums = cumulative_sums.take(self._flat_indices[lag])
            if window:
                sums = self.get_sums(sum_type, cumulative_sums, window=None) - sums
            self._sums[sum_type, window] = sums
        return self._sums[sum_type, window]


class LagBuffer:
    """Holds ``values`` (a batch of series × periods), with capacity for ``horizon`` recursive forecasts."""

    def __init__(self, values: Floats, horizon: int) -> None:
        series_count, self.period_count = values.shape
        # Period t is in column t + 1. Column 0 stays NaN, and every index before the start is clipped to it.
        shape = (series_count, 1 + self.period_count + horizon)
        self._values = np.full(shape, np.nan, np.float32)
        self._values[:, 1 : self.period_count + 1] = values
        self._cumulative_sums: dict[str, Floats] = {}
        self._window_sum_cache: _WindowSumCache | None = None
        self._ewm_by_rate: dict[float, Floats] = {}
        # The levels and the seasonal components, by season length.
        self._holt_winters_states: dict[int, tuple[Floats, Floats]] = {}

    def append_period(self, values: Floats) -> None:
        """Append one value per series, and extend every statistic that has been computed."""
        self.period_count += 1
        self._window_sum_cache = None
        column = self.period_count
        self._values[:, column] = values
        for sum_type, sums in self._cumulative_sums.items():
            sums[:, column] = sums[:, column - 1] + _SUMMAND_FUNCTIONS[sum_type](values)
        for smoothing_rate in self._ewm_by_rate:
            self._update_ewm(smoothing_rate, column)
        for season_length in self._holt_winters_states:
            self._update_holt_winters(season_length, column)

    def get_values(self, series: Ints, times: Ints) -> Floats:
        """Return the values at the period indices ``times``. A negative index gives NaN."""
        return _take_cells(self._values, series, times + 1)

    def get_lagged_values(self, series: Ints, origins: Ints, lag: int) -> Floats:
        return self.get_values(series, origins - lag)

    def compute_mean(self, series: Ints, origins: Ints, window: int | None) -> Floats:
        """Return the mean of the ``window`` periods before each origin, or of all of them if it is None."""
        return self._compute_window_mean("value", series, origins, window)

    def compute_absolute_mean(self, series: Ints, origins: Ints, window: int | None) -> Floats:
        """Return the mean absolute value over the same periods as ``compute_mean``."""
        return self._compute_window_mean("absolute_value", series, origins, window)

    def get_window_values(self, series: Ints, origins: Ints, window: int, stride: int = 1) -> Floats:
        """Return rows × ``window`` values before each origin, ``stride`` periods apart and latest first."""
        return self.get_values(series[:, None], origins[:, None] - 1 - stride * np.arange(window))

    def compute_ewm(self, series: Ints, origins: Ints, smoothing_rate: float) -> Floats:
        """Return the exponentially weighted mean before each origin, skipping missing values."""
        if smoothing_rate not in self._ewm_by_rate:
            self._ewm_by_rate[smoothing_rate] = np.full_like(self._values, np.nan)
            for column in range(1, self.period_count + 1):
                self._update_ewm(smoothing_rate, column)
        return _take_cells(self._ewm_by_rate[smoothing_rate], series, origins)

    def forecast_holt_winters(
        self, series: Ints, origins: Ints, same_phase_periods: Ints, season_length: int
    ) -> Floats:
        """Return the level at each origin plus the seasonal component at ``same_phase_periods``.

        The state starts as missing instead of being estimated, so that later sales cannot leak into it.
        """
        if season_length not in self._holt_winters_states:
            self._holt_winters_states[season_length] = (
                np.full_like(self._values, np.nan),
                np.full_like(self._values, np.nan),
            )
            for column in range(1, self.period_count + 1):
                self._update_holt_winters(season_length, column)
        levels, seasonals = self._holt_winters_states[season_length]
        seasonal_components = np.nan_to_num(_take_cells(seasonals, series, same_phase_periods + 1))
        return _take_cells(levels, series, origins) + seasonal_components

    def _update_ewm(self, smoothing_rate: float, column: int) -> None:
        means = self._ewm_by_rate[smoothing_rate]
        values = self._values[:, column]
        means[:, column] = _apply_smoothing_step(means[:, column - 1], values, smoothing_rate)

    def _update_holt_winters(self, season_length: int, column: int) -> None:
        levels, seasonals = self._holt_winters_states[season_length]
        values = self._values[:, column]
        previous_seasonal = seasonals[:, max(column - season_length, 0)]
        is_first_cycle = np.isnan(previous_seasonal)
        # The level is constant during the first cycle, so that the seasonal components absorb the whole pattern.
        level_rate = np.where(is_first_cycle, 0, LEVEL_SMOOTHING_RATE)
        deseasonalized = values - np.nan_to_num(previous_seasonal)
        levels[:, column] = _apply_smoothing_step(levels[:, column - 1], deseasonalized, level_rate)
        detrended = values - levels[:, column]
        seasonals[:, column] = _apply_smoothing_step(previous_seasonal, detrended, SEASONAL_SMOOTHING_RATE)

    def _get_cumulative_sums(self, sum_type: str) -> Floats:
        if sum_type not in self._cumulative_sums:
            dtype = np.int32 if sum_type == "count" else float

            @apply_blockwise
            def compute_cumulative_sums(values: Floats) -> Floats:
                return _SUMMAND_FUNCTIONS[sum_type](values).cumsum(axis=1, dtype=dtype)

            self._cumulative_sums[sum_type] = compute_cumulative_sums(self._values)
        return self._cumulative_sums[sum_type]

    def _compute_window_mean(
        self, sum_type: str, series_indices: Ints, origins: Ints, window: int | None
    ) -> Floats:
        # Many features query the same index arrays in succession, and can share their sums and counts.
        cache = self._window_sum_cache
        if cache is None or cache.series_indices is not series_indices or cache.origins is not origins:
            cache = _WindowSumCache(series_indices, origins, column_count=self._values.shape[1])
            self._window_sum_cache = cache
        sums = cache.get_sums(sum_type, self._get_cumulative_sums(sum_type), window)
        counts = cache.get_sums("count", self._get_cumulative_sums("count"), window)
        return divide_safely(sums, counts).astype(np.float32)
