from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from core.common.progress import Progress
from core.models.neural.network import train_network
from core.models.neural.neural import Neural
from core.models.quantiles import PROBABILITIES
from core.timeseries.calendar import Period
from tests.helpers import compute_wape, make_panel, predict

MODEL = Neural(max_rows=30_000)


def test_train_network_recovers_conditional_mean_and_quantiles():
    random = np.random.default_rng(0)
    inputs = random.choice(np.float32([-1, 1]), (20_000, 2))
    target = random.normal(inputs[:, 0], 1 + inputs[:, 1] / 2).astype(np.float32)
    network = train_network(inputs, target, np.ones_like(target), np.zeros(2), 16, 1000, Progress())
    outputs = network.predict(np.float32([[1, -1], [-1, 1]]))
    np.testing.assert_allclose(outputs[:, 0], [1, -1], atol=0.07)
    probabilities = norm.cdf(outputs[:, 1:], [[1], [-1]], [[0.5], [1.5]])
    np.testing.assert_allclose(probabilities, [PROBABILITIES] * 2, atol=0.03)


@pytest.mark.slow
def test_neural_learns_dip_before_and_after_promotion():
    random = np.random.default_rng(0)
    promotions = random.random((60, 96)) < 0.15
    means = 100 * (1 + promotions) * np.where(np.roll(promotions, 1, 1) | np.roll(promotions, -1, 1), 0.5, 1)
    values = means * random.normal(1, 0.05, means.shape)
    forecast = predict(MODEL, make_panel(values[:, :90], 6, Period.WEEK, covariates={"promo": promotions}))
    assert compute_wape(means[:, 90:95], forecast[:, :5]) < 0.12


@pytest.mark.slow
def test_neural_learns_that_promotion_of_related_item_takes_sales():
    random = np.random.default_rng(0)
    promotions = random.random((20, 3, 96)) < 0.2
    rival_counts = promotions.sum(axis=1, keepdims=True) - promotions
    means = (100 * (1 + promotions) * 0.6**rival_counts).reshape(60, 96)
    values = means * random.normal(1, 0.05, means.shape)
    panel = make_panel(values[:, :90], 6, Period.WEEK, covariates={"promo": promotions.reshape(60, 96)})
    grouped_panel = replace(panel, keys=panel.keys.assign(shop=[f"shop {index // 3}" for index in range(60)]))
    grouped_error, error = (
        compute_wape(means[:, 90:], predict(MODEL, item)) for item in (grouped_panel, panel)
    )
    assert grouped_error < 0.6 * error


@pytest.mark.slow
def test_neural_uses_past_covariate_that_leads_sales():
    random = np.random.default_rng(0)
    footfall = random.normal(0, 1, (80, 91))
    values = 100 + 20 * np.roll(footfall, 1, axis=1) + random.normal(0, 2, footfall.shape)
    panel = make_panel(values[:, :90], 1, Period.WEEK, covariates={"footfall": footfall})
    panel = replace(
        panel, covariates=(replace(panel.covariates[0], is_known_future=False),)
    ).build_training_panel()
    error, error_without = (
        compute_wape(values[:, 90:], predict(replace(MODEL, drivers=drivers), panel))
        for drivers in ("all", "none")
    )
    assert error < 0.5 * error_without
