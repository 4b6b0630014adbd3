"""Years of 52 or 53 whole weeks, divided into periods such as 4-4-5."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from core.common.arrays import Ints
from core.timeseries.dates import DAY, Dates, compute_weekday

# The weeks in each period of a year. A 53rd week belongs to the last period.
WEEK_COUNT_PATTERNS = ((4, 4, 5) * 4, (4, 5, 4) * 4, (5, 4, 4) * 4, (4,) * 13)
# The common rules come first: the weekday nearest to the 1st, the last one up to it, and the first one from it.
ANCHOR_OFFSET_DAYS = (0, -3, 3, -2, -1, 1, 2, -4, 4, -5, 5, -6, 6)
MIN_INFERENCE_PERIODS = 6


@dataclass(frozen=True)
class FiscalWeeks:
    """Period ``n`` is period ``n % len(week_counts)`` of the fiscal year that starts ``n // len(week_counts)``
    years after 1970, on the ``week_start`` (0 is Monday) nearest to ``anchor_offset_days`` after the 1st of
    ``first_month``.
    """

    week_counts: tuple[int, ...]
    first_month: int
    week_start: int
    anchor_offset_days: int = 0

    def compute_start_dates(self, period_numbers: Ints) -> Dates:
        years, indices = np.divmod(period_numbers, len(self.week_counts))
        first_days = (12 * years + self.first_month - 1).astype("datetime64[M]").astype("datetime64[D]")
        anchors = first_days + self.anchor_offset_days * DAY
        year_starts = anchors + ((self.week_start - compute_weekday(anchors) + 3) % 7 - 3) * DAY
        return (year_starts + 7 * np.cumsum([0, *self.week_counts])[indices] * DAY).astype("datetime64[s]")

    def compute_period_numbers(self, dates: Dates) -> Ints:
        years = dates.astype("datetime64[Y]").astype(np.int64)
        period_count = len(self.week_counts)
        numbers = np.arange(
            (years.min(initial=0) - 2) * period_count, (years.max(initial=0) + 2) * period_count
        )
        return numbers[np.searchsorted(self.compute_start_dates(numbers), dates, "right") - 1]


def infer_fiscal_weeks(dates: Dates) -> tuple[FiscalWeeks, bool] | None:
    """Return the calendar whose periods all start, or all end, on the sorted ``dates``, and whether they end there.

    Return None unless the periods differ in length. Years that start in January, or with the data, are preferred.
    """
    days = np.unique(dates.astype("datetime64[D]"))
    steps = np.diff(days).astype(np.int64)
    if len(days) < MIN_INFERENCE_PERIODS or (steps % 7).any() or steps.min() < 28 or 35 not in steps:
        return None
    weekday = int(compute_weekday(days[0]))
    # Few businesses start a week on Friday or Saturday. A Sunday is an end if it is usually late in its month.
    is_late = np.median((days - days.astype("datetime64[M]")).astype(np.int64)) > 14
    prefers_end = weekday in (4, 5) or bool(is_late and weekday == 6)
    first_month = (days[0].astype("datetime64[s]") + (-20 if prefers_end else 10) * DAY).item().month
    months = dict.fromkeys([first_month, *range(1, 13)])
    for is_end, offset, month, week_counts in product(
        (prefers_end, not prefers_end), ANCHOR_OFFSET_DAYS, months, WEEK_COUNT_PATTERNS
    ):
        calendar = FiscalWeeks(week_counts, month, (weekday + is_end) % 7, offset)
        edges = days + is_end * DAY
        if (calendar.compute_start_dates(calendar.compute_period_numbers(edges)) == edges).all():
            return calendar, is_end
    return None
