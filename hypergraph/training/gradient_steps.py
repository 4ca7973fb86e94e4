"""The inner loop: gradient steps for a group of edges, with checkpoints."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch

from hypergraph.data.store import is_intact, load_tensors, save_tensors
from hypergraph.networks.model import Values
from hypergraph.training.batches import Batches
from hypergraph.training.concurrency import Job, stepper
from hypergraph.training.learner import Learner
from hypergraph.training.levelling import Levelling
from hypergraph.training.optimiser import averaging, schedule

CHECKPOINT_SECONDS = 30.0
RATES = "rates of this step"  # a key in a batch, so that a recorded CUDA step can vary them


def take_steps(
    learners: Sequence[Learner],
    batches: Batches,
    steps: int,
    checkpoint: Path | None = None,
    advance: Callable[[int], None] = lambda steps: None,
    levelling: Levelling | None = None,
) -> int:
    """Train edges that do not read each other, from `checkpoint` if it exists; return the steps.

    The edges share each batch, so frames are read and augmented once for all. The frozen edges that
    they read run on that same augmented batch. A second hop thus trains on predictions with
    realistic mistakes, as it will get later, and never on the truth.
    """
    model, edges = learners[0].model, [edge for learner in learners for edge in learner.edges]
    names = [*model.stored_inputs(edges), *sorted({edge.output for edge in edges})]
    state = {name: tensor for learner in learners for name, tensor in learner.state().items()}
    state |= levelling.state if levelling else {}
    step = 0
    saved = load_tensors(checkpoint) if checkpoint is not None and is_intact(checkpoint) else {}
    if saved.keys() > state.keys():
        for name, tensor in state.items():
            tensor.copy_(saved[name])
        step = int(saved["step"])
        advance(step * len(edges))

    def jobs(drawn: Values) -> list[Job]:
        rates = drawn.pop(RATES)
        strong = batches.perturb(weak := batches.crop(drawn))
        for edge in edges:
            for name in edge.inputs:
                model.value(name, strong)
        return [partial(each.step, weak, strong, batches.n_labelled, rates) for each in learners]

    saved_at = time.monotonic()
    with stepper(jobs, model.device, len(learners)) as learn:
        while step < (levelling.end if levelling else steps):
            share = schedule(step, steps) * (levelling.share(step) if levelling else 1)
            rates = torch.tensor([share, averaging(step)]).to(model.device, non_blocking=True)
            learn({**batches.draw(step, names), RATES: rates})
            step += 1
            if levelling:
                levelling.check(step)
            advance(len(edges))
            if checkpoint is not None and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                save_tensors(checkpoint, {**state, "step": torch.tensor(step)})
                saved_at = time.monotonic()
    advance((steps - step) * len(edges))
    if not all(tensor.sum().isfinite() for tensor in state.values()):
        raise ValueError("Training diverged: lower the learning rate.")
    return step
