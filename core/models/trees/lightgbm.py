"""Gradient-boosted trees from LightGBM."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from joblib import cpu_count

from core.common.arrays import Floats
from core.common.parameters import Param
from core.models.trees.boosting import BoostingModel, IterationCallback, count_threads
from core.models.trees.learner import TWEEDIE_POWER, Learner
from core.models.trees.training_set import TrainingSet
from core.timeseries.panel import Panel

OBJECTIVE_BY_LOSS = {"squared": "l2", "absolute": "l1", "tweedie": "tweedie"}


@dataclass(frozen=True)
class LightGBM(BoostingModel):
    name = "lightgbm"
    title = "LightGBM"
    summary = "Boosted trees that grow leaf by leaf. Usually the quickest of the three boosters."

    leaves: Annotated[int, Param("Leaves", "The most in one tree.", 2, 10_000, (8, 255))] = 63
    min_leaf: Annotated[
        int, Param("Smallest leaf", "In rows. Larger leaves give smoother forecasts.", 1, 100_000, (5, 500))
    ] = 20

    def estimate_seconds(self, panel: Panel) -> float:
        seconds_per_tree = 0.002 + 1.5e-7 * self.count_training_rows(panel)
        return self.estimate_overhead_seconds(panel) + self.expected_tree_count * seconds_per_tree

    def train_booster(
        self,
        training_set: TrainingSet,
        validation_set: TrainingSet | None,
        loss: str,
        tree_count: int,
        should_stop: IterationCallback,
    ) -> Learner:
        import lightgbm

        parameters = {
            "objective": OBJECTIVE_BY_LOSS[loss],
            "tweedie_variance_power": TWEEDIE_POWER,
            "learning_rate": self.learning_rate,
            "max_depth": self.max_depth,
            "num_leaves": self.leaves,
            # On a short series, the default ``min_leaf`` would allow no split.
            "min_data_in_leaf": min(self.min_leaf, max(2, len(training_set) // 10)),
            "bagging_fraction": self.subsample,
            "bagging_freq": 1,
            "feature_fraction": self.column_share,
            "max_bin": 127,
            "bin_construct_sample_cnt": 50_000,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": count_threads(len(training_set)),
            "verbosity": -1,
        }
        training_data = lightgbm.Dataset(
            training_set.inputs,
            training_set.target,
            weight=training_set.sample_weights,
            categorical_feature=np.flatnonzero(training_set.categorical_mask).tolist(),
            params=parameters,
        )
        booster = lightgbm.Booster(parameters, training_data)
        if validation_set is not None:
            validation_data = training_data.create_valid(
                validation_set.inputs, validation_set.target, validation_set.sample_weights, params=parameters
            )
            booster.add_valid(validation_data, "validation")
        for _ in range(tree_count):
            booster.update()
            # Each evaluation result starts with (dataset name, metric name, value).
            validation_loss = None if validation_set is None else booster.eval_valid()[0][2]
            if should_stop(validation_loss):
                break
        return LightGBMLearner(booster.free_dataset())


@dataclass
class LightGBMLearner(Learner):
    booster: Any

    def predict(self, inputs: Floats) -> Floats:
        return self.booster.predict(inputs, num_threads=cpu_count())

    def compute_contributions(self, row: Floats) -> Floats:
        return self.booster.predict(row, pred_contrib=True)[0]

    def compute_importance(self) -> Floats:
        return self.booster.feature_importance("gain")
