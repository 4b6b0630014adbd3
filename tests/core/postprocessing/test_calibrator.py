from dataclasses import dataclass

import numpy as np
import pytest

from core.common.progress import Progress
from core.evaluation.forecast_cache import ForecastCache
from core.evaluation.windows import build_rolling_windows
from core.models.base import Model, PrecomputedFit
from core.models.baseline.moving_average import MovingAverage
from core.models.quantiles import QuantileForecast
from core.postprocessing.calibrator import IntervalCalibrator
from core.preprocessing.corrections import DEFAULT_CORRECTIONS, Corrections
from core.timeseries.hierarchy import Level
from core.timeseries.resampler import PeriodResampler
from tests.helpers import make_panel


class FitWithQuantiles(PrecomputedFit):
    def predict_quantiles(self, panel):
        return QuantileForecast((0.05, 0.5, 0.95), np.stack([self.values - 9, self.values, self.values + 18]))


@dataclass(frozen=True)
class ModelWithQuantiles(Model):
    def fit(self, panel, objective, progress):
        return FitWithQuantiles(np.full((panel.series_count, panel.horizon), 100, np.float32))


def build_calibrator(model, history, corrections=DEFAULT_CORRECTIONS):
    forecast_cache = ForecastCache(make_panel(history, 14), None, corrections)
    windows = (*build_rolling_windows(forecast_cache.panel, 3), forecast_cache.future_window)
    *folds, (split, forecast) = [
        (forecast_cache.get_split(window), forecast_cache.get_forecast(model, window, Progress()))
        for window in windows
    ]
    return IntervalCalibrator(split.panel, forecast, folds, corrections)


@pytest.mark.parametrize("period_count", [1, 7])
def test_quantiles_of_lead_time_demand_cover_their_probability(period_count):
    sales = np.random.default_rng(0).normal(100, 10, (2000, 214))
    probabilities = [0.2, 0.7, 0.95]
    quantiles = build_calibrator(MovingAverage(0), sales[:, :200]).compute_quantiles(
        probabilities, period_count
    )
    demand = sales[:, 200 : 200 + period_count].sum(axis=1, keepdims=True)
    assert (demand <= quantiles).mean(axis=0) == pytest.approx(probabilities, abs=0.05)


def test_get_intervals_with_model_quantiles_follows_their_skew_except_for_a_fallback():
    history = [np.random.default_rng(0).normal(100, 10, 200), np.zeros(200)]
    intervals = build_calibrator(ModelWithQuantiles(), history).get_intervals()
    # The model's own 80% interval is 93 to 114, and its errors give about 87 to 113.
    assert intervals["lower_80"][:, 0] == pytest.approx([92, 0], abs=1)
    assert intervals["upper_80"][:, 0] == pytest.approx([114, 0], abs=1.5)
    assert 80 < intervals["lower_95"][0, 0] < 90


@pytest.mark.parametrize(("probability", "period_count"), [(0.5, 0), (0.5, 15), (1, 3)])
def test_compute_quantiles_outside_its_domain_raises_value_error(probability, period_count):
    with pytest.raises(ValueError, match=r"period_count|probabilities"):
        build_calibrator(MovingAverage(0), np.arange(100)).compute_quantiles([probability], period_count)


@pytest.mark.parametrize("level", [None, Level((), np.zeros(2, int))])
def test_get_intervals_with_masked_spike_has_the_width_of_a_history_without_it(level):
    history = np.random.default_rng(0).normal(100, 5, (2, 200))
    spiked_history = history.copy()
    spiked_history[0, 180] = 5000

    def compute_width(values, mask_outliers):
        calibrator = build_calibrator(MovingAverage(0), values, Corrections(mask_outliers=mask_outliers))
        assert calibrator.get_samples(level)[0].history.max() >= values.max() - 1
        bounds = calibrator.get_intervals(level)
        return (bounds["upper_80"] - bounds["lower_80"])[0].mean()

    expected = compute_width(history, mask_outliers=True)
    assert compute_width(spiked_history, mask_outliers=True) == pytest.approx(expected, rel=0.1)
    assert compute_width(spiked_history, mask_outliers=False) > 3 * expected


@pytest.mark.parametrize("is_weekly", [False, True])
def test_get_intervals_with_parts_that_cancel_gives_total_the_width_of_its_widest_part(is_weekly):
    noise = np.random.default_rng(0).normal(0, 20, 200)
    calibrator = build_calibrator(MovingAverage(0), [200 + noise, 200 - noise])
    edges = np.datetime64("2024-01-01", "s") + np.arange(15) * np.timedelta64(1, "D")
    resampler = PeriodResampler.build_from_boundaries(edges, edges[::7]) if is_weekly else None
    parts = calibrator.get_intervals(None, resampler)
    total = calibrator.get_intervals(Level((), np.zeros(2, int)), resampler)
    expected = (parts["upper_80"] - parts["lower_80"]).max(axis=0)
    assert (total["upper_80"] - total["lower_80"])[0] == pytest.approx(expected, rel=0.1)
