import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import mean_pinball_loss

from core.models.quantiles import PROBABILITIES, QuantileForecast, compute_pinball_losses

NORMAL_QUANTILES = norm.ppf(PROBABILITIES, 100, 10)[:, None, None]


@pytest.mark.parametrize("probability", [0.001, 0.025, 0.5, 0.83, 0.999])
def test_interpolate_quantile_is_exact_for_normal_distribution(probability):
    quantile = QuantileForecast(PROBABILITIES, NORMAL_QUANTILES).interpolate_quantile(probability)
    assert quantile.item() == pytest.approx(norm.ppf(probability, 100, 10))


@pytest.mark.parametrize(
    ("forecast", "expected"), [(100, 100), (110, 100 * 1.1**0.5), (300, 300 / np.exp(0.1))]
)
def test_compute_quantiles_around_follows_forecast_but_retains_part_of_small_difference(forecast, expected):
    quantiles = QuantileForecast(PROBABILITIES, NORMAL_QUANTILES, np.full((1, 1), 100.0))
    median, upper = quantiles.compute_quantiles_around(np.full((1, 1), forecast), [0.5, 0.9]).ravel()
    assert median == pytest.approx(expected)
    assert upper / median == pytest.approx(1.128, abs=0.001)


def test_compute_pinball_losses_matches_scikit_learn():
    actuals, lower, upper = np.random.default_rng(0).normal(size=(3, 50))
    expected = mean_pinball_loss(actuals, lower, alpha=0.1) + mean_pinball_loss(actuals, upper, alpha=0.9)
    assert compute_pinball_losses(actuals, np.array([lower, upper]), (0.1, 0.9)).mean() == pytest.approx(
        expected
    )
