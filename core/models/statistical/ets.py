"""Exponential smoothing, with specifications selected or weighted by AICc for each series."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np

from core.common.arrays import Floats, compute_observed_mean, count_observed
from core.common.parameters import Param
from core.common.progress import Progress
from core.models.base import Model, ModelFamily, Objective, PrecomputedFit
from core.models.seasonality import (
    MIN_SEASONAL_CYCLES,
    SeasonLengthMixin,
    has_cycles,
    is_positive,
    is_seasonal,
)
from core.models.statistical.smoothing import (
    MAX_SMOOTHING_PERIODS,
    PARAMETER_NAMES,
    SmoothingSpec,
    estimate_initial_state,
    find_scoring_start,
    fit_smoothing,
    truncate_history,
)
from core.timeseries.panel import Panel

# The layout of the list that ``Ets._build_specs`` returns.
_SPECS_PER_TREND = 3
_ADDITIVE_SEASON_INDEX = 1


@dataclass(frozen=True)
class Ets(SeasonLengthMixin, Model):
    name = "ets"
    title = "ETS"
    summary = "Tries each form of exponential smoothing on each series, and judges them by AICc."
    family = ModelFamily.STATISTICAL

    choose: Annotated[
        Literal["weighted", "best"],
        Param(
            "Forms",
            "Weighted blends them by their evidence; best takes one for each series.",
            search_space=("weighted", "best"),
        ),
    ] = "weighted"
    undamped: Annotated[
        bool,
        Param("Allow an undamped trend", "It can run away over a long horizon.", search_space=(True, False)),
    ] = False

    def estimate_seconds(self, panel: Panel) -> float:
        return 2.5e-6 * panel.series_count * min(panel.history_length, MAX_SMOOTHING_PERIODS)

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> PrecomputedFit:
        season_length = self.get_season_length(panel)
        values = truncate_history(panel.values, season_length)
        seasonal_mask = has_cycles(values, season_length, MIN_SEASONAL_CYCLES)
        # Every specification is scored on the same periods.
        scoring_start = find_scoring_start(values, season_length)
        specs = self._build_specs(season_length)
        aicc_scores = np.full((len(specs), panel.series_count), np.inf)
        forecasts = np.zeros((len(specs), panel.series_count, panel.horizon), np.float32)
        seasonal_components = np.zeros(forecasts.shape, np.float32)
        for spec_index, spec in enumerate(specs):
            is_non_seasonal = spec_index % _SPECS_PER_TREND == 0
            series_mask = np.ones(panel.series_count, bool) if is_non_seasonal else seasonal_mask
            if spec.is_multiplicative:
                series_mask = series_mask & is_positive(values)
            if not series_mask.any():
                continue
            initial_state = estimate_initial_state(values[series_mask], spec)
            result = fit_smoothing(
                values[series_mask],
                spec,
                horizon=panel.horizon,
                progress=progress.create_subtask(spec_index / len(specs), (spec_index + 1) / len(specs)),
                initial_state=replace(initial_state, scoring_start=scoring_start[series_mask]),
            )
            forecasts[spec_index, series_mask] = np.nan_to_num(result.forecast)
            seasonal_components[spec_index, series_mask] = np.nan_to_num(result.seasonal_component)
            aicc_scores[spec_index, series_mask] = _compute_aicc(
                values[series_mask], result.fitted_values, spec
            )

        # A non-seasonal fit can beat a pattern observed for one or two cycles on one-step errors, but not at
        # longer horizons. It is therefore excluded for short series that test as seasonal.
        is_short = seasonal_mask & ~has_cycles(values, season_length, min_cycles=3)
        needs_season = is_short & np.isfinite(aicc_scores[_ADDITIVE_SEASON_INDEX])
        if needs_season.any():
            aicc_scores[::_SPECS_PER_TREND, needs_season & is_seasonal(values, season_length)] = np.inf
        # A series without a finite score uses the first specification, which has only a level.
        aicc_scores[0, np.isinf(aicc_scores).all(axis=0)] = 0

        weights = self._compute_weights(aicc_scores)
        best_specs = [specs[spec_index] for spec_index in aicc_scores.argmin(axis=0)]
        return PrecomputedFit(
            values=np.einsum("fs,fsh->sh", weights, forecasts),
            seasonal_component=np.einsum("fs,fsh->sh", weights, seasonal_components),
            description=_describe_specs(best_specs),
        )

    def _build_specs(self, season_length: int) -> list[SmoothingSpec]:
        """Return, for each trend in turn, the non-seasonal, additive and multiplicative specifications."""
        trends = ("none", "damped", "additive") if self.undamped else ("none", "damped")
        specs = []
        for trend in trends:
            specs += [
                SmoothingSpec(trend),
                SmoothingSpec(trend, season_length),
                SmoothingSpec(trend, season_length, is_multiplicative=True),
            ]
        return specs

    def _compute_weights(self, aicc_scores: Floats) -> Floats:
        """Return specifications × series: Akaike weights ∝ exp(-ΔAICc / 2), or 1 for the lowest AICc."""
        if self.choose == "weighted":
            weights = np.exp((aicc_scores.min(axis=0) - aicc_scores) / 2)
        else:
            weights = np.eye(len(aicc_scores))[aicc_scores.argmin(axis=0)].T
        weights /= weights.sum(axis=0)
        return weights


def _describe_specs(best_specs: list[SmoothingSpec]) -> str:
    seasonal_share = np.mean([spec.season_length > 1 for spec in best_specs])
    trend_share = np.mean([spec.trend != "none" for spec in best_specs])
    return f"The best form had a season for {seasonal_share:.0%} of the series, and a trend for {trend_share:.0%}."


def _compute_aicc(values: Floats, fitted_values: Floats, spec: SmoothingSpec) -> Floats:
    """Return each series' AICc, n log(σ²) + 2k + 2k(k + 1) / (n - k - 1), or infinity where it is undefined.

    Positive series use additive or multiplicative errors, whichever have the higher likelihood.
    """
    observation_count = count_observed(fitted_values)
    # Seasonal indices count only with three cycles; otherwise the cycle that they come from is not scored.
    seasonal_index_count = (spec.season_length - 1) * has_cycles(values, spec.season_length, min_cycles=3)
    # The initial level, the error variance and, with a trend, the initial slope.
    base_parameter_count = 2 if spec.trend == "none" else 3
    smoothing_parameter_count = len(PARAMETER_NAMES) - len(spec.fixed_parameters)
    parameter_count = base_parameter_count + smoothing_parameter_count + seasonal_index_count
    with np.errstate(all="ignore"):
        errors = values.astype(float) - fitted_values
        additive_loss = np.log(compute_observed_mean(errors**2) + 1e-20)
        log_relative_variance = np.log(compute_observed_mean((errors / fitted_values) ** 2) + 1e-20)
        multiplicative_loss = log_relative_variance + 2 * compute_observed_mean(np.log(np.abs(fitted_values)))
        allows_multiplicative = is_positive(values) & is_positive(fitted_values)
        loss = np.where(allows_multiplicative, np.fmin(additive_loss, multiplicative_loss), additive_loss)
        correction = 2 * parameter_count * (parameter_count + 1) / (observation_count - parameter_count - 1)
        aicc = observation_count * loss + 2 * parameter_count + correction
    return np.where((observation_count > parameter_count + 1) & np.isfinite(aicc), aicc, np.inf)
