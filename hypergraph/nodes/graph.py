"""The hypergraph as data: nodes, and the edges between them."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import groupby, permutations
from typing import Any

from matplotlib.figure import Figure

from hypergraph.nodes.kinds import Kind, kind_from_json

COMPUTED = {"rgb": 3, "hsv": 3, "softedges": 1, "softseg": 3}
FEATURES = "dinov2"
TOKEN_HYPEREDGE = "ch_dinov2"
HYPEREDGES = ("AH", "CH")


@dataclass(frozen=True)
class Edge:
    """One network of the graph, with what it reads and what it predicts.

    Parameters
    ----------
    type : {"E", "DH-E", "AH", "CH"}
        A direct edge reads one input node, and a dual-hop edge one prediction. An aggregation
        hyperedge reads several input nodes, and a cycle hyperedge inputs and predictions together.
    label : str
        Shared by the edges that do the same job for different outputs, such as "rgb" or "ah".
    inputs : tuple of str
        The names of input nodes, and of other edges whose predictions are read.
    output : str
        The output node.

    Examples
    --------
    >>> import hypergraph
    >>> hypergraph.Edge("DH-E", "dh_depth", ("rgb-depth",), "sseg").name
    'dh_depth-sseg'
    """

    type: str
    label: str
    inputs: tuple[str, ...]
    output: str

    @property
    def name(self) -> str:
        """Label and output, such as "rgb-sseg"."""
        return f"{self.label}-{self.output}"

    def is_called(self, word: str) -> bool:
        """Return whether a word is this edge's name, label or type, in any letter case."""
        return word.strip().lower() in (self.name.lower(), self.label.lower(), self.type.lower())


