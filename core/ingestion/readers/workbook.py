"""Reads Excel sheets as rows of text. Only stored values are read: no formula or macro runs."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from core.common import keywords
from core.common.notices import InputError
from core.ingestion.readers.layout import HEADER_SEARCH_ROWS, build_table, find_header
from core.ingestion.readers.sheet_xml import check_size_limits, iter_cell_corrections
from core.ingestion.tables.table import Table

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")


@dataclass(frozen=True)
class WorkbookSheet:
    title: str
    is_hidden: bool
    rows: list[list[Any]]

    def format_first_rows(self, row_count: int) -> list[list[str]]:
        return [list(map(_format_cell, row)) for row in self.rows[:row_count]]

    def convert_to_table(self, name: str, header_row: int | None) -> Table:
        """Return the sheet as a table of text. ``header_row`` is as in ``find_header``."""
        leading_rows = self.format_first_rows(HEADER_SEARCH_ROWS + (header_row or 0))
        headers, row_offset = find_header(name, leading_rows, header_row)
        stored_columns = list(zip(*self.rows[row_offset:], strict=True)) or [()] * len(headers)
        cells = [pa.array(list(map(_format_cell, values)), pa.string()) for values in stored_columns]
        row_numbers = row_offset + 1 + np.arange(len(self.rows[row_offset:]))
        return _set_decimal_points(build_table(name, headers, cells, row_numbers), stored_columns)


def _set_decimal_points(table: Table, stored_columns: list[tuple[Any, ...]]) -> Table:
    """Set the decimal mark of each column that contains the text of a fraction in ``stored_columns``.

    ``_format_cell`` writes a stored fraction with a point, whichever mark the numbers typed as text use.
    """
    float_texts = (
        _format_cell(number)
        for values in stored_columns
        for number in {cell for cell in values if isinstance(cell, float)}
    )
    fraction_texts = {text for text in float_texts if "." in text}
    columns = dict(table.columns)
    for column_name, column in table.columns.items():
        if not fraction_texts.isdisjoint(column.distinct_texts):
            columns[column_name] = replace(column, decimal_mark="point")
    return replace(table, columns=columns)


def read_sheets(name: str, data: bytes) -> Iterator[WorkbookSheet]:
    """Yield each non-empty worksheet of the workbook content ``data``, including hidden ones."""
    try:
        check_size_limits(name, data)
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        for metadata in workbook.sheets_metadata:
            if metadata.typ != calamine.SheetTypeEnum.WorkSheet:
                continue
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=True)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            if rows:
                _apply_cell_corrections(rows, iter_cell_corrections(data, metadata.name))
                _fill_merged_cells(rows, sheet.merged_cell_ranges or [])
                is_hidden = metadata.visible != calamine.SheetVisibleEnum.Visible
                yield WorkbookSheet(metadata.name, is_hidden, rows)
    except calamine.PasswordError as error:
        raise InputError("it is protected by a password. Save a copy without one.", name) from error
    except (
        calamine.CalamineError,
        zipfile.BadZipFile,
        ValueError,
        OverflowError,
        KeyError,
        SyntaxError,
    ) as error:
        cause = "it is damaged, or is not an Excel workbook. Open it in Excel and save it again."
        raise InputError(cause, name) from error


def _apply_cell_corrections(rows: list[list[Any]], corrections: Iterable[tuple[int, int, str]]) -> None:
    """Write each text into ``rows``. Formulas without a result can lie outside the rectangle of stored values."""
    for row_index, column_index, text in corrections:
        rows += ([""] * len(rows[0]) for _ in range(row_index + 1 - len(rows)))
        if (missing_count := column_index + 1 - len(rows[0])) > 0:
            for row in rows:
                row += [""] * missing_count
        rows[row_index][column_index] = text


def _fill_merged_cells(
    rows: list[list[Any]], merged_ranges: list[tuple[tuple[int, int], tuple[int, int]]]
) -> None:
    """Copy the value of each merged range down its rows, in place.

    A name, a code or a date applies to every row, but an amount does not.
    """
    for (top_row, column_index), (bottom_row, _) in merged_ranges:
        if top_row >= min(len(rows) - 1, bottom_row) or column_index >= len(rows[top_row]):
            continue
        value = rows[top_row][column_index]
        if not isinstance(value, int | float) or _is_merged_code(rows, top_row, column_index):
            for row in rows[top_row + 1 : bottom_row + 1]:
                row[column_index] = value


def _is_merged_code(rows: list[list[Any]], top_row: int, column_index: int) -> bool:
    """Return whether a merged number is whole, is not headed like an amount, and has numbers to its right."""
    titles = " ".join(str(row[column_index]) for row in rows[: min(top_row, HEADER_SEARCH_ROWS)])
    return (
        rows[top_row][column_index] % 1 == 0
        and not keywords.contains_keyword(titles, f"{keywords.VALUE_KEYWORDS} {keywords.TOTAL_KEYWORDS}")
        and any(isinstance(cell, int | float) for cell in rows[top_row + 1][column_index + 1 :])
    )


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        # Excel keeps 15 significant digits.
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    if isinstance(cell, datetime):
        # A time is stored as a fraction of a day, which can be slightly less than the whole second.
        epoch = datetime.fromordinal(1)
        return str(epoch + timedelta(seconds=round((cell - epoch).total_seconds())))
    return cell.value if isinstance(cell, calamine.CellError) else str(cell)
