"""Estimates the level of each series as a mixture of a constant, a line, a growth rate, one step and one turn."""

from dataclasses import dataclass

import numpy as np

from core.common.arrays import Bools, Floats, divide_safely

# A line may fall to this fraction of its mean, which keeps its logarithm finite.
MIN_LINE_FRACTION = 0.01
# A decline must have lasted this many times as long as a step.
TURN_LENGTH_FACTOR = 3


@dataclass(frozen=True, eq=False)
class LevelFit:
    # Series × history and future periods, on the log scale.
    values: Floats
    # The number of observations that determine each series' future level.
    observation_counts: Floats
    # Series × horizon: the variance among the forms, which is large where the history supports several.
    form_variances: Floats


def fit_levels(log_values: Floats, observed_mask: Bools, horizon: int, min_step_length: int) -> LevelFit:
    """Weight each series' forms by BIC. ``log_values`` is series × history, and counts only in ``observed_mask``."""
    history_length = log_values.shape[1]
    weights = observed_mask.astype(float)
    log_values = np.where(observed_mask, log_values, 0)
    counts = weights.sum(axis=1)
    times = np.arange(history_length + horizon) / history_length
    means = log_values.sum(axis=1, keepdims=True) / counts[:, None]
    exponential = _fit_lines(times, log_values, weights)
    # Errors are relative, so each value is weighted by the inverse square of its expected size.
    relative_values = np.exp(log_values - means)
    line = np.exp(exponential - means)
    for _ in range(2):
        line_weights = weights / line[:, :history_length] ** 2
        line = np.maximum(_fit_lines(times, relative_values, line_weights), MIN_LINE_FRACTION)
    step, step_counts = _fit_steps(log_values, weights, len(times), min_step_length)
    turn, turn_counts = _fit_turns(times, log_values, weights, TURN_LENGTH_FACTOR * min_step_length)

    candidates = np.stack([np.broadcast_to(means, step.shape), means + np.log(line), exponential, step, turn])
    # A growth rate is the riskier extrapolation, and the position of a step or turn is a search, so each counts extra.
    parameter_counts = np.array([[1], [2], [3], [4], [10]])
    squared_errors = ((candidates[:, :, :history_length] - log_values) ** 2 * weights).sum(axis=2)
    criteria = counts * np.log(squared_errors + 1e-9) + parameter_counts * np.log(counts)
    # Averaging, unlike selecting, keeps one more observation from switching the forecast to another form.
    probabilities = np.exp((criteria.min(axis=0) - criteria) / 2)
    probabilities /= probabilities.sum(axis=0)
    values = np.einsum("fs,fsp->sp", probabilities, candidates)
    form_variances = np.einsum("fs,fsp->sp", probabilities, (candidates - values)[:, :, history_length:] ** 2)
    # The end of a fitted line has four times the variance of a mean.
    form_counts = np.maximum([counts, counts / 4, counts / 4, step_counts, turn_counts / 4], 1)
    return LevelFit(values, 1 / (probabilities / form_counts).sum(axis=0), form_variances)


def _fit_lines(times: Floats, values: Floats, weights: Floats) -> Floats:
    """Return each row's weighted least-squares line at all ``times``, of which ``values`` covers the first."""
    weights = weights / weights.sum(axis=1, keepdims=True)
    centred_times = times - weights @ times[: values.shape[1], None]
    history_times = centred_times[:, : values.shape[1]]
    slopes = divide_safely(
        (weights * history_times * values).sum(axis=1), (weights * history_times**2).sum(axis=1), 0
    )
    return (weights * values).sum(axis=1, keepdims=True) + slopes[:, None] * centred_times


def _fit_steps(values: Floats, weights: Floats, period_count: int, min_length: int) -> tuple[Floats, Floats]:
    """Return each row's best two-level fit over ``period_count`` periods, and the count in its second level."""
    counts_before, sums_before = weights.cumsum(axis=1), values.cumsum(axis=1)
    counts_after, sums_after = counts_before[:, -1:] - counts_before, sums_before[:, -1:] - sums_before
    means_before, means_after = (
        divide_safely(sums_before, counts_before, 0),
        divide_safely(sums_after, counts_after, 0),
    )
    gains = counts_before * counts_after * (means_after - means_before) ** 2
    is_allowed = np.minimum(counts_before, counts_after) >= min_length
    last_periods = np.where(is_allowed, gains, -1).argmax(axis=1)
    cells = np.arange(len(values)), last_periods
    is_before = np.arange(period_count) <= last_periods[:, None]
    return np.where(is_before, means_before[cells][:, None], means_after[cells][:, None]), counts_after[cells]


def _fit_turns(times: Floats, values: Floats, weights: Floats, min_length: int) -> tuple[Floats, Floats]:
    """Return each row's best fit of a constant that turns into a falling line, and the count after the turn.

    This is the end of a life cycle. A rise is not fitted, because it levels off at a time that is unknown.
    """
    history_times = times[: values.shape[1]]

    def sum_later_periods(terms: Floats) -> Floats:
        return terms.sum(axis=1, keepdims=True) - terms.cumsum(axis=1)

    total_counts = weights.sum(axis=1, keepdims=True)
    means = values.sum(axis=1, keepdims=True) / total_counts
    deviations = (values - means) * weights
    # For a turn at each period, the regressor is the time since then.
    counts, time_sums = sum_later_periods(weights), sum_later_periods(weights * history_times)
    sums = time_sums - history_times * counts
    squares = sum_later_periods(weights * history_times**2) - history_times * (time_sums + sums)
    products = sum_later_periods(deviations * history_times) - history_times * sum_later_periods(deviations)
    slopes = divide_safely(products, squares - sums**2 / total_counts, 0)
    slopes = np.where((counts >= min_length) & (slopes < 0), slopes, 0)
    turn_indices = (slopes * products).argmax(axis=1)
    cells = np.arange(len(values))[:, None], turn_indices[:, None]
    regressors = np.maximum(times - times[turn_indices, None], 0) - sums[cells] / total_counts
    return means + slopes[cells] * regressors, counts[cells][:, 0]
