"""Estimates the peaks and dips that recur in the residuals of the structural model."""

import numpy as np
import pandas as pd

from core.common.arrays import (
    Floats,
    compute_observed_mean,
    compute_observed_median,
    divide_safely,
)
from core.preprocessing.outliers import MAD_SCALE_FACTOR
from core.preprocessing.recurrence import MONTH_TURN_NAMES, RecurrenceCalendar
from core.timeseries.panel import Panel

MIN_NOISE = 0.01
# A recurring peak has a mean of this many standard errors and of this size on the log scale.
PEAK_Z_THRESHOLD = 5
MIN_PEAK_SIZE = 0.1
# Its occurrences may differ by this fraction of its size, or by this many times the noise.
MAX_PEAK_RELATIVE_SPREAD = 0.35
MAX_PEAK_NOISE_SPREAD = 2
# A month is a peak if it has this size on the log scale in every year, and this fraction of its largest size.
MIN_MONTH_PEAK_SIZE = 0.3
MIN_MONTH_PEAK_RATIO = 0.6
MIN_OBSERVED_MONTH_DAYS = 20


def estimate_peaks(
    panel: Panel, residuals: Floats, calendars: list[RecurrenceCalendar]
) -> tuple[Floats, Floats, Floats]:
    """Return the significant, consistent effects of ``calendars``, their holiday part, and their variances.

    Each is series × all periods. A period is explained by the first calendar that has an effect there.
    """
    observed_mask = ~np.isnan(residuals)
    noise = np.maximum(MAD_SCALE_FACTOR * compute_observed_median(abs(residuals)), MIN_NOISE)[:, None]
    month_peaks, month_variances = _estimate_month_peaks(panel, residuals, noise)
    residuals = residuals - month_peaks[:, : panel.history_length]
    residuals = np.nan_to_num(residuals)
    peaks, holiday_peaks, variances = np.zeros((3, len(residuals), len(calendars[0].codes)))
    for calendar in calendars:
        is_free = peaks == 0
        usable_mask = observed_mask & is_free[:, : residuals.shape[1]]
        counts = calendar.sum_by_category(usable_mask)
        means = divide_safely(calendar.sum_by_category(residuals * usable_mask), counts, 0)
        mean_squares = divide_safely(calendar.sum_by_category(residuals**2 * usable_mask), counts, 0)
        spreads = np.sqrt(np.maximum(mean_squares - means**2, 0))
        is_peak = (
            (counts >= 2)
            & (abs(means) * np.sqrt(counts) > PEAK_Z_THRESHOLD * noise)
            & (abs(means) > MIN_PEAK_SIZE)
            & (spreads < np.maximum(MAX_PEAK_RELATIVE_SPREAD * abs(means), MAX_PEAK_NOISE_SPREAD * noise))
        )
        if is_peak.any():
            effects = calendar.expand_categories(means * is_peak) * is_free
            peaks += effects
            holiday_peaks += effects * calendar.is_holiday
            peak_variances = np.maximum(spreads, noise) ** 2 / np.maximum(counts - 1, 1)
            variances += calendar.expand_categories(peak_variances * is_peak) * is_free
    return peaks + month_peaks, holiday_peaks, variances + month_variances


def estimate_month_end_peaks(panel: Panel, log_values: Floats, calendars: list[RecurrenceCalendar]) -> Floats:
    """Return series × history: the effect of the weeks at the turn of the month, against the other weeks nearby."""
    calendars = [calendar for calendar in calendars if calendar.name in MONTH_TURN_NAMES]
    if not calendars:
        return np.zeros_like(log_values)
    padded_values = np.pad(log_values, ((0, 0), (2, 2)), constant_values=np.nan)
    levels = compute_observed_median(np.lib.stride_tricks.sliding_window_view(padded_values, 5, axis=1))
    return estimate_peaks(panel, log_values - levels, calendars)[0][:, : panel.history_length]


def _estimate_month_peaks(panel: Panel, residuals: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Return the effects of whole months, and their variances, each as series × all periods.

    Noise hides such a peak in any single day or week, and one at the end of the history would look like a step.
    """
    dates = pd.DatetimeIndex(panel.dates) + pd.Timedelta(days=panel.period.duration_days // 2)
    month_indices = (12 * (dates.year - dates.year[0]) + dates.month - 1).to_numpy()
    year_count = month_indices[-1] // 12 + 1
    calendar = RecurrenceCalendar("month", False, month_indices)

    def sum_by_month(values: Floats) -> Floats:
        """Return series × month of the year × year."""
        sums = calendar.sum_by_category(values)
        sums = np.pad(sums, ((0, 0), (0, 12 * year_count - sums.shape[1])))
        return sums.reshape(len(sums), year_count, 12).transpose(0, 2, 1)

    counts = sum_by_month(~np.isnan(residuals))
    counts[counts * panel.period.duration_days < MIN_OBSERVED_MONTH_DAYS] = 0
    yearly_means = divide_safely(sum_by_month(np.nan_to_num(residuals)), counts)
    means = compute_observed_mean(yearly_means, default=0)
    sizes = yearly_means * np.sign(means)[:, :, None]
    min_sizes = np.maximum(MIN_MONTH_PEAK_SIZE, MIN_MONTH_PEAK_RATIO * np.fmax.reduce(sizes, axis=2))
    total_counts = counts.sum(axis=2)
    # A holiday that fills only part of the month leaves a spread, and moves to other days in other years.
    squares = (sum_by_month(np.nan_to_num(residuals) ** 2) * (counts > 0)).sum(axis=2)
    spreads = np.sqrt(np.maximum(divide_safely(squares, total_counts, 0) - means**2, 0))
    is_peak = (
        (spreads < np.maximum(MAX_PEAK_RELATIVE_SPREAD * abs(means), MAX_PEAK_NOISE_SPREAD * noise))
        & ((counts > 0).sum(axis=2) >= 2)
        & (np.fmin.reduce(sizes, axis=2) > min_sizes)
        & (abs(means) * np.sqrt(total_counts) > PEAK_Z_THRESHOLD * noise)
    )
    variances = divide_safely(noise**2, total_counts, 0) + compute_observed_mean(
        (yearly_means - means[:, :, None]) ** 2, default=0
    )
    return (means * is_peak)[:, month_indices % 12], (variances * is_peak)[:, month_indices % 12]
