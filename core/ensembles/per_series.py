"""Forecasts each series with the one member that had the least error on it in the earlier backtest windows."""

from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats, Ints
from core.common.notices import format_count
from core.common.progress import Progress
from core.ensembles.comparison import ComparisonEnsemble
from core.ensembles.importance import combine_importances
from core.ensembles.members import EnsembleMember, MemberForecasts, collect_member_forecasts
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.windows import Window
from core.models.base import Effects, FittedModel
from core.models.forecast import Forecast
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class BestPerSeries(ComparisonEnsemble):
    name = "best_per_series"
    title = "Best per series"
    summary = (
        "Gives each series the ticked model that did best on it. On its own, it chooses among seasonal mean, Theta "
        "and LightGBM."
    )

    def combine_forecasts(
        self,
        forecast_cache: ForecastCache,
        window: Window,
        training_windows: tuple[Window, ...],
        progress: Progress,
    ) -> Forecast:
        collected = collect_member_forecasts(forecast_cache, self.members, window, training_windows, progress)
        forecasts = list(collected.forecasts.values())
        fit = PerSeriesFit(forecasts, list(collected.forecasts), _select_member_indices(collected))
        return Forecast(
            values=fit.select_rows([forecast.values for forecast in forecasts]),
            sources=fit.select_rows([forecast.sources for forecast in forecasts]),
            fitted_model=fit,
            modelled_mask=np.ones(forecast_cache.panel.series_count, bool),
            member_failures=collected.failures,
        )


@dataclass(frozen=True, eq=False)
class PerSeriesFit(FittedModel):
    member_forecasts: list[Forecast]
    members: list[EnsembleMember]
    # For each series, the index of its member.
    member_indices: Ints

    @property
    def member_ids(self) -> list[str]:
        """The id of each series' member."""
        return [self.members[index].id for index in self.member_indices]

    def select_rows(self, arrays: list[np.ndarray]) -> np.ndarray:
        """``arrays`` has one array for each member. Return each series' row from its own member's."""
        return np.stack(arrays)[self.member_indices, np.arange(len(self.member_indices))]

    def predict(self, panel: Panel, progress: Progress) -> Floats:
        return self.select_rows(
            [forecast.predict_with_covariates(panel, progress) for forecast in self.member_forecasts]
        )

    def compute_effects(self, series: int, step: int) -> Effects:
        return self.member_forecasts[self.member_indices[series]].compute_effects(series, step)

    def compute_importance(self) -> dict[str, float]:
        """Each member counts by the forecast volume of the series that it was selected for."""
        volumes = self.select_rows(
            [np.abs(forecast.values).sum(axis=1) for forecast in self.member_forecasts]
        )
        weights = np.bincount(self.member_indices, weights=volumes, minlength=len(self.members))
        return combine_importances(self.member_forecasts, weights / (weights.sum() or 1))

    def describe_fit(self) -> str:
        series_counts = np.bincount(self.member_indices, minlength=len(self.members)).tolist()
        clauses = [
            f"{member.title} for {format_count(series_count, 'series', 'series')}"
            for member, series_count in zip(self.members, series_counts, strict=True)
            if series_count
        ]
        return f"It uses {', '.join(clauses)}."

    def summarize_fit(self) -> str:
        return self.describe_fit()


def _select_member_indices(collected: MemberForecasts) -> Ints:
    """A tie, as for a series with no actuals in the windows, goes to the member with the least overall error.

    With no training window, every series gets the first member.
    """
    backtest = collected.backtest
    if not backtest.training_windows:
        return np.zeros(backtest.forecast_cache.panel.series_count, int)
    predictions = [backtest.fold_predictions[member] for member in collected.forecasts]
    losses = np.array([backtest.compute_series_losses(values) for values in predictions])
    ranking = np.argsort([backtest.compute_error(values) for values in predictions], kind="stable")
    return ranking[losses[ranking].argmin(axis=0)]
