"""Work spread over the cluster of joblib's Dask backend. Without one, it runs on this machine."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from joblib import parallel_config
from joblib.parallel import get_active_backend

from .extras import require
from .threads import thread_map


@contextmanager
def cluster(scheduler: Any) -> Iterator[None]:
    """Run the fits and predictions inside this block on a Dask cluster.

    Results are the same as on one machine. Workers need mimseg, but not the photos' files.
    While the scheduler has no worker, the work waits for one, with a warning.

    Parameters
    ----------
    scheduler : str, distributed.Client or None
        An address such as ``"tcp://10.0.0.1:8786"``, or a client. None stays on this machine.

    Examples
    --------
    >>> import mimseg
    >>> data = mimseg.datasets.make_scenes(20, 0, size=(48, 64))
    >>> with mimseg.cluster(None):  # or "tcp://scheduler:8786"
    ...     model = mimseg.MIM("classical", verbose=False).fit(data.images, data.tags)
    """
    with ExitStack() as stack:
        if scheduler is not None:
            client = scheduler
            if isinstance(scheduler, str):
                client = stack.enter_context(require("distributed", "dask").Client(scheduler))
            stack.enter_context(parallel_config(backend="dask", client=client))
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Sending large graph")  # see `share`
        yield


def _client() -> Any:
    return getattr(get_active_backend()[0], "client", None)


def _unwrap(box: _Box) -> Any:
    return box.value


class _Box:
    """Wraps a value, so that Dask does not walk through it in search of futures."""

    def __init__(self, value: Any) -> None:
        self.value = value


def share(value: Any) -> Any:
    """Send a value to the cluster once, and return what stands for it in the arguments of tasks.

    It is the result of a task, not scattered data, so that it outlives any worker.
    """
    client = _client()
    return value if client is None else client.submit(_unwrap, _Box(value), pure=False)


def spread[Result](
    function: Callable[[Any, Any], Result],
    shared: Any,
    items: Iterable[Any],
    n_jobs: int | None = 1,
) -> Iterator[Result]:
    """Yield ``function(shared, item)`` for each item, in order; `shared` comes from `share`.

    On one machine `n_jobs` items are worked on at once. If that is 1, they are taken only as they
    are needed.
    """
    if client := _client():
        return _on_workers(client, function, shared, items)
    if n_jobs == 1:
        return (function(shared, item) for item in items)
    return iter(thread_map(partial(function, shared), items, n_jobs))


def _on_workers(client: Any, function: Callable, shared: Any, items: Iterable[Any]) -> Iterator:
    """Submit enough tasks to keep every worker busy, but few enough to bound the memory."""
    running = deque[Any]()
    for item in items:
        running.append(client.submit(_call, function, shared, _Box(item), pure=False))
        if len(running) > 2 * sum(client.nthreads().values()):
            yield _result(client, running.popleft())
    while running:
        yield _result(client, running.popleft())


def _result(client: Any, future: Any) -> Any:
    """Wait for a task. A cluster that scales on demand may start workers late, so never give up."""
    while not future.done():
        if not client.nthreads():
            address = client.scheduler.address
            warnings.warn(f"The scheduler at {address} has no workers. Waiting.", stacklevel=1)
            client.wait_for_workers(1)
        with suppress(TimeoutError):
            require("distributed", "dask").wait(future, timeout=5)
    return future.result()


def _call[Result](function: Callable[[Any, Any], Result], shared: Any, box: _Box) -> Result:
    return function(shared, box.value)
