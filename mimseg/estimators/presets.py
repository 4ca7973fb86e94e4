"""The built-in presets. None of them depends on the data set.

By default a fit uses `PRETRAINED` with a pretrained network or a feature map of your own, and
`CLASSICAL` with classical features. `PAPER` is the published method, for ``preset="paper"``.
"""

from ..appearance import FigureTerm, ForestAppearance, NoveltyTerm, TagLoss
from ..graph import Linking
from ..learning import Preset

CLASSICAL = Preset(
    tag_loss=TagLoss(power=2, decay=3),
    # Word histograms have many near ties, so a near miss is as good a neighbour as the nearest.
    linking=Linking(recall=0.75),
    figure=FigureTerm(weights={"training": 4}),
    training_balance=0.8,
    balance=0.6,
    prior_weight=1.5,
)
PRETRAINED = Preset(
    tag_loss=TagLoss(power=3, coverage=0.5, decay=10, rarity=0.4, centring=0.7, n_runs=8),
    linking=Linking(within=3, between=1.5, n_retrieved=16),
    # The tag model takes in an object's surroundings, so it gives only the start, along with
    # novelty. The figure term then peels them off, a little in each round.
    figure=FigureTerm(weights={"training": 20, "prediction": 4}),
    novelty=NoveltyTerm(weights={"start": 120}),
    n_rounds=20,
    sharpness=3.0,
    training_mix=0,
    prediction_mix=0,
    training_balance=0,
    balance=0,
    prior_weight=0.5,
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
    calibrates=False,
)
