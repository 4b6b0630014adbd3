"""Parses the dates and values of a long or wide history table."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, Ints, sum_observed
from core.common.notices import InputError, Notice, format_count, format_list, quote_text
from core.ingestion.config import DATE_FROM_HEADERS, VALUE_FROM_ROW_COUNT
from core.ingestion.reshaping.split_dates import find_time_column
from core.ingestion.reshaping.stacking import has_file_per_series
from core.ingestion.reshaping.total_rows import find_total_rows
from core.ingestion.reshaping.wide_tables import find_period_columns, parse_period_dates
from core.ingestion.tables.column import Column
from core.ingestion.tables.control_totals import ControlTotals
from core.ingestion.tables.table import (
    SKIP_UNREADABLE_FIX,
    SKIP_UNREADABLE_HINT,
    Table,
    build_unreadable_notice,
)
from core.timeseries.dates import SECOND, Dates

MAX_ABSOLUTE_VALUE = 1e15
MAX_DATE_GAP_DAYS = 20 * 365
_MIN_OUTLIER_GAP_DAYS = 730
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class SalesTable:
    """A long table has a date and a value per row. A wide table has a date per column of ``values``."""

    table: Table
    dates: Dates
    values: Floats
    date_and_value_columns: frozenset[str]
    # Empty for a wide table.
    value_name: str = ""

    @property
    def is_wide(self) -> bool:
        return self.values.ndim == 2

    @property
    def extra_columns(self) -> list[Column]:
        return [
            column for name, column in self.table.columns.items() if name not in self.date_and_value_columns
        ]

    @property
    def value_columns(self) -> list[Column]:
        return [
            column
            for name, column in self.table.columns.items()
            if name in self.date_and_value_columns and (self.is_wide or name == self.value_name)
        ]

    @cached_property
    def row_totals(self) -> Floats:
        return np.nansum(self.values.reshape(len(self.values), -1), axis=1, dtype=float)

    @cached_property
    def has_file_per_series(self) -> bool:
        return not self.is_wide and has_file_per_series(self.table, self.dates, self.row_totals)

    @cached_property
    def total(self) -> float:
        return sum_observed(self.values)

    @cached_property
    def observed_dates(self) -> Dates:
        """The sorted, distinct dates that have a value."""
        is_observed = ~np.isnan(self.values)
        date_mask = is_observed.any(axis=0) if self.is_wide else is_observed
        return np.sort(pd.unique(self.dates[date_mask]))

    @cached_property
    def date_group_indices(self) -> Ints:
        """An index per row that is equal for rows of the same date, and 0 throughout a wide table."""
        return np.zeros(len(self.table), int) if self.is_wide else pd.factorize(self.dates)[0]

    def compute_totals(self, row_mask: Bools, date_mask: Bools) -> tuple[int, float]:
        """Return the source row count and the sum of the values in both ``row_mask`` and ``date_mask``.

        ``date_mask`` has an entry for each of ``dates``. In a wide table it does not affect the row count.
        """
        if row_mask.all() and date_mask.all():
            return self.table.source_row_count, self.total
        value_mask = row_mask[:, None] & date_mask if self.is_wide else row_mask & date_mask
        selected_rows = replace(self.table, columns={}).select_rows(row_mask if self.is_wide else value_mask)
        return selected_rows.source_row_count, float(np.nansum(self.values, dtype=float, where=value_mask))

    def select_dates(self, date_mask: Bools) -> SalesTable:
        if not self.is_wide:
            return self.select_rows(date_mask)
        dropped_names = [column.name for column in compress(self.value_columns, ~date_mask)]
        return replace(
            self,
            table=self.table.drop_columns(dropped_names),
            dates=self.dates[date_mask],
            values=self.values[:, date_mask],
        )

    def select_rows(self, row_mask: Bools) -> SalesTable:
        if row_mask.all():
            return self
        dates = self.dates if self.is_wide else self.dates[row_mask]
        return replace(
            self, table=self.table.select_rows(row_mask), dates=dates, values=self.values[row_mask]
        )


def read_sales(
    table: Table,
    date_column_name: str,
    value_column_name: str,
    all_tables: Iterable[Table],
    total_row_policy: str | None = None,
) -> tuple[SalesTable, ControlTotals, list[Notice]]:
    """Parse and validate ``table``, without its heading rows and total rows.

    ``all_tables`` may include a calendar that gives the dates of a wide table's headers.
    """
    if value_column_name == VALUE_FROM_ROW_COUNT:
        table = table.add_ones_column(value_column_name)
    if date_column_name == DATE_FROM_HEADERS:
        sales, control_totals, notices = _read_wide_sales(table, all_tables, total_row_policy)
    else:
        sales, control_totals, notices = _read_long_sales(
            table, date_column_name, value_column_name, total_row_policy
        )
    _validate_sales(sales, value_column_name)
    return sales, control_totals, notices


def _read_wide_sales(
    table: Table, all_tables: Iterable[Table], total_row_policy: str | None
) -> tuple[SalesTable, ControlTotals, list[Notice]]:
    period_names = find_period_columns(table, all_tables)
    if not period_names:
        raise InputError("its column headers are not dates.", table.name)
    # float32 halves the memory, and is used if it represents every value exactly.
    numbers = np.concatenate([table[name].distinct_numbers for name in period_names])
    fits_float32 = np.array_equal(numbers, numbers.clip(-1e30, 1e30).astype(np.float32), equal_nan=True)
    values: Floats = np.empty(
        (len(table), len(period_names)), np.float32 if fits_float32 else float, order="F"
    )
    for column_index, name in enumerate(period_names):
        values[:, column_index] = table[name].numbers

    parsed_names = frozenset(period_names)
    label_columns = [column for name, column in table.columns.items() if name not in parsed_names]
    total_mask = find_total_rows(table, label_columns, values, None, total_row_policy)
    table, notices = table.drop_rows(total_mask, noun="total row", cause="total_row")
    for name in period_names:
        table.validate_numbers(name)
    if total_mask.any():
        values = values[~total_mask]
    control_totals = ControlTotals.build_from_totals(table.source_row_count, sum_observed(values))
    return (
        SalesTable(table, parse_period_dates(table, all_tables), values, parsed_names),
        control_totals,
        notices,
    )


def _read_long_sales(
    table: Table, date_column_name: str, value_column_name: str, total_row_policy: str | None
) -> tuple[SalesTable, ControlTotals, list[Notice]]:
    heading_mask = _find_heading_rows(table, date_column_name, value_column_name)
    notices: list[Notice] = []
    if not heading_mask.all():
        table, notices = table.drop_rows(heading_mask, noun="text row", cause="heading_row")
    values = table[value_column_name].numbers

    parsed_names = frozenset([table[date_column_name].name, table[value_column_name].name])
    label_columns = [column for name, column in table.columns.items() if name not in parsed_names]
    total_mask = find_total_rows(table, label_columns, values, table[date_column_name], total_row_policy)
    table, total_row_notices = table.drop_rows(total_mask, noun="total row", cause="total_row")
    table.validate_numbers(value_column_name)
    notices += total_row_notices
    if total_mask.any():
        values = values[~total_mask]
    control_totals = ControlTotals.build_from_totals(table.source_row_count, sum_observed(values))

    if table.skipped_cell_notices is not None:
        invalid_mask = find_invalid_date_rows(table, date_column_name)
        if invalid_mask.any():
            notices.append(build_invalid_date_notice(table, date_column_name, invalid_mask))
            table = table.select_rows(~invalid_mask)
            values = values[~invalid_mask]
            control_totals = control_totals.reduce_used_totals(
                table.source_row_count, sum_observed(values), "Unreadable dates"
            )
    dates = table.parse_date_column(date_column_name)
    has_only_midnights = (dates == dates.astype("datetime64[D]")).all()
    time_column = find_time_column(table, parsed_names) if has_only_midnights else None
    if time_column:
        time_column_name, seconds = time_column
        dates = dates + seconds * SECOND
        parsed_names |= {time_column_name}
    return (
        SalesTable(table, dates, values, parsed_names, table[value_column_name].name),
        control_totals,
        notices,
    )


def find_invalid_date_rows(table: Table, date_column_name: str) -> Bools:
    """Return a mask of the rows whose date is unreadable or an outlier. It selects none if all dates are."""
    column = table[date_column_name]
    dates = column.date_candidates[0]
    is_invalid = np.isnat(dates) | np.isin(dates, find_outlier_dates(np.unique(dates[~np.isnat(dates)])))
    if is_invalid.all():
        return np.zeros(len(column.codes), bool)
    return is_invalid[column.codes]


def build_invalid_date_notice(table: Table, date_column_name: str, row_mask: Bools) -> Notice:
    date_texts = map(quote_text, dict.fromkeys(table[date_column_name].cells[row_mask]))
    count_text = format_count(int(row_mask.sum()), "row")
    message = (
        f"{table.name}: left out {count_text} whose date cannot be right ({format_list(date_texts, 3)})."
    )
    return build_unreadable_notice(message, table, row_mask)


def _find_undated_rows(table: Table, date_column_name: str) -> Bools:
    column = table[date_column_name]
    return np.isnat(column.date_candidates[0])[column.codes]


def _find_heading_rows(table: Table, date_column_name: str, value_column_name: str) -> Bools:
    """Return a mask of the rows with no date and no digit in the value, such as units or section headings."""
    undated_mask = _find_undated_rows(table, date_column_name)
    if not undated_mask.any():
        return undated_mask
    value_column = table[value_column_name]
    has_no_digit = np.array([not any(map(str.isdigit, text)) for text in value_column.distinct_texts])
    date_column = table[date_column_name]
    return undated_mask & has_no_digit[value_column.codes] & ~date_column.error_value_mask[date_column.codes]


def _validate_sales(sales: SalesTable, value_column_name: str) -> None:
    """Raise InputError if there is no value, a value exceeds ``MAX_ABSOLUTE_VALUE``, or a date is an outlier."""
    table = sales.table
    if not len(sales.observed_dates):
        raise InputError(f"{quote_text(value_column_name)} holds no numbers.", table.name)
    if max(np.nanmax(sales.values), -np.nanmin(sales.values)) > MAX_ABSOLUTE_VALUE:
        row = int(np.argwhere(np.abs(sales.values) > MAX_ABSOLUTE_VALUE)[0, 0])
        raise table.build_row_error(
            row, f"the value is beyond the limit of {MAX_ABSOLUTE_VALUE:.0e}; is it an id?"
        )
    outlier_dates = find_outlier_dates(sales.observed_dates)
    if not len(outlier_dates):
        return
    cause = f"the date {outlier_dates[0].astype('datetime64[D]')} is years away from all the others."
    if sales.is_wide:
        raise InputError(f"{cause} Correct it or remove it.", table.name)
    row = int(np.argmax(sales.dates == outlier_dates[0]))
    raise table.build_row_error(row, f"{cause} {SKIP_UNREADABLE_HINT}", SKIP_UNREADABLE_FIX)


def find_outlier_dates(dates: Dates) -> Dates:
    """Return those of the sorted, distinct ``dates`` that lie far from the rest, as a mistyped year does."""
    if len(dates) < 3:
        return dates[:0]
    gap_days = np.diff(dates).astype(np.int64) / _SECONDS_PER_DAY
    median_gap_days = np.quantile(gap_days, 0.5, method="lower")
    max_outlier_count = max(2, len(dates) // 100) if len(dates) >= 6 else 0
    for split_index in np.flatnonzero(gap_days > max(_MIN_OUTLIER_GAP_DAYS, 20 * median_gap_days)) + 1:
        smaller_side = min(dates[:split_index], dates[split_index:], key=len)
        # A mistyped year that was filled down a column produces many dates, but they are decades away.
        if len(smaller_side) <= max_outlier_count or gap_days[split_index - 1] > MAX_DATE_GAP_DAYS:
            return smaller_side
    return dates[:0]
