import numpy as np
import pytest

from core.common.progress import Progress
from core.models.base import Objective
from core.models.trees.hybrid import TREE_MODELS
from tests.helpers import make_panel


@pytest.mark.parametrize("model_name", ["xgboost", "lightgbm", "catboost"])
def test_booster_fitted_on_noise_stops_early(model_name):
    panel = make_panel(np.random.default_rng(0).uniform(50, 150, (6, 140)), 7)
    model = TREE_MODELS[model_name](trees=2000, history=False)
    assert "Stopped early" in model.fit(panel, Objective.SQUARED, Progress()).describe_fit()
