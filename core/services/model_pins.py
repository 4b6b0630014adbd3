"""Compares models on a part of the series, and pins one to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from core.common.arrays import Floats, divide_safely, sum_across_series
from core.common.notices import InputError
from core.common.progress import Progress
from core.evaluation.forecast_cache import EnsembleModel
from core.models.base import Model
from core.pipeline.pinned_forecasts import compute_pinned_forecast
from core.pipeline.planning_config import PlanConfig
from core.pipeline.registry import get_model_registry
from core.pipeline.result import ForecastResult
from core.pipeline.runner import create_forecast_cache
from core.pipeline.scopes import Scope
from core.pipeline.series_lookup import SeriesLookup
from core.pipeline.series_settings import ModelPin, describe_model_settings

# These are compared unasked, because they take a moment even on many series.
DEFAULT_CANDIDATE_NAMES = ("seasonal_naive", "moving_average", "ses", "holt_winters", "theta", "croston")


@dataclass(frozen=True, eq=False)
class ModelCandidate:
    title: str
    # None for the project's own model.
    model: Model | None
    # The selection's total: over the backtest's periods, and over the horizon.
    backtest_values: Floats
    forecast_values: Floats
    # Percentages of the sales in the backtest. The error is summed over series and periods.
    error: float
    bias: float


def list_pinnable_models() -> dict[str, type[Model]]:
    return {
        name: model for name, model in get_model_registry().items() if not issubclass(model, EnsembleModel)
    }


def compare_candidates(
    result: ForecastResult, scope: Scope, models: Sequence[Model], progress: Progress
) -> list[ModelCandidate]:
    """Return the project's model, followed by each of ``models`` fitted to ``scope`` alone, on the same windows."""
    series_indices = np.flatnonzero(SeriesLookup(result.history).compute_series_mask(scope))
    if not len(series_indices):
        raise InputError("A new item has no history to fit a model to.")
    windows = result.backtest.windows
    actuals = result.backtest.actuals[series_indices] if windows else np.zeros((len(series_indices), 0))

    def build_candidate(title: str, model: Model | None, values: Sequence[Floats]) -> ModelCandidate:
        predictions = np.hstack([actuals[:, :0], *values[:-1]])
        errors = predictions - actuals
        error, bias = 100 * divide_safely(
            np.array([np.nansum(abs(errors)), np.nansum(errors)]), np.nansum(abs(actuals))
        )
        forecast = sum_across_series(values[-1][:, : result.dataset.horizon])
        return ModelCandidate(title, model, predictions.sum(axis=0), forecast, float(error), float(bias))

    selected = result.selected
    assert selected.forecast
    own_values = [forecast.values[series_indices] for forecast in (*selected.folds, selected.forecast)]
    candidates = [build_candidate(f"{selected.title}, the project's model", None, own_values)]
    cache = create_forecast_cache(result.config, result.dataset)
    subtasks = progress.create_subtask(0, 1, "Comparing the models").iter_subtasks([1] * len(models))
    for model, subtask in zip(models, subtasks, strict=True):
        pinned = compute_pinned_forecast(ModelPin(scope, model), cache, windows, subtask)
        if pinned.failure_message:
            raise InputError(f"{model.title} failed: {pinned.failure_message}")
        candidates.append(build_candidate(describe_model_settings(model), model, pinned.values))
    return candidates


def build_candidate_table(candidates: Sequence[ModelCandidate]) -> pd.DataFrame:
    rows = [(item.title, item.error, item.bias, float(item.forecast_values.sum())) for item in candidates]
    return pd.DataFrame(rows, columns=["Model", "Error", "Bias", "Forecast"])


def pin_model(plan_config: PlanConfig, scope: Scope, model: Model) -> PlanConfig:
    """A pin on a group does not displace those on its own members."""
    pin = ModelPin(scope, model)
    pins = (*(other for other in plan_config.pins if other.scope != scope), pin)
    return plan_config.record_changes(
        (f"Pinned {pin}", ""), pins=tuple(sorted(pins, key=lambda pin: len(pin.scope)))
    )
