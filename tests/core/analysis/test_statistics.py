import numpy as np
import pytest
from scipy import stats
from statsmodels.tsa.seasonal import seasonal_decompose

from core.analysis.statistics import (
    classify_abc,
    classify_demand,
    classify_xyz,
    compute_anova,
    compute_periodogram,
    decompose_series,
)
from tests.helpers import generate_weekly_pattern

# One smooth, one erratic, one intermittent and one lumpy series.
DEMAND_PATTERNS = np.array([[9.0, 10, 11, 10], [1, 20, 1, 20], [0, 5, 0, 5], [0, 1, 0, 30]])


@pytest.mark.parametrize("season_length", [7, 12])
def test_decompose_series_with_trend_matches_statsmodels(season_length):
    sales = generate_weekly_pattern(1)[0] + np.arange(140)
    expected = seasonal_decompose(sales, period=season_length)
    np.testing.assert_allclose(
        decompose_series(sales, season_length), [expected.trend, expected.seasonal], atol=1e-3
    )


def test_compute_periodogram_with_odd_length_splits_variance_by_squared_amplitude():
    # Cosines that are symmetric about the midpoint are orthogonal to the linear trend.
    times = np.arange(-7, 8)
    values = 100 + 5 * times + 2 * np.cos(2 * np.pi * times / 5) + np.cos(2 * np.pi * times * 7 / 15)
    cycle_lengths, variance_shares = compute_periodogram(values)
    np.testing.assert_allclose(cycle_lengths, [15, 7.5, 5, 3.75, 3, 2.5, 15 / 7], atol=1e-9)
    np.testing.assert_allclose(variance_shares, [0, 0, 0.8, 0, 0, 0, 0.2], atol=1e-9)


def test_compute_periodogram_with_even_length_counts_nyquist_cycle_once():
    # The cycles have variances 0.5 and 1. Their slopes cancel, so detrending removes only the linear trend.
    four_period_cycle = np.tile([1, 0, -1, 0], 2)
    two_period_cycle = np.tile([-1, 1], 4)
    values = 100 + 5 * np.arange(8) + four_period_cycle + two_period_cycle
    cycle_lengths, variance_shares = compute_periodogram(values)
    np.testing.assert_allclose(cycle_lengths, [8, 4, 8 / 3, 2], atol=1e-9)
    np.testing.assert_allclose(variance_shares, [0, 1 / 3, 0, 2 / 3], atol=1e-9)


def test_compute_anova_with_three_groups_matches_scipy():
    group_indices = np.arange(90) % 3
    values = np.random.default_rng(0).normal(size=90) + group_indices * 0.3
    expected = stats.f_oneway(*(values[group_indices == group_index] for group_index in range(3)))
    # η² = 2F / (2F + 87), with 2 and 87 degrees of freedom.
    expected_eta_squared = 2 * expected.statistic / (2 * expected.statistic + 87)
    assert compute_anova(values, group_indices) == pytest.approx((expected_eta_squared, expected.pvalue))


def test_compute_anova_with_constant_values_reports_no_effect():
    assert compute_anova(np.full(6, 4.0), np.arange(6) % 2) == (0, 1)


def test_classify_abc_with_unsorted_volumes_uses_cumulative_share():
    assert classify_abc(np.array([4.0, 70, 14, 12])).tolist() == [2, 0, 0, 1]


def test_classify_demand_with_one_series_per_pattern_returns_each_class():
    assert classify_demand(DEMAND_PATTERNS).tolist() == [0, 1, 2, 3]


def test_classify_xyz_with_increasing_variation_returns_increasing_classes():
    assert classify_xyz(DEMAND_PATTERNS).tolist() == [0, 1, 2, 2]
