"""Period lengths, and the conversion between dates and period numbers."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from core.common.arrays import Ints
from core.timeseries.dates import DAY, FIRST_MONDAY_OFFSET, MONTH, Dates
from core.timeseries.fiscal_weeks import FiscalWeeks, infer_fiscal_weeks


class Period(StrEnum):
    HOUR = "hour"
    DAY = "day"
    WEEK = "week"
    FORTNIGHT = "fortnight"
    FOUR_WEEKS = "four-weeks"
    MONTH = "month"
    # A twelfth of a year of whole weeks, as in a 4-4-5 calendar.
    FISCAL = "fiscal"
    QUARTER = "quarter"
    YEAR = "year"

    @property
    def datetime_dtype(self) -> str:
        return f"datetime64[{_PERIOD_SPECS[self].unit}]"

    @property
    def unit_count(self) -> int:
        """The length of the period in units of ``datetime_dtype``."""
        return _PERIOD_SPECS[self].unit_count

    @property
    def season_length(self) -> int:
        """The length of the shortest seasonal cycle, in periods."""
        return _PERIOD_SPECS[self].season_length

    @property
    def default_horizon(self) -> int:
        return _PERIOD_SPECS[self].default_horizon

    @property
    def duration_days(self) -> float:
        return _DAYS_PER_UNIT[_PERIOD_SPECS[self].unit] * self.unit_count

    @property
    def periods_per_year(self) -> int:
        """The lag to the same period of the previous year. It is based on 364 days, to preserve the weekday."""
        return round(364 / self.duration_days)

    @property
    def is_week_based(self) -> bool:
        return self in (Period.WEEK, Period.FORTNIGHT, Period.FOUR_WEEKS)

    @property
    def noun(self) -> str:
        return {Period.FOUR_WEEKS: "four-week period", Period.FISCAL: "fiscal period"}.get(self, self.value)


class _PeriodSpec(NamedTuple):
    # A NumPy datetime unit code.
    unit: str
    unit_count: int
    season_length: int
    default_horizon: int


_PERIOD_SPECS = {
    Period.HOUR: _PeriodSpec(unit="h", unit_count=1, season_length=24, default_horizon=48),
    Period.DAY: _PeriodSpec(unit="D", unit_count=1, season_length=7, default_horizon=28),
    Period.WEEK: _PeriodSpec(unit="D", unit_count=7, season_length=52, default_horizon=13),
    Period.FORTNIGHT: _PeriodSpec(unit="D", unit_count=14, season_length=26, default_horizon=13),
    Period.FOUR_WEEKS: _PeriodSpec(unit="D", unit_count=28, season_length=13, default_horizon=13),
    Period.MONTH: _PeriodSpec(unit="M", unit_count=1, season_length=12, default_horizon=12),
    Period.FISCAL: _PeriodSpec(unit="M", unit_count=1, season_length=12, default_horizon=12),
    Period.QUARTER: _PeriodSpec(unit="M", unit_count=3, season_length=4, default_horizon=4),
    Period.YEAR: _PeriodSpec(unit="M", unit_count=12, season_length=1, default_horizon=3),
}
_DAYS_PER_UNIT = {"h": 1 / 24, "D": 1, "M": 365.25 / 12}
# Label dates are clipped to the end of the month, so this offset selects the last day of any month.
_MONTH_END_DAY_OFFSET = 30


@dataclass(frozen=True)
class Calendar:
    """Numbers periods consecutively, and labels each with a date.

    In units of ``period.datetime_dtype``, period ``n`` starts ``n * period.unit_count + start_offset`` after the
    epoch, and its label date is ``label_offset`` after its start. For months and longer periods, the label date is
    a further ``label_day_offset`` days later, clipped to the end of the month.

    With ``fiscal_weeks``, that decides the periods, and a nonzero ``label_offset`` labels each with its last day.
    """

    period: Period
    start_offset: int = 0
    label_offset: int = 0
    label_day_offset: int = 0
    fiscal_weeks: FiscalWeeks | None = None

    @classmethod
    def create_default(cls, period: Period, week_start: int = 0) -> Calendar:
        """Return a calendar that labels each period with its first day. ``week_start`` is 0 for Monday."""
        start_offset = (FIRST_MONDAY_OFFSET + week_start) % 7 if period.is_week_based else 0
        return cls(period, start_offset)

    @classmethod
    def infer_from_dates(
        cls, dates: Dates, period: Period, dated_by_end: bool = False, week_start: int = 0
    ) -> Calendar:
        """Return the calendar whose label dates match the distinct, sorted ``dates``.

        If the spacing of ``dates`` is not ``period``, return the default calendar. For months and longer periods,
        ``dated_by_end`` is ignored and inferred from ``dates``.
        """
        if infer_period(dates) is not period:
            return cls.create_default(period, week_start)
        if inferred := infer_fiscal_weeks(dates):
            return cls(period, label_offset=int(inferred[1]), fiscal_weeks=inferred[0])
        unit_dates = dates.astype(period.datetime_dtype)
        label_phase = _compute_mode(unit_dates.astype(np.int64) % period.unit_count)
        label_day_offset = 0
        if period.datetime_dtype.endswith("[M]"):
            days = dates.astype("datetime64[D]")
            is_month_end = (days + DAY).astype(period.datetime_dtype) != unit_dates
            dated_by_end = bool(is_month_end.mean() > 0.5)
            if dated_by_end:
                label_day_offset = _MONTH_END_DAY_OFFSET
            else:
                label_day_offset = _compute_mode((days - unit_dates).astype(np.int64))
        label_offset = period.unit_count - 1 if dated_by_end else 0
        return cls(
            period,
            start_offset=(label_phase - label_offset) % period.unit_count,
            label_offset=label_offset,
            label_day_offset=label_day_offset,
        )

    def compute_period_numbers(self, dates: Dates) -> Ints:
        """Return the number of the period that contains each of ``dates``."""
        if self.fiscal_weeks:
            return self.fiscal_weeks.compute_period_numbers(dates)
        elapsed_units = dates.astype(self.period.datetime_dtype).astype(np.int64) - self.start_offset
        # In place, because ``dates`` can have one element per source row.
        elapsed_units //= self.period.unit_count
        return elapsed_units

    def compute_start_dates(self, period_numbers: Ints) -> Dates:
        if self.fiscal_weeks:
            return self.fiscal_weeks.compute_start_dates(period_numbers)
        start_units = period_numbers * self.period.unit_count + self.start_offset
        return start_units.astype(self.period.datetime_dtype).astype("datetime64[s]")

    def compute_label_dates(self, period_numbers: Ints) -> Dates:
        if self.fiscal_weeks:
            return self.compute_start_dates(period_numbers + self.label_offset) - self.label_offset * DAY
        label_units = period_numbers * self.period.unit_count + self.start_offset + self.label_offset
        dates = label_units.astype(self.period.datetime_dtype)
        if self.label_day_offset:
            month_ends = (dates + MONTH).astype("datetime64[D]") - DAY
            dates = np.minimum(dates.astype("datetime64[D]") + self.label_day_offset * DAY, month_ends)
        return dates.astype("datetime64[s]")

    def format_iso(self, dates: Dates) -> np.ndarray:
        """Format ``dates`` as ISO 8601, with the time of day only for hourly periods."""
        return np.datetime_as_string(dates, "s" if self.period is Period.HOUR else "D")


def infer_period(dates: Dates) -> Period:
    """Infer the spacing of the distinct, sorted ``dates``, allowing for missing periods."""
    days = np.unique(dates.astype("datetime64[D]"))
    if len(dates) > 3 * len(days) and (dates == dates.astype("datetime64[h]")).all():
        return Period.HOUR
    if len(days) < 2:
        return Period.DAY
    if inferred := infer_fiscal_weeks(days):
        return Period.FISCAL if len(inferred[0].week_counts) == 12 else Period.FOUR_WEEKS

    day_steps = np.diff(days).astype(np.int64)
    months = days.astype("datetime64[M]")
    has_distinct_months = len(np.unique(months)) == len(days)
    if _compute_mode(day_steps) >= 28 and has_distinct_months and (day_steps == 28).mean() < 0.6:
        month_step = np.gcd.reduce(np.diff(months).astype(np.int64))
        if month_step % 12 == 0:
            return Period.YEAR
        return Period.QUARTER if month_step % 3 == 0 else Period.MONTH

    weekdays = days.astype(np.int64) % 7
    if (weekdays == _compute_mode(weekdays)).mean() >= 0.9:
        day_step = int(np.gcd.reduce(day_steps))
        return {14: Period.FORTNIGHT, 28: Period.FOUR_WEEKS}.get(day_step, Period.WEEK)
    # Monthly data can be dated by the last trading day, whose day of the month varies.
    return Period.MONTH if day_steps.min() >= 25 else Period.DAY


def _compute_mode(values: Ints) -> int:
    """Return the most frequent of the non-negative ``values``."""
    return int(np.bincount(values).argmax())
