"""Builds a ``Table`` from the cells of any file format: locates the header and drops rows that are not data."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from joblib import Parallel, delayed

from core.common import keywords
from core.common.arrays import Bools, Ints
from core.common.formatting import format_localized
from core.common.notices import EmptyTableError, InputError, Notice, format_count, format_list
from core.ingestion.tables.column import Column
from core.ingestion.tables.date_parser import find_months_and_quarters, parse_dates
from core.ingestion.tables.table import HEADER_LEVEL_SEPARATOR, Table
from core.ingestion.tables.year_labels import compute_calendar_years, match_year_label

MAX_COLUMNS = 20_000
HEADER_SEARCH_ROWS = 40
# Starting a thread pool takes about 15 ms, which is longer than encoding a smaller table.
MIN_PARALLEL_ROWS = 50_000
_MAX_HEADERLESS_COLUMNS = 50
_MIN_YEAR_HEADER_COLUMNS = 3


def find_header(name: str, rows: list[list[str]], header_row: int | None) -> tuple[list[str], int]:
    """Return the column headers, and the number of ``rows`` before the data.

    ``header_row`` is 1-based. It is 0 for a file without a header, whose headers are then empty strings, and None
    to infer the row.
    """
    if header_row is not None and header_row > len(rows):
        cause = f"the header cannot be row {format_localized(header_row)}: there are fewer rows."
        raise InputError(cause, name)
    is_inferred = header_row is None
    header_index = _infer_header_index(rows) if header_row is None else max(header_row - 1, 0)
    headers = rows[header_index]
    check_column_count(name, len(headers))
    following_rows = rows[header_index + 1 :]
    if header_row == 0 or (is_inferred and _is_data_row(headers, following_rows)):
        return [""] * len(headers), header_index
    if is_inferred and following_rows:
        merged_headers = _merge_year_headers(headers, following_rows[0]) or _merge_date_headers(
            headers, following_rows[0]
        )
        if merged_headers:
            return merged_headers, header_index + 2
    if header_index > 0:
        upper_row = rows[header_index - 1]
        headers = (
            _merge_year_headers(upper_row, headers)
            or _merge_date_headers(upper_row, headers)
            or _merge_split_headers(upper_row, headers)
            or headers
        )
    return headers, header_index + 1


def check_column_count(name: str, column_count: int) -> None:
    """Raise ``InputError`` for the file ``name`` if ``column_count`` exceeds ``MAX_COLUMNS``."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"it has {format_localized(column_count)} columns, and the limit is {format_localized(MAX_COLUMNS)}.",
            name,
        )


def build_table(
    name: str, headers: list[str], cells: list[pa.Array], row_numbers: Ints, delimiter: str = ""
) -> Table:
    """Build a table from ``cells``, which has one string array per header.

    Columns with neither a header nor a value are dropped, as are rows that are not data.
    """
    # Arrow releases the GIL, so threads encode the columns in parallel.
    tasks = map(delayed(Column.build_from_array), _build_column_names(headers), cells, strict=True)
    columns = Parallel(n_jobs=-1 if len(row_numbers) >= MIN_PARALLEL_ROWS else 1, prefer="threads")(tasks)
    headers_by_column = {
        column: header
        for column, header in zip(columns, headers, strict=True)
        if header.strip() or not column.blank_value_mask.all()
    }
    table = Table(
        name=name,
        columns={column.name: column for column in headers_by_column},
        row_numbers=row_numbers,
        delimiter=delimiter,
        raw_headers={column.name: header for column, header in headers_by_column.items()},
    )
    table = _drop_non_data_rows(table)
    if not len(table):
        raise EmptyTableError("there is a header but no rows under it.", name)
    return table


