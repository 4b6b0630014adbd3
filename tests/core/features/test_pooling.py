from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d

from core.common.progress import Progress
from core.features.pooling import apply_gaussian_filter, choose_pooling_groups, compute_low_rank_approximation
from core.models.baseline.seasonal_naive import SeasonalNaive
from core.models.pooled.pooled_boost import PooledBoost
from core.models.pooled.pooled_seasonal import PooledSeasonal
from core.timeseries.calendar import Period
from tests.helpers import compute_wape, make_panel, predict

# There are 60 weekly series over three years. The series of one product line share a yearly pattern.
RNG = np.random.default_rng(0)
LINE_INDICES = np.arange(60) % 3
SIGNAL = RNG.uniform(50, 150, (60, 1)) * np.tile(RNG.uniform(0.5, 2, (3, 52)), 3)[LINE_INDICES]
SALES = SIGNAL * RNG.normal(1, 0.1, SIGNAL.shape)
KEYS = pd.DataFrame({"shop": (np.arange(60) // 10).astype(str), "line": LINE_INDICES.astype(str)})
PANEL = replace(make_panel(SALES[:, :104], 26, Period.WEEK), keys=KEYS)


def test_choose_pooling_groups_with_pattern_per_line_returns_line_column():
    column_name, _ = choose_pooling_groups(PANEL)
    assert column_name == "line"


def test_compute_low_rank_approximation_with_shared_patterns_reduces_noise():
    _, group_indices = choose_pooling_groups(PANEL)
    approximation = compute_low_rank_approximation(PANEL.values, group_indices, rank=1, progress=Progress())
    assert compute_wape(SIGNAL[:, :104], approximation) < 0.4 * compute_wape(SIGNAL, SALES)


@pytest.mark.slow
@pytest.mark.parametrize("model_class", [PooledSeasonal, PooledBoost])
def test_pooled_model_with_noisy_history_has_lower_error_than_seasonal_naive(model_class):
    future_signal = SIGNAL[:, 104:130]
    naive_wape = compute_wape(future_signal, predict(SeasonalNaive(), PANEL))
    pooled_wape = compute_wape(future_signal, predict(model_class(rank=2), PANEL))
    assert pooled_wape < 0.7 * naive_wape


# The values of sigma are on either side of MIN_FFT_SIGMA, and the array is large enough to be split into blocks.
@pytest.mark.parametrize("sigma", [2, 91.25])
def test_apply_gaussian_filter_with_missing_values_matches_scipy(sigma):
    values = np.random.default_rng(0).gamma(2, 50, (300, 800)).astype(np.float32)
    values[::3, :200] = np.nan
    is_observed = ~np.isnan(values)
    weighted_sums = gaussian_filter1d(np.nan_to_num(values), sigma, mode="constant")
    weights = gaussian_filter1d(is_observed.astype(float), sigma, mode="constant")
    expected = weighted_sums[is_observed] / weights[is_observed]
    np.testing.assert_allclose(apply_gaussian_filter(values, sigma)[is_observed], expected, rtol=1e-5)
