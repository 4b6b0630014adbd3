import numpy as np
import pytest

from core.models.regression.linear import Linear
from core.models.trees.hybrid import TREE_MODELS, Hybrid
from tests.helpers import compute_wape, make_panel, predict


@pytest.mark.slow
@pytest.mark.parametrize("learner_name", [*TREE_MODELS, "neighbours"])
def test_hybrid_with_weekday_peak_in_residuals_halves_linear_error(learner_name):
    trend = 100 + np.arange(400.0) / 4
    weekday_peak = np.where(np.arange(400) % 7 == 5, 60, 0)
    values = trend + weekday_peak + np.random.default_rng(0).normal(0, 2, (3, 400))
    panel = make_panel(values[:, :300], 14)
    actuals = values[:, 300:314]
    linear_wape = compute_wape(actuals, predict(Linear(weekly=0), panel))
    hybrid_wape = compute_wape(actuals, predict(Hybrid(weekly=0, learner=learner_name), panel))
    assert hybrid_wape < 0.5 * linear_wape
