"""Whether GMIM's criterion finds the gain that there is, and GP-UCB against random search.

``python -m benchmarks.search [SET ...]`` learns from 400 photos of each set, and scores 200
validation photos.
"""

import argparse
import itertools
from functools import partial

import numpy as np
from scipy.stats import spearmanr

from mimseg import GMIM
from mimseg.estimators.gmim import REACH
from mimseg.learning import CrossValidation, held_out_folds, search

from ._trials import Trial
from .selection import SETS

SIZES = 400, 200
N_SEEDS = 5


def report(name: str, features: str, seed: int, race: bool) -> None:
    """Print the gains of the best candidate and of GMIM's choice, and the rank correlation."""
    trial, model = Trial(name, features, SIZES, seed), GMIM()
    problem, learned, rng = trial.problem, trial.learned, trial.rng()
    folds = held_out_folds(problem, learned, trial.alpha(0.5), rng, model.search_images)
    score = CrossValidation(problem, folds, rng)
    space = {"settings": model.spans(problem.preset), "reach": REACH}
    run = partial(search, n_metrics=len(problem.corpus.layout.distances), **space)

    def gain(alpha: np.ndarray, **settings: float) -> float:
        tuned = score.applied(problem, learned, alpha, **settings)[1]
        return trial.accuracy(tuned, alpha) - trial.default

    # With one seed, both are given the same candidates.
    gains, leads = (
        run(measure, strategy="random", random_state=seed).scores
        for measure in (gain, lambda alpha, **settings: score.lead(alpha, **settings)[0])
    )
    trace = score.judged(run(score, random_state=rng))
    chosen = gain(trace.alphas[trace.best], **trace.settings_of(trace.best))
    best = max(gains.max(), chosen)
    print(
        f"{name}, {features}: {trial.default:.1f} mIoU; best candidate {best:+.2f}, "
        f"GMIM's choice {chosen:+.2f}; rank correlation {spearmanr(leads, gains)[0]:.2f}",
        flush=True,
    )
    for k in range(N_SEEDS if race else 0):
        blind = run(score, strategy="random", random_state=k).scores.max()
        guided = run(score, n_candidates=model.n_candidates // 2, random_state=k).scores
        reached = np.flatnonzero(guided >= blind)
        print(
            f"    seed {k}: defaults {guided[0]:.4f}, random search's best {blind:.4f}; GP-UCB "
            + (
                f"matches it at candidate {reached[0] + 1}" if len(reached) else "does not match it"
            ),
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--features", nargs="+", default=["dinov2", "classical"])
    parser.add_argument("--race", nargs="*", default=["nyuv2"], help="where to race GP-UCB")
    parser.add_argument("--seed", type=int, default=0)
    chosen = parser.parse_args()
    for name, features in itertools.product(chosen.sets, chosen.features):
        report(name, features, chosen.seed, name in chosen.race)
