"""Runs, estimates, refits and tunes the models of a configuration."""

from collections.abc import Callable
from dataclasses import replace
from threading import Lock

from core.common.progress import Progress
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.tuning import (
    SearchMethod,
    Trial,
    TuningResult,
    get_tunable_parameters,
    tune_hyperparameters,
)
from core.ingestion.dataset import Dataset
from core.models.base import FitSummary
from core.models.pretrained.installation import find_model_file, release_session
from core.pipeline import runner
from core.pipeline.config import ForecastConfig, ModelSpec
from core.pipeline.result import ForecastResult


class ForecastService:
    """Forecasts one dataset. Finished fits are kept between calls, including those of a cancelled run.

    Its methods may be called from any thread.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._lock = Lock()
        self._cache_key: object = None
        self._forecast_cache: ForecastCache | None = None

    def get_forecast_cache(self, config: ForecastConfig) -> ForecastCache:
        """The cache is replaced when an input of every fit changes, or the pretrained model is installed."""
        key = config.holidays, config.metric, config.history_corrections, config.successors, find_model_file()
        with self._lock:
            if self._forecast_cache is None or key != self._cache_key:
                self._forecast_cache = runner.create_forecast_cache(config, self._dataset)
                self._cache_key = key
            return self._forecast_cache

    def run_forecast(
        self,
        config: ForecastConfig,
        progress: Progress,
        on_provisional_result: runner.ResultCallback | None = None,
    ) -> ForecastResult:
        forecast_cache = self.get_forecast_cache(config)
        try:
            return runner.run_pipeline(config, self._dataset, progress, forecast_cache, on_provisional_result)
        finally:
            release_session()

    def estimate_seconds(self, config: ForecastConfig) -> float:
        return runner.estimate_pipeline_seconds(config, self.get_forecast_cache(config))

    def tune_model(
        self,
        config: ForecastConfig,
        spec: ModelSpec,
        budget_seconds: float,
        search_method: SearchMethod,
        progress: Progress,
        on_trial: Callable[[Trial], object] = lambda _: None,
    ) -> TuningResult:
        forecast_cache = self.get_forecast_cache(config)
        return tune_hyperparameters(
            forecast_cache, spec.model, budget_seconds, search_method, progress, on_trial
        )


def list_tunable_models(config: ForecastConfig) -> list[ModelSpec]:
    return [spec for spec in config.model_specs if get_tunable_parameters(spec.model)]


def apply_tuning(config: ForecastConfig, label: str, tuning: TuningResult) -> ForecastConfig:
    """Give the model ``label`` the best settings, and record the periods that it may no longer be scored on."""
    specs = tuple(
        replace(spec, model=tuning.best_model, tuning_cutoff=tuning.search_end_index)
        if spec.label == label
        else spec
        for spec in config.model_specs
    )
    return replace(config, model_specs=specs)


def is_result_current(result: ForecastResult, config: ForecastConfig) -> bool:
    """Return whether a run with ``config`` would fit the same models. Selecting another one needs no run."""
    return replace(result.config, selected_model=config.selected_model) == config


def needs_refit(result: ForecastResult) -> bool:
    """A reopened result has only a summary of its fit, which can neither explain nor predict."""
    return isinstance(result.forecast.fitted_model, FitSummary)


def refit_result(result: ForecastResult, progress: Progress) -> ForecastResult:
    return runner.refit_selected_model(result, progress)


def update_pins(result: ForecastResult, config: ForecastConfig, progress: Progress) -> ForecastResult:
    return runner.apply_pins(result, config.pins, progress)
