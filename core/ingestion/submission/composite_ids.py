"""Splits template ids that are composed of series labels and a date or a block suffix.

A stem is the part of an id that identifies the series.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from core.common import keywords
from core.common.arrays import Ints, find_first_indices
from core.common.group_codes import combine_codes, is_constant_within_groups
from core.common.notices import InputError, quote_text
from core.ingestion.tables.column import Column
from core.ingestion.tables.row_matching import match_rows
from core.ingestion.tables.table import Table
from core.timeseries.dates import Dates

ID_SEPARATORS = ("_", "-", "|", "/", ":", " ", ".", ";", "#")


@dataclass(frozen=True, eq=False)
class _StemFormat:
    """A stem is the cells of ``column_names`` in one row of ``series_table``, joined by ``separator``."""

    series_table: Table
    column_names: tuple[str, ...]
    separator: str


def has_duplicate_keys(table: Table, key_names: Sequence[str]) -> bool:
    """Return whether two rows of ``table`` are equal in all of the columns ``key_names``."""
    row_codes = combine_codes((table[name].group_indices for name in key_names), len(table))
    return bool(row_codes.max() + 1 < len(table))


def split_dated_ids(
    table: Table, id_column: Column, history: Table, key_names: Sequence[str]
) -> tuple[Table, Dates]:
    """Split ids such as 12_tea_2024-01-31, whose fields may be in any order, into key columns and dates."""
    ids = id_column.cells
    sample_ids = ids[:: 1 + len(ids) // 30]
    for separator, date_slice in _iter_date_slices(sample_ids):
        stems, date_texts = _extract_date_fields(sample_ids, separator, date_slice)
        if not _are_all_dates(date_texts):
            continue
        if _infer_stem_format(set(stems.to_pylist()), history, key_names, [separator]) is None:
            continue
        stems, date_texts = _extract_date_fields(ids, separator, date_slice)
        name = id_column.name
        date_column = replace(Column.build_from_texts(name, date_texts), date_order=id_column.date_order)
        key_table = _build_key_table(
            table, Column.build_from_texts(name, stems), history, key_names, separators=[separator]
        )
        return key_table, replace(table, columns={name: date_column}).parse_date_column(name)
    raise _build_unknown_id_error(table, id_column)


def _build_unknown_id_error(table: Table, id_column: Column) -> InputError:
    return table.build_row_error(
        0,
        f"the id {quote_text(id_column.cells[0])} is neither in a file of rows to forecast nor composed of "
        "the series' names, so the template cannot be filled.",
    )


def _iter_date_slices(sample_ids: np.ndarray) -> Iterator[tuple[str, slice]]:
    """Yield each separator with each slice of one to three fields that could hold the date."""
    for separator in ID_SEPARATORS:
        field_count = min(text.count(separator) for text in sample_ids) + 1
        for date_field_count in (3, 2, 1):
            if field_count > date_field_count:
                yield separator, slice(-date_field_count, None)
                for start_index in range(field_count - date_field_count):
                    yield separator, slice(start_index, start_index + date_field_count)


def _extract_date_fields(ids: np.ndarray, separator: str, date_slice: slice) -> tuple[pa.Array, pa.Array]:
    """Return ``ids`` without the fields at ``date_slice``, and those fields as date texts."""
    separator_pattern = f"[{separator}]"
    field_pattern = f"[^{separator}]*"
    is_suffix = date_slice.stop is None
    field_count = -date_slice.start if is_suffix else date_slice.stop - date_slice.start
    date_group = f"({field_pattern}(?:{separator_pattern}{field_pattern}){{{field_count - 1}}})"
    if is_suffix:
        pattern = f"^(.*){separator_pattern}{date_group}()$"
    else:
        prefix_group = f"((?:{field_pattern}{separator_pattern}){{{date_slice.start}}})"
        pattern = f"^{prefix_group}{date_group}{separator_pattern}(.*)$"
    id_array = pa.array(ids, pa.string())
    stems = pc.replace_substring_regex(id_array, pattern, r"\1\3")
    date_texts = pc.replace_substring_regex(id_array, pattern, r"\2")
    return stems, pc.replace_substring(date_texts, "_", "-")


def _are_all_dates(texts: Sequence[str]) -> bool:
    return not np.isnat(Column.build_from_texts("date", texts).date_candidates[0]).any()


def _build_series_table(history: Table, key_names: Sequence[str]) -> Table:
    """Return one row per series, with at most seven columns: the keys and then the static columns."""
    series_indices = combine_codes((history[name].group_indices for name in key_names), len(history))
    label_names = [
        name
        for name, column in history.columns.items()
        if name in key_names or is_constant_within_groups(column.group_indices, series_indices)
    ]
    label_names.sort(key=lambda name: name not in key_names)
    first_rows = find_first_indices(series_indices, int(series_indices.max()) + 1)
    columns = {name: history[name].select_rows(first_rows) for name in label_names[:7]}
    return Table(history.name, columns, history.row_numbers[first_rows])


def _infer_stem_format(
    stems: set[str], history: Table, key_names: Sequence[str], separators: Sequence[str]
) -> _StemFormat | None:
    """Return the format that reproduces the most ``stems`` from ``history``, or None if none matches any.

    The search stops at the first format that reproduces more than half of them.
    """
    series_table = _build_series_table(history, key_names)
    cells = {name: column.normalized_texts[column.codes] for name, column in series_table.columns.items()}
    expected_stems = {keywords.normalize_name(stem) for stem in stems}
    sample_stems = sorted(expected_stems)[:: 1 + len(expected_stems) // 20]
    # Only columns whose values occur in the stems are permuted.
    candidate_names = [
        name
        for name, column in series_table.columns.items()
        if np.mean([any(text in stem for text in column.normalized_texts) for stem in sample_stems]) >= 0.5
    ]
    best_format = None
    best_match_count = 0
    for column_count in range(min(len(candidate_names), 5) + 1):
        candidate_separators = separators if column_count > 1 else separators[:1]
        for column_names in permutations(candidate_names, column_count):
            if has_duplicate_keys(series_table, column_names):
                continue
            for separator in candidate_separators:
                composed_stems = _compose_stems([cells[name] for name in column_names], separator)
                match_count = len(expected_stems.intersection(composed_stems))
                if match_count > best_match_count:
                    best_format = _StemFormat(series_table, column_names, separator)
                    best_match_count = match_count
                if best_match_count * 2 > len(expected_stems):
                    return best_format
    return best_format


def _compose_stems(cells_by_column: list[np.ndarray], separator: str) -> list[str]:
    """Join the cells of each row with ``separator``. Without columns, the only stem is the empty string."""
    return [separator.join(row) for row in zip(*cells_by_column, strict=True)] or [""]


def _build_key_table(
    table: Table, stem_column: Column, history: Table, key_names: Sequence[str], separators: Sequence[str]
) -> Table:
    """Return ``table`` with only the key columns that ``stem_column`` encodes.

    A stem that ``history`` lacks is split at the separator, and becomes a new series.
    """
    stems = stem_column.distinct_texts
    stem_format = _infer_stem_format(set(stems), history, key_names, separators)
    if stem_format is None:
        raise _build_unknown_id_error(table, next(iter(table.columns.values())))
    series_table = stem_format.series_table
    field_names = stem_format.column_names
    history_stems = _compose_stems([series_table[name].cells for name in field_names], stem_format.separator)
    series_rows = match_rows(
        [Column.build_from_texts("", stems)], [Column.build_from_texts("", history_stems)]
    )
    columns = {}
    for name in key_names:
        key_texts = series_table[name].cells[series_rows]
        for stem_index in np.flatnonzero(series_rows < 0):
            stem = stems[stem_index]
            fields = stem.split(stem_format.separator, len(field_names) - 1)
            key_texts[stem_index] = dict(zip(field_names, fields, strict=False)).get(name, stem)
        key_column = Column.build_from_texts(name, key_texts)
        columns[name] = replace(key_column, codes=key_column.codes[stem_column.codes])
    return replace(table, columns=columns)


def split_block_ids(
    table: Table, id_column: Column, history: Table, key_names: Sequence[str]
) -> tuple[Table, Ints]:
    """Return the key columns of a wide template, and the block offset of each row.

    A block is one forecast window, and its ids share a suffix (their last word). The block whose suffix
    ``history`` also uses has offset 0, and starts immediately after the history.
    """
    id_fields = pd.Series(id_column.cells, dtype="str").str.extract(r"^(.*)([_\-|/ .][^\W_]+)$").fillna("")
    stems = id_fields[0]
    block_indices, suffixes = pd.factorize(id_fields[1])
    has_blocks = len(suffixes) <= 12 and (np.diff(block_indices) >= 0).all() and all(suffixes)
    if has_blocks and stems[block_indices == 0].tolist() * len(suffixes) == stems.tolist():
        history_block_index = _find_history_block_index(history, suffixes)
        suffix = suffixes[history_block_index]
        stripped_columns = {name: _remove_suffix(column, suffix) for name, column in history.columns.items()}
        stripped_history = replace(history, columns=stripped_columns)
        if _infer_stem_format(set(stems), stripped_history, key_names, ID_SEPARATORS):
            stem_column = Column.build_from_texts(id_column.name, stems)
            key_table = _build_key_table(
                table, stem_column, stripped_history, key_names, separators=ID_SEPARATORS
            )
            restored_columns = {
                name: column if stripped_columns[name] is history[name] else _append_suffix(column, suffix)
                for name, column in key_table.columns.items()
            }
            return replace(key_table, columns=restored_columns), block_indices - history_block_index
    key_table = _build_key_table(table, id_column, history, key_names, separators=ID_SEPARATORS)
    return key_table, np.zeros(len(table), int)


def _find_history_block_index(history: Table, suffixes: Sequence[str]) -> int:
    """Return the index of the first of ``suffixes`` that ends every value of a ``history`` column, or 0."""
    for block_index, suffix in enumerate(suffixes):
        if any(_has_suffix(column, suffix) for column in history.columns.values()):
            return block_index
    return 0


def _has_suffix(column: Column, suffix: str) -> bool:
    return all(text.endswith(suffix) for text in column.distinct_texts)


def _remove_suffix(column: Column, suffix: str) -> Column:
    """Return ``column`` without ``suffix``, or the same object unless every value ends with it."""
    if not _has_suffix(column, suffix):
        return column
    return replace(column, raw_values=pa.array([text.removesuffix(suffix) for text in column.distinct_texts]))


def _append_suffix(column: Column, suffix: str) -> Column:
    return replace(column, raw_values=pa.array([text + suffix for text in column.distinct_texts]))
