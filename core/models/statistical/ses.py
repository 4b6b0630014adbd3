"""Simple exponential smoothing."""

from dataclasses import dataclass
from typing import Annotated

from core.common.parameters import Param
from core.common.progress import Progress
from core.models.base import Model, ModelFamily, Objective, PrecomputedFit
from core.models.statistical.smoothing import (
    MAX_SMOOTHING_PERIODS,
    SmoothingSpec,
    fit_smoothing,
    truncate_history,
)
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class SimpleSmoothing(Model):
    name = "ses"
    title = "Simple smoothing"
    summary = "A level that follows sales, with no trend and no season."
    family = ModelFamily.STATISTICAL

    alpha: Annotated[
        float | None,
        Param(
            "Level smoothing (α)",
            "Higher follows the latest sales more. Auto fits it per series.",
            minimum=0,
            maximum=1,
            search_space=(0.02, 0.9),
        ),
    ] = None

    def estimate_seconds(self, panel: Panel) -> float:
        return 1.5e-7 * panel.series_count * min(panel.history_length, MAX_SMOOTHING_PERIODS)

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> PrecomputedFit:
        values = truncate_history(panel.values, season_length=1)
        result = fit_smoothing(values, SmoothingSpec(alpha=self.alpha), panel.horizon, progress)
        return PrecomputedFit(result.forecast)
