"""Infers the date column and the key columns that identify a series."""

from collections.abc import Sequence
from itertools import combinations
from math import prod

import numpy as np

from core.common import keywords
from core.common.arrays import Ints
from core.common.group_codes import combine_codes, is_constant_within_groups
from core.common.notices import InputError, format_list
from core.ingestion.reshaping.sales import SalesTable
from core.ingestion.reshaping.stacking import FILE_COLUMN_NAME
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS, Table
from core.timeseries.calendar import infer_period

MAX_KEY_COLUMNS = 5
MAX_KEY_CANDIDATES = 12
KEY_SEARCH_SAMPLE_ROWS = 20_000
# A table may duplicate this fraction of its rows by mistake and still count as one row per series and period.
MAX_DUPLICATE_FRACTION = 0.02


def infer_date_column(table: Table) -> str:
    """Return the name of the date column of ``table``, or raise InputError if it has none."""
    if table.date_column is not None:
        return table.date_column.name
    # Parsing a column that is named like a date gives a better error message: its first invalid cell.
    for column in table.columns.values():
        if keywords.contains_keyword(column.name, "date datum"):
            return column.name
    column_list = format_list(table.columns, 12)
    cause = f"no column holds dates, and the headers are not dates. Its columns are: {column_list}."
    raise InputError(cause, table.name)


def is_order_id_column(column: Column) -> bool:
    """Return whether ``column`` is named like Invoice or OrderNumber, but not Orders, which is a count."""
    name = "".join(keywords.split_words(column.name))
    return any(
        name.removeprefix(word) in ("", "id", "no", "nr", "num", "number", "nummer", "snummer")
        for word in keywords.ORDER_KEYWORDS.split()
        if name.startswith(word)
    )


def is_row_number_column(column: Column) -> bool:
    """Return whether ``column`` holds unique integers that are named like an index or mostly increase by 1."""
    if keywords.contains_keyword(column.name, keywords.PRICE_OR_COST_KEYWORDS):
        return False
    if len(column.raw_values) < max(2, len(column.codes)) or not column.is_integer:
        return False
    if set(keywords.split_words(column.name)) & {"id", "index", "row", "unnamed"}:
        return True
    if keywords.contains_keyword(column.name, keywords.VALUE_KEYWORDS):
        return False
    increments = np.diff(column.numbers)
    return bool((increments > 0).all() and np.median(increments) == 1)


def infer_finest_keys(sales: SalesTable, future: Table | None) -> tuple[str, ...] | None:
    """Return the smallest set of columns that leaves one row per series and date.

    Returns None for order lines, which have no such set.
    """
    if not sales.is_wide and _are_transaction_timestamps(sales.observed_dates):
        return None
    candidates = _find_key_candidates(sales, future)
    source_candidates = [
        column
        for column in candidates
        if column.name != FILE_COLUMN_NAME or not sales.table.stacked_file_names
    ]
    keys = _search_keys(sales, source_candidates)
    if keys is None and not sales.is_wide and sales.has_file_per_series:
        keys = _search_keys(sales, candidates)
    if keys is None:
        return tuple(column.name for column in candidates if not column.is_numeric) if sales.is_wide else None
    if len(keys) == 1:
        keys = _find_id_components(keys[0], candidates) or keys
    key_names = {column.name for column in keys}
    # A key may have a single value so far, such as the only store.
    for column in sales.extra_columns:
        if column.distinct_count == 1 and future and future.find_column(column.name) and has_key_name(column):
            key_names.add(column.name)
    return tuple(name for name in sales.table.columns if name in key_names)


def has_key_name(column: Column) -> bool:
    return keywords.contains_keyword(column.name, keywords.KEY_KEYWORDS)


def _are_transaction_timestamps(dates: np.ndarray) -> bool:
    """Return whether ``dates`` has several irregular times per day, as orders have and periods do not."""
    is_irregular = np.mean(dates.astype(np.int64) % 300 != 0) > 0.5
    return bool(is_irregular and len(dates) > 1.5 * len(np.unique(dates.astype("datetime64[D]"))))


def _find_key_candidates(sales: SalesTable, future: Table | None) -> list[Column]:
    """Return the columns that can be keys: those named like a key first, and text before numbers."""

    def can_be_key(column: Column) -> bool:
        if len(column.raw_values) == 1 or column.is_date or (column.is_numeric and not column.is_integer):
            return False
        if future and not future.find_column(column.name):
            return False
        return _can_be_wide_key(column, sales) if sales.is_wide else _can_be_long_key(column, sales)

    candidates = [column for column in sales.extra_columns[:MAX_INFERENCE_COLUMNS] if can_be_key(column)]
    candidates.sort(key=lambda column: (not has_key_name(column), column.is_numeric))
    return candidates[:MAX_KEY_CANDIDATES]


def _can_be_wide_key(column: Column, sales: SalesTable) -> bool:
    names = list(sales.table.columns)
    period_indices = (index for index, name in enumerate(names) if name in sales.date_and_value_columns)
    first_period_index = next(period_indices, 0)
    # A numeric column to the right of the periods is a summary of them.
    if column.is_numeric and names.index(column.name) > first_period_index and not has_key_name(column):
        return False
    if keywords.contains_keyword(column.name, keywords.TOTAL_KEYWORDS):
        return False
    return not (column.name.startswith("Column ") and is_row_number_column(column))


