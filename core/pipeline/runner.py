"""Runs the configured models on a Dataset, and returns a ForecastResult."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from core.common.arrays import divide_safely
from core.common.notices import InputError
from core.common.parameters import format_changed_settings
from core.common.progress import Progress
from core.ensembles.comparison import ComparisonEnsemble
from core.ensembles.members import describe_error
from core.evaluation.backtest import Backtest, ModelResult, StandaloneBacktest
from core.evaluation.forecast_cache import EnsembleModel, ForecastCache
from core.evaluation.windows import Window, build_rolling_windows
from core.features.public_holidays import add_holidays
from core.ingestion.dataset import Dataset
from core.ingestion.memory_estimate import WorkloadSize, check_workload_size
from core.models.base import FitSummary, Model
from core.models.baseline.seasonal_naive import SeasonalNaive
from core.models.forecast import MemberFailure
from core.pipeline.config import ForecastConfig, ModelSpec
from core.pipeline.pinned_forecasts import compute_pinned_forecast
from core.pipeline.result import ForecastResult
from core.pipeline.series_settings import ModelPin
from core.pipeline.training_history import build_training_history
from core.postprocessing.calibrator import IntervalCalibrator
from core.postprocessing.reconciliation import ReconciliationOption, compute_reconciled_forecast
from core.postprocessing.rescaled_fit import RescaledFit
from core.timeseries.panel import Panel

type ResultCallback = Callable[[ForecastResult], None]

BASELINE_SPEC = ModelSpec("seasonal_naive", SeasonalNaive())

logger = logging.getLogger(__name__)


def create_forecast_cache(config: ForecastConfig, dataset: Dataset) -> ForecastCache:
    panel = build_training_history(dataset.panel, config.history_corrections, config.successors)
    panel = add_holidays(panel, config.holidays)
    return ForecastCache(panel, config.metric, dataset.import_config.corrections)


def build_backtest_windows(config: ForecastConfig, panel: Panel) -> tuple[Window, ...]:
    """Windows that any model was tuned on are left out, so that all models are scored on the same unseen data."""
    tuning_cutoff = max((spec.tuning_cutoff for spec in config.model_specs), default=0)
    windows = build_rolling_windows(panel, config.window_count)
    return tuple(window for window in windows if window.cutoff >= tuning_cutoff)


def build_training_windows(config: ForecastConfig, spec: ModelSpec, panel: Panel) -> tuple[Window, ...]:
    """Return the windows from which the forecast of ``spec`` learns its weights, reconciliation and intervals.

    An ensemble that selects its own members uses its standalone windows, so a comparison cannot change its forecast.
    """
    if isinstance(spec.model, EnsembleModel) and not isinstance(spec.model, ComparisonEnsemble):
        config = replace(config, model_specs=(spec,))
    return build_backtest_windows(config, panel)


def estimate_pipeline_seconds(config: ForecastConfig, forecast_cache: ForecastCache) -> float:
    """Return a rough duration, which leaves out the forecasts that ``forecast_cache`` already has."""
    fit_seconds = sum(
        forecast_cache.estimate_remaining_seconds(model, windows)
        for model, windows in _collect_windows_by_base_model(config, forecast_cache).items()
    )
    return fit_seconds + sum(map(_get_search_seconds, config.model_specs))


def run_pipeline(
    config: ForecastConfig,
    dataset: Dataset,
    progress: Progress,
    forecast_cache: ForecastCache | None = None,
    on_provisional_result: ResultCallback | None = None,
) -> ForecastResult:
    """With the ``forecast_cache`` of an earlier run, only the models that have changed are fitted.

    The provisional results come from fits that the run needs anyway.
    """
    forecast_cache = forecast_cache or create_forecast_cache(config, dataset)
    if not config.model_specs:
        raise InputError("Tick at least one model.")
    _check_memory(config, forecast_cache)
    preview_spec = _find_preview_spec(config) if on_provisional_result else None
    preview_seconds = forecast_cache.estimate_remaining_seconds(preview_spec.model, ()) if preview_spec else 0
    search_seconds = sum(map(_get_search_seconds, config.model_specs))
    fit_seconds = estimate_pipeline_seconds(config, forecast_cache) - preview_seconds - search_seconds
    progress = progress.attach_memory_monitor()
    stages = progress.iter_subtasks([preview_seconds, search_seconds, fit_seconds])

    preview_progress = next(stages)
    if preview_spec and preview_seconds and on_provisional_result:
        _publish_previews(
            preview_spec, config, dataset, forecast_cache, preview_progress, on_provisional_result
        )

    searched_config, search_failures = _search_members(config, forecast_cache, next(stages))
    specs = searched_config.resolve_execution_order()
    windows = build_backtest_windows(searched_config, forecast_cache.panel)
    training_windows = {
        spec.label: build_training_windows(searched_config, spec, forecast_cache.panel) for spec in specs
    }
    durations = [
        forecast_cache.estimate_remaining_seconds(spec.model, {*windows, *training_windows[spec.label]})
        for spec in specs
    ]
    model_results = []
    for spec, subtask in zip(specs, next(stages).iter_subtasks(durations), strict=True):
        reconciliation = config.resolve_reconciliation(spec)
        model_result = _run_model(
            spec, reconciliation, forecast_cache, windows, training_windows[spec.label], subtask
        )
        model_result = _add_pinball_score(model_result, forecast_cache, windows)
        model_results.append(_add_member_failures(model_result, search_failures.get(spec.label, ())))
    if all(result.failure_message for result in model_results):
        causes = " ".join(f"{result.title}: {result.failure_message}" for result in model_results)
        raise InputError(f"No model gave a forecast. {causes}")

    baseline = _run_model(
        BASELINE_SPEC, "bottom_up", forecast_cache, windows, windows, progress.create_silent_subtask()
    )
    forecast_cache.prune_to_models([spec.model for spec in (*specs, BASELINE_SPEC)])
    result = build_forecast_result(config, dataset, forecast_cache, windows, tuple(model_results), baseline)
    return apply_pins(result, config.pins, progress.create_silent_subtask(), forecast_cache)


def apply_pins(
    result: ForecastResult, pins: tuple[ModelPin, ...], progress: Progress, cache: ForecastCache | None = None
) -> ForecastResult:
    """Return ``result`` with ``pins``. Only those that it does not have yet are fitted."""
    known_forecasts = {pinned.pin: pinned for pinned in result.pinned_forecasts}
    missing_pins = [pin for pin in pins if pin not in known_forecasts]
    windows = tuple(dict.fromkeys([*result.backtest.windows, *result.backtest.standalone_splits]))
    for pin, subtask in zip(missing_pins, progress.iter_subtasks([1] * len(missing_pins)), strict=True):
        cache = cache or create_forecast_cache(result.config, result.dataset)
        known_forecasts[pin] = compute_pinned_forecast(pin, cache, windows, subtask)
    pinned_forecasts = tuple(known_forecasts[pin] for pin in pins)
    return replace(result, config=replace(result.config, pins=pins), pinned_forecasts=pinned_forecasts)


def refit_selected_model(result: ForecastResult, progress: Progress) -> ForecastResult:
    """Give a reopened result's selected model a fit again. Its forecast values stay as they were saved."""
    selected = result.selected
    saved_forecast = selected.forecast
    assert saved_forecast
    summary = saved_forecast.fitted_model
    if not (isinstance(summary, FitSummary) and selected.model):
        return result
    forecast_cache = create_forecast_cache(result.config, result.dataset)
    progress = progress.attach_memory_monitor().create_subtask(0, 1, f"{selected.title}: fitting again")
    if isinstance(selected.model, EnsembleModel):
        windows = (selected.standalone_backtest or result.backtest).windows
        new_forecast = selected.model.refit_forecast(
            forecast_cache, summary.series_weights or summary.member_weights, windows, progress
        )
    else:
        new_forecast = forecast_cache.get_forecast(selected.model, forecast_cache.future_window, progress)
    fit = RescaledFit(new_forecast, divide_safely(saved_forecast.values, new_forecast.values, 1), summary)
    forecast = replace(
        saved_forecast, fitted_model=fit, modelled_mask=np.ones(len(saved_forecast.values), bool)
    )
    model_results = tuple(
        replace(selected, forecast=forecast) if model_result is selected else model_result
        for model_result in result.backtest.model_results
    )
    backtest = replace(result.backtest, model_results=model_results)
    return replace(result, backtest=backtest, ranking=tuple(backtest.leaderboard.index))


