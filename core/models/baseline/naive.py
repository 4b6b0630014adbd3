"""Forecasts the last observation for every future period."""

from dataclasses import dataclass

from core.common.progress import Progress
from core.models.base import Model, ModelFamily, Objective, PrecomputedFit
from core.models.fallbacks import forecast_seasonal_naive
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class Naive(Model):
    name = "naive"
    title = "Naive"
    summary = "Repeats the last value."
    family = ModelFamily.BASELINE

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> PrecomputedFit:
        return PrecomputedFit(forecast_seasonal_naive(panel.values, season_length=1, horizon=panel.horizon))
