import subprocess
import sys

from PySide6.QtCore import Qt

from desktop_app.shell.main_window import MainWindow
from resources import SAMPLE_DIRECTORY


def test_importing_the_main_window_does_not_import_the_engine():
    script = (
        "import sys, desktop_app.shell.launch, desktop_app.shell.errors, desktop_app.shell.main_window; "
        "print(*sys.modules)"
    )

    module_names = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    assert "PySide6" in module_names
    assert module_names.isdisjoint({"numpy", "pandas", "pyqtgraph"})


def test_open_paths_before_the_engine_is_loaded_opens_them_afterwards(qtbot):
    window = MainWindow()
    qtbot.addWidget(window)

    window.open_paths([SAMPLE_DIRECTORY])

    qtbot.waitUntil(lambda: bool(window.workspace and window.workspace.wizard.import_preview), timeout=60_000)
    assert window.workspace.wizard.import_preview.dataset.panel.series_count == 18


def test_f1_key_opens_the_help_dialog(controller, window):
    window.activateWindow()
    controller.wait_until(window.isActiveWindow)

    controller.qtbot.keyClick(window, Qt.Key_F1)

    assert window.help_dialog.isVisible()
    assert "Ctrl+F" in window.help_dialog.text_browser.toPlainText()
