"""The layers that the built-in networks are made of. Their names are keys in files of weights."""

import copy
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval


class Block(nn.Module):
    """A 3x3 convolution, batch norm and ReLU. With `up`, it is transposed and doubles the size."""

    def __init__(
        self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1, up: bool = False
    ) -> None:
        super().__init__()
        # Batch norm would cancel a bias.
        self.conv = (
            nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, 1, bias=False)
            if up
            else nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
        )
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, inputs, H, W) to (B, outputs, h, w)."""
        return self.norm(self.conv(x)).relu_()


class Head(nn.Linear):
    """The last layer: one linear map, applied at every pixel."""

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, inputs, H, W) to (B, outputs, H, W)."""
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def resized(layer: Tensor, shape: Sequence[int], mode: str = "bilinear") -> Tensor:
    """Interpolate (B, C, H, W) to a height and width, unless it has them."""
    same = tuple(layer.shape[2:]) == tuple(shape)
    return layer if same else functional.interpolate(layer, tuple(shape), mode=mode)


def frozen(module: nn.Module) -> nn.Module:
    """Return a copy for inference, with each block's batch norm folded into its convolution."""
    module = copy.deepcopy(module).eval().requires_grad_(False)
    for block in list(module.modules()):
        if isinstance(block, Block) and isinstance(block.norm, nn.BatchNorm2d):
            block.conv = fuse_conv_bn_eval(block.conv, block.norm, block.conv.transposed)
            block.norm = nn.Identity()
    return module
