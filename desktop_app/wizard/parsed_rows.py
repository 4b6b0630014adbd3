"""Parses the first rows of a table for the file preview."""

import numpy as np
import pandas as pd

from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table
from core.timeseries.calendar import Period
from desktop_app.widgets import formats

MAX_PREVIEW_ROWS = 60
MAX_PREVIEW_COLUMNS = 30


def parse_preview_rows(table: Table, key_names: tuple[str, ...]) -> pd.DataFrame:
    """Return the first rows and columns of ``table``. The columns in ``key_names`` remain text."""
    columns = list(table.columns.values())[:MAX_PREVIEW_COLUMNS]
    values_by_name = {
        column.name: _get_cell_texts(column) if column.name in key_names else _parse_cells(column)
        for column in columns
    }
    return pd.DataFrame(values_by_name)


def _get_cell_texts(column: Column) -> list[str]:
    return column.trimmed_values.take(column.codes[:MAX_PREVIEW_ROWS]).to_pylist()


def _parse_cells(column: Column) -> list[str] | np.ndarray:
    """Return the first cells of ``column`` as formatted dates, numbers or text.

    Dates have month names and numbers lose their thousands separators, so that a parsing error is visible.
    """
    codes = column.codes[:MAX_PREVIEW_ROWS]
    texts = _get_cell_texts(column)
    if column.is_date:
        return _format_dates(column.date_candidates[0][codes], texts)
    if column.is_numeric:
        numbers = column.distinct_numbers[codes]
        if (np.isfinite(numbers) | column.null_value_mask[codes]).all():
            return numbers
    return texts


def _format_dates(dates: np.ndarray, fallback_texts: list[str]) -> list[str]:
    """Format ``dates``, with the time unless all are at midnight. NaT is replaced by its fallback text."""
    midnight_mask = dates == dates.astype("datetime64[D]")
    period = Period.WEEK if midnight_mask[~np.isnat(dates)].all() else Period.HOUR
    return [
        text if np.isnat(date) else formats.format_date(date, period)
        for date, text in zip(dates, fallback_texts, strict=True)
    ]
