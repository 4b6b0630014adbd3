"""Previews of the exports: the PDF's pages, the workbook's sheets and single tables."""

from functools import partial

import pandas as pd
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QTabWidget

from core.reporting.report.blocks import HeadingBlock, Report, ReportBlock, TableBlock, TextBlock, TitleBlock
from desktop_app.widgets.controls.basics import (
    STRETCH,
    DeferredRefresh,
    ScrollPane,
    create_column,
    create_label,
    set_object_name,
    wrap_layout,
)
from desktop_app.widgets.tables.frame_view import ColumnFormatters, FrameView

PAGE_WIDTH_PX = 760
MAX_PREVIEW_ROWS = 200
MAX_VISIBLE_ROWS = 14


class PdfPreview(ScrollPane):
    def show_pages(self, images: list[QImage]) -> None:
        """Show ``images`` in a column, each ``PAGE_WIDTH_PX`` device-independent pixels wide."""
        self.page_labels = [create_label() for _ in images]
        for page_number, (page_label, image) in enumerate(zip(self.page_labels, images, strict=True), 1):
            image.setDevicePixelRatio(image.width() / PAGE_WIDTH_PX)
            page_label.setPixmap(QPixmap.fromImage(image))
            page_label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
            page_label.setContentsMargins(0, 10, 0, 0)
            page_label.setAccessibleName(f"Page {page_number}")
        page_container = set_object_name(wrap_layout(create_column(*self.page_labels)), "desk")
        self.set_content(create_column(page_container))


class WorkbookPreview(QTabWidget):
    def show_sheets(self, report: Report) -> None:
        """Replace the tabs with one per sheet. Each tab is populated when it is first shown."""
        while previous_pane := self.widget(0):
            self.removeTab(0)
            previous_pane.deleteLater()
        for sheet_name, blocks in report.sheets.items():
            pane = ScrollPane()
            DeferredRefresh(pane, partial(_populate_pane, pane, blocks)).request_refresh()
            self.addTab(pane, sheet_name)


def show_table(view: FrameView, table: TableBlock) -> None:
    """Show the first ``MAX_PREVIEW_ROWS`` rows of ``table`` in ``view``, in the reports' number formats."""
    frame = table.frame[:MAX_PREVIEW_ROWS].copy()

    def format_cell(column: str, value: object) -> str:
        return table.format_cells(pd.Series([value], dtype=frame.dtypes[column], name=column))[0]

    formatters: ColumnFormatters = {
        column: partial(format_cell, column) for column in frame.select_dtypes(["number", "datetime"])
    }
    view.show_frame(frame, formatters)


def _populate_pane(pane: ScrollPane, blocks: list[ReportBlock]) -> None:
    """Show the tables, headings and text in ``blocks``. A table that is the only block fills ``pane``."""
    has_multiple_blocks = len(blocks) > 1
    layout = create_column()
    for block in blocks:
        if isinstance(block, TableBlock):
            view = FrameView("Table")
            layout.addWidget(view)
            show_table(view, block)
            if has_multiple_blocks:
                view.set_visible_row_count(min(len(block.frame), MAX_VISIBLE_ROWS))
        elif isinstance(block, TitleBlock):
            layout.addWidget(create_label(block.config.title, "section"))
            layout.addWidget(create_label(block.subtitle, "quiet"))
        elif isinstance(block, HeadingBlock):
            layout.addWidget(create_label(block.text, "section"))
        elif isinstance(block, TextBlock):
            layout.addWidget(create_label(block.text))
    pane.set_content(create_column(layout, STRETCH) if has_multiple_blocks else layout)
