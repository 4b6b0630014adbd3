"""Determines the series and the period that each cell of a submission template requests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from core.common import keywords
from core.common.arrays import Ints, find_first_indices, take_with_default
from core.common.notices import InputError, quote_text
from core.ingestion.reshaping.wide_tables import find_period_columns, parse_period_dates
from core.ingestion.submission.composite_ids import has_duplicate_keys, split_block_ids, split_dated_ids
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table
from core.timeseries.calendar import Calendar
from core.timeseries.dates import Dates


@dataclass(frozen=True, eq=False)
class SubmissionTemplate:
    """A parsed template. ``keys`` has the rows of ``table``; ``period_numbers`` is rows × ``output_columns``."""

    table: Table
    output_columns: tuple[str, ...]
    keys: Table
    period_numbers: Ints


def read_template(
    table: Table,
    history: Table,
    future: Table | None,
    date_name: str,
    key_names: Sequence[str],
    calendar: Calendar,
    last_period_number: int,
) -> SubmissionTemplate:
    """Parse a template that has a column per date, a column per forecast step, or a row per series and date.

    ``history`` holds only the columns that describe rows, and ends at ``last_period_number``.
    """
    id_column, *other_columns = table.columns.values()
    if not other_columns:
        raise InputError("a template needs a column of ids and a column to fill.", table.name)
    if output_names := find_period_columns(table, ()):
        if table.has_columns(key_names):
            key_table = table
        else:
            key_table, _ = split_block_ids(table, id_column, history, key_names)
        header_periods = calendar.compute_period_numbers(parse_period_dates(table, ()))
        period_numbers = np.broadcast_to(header_periods, (len(table), len(output_names)))
    elif output_names := _find_step_columns(table):
        if table.has_columns(key_names) and not has_duplicate_keys(table, key_names):
            key_table = table
            block_offsets = np.zeros(len(table), int)
        else:
            key_table, block_offsets = split_block_ids(table, id_column, history, key_names)
        step_count = len(output_names)
        period_numbers = last_period_number + 1 + block_offsets[:, None] * step_count + np.arange(step_count)
    else:
        key_table, dates = _resolve_long_rows(
            table, history, future, date_name=date_name, key_names=key_names
        )
        output_names = [_infer_output_column(table, history, key_names)]
        period_numbers = calendar.compute_period_numbers(dates)[:, None]
    return SubmissionTemplate(
        table=table, output_columns=tuple(output_names), keys=key_table, period_numbers=period_numbers
    )


def _find_step_columns(table: Table) -> list[str]:
    """Return the numbered headers, such as F1, F2, F3, if there are several and they are consecutive."""
    steps_by_name = {}
    for name in list(table.columns)[1:]:
        if match := re.fullmatch(r"(\D*)(\d+)", name):
            steps_by_name[name] = int(match[2])
    steps = list(steps_by_name.values())
    is_sequence = len(steps) > 1 and steps == list(range(steps[0], steps[0] + len(steps)))
    return list(steps_by_name) if is_sequence else []


def _infer_output_column(table: Table, history: Table, key_names: Sequence[str]) -> str:
    """Return the name of the column to fill in a long template. A tie goes to the rightmost column."""

    def score_column(column: Column) -> tuple[bool, bool]:
        has_value_name = keywords.contains_keyword(
            column.name, f"{keywords.VALUE_KEYWORDS} forecast prediction"
        )
        return not history.find_column(column.name), has_value_name

    _, *non_id_columns = table.columns.values()
    label_columns = [table.date_column, *(table.find_column(name) for name in key_names)]
    candidates = [column for column in non_id_columns if column not in label_columns] or non_id_columns
    return max(reversed(candidates), key=score_column).name


def _resolve_long_rows(
    table: Table, history: Table, future: Table | None, date_name: str, key_names: Sequence[str]
) -> tuple[Table, Dates]:
    """Return the keys and the date of each row, from its columns, its row in ``future``, or its id's fields."""
    if table.date_column and table.has_columns(key_names):
        return table, table.parse_date_column(table.date_column.name)
    id_column = next(iter(table.columns.values()))
    future_id_column = _find_future_id_column(future, id_column) if future else None
    if future is None or future_id_column is None:
        return split_dated_ids(table, id_column, history, key_names)
    future_rows = _find_future_rows(id_column, future_id_column)
    if (future_rows < 0).any():
        row_index = int(np.argmin(future_rows))
        cause = f"the id {quote_text(id_column.cells[row_index])} is not in {future.name}."
        raise table.build_row_error(row_index, cause)
    return future.select_rows(future_rows), future.parse_date_column(date_name)[future_rows]


def _find_future_id_column(future: Table, id_column: Column) -> Column | None:
    """Return a column of ``future`` whose values are unique and include most values of ``id_column``.

    The column of the same name is tried first.
    """
    same_name_column = future.find_column(id_column.name)
    for column in sorted(future.columns.values(), key=lambda column: column is not same_name_column):
        is_unique = len(column.raw_values) == len(future) == len(column.trimmed_values.unique())
        if is_unique and np.mean(_find_value_indices(id_column, column) >= 0) > 0.5:
            return column
    return None


def _find_future_rows(id_column: Column, future_id_column: Column) -> Ints:
    """Return, for each row of ``id_column``, the row of ``future_id_column`` with the same id, or -1."""
    rows_by_value = find_first_indices(future_id_column.codes, len(future_id_column.raw_values))
    value_indices = _find_value_indices(id_column, future_id_column)
    return take_with_default(rows_by_value, value_indices, -1)[id_column.codes]


def _find_value_indices(column: Column, reference_column: Column) -> Ints:
    """Return the index of each distinct value of ``column`` among those of ``reference_column``, or -1."""
    return pc.index_in(column.trimmed_values, reference_column.trimmed_values).fill_null(-1).to_numpy()
