"""A prior-year baseline, pooled over related series and aligned by holiday, plus the year-on-year change."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from core.common.arrays import Floats, Ints, divide_safely
from core.common.parameters import Param
from core.common.progress import Progress
from core.features.lag_buffer import LagBuffer
from core.features.last_year import compute_prior_year_baseline
from core.features.pooling import choose_pooling_groups, compute_denoised_sales
from core.models.base import FittedModel, Model, ModelFamily, Objective, PrecomputedFit
from core.models.fallbacks import compute_recent_mean
from core.timeseries.panel import Panel

# The year-on-year change is multiplied by 1 + SEASONAL_SCALING_WEIGHT * (seasonal ratio - 1).
SEASONAL_SCALING_WEIGHT = 0.8
MAX_SEASONAL_RATIO = 3
# The smoothing rate of the exponentially weighted mean that represents recent sales.
RECENT_SALES_SMOOTHING_RATE = 0.25


@dataclass(frozen=True)
class PooledSeasonal(Model):
    name = "pooled_seasonal"
    title = "Pooled seasonal"
    summary = (
        "Last year's sales, cleaned of noise with the help of related series, plus the change since then."
    )
    family = ModelFamily.STATISTICAL
    peak_bytes_per_value = 30

    rank: Annotated[
        int, Param("Shared patterns", "How many are kept in each group. 0 does not pool.", 0, 100, (2, 20))
    ] = 4
    align: Annotated[
        bool,
        Param(
            "Line up holidays",
            "In weekly sales, moves the peaks of Easter, Christmas and your events to this year's dates.",
            search_space=(True, False),
        ),
    ] = True
    memory: Annotated[
        float,
        Param("Memory", "In years: how far back the change on last year is averaged.", 0.01, 5, (0.03, 0.6)),
    ] = 0.1
    fade: Annotated[
        float, Param("Fade", "In years: how soon half of that change has worn off.", 0.01, 100, (0.2, 5))
    ] = 0.35

    def estimate_seconds(self, panel: Panel) -> float:
        return 5e-7 * panel.values.size

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> FittedModel:
        forecaster = PooledSeasonalForecaster(self, panel, progress)
        progress.report_fraction(1)
        forecast = forecaster.compute_forecast(
            series_indices=np.arange(panel.series_count)[:, None],
            origins=np.array(panel.history_length),
            target_periods=panel.history_length + np.arange(panel.horizon),
        )
        recent_means = compute_recent_mean(panel.values, panel.period.periods_per_year)
        return PrecomputedFit(
            forecast, seasonal_component=forecast - recent_means[:, None], description=forecaster.description
        )


class PooledSeasonalForecaster:
    """Computes the model's forecast from any origin in the history. Index arguments broadcast together."""

    def __init__(self, model: PooledSeasonal, panel: Panel, progress: Progress) -> None:
        self._model = model
        self.periods_per_year = panel.period.periods_per_year
        grouping_name, groups = choose_pooling_groups(panel)
        self.description = f"Series were pooled by {grouping_name}." if grouping_name and model.rank else ""
        values = compute_denoised_sales(panel, groups, model.rank, progress) if model.rank else panel.values
        progress.check_cancelled()
        self.seasonal_baseline = compute_prior_year_baseline(panel, values, model.align)
        progress.check_cancelled()
        self.sales_buffer = LagBuffer(panel.values, 0)
        self._change_buffer = LagBuffer(panel.values - self.seasonal_baseline[:, : panel.history_length], 0)

    def compute_recent_sales(self, series_indices: Ints, origins: Ints) -> Floats:
        return self.sales_buffer.compute_ewm(series_indices, origins, RECENT_SALES_SMOOTHING_RATE)

    def compute_yearly_change(self, series_indices: Ints, origins: Ints, decay_years: float) -> Floats:
        """Return the exponentially weighted mean of sales minus the baseline, or 0 where it is missing."""
        smoothing_rate = self._compute_smoothing_rate(decay_years)
        return np.nan_to_num(self._change_buffer.compute_ewm(series_indices, origins, smoothing_rate))

    def compute_seasonal_ratio(self, series_indices: Ints, origins: Ints, target_periods: Ints) -> Floats:
        """Return the baseline at ``target_periods`` divided by the smoothed baseline at ``origins``."""
        decay_years = self._model.memory
        smoothing_rate = self._compute_smoothing_rate(decay_years)
        smoothed_sales = self.sales_buffer.compute_ewm(series_indices, origins, smoothing_rate)
        origin_baseline = smoothed_sales - self.compute_yearly_change(series_indices, origins, decay_years)
        ratios = divide_safely(
            self.seasonal_baseline[series_indices, target_periods], np.maximum(origin_baseline, 0), 1
        )
        return np.clip(ratios, 0, MAX_SEASONAL_RATIO)

    def _compute_smoothing_rate(self, decay_years: float) -> float:
        return 1 - np.exp(-1 / (decay_years * self.periods_per_year))

    def compute_forecast(self, series_indices: Ints, origins: Ints, target_periods: Ints) -> Floats:
        """Return ``baseline + yearly_change * damping * seasonal_scaling``."""
        half_life_periods = self._model.fade * self.periods_per_year
        damping = 0.5 ** ((target_periods - origins + 1) / half_life_periods)
        seasonal_scaling = 1 + SEASONAL_SCALING_WEIGHT * (
            self.compute_seasonal_ratio(series_indices, origins, target_periods) - 1
        )
        yearly_change = self.compute_yearly_change(series_indices, origins, self._model.memory)
        forecast = (
            self.seasonal_baseline[series_indices, target_periods]
            + yearly_change * damping * seasonal_scaling
        )
        # A series with no prior-year baseline is forecast at its recent level.
        recent_sales = self.compute_recent_sales(series_indices, origins)
        return np.where(np.isnan(forecast), recent_sales, forecast).astype(np.float32)
