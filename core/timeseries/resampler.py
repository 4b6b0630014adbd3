"""Sums values to other periods, such as months or quarters."""

from dataclasses import dataclass

import numpy as np

from core.common.arrays import Bools, Floats, Ints, sum_across_series
from core.timeseries.calendar import Calendar, Period
from core.timeseries.dates import SECOND, Dates


@dataclass(frozen=True, eq=False)
class PeriodResampler:
    """Sums consecutive input periods to output periods. A week that overlaps two months is split by day."""

    # The start date of each output period.
    dates: Dates
    # The start of each output period and the end of the last, as fractional input period indices.
    edges: Floats
    # Whether the input periods cover the whole of each output period.
    is_complete: Bools

    @classmethod
    def build_from_calendar(cls, calendar: Calendar, period_numbers: Ints, period: Period) -> PeriodResampler:
        """Resample the consecutive ``period_numbers`` of ``calendar`` to the default calendar of ``period``."""
        output_calendar = Calendar.create_default(period)
        input_edges = calendar.compute_start_dates(np.append(period_numbers, period_numbers[-1] + 1))
        first_number, last_number = output_calendar.compute_period_numbers(
            np.array([input_edges[0], input_edges[-1] - SECOND])
        )
        output_edges = output_calendar.compute_start_dates(np.arange(first_number, last_number + 2))
        return cls.build_from_boundaries(input_edges, output_edges)

    @classmethod
    def build_from_boundaries(cls, input_edges: Dates, output_edges: Dates) -> PeriodResampler:
        """Both arguments hold the start date of each period, followed by the end of the last one."""
        edges = np.interp(output_edges.astype(float), input_edges.astype(float), np.arange(len(input_edges)))
        is_complete = (output_edges[:-1] >= input_edges[0]) & (output_edges[1:] <= input_edges[-1])
        return cls(output_edges[:-1], edges, is_complete)

    def resample_values(self, values: Floats) -> Floats:
        """Return rows × output periods. A sum is NaN if all of its input ``values`` are NaN."""
        if self.edges[0] % 1 == 0 and (np.diff(self.edges) == 1).all():
            # Each output period is one input period.
            return values[:, int(self.edges[0]) : int(self.edges[-1])].astype(float)
        if np.array_equal(self.edges, [0, values.shape[1]]):
            # A single sum needs no float64 copy of ``values``.
            return sum_across_series(values.T)[:, None]
        is_observed = self._sum_between_edges(np.where(np.isnan(values), 0.0, 1)) > 0
        return np.where(is_observed, self._sum_between_edges(np.nan_to_num(values)), np.nan)

    def _sum_between_edges(self, values: Floats) -> Floats:
        values = np.pad(values.astype(float), ((0, 0), (0, 1)))
        edge_indices = self.edges.astype(int)
        edge_fractions = self.edges - edge_indices
        # Differences of running sums would lose the cents of a small period after a large total.
        sums = np.add.reduceat(values, edge_indices, axis=1)[:, :-1] * (np.diff(edge_indices) > 0)
        return sums + np.diff(values[:, edge_indices] * edge_fractions)
