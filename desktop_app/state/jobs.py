"""Runs jobs on background threads. No other module of the window starts a thread."""

import gc
import logging
import sys
import time
from collections.abc import Callable
from functools import partial
from threading import Event, Thread, local
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from core.common.memory import OUT_OF_MEMORY_MESSAGE, MemoryLimitExceeded
from core.common.notices import InputError
from core.common.progress import Cancelled, Progress

REPORT_INTERVAL_SECONDS = 0.05
SWITCH_INTERVAL_SECONDS = 0.0005
IDLE_POLL_INTERVAL_MS = 50
GARBAGE_COLLECTION_INTERVAL_MS = 500
# On a job's thread, the attribute ``cancel_event`` identifies that job.
_thread_state = local()


class Worker(QObject):
    """Runs one job at a time. The callbacks and progress of a cancelled or replaced job are discarded."""

    progress_changed = Signal(float, str)
    busy_changed = Signal(bool)
    # Passes a job's cancel event and a callback from the job's thread to the GUI thread.
    _callback_posted = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        # The current job's cancel event, which also serves as its identity. It is None while idle.
        self._cancel_event: Event | None = None
        self._threads: list[Thread] = []
        self._callback_posted.connect(self._dispatch_callback)

    @property
    def is_busy(self) -> bool:
        return self._cancel_event is not None

    def start_job[Result](
        self,
        job: Callable[[Progress], Result],
        on_success: Callable[[Result], Any],
        on_failure: Callable[[str], Any],
    ) -> None:
        """Cancel the current job and run ``job`` on a new thread, where it must not access any widget.

        ``on_success`` receives the result, or ``on_failure`` the error message, on the GUI thread.
        """
        if self._cancel_event:
            self._cancel_event.set()
        cancel_event = Event()
        self._cancel_event = cancel_event

        def run_job() -> None:
            _thread_state.cancel_event = cancel_event
            try:
                result = job(self._create_progress(cancel_event))
                self._schedule_completion(cancel_event, on_success, result)
            except Cancelled:
                pass
            except InputError as error:
                self._schedule_completion(cancel_event, on_failure, str(error))
            except MemoryError, MemoryLimitExceeded:
                self._schedule_completion(cancel_event, on_failure, OUT_OF_MEMORY_MESSAGE)
            except Exception as error:
                logging.getLogger(__name__).exception("A background job raised an exception")
                message = f"Something unexpected went wrong ({type(error).__name__}: {error})."
                self._schedule_completion(cancel_event, on_failure, message)

        self._threads = [thread for thread in self._threads if thread.is_alive()]
        job_thread = Thread(target=run_job)
        self._threads.append(job_thread)
        self.busy_changed.emit(True)
        job_thread.start()

    def create_relay(self, listener: Callable[[Any], Any]) -> Callable[[Any], None]:
        """Return a function that a job calls to pass an interim value to ``listener`` on the GUI thread."""
        return lambda value: self._callback_posted.emit(_thread_state.cancel_event, partial(listener, value))

    def call_when_idle(self, action: Callable[[], object]) -> None:
        """Call ``action`` once no job is running, so that a job that it starts does not replace another."""
        if self.is_busy:
            QTimer.singleShot(IDLE_POLL_INTERVAL_MS, self, partial(self.call_when_idle, action))
        else:
            action()

    def cancel_job(self) -> None:
        if self._cancel_event:
            self._cancel_event.set()
            self._cancel_event = None
            self.busy_changed.emit(False)

    def cancel_and_join(self) -> None:
        self.cancel_job()
        for thread in self._threads:
            thread.join()

    def _create_progress(self, cancel_event: Event) -> Progress:
        """Create a Progress that reports once per REPORT_INTERVAL_SECONDS, and whenever its label changes."""
        last_report_time = 0.0
        last_label = ""

        def report_progress(fraction: float, label: str) -> None:
            nonlocal last_report_time, last_label
            if label != last_label or time.monotonic() - last_report_time > REPORT_INTERVAL_SECONDS:
                last_report_time = time.monotonic()
                last_label = label
                self._callback_posted.emit(cancel_event, lambda: self.progress_changed.emit(fraction, label))

        return Progress(report_progress, cancel_event)

    def _schedule_completion(self, cancel_event: Event, callback: Callable[[Any], Any], value: Any) -> None:
        """Schedule the end of a job on the GUI thread, which then calls ``callback`` with ``value``."""

        def finish_job() -> None:
            self._cancel_event = None
            callback(value)
            # The callback may have started another job.
            self.busy_changed.emit(self.is_busy)

        self._callback_posted.emit(cancel_event, finish_job)

    def _dispatch_callback(self, cancel_event: Event, callback: Callable[[], None]) -> None:
        if cancel_event is self._cancel_event:
            callback()


def configure_interpreter(parent: QObject) -> None:
    """Shorten the thread switch interval, and restrict garbage collection to the GUI thread.

    The short interval lets the GUI thread interrupt a job quickly. Automatic collection would destroy an
    unreferenced widget on whichever thread is running, which crashes Qt. ``parent`` owns the collection timer.
    """
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    gc.disable()
    timer = QTimer(parent, interval=GARBAGE_COLLECTION_INTERVAL_MS)
    timer.timeout.connect(_collect_garbage)
    timer.start()


def _collect_garbage() -> None:
    """Collect the oldest generation whose count exceeds its threshold, if there is one."""
    counts_and_thresholds = zip(gc.get_count(), gc.get_threshold(), strict=True)
    due_generations = [
        generation
        for generation, (generation_count, threshold) in enumerate(counts_and_thresholds)
        if generation_count > threshold
    ]
    if due_generations:
        gc.collect(due_generations[-1])
