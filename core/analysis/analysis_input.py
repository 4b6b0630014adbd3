"""The data and options from which the Explore page's figures are computed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from core.common.arrays import Floats, Ints
from core.timeseries.hierarchy import Level
from core.timeseries.history_query import HistoryQuery
from core.timeseries.panel import Panel


@dataclass(frozen=True, eq=False)
class AnalysisInput:
    """``panel`` contains only the selected series, and ``unit`` is the axis label for their values."""

    panel: Panel
    unit: str
    # The column whose groups are compared.
    group_column: str | None = None
    # The numeric covariate that is plotted against sales.
    covariate_name: str | None = None
    # Backtest actuals minus forecasts, summed over the selected series.
    residuals: Floats | None = None

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        """The label dates of the history periods."""
        return pd.DatetimeIndex(self.panel.dates[: self.panel.history_length])

    @cached_property
    def level(self) -> Level:
        """The grouping by ``group_column`` or, if that is unset or constant, by the coarsest column that varies."""
        labels = self.panel.labels
        cardinalities = labels.nunique()
        varying_columns = cardinalities[cardinalities > 1].sort_values(kind="stable").index
        if self.group_column and self.group_column in varying_columns:
            return Level.build_from_labels(labels, (self.group_column,))
        return Level.build_from_labels(labels, tuple(varying_columns[:1]))

    @cached_property
    def _group_sales(self) -> Floats:
        return HistoryQuery.build_from_level(self.panel, self.level).sum_by_group(slice(None))

    @cached_property
    def group_order(self) -> Ints:
        """The group indices of ``level``, in descending order of total sales."""
        return np.argsort(-np.nansum(self._group_sales, axis=1), kind="stable")

    @cached_property
    def group_totals(self) -> pd.DataFrame:
        """Sales as groups × periods, in ``group_order``."""
        names = self.level.format_group_names(self.panel.labels)
        return pd.DataFrame(self._group_sales, index=names).iloc[self.group_order]
