"""Opens, saves and autosaves the session's project, and prompts before unsaved changes are lost."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from core.pipeline.config import PROJECT_SUFFIX
from core.storage.project_file import ProjectState, is_project_file, open_project, save_project
from desktop_app.state.autosave import Autosave
from desktop_app.state.jobs import Worker
from desktop_app.state.session import Session
from desktop_app.state.settings import add_recent_project, read_setting, write_setting
from resources import SAMPLE_PROJECT_PATH

AUTOSAVE_DELAY_MS = 3000
PROJECT_FILE_FILTER = f"Shelfcast projects (*{PROJECT_SUFFIX})"
StandardButton = QMessageBox.StandardButton
type Callback = Callable[[], object]


class Document(QObject):
    # The name, the path or the unsaved state may have changed.
    changed = Signal()
    opened = Signal()
    failed = Signal(str)

    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent)
        self._dialog_parent = parent
        self._session = session
        self.path: Path | None = None
        self.name = ""
        self._edit_count = 0
        self._saved_edit_count = 0
        # The fingerprint of ``path`` when it was last opened or saved, which detects external changes.
        self._file_fingerprint: tuple[int, int] | None = None
        self.worker = Worker(self)
        self.autosave = Autosave()
        self._autosave_worker = Worker(self)
        self._autosave_timer = QTimer(self, singleShot=True, interval=AUTOSAVE_DELAY_MS)
        self._autosave_timer.timeout.connect(self._write_autosave)
        session.edited.connect(self._handle_edit)

    @property
    def has_unsaved_changes(self) -> bool:
        return self._edit_count != self._saved_edit_count

    def start_new_project(self, name: str) -> None:
        """Set ``name`` and clear ``path``, for a project that has not been saved to a file yet."""
        self.path = None
        self.name = name
        self.changed.emit()

    def open_project(self, path: Path, is_recovery: bool = False) -> None:
        """Read ``path`` in the background. If ``is_recovery`` is true, it is an autosave and opens as unsaved."""

        def handle_loaded(state: ProjectState) -> None:
            self.confirm_unsaved_changes(partial(self._activate_project, state, path, is_recovery))

        def start_loading() -> None:
            self.worker.start_job(partial(open_project, path), handle_loaded, self.failed.emit)

        self.worker.call_when_idle(start_loading)

    def save_project(self, on_saved: Callback = lambda: None) -> None:
        if self.worker.is_busy:
            self.worker.call_when_idle(partial(self.save_project, on_saved))
        elif not self.path:
            self.save_project_as(on_saved)
        elif self.path.exists() and _read_file_fingerprint(self.path) != self._file_fingerprint:
            self.failed.emit(
                f"{self.path.name} has been changed elsewhere, such as in another window, "
                "since it was opened here. Use Save as, so that neither version is lost."
            )
        else:
            self._write_project(self.path, on_saved)

    def save_project_as(self, on_saved: Callback = lambda: None) -> None:
        default_path = (
            self.path or Path(read_setting("folder", "") or Path.home()) / f"forecast{PROJECT_SUFFIX}"
        )
        file_name, _ = QFileDialog.getSaveFileName(
            self._dialog_parent, "Save the project", str(default_path), PROJECT_FILE_FILTER
        )
        if not file_name:
            return
        selected_path = Path(file_name)
        path = selected_path if is_project_file(selected_path) else Path(file_name + PROJECT_SUFFIX)
        # The dialog confirms overwriting only for the name as typed, without the appended suffix.
        if path != selected_path and path.exists():
            self.failed.emit(f"{path.name} already exists. Choose it in the list to replace it.")
        else:
            write_setting("folder", str(path.parent))
            self.worker.call_when_idle(partial(self._write_project, path, on_saved))

    def confirm_unsaved_changes(self, on_confirmed: Callback) -> None:
        """Call ``on_confirmed`` once any unsaved changes are saved or discarded, and not if the user cancels."""
        if not self.has_unsaved_changes:
            on_confirmed()
            return
        response = ask_to_save(self._dialog_parent, self.name)
        if response == StandardButton.Save:
            self.save_project(on_confirmed)
        elif response == StandardButton.Discard:
            on_confirmed()

    def close_project(self) -> None:
        self._saved_edit_count = self._edit_count
        self._discard_autosave()

    def _activate_project(self, state: ProjectState, path: Path, is_recovery: bool) -> None:
        self._discard_autosave()
        self._session.load_project_state(state)
        if is_recovery:
            self.autosave = Autosave(path)
            self.autosave.claim_lock()
            self.start_new_project("recovered work")
        elif path == SAMPLE_PROJECT_PATH:
            # Saving must ask for a name, and never write to the application's own files.
            self._saved_edit_count = self._edit_count
            self.start_new_project("the synthetic sample")
        else:
            self._mark_saved(path, self._edit_count)
        self.opened.emit()

    def _write_project(self, path: Path, on_saved: Callback) -> None:
        # Edits that are made while the job runs are not in the file, and must remain unsaved.
        edit_count = self._edit_count

        def handle_saved(_: Path) -> None:
            self._mark_saved(path, edit_count)
            on_saved()

        job = partial(save_project, self._session.project_state, path)
        self.worker.start_job(job, handle_saved, self.failed.emit)

    def _mark_saved(self, path: Path, edit_count: int) -> None:
        """Record that ``path`` is the project's file, and that it contains the first ``edit_count`` edits."""
        self._file_fingerprint = _read_file_fingerprint(path)
        self.path = path
        self.name = path.stem
        self._saved_edit_count = edit_count
        add_recent_project(path)
        if not self.has_unsaved_changes:
            self._discard_autosave()
        self.changed.emit()

    def _handle_edit(self) -> None:
        self._edit_count += 1
        if not self._autosave_timer.isActive():
            self._autosave_timer.start()
        self.changed.emit()

    def _write_autosave(self) -> None:
        if self._autosave_worker.is_busy:
            self._autosave_timer.start()
        elif self.has_unsaved_changes:
            self.autosave.claim_lock()
            self._autosave_worker.start_job(
                partial(save_project, self._session.project_state, self.autosave.path),
                on_success=lambda _: None,
                on_failure=lambda message: self.failed.emit(f"Autosave failed. {message}"),
            )

    def _discard_autosave(self) -> None:
        self._autosave_timer.stop()
        self._autosave_worker.cancel_and_join()
        self.autosave.discard_file()


def ask_to_save(parent: QWidget, project_name: str) -> StandardButton:
    """Show a modal prompt, and return the user's response: Save, Discard or Cancel."""
    buttons = StandardButton.Save | StandardButton.Discard | StandardButton.Cancel
    text = f"Save your work on {project_name} first?"
    message_box = QMessageBox(QMessageBox.Icon.Question, "Unsaved work", text, buttons, parent)
    message_box.setTextFormat(Qt.TextFormat.PlainText)
    message_box.setDefaultButton(StandardButton.Save)
    response = StandardButton(message_box.exec())
    message_box.deleteLater()
    return response


def _read_file_fingerprint(path: Path) -> tuple[int, int]:
    """Return the modification time of ``path`` in nanoseconds, and its size in bytes."""
    file_status = path.stat()
    return file_status.st_mtime_ns, file_status.st_size
