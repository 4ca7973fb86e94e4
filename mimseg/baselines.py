"""Other methods for a comparison table. Each has the interface and parameters of `mimseg.MIM`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from .appearance import ActivationLoss, NoAppearance, TagLoss
from .learning.method import Method
from .mim import MIM


class WithinImageCRF(MIM):
    """The model without its links between images."""

    def _method(self, background: bool) -> Method:
        method = super()._method(background)
        return replace(method, linking=replace(method.linking, k=0))


class ConstrainedClustering(MIM):
    """The alternation with unary terms alone: no edges, and so no graph cut."""

    def _method(self, background: bool) -> Method:
        method = super()._method(background)
        return replace(method, linking=replace(method.linking, k=0, within=0))


class _WithoutAppearance(ConstrainedClustering):
    def _appearances(self) -> list[Any]:
        return [NoAppearance()]

    def _method(self, background: bool) -> Method:
        return replace(super()._method(background), n_rounds=1, training_mix=1, prediction_mix=1)


class MultipleInstanceLearning(_WithoutAppearance):
    """A classifier of superpixels, learned with each image as a bag. It has no edges or prior."""

    def _method(self, background: bool) -> Method:
        method = super()._method(background)
        return replace(method, tag_loss=method.tag_loss or TagLoss(), retrieves=False)


class ClassActivationMaps(_WithoutAppearance):
    """A linear classifier of whole photos, applied to superpixels; meant for pretrained features.

    It shares the model's image-level prior and its refinement of outlines.
    """

    def _method(self, background: bool) -> Method:
        return replace(
            super()._method(background),
            tag_loss=ActivationLoss(),
            balance=0.3 if self.balance is None else self.balance,
        )


class ImagePrior(_WithoutAppearance):
    """The image-level prior alone: all of a photo gets its likeliest class."""

    def _method(self, background: bool) -> Method:
        method = super()._method(background)
        return replace(method, tag_loss=None, training_mix=0, prediction_mix=0, training_balance=0)


class FullySupervised(MIM):
    """The ceiling: the same model, learned from a mask for every photo."""

    def fit(self, images: Iterable[Any], tags: Iterable[Any] | None = None, **known: Any) -> Self:
        """Learn as `mimseg.MIM.fit` does; `masks` and `classes` are required."""
        if known.get("masks") is None:
            raise ValueError("FullySupervised needs masks and classes.")
        return super().fit(images, tags, **known)


ESTIMATORS: tuple[type[MIM], ...] = (
    WithinImageCRF,
    ConstrainedClustering,
    MultipleInstanceLearning,
    ClassActivationMaps,
    ImagePrior,
    FullySupervised,
)
