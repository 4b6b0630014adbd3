"""The base class of models that forecast the distribution of sales with the pooled effects divided out.

A network learns little about a promotion or a holiday from one series. The pooled calendar measures it on many.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from core.common.arrays import Floats
from core.common.progress import Progress
from core.features.categorical_effects import CategoricalEffect
from core.features.covariates import CovariateOptions, EffectType
from core.models.base import HISTORY_INPUT_NAME, Effects, FittedModel, Model, ModelFamily, Objective
from core.models.fallbacks import compute_recent_mean
from core.models.pooled.pooled_calendar import CalendarFit, PooledCalendar, combine_factors
from core.models.quantiles import PROBABILITIES, QuantileForecast
from core.models.transform import TargetTransform
from core.timeseries.panel import Panel

EFFECT_ROUNDS = 3
# Dividing by a smaller share of the usual multiplier would turn a nearly closed day into a spike.
MIN_RELATIVE_MULTIPLIER = 0.1


@dataclass(frozen=True, eq=False)
class Distribution:
    # Series × horizon.
    means: Floats
    # PROBABILITIES × series × horizon.
    quantiles: Floats

    def select_statistic(self, objective: Objective) -> Floats:
        return self.quantiles[PROBABILITIES.index(0.5)] if objective.targets_median else self.means


# Its panel is the one that it was fitted to, or a copy with other future covariates.
type DistributionPredictor = Callable[[Panel, Progress], Distribution]


@dataclass(frozen=True)
class AdjustedModel(CovariateOptions, Model):
    family = ModelFamily.NEURAL
    has_quantiles = True

    @abstractmethod
    def count_history_periods(self, panel: Panel) -> int:
        """Return the number of trailing periods that ``fit_distribution`` reads."""

    @abstractmethod
    def fit_distribution(self, panel: Panel, progress: Progress) -> DistributionPredictor:
        """The history of ``panel`` has been divided by the effects."""

    def is_effect_removed(self, panel: Panel, effect: CategoricalEffect) -> bool:
        return True

    @property
    def effect_model(self) -> PooledCalendar:
        options = {field.name: getattr(self, field.name) for field in fields(CovariateOptions)}
        return PooledCalendar(**options, rounds=EFFECT_ROUNDS)

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> FittedModel:
        transform = TargetTransform.build_from_data("auto", objective, panel.values)
        factors = self.effect_model.fit_effects(panel, transform, progress.create_subtask(0, 0.15))
        for factor in factors:
            if not self.is_effect_removed(panel, factor.categorical_effect):
                factor.multipliers[:] = 1
        recent_panel = panel.select_recent_history(self.count_history_periods(panel))
        periods = slice(panel.history_length - recent_panel.history_length, panel.history_length)
        multipliers = combine_factors(factors, periods, recent_panel.values.shape)
        history = transform.apply_forward(recent_panel.values) / multipliers
        history[multipliers < MIN_RELATIVE_MULTIPLIER * np.median(multipliers, axis=1, keepdims=True)] = (
            np.nan
        )
        adjusted_panel = replace(recent_panel, values=history)
        predictor = self.fit_distribution(adjusted_panel, progress.create_subtask(0.15, 0.85))
        distribution = predictor(adjusted_panel, progress.create_subtask(0.85, 1))
        level = distribution.select_statistic(objective)
        calendar_fit = CalendarFit(self.effect_model, panel, factors, level, transform)
        return AdjustedFit(calendar_fit, history, predictor, distribution.quantiles, objective)


@dataclass(frozen=True, eq=False)
class AdjustedFit(FittedModel):
    # Its level is the forecast of the adjusted history.
    calendar_fit: CalendarFit
    adjusted_history: Floats
    predictor: DistributionPredictor
    adjusted_quantiles: Floats
    objective: Objective

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        if panel is self.calendar_fit.panel:
            return self.calendar_fit.predict(panel, progress)
        recent_panel = panel.select_recent_history(self.adjusted_history.shape[1])
        distribution = self.predictor(replace(recent_panel, values=self.adjusted_history), progress)
        level = distribution.select_statistic(self.objective)
        return replace(self.calendar_fit, level=level).predict(panel, progress)

    def predict_quantiles(self, panel: Panel) -> QuantileForecast:
        fit = self.calendar_fit
        multipliers = combine_factors(fit.factors, slice(panel.history_length, None), fit.level.shape)
        return QuantileForecast(
            PROBABILITIES, fit.transform.apply_inverse(self.adjusted_quantiles * multipliers)
        )

    def compute_effects(self, series: int, step: int) -> Effects:
        """The adjusted forecast's departure from the mean of the last season counts as seasonal."""
        fit = self.calendar_fit
        effects = fit.compute_effects(series, step)
        season_length = fit.panel.period.season_length
        if season_length > 1:
            recent_mean = compute_recent_mean(self.adjusted_history[[series]], season_length)[0]
            values = fit.transform.apply_inverse(np.nan_to_num([recent_mean, fit.level[series, step]]))
            effects[EffectType.SEASON] = effects.get(EffectType.SEASON, 0) + float(values[1] - values[0])
        return effects

    def compute_importance(self) -> dict[str, float]:
        """The network's own input has the variation of the adjusted history, on the scale of the factors'."""
        year_length = self.calendar_fit.panel.period.periods_per_year
        history = self.adjusted_history[:, -year_length:]
        changes = np.nan_to_num(np.diff(history))
        variation = float(np.sqrt((changes**2).sum(axis=1) / history.shape[1] / 2).sum())
        return self.calendar_fit.compute_importance() | {HISTORY_INPUT_NAME: variation}
