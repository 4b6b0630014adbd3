"""Computes and memoises the forecasts of any model at any cutoff of one panel."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from core.common.arrays import Floats, Ints
from core.common.memory import release_free_memory
from core.common.progress import Progress
from core.evaluation.metrics import METRICS, EvaluationSplit, Metric, get_objective
from core.evaluation.totals import build_totals_panel
from core.evaluation.windows import Window, build_rolling_windows
from core.models.base import FittedModel, Model, Objective
from core.models.forecast import Forecast, MemberFailure, compute_forecast
from core.preprocessing.corrections import DEFAULT_CORRECTIONS, Corrections
from core.timeseries.hierarchy import Level
from core.timeseries.panel import Panel

LARGE_PANEL_CELLS = 10_000_000


@dataclass(frozen=True)
class MemberSearchResult:
    model: EnsembleModel
    # The number of history periods that the search has seen.
    tuning_cutoff: int = 0
    failures: tuple[MemberFailure, ...] = ()


@dataclass(frozen=True)
class EnsembleModel(Model):
    """A model that combines other models' forecasts, which it takes from a ForecastCache."""

    has_provisional_forecasts: ClassVar[bool] = False

    @property
    def search_budget_seconds(self) -> int:
        """If this is not 0, the pipeline calls ``search_members`` before the backtest."""
        return 0

    @abstractmethod
    def get_member_models(self, panel: Panel, objective: Objective) -> tuple[Model, ...]: ...

    @abstractmethod
    def combine_forecasts(
        self,
        forecast_cache: ForecastCache,
        window: Window,
        training_windows: tuple[Window, ...],
        progress: Progress,
    ) -> Forecast:
        """``training_windows`` end before ``window`` starts, and are the only ones that it may learn from."""

    def iter_provisional_forecasts(
        self, forecast_cache: ForecastCache, progress: Progress
    ) -> Iterator[Forecast]:
        """Yield forecasts of the future with no backtest, from fits that the final forecast needs anyway."""
        return iter(())

    def search_members(
        self, forecast_cache: ForecastCache, windows: tuple[Window, ...], progress: Progress
    ) -> MemberSearchResult:
        """Return this model with the members that could be tuned or added within ``search_budget_seconds``."""
        return MemberSearchResult(self)

    def constrain_forecast(
        self, forecast: Forecast, forecast_cache: ForecastCache, window: Window, progress: Progress
    ) -> Forecast:
        """Return ``forecast`` within any limits that this model puts on its values, which reconciling may cross."""
        return forecast

    def refit_forecast(
        self,
        forecast_cache: ForecastCache,
        member_weights: Mapping[str, float | Floats],
        windows: tuple[Window, ...],
        progress: Progress,
    ) -> Forecast:
        """Fit a reopened project's forecast again. ``member_weights`` are the stored ones, by member id."""
        return forecast_cache.get_forecast(self, forecast_cache.future_window, progress, windows)

    def estimate_seconds(self, panel: Panel) -> float:
        member_models = self.get_member_models(panel, Objective.SQUARED)
        return sum(model.estimate_seconds(panel) for model in member_models)

    def fit(self, panel: Panel, objective: Objective, progress: Progress) -> FittedModel:
        metric_name = next(metric.name for metric in METRICS.values() if metric.objective is objective)
        forecast_cache = ForecastCache(panel, metric_name)
        training_windows = build_rolling_windows(panel, max_count=2)
        forecast = self.combine_forecasts(
            forecast_cache, forecast_cache.future_window, training_windows, progress
        )
        assert forecast.fitted_model
        return forecast.fitted_model


