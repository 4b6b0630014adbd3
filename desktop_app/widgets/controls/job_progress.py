"""Shows the progress of a worker's current job, with a button that cancels it."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QWidget

from desktop_app.state.jobs import Worker
from desktop_app.widgets.controls.basics import create_button, create_label, create_row

# The bar is not shown for shorter jobs, because it would flicker.
SHOW_DELAY_MS = 400
_PROGRESS_STEP_COUNT = 1000


class JobProgressBar(QWidget):
    def __init__(self, worker: Worker, is_cancellable: bool = True) -> None:
        super().__init__()
        self._status_label = create_label(word_wrap=False)
        self.progress_bar = QProgressBar(maximum=_PROGRESS_STEP_COUNT, textVisible=False)
        self.progress_bar.setAccessibleName("Progress")
        self.cancel_button = create_button("Cancel", worker.cancel_job)
        self.setLayout(
            create_row(self._status_label, self.progress_bar, self.cancel_button, expanding=self.progress_bar)
        )
        self.cancel_button.setVisible(is_cancellable)
        self._show_timer = QTimer(self, singleShot=True, interval=SHOW_DELAY_MS)
        self._show_timer.timeout.connect(self.show)
        worker.busy_changed.connect(self._handle_busy_changed)
        worker.progress_changed.connect(self._update_progress)
        self.hide()

    def _handle_busy_changed(self, is_busy: bool) -> None:
        self.progress_bar.setValue(0)
        if is_busy:
            self._show_timer.start()
        else:
            self._show_timer.stop()
            self.hide()

    def _update_progress(self, completed_fraction: float, message: str) -> None:
        self.progress_bar.setValue(round(_PROGRESS_STEP_COUNT * completed_fraction))
        self._status_label.setText(f"{message}…")
