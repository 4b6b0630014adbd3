"""Checks every model, the public holidays and tuning on one product of the sample."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from core.common.progress import Progress
from core.features.public_holidays import HolidayConfig
from core.ingestion.config import ImportConfig
from core.ingestion.dataset import Dataset
from core.models.forecast import ForecastSource
from core.models.pretrained.installation import find_model_file
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.registry import get_model_registry
from core.pipeline.result import ForecastResult
from core.reporting.explanation import compute_importance_percentages, explain_forecast
from core.services.datasets import load_dataset
from core.services.forecasting import ForecastService
from desktop_app.self_test.assertions import assert_condition
from resources import SAMPLE_DIRECTORY

# The names are listed explicitly, because the registry would not report a model that a build lacks.
# SARIMA and Prophet run in worker processes.
MODEL_NAMES = (
    "auto", "best_per_series", "catboost", "croston", "ensemble", "ets", "extra_trees", "holt_winters", "hybrid",
    "lightgbm", "linear", "moving_average", "naive", "neural", "pooled_boost", "pooled_calendar",
    "pooled_seasonal", "prophet", "random_forest", "sarima", "seasonal_mean", "seasonal_naive", "ses", "theta",
    "xgboost",
)  # fmt: skip
SAMPLE_CONFIG = ForecastConfig(
    (SAMPLE_DIRECTORY,),
    import_config=ImportConfig(filters={"product": ("Green tea",)}),
    holidays=HolidayConfig("DE"),
    requested_window_count=0,
)


def build_checks() -> dict[str, Callable[[Path], None]]:
    # A frozen application must include the pretrained model, which is optional elsewhere.
    pretrained_names = ("chronos",) if getattr(sys, "frozen", False) or find_model_file() else ()
    model_checks = {f"fit {name}": partial(_check_model, name) for name in (*MODEL_NAMES, *pretrained_names)}
    return {"public holidays": _check_public_holidays, **model_checks, "tuning": _check_tuning}


def run_sample_forecast(*model_names: str, window_count: int = 0) -> ForecastResult:
    """Forecast the sample with ``model_names``, and select the first of them."""
    model_specs = build_model_specs(*(get_model_registry()[name]() for name in model_names))
    config = replace(
        SAMPLE_CONFIG,
        model_specs=model_specs,
        requested_window_count=window_count,
        selected_model=model_names[0],
    )
    service = ForecastService(_load_sample_dataset())
    return service.run_forecast(config.apply_shared_settings(effort="quick"), Progress())


@cache
def _load_sample_dataset() -> Dataset:
    return load_dataset(SAMPLE_CONFIG, Progress())


def _check_public_holidays(_directory: Path) -> None:
    events = ForecastService(_load_sample_dataset()).get_forecast_cache(SAMPLE_CONFIG).panel.events
    has_unity_day = any(np.datetime64("2024-10-03") in event.dates for event in events)
    assert_condition(has_unity_day, "an event on 2024-10-03, German Unity Day")


def _check_model(model_name: str, _directory: Path) -> None:
    member_names = ("ses", "linear") if model_name == "ensemble" else ()
    result = run_sample_forecast(model_name, *member_names)
    forecast = result.forecast
    assert_condition(result.selected.label == model_name, f"{model_name} to be the selected model")
    assert_condition((forecast.sources == ForecastSource.MODEL).all(), "no series to use a fallback")
    history_mean = np.nanmean(result.history.values[:, -365:])
    assert_condition(
        history_mean / 3 < forecast.values.mean() < 3 * history_mean,
        "a mean forecast within a factor of 3 of the mean of the last 365 days",
    )
    explanation = explain_forecast(forecast, result.history, 0, 0, result.dataset.import_config.corrections)
    assert_condition(np.isfinite(list(explanation.contributions.values())).all(), "finite contributions")
    percentages = compute_importance_percentages(forecast)
    assert_condition(np.isfinite(list(percentages.values())).all(), "finite feature importances")


def _check_tuning(_directory: Path) -> None:
    (model_spec,) = build_model_specs(get_model_registry()["moving_average"]())
    service = ForecastService(_load_sample_dataset())
    tuning = service.tune_model(
        SAMPLE_CONFIG, model_spec, budget_seconds=0.5, search_method="bayesian", progress=Progress()
    )
    assert_condition(np.isfinite(tuning.tuned_score), "a finite tuned score")
