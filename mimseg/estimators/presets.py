"""The built-in presets.

By default a fit uses one of four, by the kind of features and by whether there is a background
class. None of them depends on the data set.

=====================  ========================  ===========================
Features               Tags name everything      There is a background class
=====================  ========================  ===========================
Classical              `CLASSICAL`               `CLASSICAL_OBJECTS`
Pretrained, or a map   `PRETRAINED`              `PRETRAINED_OBJECTS`
=====================  ========================  ===========================

`PAPER` is the published method, which ``preset="paper"`` selects.
"""

from dataclasses import replace

from ..appearance import FigureTerm, ForestAppearance, NoveltyTerm, TagLoss
from ..graph import Linking
from ..learning import Preset

# Word histograms have many near ties, so a near miss is as good a neighbour as the nearest.
CLASSICAL = Preset(linking=Linking(recall=0.75))
PRETRAINED = Preset(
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
    linking=Linking(within=2, between=1.5, n_retrieved=16),
    sharpness=3.0,
    training_mix=0.8,
    prediction_mix=0.6,
    training_balance=0.8,
    balance=0.1,
    prior_weight=0.3,
    calibration=0.6,
)
# Every photo has background, so no tag shows what it is not. Only a low balance, which favours the
# largest class, keeps the objects from spreading into it.
CLASSICAL_OBJECTS = replace(
    CLASSICAL, tag_loss=TagLoss(power=2, decay=5), training_balance=0.5, balance=0.3
)
PRETRAINED_OBJECTS = replace(
    PRETRAINED,
    tag_loss=TagLoss(power=3, coverage=0.5, decay=10, rarity=0.4, centring=0.7, n_runs=8),
    linking=Linking(within=3, between=1.5, n_retrieved=16),
    # The tag model takes in an object's surroundings, so it gives only the start, along with
    # novelty. The figure term then peels them off, a little in each round.
    figure=FigureTerm(weights={"training": 20, "prediction": 4}),
    novelty=NoveltyTerm(weights={"start": 20}),
    n_rounds=20,
    training_mix=0,
    prediction_mix=0,
    training_balance=0,
    balance=0,
    prior_weight=0.5,
    calibration=0.4,
)
PAPER = Preset(
    tag_loss=None,
    appearance=ForestAppearance(),
    linking=Linking(k=5, p=2, within=2, between=2, sharpened=False),
    points=None,
    sharpness=None,
    training_mix=0,
    prediction_mix=0,
    balance=0.5,
)


def default(pretrained: bool, background: bool) -> Preset:
    """Return the preset for this kind of features, with or without a background class."""
    if pretrained:
        return PRETRAINED_OBJECTS if background else PRETRAINED
    return CLASSICAL_OBJECTS if background else CLASSICAL
