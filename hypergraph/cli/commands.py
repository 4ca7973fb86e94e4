"""The `hypergraph` command. Torch loads only once a command needs it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import hypergraph
import mimseg
from mimseg.runtime.commands import run as run_app
from mimseg.runtime.extras import require

app = typer.Typer(
    help="Small networks for classes, depth and normals, from a few labelled frames.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Out = Annotated[Path, Option("--out", "-o", help="Where to write.")]
RunFolder = Annotated[Path, Argument(help="The folder that fit wrote.")]
Cycle = Annotated[int | None, Option(help="Use this cycle, not the latest.")]
Stride = Annotated[int, Option(help="Use every n-th frame that has no label.", min=1)]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
Size = Annotated[
    str | None,
    Option(help="Working size, such as 448x336. Default: the area of 252x196; U-Net, 128x96."),
]
Steps = Annotated[
    int | None,
    Option(help="Steps of an RGB edge in each cycle. Default: until its score is level.", min=1),
]
NetworkName = Annotated[
    str | None,
    Option(help="pretrained (the default), another DINOv2's name or folder, or the paper's unet."),
]
OtherSteps = Annotated[
    int | None, Option(help="Steps of other edges; half of that after cycle 1.", min=1)
]
Edges = Annotated[str | None, Option(help="Edges to keep, such as rgb,hsv,ah.")]
Unlabeled = Annotated[
    list[Path] | None,
    Option("--unlabeled", "--unlabelled", help="Frames or a video. Each adds a cycle."),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Also replace files that are not our own unedited output.")
]
Replace = Annotated[
    bool, Option("--overwrite", help="Replace a run that has other data or settings.")
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _print_scores(scores: Any) -> None:
    from hypergraph.cli.tables import by_label, markdown

    rows = by_label(scores)
    tables = (markdown({t: {n: row[n]} for t, row in rows.items() if n in row}) for n in scores)
    print("\n\n".join(tables))


@app.command()
def demo(
    out: Out = Path("hypergraph-demo"),
    steps: Annotated[int, Option(help="Steps of an RGB edge in each cycle.", min=1)] = 200,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Learn from a dozen labelled synthetic rooms, and draw the result. Needs no download."""
    require("torch", "hypergraph")
    from hypergraph.cli.demo import demo

    _print_scores(demo(out, steps, not quiet, overwrite))
    print(f"\nSee {out / 'demo.png'}")


