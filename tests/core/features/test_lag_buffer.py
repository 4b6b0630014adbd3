import numpy as np
import pandas as pd
import pytest

from core.features.lag_buffer import LagBuffer

VALUES = np.random.default_rng(0).normal(5, 3, (4, 30)).astype(np.float32)
VALUES[np.random.default_rng(1).random(VALUES.shape) < 0.2] = np.nan
SERIES_INDICES, ORIGINS = np.indices(VALUES.shape)
FRAME = pd.DataFrame(VALUES.T)


@pytest.mark.parametrize("window", [1, 3, 7, 50])
def test_compute_mean_with_missing_values_matches_pandas(window):
    expected = FRAME.shift().rolling(window, min_periods=1).mean().T
    means = LagBuffer(VALUES, horizon=0).compute_mean(SERIES_INDICES, ORIGINS, window)
    np.testing.assert_allclose(means, expected, rtol=1e-5)


def test_get_values_with_negative_periods_returns_nan_instead_of_previous_series():
    lagged_values = LagBuffer(VALUES, horizon=0).get_values(SERIES_INDICES, ORIGINS - 4)
    np.testing.assert_array_equal(lagged_values, FRAME.shift(4).T)


def test_compute_mean_after_append_period_matches_buffer_of_full_history():
    values = np.nan_to_num(VALUES)
    buffer = LagBuffer(values[:, :20], horizon=10)
    for period_values in values[:, 20:].T:
        buffer.append_period(period_values)
    expected = LagBuffer(values, horizon=0).compute_mean(SERIES_INDICES, ORIGINS, window=7)
    np.testing.assert_allclose(buffer.compute_mean(SERIES_INDICES, ORIGINS, window=7), expected, rtol=1e-6)


@pytest.mark.parametrize("smoothing_rate", [0.1, 0.7])
def test_compute_ewm_with_missing_values_matches_pandas(smoothing_rate):
    expected = FRAME.ewm(alpha=smoothing_rate, adjust=False, ignore_na=True).mean().shift().T
    means = LagBuffer(VALUES, horizon=0).compute_ewm(SERIES_INDICES, ORIGINS, smoothing_rate)
    np.testing.assert_allclose(means, expected, atol=1e-5)


def test_forecast_holt_winters_with_exact_seasonal_pattern_repeats_it():
    values = np.tile(np.float32([3, 8, 5]), (1, 6))
    origins = np.arange(3, 18)
    forecast = LagBuffer(values, horizon=0).forecast_holt_winters(
        np.zeros_like(origins), origins, same_phase_periods=origins - 3, season_length=3
    )
    np.testing.assert_allclose(forecast, values[0, 3:])
