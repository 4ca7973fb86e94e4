"""The settings of a run."""

import re
from dataclasses import dataclass, replace
from typing import Any

from hypergraph.networks.base import Network
from hypergraph.networks.ensembles import ENSEMBLES
from hypergraph.networks.pretrained import Pretrained
from hypergraph.networks.table import find_network
from hypergraph.networks.token_head import TokenHead
from hypergraph.networks.unet import UNet
from hypergraph.nodes.graph import FEATURES, Edge, Graph

MIN_SIDE, MAX_SIDE = 16, 4096
MINIMA = {"steps": 1, "other_steps": 1, "stride": 1, "width": 1}
MINIMA |= {"batch_size": 2, "seed": 0, "feature_size": 28}


@dataclass(frozen=True)
class Settings:
    """The settings of a run. `fit` takes each as a keyword.

    Parameters
    ----------
    size : (int, int) or str, optional
        The width and height that the networks work at, such as ``"448x336"``. By default the shape
        of the frames, with the area of 252x196, or of 128x96 for networks that are not pretrained.
        Raise it for small objects; time grows with area.
    steps : int, optional
        Training steps of each RGB edge in each cycle. By default they train until the held-out
        score levels off, for at most 1,500 steps, or 2,000 if the network is not pretrained.
    other_steps : int, optional
        Steps of every other edge in the first cycle; later cycles take half as many. By default
        half of `steps`, or a quarter of their default limit.
    edges : str or sequence of str, optional
        Edges to keep, by name, label or type, such as ``"rgb,hsv,ah"``. Fewer train faster. By
        default all of the paper's or, beside a pretrained network, only those that are pretrained.
    tasks : str or sequence of str, default all
        Output nodes to keep, such as ``"sseg,depth"``.
    ensembles : str or sequence of str, default "linear"
        Ensembles to fit. The first makes the pseudo-labels; others are only for comparison.
    features : str, optional
        "dinov2", or the name or folder of a DINOv2 model, whose frozen tokens are an input node. A
        pretrained network has such a node, of its own model, without this.
    feature_size : int, default 384
        DINOv2 sees each frame at about ``feature_size * feature_size`` pixels.
    propagate : bool, default False
        Fill the frames between labelled keyframes by optical flow before the first cycle.
    stride : int, default 1
        Use every n-th frame that has no label. Raise it for video whose frames barely differ.
    held_out : float, default 0.15
        The share of the labelled frames, up to 0.5, that is kept from the edges to score them and
        to fit ensembles. It is at most 64 frames.
    batch_size : int, default 8
        Lower it if memory runs out.
    learning_rate : float, default 0.03
        Muon's peak rate; AdamW gets half of it. Lower it if training diverges.
    width : int, default 16
        Of the built-in networks. The default gives the paper's U-Net of 1.1M parameters.
    seed : int, default 0
    network : str or Network, default "pretrained"
        "pretrained" builds the RGB edges on DINOv2, and gives any others the U-Net; so does
        the name or folder of another DINOv2, or a `Pretrained`. "unet", the paper's, needs no
        download. It, or your own `Network`, serves every edge that does not read DINOv2's tokens.
    until_level : bool, optional
        Treat `steps` as a limit, and stop sooner if the held-out score levels off. By default, only
        if `steps` is not given.
    scored : bool, default True
        Keep the held-out frames from the RGB edges to the end, and score those on them. If False,
        the last cycle learns from every labelled frame, unless it also fits ensembles.
    consistency : float, default 0.5
        On unlabelled frames, the share of an RGB edge's loss that goes to the predictions of its
        own averaged weights. The rest goes to the ensemble's pseudo-labels.

    Examples
    --------
    >>> import hypergraph
    >>> settings = hypergraph.Settings(size="96x72", edges="rgb, HSV", network="unet", width=8)
    >>> settings.size, settings.edges, settings.network
    ((96, 72), ('rgb', 'hsv'), UNet(width=8))
    """

    size: Any = None
    steps: Any = None
    other_steps: int = 0
    edges: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    ensembles: tuple[str, ...] = ("linear",)
    features: str = ""
    feature_size: int = 384
    propagate: bool = False
    stride: int = 1
    held_out: float = 0.15
    batch_size: int = 8
    learning_rate: float = 0.03
    width: int = 16
    seed: int = 0
    network: Any = "pretrained"
    until_level: bool | None = None
    scored: bool = True
    consistency: float = 0.5

    def __post_init__(self) -> None:
        network, default = find_network(self.network, self.width), self.steps is None
        tidy = {name: _words(getattr(self, name)) for name in ("edges", "tasks", "ensembles")}
        tidy |= {
            "size": self.size and parse_size(self.size),
            "steps": network.step_limit if default else self.steps,
            "other_steps": self.other_steps
            or (network.step_limit // 4 if default else max(self.steps // 2, 1)),
            "features": str(self.features),
            "network": network,
            "until_level": default if self.until_level is None else bool(self.until_level),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        for name, bound in MINIMA.items():
            if not isinstance(value := getattr(self, name), int) or value < bound:
                raise ValueError(f"{name} must be a whole number from {bound}, not {value!r}.")
        if self.other_steps > self.steps:
            raise ValueError(f"other_steps must be at most steps, which is {self.steps}.")
        if not 0 <= self.held_out <= 0.5:
            raise ValueError(f"held_out must be between 0 and 0.5, not {self.held_out}.")
        if not 0 <= self.consistency <= 1:
            raise ValueError(f"consistency must be between 0 and 1, not {self.consistency}.")
        if not 0 < self.learning_rate <= 1:
            raise ValueError(f"learning_rate must be in (0, 1], not {self.learning_rate}.")
        if not self.ensembles or set(self.ensembles) - set(ENSEMBLES):
            raise ValueError(
                f"ensembles must be among {', '.join(ENSEMBLES)}, not {self.ensembles}."
            )

    def steps_of(self, student: bool, cycle: int) -> int:
        """Return how many steps an edge takes in a cycle. A student is an edge that is deployed."""
        if student:
            return self.steps
        return self.other_steps if cycle == 1 else (self.other_steps + 1) // 2

    def networks(self, graph: Graph) -> dict[str, Network]:
        """Return the architecture of each edge, by the edge's name."""
        students = graph.students()

        def network(edge: Edge) -> Network:
            if FEATURES in edge.inputs:
                return TokenHead(self.width)
            deployed = edge in students and edge.inputs == ("rgb",)
            return self.network if deployed or not self.pretrained else UNet(self.width)

        return {edge.name: network(edge) for edge in graph.edges}

    @property
    def pretrained(self) -> bool:
        """Whether the RGB edges share a pretrained encoder."""
        return isinstance(self.network, Pretrained)

    def sized_for(self, shape: tuple[float, float]) -> Settings:
        """Return these settings with a size, by default one for frames of this height and width."""
        sides = (min(max(side, MIN_SIDE), MAX_SIDE) for side in self.network.working_size(shape))
        return replace(self, size=self.size or tuple(sides))

    def to_json(self) -> dict[str, Any]:
        """Return the settings as plain data, which `Settings` accepts as keywords."""
        return vars(self) | {"network": self.network.to_json()}


def _words(words: Any) -> Any:
    words = re.split("[,;]", words) if isinstance(words, str) else words
    return tuple(dict.fromkeys(word.strip().lower() for word in words if word.strip()))


def parse_size(size: Any) -> tuple[int, int]:
    """Read "96x72", or a pair, as width and height."""
    text = size if isinstance(size, str) else "x".join(map(str, size))
    match = re.fullmatch(r"\s*(\d+)\s*[xX\u00d7*,]\s*(\d+)\s*", text)
    if not match or not all(MIN_SIDE <= int(side) <= MAX_SIDE for side in match.groups()):
        raise ValueError(
            f"size must be WIDTHxHEIGHT, such as 96x72, "
            f"each from {MIN_SIDE} to {MAX_SIDE}, not {size!r}."
        )
    return int(match[1]), int(match[2])
