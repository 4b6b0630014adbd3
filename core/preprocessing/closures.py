"""Detects closures: periods in which a series cannot sell, and which carry no information about demand.

A closure is a pattern of periods without sales that is too regular for chance at the series' own sale rate. A
period with no row counts as one without sales, so a closure is found whether or not the file writes its zeros.
"""

from collections.abc import Iterator

import numpy as np

from core.common import keywords
from core.common.arrays import Bools, Floats, Ints, has_sales, iter_row_blocks
from core.preprocessing.recurrence import RecurrenceCalendar, build_recurrence_calendars
from core.timeseries.calendar import Period
from core.timeseries.panel import Covariate, Panel

# A pattern is a closure if its probability at the series' sale rate is below this level.
CLOSURE_SIGNIFICANCE = 1e-5
# An off-season is one test for each series, where the other patterns are many.
OFF_SEASON_SIGNIFICANCE = 3e-4
# Weekly closures are judged on this many of the latest weeks, since opening days change.
WEEKLY_CLOSURE_WEEKS = 52
# Christmas and New Year close the same weekday twice in a row, which is no change of schedule.
MIN_CHANGED_SCHEDULE_WEEKS = 4
# Only a series that sells in this share of its open periods is tested for closures on single dates.
MIN_ANNUAL_CLOSURE_SALE_RATE = 0.9
# A flag value means "closed" if at least this many periods with sales were expected while the flag had that value.
MIN_EXPECTED_SALE_COUNT = 12
# The actual number of those periods with sales must be at most this fraction of the expected number.
MAX_CLOSED_SALES_RATIO = 0.002
MAX_SAMPLED_SERIES = 500
# An off-season in daily or weekly sales lasts this long, in each of at least two years.
MIN_OFF_SEASON_WEEKS = 3
# The daily rate allows for closed weekends.
MIN_IN_SEASON_SALE_RATES = {Period.DAY: 0.6, Period.WEEK: 0.85}
AVAILABILITY_KEYWORDS = "stock instock stockout open closed available availability"


def detect_closures(panel: Panel) -> Bools:
    """Return a mask of closures (series × all periods), which must not be modified."""
    return panel.memoize_result(detect_closures, lambda: _compute_closures(panel))


def _compute_closures(panel: Panel) -> Bools:
    is_closed = np.zeros((1, len(panel.period_numbers)), bool)
    for closure_mask in (*_iter_calendar_closures(panel), *_iter_covariate_closures(panel)):
        if closure_mask.any():
            is_closed = is_closed | closure_mask
    return np.broadcast_to(is_closed, (panel.series_count, is_closed.shape[1]))


def _iter_calendar_closures(panel: Panel) -> Iterator[Bools]:
    """The whole panel is tested as one series first, which settles what single series give little evidence of."""
    is_sale = has_sales(panel.values)
    is_trading = is_sale.any(axis=0, keepdims=True)
    if panel.period in (Period.MONTH, Period.FISCAL, Period.QUARTER):
        yield _detect_off_seasons(panel, is_sale)
    if panel.period in (Period.DAY, Period.WEEK) and panel.history_length > panel.period.periods_per_year:
        yield _detect_closed_weeks_of_year(panel, is_sale)
    if panel.period not in (Period.DAY, Period.HOUR):
        return
    calendars = [
        calendar
        for calendar in build_recurrence_calendars(panel)
        if calendar.is_holiday or calendar.name == "date"
    ]
    panel_closures = _detect_weekly_closures(panel, is_trading)
    for sale_mask in (is_trading, is_sale) if panel.series_count > 1 else (is_trading,):
        weekly_closures = _detect_weekly_closures(panel, sale_mask) | panel_closures
        yield weekly_closures
        yield _detect_annual_closures(sale_mask, weekly_closures, calendars)
    if panel.period is Period.DAY:
        yield _detect_panel_wide_closures(panel, is_sale)


