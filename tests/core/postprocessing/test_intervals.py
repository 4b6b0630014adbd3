import numpy as np
import pytest

from core.common.progress import Progress
from core.models.baseline.moving_average import MovingAverage
from core.pipeline.config import ForecastConfig, build_model_specs
from core.pipeline.runner import run_pipeline
from core.postprocessing.intervals import compute_intervals, score_intervals
from core.postprocessing.sample import CalibrationSample
from tests.helpers import build_cartesian_product, generate_iso_dates, load_directory, write_csv_files

RANDOM = np.random.default_rng(0)
SERIES_SCALES = RANDOM.uniform(1, 500, (600, 1))
RANDOM_WALKS = SERIES_SCALES * (50 + RANDOM.normal(size=(600, 130)).cumsum(axis=1))
POISSON_COUNTS = RANDOM.poisson(RANDOM.uniform(0.1, 3, (600, 1)), (600, 130)).astype(float)


def build_samples(values, use_mean=False):
    """Return three consecutive folds, each forecast as the last value or the mean of its history."""
    samples = []
    for cutoff in (100, 110, 120):
        history = values[:, :cutoff]
        level = history.mean(axis=1, keepdims=True) if use_mean else history[:, -1:]
        forecast = np.repeat(level, 10, axis=1)
        samples.append(CalibrationSample(history, forecast, values[:, cutoff : cutoff + 10]))
    return samples


def compute_coverage_mask(bounds, actuals, percent):
    return (actuals >= bounds[f"lower_{percent}"]) & (actuals <= bounds[f"upper_{percent}"])


@pytest.mark.parametrize("percent", [80, 95])
def test_compute_intervals_with_random_walks_has_nominal_coverage_at_short_and_long_lead_times(percent):
    *folds, sample = build_samples(RANDOM_WALKS)
    bounds = compute_intervals(sample, folds, season_length=1)
    is_covered = compute_coverage_mask(bounds, sample.actuals, percent)
    assert is_covered[:, :3].mean() == pytest.approx(percent / 100, abs=0.05)
    assert is_covered[:, -3:].mean() == pytest.approx(percent / 100, abs=0.05)


def test_compute_intervals_with_random_walks_returns_ordered_bounds_that_widen():
    *folds, sample = build_samples(RANDOM_WALKS)
    bounds = compute_intervals(sample, folds, season_length=1)
    ascending_values = [
        bounds["lower_95"],
        bounds["lower_80"],
        sample.forecast,
        bounds["upper_80"],
        bounds["upper_95"],
    ]
    assert (np.diff(ascending_values, axis=0) > 0).all()
    assert (np.diff(bounds["upper_80"] - bounds["lower_80"]) > 0).all()


def test_compute_intervals_with_intermittent_series_covers_actuals_and_is_nonnegative():
    *folds, sample = build_samples(POISSON_COUNTS, use_mean=True)
    bounds = compute_intervals(sample, folds, season_length=7)
    assert compute_coverage_mask(bounds, sample.actuals, 80).mean() > 0.75
    assert bounds["lower_95"].min() == 0


def test_compute_intervals_with_overforecast_folds_covers_an_underforecast():
    *folds, sample = build_samples(RANDOM_WALKS)
    overforecast_folds = [
        CalibrationSample(fold.history, fold.forecast + 6 * SERIES_SCALES, fold.actuals) for fold in folds
    ]
    underforecast_sample = CalibrationSample(sample.history, sample.forecast - 4 * SERIES_SCALES)
    bounds = compute_intervals(underforecast_sample, overforecast_folds, season_length=1)
    assert compute_coverage_mask(bounds, sample.actuals, 80).mean() > 0.7


