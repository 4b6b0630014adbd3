"""Progress reporting and cancellation."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from threading import Event

from core.common.memory import MemoryMonitor


class Cancelled(BaseException):
    """Derives from BaseException so that the ``except Exception`` fallbacks for failed fits do not catch it."""


class DeadlineExceeded(Cancelled):
    """Cancels a job that is still running after ``Progress.deadline``."""


@dataclass(frozen=True)
class Progress:
    """Reports on the range of a job's progress bar from ``start_fraction`` to ``end_fraction``.

    Every report is also a cancellation point.
    """

    listener: Callable[[float, str], None] | None = None
    cancel_event: Event = field(default_factory=Event)
    start_fraction: float = 0.0
    end_fraction: float = 1.0
    label: str = ""
    # A ``time.monotonic()`` value.
    deadline: float = math.inf
    memory_monitor: MemoryMonitor | None = None

    def check_cancelled(self) -> None:
        """Raise ``Cancelled``, ``DeadlineExceeded`` or ``MemoryLimitExceeded`` if the job must stop."""
        if self.cancel_event.is_set():
            raise Cancelled
        if time.monotonic() > self.deadline:
            raise DeadlineExceeded
        if self.memory_monitor:
            self.memory_monitor()

    def attach_memory_monitor(self) -> Progress:
        """Return a copy that aborts the job when memory runs out.

        Use it only for jobs that can be repeated. Saving is always attempted, however little memory is available.
        """
        return replace(self, memory_monitor=self.memory_monitor or MemoryMonitor())

    def report_fraction(self, fraction: float) -> None:
        """Report that ``fraction`` (0 to 1) of this task is complete, and check for cancellation."""
        if self.listener:
            self.listener(self._compute_job_fraction(fraction), self.label)
        self.check_cancelled()

    def create_subtask(self, start: float, end: float, label: str = "") -> Progress:
        """Return a ``Progress`` for the fractions of this task from ``start`` to ``end``, and report its start."""
        subtask = replace(
            self,
            start_fraction=self._compute_job_fraction(start),
            end_fraction=self._compute_job_fraction(end),
            label=label or self.label,
        )
        subtask.report_fraction(0)
        return subtask

    def iter_subtasks(self, weights: Sequence[float]) -> Iterator[Progress]:
        """Yield consecutive subtasks with ranges in proportion to ``weights``, such as estimated seconds."""
        boundaries = list(accumulate((weight + 0.01 for weight in weights), initial=0.0))
        total = boundaries[-1]
        return (self.create_subtask(start / total, end / total) for start, end in pairwise(boundaries))

    def create_silent_subtask(self) -> Progress:
        """Return a ``Progress`` for a task of unknown duration, which can be cancelled but reports nothing."""
        return replace(self, listener=None)

    def _compute_job_fraction(self, task_fraction: float) -> float:
        return self.start_fraction + task_fraction * (self.end_fraction - self.start_fraction)
