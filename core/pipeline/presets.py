"""Predefined sets of models that are based on well-known competition workflows."""

from dataclasses import dataclass

from core.ensembles.ensemble import Ensemble
from core.models.baseline.moving_average import MovingAverage
from core.models.regression.linear import Linear
from core.models.regression.prophet import Prophet
from core.models.statistical.ses import SimpleSmoothing
from core.models.trees.catboost import CatBoost
from core.models.trees.hybrid import Hybrid
from core.models.trees.lightgbm import LightGBM
from core.models.trees.random_forest import RandomForest
from core.models.trees.xgboost import XGBoost
from core.pipeline.config import ModelSpec, build_model_specs


@dataclass(frozen=True)
class Preset:
    title: str
    model_specs: tuple[ModelSpec, ...]
    # The label of the workflow's final model. None selects the best model on the leaderboard.
    selected_model: str | None = None


PRESETS = {
    "forest-and-prophet": Preset(
        title="Forest and Prophet, averaged",
        model_specs=build_model_specs(
            RandomForest(expanding=True, ewm=(0.1, 0.4, 0.5, 0.7), holt_winters=True),
            Prophet(drivers="commercial"),
            Ensemble(),
        ),
        selected_model="ensemble",
    ),
    "recursive-log-xgboost": Preset(
        title="Recursive XGBoost on log sales",
        model_specs=build_model_specs(
            XGBoost(
                transform="log1p", loss="squared", learning_rate=0.4, trees=1000, lags=(1,), windows=(3, 7)
            )
        ),
    ),
    "boosters-compared": Preset(
        title="Boosters compared",
        model_specs=build_model_specs(
            MovingAverage(),
            SimpleSmoothing(),
            XGBoost(statistics=("mean", "median")),
            LightGBM(statistics=("mean", "median")),
            CatBoost(statistics=("mean", "median")),
        ),
    ),
    "linear-tree-hybrid": Preset(
        title="Linear and tree hybrid",
        model_specs=build_model_specs(Linear(), Hybrid()),
        selected_model="hybrid",
    ),
}
