"""The placeholder that a page shows until a forecast exists."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from desktop_app.state.jobs import Worker
from desktop_app.widgets.controls.basics import (
    STRETCH,
    create_button,
    create_column,
    create_label,
    create_row,
)


class EmptyState(QWidget):
    def __init__(self, worker: Worker, run_forecast: Callable[[], None]) -> None:
        super().__init__()
        self._status_label = create_label(variant="quiet")
        self._status_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.run_button = create_button("Run the forecast", run_forecast, is_primary=True)
        button_row = create_row(STRETCH, self.run_button, STRETCH)
        self.setLayout(create_column(STRETCH, self._status_label, button_row, STRETCH))
        worker.busy_changed.connect(self._update_status)
        self._update_status(is_busy=False)

    def _update_status(self, is_busy: bool) -> None:
        self._status_label.setText("The forecast is being made." if is_busy else "There is no forecast yet.")
        self.run_button.setVisible(not is_busy)
