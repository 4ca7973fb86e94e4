"""Masks painted in their classes' colours, alone or over the photo."""

from collections.abc import Sequence

import numpy as np

from .masks import VOID, palette, resize_mask
from .tags import is_background


def colourise(mask: np.ndarray, colours: np.ndarray | None = None) -> np.ndarray:
    """Paint each class in its colour, and void in black.

    Parameters
    ----------
    mask : ndarray of shape (H, W)
    colours : ndarray of shape (C, 3), optional
        By default those of `mimseg.io.palette`, which saved masks have.

    Returns
    -------
    ndarray of shape (H, W, 3), uint8

    Examples
    --------
    >>> import numpy as np
    >>> from mimseg.io import colourise
    >>> colourise(np.array([[0, -1]])).tolist()
    [[[78, 155, 216], [0, 0, 0]]]
    """
    colours = palette(int(mask.max()) + 1) if colours is None else colours
    return np.vstack([colours, (0, 0, 0)]).astype(np.uint8).take(mask, axis=0)


def overlay(
    image: np.ndarray,
    mask: np.ndarray,
    opacity: float = 0.5,
    colours: np.ndarray | None = None,
    *,
    classes: Sequence[str | None] = (),
) -> np.ndarray:
    """Tint a photo with its mask, and draw the outlines in white. Void keeps the photo's colour.

    Parameters
    ----------
    image : ndarray of shape (H, W, 3), uint8
    mask : ndarray of shape (h, w)
        Resized to the photo if it has another size.
    opacity : float, default 0.5
        From 0, the photo alone, to 1, the colours alone.
    colours : ndarray of shape (C, 3), optional
        As for `colourise`.
    classes : sequence of str, optional
        The names that the mask indexes. The one called "background" is left untinted too.

    Returns
    -------
    ndarray of shape (H, W, 3), uint8

    Examples
    --------
    >>> import numpy as np
    >>> from mimseg.io import overlay
    >>> overlay(np.zeros((48, 64, 3), np.uint8), np.array([[0, 1]])).shape
    (48, 64, 3)
    """
    import cv2

    mask = resize_mask(mask, image.shape[:2])
    picture = cv2.addWeighted(image, 1 - opacity, colourise(mask, colours), opacity, 0)
    for value in (VOID, *(k for k, name in enumerate(classes) if is_background(name))):
        np.copyto(picture, image, where=(mask == value)[..., None])
    picture[1:][mask[1:] != mask[:-1]] = 255
    picture[:, 1:][mask[:, 1:] != mask[:, :-1]] = 255
    return picture
