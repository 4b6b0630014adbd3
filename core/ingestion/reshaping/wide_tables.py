"""Finds and dates the period columns of wide tables, which have one column per period."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from core.common import keywords
from core.common.arrays import Bools, Ints
from core.ingestion.tables.column import Column
from core.ingestion.tables.date_parser import count_spanned_months
from core.ingestion.tables.row_matching import match_rows
from core.ingestion.tables.table import Table
from core.timeseries.dates import Dates

MIN_PERIOD_COLUMNS = 3


@dataclass(frozen=True, eq=False)
class _PeriodHeaders:
    """The headers that denote periods. If they are labels, each has a row in ``calendar_table``."""

    names: list[str]
    calendar_table: Table | None = None
    calendar_rows: Ints | None = None


def find_period_columns(table: Table, other_tables: Iterable[Table]) -> list[str]:
    """Return the headers that are dates, or labels that a calendar among ``other_tables`` maps to dates.

    The result is empty for a long table.
    """
    return _find_period_headers(table, other_tables).names


def find_summary_columns(table: Table, other_tables: Iterable[Table]) -> list[str]:
    """Return the numeric non-period columns that are named as a total, a year to date, a year or a quarter."""
    period_names = set(find_period_columns(table, other_tables))
    return [
        name
        for name, column in table.columns.items()
        if name not in period_names
        and column.is_numeric
        and (
            count_spanned_months(name)
            or keywords.contains_keyword(name, f"{keywords.TOTAL_KEYWORDS} ytd cum cumulative")
        )
    ]


def parse_period_dates(table: Table, other_tables: Iterable[Table]) -> Dates:
    """Return the date of each header that ``find_period_columns`` returns."""
    headers = _find_period_headers(table, other_tables)
    calendar_table = headers.calendar_table
    if calendar_table and calendar_table.date_column:
        return calendar_table.parse_date_column(calendar_table.date_column.name)[headers.calendar_rows]
    header_column = _build_header_column(table, headers.names)
    row_numbers = np.full(len(headers.names), table.row_numbers[0] - 1)
    header_table = Table(table.name, {header_column.name: header_column}, row_numbers)
    return header_table.parse_date_column(header_column.name)


def _build_header_column(table: Table, names: list[str]) -> Column:
    """Return ``names`` as a column that has the date order of ``table``."""
    header_column = Column.build_from_texts("header", names)
    return replace(header_column, date_order=next(iter(table.columns.values())).date_order)


def _find_period_headers(table: Table, other_tables: Iterable[Table]) -> _PeriodHeaders:
    names = np.array(list(table.columns), object)
    if len(names) < 2 or table.date_column:
        return _PeriodHeaders([])
    header_column = _build_header_column(table, list(names))
    date_mask = ~np.isnat(header_column.date_candidates[0])[header_column.codes]
    # The sheet of the current year may have only a month or two, beside complete years with the same labels.
    if (
        date_mask.sum() >= MIN_PERIOD_COLUMNS
        or _ends_with_named_months(table, names, date_mask)
        or (
            date_mask.any()
            and any(_is_continuation(names, date_mask, other) for other in other_tables if other is not table)
        )
    ):
        return _PeriodHeaders(_select_finest_headers(names[date_mask]))
    for calendar_table in other_tables:
        if len(calendar_table) > 100_000 or not calendar_table.date_column:
            continue
        for label_column in calendar_table.columns.values():
            if label_column.distinct_count == len(calendar_table):
                rows = match_rows([header_column], [label_column])
                match_mask = rows >= 0
                if match_mask.sum() >= MIN_PERIOD_COLUMNS:
                    return _PeriodHeaders(list(names[match_mask]), calendar_table, rows[match_mask])
    return _PeriodHeaders([])


def _ends_with_named_months(table: Table, names: np.ndarray, date_mask: Bools) -> bool:
    """Return whether the last headers are like "Aug 2025" and hold numbers, as in one month's update."""
    return bool(date_mask[-1] and not date_mask[0] and date_mask[date_mask.argmax() :].all()) and all(
        any(map(str.isalpha, name)) and table[name].is_numeric for name in names[date_mask]
    )


def _is_continuation(names: np.ndarray, date_mask: Bools, other_table: Table) -> bool:
    """Return whether ``other_table`` is wide, and its labels are among those before the dates in ``names``."""
    other_names = list(other_table.columns)
    other_periods = _find_period_headers(other_table, ()).names
    other_labels = other_names[: other_names.index(other_periods[0])] if other_periods else []
    return bool(other_labels) and set(other_labels) <= set(names[: date_mask.argmax()])


def _select_finest_headers(date_headers: np.ndarray) -> list[str]:
    """Return the ``date_headers`` of the finest granularity that has enough of them, or else all of them."""
    month_counts = np.array([count_spanned_months(header) for header in date_headers])
    for month_count in (0, 3, 12):
        granularity_mask = month_counts == month_count
        if granularity_mask.sum() >= MIN_PERIOD_COLUMNS:
            return list(date_headers[granularity_mask])
    return list(date_headers)
