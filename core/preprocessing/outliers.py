"""Detects one-off peaks and dips, temporary shutdowns and an incomplete last period.

All work on the log scale, and only on series that nearly always sell: an intermittent series consists of peaks.
"""

from collections.abc import Iterator

import numpy as np

from core.common import keywords
from core.common.arrays import (
    Bools,
    Floats,
    Ints,
    compute_observed_mean,
    compute_observed_median,
    count_observed,
    divide_safely,
    fill_forward,
    has_whole_values,
    iter_row_blocks,
    sum_across_series,
)
from core.preprocessing.recurrence import RecurrenceCalendar, build_recurrence_calendars
from core.timeseries.panel import Panel

# An anomaly differs from its expected value by this many robust standard deviations, and by this factor.
Z_THRESHOLD = 6
MIN_ANOMALY_RATIO = 2
MAX_UNCONFIRMED_PEAK_RATIO = 6
# A peak that is this many times every other value of its series needs only the lower threshold.
MIN_RECORD_RATIO = 2
RECORD_Z_THRESHOLD = 3.5
# A drop in the last period that nearly all series share needs to be only this large.
MIN_INCOMPLETE_PERIOD_RATIO = 1.3
MIN_SHARED_DROP_FRACTION = 0.8
# Other years or related series explain a deviation if theirs is at least this fraction of it.
MIN_WITNESS_FRACTION = 0.3
# Converts a median absolute deviation to the standard deviation of a normal distribution.
MAD_SCALE_FACTOR = 1.48
MIN_LOG_DEVIATION = 0.03
MIN_OBSERVED_PERIODS = 12
MAX_ZERO_FRACTION = 0.1
MAX_SHUTDOWN_DAYS = 275
MIN_PRICE_CHANGE = 0.05


def detect_outliers(panel: Panel) -> Bools:
    """Return a series × history mask of the isolated peaks and dips that nothing explains.

    There are three witnesses: the series' other years on any candidate calendar, related series in the same
    period, and the covariates and events.
    """
    cell_mask = np.zeros(panel.values.shape, bool)
    series_indices = _find_steady_series(panel.values)
    deviations = np.empty((len(series_indices), panel.history_length), np.float32)
    calendars = build_recurrence_calendars(panel) if len(series_indices) else []
    for block in iter_row_blocks(*deviations.shape) if len(series_indices) else ():
        values = panel.values[series_indices[block]]
        deviations[block], is_outlier = _find_isolated_deviations(panel, values, MIN_ANOMALY_RATIO)
        rows = np.flatnonzero(is_outlier.any(axis=1))
        is_recurring = _is_recurring(panel, deviations[block][rows], calendars)
        cell_mask[series_indices[block][rows]] = is_outlier[rows] & ~is_recurring
    rows, periods = np.nonzero(cell_mask[series_indices])
    if len(rows):
        is_explained = _is_shared_by_peers(panel, series_indices, deviations, rows, periods)
        is_explained |= _is_explained_by_covariates(panel, series_indices[rows], periods)
        cell_mask[series_indices[rows], periods] = ~is_explained
    return cell_mask


def detect_incomplete_period(panel: Panel) -> Bools:
    """Return a mask of the last period, if it has a drop that nearly all series share and that nothing explains."""
    cell_mask = np.zeros(panel.values.shape, bool)
    totals = sum_across_series(panel.values)[None]
    stride = _get_stride(panel)
    if panel.series_count < 3 or panel.history_length <= stride or not len(_find_steady_series(totals)):
        return cell_mask
    deviations, is_outlier = _find_isolated_deviations(panel, totals, MIN_INCOMPLETE_PERIOD_RATIO)
    if not (is_outlier[0, -1] and deviations[0, -1] < 0):
        return cell_mask
    last_values, previous_values = panel.values[:, -1], panel.values[:, -1 - stride]
    is_active = previous_values > 0
    drop_count = np.count_nonzero(~(last_values >= previous_values) & is_active)
    is_shared = drop_count >= MIN_SHARED_DROP_FRACTION * is_active.sum()
    if is_shared and not _is_recurring(panel, deviations, build_recurrence_calendars(panel))[0, -1]:
        cell_mask[:, -1] = ~np.isnan(last_values)
    return cell_mask


