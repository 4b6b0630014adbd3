"""Each series' recent level, times calendar and covariate effects that are pooled over related series."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from core.common.arrays import Floats
from core.common.parameters import Param
from core.common.progress import Progress
from core.features.categorical_effects import iter_categorical_effects
from core.features.covariates import CovariateOptions
from core.models.base import Effects, FittedModel, Model, ModelFamily, Objective
from core.models.forecast import can_be_negative
from core.models.pooled.factors import Factor, fit_factors
from core.models.pooled.levels import forecast_levels
from core.models.transform import TargetTransform, convert_effects_to_units, sum_by_effect_type
from core.timeseries.hierarchy import Level
from core.timeseries.panel import Panel

# The oldest periods are dropped to stay within MAX_CELLS, which bounds time and memory, down to MIN_PERIODS.
MAX_CELLS = 12_000_000
MIN_PERIODS = 400
MIN_SERIES_PER_GROUP = 3


@dataclass(frozen=True)
class PooledCalendar(CovariateOptions, Model):
    name = "pooled_calendar"
    title = "Pooled calendar"
    summary = (
        "The recent level, times the effects of weekday, payday, season, holidays and drivers, "
        "each learnt together with related series."
    )
    family = ModelFamily.STATISTICAL

    pool: Annotated[
        bool,
        Param(
            "Share effects", "Off learns each series from its own sales alone.", search_space=(True, False)
        ),
    ] = True
    years: Annotated[float, Param("Years of history", "Older sales are not used.", 0.1, 100, (1, 6))] = 4.0

    rounds: Annotated[
        int, Param("Rounds", "How often the effects are refitted against each other.", 1, 50, (2, 8))
    ] = 4

    def count_training_periods(self, panel: Panel) -> int:
        max_periods = max(MIN_PERIODS, MAX_CELLS // panel.series_count)
        requested_periods = max(4, round(self.years * 365.25 / panel.period.duration_days))
        return min(panel.history_length, max_periods, requested_periods)

    def estimate_seconds(self, panel: Panel) -> float:
        return 0.2 + 2.5e-7 * self.rounds * panel.series_count * self.count_training_periods(panel)

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> FittedModel:
        transform = TargetTransform.build_from_data("auto", objective, panel.values)
        factors = self.fit_effects(panel, transform, progress.create_subtask(0, 0.8))
        first_period = panel.history_length - self.count_training_periods(panel)
        values = transform.apply_forward(panel.values[:, first_period:])
        multipliers = combine_factors(factors, slice(first_period, panel.history_length), values.shape)
        period_days = panel.period.duration_days
        decay_scale = 1 / period_days if period_days < 1 else period_days**-0.4
        level = forecast_levels(values, multipliers, panel.horizon, decay_scale)
        return CalendarFit(model=self, panel=panel, factors=factors, level=level, transform=transform)

    def fit_effects(self, panel: Panel, transform: TargetTransform, progress: Progress) -> list[Factor]:
        first_period = panel.history_length - self.count_training_periods(panel)
        values = transform.apply_forward(panel.values[:, first_period:])
        # Multiplicative effects are meaningless for a series that changes sign, so its multipliers are 1.
        signed_mask = can_be_negative(values)
        factors = fit_factors(
            values=np.where(signed_mask[:, None], np.float32(np.nan), np.maximum(values, 0)),
            first_period=first_period,
            effects=list(iter_categorical_effects(panel, self, values.shape[1])),
            levels=self._select_pooling_levels(panel),
            period_days=panel.period.duration_days,
            round_count=self.rounds,
            progress=progress,
        )
        for factor in factors:
            factor.multipliers[signed_mask] = 1
        return factors

    def _select_pooling_levels(self, panel: Panel) -> list[Level]:
        """Return the hierarchy levels with large enough groups, followed by the level of single series."""
        series_level = Level((), np.arange(panel.series_count))
        if not self.pool:
            return [series_level]
        pooled_levels = [
            level for level in panel.levels if level.group_count * MIN_SERIES_PER_GROUP <= panel.series_count
        ]
        return [*pooled_levels, series_level]


@dataclass(frozen=True, eq=False)
class CalendarFit(FittedModel):
    model: PooledCalendar
    panel: Panel
    factors: list[Factor]
    # Series × horizon, on the transformed scale.
    level: Floats
    transform: TargetTransform

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        factors = self.factors
        if panel is not self.panel:
            # The future covariates may differ, so the fitted multipliers are applied to new category codes.
            effects = iter_categorical_effects(panel, self.model, self.model.count_training_periods(panel))
            factors = [
                replace(factor, categorical_effect=effect)
                for factor, effect in zip(factors, effects, strict=True)
            ]
        future_periods = slice(panel.history_length, None)
        forecast = self.level * combine_factors(factors, future_periods, self.level.shape)
        return self.transform.apply_inverse(forecast)

    def compute_effects(self, series: int, step: int) -> Effects:
        period_index = self.panel.history_length + step
        periods = slice(period_index, period_index + 1)
        log_effects = sum_by_effect_type(
            (factor.categorical_effect.effect_type for factor in self.factors),
            (np.log(factor.get_multipliers(periods)[series, 0]) for factor in self.factors),
        )
        level = self.level[series, step]
        return convert_effects_to_units(
            0,
            log_effects,
            lambda log_multiplier: self.transform.apply_inverse(level * np.exp(log_multiplier)),
        )

    def compute_importance(self) -> dict[str, float]:
        """Sum each factor's standard deviation over the last year across series, weighted by their levels."""
        history_length = self.panel.history_length
        last_year = slice(max(0, history_length - self.panel.period.periods_per_year), history_length)
        weights = np.abs(self.level[:, 0])
        return {
            factor.categorical_effect.name: float(weights @ factor.get_multipliers(last_year).std(axis=1))
            for factor in self.factors
        }


def combine_factors(factors: list[Factor], periods: slice, shape: tuple[int, ...]) -> Floats:
    """Return the product of ``factors`` over ``periods``. ``shape`` is (series count, period count)."""
    product = np.ones(shape, np.float32)
    for factor in factors:
        product *= factor.get_multipliers(periods)
    return product
