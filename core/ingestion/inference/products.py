"""Infers whether a table has one column per product, and which columns those are."""

import numpy as np

from core.common import keywords
from core.common.group_codes import combine_codes
from core.ingestion.inference.column_arithmetic import ColumnArithmetic
from core.ingestion.inference.columns import is_order_id_column, is_row_number_column
from core.ingestion.reshaping.aggregates import find_aggregates
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table

_NON_PRODUCT_KEYWORDS = (
    "id index year month day week hour quarter weekday jahr monat temperature temp rain weather humidity "
    "wind cpi rate visitors customers footfall traffic cost margin profit stock "
    f"{keywords.PRICE_KEYWORDS} {keywords.PROMOTION_KEYWORDS} {keywords.HOLIDAY_KEYWORDS}"
)
_MEASURE_KEYWORDS = "value amount revenue units quantity qty volume net gross tax last previous plan budget"
_AMOUNT_COMPONENT_WORDS = {
    "net",
    "netto",
    "gross",
    "brutto",
    "tax",
    "vat",
    "mwst",
    "iva",
    "tva",
    "debit",
    "credit",
}
SAMPLE_ROWS = 200


def find_product_candidates(table: Table, date_name: str) -> list[Column]:
    """Return the numeric columns of ``table`` that are not date components, covariates, flags, keys or totals."""
    numeric_columns = [
        column
        for name, column in table.columns.items()
        if name != date_name
        and column.is_numeric
        and not column.is_date
        and set(keywords.split_words(name)).isdisjoint(_NON_PRODUCT_KEYWORDS.split())
        and not is_row_number_column(column)
        and not _is_key_column(column)
    ]
    arithmetic = ColumnArithmetic(table, date_name, numeric_columns)
    numeric_columns = [column for column in numeric_columns if not arithmetic.is_never_value(column)]
    non_flag_columns = [column for column in numeric_columns if (np.abs(column.distinct_numbers) > 1).any()]
    # Among many products, an intermittent one may never exceed 1, and so resemble a flag.
    candidates = numeric_columns if len(non_flag_columns) > 4 else non_flag_columns
    return [column for column in candidates if not is_total_column(column, numeric_columns)]


def infer_product_columns(table: Table, date_name: str) -> tuple[str, ...]:
    """Return the names of the product columns, or none if ``table`` has one value column or holds order lines."""
    label_columns = [
        column
        for column in table.columns.values()
        if column.name == date_name or not column.is_numeric or _is_key_column(column)
    ]
    value_columns = [
        column
        for column in table.columns.values()
        if column not in label_columns and keywords.contains_keyword(column.name, keywords.VALUE_KEYWORDS)
    ]
    value_word_sets = [
        set(keywords.split_words(column.name)) & set(keywords.VALUE_KEYWORDS.split())
        for column in value_columns
        if not keywords.contains_keyword(column.name, keywords.TOTAL_KEYWORDS)
    ]
    shared_words = set.intersection(*value_word_sets) if len(value_word_sets) > 1 else set()
    # "Sales north" and "Sales south" are two series; "Sales" and "Quantity" are two measures of one series.
    if value_word_sets and not shared_words:
        return ()
    if any(map(is_order_id_column, table.columns.values())):
        return ()
    product_columns = find_product_candidates(table, date_name)
    arithmetic = ColumnArithmetic(table, date_name, product_columns)
    if arithmetic.quantity_columns or any(map(_is_amount_component, product_columns)):
        return ()
    product_columns = [column for column in product_columns if not arithmetic.is_balance(column)]
    if parts := _select_parts(product_columns):
        product_columns = parts
    elif shared_words:
        product_columns = [column for column in product_columns if column in value_columns]
        measure_words = set(_MEASURE_KEYWORDS.split()) - shared_words
        if any(measure_words.intersection(keywords.split_words(column.name)) for column in product_columns):
            return ()
    label_codes = (column.group_indices for column in label_columns)
    distinct_row_count = combine_codes(label_codes, len(table)).max() + 1
    if len(product_columns) > 1 and distinct_row_count >= 0.98 * len(table):
        return tuple(column.name for column in product_columns)
    return ()


def find_restated_columns(table: Table, date_name: str, product_names: tuple[str, ...]) -> list[str]:
    """Return the columns that would be products, except that they restate sales which ``product_names`` count."""
    columns = find_product_candidates(table, date_name)
    part_names = tuple(column.name for column in _select_parts(columns))
    return (
        [column.name for column in columns if column.name not in part_names]
        if part_names == product_names
        else []
    )


def _is_amount_component(column: Column) -> bool:
    return not set(keywords.split_words(column.name)).isdisjoint(_AMOUNT_COMPONENT_WORDS)


def _select_parts(columns: list[Column]) -> list[Column]:
    """If some of ``columns`` are sums of others, return those that count each sale once, and otherwise none."""
    if len(columns) < 3:
        return []
    values = np.array([column.distinct_numbers[column.codes[:SAMPLE_ROWS]] for column in columns])
    parts_by_index = find_aggregates(values, is_named=lambda _: False)
    if not parts_by_index:
        return []
    totals = np.nansum(values, axis=1)
    largest_indices = [
        index for index in parts_by_index if np.isclose(totals[index], totals.max(), rtol=1e-3)
    ]
    if len(largest_indices) > 1:
        # One total is broken down in several ways, so any other column is a restatement of it too.
        return [
            columns[index]
            for index in sorted(max((parts_by_index[each] for each in largest_indices), key=len))
        ]
    return [column for index, column in enumerate(columns) if index not in parts_by_index]


def is_total_column(column: Column, columns: list[Column]) -> bool:
    """Return whether the name of ``column`` is a total keyword, or has one and it sums the other ``columns``."""
    if not keywords.contains_keyword(column.name, f"{keywords.TOTAL_KEYWORDS} all"):
        return False
    if keywords.normalize_name(column.name) in keywords.TOTAL_KEYWORDS.split():
        return True
    expected_total = sum(np.nansum(addend.numbers) for addend in columns if addend is not column)
    return bool(np.isclose(np.nansum(column.numbers), expected_total, rtol=1e-3))


def _is_key_column(column: Column) -> bool:
    """Return whether ``column`` is named like "Store" or "item_nbr", but not "Store 7" or "Product A"."""
    name_words = set(keywords.split_words(column.name))
    key_words = {*keywords.KEY_KEYWORDS.split(), "id", "nbr", "no", "nr", "number", "code"}
    return bool(name_words) and name_words <= key_words and not any(map(str.isdigit, column.name))
