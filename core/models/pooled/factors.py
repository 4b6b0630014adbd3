"""Models sales as a moving level times calendar and covariate factors that are pooled over the hierarchy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats, divide_safely
from core.common.progress import Progress
from core.features.categorical_effects import CategoricalEffect
from core.timeseries.hierarchy import Level

# Decay times of the moving level: slow under low-frequency factors, and fast under the others.
# The minimum in periods applies where it is the longer duration.
SLOW_DECAY_DAYS = 250
FAST_DECAY_DAYS = 20
MIN_SLOW_DECAY_PERIODS = 9
MIN_FAST_DECAY_PERIODS = 4
# The weight of an observation halves with this much age.
HALF_LIFE_DAYS = 1100
FACTOR_BOUNDS = (0.02, 20)
# Where the other factors expect less than this share of the level, a date's sales are compared with the level.
MIN_EVENT_EXPOSURE = 0.2


@dataclass(eq=False)
class Factor:
    categorical_effect: CategoricalEffect
    # Series × the effect's categories.
    multipliers: Floats

    def get_multipliers(self, periods: slice) -> Floats:
        """Return the multiplier that applies in each of ``periods``, as series × periods."""
        codes = self.categorical_effect.get_codes(periods)
        if len(codes) == 1:
            return self.multipliers[:, codes[0]]
        return np.take_along_axis(self.multipliers, codes, axis=1)


def fit_factors(
    values: Floats,
    first_period: int,
    effects: Sequence[CategoricalEffect],
    levels: Sequence[Level],
    period_days: float,
    round_count: int,
    progress: Progress,
) -> list[Factor]:
    """Fit one factor for each of ``effects`` by backfitting.

    Each factor in turn is set to the ratio of actual sales to the sales expected from the moving level and
    the other factors, shrunk according to its noise. ``values`` is series × periods, and starts at the period
    index ``first_period``. ``levels`` are hierarchy levels, from coarse to fine.
    """
    series_count, period_count = values.shape
    periods = slice(first_period, first_period + period_count)
    sales = np.nan_to_num(values)
    age_days = np.arange(period_count)[::-1] * period_days
    recency_weights = (0.5 ** (age_days / HALF_LIFE_DAYS)).astype(np.float32)
    factors = [
        Factor(effect, np.ones((series_count, effect.category_count), np.float32)) for effect in effects
    ]
    # The product of all factors, and 0 where the value is missing.
    exposure = (~np.isnan(values)).astype(np.float32)
    weighted_sales = sales * recency_weights
    actuals_by_factor = {
        factor: _sum_by_category(factor.categorical_effect, weighted_sales, periods) for factor in factors
    }
    fast_factors = [factor for factor in factors if not factor.categorical_effect.is_low_frequency]
    slow_factors = [factor for factor in factors if factor.categorical_effect.is_low_frequency]
    factor_groups = (
        (fast_factors, max(FAST_DECAY_DAYS / period_days, MIN_FAST_DECAY_PERIODS)),
        (slow_factors, max(SLOW_DECAY_DAYS / period_days, MIN_SLOW_DECAY_PERIODS)),
    )

    for round_index in range(round_count):
        for group_factors, decay_periods in factor_groups:
            if not group_factors:
                continue
            weighted_level = _compute_moving_level(sales, exposure, decay_periods) * recency_weights
            for factor in group_factors:
                effect = factor.categorical_effect
                # All fast factors reuse the dispersions that are computed for the first of them.
                if effect.is_low_frequency or factor is group_factors[0]:
                    block_length = _compute_block_length(effect, period_days)
                    dispersions = _compute_dispersions(
                        levels, weighted_sales, weighted_level * exposure, block_length
                    )
                progress.report_fraction(round_index / round_count)
                exposure /= factor.get_multipliers(periods)
                expected = weighted_level * exposure
                if effect.is_heavy_tailed:
                    # Sales on a weekday that is usually closed say nothing about that date on other weekdays.
                    np.copyto(expected, weighted_level, where=(exposure < MIN_EVENT_EXPOSURE) & (sales > 0))
                factor.multipliers = _estimate_multipliers(
                    actuals=actuals_by_factor[factor],
                    expected=_sum_by_category(effect, expected, periods),
                    levels=levels,
                    dispersions=dispersions,
                    is_heavy_tailed=effect.is_heavy_tailed,
                )
                exposure *= factor.get_multipliers(periods)
    return factors


def compute_decayed_sums(values: Floats, decay_periods: float) -> Floats:
    """Return running sums along the last axis, with each value weighted by ``exp(-age / decay_periods)``."""
    from scipy.signal import lfilter

    numerator = np.ones(1, np.float32)
    denominator = np.array([1, -np.exp(-1 / decay_periods)], np.float32)
    # The offset keeps a long run of zeros out of the denormal range, where arithmetic is very slow.
    return lfilter(numerator, denominator, values + 1e-30)


def _compute_two_sided_sums(values: Floats, decay_periods: float) -> Floats:
    """Return the sums around each period, with each value weighted by ``exp(-distance / decay_periods)``."""
    return (
        compute_decayed_sums(values, decay_periods)
        + compute_decayed_sums(values[:, ::-1], decay_periods)[:, ::-1]
        - values
    )


def _compute_moving_level(sales: Floats, exposure: Floats, decay_periods: float) -> Floats:
    """Return the local mean of ``sales`` per unit of ``exposure``, as series × periods."""
    return divide_safely(
        _compute_two_sided_sums(sales, decay_periods), _compute_two_sided_sums(exposure, decay_periods), 0
    )


def _compute_block_length(effect: CategoricalEffect, period_days: float) -> int:
    """Return the number of periods over which errors are summed to measure the noise of ``effect``."""
    if not effect.is_low_frequency:
        return 1
    # Errors are autocorrelated, so the block covers the range that the effect is smoothed over.
    return max(1, round(1.5 * effect.smoothing_bandwidth / period_days))


def _compute_dispersions(
    levels: Sequence[Level], actuals: Floats, expected: Floats, block_length: int
) -> list[Floats]:
    """Return each group's squared error per expected unit, as one groups × 1 array for each of ``levels``.

    Errors are summed over blocks of ``block_length`` periods before they are squared.
    """
    errors = actuals - expected
    expected_totals = expected.sum(axis=1, keepdims=True)
    if block_length > 1:
        errors = np.add.reduceat(errors, np.arange(0, actuals.shape[1], block_length), axis=1)
    dispersions = []
    for level in levels:
        squared_errors = ((level.summing_matrix @ errors) ** 2).sum(axis=1, keepdims=True)
        dispersions.append(divide_safely(squared_errors, level.summing_matrix @ expected_totals, 1) + 1e-9)
    return dispersions


def _sum_by_category(effect: CategoricalEffect, values: Floats, periods: slice) -> Floats:
    """Sum ``values`` (series × ``periods``) into series × categories, smoothed if ``effect`` has a bandwidth."""
    codes = effect.get_codes(periods)
    category_count = effect.category_count
    series_count = len(values)
    if len(codes) == 1:
        sums = values @ np.eye(category_count, dtype=np.float32)[codes[0]]
    else:
        cell_indices = codes + category_count * np.arange(series_count)[:, None]
        sums = np.bincount(
            cell_indices.ravel(), weights=values.ravel(), minlength=series_count * category_count
        )
        sums = sums.reshape(series_count, -1)
    if effect.smoothing_bandwidth:
        sums = sums @ _build_smoothing_kernel(effect)
    return sums.astype(np.float32)


def _build_smoothing_kernel(effect: CategoricalEffect) -> Floats:
    """Return a Gaussian kernel, categories × categories, that wraps around for a low-frequency effect."""
    categories = np.arange(effect.category_count)
    distances = np.abs(categories - categories[:, None])
    if effect.is_low_frequency:
        distances = np.minimum(distances, effect.category_count - distances)
    # The coefficient 0.7 makes the kernel's sum equal to its effective number of independent periods.
    kernel = 0.7 * np.exp(-0.5 * (distances / effect.smoothing_bandwidth) ** 2)
    return kernel.round(3).astype(np.float32)


def _estimate_multipliers(
    actuals: Floats,
    expected: Floats,
    levels: Sequence[Level],
    dispersions: list[Floats],
    is_heavy_tailed: bool,
) -> Floats:
    """Return ``actuals / expected``, series × categories, with hierarchical shrinkage.

    From coarse to fine, each of ``levels`` applies the share ``snr / (1 + snr)`` of its deviation from the
    coarser estimate, where ``snr`` is the signal-to-noise ratio. The signal variance is estimated for each
    category if ``is_heavy_tailed``, and otherwise once for all categories.
    """
    multipliers = np.ones_like(actuals)
    for level, dispersion in zip(levels, dispersions, strict=True):
        group_actuals = level.summing_matrix @ actuals
        group_expected = level.summing_matrix @ (expected * multipliers)
        precision = group_expected / dispersion
        # A group's overall volume belongs to the moving level, so it is normalised out of the factor.
        volume_ratios = divide_safely(
            group_actuals.sum(axis=1, keepdims=True), group_expected.sum(axis=1, keepdims=True), 1
        )
        group_expected = group_expected * volume_ratios
        deviations = divide_safely(group_actuals, group_expected, 1) - 1
        excess_variance = np.where(group_expected > 0, precision * deviations**2 - 1, 0)
        if is_heavy_tailed:
            signal_variance = divide_safely(excess_variance.sum(axis=0) - 1, precision.sum(axis=0), 0)
        else:
            signal_variance = divide_safely(excess_variance.sum(), precision.sum(), 0)
        signal_to_noise = np.maximum(signal_variance, 0) * precision
        multipliers *= (1 + signal_to_noise / (1 + signal_to_noise) * deviations)[level.group_indices]
    return multipliers.clip(*FACTOR_BOUNDS)