def _can_be_long_key(column: Column, sales: SalesTable) -> bool:
    price_suffixes = tuple(keywords.PRICE_OR_COST_KEYWORDS.split())
    if column.is_numeric and "".join(keywords.split_words(column.name)).endswith(price_suffixes):
        return False
    is_time = not has_key_name(column) and keywords.contains_keyword(column.name, "time hour zeit")
    return (
        not is_time
        and len(column.raw_values) * 1.5 <= len(sales.table)
        and not is_constant_within_groups(column.group_indices, sales.date_group_indices)
    )


def _search_keys(sales: SalesTable, candidates: list[Column]) -> list[Column] | None:
    """Return the smallest subset of ``candidates`` that, with the date, identifies almost every row.

    Among subsets of equal size, the one with the fewest series is preferred. Returns None if there is no
    such subset, or if its series are too sparse to be a panel.
    """
    date_codes = sales.date_group_indices
    # Whole dates are sampled, because duplicates occur only among the rows of one date.
    date_stride = min(len(date_codes) // KEY_SEARCH_SAMPLE_ROWS + 1, int(date_codes.max()) // 4 + 1)
    sample_rows = np.flatnonzero(date_codes % date_stride == 0)
    if (
        sales.table.stacked_file_names
        and not sales.is_wide
        and all(column.name != FILE_COLUMN_NAME for column in candidates)
        and not sales.has_file_per_series
    ):
        # Overlapping exports duplicate each other's rows, which is no evidence about the keys.
        date_codes = combine_codes([date_codes, sales.table.row_file_indices], len(date_codes))
    median_rows_per_date = np.median(np.bincount(date_codes))
    sample_codes = {column.name: column.group_indices[sample_rows] for column in candidates}
    small_table_tolerance = 0 if sales.is_wide else min(2, len(sample_rows) // 8)
    max_duplicate_count = max(MAX_DUPLICATE_FRACTION * len(sample_rows), small_table_tolerance)

    def is_unique_in_sample(key_set: Sequence[Column]) -> bool:
        combination_count = prod(column.distinct_count for column in key_set)
        if combination_count < median_rows_per_date * (1 - MAX_DUPLICATE_FRACTION):
            return False
        codes = [date_codes[sample_rows], *(sample_codes[column.name] for column in key_set)]
        return _count_duplicates(codes) <= max_duplicate_count

    for key_count in range(MAX_KEY_COLUMNS + 1):
        key_sets = list(filter(is_unique_in_sample, combinations(candidates, key_count)))
        if key_sets:
            best_key_set = min(key_sets[:20], key=lambda key_set: _count_series(key_set, len(date_codes)))
            keys = _add_missing_key(list(best_key_set), candidates, date_codes)
            return keys if sales.is_wide or _is_regular_panel(sales, keys, date_codes) else None
    return None


def _count_duplicates(codes: list[Ints]) -> int:
    """Return the number of rows whose combination of ``codes`` occurs in an earlier row."""
    row_count = len(codes[0])
    return row_count - 1 - int(combine_codes(codes, row_count).max())


def _count_series(keys: Sequence[Column], row_count: int) -> int:
    return int(combine_codes((column.group_indices for column in keys), row_count).max()) + 1


def _add_missing_key(keys: list[Column], candidates: list[Column], date_codes: Ints) -> list[Column]:
    """Extend ``keys`` by a column that only a few rows need, such as a second channel with little history."""
    codes = [date_codes, *(column.group_indices for column in keys)]
    if not _count_duplicates(codes):
        return keys
    for column in candidates:
        is_label = has_key_name(column) or not column.is_numeric
        has_few_values = column.distinct_count * 4 < len(date_codes)
        if is_label and has_few_values and not _count_duplicates([*codes, column.group_indices]):
            return [*keys, column]
    return keys


def _is_regular_panel(sales: SalesTable, keys: list[Column], date_codes: Ints) -> bool:
    """Return whether the series that ``keys`` define have enough rows for the date range.

    Order lines can be unique by coincidence, but each apparent series then has very few rows.
    """
    range_days = np.ptp(sales.observed_dates).astype(np.int64) / 86_400
    period_count = range_days / infer_period(sales.observed_dates).duration_days + 1
    rows_per_series = len(date_codes) / _count_series(keys, len(date_codes))
    is_unique = not _count_duplicates([date_codes, *(column.group_indices for column in keys)])
    is_sparse_panel = (
        is_unique
        and rows_per_series >= max(3, 0.02 * period_count)
        and not any(
            is_order_id_column(column) or _groups_lines(column, sales) for column in sales.extra_columns
        )
    )
    return bool(rows_per_series >= 0.3 * period_count or is_sparse_panel)


def _groups_lines(column: Column, sales: SalesTable) -> bool:
    """Return whether ``column`` divides each date's rows into small groups, as an order number does."""
    return 2 * len(sales.observed_dates) < len(column.raw_values) < 0.9 * len(
        sales.table
    ) and is_constant_within_groups(sales.date_group_indices, column.group_indices)


def _find_id_components(id_column: Column, candidates: list[Column]) -> list[Column] | None:
    """Return the ``candidates`` that compose an id such as "tea_north", as they group and join better."""
    sample_ids = id_column.distinct_texts[id_column.codes[:200]]

    def is_id_component(column: Column) -> bool:
        if column.distinct_count >= id_column.distinct_count:
            return False
        sample_texts = column.distinct_texts[column.codes[:200]]
        return all(text in id_text for text, id_text in zip(sample_texts, sample_ids, strict=True))

    components = list(filter(is_id_component, candidates))
    for key_count in (2, 3):
        for keys in combinations(components, key_count):
            if _count_series(keys, len(id_column.codes)) == id_column.distinct_count:
                return list(keys)
    return None