def detect_shutdowns(panel: Panel) -> Bools:
    """Return a series × history mask of the runs of low sales that ended, and that other years do not have."""
    cell_mask = np.zeros(panel.values.shape, bool)
    year_length = panel.period.periods_per_year
    if year_length < 12 or panel.period.duration_days < 1 or panel.history_length <= year_length:
        return cell_mask
    series_indices = _find_steady_series(panel.values)
    for block in iter_row_blocks(len(series_indices), panel.history_length) if len(series_indices) else ():
        cell_mask[series_indices[block]] = _detect_block_shutdowns(panel, panel.values[series_indices[block]])
    return cell_mask


def _detect_block_shutdowns(panel: Panel, values: Floats) -> Bools:
    from scipy import ndimage

    log_values = _convert_to_log(values)
    other_years = compute_observed_median(np.stack(list(_iter_other_years(panel, log_values, 3)), axis=-1))
    yearly_changes = log_values - other_years
    noise = _estimate_noise(values, np.diff(yearly_changes) / np.sqrt(2))

    def compute_depths(levels: Floats) -> Floats:
        """A morphological closing fills each dip that is shorter than its window, and leaves steps as they are."""
        filled = np.nan_to_num(fill_forward(fill_forward(levels)[:, ::-1])[:, ::-1])
        filled = ndimage.median_filter(filled, (1, _get_stride(panel)), mode="nearest")
        window = round(MAX_SHUTDOWN_DAYS / panel.period.duration_days) | 1
        padded = np.pad(filled, ((0, 0), (window, window)), "edge")
        return ndimage.grey_closing(padded, (1, window))[:, window:-window] - filled

    def compute_shortfalls(levels: Floats) -> Floats:
        """The median is a second reference, because ordinary sales between two peaks are also a dip."""
        return np.minimum(compute_depths(levels), compute_observed_median(levels)[:, None] - levels)

    shortfalls = compute_shortfalls(yearly_changes)
    is_low = shortfalls > np.maximum(0.2, 3.5 * noise)
    min_shortfalls = np.maximum(np.log(MIN_ANOMALY_RATIO), Z_THRESHOLD * noise)
    is_deep = (shortfalls > min_shortfalls) & (compute_shortfalls(log_values) > np.log(MIN_ANOMALY_RATIO))
    rows = np.flatnonzero(is_deep.any(axis=1))
    deviations = log_values[rows] - compute_observed_median(log_values[rows])[:, None]
    for calendar in build_recurrence_calendars(panel) if len(rows) else ():
        if calendar.is_holiday:
            # A dip that follows a moving holiday, such as Ramadan, is on other dates in other years.
            is_deep[rows] &= _compute_other_means(calendar, deviations)[0] > deviations / 2
    # One deep period alone is an outlier, and is judged by that detector's witnesses.
    is_seed = is_deep & np.pad(is_deep[:, 1:], ((0, 0), (0, 1)))
    run_labels, _ = ndimage.label(is_low, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])
    return np.isin(run_labels, run_labels[is_seed])


def _find_steady_series(values: Floats) -> Ints:
    observed_counts = count_observed(values)
    non_positive_counts = np.count_nonzero(values <= 0, axis=1)
    is_steady = non_positive_counts <= MAX_ZERO_FRACTION * observed_counts
    return np.flatnonzero(is_steady & (observed_counts >= MIN_OBSERVED_PERIODS))


def _get_stride(panel: Panel) -> int:
    """Return the distance between comparable periods: the same weekday or hour, or else the adjacent period."""
    return panel.period.season_length if panel.period.duration_days < 7 else 1


def _convert_to_log(values: Floats) -> Floats:
    """The offset, 2% of the median, keeps a zero finite."""
    return np.log(np.maximum(values, 0) + 0.02 * compute_observed_median(values)[:, None])


