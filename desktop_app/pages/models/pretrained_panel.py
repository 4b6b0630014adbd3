"""Shows whether Chronos-2 is installed, and installs it from the model hub or from a directory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from core.common.progress import Progress
from core.models.pretrained.installation import WEIGHTS_FILE_NAME, find_model_file, install_from_directory
from desktop_app.model_download import DOWNLOAD_SIZE_TEXT, download_model
from desktop_app.state.jobs import Worker
from desktop_app.widgets.controls.basics import Banner, create_button, create_column, create_label, create_row
from desktop_app.widgets.controls.job_progress import JobProgressBar

MISSING_TEXT = (
    "Chronos-2, a pretrained model that improves Auto's ranges, is not installed. "
    f"It is a download of {DOWNLOAD_SIZE_TEXT} from Hugging Face. None of your data is sent."
)
INSTALLED_TEXT = "Chronos-2 is installed. If a run reports that it is damaged, install it again."
SUCCESS_TEXT = "Chronos-2 has been installed. Press Run to use it."


class PretrainedPanel(QWidget):
    """It is hidden once the model is installed, except beside that model's own settings."""

    def __init__(self) -> None:
        super().__init__()
        self.worker = Worker(self)
        self.status_label = create_label()
        self.message_banner = Banner()
        self.download_button = create_button("Download", partial(self._start_installation, download_model))
        self.directory_button = create_button("From a folder…", self._choose_directory)
        row = create_row(
            self.status_label, self.download_button, self.directory_button, expanding=self.status_label
        )
        self.setLayout(create_column(row, JobProgressBar(self.worker), self.message_banner))
        for button in (self.download_button, self.directory_button):
            self.worker.busy_changed.connect(button.setDisabled)

    def show_status(self, is_model_shown: bool) -> None:
        is_installed = find_model_file() is not None
        self.status_label.setText(INSTALLED_TEXT if is_installed else MISSING_TEXT)
        self.setVisible(is_model_shown or not is_installed or self.worker.is_busy)

    def _choose_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(
            self, f"Choose the folder that holds {WEIGHTS_FILE_NAME}"
        ):
            self._start_installation(partial(install_from_directory, Path(directory)))

    def _start_installation(self, install: Callable[[Progress], Path]) -> None:
        self.message_banner.show_message("")
        self.worker.start_job(install, self._show_success, self.message_banner.show_message)

    def _show_success(self, _path: Path) -> None:
        self.show_status(is_model_shown=True)
        self.message_banner.show_message(SUCCESS_TEXT, "success")
