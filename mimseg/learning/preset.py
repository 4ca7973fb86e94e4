"""A preset: the terms of the energy, their weights, and how they are learned."""

from dataclasses import dataclass, field
from numbers import Integral, Real

from ..appearance import (
    ActivationLoss,
    Appearance,
    AppearanceTerm,
    DoubtTerm,
    FigureTerm,
    NoveltyTerm,
    OffsetTerm,
    PointTerm,
    PriorTerm,
    SizeTerm,
    SoftmaxAppearance,
    TagLoss,
    TagTerm,
    Term,
    Unary,
)
from ..graph import Linking
from ..runtime.checks import check_number
from ..runtime.stages import Stage


@dataclass(frozen=True, kw_only=True)
class Preset(Stage, kind="preset"):
    """Every setting of the method that is not a parameter of the estimators.

    `mimseg.presets` has the built-in ones, and ``model.preset_`` is the one that a fit used.
    Change one with `dataclasses.replace`, and pass it as ``preset=``. It is saved with the model.

    Parameters
    ----------
    tag_loss : TagLoss, ActivationLoss or None
        How the tag model is learned. With None there is none, and the labels start at random.
    appearance : Appearance, default SoftmaxAppearance()
        The model that is refitted to the labels in each round.
    linking : Linking
        The edges within and between images, and so the amount of smoothing.
    figure : FigureTerm or None, default None
        The term that tells each class from the surroundings that come with it.
    novelty : NoveltyTerm or None, default None
        The term that finds small things for the first labelling, where there is a background class.
    doubt : DoubtTerm
        The term that holds back a background class for which the evidence is unclear.
    points : PointTerm or None, default PointTerm()
        The term through which points and scribbles move the regions that look like them.
    terms : tuple of Term, default ()
        Unary terms to add to the built-in ones.
    n_rounds : int, default 5
        Rounds of fitting the appearance model and minimising the energy.
    sharpness : float or None, default 1.5
        The inverse temperature of the soft labels that appearance is fitted to. None gives hard
        labels, with which early mistakes are harder to undo.
    training_mix, prediction_mix : float, default 0.6 and 0.3
        The tag model's share of the unary cost, from 0 to 1, for training photos and for new ones.
        The appearance model has the rest.
    training_balance, balance : float, default 1.0 and 0.8
        For training photos and for new ones: 1 treats all classes as equally common, which helps
        per-class accuracy, and 0 favours the large ones, which helps pixel accuracy.
    prior_weight : float, default 1.0
        The weight of the image-level prior. Lower it if the features already see the whole photo.
    offsets : dict, optional
        A cost to add to each named class in new photos; a negative one gives it more room.
        `mimseg.GMIM` sets them.
    retrieves : bool, default True
        If False, the prior is each tag's frequency, whatever the photo shows.
    calibration : float, default 0.4
        The inverse temperature of `predict_proba`, where held-out photos do not give one.
    calibrates : bool, default True
        Whether to measure that temperature, with a model of half of the photos.

    Examples
    --------
    >>> from dataclasses import replace
    >>> from mimseg import MIM, presets
    >>> model = MIM(preset=replace(presets.CLASSICAL, prior_weight=0.5))
    >>> list(model.preset.unary().terms)
    ['prior', 'tags', 'size', 'appearance', 'figure', 'points']
    """

    tag_loss: TagLoss | ActivationLoss | None = field(default_factory=TagLoss)
    appearance: Appearance = field(default_factory=SoftmaxAppearance)
    linking: Linking = field(default_factory=Linking)
    figure: FigureTerm | None = None
    novelty: NoveltyTerm | None = None
    doubt: DoubtTerm = field(default_factory=DoubtTerm)
    points: PointTerm | None = field(default_factory=PointTerm)
    terms: tuple[Term, ...] = ()
    n_rounds: int = 5
    sharpness: float | None = 1.5
    training_mix: float = 0.6
    prediction_mix: float = 0.3
    training_balance: float = 1.0
    balance: float = 0.8
    prior_weight: float = 1.0
    offsets: dict[str, float] = field(default_factory=dict)
    retrieves: bool = True
    calibration: float = 0.4
    calibrates: bool = True

    def __post_init__(self) -> None:
        check_number("n_rounds", self.n_rounds, Integral, 1)
        for name in ("training_mix", "prediction_mix", "training_balance", "balance"):
            check_number(name, getattr(self, name), Real, 0, 1)
        for name in ("prior_weight", "calibration", "sharpness"):
            if getattr(self, name) is not None or name != "sharpness":
                check_number(name, getattr(self, name), Real, 0)
        for name, offset in self.offsets.items():
            check_number(f"offsets[{name!r}]", offset, Real, -100, 100)
        for term in self.terms:
            if not isinstance(term, Term):
                raise ValueError(f"terms must hold mimseg.appearance.Term objects, not {term!r}.")

    def unary(self) -> Unary:
        """Return the unary terms of the energy, not yet fitted."""
        prior, training, prediction = self.prior_weight, self.training_mix, self.prediction_mix
        built_in = {
            "prior": PriorTerm(
                self.retrieves, weights={"start": prior, "training": prior, "prediction": prior}
            ),
            "tags": TagTerm(
                self.tag_loss,
                self.training_balance,
                weights={"start": 1, "training": training, "prediction": prediction},
            ),
            "size": SizeTerm(self.balance, weights={"prediction": 1}),
            "appearance": AppearanceTerm(
                self.appearance,
                self.training_balance,
                weights={"training": 1 - training, "prediction": 1 - prediction},
            ),
        }
        optional = {"figure": self.figure, "novelty": self.novelty, "points": self.points}
        built_in |= {name: term for name, term in optional.items() if term is not None}
        if self.doubt.doubt:
            built_in["doubt"] = self.doubt
        if self.offsets:
            built_in["offsets"] = OffsetTerm(self.offsets, weights={"prediction": 1})
        return Unary(built_in | {f"terms[{k}]": term for k, term in enumerate(self.terms)})
