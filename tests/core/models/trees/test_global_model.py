"""Tests of the tree models on a weekly pattern with promotions that double sales."""

import numpy as np
import pytest

from core.common.progress import Progress
from core.models.base import Objective
from core.models.trees import forests, training_set
from core.models.trees.hybrid import TREE_MODELS
from core.models.trees.lightgbm import LightGBM
from core.models.trees.random_forest import RandomForest
from tests.helpers import compute_wape, generate_weekly_pattern, make_panel, predict

PROMOTION_MASK = np.random.default_rng(3).random((6, 154)) < 0.2
NOISE = np.random.default_rng(4).random((6, 154))
ACTUALS = generate_weekly_pattern(length=154) * np.where(PROMOTION_MASK, 2, 1)
PANEL = make_panel(ACTUALS[:, :140], 14, covariates={"promo": PROMOTION_MASK, "noise": NOISE})
HYPERPARAMETER_CASES = [
    {"strategy": "direct"},
    {"history": False},
    {"loss": "absolute"},
    {"loss": "tweedie"},
    {"transform": "log1p"},
    {"transform": "boxcox"},
    {"transform": "none"},
]


@pytest.mark.slow
@pytest.mark.parametrize("hyperparameters", HYPERPARAMETER_CASES, ids=str)
@pytest.mark.parametrize("model_name", TREE_MODELS)
def test_fit_with_any_strategy_loss_or_transform_learns_pattern_and_promotion(model_name, hyperparameters):
    model = TREE_MODELS[model_name](trees=80, column_share=0.7, **hyperparameters)
    fitted_model = model.fit(PANEL, Objective.SQUARED, Progress())
    forecast = fitted_model.predict(PANEL, Progress())
    assert compute_wape(ACTUALS[:, 140:], forecast) < 0.15

    series_index, step = np.argwhere(PROMOTION_MASK[:, 140:])[0]
    promotion_effect = fitted_model.compute_effects(series_index, step)["promotion"]
    assert 0.2 < promotion_effect / forecast[series_index, step] < 0.7

    importances = fitted_model.compute_importance()
    assert importances["promo"] > importances["noise"]


@pytest.mark.slow
def test_fit_with_forward_selection_keeps_only_predictive_families():
    model = LightGBM(select_features=True, history=False)
    description = model.fit(PANEL, Objective.SQUARED, Progress()).describe_fit()
    assert "promo" in description
    assert "date parts" in description
    assert "noise" not in description


@pytest.mark.slow
def test_predict_with_small_series_batches_returns_same_forecast(monkeypatch):
    expected_forecast = predict(LightGBM(), PANEL)
    monkeypatch.setattr(training_set, "BATCH_CELLS", 400)
    np.testing.assert_array_equal(predict(LightGBM(), PANEL), expected_forecast)


@pytest.mark.slow
def test_forest_fitted_in_worker_processes_returns_same_forecast(monkeypatch):
    expected_forecast = predict(RandomForest(trees=4), PANEL)
    monkeypatch.setattr(forests, "MAX_IN_PROCESS_CELLS", 0)
    np.testing.assert_array_equal(predict(RandomForest(trees=4), PANEL), expected_forecast)
