"""The looks that the page asks about, and the file that it saves the answers in."""

from typing import Any

import numpy as np
from PIL import Image

from ..datasets import Dataset
from ..io.formats import answers
from ..plot.crops import look_crops
from ..results import Segmentations
from .pictures import picture_uri

N_LOOKS = 200


def questions(model: Any, data: Dataset, results: Segmentations) -> list[dict[str, Any]]:
    """Return what the page shows of each look; nothing unless these are the training photos."""
    if not hasattr(model, "questions_") or not _same_photos(model, results):
        return []
    looks = model.looks(N_LOOKS)
    crops = look_crops(model, data.images, looks, results)

    def place(photo: int, x: int, y: int) -> list[Any]:
        shares = np.add((x, y), 0.5) / results.sizes[photo][::-1]
        return [data.names[photo], *shares.round(6).tolist()]

    return [
        {
            "name": look.name,
            "rivals": look.rivals,
            "points": [place(*point) for point in look.points],
            "crops": [picture_uri(Image.fromarray(crop), "jpeg") for crop in some],
        }
        for look, some in zip(looks, crops, strict=True)
    ]


def earlier_answers(data: Dataset) -> dict[str, Any]:
    """Return a file of the answers that `data` was read with, to which the page adds its own."""
    files = data.files if answers.FORMAT.name in data.origins else ()
    read = (answers.read_answers(path) for path in sorted(files) if answers.is_answers(path))
    distinct = {repr(answer): answer._asdict() for some in read for answer in some}
    return {answers.KEY: answers.VERSION, "answers": list(distinct.values())}


def _same_photos(model: Any, results: Segmentations) -> bool:
    """Tell whether results are of the training photos, in order. A model keeps no file names."""
    training = getattr(model, "segmentations_", None)
    if training is None or not np.array_equal(training.sizes, results.sizes):
        return False
    # How many superpixels a photo is cut into depends on what it shows.
    cut_alike = np.array_equal(training.offsets, results.offsets)
    return cut_alike and np.mean(training.labels == results.labels) > 0.5
