"""Converts a holiday table to national and local events."""

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Bools
from core.common.group_codes import is_constant_within_groups
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table
from core.timeseries.panel import Event

NATIONWIDE_LABELS = ("", "all", "national", "nationwide", "everywhere", "*")
WORKDAY_LABELS = ("work day", "workday", "working day")
_MAX_SCOPE_COUNT = 6


def read_holidays(table: Table, date_column_name: str, series_table: Table) -> tuple[list[Event], float]:
    """Return the events, and the fraction of the rows of ``table`` that apply to at least one series."""
    days = table.parse_date_column(date_column_name).astype("datetime64[D]")
    columns = [column for column in table.columns.values() if not column.is_date]
    region_column = _find_region_column(columns, series_table)
    text_columns = [column for column in columns if column is not region_column and not column.is_numeric]
    name_column = max(
        text_columns,
        key=lambda column: (
            column.distinct_count,
            keywords.contains_keyword(column.name, "name description"),
        ),
        default=None,
    )
    default_name = columns[0].name if len(columns) == 1 and not region_column else "Holiday"
    holidays = pd.DataFrame(
        {"name": name_column.cells if name_column else default_name, "region": "", "day": days}
    )
    holidays["name"] = holidays["name"].replace("", default_name)
    if region_column:
        scope_columns = [column for column in text_columns if column is not name_column]
        national_mask = _find_national_rows(region_column, scope_columns, series_table)
        holidays["region"] = np.where(national_mask, "", region_column.normalized_texts[region_column.codes])

    events = []
    applied_row_count = 0
    observed_holidays = holidays[_find_observed_holidays(columns, len(table))]
    for (name, region), rows in observed_holidays.groupby(["name", "region"], sort=False):
        series_mask = None
        if region_column and region:
            series_mask = _find_series_in_region(series_table, region_column, region)
        if series_mask is None or series_mask.any():
            events.append(Event(name, np.unique(rows["day"].to_numpy().astype("datetime64[D]")), series_mask))
            applied_row_count += len(rows)
    return events, applied_row_count / len(table)


def _find_observed_holidays(columns: list[Column], row_count: int) -> Bools:
    """Return a mask that excludes holidays moved to another day, and days worked in compensation for one."""
    observed_mask = np.ones(row_count, bool)
    for column in columns:
        if column.is_numeric and keywords.contains_keyword(column.name, keywords.RESCHEDULED_KEYWORDS):
            observed_mask &= column.numbers != 1
        observed_mask &= ~np.isin(column.normalized_texts, WORKDAY_LABELS)[column.codes]
    return observed_mask


def _list_comparable_columns(series_table: Table, region_column: Column) -> list[Column]:
    """Numbers can match by coincidence, so they are compared only between columns of the same name."""
    if same_name_column := series_table.find_column(region_column.name):
        return [same_name_column]
    if region_column.is_numeric:
        return []
    return [column for column in series_table.columns.values() if not column.is_numeric]


def _find_matched_rows(series_table: Table, region_column: Column) -> Bools:
    """Return a mask of the rows of ``region_column`` whose value occurs in ``series_table``."""
    columns = _list_comparable_columns(series_table, region_column)
    series_labels = {text for column in columns for text in column.normalized_texts} - {""}
    return np.array([text in series_labels for text in region_column.normalized_texts])[region_column.codes]


def _find_region_column(columns: list[Column], series_table: Table) -> Column | None:
    """Return the column with the most rows that match ``series_table``, or None if no row matches."""
    match_counts = {column: _find_matched_rows(series_table, column).sum() for column in columns}
    best_column = max(columns, key=match_counts.__getitem__, default=None)
    return best_column if best_column and match_counts[best_column] else None


def _find_national_rows(region_column: Column, scope_columns: list[Column], series_table: Table) -> Bools:
    """Return a mask of the rows that apply to every series.

    These have a nationwide label, or a region that no series has and that corresponds one-to-one to a value
    of a scope column, as a country's name does to "National".
    """
    national_mask = np.isin(region_column.normalized_texts, NATIONWIDE_LABELS)[region_column.codes]
    matched_mask = _find_matched_rows(series_table, region_column)
    for scope_column in scope_columns:
        if scope_column.distinct_count > _MAX_SCOPE_COUNT:
            continue
        for scope_index in range(scope_column.distinct_count):
            scope_mask = scope_column.group_indices == scope_index
            region_indices = region_column.group_indices[scope_mask]
            has_one_region = is_constant_within_groups(region_indices, scope_column.group_indices[scope_mask])
            covers_region = (scope_mask == (region_column.group_indices == region_indices[0])).all()
            if has_one_region and covers_region and not matched_mask[scope_mask].any():
                national_mask |= scope_mask
    return national_mask


def _find_series_in_region(series_table: Table, region_column: Column, region: str) -> Bools:
    columns = _list_comparable_columns(series_table, region_column)
    return np.any([(column.normalized_texts == region)[column.codes] for column in columns], axis=0)
