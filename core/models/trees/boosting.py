"""The base class of the gradient boosters: common hyperparameters and early stopping."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Annotated

from joblib import cpu_count

from core.common.parameters import Param
from core.common.progress import Progress
from core.models.trees.global_model import GlobalModel
from core.models.trees.learner import Learner
from core.models.trees.training_set import TrainingSet

# Early stopping chooses the tree count on this many rows. The final fit uses all rows, including the latest.
MAX_EARLY_STOPPING_ROWS = 40_000
MIN_TREES = 20
MAX_SINGLE_THREAD_ROWS = 160_000

# Called after each tree with the validation loss, or None without a validation set. Returns True to stop.
type IterationCallback = Callable[[float | None], bool]


def count_threads(row_count: int) -> int:
    """On few rows, OpenMP threads spend longer waking each other than working."""
    return cpu_count() if row_count > MAX_SINGLE_THREAD_ROWS else 1


@dataclass(frozen=True)
class BoostingModel(GlobalModel):
    trees: Annotated[int, Param("Most trees", "More trees fit more detail and take longer.", 1, 10_000)] = 150
    early_stopping: Annotated[
        int,
        Param(
            "Stop early after",
            "Trees without a gain on the latest periods. 0 always grows them all.",
            0,
            1000,
        ),
    ] = 30
    learning_rate: Annotated[
        float, Param("Learning rate", "How much each tree corrects.", 0.001, 1, (0.02, 0.4))
    ] = 0.08
    max_depth: Annotated[int, Param("Tree depth", "Deeper trees find more interactions.", 1, 16, (3, 10))] = 7
    subsample: Annotated[float, Param("Share of rows", "The rows that each tree sees.", 0.1, 1, (0.5, 1))] = (
        1.0
    )
    column_share: Annotated[
        float, Param("Share of features", "The features that each tree sees.", 0.1, 1, (0.3, 1))
    ] = 0.7

    @abstractmethod
    def train_booster(
        self,
        training_set: TrainingSet,
        validation_set: TrainingSet | None,
        loss: str,
        tree_count: int,
        should_stop: IterationCallback,
    ) -> Learner:
        """Grow up to ``tree_count`` trees, and call ``should_stop`` after each of them."""

    @property
    def expected_tree_count(self) -> float:
        return min(self.trees, 25 / self.learning_rate) if self.early_stopping else self.trees

    def create_fast_variant(self) -> BoostingModel:
        return replace(self, trees=30, learning_rate=0.25, early_stopping=0, max_depth=min(self.max_depth, 5))

    def train_learner(self, training_set: TrainingSet, loss: str, progress: Progress) -> Learner:
        tree_count = self.trees
        search_fraction = 0.0
        split = training_set.split_by_time(MAX_EARLY_STOPPING_ROWS) if self.early_stopping else None
        if split is not None:
            training_subset, validation_set = split
            search_fraction = len(training_subset) / (len(training_subset) + len(training_set))
            best_tree_count = self._find_best_tree_count(
                training_subset, validation_set, loss, progress.create_subtask(0, search_fraction)
            )
            # The full training set supports more trees than the subset does.
            scaled_tree_count = best_tree_count * (len(training_set) / len(training_subset)) ** 0.5
            tree_count = min(self.trees, max(MIN_TREES, round(scaled_tree_count)))

        should_stop = self._create_callback([], tree_count, progress.create_subtask(search_fraction, 1))
        learner = self.train_booster(
            training_set, validation_set=None, loss=loss, tree_count=tree_count, should_stop=should_stop
        )
        learner.has_log_link = loss == "tweedie"
        if tree_count < self.trees:
            learner.description = f"Stopped early, at {tree_count} of {self.trees} trees."
        return learner

    def _find_best_tree_count(
        self, training_set: TrainingSet, validation_set: TrainingSet, loss: str, progress: Progress
    ) -> int:
        """Train with early stopping, and return the tree count with the lowest validation loss."""
        validation_losses: list[float] = []
        should_stop = self._create_callback(validation_losses, self.trees, progress)
        self.train_booster(
            training_set, validation_set, loss=loss, tree_count=self.trees, should_stop=should_stop
        )
        return validation_losses.index(min(validation_losses)) + 1

    def _create_callback(
        self, validation_losses: list[float], tree_count: int, progress: Progress
    ) -> IterationCallback:
        """Return a callback that reports progress, appends to ``validation_losses`` and stops early."""
        tree_counter = count(1)

        def should_stop(validation_loss: float | None) -> bool:
            progress.report_fraction(next(tree_counter) / tree_count)
            if validation_loss is None:
                return False
            validation_losses.append(validation_loss)
            best_index = validation_losses.index(min(validation_losses))
            return len(validation_losses) - best_index > self.early_stopping

        return should_stop
