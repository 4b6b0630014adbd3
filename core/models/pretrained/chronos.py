"""Chronos-2 as a catalog model."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np

from core.common.arrays import count_observed, iter_row_blocks
from core.common.notices import InputError
from core.common.parameters import Param
from core.common.progress import Progress
from core.features.categorical_effects import CategoricalEffect
from core.features.covariates import EffectType
from core.models.forecast import can_be_negative
from core.models.pooled.adjusted_model import AdjustedModel, Distribution, DistributionPredictor
from core.models.pretrained.inference import (
    MAX_CONTEXT_LENGTH,
    MAX_HORIZON,
    MODEL_PROBABILITIES,
    count_tokens,
    predict_quantiles,
)
from core.models.pretrained.installation import load_session
from core.models.quantiles import PROBABILITIES
from core.timeseries.panel import Covariate, Panel

SECONDS_PER_TOKEN = 3e-4
# With fewer series, pooled seasons are noisier than those that the network finds in the history.
MIN_SERIES_FOR_POOLED_SEASONS = 20
BLOCK_CELLS = 2_000_000
# Each quantile stands for the probability around it. The extreme two stand for the tails beyond them only,
# because they are often far out for an intermittent series.
MEAN_WEIGHTS = np.array([0.01, 0.065, *[0.05] * 17, 0.065, 0.01], np.float32)


@dataclass(frozen=True)
class Chronos(AdjustedModel):
    name = "chronos"
    title = "Chronos-2"
    summary = (
        "A pretrained network that needs no training, with its own quantiles. It is installed separately."
    )

    context: Annotated[
        int,
        Param("Context", "The most periods of history that it reads.", 16, MAX_CONTEXT_LENGTH, (128, 2048)),
    ] = 512
    method: Annotated[
        Literal["divide", "attend"],
        Param(
            "Use drivers by",
            "Divide removes their pooled effects first. Attend gives them to the network, and is slower.",
            search_space=("divide", "attend"),
        ),
    ] = "divide"
    # Auto sets this when there are many series. 0 means all of them.
    backtest_series: int = 0

    @property
    def backtest_sample_size(self) -> int | None:
        return self.backtest_series or None

    def count_history_periods(self, panel: Panel) -> int:
        return self.context

    def count_tokens_per_series(self, panel: Panel) -> int:
        variate_count = 1 + (len(panel.covariates) if self.method == "attend" else 0)
        return variate_count * count_tokens(min(self.context, panel.history_length), panel.horizon)

    def estimate_seconds(self, panel: Panel) -> float:
        token_count = panel.series_count * self.count_tokens_per_series(panel)
        return self.effect_model.estimate_seconds(panel) + SECONDS_PER_TOKEN * token_count

    def is_effect_removed(self, panel: Panel, effect: CategoricalEffect) -> bool:
        if self.method == "attend":
            # Named holidays are not covariates, so the network would not see them.
            return effect.name == "holidays"
        return (
            effect.effect_type is not EffectType.SEASON or panel.series_count >= MIN_SERIES_FOR_POOLED_SEASONS
        )

    def fit_distribution(self, panel: Panel, progress: Progress) -> DistributionPredictor:
        if panel.horizon > MAX_HORIZON:
            raise InputError(
                f"Chronos-2 forecasts at most {MAX_HORIZON} periods, and the horizon is {panel.horizon}."
            )
        distribution = self._predict_distribution(panel, progress)
        return partial(self._get_distribution, panel, distribution)

    def _get_distribution(
        self, fitted_panel: Panel, distribution: Distribution, panel: Panel, progress: Progress
    ) -> Distribution:
        """The network runs again only if it reads covariates, which may have changed."""
        if panel is fitted_panel or self.method == "divide":
            return distribution
        return self._predict_distribution(panel, progress)

    def _select_covariates(self, panel: Panel) -> list[Covariate]:
        if self.method == "divide":
            return []
        return [*self.prepare_covariates(panel), *self.select_past_covariates(panel)]

    def _predict_distribution(self, panel: Panel, progress: Progress) -> Distribution:
        session = load_session()
        covariates = self._select_covariates(panel)
        periods = np.arange(len(panel.period_numbers))
        means = np.full((panel.series_count, panel.horizon), np.nan, np.float32)
        quantiles = np.full((len(PROBABILITIES), *means.shape), np.nan, np.float32)
        quantile_indices = [MODEL_PROBABILITIES.index(probability) for probability in PROBABILITIES]
        observed_series = np.flatnonzero(count_observed(panel.values))
        blocks = list(
            iter_row_blocks(len(observed_series), len(periods) * (1 + len(covariates)), BLOCK_CELLS)
        )
        for block, subtask in zip(blocks, progress.iter_subtasks([1] * len(blocks)), strict=True):
            series_indices = observed_series[block]
            history = panel.values[series_indices]
            variates = [
                np.pad(history, ((0, 0), (0, panel.horizon)), constant_values=np.nan),
                *(covariate.get_values(series_indices[:, None], periods) for covariate in covariates),
            ]
            outputs = np.sort(
                predict_quantiles(session, np.stack(variates, axis=1), panel.horizon, subtask), axis=0
            )
            outputs = np.where(can_be_negative(history)[:, None], outputs, np.maximum(outputs, 0))
            means[series_indices] = np.tensordot(MEAN_WEIGHTS, outputs, 1)
            quantiles[:, series_indices] = outputs[quantile_indices]
        return Distribution(means, quantiles)