def build_forecast_result(
    config: ForecastConfig,
    dataset: Dataset,
    forecast_cache: ForecastCache,
    windows: tuple[Window, ...],
    model_results: tuple[ModelResult, ...],
    baseline: ModelResult,
) -> ForecastResult:
    splits = tuple(map(forecast_cache.get_split, windows))
    standalone_splits = {
        window: forecast_cache.get_split(window)
        for model_result in model_results
        if model_result.standalone_backtest
        for window in model_result.standalone_backtest.windows
    }
    backtest = Backtest(splits, model_results, baseline, forecast_cache.metric, standalone_splits)
    history = forecast_cache.get_split(forecast_cache.future_window).panel
    return ForecastResult(config, dataset, history, backtest, ranking=tuple(backtest.leaderboard.index))


def _collect_windows_by_base_model(
    config: ForecastConfig, forecast_cache: ForecastCache
) -> dict[Model, set[Window]]:
    """Return every model that the run fits, with the windows that it forecasts besides the future."""
    backtest_windows = build_backtest_windows(config, forecast_cache.panel)
    windows_by_model: dict[Model, set[Window]] = {}
    for spec in config.resolve_execution_order():
        training_windows = build_training_windows(config, spec, forecast_cache.panel)
        for model in forecast_cache.get_base_models(spec.model):
            windows_by_model.setdefault(model, set()).update(backtest_windows, training_windows)
    return windows_by_model


