"""Prior-year sales as a baseline for this year's, aligned by holiday and by date."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from dateutil.easter import easter

from core.common.arrays import Bools, Floats
from core.features.holidays import build_holiday_mask
from core.features.pooling import apply_gaussian_filter
from core.timeseries.calendar import Period
from core.timeseries.dates import DAY, Dates
from core.timeseries.panel import Panel

SECOND_PRIOR_YEAR_WEIGHT = 0.4
# The number of weeks before and after a holiday's week whose uplift moves with the holiday.
PRE_HOLIDAY_WEEKS = 3
POST_HOLIDAY_WEEKS = 1
MAX_SHIFT_WEEKS = 6
DAYS_IN_52_WEEKS = 364


class HolidayShift(NamedTuple):
    """A holiday in ``period_index`` that next occurs 52 + ``shift_weeks`` weeks later."""

    period_index: int
    shift_weeks: float
    series_mask: Bools


def compute_prior_year_baseline(panel: Panel, values: Floats, align: bool) -> Floats:
    """Return the seasonal baseline (series × all periods) from prior years' ``values``, at last year's level.

    If ``align`` is true, weekly values are aligned by holiday and by date.
    """
    baseline = shift_by_one_year(panel, values, align)
    yearly_change = values - baseline[:, : panel.history_length]
    # Apart from its low-frequency component, the change between the last two years is partly noise.
    sigma = panel.period.periods_per_year / 4
    noise = np.nan_to_num(yearly_change - apply_gaussian_filter(yearly_change, sigma))
    future = np.s_[:, panel.history_length :]
    baseline[future] = shift_by_one_year(panel, values - SECOND_PRIOR_YEAR_WEIGHT * noise, align)[future]
    if align and panel.period is Period.WEEK:
        return _align_by_date(panel, baseline)
    return baseline


def shift_by_one_year(panel: Panel, values: Floats, align: bool) -> Floats:
    """Return each period's prior-year value (series × all periods). Beyond one future year, the values repeat.

    If ``align`` is true and the periods are weeks, the uplift of each holiday moves with its date.
    """
    if not align or panel.period is not Period.WEEK:
        return _shift_values(panel, values, [])
    unaligned_error = _compute_absolute_error(panel, _shift_values(panel, values, []))
    accepted_shifts = []
    for shifts in _iter_holiday_shifts(panel):
        # A holiday that has already moved within the history is aligned only if the sales moved with it.
        if _compute_absolute_error(panel, _shift_values(panel, values, shifts)) <= unaligned_error:
            accepted_shifts += shifts
    return _shift_values(panel, values, accepted_shifts)


def _align_by_date(panel: Panel, baseline: Floats) -> Floats:
    """Interpolate a weekly ``baseline`` to the same dates of the prior year, unless that increases its error.

    52 weeks are one or two days shorter than a year, whereas paydays keep their dates. Holiday weeks are left
    unchanged, because they are already aligned.
    """
    dates = pd.DatetimeIndex(panel.dates)
    year_days = (dates - (dates - pd.DateOffset(years=1))).days.to_numpy()
    drift_weeks = (year_days - DAYS_IN_52_WEEKS) / 7
    is_fixed = build_holiday_mask(panel) | _build_retail_peak_mask(panel)
    aligned = baseline.copy()
    aligned[:, 1:] -= (
        drift_weeks[1:] * np.nan_to_num(np.diff(baseline)) * ~(is_fixed[:, 1:] | is_fixed[:, :-1])
    )
    if _compute_absolute_error(panel, aligned) <= _compute_absolute_error(panel, baseline):
        return aligned
    return baseline


def _build_retail_peak_mask(panel: Panel) -> Bools:
    """Return a mask of the periods of Black Friday, Christmas and the PRE_HOLIDAY_WEEKS before Christmas."""
    years = _get_calendar_years(panel)
    black_fridays = [
        np.busday_offset(f"{year}-11", 3, roll="forward", weekmask="Thu") + DAY for year in years
    ]
    christmas_dates = [
        np.datetime64(f"{year}-12-25") - 7 * weeks * DAY
        for year in years
        for weeks in range(PRE_HOLIDAY_WEEKS + 1)
    ]
    peak_period_numbers = panel.calendar.compute_period_numbers(np.array(black_fridays + christmas_dates))
    return np.isin(panel.period_numbers, peak_period_numbers)


def _compute_absolute_error(panel: Panel, baseline: Floats) -> float:
    return float(np.nansum(np.abs(panel.values - baseline[:, : panel.history_length])))


def _get_calendar_years(panel: Panel) -> range:
    """Return the years of ``panel.dates``, and the year after them."""
    first_year, last_year = panel.dates[[0, -1]].astype("datetime64[Y]").astype(int) + 1970
    return range(first_year, last_year + 2)


def _shift_values(panel: Panel, values: Floats, holiday_shifts: list[HolidayShift]) -> Floats:
    """Return ``values`` delayed by one year, with the uplift of each holiday in ``holiday_shifts`` moved."""
    year_length = panel.period.periods_per_year
    period_count = len(panel.period_numbers)
    source = np.pad(values, ((0, 0), (0, period_count - panel.history_length)), constant_values=np.nan)
    shifted = np.full_like(source, np.nan)
    for start in range(0, period_count - year_length, year_length):
        target_periods = slice(start + year_length, min(start + 2 * year_length, period_count))
        shifted[:, target_periods] = source[:, start : target_periods.stop - year_length]
        for shift in holiday_shifts:
            _move_holiday_uplift(
                source, shifted, shift, target_periods=target_periods, year_length=year_length
            )
        # Future periods have no actuals, so their shifted values are the source for the following year.
        future_periods = slice(max(target_periods.start, panel.history_length), target_periods.stop)
        source[:, future_periods] = shifted[:, future_periods]
    return shifted


def _collect_holidays(panel: Panel) -> list[tuple[Dates, Bools]]:
    """Return the dates and series mask of Easter, Christmas, and each event that is not near an earlier entry."""
    years = _get_calendar_years(panel)
    all_series = np.ones(panel.series_count, bool)
    easter_dates = np.array([easter(year) for year in years], "datetime64[D]")
    christmas_dates = np.array([f"{year}-12-25" for year in years], "datetime64[D]")
    holidays = [(easter_dates, all_series), (christmas_dates, all_series)]
    covered_dates = np.concatenate([easter_dates, christmas_dates])
    for event in panel.events:
        # Events such as Good Friday and Boxing Day already move with the adjacent holiday.
        distance_days = np.abs(event.dates[:, None] - covered_dates).astype(int).min(axis=1)
        if (distance_days > 7 * PRE_HOLIDAY_WEEKS).all():
            holidays.append((event.dates, all_series if event.series_mask is None else event.series_mask))
            covered_dates = np.concatenate([covered_dates, event.dates])
    return holidays


def _iter_holiday_shifts(panel: Panel) -> Iterator[list[HolidayShift]]:
    """Yield one list per holiday, with its shifts from each year to the next."""
    for dates, series_mask in _collect_holidays(panel):
        period_indices = panel.calendar.compute_period_numbers(dates) - panel.first_period_number
        day_shifts = np.diff(dates).astype(int) - DAYS_IN_52_WEEKS
        yield [
            HolidayShift(int(period_index), shift_days / 7, series_mask)
            for period_index, shift_days in zip(period_indices, day_shifts, strict=False)
            if 0 < abs(shift_days) <= 7 * MAX_SHIFT_WEEKS
        ]


def _move_holiday_uplift(
    source: Floats, shifted: Floats, shift: HolidayShift, *, target_periods: slice, year_length: int
) -> None:
    """Move a holiday's uplift by ``shift.shift_weeks``, modifying ``shifted[:, target_periods]`` in place.

    The uplift is the excess of ``source`` over a linear interpolation across the holiday's weeks. A fractional
    shift divides it between two adjacent weeks.
    """
    lead_weeks = PRE_HOLIDAY_WEEKS + 1 if abs(shift.shift_weeks) > 1 else PRE_HOLIDAY_WEEKS
    start_week = shift.period_index - lead_weeks
    end_week = shift.period_index + POST_HOLIDAY_WEEKS + 1
    if start_week < 0 or end_week >= source.shape[1]:
        return
    whole_weeks = int(np.floor(shift.shift_weeks))
    week_fraction = shift.shift_weeks % 1
    offset_weights = ((0, -1), (whole_weeks, 1 - week_fraction), (whole_weeks + 1, week_fraction))
    for week in range(start_week + 1, end_week):
        end_weight = (week - start_week) / (end_week - start_week)
        excess = source[:, week] - (1 - end_weight) * source[:, start_week] - end_weight * source[:, end_week]
        uplift = np.nan_to_num(excess) * shift.series_mask
        for offset, weight in offset_weights:
            target_week = week + year_length + offset
            if target_periods.start <= target_week < target_periods.stop:
                shifted[:, target_week] += weight * uplift
