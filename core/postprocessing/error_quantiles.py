"""Quantiles of a forecast's errors, from its scaled backtest errors. They need nothing from the model."""

from collections.abc import Iterator, Sequence

import numpy as np

from core.common.arrays import (
    Floats,
    Ints,
    compute_observed_mean,
    compute_observed_median,
    count_observed,
    divide_safely,
)
from core.postprocessing.sample import CalibrationSample
from core.postprocessing.scales import ErrorScales, estimate_scales

# Errors grow as lead time ** exponent. The estimate from the backtest is shrunk toward the default.
DEFAULT_GROWTH_EXPONENT = 0.3
MIN_GROWTH_EXPONENT = 0.05
MAX_GROWTH_EXPONENT = 0.5
# At this effective sample size, the empirical quantiles have the same weight as those of Student's t.
SHRINKAGE_SAMPLE_SIZE = 60
# The prior on the RMS error, in units of the series' scale, and its weight as a sample size.
PRIOR_RMS = 0.8
PRIOR_SAMPLE_SIZE = 0.3
MAX_SIZE_CLASSES = 5
MIN_SERIES_PER_CLASS = 100
# Errors grow as forecast ** exponent: 0 is additive noise, 0.5 is Poisson noise and 1 is multiplicative noise.
LEVEL_EXPONENTS = (0, 0.25, 0.5, 0.75, 1)
PRIOR_LEVEL_EXPONENT = 0.75
PRIOR_LEVEL_EXPONENT_DEVIATION = 0.3
# At this effective sample size, a series' own errors have the same weight as those of its size class.
SERIES_SHRINKAGE_SAMPLE_SIZE = 20
# A size class whose errors exceed a series' own by more than this ratio does not describe that series.
MAX_POOLED_ERROR_RATIO = 2
# A class's extreme errors are often the level shifts of a few series. In units of a series' own RMS error, its
# quantiles are therefore limited to those of Student's t, or to the minimum.
TAIL_DEGREES_OF_FREEDOM = 5
MIN_TAIL_LIMIT = 2
# The variance is multiplied by 1 + this / the number of observations.
SHORT_HISTORY_SAMPLE_SIZE = 2


def iter_error_quantiles(
    sample: CalibrationSample,
    folds: Sequence[CalibrationSample],
    season_length: int,
    probabilities: list[float],
) -> Iterator[Floats]:
    """Yield series × horizon for each of ``probabilities``.

    error = scaled error quantile × scale × relative level ** level exponent × lead time ** growth exponent.
    With no ``folds``, the scaled quantiles are those of Student's t, so that the width depends only on the history.
    """
    scales = estimate_scales(sample.history, sample.forecast, sample.window_length, season_length)
    error_quantiles, level_exponent, growth_exponent = _calibrate_errors(
        folds, _assign_size_classes(scales.mean_levels), season_length, probabilities
    )
    lead_times = _compute_lead_times(sample.forecast.shape[1], sample.window_length)
    spread = scales.compute_cell_scales(level_exponent) * lead_times**growth_exponent
    # The level and the scale are both estimates, whose variance is inversely proportional to the sample size.
    spread *= np.sqrt(1 + SHORT_HISTORY_SAMPLE_SIZE / np.maximum(count_observed(sample.history), 1))[:, None]
    for scaled_quantiles in error_quantiles.T:
        yield scaled_quantiles[:, None] * spread


def _compute_lead_times(step_count: int, window_length: int) -> Floats:
    """Return the number of periods from the cutoff to the middle of each value's rolling window."""
    return np.arange(step_count) + (window_length + 1) / 2


