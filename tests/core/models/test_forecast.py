"""Fallbacks and clipping in ``compute_forecast``."""

from dataclasses import dataclass

import numpy as np

from core.common.progress import Progress
from core.models.base import Model, Objective, PrecomputedFit
from core.models.baseline.seasonal_naive import SeasonalNaive
from core.models.forecast import ForecastSource, compute_forecast
from tests.helpers import make_panel


@dataclass(frozen=True)
class FixedForecastModel(Model):
    """Forecasts one period, with one entry of ``values`` per series."""

    values: tuple = ()

    def fit(self, panel, objective, progress):
        return PrecomputedFit(np.array(self.values, float)[:, None])


def run_model(model, history, horizon=1):
    return compute_forecast(model, make_panel(history, horizon), Objective.SQUARED, Progress())


def test_compute_forecast_with_nan_or_diverging_prediction_falls_back_with_notice():
    forecast = run_model(FixedForecastModel((np.nan, 1e6, 9)), [[1, 2, 3, 6]] * 3)
    assert forecast.values.ravel().tolist() == [3, 3, 9]
    assert forecast.sources.tolist() == [ForecastSource.FAILED, ForecastSource.FAILED, ForecastSource.MODEL]
    notices = forecast.build_notices(["a", "b", "c"])
    assert [(notice.cause, notice.occurrence_count) for notice in notices] == [("failed", 2)]


def test_compute_forecast_with_negative_prediction_clips_unless_series_is_often_negative():
    forecast = run_model(FixedForecastModel((-2, -2)), [[5, -1, 4, 6], [5, -3, -4, 6]])
    assert forecast.values.ravel().tolist() == [0, -2]


def test_compute_forecast_with_seasonal_naive_and_missing_value_uses_earlier_cycle():
    forecast = run_model(SeasonalNaive(season=3), [[9, 1, 2, 3, 4, np.nan, 6]], horizon=4)
    assert forecast.values.tolist() == [[4, 2, 6, 4]]
