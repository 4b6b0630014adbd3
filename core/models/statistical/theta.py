"""The Theta method in Hyndman and Billah's form: simple exponential smoothing with drift."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from core.common.arrays import Bools, Floats, compute_observed_mean, count_observed, divide_safely
from core.common.parameters import Param
from core.common.progress import Progress
from core.models.base import Model, ModelFamily, Objective, PrecomputedFit
from core.models.seasonality import (
    MIN_SEASONAL_CYCLES,
    SeasonLengthMixin,
    compute_centred_mean,
    compute_seasonal_indices,
    find_first_observed,
    has_cycles,
    is_positive,
    is_seasonal,
)
from core.models.statistical.smoothing import (
    MAX_SMOOTHING_PERIODS,
    MIN_SLOPE_OBSERVATIONS,
    SmoothingSpec,
    estimate_initial_state,
    fit_smoothing,
    truncate_history,
)
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class Theta(SeasonLengthMixin, Model):
    name = "theta"
    title = "Theta"
    summary = "Simple smoothing plus part of the long-run trend, with the season taken out and put back."
    family = ModelFamily.STATISTICAL

    theta: Annotated[
        float,
        Param(
            "Theta (θ)",
            "1 adds none of the trend, and 2 adds half.",
            minimum=1,
            maximum=100,
            search_space=(1, 5),
        ),
    ] = 2.0
    alpha: Annotated[
        float | None,
        Param(
            "Level smoothing (α)",
            "Auto fits it per series.",
            minimum=0.001,
            maximum=1,
            search_space=(0.05, 0.9),
        ),
    ] = None

    def estimate_seconds(self, panel: Panel) -> float:
        return 4e-7 * panel.series_count * min(panel.history_length, MAX_SMOOTHING_PERIODS)

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> PrecomputedFit:
        season_length = self.get_season_length(panel)
        values = truncate_history(panel.values, season_length)
        history_length = values.shape[1]
        factors, offsets = _compute_seasonal_components(values, season_length, history_length + panel.horizon)
        deseasonalized = (values - offsets[:, :history_length]) / factors[:, :history_length]
        slopes = _estimate_slopes(deseasonalized)[:, None]

        spec = SmoothingSpec(alpha=self.alpha)
        start_indices = find_first_observed(deseasonalized)
        first_values = deseasonalized[np.arange(panel.series_count), start_indices]
        initial_state = replace(estimate_initial_state(deseasonalized, spec), level=first_values)
        result = fit_smoothing(deseasonalized, spec, panel.horizon, progress, initial_state=initial_state)

        # After n periods, the drift at horizon h is (1 - 1/θ) × slope × (h - 1 + (1 - (1 - α)ⁿ) / α).
        alpha = result.parameters[:, :1].astype(float)
        period_counts = (history_length - start_indices)[:, None]
        drift_periods = np.arange(panel.horizon) + (1 - (1 - alpha) ** period_counts) / alpha
        trend = result.forecast + (1 - 1 / self.theta) * slopes * drift_periods
        forecast = trend * factors[:, history_length:] + offsets[:, history_length:]
        return PrecomputedFit(forecast, seasonal_component=forecast - trend)


def _estimate_slopes(values: Floats) -> Floats:
    """Return each row's least-squares slope per period, or 0 with fewer than ``MIN_SLOPE_OBSERVATIONS``."""
    centred_times = np.where(np.isnan(values), np.nan, np.arange(values.shape[1]))
    centred_times -= compute_observed_mean(centred_times)[:, None]
    covariances = compute_observed_mean(centred_times * values)
    slopes = divide_safely(covariances, compute_observed_mean(centred_times**2), default=0)
    slopes[count_observed(values) < MIN_SLOPE_OBSERVATIONS] = 0
    return slopes


def _repeats_closely(values: Floats, season_length: int) -> Bools:
    """The autocorrelation test misses a smooth season of about three cycles, however exactly it repeats."""
    changes = values[:, season_length:] - values[:, :-season_length]
    change_variances = compute_observed_mean((changes - compute_observed_mean(changes)[:, None]) ** 2)
    seasonal_variances = compute_observed_mean((values - compute_centred_mean(values, season_length)) ** 2)
    return has_cycles(values, season_length, min_cycles=2) & (change_variances < 0.1 * seasonal_variances)


def _compute_seasonal_components(
    values: Floats, season_length: int, period_count: int
) -> tuple[Floats, Floats]:
    """Return the seasonal factors and offsets, each series × ``period_count``.

    Positive seasonal series get factors and other seasonal series get offsets. Unused factors are 1, and
    unused offsets are 0.
    """
    factors = np.ones((len(values), season_length), np.float32)
    offsets = np.zeros((len(values), season_length), np.float32)
    seasonal_mask = has_cycles(values, season_length, MIN_SEASONAL_CYCLES)
    if seasonal_mask.any():
        seasonal_mask[seasonal_mask] = is_seasonal(values[seasonal_mask], season_length) | _repeats_closely(
            values[seasonal_mask], season_length
        )
        # With fewer than two cycles, the centred mean is undefined at some seasonal positions.
        has_two_cycles = has_cycles(values, season_length, min_cycles=2)[:, None]
        trend = np.where(
            has_two_cycles,
            compute_centred_mean(values, season_length),
            compute_observed_mean(values)[:, None],
        )
        positive_mask = is_positive(values)
        for series_mask, seasonal_indices, is_multiplicative in (
            (seasonal_mask & positive_mask, factors, True),
            (seasonal_mask & ~positive_mask, offsets, False),
        ):
            if series_mask.any():
                seasonal_indices[series_mask] = compute_seasonal_indices(
                    values[series_mask], trend[series_mask], season_length, is_multiplicative
                )
    seasonal_positions = np.arange(period_count) % season_length
    return factors[:, seasonal_positions], offsets[:, seasonal_positions]