def _check_memory(config: ForecastConfig, forecast_cache: ForecastCache) -> None:
    panel = forecast_cache.panel
    windows_by_model = _collect_windows_by_base_model(config, forecast_cache)
    windows = {forecast_cache.future_window}.union(*windows_by_model.values())
    workload = WorkloadSize(
        series_count=panel.series_count,
        history_length=panel.history_length,
        horizon=panel.horizon,
        cutoff_count=sum(not forecast_cache.has_split(window) for window in windows),
        model_count=len(config.model_specs) + 1,
        covariate_row_count=sum(
            len(covariate.values) for covariate in panel.covariates if covariate.is_known_future
        ),
        working_bytes=max(model.peak_bytes_per_value for model in windows_by_model),
    )
    check_workload_size(workload, panel.calendar, panel.first_period_number + panel.history_length - 1)


def _find_preview_spec(config: ForecastConfig) -> ModelSpec | None:
    for spec in config.model_specs:
        if isinstance(spec.model, EnsembleModel) and spec.model.has_provisional_forecasts:
            return spec
    return None


def _publish_previews(
    spec: ModelSpec,
    config: ForecastConfig,
    dataset: Dataset,
    forecast_cache: ForecastCache,
    progress: Progress,
    on_provisional_result: ResultCallback,
) -> None:
    assert isinstance(spec.model, EnsembleModel)
    progress = progress.create_subtask(0, 1, f"{spec.title}: a first forecast")
    for forecast in spec.model.iter_provisional_forecasts(forecast_cache, progress):
        model_result = ModelResult(spec.label, spec.title, "", forecast)
        result = build_forecast_result(config, dataset, forecast_cache, (), (model_result,), model_result)
        on_provisional_result(replace(result, is_provisional=True))


def _get_search_seconds(spec: ModelSpec) -> int:
    return spec.model.search_budget_seconds if isinstance(spec.model, EnsembleModel) else 0


