"""Forecasts a part of the series with a model of its own, and lays that over the selected model's result."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import Floats, Ints
from core.common.progress import Progress
from core.ensembles.members import describe_error
from core.evaluation.backtest import ModelResult
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.windows import Window
from core.models.forecast import Forecast, ForecastSource
from core.pipeline.series_lookup import SeriesLookup
from core.pipeline.series_settings import ModelPin

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PinnedForecast:
    pin: ModelPin
    series_indices: Ints
    # The backtest windows, followed by the future.
    windows: tuple[Window, ...]
    # For each window, ``series_indices`` × its periods.
    values: tuple[Floats, ...]
    # If the model failed, there are no series, so that they keep the project's model.
    failure_message: str = ""

    def get_values(self, window: Window) -> Floats:
        return self.values[self.windows.index(window)]


def compute_pinned_forecast(
    pin: ModelPin, cache: ForecastCache, windows: Sequence[Window], progress: Progress
) -> PinnedForecast:
    series_indices = np.flatnonzero(SeriesLookup(cache.panel).compute_series_mask(pin.scope))
    windows = (*windows, cache.future_window)
    empty_forecast = PinnedForecast(
        pin, series_indices[:0], windows, tuple(np.zeros((0, window.horizon)) for window in windows)
    )
    if not len(series_indices):
        return empty_forecast
    scope_cache = cache.select_series(series_indices)
    try:
        values = tuple(
            scope_cache.get_forecast(pin.model, window, subtask).values
            for window, subtask in zip(windows, progress.iter_subtasks([1] * len(windows)), strict=True)
        )
    except Exception as error:
        logger.warning("The pinned model %r failed", pin.model.name, exc_info=True)
        return replace(empty_forecast, failure_message=describe_error(error))
    return PinnedForecast(pin, series_indices, windows, values)


def overlay_pinned_forecasts(
    result: ModelResult, windows: Sequence[Window], pinned_forecasts: Sequence[PinnedForecast]
) -> ModelResult:
    """``windows`` are those of ``result.folds``. The folds change too, so that the intervals follow the pins."""
    if not (pinned_forecasts and result.forecast):
        return result

    def overlay_forecast(forecast: Forecast, window: Window) -> Forecast:
        values, sources = forecast.values.copy(), forecast.sources.copy()
        for pinned in pinned_forecasts:
            values[pinned.series_indices] = pinned.get_values(window)
            sources[pinned.series_indices] = ForecastSource.PINNED
        quantiles = forecast.quantiles
        if quantiles:
            is_pinned = (sources == ForecastSource.PINNED)[:, None]
            quantiles = replace(quantiles, values=np.where(is_pinned, np.float32(np.nan), quantiles.values))
        return replace(forecast, values=values, sources=sources, quantiles=quantiles)

    if standalone := result.standalone_backtest:
        folds = tuple(map(overlay_forecast, standalone.folds, standalone.windows, strict=True))
        result = replace(result, standalone_backtest=replace(standalone, folds=folds))
    assert result.forecast
    return replace(
        result,
        forecast=overlay_forecast(result.forecast, pinned_forecasts[0].windows[-1]),
        folds=tuple(map(overlay_forecast, result.folds, windows, strict=True)),
    )
