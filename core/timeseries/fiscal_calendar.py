"""Fiscal years, quarters and months, and consecutive date ranges on a fiscal or ordinary calendar."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from core.common.arrays import Bools
from core.timeseries.calendar import Calendar, Period
from core.timeseries.dates import DAY, MONTH, SECOND, YEAR, Dates, compute_weekday
from core.timeseries.fiscal_weeks import FiscalWeeks

WeekPattern = Literal["4-4-5", "4-5-4", "5-4-4"]
MONTH_NAMES = (
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
)
FISCAL_PERIODS = (Period.MONTH, Period.QUARTER, Period.YEAR)
SUNDAY = 6


@dataclass(frozen=True, eq=False)
class DateRanges:
    """Consecutive date ranges, each of one ``period``."""

    period: Period
    # The start of each range and the end of the last one, and the corresponding dates one year earlier.
    edges: Dates
    prior_year_edges: Dates
    names: list[str]
    # False for a range that is truncated, as it is when the forecast ends inside it.
    is_complete: Bools
    # The label dates of ranges that are named by a date. None for ranges that the fiscal calendar names.
    dates: Dates | None = None

    @property
    def label_dates(self) -> Dates:
        """The date at which each range is charted."""
        return self.edges[:-1] if self.dates is None else self.dates

    def clip_start(self, start: np.datetime64) -> DateRanges:
        """Return these ranges without the time before ``start``, which must lie in the first one."""
        edges = np.maximum(self.edges, start)
        prior_year_edges = self.prior_year_edges + (edges - self.edges)
        is_complete = self.is_complete & (self.edges[:-1] >= start)
        return replace(self, edges=edges, prior_year_edges=prior_year_edges, is_complete=is_complete)

    def select_ranges(self, start: int, stop: int) -> DateRanges:
        return replace(
            self,
            edges=self.edges[start : stop + 1],
            prior_year_edges=self.prior_year_edges[start : stop + 1],
            names=self.names[start:stop],
            is_complete=self.is_complete[start:stop],
            dates=None if self.dates is None else self.dates[start:stop],
        )

    @property
    def titles(self) -> list[str]:
        return [
            name if is_complete else f"{name} (part)"
            for name, is_complete in zip(self.names, self.is_complete.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class FiscalCalendar:
    first_month: int = 1
    # With a pattern, a year begins on the week start that is nearest to the first day of ``first_month``.
    week_pattern: WeekPattern | None = None
    # 0 is Monday. None means the week start of weekly data, or else Sunday with a pattern and Monday without.
    week_start: int | None = None

    def compute_month_starts(self, calendar: Calendar, start: np.datetime64, end: np.datetime64) -> Dates:
        """Return the start of each fiscal month, in whole years from over a year before ``start`` to past ``end``."""
        first_year, last_year = np.array([start, end]).astype("datetime64[Y]")
        calendar_years = np.arange(first_year - 3 * YEAR, last_year + 3 * YEAR, YEAR)
        first_months = calendar_years + (self.first_month - 1) * MONTH
        if calendar.period is Period.FISCAL and calendar.fiscal_weeks:
            fiscal_weeks = calendar.fiscal_weeks
        elif self.week_pattern:
            week_counts = tuple(map(int, self.week_pattern.split("-"))) * 4
            fiscal_weeks = FiscalWeeks(week_counts, self.first_month, self._get_week_start(calendar))
        else:
            return np.arange(first_months[0], first_months[-1] + MONTH, MONTH).astype("datetime64[s]")
        first_number, last_number = 12 * calendar_years[[0, -1]].astype(np.int64)
        return fiscal_weeks.compute_start_dates(np.arange(first_number, last_number + 1))

    def build_date_ranges(
        self, calendar: Calendar, period: Period, start: np.datetime64, end: np.datetime64
    ) -> DateRanges:
        """Return the ranges from the one that contains ``start`` up to ``end``. ``calendar`` is the data's own."""
        if period is calendar.period and period is not Period.MONTH:
            return self._name_fiscal_ranges(build_calendar_ranges(calendar, start, end), calendar)
        if period not in FISCAL_PERIODS:
            period_calendar = Calendar.create_default(period, self._get_week_start(calendar))
            return build_calendar_ranges(period_calendar, start, end)
        period_starts = self.compute_month_starts(calendar, start, end)[:: period.unit_count]
        first_index = np.searchsorted(period_starts, start, "right") - 1
        edge_indices = np.arange(first_index, np.searchsorted(period_starts, end) + 1)
        names = [
            self._format_period_name(period, index % period.periods_per_year, period_starts[index])
            for index in edge_indices[:-1]
        ]
        return _truncate_ranges(
            period,
            edges=period_starts[edge_indices],
            prior_year_edges=period_starts[edge_indices - period.periods_per_year],
            names=names,
            end=end,
        )

    @property
    def description(self) -> str:
        month = MONTH_NAMES[self.first_month - 1]
        if self.week_pattern:
            return f"{self.week_pattern} weeks, from the week that begins nearest to 1 {month}"
        return f"calendar months, from {month}"

    def _name_fiscal_ranges(self, ranges: DateRanges, calendar: Calendar) -> DateRanges:
        """Name the data's own quarters or years as fiscal ones, if they begin on the same days."""
        period, starts = ranges.period, ranges.edges[:-1]
        if period not in FISCAL_PERIODS:
            return ranges
        fiscal_starts = self.compute_month_starts(calendar, starts[0], starts[-1])[:: period.unit_count]
        if not np.isin(starts, fiscal_starts).all():
            return ranges
        indices = np.searchsorted(fiscal_starts, starts) % period.periods_per_year
        return replace(
            ranges,
            names=[self._format_period_name(period, *pair) for pair in zip(indices, starts, strict=True)],
        )

    def _get_week_start(self, calendar: Calendar) -> int:
        if self.week_start is not None:
            return self.week_start
        if calendar.period.is_week_based:
            return int(compute_weekday(calendar.compute_start_dates(np.zeros(1, int)))[0])
        return SUNDAY if self.week_pattern else 0

    def _format_period_name(self, period: Period, index_in_year: int, start: np.datetime64) -> str:
        """A fiscal year is named for the calendar year in which it ends."""
        # With a week pattern, ``start`` can be some days before the calendar month that the period is named for.
        month = (start + 12 * DAY).astype("datetime64[M]")
        if period is Period.MONTH and not self.week_pattern:
            return f"{MONTH_NAMES[month.item().month - 1][:3]} {month.item().year}"
        last_month = month + (11 - index_in_year * period.unit_count) * MONTH
        is_calendar_year = self == FiscalCalendar(week_start=self.week_start)
        prefix = "" if is_calendar_year else "FY"
        year_name = f"{prefix}{last_month.item().year}"
        if period is Period.MONTH:
            return f"{year_name} P{index_in_year + 1:02}"
        if period is Period.QUARTER:
            return f"{year_name} Q{index_in_year + 1}"
        return year_name


