"""Sums of the actuals by group and date range, and the one definition of "last year".

``query_plan`` takes its actuals from here. The Explore page calls it directly, because it needs no forecast.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats
from core.timeseries.dates import Dates
from core.timeseries.fiscal_calendar import DateRanges
from core.timeseries.hierarchy import Level
from core.timeseries.panel import Panel
from core.timeseries.resampler import PeriodResampler


@dataclass(frozen=True, eq=False)
class HistoryQuery:
    """Each result is groups × date ranges."""

    panel: Panel
    # Given a slice of the history's periods, returns groups × those periods.
    sum_by_group: Callable[[slice], Floats]

    @classmethod
    def build_from_level(cls, panel: Panel, level: Level | None) -> HistoryQuery:
        """Query the units of each group of ``level``, or of each series if it is None."""

        def sum_by_group(periods: slice) -> Floats:
            if level is None:
                return panel.values[:, periods]
            if level is panel.total_level:
                return panel.period_totals[None, periods]
            return level.sum_by_group(panel.values[:, periods])

        return cls(panel, sum_by_group)

    def sum_actuals(self, edges: Dates) -> Floats:
        """``edges`` holds the start of each range and the end of the last. A range with no actuals is NaN."""
        history_edges = self.panel.period_edges[: self.panel.history_length + 1]
        last_index = self.panel.history_length - 1
        # If no period overlaps ``edges``, the nearest one gives the result its shape.
        start = int(np.clip(np.searchsorted(history_edges, edges[0], "right") - 1, 0, last_index))
        stop = int(np.clip(np.searchsorted(history_edges, edges[-1]), start + 1, last_index + 1))
        resampler = PeriodResampler.build_from_boundaries(history_edges[start : stop + 1], edges)
        return resampler.resample_values(self.sum_by_group(slice(start, stop)))

    def sum_last_year(self, date_ranges: DateRanges) -> Floats:
        """Return the actuals one year before each range, or NaN unless the history covers all of that range."""
        edges = date_ranges.prior_year_edges
        history_start, history_end = self.panel.period_edges[[0, self.panel.history_length]]
        is_covered = (edges[:-1] >= history_start) & (edges[1:] <= history_end)
        return np.where(is_covered, np.nan_to_num(self.sum_actuals(edges)), np.nan)


def build_total_range(panel: Panel, start: int, stop: int) -> DateRanges:
    """Return the periods from index ``start`` up to ``stop`` as a single date range."""
    edge_numbers = panel.first_period_number + np.array([start, stop])
    return DateRanges(
        period=panel.period,
        edges=panel.calendar.compute_start_dates(edge_numbers),
        prior_year_edges=panel.calendar.compute_start_dates(edge_numbers - panel.period.periods_per_year),
        names=["Total"],
        is_complete=np.ones(1, bool),
    )
