"""What a fitted estimator tells of its training photos."""

from functools import partial
from numbers import Integral

import numpy as np

from ..io import Instance, LazySequence
from ..results import Look, Questions, Segmentations, TrainingGraph
from ..runtime.checks import check_number
from .fitted import FittedModel


class Inspecting(FittedModel):
    """The masks, objects, looks and links of the training photos."""

    @property
    def masks_(self) -> LazySequence[np.ndarray]:
        """The masks inferred for the training photos."""
        return self._training_results().masks

    @property
    def instances_(self) -> LazySequence[list[Instance]]:
        """The objects in the training photos; see `instances`. Each given box is one."""
        return self._training_results().instances

    @property
    def salience_(self) -> LazySequence[np.ndarray]:
        """How strongly each pixel of the training photos supports its label, (H, W) float32.

        It is 1 where a photo shows a class best. Things that no tag names must still take one of
        the tags, and score lower. Like the links, it is not saved with the model.
        """
        graph, results = self._training_graph(), self._training_results()
        return LazySequence(len(results), partial(_salience, graph, results))

    def most_useful(self, n: int = 10) -> np.ndarray:
        """Return the indices of the `n` training photos whose masks would help most, best first."""
        return self._training_results().most_useful(n)

    def looks(self, n: int = 10) -> list[Look]:
        """Return the groups of look-alike training regions that are most worth asking about.

        To answer one, pass its points to `fit` under the right name, or as "background". They then
        move all the regions that look like them. A small collection may have fewer than `n` looks.

        Returns
        -------
        list of mimseg.results.Look
            Those whose answers would change most come first.

        Examples
        --------
        >>> import mimseg
        >>> data = mimseg.datasets.make_scenes(20, 0, size=(48, 64))
        >>> model = mimseg.MIM("classical", verbose=False).fit(data.images, data.tags)
        >>> points = [[] for _ in data.images]
        >>> for look in model.looks(5):
        ...     for photo, x, y in look.points:
        ...         points[photo].append((look.name, x, y))  # or the name that is right
        >>> model = model.fit(data.images, data.tags, points=points)
        """
        check_number("n", n, Integral, 0)
        results = self._training_results()
        questions: Questions = self._result("questions_", "The file has no looks; fit again.")
        return questions.looks(n, results, self.classes_.tolist(), self.n_jobs)

    def neighbours(self, image: int, superpixel: int) -> list[tuple[int, int, float]]:
        """Return the (image, superpixel, weight) in other training photos that one is linked to.

        The strongest come first. Links are not saved with the model.
        """
        return self._training_graph().neighbours(image, superpixel)

    def training_energy(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the last round's unary costs, edges and weights, for `mimseg.alpha_expansion`."""
        return self._training_graph().energy()

    def _training_results(self) -> Segmentations:
        return self._result("segmentations_", "The training masks were too large to be saved.")

    def _training_graph(self) -> TrainingGraph:
        return self._result("graph_", "A saved or grown model has no training graph; fit again.")


def _salience(graph: TrainingGraph, results: Segmentations, image: int) -> np.ndarray:
    result = results[image]
    where_drawn = np.ones(result.probabilities.shape[1], np.float32)
    return result.expand(graph.salience(image, result.labels), where_drawn)