@app.command()
def fit(
    labeled: Annotated[Path, Argument(help="A data folder; with --expert or --tags, any frames.")],
    out: Out,
    unlabeled: Unlabeled = None,
    network: NetworkName = None,
    tuned_blocks: Annotated[
        int | None, Option(help="How many of the encoder's last blocks learn. Default: 0.", min=0)
    ] = None,
    size: Size = None,
    steps: Steps = None,
    other_steps: OtherSteps = None,
    edges: Edges = None,
    tasks: Annotated[str | None, Option(help="Outputs to keep, such as sseg,depth.")] = None,
    ensembles: Annotated[
        str | None,
        Option(help="Ensembles to fit; the first makes the pseudo-labels. Default: linear."),
    ] = None,
    features: Annotated[
        str | None,
        Option(help="Add DINOv2 as an input node: dinov2, or a folder with its weights."),
    ] = None,
    propagate: Annotated[
        bool, Option("--propagate", help="First fill the gaps between keyframes.")
    ] = False,
    stride: Stride = 1,
    expert: Annotated[
        str | None,
        Option(
            help="A mimseg model, a folder of masks, a transformers model's folder, or hf:NAME."
        ),
    ] = None,
    mapping: Annotated[
        Path | None, Option(help="JSON from the expert's class names to yours.")
    ] = None,
    tags: Annotated[
        Path | None, Option(help="Tags of the photos: mimseg then draws the masks.")
    ] = None,
    tag_features: Annotated[str, Option(help="mimseg's features: dinov2 or classical.")] = "dinov2",
    start_from: Annotated[
        Path | None, Option(help="Start from the weights of this run or cycle.")
    ] = None,
    reuse: Annotated[
        Path | None, Option(help="Copy the first-cycle edges shared with this run.")
    ] = None,
    batch_size: Annotated[int | None, Option(help="Frames in a batch. Default: 8.")] = None,
    seed: Annotated[int, Option(help="Of the weights and the batches.")] = 0,
    device: Device = "auto",
    scheduler: Annotated[str | None, Option(help="A Dask scheduler to pseudo-label on.")] = None,
    overwrite: Replace = False,
    quiet: Quiet = False,
) -> None:
    """Train the edges, and retrain them on pseudo-labels. Repeat the command to resume."""
    require("torch", "hypergraph")
    from hypergraph.data.store import load_json

    if mapping and not expert:
        raise ValueError("--mapping needs --expert.")
    options = _given(size=size, steps=steps, other_steps=other_steps, edges=edges, tasks=tasks)
    options |= _given(ensembles=ensembles, features=features, batch_size=batch_size, seed=seed)
    options |= _given(tags=tags, tag_features=tag_features, start_from=start_from, reuse=reuse)
    options |= _given(propagate=propagate, stride=stride, device=device, overwrite=overwrite)
    options |= _given(network=network if tuned_blocks is None else _tuned(network, tuned_blocks))
    if expert:
        options["expert"] = hypergraph.load_expert(expert, load_json(mapping) if mapping else None)
    with mimseg.cluster(scheduler):
        run = hypergraph.fit(labeled, out, unlabeled or (), verbose=not quiet, **options)
    if quiet and run.review:  # otherwise fit has printed it
        print(run.review)
    print(f"Trained {', '.join(edge.name for edge in run.graph.students())} in {out}")


def _tuned(name: str | None, blocks: int) -> Any:
    network = hypergraph.Settings(**_given(network=name)).network
    if not isinstance(network, hypergraph.Pretrained):
        raise ValueError(f"--tuned-blocks needs a pretrained network, unlike {name}.")
    return replace(network, tuned=blocks)


