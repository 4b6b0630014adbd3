"""Predictive quantiles: their interpolation, their loss, and their movement with a point forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from core.common.arrays import Floats, divide_safely

# Every model with native quantiles reports these, so that they can be averaged.
PROBABILITIES = (0.01, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99)
# The leaderboard's quantile score, the weights of members and the calibration all use these two.
SCORED_PROBABILITIES = (0.1, 0.9)
# Beyond this ratio, a distribution is shifted instead of being scaled further.
MAX_SCALING_RATIO = 4
# A model's own centre is evidence too. It keeps half of a disagreement, up to this size on the log scale.
MAX_RETAINED_LOG_DIFFERENCE = 0.1


@dataclass(frozen=True, eq=False)
class QuantileForecast:
    """Predictive quantiles that a model produces natively."""

    # In ascending order.
    probabilities: tuple[float, ...]
    # Probabilities × series × horizon. NaN where the model produces no quantile.
    values: Floats
    # The point forecast that belongs to ``values``. None if it is that of the ``Forecast`` that holds them.
    centres: Floats | None = None

    def attach_centres(self, forecast: Floats) -> QuantileForecast:
        """Record that these quantiles belong to ``forecast``, before that is replaced by an adjusted one."""
        return replace(self, centres=forecast) if self.centres is None else self

    def interpolate_quantile(self, probability: float) -> Floats:
        """Return series × horizon. Interpolation and extrapolation are exact for a normal distribution."""
        scores = [NormalDist().inv_cdf(value) for value in self.probabilities]
        score = NormalDist().inv_cdf(probability)
        index = int(np.clip(np.searchsorted(scores, score, "right") - 1, 0, len(scores) - 2))
        fraction = (score - scores[index]) / (scores[index + 1] - scores[index])
        return self.values[index] + fraction * (self.values[index + 1] - self.values[index])

    def compute_quantiles_around(self, forecast: Floats, probabilities: Sequence[float]) -> Floats:
        """Return ``probabilities`` × series × horizon, moved from ``centres`` to the point ``forecast``."""
        quantiles = np.array([self.interpolate_quantile(probability) for probability in probabilities])
        if self.centres is None:
            return quantiles
        is_scalable = (self.centres > 0) & (forecast >= 0) & (self.values[0] >= 0)
        ratios = np.where(is_scalable, divide_safely(forecast, self.centres), 1).clip(max=MAX_SCALING_RATIO)
        retained_limit = np.exp(MAX_RETAINED_LOG_DIFFERENCE)
        retained_ratios = np.sqrt(ratios).clip(1 / retained_limit, retained_limit)
        return (quantiles * ratios + (forecast - self.centres * ratios)) / retained_ratios


def compute_pinball_losses(actuals: Floats, quantiles: Floats, probabilities: Sequence[float]) -> Floats:
    """Return the loss of each cell, summed over ``probabilities``, which are the first axis of ``quantiles``."""
    losses = np.zeros(actuals.shape)
    for probability, values in zip(probabilities, quantiles, strict=True):
        errors = actuals - values
        losses += np.maximum(probability * errors, (probability - 1) * errors)
    return losses
