"""Finds the periods and keys at which aggregated order lines are dense enough to forecast."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Ints, divide_safely
from core.common.group_codes import combine_codes, is_constant_within_groups
from core.ingestion.inference.columns import is_order_id_column
from core.ingestion.reshaping.sales import SalesTable
from core.ingestion.reshaping.sections import SECTION_COLUMN_NAME
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS
from core.timeseries.calendar import Calendar, Period, infer_period

CANDIDATE_PERIODS = (Period.DAY, Period.WEEK, Period.MONTH)
# A series is dense if it has rows in this fraction of the periods that have any order.
MIN_SERIES_DENSITY = 0.6
# A grouping is dense if its dense series hold this fraction of the rows, and few series are sparse.
MIN_DENSE_ROW_FRACTION = 0.8
MAX_SPARSE_SERIES = 100
# With fewer orders per period, even the total is mostly noise.
MIN_ORDERS_PER_PERIOD = 20
MIN_HISTORY_PERIODS = 24
MAX_SERIES_COUNT = 5000
# The mean number of rows per series and period that a grouping needs to be selected automatically.
MIN_ROWS_PER_CELL = 2


@dataclass(frozen=True)
class Grouping:
    """An aggregation of order lines by the columns ``by`` and by ``period``; ``series`` is its series count."""

    by: tuple[str, ...]
    period: Period
    series: int


class OrderLineAnalyzer:
    """Measures the density of order lines under candidate keys and periods."""

    def __init__(self, sales: SalesTable) -> None:
        self._sales = sales
        source_period = infer_period(sales.observed_dates)
        periods = [
            period for period in CANDIDATE_PERIODS if period.duration_days >= source_period.duration_days
        ]
        self._periods = periods or [source_period]
        self._distinct_dates = np.zeros(sales.date_group_indices.max() + 1, sales.dates.dtype)
        self._distinct_dates[sales.date_group_indices] = sales.dates
        id_counts = [column.distinct_count for column in sales.extra_columns if is_order_id_column(column)]
        self._order_count = min(id_counts, default=len(sales.table))
        self._period_index_cache: dict[Period, Ints] = {}

    def suggest_groupings(self) -> list[Grouping]:
        """Return the grouping at the finest dense period, if any, for the total and each candidate key."""
        key_sets = [(), *((column.name,) for column in self._find_key_candidates())]
        groupings = []
        for key_names in key_sets:
            if period := self._find_dense_period(key_names):
                series_count = self._sales.table[key_names[0]].distinct_count if key_names else 1
                groupings.append(Grouping(by=key_names, period=period, series=series_count))
        return groupings

    def infer_period(self, key_names: tuple[str, ...]) -> Period:
        """Return the finest period at which ``key_names`` is dense, or else the longest usable period."""
        if dense_period := self._find_dense_period(key_names):
            return dense_period
        return max(self._list_usable_periods(), key=lambda period: period.duration_days)

    def infer_keys(self, period: Period) -> tuple[str, ...]:
        """Return the first candidate key that is dense at ``period``, or an empty tuple for the total."""
        rows_per_period = len(self._sales.table) / self._count_periods(period)
        columns = self._find_key_candidates()
        # A thinner grouping is still better than none.
        for min_rows in (MIN_ROWS_PER_CELL, 0):
            for column in columns:
                if rows_per_period >= min_rows * column.distinct_count and self._is_dense(
                    (column.name,), period
                ):
                    return (column.name,)
        return ()

    def _find_key_candidates(self) -> list[Column]:
        """Return the product columns and then the location columns, each from finest to coarsest.

        If no name suggests either, the product is the column that determines a price or a description.
        """
        key_keywords = f"{keywords.PRODUCT_KEYWORDS} {keywords.LOCATION_KEYWORDS}"
        measure_keywords = f"{keywords.PRICE_KEYWORDS} {keywords.VALUE_KEYWORDS} cost tax status"
        extra_columns = [
            column for column in self._sales.extra_columns[:MAX_INFERENCE_COLUMNS] if not column.is_date
        ]
        columns = [
            column
            for column in extra_columns
            if not keywords.contains_keyword(column.name, measure_keywords)
            and 1 < len(column.raw_values) <= 2 * MAX_SERIES_COUNT
            and 1 < column.distinct_count <= MAX_SERIES_COUNT
            and (not column.is_numeric or (column.is_integer and not _is_line_number(column)))
        ]
        key_columns = [
            column
            for column in columns
            if keywords.contains_keyword(column.name, key_keywords) or column.name == SECTION_COLUMN_NAME
        ]
        if not key_columns:
            return [column for column in columns if self._is_product_column(column, extra_columns)][:1]
        return sorted(
            key_columns,
            key=lambda column: (
                keywords.contains_keyword(column.name, keywords.LOCATION_KEYWORDS)
                and not keywords.contains_keyword(column.name, keywords.PRODUCT_KEYWORDS),
                -column.distinct_count,
            ),
        )

    def _is_product_column(self, column: Column, columns: list[Column]) -> bool:
        """Return whether ``column`` is text that fixes a number, or that number per unit, as a product its price."""
        if column.is_numeric or 5 * column.distinct_count > len(column.codes):
            return False
        groups = column.group_indices
        if is_constant_within_groups(groups, self._sales.date_group_indices):
            return False
        return any(
            len(other.raw_values) > 1
            and (
                is_constant_within_groups(other.numbers, groups)
                or is_constant_within_groups(
                    divide_safely(other.numbers, self._sales.values).round(2), groups
                )
            )
            for other in columns
            if other.is_numeric
        )

    def _list_usable_periods(self) -> list[Period]:
        """Return the finest period, and the longer ones that leave at least MIN_HISTORY_PERIODS."""
        return [
            period
            for period in self._periods
            if period is self._periods[0] or self._count_periods(period) >= MIN_HISTORY_PERIODS
        ]

    def _find_dense_period(self, key_names: tuple[str, ...]) -> Period | None:
        usable_periods = self._list_usable_periods()
        for period in usable_periods:
            period_count = self._count_periods(period)
            min_active_fraction = 0.65 if period is Period.DAY else 0.9
            is_regular = self._count_active_periods(period) >= min_active_fraction * period_count
            has_enough_orders = self._order_count >= MIN_ORDERS_PER_PERIOD * period_count
            is_eligible = (is_regular and has_enough_orders) or period is usable_periods[-1]
            if is_eligible and self._is_dense(key_names, period):
                return period
        return None

    def _is_dense(self, key_names: tuple[str, ...], period: Period) -> bool:
        period_indices = self._get_period_indices(period)
        key_codes = (self._sales.table[name].group_indices for name in key_names)
        series_indices = combine_codes(key_codes, len(period_indices))
        period_count = self._count_periods(period)
        filled_counts = np.bincount(pd.unique(series_indices * period_count + period_indices) // period_count)
        dense_mask = filled_counts >= MIN_SERIES_DENSITY * self._count_active_periods(period)
        dense_row_fraction = dense_mask[series_indices].mean()
        return bool(dense_row_fraction >= MIN_DENSE_ROW_FRACTION and (~dense_mask).sum() <= MAX_SPARSE_SERIES)

    def _count_periods(self, period: Period) -> int:
        """Return the number of periods from the earliest row to the latest, inclusive."""
        return int(self._get_period_indices(period).max()) + 1

    def _count_active_periods(self, period: Period) -> int:
        """Return the number of periods that have at least one row."""
        return np.count_nonzero(np.bincount(self._get_period_indices(period)))

    def _get_period_indices(self, period: Period) -> Ints:
        """Return the period index of each row, where 0 is the earliest period. The result is cached."""
        if period not in self._period_index_cache:
            period_numbers = Calendar.create_default(period).compute_period_numbers(self._distinct_dates)
            indices_by_date = period_numbers - period_numbers.min()
            self._period_index_cache[period] = indices_by_date[self._sales.date_group_indices]
        return self._period_index_cache[period]


def _is_line_number(column: Column) -> bool:
    """Return whether ``column`` counts the lines of each order from 1, with orders of different lengths."""
    numbers = column.numbers
    is_first_line = numbers[1:] == 1
    return bool(
        np.mean(is_first_line | (np.diff(numbers) == 1)) > 0.9 and (numbers[:-1][is_first_line] == 1).any()
    )
