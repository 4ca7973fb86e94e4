"""``mimseg demo``."""

import textwrap
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import mimseg

from . import _options as shared

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    from ..datasets import Dataset

_UNSEEN, _SHOWN = 40, 6


def demo(
    output: Annotated[Path, Option("--output", "-o", help="The picture to write.")] = Path(
        "demo.png"
    ),
    scenes: Annotated[int, Option(min=8, help="How many scenes to learn from.")] = 120,
    save_to: Annotated[
        Path | None,
        Option(help="Also write the scenes and their tags to this new folder."),
    ] = None,
    overwrite: shared.Overwrite = False,
    seed: Annotated[int, Option(min=0, help="The seed of the scenes and of the fit.")] = 0,
    jobs: shared.Jobs = -1,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Learn masks from the tags of generated scenes, score them and draw a picture."""
    if output.suffix.lower() not in (".png", ".jpg", ".jpeg", ".svg", ".pdf"):
        raise ValueError(f"{output}: the picture's name must end in .png, .jpg, .svg or .pdf")
    guard = mimseg.io.Guard(overwrite=overwrite)
    guard.reserve(output, "demo")
    data = mimseg.datasets.make_scenes(_UNSEEN + scenes, seed)
    unseen, train = data[:_UNSEEN], data[_UNSEEN:]
    if save_to is not None:
        from ..datasets.example import save_example

        save_example(save_to, train, unseen, guard)

    start = time.perf_counter()
    model = mimseg.GMIM("classical", random_state=seed, n_jobs=jobs, verbose=not quiet)
    model.fit(train.images, train.tags)
    seconds = time.perf_counter() - start
    masks = model.predict(unseen.images)
    classes = model.classes_.tolist()
    seen_scores, scores = (
        mimseg.metrics.evaluate(guess, part.masks or (), classes, data.classes, n_jobs=jobs)
        for guess, part in ((model.masks_, train), (masks, unseen))
    )
    with guard.write(output) as temporary:
        _draw(train, model.masks_, unseen, masks, classes).savefig(temporary, dpi=100)
    shared.finish(
        as_json,
        {
            "seconds": round(seconds, 2),
            "training": seen_scores.as_dict(),
            "unseen": scores.as_dict(),
            "picture": output,
        },
        f"Learned {len(classes)} classes from the tags of {scenes} scenes in {seconds:.1f} s.",
        f"Those scenes:     {seen_scores}",
        f"{_UNSEEN} unseen scenes: {scores}",
        f"Wrote {output}",
    )


def _draw(
    train: Dataset,
    learned: Sequence[np.ndarray],
    unseen: Dataset,
    predicted: Sequence[np.ndarray],
    classes: list[str],
) -> Figure:
    """Draw scenes that cover many classes. They are chosen by their tags, not by their results."""
    import numpy as np

    images, masks, titles, shown = [], [], [], Counter[str]()
    for part, results in ((train, learned), (unseen, predicted)):
        left = {i: tags or () for i, tags in enumerate(part.tags)}
        for _ in range(_SHOWN // 2):
            i = max(left, key=lambda i: sum(0.5 ** shown[name] for name in left[i]))
            shown.update(tags := left.pop(i))
            images.append(part.images[i])
            masks.append(results[i])
            titles.append(
                textwrap.fill(f"tags: {', '.join(tags)}", 30)
                if part is train
                else "unseen, no tags"
            )
    # In this order the palette paints sky blue, grass green, and so on.
    order = list(dict.fromkeys([*train.classes, *classes]))
    table = np.array([order.index(name) for name in classes])
    return mimseg.plot.masks(images, [table[mask] for mask in masks], order, titles=titles)