def build_calendar_ranges(calendar: Calendar, start: np.datetime64, end: np.datetime64) -> DateRanges:
    """Return the periods of ``calendar`` from the one that contains ``start`` up to ``end``."""
    first_number, last_number = calendar.compute_period_numbers(np.array([start, end - SECOND]))
    period_numbers = np.arange(first_number, last_number + 2)
    edges = calendar.compute_start_dates(period_numbers)
    prior_year_edges = calendar.compute_start_dates(period_numbers - calendar.period.periods_per_year)
    dates = calendar.compute_label_dates(period_numbers[:-1])
    names = [text.replace("T", " ")[:16] for text in calendar.format_iso(dates).tolist()]
    return _truncate_ranges(
        calendar.period, edges=edges, prior_year_edges=prior_year_edges, names=names, end=end, dates=dates
    )


def _truncate_ranges(
    period: Period,
    edges: Dates,
    prior_year_edges: Dates,
    names: list[str],
    end: np.datetime64,
    dates: Dates | None = None,
) -> DateRanges:
    """Truncate the last range at ``end``, and its prior-year range to the same duration. Both arrays are modified."""
    is_complete = edges[1:] <= end
    if not is_complete[-1]:
        prior_year_edges[-1] = min(prior_year_edges[-1], prior_year_edges[-2] + (end - edges[-2]))
        edges[-1] = end
    return DateRanges(
        period,
        edges=edges,
        prior_year_edges=prior_year_edges,
        names=names,
        is_complete=is_complete,
        dates=dates,
    )
