import numpy as np
import pytest

from core.common.progress import Progress
from core.features.covariates import EffectType
from core.features.feature import Feature
from core.models.trees.hybrid import TREE_MODELS
from core.models.trees.training_set import TrainingSet


@pytest.mark.parametrize("model_name", TREE_MODELS)
def test_compute_contributions_for_one_row_sums_to_prediction(model_name):
    inputs = np.random.default_rng(0).random((300, 3), np.float32)
    training_set = TrainingSet(
        inputs=inputs,
        target=inputs @ [1, 2, 0],
        sample_weights=np.ones(300),
        period_indices=np.arange(300),
        columns=[Feature("x", "x", EffectType.SEASON, np.zeros(0))] * 3,
    )
    learner = TREE_MODELS[model_name](trees=10).train_learner(training_set, "squared", Progress())
    row = inputs[:1]
    assert learner.compute_contributions(row).sum() == pytest.approx(learner.predict(row)[0], rel=1e-4)