def _estimate_noise(values: Floats, residuals: Floats) -> Floats:
    """Return the standard deviation of ``residuals`` as series × 1. For counts it is at least Poisson's."""
    noise = np.fmax(MAD_SCALE_FACTOR * compute_observed_median(np.abs(residuals)), MIN_LOG_DEVIATION)
    return np.maximum(noise, has_whole_values(values) / np.sqrt(compute_observed_median(values)))[:, None]


def _find_isolated_deviations(panel: Panel, values: Floats, min_ratio: float) -> tuple[Floats, Bools]:
    """Return each cell's log deviation from its neighbours, and whether it is both large and isolated.

    The deviation is the smaller of those from the earlier and the later neighbours, so a level shift has none.
    """
    log_values = _convert_to_log(values)
    stride = _get_stride(panel)

    def compare_with_side(sign: int) -> Floats:
        neighbours = [_shift_columns(log_values, sign * stride * distance) for distance in (1, 2, 3)]
        return log_values - compute_observed_median(np.stack(neighbours, axis=-1))

    from_earlier, from_later = compare_with_side(1), compare_with_side(-1)
    deviations = np.maximum(np.fmin(from_earlier, from_later), 0) + np.minimum(
        np.fmax(from_earlier, from_later), 0
    )
    second_highest = np.partition(np.nan_to_num(values), -2, axis=1)[:, -2, None]
    z_thresholds = np.where(values > MIN_RECORD_RATIO * second_highest, RECORD_Z_THRESHOLD, Z_THRESHOLD)
    threshold = np.maximum(z_thresholds * _estimate_noise(values, from_earlier), np.log(min_ratio))
    similar_neighbour_counts = np.zeros(values.shape, np.int8)
    for lag in (-2, -1, 1, 2):
        similar_neighbour_counts += (
            _shift_columns(from_earlier, lag) * np.sign(deviations) > abs(deviations) / 2
        )
    # At the end of the history no later value can show that a run has reverted, so one similar neighbour is enough.
    is_isolated = similar_neighbour_counts < np.where(np.isnan(from_later), 1, 2)
    # The first periods have no earlier level, and may be the start of a launch.
    return deviations, (abs(deviations) > threshold) & is_isolated & ~np.isnan(from_earlier)


def _is_recurring(panel: Panel, deviations: Floats, calendars: list[RecurrenceCalendar]) -> Bools:
    """Return whether each deviation has a like one in an adjacent year, or in its category of a calendar."""
    history_length = panel.history_length
    signs = np.sign(deviations)
    min_sizes = MIN_WITNESS_FRACTION * abs(deviations)
    is_recurring = np.zeros(deviations.shape, bool)
    has_other_year = np.zeros(deviations.shape, bool)
    for other_year in _iter_other_years(panel, deviations, 1):
        has_other_year |= ~np.isnan(other_year)
        # Dates move by a day or two against the weekdays, and so into an adjacent week.
        for lag in (-1, 0, 1) if panel.period.duration_days <= 7 else (0,):
            is_recurring |= signs * _shift_columns(other_year, lag) >= min_sizes
    if panel.period.duration_days >= 7 and history_length > panel.period.periods_per_year:
        # A moderate peak in a week or a month that has been seen only once may be its season.
        is_recurring |= ~has_other_year & (deviations > 0) & (deviations < np.log(MAX_UNCONFIRMED_PEAK_RATIO))
    for calendar in calendars:
        other_means, counts = _compute_other_means(calendar, deviations)
        is_recurring |= signs * other_means >= min_sizes
        if calendar.is_holiday:
            # Near a holiday that has been seen only once, a peak is more likely seasonal than not.
            is_recurring |= (counts == 1) & ~has_other_year
    return is_recurring


def _compute_other_means(calendar: RecurrenceCalendar, deviations: Floats) -> tuple[Floats, Floats]:
    """Return, for each cell, the mean of the others in its category (0 if there are none), and the category's size."""
    filled = np.nan_to_num(deviations)
    sums, counts = (
        calendar.expand_categories(calendar.sum_by_category(values))[:, : deviations.shape[1]]
        for values in (filled, ~np.isnan(deviations))
    )
    return divide_safely(sums - filled, np.maximum(counts - 1, 0), 0), counts