def _detect_weekly_closures(panel: Panel, is_sale: Bools) -> Bools:
    """Return the days or hours of the week on which each row of ``is_sale`` has no sales, as rows × all periods."""
    week_length = 7 if panel.period is Period.DAY else 168
    week_count = min(panel.history_length // week_length, WEEKLY_CLOSURE_WEEKS)
    if week_count < 3:
        return np.zeros((1, len(panel.period_numbers)), bool)
    weeks = is_sale[:, -week_count * week_length :].reshape(len(is_sale), week_count, week_length)
    sale_counts = weeks.sum(axis=1)
    # A week without any sale, as before a launch or in a stock-out, is no evidence about one weekday.
    active_week_counts = weeks.any(axis=2).sum(axis=1, keepdims=True)
    open_period_counts = active_week_counts * (sale_counts > 0).sum(axis=1, keepdims=True)
    sale_rates = sale_counts.sum(axis=1, keepdims=True) / (open_period_counts + 1)
    is_significant = (1 - sale_rates) ** active_week_counts < CLOSURE_SIGNIFICANCE
    if len(is_sale) == 1:
        is_significant |= sale_counts.max() > 0.8 * week_count
    is_closed = (sale_counts == 0) & is_significant
    is_closed |= _count_initial_closed_weeks(weeks[:, ::-1]) > 0
    periods = np.arange(len(panel.period_numbers))
    positions = (periods - panel.history_length) % week_length
    closures = is_closed[:, positions]

    # A weekday that has since opened was closed until its first sale.
    first_period = panel.history_length % week_length
    initial_week_counts = _count_initial_closed_weeks(
        is_sale[:, first_period:].reshape(len(is_sale), -1, week_length)
    )
    rows = np.flatnonzero(initial_week_counts.any(axis=1))
    closed_ends = np.where(
        initial_week_counts[rows], first_period + week_length * initial_week_counts[rows], 0
    )
    closures[rows] |= periods < closed_ends[:, positions]
    return closures


def _count_initial_closed_weeks(weeks: Bools) -> Ints:
    """Return rows × positions: the number of weeks before each position's first sale, or 0 if that is by chance.

    ``weeks`` is rows × weeks × positions. Chance is judged by the other positions' sale rate in those same weeks.
    """
    run_lengths = weeks.argmax(axis=1)
    weekly_sale_counts = np.pad(weeks.sum(axis=2, dtype=np.int32), ((0, 0), (1, 0)))
    sale_counts = np.take_along_axis(weekly_sale_counts.cumsum(axis=1), run_lengths, axis=1)
    active_week_counts = np.take_along_axis((weekly_sale_counts > 0).cumsum(axis=1), run_lengths, axis=1)
    other_position_counts = weeks.any(axis=1).sum(axis=1, keepdims=True) - 1
    sale_rates = sale_counts / (active_week_counts * other_position_counts + 1)
    is_significant = (1 - sale_rates) ** active_week_counts < CLOSURE_SIGNIFICANCE
    return run_lengths * (is_significant & (active_week_counts >= MIN_CHANGED_SCHEDULE_WEEKS))


def _detect_annual_closures(
    is_sale: Bools, weekly_closures: Bools, calendars: list[RecurrenceCalendar]
) -> Bools:
    """Return the dates and holidays that had no sales at any of two or more occurrences, as rows × all periods."""
    row_count, history_length = is_sale.shape
    weekly_closures = np.broadcast_to(weekly_closures, (row_count, weekly_closures.shape[1]))
    is_closed = np.zeros(weekly_closures.shape, bool)
    for block in iter_row_blocks(row_count, history_length):
        is_open = np.logical_or.accumulate(is_sale[block], axis=1) & ~weekly_closures[block, :history_length]
        open_counts = is_open.sum(axis=1, keepdims=True)
        zero_counts = (is_open & ~is_sale[block]).sum(axis=1, keepdims=True)
        rows = np.flatnonzero(
            (zero_counts >= 2) & (zero_counts <= (1 - MIN_ANNUAL_CLOSURE_SALE_RATE) * open_counts)
        )
        for calendar in calendars if len(rows) else ():
            occurrence_counts = calendar.sum_by_category(is_open[rows])
            has_no_sales = (occurrence_counts >= 2) & (calendar.sum_by_category(is_sale[block][rows]) == 0)
            # The zero rate excludes the zeros under test.
            zero_rates = (np.maximum(zero_counts[rows] - occurrence_counts, 0) + 1) / open_counts[rows]
            is_significant = zero_rates**occurrence_counts < CLOSURE_SIGNIFICANCE
            is_closed[block.start + rows] |= calendar.expand_categories(has_no_sales & is_significant)
    return is_closed


def _detect_panel_wide_closures(panel: Panel, is_sale: Bools) -> Bools:
    """Return the days on which no series sold, although many usually do. They need not recur."""
    selling_series_counts = is_sale.sum(axis=0)
    is_closed = (selling_series_counts == 0) & (np.median(selling_series_counts) >= MIN_EXPECTED_SALE_COUNT)
    # Sales that have not resumed may have ended.
    is_closed &= np.logical_or.accumulate(selling_series_counts[::-1] > 0)[::-1]
    return np.pad(is_closed, (0, panel.horizon))[None]


def _detect_off_seasons(panel: Panel, is_sale: Bools) -> Bools:
    """Return the months or quarters in which a series has never sold, if its sales keep to the others.

    With P positions in a year, Y years and n sales in k positions, the probability of such a concentration is at
    most C(P, k) × C(kY, n) / C(PY, n). If those positions are adjacent, the first factor is only P.
    """
    from scipy.special import comb

    year_length = panel.period.periods_per_year
    positions = panel.period_numbers % year_length
    sale_counts = is_sale @ np.eye(year_length)[positions[: panel.history_length]]
    position_counts = np.count_nonzero(sale_counts, axis=1)
    total_counts = sale_counts.sum(axis=1)
    year_counts = np.ceil((panel.history_length - is_sale.argmax(axis=1)) / year_length)
    is_selling = sale_counts > 0
    is_one_season = np.count_nonzero(is_selling & ~np.roll(is_selling, 1, axis=1), axis=1) == 1
    probabilities = (
        np.where(is_one_season, year_length, comb(year_length, position_counts))
        * comb(position_counts * year_counts, total_counts)
        / comb(year_length * year_counts, total_counts)
    )
    return ((sale_counts == 0) & (probabilities < OFF_SEASON_SIGNIFICANCE)[:, None])[:, positions]


def _detect_closed_weeks_of_year(panel: Panel, is_sale: Bools) -> Bools:
    """Return the off-seasons of daily or weekly sales, for series that sell regularly in the rest of the year."""
    from scipy.ndimage import maximum_filter1d, minimum_filter1d

    days = panel.dates.astype("datetime64[D]")
    weeks = np.minimum((days - days.astype("datetime64[Y]")).astype(int) // 7, 51)
    calendar = RecurrenceCalendar("week of year", False, weeks)
    periods_per_week = round(7 / panel.period.duration_days)
    is_closed = np.zeros((panel.series_count, 52), bool)
    for block in iter_row_blocks(*is_sale.shape):
        sale_counts = calendar.sum_by_category(is_sale[block])
        rows = np.flatnonzero((sale_counts == 0).any(axis=1))
        sale_counts = sale_counts[rows]
        period_counts = calendar.sum_by_category(np.logical_or.accumulate(is_sale[block][rows], axis=1))
        has_no_sales = (sale_counts == 0) & (period_counts >= 2 * periods_per_week)
        selling_counts = (period_counts * (sale_counts > 0)).sum(axis=1)
        is_regular = sale_counts.sum(axis=1) >= MIN_IN_SEASON_SALE_RATES[panel.period] * selling_counts
        # An erosion and then a dilation remove the shorter runs.
        run_centres = minimum_filter1d(has_no_sales & is_regular[:, None], MIN_OFF_SEASON_WEEKS, mode="wrap")
        is_closed[block.start + rows] = maximum_filter1d(run_centres, MIN_OFF_SEASON_WEEKS, mode="wrap")
    return is_closed[:, weeks] if is_closed.any() else np.zeros((1, len(weeks)), bool)


def find_flag_values(values: Floats) -> tuple[float, ...]:
    """Return the two distinct ``values`` in ascending order, or nothing unless there are exactly two."""
    minimum, maximum = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    is_binary = minimum < maximum and not ((values > minimum) & (values < maximum)).any()
    return (minimum, maximum) if is_binary else ()


def _can_mark_closures(covariate: Covariate) -> bool:
    """A past covariate may itself be derived from the sales, so it counts only if its name says availability."""
    return covariate.is_known_future or keywords.contains_keyword(covariate.name, AVAILABILITY_KEYWORDS)


def _iter_covariate_closures(panel: Panel) -> Iterator[Bools]:
    """Yield a series × all periods mask for each value of a binary covariate that implies no sales.

    Examples of such covariates are "open" and "in stock". They are tested on a sample of the series.
    """
    sample_indices = np.arange(0, panel.series_count, 1 + panel.series_count // MAX_SAMPLED_SERIES)
    sales = panel.values[sample_indices]
    is_observed = ~np.isnan(sales)
    is_sale = has_sales(sales)
    for covariate in panel.covariates:
        if not _can_mark_closures(covariate):
            continue
        history = covariate.get_values(sample_indices[:, None], np.arange(panel.history_length))
        for flag_value in find_flag_values(history):
            is_flagged = is_observed & (history == flag_value)
            is_unflagged = is_observed & (history != flag_value)
            # The rate is per series, because the zeros of an intermittent series are weak evidence of a closure.
            sale_rates = (is_sale & is_unflagged).sum(axis=1) / np.maximum(is_unflagged.sum(axis=1), 1)
            expected_sale_count = is_flagged.sum(axis=1) @ sale_rates
            if (
                expected_sale_count >= MIN_EXPECTED_SALE_COUNT
                and is_sale[is_flagged].sum() <= MAX_CLOSED_SALES_RATIO * expected_sale_count
            ):
                yield covariate.build_dense_array() == flag_value