class ForecastCache:
    def __init__(
        self, panel: Panel, metric_name: str | None, corrections: Corrections = DEFAULT_CORRECTIONS
    ) -> None:
        self.panel = panel
        self.corrections = corrections
        self.objective = get_objective(metric_name)
        # RMSE is the default because squared error rewards unbiased forecasts, whose totals are correct.
        self.metric: Metric = METRICS[metric_name or "rmse"]
        self.future_window = Window(panel.history_length, panel.horizon)
        self._totals_caches: dict[tuple[Level, ...], ForecastCache] = {}
        self._member_models: dict[Model, tuple[Model, ...]] = {}
        self._splits: dict[Window, EvaluationSplit] = {}
        # The key is (model, window, training windows). Only an ensemble has training windows.
        self._forecasts: dict[tuple[Model, Window, tuple[Window, ...]], Forecast] = {}

    def get_split(self, window: Window) -> EvaluationSplit:
        if window not in self._splits:
            self._splits[window] = self._build_split(window)
        return self._splits[window]

    def has_split(self, window: Window) -> bool:
        return window in self._splits

    def _build_split(self, window: Window) -> EvaluationSplit:
        training_panel, actuals = self.panel.split_at_cutoff(window.cutoff, window.horizon)
        # A series with no observation before the cutoff is not scored, since it would not have been forecast then.
        has_no_history = np.isnan(training_panel.values).all(axis=1, keepdims=True)
        return EvaluationSplit(training_panel, np.where(has_no_history, np.float32(np.nan), actuals))

    def select_series(self, series_indices: Ints) -> ForecastCache:
        """Return an empty cache for these series alone, with the same settings."""
        cache = ForecastCache(self.panel.select_series(series_indices), self.metric.name, self.corrections)
        cache.objective = self.objective
        return cache

    def get_totals_cache(self, levels: tuple[Level, ...]) -> ForecastCache:
        """Return the cache whose series are the groups of ``levels``."""
        if levels not in self._totals_caches:
            self._totals_caches[levels] = _TotalsForecastCache(self, levels)
        return self._totals_caches[levels]

    def get_forecast(
        self, model: Model, window: Window, progress: Progress, windows: Iterable[Window] = ()
    ) -> Forecast:
        """Return the forecast of ``window``, computing it unless it is cached.

        ``windows`` are the backtest windows. An ensemble learns its weights on those that precede ``window``.
        """
        training_windows = (
            window.select_preceding_windows(windows) if isinstance(model, EnsembleModel) else ()
        )
        key = model, window, training_windows
        if key not in self._forecasts:
            start_time = time.perf_counter()
            if isinstance(model, EnsembleModel):
                forecast = model.combine_forecasts(self, window, training_windows, progress)
            else:
                training_panel = self.get_split(window).panel
                sample_size = None if window == self.future_window else model.backtest_sample_size
                forecast = compute_forecast(
                    model, training_panel, self.objective, progress, self.corrections, sample_size
                )
            # Only the final fit is used for explanations, and a fitted tree ensemble is large.
            fitted_model = forecast.fitted_model if window == self.future_window else None
            self._forecasts[key] = replace(
                forecast, fitted_model=fitted_model, elapsed_seconds=time.perf_counter() - start_time
            )
            if self.panel.values.size >= LARGE_PANEL_CELLS:
                release_free_memory()
        return self._forecasts[key]

    def compute_score(self, model: Model, window: Window, progress: Progress) -> float:
        split = self.get_split(window)
        return self.metric.compute_score(split, self.get_forecast(model, window, progress).values)

    def estimate_remaining_seconds(
        self, model: Model, windows: Iterable[Window], final_window: Window | None = None
    ) -> float:
        """Estimate the duration of the uncached fits for ``windows`` and ``final_window`` (default: the future).

        An earlier cutoff has fewer periods to train on but the same series to forecast, so each estimate is
        scaled by (1 + cutoff / history length) / 2.
        """
        return sum(
            base_model.estimate_seconds(self.panel) * (1 + window.cutoff / self.panel.history_length) / 2
            for base_model in self.get_base_models(model)
            for window in (*windows, final_window or self.future_window)
            if (base_model, window, ()) not in self._forecasts
        )

    def get_base_models(self, model: Model) -> tuple[Model, ...]:
        """Return the models that are fitted for ``model``: itself, or an ensemble's members, recursively."""
        if not isinstance(model, EnsembleModel):
            return (model,)
        if model not in self._member_models:
            training_panel = self.get_split(self.future_window).panel
            self._member_models[model] = model.get_member_models(training_panel, self.objective)
        return tuple(
            base_model for member in self._member_models[model] for base_model in self.get_base_models(member)
        )

    def prune_to_models(self, models: Sequence[Model]) -> None:
        """Drop all forecasts except those of ``models`` and their base models.

        Forecasts with a failed member are dropped too, so that the next run retries that member.
        """
        retained_models = set(models)
        for model in models:
            retained_models.update(self.get_base_models(model))
        self._forecasts = {
            (model, window, training_windows): forecast
            for (model, window, training_windows), forecast in self._forecasts.copy().items()
            if model in retained_models and not forecast.member_failures
        }
        for totals_cache in self._totals_caches.values():
            totals_cache.prune_to_models([model.totals_model for model in models])


class _TotalsForecastCache(ForecastCache):
    """Aggregates each cutoff's history separately, since even an average price's weights must not use later data."""

    def __init__(self, series_cache: ForecastCache, levels: tuple[Level, ...]) -> None:
        self._series_cache = series_cache
        self._levels = levels
        super().__init__(self._build_totals_panel(series_cache.future_window), metric_name=None)
        self.objective = series_cache.objective
        # Large totals would dominate small ones in an unscaled squared error.
        self.metric = METRICS["rmsse"] if self.objective is Objective.SQUARED else series_cache.metric

    def _build_split(self, window: Window) -> EvaluationSplit:
        training_panel = self.panel if window == self.future_window else self._build_totals_panel(window)
        return EvaluationSplit(training_panel, self.panel.values[:, window.cutoff : window.end])

    def _build_totals_panel(self, window: Window) -> Panel:
        series_panel = self._series_cache.get_split(window).panel
        return build_totals_panel(series_panel, self._levels, self._series_cache.corrections)
