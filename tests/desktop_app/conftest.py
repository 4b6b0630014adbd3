import gc
import sys
from types import SimpleNamespace

import pytest
from PySide6.QtCore import QMimeData, QObject, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QFileDialog

from desktop_app.shell import document
from desktop_app.shell.document import StandardButton
from desktop_app.shell.main_window import MainWindow
from desktop_app.state.jobs import Worker, configure_interpreter
from desktop_app.state.settings import set_storage_directory
from desktop_app.theme import apply_theme
from desktop_app.widgets.controls.basics import ValueComboBox

TIMEOUT_MS = 120_000


class WindowController:
    """Drives the window with simulated mouse and keyboard events."""

    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.workspace = qtbot, window, window.workspace

    def wait_until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)

    def click_button(self, button):
        assert button.isVisible()
        assert button.isEnabled()
        self.qtbot.mouseClick(button, Qt.LeftButton)

    def click_item(self, view, row, column=0, on_checkbox=False):
        index = view.model().index(row, column)
        view.scrollTo(index)
        rect = view.visualRect(index)
        point = rect.center()
        if on_checkbox:
            point.setX(rect.left() + 10)
        self.qtbot.mouseClick(view.viewport(), Qt.LeftButton, pos=point)
        self.wait_until_idle()

    def open_page(self, page):
        self.click_item(self.workspace.sidebar, self.workspace.page_stack.indexOf(page))
        assert page.isVisible()

    def wait_until_idle(self):
        """Wait until no page has a job running. The session's own job may continue."""
        workers = set(self.workspace.findChildren(Worker)) - {self.workspace.session.worker}
        self.wait_until(
            lambda: not any(worker.is_busy for worker in workers) and not self.workspace.explore_page.is_busy
        )

    def select_option(self, parent, name, text):
        combo_box = parent.findChild(ValueComboBox, name)
        self.qtbot.mouseClick(combo_box, Qt.LeftButton)
        combo_box.view().setCurrentIndex(combo_box.model().index(combo_box.findText(text), 0))
        self.qtbot.keyClick(combo_box.view(), Qt.Key_Return)

    def drop_path(self, path):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path))])
        for event_class in (QDragEnterEvent, QDropEvent):
            QApplication.sendEvent(
                self.window, event_class(QPointF(300, 300), Qt.CopyAction, data, Qt.LeftButton, Qt.NoModifier)
            )
        return self.wait_for_preview()

    def wait_for_preview(self):
        wizard = self.workspace.wizard
        self.wait_until(
            lambda: (
                wizard.import_preview
                and wizard.import_preview.config == wizard.config
                and not wizard.worker.is_busy
            )
        )
        return wizard.import_preview

    def finish_wizard(self):
        self.click_button(self.workspace.wizard.finish_button)
        return self.wait_for_result()

    def wait_for_result(self):
        # An update is compared with the old figures before its forecast starts.
        self.wait_until_idle()
        self.wait_until(lambda: not self.workspace.session.worker.is_busy)
        self.wait_until_idle()
        assert not self.workspace.problem_banner.text()
        return self.workspace.session.result


@pytest.fixture
def save_prompt(monkeypatch):
    """Replaces the save prompt with one that returns ``response`` and counts its calls."""
    prompt = SimpleNamespace(response=StandardButton.Discard, call_count=0)

    def ask_to_save(*_):
        prompt.call_count += 1
        return prompt.response

    monkeypatch.setattr(document, "ask_to_save", ask_to_save)
    return prompt


@pytest.fixture
def pick_file(monkeypatch):
    """Returns a function that makes every file dialog return the given path."""

    def set_dialog_path(path):
        for name in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, name, lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(path)], ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    return set_dialog_path


@pytest.fixture
def configured_interpreter(qapp):
    """Configures the interpreter as the application does. Garbage is collected on this thread after each test."""
    owner, interval = QObject(), sys.getswitchinterval()
    configure_interpreter(owner)
    yield
    gc.collect()
    gc.enable()
    sys.setswitchinterval(interval)


@pytest.fixture
def window(configured_interpreter, qtbot, profile_directory, save_prompt):
    apply_theme()
    main_window = MainWindow()
    qtbot.addWidget(
        main_window, before_close_func=lambda _: setattr(save_prompt, "response", StandardButton.Discard)
    )
    main_window.resize(1366, 730)
    main_window.show()
    qtbot.waitUntil(lambda: bool(main_window.workspace), timeout=TIMEOUT_MS)
    return main_window


@pytest.fixture
def workspace(window):
    return window.workspace


@pytest.fixture
def controller(qtbot, window):
    return WindowController(qtbot, window)


@pytest.fixture(autouse=True)
def profile_directory(tmp_path_factory):
    """Isolates each test's settings and import profiles from the user's, and from other tests'."""
    directory = tmp_path_factory.mktemp("settings")
    set_storage_directory(directory)
    return directory / "answers"
