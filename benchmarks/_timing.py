"""Timing, and the rows of the speed table."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Row:
    """One stage beside one peer: seconds for each, and how their results compare."""

    stage: str
    peer: str
    ours: float
    theirs: float
    quality: str


def timed[Result](function: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """Return the shortest of several wall times, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def data_folder(name: str) -> Path:
    """Return the folder of one data set, under ``MIMSEG_DATA``."""
    if "MIMSEG_DATA" not in os.environ:
        raise SystemExit(f"Set MIMSEG_DATA to the folder that holds {name}/.")
    return Path(os.environ["MIMSEG_DATA"]) / name


def print_table(rows: Iterable[Row]) -> None:
    """Print rows as Markdown, each as soon as it is measured."""
    print("| Stage | Peer | mimseg, s | Peer, s | Ratio | Quality |\n|---|---|--:|--:|--:|---|")
    for row in rows:
        times = f"{row.ours:.3g} | {row.theirs:.3g} | {row.theirs / row.ours:.1f}"
        print(f"| {row.stage} | {row.peer} | {times} | {row.quality} |", flush=True)
