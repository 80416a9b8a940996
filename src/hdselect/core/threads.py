"""Thread pools that return results in order, and the limit on BLAS threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from numbers import Integral
from threading import Lock
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from hdselect.errors import InputError

ProgressCallback = Callable[[int, int], None]
"""A callback that receives the completed and the total amount of work."""

# Submitted but unconsumed tasks per thread. It trades idle threads for memory; a heuristic.
_MAX_PENDING_TASKS_PER_THREAD = 4


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`: None and -1 mean every available core, -2 all but one, and so on."""
    if n_jobs is None:
        n_jobs = -1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a non-zero whole number, or None for every core; got {n_jobs!r}.")
    return int(n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs))


@cache
def _get_threadpool_controller() -> Any:
    import scipy.linalg  # noqa: F401  # SciPy brings a BLAS of its own, which must be loaded to be found.

    return ThreadpoolController()  # Finding the loaded libraries takes milliseconds, so it is done once.


class _BlasLimit:
    """A re-entrant limit of one BLAS thread. It is process-wide, so it lasts until the last thread exits."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._depth = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._depth == 0:
                self._limit = _get_threadpool_controller().limit(limits=1, user_api="blas")
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                self._limit.restore_original_limits()


_BLAS_LIMIT = _BlasLimit()


def limit_blas_threads() -> AbstractContextManager[None]:
    """Return a context with one BLAS thread, which avoids oversubscription and makes sums reproducible."""
    return _BLAS_LIMIT


def map_in_order[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | None
) -> Iterator[Result]:
    """Yield `function(task)` in the order of `tasks`. Few tasks are pending, which bounds memory and Ctrl-C's delay."""
    n_threads = resolve_thread_count(n_jobs)
    with limit_blas_threads():
        if n_threads == 1:
            yield from map(function, tasks)
            return
        pool = ThreadPoolExecutor(n_threads)
        pending: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                pending.append(pool.submit(function, task))
                if len(pending) > _MAX_PENDING_TASKS_PER_THREAD * n_threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def submit_task[Result](function: Callable[[], Result], in_background: bool) -> Future[Result]:
    """Return a future for `function()`, which runs on a new thread if `in_background`, and otherwise immediately."""
    if not in_background:
        completed: Future[Result] = Future()
        completed.set_result(function())
        return completed
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future
