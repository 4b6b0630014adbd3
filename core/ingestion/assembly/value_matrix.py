"""Computes the history's period range, and sums the sales into a series × periods array."""

from dataclasses import dataclass

import numpy as np

from core.common.arrays import Bools, Floats, Ints, iter_row_blocks
from core.common.notices import InputError, Notice, SuggestedFix
from core.ingestion.config import ImportConfig
from core.ingestion.reshaping.sales import SalesTable
from core.timeseries.calendar import Calendar, Period, infer_period
from core.timeseries.dates import Dates

_MIN_REFERENCE_DAYS = 14
_EARLY_END_MARGIN_SECONDS = 7200


@dataclass(frozen=True)
class PeriodRange:
    """The numbers of the history's first and last periods, both inclusive."""

    first_period_number: int
    last_period_number: int

    def __len__(self) -> int:
        return self.last_period_number - self.first_period_number + 1


def compute_history_range(
    sales: SalesTable, calendar: Calendar, import_config: ImportConfig
) -> tuple[PeriodRange, list[Notice]]:
    """Return the periods between the ``start`` and ``end`` options that the rows cover.

    A partly covered first or last period gets a notice, and is excluded if ``unfinished`` is "drop".
    """
    dates = sales.observed_dates
    source_period = infer_period(dates)
    if calendar.period is Period.HOUR and (dates != dates.astype("datetime64[D]")).any():
        source_period = Period.HOUR
    if source_period.duration_days > calendar.period.duration_days and len(dates) > 2:
        raise InputError(
            f"its dates are a {source_period.noun} apart, so it cannot be forecast by the {calendar.period.noun}.",
            sales.table.name,
        )
    if (source_period is Period.FISCAL) != (calendar.period is Period.FISCAL):
        cause = "are" if source_period is Period.FISCAL else "are not"
        raise InputError(
            f"its dates {cause} those of a calendar such as 4-4-5, so it cannot be forecast by the "
            f"{calendar.period.noun}.",
            sales.table.name,
        )
    selected_dates = dates[compute_date_range_mask(dates, import_config)]
    if not len(selected_dates):
        raise InputError("no rows fall within the chosen dates.", sales.table.name)
    first_number, last_number = map(int, calendar.compute_period_numbers(selected_dates[[0, -1]]))

    # Keyed by period number, so that a history of one period has one entry.
    is_partial = {first_number: False, last_number: False}
    if source_period is Period.DAY and calendar.period is Period.DAY:
        is_partial[last_number] = _is_last_day_partial(selected_dates)
    elif source_period is not calendar.period and last_number - first_number >= 2:
        source_calendar = Calendar.infer_from_dates(dates, source_period)
        max_spacing = _compute_max_normal_spacing(dates, source_calendar)
        source_numbers = source_calendar.compute_period_numbers(selected_dates[[0, -1]])
        first_row_start, last_row_start = source_calendar.compute_start_dates(source_numbers)
        range_start, range_end = calendar.compute_start_dates(np.array([first_number, last_number + 1]))
        is_partial[first_number] = first_row_start - range_start >= max_spacing
        is_partial[last_number] = range_end - last_row_start > max_spacing

    drop_partial = import_config.unfinished == "drop"
    notices = [
        _build_partial_period_notice(sales, calendar, period_number, is_dropped=drop_partial)
        for period_number in is_partial
        if is_partial[period_number]
    ]
    if not drop_partial:
        return PeriodRange(first_number, last_number), notices
    complete_range = PeriodRange(
        first_period_number=first_number + int(is_partial[first_number]),
        last_period_number=last_number - int(is_partial[last_number]),
    )
    return complete_range, notices


def _compute_max_normal_spacing(dates: Dates, source_calendar: Calendar) -> np.timedelta64:
    """Return the 98th percentile of the spacing between the source periods that have rows.

    Some periods without rows are normal, such as weekends or days without orders.
    """
    start_dates = np.unique(
        source_calendar.compute_start_dates(source_calendar.compute_period_numbers(dates))
    )
    return np.timedelta64(int(np.quantile(np.diff(start_dates).astype(np.int64), 0.98)), "s")


def _is_last_day_partial(timestamps: Dates) -> bool:
    """Return whether the last day's orders end hours before those of most other days, as in a midday export."""
    days = timestamps.astype("datetime64[D]")
    is_last_of_day = np.append(days[1:] != days[:-1], True)
    *earlier_end_seconds, last_end_seconds = (timestamps - days)[is_last_of_day].astype(np.int64)
    if len(earlier_end_seconds) < _MIN_REFERENCE_DAYS:
        return False
    return bool(last_end_seconds < np.quantile(earlier_end_seconds, 0.05) - _EARLY_END_MARGIN_SECONDS)


