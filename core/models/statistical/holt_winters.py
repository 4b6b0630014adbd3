"""Holt-Winters exponential smoothing."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np

from core.common.parameters import Param
from core.common.progress import Progress
from core.models.base import Model, ModelFamily, Objective, PrecomputedFit
from core.models.seasonality import MIN_SEASONAL_CYCLES, SeasonLengthMixin, has_cycles, is_positive
from core.models.statistical.smoothing import (
    MAX_SMOOTHING_PERIODS,
    SmoothingSpec,
    fit_smoothing,
    truncate_history,
)
from core.timeseries.panel import Panel

SmoothingParameter = float | None


@dataclass(frozen=True)
class HoltWinters(SeasonLengthMixin, Model):
    name = "holt_winters"
    title = "Holt-Winters"
    summary = "Smooths a level, a trend and a seasonal pattern for each series."
    family = ModelFamily.STATISTICAL

    seasonality: Annotated[
        Literal["additive", "multiplicative", "none"],
        Param(
            "Seasonality",
            "A series with zeros or negatives is always additive, and one shorter than a season has none.",
            search_space=("additive", "multiplicative"),
        ),
    ] = "additive"
    trend: Annotated[
        Literal["damped", "additive", "none"],
        Param("Trend", "A damped trend levels off.", search_space=("damped", "additive", "none")),
    ] = "damped"
    alpha: Annotated[
        SmoothingParameter,
        Param(
            "Level smoothing (α)", "Auto fits it per series.", minimum=0, maximum=1, search_space=(0.01, 0.9)
        ),
    ] = None
    beta: Annotated[
        SmoothingParameter,
        Param(
            "Trend smoothing (β)", "Auto fits it per series.", minimum=0, maximum=1, search_space=(0.001, 0.3)
        ),
    ] = None
    gamma: Annotated[
        SmoothingParameter,
        Param(
            "Season smoothing (γ)", "Auto fits it per series.", minimum=0, maximum=1, search_space=(0.01, 0.8)
        ),
    ] = None
    phi: Annotated[
        SmoothingParameter,
        Param("Damping (φ)", "The share of the trend that survives each period.", minimum=0, maximum=1),
    ] = None

    def estimate_seconds(self, panel: Panel) -> float:
        return 8e-7 * panel.series_count * min(panel.history_length, MAX_SMOOTHING_PERIODS)

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> PrecomputedFit:
        season_length = 1 if self.seasonality == "none" else self.get_season_length(panel)
        values = truncate_history(panel.values, season_length)
        seasonal_mask = has_cycles(values, season_length, MIN_SEASONAL_CYCLES)
        multiplicative_mask = seasonal_mask & is_positive(values) & (self.seasonality == "multiplicative")
        non_seasonal_spec = SmoothingSpec(
            trend=self.trend, alpha=self.alpha, beta=self.beta, gamma=self.gamma, phi=self.phi
        )
        additive_spec = replace(non_seasonal_spec, season_length=season_length)
        multiplicative_spec = replace(additive_spec, is_multiplicative=True)

        forecast = np.zeros((panel.series_count, panel.horizon), np.float32)
        seasonal_component = np.zeros(forecast.shape, np.float32)
        start_fraction = 0.0
        for series_mask, spec in (
            (multiplicative_mask, multiplicative_spec),
            (seasonal_mask & ~multiplicative_mask, additive_spec),
            (~seasonal_mask, non_seasonal_spec),
        ):
            if not series_mask.any():
                continue
            end_fraction = start_fraction + series_mask.mean()
            spec_progress = progress.create_subtask(start_fraction, end_fraction)
            result = fit_smoothing(values[series_mask], spec, panel.horizon, spec_progress)
            forecast[series_mask] = result.forecast
            seasonal_component[series_mask] = result.seasonal_component
            start_fraction = end_fraction
        return PrecomputedFit(forecast, seasonal_component)
