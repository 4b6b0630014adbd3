"""Fills the cells that a report leaves blank because they repeat the one above."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from core.common import keywords
from core.common.arrays import Bools
from core.common.notices import Notice, format_list, quote_text
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS, Table

# Fewer rows without a date are mistakes, and not a layout.
MIN_CONTINUATION_FRACTION = 0.1


def fill_outer_labels(table: Table, period_names: list[str]) -> Table:
    """Fill the outer label columns of a pivot table, which writes each label only in its first row."""
    label_columns = list(takewhile(lambda column: column.name not in period_names, table.columns.values()))
    for column in filter(_is_outer_label_column, label_columns[:-1]):
        table = _fill_columns(table, [column], ~column.filled_row_mask)
    return table


def fill_repeated_fields(table: Table, date_name: str) -> Table:
    """Fill the outer labels of a long table, and the date and other fields that only an order's first line has."""
    date_column = table[date_name]
    is_undated = ~date_column.filled_row_mask
    if not is_undated.any():
        has_repeated_dates = 1.5 * len(date_column.raw_values) < len(table)
        names = list(table.columns)
        return fill_outer_labels(table, names[names.index(date_name) + 1 :]) if has_repeated_dates else table
    columns = [column for column in table.columns.values() if column is not date_column][
        :MAX_INFERENCE_COLUMNS
    ]
    is_continuation = np.zeros(len(table), bool)
    is_total = np.zeros(len(table), bool)
    for column in columns:
        if not column.is_numeric:
            is_continuation |= is_undated & column.filled_row_mask
            has_keyword = [
                keywords.contains_keyword(text, keywords.TOTAL_KEYWORDS) for text in column.distinct_texts
            ]
            is_total |= np.array(has_keyword)[column.codes]
    is_continuation &= ~is_total & np.logical_or.accumulate(~is_undated)
    if is_continuation.mean() < MIN_CONTINUATION_FRACTION:
        return table
    order_columns = [
        column
        for column in columns
        if not column.is_numeric and not column.filled_row_mask[is_continuation].any()
    ]
    has_order_fields = any(column.filled_row_mask[~is_undated].all() for column in order_columns)
    if not has_order_fields and (np.diff(date_column.codes[~is_undated]) == 0).any():
        return table
    return _fill_columns(table, [date_column, *order_columns], is_continuation)


def _fill_columns(table: Table, columns: list[Column], row_mask: Bools) -> Table:
    source_rows = np.maximum.accumulate(np.where(row_mask, 0, np.arange(len(table))))
    names = format_list(quote_text(column.name) for column in columns)
    message = f"{table.name}: an empty cell in {names} is taken to repeat the one above it."
    notice = Notice("filled_down", message, int(row_mask.sum()), table.format_row_locations(row_mask))
    filled_columns = {column.name: column.select_rows(source_rows) for column in columns}
    return replace(table, columns=table.columns | filled_columns, notices=(*table.notices, notice))


def _is_outer_label_column(column: Column) -> bool:
    """Return whether ``column`` is text, starts with a label, is often blank, and changes with every label."""
    if "" not in column.distinct_texts or column.is_numeric or column.null_value_mask.all():
        return False
    has_label = column.filled_row_mask
    return bool(
        has_label[0]
        and has_label.mean() <= 2 / 3
        and (np.diff(column.codes[has_label]) != 0).all()
        and has_label.sum() > 1
    )
