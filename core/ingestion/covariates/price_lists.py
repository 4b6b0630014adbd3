"""Reads a list of price changes, in which each row applies from its date until the item's next row."""

from dataclasses import replace

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import fill_forward
from core.ingestion.assembly.price_list import PriceList
from core.ingestion.covariates.placement import GridPlacement
from core.ingestion.tables.column import Column
from core.timeseries.dates import Dates

# A table with more rows per item and year is a record of each period's price.
MAX_CHANGES_PER_YEAR = 6
_START_KEYWORDS = "from effective since start valid ab gültig"


def _read_price_list(column: Column, dates: Dates, placement: GridPlacement) -> PriceList:
    start_dates, slots = np.unique(dates.astype("datetime64[D]"), return_inverse=True)
    placement = replace(placement, row_slot_indices=slots, period_slot_indices=np.arange(len(start_dates)))
    values = placement.compute_means(column.numbers)
    values[:, :-1] = fill_forward(values[:, :-1])
    return PriceList(column.name, start_dates.astype("datetime64[s]"), values, placement.series_group_indices)


def find_price_lists(
    columns: list[Column], date_column_name: str, dates: Dates, placement: GridPlacement, history_days: float
) -> dict[str, PriceList]:
    """Return the prices and costs among ``columns``, by name, if ``dates`` are the days on which they change."""
    rows_per_item = len(dates) / (placement.row_group_indices.max() + 1)
    is_sparse = rows_per_item <= MAX_CHANGES_PER_YEAR * max(1, history_days / 365)
    is_dated_by_end = pd.DatetimeIndex(np.unique(dates)).is_month_end.all()
    has_start_name = not set(keywords.split_words(date_column_name)).isdisjoint(_START_KEYWORDS.split())
    is_periodic = keywords.contains_keyword(date_column_name, "week month woche monat")
    if is_periodic or not (has_start_name or (is_sparse and not is_dated_by_end)):
        return {}
    return {
        column.name: _read_price_list(column, dates, placement)
        for column in columns
        if column.is_numeric
        and keywords.contains_keyword(column.name, keywords.PRICE_OR_COST_KEYWORDS)
        and not keywords.contains_keyword(column.name, keywords.PROMOTION_KEYWORDS)
    }
