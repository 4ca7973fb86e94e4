"""Batches for a CPU, on which the encoder's frozen blocks see each view of a frame only once.

Those blocks take longer than all the rest of a step. So each frame has a fixed set of cropped,
mirrored and recoloured views, and what the blocks make of them is stored. Rectangles are still
pasted anew at every step, as tokens.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hypergraph.data.store import Sample, is_intact, save_tensors
from hypergraph.networks.encoder import Encoder
from hypergraph.networks.model import STEM, Values
from hypergraph.training.augment import BOX, Augmentation, draw_changes
from hypergraph.training.batches import CHANGES, Batches
from mimseg.runtime.progress_bars import progress

REPEATS = 4  # how often a cycle draws each view, on average
AT_ONCE = 16


@dataclass(kw_only=True)
class StoredViews(Batches):
    """Batches that also hold each view's `STEM`. Call `store` before drawing any.

    Attributes
    ----------
    encoder : Encoder
    folder : Path
        Receives a file for each view. Later cycles use the same ones.
    steps : int
        The most that will be drawn, which decides how many views a frame has.
    """

    encoder: Encoder
    folder: Path
    steps: int

    def store(self, verbose: bool = False) -> None:
        """Pass each view that will be drawn through the frozen blocks, unless its file is there."""
        views = {view for step in range(self.steps) for view in self._views(step)[0]}
        todo = [view for view in sorted(views) if not is_intact(self._path(*view))]
        with progress("encoding views", len(todo), verbose) as advance:
            for some in batched(todo, AT_ONCE, strict=False):
                change = Augmentation(torch.cat([self._changes(*view) for view in some]))
                rgb = self.reader.batch([sample for sample, _ in some], ["rgb"])["rgb"]
                rgb = change.recolour(change.view.sample(rgb, smooth=True))
                for view, stem in zip(some, self.encoder.stem(rgb), strict=True):
                    save_tensors(self._path(*view), {STEM: stem.bfloat16()})
                advance(len(some))

    def draw(self, step: int, names: Iterable[str]) -> Values:
        """Return what `Batches.draw` does, but for a stored view of each frame."""
        views, fresh = self._views(step)
        drawn = self.reader.batch([sample for sample, _ in views], names)
        changes = torch.cat([self._changes(*view) for view in views])
        sides = torch.tensor(2 * self.encoder.grid(drawn["rgb"].shape[2:]))
        changes[:, BOX] = (fresh[:, BOX] * sides).round() / sides  # whole tokens
        stems = self.reader.batch([(self._path(*view),) for view in views], [STEM])
        return drawn | {CHANGES: changes, **stems}

    def perturb(self, weak: Values) -> Values:
        """Return what `Batches.perturb` does, with the same rectangles pasted among the tokens."""
        grid = self.encoder.grid(weak["rgb"].shape[2:])
        prefix, patches = weak[STEM].tensor_split([len(self.encoder.prefix)], 1)
        patches = Augmentation(weak[CHANGES]).mix(patches.mT.unflatten(2, grid))
        return super().perturb(weak) | {STEM: torch.cat([prefix, patches.flatten(2).mT], 1)}

    def _views(self, step: int) -> tuple[list[tuple[Sample, int]], Tensor]:
        """Return what `choose` does, with the number of one view beside each frame."""
        (samples, changes), random = self.choose(step), np.random.default_rng([*self.seed, step, 1])
        counts = [self._count(row < self.n_labelled) for row in range(len(samples))]
        return list(zip(samples, random.integers(counts).tolist(), strict=True)), changes

    def _count(self, labelled: bool) -> int:
        """Return how many views each labelled, or each unlabelled, frame has."""
        pool = self.labelled if labelled else self.pseudo_labelled
        drawn = self.steps * (self.n_labelled if labelled else self.size - self.n_labelled)
        return max(round(drawn / (REPEATS * len(pool))), 1)

    def _changes(self, sample: Sample, number: int) -> Tensor:
        name = self._path(sample, number).relative_to(self.folder).as_posix()
        return draw_changes(np.random.default_rng([self.seed[0], zlib.crc32(name.encode())]), 1)

    def _path(self, sample: Sample, number: int) -> Path:
        return self.folder / sample[0].parent.name / f"{sample[0].stem}-{number}.safetensors"
