"""Infers how a side table joins: by series key, static feature, date, calendar label, or a combination."""

from functools import partial

import numpy as np

from core.common import keywords
from core.common.group_codes import combine_codes, is_constant_within_groups
from core.ingestion.config import DATE_JOIN_TARGET
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import MAX_INFERENCE_COLUMNS, Table

_ID_WORDS = {"id", "nbr", "no", "nr", "number", "code", "key"}


def infer_join(table: Table, series_table: Table, calendar_columns: dict[str, Column]) -> dict[str, str]:
    """Return the join target of each joining column of ``table``.

    A target is DATE_JOIN_TARGET, or the name of a column of ``series_table`` or of ``calendar_columns``,
    which is keyed by normalized name.
    """
    date_column = table.date_column
    join = {date_column.name: DATE_JOIN_TARGET} if date_column else {}
    columns = [
        column for column in list(table.columns.values())[:MAX_INFERENCE_COLUMNS] if not column.is_date
    ]
    for label_column in series_table.columns.values():
        unjoined_columns = [column for column in columns if column.name not in join]
        score_column = partial(_compute_similarity, label_column=label_column)
        best_column = max(unjoined_columns, key=score_column, default=None)
        if best_column is None or not score_column(best_column):
            continue
        joined_labels = [series_table[target] for target in join.values() if series_table.find_column(target)]
        if not _is_redundant_label(label_column, joined_labels):
            join[best_column.name] = label_column.name
    if date_column:
        if _is_static_date_column(table, date_column, join):
            del join[date_column.name]
        return join
    shared_columns = [
        column
        for column in columns
        if column.name not in join and keywords.normalize_name(column.name) in calendar_columns
    ]
    if finest_column := max(shared_columns, key=lambda column: column.distinct_count, default=None):
        join[finest_column.name] = calendar_columns[keywords.normalize_name(finest_column.name)].name
    return join


def _is_static_date_column(table: Table, date_column: Column, join: dict[str, str]) -> bool:
    """Return whether ``date_column`` is a static feature, such as the opening day in a table of stores."""
    key_codes = [table[name].group_indices for name, target in join.items() if target != DATE_JOIN_TARGET]
    if not key_codes or keywords.normalize_name(date_column.name) in keywords.DATE_KEYWORDS.split():
        return False
    return bool(combine_codes(key_codes, len(table)).max() + 1 == len(table))


def _is_redundant_label(label_column: Column, joined_labels: list[Column]) -> bool:
    """Return whether one of ``joined_labels`` determines ``label_column``, as a store determines its region.

    Joining on such a label as well could only lose rows.
    """
    return any(
        is_constant_within_groups(label_column.group_indices, joined_label.group_indices)
        for joined_label in joined_labels
    )


def _compute_similarity(column: Column, label_column: Column) -> float:
    """Score ``column`` as a join partner of ``label_column``, from 0 (no match) to 3 (the same name)."""
    if keywords.normalize_name(column.name) == keywords.normalize_name(label_column.name):
        return 3
    label_values = set(label_column.normalized_texts) - {""}
    shared_count = len(label_values.intersection(column.normalized_texts))
    overlap = shared_count / max(1, min(len(label_values), column.distinct_count))
    column_words = set(keywords.split_words(column.name)) - _ID_WORDS
    label_words = set(keywords.split_words(label_column.name)) - _ID_WORDS
    if column_words == label_words:
        return 1 + overlap if overlap else 0
    # Small numbers and single letters overlap by coincidence.
    is_distinctive = not label_column.is_numeric and np.mean([len(text) for text in label_values] or 0) >= 2
    return overlap if is_distinctive and overlap >= 0.8 else 0
