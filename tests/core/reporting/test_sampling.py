import numpy as np
import pytest

from core.reporting.sampling import sample_by_size


def test_sample_by_size_within_max_count_returns_every_item():
    indices, weights = sample_by_size(np.array([3.0, 1, 2]), np.zeros(3), 3)
    assert (indices.tolist(), weights.tolist()) == ([0, 1, 2], [1, 1, 1])


def test_sample_by_size_includes_large_item_and_stratifies_the_others():
    sizes = np.array([1.0, 1, 1, 100, 1, 1, 1])
    indices, weights = sample_by_size(sizes, np.array([5, 0, 3, 9, 1, 4, 2]), 3)
    # The small items are ordered 1, 4, 6, 2, 5, 0, and the middle of each three represents them.
    assert (indices.tolist(), weights.tolist()) == ([3, 4, 5], [1, 3, 3])


def test_sample_by_size_with_skewed_sizes_estimates_a_rare_effect():
    random = np.random.default_rng(0)
    sizes = random.lognormal(0, 2, 50_000)
    effect_rates = (random.random(len(sizes)) < 0.1).astype(float)
    indices, weights = sample_by_size(sizes, effect_rates, 200)
    assert len(set(indices)) == 200
    assert weights @ sizes[indices] == pytest.approx(sizes.sum())
    assert weights @ (sizes * effect_rates)[indices] == pytest.approx(sizes @ effect_rates, rel=0.05)
