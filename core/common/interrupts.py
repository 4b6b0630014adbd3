"""SIGINT (Ctrl+C) handling around libraries that discard a ``KeyboardInterrupt`` or convert it to an error.

Python raises it at the next bytecode, which can be the entry of a native library's callback, before any ``try``.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def defer_interrupt() -> Iterator[Callable[[], bool]]:
    """Deliver SIGINT only when the block exits. Yield a function that returns whether one is pending."""
    is_pending = False

    def record_interrupt() -> None:
        nonlocal is_pending
        is_pending = True

    try:
        with _replace_interrupt_handler(record_interrupt):
            yield lambda: is_pending
    finally:
        if is_pending:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def cancel_on_interrupt(cancel_event: threading.Event) -> Iterator[None]:
    """Make SIGINT set ``cancel_event`` as well as raise ``KeyboardInterrupt``.

    If a finaliser or an extension module's import discards the exception, the next cancellation point stops the job.
    The block then exits with ``KeyboardInterrupt``, whichever exception stopped it.
    """
    is_interrupted = False

    def cancel_job() -> None:
        nonlocal is_interrupted
        # ``Event.set`` is not reentrant, and a second signal can arrive during it.
        if not is_interrupted:
            is_interrupted = True
            cancel_event.set()
        raise KeyboardInterrupt

    try:
        with _replace_interrupt_handler(cancel_job):
            yield
    finally:
        if is_interrupted:
            raise KeyboardInterrupt


@contextmanager
def _replace_interrupt_handler(handler: Callable[[], None]) -> Iterator[None]:
    """Has no effect off the main thread, which never runs handlers, or if SIGINT has no Python handler."""
    previous_handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous_handler):
        yield
        return
    try:
        signal.signal(signal.SIGINT, lambda *_: handler())
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
