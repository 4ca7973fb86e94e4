"""`Review`: how good a run's networks are, and what to change, in words."""

from dataclasses import dataclass, field

from hypergraph.training.held_out import Scores

# A network is far behind if its merit is under these shares of another's.
BEHIND_AGREEMENT, BEHIND_ENSEMBLE, BEHIND_TRAINING = 0.5, 0.85, 0.5
LEAST_MERIT = 0.1
NOISE = 0.03  # of a merit on a few dozen frames, or so


@dataclass
class Review:
    """The scores of a run's RGB edges on frames that they never learned from, at the working size.

    Print it for those scores and for advice. Each set of scores is ``[node][metric]``.

    Attributes
    ----------
    frames : int
        How many were held out. With none, there are no scores.
    scores : dict
    taught : list of str
        The nodes that are scored against their teacher, for want of true labels.
    constant, training : dict
        The scores of predicting one value everywhere, and those on frames that trained the edges.
    ensemble, first_cycle : dict
        With labels and several cycles: the scores of the last teacher, and of the first RGB edges.
    steps : int
        Of the last cycle.
    levelled : bool
        Whether the score levelled off before the limit of steps.
    pretrained : bool
    picture : str
        The file that shows some of the frames.

    Examples
    --------
    >>> import hypergraph
    >>> hypergraph.write_rooms("twelve_rooms", {"labeled": 12})
    >>> quick = dict(edges="rgb-sseg", network="unet", steps=2, width=2)
    >>> review = hypergraph.fit("twelve_rooms/labeled", "reviewed", **quick).review
    >>> review.frames, review.behind
    (2, ['sseg'])
    """

    frames: int = 0
    scores: Scores = field(default_factory=dict)
    taught: list[str] = field(default_factory=list)
    constant: Scores = field(default_factory=dict)
    training: Scores = field(default_factory=dict)
    ensemble: Scores = field(default_factory=dict)
    first_cycle: Scores = field(default_factory=dict)
    steps: int = 0
    levelled: bool = False
    pretrained: bool = False
    picture: str = ""

    @property
    def behind(self) -> list[str]:
        """The nodes whose network is far behind what it could be."""
        return [node for node, metrics in self.scores.items() if metrics and self._shortfall(node)]

    def __str__(self) -> str:
        if not self.frames:
            return (
                "No score is possible, since no frame was held out. That takes ten labelled "
                "frames, or ten unlabelled ones. Look at some predictions before you rely on them."
            )
        ending = ", when the score had levelled off" if self.levelled else ""
        lines = [f"On {self.frames} held-out frames, after {self.steps} steps{ending}:"]
        for node, metrics in self.scores.items():
            against = "its teacher" if node in self.taught else "the labels"
            lines.append(f"  {node}: {in_words(metrics)} against {against}")
        for node in self.behind:
            lines.append(f"{node} is far behind: {self._shortfall(node)}. {self._advice(node)}")
        worse = [n for n in self.first_cycle if self._lead(self.first_cycle, n) > NOISE]
        if worse:
            scores = "; ".join(f"{node}: {in_words(self.first_cycle[node])}" for node in worse)
            lines.append(f"Cycle 1 scored better ({scores}). To use it, pass --cycle 1.")
        return "\n".join([*lines, f"See {self.picture}"])

    def _merit(self, scores: Scores, node: str) -> float:
        """Return mIoU from 0 to 1, or the share of a constant prediction's error that is gone."""
        if "miou" in (metrics := scores.get(node, {})):
            return metrics["miou"] / 100
        return 1 - metrics["l1"] / max(self.constant[node]["l1"], 1e-9) if metrics else 0

    def _lead(self, scores: Scores, node: str, share: float = 1) -> float:
        return share * self._merit(scores, node) - self._merit(self.scores, node)

    def _shortfall(self, node: str) -> str:
        if node in self.taught and self._merit(self.scores, node) < BEHIND_AGREEMENT:
            return "it often disagrees with its teacher"
        if node in self.ensemble and self._lead(self.ensemble, node, BEHIND_ENSEMBLE) > 0:
            return f"the ensemble has {in_words(self.ensemble[node])}"
        if -self._lead(self.constant, node) < LEAST_MERIT:
            return f"one value everywhere has {in_words(self.constant[node])}"
        if self._lead(self.training, node, BEHIND_TRAINING) > 0:
            return f"on the frames that it learned from, it has {in_words(self.training[node])}"
        return ""

    def _advice(self, node: str) -> str:
        if not self.pretrained:
            return (
                "A network without pretraining needs thousands of frames: try --network pretrained."
            )
        if self._merit(self.training, node) > 0.7:
            return "It fits its training frames, so give it more of them, labelled or --unlabeled."
        longer = "" if self.levelled else f"--steps {3 * self.steps}, "
        return (
            f"It does not fit its training frames either: try {longer}more --tuned-blocks, or a "
            "larger --size for small things, and check the labels in the picture."
        )


def in_words(metrics: dict[str, float]) -> str:
    """Return a node's main score, such as "61.2 mIoU"."""
    for name, text in (
        ("miou", "{:.1f} mIoU"),
        ("metres", "an error of {:.3g} m"),
        ("degrees", "an error of {:.1f} degrees"),
        ("error", "an error of {:.3g}"),
    ):
        if name in metrics:
            return text.format(metrics[name])
    return "no score"
