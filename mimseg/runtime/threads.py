"""Threads for kernels that release the GIL.

Work is cut into pieces that do not depend on the number of threads, and BLAS runs on one thread
inside each piece, so results are identical for every ``n_jobs``.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from joblib.parallel import ThreadingBackend
from threadpoolctl import ThreadpoolController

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


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = -1
) -> list[Result]:
    """Apply `function` to each item, in order; the first runs on the caller's thread.

    A call from inside another shares its threads and takes over those that fall idle, so no more
    than `n_jobs` work at once, and none waits while there is work.
    """
    items = list(items)
    n_threads = ThreadingBackend().effective_n_jobs(n_jobs)
    with serial_blas():
        if min(n_threads, len(items)) <= 1:
            return [function(item) for item in items]
        return _in_threads(function, items, n_threads)


def _in_threads[Item, Result](
    function: Callable[[Item], Result], items: list[Item], n: int
) -> list[Result]:
    """Let threads take items from a shared queue.

    A pool with a future for each item would wake the caller after each, to compete for the GIL.
    """
    outer = getattr(_worker, "idle", None)
    idle = outer or threading.Semaphore(
        n - 1
    )  # permits; each extra thread holds one while it works
    waiting, helpers = deque(range(len(items))), list[threading.Thread]()
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}

    def work(before_each: Callable[[], None]) -> None:
        _worker.idle = idle
        with suppress(IndexError):  # from an empty queue
            while True:
                i = waiting.popleft()
                try:
                    before_each()
                    results[i] = function(items[i])
                except BaseException as error:
                    errors[i] = error
                    waiting.clear()

    def assist() -> None:
        work(lambda: None)
        idle.release()

    def recruit() -> None:
        while waiting and len(helpers) < n - 1 and idle.acquire(blocking=False):
            (helper := threading.Thread(target=assist)).start()
            helpers.append(helper)

    try:
        work(recruit)
    finally:
        waiting.clear()  # after Ctrl-C, start no more
        _worker.idle = outer
        idle.release()  # while this thread only waits, another may work in its place
        for helper in helpers:
            helper.join()
        idle.acquire()
    if errors:
        raise errors[min(errors)]
    return results


def blocks(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into slices of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
