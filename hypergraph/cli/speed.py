"""Training speed against a plain PyTorch loop, on synthetic frames."""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from hypergraph.data.frames import Frames
from hypergraph.data.rooms import write_rooms
from hypergraph.data.store import Reader
from hypergraph.networks.blocks import frozen
from hypergraph.networks.device import choose_device, training_dtype
from hypergraph.networks.encoder import Encoder
from hypergraph.networks.model import ENCODER, Model
from hypergraph.nodes.graph import Edge
from hypergraph.training.batches import Batches
from hypergraph.training.declaration import declare
from hypergraph.training.gradient_steps import take_steps
from hypergraph.training.inputs import Inputs, cache
from hypergraph.training.learner import Learner, loss
from hypergraph.training.settings import Settings

WARM_UP_STEPS = 2
REPEATS = 3


def training_speed(
    size: str,
    steps: int,
    edges: Sequence[str] | str = (),
    device: str = "auto",
    data: Path | None = None,
    compiled: bool = False,
    network: Any = "unet",
) -> dict[str, float]:
    """Return the seconds that `steps` steps of every edge take here ("ours") and in a "plain" loop.

    The plain loop trains the edges in turn on all threads, with the same precision and autocast,
    channels-last weights, fused AdamW and, if `compiled`, ``torch.compile``. Like ours, it shares
    each augmented batch between edges, and folds the batch norms of the edges that they read. The
    two take turns, and the best of three runs counts. Without `data`, the frames are synthetic.
    """
    where = choose_device(device)
    settings = Settings(size=size, edges=edges, network=network)  # type: ignore[arg-type]
    with tempfile.TemporaryDirectory() as folder:
        if data is None:
            write_rooms(Path(folder), {"labeled": 8}, settings.size)
        frames = Frames(data or Path(folder, "labeled"))
        graph = declare(frames, settings)
        inputs = Inputs(graph, settings, where)
        paths = cache(frames, Path(folder, "cache"), inputs, graph.outputs)
        batches = Batches(Reader(where), graph.outputs, [(path,) for path in paths])
        model = Model(graph, settings.networks(graph), where, training_dtype(where))
        seconds = {"ours": 0.0, "plain": 0.0}
        for group in graph.groups():
            built = [{name: model.build(name) for name in names} for names in model.parts(group)]
            learners = [Learner(model, modules, settings.learning_rate) for modules in built]
            loops = partial(take_steps, learners, batches), _plain(model, group, batches, compiled)
            counts = [WARM_UP_STEPS] + [steps] * REPEATS
            runs = [[_timed(loop, count, where) for loop in loops] for count in counts]
            for name, times in zip(seconds, zip(*runs[1:], strict=True), strict=True):
                seconds[name] += min(times)
            for modules in built:
                model.modules |= {name: frozen(module) for name, module in modules.items()}
        return seconds


def _timed(loop: Callable[[int], object], steps: int, device: torch.device) -> float:
    start = time.perf_counter()
    loop(steps)
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def _plain(
    model: Model, edges: list[Edge], batches: Batches, compiled: bool
) -> Callable[[int], None]:
    modules = {name: model.build(name) for names in model.parts(edges) for name in names}
    if isinstance(encoder := modules.get(ENCODER), Encoder):
        encoder.fixed = 0  # its frozen blocks then run in torch, not on mimseg's kernels
    weights = [w for module in modules.values() for w in module.parameters() if w.requires_grad]
    optimiser = torch.optim.AdamW(weights, 1e-4, fused=True)
    names = [*model.stored_inputs(edges), *{edge.output for edge in edges}]
    for module in modules.values() if compiled else ():
        module.compile(dynamic=False)

    def loop(steps: int) -> None:
        for step in range(steps):
            batch = batches.perturb(batches.crop(batches.draw(step, names)))
            losses = [loss(model, e, model.raw(e, modules, batch), batch) for e in edges]
            torch.stack(losses).sum().backward()
            optimiser.step()
            optimiser.zero_grad()

    return loop
