"""Writes report blocks to an Excel workbook.

Each cell is written with an explicit type, so that text is never converted to a formula or a hyperlink. A formula
is written with its value, so that a program that does not calculate still shows it.
"""

import base64
import io
import math
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.image import Image
from xlsxwriter.utility import quote_sheetname, xl_range

from core.common.progress import Progress
from core.common.temporary_directory import create_temporary_directory
from core.reporting.report.blocks import (
    NUMERIC_DTYPE_KINDS,
    CellRange,
    Formula,
    HeadingBlock,
    Report,
    ReportBlock,
    TableBlock,
    TextBlock,
    TitleBlock,
)
from core.reporting.report.chart_blocks import MAX_CHART_BARS
from core.reporting.report.sheet_layout import (
    CHART_HEIGHT_ROWS,
    MAX_COLUMN_WIDTH_CHARS,
    MAX_HEADER_WIDTH_CHARS,
    TEXT_WIDTH_CHARS,
    compute_column_widths,
    compute_start_rows,
    split_oversized_sheets,
)
from core.reporting.report.statements import build_sum_formula

EXCEL_EPOCH = pd.Timestamp("1899-12-30")
ACCENT_COLOUR = "#0b6bb5"
SHADING_COLOUR = "#e8eef5"
TOTAL_COLOUR = "#f4f6f9"
MUTED_TEXT_COLOUR = "#586574"
CHART_COLOURS = {"Final forecast": ACCENT_COLOUR, "Last year": "#9aa5b1", "Budget": "#e69f00"}
WRITE_BATCH_ROWS = 1000
# Up to this cell count, XlsxWriter is faster without its ``constant_memory`` mode.
MAX_IN_MEMORY_CELLS = 1_200_000
# A wider sheet is printed across several pages, so that it stays legible.
MAX_PAGE_WIDTH_CHARS = 240
LOGO_HEIGHT_PX = 48
# XlsxWriter's option codes.
_PAPER_CODES = {"a4": 9, "letter": 1}
_SCREEN_AND_PRINT_GRIDLINES = 2
_MAX_FOOTER_LENGTH = 100


@dataclass(frozen=True, eq=False)
class _TableLocation:
    sheet_name: str
    header_row: int
    columns: pd.Index

    def format_reference(self, cells: CellRange, current_sheet_name: str) -> str:
        column = self.columns.get_loc(cells.column)
        last = cells.start if cells.last is None else cells.last
        reference = xl_range(self.header_row + 1 + cells.start, column, self.header_row + 1 + last, column)
        return (
            reference
            if self.sheet_name == current_sheet_name
            else f"{quote_sheetname(self.sheet_name)}!{reference}"
        )


def write_workbook(report: Report, progress: Progress, path: Path) -> None:
    """Tiles and the PDF's charts are ignored."""
    buffer = io.BytesIO()
    sheets = dict(split_oversized_sheets(report.sheets))
    cell_counts = [_count_table_cells(blocks) for blocks in sheets.values()]
    subtasks = progress.create_subtask(0, 1, "Writing the workbook").iter_subtasks(cell_counts)
    locations = {
        block.name: _TableLocation(sheet_name, start_row, block.frame.columns)
        for sheet_name, blocks in sheets.items()
        for block, start_row in zip(blocks, compute_start_rows(blocks), strict=True)
        if isinstance(block, TableBlock) and block.name
    }
    with create_temporary_directory() as temporary_directory:
        options = {"constant_memory": sum(cell_counts) > MAX_IN_MEMORY_CELLS, "tmpdir": temporary_directory}
        workbook = xlsxwriter.Workbook(buffer, options)
        workbook.set_properties({"title": report.config.title, "company": report.config.company})
        get_format = cache(lambda **properties: workbook.add_format(properties))
        try:
            for (sheet_name, blocks), subtask in zip(sheets.items(), subtasks, strict=True):
                writer = _SheetWriter(workbook, sheet_name, get_format, locations, subtask)
                writer.configure_printing(report)
                writer.write_blocks(blocks)
            workbook.close()
        except FileCreateError as error:
            os_error = error.args[0]
            # The frames refer to the incomplete ZipFile, whose finalizer would otherwise report an error at exit.
            traceback.clear_frames(os_error.__traceback__)
            raise os_error from None
    path.write_bytes(buffer.getbuffer())


def _count_table_cells(blocks: list[ReportBlock]) -> int:
    return sum(block.frame.size for block in blocks if isinstance(block, TableBlock))


