"""Aligns the rows of a dated side table with the panel's series and periods."""

import math

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Ints, find_first_indices, take_with_default
from core.common.formatting import format_localized
from core.common.group_codes import combine_codes
from core.common.notices import InputError, quote_text
from core.ingestion.config import DATE_JOIN_TARGET
from core.ingestion.covariates.accumulator import CovariateAccumulator, JoinTimeline
from core.ingestion.covariates.placement import GridPlacement
from core.ingestion.inference.timing import infer_weeks_dated_by_end
from core.ingestion.memory_estimate import MAX_CELLS
from core.ingestion.tables.row_matching import match_rows
from core.ingestion.tables.table import Table
from core.timeseries.calendar import Calendar, infer_period


def build_table_placement(
    accumulator: CovariateAccumulator, table: Table, join: dict[str, str], timeline: JoinTimeline
) -> GridPlacement:
    """``join`` maps columns of ``table`` to series columns, and exactly one to the date or a calendar column."""
    series_table = accumulator.series_table
    series_join = {name: target for name, target in join.items() if series_table.find_column(target)}
    time_column_names = [name for name in join if name not in series_join]
    if len(time_column_names) > 1:
        raise InputError("match only one of its columns with the date or a calendar's column.", table.name)
    time_column_name = time_column_names[0]
    target = join[time_column_name]
    normalized_target = keywords.normalize_name(target)
    if target == DATE_JOIN_TARGET:
        row_slots, period_slots = _compute_date_slots(table, time_column_name, timeline)
    elif normalized_target in accumulator.calendar_columns:
        time_column = table[time_column_name]
        row_slots = time_column.group_indices
        rows_by_calendar_row = match_rows([accumulator.calendar_columns[normalized_target]], [time_column])
        rows_by_period = take_with_default(
            rows_by_calendar_row, accumulator.calendar_rows[normalized_target], -1
        )
        period_slots = take_with_default(row_slots, rows_by_period, -1)
    else:
        raise InputError(
            f"there is no {quote_text(target)} to match its column {quote_text(time_column_name)} with.",
            table.name,
        )

    row_groups = combine_codes((table[name].group_indices for name in series_join), len(table))
    series_groups = np.zeros(len(series_table), int)
    if series_join:
        first_rows = find_first_indices(row_groups, int(row_groups.max()) + 1)
        target_columns = [series_table[name] for name in series_join.values()]
        series_groups = match_rows(
            target_columns, [table[name].select_rows(first_rows) for name in series_join]
        )
    placement = GridPlacement(
        row_group_indices=row_groups,
        row_slot_indices=row_slots,
        series_group_indices=series_groups,
        period_slot_indices=period_slots,
    )
    cell_count = math.prod(placement.shape)
    if cell_count > MAX_CELLS:
        raise InputError(
            f"joining it produces {format_localized(cell_count)} values, "
            f"and the limit is {format_localized(MAX_CELLS)}.",
            table.name,
        )
    return placement


def find_calendar_rows(table: Table, date_column_name: str, timeline: JoinTimeline) -> Ints:
    """Return the first row of each period, or -1, in a ``table`` that has one row per date."""
    row_slots, period_slots = _compute_date_slots(table, date_column_name, timeline)
    rows_in_range = np.flatnonzero((row_slots >= 0) & (row_slots <= period_slots[-1]))
    first_indices = find_first_indices(row_slots[rows_in_range], period_slots[-1] + 1)
    return take_with_default(rows_in_range, first_indices, -1)[period_slots]


def _compute_date_slots(table: Table, date_column_name: str, timeline: JoinTimeline) -> tuple[Ints, Ints]:
    """Return the slot of each row and of each period. A table coarser than the sales has its periods as slots."""
    dates = table.parse_date_column(date_column_name)
    distinct_dates = np.sort(pd.unique(dates))
    table_period = infer_period(distinct_dates)
    calendar = timeline.calendar
    period_numbers = timeline.period_numbers
    if table_period.duration_days > calendar.period.duration_days and len(distinct_dates) > 2:
        is_dated_by_end = table_period.is_week_based and infer_weeks_dated_by_end(
            distinct_dates, date_column_name
        )
        calendar = Calendar.infer_from_dates(distinct_dates, table_period, is_dated_by_end)
        period_numbers = calendar.compute_period_numbers(
            timeline.calendar.compute_label_dates(period_numbers)
        )
    return calendar.compute_period_numbers(dates) - period_numbers[0], period_numbers - period_numbers[0]
