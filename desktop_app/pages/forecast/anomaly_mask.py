"""Finds the history cells that the models were not trained on, in a job and once per history."""

from PySide6.QtCore import QObject, Signal

from core.common.arrays import Bools
from core.pipeline.result import ForecastResult
from core.preprocessing.corrections import Corrections, preprocess_history
from core.timeseries.panel import Panel
from desktop_app.state.jobs import Worker


class AnomalyMaskCache(QObject):
    """Has its own worker, so that a change of selection neither waits for the job nor restarts it."""

    mask_computed = Signal()
    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = Worker(self)
        self._history: Panel | None = None
        self._corrections: Corrections | None = None
        self._mask: Bools | None = None

    def request_mask(self, result: ForecastResult) -> Bools | None:
        """Return the mask as series × history, or None until ``mask_computed`` has been emitted for ``result``."""
        history = result.history
        corrections = result.dataset.import_config.corrections
        if history is not self._history or corrections != self._corrections:
            self._history, self._corrections, self._mask = history, corrections, None
            self._worker.start_job(
                lambda _: preprocess_history(history, corrections).anomaly_mask,
                self._store_mask,
                self.failed.emit,
            )
        return self._mask

    def clear_mask(self) -> None:
        self._worker.cancel_job()
        self._history = self._corrections = self._mask = None

    def _store_mask(self, mask: Bools) -> None:
        self._mask = mask
        self.mask_computed.emit()
