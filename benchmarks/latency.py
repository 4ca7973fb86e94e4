"""What small jobs cost, through Python and the command line, with a model of MSRC-21."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import mimseg

from ._timing import data_folder, timed


def command(*arguments: object) -> None:
    """Run the command line in a new process."""
    line = [sys.executable, "-m", "mimseg.cli", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)


def main(folder: Path) -> None:
    """Print the table."""
    train, test = (
        mimseg.datasets.load_msrc21(data_folder("msrc21"), s) for s in ("trainval", "test")
    )
    model = mimseg.MIM("classical", random_state=0, verbose=False).fit(train.images, train.tags)
    file, paths, out = folder / "model.mimseg", test.images.paths, folder / "masks"
    few = mimseg.GMIM("classical", random_state=0, verbose=False)
    jobs = {
        "Save the model": partial(model.save, file),
        "Load it": partial(mimseg.load, file),
        "Predict one photo": lambda: model.predict(paths[:1])[0],
        f"Predict {len(paths)} photos": lambda: list(model.predict(paths)),
        "Fit a GMIM to 12 photos": partial(few.fit, train.images[:12], train.tags[:12]),
        "`mimseg --help`": partial(command, "--help"),
        "`mimseg predict`, one photo": partial(command, "predict", file, paths[0], "-o", out),
        f"`mimseg predict`, {len(paths)} photos": partial(
            command, "predict", file, *paths, "-o", out
        ),
        "`mimseg demo`": partial(command, "demo", "-o", folder / "demo.png"),
    }
    print("| Job | Seconds |\n|---|--:|")
    for name, job in jobs.items():
        print(f"| {name} | {timed(job, 2)[0]:.3f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
