"""The outer loop: pseudo-label, train the edges, fit the ensembles, and repeat."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hypergraph.data.store import Reader, Sample, load_json, load_tensors, save_json, save_tensors
from hypergraph.networks.device import training_dtype
from hypergraph.networks.encoder import Encoder
from hypergraph.networks.model import ENCODER, Model, Values
from hypergraph.nodes.graph import Edge
from hypergraph.training.batches import Batches, class_balance
from hypergraph.training.gradient_steps import take_steps
from hypergraph.training.held_out import HeldOut
from hypergraph.training.learner import Learner
from hypergraph.training.levelling import Levelling
from hypergraph.training.pools import Pools
from hypergraph.training.pseudo_labels import add_neighbours, write_pseudo_labels
from hypergraph.training.reviewing import review
from hypergraph.training.run import STEPS, Run
from hypergraph.training.views import StoredViews
from mimseg.runtime.progress_bars import progress

ENSEMBLE_PIXELS = 400_000  # of the held-out frames, kept in memory for every path


class Cycles:
    """Runs the cycles that a run has not finished. Any step whose files exist is skipped."""

    def __init__(self, run: Run, pools: Pools, start: dict[str, Path], verbose: bool) -> None:
        self.run, self.pools, self.start, self.verbose = run, pools, start, verbose
        self.settings, self.graph = run.settings, run.graph
        self.reader, self.dtype = Reader(run.device), training_dtype(run.device)

    def finish(self) -> None:
        """Run the cycles that remain."""
        run, pools = self.run, self.pools
        for cycle in run.incomplete():
            whole = run.trains_all(cycle)
            holds_out = whole or self.settings.scored
            labelled = pools.not_held_out if holds_out else pools.labelled
            batches = Batches(
                self.reader,
                self.graph.outputs,
                labelled,
                self.pseudo_labelled(cycle),
                self.settings.batch_size,
                (self.settings.seed, cycle),
                class_balance(
                    self.reader, self.graph.outputs, labelled, self.settings.network.balance
                ),
            )
            model = self.train_edges(cycle, batches)
            metrics: dict[str, Any] = {
                "labelled_frames": len(labelled),
                "pseudolabelled_frames": len(batches.pseudo_labelled),
                "held_out_frames": len(pools.held_out) * holds_out,
                "steps": {edge.name: self.steps(edge, cycle) for edge in model.graph.edges},
                "held_out_scores": self.fit_ensembles(cycle, model, batches) if whole else {},
            }
            if (taken := run.folder(cycle) / STEPS).exists():
                metrics["steps"] |= load_json(taken)
            if cycle == run.cycles and self.settings.scored:
                steps = metrics["steps"][self.graph.students()[0].name]
                metrics["review"] = asdict(review(run, model, pools, self.reader, steps))
            save_json(run.folder(cycle) / "metrics.json", metrics)

    def steps(self, edge: Edge, cycle: int) -> int:
        """Return how long an edge trains in a cycle, at most."""
        return self.settings.steps_of(edge in self.graph.students(), cycle)

    def pseudo_labelled(self, cycle: int) -> list[Sample]:
        """Have the previous cycle's ensembles label every unlabelled set added so far."""
        run, sets = self.run, self.pools.unlabelled[: cycle - 1]
        taught = iter(write_pseudo_labels(run, cycle, [*chain(*sets)], self.reader, self.verbose))
        samples = []
        for frames, video in zip(sets, self.pools.videos, strict=False):
            some = list(islice(taught, len(frames)))
            samples += add_neighbours(some, self.graph.outputs) if video else some
        return samples

    def train_edges(self, cycle: int, batches: Batches) -> Model:
        """Train a cycle's edges in the graph's order, each from its weights in the cycle before."""
        run = self.run
        model = run.untrained(run.trains_all(cycle), self.dtype)
        groups = [model.parts(group) for group in model.graph.groups()]
        missing = {name for name in model.names if not run.weights(cycle, name).exists()}
        todo = [[names for names in group if missing.intersection(names)] for group in groups]
        edges = [model.edges[n] for group in todo for names in group for n in names if n != ENCODER]
        total = sum(self.steps(edge, cycle) for edge in edges)
        with progress(f"cycle {cycle}", total, self.verbose) as advance:
            for group, untrained in zip(groups, todo, strict=True):
                if untrained:
                    self.train_group(model, untrained, group[0][-1], cycle, batches, advance)
                for name in (name for names in group for name in names):
                    model.load(name, run.weights(cycle, name))
        shutil.rmtree(run.folder(cycle) / "checkpoints", ignore_errors=True)
        return model

    def train_group(
        self,
        model: Model,
        modules: list[list[str]],
        title: str,
        cycle: int,
        batches: Batches,
        advance: Callable[[int], None],
    ) -> None:
        """Train the learners of one group side by side, and save their weights."""
        settings, folder, edge = self.settings, self.run.folder(cycle), model.edges[title]
        students = edge in self.graph.students()
        levels = bool(students and settings.until_level and settings.scored and self.pools.held_out)
        consistency = settings.consistency if students and batches.pseudo_labelled else 0
        learners = [
            Learner(
                model,
                {name: self.module(model, name, cycle) for name in names},
                settings.learning_rate,
                averaged=levels,
                consistency=consistency,
            )
            for names in modules
        ]
        limit = self.steps(edge, cycle)
        encoder = learners[0].modules.get(ENCODER)
        if isinstance(encoder, Encoder) and encoder.fixed and model.device.type == "cpu":
            views = self.run.path / "cache" / "views"
            batches = StoredViews(**vars(batches), encoder=encoder, folder=views, steps=limit)
            batches.store(self.verbose)
        levelling = self.levelling(learners, limit) if levels else None
        checkpoint = folder / "checkpoints" / f"{title}.safetensors"
        steps = take_steps(learners, batches, limit, checkpoint, advance, levelling)
        if levels:
            taken = load_json(folder / STEPS) if (folder / STEPS).exists() else {}
            save_json(folder / STEPS, taken | {e.name: steps for x in learners for e in x.edges})
        for learner in learners:
            for name, module in learner.modules.items():
                save_tensors(self.run.weights(cycle, name), module.state_dict())

    def levelling(self, learners: Sequence[Learner], limit: int) -> Levelling:
        """Return what ends some learners' training when their averaged weights level off."""
        edges = [edge for learner in learners for edge in learner.edges]
        outputs = {edge.output: self.graph.outputs[edge.output] for edge in edges}
        inputs = learners[0].model.stored_inputs(edges)
        held_out = HeldOut(self.reader, self.pools.held_out, inputs, outputs)

        def predict(layers: Values) -> Values:
            return {n: v for each in learners for n, v in each.averaged_values(layers).items()}

        return Levelling(limit, lambda: held_out.errors(predict), len(self.pools.held_out))

    def module(self, model: Model, name: str, cycle: int) -> torch.nn.Module:
        """Start a module from its last weights, or else from those of its output's RGB edge."""
        start = self.run.weights(cycle - 1, name) if cycle > 1 else self.start.get(name)
        module = model.build(name, start, self.settings.seed)
        inherits = start is None and not self.settings.pretrained
        if inherits and (parent := self.graph.parent(edge := model.edges[name])):
            weights = load_tensors(self.run.weights(1, parent.name))
            model.networks[name].warm_start(module, weights, edge.inputs[0] == "rgb")
        return module

    def fit_ensembles(self, cycle: int, model: Model, batches: Batches) -> dict[str, Any]:
        """Fit each node's ensembles on the held-out frames; return the edges' scores on those."""
        scores = {}
        for node, kind in self.graph.outputs.items():
            ensembles = {name: model.ensemble(node, name) for name in self.settings.ensembles}
            # A lone edge that teaches nothing needs no ensemble.
            if self.pools.held_out and (self.run.cycles > 1 or len(self.graph.paths(node)) > 1):
                candidates, targets = self.held_out(model, node)
                for edge, values in zip(self.graph.paths(node), candidates.unbind(1), strict=True):
                    scorer = kind.scorer()
                    for value, target in zip(values, targets, strict=True):
                        scorer.add(kind.decode(value), kind.unpack(target))
                    scores[edge.name] = scorer.result()
                for ensemble in ensembles.values():
                    ensemble.fit(candidates, batches.balanced(node, targets))
            for name, ensemble in ensembles.items():
                save_tensors(self.run.ensemble_weights(cycle, node, name), ensemble.state_dict())
        return scores

    def held_out(self, model: Model, node: str) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the candidates and targets of the held-out frames, cropped to bound the memory."""
        samples, (width, height) = self.pools.held_out, self.settings.size
        scale = min((ENSEMBLE_PIXELS / (len(samples) * width * height)) ** 0.5, 1)
        crop = np.ceil(np.array([height, width]) * scale).astype(int)
        corners = np.random.default_rng(0).integers(
            [height, width] - crop + 1, size=(len(samples), 2)
        )
        candidates, targets = [], []
        for sample, (top, left) in zip(samples, corners, strict=True):
            layers: Values = self.reader.batch(
                [sample], [*model.stored_inputs(self.graph.paths(node)), node]
            )
            window = (..., slice(top, top + crop[0]), slice(left, left + crop[1]))
            candidates.append(model.candidates(node, layers)[window].clone())
            targets.append(layers[node][window].clone())
        return torch.cat(candidates), torch.cat(targets)
