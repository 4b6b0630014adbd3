"""The range in which each series' own structure puts its expected sales.

The range is narrow only for a series that the structural model explains down to white noise. Whatever the model
lacks shows in its residuals and widens the range, and a noisy or intermittent series has none.
"""

from dataclasses import dataclass, replace

import numpy as np

from core.common.arrays import (
    Floats,
    Ints,
    compute_observed_median,
    count_observed,
    divide_safely,
    iter_row_blocks,
)
from core.common.progress import Progress
from core.features.covariates import EffectType
from core.models.structural.estimation import estimate_structure
from core.preprocessing.recurrence import build_recurrence_calendars
from core.timeseries.calendar import Period
from core.timeseries.panel import Panel

SUPPORTED_PERIODS = (Period.DAY, Period.WEEK, Period.MONTH, Period.FISCAL, Period.QUARTER)
# The range is this many standard errors to either side of the mean.
BOUND_STANDARD_ERRORS = 2
# The largest residual standard deviation, on the log scale, at which a series gets a range.
MAX_NOISE = 0.35
# The same limit for its expected total, whose error averages out over the horizon.
MAX_TOTAL_NOISE = 0.45
# Below this noise the range is narrow already, and the expected total counts for less than half.
MIN_TOTAL_NOISE = 0.08
MAX_HISTORY_YEARS = 5
MAX_ZERO_FRACTION = 0.02
MIN_OBSERVED_PERIODS = 6
MIN_HISTORY_LENGTH = 12
# A month is in the low season if it has never reached this fraction of a year's peak.
MAX_LOW_SEASON_FRACTION = 0.02
MIN_LOW_SEASON_YEARS = 3
# Its forecast is at most this multiple of its record.
LOW_SEASON_LIMIT_FACTOR = 2
BLOCK_CELLS = 50_000


@dataclass(frozen=True, eq=False)
class StructuralBounds:
    """Each array is ``series_indices`` × horizon."""

    series_indices: Ints
    lower: Floats
    upper: Floats
    expected_values: Floats
    # On the log scale.
    effects: dict[EffectType, Floats]
    # These two describe the total of ``expected_values`` over the horizon, and have one column.
    total_standard_errors: Floats
    total_weights: Floats

    def compute_level_factors(self, values: Floats) -> Floats:
        """Return, as one column, the factor that moves the total of each row of ``values`` toward the expected one.

        The share of the gap that is closed grows with its significance. Periods forecast as zero are closures.
        """
        expected_totals = np.where(values > 0, self.expected_values, 0).sum(axis=1, keepdims=True)
        ratios = divide_safely(expected_totals, np.maximum(values, 0).sum(axis=1, keepdims=True), 1)
        gaps = np.log(np.where((ratios > 0) & np.isfinite(ratios), ratios, 1))
        return np.exp(gaps * self.total_weights * gaps**2 / (gaps**2 + self.total_standard_errors**2))


