"""Adjusts the series' forecasts toward forecasts of their totals. Totals are then sums, so all levels agree."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from core.common.arrays import Floats, divide_safely
from core.common.notices import format_count
from core.common.progress import Progress
from core.evaluation.forecast_cache import EnsembleModel, ForecastCache
from core.evaluation.totals import sum_by_levels
from core.evaluation.windows import Window
from core.models.base import FitSummary, Model, Objective
from core.models.forecast import Forecast, ForecastSource, clip_forecast
from core.postprocessing.rescaled_fit import RescaledFit
from core.timeseries.hierarchy import Level, build_summing_matrix
from core.timeseries.panel import Panel

type ReconciliationMethod = Literal["bottom_up", "top_down", "mint"]
# "auto" selects the method with the lowest error on the earlier windows.
ReconciliationOption = Literal["auto", "bottom_up", "top_down", "mint"]
RECONCILIATION_METHODS: tuple[ReconciliationMethod, ...] = ("bottom_up", "top_down", "mint")
# With "auto", finer levels are only summed: forecasting them costs as much as the series, and gains little.
MAX_TOTALS = 200
MIN_SERIES_PER_TOTAL = 3
# The total of fewer series is hardly steadier than they are, and would pass each one's changes on to the others.
MIN_RECONCILED_SERIES = 20
# Another method replaces the default one only if its error is lower by more than this share.
MIN_RELATIVE_IMPROVEMENT = 0.03


def select_reconciliation_levels(
    forecast_cache: ForecastCache, option: ReconciliationOption
) -> tuple[Level, ...]:
    """Return the levels whose totals are forecast directly.

    Medians and means of logarithms are not additive, so "auto" selects none unless the objective is squared error.
    """
    panel = forecast_cache.panel
    levels = panel.levels
    if option != "auto":
        return {"bottom_up": (), "top_down": levels[:1], "mint": levels}[option]
    if forecast_cache.objective is not Objective.SQUARED or panel.series_count < MIN_RECONCILED_SERIES:
        return ()
    cumulative_counts = np.cumsum([level.group_count for level in levels])
    return tuple(
        level
        for level, cumulative_count in zip(levels, cumulative_counts, strict=True)
        if cumulative_count <= MAX_TOTALS and level.group_count * MIN_SERIES_PER_TOTAL <= panel.series_count
    )


def compute_reconciled_forecast(
    forecast_cache: ForecastCache,
    model: Model,
    option: ReconciliationOption,
    window: Window,
    windows: tuple[Window, ...],
    progress: Progress,
) -> Forecast:
    """Forecast ``window`` for the series and their totals, and reconcile them. ``windows`` are the backtest's."""
    levels = select_reconciliation_levels(forecast_cache, option)
    if not levels:
        return forecast_cache.get_forecast(model, window, progress, windows)
    totals_cache = forecast_cache.get_totals_cache(levels)
    totals_model = model.totals_model
    subtasks = progress.iter_subtasks(
        [model.estimate_seconds(forecast_cache.panel), totals_model.estimate_seconds(totals_cache.panel)]
    )
    base_forecast = forecast_cache.get_forecast(model, window, next(subtasks), windows)
    totals_forecast = totals_cache.get_forecast(totals_model, window, next(subtasks), windows)

    def reconcile_window(method: ReconciliationMethod, target_window: Window) -> Floats:
        silent_progress = progress.create_silent_subtask()
        series_forecast = forecast_cache.get_forecast(model, target_window, silent_progress, windows)
        totals = totals_cache.get_forecast(totals_model, target_window, silent_progress, windows).values
        values = reconcile_values(method, series_forecast, totals, levels)
        if option == "auto" and isinstance(model, EnsembleModel):
            # A total's peak must not be shared out to a series whose own history rules it out.
            reconciled = replace(series_forecast, values=values)
            values = model.constrain_forecast(
                reconciled, forecast_cache, target_window, silent_progress
            ).values
        return clip_forecast(values, forecast_cache.get_split(target_window).panel)

    training_windows = window.select_preceding_windows(windows) if option == "auto" else ()
    method = _get_default_method(option, levels)
    if training_windows:
        method = _select_method(forecast_cache, method, training_windows, reconcile_window)
    values = reconcile_window(method, window)
    fitted_model = None
    if base_forecast.fitted_model:
        description = _describe_method(method, len(levels), is_backtested=bool(training_windows))
        fit_summary = FitSummary.build_from_fit(base_forecast.fitted_model).append_sentence(description)
        fitted_model = RescaledFit(base_forecast, divide_safely(values, base_forecast.values, 1), fit_summary)
    return Forecast(
        values=values,
        sources=base_forecast.sources,
        fitted_model=fitted_model,
        modelled_mask=np.ones(len(values), bool),
        elapsed_seconds=base_forecast.elapsed_seconds + totals_forecast.elapsed_seconds,
        quantiles=base_forecast.quantiles and base_forecast.quantiles.attach_centres(base_forecast.values),
        member_failures=(*base_forecast.member_failures, *totals_forecast.member_failures),
    )


