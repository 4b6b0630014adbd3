import numpy as np
import pytest

from core.postprocessing.scales import compute_short_history_widths, estimate_scales


def test_estimate_scales_with_one_seasonal_difference_averages_it_with_the_nonseasonal_mean():
    scales = estimate_scales(np.array([[10.0, 20, 30, 20, 10]]), np.ones((1, 2)), 1, season_length=4)
    assert scales.base_scales == pytest.approx([5])


def test_compute_cell_scales_follows_the_forecast_unless_it_is_signed():
    history = np.tile([90.0, 110], (2, 10))
    scales = estimate_scales(history, np.array([[100.0, 210, 0], [100, -50, 0]]), 1, season_length=1)
    assert scales.compute_cell_scales(1) == pytest.approx(np.array([[20, 42, 5], [20, 20, 20]]))


def test_compute_short_history_widths_is_a_prediction_interval_until_the_season_repeats():
    history = np.array([[np.nan] * 4 + [10, 20, 30, 20], [10, 20, 30, 20] * 2])
    widths = compute_short_history_widths(history, np.full((2, 3), 20.0), 1, season_length=4, probability=0.9)
    # Student's t has 3 degrees of freedom. Only the third step was above its forecast last season, by 10.
    variances = 200 / 3 * (1 + 1 / 4) + np.array([0, 0, 10**2 / 2])
    assert widths[0] == pytest.approx(1.6377 * np.sqrt(variances), rel=1e-3)
    assert not widths[1].any()
