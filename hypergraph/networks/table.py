"""The table of built-in networks, and finding a network by its name or its record."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hypergraph.networks.base import Network
from hypergraph.networks.pretrained import Pretrained
from hypergraph.networks.token_head import TokenHead
from hypergraph.networks.unet import UNet

#: Each built-in network by its kind. Each is made from a width.
NETWORKS: dict[str, Callable[..., Network]] = {
    "pretrained": Pretrained,
    "unet": UNet,
    "token-head": TokenHead,
}


def find_network(source: str | Path | Network | Mapping[str, Any], width: int) -> Network:
    """Return a network, given itself, a name in `NETWORKS`, a DINOv2, or its `to_json`."""
    match source:
        case str() if source.lower() in NETWORKS:
            return NETWORKS[source.lower()](width=width)
        case str() | Path() if "/" in str(source) or Path(source).is_dir():
            return Pretrained(str(source), width=width)
        case {"kind": str(kind), "settings": dict(settings)}:
            try:
                return Network.restore(kind, settings)
            except LookupError:
                raise ValueError(
                    f"The network {kind!r} is not built in. In Python, import the code that "
                    "defines it before you open the run."
                ) from None
        case Network(kind=str()):
            try:
                json.dumps(source.to_json())
            except TypeError as error:
                raise ValueError(f"A network's settings must be plain data: {error}") from None
            return source
    raise ValueError(
        f"network must be {', '.join(NETWORKS)}, the name or folder of a DINOv2 model, or an "
        f"instance of a Network that names its kind, not {source!r}."
    )
