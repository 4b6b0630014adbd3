from dataclasses import dataclass, replace

import numpy as np
import pytest

from core.common.progress import Progress
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.totals import sum_by_levels
from core.evaluation.windows import build_rolling_windows
from core.models.base import PrecomputedFit
from core.models.baseline.moving_average import MovingAverage
from core.models.forecast import Forecast, ForecastSource
from core.postprocessing.reconciliation import compute_reconciled_forecast, reconcile_values
from core.timeseries.hierarchy import build_levels
from tests.helpers import build_cartesian_product, make_panel

KEYS = build_cartesian_product(item=[f"i{index}" for index in range(8)], shop=list("abcd"))
LABELS = KEYS.assign(
    line=(KEYS.index // 8).astype(str),
    range=(KEYS.index // 16).astype(str),
    region=KEYS.shop.map({"a": "n", "b": "n", "c": "s", "d": "s"}),
)
LEVELS = build_levels(LABELS)


@dataclass(frozen=True)
class BiasedMean(MovingAverage):
    """Forecasts the mean of the history times ``series_factor``, or times ``totals_factor`` for the totals."""

    series_factor: float = 1
    totals_factor: float = 1

    def fit(self, panel, objective, progress):
        factor = self.series_factor if panel.series_count == len(LABELS) else self.totals_factor
        biased_means = factor * panel.values.mean(axis=1, keepdims=True)
        return PrecomputedFit(np.repeat(biased_means, panel.horizon, axis=1))


def build_forecast(values, sources=None):
    sources = np.full(len(values), ForecastSource.MODEL) if sources is None else np.array(sources)
    return Forecast(np.array(values, np.float32), sources, None, sources == ForecastSource.MODEL)


def test_build_levels_with_two_crossed_hierarchies_returns_eleven_levels():
    assert sorted(level.group_count for level in LEVELS) == [1, 2, 2, 4, 4, 4, 8, 8, 8, 16, 16]


def test_reconcile_values_with_mint_matches_dense_formula():
    random = np.random.default_rng(0)
    base_values = random.uniform(1, 9, (32, 3)).astype(np.float32)
    totals = sum_by_levels(LEVELS, base_values) * random.uniform(0.8, 1.3, (73, 3))
    summing_matrix = np.vstack([*(level.summing_matrix.toarray() for level in LEVELS), np.eye(32)])
    reconciled_values = reconcile_values("mint", build_forecast(base_values), totals, LEVELS)
    for step_index in range(3):
        weighted_transpose = summing_matrix.T / (summing_matrix @ base_values[:, step_index])
        all_forecasts = np.append(totals[:, step_index], base_values[:, step_index])
        expected = np.linalg.solve(weighted_transpose @ summing_matrix, weighted_transpose @ all_forecasts)
        np.testing.assert_allclose(reconciled_values[:, step_index], expected, rtol=1e-4)


def test_reconcile_values_with_top_down_adjusts_only_modelled_series():
    base_forecast = build_forecast(
        [[10], [30], [5], [7]],
        [ForecastSource.MODEL, ForecastSource.MODEL, ForecastSource.CONSTANT, ForecastSource.PEERS],
    )
    levels = build_levels(LABELS[:4][["shop"]])
    reconciled_values = reconcile_values("top_down", base_forecast, np.array([[85.0]]), levels)
    assert reconciled_values.ravel().tolist() == [20, 60, 5, 7]


@pytest.mark.parametrize(
    ("model", "expected_text"),
    [(BiasedMean(series_factor=0.7), "reconciled"), (BiasedMean(totals_factor=0.7), "sums of the series")],
)
def test_compute_reconciled_forecast_with_auto_selects_method_with_lower_backtest_error(model, expected_text):
    panel = replace(make_panel(np.random.default_rng(0).poisson(20, (32, 80)), 10), keys=LABELS)
    forecast_cache = ForecastCache(panel, None)
    forecast = compute_reconciled_forecast(
        forecast_cache,
        model,
        option="auto",
        window=forecast_cache.future_window,
        windows=build_rolling_windows(panel, 2),
        progress=Progress(),
    )
    assert expected_text in forecast.fitted_model.summarize_fit()
    assert forecast.values.mean() == pytest.approx(20, rel=0.05)


def test_compute_reconciled_forecast_with_different_data_after_cutoff_returns_identical_fold():
    random = np.random.default_rng(0)
    values = random.poisson(20, (32, 80)).astype(float)
    prices = random.uniform(1, 2, (32, 90))

    def compute_last_fold(history):
        """Return the fold's reconciled values and the average prices of its totals."""
        panel = replace(make_panel(history, 10, covariates={"price": prices}), keys=LABELS)
        forecast_cache = ForecastCache(panel, None)
        windows = build_rolling_windows(panel, 2)
        forecast = compute_reconciled_forecast(
            forecast_cache,
            BiasedMean(series_factor=0.8),
            option="mint",
            window=windows[1],
            windows=windows,
            progress=Progress(),
        )
        totals_panel = forecast_cache.get_totals_cache(panel.levels).get_split(windows[1]).panel
        return forecast.values, totals_panel.covariates[0].values

    expected_values, expected_prices = compute_last_fold(values)
    fold_values, fold_prices = compute_last_fold(np.where(np.arange(80) < 70, values, values**2))
    np.testing.assert_array_equal(fold_values, expected_values)
    np.testing.assert_array_equal(fold_prices, expected_prices)
