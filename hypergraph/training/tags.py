"""From photos and tags to an expert, by way of mimseg."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

import mimseg
from hypergraph.data.frames import Frames
from hypergraph.data.outputs import OutputFolder
from hypergraph.data.store import load_json
from hypergraph.nodes.kinds import Classes
from hypergraph.training.experts import Expert, load_expert
from hypergraph.training.migrations import is_old_teacher
from mimseg.io import Guard
from mimseg.runtime.files import PathLike
from mimseg.runtime.stages import digest

SALIENT = (0.4, 0.8)  # a pixel's weight rises from 0 to 1 between these


def expert_from_tags(
    photos: PathLike,
    tags: PathLike,
    folder: PathLike,
    features: str = "dinov2",
    verbose: bool = False,
    overwrite: bool = False,
) -> Expert:
    r"""Fit a MIM to tagged photos, and return the masks that it infers for them as an expert.

    ``fit(photos, out, tags=tags)`` calls this, with ``out/teacher`` as the folder.

    Parameters
    ----------
    photos : path
    tags : path
        As for `mimseg.load_dataset`; or `photos` itself, to use whichever tags it holds.
    folder : path
        Receives the masks and ``model.mimseg``. If it has those of the same photos and tags, they
        are used as they are.
    features : str, default "dinov2"
        Those of the MIM. "classical" needs no download, and is less accurate.
    verbose : bool, default False
        Show progress bars.
    overwrite : bool, default False
        Replace the masks of other photos or tags.

    Returns
    -------
    Expert

    Examples
    --------
    >>> import hypergraph, pathlib
    >>> hypergraph.write_rooms("tagged", {"unlabeled": 3})
    >>> table = "image,tags\n0.png,wall;ball\n1.png,wall;box\n2.png,ball;box"
    >>> _ = pathlib.Path("rooms.csv").write_text(table)
    >>> expert = hypergraph.expert_from_tags("tagged/unlabeled", "rooms.csv", "masks", "classical")
    >>> {"ball", "box", "wall"} <= set(expert.classes)
    True
    """
    photos, folder = Path(photos), Path(folder)
    data = mimseg.load_dataset(photos, tags=None if Path(tags) == photos else str(tags))
    frames, told = Frames(photos), (data.names, data.tags, features)
    source = digest(frames.fingerprint(), list(data.names), list(data.tags), features)
    known = load_json(meta).get("source") if (meta := folder / "meta.json").exists() else None
    if known == source or is_old_teacher(folder, frames, told):
        return load_expert(folder)
    if known and not overwrite:
        raise ValueError(
            f"{folder} was made from other photos or tags. Choose another folder, or replace it "
            "with --overwrite (overwrite=True)."
        )
    by_file = {path.relative_to(photos).as_posix(): n for n, path in frames.files["rgb"].items()}
    names = {number: by_file[name] for number, name in enumerate(data.names)}
    guard = Guard([tags], overwrite)
    guard.reserve(folder / "model.mimseg", "model")
    model = mimseg.MIM(features=features, random_state=0, verbose=verbose)
    kinds = {"sseg": Classes(tuple(map(str, model.fit(data.images, data.tags).classes_)))}
    output = OutputFolder(
        folder, frames, kinds, overwrite, names=[*names.values()], confidence=True
    )
    with output.writing():
        with guard.write(folder / "model.mimseg") as temporary:
            model.save(temporary)
        write_pseudo_labels(model, names, output)
        output.write_meta(source=source)  # last, since it says that the folder is complete
    return load_expert(folder)


def write_pseudo_labels(model: mimseg.MIM, names: Mapping[int, str], output: OutputFolder) -> None:
    """Write the masks of some training photos, by their index, and a confidence for each.

    MIM labels a wall behind a face as "face" if no other tag fits. A network would learn that
    mistake, so pixels with little evidence for their label (low salience) get no weight.
    """
    for index, name in names.items():
        confidence = np.interp(model.salience_[index], SALIENT, (0, 1))
        output.write(name, {"sseg": model.masks_[index]}, confidence)
