"""The default network: DINOv2, shared by all outputs, and a light decoder for each."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor, nn

from hypergraph.networks.base import Network
from hypergraph.networks.blocks import Block, Head, resized
from hypergraph.networks.encoder import Encoder, converted
from mimseg.features.pretrained import named_backbone


@dataclass(frozen=True)
class Pretrained(Network, kind="pretrained"):
    """A DINOv2 encoder that the RGB edges share, with a decoder for each of them.

    Parameters
    ----------
    model : str, default "dinov2"
        The small DINOv2, or the name or folder of another. It is read only to start training: a
        run holds all of its weights.
    tuned : int, default 0
        How many of the encoder's last blocks learn; the small DINOv2 has 12. On a CPU, each takes
        longer than all the rest of a step. Raise it on a GPU, or for pictures that are unlike
        everyday photos.
    width : int, default 16
        The decoders have ``8 * width`` channels for each token, and ``2 * width`` near the output.

    References
    ----------
    .. [1] L. Yang, Z. Zhao and H. Zhao, "UniMatch V2: Pushing the Limit of Semi-Supervised
       Semantic Segmentation", IEEE TPAMI, 2025.

    Examples
    --------
    >>> import hypergraph
    >>> hypergraph.Settings(network=hypergraph.Pretrained(tuned=12)).network
    Pretrained(model='dinov2', tuned=12, width=16)
    """

    model: str = "dinov2"
    tuned: int = 0
    width: int = 16

    step_limit = 1500
    balance = 0.25

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", str(self.model))
        if not isinstance(self.tuned, int) or self.tuned < 0:
            raise ValueError(f"tuned must be a whole number from 0, not {self.tuned!r}.")

    def working_size(self, shape: tuple[float, float]) -> tuple[int, int]:
        """Return a size of about `TOKENS` patches. Small frames are enlarged, which adds tokens."""
        aspect = min(max(shape[0] / shape[1], 4 / TOKENS), TOKENS / 4)
        rows = round((TOKENS * aspect) ** 0.5)
        return PATCH * max(round(TOKENS / rows), 2), PATCH * rows

    def encoder(self, state: Mapping[str, Tensor] | None = None) -> Encoder:
        """Return a trainable encoder, with the published weights or with a stored `state`."""
        if state is None:
            try:
                state = converted(named_backbone(self.model).weights())  # type: ignore[attr-defined]
            except OSError as error:
                raise OSError(
                    f"Cannot get the weights of {self.model}. Give a folder with its config.json "
                    "and model.safetensors as --network, or train without any download: "
                    '--network unet (network="unet").'
                ) from error
        return Encoder(state, self.tuned)

    def build(self, inputs: int, outputs: int) -> nn.Module:
        """Return a new decoder for an encoder with `inputs` channels."""
        return _Decoder(inputs, outputs, self.width)


PATCH, TOKENS = 14, 252


class _Decoder(nn.Module):
    """Predicts for each token, then redraws outlines at four times that resolution from RGB."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        wide, narrow = 8 * width, 2 * width
        self.reduce, self.context = nn.Conv2d(inputs, wide, 1), Block(wide, wide)
        self.guide = nn.Sequential(Block(3, width), Block(width, narrow, stride=2))
        self.narrow = nn.Conv2d(wide, narrow, 1)
        self.outline = nn.Sequential(Block(narrow, narrow), Block(narrow, narrow))
        self.coarse, self.fine = Head(wide, outputs), Head(narrow, outputs)

    def forward(self, rgb: Tensor, tokens: Tensor) -> Tensor:
        """Map (B, 3, H, W) and its (B, inputs, h, w) tokens to (B, outputs, 4 h, 4 w)."""
        x = self.reduce(tokens / 3)
        x = x + self.context(x)
        guide = self.guide(4 * resized(rgb, (8 * x.shape[2], 8 * x.shape[3])) - 2)
        shape = guide.shape[2:]
        detail = self.outline(guide + resized(self.narrow(x), shape))
        return resized(self.coarse(x), shape) + self.fine(detail)
