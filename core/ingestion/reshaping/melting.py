"""Melts several value columns into one, for tables with a column per product or per month of each year."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from core.common.notices import Notice, format_count, format_list
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table


def melt_columns(
    table: Table, column_names: Sequence[str], key_name: str, value_name: str, labels: Sequence[str] = ()
) -> Table:
    """Return a long table with one row per non-null cell of ``column_names``.

    The column ``value_name`` holds the cell. The column ``key_name`` holds its header, or the corresponding
    item of ``labels`` if there are any.
    """
    cells = Column.concatenate_columns([table[name] for name in column_names])
    filled_indices = np.flatnonzero((cells.error_value_mask | ~cells.null_value_mask)[cells.codes])
    headers = replace(Column.build_from_texts(key_name, labels or column_names), date_order=cells.date_order)
    long_table = table.drop_columns(column_names).select_rows(filled_indices % len(table))
    melted_columns = {
        key_name: headers.select_rows(filled_indices // len(table)),
        value_name: replace(cells, name=value_name).select_rows(filled_indices),
    }
    return replace(long_table, columns=long_table.columns | melted_columns, is_melted=True)


def make_unique_column_name(table: Table, name: str) -> str:
    """Append " (column)" to ``name`` until ``table`` has no column of that name."""
    return make_unique_column_name(table, f"{name} (column)") if table.find_column(name) else name


def build_total_column_notices(file_name: str, column_names: list[str]) -> list[Notice]:
    """Return a notice that the total columns ``column_names`` are excluded, if there are any."""
    if not column_names:
        return []
    count_text = format_count(len(column_names), "total column")
    message = f"{file_name}: left out {count_text} ({format_list(column_names)})."
    return [Notice("total_column", message, occurrence_count=len(column_names))]
