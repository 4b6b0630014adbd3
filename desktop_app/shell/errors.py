"""Reports unexpected errors to a local log file, and to a dialog from which the details can be copied."""

import logging
import sys
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QWidget

from desktop_app.widgets.controls.basics import (
    STRETCH,
    create_button,
    create_column,
    create_label,
    create_row,
)

MAX_LOG_BYTES = 1_000_000


class ErrorDialog(QDialog):
    """A modeless dialog. Errors that occur while it is open are appended to its details."""

    # It may be emitted from any thread.
    error_reported = Signal(str)

    def __init__(self, parent: QWidget, log_path: Path | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Something went wrong")
        self.details_edit = QPlainTextEdit(readOnly=True, maximumBlockCount=2000)
        self.details_edit.setAccessibleName("Details")
        self.copy_button = create_button("Copy the details", self._copy_details)
        close_button = create_button("Close", self.accept, is_primary=True)
        message = (
            "Shelfcast could not finish that step. Your files are unchanged, and your work is still open."
        )
        log_note = f"The details are also in {log_path}. Nothing is sent anywhere." if log_path else ""
        layout = create_column(
            create_label(message),
            self.details_edit,
            create_label(log_note, "quiet"),
            create_row(self.copy_button, STRETCH, close_button),
        )
        layout.setContentsMargins(16, 16, 16, 16)
        self.setLayout(layout)
        self.resize(640, 380)
        self.finished.connect(self.details_edit.clear)
        self.error_reported.connect(self._show_error, Qt.ConnectionType.QueuedConnection)

    def _copy_details(self) -> None:
        QGuiApplication.clipboard().setText(self.details_edit.toPlainText())

    def _show_error(self, details: str) -> None:
        self.details_edit.appendPlainText(details)
        self.show()


class _DialogLogHandler(logging.Handler):
    """Forwards log records of level ERROR and above to an ErrorDialog."""

    def __init__(self, dialog: ErrorDialog) -> None:
        super().__init__(logging.ERROR)
        self._dialog = dialog

    def emit(self, record: logging.LogRecord) -> None:
        self._dialog.error_reported.emit(self.format(record))


def install_error_handlers(window: QWidget, log_directory: Path) -> ErrorDialog:
    """Send the application's logged errors and uncaught exceptions to a log file and to the returned dialog."""
    logger = logging.getLogger("desktop_app")
    log_path = None
    # If the log file cannot be created, the dialog still shows the details.
    with suppress(OSError):
        log_directory.mkdir(parents=True, exist_ok=True)
        file_handler = RotatingFileHandler(
            log_directory / "shelfcast.log", maxBytes=MAX_LOG_BYTES, backupCount=1, encoding="utf-8"
        )
        file_handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.addHandler(file_handler)
        # The engine logs each failed model and ensemble member. Those get a notice instead of the dialog.
        logging.getLogger("core").addHandler(file_handler)
        log_path = Path(file_handler.baseFilename)
    dialog = ErrorDialog(window, log_path)
    logger.addHandler(_DialogLogHandler(dialog))
    sys.excepthook = lambda *exc_info: logger.error("Uncaught exception", exc_info=exc_info)
    return dialog
