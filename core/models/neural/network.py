"""A perceptron with two hidden layers, whose outputs are a mean and the quantiles at PROBABILITIES.

It is trained in NumPy, because scikit-learn's perceptron has no quantile loss.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from core.common.arrays import Floats
from core.common.progress import Progress
from core.models.quantiles import PROBABILITIES

BATCH_SIZE = 256
LEARNING_RATE = 0.005
WARM_UP_STEPS = 30
WEIGHT_DECAY = 1.0
# The rates of Adam's running means of the gradient and of its square.
MOMENTUM_RATE = 0.1
VARIANCE_RATE = 0.01
# The mean's loss is Huber's, which is linear beyond this error.
MAX_MEAN_ERROR = 6
QUANTILE_LOSS_WEIGHT = 0.28
MAX_TRANSFORMED_QUANTILE = 5
DROPOUT_MASK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Network:
    # All weights and biases. The layers are views of it, so that one operation updates them all.
    parameters: Floats
    matrices: list[Floats]
    biases: list[Floats]

    @classmethod
    def create_empty(cls, widths: list[int]) -> Network:
        shapes = [*pairwise(widths), *((1, width) for width in widths[1:])]
        offsets = np.cumsum([rows * columns for rows, columns in shapes])
        parameters = np.zeros(offsets[-1], np.float32)
        views = [
            part.reshape(shape)
            for part, shape in zip(np.split(parameters, offsets[:-1]), shapes, strict=True)
        ]
        return cls(parameters, views[: len(widths) - 1], views[len(widths) - 1 :])

    def compute_activations(self, inputs: Floats) -> list[Floats]:
        """Return ``inputs``, then each hidden layer's values, then the outputs."""
        activations = [inputs]
        for matrix, bias in zip(self.matrices, self.biases, strict=True):
            values = activations[-1] @ matrix + bias
            activations.append(values if matrix is self.matrices[-1] else np.maximum(values, 0, out=values))
        return activations

    def predict(self, inputs: Floats) -> Floats:
        """Return rows × (the mean, then the quantiles in ascending order)."""
        outputs = self.compute_activations(inputs)[-1]
        quantiles = np.sort(outputs[:, 1:]).clip(-MAX_TRANSFORMED_QUANTILE, MAX_TRANSFORMED_QUANTILE)
        return np.column_stack([outputs[:, 0], np.sinh(quantiles)])


def train_network(
    inputs: Floats,
    target: Floats,
    sample_weights: Floats,
    dropout_rates: Floats,
    width: int,
    step_count: int,
    progress: Progress,
) -> Network:
    """Train with AdamW. Quantiles are learnt on the arcsinh scale, which preserves them and limits the tails."""
    random = np.random.default_rng(0)
    probabilities = np.array(PROBABILITIES, np.float32)
    widths = [inputs.shape[1], width, width, 1 + len(probabilities)]
    network, gradient = Network.create_empty(widths), Network.create_empty(widths)
    network.matrices[0][:] = random.normal(0, widths[0] ** -0.5, widths[:2])
    network.matrices[1][:] = random.normal(0, (2 / width) ** 0.5, (width, width))
    transformed_target = np.arcsinh(target)
    network.biases[-1][0, 1:] = np.quantile(transformed_target, probabilities)
    # The pinball loss has a smaller gradient in the tails, and this equalises it.
    quantile_weights = QUANTILE_LOSS_WEIGHT / np.sqrt(probabilities * (1 - probabilities))
    # Each batch takes a slice of these masks, because drawing new ones would take longer than the step.
    is_retained = random.random((DROPOUT_MASK_ROWS, widths[0])) >= dropout_rates
    dropout_masks = (is_retained / (1 - dropout_rates)).astype(np.float32)
    momentum, variance = np.zeros((2, len(network.parameters)), np.float32)
    # The matrices are too small for several threads to help.
    with threadpool_limits(1, "blas"):
        for step in range(step_count):
            if step % 100 == 0:
                progress.report_fraction(step / step_count)
            rows = random.integers(0, len(inputs), BATCH_SIZE)
            masks = dropout_masks[random.integers(0, DROPOUT_MASK_ROWS - BATCH_SIZE) :][:BATCH_SIZE]
            *activations, outputs = network.compute_activations(inputs[rows] * masks)
            errors = np.empty_like(outputs)
            errors[:, 0] = (outputs[:, 0] - target[rows]).clip(-MAX_MEAN_ERROR, MAX_MEAN_ERROR)
            errors[:, 1:] = (
                (outputs[:, 1:] > transformed_target[rows, None]) - probabilities
            ) * quantile_weights
            _backpropagate_errors(
                network, activations, errors * sample_weights[rows, None] / BATCH_SIZE, gradient
            )

            rate = LEARNING_RATE * min(1, (step + 1) / WARM_UP_STEPS) * (1 - step / step_count)
            momentum += MOMENTUM_RATE * (gradient.parameters - momentum)
            variance += max(VARIANCE_RATE, 1 / (step + 1)) * (gradient.parameters**2 - variance)
            network.parameters[:] -= rate * momentum / (np.sqrt(variance) + 1e-6)
            for matrix in network.matrices:
                matrix *= 1 - rate * WEIGHT_DECAY
    return network


def _backpropagate_errors(
    network: Network, activations: list[Floats], errors: Floats, gradient: Network
) -> None:
    """Write to ``gradient`` the derivatives of a loss whose derivatives by the outputs are ``errors``."""
    for layer in reversed(range(len(activations))):
        np.matmul(activations[layer].T, errors, out=gradient.matrices[layer])
        gradient.biases[layer][:] = errors.sum(axis=0)
        if layer:
            errors = errors @ network.matrices[layer].T * (activations[layer] > 0)
