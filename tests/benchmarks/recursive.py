"""Compares recursive LightGBM with mlforecast, using the same lags, windows, rows and trees.

    python -m tests.benchmarks.recursive DIRECTORY...

mlforecast must be installed. Each library starts from its own in-memory form of the data, and is timed after one
warm-up run. "Outside the fitting" excludes the booster's training, and "Outside the booster" its predictions too.
"""

import sys
import time
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import lightgbm
import numpy as np
import pandas as pd
from joblib import cpu_count
from mlforecast import MLForecast
from mlforecast.lag_transforms import ExpandingMean, RollingMean

from core.common.progress import Progress
from core.models.base import Objective
from core.models.forecast import compute_forecast
from core.models.trees.lightgbm import LightGBM
from core.pipeline.config import ForecastConfig
from core.services.datasets import load_dataset
from tests.benchmarks.cases import print_table_header, print_table_row

LAGS = (1, 2, 3, 4)
ROLLING_WINDOWS = (4, 8, 26)
MODEL = LightGBM(
    lags=LAGS,
    windows=ROLLING_WINDOWS,
    expanding=True,
    seasonal=False,
    attributes=False,
    transform="none",
    early_stopping=0,
    max_rows=20_000_000,
    trees=100,
)


def measure_forecast(run_forecast, trainer_class, train_method_name):
    """Return the seconds of ``run_forecast``: in total, without training, and without training or prediction."""
    seconds_by_method: dict[str, float] = defaultdict(float)

    def wrap_with_timer(owner_class, method_name):
        method = getattr(owner_class, method_name)

        def call_with_timer(*args, **kwargs):
            start_time = time.perf_counter()
            result = method(*args, **kwargs)
            seconds_by_method[method_name] += time.perf_counter() - start_time
            return result

        return patch.object(owner_class, method_name, call_with_timer)

    run_forecast()
    with wrap_with_timer(trainer_class, train_method_name), wrap_with_timer(lightgbm.Booster, "predict"):
        start_time = time.perf_counter()
        run_forecast()
        total_seconds = time.perf_counter() - start_time
    non_training_seconds = total_seconds - seconds_by_method[train_method_name]
    return total_seconds, non_training_seconds, non_training_seconds - seconds_by_method["predict"]


def load_inputs(directory):
    """Return the history, without covariates or events, as a panel and as mlforecast's long table."""
    panel = load_dataset(ForecastConfig((directory,)), Progress()).panel
    panel = replace(panel, covariates=(), events=()).build_training_panel()
    has_started = np.logical_or.accumulate(~np.isnan(panel.values), axis=1)
    # mlforecast accepts no missing values, so those after a series' first observation become zero.
    filled_values = np.where(has_started, np.nan_to_num(panel.values), np.nan)
    panel = replace(panel, values=filled_values, new_series_mask=None)
    series_indices, period_indices = np.nonzero(has_started)
    long_table = pd.DataFrame(
        {"unique_id": series_indices, "ds": panel.dates[period_indices], "y": panel.values[has_started]}
    )
    return panel, long_table


def create_mlforecast(panel):
    regressor = lightgbm.LGBMRegressor(
        n_estimators=MODEL.trees,
        learning_rate=MODEL.learning_rate,
        max_depth=MODEL.max_depth,
        num_leaves=MODEL.leaves,
        colsample_bytree=MODEL.column_share,
        max_bin=127,
        n_jobs=cpu_count(),
        verbose=-1,
    )
    return MLForecast(
        regressor,
        pd.DatetimeIndex(panel.dates, freq="infer").freq,
        lags=list(LAGS),
        lag_transforms={1: [ExpandingMean(), *(RollingMean(window, 1) for window in ROLLING_WINDOWS)]},
        date_features=["dayofweek", "day", "month", "dayofyear"],
        num_threads=cpu_count(),
    )


def compare_libraries(directory):
    panel, long_table = load_inputs(directory)
    peer = create_mlforecast(panel)
    shelfcast_timings = measure_forecast(
        lambda: compute_forecast(MODEL, panel, Objective.SQUARED, Progress()), LightGBM, "train_booster"
    )
    peer_timings = measure_forecast(
        lambda: peer.fit(long_table, dropna=False).predict(panel.horizon), lightgbm.LGBMRegressor, "fit"
    )
    cells = [
        f"{shelfcast_seconds:.2f} / {peer_seconds:.2f}"
        for shelfcast_seconds, peer_seconds in zip(shelfcast_timings, peer_timings, strict=True)
    ]
    print_table_row(str(directory), f"{len(long_table):,}", *cells)


def main():
    warnings.filterwarnings("ignore", "Found null values")
    print_table_header(
        "Shelfcast / mlforecast, s", "Rows", "In all", "Outside the fitting", "Outside the booster"
    )
    for directory in sys.argv[1:]:
        compare_libraries(Path(directory))


if __name__ == "__main__":
    main()
