"""Builds the series table, which has one row per series and holds its keys and static features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from core.common.arrays import Ints, find_first_indices, take_with_default
from core.common.group_codes import combine_codes, is_constant_within_groups
from core.common.notices import Notice, format_count, format_list, quote_text
from core.ingestion.tables.column import Column
from core.ingestion.tables.table import Table


def build_series_index(key_names: Sequence[str], tables: Sequence[Table]) -> tuple[Table, list[Ints]]:
    """Return the sorted series of all ``tables`` and, for each table, the series index of each row."""
    row_counts = [len(table) for table in tables]
    key_columns = [Column.concatenate_columns([table[name] for table in tables]) for name in key_names]
    series_codes = combine_codes((column.group_indices for column in key_columns), sum(row_counts))
    first_rows = find_first_indices(series_codes, int(series_codes.max()) + 1)
    if key_names:
        sort_order = np.lexsort(
            [_compute_natural_ranks(column)[column.codes[first_rows]] for column in reversed(key_columns)]
        )
    else:
        sort_order = np.zeros(1, int)
    columns = {}
    for name, column in zip(key_names, key_columns, strict=True):
        # All series that share a key value get its first spelling.
        spelling_rows = find_first_indices(column.group_indices, column.distinct_count)
        columns[name] = column.select_rows(spelling_rows[column.group_indices[first_rows[sort_order]]])
    series_table = Table("series", columns, np.arange(len(first_rows)))
    return series_table, np.split(np.argsort(sort_order)[series_codes], np.cumsum(row_counts)[:-1])


def _compute_natural_ranks(column: Column) -> Ints:
    """Rank the distinct texts of ``column`` in natural order, so that "Store 2" precedes "Store 10"."""
    texts = pd.Series(column.normalized_texts, dtype=object)
    padded_texts = texts.str.replace(r"\d+", lambda match: match[0].zfill(24), regex=True)
    return pd.factorize(padded_texts, sort=True)[0]


def build_spelling_notices(table: Table, key_names: Sequence[str]) -> list[Notice]:
    """Return a notice for each key column in which different spellings are merged into one value."""
    notices = []
    for name in key_names:
        column = table[name]
        if len(set(column.distinct_texts)) <= column.distinct_count:
            continue
        spelling_groups = pd.Series(column.distinct_texts).groupby(column.normalized_texts).unique()
        merged_spellings = [" = ".join(map(quote_text, texts)) for texts in spelling_groups if len(texts) > 1]
        if merged_spellings:
            message = (
                f"{table.name}: {format_count(len(merged_spellings), 'name')} in {quote_text(name)} "
                f"had several spellings, taken as one: {format_list(merged_spellings, 3)}."
            )
            notices.append(Notice("spelling", message, len(merged_spellings)))
    return notices


def append_static_feature(series_table: Table, name: str, column: Column, source_rows: Ints) -> Table:
    """Return ``series_table`` with the new column ``column[source_rows]``. A row of -1 gives a blank."""
    raw_values = pa.concat_arrays([column.raw_values, pa.array([""])])
    codes = take_with_default(column.codes.astype(np.int32), source_rows, len(column.raw_values))
    feature = replace(column, name=name, codes=codes, raw_values=raw_values)
    feature = feature.select_rows(np.arange(len(source_rows)))
    return replace(series_table, columns={**series_table.columns, name: feature})


def find_static_feature_rows(
    series_table: Table, key_names: Sequence[str], column: Column, series_indices: Ints
) -> Ints:
    """Return, for each series, the row of ``column`` that holds its static feature value, or -1.

    ``series_indices`` is the series of each row. A series without a value takes the row of another series
    that shares a key which determines the feature, as an item determines its category.
    """
    filled_rows = np.flatnonzero(column.filled_row_mask)
    first_indices = find_first_indices(series_indices[filled_rows], len(series_table))
    source_rows = take_with_default(filled_rows, first_indices, -1)
    for key_name in key_names:
        has_row = source_rows >= 0
        key_column = series_table[key_name]
        key_groups = key_column.group_indices
        if (
            has_row.any()
            and not has_row.all()
            and is_constant_within_groups(column.group_indices[source_rows[has_row]], key_groups[has_row])
        ):
            first_in_group = find_first_indices(key_groups[has_row], key_column.distinct_count)
            group_rows = take_with_default(source_rows[has_row], first_in_group, -1)
            source_rows = np.where(has_row, source_rows, group_rows[key_groups])
    return source_rows


def convert_to_frame(series_table: Table, names: Sequence[str], *, parse_numbers: bool) -> pd.DataFrame:
    """Return the columns ``names`` as text or, with ``parse_numbers``, as floats where they are numeric."""
    columns = {name: _convert_column(series_table[name], parse_numbers) for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(series_table)))


def _convert_column(column: Column, parse_numbers: bool) -> np.ndarray | pd.api.extensions.ExtensionArray:
    if (
        parse_numbers
        and column.is_numeric
        and (np.isfinite(column.distinct_numbers) | column.null_value_mask).all()
    ):
        return column.numbers
    spelling_codes = column.codes[find_first_indices(column.group_indices, column.distinct_count)]
    return pd.array(column.distinct_texts[spelling_codes][column.group_indices], dtype="str")
