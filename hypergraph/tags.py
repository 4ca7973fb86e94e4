"""From photos and tags to an expert, by way of mimseg."""

import hashlib
from pathlib import Path

import mimseg
from hypergraph.experts import Expert, load_expert
from hypergraph.frames import list_layer
from hypergraph.store import load_json, save_json
from mimseg.io import write_mask
from mimseg.io.files import PathLike


def expert_from_tags(
    photos: PathLike,
    tags: PathLike,
    folder: PathLike,
    features: str = "dinov2",
    verbose: bool = False,
) -> Expert:
    """Fit a GMIM to tagged photos, and return the masks that it infers for them as an expert.

    Parameters
    ----------
    photos : path
    tags : path
        A file of tags; or `photos` itself, where it has a folder per class or holds annotations.
    folder : path
        Receives the masks and ``model.mimseg``. If they are there already, they are used.
    features : str
        Those of the GMIM: "dinov2" or "classical".
    verbose : bool
    """
    photos, folder = Path(photos), Path(folder)
    data = mimseg.load_dataset(photos, tags=None if Path(tags) == photos else tags)
    source = hashlib.sha256(ascii((data.names, data.tags, features)).encode()).hexdigest()
    if not (folder / "meta.json").exists():
        model = mimseg.GMIM(features=features, random_state=0, verbose=verbose)
        model.fit(data.images, data.tags).save(folder / "model.mimseg")
        frames = {path.relative_to(photos).as_posix(): n for n, path in list_layer(photos).items()}
        for name, mask in zip(data.names, model.masks_, strict=True):
            write_mask(folder / "sseg" / f"{frames[name]}.png", mask, len(model.classes_))
        save_json(
            folder / "meta.json", {"classes": list(map(str, model.classes_)), "source": source}
        )
    elif load_json(folder / "meta.json").get("source") != source:
        raise ValueError(f"{folder} was taught by other photos or tags. Choose another folder.")
    return load_expert(folder)
