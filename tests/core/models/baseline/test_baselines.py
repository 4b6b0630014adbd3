"""The baseline models, compared with manual calculations."""

import numpy as np
import pytest

from core.models.baseline.moving_average import MovingAverage
from core.models.baseline.naive import Naive
from core.models.baseline.seasonal_mean import SeasonalMean
from tests.helpers import make_panel, predict

PANEL = make_panel([1, 2, 3, 10, 5, np.nan], 2)


def test_naive_with_missing_last_value_repeats_last_observation():
    assert predict(Naive(), PANEL).tolist() == [[5, 5]]


def test_moving_average_with_missing_last_value_averages_last_observations():
    assert predict(MovingAverage(window=2), PANEL).tolist() == [[7.5, 7.5]]


def test_moving_average_with_zero_window_averages_all_observations():
    assert predict(MovingAverage(window=0), PANEL)[0, 0] == pytest.approx(4.2)


def test_seasonal_mean_with_zero_seasons_averages_all_cycles():
    assert predict(SeasonalMean(season=2, seasons=0), PANEL).tolist() == [[3, 6]]