def test_score_intervals_with_doubled_actuals_in_last_fold_has_no_coverage_and_their_loss():
    *folds, last_fold = build_samples(RANDOM_WALKS)
    doubled_fold = CalibrationSample(last_fold.history, last_fold.forecast, 2 * last_fold.actuals)
    scores = score_intervals([*folds, doubled_fold], season_length=1)
    assert scores.coverage < 0.05
    # Both bounds are near half of the actuals, and their weights sum to 1.
    assert scores.pinball == pytest.approx(50, abs=3)


def test_get_intervals_with_total_level_calibrates_on_errors_of_the_total(tmp_path):
    rows = build_cartesian_product(
        item=[f"i{index}" for index in range(100)], date=generate_iso_dates("2024-01-01", 120)
    )
    sales = rows.assign(units=np.random.default_rng(1).normal(100, 10, len(rows)))
    dataset = load_directory(write_csv_files(tmp_path, sales=sales))
    config = ForecastConfig(model_specs=build_model_specs(MovingAverage()), requested_window_count=2)
    result = run_pipeline(config, dataset, Progress())

    def compute_summed_width(level):
        bounds = result.calibrator.get_intervals(level)
        return (bounds["upper_80"] - bounds["lower_80"]).sum(axis=0).mean()

    # The sum of 100 independent errors has 10 times the standard deviation of one, not 100 times.
    width_ratio = compute_summed_width(result.history.total_level) / compute_summed_width(None)
    assert width_ratio == pytest.approx(0.1, rel=0.4)


@pytest.mark.parametrize("is_multiplicative", [True, False])
def test_compute_intervals_with_seasonal_series_has_nominal_coverage_in_peak_and_trough(is_multiplicative):
    means = np.tile(np.repeat([100.0, 1000], 6), (100, 6))
    values = np.random.default_rng(0).normal(means, 0.1 * means if is_multiplicative else 20)
    *folds, sample = (
        CalibrationSample(values[:, :cutoff], means[:, :12], values[:, cutoff : cutoff + 12])
        for cutoff in (36, 48, 60)
    )
    is_covered = compute_coverage_mask(compute_intervals(sample, folds, season_length=12), sample.actuals, 80)
    assert [is_covered[:, :6].mean(), is_covered[:, 6:].mean()] == pytest.approx([0.8, 0.8], abs=0.1)


def test_compute_intervals_with_erratic_neighbours_keeps_stable_series_narrow():
    values = np.random.default_rng(0).normal(100, 5, (6, 130))
    values[1:, 111:] += 500
    *folds, sample = build_samples(values, use_mean=True)
    bounds = compute_intervals(sample, folds, season_length=1)
    half_widths = (bounds["upper_80"] - bounds["lower_80"]).mean(axis=1) / 2
    assert half_widths[0] == pytest.approx(1.28 * 5, rel=0.4)
    assert (half_widths[1:] > 100).all()


def test_compute_intervals_with_shorter_history_is_wider():
    history = np.tile([90.0, 110], (2, 28))
    history[1, :-4] = np.nan
    bounds = compute_intervals(CalibrationSample(history, np.full((2, 1), 100.0)), [], season_length=1)
    long_width, short_width = bounds["upper_80"][:, 0] - 100
    assert short_width / long_width == pytest.approx(np.sqrt((1 + 2 / 4) / (1 + 2 / 56)))


def test_compute_intervals_with_13_months_covers_the_months_of_the_only_year():
    history = np.array([[750.0, 300, 350, 450, 500, 550, 600, 550, 500, 450, 450, 550, 750]])
    bounds = compute_intervals(CalibrationSample(history, np.full((1, 12), 520.0)), [], season_length=12)
    assert compute_coverage_mask(bounds, history[:, 1:], 80).all()


def test_compute_intervals_with_level_shifts_in_other_series_keeps_stable_series_tail_short():
    values = np.random.default_rng(0).normal(200, 4, (40, 130))
    values[:2, 105:] /= 2
    *folds, sample = build_samples(values)
    assert np.median(compute_intervals(sample, folds, 1, {"low": 0.005})["low"][2:]) > 165
