"""Fits each model once on a directory of data, in one process.

    python tests/benchmarks/models.py DIRECTORY [MODEL...]

Prints the measured and estimated seconds, the longest interval between cancellation checks, the peak memory of
all processes, and the time of a loop over statsmodels, extrapolated from a sample of the series.
"""

import sys
import threading
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import statsmodels.api as sm
from statsmodels.tsa.forecasting.theta import ThetaModel
from statsmodels.tsa.holtwinters import ExponentialSmoothing, SimpleExpSmoothing

from core.common.progress import Progress
from core.models.base import Objective
from core.models.forecast import compute_forecast
from core.models.regression.linear import Linear
from core.pipeline.config import ForecastConfig
from core.pipeline.registry import get_model_registry
from core.services.datasets import load_dataset

MAX_SAMPLE_SERIES = 60
MEMORY_POLL_SECONDS = 0.25


class RecordingCancelEvent(threading.Event):
    """A cancellation event that is never set, and records the time of its creation and of every check."""

    def __init__(self):
        super().__init__()
        self.timestamps = [time.perf_counter()]

    def is_set(self):
        self.record_timestamp()
        return False

    def record_timestamp(self):
        self.timestamps.append(time.perf_counter())


def build_statsmodels_forecasters(panel):
    """Map model names to statsmodels equivalents, which take a series index and its history."""
    season_length = panel.period.season_length
    design = Linear().build_design(panel)

    def forecast_ses(_series_index, values):
        return SimpleExpSmoothing(values, initialization_method="estimated").fit().forecast(panel.horizon)

    def forecast_holt_winters(_series_index, values):
        model = ExponentialSmoothing(
            values, trend="add", damped_trend=True, seasonal="add", seasonal_periods=season_length
        )
        return model.fit().forecast(panel.horizon)

    def forecast_theta(_series_index, values):
        return ThetaModel(values, period=season_length).fit().forecast(panel.horizon)

    def forecast_linear(series_index, values):
        matrix = sm.add_constant(design.build_series_block(series_index).build_matrix(0), has_constant="add")
        return sm.OLS(values, matrix[: panel.history_length]).fit().predict(matrix[panel.history_length :])

    return {
        "ses": forecast_ses,
        "holt_winters": forecast_holt_winters,
        "theta": forecast_theta,
        "linear": forecast_linear,
    }


def estimate_statsmodels_seconds(model_name, panel):
    """Extrapolate from a sample of strictly positive series. Return None without one, or without an equivalent."""
    forecast_series = build_statsmodels_forecasters(panel).get(model_name)
    positive_indices = np.flatnonzero((panel.values > 0).all(axis=1))
    if forecast_series is None or len(positive_indices) == 0:
        return None
    stride = 1 + len(positive_indices) // MAX_SAMPLE_SERIES
    sample_indices = positive_indices[::stride]
    start_time = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for series_index in sample_indices:
            forecast_series(series_index, panel.values[series_index].astype(float))
    return (time.perf_counter() - start_time) * panel.series_count / len(sample_indices)


def record_memory(rss_samples, stop_event):
    """Append the resident bytes of this process and its descendants to ``rss_samples`` until ``stop_event``."""
    while not stop_event.wait(MEMORY_POLL_SECONDS):
        with suppress(psutil.Error):
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            rss_samples.append(sum(process.memory_info().rss for process in processes))


def measure_model(model_name, panel):
    """Return the table cells of one model."""
    model = get_model_registry()[model_name]()
    rss_samples = [psutil.Process().memory_info().rss]
    stop_event = threading.Event()
    threading.Thread(target=record_memory, args=(rss_samples, stop_event)).start()
    cancel_event = RecordingCancelEvent()
    compute_forecast(model, panel, Objective.ABSOLUTE, Progress(cancel_event=cancel_event))
    cancel_event.record_timestamp()
    stop_event.set()
    seconds = cancel_event.timestamps[-1] - cancel_event.timestamps[0]
    statsmodels_seconds = estimate_statsmodels_seconds(model_name, panel)
    return [
        f"`{model_name}`",
        f"{seconds:.2f}",
        f"{model.estimate_seconds(panel):.2f}",
        f"{np.diff(cancel_event.timestamps).max():.2f}",
        f"{max(rss_samples) / 1e9:.1f}",
        f"{statsmodels_seconds:.1f} s, {statsmodels_seconds / seconds:.0f}×" if statsmodels_seconds else "",
    ]


def main(directory, *model_names):
    panel = load_dataset(ForecastConfig((Path(directory),)), Progress()).panel.build_training_panel()
    print("| Model | Seconds | Estimate | Longest wait to cancel | Peak GB | statsmodels |")
    print("| --- | --- | --- | --- | --- | --- |")
    for model_name in model_names or get_model_registry():
        print("|", " | ".join(measure_model(model_name, panel)), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
