"""The distribution of demand, and paths that are sampled from it with errors correlated across periods."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from core.common.arrays import (
    Bools,
    Floats,
    Ints,
    compute_observed_mean,
    count_observed,
    divide_safely,
    has_whole_values,
)
from core.postprocessing.counts import MIN_ZERO_SHARE
from core.postprocessing.sample import CalibrationSample
from core.postprocessing.scales import count_recent_periods

PATH_COUNT = 1024
DEMAND_QUANTILES = {"low": 0.1, "median": 0.5, "high": 0.9}
# The 90% quantile of a standard normal distribution.
HIGH_SCORE = 1.2816
MIN_SKEWED_COUNT = 3
# A count distribution is used where nearly all of it lies below this number of units.
MAX_COUNT = 64
# Steadier demand, such as a standing order, is not a count of independent sales.
MIN_COUNT_DISPERSION = 0.5
# A skew is the deviation on the log scale of a shifted log-normal distribution. At 0 it is a normal one.
MAX_SKEW = 1.2
_TABLE_SKEWS = np.linspace(1e-4, MAX_SKEW, 49)
# The coefficients of variation of the gamma distributions.
_TABLE_VARIATIONS = np.geomspace(0.5, 12, 96)


@dataclass(frozen=True, eq=False)
class DemandForecast:
    """The three arrays of floats are series × periods. Time is counted in periods from the start of the first."""

    means: Floats
    deviations: Floats
    skews: Floats
    # True for a series that sells whole units.
    is_whole: Bools
    # Between the errors of any two periods of a series, because they share the error in its level.
    correlation: float = 0.0

    def select_series(self, rows: Ints | slice) -> DemandForecast:
        return DemandForecast(
            self.means[rows], self.deviations[rows], self.skews[rows], self.is_whole[rows], self.correlation
        )

    def sum_until(self, times: Floats, rows: Ints | None = None) -> Floats:
        """Return the mean demand of each of ``rows``, by default every series, from 0 to its item of ``times``."""
        rows = np.arange(len(self.means)) if rows is None else rows
        periods = np.nan_to_num(times).astype(int).clip(0, self.means.shape[1] - 1)
        return self._earlier_sums[rows, periods] + self.means[rows, periods] * (times - periods)

    def find_exhaustion_times(self, quantities: Floats, rows: Ints) -> Floats:
        """Return when the mean demand of each of ``rows`` passes its item of ``quantities``."""
        periods = (np.count_nonzero(self._earlier_sums[rows] <= quantities[:, None], axis=1) - 1).clip(min=0)
        remainders = quantities - self._earlier_sums[rows, periods]
        return periods + divide_safely(remainders, self.means[rows, periods], 0).clip(0, 1)

    @cached_property
    def _earlier_sums(self) -> Floats:
        return self.means.cumsum(axis=1) - self.means

    def sample_paths(self, edges: Floats, path_count: int = PATH_COUNT) -> Floats:
        """Return segments × series × paths for the segments between ``edges``.

        Every call uses the same random numbers, so a series' result does not depend on the other series.
        """
        weights = np.diff(_compute_elapsed_fractions(edges[:, None], self.means.shape[1]), axis=0)
        rho = self.correlation
        means = weights @ self.means.T
        variances = (1 - rho) * (weights @ (self.deviations**2).T) + rho * (weights @ self.deviations.T) ** 2
        lengths = np.diff(edges)
        # A sum of periods is closer to normal than each of them.
        skews = weights @ self.skews.T / (lengths * np.sqrt(np.maximum(lengths, 1)))[:, None]
        level_shares = divide_safely(rho * lengths, 1 - rho + rho * lengths, 0)
        scores = _compute_correlated_scores(lengths, level_shares, path_count)
        paths = np.empty((*means.shape, path_count), np.float32)
        for segment, ranks in enumerate(scores.argsort(axis=1).argsort(axis=1)):
            values = _compute_sorted_values(
                means[segment], variances[segment], skews[segment], self.is_whole, path_count
            )
            values.take(ranks, axis=1, out=paths[segment], mode="clip")
        return paths


def build_demand_forecast(
    sample: CalibrationSample, quantiles: Iterable[Floats], season_length: int
) -> DemandForecast:
    """Take the mean from the forecast of ``sample``, and the spread and skew from its DEMAND_QUANTILES."""
    lows, medians, highs = np.sort(np.array(list(quantiles), float), axis=0)
    means = np.maximum(sample.forecast, 0, dtype=float)
    history = sample.history[:, -count_recent_periods(1, season_length) :]
    is_whole = has_whole_values(history)
    tail_ratios = np.maximum(divide_safely(highs - medians, medians - lows, 1), 1)
    # The quantiles of a few units are too coarse to show a skew.
    tail_ratios[is_whole[:, None] & (means < MIN_SKEWED_COUNT)] = 1
    skews = (np.log(tail_ratios) / HIGH_SCORE).clip(_TABLE_SKEWS[0], MAX_SKEW)
    scales = (highs - lows) / (2 * np.sinh(HIGH_SCORE * skews))
    deviations = scales * np.sqrt(np.exp(skews**2) * np.expm1(skews**2))
    # An intermittent series' variance comes from rare sales, which lie beyond its quantiles.
    is_intermittent = np.count_nonzero(history == 0, axis=1) >= MIN_ZERO_SHARE * count_observed(history)
    recent_means = compute_observed_mean(history)
    dispersions = divide_safely(
        compute_observed_mean((history - recent_means[:, None]) ** 2), recent_means, 0
    )
    min_variances = (is_intermittent * dispersions.clip(min=0))[:, None] * means
    return DemandForecast(means, np.maximum(deviations, np.sqrt(min_variances)), skews, is_whole)


def _compute_elapsed_fractions(times: Floats, period_count: int) -> Floats:
    """Return how much of each period has passed at ``times``. The last period's rate continues after its end."""
    limits = np.append(np.ones(period_count - 1), np.inf)
    return np.clip(times - np.arange(period_count), 0, limits)


