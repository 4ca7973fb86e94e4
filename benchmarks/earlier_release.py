"""Fits with DINOv2 on VOC's files, against an earlier release that is built in another folder.

    python -m benchmarks.earlier_release FOLDER MIM|GMIM train|val|train_aug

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


def main(earlier: Path, estimator: str, split: str, cache: str) -> None:
    """Print the table."""
    data = mimseg.datasets.load_voc(data_folder("voc2007").resolve(), split, xml_tags=True)
    paths, tags = data.images.paths, [sorted(each) for each in data.tags]
    changed = [*tags[10:20], *tags[10:]]
    jobs = {
        "Earlier release": (earlier, "off", estimator, -1, paths, tags),
        "This one": (HERE, cache, estimator, -1, paths, tags),
        "Again, with ten photos' tags changed": (HERE, cache, estimator, -1, paths, changed),
    }
    if estimator == "MIM":
        jobs["The first fit on one thread"] = HERE, cache + "/empty", estimator, 1, paths, tags
    print(f"| `{estimator}`, {len(paths):,} photos | Seconds |\n|---|--:|")
    for name, job in jobs.items():
        print(f"| {name} | {fit(*job):.1f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], scratch)
