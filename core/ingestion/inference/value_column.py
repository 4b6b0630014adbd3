"""Infers the column to forecast: from the values first, and then from the names."""

import numpy as np

from core.common import keywords
from core.common.notices import (
    AmbiguousInputError,
    Answer,
    InputError,
    SuggestedFix,
    format_flag,
    format_list,
)
from core.ingestion.config import VALUE_FROM_ROW_COUNT
from core.ingestion.inference.column_arithmetic import ColumnArithmetic
from core.ingestion.inference.columns import has_key_name, is_order_id_column, is_row_number_column
from core.ingestion.inference.statuses import RowStatus, find_status_columns
from core.ingestion.inference.units import MAX_ANSWERS, SAMPLE_COUNT
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS, Table

MIN_FILLED_FRACTION = 0.9


def find_value_candidates(table: Table) -> list[Column]:
    """Return the non-date columns that are numeric, or are named like a value and hold any number."""

    def has_values(column: Column) -> bool:
        if column.is_numeric:
            return True
        has_value_name = keywords.normalize_name(column.name) in keywords.VALUE_KEYWORDS.split()
        return has_value_name and bool(np.isfinite(column.distinct_numbers).any())

    columns = list(table.columns.values())[:MAX_INFERENCE_COLUMNS]
    return [column for column in columns if has_values(column) and not column.is_date]


def infer_value_column(
    table: Table, date_name: str, key_names: tuple[str, ...], future: Table | None, template: Table | None
) -> str:
    """Return the name of the column to forecast, or VALUE_FROM_ROW_COUNT for order lines without a quantity.

    Raises AmbiguousInputError if neither the values nor the names prefer one column.
    """
    columns = rank_value_columns(table, date_name, key_names, future, template)
    if len(columns) > 1 and not (future or template):
        raise _build_question(table, columns)
    if columns:
        return columns[0].name
    has_ids = any(is_order_id_column(column) or column.is_integer for column in table.columns.values())
    if has_ids and ColumnArithmetic(table, date_name, []).has_repeated_dates:
        return VALUE_FROM_ROW_COUNT
    cause = f"no column holds numbers to forecast. Its columns are: {format_list(table.columns, 12)}."
    raise InputError(cause, table.name)


def rank_value_columns(
    table: Table, date_name: str, key_names: tuple[str, ...], future: Table | None, template: Table | None
) -> list[Column]:
    """Return the most probable value column of ``table``, followed by any that are just as probable."""
    reserved_names = {keywords.normalize_name(name) for name in (date_name, *key_names)}
    candidates = [
        column
        for column in find_value_candidates(table)
        if keywords.normalize_name(column.name) not in reserved_names and not is_order_id_column(column)
    ]
    arithmetic = ColumnArithmetic(table, date_name, candidates)
    candidates = [column for column in candidates if not arithmetic.is_never_value(column)]
    if len(candidates) < 2:
        return candidates
    is_sale = np.ones(len(table), bool)
    for status_column in find_status_columns(list(table.columns.values())):
        is_sale &= ~status_column.build_row_mask(RowStatus.OTHER_DOCUMENT, RowStatus.CREDIT)

    def score_column(column: Column) -> tuple[int, ...]:
        future_column = future.find_column(column.name) if future else None
        is_in_template = bool(template and template.find_column(column.name))
        name_words = set(keywords.split_words(column.name))
        has_non_value_keyword = not name_words.isdisjoint(keywords.NON_VALUE_KEYWORDS.split())
        ranks = (rank for rank, word in enumerate(keywords.VALUE_KEYWORDS.split()) if word in name_words)
        has_value = (np.nan_to_num(column.distinct_numbers) != 0)[column.codes][is_sale]
        is_filled = ~column.null_value_mask[column.codes][is_sale]
        return (
            not is_row_number_column(column),
            future_column is None or len(future_column.raw_values) == 1,
            is_in_template and column.name != next(iter(table.columns)),
            bool(has_value.any() or column.error_value_mask.any())
            and not arithmetic.is_unlikely_value(column),
            keywords.contains_keyword(column.name, keywords.VALUE_KEYWORDS) - has_non_value_keyword,
            bool(is_filled.sum() >= MIN_FILLED_FRACTION * len(is_filled)),
            -next(ranks, len(keywords.VALUE_KEYWORDS)),
            not has_key_name(column),
            column in arithmetic.quantity_columns,
            "net" in name_words,
        )

    scores = {column: score_column(column) for column in candidates}
    best_columns = [column for column in candidates if scores[column] == max(scores.values())]
    best_columns.sort(key=lambda column: -len(column.raw_values))
    # Columns such as Sales and Gross sales are versions of one measure, so either would do.
    return (
        best_columns[:1]
        if keywords.contains_keyword(best_columns[0].name, keywords.VALUE_KEYWORDS)
        else best_columns
    )


def _build_question(table: Table, columns: list[Column]) -> AmbiguousInputError:
    suggested_answers = [
        Answer(
            SuggestedFix(column.name, "value", column.name),
            format_flag("value", column.name),
            float(np.nansum(column.numbers)),
            tuple(column.distinct_texts[~column.null_value_mask][:SAMPLE_COUNT]),
        )
        for column in columns[:MAX_ANSWERS]
    ]
    return AmbiguousInputError("which column holds the sales to forecast?", table.name, suggested_answers)
