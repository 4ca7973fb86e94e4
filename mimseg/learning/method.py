"""The settings that make up a method, and the presets."""

from dataclasses import dataclass, field, replace

from ..appearance import ActivationLoss, TagLoss
from ..graph import Linking


@dataclass(frozen=True)
class Method:
    """Everything about learning and prediction that is not alpha or the appearance model.

    Attributes
    ----------
    tag_loss : TagLoss, ActivationLoss or None
        How the tag model is learned. Without one, the labels start at random.
    linking : Linking
    n_rounds : int
    sharpness : float or None
        The inverse temperature of the soft labels that appearance is fitted to. None: hard labels.
    training_mix, prediction_mix : float
        The share of the tag model in the unary costs; the appearance model has the rest.
    training_balance : float
        As `balance`, for the training masks.
    prior_weight : float
        Of the image-level prior.
    balance : float
        From 0, which aims at pixel accuracy, to 1, which aims at per-class accuracy.
    n_retrieved : int
        Training images that a new image is linked to.
    calibration : float
        The inverse temperature of the probabilities that users get.
    solver : {"native", "pygco"}
    retrieves : bool
        If not, the prior is each tag's frequency, whatever the image.
    block_images : int
        The most training images that are labelled in one piece.
    """

    tag_loss: TagLoss | ActivationLoss | None = field(default_factory=TagLoss)
    linking: Linking = field(default_factory=Linking)
    n_rounds: int = 5
    sharpness: float | None = 1.5
    training_mix: float = 0.6
    prediction_mix: float = 0.3
    training_balance: float = 1.0
    prior_weight: float = 1.0
    balance: float = 0.8
    n_retrieved: int = 8
    calibration: float = 0.4
    solver: str = "native"
    retrieves: bool = True
    block_images: int = 4000

    def shortened(self) -> "Method":
        """Return the method as the search runs it: after the tag model's start, one round tells."""
        return replace(self, n_rounds=1) if self.tag_loss else self


# Word histograms have many near ties, so a near miss is as good a neighbour as the nearest.
CLASSICAL = Method(linking=Linking(recall=0.75))
PRETRAINED = Method(
    tag_loss=TagLoss(
        power=4,
        coverage=0.9,
        rarity=0.25,
        oversampling=0.5,
        centring=0.5,
        decay=4,
        effort=27,
        n_runs=8,
    ),
    linking=Linking(within=2, between=1.5),
    sharpness=3.0,
    training_mix=0.8,
    training_balance=0.8,
    prediction_mix=0.6,
    prior_weight=0.3,
    balance=0.1,
    n_retrieved=16,
    calibration=0.6,
)
# No image is without background, so only a bias towards it keeps the objects from spreading.
CLASSICAL_OBJECTS = replace(
    CLASSICAL, tag_loss=TagLoss(power=2, decay=5), training_balance=0.5, balance=0.3
)
PRETRAINED_OBJECTS = replace(
    PRETRAINED,
    tag_loss=TagLoss(power=3, coverage=0.5, decay=10, rarity=0.4, centring=0.7, n_runs=8),
    linking=Linking(within=3, between=1.5),
    training_mix=0.5,
    prediction_mix=0.3,
    training_balance=0,
    balance=0,
)
PAPER = Method(
    tag_loss=None,
    linking=Linking(k=5, p=2, within=2, between=2, sharpened=False),
    sharpness=None,
    training_mix=0,
    prediction_mix=0,
    balance=0.5,
)


def preset(name: str | None, pretrained: bool, background: bool) -> Method:
    """Return the method that suits the features, and whether there is a background class."""
    if name == "paper":
        return PAPER
    if pretrained:
        return PRETRAINED_OBJECTS if background else PRETRAINED
    return CLASSICAL_OBJECTS if background else CLASSICAL