def _is_shared_by_peers(
    panel: Panel, series_indices: Ints, deviations: Floats, rows: Ints, periods: Ints
) -> Bools:
    """For each cell (``rows``, ``periods``) of ``deviations``, return whether the rest of any group deviates alike."""
    cell_deviations = deviations[rows, periods]
    # A factor of 1.35 in the peers is a shared event, however much larger this series' own peak is.
    min_sizes = MIN_WITNESS_FRACTION * np.minimum(abs(cell_deviations), 1)
    columns, column_indices = np.unique(periods, return_inverse=True)
    clipped = np.nan_to_num(deviations[:, columns]).clip(-1, 1)
    is_observed = (~np.isnan(deviations[:, columns])).astype(np.float32)
    is_shared = np.zeros(len(rows), bool)
    for level in panel.levels:
        matrix = level.summing_matrix[:, series_indices]
        cells = level.group_indices[series_indices[rows]], column_indices
        peer_counts = (matrix @ is_observed)[cells] - 1
        peer_sums = (matrix @ clipped)[cells] - clipped[rows, column_indices]
        is_shared |= (peer_counts >= 2) & (np.sign(cell_deviations) * peer_sums >= min_sizes * peer_counts)
    # A drop that others share in the last period alone is what an incomplete period looks like.
    return is_shared & ~((periods == panel.history_length - 1) & (cell_deviations < 0))


def _is_explained_by_covariates(panel: Panel, series_indices: Ints, periods: Ints) -> Bools:
    """For each cell, return whether an event, a promotion, a flag or a price change is within one period of it."""
    window = np.clip(periods[:, None] + np.arange(-1, 2), 0, len(panel.period_numbers) - 1)
    is_explained = np.zeros(len(periods), bool)
    for event in panel.events:
        applies_to_series = True if event.series_mask is None else event.series_mask[series_indices]
        is_explained |= panel.build_event_mask(event)[window].any(axis=1) & applies_to_series
    for covariate in panel.covariates:
        values = covariate.get_values(series_indices[:, None], window)
        history = covariate.get_values(series_indices[:, None], np.arange(panel.history_length))
        if keywords.contains_keyword(covariate.name, keywords.PRICE_KEYWORDS):
            price_changes = divide_safely(np.fmax.reduce(values, axis=1), np.fmin.reduce(values, axis=1)) - 1
            is_explained |= price_changes > MIN_PRICE_CHANGE
        elif keywords.contains_keyword(covariate.name, keywords.PROMOTION_KEYWORDS) and not covariate.labels:
            is_explained |= (values > 0).any(axis=1)
        else:
            # A flag or a category that has its usual value in most periods, and another one here.
            usual_values = compute_observed_median(history)[:, None]
            is_flag = (
                compute_observed_mean(np.where(np.isnan(history), np.nan, history == usual_values)) > 0.5
            )
            is_explained |= is_flag & (abs(values - usual_values) > 0).any(axis=1)
    return is_explained


def _iter_other_years(panel: Panel, values: Floats, max_year_count: int) -> Iterator[Floats]:
    """Yield ``values`` shifted by each whole number of years up to ``max_year_count``, in both directions."""
    year_length = panel.period.periods_per_year
    for year_count in range(1, max_year_count + 1) if year_length > 1 else ():
        yield _shift_columns(values, year_count * year_length)
        yield _shift_columns(values, -year_count * year_length)


def _shift_columns(values: Floats, lag: int) -> Floats:
    """Return ``values`` delayed by ``lag`` periods, which may be negative, and padded with NaN."""
    shifted = np.full_like(values, np.nan)
    length = max(values.shape[1] - abs(lag), 0)
    shifted[:, max(lag, 0) :][:, :length] = values[:, max(-lag, 0) :][:, :length]
    return shifted
