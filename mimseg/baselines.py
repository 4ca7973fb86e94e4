"""Simpler methods for a comparison table. Each has the interface and parameters of `MIM`."""

from dataclasses import replace

from .learning.method import Method
from .mim import MIM


class WithinImageCRF(MIM):
    """The model without its links between images."""

    def _method(self) -> Method:
        method = super()._method()
        return replace(method, linking=replace(method.linking, k=0))


class ConstrainedClustering(MIM):
    """The alternation with unary terms alone: each superpixel takes its image's likeliest tag."""

    def _method(self) -> Method:
        method = super()._method()
        return replace(method, linking=replace(method.linking, k=0, within=0))


ESTIMATORS = (WithinImageCRF, ConstrainedClustering)
