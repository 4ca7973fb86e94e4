"""The paper's Tables 2, 3 and 4, measured on any data."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hypergraph.data.frames import Frames
from hypergraph.networks.ensembles import BASELINES
from hypergraph.nodes.graph import HYPEREDGES
from hypergraph.training.evaluation import evaluate
from hypergraph.training.fit import fit
from hypergraph.training.run import Run
from mimseg.runtime.files import PathLike

Scores = Mapping[str, Mapping[str, Mapping[str, float]]]
Row = Mapping[str, Mapping[str, float]]

HEADINGS = {"miou": "mIoU", "weighted_iou": "weighted IoU", "l1": "L1 x 100"}
BASELINE_TITLES = ("NGC (mean)", "NGC (median)", "CShift (mean)", "CShift (median)")
ENSEMBLE_ROWS = {
    name + variant: title + mark
    for name, title in zip(BASELINES, BASELINE_TITLES, strict=True)
    for variant, mark in ((" without hyperedges", ""), ("", " + HE"))
} | {"linear": "Linear", "nn1": "NN (v1)", "nn2": "NN (v2)", "nn3": "NN (v3)"}


def markdown(rows: Mapping[str, Row], metrics: Iterable[str] | None = None) -> str:
    """Set ``rows[title][node][metric]`` as a table, with all metrics or the given ones."""
    columns = dict.fromkeys((n, m) for row in rows.values() for n in row for m in row[n])
    kept = [(n, m) for n, m in columns if metrics is None or m in metrics]
    table = [["", *(f"{n} {HEADINGS.get(m, m.replace('_', ' '))}" for n, m in kept)]]
    for title, row in rows.items():
        table.append([title, *(f"{row[n][m]:.2f}" if m in row.get(n, ()) else "" for n, m in kept)])
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    table.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return "\n".join(
        "| " + " | ".join([title.ljust(first), *map(str.rjust, cells, widths, strict=True)]) + " |"
        for title, *cells in table
    )


def by_label(scores: Scores) -> dict[str, dict[str, Any]]:
    """Turn what `evaluate` returns into rows: one per label of edges, one per ensemble."""
    rows: dict[str, dict[str, Any]] = {}
    for node, named in scores.items():
        for name, metrics in named.items():
            rows.setdefault(name.removesuffix(f"-{node}"), {})[node] = metrics
    return rows


def students(scores: Scores) -> Row:
    """Return the row of an evaluation that has one edge for each node."""
    return {node: next(iter(named.values())) for node, named in scores.items()}


def control(
    run: Run, labeled: PathLike, out: PathLike, verbose: bool = False, **options: Any
) -> Run:
    """Train the RGB edges on the labelled frames alone, for as long as `run` did in all."""
    edges = [edge.name for edge in run.graph.students()]
    steps = sum(run.metrics(cycle + 1)["steps"][edges[0]] for cycle in range(run.cycles))
    changes = {"steps": steps, "until_level": False, "edges": edges, "features": ""}
    settings = {**vars(run.settings), **changes, "other_steps": 0, "ensembles": "mean", **options}
    return fit(labeled, out, device=str(run.device), verbose=verbose, **settings)


def paper_tables(
    labeled: PathLike,
    unlabeled: Sequence[PathLike],
    test: PathLike,
    out: PathLike,
    verbose: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """Train the graph and its control under `out`, and return the three tables as Markdown."""
    Frames(test, for_scoring=True).report_predictions()  # a mistake then shows before training
    options = {"ensembles": "linear,nn1,nn2,nn3", "scored": False, **options}
    run = fit(
        labeled, Path(out, "graph"), unlabeled, overwrite=overwrite, verbose=verbose, **options
    )
    supervised = control(run, labeled, Path(out, "control"), verbose, overwrite=overwrite)
    first = by_label(evaluate(run, test, verbose=verbose, cycle=1, baselines=True))
    types = {edge.label: edge.type for edge in run.graph.edges}
    edges: dict[str, Row] = {}
    for hyper, title in ((False, "edges"), (True, "hyperedges")):
        labels = [n for n, kind in types.items() if (kind in HYPEREDGES) == hyper and n in first]
        group = {f"{types[label]}: {label}": first[label] for label in labels}
        edges |= group | ({f"mean of {title}": _mean(list(group.values()))} if group else {})
    ensembles = {title: first[name] for name, title in ENSEMBLE_ROWS.items() if name in first}
    cycles = {
        f"control, {supervised.settings.steps} steps": students(
            evaluate(supervised, test, verbose=verbose)
        )
    }
    for cycle in range(1, run.cycles + 1):
        title = f"cycle {cycle}, {cycle * run.settings.steps} steps"
        cycles[title] = students(evaluate(run, test, verbose=verbose, cycle=cycle))
    return (
        f"Table 2: edges and hyperedges after cycle 1\n\n{markdown(edges, HEADINGS)}\n\n"
        f"Table 3: ensembles after cycle 1\n\n{markdown(ensembles, HEADINGS)}\n\n"
        f"Table 4: the RGB edges through the cycles\n\n{markdown(cycles)}"
    )


def _mean(rows: Sequence[Row]) -> Row:
    means = {}
    for node in dict.fromkeys(node for row in rows for node in row):
        scores = [row[node] for row in rows if node in row]
        means[node] = {m: sum(each[m] for each in scores) / len(scores) for m in scores[0]}
    return means