def _merge_year_headers(upper_row: list[str], lower_row: list[str]) -> list[str]:
    """Merge years in ``upper_row`` with the months or quarters in ``lower_row``, as in "Jan 2024".

    A year applies until the next non-blank cell of ``upper_row``. The result is empty if fewer than
    ``_MIN_YEAR_HEADER_COLUMNS`` headers get a year.
    """
    upper_cells = (upper_row + [""] * len(lower_row))[: len(lower_row)]
    headers = [lower if lower.strip() else upper for upper, lower in zip(upper_cells, lower_row, strict=True)]
    period_flags = find_months_and_quarters(lower_row)
    starts = [index for index, cell in enumerate(upper_cells) if cell.strip()]
    period_count = 0
    for start, stop in pairwise([*starts, len(lower_row)]):
        indices = [index for index in range(start, stop) if period_flags[index]]
        if indices and (year_label := match_year_label(upper_cells[start])):
            periods = [lower_row[index].strip() for index in indices]
            years = compute_calendar_years(year_label, periods)
            for index, period, year in zip(indices, periods, years, strict=True):
                headers[index] = f"{period} {year}"
            period_count += len(indices)
    return headers if period_count >= _MIN_YEAR_HEADER_COLUMNS else []


def _merge_date_headers(upper_row: list[str], lower_row: list[str]) -> list[str]:
    """Merge dates in ``upper_row`` with labels that repeat under each, such as Qty and Value, if there are any."""
    labels = [cell.strip() for cell in lower_row]
    counts = Counter(label for label in labels if label and not any(map(str.isdigit, label)))
    repeated_labels = {label for label, count in counts.items() if count >= _MIN_YEAR_HEADER_COLUMNS}
    if len(repeated_labels) < 2 or any(label[:1].isdigit() for label in labels):
        return []
    upper_cells = [cell.strip() for cell in (upper_row + [""] * len(labels))[: len(labels)]]
    date_flags = ~np.isnat(parse_dates(upper_cells, "dmy")) | ~np.isnat(parse_dates(upper_cells, "mdy"))
    headers = []
    parent_index = 0
    for index, label in enumerate(labels):
        parent_index = index if upper_cells[index] else parent_index
        parent = upper_cells[parent_index]
        if label in repeated_labels:
            headers.append(f"{parent}{HEADER_LEVEL_SEPARATOR if date_flags[parent_index] else ' '}{label}")
        else:
            headers.append(label or upper_cells[index])
    return headers if date_flags.sum() >= _MIN_YEAR_HEADER_COLUMNS else []


def _merge_split_headers(upper_row: list[str], lower_row: list[str]) -> list[str]:
    """Merge label headers in ``upper_row`` with the periods to their right in ``lower_row``, or else return nothing."""
    label_count = next((index for index, cell in enumerate(lower_row) if cell.strip()), 0)
    labels = [cell for cell in upper_row if cell.strip()]
    if not label_count or labels != upper_row[:label_count] or len(labels) < 2:
        return []
    return (
        [] if np.isnat(parse_dates([lower_row[label_count]], "dmy"))[0] else labels + lower_row[label_count:]
    )


def _infer_header_index(rows: list[list[str]]) -> int:
    """Return the index of the first row with about as many filled cells as a data row, which skips titles."""
    filled_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    for index, (upper_row, row) in enumerate(pairwise(rows), 1):
        filled_counts[index] += filled_counts[index - 1] if _merge_split_headers(upper_row, row) else 0
    # The cell above a column of row labels is often blank.
    filled_counts = [
        count + (count == len(row) - 1 > 1 and not row[0].strip())
        for count, row in zip(filled_counts, rows, strict=True)
    ]
    frequencies = Counter(filled_count for filled_count in reversed(filled_counts) if filled_count)
    modal_count = frequencies.most_common(1)[0][0] if frequencies else 0
    threshold = min(modal_count, max(2, 0.7 * modal_count))
    return next(index for index, filled_count in enumerate(filled_counts) if filled_count >= threshold)


def _is_data_row(row: list[str], following_rows: list[list[str]]) -> bool:
    """Return whether ``row`` contains a date, and the column of its first date has dates in ``following_rows``."""
    if len(row) > _MAX_HEADERLESS_COLUMNS:
        return False
    date_indices = [
        index for index, cell in enumerate(row) if Column.build_from_array("", pa.array([cell])).is_date
    ]
    if not date_indices:
        return False
    date_index = date_indices[0]
    following_cells = [cells[date_index] for cells in following_rows if len(cells) > date_index]
    return Column.build_from_texts("", following_cells).is_date


