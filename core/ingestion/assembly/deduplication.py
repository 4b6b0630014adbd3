"""Detects repeated sales rows, and drops those that must not be counted."""

import numpy as np
import pandas as pd

from core.common import keywords
from core.common.arrays import Bools, Ints
from core.common.formatting import format_localized
from core.common.group_codes import combine_codes
from core.common.notices import MAX_LOCATIONS, Notice, SuggestedFix, format_list
from core.ingestion.inference.columns import is_row_number_column
from core.ingestion.reshaping.sales import SalesTable
from core.ingestion.reshaping.stacking import FILE_COLUMN_NAME, find_credit_file_rows, find_superseded_rows
from core.ingestion.reshaping.updates import UpdateOrder
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table
from core.timeseries.calendar import Period, infer_period

_INDEX_WORDS = frozenset({"index", "row", "id", "unnamed", "column"})


def apply_updates(sales: SalesTable, keys: tuple[str, ...], order: UpdateOrder) -> tuple[SalesTable, Bools]:
    """Return ``sales`` after each update's policy on closed periods, and a mask of its late rows."""
    table = sales.table
    dates = (
        sales.dates
        if infer_period(sales.observed_dates) is Period.HOUR
        else sales.dates.astype("datetime64[D]")
    )
    is_credit = find_credit_file_rows(table, sales.row_totals).astype(int)
    series_codes = combine_codes([is_credit, *(table[name].group_indices for name in keys)], len(table))
    cell_codes = combine_codes([pd.factorize(dates.astype(np.int64))[0], series_codes], len(table))
    content_codes = _compute_content_codes(table, has_order_lines=False)
    dropped_mask, late_mask = order.resolve_closed_rows(
        table, sales.dates, series_codes, cell_codes, content_codes
    )
    return sales.select_rows(~dropped_mask), late_mask[~dropped_mask]


def deduplicate_rows(
    sales: SalesTable,
    keys: tuple[str, ...] | None,
    duplicate_policy: str | None,
    late_mask: Bools | None = None,
) -> tuple[SalesTable, list[Notice]]:
    """Drop superseded rows and, depending on ``duplicate_policy``, exact duplicates.

    ``keys`` identify one row per date, except for data errors. They are None for order lines, which may repeat.
    The rows in ``late_mask`` neither supersede others nor are superseded.
    """
    table = sales.table
    key_codes = [table[name].group_indices for name in keys or ()]
    cell_codes = combine_codes([sales.date_group_indices, *key_codes], len(table))
    if cell_codes.max() + 1 == len(table):
        return sales, []
    content_codes = _compute_content_codes(table, has_order_lines=keys is None)
    notices: list[Notice] = []
    dropped_mask = np.zeros(len(table), bool)
    if not sales.is_wide:
        identity_codes = content_codes if keys is None else cell_codes
        if late_mask is not None:
            identity_codes = np.where(late_mask, identity_codes.max() + late_mask.cumsum(), identity_codes)
        dropped_mask, notices = find_superseded_rows(table, identity_codes, sales.dates, sales.row_totals)

    if table.stacked_file_names and not sales.is_wide:
        # Overlaps are settled, and a credit note may look exactly like the sale that it reverses.
        content_codes = combine_codes([content_codes, table.row_file_indices], len(table))
    duplicate_mask = _find_repeated_codes(content_codes, ~dropped_mask)
    if duplicate_policy == "once" or (duplicate_policy is None and keys is not None):
        outcome = "repeat an earlier row exactly are counted once"
        fix = SuggestedFix("Count them all", "duplicates", "add")
        dropped_mask |= duplicate_mask
    else:
        outcome = "repeat an earlier row exactly are all counted"
        fix = SuggestedFix("Count them once", "duplicates", "once")
    notices += _build_row_notices(table, duplicate_mask, cause="duplicates", outcome=outcome, fixes=(fix,))
    credit_mask = np.zeros(len(table), bool)
    if table.stacked_file_names:
        credit_mask = find_credit_file_rows(table, sales.row_totals)
        notices += _build_row_notices(
            table, credit_mask, cause="credits", outcome="are credits are netted against the sales"
        )
    if keys is not None:
        notices += _build_row_notices(
            table,
            _find_repeated_codes(cell_codes, ~(dropped_mask | duplicate_mask | credit_mask)),
            cause="same_period",
            outcome="have the series and date of an earlier row are added to it",
        )
    return sales.select_rows(~dropped_mask), notices


def _compute_content_codes(table: Table, has_order_lines: bool) -> Ints:
    """Return a code per row that identical rows share, ignoring row number and file name columns."""
    columns = [
        column
        for column in table.columns.values()
        if not (table.stacked_file_names and column.name == FILE_COLUMN_NAME) and not _is_index_column(column)
    ]
    # Within one file of order lines, a different spelling is a different line, so normalising only costs time.
    compare_raw_text = has_order_lines and not table.stacked_file_names
    column_codes = (column.codes if compare_raw_text else column.group_indices for column in columns)
    return combine_codes(column_codes, len(table))


def _is_index_column(column: Column) -> bool:
    """Return whether ``column`` numbers the rows of an export. An order's id belongs to its content."""
    return _INDEX_WORDS.issuperset(keywords.split_words(column.name)) and is_row_number_column(column)


def _find_repeated_codes(codes: Ints, candidate_mask: Bools) -> Bools:
    """Return a mask of the candidate rows whose code occurs in an earlier candidate row."""
    repeated_mask = np.zeros(len(codes), bool)
    repeated_mask[candidate_mask] = pd.Index(codes[candidate_mask]).duplicated()
    return repeated_mask


def _build_row_notices(
    table: Table, row_mask: Bools, *, cause: str, outcome: str, fixes: tuple[SuggestedFix, ...] = ()
) -> list[Notice]:
    """Return one notice about the rows in ``row_mask``, or none if it selects no row."""
    if not row_mask.any():
        return []
    file_names = dict.fromkeys(map(table.get_file_name, np.flatnonzero(row_mask)[:MAX_LOCATIONS]))
    message = (
        f"{format_list(file_names)}: rows that {outcome}: {format_localized(row_mask.sum())} "
        f"(row {format_list(table.row_numbers[row_mask])})."
    )
    return [Notice(cause, message, int(row_mask.sum()), table.format_row_locations(row_mask), fixes)]
