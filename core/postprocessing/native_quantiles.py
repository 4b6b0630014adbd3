"""Calibrates a model's own quantiles by horizon, on its backtest folds."""

from collections.abc import Sequence

import numpy as np

from core.common.arrays import Floats
from core.models.quantiles import SCORED_PROBABILITIES, compute_pinball_losses
from core.postprocessing.sample import CalibrationSample

# The horizon is calibrated in this many parts, and the widening is interpolated between their middles.
HORIZON_PART_COUNT = 3
LOG_WIDENINGS = np.linspace(-0.7, 0.7, 15)
# The next period differs from the folds, so this share of their best widening is applied, on the log scale.
WIDENING_SHARE = 0.3
# With this many actuals in a part, half of that share is applied.
SHRINKAGE_SAMPLE_SIZE = 20
MAX_SAMPLED_SERIES = 3000
# Beyond the scored quantiles, which the folds can check, a tail is at most as heavy as that of Student's t.
TAIL_DEGREES_OF_FREEDOM = 4


def calibrate_native_quantiles(
    sample: CalibrationSample, folds: Sequence[CalibrationSample], probabilities: list[float]
) -> Floats | None:
    """Return ``probabilities`` × series × horizon, with NaN for a series without native quantiles."""
    if not sample.model_quantiles:
        return None
    from scipy.special import stdtrit

    lower, upper = SCORED_PROBABILITIES
    quantiles = sample.model_quantiles.compute_quantiles_around(
        sample.forecast, [0.5, lower, upper, *probabilities]
    )
    medians = quantiles[0]
    distances = quantiles[1:] - medians
    # The median of an intermittent series is zero, and its sales are all in the tail.
    widths = np.where(medians > distances[1], abs(distances[:2]).max(axis=0), np.inf)
    tail_ratios = abs(stdtrit(TAIL_DEGREES_OF_FREEDOM, probabilities)) / stdtrit(
        TAIL_DEGREES_OF_FREEDOM, upper
    )
    limits = np.maximum(tail_ratios, 1).astype(np.float32)[:, None, None] * widths
    return medians + _estimate_widenings(folds, sample.forecast.shape[1]) * distances[2:].clip(
        -limits, limits
    )


def _estimate_widenings(folds: Sequence[CalibrationSample], horizon: int) -> Floats:
    """Return, for each step, the factor on each quantile's distance from the median."""
    fold_arrays = []
    for fold in folds:
        if fold.model_quantiles:
            quantiles = fold.model_quantiles.compute_quantiles_around(
                fold.forecast, [0.5, *SCORED_PROBABILITIES]
            )
            stride = 1 + len(fold.forecast) // MAX_SAMPLED_SERIES
            fold_arrays.append(np.array([fold.forecast + fold.errors, *quantiles])[:, ::stride])
    if not fold_arrays:
        return np.ones(horizon, np.float32)
    actuals, medians, *bounds = np.concatenate(fold_arrays, axis=1)
    distances = np.array(bounds) - medians
    losses_by_step = np.array(
        [
            np.nansum(
                compute_pinball_losses(actuals, medians + factor * distances, SCORED_PROBABILITIES), axis=0
            )
            for factor in np.exp(LOG_WIDENINGS)
        ]
    )
    parts = np.array_split(np.arange(actuals.shape[1]), min(HORIZON_PART_COUNT, actuals.shape[1]))
    log_widenings = []
    for steps in parts:
        sample_size = np.count_nonzero((distances[-1, :, steps] > 0) & ~np.isnan(actuals[:, steps].T))
        share = WIDENING_SHARE * sample_size / (sample_size + SHRINKAGE_SAMPLE_SIZE)
        log_widenings.append(share * LOG_WIDENINGS[losses_by_step[:, steps].sum(axis=1).argmin()])
    middles = [steps.mean() for steps in parts]
    return np.exp(np.interp(np.arange(horizon), middles, log_widenings)).astype(np.float32)
