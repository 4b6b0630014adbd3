"""Forecasts the last observation at the same seasonal position."""

from dataclasses import dataclass

from core.common.progress import Progress
from core.models.base import Model, ModelFamily, Objective, PrecomputedFit
from core.models.fallbacks import compute_recent_mean, forecast_seasonal_naive
from core.models.seasonality import SeasonLengthMixin
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class SeasonalNaive(SeasonLengthMixin, Model):
    name = "seasonal_naive"
    title = "Seasonal naive"
    summary = "Repeats the last season: last week for daily sales, last year for weekly or monthly."
    family = ModelFamily.BASELINE

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> PrecomputedFit:
        season_length = self.get_season_length(panel)
        forecast = forecast_seasonal_naive(panel.values, season_length, panel.horizon)
        levels = compute_recent_mean(panel.values, season_length)
        return PrecomputedFit(forecast, seasonal_component=forecast - levels[:, None])
