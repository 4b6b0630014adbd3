"""A random forest of scikit-learn's trees."""

from dataclasses import dataclass

from core.models.trees.forests import ForestModel
from core.timeseries.panel import Panel


@dataclass(frozen=True)
class RandomForest(ForestModel):
    name = "random_forest"
    title = "Random forest"
    summary = "The average of many deep trees, each grown on its own sample of all the series."
    estimator_name = "DecisionTreeRegressor"

    def estimate_seconds(self, panel: Panel) -> float:
        training_seconds = self.trees * 1.3e-5 * self.count_rows_per_tree(panel) * self.column_share
        return 1.5 + self.estimate_overhead_seconds(panel) + training_seconds
