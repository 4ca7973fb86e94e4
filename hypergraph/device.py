"""Where networks run, in what precision, and how several run at once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

Jobs = Sequence[Callable[[], None]]


def choose_device(name: str = "auto") -> torch.device:
    """Return the named device; for "auto", CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:N", not {name!r}.')
    if name != "cpu" and not torch.cuda.is_available():
        raise ValueError(f"The device is {name}, but torch sees no CUDA device.")
    return torch.device(name)


def training_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 where the device computes in it natively; emulated, it is slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def together(device: torch.device, count: int) -> Iterator[Callable[[Jobs], None]]:
    """Yield a function that runs `count` independent jobs side by side.

    One small network fills neither a GPU nor several cores, so each job gets a CUDA stream or its
    share of torch's threads.
    """
    threads = torch.get_num_threads()
    if device.type == "cuda":
        streams = [torch.cuda.Stream(device) for _ in range(min(count, 4))]
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            yield lambda jobs: _on_streams(jobs, streams)
    elif min(count, threads) == 1:
        yield lambda jobs: _finish(map(_call, jobs))
    else:
        # Three jobs on two threads would leave one idle half the time, so they get three.
        workers = count if count < 2 * threads else threads
        try:
            with ThreadPoolExecutor(
                workers, "edge", torch.set_num_threads, (max(threads // workers, 1),)
            ) as pool:
                yield lambda jobs: _finish(pool.map(_call, jobs))
        finally:
            torch.set_num_threads(threads)


def _call(job: Callable[[], None]) -> None:
    job()


def _finish(results: Iterator[None]) -> None:
    list(results)


def _on_streams(jobs: Jobs, streams: Sequence[torch.cuda.Stream]) -> None:
    main = torch.cuda.current_stream(streams[0].device)
    for stream in streams:
        stream.wait_stream(main)
    for number, job in enumerate(jobs):
        with torch.cuda.stream(streams[number % len(streams)]):
            job()
    # The batch may be freed, and its memory reused, only after every job has read it.
    for stream in streams:
        main.wait_stream(stream)
