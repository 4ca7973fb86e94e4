"""Other methods for a comparison table. Each has the interface and parameters of `mimseg.MIM`.

Examples
--------
>>> from mimseg import baselines, datasets
>>> data = datasets.make_scenes(20, 0, size=(48, 64))
>>> model = baselines.WithinImageCRF("classical", verbose=False).fit(data.images, data.tags)
>>> model.neighbours(image=0, superpixel=0)
[]
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .appearance import ActivationLoss, NoAppearance, TagLoss
from .estimators import MIM, Preset
from .learning import Problem

# Objects among a background are found by their peaks; classes that fill the photo, by their means.
_ACTIVATION_LOSS = ActivationLoss(
    with_background=ActivationLoss(
        top=4,
        centring=0.5,
        balance=0.75,
        peak=1,
        threshold=0.25,
        gain=6.5,
        decay=4,
        n_steps=1000,
        batch_images=8,
    )
)


class WithinImageCRF(MIM, kind="within_image_crf"):
    """The model without its links between images."""

    def adapt_preset(self, preset: Preset) -> Preset:
        """Leave out the links."""
        return replace(preset, linking=replace(preset.linking, k=0))


class ConstrainedClustering(MIM, kind="constrained_clustering"):
    """The alternation with unary terms alone: no edges, and so no graph cut."""

    def adapt_preset(self, preset: Preset) -> Preset:
        """Leave out all edges."""
        return replace(preset, linking=replace(preset.linking, k=0, within=0))


class _WithoutAppearance(ConstrainedClustering):
    def adapt_preset(self, preset: Preset) -> Preset:
        preset = replace(super().adapt_preset(preset), appearance=NoAppearance(), n_rounds=1)
        return replace(preset, figure=None, novelty=None, training_mix=1, prediction_mix=1)


class MultipleInstanceLearning(_WithoutAppearance, kind="multiple_instance_learning"):
    """A classifier of superpixels, learned with each image as a bag. It has no edges or prior."""

    def adapt_preset(self, preset: Preset) -> Preset:
        """Keep the tag model alone."""
        preset = super().adapt_preset(preset)
        return replace(preset, tag_loss=preset.tag_loss or TagLoss(), retrieves=False)


class ClassActivationMaps(_WithoutAppearance, kind="class_activation_maps"):
    """A linear classifier of whole photos, applied to superpixels; meant for pretrained features.

    It shares the model's image-level prior and its refinement of outlines. With a background class,
    it learns from each photo's best superpixels in place of their mean, and background is wherever
    no likely tag's map reaches a quarter of its peak in the photo.

    References
    ----------
    .. [1] B. Zhou, A. Khosla, A. Lapedriza, A. Oliva and A. Torralba, "Learning Deep Features for
       Discriminative Localization", CVPR 2016.
    """

    def adapt_preset(self, preset: Preset) -> Preset:
        """Put the activation maps in the place of the tag model."""
        return replace(
            super().adapt_preset(preset),
            tag_loss=_ACTIVATION_LOSS,
            balance=0.3 if self.balance is None else self.balance,
        )

    def select(
        self, problem: Problem, alpha: np.ndarray, rng: np.random.Generator
    ) -> tuple[Problem, np.ndarray, dict[str, Any]]:
        """With a background, weigh the terms as the threshold assumes, whatever the preset."""
        if problem.constraints.background >= 0:
            prior, size = problem.unary.terms["prior"], problem.unary.terms["size"]
            prior = replace(prior, weights=dict.fromkeys(prior.weights, 1.0))
            problem = problem.with_term("prior", prior)
            if self.balance is None:  # a cost for each class would give each its own threshold
                problem = problem.with_term("size", replace(size, weights={}))
        return problem, alpha, {}


class ImagePrior(_WithoutAppearance, kind="image_prior"):
    """The image-level prior alone: all of a photo gets its likeliest class."""

    def adapt_preset(self, preset: Preset) -> Preset:
        """Keep the prior alone."""
        preset = super().adapt_preset(preset)
        return replace(preset, tag_loss=None, training_mix=0, prediction_mix=0, training_balance=0)


class FullySupervised(MIM, kind="fully_supervised"):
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
