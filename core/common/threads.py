"""A thread pool for work that releases the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from joblib import cpu_count

from core.common.progress import Progress


def map_in_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], progress: Progress
) -> list[Result]:
    """Return ``function(task)`` for each of ``tasks``. A cancellation waits only for those that have started."""
    results = []
    executor = ThreadPoolExecutor(cpu_count())
    try:
        for result in executor.map(function, tasks):
            results.append(result)
            progress.report_fraction(len(results) / len(tasks))
    finally:
        executor.shutdown(cancel_futures=True)
    return results
