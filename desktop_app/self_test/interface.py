"""Checks the reports and the main window, without showing anything on screen."""

import logging
import sys
import time
from collections.abc import Callable
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING

from core.common.atomic_write import write_files_atomically
from core.common.progress import Progress
from core.ingestion.readers.workbook import read_sheets
from core.pipeline.planning_config import PlanConfig
from core.pipeline.result import ForecastResult
from core.planning.plan import build_plan
from core.storage.project_file import ProjectState, save_project
from desktop_app.exports import (
    ORDERS_WORKBOOK_FILE_NAME,
    PDF_FILE_NAME,
    WORKBOOK_FILE_NAME,
    create_export_writer,
)
from desktop_app.self_test.assertions import assert_condition
from desktop_app.self_test.engine import run_sample_forecast
from desktop_app.system import start_headless_qt
from resources import SAMPLE_PROJECT_PATH

if TYPE_CHECKING:
    from desktop_app.shell.main_window import MainWindow

TIMEOUT_SECONDS = 120


def build_checks() -> dict[str, Callable[[Path], None]]:
    return {"write the reports and the orders": _check_reports, "open a project in the window": _check_window}


@cache
def _prepare_result_and_application() -> tuple[ForecastResult, object]:
    """Return a forecast and the ``QApplication``, which the cache keeps alive."""
    return run_sample_forecast("linear", window_count=1), start_headless_qt()


def _check_reports(directory: Path) -> None:
    result, _ = _prepare_result_and_application()
    plan = build_plan(result, PlanConfig())
    writers = {
        directory / file_name: create_export_writer(plan, file_name, Progress())
        for file_name in (WORKBOOK_FILE_NAME, PDF_FILE_NAME, ORDERS_WORKBOOK_FILE_NAME)
    }
    workbook_path, pdf_path, orders_path = write_files_atomically(writers, inputs=())
    sheet_titles = [sheet.title for sheet in read_sheets(WORKBOOK_FILE_NAME, workbook_path.read_bytes())]
    assert_condition("Detail" in sheet_titles, "a worksheet named Detail")
    assert_condition("Inventory" in sheet_titles, "a worksheet named Inventory")
    assert_condition(
        len(list(read_sheets(orders_path.name, orders_path.read_bytes()))) > 1, "a supplier's orders"
    )
    assert_condition(b"/FontFile" in pdf_path.read_bytes(), "an embedded font in the PDF")


def _check_window(directory: Path) -> None:
    result, _ = _prepare_result_and_application()
    from desktop_app.widgets.help import HelpDialog

    log_handler = _capture_errors()
    window = _create_hidden_window(directory)
    try:
        state = ProjectState(result.config, PlanConfig(), result.dataset, result)
        window.open_paths([save_project(state, directory / "a.shelfcast", Progress())])
        _wait_until(lambda: window.workspace and window.workspace.session.result, window, log_handler)
        _render_all_pages(window, log_handler)
        workspace = window.workspace
        assert workspace
        assert_condition(workspace.forecast_page.detail_panel.chart.lines, "lines in the forecast chart")
        assert_condition(
            workspace.plan_page.worksheet_tab.view.sheet_model.rowCount(), "rows in the worksheet"
        )
        assert_condition(len(workspace.orders_page.worklist.source_frame), "rows in the worklist of orders")
        window.open_paths([SAMPLE_PROJECT_PATH])
        _wait_until(lambda: workspace.session.plan_config.finance.budget, window, log_handler)
        assert_condition(not workspace.problem_banner.text(), "an empty problem banner")
        assert_condition(not window.windowIcon().pixmap(32).isNull(), "a window icon")
        assert_condition(HelpDialog(window).text_browser.toPlainText(), "text in the help dialog")
    finally:
        if window.workspace:
            window.workspace.document.close_project()
        window.close()


def _capture_errors() -> BufferingHandler:
    """Return a handler that collects the application's log records and its uncaught exceptions."""
    logger = logging.getLogger("desktop_app")
    log_handler = BufferingHandler(capacity=1000)
    logger.addHandler(log_handler)
    sys.excepthook = lambda *exc_info: logger.error("Uncaught exception", exc_info=exc_info)
    return log_handler


def _create_hidden_window(storage_directory: Path) -> MainWindow:
    from PySide6.QtCore import Qt

    from desktop_app.shell.main_window import MainWindow
    from desktop_app.state.jobs import configure_interpreter
    from desktop_app.state.settings import set_storage_directory
    from desktop_app.theme import apply_theme

    set_storage_directory(storage_directory)
    apply_theme()
    window = MainWindow()
    configure_interpreter(window)
    window.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    window.show()
    return window


def _render_all_pages(window: MainWindow, log_handler: BufferingHandler) -> None:
    """Render every page of ``window``, and every topic of the Explore page."""
    workspace = window.workspace
    assert workspace
    explore_page = workspace.explore_page
    for page_index in range(workspace.sidebar.count()):
        workspace.sidebar.setCurrentRow(page_index)
        topic_count = explore_page.topic_tab_bar.count() if explore_page.isVisible() else 1
        for topic_index in range(topic_count):
            explore_page.topic_tab_bar.setCurrentIndex(topic_index)
            _wait_until(lambda: not explore_page.is_busy, window, log_handler)
            window.grab()


def _wait_until(condition: Callable[[], object], window: MainWindow, log_handler: BufferingHandler) -> None:
    """Process events until ``condition`` holds and no worker is busy. Fail on a log record or a timeout."""
    from PySide6.QtCore import QCoreApplication

    from desktop_app.state.jobs import Worker

    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not log_handler.buffer:
        if condition() and not any(worker.is_busy for worker in window.findChildren(Worker)):
            break
        assert_condition(time.monotonic() < deadline, f"the window to respond within {TIMEOUT_SECONDS} s")
        QCoreApplication.processEvents()
        time.sleep(0.01)
    log_text = "".join(map(log_handler.format, log_handler.buffer))
    assert_condition(not log_handler.buffer, f"no error, but the log contains: {log_text}")