def _build_partial_period_notice(
    sales: SalesTable, calendar: Calendar, period_number: int, is_dropped: bool
) -> Notice:
    if is_dropped:
        outcome = "so it is left out of the history."
        fix = SuggestedFix("Keep it", "unfinished", "keep")
    else:
        outcome = "but it is kept in the history."
        fix = SuggestedFix("Leave it out", "unfinished", "drop")
    date_text = calendar.format_iso(calendar.compute_label_dates(np.array([period_number])))[0]
    locations: tuple[str, ...] = ()
    if not sales.is_wide:
        locations = sales.table.format_row_locations(
            calendar.compute_period_numbers(sales.dates) == period_number
        )
    return Notice(
        cause="unfinished_period",
        message=f"The rows cover only part of the {calendar.period.noun} of {date_text}, {outcome}",
        occurrence_count=1,
        locations=locations,
        suggested_fixes=(fix,),
    )


def compute_date_range_mask(dates: Dates, import_config: ImportConfig) -> Bools:
    """Return a mask of the ``dates`` from the ``start`` day to the ``end`` day, both inclusive."""
    days = dates.astype("datetime64[D]")
    start_day = np.datetime64(import_config.start or "0001")
    end_day = np.datetime64(import_config.end or "9999")
    return (days >= start_day) & (days <= end_day)


def build_value_matrix(
    sales: SalesTable, series_indices: Ints, series_count: int, calendar: Calendar, history_range: PeriodRange
) -> tuple[Floats, Bools]:
    """Return the sums and the absent mask, both series × periods. ``series_indices`` is each row's series.

    A sum is NaN where there is no number. The mask marks the cells without a row or, for a wide table, the blanks.
    """
    period_indices = calendar.compute_period_numbers(sales.dates) - history_range.first_period_number
    shape = (series_count, len(history_range))
    if not sales.is_wide:
        return _sum_long_values(sales.values, series_indices, period_indices, shape)
    values = _sum_wide_values(sales.values, series_indices, period_indices, shape)
    absent_mask = np.isnan(values)
    # An error or an unreadable cell is unknown, where a blank one may mean no sales.
    for column, period_index in zip(sales.value_columns, period_indices, strict=True):
        is_unknown = np.isnan(column.distinct_numbers)
        if is_unknown.any() and 0 <= period_index < shape[1]:
            is_unknown &= column.error_value_mask | ~column.null_value_mask
            absent_mask[series_indices[is_unknown[column.codes]], period_index] = False
    return values, absent_mask


def _sum_wide_values(
    source_values: Floats, series_indices: Ints, period_indices: Ints, shape: tuple[int, int]
) -> Floats:
    """``series_indices`` has an entry per row of ``source_values``, and ``period_indices`` one per column."""
    series_count, period_count = shape
    in_range = (period_indices >= 0) & (period_indices < period_count)
    has_one_column_per_period = in_range.sum() == period_count and (np.diff(period_indices) == 1).all()
    if has_one_column_per_period and np.bincount(series_indices).max() == 1:
        # In the common case each cell has one source value, so copying is enough.
        values = np.full(shape, np.nan, np.float32)
        for rows in iter_row_blocks(len(series_indices), period_count):
            values[series_indices[rows]] = source_values[rows, in_range.argmax() :][:, :period_count]
        return values
    sums = np.full((period_count, series_count), np.nan, np.float32)
    for column_index in np.flatnonzero(in_range):
        period_index = period_indices[column_index]
        amounts = source_values[:, column_index]
        is_observed = ~np.isnan(amounts)
        has_number = np.bincount(series_indices[is_observed], minlength=series_count) > 0
        column_sums = np.bincount(series_indices[is_observed], amounts[is_observed], series_count)
        updated_sums = np.nan_to_num(sums[period_index]) + column_sums
        sums[period_index, has_number] = updated_sums[has_number]
    return np.ascontiguousarray(sums.T)


def _sum_long_values(
    source_values: Floats, series_indices: Ints, period_indices: Ints, shape: tuple[int, int]
) -> tuple[Floats, Bools]:
    """Return the sums, and a mask of the cells without a row. The input arrays have one entry per row."""
    series_count, period_count = shape
    cell_count = series_count * period_count
    in_range = (period_indices >= 0) & (period_indices < period_count)
    cell_indices = series_indices[in_range].astype(np.int64) * period_count + period_indices[in_range]
    amounts = source_values[in_range]
    is_observed = ~np.isnan(amounts)
    values = np.bincount(cell_indices[is_observed], amounts[is_observed], cell_count).astype(np.float32)
    has_number = np.zeros(cell_count, bool)
    has_number[cell_indices[is_observed]] = True
    has_row = np.zeros(cell_count, bool)
    has_row[cell_indices] = True
    values[~has_number] = np.nan
    return values.reshape(series_count, -1), ~has_row.reshape(series_count, -1)
