import numpy as np
import pytest

from core.postprocessing.intervals import compute_intervals
from core.postprocessing.resampling import compute_resampled_intervals
from core.postprocessing.sample import CalibrationSample
from core.reporting.tables import build_forecast_table, build_totals_table
from core.timeseries.calendar import Period
from core.timeseries.resampler import PeriodResampler
from tests.helpers import (
    build_baseline_plan,
    make_panel,
    run_reconciled_daily_forecast,
)


@pytest.mark.parametrize("is_random_walk", [False, True])
def test_compute_resampled_intervals_with_independent_or_correlated_errors_has_nominal_coverage(
    is_random_walk,
):
    noise = np.random.default_rng(0).normal(size=(800, 184))
    values = 100 + (noise.cumsum(axis=1) if is_random_walk else 5 * noise)

    def build_sample(cutoff):
        level = values[:, cutoff - 1 : cutoff] if is_random_walk else np.full((800, 1), 100.0)
        forecast = np.repeat(level, 28, axis=1)
        return CalibrationSample(values[:, :cutoff], forecast, values[:, cutoff : cutoff + 28])

    folds = [build_sample(100), build_sample(128)]
    sample = build_sample(156)
    panel = make_panel(np.zeros(28), 0, start="2024-01-01")
    resampler = PeriodResampler.build_from_calendar(panel.calendar, panel.period_numbers, Period.WEEK)
    bounds = compute_resampled_intervals(
        CalibrationSample(sample.history, sample.forecast), folds, resampler, season_length=1
    )
    actuals = resampler.resample_values(sample.actuals)
    is_covered = (actuals >= bounds["lower_80"]) & (actuals <= bounds["upper_80"])
    assert is_covered.mean() == pytest.approx(0.8, abs=0.04)


def test_compute_resampled_intervals_with_one_long_fold_is_clipped_to_summed_bounds():
    values = np.linspace(100, 900, 200)[None] + np.random.default_rng(0).normal(size=200)
    sample = CalibrationSample(values[:, :172], values[:, 172:])
    folds = [CalibrationSample(values[:, :144], values[:, 144:172] + 1, values[:, 144:172])]
    resampler = PeriodResampler(
        dates=np.zeros(1, "datetime64[s]"), edges=np.array([0.0, 28]), is_complete=np.ones(1, bool)
    )
    resampled_bounds = compute_resampled_intervals(sample, folds, resampler, season_length=1)
    daily_bounds = compute_intervals(sample, folds, season_length=1)
    assert resampled_bounds["upper_80"].item() == pytest.approx(daily_bounds["upper_80"].sum())
    assert resampled_bounds["lower_95"].item() == pytest.approx(daily_bounds["lower_95"].sum())


def test_build_totals_table_with_reconciled_forecast_sums_to_forecast_at_every_level_and_period(tmp_path):
    plan = build_baseline_plan(run_reconciled_daily_forecast(tmp_path))
    totals_table = build_totals_table(plan)
    forecast_table = build_forecast_table(plan)

    sums = totals_table.groupby(["level", "period"]).forecast.sum()
    assert len(sums) == 9
    np.testing.assert_allclose(sums, forecast_table.forecast.sum(), rtol=1e-5)
    august_total = totals_table.query(
        "level == 'shop' and shop == 'b' and period == 'month' and date == '2024-08-01'"
    )
    august_rows = forecast_table.query("shop == 'b' and '2024-08' < date < '2024-09'")
    assert august_total.forecast.item() == pytest.approx(august_rows.forecast.sum())
    assert august_rows.lower_80.sum() < august_total.lower_80.item()
    assert august_total.lower_80.item() < august_total.upper_80.item()
    assert august_total.upper_80.item() < august_rows.upper_80.sum()


@pytest.mark.parametrize(("sales_cycle", "is_clipped"), [([1.0, 3], True), ([0.0, 4], False)])
def test_compute_resampled_intervals_with_zero_lower_bounds_clips_only_regular_series(
    sales_cycle, is_clipped
):
    sample = CalibrationSample(np.tile(sales_cycle, (1, 40)), np.full((1, 4), 2.0))
    folds = [CalibrationSample(sample.history, sample.forecast, np.full((1, 4), 50.0))]
    resampler = PeriodResampler(np.zeros(1, "datetime64[s]"), np.array([0.0, 4]), np.ones(1, bool))
    input_bounds = {"lower_80": np.zeros((1, 4)), "upper_80": np.full((1, 4), 5.0)}
    quantiles = {"lower_80": 0.1, "upper_80": 0.9}
    bounds = compute_resampled_intervals(sample, folds, resampler, 1, quantiles, input_bounds)
    assert (bounds["upper_80"].item() == 20) is is_clipped
