"""Concatenates files that have the same columns into one table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Bools, Floats
from core.common.notices import InputError, Notice, format_count, format_list
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table, get_table_stem

FILE_COLUMN_NAME = "File"
# Files whose totals agree on this fraction of their common dates are exports of the same sales.
MIN_REEXPORT_FRACTION = 0.8


def stack_tables(tables: Sequence[Table]) -> Table:
    """Concatenate the rows of ``tables``.

    Several tables get a File column, which identifies the series when there is one file per store.
    """
    first_table, *other_tables = tables
    if not other_tables:
        return first_table
    for table in other_tables:
        _validate_same_columns(first_table, table)
    columns = {
        name: Column.concatenate_columns([table[name] for table in tables]) for name in first_table.columns
    }
    file_names = tuple(table.name for table in tables)
    row_file_indices = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    if not first_table.find_column(FILE_COLUMN_NAME):
        stems = [table.stem for table in tables]
        file_labels = stems if len(set(stems)) == len(stems) else list(file_names)
        file_column = Column.build_from_texts(FILE_COLUMN_NAME, file_labels)
        columns[FILE_COLUMN_NAME] = replace(file_column, codes=file_column.codes[row_file_indices])
    return replace(
        first_table,
        columns=columns,
        row_numbers=np.concatenate([table.row_numbers for table in tables]),
        stacked_file_names=file_names,
        row_file_indices=row_file_indices,
    )


def _validate_same_columns(first_table: Table, table: Table) -> None:
    missing_names = [name for name in first_table.columns if not table.find_column(name)]
    extra_names = [name for name in table.columns if not first_table.find_column(name)]
    if missing_names or extra_names:
        cause = (
            f"it cannot be stacked with {first_table.name}, because only one of them has: "
            f"{format_list(missing_names + extra_names)}."
        )
        raise InputError(cause, table.name)


def is_credit_file_name(name: str) -> bool:
    """Return whether ``name`` is like "returns.csv", but not "sales and returns.csv"."""
    stem = get_table_stem(name)
    return keywords.contains_keyword(stem, keywords.RETURN_KEYWORDS) and not (
        set(keywords.split_words(stem)) & {"and", "net", "incl", "with", "without", "excl", "card"}
        or ("credit" in stem.lower() and "sales" in stem.lower() and "note" not in stem.lower())
    )


def find_credit_file_rows(table: Table, row_totals: Floats) -> Bools:
    """Return a mask of the rows of stacked files that hold only negative values, which adjust the other files."""
    file_count = len(table.stacked_file_names)
    has_positive, has_negative = (
        np.bincount(table.row_file_indices, mask, file_count) > 0 for mask in (row_totals > 0, row_totals < 0)
    )
    return (has_negative & ~has_positive & has_positive.any())[table.row_file_indices]


def has_file_per_series(table: Table, dates: np.ndarray, values: Floats) -> bool:
    """Return whether the stacked files mostly cover the same ``dates``, with different ``values``.

    One file per store does. One file per month does not, and nor does a later export of the same sales.
    """
    if not table.stacked_file_names:
        return False
    is_sales_row = ~find_credit_file_rows(table, values)
    file_indices, dates, values = (
        table.row_file_indices[is_sales_row],
        dates[is_sales_row],
        values[is_sales_row],
    )
    timestamps_by_file = [
        dates[file_indices == file_index].astype(np.int64) for file_index in np.unique(file_indices)
    ]
    if len(timestamps_by_file) < 2:
        return False
    earliest_end = min(timestamps.max() for timestamps in timestamps_by_file)
    latest_start = max(timestamps.min() for timestamps in timestamps_by_file)
    median_duration = np.median([np.ptp(timestamps) for timestamps in timestamps_by_file])
    if earliest_end - latest_start <= 0.5 * median_duration:
        return False
    timestamps = dates.astype(np.int64)
    cells = pd.DataFrame({"file": file_indices, "time": timestamps, "value": values})
    cells = cells[(timestamps >= latest_start) & (timestamps <= earliest_end) & (values != 0)]
    # Each file's total for each date is compared, since two stores' single rows often agree by chance.
    date_totals = cells.groupby(["time", "file"])["value"].sum().round(4).unstack()
    return bool(
        date_totals.nunique(axis=1).eq(1)[date_totals.count(axis=1) > 1].mean() < MIN_REEXPORT_FRACTION
    )


def find_superseded_rows(
    table: Table, cell_indices: np.ndarray, dates: np.ndarray, values: Floats
) -> tuple[np.ndarray, list[Notice]]:
    """Return the mask of the rows that a later file supersedes, and a notice if there are any.

    ``cell_indices`` identifies the series and date of each row. Where stacked files overlap in a cell,
    only the file whose ``dates`` end latest is used. Files of credits are compared only with each other.
    """
    if not table.stacked_file_names:
        return np.zeros(len(table), bool), []
    cell_indices = 2 * cell_indices + find_credit_file_rows(table, values)
    end_dates = [
        dates[table.row_file_indices == file_index].max(initial=dates.min())
        for file_index in range(len(table.stacked_file_names))
    ]
    file_ranks = np.argsort(np.argsort(np.array(end_dates), kind="stable"))
    row_ranks = file_ranks[table.row_file_indices]
    max_rank_by_cell = np.zeros(cell_indices.max() + 1, int)
    np.maximum.at(max_rank_by_cell, cell_indices, row_ranks)
    superseded_mask = row_ranks < max_rank_by_cell[cell_indices]
    if not superseded_mask.any():
        return superseded_mask, []
    file_indices = np.unique(table.row_file_indices[superseded_mask])
    file_list = format_list(table.stacked_file_names[file_index] for file_index in file_indices)
    row_count = int(superseded_mask.sum())
    message = f"{file_list}: left out {format_count(row_count, 'row')} that a later file covers too."
    locations = table.format_row_locations(superseded_mask)
    return superseded_mask, [Notice("overlap", message, occurrence_count=row_count, locations=locations)]
