"""The calendars on which a peak or a closure can recur: holidays, month ends and positions in the year.

They are candidates. Each series' own history decides which of them apply, so no country has to be given.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import holidays
import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints
from core.timeseries.calendar import Period
from core.timeseries.dates import DAY, MONTH, Dates
from core.timeseries.panel import Panel

# For each holiday: the days before and after it in which it may affect sales.
HOLIDAY_WINDOW_DAYS = {
    "Easter": (21, 7),
    "Christmas": (21, 7),
    "Thanksgiving": (7, 7),
    "Eid al-Fitr": (30, 7),
    "Eid al-Adha": (7, 7),
    "Chinese New Year": (21, 14),
    "Deepavali": (21, 7),
}
HOLIDAYS_THAT_CHANGE_MONTH = ("Easter", "Eid al-Fitr", "Eid al-Adha", "Chinese New Year", "Deepavali")
MONTHLY_LEAD_DAYS = (0, 14)
# The start and the exclusive stop of each candidate window, in days from the holiday.
SHARED_WINDOW_DAYS = ((-30, 0), (-14, 0), (-7, 0), (-4, 0), (0, 3), (0, 7))
RAMADAN = ("Eid al-Fitr", (-30, 0))
MONTH_END_BUSINESS_DAYS = 3
MONTH_TURN_NAMES = ("month end", "month start")


@dataclass(frozen=True, eq=False)
class RecurrenceCalendar:
    """Assigns periods to categories, such as "two days before Easter". The periods of a category are alike."""

    name: str
    is_holiday: bool
    # The category of each history and future period, or -1 for none.
    codes: Ints

    def sum_by_category(self, values: Floats) -> Floats:
        """Sum ``values``, which is series × the first periods and has no NaN, into series × categories."""
        codes = self.codes[: values.shape[1]]
        columns = np.flatnonzero(codes >= 0)
        indicators = codes[columns, None] == np.arange(self.codes.max() + 1)
        return values[:, columns].astype(np.float32) @ indicators.astype(np.float32)

    def expand_categories(self, values: Floats) -> Floats:
        """Convert series × categories to series × all periods, with zero in the periods that have no category."""
        return np.pad(values, ((0, 0), (0, 1)))[:, self.codes]


def build_recurrence_calendars(panel: Panel) -> list[RecurrenceCalendar]:
    """Return the candidates for a daily, weekly or monthly panel, the most specific first. Others have none."""
    if panel.period is Period.MONTH:
        return list(_iter_monthly_holiday_calendars(panel))
    if panel.period not in (Period.DAY, Period.WEEK):
        return []
    dates = pd.DatetimeIndex(panel.dates)
    calendars = []
    if panel.events:
        calendars.append(RecurrenceCalendar("events", True, _encode_events(panel)))
    if panel.period is Period.DAY:
        calendars.append(RecurrenceCalendar("month end", False, _encode_month_ends(panel.dates)))
        calendars.append(RecurrenceCalendar("day of month", False, dates.day.to_numpy()))
    else:
        # The week that holds a month's last day, and the one that holds its first.
        for name, shift in zip(MONTH_TURN_NAMES, (0 * DAY, DAY), strict=True):
            months = (panel.period_edges - shift).astype("datetime64[M]")
            calendars.append(RecurrenceCalendar(name, False, np.where(months[1:] > months[:-1], 0, -1)))
    for name, holiday_dates in _get_holiday_dates(dates.year[0] - 1, dates.year[-1] + 1).items():
        codes = _encode_holiday_offsets(panel, holiday_dates, *HOLIDAY_WINDOW_DAYS[name])
        calendars.append(RecurrenceCalendar(name, True, codes))
    if panel.period is Period.DAY:
        calendars.append(RecurrenceCalendar("date", False, (31 * dates.month + dates.day - 32).to_numpy()))
    else:
        calendars.append(RecurrenceCalendar("week of year", False, dates.isocalendar().week.to_numpy(int)))
    return [calendar for calendar in calendars if calendar.codes.max() >= 0]


def _iter_monthly_holiday_calendars(panel: Panel) -> Iterator[RecurrenceCalendar]:
    """Yield the month of each holiday that moves between months, and the month of the purchases before it."""
    first_year, last_year = pd.DatetimeIndex(panel.dates[[0, -1]]).year
    dates_by_name = _get_holiday_dates(first_year - 1, last_year + 1)
    for name in HOLIDAYS_THAT_CHANGE_MONTH:
        for lead_days in MONTHLY_LEAD_DAYS:
            period_numbers = panel.calendar.compute_period_numbers(dates_by_name[name] - lead_days * DAY)
            is_holiday_month = np.isin(panel.period_numbers, period_numbers)
            if is_holiday_month.any():
                yield RecurrenceCalendar(name, True, np.where(is_holiday_month, 0, -1))


def build_holiday_window_shares(panel: Panel) -> Floats:
    """Return candidates × all periods: the share of each period's days that lie in a window at a moving holiday."""
    edges = panel.period_edges.astype("datetime64[D]")
    first_year, last_year = pd.DatetimeIndex(panel.dates[[0, -1]]).year
    dates_by_name = _get_holiday_dates(first_year - 1, last_year + 1)
    # A few years have so few months that one of many windows would fit by chance.
    windows = (
        product(HOLIDAYS_THAT_CHANGE_MONTH, SHARED_WINDOW_DAYS) if panel.period is Period.WEEK else [RAMADAN]
    )
    shares = []
    for name, (start, stop) in windows:
        days = np.sort((dates_by_name[name][:, None] + np.arange(start, stop) * DAY).ravel())
        shares.append(np.diff(np.searchsorted(days, edges)) / (np.diff(edges) / DAY))
    return np.array(shares)


