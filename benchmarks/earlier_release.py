"""Fits with DINOv2 on VOC's files, against an earlier release that is built in another folder.

    python -m benchmarks.earlier_release FOLDER [N_PHOTOS]

Each fit runs in a process of its own, with an empty cache unless it is a repeat. The time to import
the libraries and load the network is left out, which favours the release that needs torch.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import mimseg

from ._timing import data_folder

HERE = Path(__file__).parents[1]
# It uses only names that 0.2.0 has too.
FIT = """
import json, sys, time, numpy, mimseg
estimator, n_jobs, paths, tags = json.load(sys.stdin)
backbone = mimseg.features.Dinov2(n_jobs=n_jobs)
backbone([numpy.zeros((9, 9, 3), "uint8")])
model = getattr(mimseg, estimator)(features=backbone, n_jobs=n_jobs, random_state=0, verbose=False)
start = time.perf_counter()
model.fit(paths, tags)
print(time.perf_counter() - start)
"""


def fit(tree: Path, cache: str, *job: object) -> float:
    """Return the seconds that a fit takes with the mimseg in `tree`."""
    result = subprocess.run(
        [sys.executable, "-c", FIT],
        input=json.dumps(job, default=str),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        cwd=tree,
        env=os.environ | {"MIMSEG_CACHE_DIR": cache},
    )
    return float(result.stdout)


def main(earlier: Path, n_photos: int | None, cache: str) -> None:
    """Print the table."""
    data = mimseg.datasets.load_voc(data_folder("voc2007").resolve(), "train_aug", xml_tags=True)
    paths, tags = data.images.paths[:n_photos], [sorted(each) for each in data.tags[:n_photos]]
    changed = [*tags[10:20], *tags[10:]]
    jobs = {
        "`MIM`, earlier": (earlier, "off", "MIM", -1, paths, tags),
        "`MIM`": (HERE, cache, "MIM", -1, paths, tags),
        "`MIM` again, with ten photos' tags changed": (HERE, cache, "MIM", -1, paths, changed),
        "`MIM` on one thread": (HERE, "off", "MIM", 1, paths, tags),
        "`GMIM`, earlier": (earlier, "off", "GMIM", -1, paths, tags),
        "`GMIM`": (HERE, "off", "GMIM", -1, paths, tags),
    }
    print(f"| {len(paths):,} photos | Seconds |\n|---|--:|")
    for name, job in jobs.items():
        print(f"| {name} | {fit(*job):.1f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None, scratch)
