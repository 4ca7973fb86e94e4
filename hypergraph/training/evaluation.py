"""`evaluate`: score a run on labelled frames."""

from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor

from hypergraph.data.checks import check
from hypergraph.data.frames import Frames, scene_of
from hypergraph.networks.ensembles import BASELINES, ENSEMBLES
from hypergraph.networks.model import Model, Values
from hypergraph.nodes.graph import HYPEREDGES
from hypergraph.nodes.scores import ClassScorer, Scorer
from hypergraph.training.run import Run, enlarged
from hypergraph.video.consistency import CHAIN, Key, Tracks
from hypergraph.video.flow import reduced
from mimseg.runtime.files import PathLike
from mimseg.runtime.progress_bars import progress


def evaluate(
    run: Run | PathLike,
    data: PathLike,
    *,
    cycle: int | None = None,
    paths: bool = False,
    baselines: bool = False,
    consistency: bool | None = None,
    stride: int = 1,
    verbose: bool = False,
) -> dict[str, dict[str, dict[str, float]]]:
    """Score a run on a data folder, at the frames' own resolution.

    Parameters
    ----------
    run : Run or path
    data : path
        A data folder with true labels. Unedited predictions and propagated labels in it are left
        out, with a warning.
    cycle : int, optional
        The latest by default; with `paths`, the latest that trained every edge.
    paths : bool, default False
        Score every edge and fitted ensemble, not only the RGB edges.
    baselines : bool, default False
        Score those, and also the paper's baseline ensembles, with and without hyperedges.
    consistency : bool, optional
        Treat the frames as consecutive, and add temporal consistency. By default, only for a video.
    stride : int, default 1
        Keep every n-th frame that has no label. Such frames count only towards consistency.
    verbose : bool, default False
        Show a progress bar.

    Returns
    -------
    dict
        ``scores[node][edge or ensemble][metric]``.

    Examples
    --------
    >>> import hypergraph
    >>> hypergraph.write_rooms("rooms", {"labeled": 4, "unlabeled": 2, "test": 2})
    >>> quick = dict(edges="rgb-sseg", network="unet", steps=2, width=2)
    >>> run = hypergraph.fit("rooms/labeled", "small_run", **quick)
    >>> list(hypergraph.evaluate(run, "rooms/test")["sseg"]["rgb-sseg"])
    ['miou', 'class_accuracy', 'pixel_accuracy']
    """
    run = run if isinstance(run, Run) else Run(run)
    frames, whole = Frames(data, stride, run.meta, for_scoring=True), paths or baselines
    frames.report_predictions()
    model = run.model(cycle, whole)
    kinds = {node: kind for node, kind in model.graph.outputs.items() if frames.labelled(node)}
    if not kinds:
        raise ValueError(
            f"{data} has no truth for {' or '.join(model.graph.outputs)} to score against."
        )
    check(frames, model.graph, with_labels=True)
    tracks = Tracks() if consistency or (consistency is None and frames.video) else None
    scorers: dict[Key, Scorer] = {}
    with progress("scoring", len(frames), verbose) as advance:
        for batch, layers in run.batches(model, frames):
            values = {
                (n, name): v for n in kinds for name, v in _predictions(model, n, layers, baselines)
            }
            for node, name in [key for key in values if key not in scorers]:
                scorers[node, name] = scorer = kinds[node].scorer()
                if isinstance(scorer, ClassScorer) and node == "sseg":
                    scorer.weights = frames.meta.class_weights
            for number, frame in enumerate(batch):
                truths = {node: frames.truth(frame, node, kind) for node, kind in kinds.items()}
                for (node, name), value in values.items():
                    if (truth := truths[node]) is not None:
                        predicted = enlarged(kinds[node], value[number], truth.shape)
                        scorers[node, name].add(predicted, truth, scene_of(frame.name))
                if tracks:
                    small = frame._replace(image=reduced(frame.image))
                    shape = small.image.shape
                    predictions = {
                        k: enlarged(kinds[k[0]], v[number], shape) for k, v in values.items()
                    }
                    for key, chain in tracks.add(small, predictions):
                        scorers[key].add_tracks(chain)
            advance(len(batch))
    scores: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    for (node, name), scorer in scorers.items():
        scores[node][name] = scorer.result()
    if consistency and not any("consistency" in scorer.result() for scorer in scorers.values()):
        raise ValueError(
            f"Consistency needs {CHAIN} consecutive frames, named alike but for a number."
        )
    return dict(scores)


@torch.no_grad()
def _predictions(
    model: Model, node: str, layers: Values, baselines: bool
) -> Iterator[tuple[str, Tensor]]:
    """Yield the value that each edge and each ensemble gives a node."""
    edges, candidates = model.graph.paths(node), model.candidates(node, layers)
    yield from zip([edge.name for edge in edges], candidates.unbind(1), strict=True)
    pairwise = [n for n, edge in enumerate(edges) if edge.type not in HYPEREDGES]
    for name in BASELINES if baselines else ():
        combine = ENSEMBLES[name](model.graph.outputs[node], len(edges))
        if 0 < len(pairwise) < len(edges):
            yield f"{name} without hyperedges", combine(candidates[:, pairwise])
        yield name, combine(candidates)
    for name, ensemble in model.ensembles[node].items():
        yield name, ensemble(candidates)