@app.command()
def predict(
    run: RunFolder,
    frames: Annotated[Path, Argument(help="A folder, a picture or a video.")],
    out: Out,
    cycle: Cycle = None,
    ensemble: Annotated[
        bool,
        Option("--ensemble", help="Combine all edges: slower than the RGB edges, often better."),
    ] = False,
    video: Annotated[
        Path | None, Option(help="Also write this .mp4, with the layers drawn.")
    ] = None,
    stride: Stride = 1,
    device: Device = "auto",
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Write OUT/<layer>/<frame>.png at each frame's size."""
    options = _given(cycle=cycle, ensemble=ensemble, video=video, stride=stride, verbose=not quiet)
    count = hypergraph.predict(
        hypergraph.Run(run, device), frames, out, overwrite=overwrite, **options
    )
    print(f"Wrote the layers of {count} frames to {out}")


@app.command()
def evaluate(
    run: RunFolder,
    data: Annotated[Path, Argument(help="A data folder with the truth.")],
    cycle: Cycle = None,
    paths: Annotated[bool, Option("--paths", help="Score every edge and fitted ensemble.")] = False,
    baselines: Annotated[
        bool, Option("--baselines", help="As --paths, plus the NGC and CShift ensembles.")
    ] = False,
    consistency: Annotated[
        bool | None,
        Option(
            help="Add temporal consistency; the frames must be consecutive. Default: for video."
        ),
    ] = None,
    stride: Stride = 1,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    device: Device = "auto",
    quiet: Quiet = False,
) -> None:
    """Score a run against the truth."""
    options = _given(cycle=cycle, paths=paths, baselines=baselines, consistency=consistency)
    loaded = hypergraph.Run(run, device)
    scores = hypergraph.evaluate(loaded, data, stride=stride, verbose=not quiet, **options)
    if as_json:
        print(json.dumps(scores, indent=1))
    else:
        _print_scores(scores)


@app.command()
def propagate(
    folder: Annotated[Path, Argument(help="A data folder with labels for keyframes only.")],
    out: Out,
    stride: Stride = 1,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Label the frames between keyframes by optical flow."""
    count = hypergraph.propagate(folder, out, stride=stride, overwrite=overwrite, verbose=not quiet)
    print(f"Wrote the labels of {count} frames to {out}")


@app.command()
def export(
    run: RunFolder,
    out: Out,
    edge: Annotated[
        str | None,
        Option(help="Such as rgb-depth or dinov2-sseg. Default: all that share the encoder."),
    ] = None,
    cycle: Cycle = None,
    precision: Annotated[
        str, Option(help="int8 or float32; auto is int8 for the pretrained network.")
    ] = "auto",
    int8: Annotated[Path | None, Option(help="Use 8 bits, calibrated on these frames.")] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add an output with each class's probability.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a network as an ONNX model for frames of any size."""
    require("torch", "hypergraph")
    from hypergraph.deploy.quantise import summary

    options = _given(edge=edge, cycle=cycle, precision=precision, int8=int8, overwrite=overwrite)
    report = hypergraph.export(run, out, probabilities=probabilities, **options)
    bits = report.get("bits", 32)
    print(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB, {bits} bits)")
    if report:
        print(summary(report))


@app.command()
def graph(
    run: RunFolder,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Also draw it, as .png, .svg or .pdf.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Print a run's edges in the order of training."""
    from mimseg.io import Guard

    loaded = hypergraph.Run(run, "cpu").graph
    print(loaded)
    if out:
        guard = Guard(overwrite=overwrite)
        guard.reserve(out, "graph")
        with guard.write(out) as temporary:
            loaded.draw().savefig(temporary, format=out.suffix[1:] or "png")


@app.command()
def benchmark(
    labeled: Annotated[
        Path | None, Argument(help="A data folder. Without it, time training.")
    ] = None,
    unlabeled: Unlabeled = None,
    test: Annotated[Path | None, Option(help="The data folder to score on.")] = None,
    out: Out = Path("hypergraph-benchmark"),
    network: Annotated[
        str, Option(help="The paper's unet, pretrained, or another DINOv2's name or folder.")
    ] = "unet",
    size: Size = None,
    steps: Annotated[
        int | None, Option(help="Steps of an RGB edge in each cycle. Default: 1000.", min=1)
    ] = None,
    other_steps: OtherSteps = None,
    edges: Edges = None,
    device: Device = "auto",
    overwrite: Replace = False,
    quiet: Quiet = False,
) -> None:
    """Measure the paper's Tables 2 to 4 on your data or, with no data, the speed of training."""
    require("torch", "hypergraph")
    from hypergraph.cli.speed import training_speed
    from hypergraph.cli.tables import paper_tables
    from hypergraph.networks.device import choose_device

    if labeled and test:
        options = _given(size=size, steps=steps or 1000, other_steps=other_steps, edges=edges)
        options |= _given(network=network, device=device)
        print(paper_tables(labeled, unlabeled or (), test, out, not quiet, overwrite, **options))
    elif labeled or test or unlabeled:
        raise ValueError("The tables need both a labelled folder and --test.")
    else:
        cuda = (where := choose_device(device)).type == "cuda"
        size, steps = size or ("960x540" if cuda else "96x72"), steps or (50 if cuda else 5)
        seconds = training_speed(size, steps, edges or (), device, network=network)
        print(
            f"{steps} steps of each edge at {size} on {where}: {seconds['ours']:.1f} s, against "
            f"{seconds['plain']:.1f} s in a plain loop with autocast "
            f"({seconds['plain'] / seconds['ours']:.2f} times as fast)"
        )


def main() -> None:
    """Run the command line."""
    run_app(app)
