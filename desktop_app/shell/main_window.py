"""The main window, with its menus and drop handling. It opens with only Qt loaded, then imports the engine."""

import gc
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QSize, Qt, QTimer
from PySide6.QtGui import QActionGroup, QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QKeySequence
from PySide6.QtWidgets import QFileDialog, QMainWindow, QMenu

from core.common.progress import Progress
from desktop_app.state.autosave import find_orphaned_autosaves
from desktop_app.state.jobs import Worker
from desktop_app.state.settings import get_recent_projects, read_setting, write_setting
from desktop_app.theme import THEME_LABELS, apply_theme
from desktop_app.widgets.controls.basics import quote_mnemonics
from desktop_app.widgets.help import HelpDialog
from desktop_app.widgets.welcome import WelcomePage
from resources import ICON_PATH, SAMPLE_PROJECT_PATH

if TYPE_CHECKING:
    from desktop_app.shell.workspace import Workspace

# The engine is imported after the first paint, which would otherwise compete with it for the interpreter.
ENGINE_LOAD_DELAY_MS = 30
TITLE_BAR_HEIGHT_PIXELS = 40


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("Shelfcast")
        self.setWindowIcon(QIcon(str(ICON_PATH)))
        self.setAcceptDrops(True)
        # A window's size excludes its title bar.
        available_size = self.screen().availableSize() - QSize(0, TITLE_BAR_HEIGHT_PIXELS)
        self.resize(available_size.boundedTo(QSize(1360, 820)))
        self.restoreGeometry(read_setting("geometry", QByteArray()))

        # It is None until the engine is imported and every page is built.
        self.workspace: Workspace | None = None
        self.help_dialog: HelpDialog | None = None
        self._pending_callbacks: list[Callable[[Workspace], object]] = []
        self._is_close_confirmed = False

        self.welcome_page = WelcomePage()
        self.welcome_page.directory_requested.connect(self._choose_directory)
        self.welcome_page.files_requested.connect(self._choose_files)
        self.welcome_page.sample_requested.connect(lambda: self.open_paths([SAMPLE_PROJECT_PATH]))
        self.welcome_page.project_requested.connect(lambda path: self.open_paths([path]))
        self.welcome_page.recovery_requested.connect(self._recover_autosave)
        self.setCentralWidget(self.welcome_page)
        self._add_menus()

        self._engine_worker = Worker(self)
        self._page_build_timer = QTimer(self, interval=0)
        QTimer.singleShot(ENGINE_LOAD_DELAY_MS, self, self._start_engine_load)

    @property
    def input_files(self) -> list[Path]:
        return self.workspace.input_files if self.workspace else []

    def open_paths(self, paths: Sequence[Path]) -> None:
        self.call_when_ready(lambda workspace: workspace.open_paths(paths))

    def call_when_ready(self, callback: Callable[[Workspace], object]) -> None:
        """Call ``callback`` with the workspace, immediately if it exists and otherwise once it is built."""
        if self.workspace:
            callback(self.workspace)
        else:
            self._pending_callbacks.append(callback)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _get_dropped_paths(event):
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        # After a MoveAction, the file manager would delete the original files.
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.open_paths(_get_dropped_paths(event))

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.workspace and self.workspace.document.has_unsaved_changes:
            self._is_close_confirmed = False
            self.workspace.document.confirm_unsaved_changes(self._confirm_close)
            if not self._is_close_confirmed:
                event.ignore()
                return
        write_setting("geometry", self.saveGeometry())
        self.hide()
        self._page_build_timer.stop()
        if self.workspace:
            self.workspace.wizard.stop_import()
            self.workspace.document.close_project()
        for worker in self.findChildren(Worker):
            worker.cancel_and_join()
        super().closeEvent(event)

    def _confirm_close(self) -> None:
        """Close the window. This runs within ``closeEvent`` after Discard, or later when a save has finished."""
        self._is_close_confirmed = True
        QTimer.singleShot(0, self, self.close)

    def _start_engine_load(self) -> None:
        self._engine_worker.start_job(
            _load_engine,
            on_success=self._build_workspace,
            on_failure=self.welcome_page.problem_banner.show_message,
        )

    def _build_workspace(self, workspace_class: type[Workspace]) -> None:
        """Build one page per event loop iteration, and then install the workspace."""
        workspace = workspace_class(self, self.welcome_page)
        workspace.hide()
        pages = workspace.build_pages()

        def build_next_page() -> None:
            if next(pages, None) is None:
                self._page_build_timer.stop()
                self._install_workspace(workspace)

        self._page_build_timer.timeout.connect(build_next_page)
        self._page_build_timer.start()

    def _install_workspace(self, workspace: Workspace) -> None:
        from desktop_app.shell.menus import add_workspace_actions

        self.workspace = workspace
        self.setCentralWidget(workspace)
        workspace.show()
        add_workspace_actions(
            workspace,
            file_menu=self._file_menu,
            edit_menu=self._edit_menu,
            go_menu=self._go_menu,
            forecast_menu=self._forecast_menu,
        )
        workspace.directory_requested.connect(self._choose_directory)
        workspace.document.changed.connect(self._update_title)
        # The imported libraries' objects are never freed, and scanning them for cycles would block the GUI thread.
        gc.freeze()
        for callback in self._pending_callbacks:
            callback(workspace)

    def _update_title(self) -> None:
        assert self.workspace
        document = self.workspace.document
        self.setWindowTitle(f"Shelfcast – {document.name}[*]")
        self.setWindowModified(document.has_unsaved_changes)

    def _add_menus(self) -> None:
        """Add the menus, with the actions that need no workspace. ``add_workspace_actions`` adds the others."""
        menu_bar = self.menuBar()
        self._file_menu = menu_bar.addMenu("&File")
        self._edit_menu = menu_bar.addMenu("&Edit")
        view_menu = menu_bar.addMenu("&View")
        self._go_menu = menu_bar.addMenu("&Go")
        self._forecast_menu = menu_bar.addMenu("Fo&recast")
        help_menu = menu_bar.addMenu("&Help")
        self._add_file_actions(self._file_menu)
        self._add_theme_actions(view_menu)
        help_menu.addAction("Shelfcast &help", QKeySequence("F1"), self._show_help)

    def _add_file_actions(self, menu: QMenu) -> None:
        menu.addAction("&Open folder…", QKeySequence(QKeySequence.StandardKey.Open), self._choose_directory)
        menu.addAction("Open &files…", QKeySequence("Ctrl+Shift+O"), self._choose_files)
        menu.addAction("Open &project…", QKeySequence("Ctrl+Alt+O"), self._choose_project)
        self._recent_menu = menu.addMenu("Open &recent")
        self._recent_menu.aboutToShow.connect(self._populate_recent_menu)
        menu.addAction("Open the sa&mple", self.welcome_page.sample_requested.emit)
        menu.addSeparator()
        menu.addAction("&Quit", QKeySequence("Ctrl+Q"), self.close)

    def _add_theme_actions(self, menu: QMenu) -> None:
        self.theme_actions = QActionGroup(self)
        for theme_name, label in THEME_LABELS.items():
            action = menu.addAction(label, partial(_set_theme, theme_name))
            self.theme_actions.addAction(action)
            action.setCheckable(True)
            action.setChecked(theme_name == read_setting("theme", "system"))

    def _populate_recent_menu(self) -> None:
        self._recent_menu.clear()
        for path in get_recent_projects():
            self._recent_menu.addAction(quote_mnemonics(str(path)), partial(self.open_paths, [path]))
        for path in find_orphaned_autosaves():
            request_recovery = partial(self.welcome_page.recovery_requested.emit, path)
            self._recent_menu.addAction("Unsaved work from a crash", request_recovery)

    def _show_help(self) -> None:
        self.help_dialog = self.help_dialog or HelpDialog(self)
        self.help_dialog.show()
        self.help_dialog.raise_()

    def _recover_autosave(self, path: Path) -> None:
        self.call_when_ready(lambda workspace: workspace.document.open_project(path, is_recovery=True))

    def _choose_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Open a folder", read_setting("folder", "")):
            write_setting("folder", str(Path(directory).parent))
            self.open_paths([Path(directory)])

    def _choose_files(self) -> None:
        def open_selected_files(workspace: Workspace) -> None:
            if paths := workspace.select_input_files("Open files"):
                workspace.open_paths(paths)

        self.call_when_ready(open_selected_files)

    def _choose_project(self) -> None:
        file_filter = "Shelfcast projects (*.shelfcast)"
        file_name, _ = QFileDialog.getOpenFileName(
            self, "Open a project", read_setting("folder", ""), file_filter
        )
        if file_name:
            self.open_paths([Path(file_name)])


def _get_dropped_paths(event: QDropEvent) -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]


def _load_engine(_: Progress) -> type[Workspace]:
    """Import the engine, the models and the pages, and return the Workspace class. This runs as a job."""
    from core.pipeline.registry import get_model_registry
    from desktop_app.shell.workspace import Workspace

    get_model_registry()
    return Workspace


def _set_theme(theme_name: str) -> None:
    write_setting("theme", theme_name)
    apply_theme()
