"""Forward selection of feature families, validated on periods after the training periods."""

from collections.abc import Callable

from core.common.progress import Progress
from core.features.feature import Feature
from core.models.trees.learner import Learner, compute_loss
from core.models.trees.training_set import REQUIRED_FAMILY, TrainingSet

MAX_SELECTION_ROWS = 15_000
MIN_RELATIVE_IMPROVEMENT = 0.002


def run_forward_selection(
    training_set: TrainingSet, train_learner: Callable[[TrainingSet], Learner], loss: str, progress: Progress
) -> list[int]:
    """Add the best remaining feature family until the validation loss stops improving.

    Returns the column indices of the selected families, in ascending order, or of all columns if
    ``training_set`` is too small to split.
    """
    split = training_set.split_by_time(MAX_SELECTION_ROWS)
    if split is None:
        return list(range(len(training_set.columns)))
    training_subset, validation_set = split

    def find_column_indices(families: list[str]) -> list[int]:
        return [index for index, column in enumerate(training_set.columns) if column.family in families]

    def compute_validation_loss(families: list[str]) -> float:
        column_indices = find_column_indices(families)
        learner = train_learner(training_subset.select_columns(column_indices))
        predictions = learner.predict(validation_set.inputs[:, column_indices])
        return compute_loss(loss, validation_set, predictions)

    candidate_families = list_optional_families(training_set.columns)
    selected_families = [REQUIRED_FAMILY]
    best_loss = compute_validation_loss(selected_families)
    while candidate_families:
        progress.report_fraction(1 - 1 / len(selected_families))
        loss_by_family = {
            family: compute_validation_loss([*selected_families, family]) for family in candidate_families
        }
        best_family = min(candidate_families, key=loss_by_family.__getitem__)
        if loss_by_family[best_family] > best_loss * (1 - MIN_RELATIVE_IMPROVEMENT):
            break
        selected_families.append(best_family)
        candidate_families.remove(best_family)
        best_loss = loss_by_family[best_family]
    return find_column_indices(selected_families)


def list_optional_families(columns: list[Feature]) -> list[str]:
    """Return the distinct families of ``columns`` other than ``REQUIRED_FAMILY``, in column order."""
    return list(dict.fromkeys(column.family for column in columns if column.family != REQUIRED_FAMILY))
