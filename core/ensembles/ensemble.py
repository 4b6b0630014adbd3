"""The mean, the median or a weighted mean of other models' forecasts."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from core.common.arrays import Floats
from core.common.parameters import Param
from core.common.progress import Progress
from core.ensembles.blend import BlendedFit
from core.ensembles.comparison import ComparisonEnsemble
from core.ensembles.members import collect_member_forecasts
from core.ensembles.weights import compute_greedy_weights
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.windows import Window
from core.models.forecast import Forecast


@dataclass(frozen=True)
class Ensemble(ComparisonEnsemble):
    name = "ensemble"
    title = "Ensemble"
    summary = "Combines the other ticked models. On its own, it combines seasonal mean, Theta and LightGBM."

    method: Annotated[
        Literal["mean", "median", "weights"],
        Param("Combine by", "Weights are learnt on the earlier backtest windows."),
    ] = "mean"
    best: Annotated[
        int, Param("Only the best", "Keeps this many, by their earlier windows. 0 keeps all.", 0, 100)
    ] = 0

    def combine_forecasts(
        self,
        forecast_cache: ForecastCache,
        window: Window,
        training_windows: tuple[Window, ...],
        progress: Progress,
    ) -> Forecast:
        if self.method != "weights" and not self.best:
            training_windows = ()
        collected = collect_member_forecasts(forecast_cache, self.members, window, training_windows, progress)
        members = list(collected.forecasts)
        if training_windows:
            members.sort(
                key=lambda member: collected.backtest.compute_error(
                    collected.backtest.fold_predictions[member]
                )
            )
            members = members[: self.best or None]
        weights: Floats | None = None if self.method == "median" else np.full(len(members), 1 / len(members))
        if training_windows and self.method == "weights":
            predictions = [collected.backtest.fold_predictions[member] for member in members]
            weights = compute_greedy_weights(predictions, collected.backtest.compute_error, progress)
        fit = BlendedFit(
            [collected.forecasts[member] for member in members],
            members,
            None if weights is None else weights[:, None],
        )
        return fit.build_forecast(collected.failures)
