import numpy as np
import pytest
from scipy.stats import nbinom

from core.postprocessing.counts import CountDistribution
from core.postprocessing.intervals import compute_intervals
from core.postprocessing.sample import CalibrationSample


@pytest.mark.parametrize("probability", [0.001, 0.5, 0.9, 0.999])
def test_compute_quantiles_matches_scipy(probability):
    random = np.random.default_rng(0)
    means, dispersions = random.uniform(0.01, 10, 300), np.exp(random.uniform(0.01, 5, 300))
    quantiles = CountDistribution(np.ones((300, 1), bool), means, dispersions).compute_quantiles(probability)
    assert quantiles.tolist() == nbinom.ppf(probability, means / (dispersions - 1), 1 / dispersions).tolist()


def test_compute_intervals_gives_whole_quantiles_only_to_slow_seller_of_whole_units():
    history = np.tile([[0, 0, 0, 1.0], [0, 0, 0, 0.9]], 20)
    sample = CalibrationSample(history, np.full((2, 1), 0.25))
    bounds = compute_intervals(sample, [], 1, {"median": 0.5, "high": 0.9, "highest": 0.99})
    # For a Poisson mean of 0.25, P(0) = 0.78 and P(at most 1) = 0.97.
    assert [bound[0, 0] for bound in bounds.values()] == [0, 1, 2]
    assert bounds["high"][1, 0] % 1 > 0