def _get_default_method(option: ReconciliationOption, levels: Sequence[Level]) -> ReconciliationMethod:
    if option != "auto":
        return option
    return "mint" if len(levels) > 1 else "bottom_up"


def _select_method(
    forecast_cache: ForecastCache,
    default_method: ReconciliationMethod,
    training_windows: tuple[Window, ...],
    reconcile_window: Callable[[ReconciliationMethod, Window], Floats],
) -> ReconciliationMethod:
    """Return the method whose error relative to ``default_method``, averaged over the levels, is lowest."""
    errors_by_method = {}
    for method in RECONCILIATION_METHODS:
        window_errors = [
            _compute_errors_by_level(
                forecast_cache.panel,
                forecast_cache.get_split(window).actuals,
                reconcile_window(method, window),
            )
            for window in training_windows
        ]
        errors_by_method[method] = np.sum(window_errors, axis=0)
    scores = {}
    for method, errors in errors_by_method.items():
        penalty = 0.0 if method == default_method else MIN_RELATIVE_IMPROVEMENT
        scores[method] = np.mean(divide_safely(errors, errors_by_method[default_method], 1)) + penalty
    return min(scores, key=scores.__getitem__)


def _describe_method(method: ReconciliationMethod, level_count: int, is_backtested: bool) -> str:
    description = {
        "bottom_up": "Totals are the sums of the series",
        "top_down": "The total was forecast itself and shared out among the series",
        "mint": f"The series were reconciled with forecasts of their totals at {format_count(level_count, 'level')}",
    }[method]
    if is_backtested:
        description += ", and no other way did clearly better in the backtest"
    return f"{description}."


def reconcile_values(
    method: ReconciliationMethod, base_forecast: Forecast, totals: Floats, levels: Sequence[Level]
) -> Floats:
    """Return series × horizon. ``totals`` has a row for each group of ``levels``, the grand total first.

    A series is adjusted in proportion to its forecast, and only if that forecast is the model's, not a fallback.
    """
    base_values = base_forecast.values
    if method == "bottom_up":
        return base_values
    is_modelled = (base_forecast.sources == ForecastSource.MODEL)[:, None]
    magnitudes = np.abs(base_values, dtype=float) * is_modelled
    # The history of the totals does not include the new series, so their forecasts do not either.
    has_history = (base_forecast.sources != ForecastSource.PEERS)[:, None]
    discrepancies = totals - sum_by_levels(levels, base_values * has_history.astype(float))
    if method == "top_down":
        relative_adjustments = divide_safely(discrepancies[0], magnitudes.sum(axis=0), 0)
    else:
        relative_adjustments = _solve_mint(magnitudes, discrepancies, levels)
    return (base_values + magnitudes * relative_adjustments).astype(np.float32)


def _solve_mint(variances: Floats, discrepancies: Floats, levels: Sequence[Level]) -> Floats:
    """Return each series' adjustment divided by its variance, under MinT with a diagonal covariance.

    A total's variance is the sum of its series' ``variances``. Conjugate gradients need only sums over groups, so
    no matrix of totals × totals is formed.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    summing_matrix = build_summing_matrix(levels)
    standard_deviations = np.sqrt(summing_matrix @ variances)
    inverse_deviations = divide_safely(np.ones_like(standard_deviations), standard_deviations, 0)

    def map_to_series(vector: Floats) -> Floats:
        return summing_matrix.T @ (vector.reshape(discrepancies.shape) * inverse_deviations)

    def apply_operator(vector: Floats) -> Floats:
        return vector + (inverse_deviations * (summing_matrix @ (variances * map_to_series(vector)))).ravel()

    operator = LinearOperator((discrepancies.size, discrepancies.size), apply_operator, dtype=float)
    solution, _ = cg(operator, (discrepancies * inverse_deviations).ravel(), rtol=1e-8)
    return map_to_series(solution)


def _compute_errors_by_level(panel: Panel, actuals: Floats, forecast: Floats) -> Floats:
    """Return the sum of the groups' Euclidean error norms for each level of ``panel``, and last for the series."""
    series_errors = np.nan_to_num(actuals - forecast).astype(float)
    group_errors = [level.sum_by_group(series_errors) for level in panel.levels]
    return np.array([np.linalg.norm(errors, axis=1).sum() for errors in (*group_errors, series_errors)])