def _compute_correlated_scores(lengths: Floats, level_shares: Floats, path_count: int) -> Floats:
    """Return segments × paths of normal scores, whose total comes from the first, most even, Sobol dimension."""
    loadings = np.column_stack([np.sqrt(level_shares), np.diag(np.sqrt(1 - level_shares))])
    total_direction = np.sqrt(lengths) @ loadings
    rotation, _ = np.linalg.qr(np.column_stack([total_direction, np.eye(len(total_direction))]))
    return loadings @ rotation @ _get_normal_scores(len(total_direction), path_count)


def _compute_sorted_values(
    means: Floats, variances: Floats, skews: Floats, is_whole: Bools, path_count: int
) -> Floats:
    """Return series × ``path_count``: each distribution's quantiles at evenly spaced probabilities."""
    dispersions = divide_safely(variances, means, 1)
    is_count = (
        is_whole
        & ((dispersions >= MIN_COUNT_DISPERSION) | (means < 1))
        & (means + 4 * np.sqrt(variances) + 4 * dispersions < MAX_COUNT)
    )
    values = np.empty((len(means), path_count), np.float32)
    values[is_count] = _compute_count_values(means[is_count], dispersions[is_count], path_count)
    means, deviations = means[~is_count], np.sqrt(variances[~is_count])
    variations = divide_safely(deviations, means, 0).clip(max=_TABLE_VARIATIONS[-1])
    table = _get_standard_shapes(path_count)
    rows = (skews[~is_count] / MAX_SKEW * (len(_TABLE_SKEWS) - 1)).round().astype(int)
    # Where a shifted log-normal distribution would often be negative, a gamma one takes its place.
    is_gamma = variations * table[rows, path_count // 20] < -1
    gamma_rows = np.searchsorted(_TABLE_VARIATIONS, variations).clip(max=len(_TABLE_VARIATIONS) - 1)
    shapes = table[np.where(is_gamma, len(_TABLE_SKEWS) + gamma_rows, rows)]
    shapes *= (variations * means).astype(np.float32)[:, None]
    shapes += means.astype(np.float32)[:, None]
    values[~is_count] = np.maximum(shapes, 0, out=shapes)
    return values


def _compute_count_values(means: Floats, dispersions: Floats, path_count: int) -> Floats:
    """The distribution is negative binomial, which at a dispersion of 1 is Poisson."""
    dispersions = np.maximum(dispersions, 1 + 1e-6)[:, None]
    shapes = means[:, None] / (dispersions - 1)
    counts = np.arange(MAX_COUNT - 1)
    ratios = np.hstack([dispersions**-shapes, (shapes + counts) / (counts + 1) * (1 - 1 / dispersions)])
    thresholds = (ratios.cumprod(axis=1).cumsum(axis=1) * path_count).round().astype(int)
    thresholds[:, -1] = path_count
    units = np.tile(np.arange(MAX_COUNT, dtype=np.float32), len(means))
    return np.repeat(units, np.diff(thresholds, prepend=0).ravel()).reshape(-1, path_count)


@cache
def _get_standard_shapes(path_count: int) -> Floats:
    """Return the quantiles, in deviations from the mean, for _TABLE_SKEWS and then for _TABLE_VARIATIONS."""
    from scipy.special import gammaincinv, ndtri

    probabilities = (np.arange(path_count) + 0.5) / path_count
    variations = _TABLE_VARIATIONS[:, None]
    gamma_values = gammaincinv(variations**-2, probabilities)
    gamma_shapes = (gamma_values / gamma_values.mean(axis=1, keepdims=True) - 1) / variations
    skews = _TABLE_SKEWS[:, None]
    log_values = np.exp(skews * ndtri(probabilities))
    log_shapes = (log_values - log_values.mean(axis=1, keepdims=True)) / np.sqrt(
        np.exp(skews**2) * np.expm1(skews**2)
    )
    return np.vstack([log_shapes, gamma_shapes]).astype(np.float32)


@cache
def _get_normal_scores(dimension_count: int, path_count: int) -> Floats:
    """Sobol points cover the space evenly, so few paths are enough."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    return ndtri(qmc.Sobol(dimension_count, rng=0).random(path_count)).T
