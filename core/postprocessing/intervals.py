"""Prediction intervals around a forecast, calibrated on its backtest errors.

The same method applies at every level: a total's interval comes from its own errors, not from summed bounds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats, divide_safely, has_whole_values
from core.models.forecast import can_be_negative
from core.models.quantiles import SCORED_PROBABILITIES, compute_pinball_losses
from core.postprocessing.counts import CountDistribution
from core.postprocessing.error_quantiles import iter_error_quantiles
from core.postprocessing.native_quantiles import calibrate_native_quantiles
from core.postprocessing.sample import CalibrationSample
from core.postprocessing.scales import compute_short_history_widths, count_periods_since_start

INTERVAL_QUANTILES = {"lower_80": 0.1, "upper_80": 0.9, "lower_95": 0.025, "upper_95": 0.975}
# The weight of a model's own quantiles, where it has them, against those from its backtest errors.
NATIVE_WEIGHT = 0.85
# It rises from zero over this range of history, in seasons. No model can tell a season from noise before it repeats.
NATIVE_WEIGHT_SEASON_COUNTS = (1.15, 1.4)


def compute_intervals(
    sample: CalibrationSample,
    folds: Sequence[CalibrationSample],
    season_length: int,
    quantiles: dict[str, float] = INTERVAL_QUANTILES,
) -> dict[str, Floats]:
    """Return series × horizon for each bound in ``quantiles``, which maps a bound's name to its probability.

    The bounds named in INTERVAL_QUANTILES contain the forecast. Any other is a plain quantile, and may not.
    """
    probabilities = list(quantiles.values())
    forecast = sample.forecast
    is_signed = can_be_negative(sample.history) & (sample.history < 0).any(axis=1)
    min_values = np.where(is_signed | (forecast < 0).any(axis=1), -np.inf, 0)[:, None]
    has_whole_units = ((sample.history == 0).any(axis=1) & has_whole_values(sample.history))[:, None]
    counts = CountDistribution.build_from_sample(sample, season_length)
    native_quantiles = calibrate_native_quantiles(sample, folds, probabilities)
    season_counts = count_periods_since_start(sample.history)[:, None] / season_length
    native_weights = np.interp(season_counts, NATIVE_WEIGHT_SEASON_COUNTS, (0, NATIVE_WEIGHT))
    errors = iter_error_quantiles(sample, folds, season_length, probabilities)
    bounds = {}
    for index, (name, probability) in enumerate(quantiles.items()):
        sign, select_outer = (-1, np.minimum) if probability < 0.5 else (1, np.maximum)
        min_widths = compute_short_history_widths(
            sample.history, forecast, sample.window_length, season_length, probability
        )
        bound = np.maximum(forecast + next(errors), min_values)
        bound[counts.cell_mask] = counts.compute_quantiles(probability)
        bound = np.where(min_widths > 0, select_outer(bound, forecast + sign * min_widths), bound)
        if native_quantiles is not None:
            bound += native_weights * np.nan_to_num(native_quantiles[index] - bound)
        # A bound just above zero would exclude the periods without sales, which are the likeliest low outcome.
        bound = np.where(counts.cell_mask | (has_whole_units & (bound < 0.5)), bound.round(), bound)
        if name in INTERVAL_QUANTILES:
            bound = select_outer(bound, forecast)
        bounds[name] = np.maximum(np.where(sample.closed_mask, forecast, bound), min_values).astype(
            np.float32
        )
    return bounds


@dataclass(frozen=True)
class IntervalScores:
    """Both are NaN if there is no observed error."""

    # The share of the actuals inside the 80% interval.
    coverage: float
    # The pinball loss of its two bounds, as a percentage of the absolute actuals.
    pinball: float


def score_intervals(folds: Sequence[CalibrationSample], season_length: int) -> IntervalScores:
    """Score the last fold's 80% interval, which only the earlier folds calibrate."""
    *earlier_folds, last_fold = folds
    is_observed = ~np.isnan(last_fold.errors)
    if last_fold.actuals is None or not is_observed.any():
        return IntervalScores(np.nan, np.nan)
    quantiles = dict(zip(("lower_80", "upper_80"), SCORED_PROBABILITIES, strict=True))
    bounds = compute_intervals(last_fold, earlier_folds, season_length, quantiles)
    lower, upper = (bound[is_observed] for bound in bounds.values())
    actuals = last_fold.actuals[is_observed]
    loss = compute_pinball_losses(actuals, np.array([lower, upper]), SCORED_PROBABILITIES).sum()
    return IntervalScores(
        coverage=float(((actuals >= lower) & (actuals <= upper)).mean()),
        pinball=float(100 * divide_safely(loss, abs(actuals).sum(dtype=float))),
    )