def _calibrate_errors(
    folds: Sequence[CalibrationSample], size_classes: Ints, season_length: int, probabilities: list[float]
) -> tuple[Floats, float, float]:
    """Return the scaled error quantiles (series × ``probabilities``), the level exponent and the growth exponent."""
    default_quantiles = _compute_t_quantiles(rms=1.0, sample_size=10, probabilities=probabilities)
    error_quantiles = np.tile(default_quantiles, (len(size_classes), 1))
    if not folds:
        return error_quantiles, PRIOR_LEVEL_EXPONENT, DEFAULT_GROWTH_EXPONENT
    window_length = folds[0].window_length
    fold_scales = [
        estimate_scales(fold.history, fold.forecast, window_length, season_length) for fold in folds
    ]
    # Each fold uses the size classes at its own cutoff. Current ones would bias the errors, since a series may be
    # large now because it exceeded its forecast.
    fold_size_classes = np.stack([_assign_size_classes(scales.mean_levels) for scales in fold_scales], axis=1)
    errors = np.stack([fold.errors for fold in folds], axis=1)
    level_exponent = _estimate_level_exponent(errors, fold_scales, window_length)
    cell_scales = np.stack([scales.compute_cell_scales(level_exponent) for scales in fold_scales], axis=1)
    errors = divide_safely(errors, cell_scales)
    growth_exponent = _estimate_growth_exponent(errors, window_length)
    growth_factors = _compute_lead_times(errors.shape[2], window_length) ** growth_exponent
    errors = errors / growth_factors
    # The next forecast may be biased in the opposite direction, so each error also counts with the sign of its
    # fold's bias reversed.
    mirrored_errors = errors - 2 * _compute_fold_biases(errors)[:, None]
    tail_limits = np.maximum(
        abs(_compute_t_quantiles(1, TAIL_DEGREES_OF_FREEDOM, probabilities)), MIN_TAIL_LIMIT
    )
    for size_class in np.unique(size_classes):
        class_mask = fold_size_classes == size_class
        series_mask = size_classes == size_class
        class_quantiles = _estimate_error_quantiles(
            np.append(errors[class_mask], mirrored_errors[class_mask]),
            sample_size=_compute_effective_sample_sizes(errors[class_mask], window_length).sum(),
            probabilities=probabilities,
            default=default_quantiles,
        )
        error_quantiles[series_mask] = _compute_series_quantiles(
            errors[series_mask],
            class_quantiles,
            class_rms=_compute_clipped_rms(errors[class_mask]),
            min_rms=PRIOR_RMS / growth_factors.mean(),
            window_length=window_length,
            default_quantiles=default_quantiles,
            tail_limits=tail_limits,
        )
    return error_quantiles, level_exponent, growth_exponent


def _compute_series_quantiles(
    errors: Floats,
    class_quantiles: Floats,
    class_rms: float,
    min_rms: float,
    window_length: int,
    default_quantiles: Floats,
    tail_limits: Floats,
) -> Floats:
    """Return series × quantiles: ``class_quantiles``, scaled toward each series' ``errors`` (series × folds × horizon).

    An RMS error counts as at least ``min_rms``, since a few folds can have small errors by chance.
    """
    class_rms = max(class_rms, min_rms)
    mean_squares = compute_observed_mean(errors.reshape(len(errors), -1) ** 2, default=class_rms**2)
    series_rms = np.maximum(np.sqrt(mean_squares), min_rms)[:, None]
    sample_sizes = _compute_effective_sample_sizes(errors, window_length).sum(axis=1, keepdims=True)
    factors = (series_rms / class_rms) ** (sample_sizes / (sample_sizes + SERIES_SHRINKAGE_SAMPLE_SIZE))
    # The factors redistribute width within the size class, whose quantiles are already calibrated.
    factors /= factors.mean()
    # From MAX_POOLED_ERROR_RATIO to twice that ratio, the weight of the size class falls to 0.
    own_weights = np.clip(factors * class_rms / series_rms / MAX_POOLED_ERROR_RATIO - 1, 0, 1)
    limits = tail_limits * np.maximum(series_rms, factors * class_rms)
    return (1 - own_weights) * (factors * class_quantiles).clip(
        -limits, limits
    ) + own_weights * series_rms * default_quantiles


def _estimate_level_exponent(errors: Floats, fold_scales: Sequence[ErrorScales], window_length: int) -> float:
    """Return the posterior mean over LEVEL_EXPONENTS, for Laplace ``errors`` with a free scale per series and fold."""
    is_observed = ~np.isnan(errors)
    magnitudes = np.where(is_observed, np.abs(errors), 0)
    log_levels = np.log(np.stack([scales.relative_levels for scales in fold_scales], axis=1))
    mean_log_levels = compute_observed_mean(np.where(is_observed, log_levels, np.nan), default=0)
    log_levels -= mean_log_levels[..., None]
    sample_sizes = _compute_effective_sample_sizes(errors, window_length)
    exponents = np.array(LEVEL_EXPONENTS)
    log_posterior = -0.5 * ((exponents - PRIOR_LEVEL_EXPONENT) / PRIOR_LEVEL_EXPONENT_DEVIATION) ** 2
    for index, exponent in enumerate(LEVEL_EXPONENTS):
        error_sums = (magnitudes * np.exp(-exponent * log_levels)).sum(axis=2)
        log_posterior[index] -= (sample_sizes * np.log(np.where(error_sums > 0, error_sums, 1))).sum()
    return float(np.average(exponents, weights=np.exp(log_posterior - log_posterior.max())))


