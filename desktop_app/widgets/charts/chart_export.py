"""Copies a chart to the clipboard, or saves it as PNG, SVG or CSV."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from PySide6.QtCore import QBuffer, QRect, Qt
from PySide6.QtGui import QAction, QGuiApplication, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QFileDialog, QGraphicsView, QToolTip

from core.common.atomic_write import write_files_atomically
from core.common.notices import InputError
from core.reporting.spreadsheet_csv import encode_spreadsheet_csv
from desktop_app.widgets.controls.basics import format_tooltip

_ERROR_TOOLTIP_DURATION_MS = 15_000


def add_export_actions(chart: QGraphicsView, table_provider: Callable[[], pd.DataFrame]) -> None:
    """Add copy and save actions to the context menu of ``chart``. ``table_provider`` returns the plotted data."""
    callbacks_by_text: dict[str, Callable[[], None]] = {
        "Copy the picture": lambda: QGuiApplication.clipboard().setPixmap(chart.grab()),
        "Save as PNG…": lambda: _save_chart(chart, "png", lambda: _render_png(chart)),
        "Save as SVG…": lambda: _save_chart(chart, "svg", lambda: _render_svg(chart)),
        "Save its data…": lambda: _save_chart(chart, "csv", lambda: encode_spreadsheet_csv(table_provider())),
    }
    chart.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
    for text, callback in callbacks_by_text.items():
        action = QAction(text, chart)
        action.triggered.connect(callback)
        chart.addAction(action)


def _save_chart(chart: QGraphicsView, extension: str, build_content: Callable[[], bytes]) -> None:
    """Prompt for a path and write ``build_content()`` to it. The window's ``input_files`` are never overwritten."""
    file_filter = f"{extension.upper()} (*.{extension})"
    selected_path, _ = QFileDialog.getSaveFileName(chart, "Save the chart", f"chart.{extension}", file_filter)
    if not selected_path:
        return
    input_files = getattr(chart.window(), "input_files", ())
    try:
        write_files_atomically(
            {Path(selected_path): lambda temporary_path: temporary_path.write_bytes(build_content())},
            input_files,
        )
    except InputError as error:
        position = chart.mapToGlobal(chart.rect().center())
        QToolTip.showText(position, format_tooltip(str(error)), chart, QRect(), _ERROR_TOOLTIP_DURATION_MS)


def _render_png(chart: QGraphicsView) -> bytes:
    buffer = QBuffer()
    chart.grab().save(buffer, "PNG")
    return bytes(buffer.data().data())


def _render_svg(chart: QGraphicsView) -> bytes:
    buffer = QBuffer()
    generator = QSvgGenerator()
    generator.setOutputDevice(buffer)
    generator.setSize(chart.size())
    generator.setViewBox(chart.rect())
    generator.setResolution(chart.logicalDpiX())
    with QPainter(generator) as painter:
        chart.render(painter)
    return bytes(buffer.data().data())
