"""Infers the role of each column that is not the date, the value or a key."""

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Ints
from core.common.group_codes import is_constant_within_groups
from core.ingestion.config import ColumnRole
from core.ingestion.inference.calendar_columns import is_event_name_column
from core.ingestion.inference.columns import is_row_number_column
from core.ingestion.tables.column import Column
from core.timeseries.dates import Dates, compute_weekday
from core.timeseries.panel import Covariate

MAX_CATEGORY_COUNT = 100
MIN_COVERAGE = 0.25


def infer_static_feature_role(column: Column) -> ColumnRole:
    """Return STATIC, or IGNORED if ``column`` holds dates, row numbers or only nulls."""
    is_unusable = column.is_date or column.null_value_mask.all() or is_row_number_column(column)
    return ColumnRole.IGNORED if is_unusable else ColumnRole.STATIC


def infer_wide_column_role(column: Column) -> ColumnRole:
    """Infer the role of a column of a wide table that is not a period.

    A numeric column is usually the sum or mean of the periods, which would leak the actuals.
    """
    feature_keywords = f"{keywords.KEY_KEYWORDS} id price size cluster"
    is_summary = column.is_numeric and not keywords.contains_keyword(column.name, feature_keywords)
    is_id = column.distinct_count == len(column.codes) > 1 and "id" in keywords.split_words(column.name)
    return ColumnRole.IGNORED if is_summary or is_id else infer_static_feature_role(column)


def infer_history_column_role(
    column: Column, series_indices: Ints, dates: Dates, has_future_values: bool, is_aggregated: bool
) -> ColumnRole:
    """Infer the role of a column of a long history table.

    ``column``, ``series_indices`` and ``dates`` cover the history rows followed by the rows to forecast.
    """
    if infer_static_feature_role(column) is ColumnRole.IGNORED:
        return ColumnRole.IGNORED
    if keywords.normalize_name(column.name) in keywords.WEIGHT_KEYWORDS.split() and column.is_numeric:
        return ColumnRole.WEIGHT
    filled_mask = column.filled_row_mask
    is_flag = column.distinct_count <= 2 and (
        filled_mask.mean() < 0.5 or keywords.contains_keyword(column.name, "promo promotion holiday")
    )
    is_static = is_constant_within_groups(column.group_indices[filled_mask], series_indices[filled_mask])
    if is_static and not is_flag:
        return ColumnRole.STATIC
    if _is_uninformative(column, dates) or (is_aggregated and not has_future_values):
        return ColumnRole.IGNORED
    return ColumnRole.KNOWN if has_future_values else ColumnRole.PAST


def find_reassigned_series(column: Column, series_indices: Ints, dates: Dates) -> Ints:
    """Return the series whose label in ``column`` has changed for good, as when a store moves to another region.

    The result is empty unless ``column`` is such an attribute: text that most series keep, and that never reverts.
    """
    series_count = int(series_indices.max()) + 1
    if (
        column.is_numeric
        or column.is_date
        or column.null_value_mask.any()
        or column.distinct_count >= series_count
    ):
        return series_indices[:0]
    label_counts = np.bincount(
        pd.unique(series_indices * series_count + column.group_indices) // series_count
    )
    changed_series = np.flatnonzero(label_counts > 1)
    if 2 * len(changed_series) > series_count or keywords.contains_keyword(
        column.name, keywords.PROMOTION_KEYWORDS
    ):
        return series_indices[:0]
    rows = np.flatnonzero(label_counts[series_indices] > 1)
    rows = rows[np.lexsort([dates[rows], series_indices[rows]])]
    run_count = 1 + np.count_nonzero(np.diff(series_indices[rows]) | np.diff(column.group_indices[rows]))
    has_stable_groups = len(np.unique(column.group_indices[label_counts[series_indices] == 1])) > 1
    return (
        changed_series
        if run_count == label_counts[changed_series].sum() and has_stable_groups
        else changed_series[:0]
    )


def infer_side_column_role(
    column: Column, covariate: Covariate, dates: Dates | None, future_start_index: int
) -> ColumnRole:
    """Infer the role of a side table's column from its coverage before and after ``future_start_index``."""
    if column.is_date or is_row_number_column(column) or _is_uninformative(column, dates):
        return ColumnRole.IGNORED
    if is_event_name_column(column):
        return ColumnRole.KNOWN
    past_coverage = covariate.compute_coverage(0, future_start_index)
    future_coverage = covariate.compute_coverage(future_start_index)
    # A table may omit most periods on purpose, as a list of price changes does. Low coverage therefore
    # disqualifies only a column that has null cells.
    if not past_coverage or (column.null_value_mask.any() and past_coverage < MIN_COVERAGE):
        return ColumnRole.IGNORED
    return ColumnRole.KNOWN if future_coverage >= 0.5 * past_coverage else ColumnRole.PAST


def should_fill_with_zero(column: Column) -> bool:
    """Return whether a missing value means zero, as in a list of promotions, rather than the previous value."""
    return column.is_numeric and (
        column.distinct_count == 1 or keywords.contains_keyword(column.name, keywords.PROMOTION_KEYWORDS)
    )


def _is_uninformative(column: Column, dates: Dates | None) -> bool:
    """Return whether ``column`` is free text, or a date component that the models derive themselves."""
    is_free_text = (
        not column.is_numeric
        and column.distinct_count > min(MAX_CATEGORY_COUNT, len(column.codes) - 1)
        and not is_event_name_column(column)
    )
    return is_free_text or (dates is not None and _is_date_component(column, dates))


def _is_date_component(column: Column, dates: Dates) -> bool:
    """Return whether ``column`` maps one-to-one to a component of ``dates``, such as the weekday or month."""
    if not 2 < column.distinct_count <= 366:
        return False
    date_codes, distinct_dates = pd.factorize(dates)
    if not is_constant_within_groups(column.group_indices, date_codes):
        return False
    date_index = pd.DatetimeIndex(distinct_dates)
    components = [
        compute_weekday(distinct_dates),
        date_index.month,
        date_index.year,
        date_index.day,
        date_index.quarter,
        date_index.hour,
        date_index.isocalendar().week,
    ]
    group_by_date = np.zeros(len(distinct_dates), int)
    group_by_date[date_codes] = column.group_indices
    component_arrays = (np.asarray(component, int) for component in components)
    return any(
        is_constant_within_groups(group_by_date, component)
        and is_constant_within_groups(component, group_by_date)
        and len(distinct_dates) > column.distinct_count
        for component in component_arrays
    )