class _SheetWriter:
    """Adds a worksheet to ``workbook``, and writes blocks to it from top to bottom.

    ``get_format`` returns the workbook's cached cell format for its keyword arguments.
    """

    def __init__(
        self,
        workbook: Any,
        sheet_name: str,
        get_format: Callable[..., Any],
        locations: dict[str, _TableLocation],
        progress: Progress,
    ) -> None:
        self._workbook = workbook
        self._worksheet = workbook.add_worksheet(sheet_name)
        self._get_format = get_format
        self._locations = locations
        self._progress = progress
        self._row_index = 0
        self._last_paragraph_column = 0

    def configure_printing(self, report: Report) -> None:
        self._worksheet.set_paper(_PAPER_CODES[report.config.paper])
        self._worksheet.fit_to_pages(width=1, height=0)
        self._worksheet.set_margins(left=0.5, right=0.5)
        # An ampersand would start a formatting code.
        footer = report.footer[-_MAX_FOOTER_LENGTH:].replace("&", "&&")
        self._worksheet.set_footer(f"&L&8 {footer}&R&8&A, page &P of &N")

    def write_blocks(self, blocks: list[ReportBlock]) -> None:
        self._configure_layout(blocks)
        for block, self._row_index in zip(blocks, compute_start_rows(blocks), strict=True):
            if isinstance(block, TitleBlock):
                self._write_title(block)
            elif isinstance(block, HeadingBlock):
                self._write_heading(block)
            elif isinstance(block, TextBlock):
                self._write_paragraph(block)
            elif isinstance(block, TableBlock):
                self._write_table(block)

    def _configure_layout(self, blocks: list[ReportBlock]) -> None:
        """Set the column widths, the orientation and the frozen panes."""
        tables = [block for block in blocks if isinstance(block, TableBlock)]
        column_widths = compute_column_widths(tables)
        for column_index, width in enumerate(column_widths):
            self._worksheet.set_column(column_index, column_index, width)
        self._last_paragraph_column = max(1, int(np.searchsorted(np.cumsum(column_widths), TEXT_WIDTH_CHARS)))
        if len(tables) == len(blocks) == 1:
            self._configure_data_sheet(tables[0], column_widths)
            return
        self._worksheet.hide_gridlines(_SCREEN_AND_PRINT_GRIDLINES)
        if sum(column_widths) > TEXT_WIDTH_CHARS + MAX_HEADER_WIDTH_CHARS:
            self._worksheet.set_landscape()

    def _configure_data_sheet(self, table: TableBlock, column_widths: list[int]) -> None:
        """Add filters to a sheet that holds only ``table``, and freeze its header and, if narrow, its labels."""
        frame = table.frame
        numeric_indices = (
            index for index, dtype in enumerate(frame.dtypes) if dtype.kind in NUMERIC_DTYPE_KINDS
        )
        label_column_count = next(numeric_indices, 0)
        can_freeze_labels = sum(column_widths[:label_column_count]) <= MAX_COLUMN_WIDTH_CHARS
        self._worksheet.freeze_panes(1, label_column_count if can_freeze_labels else 0)
        self._worksheet.repeat_rows(0)
        self._worksheet.fit_to_pages(width=math.ceil(sum(column_widths) / MAX_PAGE_WIDTH_CHARS), height=0)
        if label_column_count and can_freeze_labels:
            self._worksheet.repeat_columns(0, label_column_count - 1)
        self._worksheet.set_landscape()
        cells = 0, 0, len(frame), frame.shape[1] - 1
        # XlsxWriter cannot add a table in its ``constant_memory`` mode.
        if table.name and not self._workbook.constant_memory:
            columns = [{"header": header} for header in _list_headers(frame)]
            options = {"name": table.name, "columns": columns, "style": "Table Style Light 1"}
            self._worksheet.add_table(*cells, options)
        else:
            self._worksheet.autofilter(*cells)

    def _write_title(self, title: TitleBlock) -> None:
        config = title.config
        self._write_heading(HeadingBlock(config.title, is_title=True))
        if config.logo:
            image = Image(io.BytesIO(base64.b64decode(config.logo)))
            scale = LOGO_HEIGHT_PX / max(image.height, image.width / 4) * image.y_dpi / 96
            options = {"x_scale": scale, "y_scale": scale, "object_position": 2, "description": "Logo"}
            self._worksheet.insert_image(self._row_index, self._last_paragraph_column - 1, image, options)
        for text in (config.company, title.subtitle):
            self._row_index += 1
            self._write_paragraph(TextBlock(text, is_muted=True))

    def _write_heading(self, heading: HeadingBlock) -> None:
        if not heading.is_title:
            self._row_index += 1
        self._worksheet.set_row(self._row_index, height=28 if heading.is_title else 20)
        font_size = 18 if heading.is_title else 12
        cell_format = self._get_format(bold=True, font_size=font_size, font_color=ACCENT_COLOUR)
        self._write_text(0, heading.text, cell_format)

    def _write_paragraph(self, paragraph: TextBlock) -> None:
        font_colour = MUTED_TEXT_COLOUR if paragraph.is_muted else "black"
        cell_format = self._get_format(text_wrap=True, valign="top", font_color=font_colour)
        line_count = math.ceil(len(paragraph.text) / TEXT_WIDTH_CHARS)
        row_index = self._row_index
        self._worksheet.set_row(row_index, height=4 + 15 * line_count)
        self._worksheet.merge_range(
            row_index, 0, row_index, self._last_paragraph_column, data="", cell_format=cell_format
        )
        self._write_text(0, paragraph.text, cell_format)

    def _write_table(self, table: TableBlock) -> None:
        frame = table.frame
        location = _TableLocation(self._worksheet.name, self._row_index, frame.columns)
        self._write_header(frame)
        for start_row in range(0, len(frame), WRITE_BATCH_ROWS):
            self._progress.report_fraction(start_row / len(frame))
            self._write_rows(table, range(start_row, min(start_row + WRITE_BATCH_ROWS, len(frame))), location)
        if table.bar_columns:
            self._insert_chart(table, location)

    def _write_header(self, frame: pd.DataFrame) -> None:
        is_wrapped = any(len(str(header)) > MAX_HEADER_WIDTH_CHARS for header in frame)
        self._worksheet.set_row(self._row_index, height=30 if is_wrapped else None)
        for column_index, (header, dtype) in enumerate(zip(_list_headers(frame), frame.dtypes, strict=True)):
            alignment = "right" if dtype.kind in NUMERIC_DTYPE_KINDS else "left"
            cell_format = self._get_format(
                bold=True,
                bg_color=SHADING_COLOUR,
                bottom=1,
                align=alignment,
                text_wrap=True,
                indent=int(alignment == "left" and _follows_number(frame, frame.columns[column_index])),
            )
            self._write_text(column_index, header, cell_format)

    def _write_rows(self, table: TableBlock, rows: range, location: _TableLocation) -> None:
        """Write ``rows`` below the current row. A non-finite number leaves its cell empty, without its formula."""
        headers = list(table.frame)
        columns = [zip(*self._convert_column(table, header, rows), strict=True) for header in headers]
        for row, cells in zip(rows, zip(*columns, strict=True), strict=True):
            self._row_index += 1
            for column_index, (value, cell_format) in enumerate(cells):
                is_text = isinstance(value, str)
                if not (is_text or math.isfinite(value)):
                    if row in table.total_rows:
                        self._worksheet.write_blank(self._row_index, column_index, None, cell_format)
                elif table.formulas and (formula := table.formulas.get((row, headers[column_index]))):
                    text = self._format_formula(formula, location)
                    self._worksheet.write_formula(self._row_index, column_index, text, cell_format, value)
                elif is_text:
                    self._write_text(column_index, value, cell_format)
                else:
                    self._worksheet.write_number(self._row_index, column_index, value, cell_format)

    def _format_formula(self, formula: Formula, location: _TableLocation) -> str:
        references = (
            self._locations.get(cells.table_name, location).format_reference(cells, location.sheet_name)
            for cells in formula.references
        )
        return "=" + formula.template.format(*references)

    def _convert_column(self, table: TableBlock, header: str, rows: range) -> tuple[list[Any], list[Any]]:
        """Return the Excel value and the format of each cell. Dates become serial numbers, percentages fractions."""
        cells = table.frame[header].iloc[rows.start : rows.stop]
        is_signed = header.startswith("On ")
        properties: dict[str, Any] = {"valign": "top"}
        if cells.dtype.kind == "M":
            has_time = (cells != cells.dt.normalize()).any()
            number_formats = ["yyyy-mm-dd hh:mm" if has_time else "yyyy-mm-dd"] * len(cells)
            properties["align"] = "left"
            cells = (cells - EXCEL_EPOCH) / pd.Timedelta(days=1)
        elif cells.dtype.kind not in NUMERIC_DTYPE_KINDS:
            number_formats = ["General"] * len(cells)
            properties["indent"] = int(_follows_number(table.frame, header))
            properties["text_wrap"] = max(map(len, cells.tolist()), default=0) > MAX_COLUMN_WIDTH_CHARS
        elif header.endswith("%"):
            number_formats = [_add_signs("0.0%", 0.0005) if is_signed else "0.0%"] * len(cells)
            cells = cells / 100
        else:
            formats = {0: "#,##0", 2: "#,##0.00"}
            if is_signed:
                formats = {places: _add_signs(text, 0.5 / 10**places) for places, text in formats.items()}
            number_formats = [formats[places] for places in table.list_decimal_places(cells)]

        @cache
        def get_cell_format(number_format: str, is_total: bool) -> Any:
            total_properties = {"bold": True, "bg_color": TOTAL_COLOUR} if is_total else {}
            return self._get_format(num_format=number_format, **properties, **total_properties)

        total_flags = map(table.total_rows.__contains__, rows)
        return cells.tolist(), list(map(get_cell_format, number_formats, total_flags, strict=True))

    def _write_text(self, column_index: int, text: str, cell_format: Any) -> None:
        if text.startswith("<r>"):
            # XlsxWriter treats such a string as its own rich-text markup, unless it is passed in fragments.
            fragments = (text[:1], self._get_format(), text[1:])
            self._worksheet.write_rich_string(self._row_index, column_index, *fragments, cell_format)
        else:
            self._worksheet.write_string(self._row_index, column_index, text, cell_format)

    def _insert_chart(self, table: TableBlock, location: _TableLocation) -> None:
        """Insert a chart of the first rows of ``table`` that are not totals."""
        bar_chart = self._workbook.add_chart({"type": "column"})
        line_chart = self._workbook.add_chart({"type": "line"})
        for header in table.bar_columns:
            bar_chart.add_series(self._build_series_options(table, header, location, colour_option="fill"))
        for header in table.line_columns:
            line_chart.add_series(self._build_series_options(table, header, location, colour_option="line"))
        if table.line_columns:
            bar_chart.combine(line_chart)
        bar_chart.set_title({"none": True})
        bar_chart.set_legend({"position": "top"})
        gridlines = {"visible": True, "line": {"color": SHADING_COLOUR}}
        bar_chart.set_y_axis({"num_format": "#,##0", "major_gridlines": gridlines})
        bar_chart.set_size({"width": 780, "height": 20 * (CHART_HEIGHT_ROWS - 1)})
        self._worksheet.insert_chart(self._row_index + 2, 0, bar_chart)

    def _build_series_options(
        self, table: TableBlock, header: str, location: _TableLocation, *, colour_option: str
    ) -> dict[str, Any]:
        """Return the chart series for the column ``header``, with the first column as its categories."""
        rows = [row for row in range(len(table.frame)) if row not in table.total_rows][:MAX_CHART_BARS]

        def format_ranges(column: str) -> str:
            references = [
                location.format_reference(cells, "") for cells in build_sum_formula(column, rows).references
            ]
            return f"=({','.join(references)})" if len(references) > 1 else f"={references[0]}"

        labels = table.frame.iloc[rows, 0]
        return {
            "name": header,
            "categories": format_ranges(str(labels.name)),
            "categories_data": labels.tolist(),
            "values": format_ranges(header),
            "values_data": table.frame[header].iloc[rows].astype(object).fillna("").tolist(),
            colour_option: {"color": CHART_COLOURS[header]},
            "gap": 60,
        }


def _follows_number(frame: pd.DataFrame, header: str) -> bool:
    """Text on the left of its cell would touch a number on the right of the cell before it."""
    index = frame.columns.get_loc(header)
    return index > 0 and frame.dtypes.iloc[index - 1].kind in NUMERIC_DTYPE_KINDS


def _add_signs(number_format: str, threshold: float) -> str:
    """A value that rounds to zero has no sign."""
    return f"[>={threshold:f}]+{number_format};[<=-{threshold:f}]-{number_format};{number_format}"


def _list_headers(frame: pd.DataFrame) -> list[str]:
    """An Excel table needs headers that differ in more than case, and XlsxWriter reads "<r>" as markup."""
    headers: dict[str, str] = {}
    for name in map(str, frame):
        header = f" {name}" if name.startswith("<r>") else name
        while header.lower() in headers:
            header += " "
        headers[header.lower()] = header
    return list(headers.values())
