"""Detects the columns of a date table that name events, or that hold one measure for several regions."""

import re
from collections import defaultdict

from core.common import keywords
from core.common.group_codes import is_constant_within_groups
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table


def is_event_name_column(column: Column) -> bool:
    """Return whether ``column`` holds text and is null in more than half of its rows."""
    return not column.is_numeric and bool(column.null_value_mask[column.codes].mean() > 0.5)


def is_event_type_column(column: Column, columns: list[Column]) -> bool:
    """Return whether ``column`` only classifies the events that another of ``columns`` names.

    Using both columns would mark the same days twice. Of two equivalent columns, the later is the type.
    """
    if not is_event_name_column(column):
        return False
    for name_column in columns:
        if not is_event_name_column(name_column) or name_column.distinct_count < column.distinct_count:
            continue
        is_finer = name_column.distinct_count > column.distinct_count
        if (
            (is_finer or columns.index(name_column) < columns.index(column))
            and (name_column.null_value_mask[name_column.codes] == column.null_value_mask[column.codes]).all()
            and is_constant_within_groups(column.group_indices, name_column.group_indices)
        ):
            return True
    return False


def find_regional_columns(
    columns: list[Column], series_table: Table
) -> dict[str, tuple[Column, dict[str, str]]]:
    """Find groups of ``columns``, such as rain_North and rain_South, that split one measure by a series label.

    The result maps each measure name to the label column of ``series_table`` and to the column name for
    each value of that label.
    """
    regional_columns = {}
    for label_column in series_table.columns.values():
        if label_column.distinct_count > len(columns) * 2:
            continue
        label_words = set(keywords.split_words(label_column.name))
        for measure_name, names_by_value in _group_columns_by_measure(columns, label_column).items():
            # Columns are numbered for many reasons, so those of a numeric label must also name the label.
            is_coincidental = label_column.is_numeric and label_words.isdisjoint(
                keywords.split_words(measure_name)
            )
            if len(names_by_value) * 2 > label_column.distinct_count and not is_coincidental:
                group_name = measure_name or f"value for {label_column.name}"
                regional_columns[group_name] = (label_column, names_by_value)
    return regional_columns


def _group_columns_by_measure(columns: list[Column], label_column: Column) -> dict[str, dict[str, str]]:
    """Return ``{measure name: {label value: column name}}`` for the headers that contain a label value.

    The measure name is what remains of the header without the label value.
    """
    names_by_measure: dict[str, dict[str, str]] = defaultdict(dict)
    for label_value in sorted(set(label_column.normalized_texts) - {""}, key=len, reverse=True):
        pattern = re.compile(rf"(?:(.*?)[\W_]+)?{re.escape(label_value)}(?:[\W_]+(.*))?", re.IGNORECASE)
        for column in columns:
            if match := pattern.fullmatch(column.name):
                measure_name = " ".join(filter(None, match.groups()))
                names_by_measure[measure_name][label_value] = column.name
    return names_by_measure
