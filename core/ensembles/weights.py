"""Learns the weights of an average of forecasts on backtest folds."""

from collections.abc import Callable, Sequence

import numpy as np

from core.common.arrays import Floats
from core.common.progress import Progress

SELECTION_ROUNDS = 20


def compute_greedy_weights(
    forecasts: Sequence[Floats], compute_error: Callable[[Floats], float], progress: Progress
) -> Floats:
    """Return one weight per forecast, by Caruana's ensemble selection with replacement.

    Each round adds the forecast that minimises ``compute_error`` of the average. The weights are the selection
    frequencies after the round with the lowest error.
    """
    selection_counts = np.zeros(len(forecasts))
    selected_sum = np.zeros_like(forecasts[0])
    best_weights = np.full(len(forecasts), 1 / len(forecasts))
    min_error = np.inf
    for ensemble_size in range(1, SELECTION_ROUNDS + 1):
        progress.check_cancelled()
        errors = np.nan_to_num(
            [compute_error((selected_sum + forecast) / ensemble_size) for forecast in forecasts], nan=np.inf
        )
        best_index = int(errors.argmin())
        selection_counts[best_index] += 1
        selected_sum = selected_sum + forecasts[best_index]
        if errors[best_index] < min_error:
            best_weights = selection_counts / ensemble_size
            min_error = errors[best_index]
    return best_weights
