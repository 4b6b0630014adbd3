"""Forecasts the mean of the most recent observations."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from core.common.parameters import Param
from core.common.progress import Progress
from core.models.base import Model, ModelFamily, Objective, PrecomputedFit
from core.models.fallbacks import compute_recent_mean
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class MovingAverage(Model):
    name = "moving_average"
    title = "Moving average"
    summary = "Repeats the mean of the last few values, or of all of them."
    family = ModelFamily.BASELINE

    window: Annotated[
        int | None,
        Param(
            "Periods",
            "How many to average; 0 is all. Auto is about a month, and at least 3.",
            minimum=0,
            maximum=100_000,
            search_space=(2, 120),
        ),
    ] = None

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> PrecomputedFit:
        if self.window is None:
            window_length = max(3, round(28 / panel.period.duration_days))
        else:
            window_length = self.window or panel.history_length
        recent_means = compute_recent_mean(panel.values, window_length)
        return PrecomputedFit(np.repeat(recent_means[:, None], panel.horizon, axis=1))