def _search_members(
    config: ForecastConfig, forecast_cache: ForecastCache, progress: Progress
) -> tuple[ForecastConfig, dict[str, tuple[MemberFailure, ...]]]:
    """Let each ensemble spend its search budget. Return the extended models, and the failures by label."""
    subtasks = progress.iter_subtasks([_get_search_seconds(spec) for spec in config.model_specs])
    specs = []
    failures = {}
    for spec, subtask in zip(config.model_specs, subtasks, strict=True):
        if isinstance(spec.model, EnsembleModel) and spec.model.search_budget_seconds:
            windows = build_training_windows(config, spec, forecast_cache.panel)
            search = spec.model.search_members(forecast_cache, windows, subtask)
            spec = replace(spec, model=search.model, tuning_cutoff=search.tuning_cutoff)
            failures[spec.label] = search.failures
        specs.append(spec)
    return replace(config, model_specs=tuple(specs)), failures


def _run_model(
    spec: ModelSpec,
    reconciliation: ReconciliationOption,
    forecast_cache: ForecastCache,
    windows: tuple[Window, ...],
    training_windows: tuple[Window, ...],
    progress: Progress,
) -> ModelResult:
    """Forecast the leaderboard's ``windows``, then ``training_windows``, then the future, which learns from those.

    An exception becomes the result's failure message.
    """
    model_result = ModelResult(spec.label, spec.title, format_changed_settings(spec.model), model=spec.model)
    has_standalone_backtest = training_windows != windows
    standalone_windows = training_windows if has_standalone_backtest else ()
    # Each step is (label, window to forecast, windows among which it may learn from the preceding ones).
    steps = [
        *((f"test {number} of {len(windows)}", window, windows) for number, window in enumerate(windows, 1)),
        *(("calibrating", window, training_windows) for window in standalone_windows),
        ("forecasting", forecast_cache.future_window, training_windows),
    ]
    seconds_by_window = {
        window: forecast_cache.estimate_remaining_seconds(spec.model, (), window) for _, window, _ in steps
    }
    # The members' forecasts are cached, so a window takes no time on its second occurrence.
    subtasks = progress.iter_subtasks([seconds_by_window.pop(window, 0) for _, window, _ in steps])
    forecasts = []
    try:
        for (label, window, candidate_windows), subtask in zip(steps, subtasks, strict=True):
            subtask = subtask.create_subtask(0, 1, f"{spec.title}: {label}")
            forecasts.append(
                compute_reconciled_forecast(
                    forecast_cache, spec.model, reconciliation, window, candidate_windows, subtask
                )
            )
    except Exception as error:
        logger.warning("Model %r failed", spec.label, exc_info=True)
        return replace(model_result, failure_message=describe_error(error))
    if has_standalone_backtest:
        standalone_backtest = StandaloneBacktest(training_windows, tuple(forecasts[len(windows) : -1]))
        model_result = replace(model_result, standalone_backtest=standalone_backtest)
    return replace(model_result, forecast=forecasts[-1], folds=tuple(forecasts[: len(windows)]))


def _add_pinball_score(
    model_result: ModelResult, forecast_cache: ForecastCache, windows: tuple[Window, ...]
) -> ModelResult:
    if not (model_result.forecast and windows):
        return model_result
    history = forecast_cache.get_split(forecast_cache.future_window).panel
    folds = list(zip(map(forecast_cache.get_split, windows), model_result.folds, strict=True))
    calibrator = IntervalCalibrator(history, model_result.forecast, folds, forecast_cache.corrections)
    return replace(model_result, pinball=calibrator.backtest_scores.pinball)


def _add_member_failures(model_result: ModelResult, failures: tuple[MemberFailure, ...]) -> ModelResult:
    if not (failures and model_result.forecast):
        return model_result
    all_failures = (*model_result.forecast.member_failures, *failures)
    return replace(model_result, forecast=replace(model_result.forecast, member_failures=all_failures))
