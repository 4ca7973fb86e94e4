"""GMIM against MIM on the test photos of six sets, and what its search costs.

``python -m benchmarks.selection [SET ...]``. GMIM is MIM until the labels are inferred, so one fit
gives both models.
"""

import argparse
import copy
import itertools
import time
from dataclasses import replace
from typing import Any

import numpy as np

from mimseg import GMIM
from mimseg.benchmark import Benchmark, Row, detail_table, load_benchmark
from mimseg.learning import Learned, Predictor, Problem

from ._timing import data_folder

SETS = ("msrc21", "siftflow", "nyuv2", "voc2007", "magnetic_tile", "dubai")
SQUARE = 224  # the side of Dubai's training squares


class Both(GMIM):
    """Also keeps what MIM would predict with, and the processor time of the search."""

    def tune(
        self, problem: Problem, learned: Learned, alpha: np.ndarray, rng: np.random.Generator
    ) -> tuple[Problem, Learned, np.ndarray, dict[str, Any]]:
        """Search as GMIM does."""
        start = time.process_time()
        chosen, tuned, best, attributes = super().tune(problem, learned, alpha, rng)
        kept = {"untuned_": (problem, learned, alpha), "seconds_": time.process_time() - start}
        return chosen, tuned, best, attributes | kept

    def as_mim(self) -> GMIM:
        """Return the model that MIM learns from the same photos and seed."""
        (problem, learned, alpha), model = vars(self)["untuned_"], copy.copy(self)
        model.predictor_ = Predictor.of(problem, self.predictor_.reference, learned, alpha)
        return model


def load(name: str, validation: bool = False) -> Benchmark:
    """Return one of the six sets, by the protocol that its page in the manual gives."""
    squares = SQUARE if name == "dubai" else None
    setup = load_benchmark(
        name.removesuffix("2007"), data_folder(name), validation, squares=squares
    )
    return replace(setup, settings=setup.settings | {"tiled": bool(squares)}, instances=None)


def compare(name: str, features: str, seeds: list[int]) -> None:
    """Print each seed's mIoU, cost and choice, and then both models' rows."""
    setup, fixed, searched = load(name), Row("MIM"), Row("GMIM")
    test_only = replace(setup, train=setup.train[:0])  # the two have the same training masks
    for seed in seeds:
        model = Both(features, random_state=seed, verbose=False, **setup.settings)
        start = time.process_time()
        model.fit(setup.train.images, setup.train.tags)
        seconds, search = time.process_time() - start, vars(model)["seconds_"]
        test_only.score(model.as_mim(), fixed)
        if model.search_.best:
            test_only.score(model, searched)
        else:
            searched.test.append(fixed.test[-1])
            searched.details.append(fixed.details[-1])
        before, after = (100 * row.test[-1].mean_iou for row in (fixed, searched))
        print(
            f"{name}, {features}, seed {seed}: MIM {before:.2f}, GMIM {after:.2f}; "
            f"{seconds - search:.0f} s and {search:.0f} s more. {model.search_.summary()}",
            flush=True,
        )
    print(
        fixed.markdown(), searched.markdown(), detail_table([fixed, searched]), sep="\n", flush=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--features", nargs="+", default=["dinov2", "classical"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    chosen = parser.parse_args()
    for one in itertools.product(chosen.sets, chosen.features):
        compare(*one, chosen.seeds)
