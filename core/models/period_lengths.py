"""Fits any model to fiscal periods of unequal length, by modelling the sales of an equal number of weeks."""

from dataclasses import dataclass

from core.common.arrays import Floats
from core.common.progress import Progress
from core.features.covariates import EffectType
from core.models.base import Effects, FittedModel
from core.timeseries.panel import Panel


@dataclass(frozen=True, eq=False)
class LengthAdjustedFit(FittedModel):
    # Fitted to ``Panel.equalize_period_lengths``.
    base_fit: FittedModel
    # Its forecast, as series × horizon, and the relative length of each future period.
    base_values: Floats
    lengths: Floats

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        return self.base_fit.predict(panel.equalize_period_lengths(), progress) * self.lengths

    def compute_effects(self, series: int, step: int) -> Effects:
        """The sales of an extra week count as part of the season."""
        effects = dict(self.base_fit.compute_effects(series, step))
        extra_sales = float(self.base_values[series, step] * (self.lengths[step] - 1))
        return effects | {EffectType.SEASON: effects.get(EffectType.SEASON, 0) + extra_sales}

    def compute_importance(self) -> dict[str, float]:
        return self.base_fit.compute_importance()

    def describe_fit(self) -> str:
        return self.base_fit.describe_fit()

    def summarize_fit(self) -> str:
        return self.base_fit.summarize_fit()
