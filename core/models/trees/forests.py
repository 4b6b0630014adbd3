"""The base class of random forests and extra trees, which are grown one tree at a time."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np

from core.common.arrays import Floats
from core.common.parameters import Param
from core.common.processes import map_in_processes
from core.common.progress import Progress
from core.models.trees.global_model import GlobalModel
from core.models.trees.learner import Learner
from core.models.trees.training_set import TrainingSet
from core.timeseries.panel import Panel

CRITERION_BY_LOSS = {"squared": "squared_error", "absolute": "absolute_error", "tweedie": "poisson"}
# At 72 bytes per node and two nodes per leaf, this keeps a forest under 600 MB.
MAX_LEAVES = 4_000_000
# The maximum size of one tree's bootstrap sample. Each tree samples from the whole training set.
MAX_ROWS_PER_TREE = 100_000
# Fitting a tree on more input cells than this would delay cancellation, so it runs in a worker process.
MAX_IN_PROCESS_CELLS = 500_000


@dataclass(frozen=True)
class ForestModel(GlobalModel):
    has_fast_absolute_loss = False
    # The name of the estimator class in ``sklearn.tree``.
    estimator_name: ClassVar[str]

    trees: Annotated[
        int, Param("Trees", "More trees give a steadier forecast and take longer.", 1, 5000, (100, 500))
    ] = 100
    max_depth: Annotated[int, Param("Tree depth", "Deeper trees fit more detail.", 1, 100, (10, 30))] = 20
    min_leaf: Annotated[
        int, Param("Smallest leaf", "In rows. Larger leaves give smoother forecasts.", 1, 10_000, (1, 50))
    ] = 5
    min_split: Annotated[
        int, Param("Smallest split", "A node with fewer rows is not split.", 2, 10_000, (2, 50))
    ] = 2
    column_share: Annotated[
        float, Param("Share of features", "The features that each split sees.", 0.05, 1, (0.2, 1))
    ] = 0.33
    bootstrap: Annotated[
        bool, Param("Bootstrap", "Each tree draws its own sample of the rows.", search_space=(True, False))
    ] = True

    def create_fast_variant(self) -> ForestModel:
        return replace(self, trees=6, max_depth=min(self.max_depth, 10))

    def count_rows_per_tree(self, panel: Panel) -> int:
        return self._compute_sample_size(self.count_training_rows(panel))

    def _compute_sample_size(self, row_count: int) -> int:
        return min(row_count, MAX_ROWS_PER_TREE) if self.bootstrap else row_count

    def train_learner(self, training_set: TrainingSet, loss: str, progress: Progress) -> Learner:
        sample_size = self._compute_sample_size(len(training_set))
        exceeds_max_leaves = self.trees * sample_size / self.min_leaf > MAX_LEAVES
        parameters = {
            "criterion": CRITERION_BY_LOSS[loss],
            "max_depth": self.max_depth,
            "min_samples_leaf": min(self.min_leaf, max(1, len(training_set) // 10)),
            "min_samples_split": self.min_split,
            "max_features": self.column_share,
            "max_leaf_nodes": MAX_LEAVES // self.trees if exceeds_max_leaves else None,
        }
        tree_spec = _TreeSpec(
            estimator_name=self.estimator_name,
            parameters=parameters,
            training_set=replace(training_set, inputs=_fill_missing_values(training_set.inputs)),
            bootstrap_size=sample_size if self.bootstrap else 0,
        )
        relative_cost = 5 if loss == "absolute" else 1
        if training_set.inputs.size * relative_cost > MAX_IN_PROCESS_CELLS:
            return ForestLearner(map_in_processes(_fit_tree, tree_spec, range(self.trees), progress))
        trees = []
        for seed in range(self.trees):
            trees.append(_fit_tree(tree_spec, seed))
            progress.report_fraction(len(trees) / self.trees)
        return ForestLearner(trees)


@dataclass(frozen=True, eq=False)
class _TreeSpec:
    """The data and parameters that all trees of a forest are fitted with."""

    estimator_name: str
    parameters: dict[str, Any]
    training_set: TrainingSet
    # The number of rows to draw with replacement, or 0 to use every row once.
    bootstrap_size: int


def _fit_tree(tree_spec: _TreeSpec, seed: int) -> Any:
    """Fit one tree as a scikit-learn forest would. Separate fits allow progress reports and cancellation."""
    import sklearn.tree

    training_set = tree_spec.training_set
    if tree_spec.bootstrap_size:
        rng = np.random.default_rng(seed)
        row_indices = np.sort(rng.integers(0, len(training_set), tree_spec.bootstrap_size))
        training_set = training_set.select_rows(row_indices)
    parameters = tree_spec.parameters
    if parameters["criterion"] == "poisson" and not training_set.target.any():
        parameters = parameters | {"criterion": "squared_error"}
    estimator = getattr(sklearn.tree, tree_spec.estimator_name)(random_state=seed, **parameters)
    estimator.fit(np.asfortranarray(training_set.inputs), training_set.target, training_set.sample_weights)
    return estimator.tree_


def _fill_missing_values(inputs: Floats) -> Floats:
    """Replace NaN with a sentinel below all other values, which trees split on faster than on NaN."""
    return np.nan_to_num(inputs, nan=-1e6)


@dataclass
class ForestLearner(Learner):
    trees: list[Any]

    def predict(self, inputs: Floats) -> Floats:
        inputs = np.ascontiguousarray(_fill_missing_values(inputs))
        total = sum((tree.predict(inputs).ravel() for tree in self.trees), np.zeros(len(inputs)))
        return total / len(self.trees)

    def compute_contributions(self, row: Floats) -> Floats:
        """Attribute the change in node mean at each split of the decision path to that split's feature."""
        contributions = np.zeros(row.shape[1] + 1)
        for tree in self.trees:
            node_indices = tree.decision_path(_fill_missing_values(row)).indices
            node_means = tree.value[node_indices].ravel()
            np.add.at(contributions, tree.feature[node_indices[:-1]], np.diff(node_means))
            contributions[-1] += node_means[0]
        return contributions / len(self.trees)

    def compute_importance(self) -> Floats:
        return np.mean([tree.compute_feature_importances() for tree in self.trees], axis=0)
