"""Derives the horizon, the new series and the submission from the rows to forecast and the template."""

import numpy as np
import pandas as pd

from core.common.arrays import Bools, Floats, Ints
from core.common.formatting import format_localized
from core.common.notices import InputError, Notice, format_count
from core.ingestion.assembly.value_matrix import PeriodRange
from core.ingestion.config import AbsentPolicy, ImportConfig
from core.ingestion.covariates.history_columns import IndexedRows
from core.ingestion.dataset import Submission
from core.ingestion.inference.columns import infer_date_column
from core.ingestion.reshaping.sales import SalesTable, find_outlier_dates
from core.ingestion.submission.template import SubmissionTemplate
from core.ingestion.tables.table import Table
from core.timeseries.calendar import Calendar

MAX_HORIZON = 10_000


def find_future_date_column(future: Table | None, date_name: str) -> str:
    """Return the history's ``date_name``, or the inferred date column if ``future`` lacks that name."""
    return infer_date_column(future) if future and not future.find_column(date_name) else date_name


def parse_future_dates(future: Table, date_name: str) -> np.ndarray:
    """Return the date of each row of ``future``, or raise InputError if one is years from the others."""
    dates = future.parse_date_column(find_future_date_column(future, date_name))
    outlier_dates = find_outlier_dates(np.unique(dates))
    if len(outlier_dates):
        row_index = int(np.argmax(dates == outlier_dates[0]))
        raise future.build_row_error(row_index, "this date is years away from all the others.")
    return dates


def compute_horizons(
    import_config: ImportConfig,
    period_numbers_by_table: list[Ints],
    calendar: Calendar,
    period_range: PeriodRange,
    sales: SalesTable,
) -> tuple[int, int]:
    """Return the user's horizon, and the maximum horizon, which also covers every requested row.

    The last item of ``period_numbers_by_table`` belongs to the history, whose rows without a value after
    its last observation are requested too.
    """
    *requested_periods, history_periods = period_numbers_by_table
    last_observed_period = calendar.compute_period_numbers(sales.observed_dates[-1:])[0]
    if history_periods.max() > last_observed_period:
        requested_periods.append(history_periods)
    required_horizon = max(
        (int(period_numbers.max()) - period_range.last_period_number for period_numbers in requested_periods),
        default=0,
    )
    if import_config.horizon is not None:
        horizon = import_config.horizon
    elif required_horizon > 0:
        horizon = required_horizon
    else:
        horizon = min(calendar.period.default_horizon, max(len(period_range), 1))
    max_horizon = max(horizon, required_horizon)
    if horizon < 1 or max_horizon > MAX_HORIZON:
        invalid_horizon = horizon if horizon < 1 else max_horizon
        raise InputError(
            f"The horizon must be from 1 to {format_localized(MAX_HORIZON)} periods, rows to forecast included, "
            f"but it is {format_localized(invalid_horizon)}."
        )
    return horizon, max_horizon


def find_new_series(
    series_table: Table,
    unseen_mask: Bools,
    values: Floats,
    absent_mask: Bools,
    absent_policy: AbsentPolicy,
    future_rows: IndexedRows | None,
) -> Bools:
    """Return the mask of the series without history (``unseen_mask``) to forecast from their peers.

    If the history omits periods without sales and ``future_rows`` lists every series for every period, an
    existing item that never sold in an existing store is not new: it does not sell there.
    """
    if not (unseen_mask.any() and absent_policy is AbsentPolicy.ZERO and future_rows):
        return unseen_mask
    grid_size = len(np.unique(future_rows.series_indices)) * len(np.unique(future_rows.dates))
    is_full_grid = len(future_rows.series_indices) >= grid_size
    started_mask = np.logical_or.accumulate(~np.isnan(values), axis=1)
    if is_full_grid and (absent_mask & started_mask).sum() > 0.02 * started_mask.sum():
        existing_label_masks = [
            np.isin(column.group_indices, column.group_indices[~unseen_mask])
            for column in series_table.columns.values()
        ]
        return unseen_mask & ~np.all(existing_label_masks, axis=0)
    return unseen_mask


def build_submission(
    template: SubmissionTemplate,
    series_indices: Ints,
    included_mask: Bools,
    values: Floats,
    period_range: PeriodRange,
    history: Table,
) -> tuple[Submission, list[Notice]]:
    """Map each output cell of ``template`` to a series and a period of the panel.

    ``series_indices`` gives the series of each template row. It indexes ``values`` (series × periods) and
    ``included_mask``, which is false for the series that are filtered out.
    """
    table = template.table
    period_indices = template.period_numbers - period_range.first_period_number
    early_row_mask = (period_indices < 0).any(axis=1)
    if early_row_mask.any():
        raise table.build_row_error(
            int(early_row_mask.argmax()), "it requests a date before the history starts."
        )
    notices = []
    if missing_count := _count_missing_actuals(values, series_indices, period_indices, len(period_range)):
        message = (
            f"{table.name} asks for {format_count(missing_count, 'value')} inside the history where none is "
            "recorded; each gets its series' last value before then."
        )
        notices.append(Notice("asked_in_history", message, occurrence_count=missing_count))
    panel_indices = np.where(included_mask, np.cumsum(included_mask) - 1, -1)[series_indices]
    if excluded_count := int(np.count_nonzero(panel_indices < 0)):
        count_text = format_count(excluded_count, "row")
        message = f"{table.name}: the filters leave out {count_text}; they are written as 0."
        notices.append(Notice("filtered_rows", message, occurrence_count=excluded_count))
    last_history_column = list(history.columns.values())[-1]
    decimal_mark = table[template.output_columns[0]].decimal_mark or last_history_column.decimal_mark
    input_columns = (table[name] for name in table.raw_headers if name not in template.output_columns)
    cells = pd.DataFrame(
        {column.name: column.raw_values.take(column.codes).to_pandas() for column in input_columns}
    )
    submission = Submission(
        cells=cells,
        raw_headers=table.raw_headers,
        delimiter=table.delimiter or ",",
        output_columns=template.output_columns,
        series_indices=panel_indices,
        period_indices=period_indices,
        uses_decimal_comma=decimal_mark == "comma",
    )
    return submission, notices


def _count_missing_actuals(
    values: Floats, series_indices: Ints, period_indices: Ints, history_length: int
) -> int:
    """Return the number of requested cells that are inside the history and NaN in ``values``."""
    missing_mask = np.isnan(values[series_indices[:, None], np.minimum(period_indices, history_length - 1)])
    missing_mask &= period_indices < history_length
    return int(missing_mask.sum())