def _encode_events(panel: Panel) -> Ints:
    names = sorted({event.name for event in panel.events})
    codes = np.full(len(panel.period_numbers), -1)
    for event in panel.events:
        codes[panel.build_event_mask(event)] = names.index(event.name)
    return codes


def _encode_month_ends(dates: Dates) -> Ints:
    """Return 0 for a month's last business day, 1 for the one before, and so on."""
    days = dates.astype("datetime64[D]")
    next_months = (dates.astype("datetime64[M]") + MONTH).astype("datetime64[D]")
    remaining_days = np.busday_count(days, next_months) - 1
    return np.where(np.is_busday(days) & (remaining_days < MONTH_END_BUSINESS_DAYS), remaining_days, -1)


def _encode_holiday_offsets(panel: Panel, holiday_dates: Dates, days_before: int, days_after: int) -> Ints:
    period_days = int(panel.period.duration_days)
    holiday_numbers = panel.calendar.compute_period_numbers(holiday_dates)
    codes = np.full(len(panel.period_numbers), -1)
    for code, offset in enumerate(range(-(days_before // period_days), days_after // period_days + 1)):
        codes[np.isin(panel.period_numbers, holiday_numbers + offset)] = code
    return codes


@cache
def _get_holiday_dates(first_year: int, last_year: int) -> dict[str, Dates]:
    """Return the first day of each holiday in HOLIDAY_WINDOW_DAYS, in each year."""
    years = range(first_year, last_year + 1)
    # Singapore's public holidays include the main Christian, Islamic, Chinese and Hindu ones.
    calendar = holidays.country_holidays("SG", years=years, observed=False, language="en_US")

    def find_first_days(name: str) -> Dates:
        days = np.array(sorted(calendar.get_named(name)), "datetime64[D]")
        return days[~np.isin(days - DAY, days)]

    novembers = np.array([f"{year}-11-01" for year in years], "datetime64[D]")
    dates_by_name = {
        "Easter": find_first_days("Good Friday") + 2 * DAY,
        "Thanksgiving": np.busday_offset(novembers, 3, "forward", "Thu"),
    }
    return {
        name: dates_by_name[name] if name in dates_by_name else find_first_days(name)
        for name in HOLIDAY_WINDOW_DAYS
    }
