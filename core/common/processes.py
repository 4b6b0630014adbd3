"""A process pool for library fits that hold the GIL or cannot be interrupted."""

import ctypes
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.context import SpawnContext
from pathlib import Path
from typing import Any

import psutil
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from core.common.progress import Progress
from core.common.temporary_directory import create_temporary_directory

_MAX_WORKERS = 8
_POLL_INTERVAL_SECONDS = 0.1

# Set once in each worker process, by ``_initialize_worker``.
_shared_data: Any = None


class _TrackingSpawnContext(SpawnContext):
    """A spawn context that records the processes it creates. Spawning also works in a frozen application."""

    def __init__(self) -> None:
        self.processes: list[Any] = []

    def Process(self, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        process = SpawnContext.Process(*args, **kwargs)
        self.processes.append(process)
        return process


def map_in_processes[Shared, Task, Result](
    function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task], progress: Progress
) -> list[Result]:
    """Return ``function(shared, task)`` for each of ``tasks``, computed in worker processes.

    No process or temporary file remains afterwards, even on failure or cancellation.
    """
    context = _TrackingSpawnContext()
    with create_temporary_directory() as temporary_directory:
        # ``shared`` is passed in a file, because starting a process blocks until it has read all its arguments.
        shared_path = temporary_directory / "shared"
        with shared_path.open("wb") as file:
            pickle.dump(shared, file, pickle.HIGHEST_PROTOCOL)
        pool = ProcessPoolExecutor(
            max_workers=min(cpu_count(), len(tasks), _MAX_WORKERS),
            mp_context=context,
            initializer=_initialize_worker,
            initargs=(shared_path,),
        )
        try:
            futures = [pool.submit(_run_task, function, task) for task in tasks]
            return _collect_results(futures, progress)
        except BrokenProcessPool as error:
            raise RuntimeError(
                "a worker process was stopped from outside, perhaps for lack of memory. Run it again."
            ) from error
        finally:
            for process in context.processes:
                _kill_process_tree(process.pid)
            pool.shutdown()


def _collect_results[Result](futures: list[Future[Result]], progress: Progress) -> list[Result]:
    """Wait for ``futures`` while reporting ``progress``. A task's exception is raised as soon as it occurs."""
    pending = set(futures)
    while pending:
        progress.report_fraction(1 - len(pending) / len(futures))
        completed, pending = wait(pending, timeout=_POLL_INTERVAL_SECONDS, return_when=FIRST_EXCEPTION)
        for future in completed:
            future.result()
    return [future.result() for future in futures]


def _kill_process_tree(pid: int | None) -> None:
    if not pid:
        return
    with suppress(psutil.Error):
        root_process = psutil.Process(pid)
        if pid != os.getpid():
            # Otherwise, it could start another child after its children are listed and before it is killed.
            root_process.suspend()
        for process in (*root_process.children(recursive=True), root_process):
            with suppress(psutil.Error):
                process.kill()


def _initialize_worker(shared_path: Path) -> None:
    """Silence the worker, load the shared data, and limit the numerical libraries to one thread."""
    global _shared_data
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()
    warnings.showwarning = lambda *_, **__: None
    tempfile.tempdir = _get_ascii_path(shared_path.parent)
    threading.Thread(target=_terminate_on_parent_exit, daemon=True).start()
    _shared_data = pickle.loads(shared_path.read_bytes())
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    threadpool_limits(1)


def _get_ascii_path(path: Path) -> str:
    """On Windows, Stan prints its paths in the ANSI code page, and cmdstanpy may decode them as UTF-8."""
    if sys.platform == "win32":
        buffer = ctypes.create_unicode_buffer(32_768)
        if ctypes.windll.kernel32.GetShortPathNameW(str(path), buffer, len(buffer)):
            return buffer.value
    return str(path)


def _terminate_on_parent_exit() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        _kill_process_tree(os.getpid())


def _run_task(function: Callable[[Any, Any], Any], task: Any) -> Any:
    return function(_shared_data, task)
