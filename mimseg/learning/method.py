"""The settings that make up a method, and the presets."""

from dataclasses import dataclass, field, replace

from ..appearance import TagLoss
from ..graph import Linking


@dataclass(frozen=True)
class Method:
    """Everything about learning and prediction that is not alpha or the appearance model.

    Attributes
    ----------
    tag_loss : TagLoss or None
        How the tag model is learned. Without one, the labels start at random.
    linking : Linking
    n_rounds : int
    sharpness : float or None
        The inverse temperature of the soft labels that appearance is fitted to. None: hard labels.
    training_mix, prediction_mix : float
        The share of the tag model in the unary costs; the appearance model has the rest.
    area_power : float
        Unary costs are weighted by a superpixel's relative area to this power.
    prior_weight : float
        Of the image-level prior.
    balance : float
        From 0, which aims at pixel accuracy, to 1, which aims at per-class accuracy.
    n_retrieved : int
        Training images that a new image is linked to.
    calibration : float
        The inverse temperature of the probabilities that users get.
    solver : {"native", "pygco"}
    """

    tag_loss: TagLoss | None = field(default_factory=TagLoss)
    linking: Linking = field(default_factory=Linking)
    n_rounds: int = 5
    sharpness: float | None = 2.0
    training_mix: float = 0.8
    prediction_mix: float = 0.3
    area_power: float = 0.5
    prior_weight: float = 1.0
    balance: float = 0.7
    n_retrieved: int = 8
    calibration: float = 0.5
    solver: str = "native"
    tau: float = 1.0
    link_gain: float = 1.0
    test_gain: float = 1.0

    def shortened(self) -> "Method":
        """Return the method as the search runs it: after the tag model's start, one round tells."""
        return replace(self, n_rounds=1) if self.tag_loss else self


CLASSICAL = Method()
PRETRAINED = Method(tag_loss=TagLoss(power=4, decay=20))
PAPER = Method(
    tag_loss=None,
    linking=Linking(k=5, p=2, by_length=False),
    sharpness=None,
    training_mix=0,
    prediction_mix=0,
    area_power=0,
)