def _build_column_names(headers: list[str]) -> list[str]:
    """Collapse whitespace in ``headers``, name blank ones "Column N", and number duplicates as "Name (2)"."""
    names = []
    name_counts = Counter[str]()
    for column_number, header in enumerate(headers, 1):
        name = " ".join(header.split()) or f"Column {column_number}"
        normalized_name = keywords.normalize_name(name)
        name_counts[normalized_name] += 1
        occurrence = name_counts[normalized_name]
        names.append(name if occurrence == 1 else f"{name} ({occurrence})")
    return names


def _drop_non_data_rows(table: Table) -> Table:
    """Drop empty rows, repeated headers, and the footer notes that exports print under the last row."""
    filled_counts = np.full(len(table), len(table.columns), np.int32)
    header_mask = np.ones(len(table), bool)
    for column in table.columns.values():
        if column.blank_value_mask.any():
            filled_counts -= column.blank_value_mask[column.codes]
        if header_mask.any():
            equals_name = pc.equal(column.trimmed_values, column.name).to_numpy(zero_copy_only=False)
            header_mask &= equals_name[column.codes]
    data_mask = (filled_counts > 0) & ~header_mask
    notices = []
    footer_rows = _find_footer_rows(table, filled_counts, data_mask)
    if footer_rows:
        data_mask[footer_rows] = False
        notices.append(_build_footer_notice(table, footer_rows))
    metadata_rows = _find_metadata_rows(table, data_mask)
    if len(metadata_rows):
        data_mask[metadata_rows] = False
        notices += table.drop_rows(
            np.isin(np.arange(len(table)), metadata_rows), noun="description row", cause="heading_row"
        )[1]
    return table if data_mask.all() else replace(table.select_rows(data_mask), notices=tuple(notices))


def _find_metadata_rows(table: Table, data_mask: Bools) -> Ints:
    """Return the rows such as "Unit" and "Series start" that lie between the header and a first column of dates."""
    rows = np.flatnonzero(data_mask[:HEADER_SEARCH_ROWS])
    if len(table.columns) < 2:
        return rows[:0]
    column = next(iter(table.columns.values())).select_rows(rows)
    is_label = np.array([bool(text) and not any(map(str.isdigit, text)) for text in column.cells])
    label_count = int(is_label.argmin()) if len(rows) else 0
    later_rows = np.arange(label_count, len(rows))
    has_metadata = (
        label_count > 0 and not is_label[later_rows[:-1]].any() and column.select_rows(later_rows).is_date
    )
    return rows[: label_count * has_metadata]


def _find_footer_rows(table: Table, filled_counts: Ints, data_mask: Bools) -> list[int]:
    """Return the indices of the notes that follow the last row with more than one filled cell.

    ``filled_counts`` is the number of non-blank cells per row. ``data_mask`` is false for empty and header rows.
    """
    if len(table.columns) <= 1 or not (filled_counts > 1).any():
        return []
    first_column = next(iter(table.columns.values()))
    last_full_row = len(table) - 1 - int((filled_counts > 1)[::-1].argmax())
    trailing_rows = np.flatnonzero(data_mask[last_full_row + 1 :]) + last_full_row + 1
    # A trailing row with only a date or an id is data. A note is a sentence, or is separated from the data.
    candidate_rows = [
        row
        for row in trailing_rows
        if not data_mask[last_full_row:row].all()
        or _is_footer_text(first_column.distinct_texts[first_column.codes[row]])
    ]
    return [row for row in candidate_rows if not first_column.select_rows(np.array([row])).is_date]


def _is_footer_text(text: str) -> bool:
    """Return whether ``text`` is a sentence, or a separator line such as "-----"."""
    return text.count(" ") > 1 or (bool(text) and not any(map(str.isalnum, text)))


def _build_footer_notice(table: Table, footer_rows: list[int]) -> Notice:
    message = (
        f"{table.name}: left out {format_count(len(footer_rows), 'note')} under the table (row "
        f"{format_list(table.row_numbers[footer_rows])})."
    )
    locations = table.format_row_locations(np.array(footer_rows))
    return Notice("footer", message, occurrence_count=len(footer_rows), locations=locations)
