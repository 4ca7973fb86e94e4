"""Runs ``mimseg`` in `folder`, and kills it just before its change to the disk number `step`.

With a `step` of 0 it finishes, and writes the number of changes to `tally`.
"""

import os
import signal
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from matplotlib.figure import Figure

import mimseg
from mimseg.cli import main


def draw_only(setup, plot, candidates):
    Figure((1, 1)).savefig(plot)
    yield from ()


def run(folder, line, step, tally):
    changes = 0

    def watch(event, arguments):
        nonlocal changes
        writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if writing or event in ("os.rename", "os.remove"):
            changes += 1
            if changes == step:
                os.kill(os.getpid(), signal.SIGKILL)

    # Cut short the work that writes nothing.
    mimseg.GMIM = partial(mimseg.GMIM, n_candidates=2)
    mimseg.datasets.make_scenes = partial(mimseg.datasets.make_scenes, size=(24, 32))
    mimseg.plot.masks = lambda *_, **__: Figure((1, 1))
    mimseg.benchmark.load_benchmark = lambda *_, **__: SimpleNamespace(settings={})
    mimseg.benchmark.alpha_ablation = draw_only
    os.chdir(folder)
    sys.argv, sys.dont_write_bytecode = ["mimseg", *line.split(), "--quiet", "--jobs", "1"], True
    sys.addaudithook(watch)
    try:
        main()
    finally:
        if not step:
            Path(tally).write_text(str(changes))


if __name__ == "killed":
    run(*globals()["arguments"])
