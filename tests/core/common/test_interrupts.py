import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from core.common.interrupts import cancel_on_interrupt, defer_interrupt
from core.common.progress import Progress

pytestmark = pytest.mark.usefixtures("default_interrupt_handler")


def test_defer_interrupt_with_signal_raises_after_the_block():
    pending_states = []
    with pytest.raises(KeyboardInterrupt), defer_interrupt() as is_pending:
        pending_states.append(is_pending())
        signal.raise_signal(signal.SIGINT)
        pending_states.append(is_pending())
    assert pending_states == [False, True]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_defer_interrupt_off_the_main_thread_keeps_the_handler():
    def get_handler_in_block():
        with defer_interrupt():
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(get_handler_in_block).result() is signal.default_int_handler


def test_cancel_on_interrupt_with_discarded_exception_stops_at_next_cancellation_point():
    progress = Progress()
    completed_steps = []
    with pytest.raises(KeyboardInterrupt), cancel_on_interrupt(progress.cancel_event):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        completed_steps.append("discard")
        progress.check_cancelled()
        completed_steps.append("check")
    assert completed_steps == ["discard"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_cancel_on_interrupt_with_ignored_signal_does_not_cancel():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    progress = Progress()
    with cancel_on_interrupt(progress.cancel_event):
        signal.raise_signal(signal.SIGINT)
    assert not progress.cancel_event.is_set()
