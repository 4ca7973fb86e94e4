"""Threads for kernels that release the GIL.

Work is cut into pieces that do not depend on the number of threads, and BLAS runs on one thread
inside each piece, so results are identical for every ``n_jobs``.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from joblib.parallel import ThreadingBackend
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()
_lock = threading.Lock()
_limits: list[Any] = []


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread until the last thread that asked for it has left."""
    with _lock:
        _limits.append(None if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if (limit := _limits.pop()) is not None:
                limit.restore_original_limits()


def _mark_worker() -> None:
    _worker.busy = True


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = -1
) -> list[Result]:
    """Apply `function` to each item, in order. A call from inside another runs on its thread."""
    items = list(items)
    n_cores = 1 if hasattr(_worker, "busy") else ThreadingBackend().effective_n_jobs(n_jobs)
    n_threads = min(n_cores, len(items))
    with serial_blas():
        if n_threads <= 1:
            return [function(item) for item in items]
        return _in_threads(function, items, n_threads)


def _in_threads(function: Callable[[Item], Result], items: list[Item], n: int) -> list[Result]:
    """Let threads help themselves: a future per item would wake the caller, to take the GIL."""
    waiting = deque(range(len(items)))
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}

    def work(_: int) -> None:
        with suppress(IndexError):  # from an empty queue
            while True:
                i = waiting.popleft()
                try:
                    results[i] = function(items[i])
                except BaseException as error:
                    errors[i] = error
                    waiting.clear()

    with ThreadPoolExecutor(n, initializer=_mark_worker) as pool:
        try:
            list(pool.map(work, range(n)))
        finally:
            waiting.clear()  # after Ctrl-C, start no more
    if errors:
        raise errors[min(errors)]
    return results


def blocks(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into slices of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
