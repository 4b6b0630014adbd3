"""A forest of scikit-learn's extremely randomised trees."""

from dataclasses import dataclass

from core.models.trees.forests import ForestModel
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class ExtraTrees(ForestModel):
    name = "extra_trees"
    title = "Extra trees"
    summary = "A forest whose splits are drawn at random, which makes it quicker and smoother."
    estimator_name = "ExtraTreeRegressor"

    def estimate_seconds(self, panel: Panel) -> float:
        training_seconds = self.trees * 3e-6 * self.count_rows_per_tree(panel) * self.column_share
        return 1.5 + self.estimate_overhead_seconds(panel) + training_seconds
