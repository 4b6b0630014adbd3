"""Nearest neighbours as a global learner."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from core.common.arrays import Floats, compute_observed_mean, divide_safely
from core.common.parameters import Param
from core.common.progress import Progress
from core.models.trees.global_model import GlobalModel
from core.models.trees.learner import Learner
from core.models.trees.training_set import TrainingSet
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class Neighbours(GlobalModel):
    has_fast_absolute_loss = False

    neighbours: Annotated[int, Param("Neighbours", "How many similar periods are averaged.", 1, 1000)] = 10
    max_rows: int = 100_000

    def estimate_seconds(self, panel: Panel) -> float:
        return self.estimate_overhead_seconds(panel) + 1e-4 * panel.series_count * panel.horizon

    def train_learner(self, training_set: TrainingSet, loss: str, progress: Progress) -> Learner:
        from scipy.spatial import KDTree

        inputs = training_set.inputs.astype(float)
        column_means = compute_observed_mean(inputs, 0, 0)
        standard_deviations = np.sqrt(compute_observed_mean((inputs - column_means) ** 2, 0, 0))
        # Distinct categories are at least 3 units apart, so neighbours come from the same series if possible.
        column_weights = np.where(
            training_set.categorical_mask, 3, divide_safely(np.ones(1), standard_deviations, 0)
        )
        return NeighboursLearner(
            kd_tree=KDTree(np.nan_to_num((inputs - column_means) * column_weights), balanced_tree=False),
            target=training_set.target,
            column_means=column_means,
            column_weights=column_weights,
            neighbour_count=min(self.neighbours, len(training_set)),
        )


@dataclass
class NeighboursLearner(Learner):
    """Predicts the mean target of the nearest training rows, found by approximate search."""

    batch_size = 1000

    kd_tree: Any
    target: Floats
    column_means: Floats
    column_weights: Floats
    neighbour_count: int

    def predict(self, inputs: Floats) -> Floats:
        points = np.nan_to_num((inputs - self.column_means) * self.column_weights)
        neighbour_ranks = list(range(1, self.neighbour_count + 1))
        _, neighbour_indices = self.kd_tree.query(points, k=neighbour_ranks, eps=1, workers=-1)
        return self.target[neighbour_indices].mean(axis=1)
