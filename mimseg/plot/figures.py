"""Matplotlib figures of masks, regions, links, the search and scores."""

import io
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..io import VOID, load_photos, overlay, palette
from ..io.masks import resize_mask, values_in
from ..io.tags import is_background
from .crops import confidences, extremes, look_crops, spotlight

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..learning.ucb import Trace
    from ..metrics import Scores
    from ..results import Look

_SIDE = 512


def masks(
    images: Sequence[Any],
    masks: Sequence[np.ndarray],
    classes: Sequence[str],
    *,
    truth: Sequence[np.ndarray] | None = None,
    titles: Sequence[str] | None = None,
    most: int = 6,
) -> Figure:
    """Show photos above their overlays, with a legend.

    Parameters
    ----------
    images : sequence of paths or arrays
    masks : sequence of ndarray of shape (H, W)
    classes : sequence of str
        The names that the masks index.
    truth : sequence of ndarray of shape (H, W), optional
        Masks for a third row, whose values also index `classes`.
    titles : sequence of str, optional
        One for each photo.
    most : int, default 6
        How many photos to show, from the first on.

    Examples
    --------
    >>> import mimseg
    >>> data = mimseg.datasets.make_scenes(3, 0, size=(48, 64))
    >>> mimseg.plot.masks(data.images, data.masks, data.classes).savefig("masks.png")
    """
    from matplotlib.patches import Patch

    photos = load_photos(images[:most], _SIDE)
    layers = {"mask": masks} | ({} if truth is None else {"truth": truth})
    height = 2.2 * np.mean([photo.shape[0] / photo.shape[1] for photo in photos])
    figure, axes = _grid(1 + len(layers), len(photos), 2.2, min(height, 3.5), margin=0.8)
    shown = set()
    for column, photo in enumerate(photos):
        _draw(axes[0, column], photo, "" if titles is None else titles[column])
        for row, layer in enumerate(layers.values(), 1):
            mask = resize_mask(np.asarray(layer[column]), photo.shape[:2])
            _draw(axes[row, column], overlay(photo, mask, 0.7, classes=classes))
            shown.update(values_in(mask).tolist())
    for row, name in enumerate(["photo", *layers]):
        axes[row, 0].set_ylabel(name)
    colours = palette(len(classes)) / 255
    values = [value for value in sorted(shown - {VOID}) if not is_background(classes[value])]
    legend = figure.legend(
        [Patch(color=colours[value]) for value in values],
        [str(classes[value]) for value in values],
        loc="outside lower center",
        ncols=2 * len(photos),
        frameon=False,
        handlelength=1,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def regions(
    images: Sequence[Any],
    segmentations: Sequence[Any],
    classes: Sequence[str],
    name: str,
    n: int = 5,
) -> Figure:
    """Show the regions of one class that the model is most and least confident of.

    Parameters
    ----------
    images : sequence of paths or arrays
    segmentations : sequence of Segmentation
        Those of `images`: ``model.segmentations_`` or ``model.segment(images)``.
    classes : sequence of str
        ``model.classes_``.
    name : str
        The class to show.
    n : int, default 5
        The number of regions in each of the two rows.

    Examples
    --------
    >>> import mimseg
    >>> data = mimseg.datasets.make_scenes(12, 0, size=(48, 64))
    >>> model = mimseg.MIM(features="classical", verbose=False).fit(data.images, data.tags)
    >>> figure = mimseg.plot.regions(data.images, model.segmentations_, model.classes_, "sky")
    """
    if name not in classes:
        raise ValueError(f"{name!r} is not one of the classes")
    label = list(classes).index(name)
    found = {i: c[label][1] for i, c in enumerate(map(confidences, segmentations)) if label in c}
    figure, axes = _grid(2, n, 1.7, 1.9)
    for row, chosen, title in zip(axes, extremes(found, n), ("most", "least"), strict=True):
        row[0].set_ylabel(f"{title} confident")
        for cell, i in zip(row, chosen, strict=False):
            picture = spotlight(_photo(images, i), segmentations[i].small_mask == label)
            _draw(cell, picture, f"photo {i}: {found[i]:.0%}")
    return figure


def looks(model: Any, images: Sequence[Any], looks: Sequence[Look]) -> Figure:
    """Show a row of crops for each look, beside its index and the model's guess.

    Parameters
    ----------
    model : MIM or GMIM
    images : sequence of paths or arrays
        The training photos.
    looks : sequence of Look
        From ``model.looks(n)``.

    Examples
    --------
    >>> import mimseg
    >>> data = mimseg.datasets.make_scenes(12, 0, size=(48, 64))
    >>> model = mimseg.MIM(features="classical", verbose=False).fit(data.images, data.tags)
    >>> figure = mimseg.plot.looks(model, data.images, model.looks(3))
    """
    if not looks:
        raise ValueError("there are no looks to show")
    crops = look_crops(model, images, looks, model.segmentations_)
    figure, axes = _grid(len(looks), max(map(len, crops)), 1.3, 1.3)
    for k, (row, look, pictures) in enumerate(zip(axes, looks, crops, strict=True)):
        row[0].set_ylabel(f"{k}: {look.name}", parse_math=False)
        for cell, picture in zip(row, pictures, strict=False):
            cell.imshow(picture)
    return figure


def neighbours(
    model: Any, images: Sequence[Any], image: int, x: float, y: float, n: int = 7
) -> Figure:
    """Explain the label of a pixel: show the superpixels in other photos that it is linked to.

    Parameters
    ----------
    model : MIM or GMIM
        Fitted in this process; a saved model does not keep its links.
    images : sequence of paths or arrays
        The training photos.
    image : int
        The index of the photo that holds the pixel.
    x, y : float
        The pixel's column and row in the full-size photo.
    n : int, default 7
        How many of the strongest links to show.

    Examples
    --------
    >>> import mimseg
    >>> data = mimseg.datasets.make_scenes(12, 0, size=(48, 64))
    >>> model = mimseg.MIM(features="classical", verbose=False).fit(data.images, data.tags)
    >>> figure = mimseg.plot.neighbours(model, data.images, image=0, x=40, y=30)
    """
    own = model.segmentations_[image]
    if not (0 <= x < own.size[1] and 0 <= y < own.size[0]):
        raise ValueError(f"({x}, {y}) is outside a photo of {own.size[1]} x {own.size[0]} pixels")
    row, column = (np.multiply((y, x), own.superpixels.shape) // own.size).astype(int)
    superpixel = int(own.superpixels[row, column])
    links = [(image, superpixel, None), *model.neighbours(image, superpixel)[:n]]
    figure, axes = _grid(1, len(links), 1.7, 2.3)
    for cell, (i, node, weight) in zip(axes[0], links, strict=True):
        result = model.segmentations_[i]
        note = "this superpixel" if weight is None else f"photo {i}, weight {weight:.2g}"
        picture = spotlight(_photo(images, i), result.superpixels == node)
        _draw(cell, picture, f"{model.classes_[result.labels[node]]}\n{note}")
    return figure


def search_trace(trace: Trace, metrics: Sequence[str] | None = None) -> Figure:
    """Show the agreement of each candidate that a GMIM tried, and the weights that it chose.

    Parameters
    ----------
    trace : Trace
        ``model.search_``.
    metrics : sequence of str, optional
        ``model.metrics_``, to name the weights.

    Examples
    --------
    >>> import mimseg
    >>> data = mimseg.datasets.make_scenes(12, 0, size=(48, 64))
    >>> model = mimseg.GMIM(features="classical", n_candidates=3, verbose=False)
    >>> model = model.fit(data.images, data.tags)
    >>> figure = mimseg.plot.search_trace(model.search_, model.metrics_)
    """
    from matplotlib.ticker import MaxNLocator

    if not len(scores := trace.scores):
        raise ValueError("the search tried no candidate")
    alpha = trace.alphas[trace.best]
    metrics = [f"metric {k}" for k in range(1, len(alpha))] if metrics is None else metrics
    steps = np.arange(1, len(scores) + 1)
    figure = _figure(10, 3.2)
    course, weights = figure.subplots(1, 2, width_ratios=(3, 2))
    course.step(steps, np.maximum.accumulate(scores), "#f28e2b", where="post", label="best so far")
    course.plot(steps, scores, "o", color="#4e9bd8", label="candidate")
    course.set(xlabel="candidate", ylabel="agreement on held-out photos")
    course.xaxis.set_major_locator(MaxNLocator(integer=True))
    course.legend(frameon=False)
    weights.barh(np.arange(len(alpha)), alpha, color="#4e9bd8")
    weights.set_yticks(range(len(alpha)), ["unary", *metrics], parse_math=False)
    weights.set_xlabel("chosen weight")
    weights.invert_yaxis()
    for cell in (course, weights):
        cell.spines[["top", "right"]].set_visible(False)
    return figure


def confusion(scores: Scores, most: int = 40) -> Figure:
    """Show the confusion matrix: the share of each true class's pixels that went to each class.

    Parameters
    ----------
    scores : Scores
        From `mimseg.metrics.evaluate`.
    most : int, default 40
        Only so many of the largest classes are shown.

    Examples
    --------
    >>> import mimseg
    >>> data = mimseg.datasets.make_scenes(4, 0, size=(48, 64))
    >>> scores = mimseg.metrics.evaluate(data.masks[:2], data.masks[2:], data.classes)
    >>> figure = mimseg.plot.confusion(scores)
    """
    chosen, shares = scores.shares(most)
    names = [str(scores.classes[i]) for i in chosen]
    figure = _figure(2.8 + 0.28 * len(names), 1.8 + 0.28 * len(names))
    cell = figure.subplots()
    figure.colorbar(cell.imshow(shares, cmap="Blues", vmin=0, vmax=1), shrink=0.8)
    cell.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
    cell.set_yticks(range(len(names)), names, parse_math=False)
    cell.set(xlabel="predicted", ylabel="true")
    return figure


def _photo(images: Sequence[Any], i: int) -> np.ndarray:
    return load_photos(images[i : i + 1], _SIDE)[0]


@cache
def _figure_class() -> type[Figure]:
    """Return a figure class that notebooks show without pyplot. Matplotlib is slow to import."""
    from matplotlib.figure import Figure

    class NotebookFigure(Figure):
        def _repr_png_(self) -> bytes:
            self.savefig(buffer := io.BytesIO(), format="png")
            return buffer.getvalue()

    return NotebookFigure


def _figure(width: float, height: float) -> Figure:
    return _figure_class()(figsize=(width, height), layout="constrained")


def _grid(
    rows: int, columns: int, width: float, height: float, margin: float = 0
) -> tuple[Figure, np.ndarray]:
    figure = _figure(columns * width + 0.3, rows * height + margin)
    axes = figure.subplots(rows, columns, squeeze=False)
    for cell in axes.flat:
        cell.set(xticks=[], yticks=[], frame_on=False)
    return figure, axes


def _draw(cell: Any, picture: np.ndarray, title: str = "") -> None:
    cell.imshow(picture)
    cell.set_title(title, fontsize=9, parse_math=False)
