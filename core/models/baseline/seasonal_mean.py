"""Forecasts the mean of the same seasonal position in past cycles."""

from dataclasses import dataclass
from typing import Annotated

from core.common.arrays import compute_observed_mean
from core.common.parameters import Param
from core.common.progress import Progress
from core.models.base import Model, ModelFamily, Objective, PrecomputedFit
from core.models.fallbacks import compute_recent_mean, repeat_cycle, reshape_by_season_from_end
from core.models.seasonality import SeasonLengthMixin
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class SeasonalMean(SeasonLengthMixin, Model):
    name = "seasonal_mean"
    title = "Seasonal mean"
    summary = "The mean of the same week in past years, or of the same weekday in past weeks."
    family = ModelFamily.BASELINE

    seasons: Annotated[
        int,
        Param("Seasons", "How many to average; 0 is all.", minimum=0, maximum=10_000, search_space=(1, 12)),
    ] = 4

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> PrecomputedFit:
        season_length = self.get_season_length(panel)
        window_length = season_length * self.seasons or panel.history_length
        levels = compute_recent_mean(panel.values, window_length)
        # With ``seasons`` of 0, the slice selects every cycle.
        mean_cycle = compute_observed_mean(
            reshape_by_season_from_end(panel.values, season_length)[..., -self.seasons :]
        )
        forecast = repeat_cycle(mean_cycle, levels, panel.horizon)
        return PrecomputedFit(forecast, seasonal_component=forecast - levels[:, None])