def compute_structural_bounds(panel: Panel, progress: Progress) -> StructuralBounds | None:
    """``panel`` is a preprocessed history. Return None if no series has a range."""
    if panel.period not in SUPPORTED_PERIODS or panel.history_length < MIN_HISTORY_LENGTH:
        return None
    lengths = panel.relative_lengths[panel.history_length :]
    panel = panel.equalize_period_lengths()
    low_season_peaks = _compute_low_season_peaks(panel)
    is_low_season = ~np.isnan(low_season_peaks)
    if is_low_season.any():
        # A few units are mostly noise on the log scale, and would hide the structure of the high season.
        values = np.where(is_low_season[:, : panel.history_length], np.float32(np.nan), panel.values)
        panel = replace(panel, values=values)
    series_indices = _find_eligible_series(panel)
    if not len(series_indices):
        return None
    low_season_limits = LOW_SEASON_LIMIT_FACTOR * low_season_peaks[series_indices, panel.history_length :]
    panel = panel.select_series(series_indices).select_recent_history(
        MAX_HISTORY_YEARS * panel.period.periods_per_year
    )
    calendars = build_recurrence_calendars(panel)
    estimates = []
    for block in iter_row_blocks(panel.series_count, len(panel.period_numbers), BLOCK_CELLS):
        progress.check_cancelled()
        block_panel = panel.select_series(np.arange(block.start, block.stop))
        estimates.append(estimate_structure(block_panel, calendars))
    means = np.vstack([estimate.means for estimate in estimates]) + np.log(lengths)
    standard_errors = np.vstack([estimate.standard_errors for estimate in estimates])
    noise = np.vstack([estimate.noise for estimate in estimates])
    # The extra variance spans the difference between the median and the mean of a log-normal value.
    half_widths = np.where(noise <= MAX_NOISE, BOUND_STANDARD_ERRORS * standard_errors + noise**2 / 2, np.inf)
    effects = {
        effect_type: np.vstack([estimate.effects[effect_type] for estimate in estimates])
        for effect_type in estimates[0].effects
    }
    effects[EffectType.SEASON] += np.log(lengths)
    with np.errstate(over="ignore"):
        lower, upper = np.exp(means - half_widths), np.exp(means + half_widths)
        expected_values = np.exp(means + noise**2 / 2)
    has_limit = ~np.isnan(low_season_limits)
    total_weights = np.vstack([estimate.reliabilities for estimate in estimates])
    total_weights *= np.where(noise <= MAX_TOTAL_NOISE, noise**2 / (noise**2 + MIN_TOTAL_NOISE**2), 0)
    return StructuralBounds(
        series_indices=series_indices,
        lower=np.where(has_limit, 0, lower),
        upper=np.where(has_limit, low_season_limits, upper),
        expected_values=np.where(has_limit, low_season_limits / LOW_SEASON_LIMIT_FACTOR, expected_values),
        effects=effects,
        total_standard_errors=np.vstack([estimate.level_standard_errors for estimate in estimates]),
        total_weights=total_weights,
    )


def _compute_low_season_peaks(panel: Panel) -> Floats:
    """Return series × all periods: the record of each month or quarter that hardly sells, and NaN elsewhere."""
    year_length = panel.period.periods_per_year
    year_count = min(panel.history_length // year_length, MAX_HISTORY_YEARS)
    if panel.period.duration_days <= 7 or year_count < MIN_LOW_SEASON_YEARS:
        return np.broadcast_to(np.nan, (panel.series_count, len(panel.period_numbers)))
    years = panel.values[:, -year_count * year_length :].reshape(panel.series_count, year_count, year_length)
    records = years.max(axis=1)
    # The comparison is with the weakest year's peak, so that a launch or a single order makes no low season.
    yearly_peaks = np.fmax.reduce(years, axis=2).min(axis=1, keepdims=True)
    is_low = (records >= 0) & (records < MAX_LOW_SEASON_FRACTION * yearly_peaks)
    positions = (np.arange(len(panel.period_numbers)) - panel.history_length) % year_length
    return np.where(is_low, records, np.nan)[:, positions]


def _find_eligible_series(panel: Panel) -> Ints:
    """Return the series that nearly always sell, and that have seen every season which the panel can teach."""
    year_length = panel.period.periods_per_year
    values = panel.values[:, -MAX_HISTORY_YEARS * year_length :]
    observed_counts = count_observed(values)
    is_eligible = np.count_nonzero(values <= 0, axis=1) <= MAX_ZERO_FRACTION * observed_counts
    series_indices = np.flatnonzero(is_eligible & (observed_counts >= MIN_OBSERVED_PERIODS))
    is_sale = values[series_indices] > 0
    min_age = (
        2 * year_length if panel.period.duration_days > 7 else 0.9 * min(values.shape[1], 2 * year_length)
    )
    is_established = values.shape[1] - is_sale.argmax(axis=1) >= min_age
    # This cheap estimate of the noise saves fitting series that would get no range.
    log_values = np.log(np.where(is_sale, values[series_indices], np.nan))
    stride = panel.period.season_length if panel.period is Period.DAY else 1
    lags = [lag for lag in (stride, year_length) if lag < values.shape[1]]
    changes = (log_values[:, lag:] - log_values[:, :-lag] for lag in lags)
    spreads = [
        compute_observed_median(abs(change - compute_observed_median(change)[:, None])) for change in changes
    ]
    return series_indices[is_established & (np.fmin.reduce(spreads) <= 2 * MAX_NOISE)]
