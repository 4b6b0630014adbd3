"""Prices that each apply from their date until the item's next one."""

from dataclasses import dataclass

import numpy as np

from core.common.arrays import Floats, Ints, divide_safely
from core.timeseries.dates import DAY, Dates
from core.timeseries.panel import Covariate


@dataclass(frozen=True, eq=False)
class PriceList:
    name: str
    # Ascending.
    start_dates: Dates
    # Items × ``start_dates``, with an extra last row and column of NaN.
    values: Floats
    # The item of each series, or -1.
    row_indices: Ints

    def get_values(self, series_indices: Ints, dates: Dates) -> Floats:
        return self.values[self.row_indices[series_indices], self._find_columns(dates)]

    def build_covariate(self, period_edges: Dates) -> Covariate:
        """A period in which the price changes gets the mean over its days."""
        edges = np.union1d(period_edges, self.start_dates.clip(period_edges[0], period_edges[-1]))
        columns = self._find_columns(edges[:-1])
        if len(edges) == len(period_edges):
            return Covariate(self.name, self.values, self.row_indices, columns, is_known_future=True)
        values = self.values[:, columns]
        cuts = np.searchsorted(edges, period_edges[:-1])
        weights = np.diff(edges) / DAY * ~np.isnan(values)
        means = divide_safely(
            np.add.reduceat(np.nan_to_num(values) * weights, cuts, axis=1),
            np.add.reduceat(weights, cuts, axis=1),
        )
        means = np.pad(means, ((0, 0), (0, 1)), constant_values=np.nan)
        return Covariate(self.name, means, self.row_indices, np.arange(len(cuts)), is_known_future=True)

    def _find_columns(self, dates: Dates) -> Ints:
        return np.searchsorted(self.start_dates, dates, "right") - 1
