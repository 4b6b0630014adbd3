"""The interface of a trained estimator, whatever its library, and the validation loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats
from core.models.trees.training_set import TrainingSet

TWEEDIE_POWER = 1.2


class Learner(ABC):
    # Whether contributions sum to the logarithm of the prediction.
    has_log_link = False
    description = ""
    # Rows per call to ``predict``: small enough that cancellation is detected promptly.
    batch_size = 30_000

    @abstractmethod
    def predict(self, inputs: Floats) -> Floats: ...

    def compute_contributions(self, row: Floats) -> Floats | None:
        """Return each column's contribution to the prediction, followed by the bias, or None if unsupported.

        ``row`` is a 1 × columns matrix.
        """
        return None

    def compute_importance(self) -> Floats | None:
        """Return each column's importance, or None if unsupported."""
        return None


@dataclass(frozen=True)
class ConstantLearner(Learner):
    """Predicts ``value``. It is used when the training set is empty, or its inputs or target are constant."""

    value: float

    def predict(self, inputs: Floats) -> Floats:
        return np.full(len(inputs), self.value, np.float32)


def compute_loss(loss: str, validation_set: TrainingSet, predictions: Floats) -> float:
    """Return the weighted mean of the squared error, the absolute error or half the Tweedie deviance."""
    actuals = validation_set.target.astype(float)
    if loss == "tweedie":
        power = TWEEDIE_POWER
        means = np.maximum(predictions, 1e-9)
        row_losses = (
            actuals ** (2 - power) / ((1 - power) * (2 - power))
            - actuals * means ** (1 - power) / (1 - power)
            + means ** (2 - power) / (2 - power)
        )
    else:
        exponent = 1 if loss == "absolute" else 2
        row_losses = np.abs(actuals - predictions) ** exponent
    return float(np.average(row_losses, weights=validation_set.sample_weights))
