from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from core.evaluation.metrics import METRICS, EvaluationSplit
from core.timeseries.panel import Event
from tests.helpers import get_covariate, make_panel

PANEL = make_panel([[1, 3, 2, 6], [10, 10, 14, 10]], 2)
HOLIDAY_PANEL = replace(PANEL, events=(Event("Fair", PANEL.dates[-1:]),))
ACTUALS = np.array([[4.0, 8], [10, 20]])
FORECAST = np.array([[5.0, 5], [12, 14]])


@pytest.mark.parametrize(
    ("metric_name", "expected"),
    [
        ("mae", sklearn_metrics.mean_absolute_error(ACTUALS.ravel(), FORECAST.ravel())),
        ("rmse", sklearn_metrics.root_mean_squared_error(ACTUALS.ravel(), FORECAST.ravel())),
        ("rmsle", sklearn_metrics.root_mean_squared_log_error(ACTUALS.ravel(), FORECAST.ravel())),
        ("mape", 100 * sklearn_metrics.mean_absolute_percentage_error(ACTUALS.ravel(), FORECAST.ravel())),
        ("wape", 100 * 12 / 42),
        ("smape", 200 * np.mean([1 / 9, 3 / 13, 2 / 22, 6 / 34])),
        ("mase", np.mean([2 / (7 / 3), 4 / (8 / 3)])),
        ("rmsse", np.mean(np.sqrt([5 / 7, 20 / (32 / 3)]))),
    ],
)
def test_compute_score_with_complete_actuals_matches_reference_value(metric_name, expected):
    split = EvaluationSplit(PANEL, ACTUALS)
    assert METRICS[metric_name].compute_score(split, FORECAST) == pytest.approx(expected)


def test_wmae_without_weight_column_weights_holidays_five_times():
    split = EvaluationSplit(HOLIDAY_PANEL, ACTUALS)
    assert METRICS["wmae"].compute_score(split, FORECAST) == pytest.approx((1 + 15 + 2 + 30) / 12)


def test_wmae_with_weight_column_ignores_holidays():
    weight = get_covariate(make_panel(PANEL.values, 2, covariates={"w": [[1] * 6, [3] * 6]}), "w")
    split = EvaluationSplit(replace(HOLIDAY_PANEL, weight=weight), ACTUALS)
    assert METRICS["wmae"].compute_score(split, FORECAST) == pytest.approx(28 / 8)


@pytest.mark.parametrize("metric_name", METRICS)
def test_compute_score_with_missing_actual_ignores_its_forecast(metric_name):
    metric = METRICS[metric_name]
    split = EvaluationSplit(PANEL, np.where([[0, 1], [0, 0]], np.nan, ACTUALS))
    outlier_forecast = FORECAST + np.array([[0, 999], [0, 0]])
    assert metric.compute_score(split, FORECAST) == metric.compute_score(split, outlier_forecast)
