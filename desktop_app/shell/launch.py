"""Creates the Qt application and the main window. Qt is imported only after its startup check."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from desktop_app.system import ensure_fonts, find_qt_startup_error

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

    from desktop_app.shell.main_window import MainWindow

# Files whose open events arrive within this interval are opened together.
FILE_OPEN_DELAY_MS = 100


def launch_application(paths: Sequence[Path]) -> int:
    """Show the window, open ``paths`` in it, run the event loop and return the exit code."""
    if startup_error := find_qt_startup_error():
        print(f"shelfcast: {startup_error}", file=sys.stderr)
        return 1
    application, window = open_window()
    if paths:
        window.open_paths(paths)
    return application.exec()


def open_window() -> tuple[QApplication, MainWindow]:
    from PySide6.QtCore import QEvent, QLocale, QTimer
    from PySide6.QtGui import QFileOpenEvent
    from PySide6.QtWidgets import QApplication

    from core.common.formatting import set_number_separators
    from desktop_app.shell.errors import install_error_handlers
    from desktop_app.shell.main_window import MainWindow
    from desktop_app.state.jobs import configure_interpreter
    from desktop_app.state.settings import get_data_directory
    from desktop_app.theme import apply_theme

    class Application(QApplication):
        def event(self, event: QEvent) -> bool:
            # macOS sends a QFileOpenEvent for a file that is double-clicked or dropped on the icon.
            if isinstance(event, QFileOpenEvent) and event.file() not in sys.argv:
                pending_paths.append(Path(event.file()))
                QTimer.singleShot(FILE_OPEN_DELAY_MS, self, open_pending_paths)
            return super().event(event)

    def open_pending_paths() -> None:
        if pending_paths:
            window.open_paths(pending_paths.copy())
            pending_paths.clear()

    pending_paths: list[Path] = []
    application = Application(sys.argv[:1])
    application.setDesktopFileName("shelfcast")
    ensure_fonts()
    application.setApplicationName("Shelfcast")
    set_number_separators(QLocale().groupSeparator(), QLocale().decimalPoint())
    apply_theme()
    application.styleHints().colorSchemeChanged.connect(apply_theme)
    configure_interpreter(application)
    window = MainWindow()
    install_error_handlers(window, get_data_directory())
    window.show()
    return application, window