def _assign_size_classes(mean_levels: Floats) -> Ints:
    """Return the class of each series. The classes are equal in number of series and ordered by ``mean_levels``."""
    series_count = len(mean_levels)
    class_count = int(np.clip(series_count // MIN_SERIES_PER_CLASS, 1, MAX_SIZE_CLASSES))
    ranks = np.argsort(np.argsort(mean_levels, kind="stable"))
    return ranks * class_count // series_count


def _compute_effective_sample_sizes(errors: Floats, window_length: int) -> Floats:
    """Return √⌈n / ``window_length``⌉, where n is the number of errors of one series in one fold.

    Those n errors are correlated, and so count as fewer independent ones.
    """
    observed_counts = np.count_nonzero(~np.isnan(errors), axis=-1)
    return np.sqrt(np.ceil(observed_counts / window_length))


def _estimate_growth_exponent(errors: Floats, window_length: int) -> float:
    """Return the slope of log error on log lead time, shrunk toward DEFAULT_GROWTH_EXPONENT."""
    step_count = errors.shape[2]
    mean_log_errors = compute_observed_mean(np.log(np.abs(errors) + 0.2).reshape(-1, step_count), axis=0)
    observed_steps = np.flatnonzero(~np.isnan(mean_log_errors))
    if len(observed_steps) < 3:
        return DEFAULT_GROWTH_EXPONENT
    sample_size = _compute_effective_sample_sizes(errors, window_length).sum()
    empirical_weight = sample_size / (sample_size + SHRINKAGE_SAMPLE_SIZE)
    log_lead_times = np.log(_compute_lead_times(step_count, window_length)[observed_steps])
    slope = np.polyfit(log_lead_times, mean_log_errors[observed_steps], 1)[0]
    exponent = empirical_weight * slope + (1 - empirical_weight) * DEFAULT_GROWTH_EXPONENT
    return float(np.clip(exponent, MIN_GROWTH_EXPONENT, MAX_GROWTH_EXPONENT))


def _compute_t_quantiles(rms: float, sample_size: float, probabilities: list[float]) -> Floats:
    """Return ``rms`` × the quantiles of Student's t with max(``sample_size``, 2) degrees of freedom."""
    from scipy.special import stdtrit

    return rms * stdtrit(max(sample_size, 2), probabilities)


def _compute_fold_biases(errors: Floats) -> Floats:
    """Return the bias that all series share in each fold: the median of the mean error, the median error and 0.

    Skewed sales separate the mean error from the median, so only the bias that both show is counted.
    """
    errors_by_fold = errors.transpose(1, 0, 2).reshape(errors.shape[1], -1)
    means = compute_observed_mean(errors_by_fold, default=0)
    medians = np.nan_to_num(compute_observed_median(errors_by_fold))
    return np.median([means, medians, 0 * means], axis=0)


def _compute_clipped_rms(errors: Floats) -> float:
    """The ``errors`` are clipped, so that one outlier does not determine the width of every interval."""
    magnitudes = np.abs(errors[~np.isnan(errors)])
    if not len(magnitudes):
        return PRIOR_RMS
    return float(np.sqrt(np.mean(np.minimum(magnitudes, np.quantile(magnitudes, 0.97)) ** 2)))


def _estimate_error_quantiles(
    errors: Floats, sample_size: float, probabilities: list[float], default: Floats
) -> Floats:
    """Return the quantiles of ``errors``, shrunk toward Student's t, or ``default`` if none is observed."""
    observed_errors = errors[~np.isnan(errors)]
    if not len(observed_errors):
        return default
    empirical_weight = sample_size / (sample_size + SHRINKAGE_SAMPLE_SIZE)
    rms = _compute_clipped_rms(observed_errors)
    # The prior prevents a narrow interval when one or two folds have small errors by chance.
    sum_of_squares = sample_size * rms**2 + PRIOR_SAMPLE_SIZE * PRIOR_RMS**2
    rms = np.sqrt(sum_of_squares / (sample_size + PRIOR_SAMPLE_SIZE))
    empirical_quantiles = np.quantile(observed_errors, probabilities)
    t_quantiles = _compute_t_quantiles(float(rms), sample_size, probabilities)
    return empirical_weight * empirical_quantiles + (1 - empirical_weight) * t_quantiles
