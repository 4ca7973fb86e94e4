"""What small jobs cost with the default features, through Python and the command line.

The model is fitted to 30 photos of MSRC-21. The cache starts empty, apart from the network.
"""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from PIL import Image

import mimseg

from ._timing import data_folder, timed

N_PHOTOS = 30


def python(*arguments: object) -> None:
    """Run a new Python process."""
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def write_photos(folder: Path) -> tuple[Path, Path, Path]:
    """Return a folder of photos, a file of their tags, and one photo of 12 megapixels."""
    data = mimseg.datasets.load_msrc21(data_folder("msrc21"), "val")[:N_PHOTOS]
    photos, tags, large = folder / "photos", folder / "tags.csv", folder / "large.jpg"
    photos.mkdir()
    with tags.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "tags"])
        for path, names in zip(data.images.paths, data.tags, strict=True):
            table.writerow([Path(shutil.copy(path, photos)).name, ";".join(names)])
    Image.fromarray(data.images[0]).resize((4000, 3000)).save(large)
    return photos, tags, large


def main(folder: Path) -> None:
    """Print the table."""
    os.environ["MIMSEG_CACHE_DIR"] = str(folder)
    photos, tags, large = write_photos(folder)
    file, one, command = folder / "model.mimseg", min(photos.iterdir()), ["-m", "mimseg.cli"]
    fit = partial(python, *command, "fit", photos, "--tags", tags, "-o", file)
    predict = partial(python, *command, "predict", file, "-o", folder / "masks")
    uncached = partial(predict, "--cache-dir", "off")

    def show(name: str, job: object, repeats: int = 1) -> None:
        print(f"| {name} | {timed(job, repeats)[0]:.3g} |", flush=True)

    print("| Job | Seconds |\n|---|--:|")
    show('`python -c "import sklearn.base"`', partial(python, "-c", "import sklearn.base"), 3)
    show("`mimseg --help`", partial(python, *command, "--help"), 2)
    backbone = mimseg.features.Dinov2()
    show("Convert the network, once", lambda: backbone.architecture)
    show(f"`mimseg fit`, {N_PHOTOS} photos", fit)
    show("The same again, from the cache", fit)
    show("`mimseg predict`, one new photo", partial(uncached, one), 3)
    show("`mimseg predict`, one of 12 megapixels", partial(uncached, large))
    show(f"`mimseg predict`, {N_PHOTOS} new photos", partial(uncached, photos))
    report = *command, "report", file, photos, "-o", folder / "report.html"
    show(f"`mimseg report`, {N_PHOTOS} cached photos", partial(python, *report))
    model = mimseg.load(file, cache_dir=None)
    show("`mimseg.load`", partial(mimseg.load, file), 3)
    show("`model.predict`, one new photo", lambda: model.predict([one])[0], 3)
    show("`model.save`", partial(model.save, folder / "copy.mimseg"), 3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