@dataclass(frozen=True)
class Graph:
    """The nodes and edges of a run, without any weights.

    `fit` builds the paper's graph from the layers of the data. Build one only to change its shape.

    Parameters
    ----------
    inputs : mapping
        The number of channels of each input node.
    outputs : mapping
        The kind of each output node: `Classes`, `Depth`, `Scalar` or `UnitVector`.
    edges : tuple of Edge
        An edge must come after every edge that it reads.

    References
    ----------
    .. [1] A. Marcu, M. Pirvu, D. Costea, E. Haller, E. Slusanschi, A. N. Belbachir, R. Sukthankar
       and M. Leordeanu, "Self-supervised Hypergraphs for Learning Multiple World Interpretations",
       ICCV Workshops, 2023.

    Examples
    --------
    >>> from hypergraph import Classes, Depth, Graph
    >>> graph = Graph.complete({"sseg": Classes(("road", "car")), "depth": Depth()})
    >>> print(graph.keep(["dh_depth"]))
    stage 1  E    rgb-depth             reads rgb
    stage 2  DH-E dh_depth-sseg         reads rgb-depth
    """

    inputs: Mapping[str, int]
    outputs: Mapping[str, Kind]
    edges: tuple[Edge, ...]

    def __post_init__(self) -> None:
        for name in (*self.inputs, *self.outputs, *(edge.label for edge in self.edges)):
            if not name.replace("_", "").isalnum():  # names become those of files
                raise ValueError(f"The name {name!r} must be made of letters, digits and _.")
        known = set(self.inputs)
        for edge in self.edges:
            if missing := set(edge.inputs) - known | {edge.output} - set(self.outputs):
                raise ValueError(f"{edge.name} needs {', '.join(sorted(missing))} declared first.")
            if edge.name in known:
                raise ValueError(f"Two edges are named {edge.name}; rename a layer.")
            known.add(edge.name)

    @classmethod
    def complete(
        cls,
        outputs: Mapping[str, Kind],
        supplied: Mapping[str, int] | None = None,
        features: int = 0,
    ) -> Graph:
        """Build the paper's graph, with `supplied` input layers and `features` DINOv2 channels."""
        layers = {**COMPUTED, **(supplied or {})}
        inputs = layers | ({FEATURES: features} if features else {})
        edges = [Edge("E", name, (name,), output) for name in inputs for output in outputs]
        for via, output in permutations(outputs, 2):
            edges.append(Edge("DH-E", f"dh_{via}", (f"rgb-{via}",), output))
        aggregates = [Edge("AH", "ah", tuple(COMPUTED), output) for output in outputs]
        if supplied:
            aggregates += [Edge("AH", "ah_supplied", tuple(layers), output) for output in outputs]
        everything = (*layers, *(edge.name for edge in aggregates))
        cycles = [Edge("CH", "ch", everything, output) for output in outputs]
        return cls(inputs, outputs, (*edges, *aggregates, *cycles))

    def with_token_hyperedges(self) -> Graph:
        """Add hyperedges that read DINOv2's tokens, the supplied layers and every RGB edge."""
        supplied = [name for name in self.inputs if name not in (*COMPUTED, FEATURES)]
        inputs = (FEATURES, *supplied, *(f"rgb-{output}" for output in self.outputs))
        added = [Edge("CH", TOKEN_HYPEREDGE, inputs, output) for output in self.outputs]
        return Graph(self.inputs, self.outputs, (*self.edges, *added))

    def keep(self, wanted: Iterable[str]) -> Graph:
        """Cut the graph down to some edges, by name, label or type, and those that they read."""
        names = set()
        for word in wanted:
            found = {edge.name for edge in self.edges if edge.is_called(word)}
            if not found:
                labels = ", ".join(dict.fromkeys(edge.label for edge in self.edges))
                raise ValueError(f"There is no edge {word!r}. Choose among {labels}.")
            names |= found
        for edge in reversed(self.edges):
            if edge.name in names:
                names.update(edge.inputs)
        edges = tuple(edge for edge in self.edges if edge.name in names)
        inputs = {name: count for name, count in self.inputs.items() if name in names}
        outputs = {n: kind for n, kind in self.outputs.items() if any(e.output == n for e in edges)}
        return Graph(inputs, outputs, edges)

    def stages(self) -> list[list[Edge]]:
        """Return the order of training: the edges of a stage read only those of earlier stages."""
        level = dict.fromkeys(self.inputs, -1)
        for edge in self.edges:
            level[edge.name] = 1 + max(level[name] for name in edge.inputs)
        depth = max(level.values()) + 1
        return [[edge for edge in self.edges if level[edge.name] == n] for n in range(depth)]

    def groups(self) -> list[list[Edge]]:
        """Return the edges that train together, on the same batches.

        In each stage the students go first. Edges that read stored tokens go apart from the rest,
        since their batches cannot be cropped or mirrored.
        """
        students = self.students()

        def key(edge: Edge) -> tuple[bool, bool]:
            return edge not in students, FEATURES in edge.inputs

        return [
            list(group)
            for stage in self.stages()
            for _, group in groupby(sorted(stage, key=key), key)
        ]

    def paths(self, output: str) -> list[Edge]:
        """Return the edges that end at an output node."""
        return [edge for edge in self.edges if edge.output == output]

    def students(self) -> list[Edge]:
        """Return the student of each output: the edge to deploy, its RGB edge or else its first."""
        return [min(self.paths(n), key=lambda edge: edge.label != "rgb") for n in self.outputs]

    def parent(self, edge: Edge) -> Edge | None:
        """Return the RGB edge whose trained weights `edge` starts from, if there is one."""
        student = self.students()[list(self.outputs).index(edge.output)]
        inherits = student.inputs == ("rgb",) and edge != student and FEATURES not in edge.inputs
        return student if inherits else None

    def channels(self, edge: Edge) -> tuple[int, int]:
        """Return how many channels an edge reads and writes."""
        sizes = {**self.inputs, **{e.name: self.outputs[e.output].channels for e in self.edges}}
        return sum(sizes[name] for name in edge.inputs), sizes[edge.name]

    def __str__(self) -> str:
        return "\n".join(
            f"stage {number}  {edge.type:<5}{edge.name:<22}reads {', '.join(edge.inputs)}"
            for number, stage in enumerate(self.stages(), 1)
            for edge in stage
        )

    def draw(self) -> Figure:
        """Draw the graph from left to right: inputs, each stage's edges, outputs."""
        stages = [[edge.name for edge in stage] for stage in self.stages()]
        columns = [list(self.inputs), *stages, list(self.outputs)]
        place = {
            name: (x, -(y + 0.5) / len(column))
            for x, column in enumerate(columns)
            for y, name in enumerate(column)
        }
        figure = Figure((2.6 * len(columns), 1 + 0.4 * max(map(len, columns))), layout="tight")
        axes = figure.subplots()
        axes.set_axis_off()
        colours = {e.name: f"C{('E', 'DH-E', *HYPEREDGES).index(e.type)}" for e in self.edges}
        for edge in self.edges:
            for other in (*edge.inputs, edge.output):
                line = zip(place[other], place[edge.name], strict=True)
                axes.plot(*line, color=colours[edge.name], alpha=0.4, linewidth=1)
        for name, (x, y) in place.items():
            box = {"boxstyle": "round", "facecolor": "w", "edgecolor": colours.get(name, "k")}
            axes.text(x, y, name, ha="center", va="center", bbox=box, parse_math=False)
        return figure

    def to_json(self) -> dict[str, Any]:
        """Return the graph as plain data."""
        return {
            "inputs": dict(self.inputs),
            "outputs": {name: kind.to_json() for name, kind in self.outputs.items()},
            "edges": [asdict(edge) for edge in self.edges],
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Graph:
        """Invert `to_json`."""
        outputs = {name: kind_from_json(kind) for name, kind in data["outputs"].items()}
        edges = (Edge(**{**edge, "inputs": tuple(edge["inputs"])}) for edge in data["edges"])
        return cls(data["inputs"], outputs, tuple(edges))
